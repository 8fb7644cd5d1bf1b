//! The optimizer's tests, in one binary.

mod files;
mod folding;
mod profile;
mod random;

use jit_host_ir::{Module, Types, verify};
use jit_host_optimizers::Pipeline;

fn parse(text: &str) -> Module {
    Module::parse(&Types::new(), text).unwrap_or_else(|error| panic!("{error}"))
}

/// The module after these passes, or after the whole pipeline if none is named.
fn optimized(mut module: Module, passes: &str) -> Module {
    let pipeline = if passes.is_empty() { Pipeline::default() } else { passes.parse().unwrap() };
    pipeline.run_on_module(&mut module).unwrap();
    verify::module(&module).unwrap();
    module
}

#[test]
fn an_unknown_pass_is_refused_with_the_list_of_names() {
    let message = "promote,polish".parse::<Pipeline>().unwrap_err().to_string();
    assert!(message.contains("`polish`") && message.contains("promote, simplify"), "{message}");
}
