//! Polls and marks for a body with references, and which of its calls are safepoints.
//!
//! A collection may happen in a call that is no leaf, and at the head of a loop. Nowhere else: between those, code may hold
//! an object's plain address, or an object that is not filled in yet.

use jit_host_ir::{Block, Body, Builder, Cfg, Dominators, Flags, Inst, Known, Op, Symbol, SymbolId, Types};

use super::relocate::{Call, relocate};
use super::{is_leaf, locals};
use crate::analysis::returns_twice;
use crate::edit::{position_of, prune, push_jump};
use crate::exits::Resumption;
use crate::passes::promote_allocas;
use crate::table::{per_block, per_inst};
use crate::tiering::{
    CalleeKind, SafepointHooks, callee_of, insert_loop_polls, insert_marks, insert_polls, insertion_point,
};

/// What [`insert_safepoints`](crate::tiering::insert_safepoints) does, for a body with references. It has two halves, since
/// counters go between them: a loop that is left needs its references as the poll has left them.
pub struct Rooting {
    hooks: SafepointHooks,
    /// The instructions from this number on are not the function's own.
    own_bound: usize,
    /// Those polls are no safepoints.
    idle_polls: std::ops::Range<usize>,
    is_leaf: bool,
    is_resumption: bool,
}

impl Rooting {
    /// Adds the polls to a body of `function`. `classify` tells what kind of callee a symbol is.
    pub fn begin(
        types: &Types,
        function: &Symbol,
        body: &mut Body,
        hooks: SafepointHooks,
        classify: impl Fn(SymbolId) -> CalleeKind,
    ) -> Self {
        let is_leaf = function.as_function().is_some_and(|function| is_leaf(&function.attributes));
        let mut rooting = Self { hooks, own_bound: 0, idle_polls: 0..0, is_leaf, is_resumption: false };
        locals::copy_by_value_parameters(types, function, body);
        keep_frame_under_native_calls(types, body, &hooks, &classify);
        rooting.own_bound = body.inst_bound();
        rooting.add_polls(types, body, &classify);
        rooting
    }

    /// The same for a resumption of `function`.
    pub fn begin_resumption(
        types: &Types,
        function: &Symbol,
        resumption: &mut Resumption<'_>,
        hooks: SafepointHooks,
        classify: impl Fn(SymbolId) -> CalleeKind,
    ) -> Self {
        let is_leaf = function.as_function().is_some_and(|function| is_leaf(&function.attributes));
        let own_bound = resumption.own_bound();
        let mut rooting = Self { hooks, own_bound, idle_polls: 0..0, is_leaf, is_resumption: true };
        let calls_start = rooting.add_polls(types, &mut resumption.body, &classify);
        // A call's arguments may have come from the area, and be derived for all that is known.
        rooting.idle_polls = calls_start..resumption.body.inst_bound();
        rooting
    }

    /// Returns the number from which the instructions of the polls before calls go.
    fn add_polls(&self, types: &Types, body: &mut Body, classify: &impl Fn(SymbolId) -> CalleeKind) -> usize {
        insertion_point(body, Block::ENTRY);
        insert_loop_polls(types, body, &self.hooks);
        let may_recurse = |body: &Body, inst: Inst| {
            self.is_own(inst)
                && matches!(callee_of(body, inst, classify), None | Some(CalleeKind::Compiled))
                && (self.is_leaf || !is_leaf(&body.details(inst).attributes))
        };
        let cfg = Cfg::new(body);
        let (dominators, mut is_polled, mut calls) =
            (Dominators::new(&cfg), per_block(body, false), Vec::new());
        for &block in cfg.reverse_postorder() {
            // One that always comes after a poll needs none.
            is_polled[block] = dominators.parent(block).is_some_and(|parent| is_polled[parent]);
            for (position, &call) in body.insts(block).iter().enumerate() {
                if !is_polled[block] && may_recurse(body, call) {
                    // Native code may count on getting its references before any collection.
                    let pointer = callee_of(body, call, classify).is_none().then(|| body.operands(call)[0]);
                    calls.push((block, position, pointer));
                    is_polled[block] = pointer.is_none();
                }
            }
        }
        let split = |(block, position, pointer)| {
            let rest = body.split_block(block, position);
            push_jump(body, block, rest);
            (rest, pointer)
        };
        let (blocks, start) = (Vec::from_iter(calls.into_iter().rev().map(split)), body.inst_bound());
        insert_polls(types, body, &self.hooks, blocks);
        start
    }

