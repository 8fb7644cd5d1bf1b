//! Forks, signals and threads around a running host.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use jit_host::{Config, Tier};

use crate::fixture::*;
use crate::lifetime::THREADS;

/// Runs `child` in a forked process, and `parent` meanwhile. Neither may fail.
pub fn fork(child: impl FnOnce(), parent: impl FnOnce()) {
    // SAFETY: the child uses only the host and the allocator.
    fork_by(|| unsafe { libc::fork() }, child, parent);
}

/// The same with any way to fork.
pub fn fork_by(split: fn() -> libc::pid_t, child: impl FnOnce(), parent: impl FnOnce()) {
    let (mut status, process) = (0, split());
    // SAFETY: the child ends without returning.
    unsafe {
        if process == 0 {
            libc::alarm(60);
            libc::_exit(catch_unwind(AssertUnwindSafe(child)).is_err().into());
        }
        parent();
        assert_eq!((libc::waitpid(process, &mut status, 0), status), (process, 0));
    }
}

#[test]
fn parent_and_child_each_have_their_own_code() {
    isolated(|| {
        let host = Fixture::with(Config::new(), &(constant("f", 1) + &constant("kept", 5)));
        assert_eq!([host.call("f", 0), host.call("kept", 0)], [1, 5]);
        let churn = |first| {
            for version in first..first + 100 {
                host.publish(&constant("f", version)).unwrap();
                host.reclaim();
                assert_eq!([host.call("f", 0), host.call("kept", 0)], [version, 5]);
            }
        };
        fork(|| churn(1000), || churn(2000));
        assert_eq!(host.call("f", 0), 2099);
    });
}

#[test]
fn a_child_works_whatever_the_other_threads_were_doing() {
    isolated(|| {
        let program = forward("f", "g") + &constant("g", 1) + &define("fresh", "ret i64 %x");
        let host = Fixture::with(Config::new().threads(2).hot_threshold(5), &program);
        let (f, versions) = (host.handle("f"), [1, 2].map(|value| host.module(&constant("g", value))));
        assert_eq!(call(&f, 0).unwrap(), 1);
        let child = || {
            let before = host.stats();
            (0..2000).for_each(|x| assert_eq!(host.call("fresh", x), x));
            assert!(host.stats().optimizations > before.optimizations, "the child optimizes for itself");
            // A thread that did not come along may hold the inherited definition for good.
            for version in [3, 4] {
                host.publish(&constant("g", version)).unwrap();
                assert_eq!(call(&f, 0).unwrap(), version);
            }
            host.frees_beyond(before.code_bytes_freed);
        };
        let goes_on = || host.word.load(SeqCst) == 0;
        thread::scope(|threads| {
            threads.spawn(|| {
                while goes_on() {
                    assert!(call(&f, 0).unwrap() < 3);
                }
            });
            threads.spawn(|| {
                for version in versions.iter().cycle().take_while(|_| goes_on()) {
                    host.redefine(version.clone()).unwrap();
                    host.reclaim();
                }
            });
            let forks = catch_unwind(AssertUnwindSafe(|| (0..15).for_each(|_| fork(child, || ()))));
            host.word.store(1, SeqCst);
            forks.unwrap();
        });
    });
}

#[test]
fn a_signal_handler_allocates_nothing_even_at_first_and_when_it_installs_itself_again() {
    let ways = [
        "call ptr @signal(i32 10, ptr @handle)",
        "call ptr @__sysv_signal(i32 10, ptr @handle)",
        "call i32 @sigaction(i32 10, ptr @action, ptr null)",
    ];
    let rest = "declare ptr @signal(i32, ptr) \n declare ptr @__sysv_signal(i32, ptr)
                declare i32 @sigaction(i32, ptr, ptr) \n declare i64 @never_defined(i64)
                @action = global {ptr, [144 x i8]} {ptr @handle, [144 x i8] zeroinitializer}
                @note = alias i64 (i64), ptr @count \n";
    let handle = "call i64 @install(i64 0); %is_odd = trunc i64 %x to i1; br i1 %is_odd, label %never, label %usual
                  never: call i64 @never_defined(i64 0); br label %usual; usual: call i64 @note(i64 0); ret i64 0";
    let rest = define("handle", handle)
        + &define("count", "atomicrmw add ptr @word, i64 1 seq_cst; ret i64 0")
        + rest;
    isolated(|| {
        for (way, is_sealed) in ways.into_iter().flat_map(|way| [(way, false), (way, true)]) {
            let config = Config::new().threads(0).sealed(is_sealed);
            let host = Fixture::with(config, &(define("install", &format!("{way}; ret i64 0")) + &rest));
            host.call("install", 0);
            // SAFETY: the handler only counts, and is withdrawn before its host goes.
            unsafe {
                let raise_twice = || (0..2).for_each(|_| assert_eq!(libc::raise(libc::SIGUSR1), 0));
                assert_eq!((allocated_by(raise_twice), host.word.load(SeqCst)), (0, 2), "{way}");
                libc::signal(libc::SIGUSR1, libc::SIG_DFL);
            }
        }
    });
}

