//! Optimized code is left where its guesses fail, and is made again.

use std::ops::Range;

use jit_host::ir::{Module, Types, verify};
use jit_host::{Config, Error, Frame, Host, Tiering, Version};

use crate::exceptions::with_cpp;
use crate::fixture::{self, Fixture, constant, define, isolated};
use crate::support::{call, start};

/// Calls or turns that are enough to make anything here hot.
pub const WARM: i64 = 1000;
/// A path with a call is worth leaving out.
const RARE: &str = "call i32 @getpid()";

pub fn adaptive() -> Config {
    Config::new().threads(0).hot_threshold(20).strict(true)
}

fn with_imports(source: &str) -> String {
    format!("{}\n declare i32 @getpid()", source.replace("RARE", RARE))
}

/// Every way to have exits, each with a name for messages.
fn modes() -> impl Iterator<Item = (String, Config)> {
    [(false, false), (true, false), (false, true), (true, true)].into_iter().map(|(sealed, takes_exits)| {
        (format!("sealed: {sealed}, exits: {takes_exits}"), adaptive().sealed(sealed).take_exits(takes_exits))
    })
}

/// Checks `@test` against the baseline tier, first with numbers from 0 and then with negative ones, which must exit.
#[track_caller]
fn assert_resumes_in(start: impl Fn(Config, &str) -> Host, source: &str) {
    let source = with_imports(source);
    let results = |host: &Host, arguments: Range<i64>| -> Vec<_> {
        let test = host.function("test").unwrap();
        arguments.map(|x| fixture::call(&test, x).unwrap()).collect()
    };
    let baseline = start(Config::new().tiering(Tiering::Baseline), &source);
    let expected = [0..WARM, -WARM..0].map(|arguments| results(&baseline, arguments));
    for (mode, config) in modes() {
        let host = start(config, &source);
        assert!(results(&host, 0..WARM) == expected[0], "{mode}");
        let before = host.stats().exits_taken;
        assert!(results(&host, -WARM..0) == expected[1], "{mode}");
        let stats = host.stats();
        if mode.ends_with("exits: false") {
            assert!(before == 0 && stats.exits_taken > 0 && stats.reoptimizations > 0, "{mode}: {stats:?}");
            (0..3).for_each(|_| _ = results(&host, -WARM..WARM));
            let settled = host.stats().exits_taken;
            results(&host, -WARM..WARM);
            assert_eq!(host.stats().exits_taken, settled, "{mode}");
        }
    }
}

#[track_caller]
fn assert_resumes(source: &str) {
    assert_resumes_in(start, source);
}

const BRANCH: &str = "
define i64 @inner(i64 %x) {
  %is_rare = icmp slt i64 %x, 0
  br i1 %is_rare, label %rare, label %done
rare:
  RARE
  br label %done
done:
  %factor = phi i64 [3, %0], [5, %rare]
  %y = mul i64 %x, %factor
  ret i64 %y
}";

const CALLER: &str = "
define i64 @test(i64 %x) {
  %square = mul i64 %x, %x
  %y = call i64 @inner(i64 %x)
  %z = add i64 %y, %square
  ret i64 %z
}";

#[test]
fn a_path_that_never_ran_exits_until_it_is_hot() {
    assert_resumes(&BRANCH.replace("@inner", "@test"));
    assert_resumes(&format!("{BRANCH}{CALLER}"));
}

#[test]
fn so_does_another_target_of_an_indirect_call() {
    assert_resumes(
        "@table = global [2 x ptr] [ptr @up, ptr @down]
        define i64 @up(i64 %x) { %y = add i64 %x, 7  ret i64 %y }
        define i64 @down(i64 %x) { %y = mul i64 %x, 9  ret i64 %y }
        define i64 @test(i64 %x) {
          %sign = lshr i64 %x, 63
          %place = getelementptr ptr, ptr @table, i64 %sign
          %target = load ptr, ptr %place
          %y = call i64 %target(i64 %x)
          %z = xor i64 %y, %x
          ret i64 %z
        }",
    );
}

#[test]
fn so_does_another_value_of_a_steady_argument() {
    let source = "
        define i64 @test(i64 %divisor) {
          br label %loop
        loop:
          %i = phi i64 [0, %0], [%next, %loop]
          %sum = phi i64 [0, %0], [%more, %loop]
          %quotient = udiv i64 %i, %divisor
          %more = add i64 %sum, %quotient
          %next = add i64 %i, 5
          %again = icmp ult i64 %next, 10
          br i1 %again, label %loop, label %done
        done:
          ret i64 %more
        }";
    let host = start(adaptive(), source);
    let exits_after = |divisor| {
        (0..WARM).for_each(|_| assert_eq!(call(&host, "test", divisor).unwrap(), 5 / divisor));
        host.stats().exits_taken
    };
    assert_eq!(exits_after(2), 0);
    let exits = exits_after(1);
    assert!(exits > 0 && host.stats().reoptimizations > 0);
    assert_eq!([exits_after(1), exits_after(2), exits_after(3)], [exits; 3]);
}

