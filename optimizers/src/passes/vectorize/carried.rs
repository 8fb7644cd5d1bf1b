//! What becomes of each value that one iteration hands to the next, when many run at once.

use jit_host_ir::{BinaryOp, Body, CastOp, Flags, FloatPredicate, Intrinsic, Op};

use super::Obstacle;
use super::graph::{Event, Graph, Guard, Kind, Node, extreme_of};
use crate::analysis::{SimpleLoop, Step};
use crate::table::Table;

pub(super) enum Role {
    Counter(Step),
    /// Each lane gathers its own share of the terms, and the shares are combined at the end.
    Reduction(Reduction),
    /// Each lane keeps its own latest value, and the [choice](Choice) at this position picks one at the end.
    Chosen(usize),
    /// It is what the iteration before computed without it.
    Previous,
}

pub(super) struct Reduction {
    /// An associative and commutative operation.
    pub op: Op,
    pub terms: Vec<Term>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Term {
    pub guard: Guard,
    /// The instruction that takes it in. That may be a subtraction, or a multiplication with an addition.
    pub step: Node,
    /// Where the sum so far is among that one's operands.
    pub position: usize,
}

/// Values that are replaced together, such as a maximum and its index.
pub(super) struct Choice {
    pub condition: Node,
    /// The value that the condition compares with, if any.
    pub key: Option<Key>,
}

#[derive(Clone, Copy)]
pub(super) struct Key {
    pub carried: usize,
    /// The reduction that finds the best of the lanes.
    pub best: Intrinsic,
    /// Whether a later value replaces an equal one.
    pub prefers_last: bool,
}

struct Classifier<'a> {
    graph: &'a mut Graph,
    next: &'a [Node],
    /// For each node, a bit for each carried value that it depends on and that only a lane's own history gives.
    needs: Table<Node, u64>,
}

pub(super) fn classify(
    body: &Body,
    simple: &SimpleLoop,
    graph: &mut Graph,
    next: &[Node],
) -> Result<(Vec<Role>, Vec<Choice>), Obstacle> {
    (next.len() <= 64).then_some(()).ok_or(Obstacle::Carried)?;
    let mut roles: Vec<_> =
        simple.carried.iter().map(|carried| simple.step(body, carried).map(Role::Counter)).collect();
    let mut classifier = Classifier { graph, next, needs: Table::new() };
    classifier.find_needs(&roles);
    // These may rest on one another, but not on themselves.
    while let Some(at) = (0..roles.len()).find(|&at| roles[at].is_none() && classifier.needs[next[at]] == 0) {
        roles[at] = Some(Role::Previous);
        classifier.find_needs(&roles);
    }
    let is_history = |node: Node| classifier.needs[node] != 0;
    let is_observed = classifier.graph.events.iter().any(|event| match event {
        Event::Access(access) if access.mirrors(next).is_some() => false,
        Event::Access(access) => {
            [Some(access.value), access.guard, access.scatter].into_iter().flatten().any(is_history)
        }
        Event::Leave(condition) => is_history(*condition),
    });
    (!is_observed).then_some(()).ok_or(Obstacle::Carried)?;

    let mut choices: Vec<Choice> = Vec::new();
    for at in 0..roles.len() {
        if roles[at].is_none()
            && let Some(choice) = classifier.choice(at)
        {
            let known = choices.iter().position(|known| known.condition == choice.condition);
            let position = known.unwrap_or(choices.len());
            if let Some(key) = choice.key {
                let earlier = roles[key.carried].replace(Role::Chosen(position));
                let is_free =
                    earlier.is_none_or(|role| matches!(role, Role::Chosen(same) if same == position));
                is_free.then_some(()).ok_or(Obstacle::Carried)?;
            }
            roles[at] = Some(Role::Chosen(position));
            choices.extend(known.is_none().then_some(choice));
        }
    }
    let roles =
        roles.into_iter().enumerate().map(|(at, role)| role.map_or_else(|| classifier.reduction(at), Ok));
    Ok((roles.collect::<Result<_, _>>()?, choices))
}

