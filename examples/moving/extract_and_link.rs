//! Takes one function, with all that it reaches, out of a library, and links it with a program.

use jit_host::Host;
use jit_host::ir::Module;
use jit_host::ir::mover::{self, Reach};

const LIBRARY: &str = "
    @factor = weak global i64 2
    define i64 @scale(i64 %x) {
      %factor = load i64, ptr @factor
      %scaled = mul i64 %x, %factor
      ret i64 %scaled
    }
    define void @unrelated() { ret void }";

const PROGRAM: &str = "
    @factor = global i64 7
    declare i64 @scale(i64)
    define i64 @answer() {
      %answer = call i64 @scale(i64 6)
      ret i64 %answer
    }";

fn main() -> jit_host::Result<()> {
    let host = Host::new()?;
    let library = Module::parse(host.types(), LIBRARY)?;
    let part = mover::extract(&library, &[library.find("scale")?], Reach::Recursive)?;

    let linked = mover::link([&part, &Module::parse(host.types(), PROGRAM)?])?;
    print!("{linked}");
    assert!(linked.find("unrelated").is_err());

    host.load(linked)?;
    // SAFETY: The functions only do arithmetic.
    let answer = unsafe { host.function::<fn() -> i64>("answer")?.call() }?;
    assert_eq!(answer, 42, "the program's strong factor displaces the library's weak one");
    Ok(())
}