#[test]
fn a_running_loop_moves_on_to_its_new_code() {
    let source = "
        define i64 @test(i64 %turns) {
          br label %loop
        loop:
          %x = phi i64 [9999, %0], [%next, %loop]
          %sum = phi i64 [0, %0], [%more, %loop]
          %left = phi i64 [%turns, %0], [%fewer, %loop]
          %y = call i64 @inner(i64 %x)
          %more = add i64 %sum, %y
          %next = sub i64 %x, 1
          %fewer = sub i64 %left, 1
          %again = icmp ne i64 %fewer, 0
          br i1 %again, label %loop, label %done
        done:
          ret i64 %more
        }";
    for (mode, config) in modes() {
        let host = start(config, &with_imports(&format!("{BRANCH}{source}")));
        let expected: i64 = (-40_000..10_000).map(|x| if x < 0 { 5 * x } else { 3 * x }).sum();
        assert_eq!(call(&host, "test", 50_000).unwrap(), expected, "{mode}");
        let stats = host.stats();
        assert!(stats.loop_entries > 1 && stats.exits_taken > 0, "{mode}: {stats:?}");
        assert!(mode.ends_with("exits: true") || stats.exits_taken < 2000, "{mode}: {stats:?}");
    }
}

#[test]
fn locals_of_several_inlined_frames_go_back_to_memory() {
    for passing in ["", "byval({i64, i32, double})"] {
        assert_resumes(&format!(
            "{BRANCH}
            define i64 @bump(ptr {passing} %p, i64 %x) {{
              %old = load i64, ptr %p
              %new = add i64 %old, 11
              store i64 %new, ptr %p
              %y = call i64 @inner(i64 %x)
              %second = getelementptr i8, ptr %p, i64 8
              %narrow = load i32, ptr %second
              %wide = sext i32 %narrow to i64
              %again = load i64, ptr %p
              %sum = add i64 %again, %wide
              %z = add i64 %sum, %y
              store i64 %z, ptr %p
              ret i64 %z
            }}
            define i64 @middle(ptr %outer, i64 %x) {{
              %own = alloca {{i64, i32, double}}
              call void @llvm.memcpy.p0.p0.i64(ptr %own, ptr %outer, i64 24, i1 false)
              %a = call i64 @bump(ptr {passing} %own, i64 %x)
              %b = call i64 @bump(ptr {passing} %outer, i64 %a)
              %kept = load i64, ptr %own
              %c = mul i64 %b, %kept
              ret i64 %c
            }}
            define i64 @test(i64 %x) {{
              %local = alloca {{i64, i32, double}}
              %second = getelementptr i8, ptr %local, i64 8
              %third = getelementptr i8, ptr %local, i64 16
              %narrow = trunc i64 %x to i32
              %real = sitofp i64 %x to double
              store i64 %x, ptr %local
              store i32 %narrow, ptr %second
              store double %real, ptr %third
              %y = call i64 @middle(ptr %local, i64 %x)
              %first = load i64, ptr %local
              %bits = load i64, ptr %third
              %sum = add i64 %y, %first
              %z = xor i64 %sum, %bits
              ret i64 %z
            }}"
        ));
    }
}

