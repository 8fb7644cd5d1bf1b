//! Frees the internal functions and constants that came along with a redefinition, once no IR needs them.
//!
//! Each edit of a text is a new unit, with new copies of these. Such a *companion* goes when no other IR
//! refers to it, unless its address has ever been let out, since then a pointer to it may be anywhere. A label
//! table that a redefinition writes anew gives up its old memory on the same condition. Variables always stay:
//! they keep their values.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use jit_host_ir::mover::Plan;
use jit_host_ir::{Constant, Symbol, SymbolId, Unit};
use rustc_hash::{FxHashMap, FxHashSet};

use super::references::{holds_labels, mention};
use super::{Place, Program};
use crate::Result;
use crate::reclaim::Retired;

/// A claim on a companion. Its binding has one, and so has each publication under way that refers to it.
#[derive(Clone, Default)]
pub(crate) struct Lease(Arc<AtomicBool>);

impl Lease {
    /// Keeps it for good.
    pub(crate) fn let_out(&self) {
        self.0.store(true, Relaxed);
    }

    pub(crate) fn is_let_out(&self) -> bool {
        self.0.load(Relaxed)
    }

    fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}

#[derive(Default)]
pub(crate) struct Companions {
    pub(super) members: FxHashSet<SymbolId>,
    /// Every symbol whose IR may refer to a member, so that no other needs looking at.
    pub(super) users: FxHashSet<SymbolId>,
    /// How many members the last search left.
    survivors: usize,
}

impl Program {
    /// Those of a redefinition's symbols that get a lease. It also writes these label tables anew.
    pub(crate) fn choose_companions(
        &self,
        plan: &Plan,
        tables: impl Iterator<Item = SymbolId>,
    ) -> Result<FxHashSet<SymbolId>> {
        let is_constant = |symbol: &Symbol| symbol.as_global().is_some_and(|global| global.constant);
        // The embedder can name the symbols of a unit that it loaded.
        let is_loaded =
            |unit: &Unit| self.permanent_units.contains(unit) || self.private_units.contains_key(unit);
        let comes_along = |(_, symbol): &&(SymbolId, Symbol)| {
            symbol.linkage.is_local()
                && (symbol.as_function().is_some() || is_constant(symbol) && symbol.thread_local.is_none())
                && !is_loaded(&symbol.unit)
        };
        let mut chosen: FxHashSet<_> = plan.added().iter().filter(comes_along).map(|&(id, _)| id).collect();
        if !chosen.is_empty() {
            plan.roots().iter().for_each(|root| _ = chosen.remove(root));
        }
        let replaced = || plan.replaced().iter().map(|&(id, _)| id);
        let is_table =
            |&id: &SymbolId| is_constant(&self.module[id]) && holds_labels(&self.module[id], |_| true);
        'tables: for table in replaced().chain(tables).filter(is_table) {
            // Code that is not replaced with the table goes on using its old memory.
            for (id, user) in self.module.symbols() {
                if mention(user.constants()?, table) && replaced().all(|other| other != id) {
                    continue 'tables;
                }
            }
            chosen.insert(table);
        }
        Ok(chosen)
    }

    /// Retires the companions that nothing needs. Unless `is_urgent`, that waits until their number has doubled.
    pub(crate) fn retire_unused_companions(&mut self, is_urgent: bool) {
        let Companions { members, survivors, .. } = &self.companions;
        if members.is_empty() || !is_urgent && members.len() < 2 * survivors {
            return;
        }
        self.retire_companions(|_, lease| !lease.is_shared());
    }

    /// Retires the companions that nothing needs, and those that lead to these units even if work under way
    /// does. That work goes stale.
    pub(super) fn retire_companions_that_hold(&mut self, units: &FxHashSet<Unit>) {
        let (mut referrers, mut waiting) = (FxHashMap::<_, Vec<_>>::default(), Vec::new());
        for &member in &self.companions.members {
            let mut note = |id| match self.owner(id) {
                Some(owner) if units.contains(&owner) => waiting.push(member),
                _ => referrers.entry(id).or_default().push(member),
            };
            self.constants_of(member).for_each(|constant| constant.for_each_symbol(&mut note));
        }
        let mut holders = FxHashSet::default();
        while let Some(holder) = waiting.pop() {
            holders.insert(holder);
            waiting.extend(referrers.remove(&holder).unwrap_or_default());
        }
        self.retire_companions(|id, lease| holders.contains(&id) || !lease.is_shared());
    }

    fn retire_companions(&mut self, may_go: impl Fn(SymbolId, &Lease) -> bool) {
        let members = &self.companions.members;
        let is_free = |&id: &SymbolId| {
            let lease = self.binding(id).filter(|it| it.former.is_empty()).and_then(|it| it.lease.as_ref());
            lease.is_some_and(|lease| !lease.is_let_out() && may_go(id, lease))
        };
        let mut unused: FxHashSet<_> = members.iter().copied().filter(is_free).collect();
        let mut needed: Vec<_> = self.companions.users.difference(&unused).copied().collect();
        let mut users = FxHashSet::default();
        while let Some(user) = needed.pop() {
            for constant in self.constants_of(user) {
                constant.for_each_symbol(&mut |id| {
                    users.extend(members.contains(&id).then_some(user));
                    needed.extend(unused.take(&id));
                });
            }
        }
        let owners: FxHashSet<_> = unused.iter().filter_map(|&id| self.owner(id)).collect();
        for owner in owners {
            self.private_units.entry(owner).and_modify(|unit| unit.symbols.retain(|id| !unused.contains(id)));
        }
        unused.into_iter().for_each(|id| self.retire_companion(id));
        (self.companions.users, self.companions.survivors) = (users, self.companions.members.len());
    }

    fn retire_companion(&mut self, id: SymbolId) {
        self.module.remove(id).inspect(|symbol| self.expose_addresses_in(symbol));
        match self.bind(id, None).map(|binding| binding.place) {
            Some(Place::Function(live)) => {
                live.entry.closed.store(true, Relaxed);
                self.retire(Retired::Function(live));
            }
            Some(Place::Data(data)) => self.retire(Retired::Constant(data)),
            _ => {}
        }
    }

    /// The constants of a symbol's definition, and of the optimized code that it has.
    pub(super) fn constants_of(&self, id: SymbolId) -> impl Iterator<Item = &Constant> {
        let optimized = self.live(id).into_iter().flat_map(|live| live.optimizations());
        // A body that cannot be loaded can never run.
        let own = self.module.get(id).and_then(|symbol| symbol.constants().ok()).unwrap_or_default();
        own.iter().chain(optimized.flat_map(|optimized| optimized.body.constants()))
    }
}
