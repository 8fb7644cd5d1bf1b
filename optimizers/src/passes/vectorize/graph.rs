//! One iteration as a graph without branches. Joins are selects, and each access has the condition that guards it.

use cranelift_entity::{PrimaryMap, entity_impl};
use jit_host_ir::{BinaryOp, CastOp, Constant, Flags, Inst, IntPredicate, Intrinsic, Op, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::analysis::Affine;

/// A value of the iteration. It comes after those that it uses.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Node(u32);
entity_impl!(Node);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Constant(Constant),
    Invariant(Value),
    /// The loop's carried value at this position.
    Carried(usize),
    /// What the event at this position loads.
    Loaded(usize),
    Computed(Op, Flags, SmallVec<[Node; 3]>),
}

/// A condition, or `None` for always.
pub(super) type Guard = Option<Node>;

/// Something that has to happen in its turn.
#[derive(Clone)]
pub(super) enum Event {
    Access(Access),
    /// If this holds in any lane, the scalar loop takes over.
    Leave(Node),
}

#[derive(Clone)]
pub(super) struct Access {
    pub inst: Inst,
    /// Its block's position in the loop.
    pub block: usize,
    pub is_store: bool,
    pub value: Node,
    pub guard: Guard,
    pub address: Affine,
    /// Bytes to add to an address that is otherwise invariant.
    pub scatter: Option<Node>,
}

impl Access {
    /// The carried value of which this store keeps a copy in one place. Only its last value needs to get there.
    pub fn mirrors(&self, next: &[Node]) -> Option<usize> {
        let is_steady =
            self.is_store && self.address.step == 0 && self.scatter.is_none() && self.guard.is_none();
        next.iter().position(|&next| is_steady && next == self.value)
    }
}

#[derive(Default)]
pub(super) struct Graph {
    nodes: PrimaryMap<Node, (Type, Kind)>,
    known: FxHashMap<(Type, Kind), Node>,
    pub events: Vec<Event>,
}

impl Graph {
    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = Node> + use<> {
        self.nodes.keys()
    }

    pub fn ty(&self, node: Node) -> Type {
        self.nodes[node].0
    }

    pub fn kind(&self, node: Node) -> &Kind {
        &self.nodes[node].1
    }

    pub fn definition(&self, node: Node) -> Option<(Op, &[Node])> {
        if let Kind::Computed(op, _, operands) = self.kind(node) { Some((*op, operands)) } else { None }
    }

    pub fn operands(&self, node: Node) -> &[Node] {
        self.definition(node).map_or(&[], |(_, operands)| operands)
    }

    pub fn flags(&self, node: Node) -> Flags {
        if let Kind::Computed(_, flags, _) = self.kind(node) { *flags } else { Flags::empty() }
    }

    pub fn as_i64(&self, node: Node) -> Option<i64> {
        if let Kind::Constant(constant) = self.kind(node) { constant.as_i64() } else { None }
    }

    /// Each access with its position among the events.
    pub fn accesses(&self) -> impl Iterator<Item = (usize, &Access)> + Clone {
        self.events.iter().enumerate().filter_map(|(position, event)| match event {
            Event::Access(access) => Some((position, access)),
            Event::Leave(_) => None,
        })
    }

    /// The access at a position among the events.
    pub fn access(&self, position: usize) -> &Access {
        let Event::Access(access) = &self.events[position] else { unreachable!("the event is an access") };
        access
    }

    pub fn add(&mut self, ty: Type, kind: Kind) -> Node {
        *self.known.entry((ty, kind)).or_insert_with_key(|key| self.nodes.push(key.clone()))
    }

    /// An operation, in the form that suits vectors. Of its flags, only those of floating point stay.
    pub fn compute(&mut self, op: Op, ty: Type, flags: Flags, operands: &[Node]) -> Node {
        match (op, operands) {
            (Op::Select, &[condition, if_true, if_false]) => self.select(condition, if_true, if_false),
            (Op::Cast(CastOp::Trunc), &[value]) if let Some(narrow) = self.narrowed(value, ty, 4) => narrow,
            (Op::Intrinsic(Intrinsic::Abs), &[value, _]) if let Some(distance) = self.distance(value) => {
                self.plain(Op::Cast(CastOp::ZExt), ty, &[distance])
            }
            _ => self.add(ty, Kind::Computed(op, flags & Flags::FAST, operands.into())),
        }
    }

    /// The size of a difference between two narrow numbers, which fits their own lanes.
    fn distance(&mut self, difference: Node) -> Option<Node> {
        let (Op::Binary(BinaryOp::Sub), &[left, right]) = self.definition(difference)? else { return None };
        let ((extend, &[left]), (other, &[right])) = (self.definition(left)?, self.definition(right)?) else {
            return None;
        };
        let extremes = match extend {
            Op::Cast(CastOp::ZExt) => [Intrinsic::UMax, Intrinsic::UMin],
            Op::Cast(CastOp::SExt) => [Intrinsic::SMax, Intrinsic::SMin],
            _ => return None,
        };
        let ty =
            Some(self.ty(left)).filter(|&ty| (extend, ty) == (other, self.ty(right)) && ty != Type::I1)?;
        let extremes = extremes.map(|extreme| self.plain(Op::Intrinsic(extreme), ty, &[left, right]));
        Some(self.plain(Op::Binary(BinaryOp::Sub), ty, &extremes))
    }

