//! The one notion of staleness: each fact that can be read has a revision, and work is stale once one has moved on.

use jit_host_ir::{Name, SymbolId, Unit};

use super::Program;
use crate::code::{Definition, Revision};
use crate::process::error::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fact {
    /// A symbol's definition.
    Definition(SymbolId),
    /// What code that refers to a symbol relies on: its place, its signature and its promises.
    Binding(SymbolId),
    /// The definition that a name has in this scope, or that it has none.
    Name(Option<Unit>),
    /// Whether a unit has been loaded for good.
    Unit(Unit),
    /// Whether a private unit still takes new members.
    Home(Unit),
    /// Whether the program has anything in it.
    Content,
}

/// A fact as some work found it.
#[derive(Clone)]
pub(crate) struct Read {
    pub(crate) fact: Fact,
    /// What it is about.
    pub(crate) name: Name,
    pub(crate) seen: Option<Revision>,
    /// The revision that the same work has prepared to follow it, which is no news to that work.
    pub(crate) successor: Option<Revision>,
}

impl Read {
    /// The function and its revision, if that is what was read.
    pub(crate) fn definition(&self) -> Option<(SymbolId, Revision)> {
        if let Fact::Definition(id) = self.fact { Some((id, self.seen?)) } else { None }
    }

    /// That nothing is there.
    pub(crate) fn absent(fact: Fact, name: &Name) -> Self {
        Self { fact, name: name.clone(), seen: None, successor: None }
    }

    /// That a snapshot is current.
    pub(crate) fn of(definition: &Definition) -> Self {
        let absent = Self::absent(Fact::Definition(definition.id), &definition.symbol.name);
        Self { seen: Some(definition.revision), ..absent }
    }
}

impl Program {
    /// What is so now about a symbol.
    pub(crate) fn note(&self, fact: fn(SymbolId) -> Fact, id: SymbolId) -> Read {
        self.note_named(fact(id), &self.module[id].name)
    }

    pub(crate) fn note_named(&self, fact: Fact, name: &Name) -> Read {
        Read { seen: self.revision_of(fact, name), ..Read::absent(fact, name) }
    }

    /// Fails with the first that is no longer so.
    pub(crate) fn check(&self, reads: &[Read]) -> Result<()> {
        for read in reads {
            let now = self.revision_of(read.fact, &read.name);
            if now != read.seen && (now.is_none() || now != read.successor) {
                return Err(Error::Stale(read.name.clone()));
            }
        }
        Ok(())
    }

    fn revision_of(&self, fact: Fact, name: &str) -> Option<Revision> {
        const PRESENT: Revision = Revision(0);
        match fact {
            Fact::Definition(id) => Some(self.get(id)?.revision),
            Fact::Binding(id) => Some(self.get(id)?.generation),
            Fact::Name(scope) => Some(self.record(self.module.lookup(scope, name)?).revision),
            Fact::Unit(unit) => self.permanent_units.contains(&unit).then_some(PRESENT),
            Fact::Home(unit) => self.takes_members(unit).then_some(PRESENT),
            Fact::Content => (!self.module.is_empty()).then_some(PRESENT),
        }
    }
}
