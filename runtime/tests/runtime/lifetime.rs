//! Retired code is freed when no thread can run it, and never before.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use jit_host::{Config, Event, Tier};

use crate::fixture::*;
use crate::leaks::assert_flat;

/// `@main` calls `@f` until `@word` is negative, and counts the rounds there.
const ENDLESS: &str = "br label %again; again: call i64 @f(i64 0); %old = atomicrmw add ptr @word, i64 1 seq_cst
                       %goes_on = icmp sge i64 %old, 0; br i1 %goes_on, label %again, label %done; done: ret i64 7";

pub const THREADS: &str =
    "declare i32 @pthread_create(ptr, ptr, ptr, ptr)\ndeclare i32 @pthread_join(i64, ptr)\n";

#[test]
fn code_is_reused_after_its_last_frame_ends_and_never_before() {
    let host = Fixture::new(&define("f", &format!("{WAIT}; ret i64 1")));
    let result = host.while_inside("f", || {
        host.publish(&constant("f", 2)).unwrap();
        assert_eq!(host.freed(), 0);
        // A blocked thread holds up only the code that it is in.
        host.publish(&constant("f", 3)).unwrap();
        host.frees_beyond(0);
    });
    assert_eq!(result.unwrap(), 1);
    let freed = host.stats().code_bytes_freed;
    host.frees_beyond(freed);
}

#[test]
fn what_a_thread_retired_is_freed_after_it_has_stopped_publishing() {
    const VERSIONS: i64 = 2000;
    let host = Fixture::new(&constant("f", 0));
    let publish = || (0..VERSIONS).for_each(|version| host.publish(&constant("f", version)).unwrap());
    thread::scope(|threads| threads.spawn(publish).join().unwrap());
    let made_by_the_other = host.stats().code_bytes_freed + host.stats().code_bytes_live;
    publish();
    assert!(host.stats().code_bytes_freed > made_by_the_other);
    until(|| {
        host.reclaim();
        host.stats().code_bytes_live < made_by_the_other / 100
    });
}

#[test]
fn a_large_unit_that_one_core_unloaded_makes_room_for_the_next_on_another() {
    isolated(|| {
        let host = Fixture::new("");
        // The heap has room for only one of these.
        let huge = "@table = global [1000000000 x i8] zeroinitializer";
        for core in core_affinity::get_core_ids().unwrap().into_iter().cycle().take(4) {
            core_affinity::set_for_current(core);
            drop(host.load_unit(host.module(huge)).unwrap());
        }
        assert!(host.load_unit(host.module(huge)).is_ok());
    });
}

#[test]
fn a_large_unit_that_a_census_had_to_keep_makes_room_once_it_is_left() {
    isolated(|| {
        let host = Fixture::new("");
        let huge = "@table = global [1000000000 x i8] zeroinitializer\n".to_owned()
            + &define("f", &format!("{WAIT}; ret i64 1"));
        let unit = host.load_unit(host.module(&huge)).unwrap();
        let result = host.while_inside(unit.symbol("f"), || {
            drop(unit);
            host.reclaim();
        });
        assert_eq!(result.unwrap(), 1);
        assert!(host.load_unit(host.module(&huge)).is_ok());
    });
}

#[test]
fn frames_beneath_a_callback_keep_their_code() {
    extern "C-unwind" fn call_back(function: extern "C-unwind" fn(i64) -> i64) -> i64 {
        function(0)
    }
    let host = Fixture::empty(Config::new().threads(0));
    host.define_symbol("call_back", call_back as *const u8);
    let outer = define("f", "%y = call i64 @call_back(ptr @g); %z = add i64 %y, 10; ret i64 %z");
    let inner = define("g", &format!("{WAIT}; ret i64 1"));
    host.load(host.module(&(outer + &inner + "declare i64 @call_back(ptr)"))).unwrap();
    let result = host.while_inside("f", || {
        host.publish(&(constant("f", 2) + &constant("g", 2))).unwrap();
        assert_eq!(host.freed(), 0);
    });
    assert_eq!(result.unwrap(), 11);
}