    fn plain(&mut self, op: Op, ty: Type, operands: &[Node]) -> Node {
        self.add(ty, Kind::Computed(op, Flags::empty(), operands.into()))
    }

    /// A value that C has promoted only to choose it, in its own type again.
    fn narrowed(&mut self, value: Node, ty: Type, depth: u32) -> Option<Node> {
        if let Some(number) = self.as_i64(value) {
            return Some(self.add(ty, Kind::Constant(Constant::int(ty, number))));
        }
        match self.definition(value)? {
            (Op::Cast(CastOp::ZExt | CastOp::SExt), &[source]) => {
                Some(source).filter(|&source| self.ty(source) == ty)
            }
            (Op::Select, &[condition, if_true, if_false]) => {
                let [if_true, if_false] =
                    [if_true, if_false].map(|arm| self.narrowed(arm, ty, depth.checked_sub(1)?));
                Some(self.select(condition, if_true?, if_false?))
            }
            _ => None,
        }
    }

    pub fn select(&mut self, condition: Node, if_true: Node, if_false: Node) -> Node {
        let ty = self.ty(if_true);
        if if_true == if_false {
            return if_true;
        }
        if let Some(inner) = self.negated(condition) {
            return self.select(inner, if_false, if_true);
        }
        if let Some(extreme) = self.extreme(condition, if_true, if_false) {
            return self.plain(Op::Intrinsic(extreme), ty, &[if_true, if_false]);
        }
        let (inner, chosen) = match self.definition(if_true) {
            Some((Op::Select, &[inner, chosen, same])) if same == if_false && ty != Type::I1 => {
                (inner, chosen)
            }
            _ if ty == Type::I1 && self.as_i64(if_true) == Some(-1) && self.as_i64(if_false) == Some(0) => {
                return condition;
            }
            _ => return self.plain(Op::Select, ty, &[condition, if_true, if_false]),
        };
        // Logic on conditions is cheaper than choosing twice.
        let both = self.and(Some(condition), inner);
        self.plain(Op::Select, ty, &[both, chosen, if_false])
    }

    /// The minimum or the maximum that a select of integers is.
    fn extreme(&self, condition: Node, if_true: Node, if_false: Node) -> Option<Intrinsic> {
        let (Op::ICmp(predicate), &[left, right]) =
            self.definition(condition).filter(|_| self.ty(if_true).is_int())?
        else {
            return None;
        };
        let orders = [(predicate, [left, right]), (predicate.swapped(), [right, left])];
        extreme_of(orders.into_iter().find(|&(_, sides)| sides == [if_true, if_false])?.0)
    }

    pub fn negated(&self, condition: Node) -> Option<Node> {
        match self.definition(condition)? {
            (Op::Binary(BinaryOp::Xor), &[inner, all]) if self.as_i64(all) == Some(-1) => Some(inner),
            _ => None,
        }
    }

    pub fn not(&mut self, condition: Node) -> Node {
        let all = self.add(Type::I1, Kind::Constant(Constant::bool(true)));
        self.negated(condition)
            .unwrap_or_else(|| self.plain(Op::Binary(BinaryOp::Xor), Type::I1, &[condition, all]))
    }

    /// It is a select, since the second condition may be poison where the first is false.
    pub fn and(&mut self, guard: Guard, condition: Node) -> Node {
        let never = self.add(Type::I1, Kind::Constant(Constant::bool(false)));
        guard.map_or(condition, |guard| self.plain(Op::Select, Type::I1, &[guard, condition, never]))
    }

    pub fn or(&mut self, one: Node, other: Node) -> Node {
        self.plain(Op::Binary(BinaryOp::Or), Type::I1, &[one, other])
    }

    /// The conditions that one is the conjunction of.
    pub fn conjuncts(&self, condition: Node, all: &mut Vec<Node>) {
        match self.definition(condition) {
            Some((Op::Select, &[left, right, never])) if self.as_i64(never) == Some(0) && all.len() < 8 => {
                all.push(right);
                self.conjuncts(left, all);
            }
            _ => all.push(condition),
        }
    }
}

/// The operation that gives the left side of a comparison if it holds, and otherwise the right.
pub(super) fn extreme_of(predicate: IntPredicate) -> Option<Intrinsic> {
    use IntPredicate::*;
    Some(match predicate {
        Sgt | Sge => Intrinsic::SMax,
        Slt | Sle => Intrinsic::SMin,
        Ugt | Uge => Intrinsic::UMax,
        Ult | Ule => Intrinsic::UMin,
        Eq | Ne => return None,
    })
}
