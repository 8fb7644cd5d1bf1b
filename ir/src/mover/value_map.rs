//! The record of what, in the destination, stands for each symbol and argument of the source.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::TypeMap;
use super::mapper::Mapper;
use crate::{Constant, Error, Module, Name, Result, SymbolId};

/// What stands for each symbol of a source module. A caller may fill it in before a move, and gets it
/// back with every symbol that the move met.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ValueMap {
    symbols: FxHashMap<SymbolId, Constant>,
    arguments: BTreeMap<(SymbolId, u32), Constant>,
    names: FxHashMap<SymbolId, Name>,
}

impl ValueMap {
    /// Lets a constant of the destination, usually a symbol's address, stand for a symbol of the source.
    pub fn insert(&mut self, from: SymbolId, to: Constant) {
        self.symbols.insert(from, to);
    }

    /// Lets a constant of the destination stand for a parameter of a function that will be a root of the
    /// move. The parameter leaves the signature.
    ///
    /// Such a copy cannot stand for the function, so it is known only as one of the [roots](super::Plan::roots),
    /// and calls that it makes to itself go to the original.
    pub fn insert_argument(&mut self, function: SymbolId, position: u32, to: Constant) {
        self.arguments.insert((function, position), to);
    }

    /// Gives a symbol of the source another name in the destination, both to be matched and copied under.
    pub fn rename(&mut self, from: SymbolId, name: impl Into<Name>) {
        self.names.insert(from, name.into());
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

    /// The map for the way back into `source`. It has the pairs of [`Self::symbols`], turned around.
    ///
    /// Where one symbol stands for several, the way back is ambiguous and that is an error, unless they are
    /// constants that were merged for their equal content.
    pub fn inverted(&self, source: &Module) -> Result<Self> {
        let mut pairs: Vec<_> = self.symbols().collect();
        pairs.sort_unstable();
        let mut inverse = Self::default();
        for (from, to) in pairs {
            let symbol =
                source.get(from).ok_or(Error::BadMapping("a handle names no symbol of the source"))?;
            match inverse.symbol(to) {
                None => inverse.insert(to, source.address_of(from)),
                Some(first) if source[first].is_mergeable_constant() && symbol.is_mergeable_constant() => {}
                Some(_) => return Err(Error::BadMapping("a map that joins two symbols cannot be inverted")),
            }
        }
        Ok(inverse)
    }

    /// The map of this move followed by the `next`, which maps its types by `types`. It lacks each entry
    /// that names a symbol that `next` lacks.
    pub fn then(&self, next: &Self, types: TypeMap<'_>) -> Self {
        let mut mapper = Mapper::new(next.clone(), types);
        let mut onward = |constant: &Constant| mapper.constant(constant).ok();
        Self {
            symbols: self.symbols.iter().filter_map(|(&from, to)| Some((from, onward(to)?))).collect(),
            arguments: self.arguments.iter().filter_map(|(&from, to)| Some((from, onward(to)?))).collect(),
            names: FxHashMap::default(),
        }
    }

    /// The constants that stand for a function's parameters, in order of position.
    pub(super) fn arguments(&self, function: SymbolId) -> impl Iterator<Item = (u32, &Constant)> {
        self.arguments.range((function, 0)..=(function, u32::MAX)).map(|(&(_, position), to)| (position, to))
    }

    pub(super) fn name(&self, from: SymbolId) -> Option<&Name> {
        self.names.get(&from)
    }

    pub(super) fn take_name(&mut self, from: SymbolId) -> Option<Name> {
        self.names.remove(&from)
    }

    pub(super) fn reserve(&mut self, symbols: usize) {
        self.symbols.reserve(symbols);
    }
}
