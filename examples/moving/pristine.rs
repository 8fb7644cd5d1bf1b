//! Shows a running program as it was defined and as it runs now, and reverts a function to the former.

use jit_host::ir::Module;
use jit_host::{Host, Tier};

const PROGRAM: &str = "
    define i64 @answer() {
      %half = add i64 20, 1
      %whole = mul i64 %half, 2
      ret i64 %whole
    }";

fn main() -> jit_host::Result<()> {
    let host = Host::new()?;
    host.load(Module::parse(host.types(), PROGRAM)?)?;
    host.compile("answer", Tier::Optimized)?;

    let (pristine, current) = (host.pristine_module()?.to_string(), host.current_module()?.to_string());
    println!("; pristine\n{pristine}\n; current\n{current}");
    assert!(pristine.contains("mul i64 %half, 2") && current.contains("ret i64 42"));

    host.revert("answer")?;
    assert_eq!(host.current_module()?.to_string(), pristine);
    // SAFETY: The function only does arithmetic.
    assert_eq!(unsafe { host.function::<fn() -> i64>("answer")?.call() }?, 42);
    Ok(())
}
