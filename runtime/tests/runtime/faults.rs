//! Faults and interruptions come back as errors, and leave the host usable.

use std::cell::RefCell;
use std::os::unix::process::ExitStatusExt;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use jit_host::{Config, Error, Fault, FaultKind, Host, Interrupter, Tier, Tiering};

use crate::fixture::until;
use crate::support::{call, eager, every_mode, fault_of, in_own_process, parse, start};

/// Each function is harmless for the argument 1, and faults for 0.
const FAULTY: &str = r#"
declare void @llvm.trap()
@word = global i64 1
@targets = global [2 x ptr] [ptr blockaddress(@other, %there), ptr blockaddress(@astray, %here)]
@callees = global [2 x ptr] [ptr inttoptr (i64 48 to ptr), ptr @trap]

define i64 @trap(i64 %n) noinline {
  %is_zero = icmp eq i64 %n, 0
  br i1 %is_zero, label %stop, label %fine
stop:
  call void @llvm.trap()
  unreachable
fine:
  ret i64 1
}
define i64 @divide(i64 %n) noinline { %q = sdiv i64 1, %n  ret i64 %q }
define i64 @overflow(i64 %n) noinline {
  %is_zero = icmp eq i64 %n, 0
  %a = select i1 %is_zero, i64 -9223372036854775808, i64 %n
  %twice = shl i64 %n, 1
  %b = sub i64 %twice, 1
  %q = sdiv i64 %a, %b
  ret i64 %q
}
define i64 @load(i64 %n) noinline {
  %is_zero = icmp eq i64 %n, 0
  %address = select i1 %is_zero, ptr inttoptr (i64 24 to ptr), ptr @word
  %value = load volatile i64, ptr %address
  ret i64 %value
}
define i64 @wild_call(i64 %n) noinline {
  %entry = getelementptr ptr, ptr @callees, i64 %n
  %callee = load ptr, ptr %entry
  %result = call i64 %callee(i64 %n)
  ret i64 %result
}
define i64 @recurse(i64 %n) noinline {
  %is_one = icmp eq i64 %n, 1
  br i1 %is_one, label %done, label %deeper
deeper:
  %below = call i64 @recurse(i64 %n)
  store volatile i64 %below, ptr @word
  br label %done
done:
  ret i64 1
}
define i64 @huge_frame(i64 %n) noinline {
  %is_zero = icmp eq i64 %n, 0
  %size = select i1 %is_zero, i64 1099511627776, i64 8
  %bytes = alloca i8, i64 %size
  store volatile i8 0, ptr %bytes
  ret i64 1
}
define i64 @other(ptr %target) { indirectbr ptr %target, [label %there]  there: ret i64 2 }
define i64 @astray(i64 %n) noinline {
  %entry = getelementptr ptr, ptr @targets, i64 %n
  %target = load ptr, ptr %entry
  indirectbr ptr %target, [label %here, label %elsewhere]
here:
  ret i64 1
elsewhere:
  ret i64 3
}
define i64 @dead_end(i64 %n) noinline { unreachable }
"#;

fn names(fault: &Fault) -> Vec<&str> {
    fault.backtrace.iter().map(|frame| &*frame.function).collect()
}

#[test]
fn every_fault_is_a_typed_error_in_every_mode() {
    let cases = [
        ("trap", FaultKind::Trap),
        ("divide", FaultKind::Division),
        ("overflow", FaultKind::Division),
        ("load", FaultKind::BadAccess { address: 24 }),
        ("wild_call", FaultKind::BadAccess { address: 48 }),
        ("recurse", FaultKind::StackOverflow),
        ("huge_frame", FaultKind::StackOverflow),
        ("astray", FaultKind::BadBlockAddress),
    ];
    let via = |(name, _)| {
        format!(
            "define i64 @via_{name}(i64 %n) {{ %r = call i64 @{name}(i64 %n)  %s = add i64 %r, 1  ret i64 %s }}"
        )
    };
    let source = FAULTY.to_owned() + &cases.map(via).join("\n");
    for (mode, config) in every_mode() {
        let host = start(config, &source);
        for (name, kind) in [cases, cases].concat() {
            let outer = format!("via_{name}");
            let fault = fault_of(call(&host, &outer, 0));
            assert_eq!((fault.kind, names(&fault)[0]), (kind, name), "{mode}");
            match name {
                "recurse" => assert!(fault.backtrace.len() == 100 && fault.omitted_frames > 1000, "{mode}"),
                _ => assert_eq!(names(&fault), [name, &outer], "{mode}"),
            }
            assert_eq!(call(&host, &outer, 1).unwrap(), 2, "{name}, {mode}");
        }
        assert_eq!(fault_of(call(&host, "dead_end", 0)).kind, FaultKind::Unreachable, "{mode}");
    }
}

