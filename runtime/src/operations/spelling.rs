//! Gives each symbol of a module one name, so that `\01abs` is `abs`.

use jit_host_ir::{Indirect, Linkage, Module, Name, Symbol, SymbolId, SymbolKind};

use crate::process::error::Result;
use crate::program::{MARK, plain};

/// Takes the mark off external names. Where the module has both spellings, one becomes an alias of the other.
pub(super) fn unify(module: &mut Module) -> Result<()> {
    let is_marked = |symbol: &Symbol| symbol.name.starts_with(MARK) && !symbol.linkage.is_local();
    let marked: Vec<_> = module.symbols().filter(|(_, symbol)| is_marked(symbol)).map(|(id, _)| id).collect();
    for id in marked {
        let name = Name::from(plain(&module[id].name));
        match module.lookup(Some(module[id].unit), &name).or_else(|| module.lookup(None, &name)) {
            Some(twin) if strength(&module[twin]) == Strength::Declared && !module[id].is_defined() => {
                continue;
            }
            Some(twin) if strength(&module[twin]) < strength(&module[id]) => give_way(module, twin, id)?,
            Some(twin) if strength(&module[id]) < Strength::Strong => {
                give_way(module, id, twin)?;
                continue;
            }
            _ => {}
        }
        module.edit(id, |symbol| symbol.name = name)?;
    }
    Ok(())
}

#[derive(PartialEq, PartialOrd)]
enum Strength {
    Declared,
    Weak,
    Strong,
}

fn strength(symbol: &Symbol) -> Strength {
    match symbol.linkage {
        _ if !symbol.is_defined() => Strength::Declared,
        Linkage::External | Linkage::Internal | Linkage::Private => Strength::Strong,
        _ => Strength::Weak,
    }
}

fn give_way(module: &mut Module, loser: SymbolId, winner: SymbolId) -> Result<()> {
    let target = module.address_of(winner);
    module.edit(loser, |symbol| {
        let name = format!("{MARK}{}", plain(&symbol.name));
        let alias =
            Symbol::new(name, symbol.unit, SymbolKind::Alias(Indirect { ty: symbol.value_type(), target }));
        *symbol = Symbol { linkage: Linkage::Private, thread_local: symbol.thread_local, ..alias };
    })?;
    Ok(())
}
