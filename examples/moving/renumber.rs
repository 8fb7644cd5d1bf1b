//! Renumbers address spaces over a whole module.

use jit_host::ir::{Module, Result, Types, mover};

const KERNEL: &str = r#"
    target datalayout = "e-p3:32:32"
    @shared = addrspace(3) global i32 0
    define void @kernel(ptr addrspace(1) %out) {
      %value = load i32, ptr addrspace(3) @shared
      %flat = addrspacecast ptr addrspace(1) %out to ptr
      store i32 %value, ptr %flat
      ret void
    }"#;

fn main() -> Result<()> {
    let kernel = Module::parse(&Types::new(), KERNEL)?;

    // The pairs apply at once: space 3 ends up as 1, and goes no further.
    let text = mover::renumber(&kernel, &[(3, 1), (1, 0)])?.to_string();
    print!("{text}");
    assert!(text.contains(r#""e-p1:32:32""#) && text.contains("@shared = addrspace(1) global"));
    assert!(text.contains("store i32 %value, ptr %out"), "a cast within one space disappears");

    let refusal = mover::renumber(&kernel, &[(0, 5)]).expect_err("space 0 is the stack's");
    println!("; {refusal}");
    Ok(())
}