#[test]
fn threads_with_small_stacks_overflow_at_once_and_apart() {
    let host = start(Config::new(), FAULTY);
    std::thread::scope(|threads| {
        for kilobytes in [64, 128, 1024] {
            let overflow = || {
                (0..20).for_each(|_| {
                    assert_eq!(fault_of(call(&host, "recurse", 0)).kind, FaultKind::StackOverflow)
                })
            };
            std::thread::Builder::new().stack_size(kilobytes << 10).spawn_scoped(threads, overflow).unwrap();
        }
    });
    host.redefine(parse(&host, "define i64 @recurse(i64 %n) { ret i64 7 }")).unwrap();
    assert_eq!(call(&host, "recurse", 0).unwrap(), 7);
}

#[test]
fn an_overflow_lands_in_jit_code_although_that_calls_native_code() {
    extern "C" fn hungry(n: i64) -> i64 {
        std::hint::black_box([n; 1024])[0]
    }
    let recursion = |name, callee| {
        format!(
            "define i64 @{name}(i64 %n) {{ %f = load volatile ptr, ptr @pointer  %a = call i64 {callee}(i64 %n)
               %b = call i64 @{name}(i64 %a)  %sum = call i64 {callee}(i64 %b)  ret i64 %sum }}"
        )
    };
    let (direct, indirect) = (recursion("direct", "@hungry"), recursion("indirect", "%f"));
    for (mode, config) in every_mode() {
        let host = config.build().unwrap();
        host.define_function("hungry", hungry as extern "C" fn(i64) -> i64);
        let source = format!("declare i64 @hungry(i64)\n@pointer = global ptr @hungry\n{direct}\n{indirect}");
        host.load(parse(&host, &source)).unwrap();
        for name in ["direct", "indirect"] {
            let fault = fault_of(call(&host, name, 0));
            assert_eq!((fault.kind, names(&fault)[0]), (FaultKind::StackOverflow, name), "{mode}");
        }
    }
}

#[test]
fn an_overflow_lands_in_jit_code_although_an_instruction_needs_a_routine() {
    for work in [
        "%size = and i64 %n, 8 \n %room = alloca i8, i64 %size \n store volatile ptr %room, ptr @sink",
        "%x = load volatile double, ptr @sink \n %y = call double @llvm.pow.f64(double %x, double %x) \n store volatile double %y, ptr @sink",
        "%x = load volatile fp128, ptr @sink \n %y = fmul fp128 %x, %x \n store volatile fp128 %y, ptr @sink",
        "%x = load volatile i128, ptr @sink \n %odd = or i128 %x, 1 \n %y = udiv i128 %x, %odd \n store volatile i128 %y, ptr @sink",
        "store volatile i64 %n, ptr @per_thread",
    ] {
        let source = format!(
            "@sink = global fp128 0xL00000000000000000000000000000000 \n @per_thread = thread_local global i64 0
            define i64 @recurse(i64 %n) {{ {work} \n %r = call i64 @recurse(i64 %n) \n %s = add i64 %r, 1 \n ret i64 %s }}"
        );
        for tiering in [Tiering::Baseline, Tiering::Optimized] {
            let host = start(Config::new().tiering(tiering), &source);
            assert_eq!(fault_of(call(&host, "recurse", 8)).kind, FaultKind::StackOverflow, "{work}");
        }
    }
}

#[test]
fn a_fault_returns_from_the_innermost_host_call() {
    thread_local!(static HOST: RefCell<Option<Host>> = const { RefCell::new(None) });
    extern "C" fn protected(n: i64) -> i64 {
        HOST.with_borrow(|host| call(host.as_ref().unwrap(), "divide", n).unwrap_or(-1))
    }
    for (mode, config) in every_mode() {
        let host = config.build().unwrap();
        host.define_function("protected", protected as extern "C" fn(i64) -> i64);
        let outer = "declare i64 @protected(i64)
            define i64 @outer(i64 %n) { %r = call i64 @protected(i64 %n)  %s = mul i64 %r, 10  ret i64 %s }";
        host.load(parse(&host, &format!("{FAULTY}{outer}"))).unwrap();
        HOST.set(Some(host.clone()));
        assert_eq!([0, 1, 0].map(|n| call(&host, "outer", n).unwrap()), [-10, 10, -10], "{mode}");
        HOST.take();
    }
}

