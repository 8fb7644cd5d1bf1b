//! Whether a symbol's users let its binding change.
//!
//! Every caller must be in the group, or else be *obsolete*: only the definitions that the group replaces lead to it.
//! Such a caller leaves the program in the same commit.

use jit_host_ir::{Module, Symbol, SymbolId, Unit};
use rustc_hash::FxHashSet;

use super::references::{calls, lets_out, mention};
use super::{Arrival, Owner, Program, Publication};
use crate::process::error::{Error, Result};

/// The whole module that a reload takes its group from.
pub(crate) struct NextVersion {
    module: Module,
    /// A linked module has several.
    units: FxHashSet<Unit>,
}

impl NextVersion {
    pub(crate) fn new(module: Module) -> Self {
        let defined = module.symbols().filter(|(_, symbol)| symbol.is_defined());
        Self { units: defined.map(|(_, symbol)| symbol.unit).chain([module.unit()]).collect(), module }
    }

    fn has_dropped(&self, symbol: &Symbol) -> bool {
        self.units.contains(&symbol.unit) && self.module.lookup(symbol.scope(), &symbol.name).is_none()
    }
}

pub(super) struct UserCheck<'a> {
    program: &'a Program,
    publication: &'a Publication,
    group: FxHashSet<SymbolId>,
    pub(super) obsolete: FxHashSet<SymbolId>,
}

impl<'a> UserCheck<'a> {
    pub(super) fn new(program: &'a Program, publication: &'a Publication) -> Self {
        let group = publication.arrivals.iter().map(|arrival| arrival.id).collect();
        Self { program, publication, group, obsolete: FxHashSet::default() }
    }

    /// Fails if IR that stays relies on what a symbol has been so far.
    pub(super) fn check(&mut self, &Arrival { id, ref record, .. }: &Arrival) -> Result<()> {
        let program = self.program;
        let (old, name) = (program.record(id), &program.module[id].name);
        let mut users = program.users(id).map(|user| (user, &program.module[user]));
        if program.is_bound_import(id) {
            let Some((_, variable)) = users.find(|(_, user)| user.as_function().is_none()) else {
                return Ok(());
            };
            let reason = format!("@{} has been given the address of its native namesake", variable.name);
            return Err(Error::refused(name, reason));
        }
        let Some(entry) = old.place.entry() else { return Ok(()) };
        let refuse = |reason: String| {
            let reason =
                format!("its signature, or an attribute that callers rely on, differs, and {reason}");
            Err(Error::refused(name, reason))
        };
        let moves = record.place.entry().is_none_or(|new| !new.is(entry));
        for (user_id, user) in users {
            if moves && lets_out(user, id) {
                return refuse(format!("@{} takes its address", user.name));
            }
            if !self.group.contains(&user_id) && calls(user, id) && !self.note_obsolete(user_id) {
                return refuse(format!("its caller @{} is not in the group", user.name));
            }
        }
        if moves && old.is_exposed { refuse("its address has been taken".into()) } else { Ok(()) }
    }

    /// Notes a function and its callers outside the group. Returns whether they can all go.
    fn note_obsolete(&mut self, function: SymbolId) -> bool {
        let (program, mut pending) = (self.program, vec![function]);
        while let Some(id) = pending.pop() {
            if !self.obsolete.insert(id) {
                continue;
            }
            if !self.is_expendable(id) {
                return false;
            }
            for (user_id, user) in program.users(id).map(|user| (user, &program.module[user])) {
                if user.as_function().is_none() || lets_out(user, id) {
                    return false;
                }
                if !self.group.contains(&user_id) && calls(user, id) {
                    pending.push(user_id);
                }
            }
        }
        true
    }

    /// Is it a helper, or a function that a reloaded module no longer has, and one that nothing new refers to?
    fn is_expendable(&self, id: SymbolId) -> bool {
        let (record, Publication { arrivals, next_version, .. }) =
            (self.program.record(id), self.publication);
        let is_unwanted = match &record.owner {
            Owner::Host => {
                next_version.as_ref().is_some_and(|next| next.has_dropped(&self.program.module[id]))
            }
            Owner::Unit(_) => false,
            Owner::Users(lease) => lease.leaves_with.is_none(),
        };
        let is_user = |arrival: &Arrival| mention(arrival.symbol.constants().unwrap_or_default(), id);
        is_unwanted && !record.is_exposed && !record.is_sealed && !arrivals.iter().any(is_user)
    }
}
