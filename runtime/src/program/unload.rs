//! Unloads private units.
//!
//! A unit that is dropped while IR refers to it waits as an *orphan*. Whoever ends its last use takes it off that
//! list under the same lock, so that no other thread is still unloading it when that call returns. From then on
//! the unit is *leaving*: its destructors run with no lock held, so no new reference to it can be committed.

use std::sync::atomic::Ordering::Relaxed;

use jit_host_ir::{SymbolId, Unit};

use super::gate::NO_CODE;
use super::staging::Switched;
use super::{PrivateUnit, Program, lifecycle};
use crate::host::Shared;
use crate::reclaim::Retired;
use crate::{Error, Result, compile};

/// Units that only each other refer to, and that one thread has taken on to unload.
#[must_use]
#[derive(Default)]
pub(crate) struct Leaving(Vec<Unit>);

impl Leaving {
    /// Unloads them, and then the orphans that only they referred to. No lock may be held.
    pub(crate) fn unload(mut self, host: &Shared) {
        while !self.0.is_empty() {
            self = unload(host, &self.0);
        }
    }
}

/// Unloads a unit now, unless other IR refers to it.
pub(crate) fn now(host: &Shared, unit: Unit) -> Result<()> {
    let mut program = host.program_mut();
    program.retire_unused_importers(&[unit]);
    program.check_unused(unit, &[unit])?;
    let leaving = program.mark_leaving(vec![unit]);
    drop(program);
    leaving.unload(host);
    Ok(())
}

/// Unloads a unit now, or else as soon as nothing refers to it.
pub(crate) fn eventually(host: &Shared, unit: Unit) {
    let mut program = host.program_mut();
    program.orphans.push(unit);
    let leaving = program.take_unused_orphans();
    drop(program);
    leaving.unload(host);
}

/// Runs the exit handlers and destructors of the orphans, which are the only units left when their host ends.
pub(crate) fn finalize_all(host: &Shared) {
    // A publication may outlast the host's handles, and must not unload them meanwhile.
    let units = std::mem::take(&mut host.program_mut().orphans);
    units.into_iter().for_each(|unit| finalize(host, unit));
}

/// Returns the orphans that can follow.
fn unload(host: &Shared, units: &[Unit]) -> Leaving {
    units.iter().for_each(|&unit| finalize(host, unit));
    let mut program = host.program_mut();
    program.close(units);
    if program.symbols_of(units).any(|id| program.lacks_code(id)) {
        drop(program);
        provide_for_calls_under_way(host, units);
        program = host.program_mut();
    }
    // Code that was compiled ahead reaches its slot only on a first call.
    let is_waiting = |&id: &SymbolId| {
        let live = program.live(id).filter(|live| live.best_code().is_some());
        live.is_some_and(|live| live.entry.gate.current(host.epoch()) == NO_CODE)
    };
    let waiting: Switched = program.symbols_of(units).filter(is_waiting).collect();
    if !waiting.is_empty() {
        program.switch_to_best_code(host, &waiting);
    }
    units.iter().for_each(|&unit| program.remove_unit(unit));
    program.take_unused_orphans()
}

/// A call under way may yet need any function of these closed units, and their IR is about to go. So unless
/// no thread can be inside, what has never been called is compiled now.
fn provide_for_calls_under_way(host: &Shared, units: &[Unit]) {
    let program = host.program();
    let symbols: Vec<_> = program.symbols_of(units).collect();
    let uncompiled = symbols.iter().filter(|&&id| program.lacks_code(id));
    let uncompiled: Vec<_> = uncompiled.filter_map(|&id| program.entry_of(id).ok()).collect();
    let lends_code =
        units.iter().filter_map(|unit| program.private_units.get(unit)).any(|unit| unit.lends_code);
    drop(program);
    if lends_code || !host.are_deserted(&symbols) {
        // A function that cannot be compiled fails its call, as it would have anyway.
        uncompiled.iter().for_each(|entry| _ = compile::ahead(host, entry));
    }
}

