//! Calls on registered stacks.

use std::cell::Cell;
use std::{mem, ptr, thread};

use jit_host::gc::Stack;
use jit_host::ir::Module;
use jit_host::{Config, Error, FaultKind, Host};

use crate::heap::*;

struct Coroutine {
    own: libc::ucontext_t,
    resumer: libc::ucontext_t,
    stack: Stack,
    resumer_stack: Option<Stack>,
    work: Option<Box<dyn FnOnce() -> jit_host::Result<i64>>>,
    outcome: Option<jit_host::Result<i64>>,
    /// It goes after its registration.
    _memory: Vec<u8>,
}

// SAFETY: one thread uses it at a time.
unsafe impl Send for Coroutine {}

thread_local!(static CURRENT: Cell<*mut Coroutine> = const { Cell::new(ptr::null_mut()) });

impl Coroutine {
    fn calling(host: &Host, name: &'static str, x: i64) -> Box<Self> {
        extern "C" fn begin() {
            // SAFETY: its resumer is waiting.
            let this = unsafe { &mut *CURRENT.get() };
            this.outcome = Some(this.work.take().unwrap()());
            suspend();
        }
        let (host, mut memory) = (host.clone(), vec![0; 256 << 10]);
        let work = Some(Box::new(move || try_call(&host, name, x)) as _);
        // SAFETY: contexts are plain data, and neither they nor the memory move.
        unsafe {
            let ((own, resumer), stack) =
                (mem::zeroed(), Stack::register(memory.as_mut_ptr(), memory.len()).unwrap());
            let mut new = Box::new(Self {
                own,
                resumer,
                stack,
                resumer_stack: None,
                work,
                outcome: None,
                _memory: memory,
            });
            libc::getcontext(&mut new.own);
            (new.own.uc_stack.ss_sp, new.own.uc_stack.ss_size) =
                (new.stack.range().start as _, new.stack.range().len());
            libc::makecontext(&mut new.own, begin, 0);
            new
        }
    }

    /// Runs it until it suspends itself, or ends with this outcome.
    fn resume(&mut self) -> Option<jit_host::Result<i64>> {
        let outer = CURRENT.replace(self);
        self.resumer_stack = Some(Stack::current());
        // SAFETY: it is suspended, and the switch follows.
        unsafe {
            self.stack.enter();
            libc::swapcontext(&mut self.resumer, &self.own);
        }
        CURRENT.set(outer);
        self.outcome.take()
    }
}

#[inline(never)]
extern "C" fn suspend() {
    // SAFETY: the resumer is waiting, and the switch follows.
    unsafe {
        let this = CURRENT.get();
        (*this).resumer_stack.take().unwrap().enter();
        libc::swapcontext(&raw mut (*this).own, &raw const (*this).resumer);
    }
}

const TEXT: &str = "
    declare void @suspend(); declare void @suspend_with(REF)
    define i64 @count(i64 %n) {
      br label %loop
    loop:
      %i = phi i64 [0, %0], [%j, %loop]; %tail = phi REF [null, %0], [%head, %loop]
      %head = call REF @link(REF %tail, i64 %i); call void @suspend(); call void @suspend_with(REF %head)
      %j = add i64 %i, 1; %more = icmp slt i64 %j, %n; br i1 %more, label %loop, label %done
    done:
      %number = call i64 @number(REF %head); ret i64 %number
    }
    define i64 @pause(i64 %n) { call void @suspend(); ret i64 %n }
    define i64 @spin(i64 %n) { call void @suspend(); br label %again; again: br label %again }
    define i64 @dive(i64 %n) { %deeper = call i64 @dive(i64 %n); store volatile i64 0, ptr @sink; ret i64 %deeper }
    define i64 @dive_and_call(i64 %n) { call void @leaf(); %deeper = call i64 @dive_and_call(i64 %n); store volatile i64 0, ptr @sink; ret i64 %deeper }
    @sink = global i64 0";

fn with_coroutines(config: Config) -> Host {
    start(config, &[("suspend", suspend as _), ("suspend_with", suspend as _)], TEXT)
}

#[test]
fn suspended_calls_have_their_references_moved_and_go_on_on_any_thread() {
    let _alone = alone();
    for (mode, config) in modes() {
        let host = with_coroutines(config);
        let mut coroutines: Vec<_> = (0..3).map(|_| Coroutine::calling(&host, "count", 8)).collect();
        for round in 0..=16 {
            let resume_all =
                || coroutines.iter_mut().map(|it| it.resume().map(Result::unwrap)).collect::<Vec<_>>();
            let outcomes = thread::scope(|threads| threads.spawn(resume_all).join().unwrap());
            assert_eq!(outcomes, [(round == 16).then_some(7); 3], "{mode}");
            collect();
            assert_eq!(live_objects(), if round == 16 { 0 } else { 3 * (round / 2 + 1) }, "{mode}");
        }
    }
}