/// Replaces `@main` and `@f` under a thread that runs the loop, which `@start` somehow starts and awaits.
fn reclaims_under_an_endless_loop(start: &str) {
    let host = Fixture::new(&(define("main", ENDLESS) + &constant("f", 0) + start));
    let start = host.handle("start");
    let running = thread::spawn(move || call(&start, 0).unwrap());
    until(|| host.word.load(SeqCst) > 0);
    host.publish(&constant("main", 8)).unwrap();
    for version in 0..5 {
        let freed = host.stats().code_bytes_freed;
        host.publish(&constant("f", version)).unwrap();
        host.frees_beyond(freed);
    }
    host.word.store(i64::MIN, SeqCst);
    assert_eq!(running.join().unwrap(), 7);
}

#[test]
fn code_is_freed_while_main_never_returns() {
    reclaims_under_an_endless_loop(&forward("start", "main"));
}

#[test]
fn code_is_freed_under_a_thread_that_the_program_made() {
    let start = "%place = alloca i64; call i32 @pthread_create(ptr %place, ptr null, ptr @main, ptr null)
                 %thread = load i64, ptr %place; call i32 @pthread_join(i64 %thread, ptr %place)
                 %y = load i64, ptr %place; ret i64 %y";
    reclaims_under_an_endless_loop(&(define("start", start) + THREADS));
}

#[test]
fn a_panic_through_jit_code_leaves_the_thread_outside() {
    extern "C-unwind" fn throw(_: i64) -> i64 {
        std::panic::resume_unwind(Box::new(()))
    }
    let host = Fixture::empty(Config::new().threads(0));
    // Natively, a function of this name neither blocks nor throws.
    host.define_symbol("log", throw as *const u8);
    host.load(host.module(&(forward("f", "log") + &declare("log") + &constant("g", 1)))).unwrap();
    host.call("g", 0);
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| host.call("f", 0))).is_err());
    host.publish(&constant("g", 2)).unwrap();
    thread::scope(|threads| _ = threads.spawn(|| host.frees_beyond(0)));
}

/// Replaces `@g`, and sees another thread free its code while this one stays out of JIT code.
#[track_caller]
pub fn assert_holds_up_nothing(host: &Fixture) {
    let freed = host.stats().code_bytes_freed;
    (0..2).for_each(|version| host.publish(&constant("g", version)).unwrap());
    thread::scope(|threads| _ = threads.spawn(|| host.frees_beyond(freed)));
}

#[test]
fn a_variadic_function_gets_its_arguments_from_native_code_and_leaves_the_thread_outside() {
    let host = Fixture::new(
        "declare void @llvm.va_start.p0(ptr)
         define double @sum(i32 %count, ...) {
         entry:
           %list = alloca [3 x i64]  call void @llvm.va_start.p0(ptr %list)  br label %again
         again:
           %left = phi i32 [%count, %entry], [%less, %again]
           %sum = phi double [0.0, %entry], [%more, %again]
           %term = va_arg ptr %list, double  %more = fadd double %sum, %term
           %less = sub i32 %left, 1  %is_last = icmp eq i32 %less, 0
           br i1 %is_last, label %done, label %again
         done:
           ret double %more
         }",
    );
    // SAFETY: that is its type, and the count is right.
    let sum = unsafe {
        let sum: unsafe extern "C" fn(i32, ...) -> f64 = std::mem::transmute(host.address("sum").unwrap());
        sum(11, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 11.0)
    };
    assert_eq!(sum, 66.0);
    assert_holds_up_nothing(&host);
}

#[test]
fn a_native_function_that_is_bound_late_holds_up_nothing() {
    type I = i64;
    extern "C-unwind" fn late(door: &Door, a: I, b: I, c: I, d: I, e: I, on_stack: I) -> I {
        wait(door);
        if a == 1 { std::panic::resume_unwind(Box::new(())) } else { b + c + d + e + on_stack }
    }
    let types = "i64 (ptr, i64, i64, i64, i64, i64, i64)";
    let declared = "declare i64 @callee(ptr, i64, i64, i64, i64, i64, i64)";
    let resolved = format!(
        "@callee = ifunc {types}, ptr @resolve\ndefine ptr @resolve() {{ %f = load ptr, ptr @word  ret ptr %f }}"
    );
    for callee in [declared, &resolved] {
        let f = "%y = call i64 @callee(ptr @door, i64 %x, i64 1, i64 2, i64 3, i64 4, i64 50); ret i64 %y";
        let host = Fixture::new(&(define("f", f) + callee));
        host.define_symbol("callee", late as *const u8);
        host.word.store(late as *const u8 as i64, SeqCst);
        assert_eq!(host.while_inside("f", || assert_holds_up_nothing(&host)).unwrap(), 60);
        assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| host.call("f", 1))).is_err());
        assert_holds_up_nothing(&host);
    }
}

