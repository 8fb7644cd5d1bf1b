//! An embedder's own optimizers, and helpers that get inlined.

use std::os::unix::process::ExitStatusExt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Barrier, Mutex};

use jit_host::ir::{Block, Body, Constant, Type};
use jit_host::{Change, Config, Error, Event, Host, Tier, Version, WorkingModule};

use crate::support::{call, eager, in_own_process, parse, start};

const PROGRAM: &str = "
define i64 @helper(i64 %n) { %r = add i64 %n, 1000  ret i64 %r }
define i64 @count(i64 %turns) {
entry:
  br label %again
again:
  %turn = phi i64 [0, %entry], [%next, %again]
  %sum = phi i64 [0, %entry], [%more, %again]
  %more = call i64 @helper(i64 %sum)
  %next = add i64 %turn, 1
  %is_done = icmp eq i64 %next, %turns
  br i1 %is_done, label %done, label %again
done:
  ret i64 %more
}";

fn observed(config: Config) -> (Host, Arc<Mutex<Vec<Event>>>) {
    let events = Arc::new(Mutex::new(Vec::new()));
    let heard = Arc::clone(&events);
    (start(config.observer(move |event| heard.lock().unwrap().push(event.clone())), PROGRAM), events)
}

/// Changes the meaning, so that a result shows which code ran.
fn mark(_: &mut WorkingModule, body: &mut Body) -> jit_host::Result<()> {
    let (old, new) = (body.int(Type::I64, 1000), body.constant(Constant::int(Type::I64, 1001)));
    body.map_operands(|operand| if operand == old { new } else { operand });
    Ok(())
}

#[test]
fn a_helper_is_inlined_into_built_code_and_can_still_be_redefined() {
    let host = start(Config::new().threads(0), PROGRAM);
    let mut working = host.working_module();
    let built = working.try_define("twice", Type::I64, &[Type::I64], |build, working| {
        let once = working.call(build, "helper", &[build.param(0)])?;
        working.call(build, "helper", &[once]).map(|twice| build.ret(twice))
    });
    working.publish(&[built.unwrap()]).unwrap();
    host.compile("twice", Tier::Optimized).unwrap();
    let compiled = host.stats().functions_compiled;
    assert_eq!(call(&host, "twice", 1).unwrap(), 2001);
    assert_eq!(host.stats().functions_compiled, compiled, "the helper has no code, so it was not called");

    host.redefine(parse(&host, "define i64 @helper(i64 %n) { %r = mul i64 %n, 7  ret i64 %r }")).unwrap();
    assert_eq!(call(&host, "twice", 1).unwrap(), 49);
}

#[test]
fn an_optimizer_hears_of_hot_code_and_sees_its_profile() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let notes = Arc::clone(&seen);
    let config = Config::new().threads(0).builtin_optimizer(false).on_hot(move |working, hot| {
        let function = working.check_out_version(hot.function(), Version::Profiled)?;
        let calls = working.body(function)?.frequency(Block::ENTRY);
        assert_eq!(calls, Some(hot.calls() as f32));
        notes.lock().unwrap().push((hot.function().name.to_string(), hot.is_loop()));
        Ok(())
    });
    let host = start(config, PROGRAM);
    assert_eq!(call(&host, "count", 10).unwrap(), 10_000);
    assert!(seen.lock().unwrap().is_empty());
    assert_eq!(call(&host, "count", 100_000).unwrap(), 100_000_000);

    seen.lock().unwrap().sort();
    assert_eq!(
        *seen.lock().unwrap(),
        [("count".into(), false), ("count".into(), true), ("helper".into(), false)]
    );
    assert_eq!((host.stats().optimizations, host.stats().optimizer_failures), (0, 0));
}

#[test]
fn the_builtin_optimizer_takes_only_what_the_embedder_leaves() {
    let (host, events) = observed(eager().on_hot(|working, hot| {
        if hot.function().name != "helper" {
            return Ok(());
        }
        let function = working.check_out_hot(hot)?;
        working.optimize_with(function, mark)?;
        working.publish_optimized(&[function])
    }));
    (0..3).for_each(|_| _ = call(&host, "helper", 0));
    assert_eq!(call(&host, "helper", 0).unwrap(), 1001);
    call(&host, "count", 100).unwrap();
    let has_optimized = |name: &str| {
        let is_it = |event: &&Event| matches!(event, Event::Published { function, change: Change::Optimization, .. } if function == name);
        events.lock().unwrap().iter().filter(is_it).count()
    };
    assert!(has_optimized("helper") == 1 && has_optimized("count") > 0);
}

#[test]
fn a_rewrite_reaches_inlined_callees_and_can_be_reverted() {
    let host = start(Config::new().builtin_optimizer(false), PROGRAM);
    let mut working = host.working_module();
    let count = working.check_out("count").unwrap();
    working.optimize_with(count, mark).unwrap();
    working.publish_optimized(&[count]).unwrap();
    assert_eq!((call(&host, "count", 2).unwrap(), call(&host, "helper", 0).unwrap()), (2002, 1000));
    host.revert("count").unwrap();
    assert_eq!(call(&host, "count", 2).unwrap(), 2000);
}

#[test]
fn a_rewrite_that_breaks_a_callee_is_an_error() {
    let mut working = start(Config::new(), PROGRAM).working_module();
    let count = working.check_out("count").unwrap();
    let outcome = working.optimize_with(count, |_, body| {
        if body.blocks().len() == 1 {
            body.insts_mut(Block::ENTRY).pop();
        }
        Ok(())
    });
    assert_eq!(outcome.unwrap_err().to_string(), "in @helper: the block does not end in a terminator");
}

