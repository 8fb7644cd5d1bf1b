//! Publication: the move from a working module into the running program.

mod optimization;
mod redefinition;
mod reload;
mod signature;

use jit_host_ir::mover::Plan;
use jit_host_ir::{Module, SymbolId, verify};
use optimization::Optimization;
use redefinition::Redefinition;
pub(crate) use reload::reload;
use rustc_hash::FxHashSet;
pub(crate) use signature::is_passed_alike;

use crate::host::Shared;
use crate::premises::Premises;
use crate::program::staging::Staged;
use crate::program::{Entry, Program};
use crate::{Error, Result, WorkingModule, compile, fork};

/// What a publication does to a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// It replaces the function's code and keeps its meaning. The pristine body stays.
    Optimization,
    /// It replaces the function's definition, or adds the function.
    Redefinition,
}

/// A publication that has been mapped, verified and compiled. Dropping it changes nothing.
///
/// ```
/// use jit_host::{Change, Host, ir::Module};
///
/// let host = Host::new()?;
/// host.load(Module::parse(host.types(), "define i32 @gain() { ret i32 1 }")?)?;
/// let gain = host.function::<fn() -> i32>("gain")?;
///
/// let mut working = host.adopt(Module::parse(host.types(), "define i32 @gain() { ret i32 2 }")?)?;
/// let function = working.find("gain")?;
/// let louder = working.prepare(Change::Redefinition, &[function])?;
/// assert_eq!(unsafe { gain.call() }?, 1);
/// louder.commit()?;
/// assert_eq!(unsafe { gain.call() }?, 2);
/// # Ok::<(), jit_host::Error>(())
/// ```
#[must_use]
pub struct Prepared {
    staged: Staged,
    premises: Premises,
    work: Work,
}

enum Work {
    Optimization(Optimization),
    Redefinition(Redefinition),
}

impl Prepared {
    pub(crate) fn new(working: &mut WorkingModule, change: Change, roots: &[SymbolId]) -> Result<Self> {
        let _busy = fork::postpone();
        working.host.reclaim_if_due();
        let premises = working.premises.of(working);
        let fresh = premises.check(&working.host.program());
        let prepared =
            fresh.and_then(|()| match change {
                Change::Optimization => Optimization::prepare(working, roots)
                    .map(|(staged, work)| (staged, Work::Optimization(work))),
                Change::Redefinition => Redefinition::prepare(working, roots)
                    .map(|(staged, work)| (staged, Work::Redefinition(work))),
            });
        // Work that has been overtaken may fail in any way.
        let prepared = prepared.or_else(|error| premises.check(&working.host.program()).and(Err(error)));
        let (staged, work) = count_stale(&working.host, prepared)?;
        Ok(Self { staged, premises, work })
    }

    /// Makes it take effect: every call that starts from now on runs the new code, on every thread. This is
    /// short and compiles nothing. It fails only if something that the work rests on has changed.
    pub fn commit(self) -> Result<()> {
        self.commit_and_release(())
    }

    /// Commits, and drops a lock of the caller's before any code of the embedder's runs.
    pub(crate) fn commit_and_release<Guard>(self, guard: Guard) -> Result<()> {
        let (busy, span) = (fork::postpone(), tracing::info_span!("commit").entered());
        let Self { mut staged, premises, work } = self;
        let (host, mut events) = (staged.host.clone(), Vec::new());
        let mut program = host.program_mut();
        let checked = premises.check(&program).and_then(|()| staged.check(&program));
        let switched = checked.and_then(|()| match work {
            Work::Optimization(work) => work.commit(&mut staged, &mut program, &premises, &mut events),
            Work::Redefinition(work) => work.commit(&mut staged, &mut program, &mut events),
        });
        program.switch_to_best_code(&host, &count_stale(&host, switched)?);
        let leaving = program.take_unused_orphans();
        drop(program);
        drop((guard, span, busy));
        leaving.unload(&host);
        events.into_iter().for_each(|event| host.announce(|| event));
        Ok(())
    }
}

/// Prepares and commits.
pub(crate) fn at_once(working: &mut WorkingModule, change: Change, roots: &[SymbolId]) -> Result<()> {
    loop {
        let outcome = Prepared::new(working, change, roots).and_then(Prepared::commit);
        if !matches!(outcome, Err(Error::Stale(_))) {
            return outcome;
        }
        // Unless the work itself is outdated, only the plan of the move was.
        let is_outdated = working.premises.of(working).check(&working.host.program()).is_err();
        if is_outdated || change == Change::Optimization {
            working.clear();
            return outcome;
        }
    }
}

/// Sends a function back to its baseline code.
pub(crate) fn revert(host: &Shared, entry: &Entry) -> Result<()> {
    compile::ahead(host, entry)?;
    let mut program = host.program_mut();
    program.behind(entry)?;
    program.withdraw_optimizations(entry.symbol);
    program.switch_to_best_code(host, &[entry.symbol]);
    let leaving = program.take_unused_orphans();
    drop(program);
    leaving.unload(host);
    Ok(())
}

impl Program {
    fn withdraw_optimizations(&mut self, function: SymbolId) {
        if let Some(withdrawn) = self.live_mut(function).map(|live| live.withdraw_optimizations()) {
            self.retire(withdrawn);
        }
    }
}

fn count_stale<T>(host: &Shared, outcome: Result<T>) -> Result<T> {
    outcome
        .inspect_err(|error| host.counters.here().stale_rejected.add(matches!(error, Error::Stale(_)).into()))
}

/// Verifies whatever a plan takes from the source: its roots, and all that they bring along.
fn verify_moved(source: &Module, plan: &Plan) -> Result<()> {
    let moved: FxHashSet<_> = plan.added().iter().chain(plan.replaced()).map(|&(id, _)| id).collect();
    let mut sources = plan.values().symbols().filter(|(_, to)| !source.is_as_read() && moved.contains(to));
    Ok(sources.try_for_each(|(from, _)| verify::symbol(source, from))?)
}