#[test]
fn values_of_every_kind_live_through_an_exit_and_come_back_from_it() {
    // How to make `%v` of `%x`, and `%r` of `%w`.
    let kinds = [
        ("i1", "%v = trunc i64 %x to i1", "%r = zext i1 %w to i64"),
        ("i37", "%v = trunc i64 %x to i37", "%r = sext i37 %w to i64"),
        (
            "i128",
            "%e = sext i64 %x to i128  %v = mul i128 %e, 987654321987654321987",
            "%h = lshr i128 %w, 40  %r = trunc i128 %h to i64",
        ),
        #[cfg(target_arch = "x86_64")]
        ("x86_fp80", "%v = sitofp i64 %x to x86_fp80", "%r = fptosi x86_fp80 %w to i64"),
        ("fp128", "%v = sitofp i64 %x to fp128", "%r = fptosi fp128 %w to i64"),
        (
            "<64 x i1>",
            "%v = bitcast i64 %x to <64 x i1>",
            "%n = xor <64 x i1> %w, splat (i1 true)  %r = bitcast <64 x i1> %n to i64",
        ),
        (
            "<8 x i64>",
            "%e = insertelement <8 x i64> splat (i64 3), i64 %x, i32 6  %v = mul <8 x i64> %e, %e",
            "%r = call i64 @llvm.vector.reduce.add.v8i64(<8 x i64> %w)",
        ),
        (
            "{i8, [3 x i64]}",
            "%v = insertvalue {i8, [3 x i64]} zeroinitializer, i64 %x, 1, 2",
            "%r = extractvalue {i8, [3 x i64]} %w, 1, 2",
        ),
    ];
    for (ty, make, read) in kinds {
        assert_resumes(&format!(
            "{BRANCH}
            define {ty} @pass({ty} %v, ptr %place) {{
              %x = load i64, ptr %place
              %y = call i64 @inner(i64 %x)
              store i64 %y, ptr %place
              ret {ty} %v
            }}
            define i64 @test(i64 %x) {{
              %place = alloca i64
              store i64 %x, ptr %place
              {make}
              %w = call {ty} @pass({ty} %v, ptr %place)
              {read}
              %y = load i64, ptr %place
              %z = add i64 %r, %y
              ret i64 %z
            }}"
        ));
    }
}

#[test]
fn a_computed_goto_has_the_same_labels_after_an_exit() {
    assert_resumes(
        "@labels = constant [2 x ptr] [ptr blockaddress(@test, %usual), ptr blockaddress(@test, %rare)]
        @last = global [2 x ptr] [ptr blockaddress(@test, %even), ptr blockaddress(@test, %odd)]
        define i64 @test(i64 %x) {
          %bit = and i64 %x, 1
          %later = getelementptr ptr, ptr @last, i64 %bit
          %end = load ptr, ptr %later
          %sign = lshr i64 %x, 63
          %place = getelementptr ptr, ptr @labels, i64 %sign
          %label = load ptr, ptr %place
          indirectbr ptr %label, [label %usual, label %rare]
        usual:
          indirectbr ptr %end, [label %even, label %odd]
        rare:
          RARE
          indirectbr ptr %end, [label %even, label %odd]
        even:
          %a = phi i64 [1, %usual], [%x, %rare]
          ret i64 %a
        odd:
          %b = phi i64 [%x, %usual], [2, %rare]
          ret i64 %b
        }",
    );
}

#[test]
fn exceptions_pass_through_resumed_frames_and_are_caught_in_them() {
    // The exit comes before the first throw, or else in a handler that is used to the other exception.
    for throws in ["icmp slt i64 %x, 0", "trunc i64 %x to i1"] {
        let source = format!(
            "{BRANCH}
            define i64 @thrower(i64 %x) {{
              %y = call i64 @inner(i64 %x)
              %throws = {throws}
              br i1 %throws, label %throw, label %done
            throw:
              call void @throw(ptr @_ZTIl)
              unreachable
            done:
              ret i64 %y
            }}
            define i64 @cleaner(i64 %x, ptr %count) personality ptr @__gxx_personality_v0 {{
              store i64 %x, ptr %count
              %y = invoke i64 @thrower(i64 %x) to label %done unwind label %pad
            pad:
              %landed = landingpad {{ptr, i32}} cleanup
              %old = load i64, ptr %count
              %new = call i64 @inner(i64 %old)
              store i64 %new, ptr %count
              resume {{ptr, i32}} %landed
            done:
              ret i64 %y
            }}
            define i64 @test(i64 %x) personality ptr @__gxx_personality_v0 {{
              %count = alloca i64
              %square = mul i64 %x, %x
              %y = invoke i64 @cleaner(i64 %x, ptr %count) to label %done unwind label %pad
            pad:
              %landed = landingpad {{ptr, i32}} catch ptr @_ZTIi catch ptr @_ZTIl
              %caught = call i64 @inner(i64 %x)
              call void @dispose({{ptr, i32}} %landed)
              %selector = extractvalue {{ptr, i32}} %landed, 1
              %long = call i32 @llvm.eh.typeid.for.p0(ptr @_ZTIl)
              %is_long = icmp eq i32 %selector, %long
              %chosen = select i1 %is_long, i64 %caught, i64 0
              br label %done
            done:
              %result = phi i64 [%y, %0], [%chosen, %pad]
              %counted = load i64, ptr %count
              %sum = add i64 %result, %counted
              %z = add i64 %sum, %square
              ret i64 %z
            }}"
        );
        assert_resumes_in(with_cpp, &source);
    }
}

