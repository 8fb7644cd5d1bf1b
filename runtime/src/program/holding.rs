//! Symbols that stay although no IR may refer to them, and how the embedder lets go of them.

use jit_host_ir::SymbolId;

use super::graph::Lease;
use super::{Owner, Program, Transaction};
use crate::process::error::{Error, Result};

impl Program {
    pub(super) fn is_released(&self, id: SymbolId) -> bool {
        self.get(id).is_some_and(|record| matches!(&record.owner, Owner::Users(lease) if lease.is_released))
    }
}

impl Transaction<'_> {
    /// Notes that a symbol's address may be anywhere.
    pub(crate) fn expose(&mut self, id: SymbolId) {
        if self.get(id).is_some() {
            self.hold(id);
            self.program.record_mut(id).is_exposed = true;
        }
    }

    /// Makes a helper stay for as long as its home does.
    pub(super) fn hold(&mut self, id: SymbolId) {
        let record = self.record(id);
        if matches!(&record.owner, Owner::Users(lease) if lease.leaves_with.is_none()) {
            let home = record.home().filter(|&unit| self.takes_members(unit));
            if let Some(unit) = home {
                self.private_unit_mut(unit).symbols.push(id);
            }
            self.program.record_mut(id).owner = home.map_or(Owner::Host, Owner::Unit);
        }
    }

    /// Makes a definition stay only for as long as IR refers to it. The graph must be complete.
    pub(crate) fn let_go(&mut self, id: SymbolId) -> Result<()> {
        let (symbol, home) = (&self.module[id], self.record(id).home());
        let mut hooks = [None, home].into_iter().filter_map(|unit| self.lifecycle(unit));
        if !symbol.is_defined() {
            return Err(Error::refused(&symbol.name, "only a definition can be released"));
        } else if self.engine.settings.sealed {
            return Err(Error::refused(&symbol.name, "a sealed host frees only whole units"));
        } else if hooks.any(|hooks| hooks.functions().any(|hook| hook == id)) {
            return Err(Error::refused(&symbol.name, "it is a constructor or a destructor"));
        }
        self.check_available(&[id], &Owner::Host)?;
        match self.record(id).owner {
            Owner::Users(_) => return Ok(()),
            Owner::Unit(unit) => self.private_unit_mut(unit).symbols.retain(|&member| member != id),
            Owner::Host => {}
        }
        // Work under way has counted on it to stay.
        let (generation, record) = (self.fresh_revision(), self.program.record_mut(id));
        (record.owner, record.is_exposed) = (Owner::Users(Lease::released(home)), false);
        let old = std::mem::replace(&mut record.generation, generation);
        self.expire(old);
        self.suspect(id);
        // Its references have come from within the unit so far.
        self.suspects.extend(home.map(super::graph::Node::Unit));
        Ok(())
    }
}
