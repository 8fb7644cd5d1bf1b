//! Faults and interrupts beside other users of signals, and in the C library's routines.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::{mem, ptr, thread};

use jit_host::FaultKind;

use crate::fixture::*;
use crate::support::{every_mode, fault_of};

/// A multiple of any kernel's.
const PAGE: usize = 64 << 10;

#[test]
fn a_bad_pointer_in_a_copy_or_a_fill_is_a_fault_of_the_call() {
    let accesses = [
        "call void @llvm.memcpy.p0.p0.i64(ptr @room, ptr %bad, i64 %x, i1 true)",
        "call void @llvm.memcpy.p0.p0.i64(ptr %bad, ptr @room, i64 %x, i1 true)",
        "call void @llvm.memmove.p0.p0.i64(ptr %bad, ptr @room, i64 %x, i1 true)",
        "call void @llvm.memset.p0.i64(ptr %bad, i8 1, i64 %x, i1 true)",
        "call void @take(ptr byval([5000 x i8]) %bad)",
    ];
    let rest = "@room = global [1048576 x i8] zeroinitializer
                define void @take(ptr byval([5000 x i8]) %copy) noinline { load volatile i8, ptr %copy \n ret void }";
    let nothing = protected_pages(256, libc::PROT_NONE);
    for (access, (mode, config)) in
        accesses.into_iter().flat_map(|it| every_mode().map(move |mode| (it, mode)))
    {
        let body = format!("%bad = load volatile ptr, ptr @word; {access}; ret i64 0");
        let host = Fixture::with(config, &(define("f", &body) + rest));
        host.word.store(nothing as i64, SeqCst);
        for length in [1, 40, 300, 5000, 1 << 20] {
            let fault = fault_of(call(&host.handle("f"), length));
            let is_there = matches!(fault.kind, FaultKind::BadAccess { address } if address.wrapping_sub(nothing) < 1 << 20);
            assert!(is_there && fault.backtrace[0].function == "f", "{access}, {mode}: {fault}");
        }
    }
}

fn block_all_signals() {
    // SAFETY: signal sets are plain data.
    unsafe {
        let mut all = mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, ptr::null_mut());
    }
}

const STORE: &str = "%at = inttoptr i64 %x to ptr; store volatile i8 7, ptr %at; ret i64 0";

#[test]
fn faults_come_back_on_a_thread_that_blocks_signals() {
    for (mode, config) in every_mode() {
        let host = Fixture::with(
            config,
            &(define("trap", "call void @llvm.trap(); unreachable") + &define("store", STORE)),
        );
        let work = move || {
            block_all_signals();
            assert_eq!(
                fault_of(call(&host.handle("store"), 8)).kind,
                FaultKind::BadAccess { address: 8 },
                "{mode}"
            );
            for _ in 0..3 {
                block_all_signals();
                assert_eq!(fault_of(call(&host.handle("trap"), 0)).kind, FaultKind::Trap, "{mode}");
            }
        };
        thread::spawn(work).join().unwrap();
    }
}

fn protected_pages(count: usize, access: i32) -> usize {
    // SAFETY: the system chooses the address.
    unsafe {
        libc::mmap(ptr::null_mut(), count * PAGE, access, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0)
            as usize
    }
}

fn protect(page: usize, access: i32) {
    // SAFETY: the page is the test's own.
    assert_eq!(unsafe { libc::mprotect(page as _, PAGE, access) }, 0);
}

