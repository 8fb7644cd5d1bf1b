//! Extracts functions into a module of their own.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::whole::emptied;
use super::{DeclareOnly, Mover};
use crate::{Constant, ConstantKind, Error, Linkage, Module, Result, SymbolId, Visibility};

/// How much comes along with extracted functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Only what a declaration cannot stand for: constants whose address does not matter, tables of block
    /// addresses, and the functions that those name. The rest is declared.
    Declare,
    /// Every function and global that they reach.
    Recursive,
}

/// A module that defines `functions`, in the order and the type context of `source`.
///
/// Nothing in it need refer to them, so they get a linkage that keeps them: a local one becomes external and
/// hidden, and `linkonce` becomes `weak`.
pub fn extract(source: &Module, functions: &[SymbolId], reach: Reach) -> Result<Module> {
    for &function in functions {
        source.get(function).ok_or(Error::BadMapping("a handle names no symbol of the source"))?;
        source.body(function)?;
    }
    let members = members(source, functions, reach)?;
    let mut module = emptied(source, source.types());
    module.named_metadata = source.named_metadata.clone();
    if reach == Reach::Declare {
        module.assembly.clear();
    }
    let roots: Vec<_> = members.iter().copied().collect();
    let values = Mover::new(source).materializer(DeclareOnly).plan(&module, &roots)?.commit(&mut module);

    // A part of a comdat would displace the whole of it in a link.
    let outsiders = source.symbols().filter(|(id, _)| !members.contains(id));
    let split: FxHashSet<_> =
        outsiders.filter_map(|(_, symbol)| Some(&symbol.comdat.as_ref()?.name)).collect();
    for copy in members.iter().filter_map(|&id| values.symbol(id)) {
        module.edit(copy, |symbol| _ = symbol.comdat.take_if(|comdat| split.contains(&comdat.name)))?;
    }
    for copy in functions.iter().filter_map(|&id| values.symbol(id)) {
        let is_name_free = module.lookup(None, &module[copy].name).is_none();
        module.edit(copy, |symbol| match symbol.linkage {
            Linkage::Private | Linkage::Internal if is_name_free => {
                (symbol.linkage, symbol.visibility) = (Linkage::External, Visibility::Hidden);
            }
            Linkage::LinkOnce => symbol.linkage = Linkage::Weak,
            Linkage::LinkOnceOdr | Linkage::AvailableExternally => symbol.linkage = Linkage::WeakOdr,
            _ => {}
        })?;
    }
    Ok(module)
}

/// The symbols that the extracted module has just as the source has them.
fn members(source: &Module, functions: &[SymbolId], reach: Reach) -> Result<BTreeSet<SymbolId>> {
    let mut members: BTreeSet<_> = functions.iter().copied().collect();
    let mut pending: Vec<_> = members.iter().copied().collect();
    let mut considered = FxHashSet::default();
    while let Some(id) = pending.pop() {
        let mut constants: Vec<&Constant> = source[id].constants()?.iter().collect();
        while let Some(constant) = constants.pop() {
            constants.extend(constant.parts());
            let needed = match constant.kind {
                ConstantKind::BlockAddress(function, _) => function,
                ConstantKind::Symbol(other) if considered.insert(other) => {
                    let symbol = &source[other];
                    let initializer = symbol.as_global().and_then(|global| global.initializer.as_ref());
                    let is_needed =
                        symbol.is_mergeable_constant() || initializer.is_some_and(has_block_address);
                    if reach == Reach::Declare && !is_needed {
                        continue;
                    }
                    other
                }
                _ => continue,
            };
            if members.insert(needed) {
                pending.push(needed);
            }
        }
    }
    Ok(members)
}

fn has_block_address(constant: &Constant) -> bool {
    matches!(constant.kind, ConstantKind::BlockAddress(..)) || constant.parts().iter().any(has_block_address)
}
