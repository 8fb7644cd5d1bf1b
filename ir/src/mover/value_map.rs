//! The record of what, in the destination, stands for each symbol of the source.

use rustc_hash::FxHashMap;

use crate::{Constant, SymbolId};

/// What stands for each symbol of a source module. A caller may fill it in before a move, and gets it
/// back with every symbol that the move met.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ValueMap {
    symbols: FxHashMap<SymbolId, Constant>,
}

impl ValueMap {
    /// Lets a constant of the destination, usually a symbol's address, stand for a symbol of the source.
    pub fn insert(&mut self, from: SymbolId, to: Constant) {
        self.symbols.insert(from, to);
    }

    /// Forgets what stands for a symbol.
    pub fn remove(&mut self, from: SymbolId) -> Option<Constant> {
        self.symbols.remove(&from)
    }

    /// What stands for a symbol of the source.
    #[inline]
    pub fn get(&self, from: SymbolId) -> Option<&Constant> {
        self.symbols.get(&from)
    }

    /// The symbol of the destination that stands for a symbol of the source.
    pub fn symbol(&self, from: SymbolId) -> Option<SymbolId> {
        self.get(from)?.as_symbol()
    }

    /// Each pair of a source symbol and the destination symbol that stands for it, in no particular order.
    pub fn symbols(&self) -> impl Iterator<Item = (SymbolId, SymbolId)> {
        self.symbols.iter().filter_map(|(&from, to)| Some((from, to.as_symbol()?)))
    }
}
