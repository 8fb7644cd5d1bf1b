//! Saves a module with the work that its first calls would do.

use std::path::Path;

use jit_host_ir::{Body, Module, SymbolId};
use jit_host_optimizers::exits::has_guards;
use jit_host_optimizers::passes::complete_calls_in;

use crate::process::error::Result;

/// Writes a module as [`Module::save`] does. A `.jhm` file also gets each body in the form that the baseline tier
/// compiles. That makes it about half as large again, and spares each first call a third of its work.
pub fn pack(module: &Module, path: impl AsRef<Path>) -> Result<()> {
    Ok(module.save_prepared(path, |id| prepared(module, id))?)
}

/// There is none where a host has to see the body before any pass does.
fn prepared(module: &Module, id: SymbolId) -> Option<Body> {
    let pristine = module.body(id).ok()?;
    let mut body = Body::clone(pristine);
    complete_calls_in(module, id, &mut body);
    let is_lowered = body.inst_bound() != pristine.inst_bound();
    if is_lowered || has_guards(&body) || !jit_host_backend::screen(&module[id], Some(&body)).is_empty() {
        return None;
    }
    jit_host_optimizers::prepare(module.types(), &mut body);
    Some(body)
}
