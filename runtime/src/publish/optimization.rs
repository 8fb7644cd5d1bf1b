//! Publishes faster code for definitions that stay as they are.

use std::sync::Arc;

use jit_host_ir::mover::{BringAlong, Materializer, Mover, Plan, Reference, ValueMap};
use jit_host_ir::{Body, Name, SymbolId};
use jit_host_optimizers::passes::LoopRemark;

use super::{signature, verify_moved};
use crate::compile::{self, Installed};
use crate::premises::Premises;
use crate::program::linker::Resolver;
use crate::program::staging::{Arrival, Staged, Switched, stale};
use crate::program::{Optimized, Program};
use crate::reclaim::Retired;
use crate::tiering::Profile;
use crate::{Change, Error, Event, Result, WorkingModule};

pub(super) struct Optimization {
    members: Vec<Member>,
    is_builtin: bool,
}

struct Member {
    function: SymbolId,
    name: Name,
    body: Arc<Body>,
    code: Installed,
    loops: Vec<LoopRemark>,
    continues: Option<(Arc<Profile>, usize)>,
}

impl Optimization {
    pub(super) fn prepare(working: &WorkingModule, roots: &[SymbolId]) -> Result<(Staged, Self)> {
        let host = &working.host;
        if host.scheduler.awaits_this_thread() {
            return Err(Error::Unloaded);
        }
        let mut roots = roots.to_vec();
        roots.sort_unstable();
        roots.dedup();
        let first_owner =
            |program: &Program, plan: &Plan| Ok(plan.roots().first().and_then(|&root| program.owner(root)));
        let (mut staged, plan, owner) =
            Staged::plan(host, |program| plan(working, program, &roots), first_owner)?;
        verify_moved(&working.module, &plan)?;
        let (added, replaced, _) = plan.into_parts();
        if let Some((_, other)) = replaced.get(roots.len()) {
            return Err(Error::refused(&other.name, "an optimization cannot give it a definition"));
        }
        staged.stage(
            added.into_iter().map(|(id, symbol)| Arrival::brought_along(id, symbol, owner)).collect(),
            None,
        )?;
        staged.lease(&Default::default());
        staged.compile(&[])?;

        let mut members = Vec::new();
        for (root, (function, symbol)) in roots.iter().zip(replaced) {
            // An embedder may have inlined without a check, so there must be code to go back to at any time.
            if !working.is_builtin {
                let entry = host.program().entry_of(function)?;
                compile::ahead(host, &entry)?;
            }
            let code = compile::optimized(&Resolver::new(host, Some(&staged)), function, &symbol);
            let code = code.map_err(|error| staged.explain(error))?;
            let (body, continues) =
                (Arc::clone(compile::definition(&symbol)?.1), working.continuations.get(root).cloned());
            staged.note_escapes(&body);
            continues.as_ref().inspect(|_| code.mark_as_continuation());
            let loops = working.loops.get(root).cloned().unwrap_or_default();
            members.push(Member { function, name: symbol.name, body, code, loops, continues });
        }
        Ok((staged, Self { members, is_builtin: working.is_builtin }))
    }

    pub(super) fn commit(
        self,
        staged: &mut Staged,
        program: &mut Program,
        premises: &Premises,
        events: &mut Vec<Event>,
    ) -> Result<Switched> {
        // A module's own later redefinition outdates its optimizations as much as anybody else's does.
        if let Some((read, _)) =
            premises.reads().find(|&(read, version)| program.version(read) != Some(version))
        {
            return Err(stale(program, read));
        }
        self.members
            .iter()
            .try_for_each(|member| staged.check_user(program, program.owner(member.function)))?;
        let mut switched = staged.commit(program);
        let is_unsealed = |&(read, _): &_| program.live(read).is_some_and(|live| !live.sealed);
        let reads: Vec<_> = premises.reads().filter(is_unsealed).collect();
        for Member { function, name, body, code, loops, continues } in self.members {
            staged.note_imports(program, function);
            for &(read, _) in reads.iter().filter(|&&(read, _)| read != function) {
                program.live_mut(read).map(|live| live.dependents.insert(function));
            }
            let live = program.live_mut(function).expect("its version has been checked");
            let (enters_loop, code_bytes) = (continues.is_some(), code.range().len());
            let vectorized = loops.iter().filter(|remark| remark.outcome.is_ok()).count();
            let optimized =
                Optimized { code, body, loops, reads: reads.clone(), is_builtin: self.is_builtin };
            match continues {
                Some((profile, site)) => {
                    profile.offer(site, optimized.code.address());
                    live.continuations.push(optimized);
                }
                None if self.is_builtin && live.optimized.as_ref().is_some_and(|other| !other.is_builtin) => {
                    continue;
                }
                None => {
                    if let Some(old) = live.optimized.replace(optimized) {
                        program.retire(Retired::Optimizations(vec![old]));
                    }
                    switched.push(function);
                }
            }
            staged.host.counters.here().optimizations.add(1);
            staged.host.counters.here().loops_vectorized.add(vectorized);
            events.push(Event::Published {
                function: name,
                change: Change::Optimization,
                enters_loop,
                code_bytes,
            });
        }
        Ok(switched)
    }
}

fn plan(working: &WorkingModule, program: &Program, roots: &[SymbolId]) -> Result<Plan> {
    let mut values = ValueMap::default();
    for &root in roots {
        values.insert(root, program.module.address_of(target_of(working, program, root)?));
    }
    // A constant that the passes looked into is the program's own, and stays one thing.
    let policy = |reference: &Reference<'_>| match reference.counterpart {
        Some(id) if reference.symbol.unit != working.unit() => reference.matched_with(id),
        _ => BringAlong.materialize(reference),
    };
    Ok(Mover::new(working).values(values).materializer(policy).plan(&program.module, roots)?)
}

/// The function of the main module that a root is faster code for.
fn target_of(working: &WorkingModule, program: &Program, root: SymbolId) -> Result<SymbolId> {
    let symbol =
        working.get(root).ok_or(jit_host_ir::Error::BadMapping("a handle names no symbol of the source"))?;
    let (function, _) = compile::definition(symbol)?;
    if let Some((profile, _)) = working.continuations.get(&root) {
        let is_current = program.version(profile.symbol) == Some(profile.version);
        return is_current.then_some(profile.symbol).ok_or_else(|| Error::Stale(profile.name.name.clone()));
    }
    let was_read = |&id: &SymbolId| working.premises.reads().any(|(read, _)| read == id);
    let id = program.module.lookup(symbol.scope(), &symbol.name).filter(was_read);
    let id = id.ok_or_else(|| {
        Error::refused(&symbol.name, "only a function that was checked out can be optimized")
    })?;
    match program.module[id].as_function() {
        Some(old) if signature::is_passed_alike(working.types(), old, function) => Ok(id),
        _ => Err(Error::refused(&symbol.name, "an optimization cannot change its signature")),
    }
}
