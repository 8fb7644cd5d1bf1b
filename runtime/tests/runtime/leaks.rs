//! Memory stays flat, whatever comes and goes.

use std::ops::Range;

use jit_host::ir::Type;
use jit_host::{Config, Tier};

use crate::fixture::*;
use crate::units::load;

/// Checks that many more rounds need no more memory than the first ones. `JIT_HOST_ROUNDS` says how many.
#[track_caller]
pub fn assert_flat(mut round: impl FnMut(i64), settle: impl Fn()) {
    // Each core has caches of its own, which a thread would begin to fill whenever it first moved there.
    let cores = core_affinity::get_core_ids().unwrap();
    assert!(core_affinity::set_for_current(cores[std::process::id() as usize % cores.len()]));
    let rounds = std::env::var("JIT_HOST_ROUNDS").map_or(2400, |rounds| rounds.parse().unwrap());
    let mut usage_after = |numbers: Range<i64>| {
        for number in numbers {
            round(number);
        }
        settle();
        (heap_in_use(), mapping_count())
    };
    let (before, after) = (usage_after(0..600), usage_after(600..rounds));
    assert!(after.0 - before.0 < 14_400 && after.1 <= before.1, "from {before:?} to {after:?}");
}

/// Loads, calls and drops a unit whose `@f` returns the number that its text was made of.
#[track_caller]
fn assert_units_flat(config: Config, text: impl Fn(i64) -> String) {
    let host = Fixture::with(config.threads(0), &constant("permanent", 0));
    let round = |number| {
        let unit = load(&host, &text(number));
        if number % 16 == 0 {
            host.compile(unit.symbol("f"), Tier::Optimized).unwrap();
        }
        assert_eq!(host.call(unit.symbol("f"), number), number);
    };
    let settle = || {
        host.reclaim();
        // The context forgets the types that have gone only as it makes others.
        for length in 0..500 {
            host.module(&format!("@v = external global [{length} x i16]"));
        }
    };
    assert_flat(round, settle);
}

#[test]
fn units_with_imports_of_their_own() {
    extern "C" fn identity(x: i64) -> i64 {
        x
    }
    isolated(|| {
        let config = Config::new()
            .resolver(|name| name.starts_with("native").then_some(identity as *const () as usize));
        assert_units_flat(config, |number| {
            let (native, missing) = (format!("native{number}"), format!("missing{number}"));
            forward("f", &native) + &forward("never", &missing) + &declare(&native) + &declare(&missing)
        });
    });
}

#[test]
fn units_of_a_sealed_host() {
    isolated(|| {
        assert_units_flat(Config::new().sealed(true), |number| {
            let missing = format!("missing{number}");
            forward("f", "g") + &constant("g", number) + &forward("never", &missing) + &declare(&missing)
        });
    });
}

#[test]
fn closures_that_are_released() {
    isolated(|| {
        let host = Fixture::empty(Config::new().threads(0).observer(|_| ()));
        let mut last = None;
        let round = |number| {
            host.publish(&crate::releasing::maker(number)).unwrap();
            let closure = host.call("make", 0);
            assert_eq!(crate::releasing::apply(closure), number);
            if let Some(dead) = last.replace(closure) {
                host.release_address(dead as *const u8).unwrap();
            }
        };
        assert_flat(round, || host.reclaim());
    });
}

#[test]
fn units_with_types_of_their_own() {
    isolated(|| {
        assert_units_flat(Config::new(), |number| {
            let body = format!(
                "%at = getelementptr %row{number}, ptr null, i32 0, i32 1, i64 %x; %y = ptrtoint ptr %at to i64; ret i64 %y"
            );
            format!("%row{number} = type {{ {{}}, [{number} x i8] }}\n") + &define("f", &body)
        });
    });
}

#[test]
fn a_type_lasts_while_a_module_uses_it_and_for_good_once_it_has_been_asked_for() {
    let host = Fixture::new(&constant("f", 0));
    let text = |length: u64| {
        let body = format!(
            "%at = getelementptr [{length} x i8], ptr null, i64 1; %y = ptrtoint ptr %at to i64; ret i64 %y"
        );
        define("f", &body)
    };
    let churn = || (1000..1200).map(|length| host.module(&text(length)).len()).sum::<usize>();
    churn();
    host.publish(&text(7)).unwrap();
    let (module, mut working) = (host.module(&text(9)), host.working_module());
    let asked = host.types().array(Type::I8, 9);
    working.check_out("f").unwrap();
    let snapshot = host.pristine_module().unwrap();
    drop(module);
    churn();
    host.compile("f", Tier::Optimized).unwrap();
    assert_eq!(host.call("f", 0), 7);
    host.publish(&text(8)).unwrap();
    host.reclaim();
    churn();
    assert!(working.to_string().contains("[7 x i8]") && snapshot.to_string().contains("[7 x i8]"));
    assert_eq!((host.types().layout(asked).unwrap().size, host.types().array(Type::I8, 9)), (9, asked));
}

#[test]
fn units_that_import_makecontext() {
    isolated(|| {
        let rest = define(
            "never",
            "call void (ptr, ptr, i32, ...) @makecontext(ptr null, ptr null, i32 0); ret i64 0",
        ) + "declare void @makecontext(ptr, ptr, i32, ...)";
        assert_units_flat(Config::new(), |_| define("f", "ret i64 %x") + &rest);
    });
}

#[test]
fn a_native_name_that_is_defined_again_for_each_unit() {
    isolated(|| {
        let (host, cells) = (Fixture::new(&constant("permanent", 0)), [0i64, 1]);
        let text = define("f", "%y = load i64, ptr @cell; ret i64 %y") + "@cell = external global i64";
        let mut last = None;
        let round = |number| {
            host.define_symbol("cell", &cells[number as usize % 2]);
            assert_eq!(host.call(last.insert(load(&host, &text)).symbol("f"), 0), number % 2);
        };
        assert_flat(round, || host.reclaim());
    });
}

#[test]
fn reloads_that_rename_a_helper() {
    isolated(|| {
        let host = Fixture::empty(Config::new().threads(0));
        let text = |number: i64| {
            let name = format!("helper{number}");
            host.module(
                &(forward("f", &name) + &constant(&name, number).replace("define", "define internal")),
            )
        };
        let unit = host.load(text(-1)).unwrap();
        let round = |number| {
            host.reload(unit, text(number)).unwrap();
            assert_eq!(host.call("f", 0), number);
        };
        assert_flat(round, || host.reclaim());
    });
}

#[test]
fn sealed_hosts_that_have_given_out_an_address() {
    isolated(|| {
        let round = |number| {
            let host = crate::support::start(Config::new().threads(0).sealed(true), &constant("f", number));
            // SAFETY: that is its type.
            let f: extern "C" fn(i64) -> i64 = unsafe { std::mem::transmute(host.address("f").unwrap()) };
            assert_eq!(f(0), number);
        };
        assert_flat(round, || ());
    });
}

#[test]
fn tail_calls_through_such_an_address_take_no_stack() {
    let text = "@next = global ptr @f\n".to_owned()
        + &define(
            "f",
            "%is_last = icmp eq i64 %x, 0; br i1 %is_last, label %last, label %on; last: ret i64 7
             on: %less = sub i64 %x, 1; %next = load volatile ptr, ptr @next; %y = musttail call i64 %next(i64 %less); ret i64 %y",
        );
    let host = Fixture::with(Config::new().sealed(true), &text);
    host.address("f").unwrap();
    assert_eq!(host.call("f", 1_000_000), 7);
}