#[test]
fn a_fault_under_native_frames_goes_to_the_previous_handler() {
    extern "C" fn previous(_: i32) {
        // SAFETY: ending the process is allowed anywhere.
        unsafe { libc::_exit(77) }
    }
    extern "C" fn relay(callback: extern "C" fn(i64) -> i64) -> i64 {
        std::hint::black_box(callback(0))
    }
    let output = in_own_process(|| {
        // SAFETY: the handler has the type that `signal` asks for.
        unsafe { libc::signal(libc::SIGSEGV, previous as *const () as usize) };
        jit_host::on_fatal_error(|error| eprintln!("fatal: {error}"));
        let host = Host::new().unwrap();
        host.define_function("relay", relay as extern "C" fn(_) -> _);
        let outer = "declare i64 @relay(ptr)\ndefine i64 @outer(i64 %n) { %r = call i64 @relay(ptr @load)  ret i64 %r }";
        host.load(parse(&host, &format!("{FAULTY}{outer}"))).unwrap();
        assert_eq!(fault_of(call(&host, "load", 0)).kind, FaultKind::BadAccess { address: 24 });
        _ = call(&host, "outer", 0);
    });
    assert_eq!(output.status.code(), Some(77), "{output:?}");
    assert_eq!(
        String::from_utf8_lossy(&output.stderr),
        "fatal: bad memory access at 0x18\n    in load\n    in outer\n"
    );
}

#[test]
fn a_null_pointer_on_a_thread_that_never_ran_jit_code_is_no_overflow() {
    let output = in_own_process(|| {
        jit_host::on_fatal_error(|error| eprintln!("fatal: {error}"));
        let _host = Host::new().unwrap();
        // SAFETY: it faults before it can do any harm.
        _ = std::thread::spawn(|| unsafe { libc::strlen(std::hint::black_box(std::ptr::null())) }).join();
    });
    assert_eq!(output.status.signal(), Some(libc::SIGSEGV), "{output:?}");
    // An emulator adds a line of its own.
    assert!(output.stderr.starts_with(b"fatal: bad memory access at 0x0\n"), "{output:?}");
}

#[test]
fn a_fault_in_native_code_ends_the_process_as_it_would_have() {
    let output = in_own_process(|| {
        let source = "declare i64 @strlen(ptr)
            define i64 @length(i64 %n) { %text = inttoptr i64 %n to ptr  %r = call i64 @strlen(ptr %text)  ret i64 %r }";
        _ = call(&start(Config::new(), source), "length", 8);
    });
    assert_eq!(output.status.signal(), Some(libc::SIGSEGV), "{output:?}");
}

#[test]
fn a_panic_unwinds_through_jit_code_and_holds_up_no_reclaiming() {
    extern "C-unwind" fn refuse(n: i64) -> i64 {
        if n == 0 { std::panic::resume_unwind(Box::new("refused")) } else { n }
    }
    let source =
        "declare i64 @refuse(i64)\ndefine i64 @ask(i64 %n) { %r = call i64 @refuse(i64 %n)  ret i64 %r }";
    for (mode, config) in every_mode() {
        let host = config.build().unwrap();
        host.define_function("refuse", refuse as extern "C-unwind" fn(i64) -> i64);
        host.load(parse(&host, source)).unwrap();
        assert_eq!(call(&host, "ask", 5).unwrap(), 5, "{mode}");
        let panic = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| call(&host, "ask", 0)));
        assert_eq!(panic.unwrap_err().downcast_ref(), Some(&"refused"), "{mode}");
        if host.redefine(parse(&host, source)).is_ok() {
            let is_freed = || {
                host.reclaim();
                host.stats().code_bytes_freed > 0
            };
            std::thread::scope(|threads| _ = threads.spawn(|| until(is_freed)));
        }
        assert_eq!(call(&host, "ask", 6).unwrap(), 6, "{mode}");
    }
}

const ENDLESS: &str = "
define i64 @spin(i64 %started) {
  %flag = inttoptr i64 %started to ptr
  br label %again
again:
  store atomic i64 1, ptr %flag monotonic, align 8
  br label %again
}
define i64 @branch(i64 %depth) {
  %is_leaf = icmp eq i64 %depth, 0
  br i1 %is_leaf, label %leaf, label %node
node:
  %less = sub i64 %depth, 1
  %left = call i64 @branch(i64 %less)
  %right = call i64 @branch(i64 %less)
  %sum = add i64 %left, %right
  ret i64 %sum
leaf:
  ret i64 1
}";

#[test]
fn a_loop_without_calls_stops_and_is_one_frame_in_any_tier() {
    for (mode, config) in every_mode() {
        let host = start(config.interruptible(true), ENDLESS);
        let (interrupter, started) = (host.interrupter().unwrap(), AtomicU64::new(0));
        let fault = std::thread::scope(|threads| {
            threads.spawn(|| {
                let has_moved_up = || !mode.starts_with("Adaptive") || host.stats().loop_entries > 0;
                until(|| started.load(Relaxed) == 1 && has_moved_up());
                interrupter.interrupt();
            });
            fault_of(call(&host, "spin", started.as_ptr() as i64))
        });
        assert_eq!((fault.kind, names(&fault)), (FaultKind::Interrupted, vec!["spin"]), "{mode}");
        assert_eq!(call(&host, "branch", 4).unwrap(), 16, "{mode}");
    }
}

