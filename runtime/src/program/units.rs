//! The life of a private unit.
//!
//! ```text
//! Held --drop--> Dropped --last use ends--> Leaving --destructors have run--> gone
//! ```
//!
//! A unit that has no destructors or exit handlers to run is gone as soon as its last use ends.

use std::sync::Arc;

use jit_host_backend::Libraries;
use jit_host_ir::{Module, SymbolId, Unit};
use rustc_hash::FxHashSet;

use super::graph::Node;
use super::{Lifecycle, Owner, Program, Transaction};
use crate::code::Retired;
use crate::process::error::{Error, Result};

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum State {
    /// The embedder has its handle.
    #[default]
    Held,
    /// It stays for as long as other IR refers to it.
    Dropped,
    /// It gets no new user, but for the units that leave together with this one.
    Leaving(Unit),
}

/// A unit that can be unloaded.
#[derive(Default)]
pub(crate) struct PrivateUnit {
    pub(super) state: State,
    pub(super) symbols: Vec<SymbolId>,
    lifecycle: Lifecycle,
    /// What its calls of `atexit` register with, if it makes any.
    pub(crate) exit_handlers: Option<Arc<Libraries>>,
    /// Whether native code may keep its addresses for good.
    pub(crate) lends_code: bool,
    /// In a sealed host, the code that its functions used to have.
    pub(super) outdated: Retired,
}

/// Units that only each other refer to. Whoever takes this runs their destructors, and then [removes](Transaction::finish) them.
#[must_use]
pub(crate) struct Departure(Vec<Node>);

impl Departure {
    /// Users come before the units that they use.
    pub(crate) fn units(&self) -> impl Iterator<Item = Unit> {
        self.0.iter().filter_map(|node| if let Node::Unit(unit) = node { Some(*unit) } else { None })
    }
}

impl Program {
    pub(crate) fn is_permanent(&self, unit: Unit) -> bool {
        self.permanent_units.contains(&unit)
    }

    pub(crate) fn private_unit(&self, unit: Unit) -> Option<&PrivateUnit> {
        self.private_units.get(&unit)
    }

    /// The symbols that go with a private unit.
    pub(crate) fn members_of(&self, unit: Unit) -> Result<&[SymbolId]> {
        Ok(&self.private_unit(unit).ok_or(Error::Unloaded)?.symbols)
    }

    /// Is it a private unit that has neither gone nor begun to? A helper may outlive its home.
    pub(crate) fn takes_members(&self, unit: Unit) -> bool {
        self.private_units.get(&unit).is_some_and(|unit| matches!(unit.state, State::Held | State::Dropped))
    }

    /// The hooks of a private unit, or those of all the permanent ones.
    pub(crate) fn lifecycle(&self, unit: Option<Unit>) -> Option<&Lifecycle> {
        match unit {
            None => Some(&self.lifecycle),
            Some(unit) => Some(&self.private_units.get(&unit)?.lifecycle),
        }
    }

    pub(crate) fn lifecycles(&self) -> impl Iterator<Item = &Lifecycle> + Clone {
        [&self.lifecycle].into_iter().chain(self.private_units.values().map(|unit| &unit.lifecycle))
    }

    /// Names the departure that something with this owner is part of.
    fn departure_of(&self, owner: &Owner) -> Option<Unit> {
        match owner {
            Owner::Host => None,
            Owner::Unit(unit) => match self.private_units.get(unit)?.state {
                State::Leaving(first) => Some(first),
                State::Held | State::Dropped => None,
            },
            Owner::Users(lease) => lease.leaves_with,
        }
    }

    /// Fails if one of these symbols is leaving, unless IR of this owner leaves with it.
    pub(super) fn check_available(&self, symbols: &[SymbolId], user: &Owner) -> Result<()> {
        let own = self.departure_of(user);
        let mut departures = symbols.iter().filter_map(|&id| self.departure_of(&self.record(id).owner));
        if departures.all(|other| Some(other) == own) { Ok(()) } else { Err(Error::Unloaded) }
    }

    fn in_use(&self, unit: Unit) -> Error {
        let node = Node::Unit(unit);
        let mut uses = self.members(node).flat_map(|used| self.users(used).map(move |user| (used, user)));
        match uses.find(|&(_, user)| self.node_of(user) != Some(node)) {
            Some((used, user)) => {
                Error::InUse { symbol: self.module[used].name.clone(), user: self.module[user].name.clone() }
            }
            None => Error::Unloaded,
        }
    }
}

