//! The inliner's policy: which calls are worth their callee's size. The mechanism is in [`splice`].
//!
//! It works from the top down. Each call of this pass inlines one level, so that the calls which arrive
//! with a callee are judged by their own frequencies, after its arguments have been folded into it.

mod splice;

use std::sync::Arc;

use jit_host_ir::{Block, Body, Flags, Inst, Intrinsic, Known, Module, Op, SymbolId, Value};
use rustc_hash::FxHashMap;

use super::estimate_frequencies;
use crate::analysis::{alloca_size, call_has, returns_twice, split_offset};
use crate::{Definition, Program};

/// What a call costs at run time, in instructions: the prologue, the epilogue, and the values that
/// cannot stay in registers across it.
const CALL_COST: f32 = 16.0;
/// What an argument saves when it is a constant or the address of a local.
const KNOWN_ARGUMENT_GAIN: f32 = 6.0;
/// A callee of this size, plus one for each argument, is no larger than the call.
const TINY: usize = 6;
/// The largest callee.
const LARGEST: usize = 600;
/// The share of a function's running time that inlining must save to justify doubling its size.
const PRICE: f32 = 0.04;
/// What compiling any function costs, in instructions.
const FIXED_SIZE: usize = 100;
/// The most bytes of locals that a callee may add to a frame, and that all callees may.
const FRAME_LIMITS: (u64, u64) = (512, 2048);

/// Inlines into one function, and remembers its callees and its growth from one level to the next.
pub struct Inliner {
    function: SymbolId,
    callees: FxHashMap<SymbolId, Option<Arc<Callee>>>,
    /// The size that the function may reach, once its first size is known.
    size_limit: Option<usize>,
    added_frame: u64,
}

/// A function that can be inlined.
struct Callee {
    symbol: SymbolId,
    definition: Definition,
    size: usize,
    frame: u64,
    /// The instructions that one call runs.
    work: f32,
}

impl Inliner {
    /// An inliner for a function's body.
    pub fn new(function: SymbolId) -> Self {
        Self { function, callees: FxHashMap::default(), size_limit: None, added_frame: 0 }
    }

    /// Inlines the calls that are worth it, best first, and says whether there were any.
    pub fn inline_calls(&mut self, program: &mut dyn Program, body: &mut Body) -> bool {
        estimate_frequencies(body);
        let (mut size, work) = (body.size(), total_work(body));
        let size_limit = *self.size_limit.get_or_insert(2 * size + 2 * LARGEST);
        let mut candidates = Vec::new();
        for block in body.blocks() {
            for &call in body.insts(block) {
                let Some(callee) = self.callee_of(program, body, call) else { continue };
                let is_forced = call_has(program.module(), body, call, Known::AlwaysInline);
                let frequency = body.frequency(block).unwrap_or(0.0);
                let merit = merit(body, call, frequency, &callee, is_forced, (size, work));
                if merit >= 1.0 {
                    candidates.push((merit, call, callee));
                }
            }
        }
        candidates.sort_by(|(one, ..), (other, ..)| other.total_cmp(one));
        let mut sites = FxHashMap::default();
        for (_, call, callee) in candidates {
            let fits = size + callee.size <= size_limit && self.added_frame + callee.frame <= FRAME_LIMITS.1;
            if fits && adopt_personality(body, &callee.definition.body) {
                (size, self.added_frame) = (size + callee.size, self.added_frame + callee.frame);
                sites.insert(call, callee);
            }
        }
        if !sites.is_empty() {
            splice::splice_all(program.module(), body, &sites);
        }
        !sites.is_empty()
    }

    fn callee_of(&mut self, program: &mut dyn Program, body: &Body, call: Inst) -> Option<Arc<Callee>> {
        let (Op::Call(ty) | Op::Invoke(ty)) = body[call].op else { return None };
        let symbol = body.direct_callee(call).filter(|&callee| callee != self.function)?;
        let (declared, details) = (program.module()[symbol].as_function()?, body.details(call));
        let by_value = |attributes: &jit_host_ir::Attributes, at| attributes.param(at).has(Known::ByVal);
        let matches = declared.ty == ty
            && declared.convention == details.convention
            && (0..body.arguments(call).len())
                .all(|at| by_value(&declared.attributes, at) == by_value(&details.attributes, at));
        let is_plain = details.bundles.is_empty() && !body[call].flags.contains(Flags::MUSTTAIL);
        if !matches || !is_plain || details.attributes.function().has(Known::NoInline) {
            return None;
        }
        self.callees.entry(symbol).or_insert_with(|| Callee::new(program, symbol).map(Arc::new)).clone()
    }
}

