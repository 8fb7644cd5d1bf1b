//! Constructors, destructors and exit handlers, while other threads use the host.

use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use jit_host::{Error, Host, LoadedUnit, Result};

use crate::fixture::*;
use crate::process::fork;
use crate::units::{connect, connection, is_unloaded, load};

const ATEXIT: &str = "declare i32 @atexit(ptr) \n declare i32 @__cxa_atexit(ptr, ptr, ptr) \n";
const TRAP: &str =
    "define i64 @trap(i64 %x) { call void @llvm.trap() \n ret i64 0 } \n declare void @llvm.trap() \n";

/// The text of LLVM's list of `ctors` or `dtors`.
pub fn list(kind: &str, functions: &[&str]) -> String {
    let entries: Vec<_> =
        functions.iter().map(|name| format!("{{i32, ptr, ptr}} {{i32 1, ptr @{name}, ptr null}}")).collect();
    let (count, entries) = (entries.len(), entries.join(", "));
    format!("@llvm.global_{kind} = appending global [{count} x {{i32, ptr, ptr}}] [{entries}]\n")
}

pub fn counting(name: &str) -> String {
    define(name, "atomicrmw add ptr @word, i64 1 seq_cst; ret i64 0")
}

fn waiting(name: &str) -> String {
    define(name, &format!("{WAIT}; ret i64 0"))
}

pub fn construct(host: &Host) -> Result<()> {
    // SAFETY: the tests' programs are sound.
    unsafe { host.run_constructors() }
}

pub fn constructed(host: &Fixture, text: &str) -> LoadedUnit {
    let unit = load(host, text);
    // SAFETY: the tests' programs are sound.
    unsafe { unit.run_constructors() }.unwrap();
    unit
}

#[test]
fn nobody_gets_ahead_of_constructors_that_another_thread_runs() {
    let host = Fixture::new(&(waiting("slow") + &counting("count") + &list("ctors", &["slow", "count"])));
    let seen = thread::scope(|threads| {
        let (_, second) = host.door.while_held(
            || construct(&host).unwrap(),
            || {
                assert!(matches!(host.dynamic_function("count"), Err(Error::ConstructorsPending)));
                let second = threads.spawn(|| construct(&host).map(|()| host.word.load(SeqCst)));
                thread::sleep(std::time::Duration::from_millis(20));
                second
            },
        );
        second.join().unwrap()
    });
    assert_eq!(seen.unwrap(), 1);
}

#[test]
fn running_no_constructors_keeps_nobody_from_a_handle() {
    let host = Fixture::new(&constant("f", 1));
    let find =
        || (0..20_000).try_for_each(|_| construct(&host).and_then(|()| host.dynamic_function("f")).map(drop));
    thread::scope(|threads| {
        [find; 2].map(|find| threads.spawn(find)).map(|finder| finder.join().unwrap().unwrap())
    });
}

#[test]
fn a_forked_child_takes_over_the_constructors_that_had_yet_to_run() {
    isolated(|| {
        let host = Fixture::new(&(waiting("slow") + &counting("count") + &list("ctors", &["slow", "count"])));
        let take_over = || {
            construct(&host).unwrap();
            assert_eq!(host.word.load(SeqCst), 1);
        };
        host.door.while_held(|| construct(&host).unwrap(), || fork(take_over, || ()));
    });
}

#[test]
fn users_are_destructed_before_the_units_that_they_use() {
    let noting = |digit| {
        let note =
            format!("%old = load i64, ptr @word; %tens = mul i64 %old, 10; %new = add i64 %tens, {digit}");
        define("note", &(note + "; store i64 %new, ptr @word; ret i64 0"))
            + &constant("f", 0)
            + &list("dtors", &["note"])
    };
    for (order, is_held) in
        [[0, 1, 2], [2, 1, 0], [1, 2, 0], [2, 0, 1]].into_iter().flat_map(|it| [(it, false), (it, true)])
    {
        let host = Fixture::new(&constant("f", 0));
        let units = [1, 2, 3].map(|digit| constructed(&host, &noting(digit)));
        units.windows(2).for_each(|pair| connect(&host, pair[0].symbol("f"), pair[1].symbol("f")));
        is_held.then(|| connect(&host, "f", units[0].symbol("f")));
        let (mut units, word) = (units.map(Some), host.word);
        order.into_iter().for_each(|at| units[at] = None);
        drop(host);
        assert_eq!(word.load(SeqCst), 123, "{order:?}");
    }
}

