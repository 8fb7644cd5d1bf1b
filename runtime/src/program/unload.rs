//! Unloads private units.

use std::sync::atomic::Ordering::Relaxed;

use jit_host_ir::{SymbolId, Unit};

use super::{Program, lifecycle};
use crate::host::Shared;
use crate::reclaim::Retired;
use crate::{Error, Result};

/// Unloads a unit now, unless other IR refers to it.
pub(crate) fn now(host: &Shared, unit: Unit) -> Result<()> {
    host.program().check_unused(unit, &[unit])?;
    unload(host, &[unit])?;
    orphans(host);
    Ok(())
}

/// Unloads a unit as soon as nothing refers to it.
pub(crate) fn eventually(host: &Shared, unit: Unit) {
    host.program_mut().orphans.push(unit);
    orphans(host);
}

/// Unloads the waiting units that only other such units refer to.
pub(crate) fn orphans(host: &Shared) {
    // While these leave, another thread may add a unit that only they refer to.
    while let leaving @ [_, ..] = &take_unused_orphans(host)[..] {
        if unload(host, leaving).is_err() {
            host.program_mut().orphans.extend(leaving);
        }
    }
}

/// Runs the exit handlers and destructors of the units that are still there when their host ends.
pub(crate) fn finalize_all(host: &Shared) {
    let units: Vec<_> = host.program().private_units.keys().copied().collect();
    units.into_iter().for_each(|unit| finalize(host, unit));
}

fn take_unused_orphans(host: &Shared) -> Vec<Unit> {
    let mut leaving = Vec::new();
    if host.program().orphans.is_empty() {
        return leaving;
    }
    let mut program = host.program_mut();
    std::mem::swap(&mut leaving, &mut program.orphans);
    while let Some(used) = leaving.iter().position(|&unit| program.check_unused(unit, &leaving).is_err()) {
        program.orphans.push(leaving.swap_remove(used));
    }
    leaving
}

fn unload(host: &Shared, units: &[Unit]) -> Result<()> {
    units.iter().for_each(|&unit| finalize(host, unit));
    let mut program = host.program_mut();
    // Destructors ran with no lock held, and somebody may have published a reference meanwhile.
    units.iter().try_for_each(|&unit| program.check_unused(unit, units))?;
    units.iter().for_each(|&unit| program.remove_unit(unit));
    Ok(())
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
    fn remove_unit(&mut self, unit: Unit) {
        let Some(record) = self.private_units.remove(&unit) else { return };
        let mut bindings = Vec::with_capacity(record.symbols.len());
        for &id in &record.symbols {
            // Its slots stay as they are, so that calls under way can finish.
            self.live(id).inspect(|live| live.entry.closed.store(true, Relaxed));
            self.module.remove(id).inspect(|symbol| self.expose_addresses_in(symbol));
            bindings.extend(self.bind(id, None));
        }
        let retired = Retired::Unit { bindings, uses: record.uses, _exit_handlers: record.exit_handlers };
        if record.lends_code { std::mem::forget(retired) } else { self.retire(retired) }
    }

    /// Fails if IR that is not `leaving` too refers to the unit.
    fn check_unused(&self, unit: Unit, leaving: &[Unit]) -> Result<()> {
        let Some(record) = self.private_units.get(&unit) else { return Ok(()) };
        let stays = |&&user: &&SymbolId| self.owner(user).is_none_or(|owner| !leaving.contains(&owner));
        for (&user, symbol) in
            record.importers.iter().filter(stays).filter_map(|id| Some((id, self.module.get(*id)?)))
        {
            let optimized = self.live(user).into_iter().flat_map(|live| live.optimizations());
            let mut used = None;
            for constant in
                symbol.constants()?.iter().chain(optimized.flat_map(|optimized| optimized.body.constants()))
            {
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
