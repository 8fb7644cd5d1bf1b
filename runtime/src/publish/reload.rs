//! Takes a new version of a whole module, and publishes the functions that differ.

use jit_host_ir::mover::Plan;
use jit_host_ir::{Constant, ConstantKind, Module, Name, Symbol, SymbolId, Unit};
use rustc_hash::{FxHashMap, FxHashSet};

use super::redefinition;
use super::signature;
use crate::host::Shared;
use crate::premises::Lookup;
use crate::program::references::{self, holds_labels};
use crate::{Error, Result, WorkingModule, compile};

/// Tables of tables that are nested deeper than this count as changed unless they are the same symbol.
const MAX_DEPTH: usize = 16;

pub(crate) fn reload(host: &Shared, unit: Unit, mut module: Module) -> Result<Vec<Name>> {
    if !host.program().permanent_units.contains(&unit) {
        return Err(Error::refused(&module.name, "only a unit that `Host::load` gave can be reloaded"));
    }
    if module.unit() != unit {
        module.set_unit(unit);
    }
    let mut contested = FxHashSet::default();
    loop {
        match attempt(host, module.clone(), &contested) {
            Err(Error::Stale(name)) => contested.insert(name),
            Err(Error::Sealed(name)) if contested.contains(&name) => contested.remove(&name),
            outcome => return outcome,
        };
    }
}

/// Fails as stale if another thread changes a function that this leaves alone. So that no thread can hold it off
/// for ever, it publishes the `contested` ones whether they differ or not.
fn attempt(host: &Shared, module: Module, contested: &FxHashSet<Name>) -> Result<Vec<Name>> {
    let mut working = WorkingModule::adopt(&host.hold(), module)?;
    let program = host.program();
    let watched = working.symbols().filter(|(_, symbol)| has_content_to_compare(symbol));
    let lookups = watched.map(|(id, symbol)| (id, Lookup::new(&program, symbol.scope(), &symbol.name)));
    let mut lookups: FxHashMap<_, _> = lookups.collect();
    let main = program.module.clone();
    drop(program);
    let is_compared = |symbol: &Symbol| {
        let is_known = main.lookup(symbol.scope(), &symbol.name).is_some_and(|old| main[old].is_defined());
        // A new function that nobody else can name comes along if something needs it.
        is_known || symbol.as_function().is_some() && !symbol.linkage.is_discardable()
    };
    let compared =
        working.symbols().filter(|(_, symbol)| has_content_to_compare(symbol) && is_compared(symbol));
    let compared: Vec<_> = compared.map(|(id, _)| id).collect();

    // Planning the move of everything puts both versions in terms of the same symbols.
    let plan = redefinition::plan(&working, &main, &compared)?;
    if let Some((_, missing)) = plan.added().iter().find(|(_, symbol)| host.lacks(symbol)) {
        return Err(Error::UndefinedSymbol(missing.name.clone()));
    }
    let difference = Difference::new(&main, &plan);
    // Callers that rely on a signature which is gone must be compiled again, changed or not.
    let resigned: Vec<_> = plan.roots().iter().copied().filter(|&id| difference.breaks_callers(id)).collect();
    let calls_resigned = |id| {
        let constants = difference.planned[&id].constants().unwrap_or_default();
        resigned.iter().any(|&callee| callee == id || references::mention(constants, callee))
    };
    let changed = compared.iter().zip(plan.roots());
    let changed = changed.filter(|&(_, &there)| calls_resigned(there) || difference.is_changed(there));
    let mut changed: Vec<_> = changed.map(|(&id, _)| id).collect();
    if let Some(&constant) = changed.iter().find(|&&id| working[id].as_global().is_some()) {
        return Err(Error::refused(
            &working[constant].name,
            "a constant keeps the content that it was loaded with",
        ));
    }
    let names = changed.iter().map(|&id| working[id].name.clone()).collect();
    changed.iter().for_each(|id| _ = lookups.remove(id));
    let is_contested = |&id: &SymbolId, it: &mut Lookup| {
        contested.contains(&it.name) && it.found.is_some() && working[id].as_function().is_some()
    };
    changed.extend(lookups.extract_if(is_contested).map(|(id, _)| id));
    working.premises.lookups = lookups.into_values().collect();
    working.publish(&changed)?;
    Ok(names)
}

/// Strings match by content, tables of labels go with their functions, and variables keep their values.
fn has_content_to_compare(symbol: &Symbol) -> bool {
    symbol.is_defined()
        && match symbol.as_global() {
            Some(global) => {
                global.constant && !symbol.is_mergeable_constant() && !holds_labels(symbol, |_| true)
            }
            None => symbol.as_function().is_some(),
        }
}

struct Difference<'a> {
    main: &'a Module,
    planned: FxHashMap<SymbolId, &'a Symbol>,
}

impl<'a> Difference<'a> {
    fn new(main: &'a Module, plan: &'a Plan) -> Self {
        Self {
            main,
            planned: plan.replaced().iter().chain(plan.added()).map(|(id, symbol)| (*id, symbol)).collect(),
        }
    }

    fn breaks_callers(&self, id: SymbolId) -> bool {
        let old = self.main.get(id).filter(|old| old.is_defined()).and_then(Symbol::as_function);
        let both = old.zip(self.planned[&id].as_function());
        both.is_some_and(|(old, new)| !signature::serves_callers(self.main.types(), old, new))
    }

    fn is_changed(&self, id: SymbolId) -> bool {
        let (Some(old), new) = (self.main.get(id), self.planned[&id]) else { return true };
        match (compile::definition(old), compile::definition(new)) {
            (Ok((_, old)), Ok((_, new))) => !old.is_equivalent(new, |a, b| self.is_same(a, b, 0)),
            _ => !self.has_same_content(old, new, 0),
        }
    }

    fn has_same_content(&self, old: &Symbol, new: &Symbol, depth: usize) -> bool {
        let contents = old
            .as_global()
            .zip(new.as_global())
            .and_then(|(a, b)| a.initializer.as_ref().zip(b.initializer.as_ref()));
        contents.is_some_and(|(old, new)| self.is_same(old, new, depth + 1))
    }

    fn is_same(&self, old: &Constant, new: &Constant, depth: usize) -> bool {
        let same_parts = || {
            old.parts().len() == new.parts().len()
                && old.parts().iter().zip(new.parts()).all(|(a, b)| self.is_same(a, b, depth))
        };
        match (&old.kind, &new.kind) {
            (&ConstantKind::Symbol(a), &ConstantKind::Symbol(b)) => {
                let (before, after) =
                    (&self.main[a], self.planned.get(&b).copied().unwrap_or_else(|| &self.main[b]));
                // Equal strings may be several symbols, and a table of labels may change under its old name.
                let goes_by_content = match a == b {
                    true => self.planned.contains_key(&b) && holds_labels(after, |_| true),
                    false => before.is_mergeable_constant() && after.is_mergeable_constant(),
                };
                if goes_by_content && depth < MAX_DEPTH {
                    self.has_same_content(before, after, depth)
                } else {
                    a == b
                }
            }
            (ConstantKind::Metadata(_), ConstantKind::Metadata(_)) => true,
            (ConstantKind::Aggregate(_), ConstantKind::Aggregate(_)) => same_parts(),
            (ConstantKind::Expression(a), ConstantKind::Expression(b)) => {
                (old.ty, a.op) == (new.ty, b.op) && same_parts()
            }
            _ => old == new,
        }
    }
}