#[test]
fn a_constructor_may_load_and_construct_more() {
    thread_local!(static HOST: Fixture = Fixture::new(""));
    extern "C" fn load_more() {
        HOST.with(|host| {
            host.load(host.module(&(counting("inner") + &list("ctors", &["inner"])))).unwrap();
            construct(host).unwrap();
            host.call("inner", 0);
        });
    }
    HOST.with(|host| {
        host.define_symbol("load_more", load_more as *const u8);
        let outer = define("outer", "call void @load_more(); ret i64 0") + "declare void @load_more()\n";
        host.load(host.module(&(outer + &list("ctors", &["outer"])))).unwrap();
        construct(host).unwrap();
        assert_eq!(host.word.load(SeqCst), 2);
    });
}

#[test]
fn a_fault_in_one_hook_loses_none_of_the_others() {
    let lists = list("ctors", &["trap", "count"]) + &list("dtors", &["count", "trap"]);
    let host = Fixture::new(&(counting("count") + TRAP + &lists));
    assert!(matches!(construct(&host), Err(Error::Fault(_))));
    assert!(matches!(host.dynamic_function("count"), Err(Error::ConstructorsPending)));
    construct(&host).unwrap();
    assert_eq!(host.word.load(SeqCst), 1);
    // SAFETY: the program is sound.
    assert!(matches!(unsafe { host.run_destructors() }, Err(Error::Fault(_))));
    assert_eq!(host.word.load(SeqCst), 2);
}

#[test]
fn a_unit_whose_destructors_have_begun_gets_no_new_user() {
    let ways: [fn(LoadedUnit); 2] = [drop, |mut unit| unit.unload().unwrap()];
    for let_go in ways {
        let host = Fixture::new(&constant("f", 9));
        let unit = constructed(&host, &(constant("g", 1) + &waiting("slow") + &list("dtors", &["slow"])));
        let (g, prepared) = (host.handle(unit.symbol("g")), connection(&host, "f", unit.symbol("g")));
        let ((), committed) = host.door.while_held(|| let_go(unit), || prepared.commit());
        assert!(matches!(committed, Err(Error::Unloaded)) && is_unloaded(&g));
        assert_eq!(host.call("f", 0), 9);
    }
}

#[test]
fn a_units_destructors_run_in_every_mode() {
    let text = counting("count") + &forward("leave", "count") + &list("dtors", &["leave"]);
    for (mode, config) in crate::support::every_mode() {
        let host = Fixture::with(config, "");
        drop(constructed(&host, &text));
        assert_eq!(host.word.load(SeqCst), 1, "{mode}");
    }
}

#[test]
fn a_commit_that_outlasts_the_host_takes_no_unit_from_under_it() {
    let host = Fixture::new(&constant("f", 9));
    let unit =
        constructed(&host, &(counting("count") + &waiting("slow") + &list("dtors", &["count", "slow"])));
    connect(&host, "f", unit.symbol("count"));
    drop(unit);
    let (door, word, prepared) = (host.door, host.word, host.prepare(&constant("f", 0)).unwrap());
    door.while_held(|| drop(host), || prepared.commit().unwrap());
    assert_eq!(word.load(SeqCst), 1);
}

#[test]
fn an_exit_handler_that_a_destructor_registers_runs_too() {
    let text = counting("count") + &define("leave", "call i32 @atexit(ptr @count); ret i64 0") + ATEXIT;
    let text = text + &list("dtors", &["leave"]);
    let host = Fixture::new(&text);
    construct(&host).unwrap();
    drop(constructed(&host, &text));
    let word = host.word;
    assert_eq!(word.load(SeqCst), 1);
    drop(host);
    assert_eq!(word.load(SeqCst), 2);
}

#[test]
fn an_exit_handler_that_comes_after_the_drop_keeps_its_unit_and_its_host() {
    let rest = "@text = constant [13 x i8] c\"still here\\0A\\00\\00\" \n declare i32 @printf(ptr, ...) \n"
        .to_owned()
        + &define("leave", "call i32 (ptr, ...) @printf(ptr @text); ret i64 0")
        + ATEXIT;
    let output = crate::support::in_own_process(|| {
        for register in ["@atexit(ptr @leave)", "@__cxa_atexit(ptr @printf, ptr @text, ptr null)"] {
            let host = Fixture::new("");
            let unit =
                load(&host, &(define("late", &format!("{WAIT}; call i32 {register}; ret i64 0")) + &rest));
            host.while_inside(unit.symbol("late"), || drop(unit)).unwrap();
            assert_eq!(host.freed(), 0);
        }
    });
    assert!(output.status.success() && output.stdout.ends_with(b"still here\nstill here\n"), "{output:?}");
}

