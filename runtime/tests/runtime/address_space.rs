//! What hosts take of the process's address space, and whom they share it with.

use std::io::{Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::SeqCst;

use jit_host::{Config, Tiering};

use crate::fixture::*;
use crate::process::fork_by;

fn kilobytes_mapped() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmSize:")).unwrap();
    line.trim_end_matches("kB").trim().parse().unwrap()
}

fn limit_to_another(bytes: u64) {
    let limit = (kilobytes_mapped() as u64) * 1024 + bytes;
    let limit = libc::rlimit { rlim_cur: limit, rlim_max: limit };
    // SAFETY: the structure is readable.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) }, 0);
}

fn array(megabytes: usize) -> String {
    let body = "%at = getelementptr i8, ptr @room, i64 %x; %old = atomicrmw add ptr %at, i8 1 seq_cst
                %wide = zext i8 %old to i64; ret i64 %wide";
    define("bump", body) + &format!("@room = internal global [{} x i8] zeroinitializer", megabytes << 20)
}

#[test]
fn a_hundred_hosts_fit_in_little_address_space() {
    isolated(|| {
        limit_to_another(200 << 20);
        let hosts: Vec<_> = (0..100).map(|value| Fixture::new(&constant("f", value))).collect();
        for (value, host) in (0..).zip(&hosts) {
            assert_eq!(host.call("f", 0), value);
        }
    });
}

#[test]
fn data_past_the_limit_is_an_error_and_the_host_goes_on() {
    isolated(|| {
        limit_to_another(200 << 20);
        let host = Fixture::new(&constant("f", 1));
        let refusal = host.load(host.module(&array(400))).unwrap_err().to_string();
        assert!(refusal.contains("out of data memory"), "{refusal}");
        host.load(host.module(&array(50))).unwrap();
        assert_eq!([host.call("bump", 5), host.call("bump", 5)], [0, 1]);
    });
}

#[test]
fn an_array_may_be_larger_than_the_heap() {
    for tiering in [Tiering::Baseline, Tiering::Optimized] {
        let (host, last) = (Fixture::with(Config::new().tiering(tiering), &array(1640)), (1640 << 20) - 1);
        assert_eq!([last, last, 0].map(|at| host.call("bump", at)), [0, 1, 0]);
    }
}

fn fork_without_handlers() -> libc::pid_t {
    // SAFETY: the test's only other thread waits for it.
    unsafe { libc::syscall(libc::SYS_clone, libc::SIGCHLD, 0usize, 0usize, 0usize, 0usize) as libc::pid_t }
}

#[test]
fn a_child_keeps_the_code_that_its_parent_frees_whatever_forked_it() {
    isolated(|| {
        // SAFETY: as above.
        for split in [fork_without_handlers, || unsafe { libc::fork() }] {
            let host = Fixture::new(&(constant("f", 1) + &constant("fresh", 5)));
            assert_eq!(host.call("f", 0), 1);
            let (mut reader, mut writer) = std::io::pipe().unwrap();
            let child = || {
                reader.read_exact(&mut [0]).unwrap();
                assert_eq!([host.call("f", 0), host.call("fresh", 0)], [1, 5]);
                host.publish(&constant("f", 3)).unwrap();
                host.reclaim();
            };
            let parent = || {
                host.publish(&constant("f", 2)).unwrap();
                host.frees_beyond(0);
                writer.write_all(&[0]).unwrap();
            };
            fork_by(split, child, parent);
            assert_eq!([host.call("f", 0), host.call("fresh", 0)], [2, 5]);
        }
    });
}

#[test]
fn a_child_does_not_write_to_its_parents_code_whatever_forked_it() {
    isolated(|| {
        let host = Fixture::new(&constant("f", 1));
        assert_eq!(host.call("f", 0), 1);
        let child = || {
            host.publish(&constant("f", 2)).unwrap();
            host.frees_beyond(0);
        };
        fork_by(fork_without_handlers, child, || ());
        assert_eq!(host.call("f", 0), 1);
    });
}

#[test]
fn a_child_can_unwind_although_another_thread_was_unwinding() {
    extern "C-unwind" fn throw() {
        std::panic::resume_unwind(Box::new(()));
    }
    isolated(|| {
        let program = define("f", "call void @throw(); ret i64 0");
        let host = Fixture::new(&(program + "declare void @throw()"));
        host.define_symbol("throw", throw as *const u8);
        let f = host.handle("f");
        let once = || assert!(catch_unwind(AssertUnwindSafe(|| call(&f, 0))).is_err());
        std::thread::scope(|threads| {
            threads.spawn(|| {
                while host.word.load(SeqCst) == 0 {
                    once();
                }
            });
            let forks = catch_unwind(AssertUnwindSafe(|| {
                for _ in 0..100 {
                    crate::process::fork(once, || ());
                }
            }));
            host.word.store(1, SeqCst);
            forks.unwrap();
        });
    });
}