    fn is_own(&self, inst: Inst) -> bool {
        (inst.as_u32() as usize) < self.own_bound
    }

    /// Makes the references roots, and adds the marks. `tick` is the routine that counters call. It fails with what cannot be done.
    pub fn finish(
        self,
        types: &Types,
        body: &mut Body,
        tick: usize,
        classify: impl Fn(SymbolId) -> CalleeKind,
    ) -> Result<(), &'static str> {
        if returns_twice(None, body) {
            return Err("`setjmp` in a function with references (`ptr addrspace(1)`)");
        }
        if self.is_resumption {
            promote_allocas(types, body);
        }
        prune(body);
        let mut calls = per_inst(body, None);
        for inst in body.all_insts().filter(|_| !self.is_leaf) {
            let may_collect = match body[inst].op {
                Op::Call(_) | Op::Invoke(_) if self.is_own(inst) => {
                    let is_foreign = !matches!(
                        callee_of(body, inst, &classify),
                        Some(CalleeKind::Inline | CalleeKind::Brief)
                    );
                    (is_foreign || body.details(inst).origin.is_handover())
                        && !is_leaf(&body.details(inst).attributes)
                        && !body.must_reuse_frame(inst)
                }
                Op::Call(_) | Op::Invoke(_) => {
                    body.as_u64(body.operands(inst)[0]) != Some(tick as u64)
                        && !self.idle_polls.contains(&(inst.as_u32() as usize))
                }
                _ => false,
            };
            calls[inst] =
                may_collect.then(|| Call { passes_references: passes_references(types, body, inst) });
        }
        relocate(types, body, &calls)?;
        let callee = |body: &Body, inst| {
            if self.is_own(inst) { callee_of(body, inst, &classify) } else { Some(CalleeKind::Inline) }
        };
        insert_marks(types, body, &self.hooks, callee);
        Ok(())
    }
}

fn passes_references(types: &Types, body: &Body, call: Inst) -> bool {
    let sets = body.details(call).attributes.params().iter();
    let in_memory =
        sets.flat_map(|set| [Known::ByVal, Known::StructRet].map(|known| set.type_of(known))).flatten();
    let in_values =
        body.arguments(call).iter().map(|&argument| body.type_of(argument)).chain([body[call].ty]);
    in_values.chain(in_memory).any(|ty| types.holds_references(ty))
}

/// A native function that is reached by a jump has no anchor, and could not collect. So a tail call becomes a plain one
/// where it leaves JIT code.
fn keep_frame_under_native_calls(
    types: &Types,
    body: &mut Body,
    hooks: &SafepointHooks,
    classify: &impl Fn(SymbolId) -> CalleeKind,
) {
    for block in body.blocks() {
        let &[.., call, end] = body.insts(block) else { continue };
        if !body[call].flags.contains(Flags::MUSTTAIL)
            || body.details(call).convention.guarantees_tail_calls()
            || !matches!(body[call].op, Op::Call(ty) if types.signature(ty).is_some_and(|it| !it.variadic))
        {
            continue;
        }
        match callee_of(body, call, classify) {
            Some(CalleeKind::Native) => body[call].flags.remove(Flags::MUSTTAIL),
            None => {
                let (jumping, calling) =
                    (body.split_block(block, position_of(body, block, call)), body.add_block());
                let (mut data, operands) = (body[call], body.operands(call).to_vec());
                data.flags.remove(Flags::MUSTTAIL);
                let result = (!body.operands(end).is_empty(), body.push(calling, data, &operands).into());
                Builder::at(types, body, calling).ret(result.0.then_some(result.1));
                let mut build = Builder::at(types, body, block);
                let is_native = hooks.is_native(&mut build, operands[0]);
                build.branch(is_native, calling, jumping);
            }
            Some(_) => {}
        }
    }
}
