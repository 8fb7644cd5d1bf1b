//! Unloads private units.

use std::sync::atomic::Ordering::Relaxed;

use jit_host_ir::{SymbolId, Unit};

use super::{Program, lifecycle};
use crate::host::Shared;
use crate::reclaim::Retired;
use crate::{Error, Result, fork};

/// Unloads a unit now, unless other IR refers to it.
pub(crate) fn now(host: &Shared, unit: Unit) -> Result<()> {
    host.program().check_unused(unit, &[unit])?;
    finalize(host, unit);
    remove(host, &[unit])?;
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
    let mut program = host.program_mut();
    let mut leaving = program.orphans.clone();
    while let Some(used) = leaving.iter().position(|&unit| program.check_unused(unit, &leaving).is_err()) {
        leaving.swap_remove(used);
    }
    program.orphans.retain(|unit| !leaving.contains(unit));
    drop(program);
    leaving.iter().for_each(|&unit| finalize(host, unit));
    if !leaving.is_empty() && remove(host, &leaving).is_err() {
        host.program_mut().orphans.extend(leaving);
    }
}

fn finalize(host: &Shared, unit: Unit) {
    let exit_handlers =
        host.program().private_units.get(&unit).and_then(|record| record.exit_handlers.clone());
    // SAFETY: exit handlers and destructors are due only if the embedder has vouched for the unit by running
    // its code.
    unsafe {
        exit_handlers.inspect(|handlers| handlers.run_exit_handlers());
        _ = lifecycle::destruct(host, Some(unit));
    }
}

fn remove(host: &Shared, units: &[Unit]) -> Result<()> {
    let _busy = fork::postpone();
    let mut program = host.program_mut();
    // Destructors ran with no lock held, and somebody may have published a reference meanwhile.
    units.iter().try_for_each(|&unit| program.check_unused(unit, units))?;
    let mut retired = Vec::new();
    for &unit in units {
        let Some(record) = program.private_units.remove(&unit) else { continue };
        let mut bindings = Vec::with_capacity(record.symbols.len());
        for &id in &record.symbols {
            // Its slots stay as they are, so that calls under way can finish.
            program.live(id).inspect(|live| live.entry.closed.store(true, Relaxed));
            program.module.remove(id);
            bindings.extend(program.bind(id, None));
        }
        retired.push(Retired::unit(bindings, record));
    }
    drop(program);
    host.retire(retired);
    Ok(())
}

impl Program {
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