#[test]
fn guesses_end_once_they_have_been_wrong_too_often() {
    const PHASES: i64 = 40;
    let cases: String = (0..PHASES).map(|phase| format!("i64 {phase}, label %case{phase} ")).collect();
    let blocks: String = (0..PHASES).map(|phase| format!("case{phase}: RARE; ret i64 {phase};")).collect();
    let body = format!("switch i64 %x, label %case0 [{cases}]; {blocks}");
    let host = start(adaptive(), &with_imports(&define("test", &body)));
    let stats_after = |phases: Range<i64>| {
        for phase in phases {
            (0..WARM).for_each(|_| assert_eq!(call(&host, "test", phase).unwrap(), phase));
        }
        host.stats()
    };
    let (halfway, last) = (stats_after(0..PHASES / 2), stats_after(PHASES / 2..PHASES));
    assert!(halfway.reoptimizations > 1, "{halfway:?}");
    assert_eq!((last.reoptimizations, last.exits_taken), (halfway.reoptimizations, halfway.exits_taken));
}

/// Calls a function whose argument is for `@hook`, which then runs `hook`.
pub fn call_with_hook(host: &Host, name: &str, mut hook: impl FnMut() -> i64) -> i64 {
    let mut hook: &mut dyn FnMut() -> i64 = &mut hook;
    call(host, name, &raw mut hook as i64).unwrap()
}

/// A host with this text, which may call `@hook`.
pub fn with_hook(config: Config, source: &str) -> Fixture {
    extern "C-unwind" fn hook(hook: &mut &mut dyn FnMut() -> i64) -> i64 {
        hook()
    }
    let host = Fixture::empty(config);
    host.define_symbol("hook", hook as *const u8);
    host.load(host.module(&format!("{source}\n declare i64 @hook(i64)"))).unwrap();
    host
}

/// `@test` sums what `@step` gives, and calls the hook after each of its rounds of `turns`, until that gives 0.
pub fn rounds_of(turns: i64) -> String {
    let body = format!(
        "br label %loop
        loop:
          %i = phi i64 [0, %0], [%next, %loop], [0, %pause]
          %sum = phi i64 [0, %0], [%more, %loop], [%more, %pause]
          %y = call i64 @step(i64 %i); %more = add i64 %sum, %y
          %next = add i64 %i, 1; %again = icmp ult i64 %next, {turns}
          br i1 %again, label %loop, label %pause
        pause:
          %answer = call i64 @hook(i64 %x); %goes_on = icmp ne i64 %answer, 0
          br i1 %goes_on, label %loop, label %done
        done:
          ret i64 %more"
    );
    define("test", &body) + &constant("step", 0)
}

/// Checks one call in which each round ends with a `change` that makes `@step` give the number of rounds so far. It
/// must keep getting back into optimized code, on no more stack or code than at first. `JIT_HOST_ROUNDS` says how often.
pub fn assert_lives_through(mut change: impl FnMut(&Fixture, i64)) {
    const TURNS: i64 = 100;
    let rounds = std::env::var("JIT_HOST_ROUNDS").map_or(2000, |rounds| rounds.parse().unwrap());
    let host = with_hook(adaptive().hot_threshold(4), &rounds_of(TURNS));
    // For the first tenth and for the rest: the lowest stack address, and the most code after a census.
    let (mut round, mut lowest, mut most) = (0, [usize::MAX; 2], [0; 2]);
    change(&host, round);
    let sum = call_with_hook(&host, "test", || {
        let part = usize::from(round > rounds / 10);
        lowest[part] = lowest[part].min(&raw const part as usize);
        if round % 50 == 0 {
            host.reclaim();
            most[part] = most[part].max(host.stats().code_bytes_live);
        }
        round += 1;
        change(&host, round);
        i64::from(round < rounds)
    });
    let stats = host.stats();
    println!("lowest stack {lowest:x?}, most code {most:?}, {stats:?}");
    assert_eq!(sum, TURNS * (0..rounds).sum::<i64>());
    assert!(stats.loop_entries.min(stats.exits_taken) > rounds as u64 / 2);
    assert!(lowest[1] >= lowest[0] && most[1] <= 2 * most[0]);
}

#[test]
fn one_call_lives_through_many_redefinitions() {
    isolated(|| assert_lives_through(|host, round| host.publish(&constant("step", round)).unwrap()));
}

