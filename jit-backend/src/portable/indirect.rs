//! Makes legal IR load each address from the table.

use jit_host_ir::{
    Access, Align, Block, Body, Builder, CastOp, Constant, ConstantKind, Inst, InstData, Intrinsic, Op, Type,
    Types, Value, ValueKind,
};
use rustc_hash::FxHashMap;

use super::{Link, Table};
use crate::legalize::as_address;
use crate::{Linker, Target};

/// Any other pointer is a plain number.
const ADDRESSES: std::ops::Range<u64> = 4096..1 << 56;
const ACCESS: Access = Access::plain(Align::EIGHT);

/// What a constant takes from the process.
#[derive(Clone, Copy)]
enum Need {
    Nothing,
    /// This, and so many bytes more.
    Link(Link, i64),
    /// More than the table can give.
    TooMuch,
}

fn need_of(types: &Types, constant: &Constant, table: &Table) -> Need {
    if let Some((symbol, offset)) = as_address(types, constant) {
        return match table.symbol(symbol) {
            Ok(Target::Address(_) | Target::Function { .. }) if constant.ty.scalar_bits() == Some(64) => {
                Need::Link(Link::Symbol(symbol), offset)
            }
            _ => Need::TooMuch,
        };
    }
    match constant.kind {
        ConstantKind::Bits(bits) if constant.ty.is_pointer() && ADDRESSES.contains(&bits) => {
            Need::Link(Link::Address(bits as usize), 0)
        }
        _ if constant.parts().iter().any(has_symbol) => Need::TooMuch,
        _ => Need::Nothing,
    }
}

/// A block address has none: it is a number.
fn has_symbol(constant: &Constant) -> bool {
    matches!(constant.kind, ConstantKind::Symbol(_)) || constant.parts().iter().any(has_symbol)
}

pub(crate) fn load_addresses(types: &Types, body: &mut Body, table: &Table) {
    let needs: Vec<_> = body.constants().iter().map(|constant| need_of(types, constant, table)).collect();
    let count = needs.iter().filter(|need| !matches!(need, Need::Nothing)).count();
    body.reserve(count, count, 0);
    body.reserve_constants(count);
    let mut rewrite = Rewrite { table, needs, on_edges: Vec::new() };
    for block in body.blocks() {
        let mut position = 0;
        while let Some(&inst) = body.insts(block).get(position) {
            position += 1;
            if rewrite.may_change(body, inst) {
                let known = body.insts(block).len();
                Builder::insert_at(types, body, (block, position - 1), |build| rewrite.inst(build, inst));
                position += body.insts(block).len() - known;
            }
        }
    }
    // Two edges from one block must agree.
    let mut loaded = FxHashMap::default();
    for (phi, position, from) in std::mem::take(&mut rewrite.on_edges) {
        let constant = body.operands(phi)[position];
        let leads = |&&inst: &&Inst| matches!(body[inst].op, Op::Phi | Op::LandingPad);
        let start = body.insts(from).iter().take_while(leads).count();
        body.operands_mut(phi)[position] = *loaded.entry((from, constant)).or_insert_with(|| {
            Builder::insert_at(types, body, (from, start), |build| rewrite.load(build, constant))
        });
    }
}

fn is_selector(body: &Body, inst: Inst) -> bool {
    matches!(body[inst].op, Op::Intrinsic(Intrinsic::EhTypeIdFor))
}

struct Rewrite<'a> {
    table: &'a Table<'a>,
    needs: Vec<Need>,
    /// The operands of phis that need a load, each with its predecessor.
    on_edges: Vec<(Inst, usize, Block)>,
}

impl Rewrite<'_> {
    #[inline]
    fn need(&self, operand: Value) -> Need {
        let ValueKind::Constant(id) = operand.kind() else { return Need::Nothing };
        self.needs.get(id.as_u32() as usize).copied().unwrap_or(Need::Nothing)
    }

    #[inline]
    fn may_change(&self, body: &Body, inst: Inst) -> bool {
        let has_need = |&operand: &Value| !matches!(self.need(operand), Need::Nothing);
        body.operands(inst).iter().any(has_need) || is_selector(body, inst)
    }

    fn inst(&mut self, build: &mut Builder<'_>, inst: Inst) {
        let op = build.body[inst].op;
        let accessed = match op {
            // Clauses are not part of the code.
            Op::LandingPad => return,
            _ if crate::lower::is_annotation(op) => return,
            _ if is_selector(build.body, inst) => return self.selector(build, inst),
            Op::Load(_) | Op::AtomicRmw(..) => Some(0),
            Op::Store(_) => Some(1),
            _ => None,
        };
        for position in 0..build.body.operands(inst).len() {
            let operand = build.body.operands(inst)[position];
            let is_callee = position == 0 && op.callee_type().is_some();
            let replacement = match self.need(operand) {
                Need::Nothing => continue,
                Need::Link(Link::Symbol(callee), 0)
                    if is_callee && self.is_direct(build.body, inst, callee) =>
                {
                    continue;
                }
                Need::Link(Link::Address(callee), _) if is_callee && self.is_appended(callee) => continue,
                Need::Link(link @ Link::Address(address), _)
                    if accessed == Some(position) && self.table.heap.contains(&address) =>
                {
                    self.table.spot(link).map_or(operand, |spot| pointer(build, spot))
                }
                _ if let (Op::Phi, Some(from)) =
                    (op, build.body.operands(inst).get(position + 1).and_then(|it| it.as_block())) =>
                {
                    self.on_edges.push((inst, position, from));
                    continue;
                }
                _ => self.load(build, operand),
            };
            build.body.operands_mut(inst)[position] = replacement;
        }
    }

    /// Does a call stay as it is? That goes through the callee's slot, or else is to be refused by name.
    fn is_direct(&self, body: &Body, call: Inst, callee: jit_host_ir::SymbolId) -> bool {
        body.direct_callee(call).is_some()
            && (matches!(self.table.symbol(callee), Ok(Target::Function { .. }))
                || body.details(call).convention.guarantees_tail_calls())
    }

    fn is_appended(&self, address: usize) -> bool {
        self.table.heap.contains(&address)
            && crate::compiled::Appended::is_stand_in(address - self.table.heap.start)
    }

    fn selector(&self, build: &mut Builder<'_>, inst: Inst) {
        let description = build.body.operands(inst)[0];
        let link = match self.need(description) {
            Need::Link(Link::Symbol(symbol), 0) => Link::Selector(Some(symbol)),
            _ if build.body.as_u64(description) == Some(0) => Link::Selector(None),
            _ => return self.table.spoil(),
        };
        if let Some(word) = self.table.word(link) {
            let word = pointer(build, word);
            build.body.replace(inst, InstData::new(Op::Load(ACCESS), Type::I32), &[word]);
        }
    }

    fn load(&self, build: &mut Builder<'_>, constant: Value) -> Value {
        let Need::Link(link, offset) = self.need(constant) else {
            self.table.spoil();
            return constant;
        };
        let Some(word) = self.table.word(link) else { return constant };
        let (word, ty) = (pointer(build, word), build.body.type_of(constant));
        let base = build.inst(Op::Load(ACCESS), if ty.is_int() { Type::PTR } else { ty }, &[word]).into();
        let address = build.offset(base, offset);
        if ty.is_int() { build.cast(CastOp::PtrToInt, address, ty) } else { address }
    }
}

fn pointer(build: &mut Builder<'_>, address: usize) -> Value {
    build.body.push_constant(Constant::bits(Type::PTR, address as u64))
}
