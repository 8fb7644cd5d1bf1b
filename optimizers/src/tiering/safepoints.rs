//! Polls, and the marks around calls that leave JIT code.
//!
//! A poll stands in every cycle of the control-flow graph and of the call graph, so that running code
//! reaches one soon. A call that may block is bracketed, so that nobody waits for it.

use jit_host_ir::{
    Access, Align, Block, Body, Builder, CastOp, Cfg, ConstantKind, Dominators, Flags, Inst, IntPredicate,
    Op, SymbolId, Type, Types, Value,
};

use super::{address, divert, divert_at, insertion_point, int, loop_headers};

/// The runtime's words and routines. Each routine preserves every register.
#[derive(Clone, Copy, Debug)]
pub struct SafepointHooks {
    /// A 32-bit word that is not zero while some thread should call the routine beside it.
    pub poll: Option<(usize, usize)>,
    /// `park()`, which also checks the stack, and `unpark()`.
    pub parking: Option<(usize, usize)>,
    /// Checks that native code would have room on the stack.
    pub check_stack: Option<usize>,
    /// Where JIT code starts.
    pub heap: usize,
    /// How far beyond that it reaches.
    pub heap_size: usize,
}

/// What a call may do, as far as safepoints care.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Callee {
    /// It runs JIT code, which polls for itself.
    Compiled,
    /// It runs native code that neither blocks nor calls back.
    Brief,
    /// It runs any native code.
    Native,
    /// It is an instruction in the guise of a call.
    Inline,
}

/// Adds what the hooks ask for. `classify` tells what kind of callee a symbol is.
pub fn insert_safepoints(
    types: &Types,
    body: &mut Body,
    hooks: &SafepointHooks,
    classify: impl Fn(SymbolId) -> Callee,
) {
    let mut pass = Pass { types, hooks, resumptions: Vec::new(), calling: Vec::new() };
    // This gathers the frame's allocas, which a split would leave outside the entry block.
    insertion_point(body, Block::ENTRY);
    for block in body.blocks() {
        pass.mark_calls(body, block, &classify);
    }
    pass.unpark_at_resumptions(body);
    let Some((flag, routine)) = hooks.poll else { return };
    let cfg = Cfg::new(body);
    let mut polls = std::mem::take(&mut pass.calling);
    polls.retain(|&block| cfg.is_reachable(block));
    if !polls.is_empty() {
        // Once its callees are inlined, a function may call only on paths that never run.
        let rarest = match body.frequency(Block::ENTRY) {
            Some(_) => Dominators::new(&cfg).rarest_above(body, polls.iter().copied()),
            None => Some(Block::ENTRY),
        };
        polls = rarest.map_or(polls, |block| vec![block]);
    }
    polls.extend(loop_headers(&cfg).map(|(header, _)| header));
    polls.sort_unstable();
    polls.dedup();
    for block in polls {
        let (mut build, rest) = divert(types, body, block, |build| {
            let (flag, zero) = (address(build, flag), int(build, Type::I32, 0));
            let access = Access { volatile: true, ..Access::plain(Align::ONE) };
            let raised = build.inst(Op::Load(access), Type::I32, &[flag]).into();
            build.icmp(IntPredicate::Ne, raised, zero)
        });
        build.call_preserving(routine);
        build.jump(rest);
    }
}

struct Pass<'a> {
    types: &'a Types,
    hooks: &'a SafepointHooks,
    /// The blocks that a parked thread may arrive in.
    resumptions: Vec<Block>,
    /// The blocks that may call JIT code.
    calling: Vec<Block>,
}

impl Pass<'_> {
    /// Goes from the end, so that splitting the block leaves the calls to come where they are.
    fn mark_calls(&mut self, body: &mut Body, block: Block, classify: &impl Fn(SymbolId) -> Callee) {
        let mut first_native = None;
        for position in (0..body.insts(block).len()).rev() {
            let inst = body.insts(block)[position];
            let (op, callee) = (body[inst].op, callee_of(body, inst, classify));
            self.calling.extend(matches!(callee, None | Some(Callee::Compiled)).then_some(block));
            // Nothing may follow a tail call, so the thread goes on counting as running.
            let parking = self.hooks.parking.filter(|_| !body[inst].flags.contains(Flags::MUSTTAIL));
            let target = callee.is_none().then(|| body.operands(inst)[0]);
            match (callee, parking) {
                _ if op == Op::LandingPad => self.resumptions.push(block),
                (None | Some(Callee::Native), Some((park, unpark))) => {
                    if op.is_terminator() {
                        self.resumptions.extend(body.successors(block));
                    } else {
                        self.call_if_native(body, (block, position + 1), target, unpark);
                    }
                    self.call_if_native(body, (block, position), target, park);
                }
                (Some(Callee::Native | Callee::Brief), _) => first_native = Some(inst),
                (None, None) if let Some(check) = self.hooks.check_stack => {
                    self.call_if_native(body, (block, position), target, check)
                }
                _ => {}
            }
        }
        if let Some((first, check)) = first_native.zip(self.hooks.check_stack) {
            // A split may have taken the call elsewhere, but all of this block still comes before it.
            let position = body.insts(block).iter().position(|&inst| inst == first);
            self.call_if_native(body, (block, position.unwrap_or(body.insts(block).len() - 1)), None, check);
        }
    }

    /// Calls a routine, unless `target` is JIT code. Most indirect calls stay there, and pay only for the test.
    fn call_if_native(&self, body: &mut Body, place: (Block, usize), target: Option<Value>, routine: usize) {
        let Some(target) = target else {
            return Builder::insert_at(self.types, body, place, |build| build.call_preserving(routine));
        };
        let (mut build, rest) = divert_at(self.types, body, place, |build| {
            let [heap, size] =
                [self.hooks.heap, self.hooks.heap_size].map(|word| int(build, Type::I64, word as i64));
            let target = build.cast(CastOp::PtrToInt, target, Type::I64);
            let distance = build.sub(target, heap);
            build.icmp(IntPredicate::Uge, distance, size)
        });
        build.call_preserving(routine);
        build.jump(rest);
    }

    fn unpark_at_resumptions(&mut self, body: &mut Body) {
        let Some((_, unpark)) = self.hooks.parking else { return };
        self.resumptions.sort_unstable();
        self.resumptions.dedup();
        for block in std::mem::take(&mut self.resumptions) {
            let position = insertion_point(body, block);
            Builder::insert_at(self.types, body, (block, position), |build| build.call_preserving(unpark));
        }
    }
}

/// What an instruction calls, or `None` if only running it will tell.
fn callee_of(body: &Body, inst: Inst, classify: &impl Fn(SymbolId) -> Callee) -> Option<Callee> {
    match body[inst].op {
        Op::Resume => Some(Callee::Native),
        Op::Call(_) | Op::Invoke(_) => match body.as_constant(body.operands(inst)[0])?.kind {
            ConstantKind::Symbol(symbol) => Some(classify(symbol)),
            ConstantKind::Asm(_) => Some(Callee::Inline),
            _ => None,
        },
        _ => Some(Callee::Inline),
    }
}
