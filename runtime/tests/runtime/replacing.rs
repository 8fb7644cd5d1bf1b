//! What a redefinition or a reload must not lose, and what a commit must not do.

use std::sync::atomic::Ordering::SeqCst;

use jit_host::ir::Module;
use jit_host::{Config, Error, Tier};

use crate::fixture::*;
use crate::hooks::{construct, constructed, counting, list};
use crate::process::fork;
use crate::units::{connect, is_unloaded, load};

#[test]
fn a_new_constructor_is_refused_by_name() {
    let host = Fixture::empty(Config::new());
    let unit = host.load(host.module(&constant("f", 1))).unwrap();
    for kind in ["ctors", "dtors"] {
        let next = || host.module(&(constant("f", 2) + &counting("hook") + &list(kind, &["hook"])));
        for outcome in [host.reload(unit, next()).map(drop), host.redefine(next())] {
            assert!(
                matches!(&outcome, Err(Error::Refused { symbol, .. }) if symbol == "hook"),
                "{outcome:?}"
            );
        }
    }
    assert_eq!(host.call("f", 0), 1);
}

#[test]
fn so_is_a_new_variable_that_an_old_constructor_would_set_up() {
    let text = |variable: &str, addend: i64| {
        let start = define("start", &format!("store i64 5, ptr @{variable}; ret i64 0"));
        format!("@{variable} = global i64 0\n")
            + &start.replace("define", "define internal").replace(") {", ") section \".text.startup\" {")
            + &forward("all", "start").replace("define", "define internal")
            + &define("f", &format!("%v = load i64, ptr @{variable}; %y = add i64 %v, {addend}; ret i64 %y"))
            + &list("ctors", &["all"])
    };
    let host = Fixture::empty(Config::new());
    let unit = host.load(host.module(&text("old", 0))).unwrap();
    construct(&host).unwrap();
    host.reload(unit, host.module(&text("old", 1))).unwrap();
    host.publish(&text("old", 2)).unwrap();
    for outcome in [host.reload(unit, host.module(&text("new", 3))).map(drop), host.publish(&text("new", 3))]
    {
        assert!(matches!(&outcome, Err(Error::Refused { symbol, .. }) if symbol == "new"), "{outcome:?}");
    }
    assert_eq!(host.call("f", 0), 7);
}

#[test]
fn a_running_call_reaches_a_function_that_has_given_up_a_promise() {
    for promise in ["nounwind", "memory(none)"] {
        let text = |attributes: &str, body: &str| {
            define("main", &format!("{WAIT}; %y = call i64 @step(i64 0) {attributes}; ret i64 %y"))
                + &define("step", body).replace(") {", &format!(") {attributes} {{"))
                + "@table = global ptr @step\n"
                + &declare("labs")
        };
        let host = Fixture::empty(Config::new());
        let unit = host.load(host.module(&text(promise, "ret i64 1"))).unwrap();
        let (step, next) = (host.handle("step"), text("", "%y = call i64 @labs(i64 -2); ret i64 %y"));
        let result = host.while_inside("main", || _ = host.reload(unit, host.module(&next)).unwrap());
        assert_eq!((result.unwrap(), call(&step, 0).unwrap()), (2, 2), "{promise}");
    }
}

#[test]
fn a_reload_publishes_a_function_whose_attributes_alone_have_changed() {
    let text = |attribute: &str| {
        format!(
            "define i64 @both(ptr {attribute} %a, ptr %b) {{
               store i64 1, ptr %a
               store i64 2, ptr %b
               %y = load i64, ptr %a
               ret i64 %y
             }}"
        ) + &define("f", "%p = inttoptr i64 %x to ptr; %y = call i64 @both(ptr %p, ptr @word); ret i64 %y")
            + &define("place", "ret i64 ptrtoint (ptr @word to i64)")
    };
    let host = Fixture::empty(Config::new());
    let unit = host.load(host.module(&text("noalias"))).unwrap();
    host.compile("both", Tier::Optimized).unwrap();
    assert_eq!(host.reload(unit, host.module(&text(""))).unwrap(), ["both"]);
    assert_eq!(host.call("f", host.call("place", 0)), 2);
}

