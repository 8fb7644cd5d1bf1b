//! What a publication promises to callers and to other publishers.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Barrier};
use std::thread;

use jit_host::{Change, Config, Error, FaultKind, Tier, Version};

use crate::fixture::*;

/// Publishes versions 2 to `last` while two threads check that `@f` gives each whole, and none too old.
fn swap_under_callers(config: Config, last: i64, text: impl Fn(i64) -> String) {
    let host = Fixture::with(config, &text(1));
    let f = host.handle("f");
    thread::scope(|threads| {
        for _ in 0..2 {
            threads.spawn(|| {
                while let floor = host.word.load(SeqCst)
                    && floor < last
                {
                    let version = call(&f, 0).unwrap();
                    assert!((floor.max(1)..=last).contains(&version), "{version} after {floor}");
                }
            });
        }
        for version in 2..=last {
            host.publish(&text(version)).unwrap();
            host.word.store(version, SeqCst);
        }
    });
}

#[test]
fn each_call_runs_one_whole_version() {
    // Only the parts of one version cancel out.
    let body = |version| {
        format!(
            "%slot = alloca i64; store volatile i64 {version}000, ptr %slot; {WAIT}
             %first = load volatile i64, ptr %slot; %y = sub i64 %first, {}; ret i64 %y",
            999 * version
        )
    };
    swap_under_callers(Config::new().hot_threshold(20), 200, |version| define("f", &body(version)));
}

#[test]
fn a_new_member_of_a_group_never_calls_an_old_one() {
    let body = |version| {
        format!(
            "%y = call i64 @g(i64 0); %is_old = icmp slt i64 %y, {version}
             %z = select i1 %is_old, i64 -1, i64 %y; ret i64 %z"
        )
    };
    let text = |version| define("f", &body(version)) + &constant("g", version);
    swap_under_callers(Config::new().hot_threshold(20), 200, text);
}

#[test]
fn a_running_frame_finishes_in_its_own_code() {
    let host = Fixture::new(&define("f", &format!("{WAIT}; ret i64 1")));
    let result = host.while_inside("f", || {
        host.publish(&constant("f", 2)).unwrap();
        assert_eq!(host.call("f", 0), 2);
    });
    assert_eq!(result.unwrap(), 1);
}

#[test]
fn a_running_loop_sees_the_redefinition_of_a_callee_that_it_has_inlined() {
    let body = "br label %again; again: store volatile i64 1, ptr @word; %y = call i64 @g(i64 0)
                %is_old = icmp eq i64 %y, 77001; br i1 %is_old, label %again, label %done; done: ret i64 %y";
    let host = Fixture::new(&(define("f", body) + &constant("g", 77001)));
    host.compile("f", Tier::Optimized).unwrap();
    let current = host.current_module().unwrap();
    let inlined = current.display_symbol(current.find("f").unwrap()).to_string();
    assert!(inlined.contains("br i1 true"), "there is no settled guard in {inlined}");
    thread::scope(|threads| {
        let running = threads.spawn(|| host.call("f", 0));
        until(|| host.word.load(SeqCst) == 1);
        host.publish(&constant("g", 2)).unwrap();
        assert_eq!(running.join().unwrap(), 2);
    });
}

#[test]
fn work_that_rests_on_a_replaced_definition_is_refused() {
    for (change, replaced) in
        [(Change::Optimization, "f"), (Change::Optimization, "g"), (Change::Redefinition, "f")]
    {
        let host = Fixture::new(&(forward("f", "g") + &constant("g", 1)));
        let mut working = host.working_module();
        let f = working.check_out("f").unwrap();
        working.optimize(f).unwrap();
        let prepared = working.prepare(change, &[f]).unwrap();
        host.publish(&constant(replaced, 2)).unwrap();
        assert!(matches!(prepared.commit(), Err(Error::Stale(name)) if name == replaced));
        assert!(matches!(working.prepare(change, &[f]), Err(Error::Stale(_))));
        assert_eq!((host.call("f", 0), host.stats().stale_rejected), (2, 2));
    }
}

#[test]
fn a_module_may_follow_its_own_publication() {
    let host = Fixture::new(&constant("f", 1));
    let mut working = host.working_module();
    let f = working.check_out("f").unwrap();
    (0..3).for_each(|_| working.publish(&[f]).unwrap());
    host.publish(&constant("f", 2)).unwrap();
    assert!(matches!(working.publish(&[f]), Err(Error::Stale(_))));
}