#[test]
fn a_guard_or_coroutines_keep_all_code() {
    let host = Fixture::new(&constant("f", 1));
    host.call("f", 0);
    let guard = host.keep_code();
    host.publish(&constant("f", 2)).unwrap();
    assert_eq!(host.freed(), 0);
    drop(guard);
    host.frees_beyond(0);

    let host = Fixture::new(&(constant("f", 1) + "declare void @makecontext(ptr, ptr, i32, ...)"));
    host.call("f", 0);
    host.publish(&constant("f", 2)).unwrap();
    assert_eq!(host.freed(), 0);
}

#[test]
fn reported_bytes_are_those_of_the_code() {
    let published = Arc::new(AtomicU64::new(0));
    let total = Arc::clone(&published);
    let config = Config::new().threads(0).observer(move |event| {
        if let Event::Published { code_bytes, .. } = event {
            total.fetch_add(*code_bytes as u64, SeqCst);
        }
    });
    let host = Fixture::with(config, &constant("f", 0));
    let stubs = host.stats().code_bytes_live;
    (0..100).for_each(|_| host.publish(&constant("f", 1)).unwrap());
    let (stats, published) = (host.stats(), published.load(SeqCst));
    let one = (stats.code_bytes_live - stubs) / 100;
    assert!((published / 100..published / 100 + 64).contains(&one), "{stats:?} after {published} bytes");
    host.frees_beyond(98 * one);
    assert_eq!((host.stats().code_bytes_live, host.stats().code_bytes_freed), (stubs + one, 99 * one));
}

#[test]
fn replacing_a_function_leaves_memory_flat_unasked() {
    isolated(|| {
        let host = Fixture::with(Config::new().threads(0), &constant("f", 0));
        let round = |version| {
            host.publish(&constant("f", version)).unwrap();
            assert_eq!(host.call("f", 0), version);
            assert!(host.stats().code_bytes_live < 128 << 10);
        };
        assert_flat(round, || host.reclaim());
    });
}

/// `@f(0)` is `version`, by way of a label table, an internal function and a constant.
fn with_companions(version: i64, table: &str) -> String {
    let f = "%entry = getelementptr ptr, ptr @table, i64 %x; %target = load ptr, ptr %entry
             indirectbr ptr %target, [label %go]; go: %y = call i64 @helper(i64 %x); ret i64 %y";
    let helper = "%at = getelementptr i64, ptr @numbers, i64 %x; %y = load i64, ptr %at; ret i64 %y";
    format!(
        "{}{}@numbers = internal constant [1 x i64] [i64 {version}]
         @table = {table} constant [1 x ptr] [ptr blockaddress(@f, %go)]",
        define("f", f),
        define("helper", helper).replace("define", "define internal")
    )
}

#[test]
fn edited_text_leaves_no_copies_behind() {
    isolated(|| {
        for table in ["internal", ""] {
            let host = Fixture::with(Config::new().threads(0), &with_companions(0, table));
            let round = |version| {
                host.publish(&with_companions(version + 1, table)).unwrap();
                assert_eq!(host.call("f", 0), version + 1);
                if version % 20 == 0 {
                    host.reclaim();
                }
            };
            assert_flat(round, || host.reclaim());
        }
    });
}