#[test]
fn recursion_without_loops_stops_too() {
    for (mode, config) in every_mode() {
        let host = start(config.interruptible(true), ENDLESS);
        let interrupter = host.interrupter().unwrap();
        std::thread::spawn(move || {
            std::thread::sleep(Duration::from_millis(20));
            interrupter.interrupt();
        });
        assert_eq!(fault_of(call(&host, "branch", 200)).kind, FaultKind::Interrupted, "{mode}");
    }
}

#[test]
fn an_interruption_concerns_one_thread_and_can_be_withdrawn() {
    let host = start(eager(), ENDLESS);
    let interrupter = host.interrupter().unwrap();
    interrupter.interrupt();
    assert_eq!(
        std::thread::scope(|threads| threads.spawn(|| call(&host, "branch", 3).unwrap()).join().unwrap()),
        8
    );
    assert_eq!(fault_of(call(&host, "branch", 3)).kind, FaultKind::Interrupted);
    interrupter.interrupt();
    interrupter.cancel();
    assert_eq!(call(&host, "branch", 3).unwrap(), 8);
    assert!(matches!(start(eager().sealed(true), ENDLESS).interrupter(), Err(Error::NotInterruptible)));
}

#[test]
fn a_waiting_interruption_ends_the_next_call_even_if_that_has_no_poll() {
    const LEAF: &str = "define i64 @leaf(i64 %n) { ret i64 %n }";
    let never_polls = start(Config::new().sealed(true), LEAF);
    for (mode, config) in every_mode() {
        let host = start(config.interruptible(true), LEAF);
        for _ in 0..3 {
            host.interrupter().unwrap().interrupt();
            assert_eq!(call(&never_polls, "leaf", 3).unwrap(), 3, "{mode}");
            assert_eq!(fault_of(call(&host, "leaf", 3)).to_string(), "interrupted\n    in leaf", "{mode}");
            assert_eq!(call(&host, "leaf", 3).unwrap(), 3, "{mode}");
        }
    }
}

#[test]
fn the_runtime_can_be_entered_with_any_amount_of_stack_left() {
    const DESCENT: &str = "
        declare i64 @labs(i64) nobuiltin
        define i64 @descend(i64 %n, ptr %at_bottom) {
          %is_bottom = icmp eq i64 %n, 0
          br i1 %is_bottom, label %bottom, label %deeper
          bottom: %result = call i64 %at_bottom(i64 0) \n ret i64 %result
          deeper: %less = sub i64 %n, 1 \n %below = call i64 @descend(i64 %less, ptr %at_bottom) \n ret i64 %below
        }
        @is_spinning = global i8 0
        define i64 @spin(i64 %n) { store volatile i8 1, ptr @is_spinning \n br label %again \n again: br label %again }
        define i64 @to_native(i64 %n) { %r = call i64 @descend(i64 %n, ptr @labs) \n ret i64 %r }
        define i64 @to_poll(i64 %n) { %r = call i64 @descend(i64 %n, ptr @spin) \n ret i64 %r }";
    let host = start(Config::new().tiering(Tiering::Baseline), DESCENT);
    host.compile("spin", Tier::Baseline).unwrap();
    // SAFETY: the variable is a byte, and the host outlives this.
    let is_spinning = unsafe { AtomicBool::from_ptr(host.address("is_spinning").unwrap().cast()) };
    let interrupter = OnceLock::<Interrupter>::new();
    let sweep = || {
        interrupter.get_or_init(|| host.interrupter().unwrap());
        // Each depth comes closer to the end of the stack, until the descent itself overflows.
        for depth in (0..).step_by(3) {
            let in_native = call(&host, "to_native", depth).map_err(|error| fault_of(Err(error)).kind);
            assert!(matches!(in_native, Ok(0) | Err(FaultKind::StackOverflow)), "{in_native:?}");
            let in_poll = fault_of(call(&host, "to_poll", depth));
            assert!(matches!(in_poll.kind, FaultKind::Interrupted | FaultKind::StackOverflow), "{in_poll}");
            if in_poll.kind == FaultKind::StackOverflow && names(&in_poll)[0] == "descend" {
                return;
            }
            // The request of a call that overflowed must not stop the next.
            until(|| !is_spinning.load(SeqCst));
            interrupter.wait().cancel();
        }
    };
    std::thread::scope(|threads| {
        let sweeping =
            std::thread::Builder::new().stack_size(128 << 10).spawn_scoped(threads, sweep).unwrap();
        while !sweeping.is_finished() {
            if is_spinning.load(SeqCst) {
                interrupter.wait().interrupt();
                is_spinning.store(false, SeqCst);
            }
            std::thread::yield_now();
        }
    });
}
