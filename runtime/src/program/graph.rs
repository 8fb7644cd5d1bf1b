//! The graph of references, which decides how long every helper, import and private unit stays.
//!
//! Between commits, a root leads to every node. A commit notes the nodes that lose a reference as *suspects*, and
//! searches only from those, and no further than to what is clearly still in use. So its cost does not depend on the
//! size of the program.

use std::sync::Arc;

use jit_host_ir::{SymbolId, Unit};
use rustc_hash::FxHashSet;

use super::units::State;
use super::{Owner, Program, Transaction};

/// Looking at more of a node's users for one that is a root costs more than it saves.
const USERS_GLANCED_AT: usize = 8;

/// Something that can go. The symbols of a private unit are one node, and those that stay for good are none.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Node {
    Symbol(SymbolId),
    Unit(Unit),
}

/// The terms on which a helper or an import stays.
pub(crate) struct Lease {
    /// The private unit that takes it over if its address gets out.
    pub(super) home: Option<Unit>,
    /// Work under way holds clones. A helper that may lead to a private unit has none: no work keeps a unit loaded.
    pin: Option<Arc<()>>,
    /// The first of the units that it is leaving with.
    pub(super) leaves_with: Option<Unit>,
    /// Whether the embedder has promised that the IR which lets its address out keeps no copy.
    pub(super) is_released: bool,
}

impl Lease {
    pub(super) fn released(home: Option<Unit>) -> Box<Self> {
        Box::new(Self { home, pin: None, leaves_with: None, is_released: true })
    }
}

/// Keeps a helper or an import for work that refers to it, until it is [given back](Transaction::unpin).
pub(crate) struct Pin {
    id: SymbolId,
    _claim: Arc<()>,
}

impl Owner {
    pub(crate) fn users(home: Option<Unit>, may_lead_to_unit: bool) -> Self {
        let pin = (!may_lead_to_unit).then(Arc::default);
        Self::Users(Box::new(Lease { home, pin, leaves_with: None, is_released: false }))
    }
}

impl Program {
    pub(crate) fn pin(&self, id: SymbolId) -> Option<Pin> {
        let Owner::Users(lease) = &self.get(id)?.owner else { return None };
        Some(Pin { id, _claim: Arc::clone(lease.pin.as_ref()?) })
    }

    /// May IR that refers to this symbol keep a private unit loaded?
    pub(crate) fn may_lead_to_unit(&self, id: SymbolId) -> bool {
        match &self.record(id).owner {
            Owner::Host => false,
            Owner::Unit(_) => true,
            Owner::Users(lease) => lease.pin.is_none() || lease.leaves_with.is_some(),
        }
    }

    /// Does the graph have the references of every body?
    pub(crate) fn is_indexed(&self) -> bool {
        self.is_indexed
    }

    /// The symbols whose IR refers to this one.
    pub(super) fn users(&self, id: SymbolId) -> impl Iterator<Item = SymbolId> {
        let from_first = self.edges.range((id, SymbolId::from_u32(0))..);
        from_first.take_while(move |&&(used, _)| used == id).map(|&(_, user)| user)
    }

    pub(super) fn node_of(&self, id: SymbolId) -> Option<Node> {
        match self.get(id)?.owner {
            Owner::Host => None,
            Owner::Unit(unit) => Some(Node::Unit(unit)),
            Owner::Users(_) => Some(Node::Symbol(id)),
        }
    }

    pub(super) fn members(&self, node: Node) -> impl Iterator<Item = SymbolId> {
        let (single, several) = match node {
            Node::Symbol(id) => (Some(id), &[][..]),
            Node::Unit(unit) => (None, &self.private_units[&unit].symbols[..]),
        };
        single.into_iter().chain(several.iter().copied())
    }

    /// The other nodes that refer to this one. `None` is a symbol that stays for good.
    pub(super) fn predecessors(&self, node: Node) -> impl Iterator<Item = Option<Node>> {
        let users = self.members(node).flat_map(|member| self.users(member));
        users.map(|user| self.node_of(user)).filter(move |&other| other != Some(node))
    }

    fn successors(&self, node: Node) -> impl Iterator<Item = Node> {
        let referents = self.members(node).flat_map(|member| &self.record(member).referents);
        referents.filter_map(|&used| self.node_of(used)).filter(move |&other| other != node)
    }

