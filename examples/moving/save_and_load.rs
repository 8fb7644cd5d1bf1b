//! One process saves a working module, and another publishes it into its running program.

use std::error::Error;
use std::path::Path;
use std::process::Command;

use jit_host::Host;
use jit_host::ir::{Constant, Module, Type};

const PROGRAM: &str = "
    @count = internal global i64 0
    define i64 @tick() {
      %old = atomicrmw add ptr @count, i64 1 monotonic
      ret i64 %old
    }";

/// Set for the second process: where it is to save its work.
const PATCH: &str = "SAVE_AND_LOAD_PATCH";

fn main() -> Result<(), Box<dyn Error>> {
    let host = Host::new()?;
    host.load(Module::parse(host.types(), PROGRAM)?)?;
    if let Some(path) = std::env::var_os(PATCH) {
        return save_patch(&host, path.as_ref());
    }

    let tick = host.function::<fn() -> i64>("tick")?;
    // SAFETY: Each version of the function only touches its own variable.
    let tick = || unsafe { tick.call() };
    assert_eq!([tick()?, tick()?], [0, 1]);

    let path = std::env::temp_dir().join(format!("patch-{}.jhm", std::process::id()));
    assert!(Command::new(std::env::current_exe()?).env(PATCH, &path).status()?.success());
    let patch = Module::open(host.types(), &path);
    std::fs::remove_file(&path)?;
    host.redefine(patch?)?;

    // The patch only declares the internal counter. Its unit and name lead to the one that is counting.
    let counts = [tick()?, tick()?];
    println!("after the patch: {counts:?}");
    assert_eq!(counts, [2, 12]);
    Ok(())
}

/// Saves a version of `tick` that counts in tens.
fn save_patch(host: &Host, path: &Path) -> Result<(), Box<dyn Error>> {
    let mut working = host.working_module();
    let tick = working.check_out("tick")?;
    let body = working.body(tick)?;
    let [one, ten] = [1, 10].map(|step| Constant::int(Type::I64, step));
    let constants =
        body.constants().iter().map(|old| if *old == one { &ten } else { old }).cloned().collect();
    let patched = body.with_constants(constants);
    working.set_body(tick, patched)?;
    Ok(working.save(path)?)
}
