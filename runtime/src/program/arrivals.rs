//! Takes in new symbols, new definitions and optimized code.

use std::sync::{Arc, OnceLock};

use jit_host_ir::{Symbol, SymbolId};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::graph::Node;
use super::signature::{self, Fit};
use super::users::{NextVersion, UserCheck};
use super::{Optimization, Owner, Program, Record, Transaction};
use crate::code::{Place, Retired, Revision};
use crate::process::error::{Error, Result};

/// All that one load or one publication brings. It has its memory and its code already.
#[derive(Default)]
pub(crate) struct Publication {
    pub(crate) arrivals: Vec<Arrival>,
    pub(crate) optimizations: Vec<Optimization>,
    /// The symbols that it refers to or replaces, and that may lead to a private unit.
    pub(crate) perishable: Vec<SymbolId>,
    /// The symbols whose addresses it lets out, as far as that decides how long they stay.
    pub(crate) escapes: Vec<SymbolId>,
    /// Whether it imports something through which native code may keep its addresses for good.
    pub(crate) lends_code: bool,
    /// Whether its references are left out of the graph until they are needed.
    pub(crate) is_unindexed: bool,
    pub(crate) next_version: Option<Arc<NextVersion>>,
}

/// A symbol that is new, or that replaces the one with its id.
pub(crate) struct Arrival {
    pub(crate) id: SymbolId,
    pub(crate) symbol: Symbol,
    pub(crate) record: Record,
    /// The revision that it was planned to follow.
    pub(crate) replaces: Option<Revision>,
}

impl Program {
    /// Fails unless the program can take a publication whose reads still hold. Returns the callers that it makes obsolete.
    pub(crate) fn check_publication(&self, publication: &Publication) -> Result<FxHashSet<SymbolId>> {
        let Publication { arrivals, optimizations, perishable, .. } = publication;
        // A departure's order is settled, so what is leaving may be optimized, but gets no new definition.
        if arrivals.iter().any(|arrival| arrival.symbol.is_defined()) {
            self.check_available(perishable, &Owner::Host)?;
        }
        let mut users = None;
        for arrival in arrivals {
            let Arrival { id, symbol, record, replaces } = arrival;
            if let Place::Native { address, .. } = record.place
                && !symbol.is_defined()
                && !symbol.linkage.is_local()
            {
                self.check_native(&symbol.name, address)?;
            }
            if let Some(planned) = *replaces {
                self.check_successor(arrival, planned)?;
                if record.generation != self.record(*id).generation {
                    users.get_or_insert_with(|| UserCheck::new(self, publication)).check(arrival)?;
                }
            }
        }
        for optimization in optimizations {
            self.check_available(perishable, &self.record(optimization.function).owner)?;
        }
        Ok(users.map(|users| users.obsolete).unwrap_or_default())
    }

    /// The last of two redefinitions wins, provided that it serves the callers of the first.
    fn check_successor(&self, Arrival { id, symbol, record, .. }: &Arrival, planned: Revision) -> Result<()> {
        let (old_symbol, old) = (&self.module[*id], self.record(*id));
        if old.is_sealed {
            return Err(Error::Sealed(old_symbol.name.clone()));
        }
        if old.revision == planned
            || old.generation == record.generation
                && signature::fit(&record.types, old_symbol, symbol) == Fit::Same
        {
            return Ok(());
        }
        Err(Error::Stale(old_symbol.name.clone()))
    }
}

