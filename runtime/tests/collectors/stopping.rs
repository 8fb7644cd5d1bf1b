//! Stopping threads wherever they are.

use std::cell::Cell;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use jit_host::{Config, Error, FaultKind, gc};

use crate::heap::*;

const SHORTLY: Duration = Duration::from_millis(30);

/// Each keeps an object with the number 7 across what its name says, and returns that number.
const KEEPERS: &str = r#"
    declare void @native()
    define i64 @parked(i64 %n) { %o = call REF @link(REF null, i64 7); call void @wait(); %x = call i64 @number(REF %o); ret i64 %x }
    define i64 @passing(i64 %n) { %o = call REF @link(REF null, i64 7); call void @wait_with(REF %o); %x = call i64 @number(REF %o); ret i64 %x }
    define i64 @outer(i64 %n) { %o = call REF @link(REF null, i64 7); call void @native(); %x = call i64 @number(REF %o); ret i64 %x }
    define i64 @in_leaf(i64 %n) {
      %o = call REF @link(REF null, i64 7); call void @native() "gc-leaf-function"; %x = call i64 @number(REF %o); ret i64 %x
    }"#;

fn keepers(native: extern "C-unwind" fn()) -> jit_host::Host {
    start(Config::new(), &[("native", native as _)], KEEPERS)
}

extern "C-unwind" fn unused() {}

fn failure(outcome: jit_host::Result<gc::World>) -> String {
    let Err(Error::Unstoppable(cause)) = outcome else { panic!("{outcome:?}") };
    cause
}

#[test]
fn a_parked_thread_is_walked_where_it_is() {
    let _alone = alone();
    let host = keepers(unused);
    let inspect = || {
        let world = host.stop_the_world().unwrap();
        let [stack] = Vec::from_iter(world.stacks().iter().filter(|stack| !stack.frames().is_empty()))[..]
        else {
            panic!()
        };
        assert_eq!(stack.backtrace()[0].function, "parked");
        assert_eq!((&**stack.frames()[0].function(), stack.frames()[0].roots().count()), ("parked", 1));
        // It may come back from its call meanwhile, but gets no further.
        IS_OPEN.store(true, SeqCst);
        until(|| WAITING.load(SeqCst) == 0);
        thread::sleep(SHORTLY);
        move_all(&world);
    };
    assert_eq!(while_waiting(&host, "parked", inspect), 7);
}

#[test]
fn native_code_that_has_references_is_waited_for_until_it_blocks() {
    extern "C-unwind" fn holds() {
        gc::holding(|| wait());
    }
    extern "C-unwind" fn lets_go() {
        let own = [Cell::new(link(std::ptr::null_mut(), 9))];
        host().with_roots(&own, || {
            gc::blocking(|| wait());
            // SAFETY: it is an object, and this thread is holding.
            assert_eq!(unsafe { *own[0].get().cast::<i64>().add(1) }, 9);
        });
    }
    let _alone = alone();
    let host = keepers(holds);
    for (name, cause) in [("passing", "from @passing that passes"), ("outer", "holds references")] {
        let fails = || assert!(failure(host.stop_the_world_within(SHORTLY)).contains(cause));
        assert_eq!(while_waiting(&host, name, fails), 7);
    }
    let host = keepers(lets_go);
    assert_eq!(while_waiting(&host, "outer", || (collect(), assert_eq!(live_objects(), 2)).1), 7);
}

#[test]
fn frames_are_found_beyond_native_ones() {
    thread_local!(static DEPTH: Cell<usize> = const { Cell::new(0) });
    extern "C-unwind" fn nest() {
        // SAFETY: it has this type.
        let by_address: extern "C" fn(i64) -> i64 =
            unsafe { std::mem::transmute(host().address("outer").unwrap()) };
        match DEPTH.replace(DEPTH.get() + 1) {
            0 | 2 => assert_eq!(call(&host(), "outer", 0), 7),
            1 | 3 => assert_eq!(by_address(0), 7),
            _ => (collect(), assert_eq!(live_objects(), 5)).1,
        }
        collect();
    }
    let _alone = alone();
    assert_eq!(call(&keepers(nest), "outer", 0), 7);
}

#[test]
fn stopping_fails_where_it_could_not_be_right() {
    extern "C-unwind" fn tries() {
        assert!(failure(host().stop_the_world()).contains("gc-leaf-function"));
    }
    let _alone = alone();
    let host = keepers(tries);
    assert_eq!(call(&host, "in_leaf", 0), 7);
    let world = host.stop_the_world().unwrap();
    assert!(failure(host.stop_the_world()).contains("already"));
    drop(world);
    assert!(failure(Config::new().sealed(true).build().unwrap().stop_the_world()).contains("stoppable"));
}

