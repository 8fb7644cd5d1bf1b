//! Parses a module once, and clones it into the type context of each host that runs it.

use jit_host::Host;
use jit_host::ir::{Module, Types, mover};

const TEMPLATE: &str = "
    %tally = type { i32, i64 }
    @tally = internal global %tally { i32 0, i64 100 }
    define i64 @next() {
      %total = getelementptr %tally, ptr @tally, i32 0, i32 1
      %old = atomicrmw add ptr %total, i64 1 monotonic
      ret i64 %old
    }";

fn main() -> jit_host::Result<()> {
    let template = Module::parse(&Types::new(), TEMPLATE)?;
    let hosts = [Host::new()?, Host::new()?];
    for host in &hosts {
        host.load(mover::clone_into(&template, host.types())?)?;
    }
    // The clones need neither the template nor its context.
    drop(template);

    for host in &hosts {
        let next = host.function::<fn() -> i64>("next")?;
        // SAFETY: The function only touches its own variable.
        let counts = unsafe { [next.call()?, next.call()?] };
        println!("this host counts {counts:?}");
        assert_eq!(counts, [100, 101]);
    }
    Ok(())
}
