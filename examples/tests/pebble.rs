//! Runs Pebble as its users do: scripts, and a conversation at the prompt.

use std::io::{BufRead, BufReader, Lines, PipeReader, Write};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

#[path = "../../jit-backend/tests/backend/target.rs"]
mod target;

const PEBBLE: &str = env!("CARGO_BIN_EXE_pebble");

/// A prompt whose output and errors arrive as one stream.
struct Prompt {
    process: Child,
    output: Lines<BufReader<PipeReader>>,
}

impl Prompt {
    fn new() -> Self {
        Self::with(&[])
    }

    fn with(options: &[&str]) -> Self {
        let (reader, writer) = std::io::pipe().unwrap();
        let (output, errors) = (writer.try_clone().unwrap(), writer);
        let process = target::program(PEBBLE)
            .args(options)
            .stdin(Stdio::piped())
            .stdout(output)
            .stderr(errors)
            .spawn()
            .unwrap();
        Self { process, output: BufReader::new(reader).lines() }
    }

    fn say(&mut self, input: &str) {
        writeln!(self.process.stdin.as_ref().unwrap(), "{input}").unwrap();
    }

    fn hear(&mut self) -> String {
        self.output.next().expect("the prompt has ended").unwrap()
    }

    /// All that has been printed by the time the input is dealt with.
    fn ask(&mut self, input: &str) -> String {
        self.say(&format!("{input}\n-987654321"));
        let lines = std::iter::repeat_with(|| self.hear()).take_while(|line| line != "-987654321");
        lines.collect::<Vec<_>>().join("\n")
    }

    /// Repeats an input until what it prints is as wanted.
    fn repeat_until(&mut self, input: &str, is_wanted: impl Fn(&str) -> bool) {
        let start = Instant::now();
        while !is_wanted(&self.ask(input)) {
            assert!(start.elapsed() < Duration::from_secs(60), "waited in vain");
            std::thread::sleep(Duration::from_millis(10));
        }
        assert!(self.ask(":stats").contains("optimizer_failures: 0,"));
    }
}

impl Drop for Prompt {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

#[test]
fn the_benchmarks_print_what_python_prints() {
    let answers = [
        ("binary_trees", "14985902"),
        ("fib", "9227465"),
        ("mandelbrot", "10985158"),
        ("queens", "14200"),
        ("sieve", "348513"),
        ("spectral_norm", "1274224081"),
    ];
    for (program, answer) in answers {
        let path = format!("{}/pebble/programs/{program}.peb", env!("CARGO_MANIFEST_DIR"));
        let output = target::program(PEBBLE).arg(path).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{program}: {output:?}");
        assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), answer, "{program}");
    }
}

/// Runs a test as it is, and with a collection at every allocation and poll, after which the old space is unmapped.
fn also_under_stress(test: fn(&mut Prompt)) {
    test(&mut Prompt::new());
    for optimizer in ["own", "builtin", "none"] {
        let mut prompt = Prompt::with(&["--stress", "--optimizer", optimizer]);
        test(&mut prompt);
        let stats = prompt.ask(":stats");
        assert!(stats.contains("optimizer_failures: 0,") && !stats.ends_with("collections: 0"), "{stats}");
    }
}

#[test]
fn closures_keep_what_they_have_captured() {
    also_under_stress(|prompt| {
        prompt.ask("fn counter(step) { let n = 0; return fn() { n = n + step; return n } }");
        assert_eq!(prompt.ask("let a = counter(1); let b = counter(10); a(); b(); a() + b()"), "22");
        prompt.ask("fn adder(x) { let box = [x]; return fn(y) { return fn(z) { return box[0] + y + z } } }");
        assert_eq!(prompt.ask("print(a); [adder(100)][0](20)(3)"), "<function>\n123");
        prompt.ask("fn fold(n, f) { let all = 0; while n > 0 { all = f(all)(n); n = n - 1 } return all }");
        assert_eq!(prompt.ask("fold(3000, adder(1))"), "4504500");
        assert!(prompt.ask("a(1)").starts_with("error: expected a function of that many arguments"));
        assert!(prompt.ask("[1](0)").starts_with("error: expected a function"));
    });
}

