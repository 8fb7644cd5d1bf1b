//! Decides when a private unit may be [unloaded](super::unload), and by whom.
//!
//! A unit that is dropped while IR refers to it waits as an *orphan*. Whoever ends its last use takes it off that
//! list under the same lock, so that no other thread is still unloading it when that call returns. From then on
//! the unit is *leaving*: its destructors run with no lock held, so no new reference to it can be committed.

use jit_host_ir::Unit;
use rustc_hash::FxHashSet;

use super::Program;
use super::unload::Leaving;
use crate::{Error, Result};

impl Program {
    pub(super) fn take_if_unused(&mut self, unit: Unit) -> Result<Leaving> {
        self.retire_unused_importers(&[unit]);
        self.check_unused(unit, &FxHashSet::default())?;
        Ok(self.mark_leaving(vec![unit]))
    }

    pub(super) fn abandon(&mut self, unit: Unit) -> Leaving {
        self.orphans.push(unit);
        self.take_unused_orphans()
    }

    /// Every change that may end a use of a unit calls this before it releases the lock.
    pub(crate) fn take_unused_orphans(&mut self) -> Leaving {
        if self.orphans.is_empty() {
            return Leaving::default();
        }
        let mut orphans = std::mem::take(&mut self.orphans);
        self.retire_unused_importers(&orphans);
        let mut unused = FxHashSet::from_iter(orphans.iter().copied());
        let mut has_shrunk = true;
        while has_shrunk {
            has_shrunk = false;
            // A unit waits from before its users do, so going backwards settles a chain in one round.
            for unit in orphans.iter().rev() {
                if unused.contains(unit) && self.check_unused(*unit, &unused).is_err() {
                    unused.remove(unit);
                    has_shrunk = true;
                }
            }
        }
        let leaving = self.users_first(orphans.extract_if(.., |unit| unused.contains(unit)).collect());
        self.orphans = orphans;
        self.mark_leaving(leaving)
    }

    pub(super) fn take_all_orphans(&mut self) -> Vec<Unit> {
        let orphans = std::mem::take(&mut self.orphans);
        self.users_first(orphans)
    }

    /// Puts each unit after those of the others that refer to it, as far as cycles allow.
    fn users_first(&self, mut units: Vec<Unit>) -> Vec<Unit> {
        let (mut ordered, mut waiting) = (Vec::new(), FxHashSet::from_iter(units.iter().copied()));
        while let Some(last) = units.len().checked_sub(1) {
            let is_waiting = |owner: Option<Unit>| owner.is_some_and(|owner| waiting.contains(&owner));
            let next = units.iter().rposition(|&unit| self.find_use(unit, is_waiting).is_none());
            let unit = units.remove(next.unwrap_or(last));
            waiting.remove(&unit);
            ordered.push(unit);
        }
        ordered
    }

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

    /// A [companion](super::companions) that nothing needs would hold these units until the next census.
    fn retire_unused_importers(&mut self, units: &[Unit]) {
        let records = units.iter().filter_map(|unit| self.private_units.get(unit));
        if records.flat_map(|unit| &unit.importers).any(|id| self.companions.members.contains(id)) {
            self.retire_companions_that_hold(&units.iter().copied().collect());
        }
    }

    /// Fails if IR that is not `leaving` too refers to the unit.
    fn check_unused(&self, unit: Unit, leaving: &FxHashSet<Unit>) -> Result<()> {
        self.find_use(unit, |owner| owner.is_none_or(|owner| !leaving.contains(&owner))).map_or(Ok(()), Err)
    }

    /// A reference to the unit from other IR whose owner counts, as the error that it is to unloading.
    fn find_use(&self, unit: Unit, counts: impl Fn(Option<Unit>) -> bool) -> Option<Error> {
        let counts = |owner| owner != Some(unit) && counts(owner);
        let importers = self.private_units.get(&unit)?.importers.iter();
        importers.filter(|&&user| counts(self.owner(user))).find_map(|&user| {
            let mut used = None;
            for constant in self.constants_of(user) {
                constant
                    .for_each_symbol(&mut |id| used = used.or((self.owner(id) == Some(unit)).then_some(id)));
            }
            Some(Error::InUse {
                symbol: self.module[used?].name.clone(),
                user: self.module[user].name.clone(),
            })
        })
    }
}
