//! Prepares faster code for definitions that stay as they are.

use std::sync::Arc;

use jit_host_ir::mover::{BringAlong, Materializer, Mover, Plan, Reference, ValueMap};
use jit_host_ir::{SymbolId, SymbolKind};
use jit_host_optimizers::exits::{Daring, forget_states, has_states};

use super::prepared::verify_moved;
use super::restore::Walk;
use super::staging::{Incoming, Staged};
use super::{Change, Event, WorkingModule};
use crate::code::{Job, Premises, Ticket, function_and_body};
use crate::process::error::{Error, Result};
use crate::program::{Fact, Optimization, Optimized, OptimizedBody, Program, Read, signature};

/// Returns the event for each function.
pub(super) fn prepare(
    working: &WorkingModule,
    roots: &[SymbolId],
    staged: &mut Staged,
) -> Result<Vec<Event>> {
    let core = &working.core;
    if working.is_cancelled() {
        return Err(Error::Unloaded);
    }
    // A module's own later redefinition outdates its optimizations as much as anybody else's does.
    for read in &mut staged.reads {
        read.successor = None;
    }
    let (reads, mut roots) = (staged.reads.clone(), roots.to_vec());
    roots.sort_unstable();
    roots.dedup();
    let (plan, definitions, home, may_be_withdrawn) = core.read(|program| {
        program.check(&reads)?;
        let plan = plan(working, program, &roots, staged)?;
        staged.note(program, &plan, |_| true)?;
        let definitions =
            plan.roots().iter().map(|&id| program.function(id).cloned()).collect::<Result<Vec<_>>>()?;
        let home = staged.note_home(program, plan.roots().iter().copied());
        let is_replaceable = |id| !program.record(id).is_sealed && plan.roots() != [id];
        let may_be_withdrawn =
            reads.iter().any(|read| matches!(read.fact, Fact::Definition(id) if is_replaceable(id)));
        Ok::<_, Error>((plan, definitions, home, may_be_withdrawn))
    })?;
    verify_moved(working, &plan)?;
    let (added, replaced, _) = plan.into_parts();
    if let Some((_, other)) = replaced.get(roots.len()) {
        return Err(Error::refused(&other.name, "an optimization cannot give it a definition"));
    }
    let incoming = added.into_iter().map(|(id, symbol)| Incoming {
        id,
        owner: staged.owner_of_needed(&symbol, home),
        symbol,
        predecessor: None,
    });
    staged.stage(incoming.collect(), None)?;
    staged.compile(&[])?;

    let mut events = Vec::new();
    for ((root, definition), (function, mut symbol)) in roots.iter().zip(definitions).zip(replaced) {
        // Going back must not wait for a compiler.
        if may_be_withdrawn {
            core.compile_ahead(&definition)?;
        }
        let mut body = Arc::clone(function_and_body(&symbol)?.1);
        if has_states(&body) {
            forget_states(Arc::make_mut(&mut body));
            if let SymbolKind::Function(defined) = &mut symbol.kind {
                defined.body = Some(Arc::clone(&body).into());
            }
        }
        let may_be_stored =
            staged.add_imports(&definition, &body) && working.is_builtin && core.engine.cache.is_some();
        // The built-in passes let no address out that the definition kept.
        if !working.is_builtin {
            staged.note_escapes_in(&body);
        }
        let job = working.continuations.get(root).map_or(Job::Function, |&(_, site)| Job::Loop(site));
        let daring = working.speculative.get(root);
        let has_guesses = daring.is_some_and(|&daring| daring != Daring::Cautious);
        let premises = Premises {
            revisions: reads.iter().filter_map(Read::definition).collect(),
            resumed: core.compile_resumptions(&body, &reads)?,
            ticket: definition
                .profile()
                .map_or(Ticket::NONE, |profile| profile.jobs.ticket(job, has_guesses)),
        };
        let behind = || Walk::behind(core, (&definition, job), (&reads, &working.constants_read()), &body);
        let mut walk = may_be_stored.then(behind).flatten();
        let keep =
            walk.as_mut().and_then(|walk| walk.keep(&body, &premises, [daring.is_some(), may_be_withdrawn]));
        let code = core.engine.compile_optimized(function, &symbol, &staged.imports, &premises, keep)?;
        let (change, enters_loop, code_bytes) =
            (Change::Optimization, job != Job::Function, code.range().len());
        events.push(Event::Published { function: symbol.name, change, enters_loop, code_bytes });
        let (loops, reads) = (working.loops.get(root).cloned().unwrap_or_default(), reads.clone());
        let optimized = Optimized {
            code,
            body: OptimizedBody::Compiled(body),
            types: working.types().clone(),
            loops,
            reads,
            premises,
            is_speculative: daring.is_some(),
            is_builtin: working.is_builtin,
        };
        staged.publication.optimizations.push(Optimization { function, optimized });
    }
    Ok(events)
}

fn plan(working: &WorkingModule, program: &Program, roots: &[SymbolId], staged: &mut Staged) -> Result<Plan> {
    let mut values = ValueMap::default();
    for &root in roots {
        values.insert(root, program.module().address_of(target_of(working, program, root)?));
    }
    // A constant that the passes looked into is the program's own, and stays one thing.
    let policy = |reference: &Reference<'_>| match reference.counterpart {
        Some(id) if reference.symbol.unit != working.unit() => reference.matched_with(id),
        _ => BringAlong.materialize(reference),
    };
    Ok(Mover::new(working)
        .values(values)
        .materializer(policy)
        .handles(staged.ids())
        .plan(program.module(), roots)?)
}

/// The function of the main module that a root is faster code for.
fn target_of(working: &WorkingModule, program: &Program, root: SymbolId) -> Result<SymbolId> {
    let symbol =
        working.get(root).ok_or(jit_host_ir::Error::BadMapping("a handle names no symbol of the source"))?;
    let (function, _) = function_and_body(symbol)?;
    if let Some(&(continued, _)) = working.continuations.get(&root) {
        return Ok(continued);
    }
    let id = program.module().lookup(symbol.scope(), &symbol.name).filter(|&id| working.has_read(id));
    let id = id.ok_or_else(|| {
        Error::refused(&symbol.name, "only a function that was checked out can be optimized")
    })?;
    match program.module()[id].as_function() {
        Some(old) if signature::is_passed_alike(working.types(), old, function) => Ok(id),
        _ => Err(Error::refused(&symbol.name, "an optimization cannot change its signature")),
    }
}