impl Transaction<'_> {
    /// Takes in a publication, and empties it of symbols and code. Returns whether each optimization took effect.
    pub(crate) fn publish(&mut self, publication: &mut Publication) -> Result<Vec<bool>> {
        let obsolete = self.check_publication(publication)?;
        let (lends_code, is_unindexed) = (publication.lends_code, publication.is_unindexed);
        let Publication { arrivals, optimizations, perishable, escapes, .. } = publication;
        let mut ids = SmallVec::<[_; 4]>::new();
        let (mut outgoing, mut moved_tables, mut rebound) = (Retired::default(), Vec::new(), Vec::new());
        for arrival in arrivals.iter().filter(|arrival| arrival.replaces.is_some()) {
            self.part_with(arrival, &mut outgoing);
            if self.is_bound_import(arrival.id) {
                rebound.push(arrival.id);
            }
        }
        if !obsolete.is_empty() {
            self.remove(&Vec::from_iter(obsolete.into_iter().map(Node::Symbol)));
        }
        // Code has the old address of an import in it, and so has to be made again.
        let mut renewed = Vec::new();
        for import in rebound {
            renewed.extend(self.users(import));
        }
        renewed.sort_unstable();
        renewed.dedup();

        self.program.module.reserve(arrivals.len());
        self.program.records.reserve(arrivals.len());
        for arrival in arrivals.drain(..) {
            ids.push(arrival.id);
            if lends_code
                && let Owner::Unit(unit) = arrival.record.owner
                && arrival.replaces.is_none()
            {
                self.private_unit_mut(unit).lends_code = true;
            }
            match arrival.replaces {
                Some(_) => moved_tables.extend(self.replace(arrival, &mut outgoing)),
                None => self.add(arrival),
            }
        }
        self.program.is_indexed &= !is_unindexed;
        if !is_unindexed {
            for &id in &ids {
                self.relink(id);
                self.suspect(id);
            }
        }
        if !renewed.is_empty() || !moved_tables.is_empty() {
            let group = FxHashSet::from_iter(ids);
            for user in renewed.into_iter().filter(|user| !group.contains(user)) {
                self.renew(user);
            }
            for (table, place) in moved_tables {
                self.dispose_of_table(table, place, &group);
            }
        }
        if !outgoing.is_empty() {
            self.retired.push(outgoing);
        }
        for &id in escapes.iter() {
            // Faster code lets out no more than the definition that the release has answered for.
            if optimizations.is_empty() || !self.is_released(id) {
                self.expose(id);
            }
        }
        if lends_code {
            self.note_lending(perishable);
        }
        let mut installed = Vec::new();
        for optimization in optimizations.drain(..) {
            installed.push(self.install(optimization));
        }
        Ok(installed)
    }

    /// Does for a symbol that is about to be replaced whatever needs the program as it was.
    fn part_with(&mut self, Arrival { id, record: new, .. }: &Arrival, outgoing: &mut Retired) {
        self.withdraw(*id);
        self.note_escapes_of(*id);
        let old = self.record(*id);
        if old.baseline().is_some() {
            outgoing.notices.extend(self.engine.notice(&self.module[*id].name, None));
        }
        match old.place.entry().zip(new.place.entry()) {
            Some((before, after)) if before.is(after) => {
                outgoing.definitions.extend(old.definition.get().cloned())
            }
            // Old frames go on calling the old function.
            Some(_) => self.close(*id, outgoing),
            None => {}
        }
    }

    fn add(&mut self, Arrival { id, symbol, record, .. }: Arrival) {
        if let Owner::Unit(unit) = record.owner {
            self.private_unit_mut(unit).symbols.push(id);
        }
        if let Some(entry) = record.place.entry() {
            self.program.by_address.insert(entry.address(), id);
        }
        let has_code = record.baseline().is_some();
        self.program.records.insert(id, record);
        self.program.module.fill(id, symbol).expect("its name was read to be free");
        if has_code {
            self.activate(id);
        }
    }

    /// Returns the memory that a variable has moved out of.
    fn replace(&mut self, arrival: Arrival, outgoing: &mut Retired) -> Option<(SymbolId, Place)> {
        let Arrival { id, symbol, record, .. } = arrival;
        let was_defined = self.module[id].is_defined();
        if !was_defined && let Some(entry) = record.place.entry() {
            // Nothing holds a declaration to the signature of the definition that it gets.
            entry.set_signature(&record.types, &symbol);
        }
        self.program.module.edit(id, |old| *old = symbol).expect("it keeps its name");
        let new = self.program.record_mut(id);
        let old = std::mem::replace(new, record);
        (new.referents, new.former, new.is_exposed) = (old.referents, old.former, old.is_exposed);
        if was_defined || matches!(old.owner, Owner::Unit(_)) {
            new.owner = old.owner;
        }
        let (generation, address) = (new.generation, new.place.entry().map(|entry| entry.address()));
        if self.is_released(id) {
            self.hold(id);
        }
        self.expire(old.revision);
        if old.generation != generation {
            self.expire(old.generation);
        }
        self.activate(id);
        let old_address = old.place.entry().map(|entry| entry.address());
        if old_address != address {
            self.program.by_address.extend(address.map(|address| (address, id)));
            if let Some(old_address) = old_address {
                self.program.by_address.remove(&old_address);
                outgoing.places.push(old.place);
                return None;
            }
        }
        matches!(old.place, Place::Data(_)).then_some((id, old.place))
    }

    /// A table of labels is written anew with its function. Its old memory goes unless it may still be read.
    fn dispose_of_table(&mut self, table: SymbolId, place: Place, group: &FxHashSet<SymbolId>) {
        let is_constant = self.module[table].as_global().is_some_and(|global| global.constant);
        let is_private = self.is_indexed && self.users(table).all(|user| group.contains(&user));
        if is_constant && is_private && !self.record(table).is_exposed {
            self.retired.push(Retired { places: vec![place], ..Retired::default() });
        } else {
            self.program.record_mut(table).former.push(place);
        }
    }

    /// Takes all code from a function, which keeps its body.
    fn renew(&mut self, id: SymbolId) {
        self.withdraw(id);
        let revision = self.fresh_revision();
        let record = self.program.record_mut(id);
        let Some(old) = record.definition.take() else { return };
        (record.revision, record.definition) = (revision, OnceLock::from(Arc::new(old.renewed(revision))));
        self.expire(old.revision);
        self.activate(id);
        self.retire_code_of(id, Retired { definitions: [old].into(), ..Retired::default() });
    }

    /// A publication may lend whatever it refers to.
    fn note_lending(&mut self, referents: &[SymbolId]) {
        self.program.lends_code = true;
        for &id in referents {
            if let Some(unit) =
                self.record(id).home().and_then(|unit| self.program.private_units.get_mut(&unit))
            {
                unit.lends_code = true;
            }
        }
    }
}