#[test]
fn what_came_along_stays_for_old_frames_pointers_and_prepared_work() {
    let helper = |value| constant("helper", value).replace("define", "define internal");
    let waits = define("f", &format!("{WAIT}; %y = call i64 @helper(i64 0); ret i64 %y")) + &helper(1);
    let host = Fixture::new(&constant("f", 0));
    let symbols = || host.pristine_module().unwrap().len();
    let (before, replace) = (symbols(), || host.publish(&constant("f", 0)).map(|()| host.reclaim()).unwrap());
    host.publish(&waits).unwrap();
    let result = host.while_inside("f", || {
        replace();
        assert_eq!((symbols(), host.freed()), (before, 0));
    });
    assert_eq!(result.unwrap(), 1);

    host.publish(&waits).unwrap();
    let again = host.prepare_redefinition(host.module(&waits)).unwrap();
    replace();
    again.commit().unwrap();
    assert_eq!(host.call("f", 0), 1);

    let lets_out = "%at = getelementptr ptr, ptr @table, i64 %x; %y = ptrtoint ptr %at to i64; ret i64 %y";
    host.publish(&(define("f", lets_out) + &helper(2) + "@table = internal constant ptr @helper")).unwrap();
    let table = host.call("f", 0) as *const extern "C" fn(i64) -> i64;
    replace();
    assert_eq!(symbols(), before + 2);
    // SAFETY: addressable data outlives the code that named it.
    assert_eq!(unsafe { (*table)(0) }, 2);
}

#[test]
fn units_that_come_and_go_leave_memory_flat() {
    isolated(|| {
        let host = Fixture::with(Config::new().threads(0), &define("shared", "ret i64 %x"));
        let round = |number| {
            let name = format!("function_with_a_long_name_{number}");
            let body = "%n = load i64, ptr @n; %y = call i64 @shared(i64 %n); ret i64 %y";
            let data =
                format!("@n = private unnamed_addr constant i64 {number}\n@t = thread_local global i8 1\n");
            let unit = host
                .load_unit(host.module(&(define(&name, body) + &data + &declare("shared") + THREADS)))
                .unwrap();
            if number % 8 == 0 {
                host.compile(unit.symbol(&name), Tier::Optimized).unwrap();
            }
            assert_eq!(host.call(unit.symbol(&name), 0), number);
        };
        assert_flat(round, || host.reclaim());
    });
}

#[test]
fn dropping_a_host_frees_everything() {
    isolated(|| {
        let imports = format!("{THREADS}declare ptr @signal(i32, ptr)\ndeclare i32 @atexit(ptr)\n");
        let usage_after = |hosts| {
            for round in 0..hosts {
                let config = Config::new().threads(0).hot_threshold(1).sealed(round % 2 == 0);
                let host = Fixture::with(config, &(forward("f", "g") + &constant("g", 1) + &imports));
                let _unit = host.load_unit(host.module(&constant("h", 2))).unwrap();
                (0..3).for_each(|_| assert_eq!(host.call("f", 0), 1));
            }
            (heap_in_use(), mapping_count())
        };
        let (before, after) = (usage_after(4), usage_after(20));
        // A fixture leaks the few bytes that it shares with its program.
        assert!(after.0 - before.0 <= 20 * 16 && after.1 <= before.1, "from {before:?} to {after:?}");
    });
}

#[test]
fn no_mapping_is_writable_and_executable() {
    // Another test may have a host for a debugger.
    isolated(|| {
        let host = Fixture::new(&(constant("f", 1) + "declare i32 @atexit(ptr)"));
        host.call("f", 0);
        host.publish(&constant("f", 2)).unwrap();
        assert_eq!(mappings().iter().find(|line| line.split(' ').nth(1).unwrap().contains("wx")), None);
    });
}

#[test]
fn a_helper_that_came_along_goes_although_it_was_inlined() {
    let host = Fixture::new(&constant("f", 0));
    let symbols = || host.pristine_module().unwrap().len();
    let before = symbols();
    host.publish(&(forward("f", "helper") + &constant("helper", 1).replace("define", "define internal")))
        .unwrap();
    host.compile("f", Tier::Optimized).unwrap();
    host.reclaim();
    assert_eq!((host.call("f", 0), symbols()), (1, before + 1));
    host.publish(&constant("f", 0)).unwrap();
    host.reclaim();
    assert_eq!(symbols(), before);
}

#[test]
fn two_publishers_at_the_cap_both_find_room() {
    isolated(|| {
        let config = Config::new().threads(0).code_limit(4096);
        let host = &Fixture::with(config, &(constant("f", 0) + &constant("g", 0)));
        thread::scope(|threads| {
            for name in ["f", "g"] {
                threads.spawn(move || {
                    (0..3000).for_each(|version| host.publish(&constant(name, version)).unwrap())
                });
            }
        });
        assert_eq!((host.call("f", 0), host.call("g", 0)), (2999, 2999));
    });
}
