//! Moves functions one at a time out of a lazily loaded module, where one holds the address of a block in another.

use jit_host::Host;
use jit_host::ir::{Module, mover};

const PROGRAM: &str = "
    define i64 @x(ptr %target) {
      indirectbr ptr %target, [label %one, label %two]
    one:
      ret i64 1
    two:
      ret i64 2
    }
    define linkonce ptr @y() {
      ret ptr blockaddress(@x, %two)
    }
    define i64 @z() {
      %target = call ptr @y()
      %result = call i64 @x(ptr %target)
      ret i64 %result
    }";

fn main() -> jit_host::Result<()> {
    let host = Host::new()?;
    let file = Module::parse(host.types(), PROGRAM)?.to_bytes()?;
    let lazy = Module::read(host.types(), "program.jhm", &file)?;

    // `x` moves before anything has read `y`, which comes along later because `z` calls it.
    let mut moved = Module::new(host.types(), "moved");
    for name in ["x", "z"] {
        mover::copy_function(&lazy, lazy.find(name)?, &mut moved)?;
    }
    drop(lazy);
    print!("{moved}");

    host.load(moved)?;
    // SAFETY: The only indirect branch goes to one of its own targets.
    assert_eq!(unsafe { host.function::<fn() -> i64>("z")?.call() }?, 2);
    Ok(())
}
