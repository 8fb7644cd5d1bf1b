//! When a function's signature may change, and what becomes of the old function.

use jit_host::ir::Type;
use jit_host::{Change, Config, Error, Tier};

use crate::fixture::*;
use crate::units::{is_unloaded, load};

const WIDE: &str = "define i64 @g(i64 %x, i64 %y) { ret i64 %y }\n";

fn wide_group() -> String {
    define("f", "%y = call i64 @g(i64 0, i64 2); ret i64 %y") + WIDE
}

#[track_caller]
fn assert_refused(host: &Fixture, text: &str, why: &str) {
    let outcome = host.publish(text);
    assert!(matches!(&outcome, Err(Error::Refused { reason, .. }) if reason.contains(why)), "{outcome:?}");
}

#[test]
fn every_caller_must_be_in_the_group() {
    let host = Fixture::new(&(forward("f", "g") + &constant("g", 1)));
    let old = host.handle("g");
    assert_refused(&host, WIDE, "@f is not in the group");
    host.publish(&wide_group()).unwrap();
    assert_eq!(host.call("f", 0), 2);
    assert!(matches!(call(&old, 0), Err(Error::Unloaded)));
}

#[test]
fn a_parameter_that_moves_to_another_register_changes_the_signature() {
    let callee = |attribute: &str| format!("define i64 @g(ptr {attribute} %p) {{ ret i64 1 }}\n");
    let host = Fixture::new(&(define("f", "%y = call i64 @g(ptr null); ret i64 %y") + &callee("")));
    for attribute in ["nest", "swiftself", "swifterror"] {
        assert_refused(&host, &callee(attribute), "@f is not in the group");
    }
}

#[test]
fn a_helper_need_not_be_if_only_the_group_has_led_to_it() {
    let helper = forward("helper", "g").replace("define", "define internal");
    let waiting = define("f", &format!("{WAIT}; %y = call i64 @helper(i64 0); ret i64 %y"));
    let host = Fixture::new(&constant("g", 1));
    host.publish(&(waiting + &forward("other", "helper") + &helper + &declare("g"))).unwrap();
    assert_refused(&host, &wide_group(), "@helper is not in the group");
    let result = host.while_inside("f", || {
        host.publish(&(wide_group() + &constant("other", 0))).unwrap();
        host.reclaim();
    });
    assert_eq!((result.unwrap(), host.call("f", 0)), (1, 2));
}

#[test]
fn nor_need_a_function_that_a_reloaded_module_no_longer_has() {
    let weaker =
        forward("f", "g") + &define("g", "%y = call i64 @labs(i64 2); ret i64 %y") + &declare("labs");
    for (next, old_result) in [(wide_group(), 1), (weaker, 2)] {
        let first = define("f", &format!("{WAIT}; %y = call i64 @outer(i64 0); ret i64 %y"))
            + &forward("outer", "inner")
            + &forward("inner", "g").replace("define", "define internal")
            + &constant("bystander", 5)
            + "define i64 @g(i64 %x) nounwind { ret i64 1 }";
        let host = Fixture::empty(Config::new().threads(0));
        let unit = host.load(host.module(&first)).unwrap();
        let (outer, user) =
            (host.handle("outer"), load(&host, &(forward("user", "outer") + &declare("outer"))));
        assert!(matches!(host.reload(unit, host.module(&next)), Err(Error::Refused { .. })));
        drop(user);
        let result = host.while_inside("f", || {
            host.reload(unit, host.module(&next)).unwrap();
            host.reclaim();
        });
        assert_eq!((result.unwrap(), host.call("f", 0), host.call("bystander", 0)), (old_result, 2, 5));
        assert!(is_unloaded(&outer));
    }
}

#[test]
fn a_promise_to_callers_is_part_of_it() {
    let host = Fixture::new(&(forward("f", "g") + "define i64 @g(i64 %x) memory(none) { ret i64 1 }"));
    assert_refused(&host, &define("g", "%y = load i64, ptr @word; ret i64 %y"), "@f is not in the group");
}

#[test]
fn nobody_may_hold_the_address() {
    let keeper = define("keep", "store ptr @g, ptr @word; ret i64 0");
    let host = Fixture::new(&(constant("g", 1) + &keeper));
    assert_refused(&host, WIDE, "@keep takes its address");
    host.call("keep", 0);
    host.publish(&constant("keep", 0)).unwrap();
    assert_refused(&host, WIDE, "its address has been taken");

    let host = Fixture::new(&constant("g", 1));
    drop(host.load_unit(host.module(&(keeper + &declare("g")))).unwrap());
    assert_refused(&host, WIDE, "its address has been taken");

    let host = Fixture::new(&constant("g", 1));
    host.address("g").unwrap();
    assert_refused(&host, WIDE, "its address has been taken");
}

#[test]
fn old_frames_go_on_calling_the_old_function() {
    let host = Fixture::new(
        &(define("f", &format!("{WAIT}; %y = call i64 @g(i64 0); ret i64 %y")) + &constant("g", 1)),
    );
    let result = host.while_inside("f", || {
        host.publish(&wide_group()).unwrap();
        assert_eq!((host.call("f", 0), host.freed()), (2, 0));
    });
    assert_eq!(result.unwrap(), 1);
    host.frees_beyond(0);
}

