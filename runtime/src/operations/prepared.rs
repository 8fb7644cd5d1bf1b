//! Publication: the move from a working module into the running program.

use jit_host_ir::mover::Plan;
use jit_host_ir::{Module, SymbolId, verify};
use rustc_hash::FxHashSet;

use super::staging::Staged;
use super::{Core, Event, WorkingModule, optimization, redefinition};
use crate::process::error::{Error, Result};
use crate::process::fork;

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
    change: Change,
    /// One for each function that was asked for.
    events: Vec<Event>,
}

impl Prepared {
    pub(super) fn new(working: &mut WorkingModule, change: Change, roots: &[SymbolId]) -> Result<Self> {
        working.core.reclaim_if_due();
        let mut staged = Staged::new(&working.core, working.types());
        staged.reads = working.premises();
        let events = match change {
            Change::Optimization => optimization::prepare(working, roots, &mut staged),
            Change::Redefinition => redefinition::prepare(working, roots, &mut staged),
        };
        // Work that has been overtaken may fail in any way.
        let events =
            events.or_else(|error| staged.core.read(|program| program.check(&staged.reads)).and(Err(error)));
        staged.finish_preparing();
        Ok(Self { events: count_stale(&staged.core, events)?, staged, change })
    }

    pub(super) fn of(staged: Staged, change: Change, events: Vec<Event>) -> Self {
        Self { staged, change, events }
    }

    /// Makes it take effect: every call that starts from now on runs the new code, on every thread. This is
    /// short: it compiles nothing, and runs none of the program's code. It fails only if something that the work
    /// rests on has changed.
    pub fn commit(mut self) -> Result<()> {
        let Self { staged, change, events } = &mut self;
        let outcome = tracing::info_span!("commit").in_scope(|| staged.commit(|_| ()));
        let mut installed = count_stale(&staged.core, outcome)?.into_iter();
        match change {
            Change::Redefinition => staged.core.engine.counters.here().redefinitions.add(events.len()),
            Change::Optimization => events.retain(|_| installed.next() == Some(true)),
        }
        for event in events {
            staged.core.announce(event);
        }
        Ok(())
    }
}

/// Prepares and commits.
pub(super) fn at_once(working: &mut WorkingModule, change: Change, roots: &[SymbolId]) -> Result<()> {
    loop {
        let outcome = Prepared::new(working, change, roots).and_then(Prepared::commit);
        if !matches!(outcome, Err(Error::Stale(_))) {
            return outcome;
        }
        // Unless the work itself is outdated, only the plan of the move was.
        let premises = working.premises();
        if change == Change::Optimization || working.core.read(|program| program.check(&premises)).is_err() {
            working.clear();
            return outcome;
        }
    }
}

fn count_stale<T>(core: &Core, outcome: Result<T>) -> Result<T> {
    if let Err(Error::Stale(_)) = outcome {
        core.engine.counters.here().stale_rejected.add(1);
    }
    outcome
}

/// Verifies whatever a plan takes from the source: its roots, and all that they bring along.
pub(super) fn verify_moved(source: &Module, plan: &Plan) -> Result<()> {
    if source.is_as_read() {
        return Ok(());
    }
    let _busy = fork::postpone();
    let moved: FxHashSet<_> = plan.added().iter().chain(plan.replaced()).map(|&(id, _)| id).collect();
    for (from, _) in plan.values().symbols().filter(|(_, to)| moved.contains(to)) {
        verify::symbol(source, from)?;
    }
    Ok(())
}
