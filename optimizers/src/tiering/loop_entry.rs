//! The baseline's side of moving a running loop up a tier.
//!
//! At a loop header, baseline code may be offered a *continuation*: a function that finishes this call
//! from that point on. It writes the live values into a buffer, calls the continuation on it, and returns
//! the result. Its frame stays, so both share its allocas.
//!
//! A continuation may [exit](crate::exits), and its resumption be offered the next. That one fills the same buffer,
//! names the continuation in its first word, and returns. So the stack does not grow, however often this happens.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use jit_host_ir::{
    Access, Align, Block, Body, Builder, Cfg, Constant, Dominators, Flags, InstData, IntPredicate, Intrinsic,
    Op, Type, Types, Value, ValueKind,
};

use super::{address, offset};
use crate::analysis::{is_landing_pad, returns_twice};
use crate::edit::add_block;
use crate::exits::Resumption;

/// One bit of a word stands for each candidate loop.
const MAX_ENTRIES: usize = 64;
/// Saving live values may add this many instructions to a body, and a quarter of its size.
const BASE_BUDGET: usize = 64;

/// The continuation of a larger body would be past the optimized tier's budget.
const LARGEST: usize = 200_000;

/// A loop header at which running code can move to a continuation.
#[derive(Debug)]
pub struct LoopEntry {
    header: Block,
    /// What the rest of the call may use, each with its offset in the buffer.
    pub(super) live: Vec<(Value, u64)>,
    buffer_size: u64,
}

/// The buffer is only aligned for words.
pub(crate) const BUFFER_ACCESS: Access = Access::plain(Align::EIGHT);

impl LoopEntry {
    /// The block at whose start, after its phis, the move happens.
    pub fn header(&self) -> Block {
        self.header
    }

    /// The function type of a continuation of a function that returns `result`.
    pub fn continuation_type(types: &Types, result: Type) -> Type {
        types.function(result, [Type::PTR])
    }

    /// Chooses among the headers, the widest loops first, for as long as the budget lasts.
    pub(super) fn plan(types: &Types, body: &Body, cfg: &Cfg, headers: &[(Block, u32)]) -> Vec<Self> {
        if headers.is_empty() || body.size() > LARGEST || depends_on_its_frame(body) {
            return Vec::new();
        }
        let mut headers = headers.to_vec();
        headers.retain(|&(header, _)| !is_landing_pad(body, header));
        headers.sort_by_key(|&(_, span)| Reverse(span));
        let headers: Vec<_> = headers.into_iter().take(MAX_ENTRIES).map(|(header, _)| header).collect();

        let mut budget = BASE_BUDGET + body.size() / 4;
        let mut entries = Vec::new();
        for (&header, values) in headers.iter().zip(live_values(body, cfg, &headers)) {
            if entries.is_empty() || values.len() <= budget {
                budget = budget.saturating_sub(values.len());
                entries.extend(Self::lay_out(types, body, header, values));
            }
        }
        entries
    }

    fn lay_out(types: &Types, body: &Body, header: Block, values: Vec<Value>) -> Option<Self> {
        let mut end = size_of::<usize>() as u64;
        let place = |value| {
            let next = end.checked_add(Align::EIGHT.round_up(types.layout(body.type_of(value))?.size))?;
            Some((value, std::mem::replace(&mut end, next)))
        };
        let live = values.into_iter().map(place).collect::<Option<_>>()?;
        Some(Self { header, live, buffer_size: end })
    }

    /// Ends the builder's block: goes on at `stay` if `offer` is null, and otherwise finishes in it. `fetch` gives each
    /// value that is still live.
    pub(super) fn leave_if_offered(
        &self,
        build: &mut Builder<'_>,
        offer: Value,
        (door, stay): (Door, Block),
        fetch: impl Fn(&mut Builder<'_>, Value) -> Option<Value>,
    ) {
        let (null, leave) = (address(build, 0), add_block(build.body, Some(0.0)));
        let is_offered = build.icmp(IntPredicate::Ne, offer, null);
        build.branch(is_offered, leave, stay);
        build.switch_to(leave);
        let buffer = door.buffer(build);
        build.inst(Op::Store(BUFFER_ACCESS), Type::VOID, &[offer, buffer]);
        for &(value, bytes) in &self.live {
            if let Some(value) = fetch(build, value) {
                let place = offset(build, buffer, bytes);
                build.inst(Op::Store(BUFFER_ACCESS), Type::VOID, &[value, place]);
            }
        }
        build.jump(door.block);
    }
}

/// What all the loop entries of a body leave by.
#[derive(Clone, Copy)]
pub(super) struct Door {
    own_buffer: Value,
    /// The buffer of the continuation that has called this body, or null.
    lent_buffer: Option<Value>,
    /// It runs the continuation that the buffer names.
    block: Block,
}

impl Door {
    /// Adds one to a body that returns `result`, if it has any entries.
    pub(super) fn add(
        build: &mut Builder<'_>,
        entries: &[LoopEntry],
        result: Type,
        is_resumption: bool,
    ) -> Option<Self> {
        let size = entries.iter().map(|entry| entry.buffer_size).max()?;
        let size = build.body.push_constant(Constant::bits(Type::I64, size));
        let buffer =
            build.body.create(InstData::new(Op::Alloca(Type::I8, BUFFER_ACCESS.align), Type::PTR), &[size]);
        build.body.insts_mut(Block::ENTRY).insert(0, buffer);

        let (own_buffer, null) = (buffer.into(), address(build, 0));
        let [run, done] = [(); 2].map(|()| add_block(build.body, Some(0.0)));
        build.switch_to(run);
        let continuation = build.load(Type::PTR, own_buffer);
        build.store(null, own_buffer);
        let ty = LoopEntry::continuation_type(build.types, result);
        let returned = build.call_address(ty, continuation, &[own_buffer]);
        let next = build.load(Type::PTR, own_buffer);
        let goes_on = build.icmp(IntPredicate::Ne, next, null);
        build.branch(goes_on, run, done);
        build.switch_to(done);
        build.ret((result != Type::VOID).then_some(returned));
        if !is_resumption {
            return Some(Self { own_buffer, lent_buffer: None, block: run });
        }

        let ([block, back], lent) =
            ([(); 2].map(|()| add_block(build.body, Some(0.0))), Value::param(Resumption::LOOP_BUFFER));
        build.switch_to(block);
        let is_lent = build.icmp(IntPredicate::Ne, lent, null);
        build.branch(is_lent, back, run);
        build.switch_to(back);
        let nothing = (result != Type::VOID).then(|| build.body.push_constant(Constant::undef(result)));
        build.ret(nothing);
        Some(Self { own_buffer, lent_buffer: Some(lent), block })
    }