#[test]
fn signal_handlers_may_poll_while_their_thread_answers_a_census() {
    isolated(|| {
        let spin = format!(
            "call ptr @signal(i32 {}, ptr @handle); store volatile i64 1, ptr @word; br label %again
             again: %word = load volatile i64, ptr @word; %goes_on = icmp sgt i64 %word, 0
             br i1 %goes_on, label %again, label %done; done: ret i64 7",
            libc::SIGUSR1
        );
        let program = define("spin", &spin) + &forward("handle", "g") + &constant("g", 0);
        let host = Fixture::new(&(program + "declare ptr @signal(i32, ptr)"));
        host.compile_all(Tier::Baseline).unwrap();
        let spin = host.handle("spin");
        let spinner = thread::spawn(move || call(&spin, 0));
        let target = std::os::unix::thread::JoinHandleExt::as_pthread_t(&spinner);
        until(|| host.word.load(SeqCst) == 1);
        thread::scope(|threads| {
            threads.spawn(|| {
                while host.word.load(SeqCst) == 1 {
                    // SAFETY: the thread has not been joined, and its handler only computes.
                    unsafe { libc::pthread_kill(target, libc::SIGUSR1) };
                }
            });
            for version in 1..=100 {
                host.publish(&constant("g", version)).unwrap();
                host.reclaim();
            }
            host.word.store(0, SeqCst);
        });
        assert_eq!(spinner.join().unwrap().unwrap(), 7);
        host.frees_beyond(0);
    });
}

#[test]
fn a_dropped_host_stays_for_a_thread_that_its_program_made() {
    for sealed in [false, true] {
        let start = "%thread = alloca i64; call i32 @pthread_create(ptr %thread, ptr null, ptr @work, ptr null); ret i64 0";
        let work = format!(
            "{WAIT}; %y = call i64 @g(i64 0); store atomic i64 %y, ptr @word seq_cst, align 8; ret i64 0"
        );
        let program = define("start", start) + &define("work", &work) + &constant("g", 9) + THREADS;
        let host = Fixture::with(Config::new().sealed(sealed), &program);
        let (door, word) = (host.door, host.word);
        door.is_shut.store(true, SeqCst);
        host.call("start", 0);
        drop(host);
        door.is_shut.store(false, SeqCst);
        until(|| word.load(SeqCst) == 9);
    }
}

#[test]
fn a_dropped_host_stays_for_a_thread_that_came_through_an_address() {
    for sealed in [false, true] {
        let host = Fixture::with(Config::new().sealed(sealed), &define("f", &format!("{WAIT}; ret i64 9")));
        // SAFETY: that is its type.
        let f: extern "C" fn(i64) -> i64 = unsafe { std::mem::transmute(host.address("f").unwrap()) };
        let door = host.door;
        door.is_shut.store(true, SeqCst);
        let visitor = thread::spawn(move || f(0));
        until(|| door.has_visitor.load(SeqCst));
        drop(host);
        door.is_shut.store(false, SeqCst);
        assert_eq!(visitor.join().unwrap(), 9);
    }
}

#[test]
fn a_child_reads_prints_and_compiles_much_while_its_parent_makes_types() {
    isolated(|| {
        let padding = " ".repeat(1000);
        let text: String =
            (0..300).map(|number| constant(&format!("f{number}"), number) + &padding).collect();
        let host = Fixture::new(&text);
        let child = || {
            let module = host.module(&text);
            jit_host::ir::verify::module(&module).unwrap();
            assert!(module.to_text().unwrap().contains("@f299"));
            host.compile_all(Tier::Baseline).unwrap();
            assert_eq!(host.call("f299", 0), 299);
        };
        thread::scope(|threads| {
            threads.spawn(|| {
                let lengths = (0..1 << 20).take_while(|_| host.word.load(SeqCst) == 0);
                lengths.for_each(|length| _ = host.types().array(jit_host::ir::Type::I8, length));
            });
            let forks = catch_unwind(AssertUnwindSafe(|| (0..4).for_each(|_| fork(child, || ()))));
            host.word.store(1, SeqCst);
            forks.unwrap();
        });
    });
}