/// Publishes `@g`'s body as an optimization of `@f`.
fn optimize_f_into_g(host: &Fixture) {
    let mut working = host.working_module();
    let (f, g) = (working.check_out("f").unwrap(), working.check_out("g").unwrap());
    let body = Arc::clone(working.body(g).unwrap());
    working.set_body(f, body).unwrap();
    working.publish_optimized(&[f]).unwrap();
}

#[test]
fn an_optimization_is_withdrawn_with_the_definition_that_it_read() {
    let host = Fixture::new(&(forward("f", "g") + &constant("g", 1)));
    optimize_f_into_g(&host);
    assert_eq!(host.call("f", 0), 1);
    let compiled = host.stats().functions_compiled;
    host.publish(&constant("g", 2)).unwrap();
    assert_eq!((host.call("f", 0), host.stats().functions_compiled), (2, compiled + 1));
}

#[test]
fn an_embedders_optimization_stays_until_it_is_reverted() {
    // It changes the meaning, so that the test can tell whose code runs.
    let host =
        Fixture::with(Config::new().threads(0).hot_threshold(1), &(constant("f", 1) + &constant("g", 2)));
    optimize_f_into_g(&host);
    [Tier::Baseline, Tier::Optimized].into_iter().for_each(|tier| host.compile("f", tier).unwrap());
    (0..100).for_each(|_| assert_eq!(host.call("f", 0), 2));
    host.revert("f").unwrap();
    (0..100).for_each(|_| assert_eq!(host.call("f", 0), 1));
}

#[test]
fn a_sealed_function_can_be_optimized_but_not_redefined() {
    let host = Fixture::new(&(constant("f", 1) + &constant("g", 1)));
    let early = host.prepare(&constant("f", 2)).unwrap();
    host.seal("f").unwrap();
    assert!(matches!(early.commit(), Err(Error::Sealed(name)) if name == "f"));
    assert!(matches!(host.publish(&(constant("g", 2) + &constant("f", 2))), Err(Error::Sealed(_))));
    host.compile("f", Tier::Optimized).unwrap();
    assert_eq!([host.call("f", 0), host.call("g", 0)], [1, 1]);

    let host = Fixture::with(Config::new().sealed(true), &constant("f", 1));
    assert!(matches!(host.publish(&constant("f", 2)), Err(Error::Sealed(_))));
    host.publish(&constant("new", 3)).unwrap();
    assert_eq!(host.call("new", 0), 3);
}

#[test]
fn a_publication_that_is_dropped_or_fails_changes_nothing() {
    let host = Fixture::new(&constant("f", 1));
    host.call("f", 0);
    let state =
        || (host.pristine_module().unwrap().to_string(), host.stats().code_bytes_live, host.call("f", 0));
    let before = state();
    let newcomers = format!(
        "@v = global i64 5\n{}{}",
        define("g", "%v = load i64, ptr @v; ret i64 %v"),
        forward("f", "g")
    );
    drop(host.prepare(&newcomers).unwrap());
    assert_eq!(state(), before);
    let unsupported = define("h", "call void asm sideeffect \"made_up\", \"\"(); ret i64 0");
    assert!(matches!(host.publish(&(newcomers.clone() + &unsupported)), Err(Error::Unsupported { .. })));
    assert_eq!(state(), before);
    host.publish(&newcomers).unwrap();
    assert_eq!(host.call("f", 0), 5);
}

#[test]
fn a_variable_keeps_its_address_and_its_value() {
    let counter = |first, step| {
        let body = format!(
            "%old = load i64, ptr @n; %new = add i64 %old, {step}; store i64 %new, ptr @n; ret i64 %new"
        );
        format!("@n = global i64 {first}\n{}", define("f", &body))
    };
    let host = Fixture::new(&counter(0, 1));
    let address = host.address("n").unwrap();
    assert_eq!(host.call("f", 0), 1);
    host.publish(&counter(500, 10)).unwrap();
    assert_eq!((host.call("f", 0), host.address("n").unwrap()), (11, address));
}

