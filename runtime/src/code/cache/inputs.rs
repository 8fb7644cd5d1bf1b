//! A hash of all that went into some code, and the symbols that the code may name.

use indexmap::IndexSet;
use jit_host_ir::SymbolId;
use jit_host_ir::digest::{self, Digest, Material};
use rustc_hash::FxBuildHasher;

use crate::code::{Definition, Imports};

/// Symbols are numbered as they are met, and known only by that number and by their declarations. So which of them are the
/// same counts, and what a string constant happens to be called does not.
pub(crate) struct Inputs {
    material: Material,
    numbers: IndexSet<SymbolId, FxBuildHasher>,
    pub(crate) symbols: Vec<SymbolId>,
}

impl Inputs {
    /// Those of a function's own body. The function is symbol 0.
    pub(crate) fn of(function: &Definition, body: &Digest, imports: &Imports) -> Option<Self> {
        let mut inputs = Self {
            material: Material::default(),
            numbers: IndexSet::from_iter([function.id]),
            symbols: vec![function.id],
        };
        inputs.material.add(digest::of_declaration(&function.types, &function.symbol));
        inputs.add(body, imports)?;
        Some(inputs)
    }

    /// Takes in a body or a constant.
    pub(crate) fn add(&mut self, content: &Digest, imports: &Imports) -> Option<()> {
        self.material.add(content.hash);
        content.symbols.iter().try_for_each(|&symbol| self.add_symbol(symbol, imports))
    }

    pub(crate) fn add_symbol(&mut self, symbol: SymbolId, imports: &Imports) -> Option<()> {
        let (number, is_new) = self.numbers.insert_full(symbol);
        self.material.add(number as u32);
        if is_new {
            self.symbols.push(symbol);
            let (declaration, target) = imports.digest(symbol)?;
            self.material.add(declaration);
            if let Some(target) = target {
                self.add(&digest::of_constant(imports.types(), target)?, imports)?;
            }
        }
        Some(())
    }

    pub(crate) fn add_fact(&mut self, fact: impl std::hash::Hash) {
        self.material.add(fact);
    }

    pub(crate) fn number(&self, symbol: SymbolId) -> Option<u32> {
        self.numbers.get_index_of(&symbol).map(|number| number as u32)
    }

    pub(crate) fn symbol(&self, number: u32) -> Option<SymbolId> {
        self.symbols.get(number as usize).copied()
    }

    pub(crate) fn hash(&self) -> u128 {
        self.material.digest()
    }
}