#[test]
fn a_frame_whose_inlined_callee_is_replaced_gets_back_into_optimized_code() {
    let (host, mut entries) = (with_hook(adaptive(), &rounds_of(WARM)), Vec::new());
    let sum = call_with_hook(&host, "test", || {
        entries.push(host.stats().loop_entries);
        host.publish(&constant("step", entries.len() as i64)).unwrap();
        i64::from(entries.len() < 20)
    });
    assert_eq!(sum, WARM * (0..20).sum::<i64>());
    assert!(entries[0] > 0 && entries.is_sorted_by(|a, b| a < b), "{entries:?}");
}

#[test]
fn a_backtrace_in_a_resumption_is_the_baselines() {
    let source = r#"
        define i64 @inner(i64 %x) !dbg !1 {
          %is_rare = icmp ne i64 %x, 0
          br i1 %is_rare, label %rare, label %done
        rare:
          call i64 @hook(i64 %x), !dbg !DILocation(line: 11, scope: !1)
          br label %done
        done:
          ret i64 %x
        }
        define i64 @middle(i64 %x) !dbg !2 {
          %y = call i64 @inner(i64 %x), !dbg !DILocation(line: 21, scope: !2)
          %z = call i64 @inner(i64 %y), !dbg !DILocation(line: 22, scope: !2)
          ret i64 %z
        }
        define i64 @test(i64 %x) !dbg !3 {
          %y = call i64 @middle(i64 %x), !dbg !DILocation(line: 31, scope: !3)
          %z = call i64 @inner(i64 %y), !dbg !DILocation(line: 32, scope: !3)
          ret i64 %z
        }
        !0 = !DIFile(filename: "a.c", directory: "")
        !1 = distinct !DISubprogram(name: "inner", file: !0)
        !2 = distinct !DISubprogram(name: "middle", file: !0)
        !3 = distinct !DISubprogram(name: "test", file: !0)"#;
    let traces_in = |config| {
        let (host, mut traces) = (with_hook(config, source), Vec::new());
        (0..WARM).for_each(|_| _ = host.call("test", 0));
        call_with_hook(&host, "test", || {
            traces.push(jit_host::backtrace().iter().map(Frame::to_string).collect::<Vec<_>>());
            0
        });
        (traces, host.stats().exits_taken)
    };
    let (expected, _) = traces_in(Config::new().tiering(Tiering::Baseline));
    assert_eq!(expected[0], ["inner at a.c:11", "middle at a.c:21", "test at a.c:31"]);
    for (mode, config) in modes() {
        let (traces, exits) = traces_in(config);
        assert!(traces == expected && exits > 0, "{mode}: {exits} exits, {traces:?}");
    }
}

/// A host whose `@test` has an exit in its copy of `@inner`.
fn warmed_up(config: Config) -> Host {
    let host = start(config, &with_imports(&format!("{BRANCH}{CALLER}")));
    (0..WARM).for_each(|x| _ = call(&host, "test", x).unwrap());
    host
}

#[test]
fn a_snapshot_with_exits_is_plain_ir() {
    for sealed in [false, true] {
        let snapshot = warmed_up(adaptive().sealed(sealed)).current_module().unwrap();
        verify::module(&snapshot).unwrap();
        let text = snapshot.to_string();
        assert!(text.contains("@inner.resumption") && !text.contains("jit_host.frame"), "{text}");
        Module::parse(&Types::new(), &text).unwrap();
        for (mode, config) in modes() {
            let host = start(config, &text);
            for x in (0..WARM).chain(-WARM..0) {
                assert_eq!(call(&host, "test", x).unwrap(), x * x + x * if x < 0 { 5 } else { 3 }, "{mode}");
            }
        }
    }
}

#[track_caller]
fn assert_refused(outcome: jit_host::Result<()>, function: &str) {
    let error = outcome.unwrap_err();
    let message = error.to_string();
    assert!(matches!(error, Error::Refused { .. }), "{message}");
    assert!(message.contains(function) && message.contains("exits"), "{message}");
}

#[test]
fn a_body_with_exits_is_no_definition() {
    let host = warmed_up(adaptive());
    let mut working = host.working_module();
    let function = working.check_out_version("test", Version::Current).unwrap();
    assert_refused(working.publish(&[function]), "test");
    working.publish_optimized(&[function]).unwrap();
    assert_eq!(call(&host, "test", -1).unwrap(), -4);

    let config = adaptive().builtin_optimizer(false).on_hot(|working, hot| {
        let function = working.check_out_with_exits(hot)?;
        assert_refused(working.publish(&[function]), &hot.function().name);
        working.publish_optimized(&[function])
    });
    let host = warmed_up(config);
    assert_eq!(call(&host, "test", -1).unwrap(), -4);
    assert_eq!((host.stats().redefinitions, host.stats().exits_taken), (0, 1));
}