#[test]
fn a_label_table_goes_with_its_body_and_a_stale_label_faults() {
    let text = |first: i64| {
        let body = format!(
            "%entry = getelementptr ptr, ptr @table, i64 %x; %fresh = load ptr, ptr %entry
             %kept = load ptr, ptr @word; %is_kept = icmp eq i64 %x, 2
             %target = select i1 %is_kept, ptr %kept, ptr %fresh; store ptr %target, ptr @word
             indirectbr ptr %target, [label %a, label %b]; a: ret i64 {first}; b: ret i64 {}",
            first + 1
        );
        let table =
            "@table = constant [3 x ptr] [ptr blockaddress(@f, %a), ptr blockaddress(@f, %b), ptr null]\n";
        define("f", &body) + table
    };
    let host = Fixture::new(&text(10));
    assert_eq!([0, 1].map(|x| host.call("f", x)), [10, 11]);
    host.compile("f", Tier::Optimized).unwrap();
    assert_eq!(host.call("f", 2), 11, "a label is the same in every tier");
    host.publish(&text(20)).unwrap();
    let stale = call(&host.handle("f"), 2);
    assert!(matches!(stale, Err(Error::Fault(fault)) if fault.kind == FaultKind::BadBlockAddress));
    assert_eq!([0, 1].map(|x| host.call("f", x)), [20, 21]);

    let mut working = host.working_module();
    let f = working.check_out_version("f", Version::Current).unwrap();
    working.publish(&[f]).unwrap();
    assert_eq!([0, 1].map(|x| host.call("f", x)), [20, 21]);
}

#[test]
fn native_symbols_may_be_anywhere() {
    extern "C" fn double(x: i64) -> i64 {
        2 * x
    }
    static IN_IMAGE: i64 = 20;
    let on_stack = 1i64;
    let host = Fixture::empty(Config::new());
    host.define_function("double", double as extern "C" fn(_) -> _);
    host.define_symbol("in_image", &IN_IMAGE);
    host.define_symbol("on_stack", &on_stack);
    host.define_symbol("far", (1usize << 46 | 1 << 33) as *const u8);
    let imports = "@in_image = external dso_local global i64\n@on_stack = external dso_local global i64
                   @far = external dso_local global i8\ndeclare dso_local i64 @double(i64)\n";
    let body = "%a = load i64, ptr @in_image; %b = load i64, ptr @on_stack; %sum = add i64 %a, %b
                %y = call i64 @double(i64 %sum); %z = add i64 %y, ptrtoint (ptr @far to i64); ret i64 %z";
    host.load(host.module(&(define("f", body) + imports))).unwrap();
    for tier in [Tier::Baseline, Tier::Optimized] {
        host.compile("f", tier).unwrap();
        assert_eq!(host.call("f", 0), 1 << 46 | 1 << 33 | 42);
    }
}

#[test]
fn any_thread_loads_and_publishes_through_a_shared_host() {
    for _ in 0..20 {
        let (host, start) = (Fixture::empty(Config::new().threads(0)), Barrier::new(4));
        let work = |number| {
            // They all bring the same imports, and the same helper.
            let (own, helper) =
                (format!("f{number}"), constant("helper", 7).replace("define", "define linkonce_odr"));
            let module = host.module(&(constant(&own, number) + &declare("labs")));
            start.wait();
            host.load(module).unwrap();
            assert_eq!(host.call(&own, 0), number);
            host.publish(&(forward(&own, "helper") + &helper)).unwrap();
            assert_eq!(host.call(&own, 0), 7);
        };
        thread::scope(|threads| (0..4).for_each(|number| _ = threads.spawn(move || work(number))));
    }
}

#[test]
fn a_frame_sees_the_redefinition_of_a_nested_inlined_callee_and_repeats_nothing() {
    let (count, inner) = ("atomicrmw add ptr @word, i64 1 monotonic", "%y = call i64 @inner(i64 %x)");
    // Only after an atomic operation must the inner call be checked again.
    for (steps, expected) in [([count, inner], 2), ([inner, count], 1)] {
        let host = Fixture::new(
            &(define("f", &format!("{WAIT}; %y = call i64 @outer(i64 %x); ret i64 %y"))
                + &define("outer", &format!("{}; ret i64 %y", steps.join(";")))
                + &constant("inner", 1)),
        );
        host.compile("f", Tier::Optimized).unwrap();
        let checks = host.listing("f", Tier::Optimized).unwrap().ir.matches("is_current").count();
        assert_eq!(checks, expected);
        assert_eq!(host.while_inside("f", || host.publish(&constant("inner", 2)).unwrap()).unwrap(), 2);
        assert_eq!(host.word.load(SeqCst), 1);
    }
}

#[test]
fn code_that_has_outlived_an_inlined_callee_can_be_worked_on() {
    let host = Fixture::new(&(forward("f", "g") + &constant("g", 1)));
    host.compile("f", Tier::Optimized).unwrap();
    host.publish(&constant("g", 2)).unwrap();
    let mut working = host.working_module();
    let f = working.check_out_version("f", Version::Current).unwrap();
    working.publish_optimized(&[f]).unwrap();
    assert_eq!(host.call("f", 0), 2);
}
