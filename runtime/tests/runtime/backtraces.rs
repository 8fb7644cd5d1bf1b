//! Backtraces are the same in every tier, whatever has been inlined.

use std::cell::RefCell;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::thread;

use jit_host::ir::{Body, Details, Origin, Type};
use jit_host::{Config, Frame, Host, Tier, Tiering};

use crate::fixture::until;
use crate::support::{call, eager, every_mode, fault_of, parse, start};

fn trace_of(host: &Host, argument: i64) -> Vec<String> {
    fault_of(call(host, "test", argument)).backtrace.iter().map(Frame::to_string).collect()
}

/// `@test` must work with the address of some words, and fault with null.
#[track_caller]
fn assert_traces(source: &str, expected: &[&str]) {
    let mut words = [1i64; 4];
    for (mode, config) in every_mode() {
        let host = start(config, source);
        for _ in 0..4 {
            call(&host, "test", words.as_mut_ptr() as i64).unwrap();
            assert_eq!(trace_of(&host, 0), expected, "{mode}");
        }
    }
    let listing = start(Config::new().sealed(true), source).listing("test", Tier::Optimized).unwrap();
    assert!(!listing.ir.contains("@inner("), "it was not inlined: {}", listing.ir);
}

/// `@test` passes a pointer through `@middle` to `@inner`, which does this and gives `%x`.
fn nested(work: &str, use_of_result: &str) -> String {
    format!(
        "define i64 @inner(ptr %p) {{ {work} \n ret i64 %x }}
        define i64 @middle(ptr %p) {{ %x = call i64 @inner(ptr %p) \n ret i64 %x }}
        define i64 @test(i64 %n) {{
          %p = inttoptr i64 %n to ptr
          %x = call i64 @middle(ptr %p)
          {use_of_result}
          ret i64 %y
        }}"
    )
}

#[test]
fn inlined_calls_are_named_without_debug_information() {
    let faults = [
        "%x = load i64, ptr %p",
        "store i64 1, ptr %p \n %x = add i64 1, 1",
        "%x = atomicrmw add ptr %p, i64 1 seq_cst",
        "%n = ptrtoint ptr %p to i64 \n %x = udiv i64 7, %n",
        "%n = ptrtoint ptr %p to i128 \n %q = udiv i128 -1, %n \n %x = trunc i128 %q to i64",
        "%both = load {i64, i64}, ptr %p \n %x = extractvalue {i64, i64} %both, 1",
        "%local = alloca [3 x i64] \n call void @llvm.memcpy.p0.p0.i64(ptr %local, ptr %p, i64 24, i1 0) \n %x = load i64, ptr %local",
        "call void @llvm.memset.p0.i64(ptr %p, i8 1, i64 8, i1 0) \n %x = add i64 1, 1",
        #[cfg(target_arch = "x86_64")]
        "%x = call i64 asm \"movq ($1), $0\", \"=r,r\"(ptr %p)",
    ];
    for work in faults {
        assert_traces(&nested(work, "%y = add i64 %x, %n"), &["inner", "middle", "test"]);
    }
}

#[test]
fn a_load_that_is_folded_into_its_user_keeps_its_frames() {
    let uses = [
        "%y = xor i64 %n, %x",
        "%y = sub i64 %n, %x",
        "%low = trunc i64 %x to i32 \n %y = sext i32 %low to i64",
        "%less = icmp ult i64 5, %x \n %y = select i1 %less, i64 %n, i64 9",
        "%same = icmp eq i64 %x, 7 \n br i1 %same, label %a, label %b \n a: store i64 1, ptr %p \n ret i64 0 \n b: %y = add i64 1, 1",
    ];
    for use_of_result in uses {
        assert_traces(&nested("%x = load i64, ptr %p", use_of_result), &["inner", "middle", "test"]);
    }
    let in_caller = "define i64 @inner(i64 %a, i64 %b) { %x = xor i64 %a, %b \n ret i64 %x }
        define i64 @test(i64 %n) {
          %p = inttoptr i64 %n to ptr
          %word = load i64, ptr %p
          %x = call i64 @inner(i64 %n, i64 %word)
          ret i64 %x
        }";
    assert_traces(in_caller, &["test"]);
}

/// `@inner` holds a call of `peek` that LLVM has inlined, and `@middle` has no debug information.
const WITH_LINES: &str = r#"
define i64 @inner(ptr %p) !dbg !3 {
  %x = load i64, ptr %p, !dbg !DILocation(line: 2, scope: !5, inlinedAt: !DILocation(line: 12, scope: !3))
  ret i64 %x, !dbg !DILocation(line: 13, scope: !3)
}
define i64 @middle(ptr %p) { %x = call i64 @inner(ptr %p)  ret i64 %x }
define i64 @test(i64 %n) !dbg !4 {
  %p = inttoptr i64 %n to ptr
  %x = call i64 @middle(ptr %p), !dbg !DILocation(line: 22, scope: !4)
  %y = add i64 %x, %n, !dbg !DILocation(line: 23, scope: !4)
  ret i64 %y
}
!0 = !DIFile(filename: "a.c", directory: "")
!1 = !DIFile(filename: "peek.h", directory: "")
!2 = distinct !DISubprogram(name: "peek", linkageName: "_Z4peekPl", file: !1)
!3 = distinct !DISubprogram(name: "not its symbol", file: !0)
!4 = distinct !DISubprogram(name: "test", file: !0)
!5 = distinct !DILexicalBlock(scope: !2, file: !1)
"#;

#[test]
fn inlined_calls_have_their_lines() {
    assert_traces(WITH_LINES, &["_Z4peekPl at peek.h:2", "inner at a.c:12", "middle", "test at a.c:22"]);
}