fn finalize(host: &Shared, unit: Unit) {
    let (exit_handlers, has_hooks) = match host.program().private_units.get(&unit) {
        Some(record) => (record.exit_handlers.clone(), record.lifecycle.functions().next().is_some()),
        None => return,
    };
    // SAFETY: exit handlers and destructors are due only if the embedder has vouched for the unit by running
    // its code.
    let run_exit_handlers = || exit_handlers.iter().for_each(|all| unsafe { all.run_exit_handlers() });
    run_exit_handlers();
    if has_hooks {
        // SAFETY: as above.
        _ = unsafe { lifecycle::destruct(host, Some(unit)) };
        // A destructor may have registered more.
        run_exit_handlers();
    }
}

impl Program {
    fn mark_leaving(&mut self, units: Vec<Unit>) -> Leaving {
        for unit in &units {
            self.private_units.entry(*unit).and_modify(|record| record.leaves_with = Some(units[0]));
        }
        Leaving(units)
    }

    /// Fails if one of these units is leaving, unless IR of that owner leaves with it.
    pub(crate) fn check_available(&self, units: &[Unit], user: Option<Unit>) -> Result<()> {
        let leaves_with = |unit: &Unit| self.private_units.get(unit)?.leaves_with;
        let mut groups = units.iter().filter_map(leaves_with);
        groups
            .all(|group| Some(group) == user.as_ref().and_then(leaves_with))
            .then_some(())
            .ok_or(Error::Unloaded)
    }

    /// Every change that may end a use of a unit calls this before it releases the lock.
    pub(crate) fn take_unused_orphans(&mut self) -> Leaving {
        if self.orphans.is_empty() {
            return Leaving::default();
        }
        let mut leaving = std::mem::take(&mut self.orphans);
        self.retire_unused_importers(&leaving);
        while let Some(used) = leaving.iter().position(|&unit| self.check_unused(unit, &leaving).is_err()) {
            self.orphans.push(leaving.swap_remove(used));
        }
        self.mark_leaving(leaving)
    }

    /// A [companion](super::companions) that nothing needs would hold these units until the next census.
    fn retire_unused_importers(&mut self, units: &[Unit]) {
        let records = units.iter().filter_map(|unit| self.private_units.get(unit));
        if records.flat_map(|unit| &unit.importers).any(|id| self.companions.members.contains(id)) {
            self.retire_companions_despite_leases();
        }
    }

    fn symbols_of(&self, units: &[Unit]) -> impl Iterator<Item = SymbolId> {
        units.iter().filter_map(|unit| self.private_units.get(unit)).flat_map(|unit| &unit.symbols).copied()
    }

    /// Makes handles fail. The slots stay as they are, so that calls under way can finish.
    fn close(&self, units: &[Unit]) {
        let functions = self.symbols_of(units).filter_map(|id| self.live(id));
        functions.for_each(|live| live.entry.closed.store(true, Relaxed));
    }

    fn remove_unit(&mut self, unit: Unit) {
        self.close(&[unit]);
        let Some(record) = self.private_units.remove(&unit) else { return };
        let mut bindings = Vec::with_capacity(record.symbols.len());
        for &id in &record.symbols {
            self.module.remove(id).inspect(|symbol| self.expose_addresses_in(symbol));
            bindings.extend(self.bind(id, None));
        }
        let PrivateUnit { uses, exit_handlers, lends_code, .. } = record;
        self.retire(Retired::Unit { bindings, uses, _exit_handlers: exit_handlers, is_pinned: lends_code });
    }

    /// Fails if IR that is not `leaving` too refers to the unit.
    fn check_unused(&self, unit: Unit, leaving: &[Unit]) -> Result<()> {
        let Some(record) = self.private_units.get(&unit) else { return Ok(()) };
        let stays = |&&user: &&SymbolId| self.owner(user).is_none_or(|owner| !leaving.contains(&owner));
        for (&user, symbol) in
            record.importers.iter().filter(stays).filter_map(|id| Some((id, self.module.get(*id)?)))
        {
            let mut used = None;
            for constant in self.constants_of(user) {
                constant
                    .for_each_symbol(&mut |id| used = used.or((self.owner(id) == Some(unit)).then_some(id)));
            }
            if let Some(used) = used {
                return Err(Error::InUse {
                    symbol: self.module[used].name.clone(),
                    user: symbol.name.clone(),
                });
            }
        }
        Ok(())
    }
}