impl Transaction<'_> {
    /// Notes that a module has been loaded, as `unit` or else as a private unit. The first that is loaded for good
    /// gives the main module its header.
    pub(crate) fn add_unit(&mut self, unit: Unit, private: Option<Unit>, header: &Module) {
        if private.is_none() && self.program.permanent_units.insert(unit) && self.permanent_units.len() == 1 {
            self.program.module.copy_header(header);
        }
        self.program.module.lacks_rich_debug_info |= header.lacks_rich_debug_info;
    }

    pub(crate) fn private_unit_mut(&mut self, unit: Unit) -> &mut PrivateUnit {
        self.program.private_units.entry(unit).or_default()
    }

    pub(crate) fn lifecycle_mut(&mut self, unit: Option<Unit>) -> Option<&mut Lifecycle> {
        match unit {
            None => Some(&mut self.program.lifecycle),
            Some(unit) => Some(&mut self.program.private_units.get_mut(&unit)?.lifecycle),
        }
    }

    /// The embedder gives up a unit.
    pub(crate) fn release(&mut self, unit: Unit) {
        self.private_unit_mut(unit).state = State::Dropped;
        self.suspects.push(Node::Unit(unit));
    }

    /// The same, but only if nothing else keeps it.
    pub(crate) fn release_if_unused(&mut self, unit: Unit) -> Result<()> {
        self.private_units.get(&unit).filter(|unit| unit.state == State::Held).ok_or(Error::Unloaded)?;
        self.release(unit);
        if self.find_garbage(vec![Node::Unit(unit)]).contains(&Node::Unit(unit)) {
            return Ok(());
        }
        self.private_unit_mut(unit).state = State::Held;
        Err(self.in_use(unit))
    }

    /// Takes on the departures that this change causes, and those that earlier ones left waiting.
    pub(crate) fn take_departures(&mut self) -> Vec<Departure> {
        self.collect_garbage();
        std::mem::take(&mut self.program.departures)
    }

    /// Takes on every unit that is left when the host ends.
    pub(crate) fn take_all_units(&mut self) -> Vec<Departure> {
        let dropped = self.private_units.iter().filter(|(_, unit)| unit.state == State::Dropped);
        let dropped: Vec<_> = dropped.map(|(&unit, _)| Node::Unit(unit)).collect();
        let is_wanted =
            |node| !matches!(node, Node::Unit(unit) if self.private_units[&unit].state != State::Dropped);
        let nodes = self.users_first(&dropped, is_wanted);
        self.depart(nodes.into_iter().filter(|node| matches!(node, Node::Unit(_))).collect());
        self.take_departures()
    }

    /// Removes units whose destructors have run.
    pub(crate) fn finish(&mut self, departure: Departure) {
        self.remove(&departure.0);
    }

    /// Makes a departure of some garbage, if that has code to run first. Returns whether it had.
    pub(super) fn send_off(&mut self, garbage: &[Node]) -> bool {
        let mut pending: Vec<_> =
            garbage.iter().copied().filter(|node| matches!(node, Node::Unit(_))).collect();
        let has_code_to_run = |node: &Node| {
            let Node::Unit(unit) = node else { return false };
            let unit = &self.private_units[unit];
            unit.exit_handlers.is_some() || unit.lifecycle.has_destructors_due()
        };
        if !pending.iter().any(has_code_to_run) {
            return false;
        }
        // A helper that leads to one of the units must leave with it. The rest may yet find new users.
        let mut leaving = FxHashSet::default();
        while let Some(node) = pending.pop() {
            if leaving.insert(node) {
                pending.extend(self.predecessors(node).flatten());
            }
        }
        let (nodes, others): (Vec<_>, Vec<_>) = garbage.iter().partition(|node| leaving.contains(node));
        self.depart(nodes);
        self.suspects.extend(others);
        true
    }

    fn depart(&mut self, nodes: Vec<Node>) {
        let departure = Departure(nodes);
        let Some(first) = departure.units().next() else { return };
        for &node in &departure.0 {
            match node {
                Node::Unit(unit) => self.private_unit_mut(unit).state = State::Leaving(first),
                Node::Symbol(id) => {
                    if let Owner::Users(lease) = &mut self.program.record_mut(id).owner {
                        lease.leaves_with = Some(first);
                    }
                }
            }
        }
        self.program.departures.push(departure);
    }
}
