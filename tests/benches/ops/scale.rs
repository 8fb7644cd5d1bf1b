//! Changes whose cost must not grow with the program.

use jit_host::ir::{Body, Builder, Module, Type};
use jit_host::{Host, LoadedUnit, Result, SymbolName};

use crate::timing::{median, seconds};

const SAMPLES: usize = 1001;
const UNITS: usize = 3000;

pub fn report() -> Result<()> {
    for functions in [100, 100_000] {
        let host = Host::new()?;
        host.load(Module::parse(host.types(), &program(functions))?)?;
        println!("reload_one_among_{functions} {:.1} us", reload(&host)? * 1e6);
        println!("change_signature_among_{functions} {:.1} us", change_signature(&host)? * 1e6);
    }
    println!("drop_{UNITS}_used_by_functions {:.2} ms", drop_used_by_functions()? * 1e3);
    println!("drop_{UNITS}_chained_users_first {:.2} ms", drop_chain(|_| ())? * 1e3);
    println!("drop_{UNITS}_chained_users_last {:.2} ms", drop_chain(<[_]>::reverse)? * 1e3);
    let shuffle = |units: &mut [_]| fastrand::Rng::with_seed(1).shuffle(units);
    println!("drop_{UNITS}_chained_in_any_order {:.2} ms", drop_chain(shuffle)? * 1e3);
    Ok(())
}

fn program(functions: usize) -> String {
    let function = |number| {
        format!("define i64 @f{number}(i64 %x) {{ %y = call i64 @f{}(i64 %x)\n ret i64 %y }}\n", number / 2)
    };
    (0..functions).map(function).collect()
}

/// The seconds to reload a module of one function.
fn reload(host: &Host) -> Result<f64> {
    let mut versions =
        (0..).map(|it| Module::parse(host.types(), &format!("define i64 @edited() {{ ret i64 {it} }}")));
    let mut next = || versions.next().expect("they have no end");
    let unit = host.load(next()?)?;
    median(SAMPLES, || {
        let module = next()?;
        seconds(|| host.reload(unit, module).map(|changed| assert_eq!(changed.len(), 1)))
    })
}

/// The seconds to publish a function with another signature, and its caller.
fn change_signature(host: &Host) -> Result<f64> {
    let mut types = ["i32", "i64"].into_iter().cycle();
    median(SAMPLES, || {
        let ty = types.next().expect("they have no end");
        let text = format!(
            "define void @callee({ty} %x) {{ ret void }}
             define void @caller() {{ call void @callee({ty} 0)\n ret void }}"
        );
        let module = Module::parse(host.types(), &text)?;
        seconds(|| host.redefine(module))
    })
}

fn drop_used_by_functions() -> Result<f64> {
    let (host, units) = host_with_units()?;
    for (number, unit) in units.iter().enumerate() {
        connect(&host, format!("f{number}").into(), unit)?;
    }
    time_dropping(&host, units)
}

/// A permanent function uses the first unit, and each unit the next.
fn drop_chain(arrange: impl FnOnce(&mut [LoadedUnit])) -> Result<f64> {
    let (host, mut units) = host_with_units()?;
    let mut user = "f0".into();
    for unit in &units {
        connect(&host, std::mem::replace(&mut user, unit.symbol("f0")), unit)?;
    }
    arrange(&mut units);
    time_dropping(&host, units)
}

fn host_with_units() -> Result<(Host, Vec<LoadedUnit>)> {
    let host = Host::new()?;
    host.load(Module::parse(host.types(), &program(UNITS))?)?;
    let units = (0..UNITS)
        .map(|_| host.load_unit(Module::parse(host.types(), &program(1))?))
        .collect::<Result<_>>()?;
    Ok((host, units))
}

fn connect(host: &Host, user: SymbolName, used: &LoadedUnit) -> Result<()> {
    let mut working = host.working_module();
    let (caller, callee) = (working.check_out(user)?, working.import(used.symbol("f0"))?);
    let mut body = Body::new([Type::I64]);
    let mut build = Builder::new(host.types(), &mut body);
    let result = build.call(&working, callee, &[build.param(0)]);
    build.ret(result);
    working.set_body(caller, body)?;
    working.publish(&[caller])
}

fn time_dropping(host: &Host, units: Vec<LoadedUnit>) -> Result<f64> {
    let time = seconds(|| {
        drop(units);
        Ok(())
    });
    assert_eq!(host.pristine_module()?.len(), 2 * UNITS, "the units are all still in use");
    time
}