#[test]
fn a_write_barrier_that_was_there_first_gets_its_faults_and_no_others() {
    static GUARDED: AtomicUsize = AtomicUsize::new(0);
    static HITS: AtomicUsize = AtomicUsize::new(0);
    /// Of the three pages, it opens the first, ignores the second, and declines the third.
    extern "C" fn barrier(signal: i32, details: &libc::siginfo_t, _: usize) {
        // SAFETY: every fault has an address, and the default action needs no handler.
        unsafe {
            match (details.si_addr() as usize).wrapping_sub(GUARDED.load(SeqCst)) / PAGE {
                0 => {
                    HITS.fetch_add(1, SeqCst);
                    protect(GUARDED.load(SeqCst), libc::PROT_READ | libc::PROT_WRITE);
                }
                1 => {}
                2 => _ = libc::signal(signal, libc::SIG_DFL),
                _ => libc::abort(),
            }
        }
    }
    isolated(|| {
        let page = protected_pages(3, libc::PROT_READ);
        GUARDED.store(page, SeqCst);
        // SAFETY: the handler has the type that the flag asks for.
        unsafe {
            let action = libc::sigaction {
                sa_sigaction: barrier as *const () as usize,
                sa_flags: libc::SA_SIGINFO,
                ..mem::zeroed()
            };
            libc::sigaction(libc::SIGSEGV, &action, ptr::null_mut());
        }
        jit_host::on_fatal_error(|_| std::process::abort());
        let host = Fixture::new(&define("store", STORE));
        for round in 1..=100 {
            for address in [8, page + PAGE, page + 2 * PAGE] {
                assert_eq!(
                    fault_of(call(&host.handle("store"), address as i64)).kind,
                    FaultKind::BadAccess { address }
                );
            }
            protect(page, libc::PROT_READ);
            host.call("store", page as i64);
            protect(page, libc::PROT_READ);
            // SAFETY: the barrier opens the page.
            assert_eq!(unsafe { ptr::replace(page as *mut u8, 0) }, 7);
            assert_eq!(HITS.load(SeqCst), 2 * round);
        }
    });
}

#[test]
fn a_loop_made_with_longjmp_can_be_interrupted() {
    let loops = [
        "call i32 @_setjmp(ptr @buffer); store volatile i64 1, ptr @word; call void @_longjmp(ptr @buffer, i32 1)",
        "call i32 @llvm.eh.sjlj.setjmp(ptr @buffer); store volatile i64 1, ptr @word; call void @llvm.eh.sjlj.longjmp(ptr @buffer)",
    ];
    let rest = "@buffer = global [40 x i64] zeroinitializer
                declare i32 @_setjmp(ptr) returns_twice \n declare void @_longjmp(ptr, i32)";
    for (cycle, (mode, config)) in loops.into_iter().flat_map(|it| every_mode().map(move |mode| (it, mode))) {
        let host = Fixture::with(
            config.interruptible(true),
            &(define("spin", &format!("{cycle}; unreachable")) + rest),
        );
        let (interrupter, word) = (host.interrupter().unwrap(), host.word);
        thread::spawn(move || {
            until(|| word.load(SeqCst) == 1);
            interrupter.interrupt();
        });
        assert_eq!(fault_of(call(&host.handle("spin"), 0)).kind, FaultKind::Interrupted, "{mode}");
    }
}

#[test]
fn a_handler_allocates_nothing_when_it_calls_through_a_pointer_or_turns_hot() {
    let program = define("install", "call ptr @signal(i32 10, ptr @handle); ret i64 0")
        + &define(
            "handle",
            "%callee = load volatile ptr, ptr @pointer; %y = call i64 %callee(i64 0); ret i64 %y",
        )
        + &define("count", "atomicrmw add ptr @word, i64 1 seq_cst; ret i64 0")
        + "@pointer = global ptr @count \n declare ptr @signal(i32, ptr)";
    isolated(|| {
        for (mode, config) in every_mode() {
            let host = Fixture::with(config, &program);
            host.call("install", 0);
            let raise_often = || {
                for _ in 0..500 {
                    // SAFETY: the handler only counts.
                    unsafe { libc::raise(libc::SIGUSR1) };
                }
            };
            assert_eq!((allocated_by(raise_often), host.word.load(SeqCst)), (0, 500), "{mode}");
        }
    });
}

const HANDLER: &str = "define void @handle(i32 %number) { call i64 @step(i64 0) \n ret void }\n";

fn counting(name: &str) -> String {
    define(name, "atomicrmw add ptr @word, i64 1 seq_cst; ret i64 0")
}

/// What a library would do with a handler that it is given.
extern "C" fn install(handler: usize) {
    // SAFETY: the handlers only count, and each test has a process of its own.
    unsafe { libc::signal(libc::SIGUSR1, handler) };
}

#[track_caller]
fn assert_counts_without_allocating(host: &Fixture, case: &str) {
    host.word.store(0, SeqCst);
    // SAFETY: the handler only counts.
    let allocated = allocated_by(|| unsafe { _ = libc::raise(libc::SIGUSR1) });
    assert_eq!((allocated, host.word.load(SeqCst)), (0, 1), "{case}");
}

