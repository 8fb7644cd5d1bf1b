//! What a name means as natives, modules and units come and go.

use std::sync::atomic::Ordering::SeqCst;

use jit_host::{Config, Error, Tier};

use crate::fixture::*;
use crate::support::every_mode;
use crate::units::load;

extern "C" fn one(_: i64) -> i64 {
    1
}

extern "C" fn two(_: i64) -> i64 {
    2
}

#[test]
fn a_name_that_is_defined_again_has_its_new_meaning_for_later_modules() {
    static CELLS: [i64; 2] = [10, 20];
    let text = define(
        "f",
        "%a = call i64 @native(i64 0); %b = load i64, ptr @cell; %y = add i64 %a, %b; ret i64 %y",
    ) + &declare("native")
        + "@cell = external global i64";
    for (keeps_first, is_bound_late) in [(false, false), (true, false), (false, true), (true, true)] {
        let host = Fixture::new("");
        let give = |function: extern "C" fn(i64) -> i64, cell| {
            host.define_function("native", function);
            host.define_symbol("cell", cell);
        };
        if !is_bound_late {
            give(one, &CELLS[0]);
        }
        let first = load(&host, &text);
        give(one, &CELLS[0]);
        assert_eq!(host.call(first.symbol("f"), 0), 11);
        let first = keeps_first.then_some(first);
        give(two, &CELLS[1]);
        let second = load(&host, &text);
        assert_eq!(host.call(second.symbol("f"), 0), 22);
        if let Some(first) = first {
            host.compile(first.symbol("f"), Tier::Optimized).unwrap();
            assert_eq!(host.call(first.symbol("f"), 0), 11);
            let snapshot = host.pristine_module().unwrap().to_string();
            assert_eq!(snapshot.matches("call i64 @native(").count(), 2, "{snapshot}");
        }
    }
}

#[test]
fn a_module_may_define_what_an_earlier_one_took_from_the_c_library() {
    let caller =
        forward("f", "labs").replace(") {", ") noinline {") + &forward("outer", "f") + &declare("labs");
    for (mode, config) in every_mode() {
        let host = Fixture::with(config, &caller);
        for _ in 0..3 {
            assert_eq!(host.call("outer", -3), 3, "{mode}");
        }
        host.load(host.module(&constant("labs", 7))).unwrap();
        assert_eq!([host.call("outer", -3), host.call("labs", -3)], [7, 7], "{mode}");
    }

    let host = Fixture::new(
        &(define("f", "%y = load i64, ptr @timezone; ret i64 %y") + "@timezone = external global i64"),
    );
    host.call("f", 0);
    host.load(host.module("@timezone = global i64 12345")).unwrap();
    assert_eq!(host.call("f", 0), 12345);

    let host = Fixture::new(&caller);
    host.call("f", 0);
    host.publish(&constant("labs", 8)).unwrap();
    assert_eq!(host.call("f", -3), 8);
}

#[test]
fn a_name_stays_native_once_a_variable_has_its_address() {
    let host = Fixture::new(&("@table = global ptr @labs\n".to_owned() + &declare("labs")));
    let outcome = host.load(host.module(&constant("labs", 7)));
    assert!(
        matches!(&outcome, Err(Error::Refused { reason, .. }) if reason.contains("@table")),
        "{outcome:?}"
    );
}

#[test]
fn an_alias_stands_for_its_target_in_every_request() {
    let host = Fixture::new(&(constant("f", 1) + "@other = alias i64 (i64), ptr @f"));
    host.compile("other", Tier::Optimized).unwrap();
    assert!(host.listing("other", Tier::Optimized).unwrap().ir.contains("@f"));
    host.revert("other").unwrap();
    host.working_module().check_out("other").unwrap();
    host.seal("other").unwrap();
    assert!(matches!(host.publish(&constant("f", 2)), Err(Error::Sealed(_))));
}

#[test]
fn compiling_fails_for_a_callee_that_nothing_could_supply() {
    let text = forward("f", "missing") + &declare("missing");
    for tier in [Tier::Baseline, Tier::Optimized] {
        let host = Fixture::new(&text);
        for outcome in [host.compile("f", tier), host.compile_all(tier)] {
            assert!(
                matches!(&outcome, Err(Error::UndefinedSymbol(name)) if name == "missing"),
                "{outcome:?}"
            );
        }
        host.define_function("missing", one as extern "C" fn(_) -> _);
        host.compile("f", tier).unwrap();
        assert_eq!(host.call("f", 0), 1);
        Fixture::with(Config::new().generator(|_, _| Ok(())), &text).compile("f", tier).unwrap();
    }
}

#[test]
fn a_working_module_keeps_the_imports_and_helpers_that_it_has_declared() {
    let host = Fixture::new(&constant("f", 0));
    let helper = forward("helper", "labs").replace("define", "define internal");
    host.publish(&(forward("f", "helper") + &helper + &declare("labs"))).unwrap();
    let mut working = host.working_module();
    let f = working.check_out("f").unwrap();
    let original = working.body(f).unwrap().clone();
    working
        .define("f", jit_host::ir::Type::I64, &[jit_host::ir::Type::I64], |build, _| {
            build.ret(build.param(0))
        })
        .unwrap();
    working.publish(&[f]).unwrap();
    working.set_body(f, original).unwrap();
    working.publish(&[f]).unwrap();
    assert_eq!((host.call("f", -4), host.word.load(SeqCst)), (4, 0));
    host.publish(&constant("f", 0)).unwrap();
    drop(working);
    assert!(host.pristine_module().unwrap().find("labs").is_err());
}