#[test]
fn printed_code_has_only_its_own_functions_locations() {
    let text = start(Config::new().sealed(true), WITH_LINES).listing("test", Tier::Optimized).unwrap().ir;
    assert!(text.contains("load i64") && !text.contains("line: 12") && !text.contains("inlinedAt"), "{text}");
}

/// `@test` sums `%n` words from null on, or from `@words` if `%n` is small. A long run gets there in a later round.
const LOOPS: &str = "
@words = global [64 x i32] zeroinitializer
define i32 @inner(ptr %p, i64 %i) { %q = getelementptr i32, ptr %p, i64 %i  %x = load i32, ptr %q  ret i32 %x }
define i32 @sum(ptr %p, i64 %count, i32 %factor) {
entry:
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%next, %loop]
  %total = phi i32 [0, %entry], [%more, %loop]
  %x = call i32 @inner(ptr %p, i64 %i)
  %scaled = mul i32 %x, %factor
  %more = add i32 %total, %scaled
  %next = add nuw i64 %i, 1
  %again = icmp ult i64 %next, %count
  br i1 %again, label %loop, label %done
done:
  ret i32 %more
}
define i64 @test(i64 %rounds) {
entry:
  br label %loop
loop:
  %left = phi i64 [%rounds, %entry], [%fewer, %loop]
  %fewer = sub i64 %left, 1
  %last = icmp eq i64 %fewer, 0
  %p = select i1 %last, ptr null, ptr @words
  %count = load volatile i64, ptr @count
  %x = call i32 @sum(ptr %p, i64 %count, i32 3)
  store volatile i32 %x, ptr @words
  br label %loop
}
@count = global i64 64";

#[test]
fn loop_entry_and_vector_loops_add_no_frames_and_lose_none() {
    for (mode, config) in every_mode() {
        let host = start(config, LOOPS);
        for rounds in [20_000, 1, 20_000] {
            assert_eq!(trace_of(&host, rounds), ["inner", "sum", "test"], "{mode}");
        }
    }
    let host = start(eager().sealed(true), LOOPS);
    trace_of(&host, 20_000);
    assert!(host.stats().loop_entries > 0);
}

#[test]
fn a_host_function_sees_inlined_calls_and_built_lines() {
    thread_local!(static SEEN: RefCell<Vec<Frame>> = const { RefCell::new(Vec::new()) });
    extern "C" fn look() {
        SEEN.set(jit_host::backtrace());
    }
    for (mode, config) in every_mode() {
        let host = config.build().unwrap();
        host.define_function("look", look as extern "C" fn());
        let mut working = host.adopt(parse(&host, "declare void @look()")).unwrap();
        let calls = [("inner", "look", 10), ("middle", "inner", 20), ("outer", "middle", 30)];
        let defined = calls.map(|(name, callee, line)| {
            let build = |build: &mut jit_host::ir::Builder<'_>, working: &mut jit_host::WorkingModule| {
                build.set_source(name, "a.src", line);
                build.set_line(line + 1);
                working.call(build, callee, &[]).unwrap();
                build.ret(None);
            };
            working.define(name, Type::VOID, &[], build).unwrap()
        });
        working.publish(&defined).unwrap();
        for _ in 0..4 {
            // SAFETY: it only calls `look`.
            unsafe { host.function::<fn()>("outer").unwrap().call() }.unwrap();
            let seen: Vec<_> = SEEN.take().iter().map(Frame::to_string).collect();
            assert_eq!(seen, ["inner at a.src:11", "middle at a.src:21", "outer at a.src:31"], "{mode}");
        }
    }
}

#[test]
fn a_call_that_hands_over_hides_its_whole_frame() {
    let host = Config::new().tiering(Tiering::Baseline).build().unwrap();
    let mut module = parse(&host, &nested("%x = load i64, ptr %p", "%y = add i64 %x, %n"));
    let middle = module.lookup(None, "middle").unwrap();
    let mut body = Body::clone(module.body(middle).unwrap());
    let call = body.all_insts().next().unwrap();
    body[call].details = body.add_details(Details { origin: Origin::Handover, ..Details::default() });
    module.set_body(middle, body).unwrap();
    host.load(module).unwrap();
    assert_eq!(trace_of(&host, 0), ["middle", "test"]);
}

#[test]
fn an_interrupted_loop_has_a_line_whatever_was_inlined_into_it() {
    let source = r#"
        @started = global i64 0
        @goes_on = global i64 1
        define i64 @step(i64 %n) {
          store volatile i64 %n, ptr @started
          ret i64 %n
        }
        define i64 @test(i64 %n) !dbg !1 {
          br label %test, !dbg !2
        test:
          %flag = load volatile i64, ptr @goes_on, !dbg !2
          %is_over = icmp eq i64 %flag, 0, !dbg !2
          br i1 %is_over, label %done, label %turn, !dbg !2
        turn:
          call i64 @step(i64 %n), !dbg !2
          br label %test, !dbg !2
        done:
          ret i64 0, !dbg !2
        }
        !0 = !DIFile(filename: "loop.c", directory: "")
        !1 = distinct !DISubprogram(name: "test", file: !0)
        !2 = !DILocation(line: 4, scope: !1)"#;
    for (mode, config) in every_mode() {
        let host = start(config.interruptible(true), source);
        let (interrupter, started) = (host.interrupter().unwrap(), host.address("started").unwrap());
        // SAFETY: it is a word that lives as long as the host.
        let started = unsafe { AtomicI64::from_ptr(started.cast()) };
        let trace = thread::scope(|threads| {
            threads.spawn(|| {
                until(|| started.load(Relaxed) != 0);
                interrupter.interrupt();
            });
            trace_of(&host, 1)
        });
        assert_eq!(trace.last().unwrap(), "test at loop.c:4", "{mode}");
    }
}
