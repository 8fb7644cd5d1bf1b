//! Unloads private units.
//!
//! A unit that is dropped while IR refers to it waits as an *orphan*. Whoever ends its last use takes it off that
//! list under the same lock, so that no other thread is still unloading it when that call returns.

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
            self = unload(host, &self.0).unwrap_or_else(|_| host.program_mut().abandon(&self.0));
        }
    }
}

/// Unloads a unit now, unless other IR refers to it.
pub(crate) fn now(host: &Shared, unit: Unit) -> Result<()> {
    let mut program = host.program_mut();
    program.retire_unused_importers(&[unit]);
    program.check_unused(unit, &[unit])?;
    drop(program);
    unload(host, &[unit]).map(|next| next.unload(host))
}

/// Unloads a unit now, or else as soon as nothing refers to it.
pub(crate) fn eventually(host: &Shared, unit: Unit) {
    let leaving = host.program_mut().abandon(&[unit]);
    leaving.unload(host);
}

/// Runs the exit handlers and destructors of the units that are still there when their host ends.
pub(crate) fn finalize_all(host: &Shared) {
    let units: Vec<_> = host.program().private_units.keys().copied().collect();
    units.into_iter().for_each(|unit| finalize(host, unit));
}

/// Returns the orphans that can follow.
fn unload(host: &Shared, units: &[Unit]) -> Result<Leaving> {
    units.iter().for_each(|&unit| finalize(host, unit));
    let check = |program: &Program| units.iter().try_for_each(|&unit| program.check_unused(unit, units));
    let mut program = host.program_mut();
    // Destructors ran with no lock held, and somebody may have published a reference meanwhile.
    check(&program)?;
    program.set_closed(units, true);
    if program.symbols_of(units).any(|id| program.lacks_code(id)) {
        drop(program);
        provide_for_calls_under_way(host, units);
        program = host.program_mut();
        check(&program).inspect_err(|_| program.set_closed(units, false))?;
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
    Ok(program.take_unused_orphans())
}

/// A call under way may yet need any function of these closed units, and their IR is about to go. So unless
/// no thread can be inside, what has never been called is compiled now.
fn provide_for_calls_under_way(host: &Shared, units: &[Unit]) {
    let program = host.program();
    let mut symbols: Vec<_> = program.symbols_of(units).collect();
    let lends_code =
        units.iter().filter_map(|unit| program.private_units.get(unit)).any(|unit| unit.lends_code);
    drop(program);
    if lends_code || !host.are_deserted(&symbols) {
        symbols.retain(|&id| host.program().lacks_code(id));
        // A function that cannot be compiled fails its call, as it would have anyway.
        symbols.into_iter().for_each(|id| _ = compile::ahead(host, id));
    }
}

fn finalize(host: &Shared, unit: Unit) {
    let (exit_handlers, has_hooks) = match host.program().private_units.get(&unit) {
        Some(record) => (record.exit_handlers.clone(), record.lifecycle.functions().next().is_some()),
        None => return,
    };
    // SAFETY: exit handlers and destructors are due only if the embedder has vouched for the unit by running
    // its code.
    unsafe {
        exit_handlers.inspect(|handlers| handlers.run_exit_handlers());
        has_hooks.then(|| lifecycle::destruct(host, Some(unit)));
    }
}

impl Program {
    fn abandon(&mut self, units: &[Unit]) -> Leaving {
        self.orphans.extend(units);
        self.take_unused_orphans()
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
        Leaving(leaving)
    }

    /// A [companion](super::companions) that nothing needs would hold these units until the next census.
    fn retire_unused_importers(&mut self, units: &[Unit]) {
        let records = units.iter().filter_map(|unit| self.private_units.get(unit));
        if records.flat_map(|unit| &unit.importers).any(|id| self.companions.members.contains(id)) {
            self.retire_unused_companions(true);
        }
    }

    fn symbols_of(&self, units: &[Unit]) -> impl Iterator<Item = SymbolId> {
        units.iter().filter_map(|unit| self.private_units.get(unit)).flat_map(|unit| &unit.symbols).copied()
    }

    /// Makes handles fail, or work again. The slots stay as they are, so that calls under way can finish.
    fn set_closed(&self, units: &[Unit], closed: bool) {
        let functions = self.symbols_of(units).filter_map(|id| self.live(id));
        functions.for_each(|live| live.entry.closed.store(closed, Relaxed));
    }

    fn remove_unit(&mut self, unit: Unit) {
        self.set_closed(&[unit], true);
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
