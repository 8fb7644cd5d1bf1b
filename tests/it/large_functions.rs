//! The pipeline finishes its work on the largest functions that the `passes` benchmark times.

#[path = "../benches/passes/shapes.rs"]
mod shapes;

use jit_host::ir::{Module, Op, Types, verify};
use jit_host::optimizers::Pipeline;

#[test]
fn a_large_function_loses_its_locals_and_its_small_calls() {
    for shape in [shapes::interpreter, shapes::ladder] {
        let mut module = Module::parse(&Types::new(), &shape(3000)).unwrap();
        Pipeline::default().run_on_module(&mut module).unwrap();
        verify::module(&module).unwrap();
        let body = module.body(module.find("run").unwrap()).unwrap();
        assert!(!body.all_insts().any(|inst| matches!(body[inst].op, Op::Alloca(..) | Op::Call(_))));
    }
}