    /// Does it stay whether or not anything refers to it? So does a suspect that has gone or changed hands.
    fn is_root(&self, node: Node) -> bool {
        match node {
            Node::Unit(unit) => self.private_units.get(&unit).is_none_or(|unit| unit.state != State::Dropped),
            Node::Symbol(id) => match self.get(id).map(|record| &record.owner) {
                Some(Owner::Users(lease)) => {
                    lease.leaves_with.is_some()
                        || lease.pin.as_ref().is_some_and(|pin| Arc::strong_count(pin) > 1)
                }
                _ => true,
            },
        }
    }

    /// The nodes that no root leads to any more, users first.
    pub(super) fn find_garbage(&self, mut pending: Vec<Node>) -> Vec<Node> {
        let (mut doubtful, mut met) = (FxHashSet::default(), Vec::new());
        while let Some(node) = pending.pop() {
            if doubtful.contains(&node) || self.is_root(node) {
                continue;
            }
            let mut users = self.predecessors(node).take(USERS_GLANCED_AT);
            if !users.any(|user| user.is_none_or(|user| self.is_root(user))) {
                doubtful.insert(node);
                met.push(node);
                pending.extend(self.successors(node));
            }
        }
        // Whatever is not in doubt is in use, and so is what it refers to.
        let is_cleared = |user: Option<Node>| user.is_none_or(|user| !doubtful.contains(&user));
        pending.extend(met.iter().filter(|&&node| self.predecessors(node).any(is_cleared)));
        while let Some(node) = pending.pop() {
            if doubtful.remove(&node) {
                pending.extend(self.successors(node));
            }
        }
        self.users_first(&met, |node| doubtful.contains(&node))
    }

    /// The wanted nodes that these lead to, each before all that it leads to and that do not lead back to it.
    /// This is Kosaraju's algorithm.
    pub(super) fn users_first(&self, starts: &[Node], is_wanted: impl Fn(Node) -> bool) -> Vec<Node> {
        let (mut seen, mut finished) = (FxHashSet::default(), Vec::new());
        let mut stack: Vec<_> = starts.iter().map(|&node| (node, false)).collect();
        while let Some((node, is_finished)) = stack.pop() {
            if is_finished {
                finished.push(node);
            } else if is_wanted(node) && seen.insert(node) {
                stack.push((node, true));
                stack.extend(self.successors(node).map(|next| (next, false)));
            }
        }
        // The users of the last to finish that are still left are those in a cycle with it.
        let mut order = Vec::with_capacity(finished.len());
        while let Some(node) = finished.pop() {
            if seen.remove(&node) {
                order.push(node);
                finished.extend(self.predecessors(node).flatten());
            }
        }
        order
    }

    /// What a symbol's definition and optimized bodies refer to. A body that is still in its file counts for nothing.
    fn find_referents(&self, id: SymbolId) -> Box<[SymbolId]> {
        let Some((symbol, record)) = self.module.get(id).zip(self.get(id)) else { return Box::default() };
        let own = match symbol.as_function().and_then(|function| function.body.as_ref()) {
            Some(body) => body.loaded().map_or(&[][..], |body| body.constants()),
            None => symbol.constants().unwrap_or_default(),
        };
        let mut referents = Vec::new();
        for constant in own.iter().chain(record.optimized.iter().flat_map(|it| it.body.constants())) {
            constant.for_each_symbol(&mut |used| referents.push(used));
        }
        referents.sort_unstable();
        referents.dedup();
        referents.into()
    }
}

impl Transaction<'_> {
    /// Brings a symbol's references up to date.
    pub(super) fn relink(&mut self, id: SymbolId) {
        let new = self.find_referents(id);
        if new == self.record(id).referents {
            return;
        }
        let old = std::mem::take(&mut self.program.record_mut(id).referents);
        for &used in old.iter().filter(|used| new.binary_search(used).is_err()) {
            self.unlink(used, id);
        }
        let added = new.iter().filter(|used| old.binary_search(used).is_err());
        self.program.edges.extend(added.map(|&used| (used, id)));
        self.program.record_mut(id).referents = new;
    }

    pub(super) fn unlink(&mut self, used: SymbolId, user: SymbolId) {
        self.program.edges.remove(&(used, user));
        self.suspect(used);
    }

    pub(super) fn suspect(&mut self, id: SymbolId) {
        self.suspects.extend(self.program.node_of(id));
    }

    /// Takes in the references of the first module, once all its bodies have been loaded.
    pub(crate) fn index(&mut self) {
        if !std::mem::replace(&mut self.program.is_indexed, true) {
            let all: Vec<_> = self.module.symbols().map(|(id, _)| id).collect();
            for id in all {
                self.relink(id);
            }
        }
    }

    pub(crate) fn unpin(&mut self, pins: &mut Vec<Pin>) {
        for pin in pins.drain(..) {
            self.suspect(pin.id);
        }
    }
}
