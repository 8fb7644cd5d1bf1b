//! Calls on stacks that are not their thread's own.

use std::cell::Cell;
use std::sync::atomic::Ordering::SeqCst;
use std::{mem, ptr, thread};

use crate::fixture::*;
use crate::lifetime::assert_holds_up_nothing;

const STACK_BYTES: usize = 256 << 10;

/// Only one runs at a time.
struct Coroutine {
    own: libc::ucontext_t,
    resumer: libc::ucontext_t,
    work: Option<Box<dyn FnOnce()>>,
}

thread_local!(static CURRENT: Cell<*mut Coroutine> = const { Cell::new(ptr::null_mut()) });

/// Runs `work` on this stack until it suspends itself or ends.
fn start(stack: &'static mut [u8], work: impl FnOnce() + 'static) {
    extern "C" fn begin() {
        // SAFETY: a coroutine is never freed.
        unsafe { (*CURRENT.get()).work.take().unwrap()() }
    }
    // SAFETY: contexts are plain data, and neither they nor the stack ever move or go.
    unsafe {
        let (own, resumer) = mem::zeroed();
        let new = Box::leak(Box::new(Coroutine { own, resumer, work: Some(Box::new(work)) }));
        libc::getcontext(&mut new.own);
        (new.own.uc_stack.ss_sp, new.own.uc_stack.ss_size) = (stack.as_mut_ptr().cast(), stack.len());
        new.own.uc_link = &mut new.resumer;
        libc::makecontext(&mut new.own, begin, 0);
        CURRENT.set(new);
    }
    resume();
}

fn resume() {
    // SAFETY: the coroutine is suspended.
    unsafe { libc::swapcontext(&raw mut (*CURRENT.get()).resumer, &raw const (*CURRENT.get()).own) };
}

extern "C" fn suspend() {
    // SAFETY: the resumer is waiting.
    unsafe { libc::swapcontext(&raw mut (*CURRENT.get()).own, &raw const (*CURRENT.get()).resumer) };
}

/// A host with a coroutine that is suspended inside `@pause`.
fn with_suspended_call(text: &str) -> (Fixture, jit_host::KeepCode) {
    let host = Fixture::new("");
    host.define_symbol("suspend", suspend as *const u8);
    let pause = define("pause", "call void @suspend(); ret i64 0") + "declare void @suspend()\n";
    host.load(host.module(&(pause + text))).unwrap();
    let (guard, pause) = (host.keep_code(), host.handle("pause"));
    start(vec![0; STACK_BYTES].leak(), move || assert_eq!(call(&pause, 0).unwrap(), 0));
    (host, guard)
}

#[test]
fn calls_may_end_out_of_order() {
    isolated(|| {
        let f = define("f", "call void @finish(); ret i64 1") + "declare void @finish()";
        thread_local!(static FINISH: Cell<Option<Box<dyn FnOnce()>>> = const { Cell::new(None) });
        extern "C" fn finish() {
            FINISH.take().unwrap()();
        }
        let (host, guard) = with_suspended_call("");
        let host = &*Box::leak(Box::new(host));
        host.define_symbol("finish", finish as *const u8);
        host.load(host.module(&f)).unwrap();
        FINISH.set(Some(Box::new(move || {
            resume();
            drop(guard);
            host.publish(&constant("f", 2)).unwrap();
            thread::scope(|threads| _ = threads.spawn(|| assert_eq!(host.freed(), 0)));
            assert_eq!(host.freed(), 0);
        })));
        assert_eq!(host.call("f", 0), 1);
        assert_holds_up_nothing(host);
    });
}

#[test]
fn a_call_may_end_on_another_thread() {
    isolated(|| {
        let (host, guard) = with_suspended_call(&define("f", &format!("{WAIT}; ret i64 1")));
        let coroutine = CURRENT.get() as usize;
        host.door.is_shut.store(true, SeqCst);
        thread::scope(|threads| {
            threads.spawn(|| {
                until(|| host.door.has_visitor.load(SeqCst));
                host.attach_thread();
                CURRENT.set(coroutine as *mut _);
                resume();
                drop(guard);
                host.publish(&constant("f", 2)).unwrap();
                let freed = host.freed();
                host.door.is_shut.store(false, SeqCst);
                assert_eq!(freed, 0, "the first thread is still in the old code");
            });
            assert_eq!(host.call("f", 0), 1);
        });
        assert_holds_up_nothing(&host);
    });
}

#[test]
fn a_first_call_stays_within_a_small_stack_wherever_that_lies() {
    const SMALL: usize = 24 << 10;
    isolated(|| {
        // Mappings go downwards, so this one lies above the stack of a thread that starts later.
        let memory = vec![0; 4 << 20].leak();
        let (below, stack) = memory.split_at_mut((4 << 20) - SMALL);
        let long = crate::processor::LONG_DOUBLE;
        let square = format!(
            "%f = sitofp i64 %x to {long}; %g = fmul {long} %f, %f; %y = fptosi {long} %g to i64; ret i64 %y"
        );
        let square = Fixture::new(&define("square", &square)).handle("square");
        let first_call = || start(stack, move || assert_eq!(call(&square, 3).unwrap(), 9));
        thread::Builder::new().stack_size(32 << 20).spawn(first_call).unwrap().join().unwrap();
        assert!(below.iter().all(|&byte| byte == 0));
    });
}
