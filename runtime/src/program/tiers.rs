//! Which code each function runs, and what its optimized code rests on.

use std::sync::Arc;

use jit_host_ir::{Body, Constant, SymbolId, Types, Unit};
use jit_host_optimizers::passes::LoopRemark;

use super::{Read, Record, Transaction};
use crate::code::{Installed, Job, Premises, Retired, Revision};
use crate::process::error::Result;
use crate::process::gate::NO_CODE;

/// Optimized code, with what it was made of.
pub(crate) struct Optimized {
    pub(crate) code: Installed,
    pub(crate) body: OptimizedBody,
    /// It keeps the types that the body uses.
    pub(crate) types: Types,
    pub(crate) loops: Vec<LoopRemark>,
    /// It is withdrawn as soon as one of these is no longer so.
    pub(crate) reads: Vec<Read>,
    pub(crate) premises: Premises,
    /// Whether its body counts on being withdrawn in time, and so is no definition.
    pub(crate) is_speculative: bool,
    pub(crate) is_builtin: bool,
}

pub(crate) enum OptimizedBody {
    Compiled(Arc<Body>),
    /// The cache has only the symbols that it named.
    Restored(Box<[Constant]>),
}

impl OptimizedBody {
    pub(crate) fn ir(&self) -> Option<&Arc<Body>> {
        if let Self::Compiled(body) = self { Some(body) } else { None }
    }

    pub(super) fn constants(&self) -> &[Constant] {
        match self {
            Self::Compiled(body) => body.constants(),
            Self::Restored(symbols) => symbols,
        }
    }
}

/// Optimized code on its way to a function.
pub(crate) struct Optimization {
    pub(crate) function: SymbolId,
    pub(crate) optimized: Optimized,
}

impl Optimized {
    fn loops_vectorized(&self) -> usize {
        self.loops.iter().filter(|remark| remark.outcome.is_ok()).count()
    }

    fn revisions(&self) -> impl Iterator<Item = Revision> {
        self.reads.iter().filter_map(|read| read.seen)
    }
}

impl Record {
    /// The optimized code of the whole function.
    pub(crate) fn optimized(&self) -> Option<&Optimized> {
        self.code_for(Job::Function)
    }

    pub(crate) fn code_for(&self, job: Job) -> Option<&Optimized> {
        self.optimized.iter().find(|optimized| optimized.premises.ticket.job == job)
    }
}

impl Transaction<'_> {
    /// Sends a function's calls to its best code.
    pub(crate) fn activate(&mut self, id: SymbolId) {
        let record = self.program.record(id);
        if let Some(entry) = record.place.entry().cloned() {
            self.redirect(entry, record.best_code().map_or(NO_CODE, Installed::address));
        }
    }

    pub(crate) fn seal(&mut self, id: SymbolId) -> Result<()> {
        if !self.function(id)?.has_body() {
            return Err(jit_host_ir::Error::NoBody(self.module[id].name.clone()).into());
        }
        self.program.record_mut(id).is_sealed = true;
        Ok(())
    }

    /// Seals every function that a private unit defines.
    pub(crate) fn seal_unit(&mut self, unit: Unit) -> Result<()> {
        for id in self.members_of(unit)?.to_vec() {
            let is_defined = self.module[id].as_function().is_some_and(|function| function.body.is_some());
            self.program.record_mut(id).is_sealed |= is_defined;
        }
        Ok(())
    }

    /// Returns whether it took effect. The built-in optimizer's code does not replace an embedder's.
    pub(super) fn install(&mut self, Optimization { function, optimized }: Optimization) -> bool {
        let record = self.program.record(function);
        let job = optimized.premises.ticket.job;
        let rival = record.optimized.iter().position(|other| other.premises.ticket.job == job);
        if optimized.is_builtin && rival.is_some_and(|rival| !record.optimized[rival].is_builtin) {
            return false;
        }
        let (site, address) = (job.loop_entry(), optimized.code.address());
        let counters = self.engine.counters.here();
        counters.optimizations.add(1);
        counters.reoptimizations.add(usize::from(rival.is_some()));
        counters.loops_vectorized.add(optimized.loops_vectorized());
        self.edit_optimized(function, |all| {
            all.push(optimized);
            Vec::from_iter(rival.map(|rival| all.swap_remove(rival)))
        });
        let definition = self.program.record(function).definition.get();
        match site.zip(definition.and_then(|definition| definition.profile())) {
            Some((site, profile)) => profile.offer(site, address),
            None => self.activate(function),
        }
        true
    }

    /// Sends a function back to its baseline code, which may then turn hot again.
    pub(crate) fn withdraw(&mut self, function: SymbolId) {
        let record = self.program.record(function);
        if let Some(profile) = record.definition.get().and_then(|definition| definition.profile()) {
            profile.start_over();
        }
        if !record.optimized.is_empty() {
            self.edit_optimized(function, std::mem::take);
            self.activate(function);
        }
    }

    /// Withdraws the code that rests on a revision which has passed.
    pub(super) fn expire(&mut self, revision: Revision) {
        while let Some(&(next, function)) = self.dependents.range((revision, SymbolId::from_u32(0))..).next()
            && next == revision
        {
            self.withdraw(function);
        }
    }

    pub(super) fn fresh_revision(&self) -> Revision {
        self.engine.fresh_revisions(1).next().expect("one was asked for")
    }

    /// Changes a function's optimized code, and retires what `change` takes out.
    fn edit_optimized(
        &mut self,
        function: SymbolId,
        change: impl FnOnce(&mut Vec<Optimized>) -> Vec<Optimized>,
    ) {
        let mut all = std::mem::take(&mut self.program.record_mut(function).optimized);
        for revision in all.iter().flat_map(Optimized::revisions) {
            self.program.dependents.remove(&(revision, function));
        }
        let code: Vec<_> = change(&mut all).into_iter().map(|old| old.code).collect();
        self.program.dependents.extend(all.iter().flat_map(Optimized::revisions).map(|it| (it, function)));
        self.program.record_mut(function).optimized = all;
        self.relink(function);
        if !code.is_empty() {
            self.retire_code_of(function, Retired { code, ..Retired::default() });
        }
    }
}
