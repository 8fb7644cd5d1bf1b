//! Finds who answers a failed guard: the embedder's handler, or else what LLVM's code would call.

use jit_host_backend::ThreadState;

use super::Core;
use crate::process::deoptimization::{Answer, Deoptimization, LLVM_HANDLER};
use crate::process::error::Result;
use crate::process::locks;

impl Core {
    pub(crate) fn deoptimize(&self, call: &Deoptimization<'_>) -> Result<Answer> {
        if let Some(handle) = &self.callbacks.deoptimizer {
            return locks::outside(|| handle(call)).map(Answer::Result);
        }
        if self.llvm_handler.get().is_none()
            && let Some(address) = self.find_llvm_handler()?
        {
            _ = self.llvm_handler.set(address);
        }
        Ok(self.llvm_handler.get().map_or(Answer::Unhandled, |&address| Answer::Forward(address)))
    }

    fn find_llvm_handler(&self) -> Result<Option<usize>> {
        let (_state, name) = (ThreadState::set_aside(), LLVM_HANDLER.into());
        let is_defined =
            self.read(|program| program.find(&name).is_ok_and(|id| program.module()[id].is_defined()));
        if is_defined { self.expose(&name).map(Some) } else { Ok(self.native_address(LLVM_HANDLER)) }
    }
}
