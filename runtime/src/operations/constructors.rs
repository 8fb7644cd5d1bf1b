//! Refuses a redefinition that would need a constructor to run. Its code takes effect at once, on every thread, so
//! there is no moment at which one could.

use jit_host_ir::mover::Plan;
use jit_host_ir::{Module, SymbolId};
use rustc_hash::FxHashSet;

use crate::process::error::{Error, Result};
use crate::program::{Hook, Lifecycle, Program};

/// `hooks` are those of the source.
pub(super) fn check(source: &Module, hooks: &Lifecycle, program: &Program, plan: &Plan) -> Result<()> {
    let added: FxHashSet<_> = plan.added().iter().map(|&(id, _)| id).collect();
    for function in hooks.functions().filter(|&id| source.get(id).is_some()) {
        let name = &source[function].name;
        let Some(known) = namesake(source, function, program) else {
            let reason = "it is a new constructor or destructor, which only `load` can add";
            return Err(Error::refused(name, reason));
        };
        let will_run = known.is_waiting() && plan.values().symbol(function) == Some(known.function);
        if will_run || hooks.constructors.iter().all(|hook| hook.function != function) {
            continue;
        }
        let is_new = |&id: &SymbolId| plan.values().symbol(id).is_some_and(|to| added.contains(&to));
        if let Some(variable) = variables_set_up_by(source, function)?.into_iter().find(is_new) {
            let reason =
                format!("it is new, and the constructor @{name}, which sets it up, does not run again");
            return Err(Error::refused(&source[variable].name, reason));
        }
    }
    Ok(())
}

/// The program's hook by the name of this one. Each edit of a text is another unit, so units are not compared.
fn namesake(source: &Module, function: SymbolId, program: &Program) -> Option<Hook> {
    let symbol = &source[function];
    let home = program.module().lookup(symbol.scope(), &symbol.name).and_then(|id| program.record(id).home());
    let mut hooks = program.lifecycle(home)?.hooks();
    hooks.find(|hook| program.module()[hook.function].name == symbol.name).copied()
}

/// The variables that a constructor names, itself or in the functions that a front end has split off it.
fn variables_set_up_by(source: &Module, constructor: SymbolId) -> Result<Vec<SymbolId>> {
    let (mut seen, mut pending, mut variables) = (FxHashSet::default(), vec![constructor], Vec::new());
    while let Some(function) = pending.pop() {
        for constant in source[function].constants()? {
            constant.for_each_symbol(&mut |id| {
                let symbol = &source[id];
                if symbol.is_defined() && symbol.as_global().is_some_and(|global| !global.constant) {
                    variables.push(id);
                } else if symbol.section.as_deref() == Some(".text.startup") && seen.insert(id) {
                    pending.push(id);
                }
            });
        }
    }
    Ok(variables)
}
