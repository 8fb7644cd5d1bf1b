//! Takes a new version of a whole module, and publishes the functions that differ.

use std::collections::hash_map::Entry;

use jit_host_ir::mover::Plan;
use jit_host_ir::{Constant, ConstantKind, Module, Name, Symbol, SymbolId, Types, Unit};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Hold, WorkingModule, redefinition};
use crate::code::function_and_body;
use crate::process::error::{Error, Result};
use crate::process::fork;
use crate::program::signature::{self, Fit};
use crate::program::{Fact, NextVersion, Program, Read, holds_labels};

/// Tables of tables that are nested deeper than this count as changed unless they are the same symbol.
const MAX_DEPTH: usize = 16;

pub(crate) fn reload(core: &Hold, unit: Unit, mut module: Module) -> Result<Vec<Name>> {
    if !core.read(|program| program.is_permanent(unit)) {
        return Err(Error::refused(&module.name, "only a unit that `Host::load` gave can be reloaded"));
    }
    if module.unit() != unit {
        module.set_unit(unit);
    }
    let mut contested = FxHashSet::default();
    loop {
        match attempt(core, module.clone(), &contested) {
            Err(Error::Stale(name)) => contested.insert(name),
            Err(Error::Sealed(name)) if contested.contains(&name) => contested.remove(&name),
            outcome => return outcome,
        };
    }
}

/// Fails as stale if another thread changes a function that this leaves alone. So that no thread can hold it off
/// for ever, it publishes the `contested` ones whether they differ or not.
fn attempt(core: &Hold, module: Module, contested: &FxHashSet<Name>) -> Result<Vec<Name>> {
    let mut working = WorkingModule::adopt(core, module)?;
    let Comparison { mut reads, compared, plan, mut old } =
        core.read(|program| Comparison::new(&working, program))?;
    if let Some((_, missing)) = plan.added().iter().find(|(_, symbol)| core.lacks(symbol)) {
        return Err(Error::UndefinedSymbol(missing.name.clone()));
    }
    for symbol in old.values() {
        let _busy = fork::postpone();
        _ = symbol.constants();
    }
    // Whatever has changed since the plan was made shows in the reads.
    core.read(|program| add_referents(program, &mut old));
    let difference = Difference::new(working.types(), old, &plan);
    // Callers that rely on a signature which is gone must be compiled again, changed or not.
    let resigned: FxHashSet<_> =
        plan.roots().iter().copied().filter(|&id| difference.breaks_callers(id)).collect();
    let calls_resigned = |id| {
        let mut calls = resigned.contains(&id);
        for constant in difference.planned[&id].constants().unwrap_or_default() {
            constant.for_each_symbol(&mut |callee| calls |= resigned.contains(&callee));
        }
        calls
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
    for id in &changed {
        reads.remove(id);
    }
    let is_contested = |&id: &SymbolId, read: &mut Read| {
        contested.contains(&read.name) && read.seen.is_some() && working[id].as_function().is_some()
    };
    changed.extend(reads.extract_if(is_contested).map(|(id, _)| id));
    working.reads.extend(reads.into_values());
    if !resigned.is_empty() {
        working.next_version = Some(NextVersion::new(working.module.clone()).into());
    }
    working.publish(&changed)?;
    Ok(names)
}

/// The new version of a module beside the old. Its size is that of the module, whatever the program's.
struct Comparison {
    /// What the program has by the name of each symbol with content to compare.
    reads: FxHashMap<SymbolId, Read>,
    compared: Vec<SymbolId>,
    /// The move of all of those, which puts both versions in terms of the same symbols.
    plan: Plan,
    /// The program's symbols that the move met.
    old: FxHashMap<SymbolId, Symbol>,
}

impl Comparison {
    fn new(new: &Module, program: &Program) -> Result<Self> {
        let (main, mut reads, mut compared) = (program.module(), FxHashMap::default(), Vec::new());
        for (id, symbol) in new.symbols().filter(|(_, symbol)| has_content_to_compare(symbol)) {
            reads.insert(id, program.note_named(Fact::Name(symbol.scope()), &symbol.name));
            let is_known =
                main.lookup(symbol.scope(), &symbol.name).is_some_and(|old| main[old].is_defined());
            // A new function that nobody else can name comes along if something needs it.
            if is_known || symbol.as_function().is_some() && !symbol.linkage.is_discardable() {
                compared.push(id);
            }
        }
        // This plan is never committed, so its new symbols get ids that the program never has.
        let ids = (0..u32::MAX).rev().map(SymbolId::from_u32);
        let plan = redefinition::mover(new, &compared).handles(ids).plan(main, &compared)?;
        let old = plan.values().symbols().filter_map(|(_, id)| Some((id, main.get(id)?.clone()))).collect();
        Ok(Self { reads, compared, plan, old })
    }
}

/// Adds the constants that these symbols refer to, and that are compared by content.
fn add_referents(program: &Program, symbols: &mut FxHashMap<SymbolId, Symbol>) {
    let mut pending = Vec::new();
    let note_referents = |symbol: &Symbol, pending: &mut Vec<_>| {
        for constant in symbol.constants().unwrap_or_default() {
            constant.for_each_symbol(&mut |id| pending.push(id));
        }
    };
    for symbol in symbols.values() {
        note_referents(symbol, &mut pending);
    }
    while let Some(id) = pending.pop() {
        if let Some(symbol) = program.module().get(id).filter(|symbol| symbol.is_mergeable_constant())
            && let Entry::Vacant(place) = symbols.entry(id)
        {
            note_referents(place.insert(symbol.clone()), &mut pending);
        }
    }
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
    types: &'a Types,
    old: FxHashMap<SymbolId, Symbol>,
    planned: FxHashMap<SymbolId, &'a Symbol>,
}

impl<'a> Difference<'a> {
    fn new(types: &'a Types, old: FxHashMap<SymbolId, Symbol>, plan: &'a Plan) -> Self {
        let planned = plan.replaced().iter().chain(plan.added()).map(|(id, symbol)| (*id, symbol)).collect();
        Self { types, old, planned }
    }

    fn breaks_callers(&self, id: SymbolId) -> bool {
        let old = self.old.get(&id).filter(|old| old.is_defined() && old.as_function().is_some());
        old.is_some_and(|old| signature::fit(self.types, old, self.planned[&id]) != Fit::Same)
    }

    fn is_changed(&self, id: SymbolId) -> bool {
        let (Some(old), new) = (self.old.get(&id), self.planned[&id]) else { return true };
        match (function_and_body(old), function_and_body(new)) {
            (Ok((was, old)), Ok((is, new))) => {
                (&was.attributes, &was.prefix) != (&is.attributes, &is.prefix)
                    || !old.is_equivalent(new, |a, b| self.is_same(a, b, 0))
            }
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
                let after = self.planned.get(&b).copied().or_else(|| self.old.get(&b));
                let Some((before, after)) = self.old.get(&a).zip(after) else { return a == b };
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
