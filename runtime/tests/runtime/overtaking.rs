//! A call that another thread overtakes between two of its steps still does what it promises.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use jit_host::ir::Type;
use jit_host::{Config, Error, Tier, Version};

use crate::fixture::*;
use crate::units::load;

const PAUSE: &str = "@stall = external global i8 \n";

/// Looking `@stall` up holds the first thread that does so while the door is shut. Until then, it is undefined.
fn pausing() -> (Config, &'static Door) {
    let door: &Door = Box::leak(Box::default());
    let resolve = move |name: &str| {
        let is_due = name == "stall" && (door.is_shut.load(SeqCst) || door.has_visitor.load(SeqCst));
        (is_due && !door.has_visitor.load(SeqCst)).then(|| wait(door));
        is_due.then_some(std::ptr::from_ref(door).addr())
    };
    (Config::new().threads(0).builtin_optimizer(false).resolver(resolve), door)
}

fn pausing_constant(name: &str, value: i64) -> String {
    define(name, &format!("load volatile i8, ptr @stall; ret i64 {value}")) + PAUSE
}

#[test]
fn a_reload_leaves_no_mixture_with_another() {
    let helper = |value| constant("helper", value).replace("define", "define internal");
    let (same, using_helper) = (constant("g", 0), forward("g", "helper"));
    for (own, others, expected) in
        [(same, constant("g", 2), 0), (helper(1) + &using_helper, helper(2) + &using_helper, 1)]
    {
        let (config, door) = pausing();
        let host = Fixture::empty(config);
        let unit = host.load(host.module(&(constant("f", 0) + &constant("g", 0)))).unwrap();
        let reload = |text: String| host.reload(unit, host.module(&text)).unwrap();
        door.while_held(|| reload(pausing_constant("f", 1) + &own), || reload(constant("f", 0) + &others));
        assert_eq!([host.call("f", 0), host.call("g", 0)], [1, expected]);
    }
}

#[test]
fn a_reload_does_not_take_anothers_new_constant_for_its_own() {
    let (config, door) = pausing();
    let host = Fixture::empty(config);
    let unit = host.load(host.module(&constant("f", 0))).unwrap();
    let reload = |value, rest: &str| {
        let text = format!("@k = internal constant i64 {value}\n")
            + &define("f", "%k = load i64, ptr @k; ret i64 %k");
        host.reload(unit, host.module(&(text + rest)))
    };
    let (first, second) = door.while_held(|| reload(1, &pausing_constant("g", 0)), || reload(2, ""));
    assert!(matches!((first, second), (Err(Error::Refused { symbol, .. }), Ok(_)) if symbol == "k"));
}

#[test]
fn a_reload_leaves_alone_an_equal_function_that_is_sealed_meanwhile() {
    let (config, door) = pausing();
    let host = Fixture::empty(config);
    let unit = host.load(host.module(&(constant("f", 0) + &constant("g", 0)))).unwrap();
    let reload = || host.reload(unit, host.module(&(pausing_constant("f", 1) + &constant("g", 0)))).unwrap();
    let (changed, _) =
        door.while_held(reload, || host.publish(&constant("g", 0)).and(host.seal("g")).unwrap());
    assert_eq!(changed, ["f"]);
}

#[test]
fn a_reload_ends_although_a_function_that_it_leaves_alone_keeps_changing() {
    let host = Fixture::empty(Config::new());
    let text =
        |value| (0..200).map(|at| constant(&format!("f{at}"), value)).collect::<String>() + &constant("g", 0);
    let unit = host.load(host.module(&text(0))).unwrap();
    std::thread::scope(|threads| {
        let reloading = threads.spawn(|| host.reload(unit, host.module(&text(1))).unwrap());
        while !reloading.is_finished() {
            host.publish(&constant("g", 0)).unwrap();
        }
        assert_eq!(reloading.join().unwrap().len(), 200);
    });
}

#[test]
fn two_loads_of_one_text_are_two_units() {
    let (config, door) = pausing();
    let host = Fixture::with(config, &constant("f", 0));
    let load =
        || host.load(host.module(&pausing_constant("own", 1).replace("define", "define internal"))).unwrap();
    let (first, second) = door.while_held(load, load);
    assert_ne!(first, second);
}

#[test]
fn a_generator_does_not_overwrite_a_definition() {
    let door: &Door = Box::leak(Box::default());
    let config = Config::new().generator(move |working, name| {
        wait(door);
        let mut publish = || {
            let function =
                working.define(name, Type::I64, &[Type::I64], |build, _| build.ret(build.param(0)))?;
            working.publish(&[function]).inspect_err(|_| working.clear())
        };
        publish().or_else(|_| publish())
    });
    let host = Fixture::with(config, &(forward("f", "g") + &declare("g")));
    let (first, ()) = door.while_held(|| host.call("f", 0), || host.publish(&constant("g", 2)).unwrap());
    assert_eq!([first, host.call("g", 0)], [2, 2]);
}

#[test]
fn a_generator_may_go_on_working_on_its_own_definition() {
    let done: &AtomicBool = Box::leak(Box::default());
    let config = Config::new().generator(move |working, name| {
        let function = working.define(name, Type::I64, &[Type::I64], |build, _| build.ret(build.param(0)))?;
        working.publish(&[function])?;
        working.publish(&[function])?;
        let caller = working.check_out("f")?;
        working.publish_optimized(&[caller]).map(|()| done.store(true, SeqCst))
    });
    let host = Fixture::with(config, &(forward("f", "g") + &declare("g")));
    assert_eq!((host.call("f", 3), done.load(SeqCst)), (3, true));
}

#[test]
fn compiling_everything_passes_over_a_unit_that_has_gone() {
    let (config, door) = pausing();
    let host = Fixture::with(config, &pausing_constant("f", 1));
    let unit = load(&host, &constant("g", 1));
    let replace_unit = || {
        drop(unit);
        load(&host, "@v = global i64 0")
    };
    door.while_held(|| host.compile_all(Tier::Baseline).unwrap(), replace_unit);
}

#[test]
fn a_revert_does_not_hit_the_successor_of_its_function() {
    let (config, door) = pausing();
    let host = Fixture::with(config, PAUSE);
    let unit = load(&host, &pausing_constant("g", 1));
    let (name, current) = (unit.symbol("g"), || {
        let mut working = host.working_module();
        working.check_out_version("other", Version::Current).unwrap();
        working.to_string()
    });
    let replace_unit = || {
        drop(unit);
        host.publish(&define("other", "%y = add i64 20, 22; ret i64 %y")).unwrap();
        host.compile("other", Tier::Optimized).unwrap();
    };
    let (reverted, ()) = door.while_held(|| host.revert(name), replace_unit);
    assert!(matches!(reverted, Err(Error::Ir(jit_host::ir::Error::NoSuchSymbol(_)))), "{reverted:?}");
    assert!(current().contains("ret i64 42"));
}

#[test]
fn a_prepared_publication_is_stale_once_another_has_added_one_of_its_names() {
    let host = Fixture::new(&(constant("f", 0) + &constant("g", 0)));
    let [f, g] = ["f", "g"].map(|name| forward(name, "labs") + &declare("labs"));
    let prepared = host.prepare(&g).unwrap();
    host.publish(&f).unwrap();
    assert!(matches!(prepared.commit(), Err(Error::Stale(name)) if name == "labs"));
    host.prepare(&g).unwrap().commit().unwrap();
    assert_eq!(host.call("g", -3), 3);
}
