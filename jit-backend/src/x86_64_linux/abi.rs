//! The System V calling convention.
use jit_host_ir::{Function, Types};
/// The bytes of arguments that a function takes on the stack, or `None` if it is variadic.
pub fn stack_argument_bytes(_: &Types, _: &Function) -> Option<u32> {
    None
}
