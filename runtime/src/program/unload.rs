//! Unloads private units.

use std::sync::atomic::Ordering::Relaxed;

use jit_host_ir::{SymbolId, Unit};

use super::staging::Switched;
use super::{PrivateUnit, Program, lifecycle};
use crate::host::Shared;
use crate::process::gate::NO_CODE;
use crate::reclaim::Retired;
use crate::{Result, compile};

/// Units that only each other refer to, and that one thread has taken on to unload.
#[must_use]
#[derive(Default)]
pub(crate) struct Leaving(pub(super) Vec<Unit>);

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
    let leaving = host.program_mut().take_if_unused(unit)?;
    leaving.unload(host);
    Ok(())
}

/// Unloads a unit now, or else as soon as nothing refers to it.
pub(crate) fn eventually(host: &Shared, unit: Unit) {
    let leaving = host.program_mut().abandon(unit);
    leaving.unload(host);
}

/// Runs the exit handlers and destructors of the orphans, which are the only units left when their host ends.
pub(crate) fn finalize_all(host: &Shared) {
    // A publication may outlast the host's handles, and must not unload them meanwhile.
    let units = host.program_mut().take_all_orphans();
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
    let uncompiled: Vec<_> = symbols.iter().filter_map(|&id| program.entry_lacking_code(id)).collect();
    let lends_code =
        units.iter().filter_map(|unit| program.private_units.get(unit)).any(|unit| unit.lends_code);
    drop(program);
    if lends_code || !host.are_deserted(&symbols) {
        // A function that cannot be compiled fails its call, as it would have anyway.
        uncompiled.iter().for_each(|entry| _ = compile::ahead(host, entry));
    }
}

fn finalize(host: &Shared, unit: Unit) {
    let (libraries, lends_code) = match host.program().private_units.get(&unit) {
        Some(record) if record.exit_handlers.is_some() || record.lifecycle.functions().next().is_some() => {
            (record.exit_handlers.clone(), record.lends_code)
        }
        _ => return,
    };
    lifecycle::end(host, Some(unit), libraries.as_deref(), lends_code);
}

impl Program {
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
}