/// What inlining a call gains over what it costs. At 1 the two are even.
fn merit(
    body: &Body,
    call: Inst,
    frequency: f32,
    callee: &Callee,
    is_forced: bool,
    (size, work): (usize, f32),
) -> f32 {
    let arguments = body.arguments(call);
    let is_guarded = callee.definition.guard.is_some();
    if callee.size <= TINY + arguments.len() && (frequency > 0.0 || !is_guarded) {
        return f32::INFINITY;
    }
    let is_known = |&&argument: &&Value| {
        argument.is_constant()
            || matches!(body.definition(split_offset(body, argument).0), Some((Op::Alloca(..), _)))
    };
    let saved = CALL_COST
        + arguments.len() as f32
        + KNOWN_ARGUMENT_GAIN * arguments.iter().filter(is_known).count() as f32;
    let gain = frequency * saved / (work + frequency * callee.work).max(f32::MIN_POSITIVE);
    let merit = gain / (PRICE * callee.size as f32 / (size + FIXED_SIZE) as f32);
    if is_forced && frequency > 0.0 { merit.max(1.0) } else { merit }
}

impl Callee {
    fn new(program: &mut dyn Program, symbol: SymbolId) -> Option<Self> {
        let attributes = program.module()[symbol].as_function()?.attributes.clone();
        let has = |known| attributes.function().has(known);
        let is_exotic = |set: &jit_host_ir::AttributeSet| {
            [Known::InAlloca, Known::Preallocated, Known::SwiftError].iter().any(|&known| set.has(known))
        };
        let forbids =
            [Known::Naked, Known::ReturnsTwice, Known::StrictFp, Known::NoDuplicate].into_iter().any(has);
        if forbids
            || has(Known::NoInline) && !has(Known::OptNone)
            || attributes.params().iter().any(is_exotic)
        {
            return None;
        }
        let mut definition = program.definition(symbol)?;
        let (module, size) = (program.module(), definition.body.size());
        if size > LARGEST {
            return None;
        }
        let by_value = attributes
            .params()
            .iter()
            .filter_map(|param| module.types().layout(param.type_of(Known::ByVal)?));
        let frame = by_value
            .fold(frame_size(module, &definition.body)?, |sum, layout| sum.saturating_add(layout.size));
        let body = &definition.body;
        let has_profile = body.frequency(Block::ENTRY).is_some_and(|calls| calls > 0.0);
        if !has_profile || body.blocks().any(|block| body.frequency(block).is_none()) {
            let mut estimated = Body::clone(body);
            estimated
                .blocks()
                .filter(|_| !has_profile)
                .for_each(|block| estimated.set_frequency(block, None));
            estimate_frequencies(&mut estimated);
            definition.body = Arc::new(estimated);
        }
        let work = total_work(&definition.body) / definition.body.frequency(Block::ENTRY)?;
        (frame <= FRAME_LIMITS.0).then_some(Self { symbol, definition, size, frame, work })
    }
}

/// The bytes of a body's locals, unless it depends on having a frame of its own.
fn frame_size(module: &Module, body: &Body) -> Option<u64> {
    use Intrinsic::*;
    if body.labels().next().is_some() || returns_twice(Some(module), body) {
        return None;
    }
    let mut frame = 0u64;
    for (block, &inst) in
        body.blocks().flat_map(|block| body.insts(block).iter().map(move |inst| (block, inst)))
    {
        match body[inst].op {
            Op::Alloca(..) if block == Block::ENTRY => {
                frame = frame.checked_add(alloca_size(module.types(), body, inst)?)?
            }
            Op::Alloca(..) | Op::CallBr(_) | Op::IndirectBr | Op::DebugRecord(..) => return None,
            Op::Intrinsic(VaStart | FrameAddress | ReturnAddress) => return None,
            _ if body[inst].flags.contains(Flags::MUSTTAIL) => return None,
            _ => {}
        }
    }
    Some(frame)
}

fn total_work(body: &Body) -> f32 {
    body.blocks().map(|block| body.frequency(block).unwrap_or(0.0) * body.insts(block).len() as f32).sum()
}

/// Gives the caller the callee's personality, unless it has another.
fn adopt_personality(caller: &mut Body, callee: &Body) -> bool {
    let Some(needed) = callee.personality().and_then(|personality| callee.as_constant(personality)) else {
        return true;
    };
    if caller.personality().is_none() {
        let personality = caller.constant(needed.clone());
        caller.set_personality(Some(personality));
    }
    caller.personality().and_then(|personality| caller.as_constant(personality)) == Some(needed)
}
