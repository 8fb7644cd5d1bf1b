//! Code is freed in crowded, starved and sandboxed processes too.

use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use jit_host::Tier;

use crate::fixture::*;

/// `@spin` counts itself in `@word`, and calls `@g` until that is negative.
fn spinning() -> Fixture {
    let spin = "atomicrmw add ptr @word, i64 1 seq_cst; br label %again
                again: call i64 @g(i64 0); %word = load volatile i64, ptr @word; %goes_on = icmp sgt i64 %word, 0
                br i1 %goes_on, label %again, label %done; done: ret i64 7";
    let host = Fixture::new(&(define("spin", spin) + &constant("g", 0)));
    host.compile_all(Tier::Baseline).unwrap();
    host
}

/// Checks that every census frees code while this many threads spin.
fn frees_beside(spinners: i64, meanwhile: impl FnOnce()) {
    let (host, other) = (spinning(), Fixture::new(&constant("f", 0)));
    other.call("f", 0);
    let freed = thread::scope(|threads| {
        for _ in 0..spinners {
            threads.spawn(|| assert_eq!(host.call("spin", 0), 7));
        }
        until(|| host.word.load(SeqCst) == spinners);
        meanwhile();
        let freed = [1, 2, 3].map(|version| {
            other.publish(&constant("f", version)).unwrap();
            host.publish(&constant("g", version)).unwrap();
            (other.freed(), host.freed())
        });
        host.word.store(-1, SeqCst);
        freed
    });
    let [(first, _), (second, _), (third, own)] = freed;
    assert!(0 < first && first < second && second < third && own > 0, "{freed:?}");
}

#[test]
fn many_busy_threads_on_one_core_all_get_to_answer() {
    isolated(|| {
        assert!(core_affinity::set_for_current(core_affinity::get_core_ids().unwrap()[0]));
        frees_beside(100, || ());
    });
}

/// AArch64 cannot install code without it.
#[test]
#[cfg(target_arch = "x86_64")]
fn code_is_freed_without_membarrier() {
    isolated(|| {
        crate::sandbox::refuse_membarrier();
        frees_beside(2, || ());
    });
}

#[test]
#[cfg(target_arch = "x86_64")]
fn code_is_freed_once_a_sandbox_has_taken_membarrier_away() {
    isolated(|| frees_beside(2, crate::sandbox::refuse_membarrier));
}

/// Only the first thread's stack is looked up in a file, and no test runs on that thread. So this runs before `main`.
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = attach_without_descriptors;
const STARVED: &str = "JIT_HOST_TEST_STARVED";

extern "C" fn attach_without_descriptors() {
    if std::env::var_os(STARVED).is_none() {
        return;
    }
    // SAFETY: the structure is readable.
    unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 }) };
    let host = Fixture::new(&constant("f", 0));
    host.call("f", 0);
    host.publish(&constant("f", 1)).unwrap();
    std::process::exit(if host.freed() > 0 { 42 } else { 1 });
}

#[test]
fn the_first_thread_can_attach_while_descriptors_have_run_out() {
    let mut child = crate::target::program(std::env::current_exe().unwrap());
    assert_eq!(child.arg("--list").env(STARVED, "").status().unwrap().code(), Some(42));
}