#[test]
fn a_handler_that_native_code_installs_allocates_nothing() {
    let ways = [
        "ret i64 0",
        "call void @install(ptr @handle); ret i64 0",
        "%it = load volatile ptr, ptr @table; call void @install(ptr %it); ret i64 0",
    ];
    isolated(|| {
        for ((mode, config), way) in ways.iter().flat_map(|way| every_mode().map(move |mode| (mode, way))) {
            let host = Fixture::empty(config);
            host.define_symbol("install", install as *const u8);
            let table = if way.contains("@table") { "@table = global ptr @handle\n" } else { "" };
            let rest = forward("step", "count") + &counting("count") + "declare void @install(ptr)";
            host.load(host.module(&(define("start", way) + table + HANDLER + &rest))).unwrap();
            host.call("start", 0);
            if !way.contains("@install") {
                install(host.address("handle").unwrap().addr());
            }
            assert_counts_without_allocating(&host, &format!("{mode}: {way}"));
        }
    });
}

#[test]
fn a_handler_allocates_nothing_in_functions_that_came_later() {
    isolated(|| {
        let through_pointer = "%it = load volatile ptr, ptr @pointer; %y = call i64 %it(i64 0); ret i64 %y";
        let never_called = "define void @idle() { atomicrmw add ptr @word, i64 1 seq_cst \n ret void }\n";
        let host = Fixture::new(
            &(forward("step", "late")
                + &declare("late")
                + HANDLER
                + never_called
                + "@pointer = global ptr null"),
        );
        host.attach_thread();
        install(host.address("handle").unwrap().addr());

        host.load(host.module(&(forward("late", "later") + &counting("later")))).unwrap();
        assert_counts_without_allocating(&host, "loaded");

        host.publish(&(define("later", "call void @idle(); ret i64 0") + "declare void @idle()")).unwrap();
        assert_counts_without_allocating(&host, "redefined");

        host.publish(&(define("later", through_pointer) + "@pointer = external global ptr")).unwrap();
        let point = define("point", "store ptr @target, ptr @pointer; ret i64 0")
            + "@pointer = external global ptr\n";
        host.load(host.module(&(point + &counting("target")))).unwrap();
        host.call("point", 0);
        assert_counts_without_allocating(&host, "through a pointer");
    });
}

#[test]
fn a_handler_allocates_nothing_on_a_thread_that_has_run_no_jit_code() {
    /// More than there are spares. Each that ends makes room for another.
    const THREADS: i64 = 70;
    /// Returns how much the C library's heap has grown. Unlike Rust's threads, this one has never used that.
    extern "C" fn raise_and_recurse(host: *mut libc::c_void) -> *mut libc::c_void {
        // SAFETY: the handler only counts, and the host outlives the thread.
        let (grown, host) = unsafe {
            let before = libc::mallinfo2().uordblks;
            libc::raise(libc::SIGUSR1);
            (libc::mallinfo2().uordblks - before, &*host.cast::<Fixture>())
        };
        // It has found its stack, and gets one for signals.
        if host.word.load(SeqCst) == THREADS {
            assert_eq!(fault_of(call(&host.handle("deep"), 0)).kind, FaultKind::StackOverflow);
        }
        ptr::without_provenance_mut(grown)
    }
    isolated(|| {
        let deep = define("deep", "%y = call i64 @deep(i64 0); store volatile i64 %y, ptr @word; ret i64 0");
        let config = jit_host::Config::new().threads(0).stack_checks(true).stoppable(true);
        let host = Fixture::with(config, &(counting("step") + HANDLER + &deep));
        install(host.address("handle").unwrap().addr());
        for count in 1..=THREADS {
            let (mut thread, mut grown) = (0, ptr::null_mut());
            // SAFETY: the thread is joined at once.
            unsafe {
                libc::pthread_create(
                    &mut thread,
                    ptr::null(),
                    raise_and_recurse,
                    (&raw const host).cast_mut().cast(),
                );
                libc::pthread_join(thread, &mut grown);
            }
            assert_eq!((grown.addr(), host.word.load(SeqCst)), (0, count));
        }
        let world = host.stop_the_world().unwrap();
        assert!(world.stacks().len() <= 2, "{world:?}");
    });
}