#[test]
fn work_on_an_outdated_definition_is_refused() {
    let host = start(Config::new(), PROGRAM);
    let mut working = host.working_module();
    let helper = working.check_out("helper").unwrap();
    host.redefine(parse(&host, "define i64 @helper(i64 %n) { ret i64 5 }")).unwrap();
    assert!(matches!(working.publish_optimized(&[helper]), Err(Error::Stale(name)) if name == "helper"));
    assert_eq!((call(&host, "helper", 0).unwrap(), host.stats().stale_rejected), (5, 1));
}

fn unlucky() -> Config {
    eager().on_hot(|_, _| std::panic::resume_unwind(Box::new("no luck")))
}

#[test]
fn under_cargo_a_failed_optimizer_ends_the_test() {
    let child = in_own_process(|| _ = call(&observed(unlucky()).0, "count", 1000));
    assert_eq!(child.status.signal(), Some(libc::SIGABRT));
    assert!(String::from_utf8_lossy(&child.stderr).contains("failed on @count"), "{child:?}");
}

#[test]
fn a_panicking_optimizer_is_reported_and_the_program_runs_on() {
    for threads in [0, 1] {
        let (host, events) = observed(unlucky().threads(threads).strict(false));
        let start = std::time::Instant::now();
        while host.stats().optimizations == 0 {
            assert_eq!(call(&host, "count", 1000).unwrap(), 1_000_000);
            assert!(start.elapsed().as_secs() < 60, "the built-in optimizer should have had its turn");
        }
        let first = events.lock().unwrap()[0].clone();
        assert!(
            matches!(first, Event::OptimizerFailed { error: Error::Panicked(text), .. } if text == "no luck")
        );
        assert!(host.stats().optimizer_failures > 0);
    }
}

#[test]
fn an_observer_may_use_the_host() {
    static HOST: Mutex<Option<Host>> = Mutex::new(None);
    let config = Config::new().threads(0).observer(|_| {
        let Some(host) = HOST.lock().unwrap().take() else { return };
        host.listing("same", Tier::Optimized).unwrap();
        host.compile("same", Tier::Optimized).unwrap();
        host.revert("same").unwrap();
    });
    let host = crate::support::start(config, "define i64 @same(i64 %n) { ret i64 %n }");
    *HOST.lock().unwrap() = Some(host.clone());
    host.compile("same", Tier::Optimized).unwrap();
    assert!(HOST.lock().unwrap().is_none());
    assert_eq!(call(&host, "same", 3).unwrap(), 3);
}

#[test]
fn a_steady_argument_gets_a_version_and_any_other_still_works() {
    let source = "define i64 @digits(i64 %base) {
        entry:
          %kept = alloca i64
          br label %again
        again:
          %rest = phi i64 [1000000, %entry], [%less, %again]
          %count = phi i64 [0, %entry], [%more, %again]
          %less = udiv i64 %rest, %base
          %more = add i64 %count, 1
          store volatile i64 %more, ptr %kept
          %is_done = icmp eq i64 %less, 0
          br i1 %is_done, label %done, label %again
        done:
          ret i64 %more
        }";
    let host = crate::support::start(Config::new().threads(0), source);
    (0..10_000).for_each(|_| assert_eq!(call(&host, "digits", 10).unwrap(), 7));
    let text = host.current_module().unwrap().to_text().unwrap();
    let divides_by_ten = |line: &str| line.contains("udiv i64") && line.ends_with(", 10");
    assert!(text.contains("icmp eq i64 %base, 10") && text.lines().any(divides_by_ten), "{text}");
    assert_eq!([2, 10, 1000].map(|base| call(&host, "digits", base).unwrap()), [20, 7, 3]);
}

#[test]
fn the_calls_of_several_threads_add_up_to_one_profile() {
    let calls = Arc::new(AtomicU64::new(0));
    let heard = Arc::clone(&calls);
    let note = move |_: &mut WorkingModule, hot: &jit_host::Hot| {
        heard.store(hot.calls(), Relaxed);
        Ok(())
    };
    let source = "declare i32 @pthread_create(ptr, ptr, ptr, ptr)  define i64 @same(i64 %n) { ret i64 %n }";
    let host = crate::support::start(Config::new().threads(0).hot_threshold(100).on_hot(note), source);
    // Each stays below the threshold, and waits for the others so that their stacks lie apart.
    let (turn, all_done) = (Mutex::new(()), Barrier::new(8));
    std::thread::scope(|threads| {
        for _ in 0..8 {
            threads.spawn(|| {
                let own_turn = turn.lock().unwrap();
                (0..1000).for_each(|n| assert_eq!(call(&host, "same", n).unwrap(), n));
                drop(own_turn);
                all_done.wait();
            });
        }
    });
    assert!((3000..8000).contains(&calls.load(Relaxed)), "{calls:?}");
}

#[test]
fn a_callee_that_cannot_be_compiled_does_not_keep_its_caller_from_being_optimized() {
    for trouble in ["call void asm sideeffect \"made_up\", \"\"()", "store i64 0, ptr @missing"] {
        let text = format!(
            "@missing = external global i64
            define void @rare() {{ {trouble} \n ret void }}
            define i64 @caller(i64 %x) {{
              %is_zero = icmp eq i64 %x, 0
              br i1 %is_zero, label %zero, label %other
              zero: call void @rare() \n br label %other
              other: ret i64 %x
            }}"
        );
        let host = start(Config::new().sealed(true), &text);
        host.compile("caller", Tier::Optimized).unwrap();
        assert_eq!((call(&host, "caller", 5).unwrap(), host.stats().optimizations), (5, 1));
        assert!(matches!(
            call(&host, "caller", 0),
            Err(Error::Unsupported { .. } | Error::UndefinedSymbol(_))
        ));
    }
}