#[test]
fn the_stopper_may_use_the_host_and_newcomers_wait() {
    let _alone = alone();
    let host = start(Config::new(), &[], "define i64 @f(i64 %x) { ret i64 1 }");
    let world = host.stop_the_world().unwrap();
    thread::scope(|threads| {
        let newcomer = threads.spawn(|| call(&host, "f", 0));
        thread::sleep(SHORTLY);
        assert_eq!(call(&host, "f", 0), 1);
        host.redefine(
            jit_host::ir::Module::parse(host.types(), "define i64 @f(i64 %x) { ret i64 2 }").unwrap(),
        )
        .unwrap();
        host.reclaim();
        assert!(host.stats().code_bytes_freed > 0 && !newcomer.is_finished());
        drop(world);
        assert_eq!(newcomer.join().unwrap(), 2);
    });
}

/// Builds a tree's spine by recursion, walks it in a loop, and throws some of the way.
const BUSY: &str = "
    @_ZTIi = external constant ptr
    declare i32 @__gxx_personality_v0(...); declare ptr @__cxa_allocate_exception(i64); declare i32 @sched_yield()
    declare void @__cxa_throw(ptr, ptr, ptr); declare ptr @__cxa_begin_catch(ptr); declare void @__cxa_end_catch()
    define REF @build(i64 %n) {
      %ends = icmp eq i64 %n, 0; br i1 %ends, label %done, label %more
    done:
      ret REF null
    more:
      %fewer = sub i64 %n, 1; %tail = call REF @build(i64 %fewer); %list = call REF @link(REF %tail, i64 %n); ret REF %list
    }
    define void @throw(REF %object) noinline {
      %exception = call ptr @__cxa_allocate_exception(i64 8); call void @__cxa_throw(ptr %exception, ptr @_ZTIi, ptr null)
      store volatile REF null, REF %object; ret void
    }
    define i64 @test(i64 %n) personality ptr @__gxx_personality_v0 {
      %list = call REF @build(i64 %n); call i32 @sched_yield()
      invoke void @throw(REF %list) to label %walk unwind label %pad
    pad:
      %landed = landingpad {ptr, i32} catch ptr null; %exception = extractvalue {ptr, i32} %landed, 0
      call ptr @__cxa_begin_catch(ptr %exception); call void @__cxa_end_catch(); br label %walk
    walk:
      %at = phi REF [%list, %0], [%list, %pad], [%next, %walk]; %sum = phi i64 [0, %0], [0, %pad], [%total, %walk]
      %number = call i64 @number(REF %at); %total = add i64 %sum, %number
      %next = load REF, REF %at; %ends = icmp eq REF %next, null; br i1 %ends, label %done, label %walk
    done:
      ret i64 %total
    }";

#[test]
fn several_threads_allocate_and_stop_the_world_at_once() {
    let _alone = alone();
    for (mode, config) in modes().chain([("threads", Config::new().hot_threshold(5))]) {
        let (host, running) = (start(config, &[], BUSY), AtomicUsize::new(3));
        thread::scope(|threads| {
            for _ in 0..3 {
                threads.spawn(|| {
                    let sums: Vec<_> = (0..60).map(|_| try_call(&host, "test", 6).ok()).collect();
                    running.fetch_sub(1, SeqCst);
                    assert_eq!(sums, [Some(21); 60], "{mode}");
                });
            }
            until(|| (collect(), running.load(SeqCst) == 0).1);
        });
    }
}

#[test]
fn a_long_jump_leaves_no_frame_that_a_collector_is_using() {
    let text = "
        declare i32 @_setjmp(ptr) returns_twice; declare void @longjmp(ptr, i32)
        define void @dive(ptr %buffer) noinline {
          %object = call REF @link(REF null, i64 1); call void @longjmp(ptr %buffer, i32 1); store volatile REF null, REF %object; ret void
        }
        define i64 @test(i64 %n) {
          %buffer = alloca [64 x i64]; %again = call i32 @_setjmp(ptr %buffer)
          %is_first = icmp eq i32 %again, 0; br i1 %is_first, label %dive, label %done
        dive:
          call void @dive(ptr %buffer); ret i64 -1
        done:
          call void @collect(); ret i64 %n
        }";
    let _alone = alone();
    let host = start(Config::new(), &[], text);
    thread::scope(|threads| {
        let jumper = threads.spawn(|| (0..300).all(|n| call(&host, "test", n) == n));
        until(|| (collect(), jumper.is_finished()).1);
        assert!(jumper.join().unwrap());
    });
}

#[test]
fn a_sealed_host_runs_callbacks_where_it_polls() {
    let _alone = alone();
    let config = Config::new().sealed(true).interruptible(true);
    let host = start(config, &[], "define i64 @spin(i64 %x) { br label %again; again: br label %again }");
    let thread = host.interrupter().unwrap();
    thread.clone().at_next_poll(move || thread.interrupt());
    assert!(
        matches!(try_call(&host, "spin", 0), Err(Error::Fault(fault)) if fault.kind == FaultKind::Interrupted)
    );
}

