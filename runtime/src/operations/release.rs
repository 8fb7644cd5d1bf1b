//! Lets go of definitions, and frees what has been retired.

use jit_host_ir::SymbolId;

use super::{Core, Event};
use crate::process::error::Result;
use crate::program::Program;

impl Core {
    pub(crate) fn release(&self, find: impl FnOnce(&Program) -> Result<SymbolId>) -> Result<()> {
        self.index()?;
        self.commit(&[], |change| change.let_go(find(change)?))
    }

    pub(crate) fn reclaim(&self) {
        self.engine.reclaim();
        self.announce_freed();
    }

    pub(super) fn reclaim_if_due(&self) {
        self.engine.reclaim_if_due();
        self.announce_freed();
    }

    fn announce_freed(&self) {
        for freed in self.engine.take_freed() {
            let address = freed.entry.as_ref().map(|entry| entry.address());
            self.announce(&Event::Freed { function: freed.function.clone(), address });
        }
    }
}
