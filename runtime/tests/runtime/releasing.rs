//! Letting go of code that would stay, hearing that it is freed, and units that are sealed.

use std::sync::{Arc, Mutex};

use jit_host::{Config, Error, Event, Tier};

use crate::fixture::*;
use crate::units::load;

/// `@make` returns the address of a function that returns the number.
pub fn maker(number: i64) -> String {
    define("make", "ret i64 ptrtoint (ptr @lambda to i64)")
        + &constant("lambda", number).replace("define", "define internal")
}

pub fn apply(closure: i64) -> i64 {
    // SAFETY: all the tests' functions have this type.
    unsafe { std::mem::transmute::<i64, extern "C" fn(i64) -> i64>(closure)(0) }
}

/// A host, and the functions that it has said to be gone, with their addresses.
struct Observed(Fixture, Arc<Mutex<Vec<(String, usize)>>>);

impl Observed {
    fn new(config: Config) -> Self {
        let gone = Arc::new(Mutex::new(Vec::new()));
        let heard = Arc::clone(&gone);
        let config = config.threads(0).observer(move |event| {
            if let Event::Freed { function, address: Some(address) } = event {
                heard.lock().unwrap().push((function.to_string(), *address));
            }
        });
        Self(Fixture::with(config, &constant("permanent", 0)), gone)
    }

    fn gone(&self) -> Vec<(String, usize)> {
        self.0.reclaim();
        self.1.lock().unwrap().clone()
    }
}

#[test]
fn a_closure_outlives_its_maker_until_it_is_released() {
    let observed = Observed::new(Config::new());
    let host = &observed.0;
    host.publish(&maker(1)).unwrap();
    // Hidden from the census, which would find it on this stack.
    let first = Box::new(host.call("make", 0));
    host.publish(&maker(2)).unwrap();
    assert_eq!((observed.gone(), apply(*first)), (vec![], 1));
    host.release_address(*first as *const u8).unwrap();
    until(|| observed.gone() == [("lambda".into(), *first as usize)]);
    assert!(matches!(host.release_address(*first as *const u8), Err(Error::UndefinedSymbol(_))));
    assert_eq!(apply(host.call("make", 0)), 2);
}

#[test]
fn what_is_released_stays_while_ir_refers_to_it() {
    let host = Fixture::new(&(forward("f", "g") + &forward("g", "h") + &forward("h", "g")));
    let g = host.handle("g");
    host.release("g").unwrap();
    host.release("h").unwrap();
    host.release("h").unwrap();
    host.compile("f", Tier::Optimized).unwrap();
    assert!(host.dynamic_function("h").is_ok());
    host.publish(&constant("f", 0)).unwrap();
    assert!(matches!(call(&g, 0), Err(Error::Unloaded)) && host.dynamic_function("h").is_err());
    host.publish(&constant("g", 5)).unwrap();
    assert_eq!(host.call("g", 0), 5);
}

#[test]
fn publishing_or_asking_for_its_address_undoes_a_release() {
    let undoings: [fn(&Fixture); 3] = [
        |host| host.publish(&constant("g", 1)).unwrap(),
        |host| _ = host.address("g").unwrap(),
        |host| host.publish(&(define("f", "ret i64 ptrtoint (ptr @g to i64)") + &declare("g"))).unwrap(),
    ];
    for undo in undoings {
        let host = Fixture::new(&(forward("f", "g") + &constant("g", 1)));
        host.release("g").unwrap();
        undo(&host);
        host.publish(&constant("f", 0)).unwrap();
        assert_eq!(host.call("g", 0), 1);
    }
}

#[test]
fn a_call_under_way_finishes_in_what_is_released() {
    let observed = Observed::new(Config::new());
    let host = &observed.0;
    host.publish(&define("slow", &format!("{WAIT}; ret i64 7"))).unwrap();
    let result = host.while_inside("slow", || {
        host.release("slow").unwrap();
        assert_eq!(observed.gone(), []);
    });
    assert_eq!(result.unwrap(), 7);
    until(|| observed.gone().len() == 1);
}

#[test]
fn work_that_counted_on_it_is_stale() {
    let host = Fixture::new(&constant("g", 1));
    let prepared = host.prepare(&(forward("f", "g") + &declare("g"))).unwrap();
    host.release("g").unwrap();
    assert!(matches!(prepared.commit(), Err(Error::Stale(_))));
}

