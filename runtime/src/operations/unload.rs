//! Unloads private units. Their destructors run between two commits.

use jit_host_ir::Unit;

use super::{Core, lifecycle};
use crate::process::error::Result;
use crate::program::Departure;

/// Unloads a unit now, unless other IR refers to it.
pub(crate) fn now(core: &Core, unit: Unit) -> Result<()> {
    let departures =
        core.commit(&[], |change| change.release_if_unused(unit).map(|()| change.take_departures()))?;
    see_off(core, departures);
    Ok(())
}

/// Unloads a unit now, or else once nothing refers to it.
pub(crate) fn eventually(core: &Core, unit: Unit) {
    let departures = core.apply(|change| {
        change.release(unit);
        change.take_departures()
    });
    see_off(core, departures);
}

/// Unloads the units whose last use a publication has ended.
pub(crate) fn waiting(core: &Core) {
    see_off(core, core.apply(|change| change.take_departures()));
}

/// Runs the exit handlers and destructors of the units that are left when their host ends.
pub(crate) fn all(core: &Core) {
    finalize(core, &core.apply(|change| change.take_all_units()));
}

/// Unloads these, and then the units that only they referred to.
fn see_off(core: &Core, mut departures: Vec<Departure>) {
    while !departures.is_empty() {
        finalize(core, &departures);
        departures = core.apply(|change| {
            for departure in departures {
                change.finish(departure);
            }
            change.take_departures()
        });
    }
}

fn finalize(core: &Core, departures: &[Departure]) {
    for unit in departures.iter().flat_map(Departure::units) {
        let found = core
            .read(|program| program.private_unit(unit).map(|it| (it.exit_handlers.clone(), it.lends_code)));
        if let Some((libraries, lends_code)) = found {
            lifecycle::end(core, Some(unit), libraries.as_deref(), lends_code);
        }
    }
}
