//! Copies of a running program, as plain IR.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use jit_host_ir::mover::{Mover, ValueMap};
use jit_host_ir::{Body, Constant, Linkage, Module, Symbol, SymbolId, SymbolKind, Type};
use jit_host_optimizers::exits::{Resumable, has_guards, lower_exits, resolve_guards};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Core, Version};
use crate::code::{no_such_exit, result_of};
use crate::process::error::Result;
use crate::program::{Fact, Lifecycle, Optimized, Program};

/// Pairs each function whose body has inlined what may yet be redefined with a copy of its definition.
const DEFINITIONS: &str = "llvm.jit_host.definitions";

impl Core {
    pub(crate) fn snapshot(&self, version: Version) -> Result<Module> {
        self.read(|program| snapshot(program, version))
    }
}

fn snapshot(program: &Program, version: Version) -> Result<Module> {
    let mut handles: Vec<_> = program.module().symbols().map(|(id, _)| &program.record(id).types).collect();
    handles.dedup_by(|a, b| a.is_clone_of(b));
    let mut module = program.module().clone().keeping(handles);
    if version == Version::Current {
        put_in_optimized_bodies(program, &mut module)?;
    }
    share_imports(program, &mut module)?;
    Lifecycle::restore(program.lifecycles(), &mut module)?;
    let is_current =
        |callee, revision| program.get(callee).is_some_and(|record| record.revision.0 == revision);
    settle_guards(&mut module, is_current)?;
    Ok(module)
}

fn put_in_optimized_bodies(program: &Program, module: &mut Module) -> Result<()> {
    let (mut pairs, mut resumptions) = (Vec::new(), FxHashMap::default());
    for id in program.module().defined_functions() {
        let Some((optimized, body)) = program.record(id).optimized().and_then(|it| Some((it, it.body.ir()?)))
        else {
            continue;
        };
        let is_copied = rests_on_replaceable(program, id, optimized);
        // A label belongs to one function, so a body that has any cannot be copied.
        if (is_copied || !optimized.premises.resumed.is_empty()) && module.body(id)?.labels().next().is_some()
        {
            continue;
        }
        if is_copied {
            let copy = add_beside(module, id, "definition", module[id].kind.clone())?;
            pairs.extend([id, copy].map(Constant::symbol));
        }
        module.types().keep(&optimized.types);
        let body = with_plain_exits(module, id, (body, optimized), &mut resumptions)?;
        module.set_body(id, body)?;
    }
    if !pairs.is_empty() {
        let ty = module.types().array(Type::PTR, pairs.len() as u64);
        let list =
            module.add_global(DEFINITIONS, ty, Some(Constant::aggregate(module.types(), ty, pairs)))?;
        module.edit(list, |list| {
            (list.linkage, list.section) = (Linkage::Appending, Some("llvm.metadata".into()))
        })?;
    }
    Ok(())
}

/// Adds a private function that is named after another.
fn add_beside(module: &mut Module, function: SymbolId, suffix: &str, kind: SymbolKind) -> Result<SymbolId> {
    let (mut name, unit) = (format!("{}.{suffix}", module[function].name), module[function].unit);
    while module.lookup(Some(unit), &name).is_some() {
        name.push('.');
    }
    Ok(module.add(Symbol { linkage: Linkage::Private, ..Symbol::new(name, unit, kind) })?)
}

/// An optimized body whose exits call functions of the module. `resumptions` has those that were added before.
fn with_plain_exits(
    module: &mut Module,
    function: SymbolId,
    (body, optimized): (&Body, &Optimized),
    resumptions: &mut FxHashMap<SymbolId, SymbolId>,
) -> Result<Arc<Body>> {
    let (resumed, types) = (&optimized.premises.resumed, module.types().clone());
    let misfit = no_such_exit(&module[function].name);
    for definition in resumed {
        if let Entry::Vacant(place) = resumptions.entry(definition.id) {
            let body = definition.sites().ok_or_else(|| misfit.clone())?.resumption(&types).body;
            place.insert(add_beside(
                module,
                definition.id,
                "resumption",
                definition.resumption_symbol(body)?.kind,
            )?);
        }
    }
    let resumable = |id| {
        let sites = resumed.iter().find(|definition| definition.id == id)?.sites()?;
        Some(Resumable { sites, code: Constant::symbol(resumptions[&id]) })
    };
    let mut body = body.clone();
    lower_exits(&types, &mut body, (result_of(&types, &module[function]), false), 0, resumable)
        .ok_or(misfit)?;
    Ok(body.finish())
}