const TREES: &str = "
    fn tree(depth) { if depth == 0 { return [nil, nil] } return [tree(depth - 1), tree(depth - 1)] }
    fn count(node) { if node[0] == nil { return 1 } return 1 + count(node[0]) + count(node[1]) }
    fn churn(kept, rounds) { let all = 0; while rounds > 0 { all = all + count(tree(3)); rounds = rounds - 1 } return [all, kept] }";

#[test]
fn threads_share_the_heap() {
    also_under_stress(|prompt| {
        prompt.ask(TREES);
        prompt.ask("fn fork(kept) { return spawn(fn() { return churn(kept, 60) }) } let shared = tree(4)");
        prompt.ask("let threads = [fork(shared), fork(tree(2)), fork(shared)]; let own = churn(nil, 60)");
        prompt.ask("let results = [join(threads[0]), join(threads[1]), join(threads[2])]");
        assert_eq!(prompt.ask("own[0] + results[0][0] + results[1][0] + results[2][0]"), "3600");
        assert_eq!(prompt.ask("print(results[0][1] == results[2][1]); count(results[1][1])"), "true\n7");
        assert_eq!(
            prompt.ask("print(join(threads[0])); print(join(-1)); join(spawn(3))"),
            "nil\nnil\nerror: expected a function of that many arguments"
        );
    });
}

#[test]
fn garbage_is_collected_while_threads_run() {
    let mut prompt = Prompt::new();
    prompt.ask(TREES);
    prompt.ask("let idle = true \n:start while idle { }");
    prompt.ask("let other = spawn(fn() { return churn(tree(8), 100000) }); let own = churn(tree(9), 100000)");
    assert_eq!(
        prompt.ask("let theirs = join(other); theirs[0] + own[0] + count(theirs[1]) + count(own[1])"),
        "3001534"
    );
    assert!(!prompt.ask(":stats").ends_with("collections: 0"));
    assert!(prompt.ask("list(2000000000, 0)").starts_with("error: the heap is full"));
}

#[test]
fn evaluates_expressions_and_statements() {
    also_under_stress(evaluates);
}

fn evaluates(prompt: &mut Prompt) {
    for (input, output) in [
        ("1 + 2 * 3 - -4", "11"),
        ("7 / 2", "3.5"),
        ("7 % 4 + 0.5", "3.5"),
        ("2147483647 + 1", "2147483648.0"),
        ("1 == 1.0 and nil != false and !(2 >= 3)", "true"),
        ("nil or 5", "5"),
        ("floor(sqrt(17))", "4"),
        ("let items = list(3, 7); items[1] = 2; items[0] * items[1] + len(items)", "17"),
        ("fn sign(x) {\n if x < 0 { return -1 } else if x > 0 { return 1 } else { return 0 }\n}", ""),
        ("print(sign(-2.5)); print(sign(0)); sign(items[2])", "-1\n0\n1"),
    ] {
        assert_eq!(prompt.ask(input), output, "{input}");
    }
}

#[test]
fn errors_name_their_place_and_leave_the_prompt_usable() {
    also_under_stress(reports_errors);
}

fn reports_errors(prompt: &mut Prompt) {
    prompt.ask("fn first(items) {\n let at = 0\n return items[at]\n}");
    let trace = "\n    in first/1 at input:3\n    in top level at input:1";
    assert_eq!(prompt.ask("first(3)"), format!("error: expected a list{trace}"));
    assert_eq!(prompt.ask("first(list(0, 1))"), format!("error: the index is out of range{trace}"));
    assert_eq!(prompt.ask("1 + nil"), "error: expected a number\n    in top level at input:1");
    assert_eq!(prompt.ask("1 + * 2"), "error: input:1: expected a value, found `*`");
    assert_eq!(prompt.ask("later(1)"), "error: there is no function later/1");
    assert_eq!(prompt.ask("fn later(x) { return first(list(1, x)) } later(1)"), "1");
}

