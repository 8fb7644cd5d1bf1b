//! Seeded programs that shuffle references and derived pointers through loops, branches and calls. What they compute must
//! not depend on collections. `JIT_HOST_SEEDS` asks for more of them.

use std::fmt::Write;

use jit_host::{Config, Tiering};

use crate::heap::*;

const VARIABLES: u64 = 4;
const FUNCTIONS: u64 = 3;

/// Each pointer `%p` lies `%d` bytes before the second word of the object that `%o` may or may not still hold.
struct Generator {
    state: u64,
    text: String,
    names: usize,
    function: u64,
}

impl Generator {
    fn below(&mut self, bound: u64) -> u64 {
        self.state =
            self.state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.state >> 33) % bound
    }

    /// Adds lines in which `$` is a fresh number, and `A` and `B` are variables.
    fn add(&mut self, lines: &str) -> usize {
        let [a, b] = [(); 2].map(|()| self.below(VARIABLES).to_string());
        self.names += 1;
        let lines = lines.replace('$', &self.names.to_string()).replace('A', &a).replace('B', &b);
        writeln!(self.text, "{lines}").unwrap();
        self.names
    }

    fn condition(&mut self) -> usize {
        let mask = [1, 1, 3, 31][self.below(4) as usize];
        self.add(&format!("%h$ = load i64, ptr %hash; %s$ = lshr i64 %h$, 9; %m$ = and i64 %s$, {mask}; %c$ = icmp eq i64 %m$, 0"))
    }

    fn statements(&mut self, depth: u32) {
        for _ in 0..2 + self.below(4) {
            match self.below(if depth == 0 { 9 } else { 13 }) {
                0 => self.add("%h$ = load i64, ptr %hash; %n$ = call REF @link(REF null, i64 %h$); store REF %n$, ptr %oA"),
                1 => self.add("%t$ = load REF, ptr %oB; %q$ = getelementptr i8, REF %t$, i64 -4088; store REF %q$, ptr %pA; store i64 4096, ptr %dA"),
                2 => self.add("%h$ = load i64, ptr %hash; %k$ = and i64 %h$, 65535; %t$ = load REF, ptr %pB; %e$ = load i64, ptr %dB
                    %q$ = getelementptr i8, REF %t$, i64 %k$; %f$ = sub i64 %e$, %k$; store REF %q$, ptr %pA; store i64 %f$, ptr %dA"),
                3 | 4 => self.add("%t$ = load REF, ptr %pA; %e$ = load i64, ptr %dA; %q$ = getelementptr i8, REF %t$, i64 %e$
                    %x$ = load i64, REF %q$; %h$ = load i64, ptr %hash; %y$ = mul i64 %h$, 1000003; %z$ = add i64 %y$, %x$
                    %w$ = lshr i64 %z$, 7; store i64 %w$, REF %q$; %v$ = xor i64 %z$, %w$; store i64 %v$, ptr %hash"),
                5 => self.add("call void @collect()"),
                6 => {
                    let test = self.condition();
                    self.add(&format!("%t$ = load REF, ptr %pA; %u$ = load REF, ptr %pB; %e$ = load i64, ptr %dA; %f$ = load i64, ptr %dB
                        %q$ = select i1 %c{test}, REF %t$, REF %u$; %g$ = select i1 %c{test}, i64 %e$, i64 %f$
                        store REF %q$, ptr %pA; store i64 %g$, ptr %dA"))
                }
                7 | 8 if self.function > 0 => {
                    let callee = self.below(self.function);
                    self.add(&format!("%t$ = load REF, ptr %oB; %h$ = load i64, ptr %hash
                        %r$ = call {{REF, i64}} @f{callee}(REF %t$, i64 %h$); %n$ = extractvalue {{REF, i64}} %r$, 0
                        %v$ = extractvalue {{REF, i64}} %r$, 1; store REF %n$, ptr %oA; store i64 %v$, ptr %hash"))
                }
                7 | 8 => self.add("%t$ = load REF, ptr %oB; store REF %t$, ptr %oA"),
                9 | 10 => {
                    let test = self.condition();
                    let at = self.add(&format!("br i1 %c{test}, label %then$, label %else$; then$:"));
                    self.statements(depth - 1);
                    self.add(&format!("br label %join{at}; else{at}:"));
                    self.statements(0);
                    self.add(&format!("br label %join{at}; join{at}:"))
                }
                _ => {
                    let at = self.add("br label %enter$; enter$: br label %loop$; loop$: %i$ = phi i64 [0, %enter$], [%j$, %latch$]");
                    self.statements(depth - 1);
                    let trips = 2 + self.below(3);
                    self.add(&format!("br label %latch{at}; latch{at}: %j{at} = add i64 %i{at}, 1; %g$ = icmp ult i64 %j{at}, {trips}
                        br i1 %g$, label %loop{at}, label %after$; after$:"))
                }
            };
        }
    }

    fn program(seed: u64) -> String {
        let mut this = Self { state: seed, text: String::new(), names: 0, function: 0 };
        for function in 0..FUNCTIONS {
            this.function = function;
            this.add(&format!("define {{REF, i64}} @f{function}(REF %given, i64 %x) {{ %hash = alloca i64; store i64 %x, ptr %hash"));
            for at in 0..VARIABLES {
                this.add(&format!(
                    "%o{at} = alloca REF; %p{at} = alloca REF; %d{at} = alloca i64
                    store REF %given, ptr %o{at}; store REF %given, ptr %p{at}; store i64 8, ptr %d{at}"
                ));
            }
            this.statements(2);
            this.add("%t$ = load REF, ptr %oA; %h$ = load i64, ptr %hash; %r$ = insertvalue {REF, i64} poison, REF %t$, 0
                %s$ = insertvalue {REF, i64} %r$, i64 %h$, 1; ret {REF, i64} %s$ }");
        }
        this.add(&format!("define i64 @test(i64 %x) {{ %o = call REF @link(REF null, i64 %x); %r = call {{REF, i64}} @f{}(REF %o, i64 %x)
            %h = extractvalue {{REF, i64}} %r, 1; %n = call i64 @number(REF %o); %sum = add i64 %h, %n; ret i64 %sum }}", FUNCTIONS - 1));
        this.text
    }
}

#[test]
fn collections_change_no_result() {
    extern "C" fn leak(_: Object, number: i64) -> *mut [i64; 2] {
        Box::into_raw(Box::new([0, number]))
    }
    extern "C" fn stay() {}
    let seeds = std::env::var("JIT_HOST_SEEDS").map_or(5, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let (text, arguments) = (Generator::program(seed), (0..12).map(|x| x * 7919));
        let expected: Vec<_> = {
            let (_alone, plain) = (alone(), Config::new().tiering(Tiering::Baseline).sealed(true));
            let host = start(plain, &[("link", leak as _), ("collect", stay as _)], &text);
            arguments.clone().map(|x| call(&host, "test", x)).collect()
        };
        eprintln!("seed {seed}");
        check(&text, arguments.clone(), |x| expected[x as usize / 7919]);

        // Now the collections come from other threads, and so does the optimized code.
        let (_alone, config) = (alone(), Config::new().hot_threshold(2).take_exits(seed % 2 == 0));
        let host = start(config, &[], &text);
        let results = || arguments.clone().map(|x| call(&host, "test", x)).collect::<Vec<_>>();
        std::thread::scope(|threads| {
            let callers = [(); 2].map(|()| threads.spawn(results));
            until(|| (collect(), callers.iter().all(|caller| caller.is_finished())).1);
            callers.into_iter().for_each(|caller| assert_eq!(caller.join().unwrap(), expected));
        });
    }
}

#[test]
fn code_from_a_cache_keeps_its_roots() {
    let (_alone, folder, text) = (alone(), tempfile::tempdir().unwrap(), Generator::program(1));
    let run = || {
        let host =
            start(Config::new().threads(0).hot_threshold(2).cache(folder.path().join("code")), &[], &text);
        let results: Vec<_> = (0..12).map(|x| collecting_at_polls(|| call(&host, "test", x))).collect();
        host.write_cache();
        (results, host.stats().cache_hits)
    };
    let ((compiled, _), (restored, hits)) = (run(), run());
    assert_eq!(restored, compiled);
    assert_ne!(hits, 0);
}