impl Classifier<'_> {
    fn find_needs(&mut self, roles: &[Option<Role>]) {
        for node in self.graph.nodes() {
            self.needs[node] = match *self.graph.kind(node) {
                Kind::Carried(at) => u64::from(roles[at].is_none()) << at,
                _ => self.graph.operands(node).iter().fold(0, |all, &operand| all | self.needs[operand]),
            };
        }
    }

    fn is_carried(&self, node: Node, at: usize) -> bool {
        *self.graph.kind(node) == Kind::Carried(at)
    }

    fn reduction(&mut self, at: usize) -> Result<Role, Obstacle> {
        let (result, ty) = (self.next[at], self.graph.ty(self.next[at]));
        // For each node between the carried value and the next, the terms that it has taken in.
        let mut chains = Table::<Node, Option<Vec<Term>>>::new();
        for node in self.graph.nodes().take_while(|&node| node <= result) {
            if self.needs[node] == 1 << at && self.graph.ty(node).scalar_bits() >= ty.scalar_bits() {
                chains[node] = self.chain(node, &chains);
            }
        }
        let terms = chains[result].take().ok_or(Obstacle::Carried)?;
        let mut ops = terms.iter().map(|term| self.operation(term));
        let op = ops.next().unwrap_or(Err(Obstacle::Carried))?;
        // Only the low bits of a wider step count.
        let is_modular = matches!(op, Op::Binary(_)) && ty.is_int();
        let is_cast = |node| chains[node].is_some() && self.graph.ty(node) != ty;
        let is_uniform = ops.all(|other| other == Ok(op)) && (is_modular || !self.graph.nodes().any(is_cast));
        is_uniform.then_some(()).ok_or(Obstacle::Carried)?;
        Ok(Role::Reduction(Reduction { op, terms }))
    }

    fn chain(&mut self, node: Node, chains: &Table<Node, Option<Vec<Term>>>) -> Option<Vec<Term>> {
        let Some((op, operands)) = self.graph.definition(node) else { return Some(Vec::new()) };
        match (op, operands) {
            (Op::Cast(CastOp::Trunc | CastOp::ZExt | CastOp::SExt), &[earlier]) => chains[earlier].clone(),
            (Op::Select, &[condition, if_true, if_false]) if self.needs[condition] == 0 => {
                let (one, other) = (chains[if_true].as_ref()?, chains[if_false].as_ref()?);
                let shared = one.iter().zip(other).take_while(|(one, other)| one == other).count();
                let (mut terms, opposite) = (one[..shared].to_vec(), self.graph.not(condition));
                for (rest, condition) in [(&one[shared..], condition), (&other[shared..], opposite)] {
                    for &term in rest {
                        let guard =
                            term.guard.map_or(condition, |inner| self.graph.and(Some(condition), inner));
                        terms.push(Term { guard: Some(guard), ..term });
                    }
                }
                Some(terms).filter(|terms| terms.len() <= 32)
            }
            _ => {
                let mut earlier =
                    operands.iter().enumerate().filter(|&(_, &operand)| self.needs[operand] != 0);
                let (Some((position, &earlier)), None) = (earlier.next(), earlier.next()) else {
                    return None;
                };
                Some([chains[earlier].as_deref()?, &[Term { guard: None, step: node, position }]].concat())
            }
        }
    }

    /// The operation that combines shares which have taken in such a term.
    fn operation(&self, term: &Term) -> Result<Op, Obstacle> {
        use BinaryOp::*;
        use Intrinsic::*;
        let (op, _) = self.graph.definition(term.step).ok_or(Obstacle::Carried)?;
        let given = |needed: Flags, op: Op| {
            self.graph.flags(term.step).contains(needed).then_some(op).ok_or(Obstacle::Rounding)
        };
        match (op, term.position) {
            (Op::Binary(Add), _) | (Op::Binary(Sub), 0) => Ok(Op::Binary(Add)),
            (Op::Binary(Mul | And | Or | Xor) | Op::Intrinsic(SMin | SMax | UMin | UMax), _) => Ok(op),
            (Op::Binary(FAdd), _) | (Op::Binary(FSub), 0) | (Op::Intrinsic(FMulAdd), 2) => {
                given(Flags::REASSOC, Op::Binary(FAdd))
            }
            (Op::Binary(FMul), _) => given(Flags::REASSOC, op),
            (Op::Intrinsic(MinNum | MaxNum), _) => given(Flags::NSZ, op),
            _ => Err(Obstacle::Carried),
        }
    }

    /// When a carried value is replaced, and by what.
    fn replacement(&mut self, at: usize) -> Option<(Node, Node)> {
        let (Op::Select, &[condition, if_true, if_false]) = self.graph.definition(self.next[at])? else {
            return None;
        };
        match (self.is_carried(if_true, at), self.is_carried(if_false, at)) {
            (false, true) => Some((condition, if_true)),
            (true, false) => Some((self.graph.not(condition), if_false)),
            _ => None,
        }
    }

    fn choice(&mut self, at: usize) -> Option<Choice> {
        let (condition, _) = self.replacement(at).filter(|&(_, value)| self.needs[value] == 0)?;
        let mut conjuncts = Vec::new();
        self.graph.conjuncts(condition, &mut conjuncts);
        // A negation may be newer than the table.
        let is_history = |&node: &Node| self.needs[self.graph.negated(node).unwrap_or(node)] != 0;
        let (comparisons, others): (Vec<Node>, Vec<Node>) = conjuncts.into_iter().partition(is_history);
        let key = match *comparisons {
            [] => None,
            [comparison] => Some(self.key(comparison, condition, &others)?),
            _ => return None,
        };
        Some(Choice { condition, key })
    }

    /// The carried value that a comparison looks at, if the other side replaces it under the same condition.
    fn key(&mut self, comparison: Node, condition: Node, others: &[Node]) -> Option<Key> {
        let (op, candidate, carried) = self.against_carried(comparison)?;
        let (best, prefers_last) = match op {
            Op::ICmp(predicate) => {
                (reduction_of(extreme_of(predicate)?)?, predicate.holds(std::cmp::Ordering::Equal))
            }
            Op::FCmp(order @ (FloatPredicate::Ogt | FloatPredicate::Oge)) => {
                (Intrinsic::ReduceFMax, order == FloatPredicate::Oge)
            }
            Op::FCmp(order @ (FloatPredicate::Olt | FloatPredicate::Ole)) => {
                (Intrinsic::ReduceFMin, order == FloatPredicate::Ole)
            }
            _ => return None,
        };
        let is_extreme = |this: &Self, node: Node| match this.graph.definition(node) {
            Some((Op::Intrinsic(extreme), &[left, right]))
                if reduction_of(extreme) == Some(best) && matches!(op, Op::ICmp(_)) =>
            {
                [[left, right], [right, left]]
                    .iter()
                    .any(|&[new, old]| new == candidate && this.is_carried(old, carried))
            }
            _ => false,
        };
        let follows = match self.replacement(carried) {
            Some(replacement) if replacement == (condition, candidate) => true,
            Some((guard, value)) => others == [guard] && is_extreme(self, value),
            None => others.is_empty() && is_extreme(self, self.next[carried]),
        };
        follows.then_some(Key { carried, best, prefers_last })
    }

    /// A comparison with a carried value on the right: the operation, the left side, and that value's position.
    fn against_carried(&self, comparison: Node) -> Option<(Op, Node, usize)> {
        let inner = self.graph.negated(comparison);
        let (op, &[left, right]) = self.graph.definition(inner.unwrap_or(comparison))? else { return None };
        let is_swapped = self.needs[left] != 0;
        let (candidate, old) = if is_swapped { (right, left) } else { (left, right) };
        let (&Kind::Carried(at), 0) = (self.graph.kind(old), self.needs[candidate]) else { return None };
        let op = match op {
            Op::ICmp(predicate) if self.graph.ty(old).is_int() => {
                let predicate = if inner.is_some() { predicate.inverse() } else { predicate };
                Op::ICmp(if is_swapped { predicate.swapped() } else { predicate })
            }
            Op::FCmp(predicate) => {
                let predicate = if inner.is_some() { predicate.inverse() } else { predicate };
                Op::FCmp(if is_swapped { predicate.swapped() } else { predicate })
            }
            _ => return None,
        };
        Some((op, candidate, at))
    }
}

/// The intrinsic that applies a minimum or a maximum across lanes.
pub(super) fn reduction_of(extreme: Intrinsic) -> Option<Intrinsic> {
    use Intrinsic::*;
    Some(match extreme {
        SMin => ReduceSMin,
        SMax => ReduceSMax,
        UMin => ReduceUMin,
        UMax => ReduceUMax,
        MinNum => ReduceFMin,
        MaxNum => ReduceFMax,
        _ => return None,
    })
}
