//! The policy of a move: what becomes of a symbol that the value map does not cover.

use crate::{Constant, Error, Module, Result, Symbol, SymbolId, SymbolKind};

/// Decides what becomes of each symbol that moved code refers to. It is asked once for each.
pub trait Materializer {
    /// What is to stand for the symbol in the destination.
    fn materialize(&mut self, reference: &Reference<'_>) -> Result<Resolution>;
}

impl<F: FnMut(&Reference<'_>) -> Result<Resolution>> Materializer for F {
    fn materialize(&mut self, reference: &Reference<'_>) -> Result<Resolution> {
        self(reference)
    }
}

/// A symbol of the source that moved code refers to.
pub struct Reference<'a> {
    /// The module that is moved from.
    pub source: &'a Module,
    /// The module that is moved into, as it was before the move.
    pub destination: &'a Module,
    /// The symbol's handle in the source.
    pub id: SymbolId,
    /// The symbol.
    pub symbol: &'a Symbol,
    /// The symbol of the destination that has the same identity.
    pub counterpart: Option<SymbolId>,
}

/// What is to stand for a symbol in the destination.
#[derive(Clone, Debug)]
pub enum Resolution {
    /// This constant of the destination.
    Use(Constant),
    /// A new declaration.
    Declare,
    /// A new copy, with all that it needs. A local one whose identity is taken gets another name.
    Copy,
    /// A constant of the destination with the same content, or else a new copy.
    Merge,
    /// For an alias, whatever stands for its target. Any other symbol is declared.
    Aliasee,
    /// This symbol of the destination, which takes the source's definition and keeps its users.
    Replace(SymbolId),
}

/// Uses what the destination has, and copies the rest. Constants whose address does not matter match by
/// content, since front ends number them differently each time.
pub struct BringAlong;

impl Materializer for BringAlong {
    fn materialize(&mut self, reference: &Reference<'_>) -> Result<Resolution> {
        let Reference { symbol, destination, .. } = *reference;
        match reference.counterpart {
            _ if symbol.is_mergeable_constant() => Ok(Resolution::Merge),
            None if reference.is_alias_of_declaration() => Ok(Resolution::Declare),
            None => Ok(Resolution::Copy),
            // Nobody else will supply a definition that the source may drop.
            Some(id)
                if symbol.is_defined()
                    && symbol.linkage.is_discardable()
                    && !destination[id].is_defined() =>
            {
                Ok(Resolution::Replace(id))
            }
            Some(id) => reference.matched_with(id),
        }
    }
}

/// Uses what the destination has, and only declares the rest, so that a move's cost is that of its roots.
pub struct DeclareOnly;

impl Materializer for DeclareOnly {
    fn materialize(&mut self, reference: &Reference<'_>) -> Result<Resolution> {
        reference.counterpart.map_or(Ok(Resolution::Declare), |id| reference.matched_with(id))
    }
}

impl Reference<'_> {
    /// Is it an alias or an ifunc of something that the destination expects to be defined elsewhere?
    fn is_alias_of_declaration(&self) -> bool {
        let (SymbolKind::Alias(indirect) | SymbolKind::IFunc(indirect)) = &self.symbol.kind else {
            return false;
        };
        let mut is_declared = false;
        indirect.target.for_each_symbol(&mut |id| {
            let target = self.source.get(id).filter(|target| !target.linkage.is_discardable());
            let counterpart = target.and_then(|target| self.destination.lookup(target.scope(), &target.name));
            is_declared |= counterpart.is_some_and(|id| !self.destination[id].is_defined());
        });
        is_declared
    }

    /// Uses this symbol of the destination, unless it cannot be the same thing.
    pub fn matched_with(&self, id: SymbolId) -> Result<Resolution> {
        let (ours, theirs) = (self.symbol, &self.destination[id]);
        let size = |module: &Module, symbol: &Symbol| {
            let global = symbol.as_global().filter(|_| symbol.is_defined())?;
            Some(module.types().layout(global.ty)?.size)
        };
        let reason = match (&ours.kind, &theirs.kind, size(self.source, ours), size(self.destination, theirs))
        {
            (SymbolKind::Function(_), SymbolKind::Global(_), ..) => {
                "it was a variable and is now a function".into()
            }
            (SymbolKind::Global(_), SymbolKind::Function(_), ..) => {
                "it was a function and is now a variable".into()
            }
            (.., Some(new), Some(old)) if new != old => format!("its size was {old} bytes and is now {new}"),
            _ if ours.thread_local.is_some() != theirs.thread_local.is_some() => {
                "only one of the two is thread-local".into()
            }
            _ => return Ok(Resolution::Use(self.destination.address_of(id))),
        };
        Err(Error::Mismatch { symbol: ours.name.clone(), reason })
    }
}
