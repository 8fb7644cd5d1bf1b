//! Constants as bytes.
use crate::{Error, Linker, Result};
use jit_host_ir::{Constant, Types};
/// Writes a constant into zeroed memory of its type's size.
pub fn write_constant(_: &Types, _: &Constant, _: &mut [u8], _: &dyn Linker) -> Result<()> {
    Err(Error::UnsupportedConstant("a value".into()))
}
