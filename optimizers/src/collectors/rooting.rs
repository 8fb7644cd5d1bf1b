//! Polls and marks for a body with references, and which of its calls are safepoints.
//!
//! A collection may happen on entry, in a call that is no leaf, and at the head of a loop. Nowhere else: between those, code may hold
//! an object's plain address, or an object that is not filled in yet.

use jit_host_ir::{
    Block, Body, Builder, Cfg, Dominators, Flags, Inst, Known, Op, Symbol, SymbolId, Types, Value,
};

use super::relocate::{Call, relocate};
use super::{is_leaf, is_sensitive, locals};
use crate::analysis::returns_twice;
use crate::edit::{position_of, prune, push_jump};
use crate::exits::Sites;
use crate::passes::promote_allocas;
use crate::table::{per_block, per_inst};
use crate::tiering::{
    CalleeKind, SafepointHooks, callee_of, insert_marks, insert_polls, insertion_point, lasting_loops,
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

/// How a body is entered.
#[derive(Clone, Copy)]
pub enum Start<'a> {
    /// By a call, with its references as arguments.
    Call,
    /// As a continuation, with its references in a buffer.
    Loop,
    /// As the resumption of these sites, with its references in an area.
    Site(&'a Sites),
}

impl Rooting {
    /// Adds the polls to a body of `function`. `classify` tells what kind of callee a symbol is.
    pub fn begin(
        types: &Types,
        (function, start): (&Symbol, Start),
        body: &mut Body,
        hooks: SafepointHooks,
        classify: impl Fn(SymbolId) -> CalleeKind,
    ) -> Self {
        let is_leaf = function.as_function().is_some_and(|function| is_leaf(&function.attributes));
        let may_poll_on_entry =
            matches!(start, Start::Call) && !locals::copy_by_value_parameters(types, function, body);
        keep_frame_under_native_calls(types, body, &hooks, &classify);
        let (own_bound, is_resumption) = match start {
            Start::Site(sites) => (sites.planned().inst_bound(), true),
            Start::Call | Start::Loop => (body.inst_bound(), false),
        };
        let rooting = Self { hooks, own_bound, idle_polls: 0..0, is_leaf, is_resumption };
        insertion_point(body, Block::ENTRY);
        let polls = rooting.plan_polls(body, may_poll_on_entry, &classify);
        // A resumption can be entered anywhere, so only the body that it was made of knows where its loops start.
        let shape = if let Start::Site(sites) = start { sites.planned() } else { &*body };
        let headers: Vec<_> = lasting_loops(shape, &Cfg::new(shape)).map(|header| (header, None)).collect();
        insert_polls(types, body, &hooks, headers);
        let first = body.inst_bound();
        insert_polls(types, body, &hooks, polls);
        // In a resumption, a call's arguments may have come from the area, and be derived for all that is known.
        Self { idle_polls: first..if is_resumption { body.inst_bound() } else { first }, ..rooting }
    }

    /// The blocks that start with a poll because of recursion, each with the callee for which that is skipped if it is native.
    fn plan_polls(
        &self,
        body: &mut Body,
        may_poll_on_entry: bool,
        classify: &impl Fn(SymbolId) -> CalleeKind,
    ) -> Vec<(Block, Option<Value>)> {
        let cfg = Cfg::new(body);
        let (dominators, mut is_polled, mut calls) =
            (Dominators::new(&cfg), per_block(body, false), Vec::new());
        for &block in cfg.reverse_postorder() {
            // One that always comes after a poll needs none.
            is_polled[block] = dominators.parent(block).is_some_and(|parent| is_polled[parent]);
            for (position, &call) in body.insts(block).iter().enumerate() {
                let callee = callee_of(body, call, classify);
                if matches!(callee, None | Some(CalleeKind::Compiled))
                    && !is_polled[block]
                    && self.is_own(call)
                    && (self.is_leaf || !is_leaf(&body.details(call).attributes))
                {
                    // Native code may count on getting its references before any collection.
                    calls.push((block, position, callee.is_none().then(|| body.operands(call)[0])));
                    is_polled[block] = callee.is_some();
                }
            }
        }
        // One poll serves all, if nothing has happened by then: that is as good as one on entry.
        let rarest = dominators.rarest_above(body, calls.iter().map(|&(block, ..)| block));
        if let Some(block) =
            rarest.filter(|&it| may_poll_on_entry && !calls.is_empty() && is_untouched(body, &cfg, it))
        {
            return vec![(block, None)];
        }
        let split = |(block, position, callee)| {
            let rest = body.split_block(block, position);
            push_jump(body, block, rest);
            (rest, callee)
        };
        calls.into_iter().rev().map(split).collect()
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
        if body
            .all_insts()
            .any(|inst| matches!(body[inst].op, Op::CallBr(_)) && types.holds_references(body[inst].ty))
        {
            return Err("a `callbr` that gives a reference (`ptr addrspace(1)`)");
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

/// Has the function done nothing that a collection could spoil when it comes to this block?
fn is_untouched(body: &Body, cfg: &Cfg, block: Block) -> bool {
    let is_harmless = |&inst: &Inst| !is_sensitive(body, inst);
    let (mut pending, mut seen) = (cfg.predecessors(block).to_vec(), per_block(body, false));
    while let Some(before) = pending.pop() {
        if !std::mem::replace(&mut seen[before], true) {
            if before == block || !body.insts(before).iter().all(is_harmless) {
                return false;
            }
            pending.extend(cfg.predecessors(before));
        }
    }
    true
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
