//! What every module goes through before any of it reaches the program.

use jit_host_ir::{Module, verify};

use super::{Core, sections, snapshot, spelling};
use crate::process::error::{Error, Result};
use crate::process::fork;
use crate::sys;

impl Core {
    /// Refuses a module that is ill-formed, or not for this host, and does what a linker would do within it.
    pub(super) fn admit(&self, module: &mut Module) -> Result<()> {
        let _busy = fork::postpone();
        self.check_target(module)?;
        if !module.is_as_read() {
            verify::module(module)?;
        }
        snapshot::restore_definitions(module, !self.engine.settings.sealed)?;
        sections::refuse_effects_of_assembly(module)?;
        spelling::unify(module)?;
        jit_host_optimizers::collectors::lower_shadow_stack(module)?;
        sections::define_bounds(module)
    }

    fn check_target(&self, module: &Module) -> Result<()> {
        if module.types() != &self.types {
            return Err(jit_host_ir::Error::ContextMismatch.into());
        }
        let triple = module.triple.as_ref().filter(|triple| !triple.is_empty() && !sys::runs_triple(triple));
        let layout = if module.has_host_layout() { None } else { module.data_layout.as_ref() };
        match triple.or(layout) {
            Some(target) => Err(Error::WrongTarget { module: module.name.clone(), target: target.clone() }),
            None => Ok(()),
        }
    }
}