#[test]
fn at_exit_handlers_take_turns_with_native_ones() {
    extern "C" fn native() {
        // SAFETY: it is a C string.
        unsafe { libc::printf(c"native ".as_ptr()) };
    }
    let saying = |word: &str| {
        format!("@{word} = internal constant [5 x i8] c\"{word} \\00\" \n declare i32 @printf(ptr, ...) \n")
            + &define("say", &format!("call i32 (ptr, ...) @printf(ptr @{word}); ret i64 0"))
            + &define("register", "call i32 @atexit(ptr @say); ret i64 0")
            + ATEXIT
    };
    let output = crate::support::in_own_process(|| {
        let host = Fixture::new(&saying("one"));
        let [kept, dropped] = ["two", "six"].map(|word| load(&host, &saying(word)));
        host.call("register", 0);
        // SAFETY: the handler only prints.
        unsafe { libc::atexit(native) };
        host.call(dropped.symbol("register"), 0);
        drop(dropped);
        host.call(kept.symbol("register"), 0);
        host.call("register", 0);
        std::mem::forget((host, kept));
    });
    assert!(output.status.success() && output.stdout.ends_with(b"six one two native one "), "{output:?}");
}

#[test]
fn a_child_can_exit_although_units_with_exit_handlers_were_coming_and_going() {
    isolated(|| {
        let host = Fixture::new("");
        let text =
            counting("count") + &define("register", "call i32 @atexit(ptr @count); ret i64 0") + ATEXIT;
        // The C library holds its lock for as long as it takes to search these.
        extern "C" fn nothing() {}
        // SAFETY: the handler does nothing.
        (0..100_000).for_each(|_| assert_eq!(unsafe { libc::atexit(nothing) }, 0));
        // SAFETY: the child only exits.
        let exit = || unsafe {
            libc::alarm(30);
            libc::exit(0)
        };
        thread::scope(|threads| {
            let forking = threads.spawn(|| (0..50).for_each(|_| fork(exit, || ())));
            while !forking.is_finished() {
                let unit = load(&host, &text);
                host.call(unit.symbol("register"), 0);
            }
        });
    });
}

#[test]
fn an_interrupt_that_came_too_late_spares_destructors_and_waits_for_the_next_call() {
    let host = Fixture::new(&(forward("next", "g") + &constant("g", 0) + ATEXIT));
    let program = counting("count") + &forward("end", "count") + &list("dtors", &["end"]) + ATEXIT;
    let start = define("start", "call i32 @atexit(ptr @end); ret i64 0") + &list("ctors", &["start"]);
    let unit = constructed(&host, &(program + &start));
    host.interrupter().unwrap().interrupt();
    drop(unit);
    assert_eq!(host.word.load(SeqCst), 2);
    assert_eq!(
        crate::support::fault_of(call(&host.handle("next"), 0)).kind,
        jit_host::FaultKind::Interrupted
    );
}

/// A constructor gives a thread-local variable this destructor, as C++ does on first use.
fn with_thread_local(destructor: &str) -> String {
    let start =
        format!("call i32 @__cxa_thread_atexit(ptr @{destructor}, ptr @own, ptr @__dso_handle); ret i64 0");
    define("start", &start)
        + &counting("count")
        + &list("ctors", &["start"])
        + "@own = thread_local global [64 x i8] zeroinitializer \n @__dso_handle = external hidden global i8
           declare i32 @__cxa_thread_atexit(ptr, ptr, ptr) \n declare i64 @strlen(ptr)"
}

#[test]
fn a_unit_takes_its_thread_local_variables_along() {
    isolated(|| {
        let host = Fixture::new("");
        let round = |number| {
            drop(constructed(&host, &with_thread_local("count")));
            assert_eq!(host.word.load(SeqCst), number + 1);
        };
        crate::leaks::assert_flat(round, || host.reclaim());
    });
}

#[test]
fn another_threads_variables_keep_their_unit_until_that_ends() {
    isolated(|| {
        for (destructor, runs) in [("count", 1), ("strlen", 0)] {
            let (host, (sender, units)) = (Fixture::new(""), std::sync::mpsc::channel());
            let door = host.door;
            door.is_shut.store(true, SeqCst);
            let kept = thread::scope(|threads| {
                let user = threads.spawn(|| {
                    sender.send(constructed(&host, &with_thread_local(destructor))).unwrap();
                    wait(door);
                });
                drop(units.recv().unwrap());
                let kept = (host.freed(), host.word.load(SeqCst));
                door.is_shut.store(false, SeqCst);
                user.join().unwrap();
                kept
            });
            assert_eq!((kept, host.word.load(SeqCst)), ((0, 0), runs), "{destructor}");
            host.frees_beyond(0);
        }
    });
}
