//! The inliner's policy: which calls are worth their callee's size. The mechanism is in [`splice`].
//!
//! It works from the top down. Each call of this pass inlines one level, so that the calls which arrive
//! with a callee are judged by their own frequencies, after its arguments have been folded into it. Only
//! wrappers, which C++ and Rust stack dozens deep, go from the bottom up: into each callee as it is fetched.

mod fallbacks;
mod pointers;
mod splice;

use std::collections::hash_map::Entry;
use std::sync::Arc;

use jit_host_ir::{BinaryOp, Block, Body, Inst, Intrinsic, Known, Module, Op, SymbolId, Value, ValueKind};
use pointers::{Uses, uses_of_pointers};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{compact, estimate_frequencies};
use crate::analysis::{alloca_size, call_has, is_local, returns_twice, split_offset};
use crate::collectors::is_leaf;
use crate::exits::state::{exit_of, has_state};
use crate::exits::{is_guard, merge_guards};
use crate::pipeline::{Tidying, tidy};
use crate::table::operands;
use crate::tiering::has_loops;
use crate::{Definition, Program};

/// What a call costs at run time, in instructions: the prologue, the epilogue, and the values that
/// cannot stay in registers across it.
const CALL_COST: f32 = 16.0;
/// What an argument saves when it is a constant or the address of a local.
const KNOWN_ARGUMENT_GAIN: f32 = 6.0;
/// What an access to a local costs beyond the same in a register.
const ACCESS_COST: f32 = 1.5;
/// A callee of this size, plus one for each argument, is no larger than the call.
const TINY: usize = 6;
/// A function may turn out that small if it is no larger than this before its own wrappers have gone.
const WRAPPER: usize = 24;
/// How deeply wrappers are looked into.
const DEEPEST_WRAPPER: usize = 32;
/// A call of this merit may take a function to twice its usual limit.
const OUTSTANDING: f32 = 8.0;
/// The largest callee.
const LARGEST: usize = 600;
/// The share of a function's running time that inlining must save to justify doubling its size.
const PRICE: f32 = 0.04;
/// A larger caller gets no more for its size: while it is being optimized, all other hot code waits.
const LARGE_CALLER: usize = 3000;
/// What compiling any function costs, in instructions.
const FIXED_SIZE: usize = 100;
/// The most bytes of locals that a callee may add to a frame, and that all callees may.
const FRAME_LIMITS: (u64, u64) = (512, 2048);

/// Inlines into one function, and remembers its callees and its growth from one level to the next.
pub struct Inliner {
    function: SymbolId,
    /// By function, and by whether the call has a state.
    callees: FxHashMap<(SymbolId, bool), Option<Arc<Inlinable>>>,
    size_hints: FxHashMap<SymbolId, Option<usize>>,
    /// The size that the function may reach, once its first size is known.
    size_limit: Option<usize>,
    added_frame: u64,
}

/// A function that can be inlined.
struct Inlinable {
    symbol: SymbolId,
    definition: Definition,
    size: usize,
    frame: u64,
    /// The instructions that one call runs.
    work: f32,
    /// The accesses that one call makes through each parameter that it lets go nowhere else.
    accesses: SmallVec<[f32; 4]>,
}

impl Inliner {
    /// An inliner for a function's body.
    pub fn new(function: SymbolId) -> Self {
        let (callees, size_hints) = Default::default();
        Self { function, callees, size_hints, size_limit: None, added_frame: 0 }
    }