    fn buffer(self, build: &mut Builder<'_>) -> Value {
        let Some(lent) = self.lent_buffer else { return self.own_buffer };
        let null = address(build, 0);
        let is_lent = build.icmp(IntPredicate::Ne, lent, null);
        build.select(is_lent, lent, self.own_buffer)
    }
}

/// Would the rest of a call mean something else in a frame of its own?
pub(crate) fn depends_on_its_frame(body: &Body) -> bool {
    use Intrinsic::{FrameAddress, ReturnAddress, VaStart};
    let names_frame =
        |op| matches!(op, Op::Intrinsic(VaStart | FrameAddress | ReturnAddress) | Op::CallBr(_));
    returns_twice(None, body)
        || body.may_have(|data| names_frame(data.op) || data.flags.intersects(Flags::TAIL | Flags::MUSTTAIL))
            && body.all_insts().any(|inst| body.must_reuse_frame(inst) || names_frame(body[inst].op))
}

/// For each header: its phis, and each value defined above it that is live there. One sweep serves all the headers.
///
/// A path from a header to a use falls into stretches between headers. If it avoids the definition, then that dominates
/// each of those headers. So a value is live at a header below it from which one stretch leads to a use, or to another
/// header at which it is live.
fn live_values(body: &Body, cfg: &Cfg, headers: &[Block]) -> Vec<Vec<Value>> {
    let index = |block: Block| block.as_u32() as usize;
    let dominators = Dominators::new(cfg);
    // For each block: the headers from which a stretch leads to it, and the headers that it strictly dominates.
    let (mut reached_from, mut above) = (vec![0u64; body.blocks().len()], vec![0u64; body.blocks().len()]);
    let (mut numbers, mut before) = (vec![None::<u8>; body.blocks().len()], [0u64; MAX_ENTRIES]);
    for (bit, &header) in headers.iter().enumerate() {
        (reached_from[index(header)], numbers[index(header)]) = (1 << bit, Some(bit as u8));
        let ancestors = std::iter::successors(dominators.parent(header), |&block| dominators.parent(block));
        ancestors.for_each(|block| above[index(block)] |= 1 << bit);
    }
    // A block comes up again only when it has a new bit. The earliest goes first, so that few do.
    let queued = |block| Reverse((cfg.position(block), block));
    let mut pending: BinaryHeap<_> = headers.iter().map(|&header| queued(header)).collect();
    while let Some(Reverse((_, block))) = pending.pop() {
        let bits = reached_from[index(block)];
        for next in body.successors(block) {
            if let Some(header) = numbers[index(next)] {
                before[usize::from(header)] |= bits;
            } else if bits & !reached_from[index(next)] != 0 {
                reached_from[index(next)] |= bits;
                pending.push(queued(next));
            }
        }
    }

    let mut homes = vec![Block::ENTRY; body.inst_bound()];
    body.blocks()
        .for_each(|block| body.insts(block).iter().for_each(|inst| homes[inst.as_u32() as usize] = block));
    let mut live_at = vec![0u64; body.inst_bound() + body.params().len()];
    let mut live: Vec<Vec<Value>> =
        headers.iter().map(|&header| body.phis(header).iter().map(|&phi| phi.into()).collect()).collect();
    let mut note_use = |value: Value, user: Block| {
        let (slot, home) = match value.kind() {
            ValueKind::Inst(inst) => (inst.as_u32() as usize, homes[inst.as_u32() as usize]),
            ValueKind::Param(position) => (body.inst_bound() + position as usize, Block::ENTRY),
            ValueKind::Constant(_) | ValueKind::Block(_) => return,
        };
        if home == user {
            return;
        }
        let available_at = match body.definition(value) {
            // The result of an invoke does not exist in a loop that its landing pad leads to.
            Some((Op::Invoke(_), _)) => {
                let normal = body.successors(home).next().expect("an invoke has a normal edge");
                above[index(normal)] | numbers[index(normal)].map_or(0, |bit| 1 << bit)
            }
            _ => above[index(home)],
        };
        let mut new = reached_from[index(user)] & available_at & !live_at[slot];
        while new != 0 {
            let header = new.trailing_zeros() as usize;
            live[header].push(value);
            live_at[slot] |= 1 << header;
            new = (new | before[header] & available_at) & !live_at[slot];
        }
    };
    // Whatever follows a block that a header leads to is led to as well.
    for block in body.blocks().filter(|&block| reached_from[index(block)] != 0) {
        for &inst in body.insts(block) {
            let (operands, is_phi) = (body.operands(inst), matches!(body[inst].op, Op::Phi));
            for (position, &value) in operands.iter().enumerate() {
                let from = operands.get(position + 1).filter(|_| is_phi).and_then(|from| from.as_block());
                note_use(value, from.unwrap_or(block));
            }
        }
    }
    live
}