#[test]
fn so_do_frames_that_had_inlined_an_old_caller() {
    let caller = define("f", &format!("{WAIT}; %y = call i64 @g(i64 0); ret i64 %y"));
    let callee = "define i64 @g(i64 %x) noinline { ret i64 1 }";
    let host = Fixture::new(&(forward("outer", "f") + &caller + callee));
    // It has no baseline code to go back to.
    host.compile("outer", Tier::Optimized).unwrap();
    let result = host.while_inside("outer", || {
        host.publish(&wide_group()).unwrap();
        host.reclaim();
    });
    assert_eq!((result.unwrap(), host.call("outer", 0)), (1, 2));
}

#[test]
fn code_for_a_former_signature_is_refused() {
    let host = Fixture::new(&(forward("f", "g") + &constant("g", 1)));
    let late = forward("h", "g") + &declare("g");
    let prepared = host.prepare(&late).unwrap();
    host.publish(&wide_group()).unwrap();
    assert!(matches!(prepared.commit(), Err(Error::Stale(name)) if name == "g"));
    assert!(matches!(host.publish(&late), Err(Error::Signature { function, .. }) if function == "g"));
}

#[test]
fn a_definition_must_fit_the_declaration_that_callers_have() {
    let host = Fixture::new(&(forward("f", "g") + &declare("g")));
    assert_refused(&host, WIDE, "@f is not in the group");
    host.publish(&constant("g", 1)).unwrap();
    assert_eq!(host.call("f", 0), 1);
}

#[test]
fn a_late_commit_must_keep_the_promises_that_were_made_meanwhile() {
    let host = Fixture::new(&constant("g", 1));
    let reading = host.prepare(&define("g", "%y = load i64, ptr @word; ret i64 %y")).unwrap();
    let pure = "define i64 @g(i64 %x) memory(none) { ret i64 3 }";
    let also_pure = host.prepare(pure).unwrap();
    host.publish(&pure.replace('3', "2")).unwrap();
    assert!(matches!(reading.commit(), Err(Error::Stale(_))));
    also_pure.commit().unwrap();
    assert_eq!(host.call("g", 0), 3);
}

#[test]
fn a_callee_that_changed_since_its_caller_was_checked_out_is_not_inlined() {
    let callees = [
        wide_group(),
        define("f", "%y = call i64 @g(); ret i64 %y") + "define i64 @g() { ret i64 2 }",
        define("f", "call void @g(i64 0); ret i64 2") + "define void @g(i64 %x) { ret void }",
        define("f", "%y = call i64 @g(ptr null); ret i64 2")
            + "define i64 @g(ptr %x) { %y = ptrtoint ptr %x to i64 \n ret i64 %y }",
    ];
    for group in callees {
        let host = Fixture::new(&(forward("f", "g") + &constant("g", 1)));
        let mut working = host.working_module();
        let f = working.check_out("f").unwrap();
        host.publish(&group).unwrap();
        working.optimize(f).unwrap();
        assert!(matches!(working.publish_optimized(&[f]), Err(Error::Stale(_))), "{group}");
        assert_eq!(host.call("f", 0), 2);
    }
}

#[test]
fn nor_is_one_that_was_fetched_before_it_changed() {
    let host = Fixture::new(&wide_group());
    let mut working = host.working_module();
    let f = working.check_out("f").unwrap();
    working.optimize(f).unwrap();
    host.publish(&(forward("f", "g") + &constant("g", 1))).unwrap();
    working.check_out("g").and_then(|_| working.check_out("f")).unwrap();
    working.optimize(f).unwrap();
    assert!(matches!(working.publish_optimized(&[f]), Err(Error::Stale(_))));
}

#[test]
fn a_promise_that_is_withdrawn_after_prepare_makes_the_commit_stale() {
    let pure = "define i64 @g(i64 %x) noinline nounwind willreturn memory(none) { ret i64 1 }";
    let host = Fixture::new(&(constant("f", 0) + pure));
    let mut working = host.working_module();
    let f = working.try_define("f", Type::I64, &[Type::I64], |build, working| {
        working.call(build, "g", &[build.param(0)])?;
        build.ret(build.param(0));
        Ok::<_, Error>(())
    });
    let f = f.unwrap();
    // This removes the call, so the new code no longer mentions what it rests on.
    working.optimize(f).unwrap();
    let prepared = working.prepare(Change::Redefinition, &[f]).unwrap();
    host.publish(&define("g", "store i64 5, ptr @word; ret i64 1")).unwrap();
    assert!(matches!(prepared.commit(), Err(Error::Stale(name)) if name == "g"));
}

#[test]
fn work_that_rests_on_an_outdated_promise_is_stale() {
    let caller = define("f", "call i64 @g(i64 0); %y = load i64, ptr @word; ret i64 %y");
    let pure = "define i64 @g(i64 %x) noinline nounwind willreturn memory(none) { ret i64 1 }";
    let host = Fixture::new(&(caller.clone() + pure));
    let mut working = host.working_module();
    working.import("g").unwrap();
    host.publish(&(caller + &define("g", "store i64 5, ptr @word; ret i64 1"))).unwrap();
    let mut attempt = || {
        let f = working.check_out("f")?;
        working.optimize(f)?;
        working.publish_optimized(&[f])
    };
    assert!(matches!(attempt(), Err(Error::Stale(name)) if name == "g"));
    attempt().unwrap();
    assert_eq!(host.call("f", 0), 5);
}