    /// Inlines the calls that are worth it, best first, and says whether there were any.
    pub fn inline_calls(&mut self, program: &mut dyn Program, body: &mut Body) -> bool {
        estimate_frequencies(body);
        let (mut size, work) = (lasting_size(body), total_work(body));
        // One level of recursion saves half of its calls, or more. Each further one saves less.
        let may_recurse = self.size_limit.is_none();
        let size_limit = *self.size_limit.get_or_insert(2 * size + 2 * LARGEST);
        let pointers = uses_of_pointers(body, is_local, |call| {
            callee_of(program.module(), body, call)
                .is_some_and(|callee| self.size_hint(program, callee).is_none_or(|size| size <= LARGEST))
                && !call_has(program.module(), body, call, Known::NoInline)
        });
        let mut candidates = Vec::new();
        for block in body.blocks() {
            for &call in body.insts(block) {
                let callee = callee_of(program.module(), body, call);
                let Some(symbol) = callee.filter(|&callee| may_recurse || callee != self.function) else {
                    continue;
                };
                let site = Site::new(program.module(), body, block, call, (size, work), &pointers);
                // Fetching a body is dear, so the most that it could be worth is judged first.
                let is_hopeless =
                    |size| size > WRAPPER && site.merit(size, 0.0, &[size as f32 / 2.0; 4], false) < 1.0;
                if !site.has_prospects() || self.size_hint(program, symbol).is_some_and(is_hopeless) {
                    continue;
                }
                let may_exit = has_state(body, call);
                let Some(callee) = self.fetch(program, (symbol, may_exit), 0) else { continue };
                if !callee.keeps_leaf(program.module(), body, call) {
                    continue;
                }
                let call_stays = callee.definition.guard.is_some() && !may_exit;
                let merit = site.merit(callee.size, callee.work, &callee.accesses, call_stays);
                if merit >= 1.0 {
                    candidates.push((merit, call, callee));
                }
            }
        }
        candidates.sort_by(|(one, ..), (other, ..)| other.total_cmp(one));
        let mut sites = FxHashMap::default();
        for (merit, call, callee) in candidates {
            let size_limit = if merit >= OUTSTANDING { 2 * size_limit } else { size_limit };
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

    /// A function's size, if that is known without fetching it. Native code is beyond any limit.
    fn size_hint(&mut self, program: &dyn Program, symbol: SymbolId) -> Option<usize> {
        let ask = || if program.is_native(symbol) { Some(usize::MAX) } else { program.size_hint(symbol) };
        *self.size_hints.entry(symbol).or_insert_with(ask)
    }

    fn fetch(
        &mut self,
        program: &mut dyn Program,
        key @ (symbol, may_exit): (SymbolId, bool),
        depth: usize,
    ) -> Option<Arc<Inlinable>> {
        // While a callee is being fetched it counts as unavailable, which ends any recursion.
        match self.callees.entry(key) {
            Entry::Occupied(known) => return known.get().clone(),
            Entry::Vacant(place) => place.insert(None),
        };
        let mut callee = Inlinable::new(program, symbol, self.function, may_exit)?;
        let wrappers = self.wrappers_in(program, &callee.definition.body, depth);
        if !wrappers.is_empty() {
            let body = Arc::make_mut(&mut callee.definition.body);
            splice::splice_all(program.module(), body, &wrappers);
            if !program.keeps_every_guard() {
                // A callee that may be redefined starts right behind a check.
                merge_guards(body, callee.definition.guard.is_some());
            }
            tidy(&program.module().types().clone(), Some(program), body, Tidying::WHOLE);
            compact(body);
            callee = Inlinable::measure(program.module(), symbol, callee.definition)?;
        }
        self.callees.entry(key).insert_entry(Some(Arc::new(callee))).get().clone()
    }

    /// The calls that run in a callee, of functions that are no larger than a call.
    fn wrappers_in(
        &mut self,
        program: &mut dyn Program,
        body: &Body,
        depth: usize,
    ) -> FxHashMap<Inst, Arc<Inlinable>> {
        let running =
            body.blocks().filter(|&block| depth < DEEPEST_WRAPPER && body.frequency(block) != Some(0.0));
        let wrapper = |&call: &Inst| {
            let symbol = callee_of(program.module(), body, call)?;
            self.size_hint(program, symbol).is_none_or(|size| size <= WRAPPER).then_some(())?;
            let callee = self.fetch(program, (symbol, has_state(body, call)), depth + 1)?;
            let is_plain = callee.frame == 0
                && callee.definition.body.personality().is_none()
                && callee.keeps_leaf(program.module(), body, call);
            (is_plain && callee.size <= TINY + body.arguments(call).len()).then_some((call, callee))
        };
        running.flat_map(|block| body.insts(block)).filter_map(wrapper).collect()
    }
}

/// The function that a call names, if it can take the call's place.
fn callee_of(module: &Module, body: &Body, call: Inst) -> Option<SymbolId> {
    let is_forbidden =
        || body.must_reuse_frame(call) || body.details(call).attributes.function().has(Known::NoInline);
    matching_callee(module, body, call).filter(|_| !is_forbidden())
}

/// The function that a call names, if the call passes just what that expects.
pub(super) fn matching_callee(module: &Module, body: &Body, call: Inst) -> Option<SymbolId> {
    let (Op::Call(ty) | Op::Invoke(ty)) = body[call].op else { return None };
    let symbol = body.direct_callee(call)?;
    let (declared, details) = (module[symbol].as_function()?, body.details(call));
    let by_value = |attributes: &jit_host_ir::Attributes, at| attributes.param(at).has(Known::ByVal);
    let matches = declared.ty == ty
        && declared.convention == details.convention
        && (0..body.arguments(call).len())
            .all(|at| by_value(&declared.attributes, at) == by_value(&details.attributes, at));
    (matches && (details.bundles.is_empty() || has_state(body, call))).then_some(symbol)
}

/// What a call's caller knows about it.
struct Site {
    frequency: f32,
    arguments: usize,
    constants: usize,
    /// The arguments that point to a local, which stays in memory for as long as the call does.
    locals: usize,
    /// The positions of those whose local nothing but such calls keeps there.
    promotable: SmallVec<[usize; 4]>,
    /// This call's share of the caller's accesses to these.
    accesses: f32,
    is_forced: bool,
    /// The caller's size, and the instructions that it has run.
    caller: (usize, f32),
}

impl Site {
    fn new(
        module: &Module,
        body: &Body,
        block: Block,
        call: Inst,
        caller: (usize, f32),
        pointers: &FxHashMap<Value, Uses>,
    ) -> Self {
        let arguments = body.arguments(call);
        let bases = arguments.iter().map(|&argument| split_offset(body, argument).0).enumerate();
        let locals = bases.filter(|&(_, base)| is_local(body, base)).map(|(at, base)| (at, pointers[&base]));
        let promotable = locals.clone().filter(|(_, uses)| !uses.escapes);
        Self {
            frequency: body.frequency(block).unwrap_or(0.0),
            arguments: arguments.len(),
            constants: arguments.iter().filter(|argument| argument.is_constant()).count(),
            locals: locals.count(),
            accesses: promotable.clone().map(|(_, uses)| uses.accesses / uses.calls as f32).sum(),
            promotable: promotable.map(|(at, _)| at).collect(),
            is_forced: call_has(module, body, call, Known::AlwaysInline),
            caller,
        }
    }

    /// A call that never ran matters only to the locals that it keeps in memory, and that are in use.
    fn has_prospects(&self) -> bool {
        self.frequency > 0.0 || self.accesses > 0.0
    }

    /// What inlining a [callee](Inlinable) with these measures gains over what it costs. At 1 the two are even.
    fn merit(&self, size: usize, work: f32, accesses: &[f32], call_stays: bool) -> f32 {
        let (frequency, (own_size, own_work)) = (self.frequency, self.caller);
        if size > LARGEST {
            return 0.0;
        }
        if size <= TINY + self.arguments && (frequency > 0.0 || !call_stays) {
            return f32::INFINITY;
        }
        let known = (self.constants + self.locals) as f32;
        let saved = CALL_COST + self.arguments as f32 + KNOWN_ARGUMENT_GAIN * known;
        let in_callee: f32 = self.promotable.iter().filter_map(|&at| accesses.get(at)).sum();
        // Behind a guard that cannot exit the call stays, and so do its locals.
        let promoted = if call_stays { 0.0 } else { self.accesses + frequency * in_callee };
        let gain = (frequency * saved + ACCESS_COST * promoted)
            / (own_work + frequency * work).max(f32::MIN_POSITIVE);
        let merit = gain / (PRICE * size as f32 / (own_size.min(LARGE_CALLER) + FIXED_SIZE) as f32);
        if self.is_forced && frequency > 0.0 { merit.max(1.0) } else { merit }
    }
}

impl Inlinable {
    fn new(program: &mut dyn Program, symbol: SymbolId, caller: SymbolId, may_exit: bool) -> Option<Self> {
        let attributes = program.module()[symbol].as_function()?.attributes.clone();
        let has = |known| attributes.function().has(known);
        let is_exotic = |set: &jit_host_ir::AttributeSet| {
            [Known::InAlloca, Known::Preallocated, Known::SwiftError].iter().any(|&known| set.has(known))
        };
        // Ordinary arithmetic would be free to move across a change of the rounding mode.
        let is_strict = program.module()[caller].as_function()?.attributes.function().has(Known::StrictFp);
        if [Known::Naked, Known::ReturnsTwice, Known::NoDuplicate].into_iter().any(has)
            || has(Known::StrictFp) != is_strict
            || has(Known::NoInline) && !has(Known::OptNone)
            || attributes.params().iter().any(is_exotic)
        {
            return None;
        }
        let mut definition =
            if may_exit { program.definition_with_exits(symbol) } else { program.definition(symbol) }?;
        let rounds_once = |function: SymbolId| {
            let attributes = &program.module()[function].as_function()?.attributes;
            program.target().vectors.fuses.map(|fuses| fuses(attributes))
        };
        if rounds_once(symbol) != rounds_once(caller) {
            settle_fusion(Arc::make_mut(&mut definition.body), rounds_once(symbol) == Some(true));
        }
        Self::measure(program.module(), symbol, definition)
    }

    /// Would a call in which nothing may collect stay so? Inlined, its loops and calls are the caller's safepoints.
    fn keeps_leaf(&self, module: &Module, caller: &Body, call: Inst) -> bool {
        let is_declared_so = module[self.symbol].as_function().is_some_and(|it| is_leaf(&it.attributes));
        let body = &*self.definition.body;
        let may_collect =
            |inst: Inst| body[inst].op.callee_type().is_some() && !is_leaf(&body.details(inst).attributes);
        !is_declared_so && !is_leaf(&caller.details(call).attributes)
            || !has_loops(body) && (is_declared_so || !body.all_insts().any(may_collect))
    }

    fn measure(module: &Module, symbol: SymbolId, mut definition: Definition) -> Option<Self> {
        let (attributes, size) = (&module[symbol].as_function()?.attributes, lasting_size(&definition.body));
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
        let (body, calls) = (&definition.body, definition.body.frequency(Block::ENTRY)?);
        let pointers = uses_of_pointers(body, is_parameter, |call| callee_of(module, body, call).is_some());
        let uses = (0..body.params().len() as u32).map(|at| pointers.get(&Value::param(at)));
        let accesses = uses
            .map(|uses| uses.filter(|uses| !uses.escapes).map_or(0.0, |uses| uses.accesses / calls))
            .collect();
        let work = total_work(body) / calls;
        (frame <= FRAME_LIMITS.0).then_some(Self { symbol, definition, size, frame, work, accesses })
    }
}

/// Spells out how each `llvm.fmuladd` rounds, for a body that moves to a function in which it would round otherwise.
fn settle_fusion(body: &mut Body, rounds_once: bool) {
    for block in body.blocks() {
        for inst in body.take_insts(block) {
            let mut data = body[inst];
            if data.op == Op::Intrinsic(Intrinsic::FMulAdd) && rounds_once {
                body[inst].op = Op::Intrinsic(Intrinsic::Fma);
            } else if data.op == Op::Intrinsic(Intrinsic::FMulAdd) {
                let [left, right, addend] = operands(body, inst);
                (data.op, data.details) = (Op::Binary(BinaryOp::FMul), body.same_place(inst));
                let product = body.push(block, data, &[left, right]);
                data.op = Op::Binary(BinaryOp::FAdd);
                body.replace(inst, data, &[product.into(), addend]);
            }
            body.append(block, inst);
        }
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
            Op::Intrinsic(VaStart | ReturnAddress) => return None,
            // As in LLVM, a callee that asks for its own frame may get its caller's.
            Op::Intrinsic(FrameAddress) if body.as_u64(body.operands(inst)[0]) != Some(0) => return None,
            // A guard that has not been lowered would end the caller.
            _ if body.must_reuse_frame(inst) || super::guards::has_deopt_state(body.details(inst)) => {
                return None;
            }
            _ => {}
        }
    }
    Some(frame)
}

fn is_parameter(_: &Body, value: Value) -> bool {
    matches!(value.kind(), ValueKind::Param(_))
}

/// A body's size, without the checks and exits, most of which go once it is inlined or share their code.
fn lasting_size(body: &Body) -> usize {
    let size = |block| match *body.insts(block) {
        _ if exit_of(body, block).is_some() => 0,
        [.., check, _] if is_guard(body, check) => body.insts(block).len() - 2,
        _ => body.insts(block).len(),
    };
    body.blocks().map(size).sum()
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