#[test]
fn a_first_call_has_its_arguments_where_no_collector_moves_them() {
    let text = "
        declare i64 @later(REF); declare i64 @plain(i64)
        define i64 @passing(i64 %n) { %o = call REF @link(REF null, i64 7); %x = call i64 @later(REF %o); ret i64 %x }
        define i64 @keeping(i64 %n) { %o = call REF @link(REF null, i64 7); call i64 @plain(i64 0); %x = call i64 @number(REF %o); ret i64 %x }";
    let config = Config::new().generator(|working, name| {
        let body = if name == "later" {
            assert!(failure(host().stop_the_world()).contains("from @passing that passes"));
            wait();
            "(ptr addrspace(1) %o) { %p = getelementptr i64, ptr addrspace(1) %o, i64 1 \n %x = load i64, ptr addrspace(1) %p \n ret i64 %x }"
        } else {
            collect();
            "(i64 %x) { ret i64 %x }"
        };
        host().redefine(jit_host::ir::Module::parse(working.types(), &format!("define i64 @{name}{body}"))?)
    });
    let _alone = alone();
    let host = start(config, &[], text);
    assert_eq!(while_waiting(&host, "passing", || _ = failure(host.stop_the_world_within(SHORTLY))), 7);
    assert_eq!(call(&host, "keeping", 0), 7);
}

#[test]
fn each_host_gets_only_its_own_roots() {
    let _alone = alone();
    let (other, host) = (keepers(unused), keepers(unused));
    let count = |host: &jit_host::Host| host.stop_the_world().unwrap().roots().count();
    assert_eq!(while_waiting(&host, "parked", || assert_eq!([count(&host), count(&other)], [1, 0])), 7);
    let places = [Cell::new(std::ptr::null_mut())];
    other.with_roots(&places, || assert_eq!([count(&host), count(&other)], [0, 1]));
    assert_eq!(other.with_roots(&places, || other.with_own_stack(|stack| stack.roots().count())).unwrap(), 1);
}

#[test]
fn a_child_can_collect_whatever_other_threads_were_doing() {
    extern "C-unwind" fn forks() {
        // SAFETY: the child only uses the host, and ends without returning.
        unsafe {
            let (child, mut status) = (libc::fork(), -1);
            if child == 0 {
                libc::alarm(100);
                collect();
                libc::_exit(i32::from(live_objects() != 1));
            }
            libc::waitpid(child, &mut status, 0);
            assert_eq!(status, 0);
        }
    }
    let _alone = alone();
    let (host, is_done) = (keepers(forks), AtomicBool::new(false));
    thread::scope(|threads| {
        threads.spawn(|| {
            while !is_done.load(SeqCst) {
                move_all(&host.stop_the_world().unwrap());
                thread::yield_now();
            }
        });
        let numbers: Vec<_> = (0..10).map(|_| try_call(&host, "outer", 0).ok()).collect();
        is_done.store(true, SeqCst);
        assert_eq!(numbers, [Some(7); 10]);
    });
}

#[test]
fn a_callback_runs_on_its_thread_and_may_fail_the_call() {
    let _alone = alone();
    let host =
        start(Config::new(), &[], "define i64 @spin(i64 %x) { br label %again; again: br label %again }");
    let (sender, receiver) = mpsc::channel();
    let spinner = thread::spawn(move || {
        sender.send(host.interrupter().unwrap()).unwrap();
        [(); 2].map(|()| try_call(&host, "spin", 0).unwrap_err())
    });
    let (interrupter, id, (sender, heard)) =
        (receiver.recv().unwrap(), spinner.thread().id(), mpsc::channel());
    interrupter
        .at_next_poll(move || sender.send((thread::current().id(), jit_host::backtrace().len())).unwrap());
    assert!(matches!(heard.recv().unwrap(), (seen, 0 | 1) if seen == id));
    let next = interrupter.clone();
    interrupter.at_next_poll(move || {
        next.interrupt();
        std::panic::resume_unwind(Box::new("on purpose"))
    });
    let [first, second] = spinner.join().unwrap();
    assert!(matches!(first, Error::Panicked(text) if text == "on purpose"));
    assert!(matches!(second, Error::Fault(fault) if fault.kind == FaultKind::Interrupted));
    // One that can never run is not kept, although it holds its own queue.
    let token = Arc::new(());
    let held = (Arc::clone(&token), interrupter.clone());
    interrupter.at_next_poll(move || drop(held));
    assert_eq!(Arc::strong_count(&token), 1);
}

#[test]
fn patience_ends_while_another_thread_has_the_world_stopped() {
    let _alone = alone();
    let host = start(jit_host::Config::new(), &[], "");
    let _world = host.stop_the_world().unwrap();
    let attempt = || host.stop_the_world_within(std::time::Duration::from_millis(1)).unwrap_err().to_string();
    let message = std::thread::scope(|threads| threads.spawn(attempt).join().unwrap());
    assert!(message.contains("another thread has the world stopped"), "{message}");
}
