//! What names mean, and how an import loses its name to a newer one.

use std::sync::atomic::Ordering::Relaxed;

use jit_host_ir::{Name, SymbolId, SymbolKind, Unit};

use super::{Program, Transaction};
use crate::code::{Definition, Place};
use crate::process::error::{Error, Result};

/// A leading byte 1 only tells a code generator not to decorate a name, and for ELF none does.
pub(crate) const MARK: char = '\u{1}';

/// The name that a linker sees.
pub(crate) fn plain(name: &str) -> &str {
    name.strip_prefix(MARK).unwrap_or(name)
}

/// Names a symbol of a running program. A plain `&str` converts to one, and means an external symbol, or
/// else an internal one of a module that was [loaded](crate::Host::load) for good.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SymbolName {
    /// The unit to look in first.
    pub unit: Option<Unit>,
    /// The name, without `@`.
    pub name: Name,
}

impl<S: AsRef<str>> From<S> for SymbolName {
    fn from(name: S) -> Self {
        Self { unit: None, name: name.as_ref().into() }
    }
}

impl From<&SymbolName> for SymbolName {
    fn from(name: &SymbolName) -> Self {
        name.clone()
    }
}

impl Program {
    /// The symbol that the embedder means by a name. An alias stands for its target.
    pub(crate) fn find(&self, SymbolName { unit, name }: &SymbolName) -> Result<SymbolId> {
        let found = [name, plain(name)].into_iter().find_map(|name| self.lookup(*unit, name));
        Ok(self.unaliased(found.ok_or_else(|| jit_host_ir::Error::NoSuchSymbol(name.clone()))?))
    }

    fn lookup(&self, unit: Option<Unit>, name: &str) -> Option<SymbolId> {
        let within = |unit: &Unit| self.module.lookup(Some(*unit), name);
        match &unit {
            Some(unit) if self.private_units.contains_key(unit) => within(unit),
            Some(unit) => within(unit)
                .or_else(|| self.module.lookup(None, name).filter(|&id| self.module[id].unit == *unit)),
            None => self.module.lookup(None, name).or_else(|| self.permanent_units.iter().find_map(within)),
        }
    }

    /// The symbol at the end of a chain of plain aliases.
    pub(crate) fn unaliased(&self, mut id: SymbolId) -> SymbolId {
        while let SymbolKind::Alias(alias) = &self.module[id].kind
            && let Some(target) = alias.target.as_symbol()
        {
            id = target;
        }
        id
    }

    /// The address that the embedder has given a name.
    pub(crate) fn native(&self, name: &str) -> Option<usize> {
        self.natives.get(plain(name)).copied()
    }

    /// Is it a declaration whose address has gone into code as that of something outside the program?
    pub(crate) fn is_bound_import(&self, id: SymbolId) -> bool {
        !self.module[id].is_defined()
            && matches!(self.record(id).place, Place::Native { .. } | Place::ThreadLocal(_))
    }

    /// The name that an import was declared with.
    pub(crate) fn declared_name(&self, id: SymbolId) -> &str {
        let name = &self.module[id].name;
        match name.rsplit_once('@') {
            Some((declared, _)) if self.record(id).is_shadowed => declared,
            _ => name,
        }
    }

    /// Fails if the embedder has given the name another address since this one was found for it.
    pub(super) fn check_native(&self, name: &Name, address: usize) -> Result<()> {
        if self.native(name).is_some_and(|given| given != address) {
            Err(Error::Stale(name.clone()))
        } else {
            Ok(())
        }
    }
}

impl Transaction<'_> {
    /// Gives a name an address, for what arrives from now on.
    pub(crate) fn define_native(&mut self, name: &str, address: usize) {
        self.program.natives.insert(name.into(), address);
        for spelling in [name, &format!("{MARK}{name}")] {
            let Some(id) = self.module.lookup(None, spelling) else { continue };
            let symbol = &self.module[id];
            let is_variable = symbol.as_global().is_some() && symbol.thread_local.is_none();
            match &mut self.program.record_mut(id).place {
                place @ Place::Derived if is_variable => *place = Place::Native { address, is_custom: true },
                _ => self.shadow_unless_at(id, address),
            }
        }
    }

    /// An import that is bound to another address keeps that, for its present users, and gives up its name.
    pub(crate) fn shadow_unless_at(&mut self, id: SymbolId, address: usize) {
        let is_bound_elsewhere = match &self.record(id).place {
            Place::Native { address: old, .. } => *old != address,
            Place::Function(entry) => entry.gate.target.load(Relaxed) != entry.detour(),
            _ => false,
        };
        if !is_bound_elsewhere || self.module[id].is_defined() {
            return;
        }
        let generation = self.fresh_revision();
        // As with a versioned symbol of ELF.
        let name = format!("{}@{}", self.module[id].name, generation.0);
        if self.program.module.edit(id, |symbol| symbol.name = name.into()).is_ok() {
            let record = self.program.record_mut(id);
            record.is_shadowed = true;
            let old = std::mem::replace(&mut record.generation, generation);
            self.expire(old);
        }
    }

    /// Sends the calls of a declaration or an ifunc to `code`, which leads to `address`.
    pub(crate) fn bind_late(&mut self, definition: &Definition, address: usize, code: usize) -> Result<()> {
        if !definition.symbol.is_defined() {
            self.check_native(&definition.symbol.name, address)?;
        }
        self.redirect(definition.entry.clone(), code);
        Ok(())
    }
}