fn rests_on_replaceable(program: &Program, function: SymbolId, optimized: &Optimized) -> bool {
    let mut facts = optimized.reads.iter().map(|read| read.fact);
    facts.any(|fact| matches!(fact, Fact::Definition(id) if id != function && !program.record(id).is_sealed))
}

/// Takes the list of definitions out of a snapshot. If its functions `are_replaceable`, they get them back, so that
/// they follow what they had inlined.
pub(super) fn restore_definitions(module: &mut Module, are_replaceable: bool) -> Result<()> {
    let Some(list) = module.lookup(None, DEFINITIONS).and_then(|list| module.remove(list)) else {
        return Ok(());
    };
    let members = list.constants()?.iter().flat_map(Constant::parts);
    let members: Vec<_> = members.filter_map(Constant::as_symbol).collect();
    let mut spent = FxHashSet::default();
    for &[function, copy] in members.as_chunks().0 {
        let is_copy = module.get(function).zip(module.get(copy)).is_some_and(|(function, copy)| {
            function.as_function().is_some() && function.value_type() == copy.value_type()
        });
        let body = module.get(copy).and_then(Symbol::as_function).and_then(|copy| copy.body.clone());
        if is_copy
            && are_replaceable
            && let Some(body) = body
        {
            module.set_body(function, body)?;
            spent.insert(copy);
        }
    }
    // A copy that stayed would be one more caller of all that its function calls.
    spent.retain(|&copy| module[copy].linkage.is_local());
    if !spent.is_empty() {
        for (_, symbol) in module.symbols() {
            for constant in symbol.constants()? {
                constant.for_each_symbol(&mut |used| _ = spent.remove(&used));
            }
        }
    }
    for copy in spent {
        module.remove(copy);
    }
    Ok(())
}

/// A private unit has some imports to itself, such as `atexit`, and a shadowed import has a made-up name. Plain IR has
/// one declaration of each.
fn share_imports(program: &Program, module: &mut Module) -> Result<()> {
    let is_own = |id, symbol: &Symbol| {
        !symbol.is_defined() && (symbol.linkage.is_local() || program.record(id).is_shadowed)
    };
    let own: Vec<_> = module.symbols().filter(|&(id, symbol)| is_own(id, symbol)).map(|(id, _)| id).collect();
    if own.is_empty() {
        return Ok(());
    }
    let mut values = ValueMap::default();
    for &id in &own {
        let linkage = if module[id].linkage.is_local() { Linkage::External } else { module[id].linkage };
        let plain = Symbol { name: program.declared_name(id).into(), linkage, ..module[id].clone() };
        let shared = module.lookup(None, &plain.name).map_or_else(|| module.add(plain), Ok)?;
        values.insert(id, module.address_of(shared));
    }
    let users: Vec<_> =
        module.symbols().filter(|(_, symbol)| symbol.is_defined()).map(|(id, _)| id).collect();
    Mover::new(&module.clone()).values(values).plan(module, &users)?.commit(module);
    for id in own {
        module.remove(id);
    }
    Ok(())
}

/// Replaces each check of an inlined callee's version with its answer.
pub(super) fn settle_guards(module: &mut Module, is_current: impl Fn(SymbolId, u64) -> bool) -> Result<()> {
    for id in module.defined_functions().collect::<Vec<_>>() {
        let body = module.body(id)?;
        if has_guards(body) {
            let mut body = Body::clone(body);
            resolve_guards(module.types(), &mut body, |build, subject| {
                let answer = subject.is_some_and(|(callee, version)| is_current(callee, version));
                Some(build.constant(Constant::bool(answer)))
            });
            module.set_body(id, body)?;
        }
    }
    Ok(())
}
