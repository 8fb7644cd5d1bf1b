//! Chooses the narrowest lanes for each integer: no wider than its values need, or than its users look at.
//!
//! A node's lanes hold its value modulo their size. They are widened only if they hold it whole, and then with its
//! sign if it can be negative.

use jit_host_ir::{BinaryOp, CastOp, IntPredicate, Intrinsic, Op, Type};

use super::Obstacle;
use super::graph::{Graph, Kind, Node};
use super::ranges::Interval;
use crate::table::Table;

pub(super) struct Widths<'a> {
    graph: &'a Graph,
    ranges: &'a Table<Node, Interval>,
    /// The width that a node's values and those that it comes from need.
    natural: Table<Node, u32>,
    /// The widest of the loads and the like that it comes from. Truncating each of those would cost more than it saves.
    sources: Table<Node, u32>,
    /// The most bits that any user looks at, or 0 if there is none.
    wanted: Table<Node, u32>,
}

/// How to compute a node.
#[derive(Clone, Copy)]
pub(super) struct Form {
    /// The operation that does it in these lanes.
    pub op: Op,
    /// The lanes of its integer operands, and of an integer result.
    pub bits: u32,
}

pub(super) fn check_type(ty: Type) -> Result<(), Obstacle> {
    let is_lane = matches!(
        ty,
        Type::I1
            | Type::I8
            | Type::I16
            | Type::I32
            | Type::I64
            | Type::F32
            | Type::F64
            | Type::PTR
            | Type::REFERENCE
    );
    if is_lane { Ok(()) } else { Err(Obstacle::Type) }
}

impl<'a> Widths<'a> {
    pub fn new(graph: &'a Graph, ranges: &'a Table<Node, Interval>) -> Self {
        let mut widths =
            Self { graph, ranges, natural: Table::new(), sources: Table::new(), wanted: Table::new() };
        for node in graph.nodes() {
            let (own, operands) =
                (widths.own(node), graph.operands(node).iter().filter(|&&operand| widths.is_number(operand)));
            let (natural, sources) = operands.fold((0, 0), |(natural, sources), &operand| {
                (widths.natural[operand].max(natural), widths.sources[operand].max(sources))
            });
            let fitting = ranges[node].bits(ranges[node].is_negative()).min(own);
            (widths.natural[node], widths.sources[node]) = match graph.kind(node) {
                Kind::Constant(_) | Kind::Invariant(_) => (fitting, 0),
                Kind::Carried(_) => (own, 0),
                Kind::Computed(op, ..) if widths.is_number(node) && widths.can_narrow(node, *op) => {
                    let exact = widths.exact_form(node).map_or(0, |form| form.bits);
                    (fitting.max(natural).max(exact).min(own), sources.max(exact).min(own))
                }
                _ => (own, own),
            };
        }
        widths
    }

    /// Is it an integer, and no mask?
    pub fn is_number(&self, node: Node) -> bool {
        self.graph.ty(node).int_bits() > Some(1)
    }

    /// The bits of its type.
    pub fn own(&self, node: Node) -> u32 {
        self.graph.ty(node).scalar_bits().unwrap_or(0)
    }

    pub fn natural(&self, node: Node) -> u32 {
        self.natural[node]
    }

    /// The narrowest lanes that give a node whole and need no truncation.
    pub fn exact(&self, node: Node, signed: bool) -> u32 {
        self.ranges[node].bits(signed).max(self.sources[node]).min(self.own(node))
    }

    pub fn is_negative(&self, node: Node) -> bool {
        self.ranges[node].is_negative()
    }

    pub fn is_wanted(&self, node: Node) -> bool {
        self.wanted[node] > 0
    }

    pub fn want(&mut self, node: Node, bits: u32) {
        self.wanted[node] = self.wanted[node].max(bits.max(1));
    }

    pub fn want_whole(&mut self, node: Node) {
        self.want(node, self.own(node));
    }

    /// Passes on what is wanted of each node to its operands.
    pub fn settle(&mut self) -> Result<(), Obstacle> {
        for node in self.graph.nodes().rev() {
            if self.is_wanted(node) {
                check_type(self.graph.ty(node))?;
                // Its lanes would cross polls as integers, or with whatever a mask has left in them.
                if self.graph.ty(node) == Type::REFERENCE && matches!(self.graph.kind(node), Kind::Carried(_))
                {
                    return Err(Obstacle::Type);
                }
                self.check_operation(node)?;
                let bits = self.form(node).map_or(0, |form| form.bits);
                self.graph.operands(node).iter().for_each(|&operand| self.want(operand, bits));
            }
        }
        Ok(())
    }

    /// The lanes in which an integer is computed.
    pub fn lanes_of(&self, node: Node) -> u32 {
        match self.form(node) {
            Some(Form {
                op: Op::Cast(CastOp::FpToSi | CastOp::FpToUi | CastOp::Bitcast | CastOp::PtrToInt),
                ..
            }) => self.own(node),
            Some(Form { op: Op::Intrinsic(Intrinsic::FpToSiSat | Intrinsic::FpToUiSat), .. }) => {
                self.own(node)
            }
            Some(form) => form.bits,
            None => self.wanted[node].max(self.sources[node]).min(self.own(node)),
        }
    }