#[test]
fn a_function_stops_being_a_leaf_only_with_its_callers() {
    let leaf = constant("g", 1).replace(") {", r#") "gc-leaf-function" {"#);
    let host = Fixture::new(&(forward("f", "g") + &leaf));
    assert!(matches!(host.publish(&constant("g", 2)), Err(Error::Refused { .. })));
    host.publish(&(forward("f", "g") + &constant("g", 2))).unwrap();
    assert_eq!(host.call("f", 0), 2);
}

#[test]
fn a_snapshot_that_is_loaded_again_follows_what_it_had_inlined() {
    let first = Fixture::new(&(forward("f", "g") + &constant("g", 1)));
    first.compile("f", Tier::Optimized).unwrap();
    let mut text = first.current_module().unwrap().to_string();
    for version in 2..4 {
        let host = Fixture::empty(Config::new());
        host.load(Module::parse(host.types(), &text).unwrap()).unwrap();
        assert_eq!(host.call("f", 0), version - 1);
        assert_eq!(host.pristine_module().unwrap().defined_functions().count(), 2, "no copy stays");
        host.publish(&constant("g", version)).unwrap();
        assert_eq!(host.call("f", 0), version);
        host.compile("f", Tier::Optimized).unwrap();
        text = host.current_module().unwrap().to_string();
    }
}

#[test]
fn a_commit_that_ends_a_units_last_use_neither_compiles_nor_runs_its_code() {
    let host = Fixture::new(&constant("f", 0));
    let (plain, destructed) = (
        load(&host, &constant("g", 1)),
        constructed(&host, &(counting("count") + &list("dtors", &["count"]))),
    );
    let [g, count] = [plain.symbol("g"), destructed.symbol("count")].map(|name| host.handle(name));
    connect(&host, "f", plain.symbol("g"));
    host.publish(&constant("other", 0)).unwrap();
    connect(&host, "other", destructed.symbol("count"));
    drop((plain, destructed));
    let prepared = host.prepare(&(constant("f", 0) + &constant("other", 0))).unwrap();
    let compiled = host.stats().functions_compiled;
    prepared.commit().unwrap();
    assert_eq!((host.stats().functions_compiled, host.word.load(SeqCst)), (compiled, 0));
    drop(load(&host, ""));
    assert!(is_unloaded(&g) && is_unloaded(&count) && host.word.load(SeqCst) == 1);
}

#[test]
fn a_call_under_way_compiles_what_it_needs_of_a_unit_that_a_commit_has_removed() {
    let host = Fixture::new(&constant("f", 0));
    let text =
        define("g", &format!("{WAIT}; %y = call i64 @later(i64 -5); ret i64 %y")) + &forward("later", "labs");
    let unit = load(&host, &(text + &declare("labs")));
    connect(&host, "f", unit.symbol("g"));
    drop(unit);
    let prepared = host.prepare(&constant("f", 0)).unwrap();
    let result = host.while_inside("f", || {
        let compiled = host.stats().functions_compiled;
        prepared.commit().unwrap();
        assert_eq!((host.stats().functions_compiled, host.freed() > 0), (compiled, false));
        // Others take over the ids that it had.
        host.load(host.module(&(constant("a", 1) + &constant("b", 2) + &constant("c", 3)))).unwrap();
    });
    assert_eq!(result.unwrap(), 5);
}

#[test]
fn a_fork_waits_for_no_callback() {
    isolated(|| {
        let door: &Door = Box::leak(Box::default());
        let resolve = move |_: &str| {
            wait(door);
            None
        };
        let config = Config::new().threads(0).resolver(resolve).observer(move |_| wait(door));
        let host = Fixture::with(config, &constant("f", 1));
        let rewriting = || {
            let mut working = host.working_module();
            let f = working.check_out("f").unwrap();
            let rewrite = |_: &mut _, _: &mut _| {
                wait(door);
                Ok(())
            };
            working.optimize_with(f, rewrite).unwrap();
        };
        let resolving = || drop(load(&host, &(forward("g", "unknown") + &declare("unknown"))));
        let observing = || host.publish(&constant("h", 1)).unwrap();
        for slow in [&rewriting as &(dyn Fn() + Sync), &resolving, &observing] {
            door.while_held(slow, || fork(|| assert_eq!(host.call("f", 0), 1), || ()));
        }
    });
}

#[test]
fn a_reload_costs_the_same_however_big_the_program_is() {
    let cost = |functions| {
        let program: String = (0..functions).map(|number| forward(&format!("f{number}"), "f0")).collect();
        let host = Fixture::new(&program);
        let unit = host.load(host.module(&constant("small", 0))).unwrap();
        let round = |version| _ = host.reload(unit, host.module(&constant("small", version))).unwrap();
        round(1);
        allocated_by(|| round(2))
    };
    let (small, large) = (cost(10), cost(5000));
    assert!(large <= small + small / 10, "{small} bytes against {large}");
}
