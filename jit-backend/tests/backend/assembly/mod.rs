//! Inline assembly and the processor's intrinsics.

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "x86_64")]
mod x86_64;

use jit_host_backend::{Source, check};

use crate::program::Program;

fn refusals(call: &str) -> Vec<String> {
    let program = Program::new(&format!("define void @test(i64 %x) {{ {call}\n ret void }}"), &[]);
    let source: Source = program.source(program.id("test"));
    check(&source, &program.module).iter().map(ToString::to_string).collect()
}