    pub fn form(&self, node: Node) -> Option<Form> {
        use BinaryOp::*;
        let (op, operands) = self.graph.definition(node)?;
        let (own, wanted) = (self.own(node), self.wanted[node]);
        let modular = wanted.max(self.sources[node]).min(self.natural[node]);
        let amount = || self.graph.as_i64(operands[1]).unwrap_or(0) as u32;
        let bits = match op {
            _ if let Some(exact) = self.exact_form(node) => return Some(exact),
            _ if !self.is_number(node) || !self.can_narrow(node, op) => {
                self.own(operands[operands.len().min(2) - 1]).max(self.own(operands[0]))
            }
            Op::Cast(_) if !self.is_number(operands[0]) => wanted.min(own),
            // No processor multiplies bytes.
            Op::Binary(Mul) => modular.max(16),
            Op::Binary(Shl) => modular.max(lane_for(amount() + 1)),
            Op::Binary(LShr | AShr) => {
                let signed = op == Op::Binary(AShr) && self.is_negative(operands[0]);
                let needed =
                    lane_for(wanted + amount()).max(self.sources[node]).min(self.exact(operands[0], signed));
                let op = Op::Binary(if signed { AShr } else { LShr });
                return Some(Form { op, bits: needed.max(lane_for(amount() + 1)).min(own) });
            }
            _ => modular,
        };
        Some(Form {
            op,
            bits: if self.is_number(node) && self.can_narrow(node, op) { bits.min(own) } else { bits },
        })
    }

    /// The form of an operation that needs the whole of its integer operands, however little of it is wanted.
    fn exact_form(&self, node: Node) -> Option<Form> {
        use Intrinsic::*;
        let (op, operands) = self.graph.definition(node)?;
        let numbers = operands.iter().copied().filter(|&operand| self.is_number(operand));
        let signed = numbers.clone().any(|operand| self.is_negative(operand));
        let exact = |signed| numbers.clone().map(|operand| self.exact(operand, signed)).max();
        let unsigned = match op {
            // Extending with the sign keeps the order of unsigned numbers too.
            Op::ICmp(_) | Op::Intrinsic(SMin | SMax | UMin | UMax) if signed => op,
            Op::Intrinsic(Abs) => return Some(Form { op, bits: exact(true)? }),
            Op::ICmp(predicate) => Op::ICmp(without_sign(predicate)),
            Op::Intrinsic(SMin | UMin) => Op::Intrinsic(UMin),
            Op::Intrinsic(SMax | UMax) => Op::Intrinsic(UMax),
            Op::Binary(divide) if divide.is_division() && signed => {
                return Some(Form { op, bits: self.own(node) });
            }
            Op::Binary(BinaryOp::SDiv | BinaryOp::UDiv) => Op::Binary(BinaryOp::UDiv),
            Op::Binary(BinaryOp::SRem | BinaryOp::URem) => Op::Binary(BinaryOp::URem),
            Op::Cast(CastOp::UiToFp) if signed => return None,
            Op::Cast(CastOp::SiToFp | CastOp::UiToFp) => {
                return Some(Form { op: Op::Cast(CastOp::SiToFp), bits: exact(true)?.max(32) });
            }
            _ => return None,
        };
        Some(Form { op: unsigned, bits: exact(signed)? })
    }

    /// Can an operation that gives an integer be done in lanes other than those of its type?
    fn can_narrow(&self, node: Node, op: Op) -> bool {
        use BinaryOp::*;
        use Intrinsic::*;
        match op {
            Op::Binary(Shl | LShr | AShr) => self
                .graph
                .as_i64(self.graph.operands(node)[1])
                .is_some_and(|amount| (0..self.own(node).into()).contains(&amount)),
            Op::Binary(_) | Op::Select | Op::Freeze | Op::Intrinsic(SMin | SMax | UMin | UMax | Abs) => true,
            Op::Cast(cast) => matches!(cast, CastOp::Trunc | CastOp::ZExt | CastOp::SExt),
            _ => false,
        }
    }

    fn check_operation(&self, node: Node) -> Result<(), Obstacle> {
        use BinaryOp::*;
        use Intrinsic::*;
        let Some((op, operands)) = self.graph.definition(node) else { return Ok(()) };
        let is_on_masks = operands.first().is_some_and(|&first| self.graph.ty(first) == Type::I1);
        let has_vector_form = match op {
            Op::Binary(And | Or | Xor) | Op::Select | Op::Freeze | Op::Cast(CastOp::ZExt | CastOp::SExt) => {
                true
            }
            _ if is_on_masks => false,
            Op::Binary(op) if op.is_division() => self.form(node).is_some_and(|form| form.bits <= 32),
            Op::Binary(op) => op != FRem,
            Op::Cast(_) | Op::ICmp(_) | Op::FCmp(_) | Op::FNeg => true,
            Op::Intrinsic(Abs | SMin | SMax | UMin | UMax | Fshl | Fshr) => true,
            Op::Intrinsic(Bswap | BitReverse | Ctpop | Ctlz | Cttz) => true,
            Op::Intrinsic(SAddSat | UAddSat | SSubSat | USubSat | FpToSiSat | FpToUiSat) => true,
            Op::Intrinsic(Sqrt | Fabs | CopySign | Fma | FMulAdd | MinNum | MaxNum | Minimum | Maximum) => {
                true
            }
            Op::Intrinsic(Floor | Ceil | Trunc | Rint | NearbyInt | Round | RoundEven) => true,
            _ => false,
        };
        if has_vector_form { Ok(()) } else { Err(Obstacle::Operation(super::name_of(op))) }
    }
}

/// The narrowest lane of at least so many bits.
fn lane_for(bits: u32) -> u32 {
    bits.next_power_of_two().max(8)
}

fn without_sign(predicate: IntPredicate) -> IntPredicate {
    use IntPredicate::*;
    match predicate {
        Sgt => Ugt,
        Sge => Uge,
        Slt => Ult,
        Sle => Ule,
        _ => predicate,
    }
}