#[test]
fn a_suspended_call_keeps_only_its_own_code_and_only_while_it_is_registered() {
    let _alone = alone();
    let host = with_coroutines(Config::new().threads(0).builtin_optimizer(false));
    let freed_after_replacing = |name: &str| {
        let text = format!("define i64 @{name}(i64 %n) {{ ret i64 0 }}");
        host.redefine(Module::parse(host.types(), &text).unwrap()).unwrap();
        host.reclaim();
        host.stats().code_bytes_freed
    };
    let mut coroutine = Coroutine::calling(&host, "pause", 5);
    assert!(coroutine.resume().is_none());
    assert_eq!(freed_after_replacing("pause"), 0);
    host.compile("dive", jit_host::Tier::Baseline).unwrap();
    let others = freed_after_replacing("dive");
    assert_ne!(others, 0);
    let world = host.stop_the_world().unwrap();
    let stack = world.stacks().iter().find(|stack| stack.range() == coroutine.stack.range()).unwrap();
    assert!(stack.is_coroutine() && stack.backtrace()[0].function == "pause");
    drop((world, coroutine));
    host.reclaim();
    assert!(host.stats().code_bytes_freed > others);
}

#[test]
fn an_overflow_is_a_fault() {
    let _alone = alone();
    for (mode, config) in modes() {
        let host = with_coroutines(config);
        for name in ["dive", "dive_and_call"] {
            let outcome = Coroutine::calling(&host, name, 0).resume().unwrap();
            assert!(
                matches!(&outcome, Err(Error::Fault(fault)) if fault.kind == FaultKind::StackOverflow),
                "{mode}: {outcome:?}"
            );
        }
    }
}

#[test]
fn requests_for_a_thread_reach_the_coroutine_that_it_runs() {
    let _alone = alone();
    let host = with_coroutines(Config::new());
    let (mut coroutine, interrupter) = (Coroutine::calling(&host, "spin", 0), host.interrupter().unwrap());
    assert!(coroutine.resume().is_none());
    // A callback may take the thread away from it.
    interrupter.at_next_poll(|| suspend());
    assert!(coroutine.resume().is_none());
    collect();
    let outcome = thread::scope(|threads| {
        threads.spawn(|| (thread::sleep(std::time::Duration::from_millis(20)), interrupter.interrupt()));
        coroutine.resume().unwrap()
    });
    assert!(matches!(outcome, Err(Error::Fault(fault)) if fault.kind == FaultKind::Interrupted));
}

#[test]
fn memory_that_is_too_small_is_refused() {
    let mut memory = [0; 8192];
    // SAFETY: nothing is registered.
    let outcomes = unsafe {
        [Stack::register(memory.as_mut_ptr(), memory.len()), Stack::register(ptr::null_mut(), 1 << 20)]
    };
    assert!(outcomes.iter().all(|outcome| matches!(outcome, Err(Error::BadStack(_)))));
}

#[test]
fn a_coroutine_that_the_stopper_drops_has_no_roots_any_more() {
    let _alone = alone();
    let host = with_coroutines(Config::new());
    let mut coroutine = Coroutine::calling(&host, "count", 8);
    assert!(coroutine.resume().is_none());
    let world = host.stop_the_world().unwrap();
    assert_eq!(world.roots().count(), 1);
    let stack = world.stacks().iter().find(|stack| stack.is_coroutine()).unwrap();
    let asked_before = stack.roots();
    drop(coroutine);
    assert_eq!((world.roots().count(), asked_before.count()), (0, 0));
}

#[test]
fn a_callback_that_suspends_leaves_the_others_to_its_thread() {
    let _alone = alone();
    let host = with_coroutines(Config::new());
    let mut coroutine = Coroutine::calling(&host, "spin", 0);
    assert!(coroutine.resume().is_none());
    let (thread, (sender, has_run)) = (host.interrupter().unwrap(), std::sync::mpsc::channel());
    thread.at_next_poll(|| suspend());
    thread.at_next_poll(move || sender.send(()).unwrap());
    assert!(coroutine.resume().is_none() && has_run.try_recv().is_err());

    let mut other = Coroutine::calling(&host, "count", 2);
    while other.resume().is_none() {}
    has_run.try_recv().unwrap();
}

#[test]
fn a_callback_that_ends_on_another_thread_leaves_the_first_alone() {
    let _alone = alone();
    let host = with_coroutines(Config::new());
    let mut coroutine = Coroutine::calling(&host, "spin", 0);
    assert!(coroutine.resume().is_none());
    host.interrupter().unwrap().at_next_poll(|| suspend());
    assert!(coroutine.resume().is_none());

    // SAFETY: there is no such library, so this only leaves a message.
    assert!(unsafe { libc::dlopen(c"./absent".as_ptr(), libc::RTLD_NOW) }.is_null());
    let finish = || {
        host.interrupter().unwrap().interrupt();
        coroutine.resume()
    };
    let outcome = thread::scope(|threads| threads.spawn(finish).join().unwrap());
    assert!(matches!(outcome, Some(Err(Error::Fault(fault))) if fault.kind == FaultKind::Interrupted));
    // SAFETY: the message is not read.
    assert!(!unsafe { libc::dlerror() }.is_null());
}