#[test]
fn runaway_recursion_is_an_error_with_a_backtrace() {
    let mut prompt = Prompt::new();
    prompt.ask("fn deeper(n) {\n return 1 + deeper(n + 1)\n}");
    for _ in 0..3 {
        let error = prompt.ask("deeper(0)");
        assert!(error.starts_with("error: the recursion is too deep\n"), "{error}");
        assert!(error.contains("in deeper/1 at input:2 (") && error.ends_with(" more"), "{error}");
    }
}

#[test]
fn specialized_code_exits_for_other_types() {
    let mut prompt = Prompt::new();
    prompt.ask("fn twice(x) { return x + x }");
    // Its definition has no branch. Its helpers may well be optimized before it is.
    prompt.repeat_until(&("twice(1); ".repeat(200) + "\n:show twice/1"), |code| code.contains("br i1"));
    let code = prompt.ask(":show twice/1");
    assert!(code.contains("jit_host.frame") && !code.contains("@operate"), "{code}");
    assert!(!code.contains("fadd") && !code.contains("@seen") && !code.contains("@is_integer"), "{code}");

    assert_eq!(
        prompt.ask("print(twice(21)); print(twice(0.25)); twice(2000000000)"),
        "42\n0.5\n4000000000.0"
    );
    assert!(prompt.ask("twice(nil)").starts_with("error: expected a number\n    in twice/1 at input:1"));
    assert!(!prompt.ask(":stats").contains("exits_taken: 0,"));
}

#[test]
fn a_global_is_a_constant_until_an_assignment_to_it_is_compiled() {
    let mut prompt = Prompt::new();
    prompt.ask("let limit = 20 \n fn next() { return limit + 1 }");
    prompt.repeat_until(&("next(); ".repeat(200) + "\n:show next/0"), |code| !code.contains("$limit"));
    assert_eq!(prompt.ask("next()"), "21");
    assert_eq!(prompt.ask("fn raise() { limit = 30; return next() } print(next()); raise()"), "21\n31");
    assert_eq!(prompt.ask("let limit = 40; fn get() { return limit } raise(); get()"), "30");

    // An assignment may also have been compiled before the `let`.
    prompt.ask("fn reset() { early = 0 } let early = 5; fn get() { return early }");
    assert_eq!(prompt.ask("print(get()); reset(); get()"), "5\n0");
}

#[test]
fn a_running_loop_sees_a_constant_become_a_variable() {
    let mut prompt = Prompt::new();
    prompt.ask("let answer = nil \n fn wait() { while !answer { } return answer }\n:start wait()");
    prompt.repeat_until(":stats", |stats| !stats.contains("loop_entries: 0,"));
    prompt.say("answer = 42");
    assert_eq!(prompt.hear(), "42");
}

#[test]
fn a_redefinition_reaches_a_running_optimized_loop() {
    let mut prompt = Prompt::new();
    prompt
        .ask("fn answer() { return nil }\nfn wait() { while !answer() { } return answer() }\n:start wait()");
    prompt.repeat_until(":stats", |stats| !stats.contains("loop_entries: 0,"));
    prompt.say("fn answer() { return 42 }");
    assert_eq!(prompt.hear(), "42");

    prompt.say(":start while true { }\n:stop");
    assert_eq!(prompt.hear(), "error: interrupted");
}

#[test]
fn ctrl_c_stops_an_endless_loop() {
    let mut prompt = Prompt::new();
    prompt.say("fn spin() { print(1); while true { } }\nspin()");
    assert_eq!(prompt.hear(), "1");
    assert!(
        Command::new("sh")
            .arg("-c")
            .arg(format!("kill -INT {}", prompt.process.id()))
            .status()
            .unwrap()
            .success()
    );
    assert!(prompt.ask("").starts_with("error: interrupted\n    in spin/0"));
    assert_eq!(prompt.ask("6 * 7"), "42");
}
