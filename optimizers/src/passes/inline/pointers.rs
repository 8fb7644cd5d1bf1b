//! What a body does through each of its locals and pointer parameters.
//!
//! A local stays in memory for as long as one call takes its address, however rarely that call runs. So
//! inlining the last such call saves every access to it, in the caller and in the callee.

use jit_host_ir::{Body, Inst, Intrinsic, Op, Value, ValueKind};
use rustc_hash::FxHashMap;

use crate::analysis::split_offset;
use crate::exits::state_start;
use crate::table::per_inst;

/// The uses of one pointer, and of the addresses at constant offsets from it.
#[derive(Clone, Copy, Default)]
pub(super) struct Uses {
    /// How often loads, stores and transfers go through it.
    pub(super) accesses: f32,
    /// The arguments that it is, of calls that might be inlined.
    pub(super) calls: u32,
    /// Whether some other use keeps its object in memory.
    pub(super) escapes: bool,
}

/// The uses of the parameters and the locals that `is_wanted` picks.
pub(super) fn uses_of_pointers(
    body: &Body,
    is_wanted: impl Fn(&Body, Value) -> bool,
    mut may_inline: impl FnMut(Inst) -> bool,
) -> FxHashMap<Value, Uses> {
    use Intrinsic::*;
    let mut all = FxHashMap::<Value, Uses>::default();
    let mut bases = per_inst(body, None);
    for inst in body.all_insts().filter(|&inst| matches!(body[inst].op, Op::Alloca(..) | Op::Gep(_))) {
        bases[inst] = Some(split_offset(body, inst.into()).0).filter(|&base| is_wanted(body, base));
    }
    let base_of = |value: Value| match value.kind() {
        ValueKind::Inst(inst) => bases[inst],
        ValueKind::Param(_) => is_wanted(body, value).then_some(value),
        ValueKind::Constant(_) | ValueKind::Block(_) => None,
    };
    for block in body.blocks() {
        let frequency = body.frequency(block).unwrap_or(0.0);
        for &inst in body.insts(block) {
            let mut is_candidate = None;
            for (position, &operand) in body.operands(inst)[..state_start(body, inst)].iter().enumerate() {
                let Some(base) = base_of(operand) else { continue };
                let uses = all.entry(base).or_default();
                match (body[inst].op, position) {
                    (Op::Load(_), 0) | (Op::Store(_), 1) => uses.accesses += frequency,
                    (Op::Intrinsic(Memcpy | Memmove | Memset), 0 | 1)
                        if body.operands(inst)[2].is_constant() =>
                    {
                        uses.accesses += frequency
                    }
                    (Op::Gep(_), 0) if split_offset(body, inst.into()).0 == operand => {}
                    (Op::Call(_) | Op::Invoke(_), _)
                        if *is_candidate.get_or_insert_with(|| may_inline(inst)) =>
                    {
                        uses.calls += 1
                    }
                    _ => uses.escapes = true,
                }
            }
        }
    }
    all
}