#[test]
fn members_of_a_unit_and_variables_can_be_released() {
    let host = Fixture::new("@cell = global i64 1");
    host.release("cell").unwrap();
    assert!(host.address("cell").is_err());
    let unit = load(&host, &(forward("f", "g") + &constant("g", 3) + &constant("spare", 4)));
    host.release(unit.symbol("g")).unwrap();
    host.release(unit.symbol("spare")).unwrap();
    assert!(unit.address("spare").is_err());
    assert_eq!(host.call(unit.symbol("f"), 0), 3);
    drop(unit);
    until(|| (host.freed(), host.stats().code_bytes_live).1 == 0);
}

#[test]
fn what_cannot_be_released_is_refused() {
    let hook = "define void @end() { ret void }
        @llvm.global_dtors = appending global [1 x {i32, ptr, ptr}] [{i32, ptr, ptr} {i32 1, ptr @end, ptr null}]";
    let sealed = Fixture::with(Config::new().sealed(true), &constant("f", 0));
    let host = Fixture::new(hook);
    for (outcome, reason) in [
        (host.release("end"), "destructor"),
        (host.release("wait"), "only a definition"),
        (host.release("nothing"), "no symbol"),
        (sealed.release("f"), "whole units"),
    ] {
        assert!(outcome.as_ref().unwrap_err().to_string().contains(reason), "{outcome:?}");
    }
}

#[test]
fn a_sealed_unit_is_inlined_without_checks_and_can_be_unloaded() {
    let observed = Observed::new(Config::new());
    let host = &observed.0;
    let unit = load(
        host,
        &(define("f", &format!("{WAIT}; %y = call i64 @g(i64 0); ret i64 %y")) + &constant("g", 3)),
    );
    unit.seal().unwrap();
    unit.compile_all(Tier::Optimized).unwrap();
    assert_eq!(host.stats().optimizations, 2);
    assert!(!host.listing(unit.symbol("f"), Tier::Optimized).unwrap().ir.contains("@g"));
    let mut working = host.working_module();
    let g = working.check_out(unit.symbol("g")).unwrap();
    assert!(matches!(working.publish(&[g]), Err(Error::Sealed(_))));
    assert_eq!(apply(unit.address("f").unwrap() as i64), 3);
    drop((working, unit));
    until(|| observed.gone().len() == 2);
}

#[test]
fn a_sealed_host_frees_a_unit_once_no_call_can_be_in_it() {
    let text = define("f", &format!("{WAIT}; %y = call i64 @g(i64 0); ret i64 %y")) + &constant("g", 3);
    for (is_by_handle, tier) in
        [true, false].into_iter().flat_map(|way| [(way, Tier::Baseline), (way, Tier::Optimized)])
    {
        let observed = Observed::new(Config::new().sealed(true));
        let (host, unit) = (&observed.0, load(&observed.0, &text));
        host.compile(unit.symbol("f"), tier).unwrap();
        let (handle, address) =
            (is_by_handle.then(|| host.handle(unit.symbol("f"))), unit.address("f").unwrap() as i64);
        let slow = move || handle.map_or_else(|| apply(address), |handle| call(&handle, 0).unwrap());
        let (result, ()) = host.door.while_held(slow, || {
            host.revert(unit.symbol("f")).unwrap();
            host.reclaim();
            drop(unit);
            assert_eq!((observed.gone(), host.freed()), (vec![], 0));
        });
        assert_eq!(result, 3);
        until(|| observed.gone().len() == 2);
    }
}

#[test]
fn a_sealed_host_keeps_the_former_code_of_its_own_functions() {
    let host =
        Fixture::with(Config::new().threads(0).sealed(true), &define("f", &format!("{WAIT}; ret i64 3")));
    let _unit = load(&host, &constant("g", 0));
    host.compile("f", Tier::Optimized).unwrap();
    let result = host.while_inside("f", || {
        host.revert("f").unwrap();
        assert_eq!(host.freed(), 0);
    });
    assert_eq!(result.unwrap(), 3);
}

#[test]
fn a_native_function_that_is_declared_brief_is_called_as_in_a_sealed_host() {
    let calls_in = |config: Config, promises: &str| {
        let host =
            Fixture::with(config, &format!("{} declare i64 @labs(i64) {promises}", forward("f", "labs")));
        assert_eq!(host.call("f", -3), 3);
        host.listing("f", Tier::Optimized).unwrap().cranelift_ir.unwrap().matches("call").count()
    };
    let sealed = calls_in(Config::new().sealed(true), "");
    assert_eq!(calls_in(Config::new(), "nocallback nosync willreturn"), sealed);
    assert!(calls_in(Config::new(), "nocallback willreturn") > sealed);
}
