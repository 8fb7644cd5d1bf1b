//! Polls, and the marks around calls that leave JIT code.
//!
//! A poll stands in every cycle of the control-flow graph and of the call graph, so that running code
//! reaches one soon. A call that may block is bracketed, so that nobody waits for it.

use jit_host_ir::{
    Access, Align, Block, Body, Builder, CastOp, Cfg, Constant, ConstantKind, Convention, Details, DetailsId,
    Flags, Inst, IntPredicate, Op, SymbolId, Type, Types, Value,
};

use super::{address, divert, divert_at, insertion_point, loop_headers};

/// The runtime's words and routines. Each routine preserves every register.
#[derive(Clone, Copy, Debug)]
pub struct SafepointHooks {
    /// A 32-bit word that is not zero while some thread should call the routine beside it.
    pub poll: Option<(usize, usize)>,
    /// `park(i64 distance)` and `unpark()`. The first does nothing for a callee whose distance beyond
    /// [`Self::heap`] shows it to be JIT code; otherwise it also checks the stack.
    pub parking: Option<(usize, usize)>,
    /// Checks that native code would have room on the stack.
    pub check_stack: usize,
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
    let mut pass = Pass { types, hooks, details: None, resumptions: Vec::new(), calls_compiled_code: false };
    // This gathers the frame's allocas, which a split would leave outside the entry block.
    insertion_point(body, Block::ENTRY);
    for block in body.blocks() {
        pass.mark_calls(body, block, &classify);
    }
    pass.unpark_at_resumptions(body);
    let Some((flag, routine)) = hooks.poll else { return };
    let cfg = Cfg::new(body);
    let entry = pass.calls_compiled_code.then_some(Block::ENTRY);
    for block in loop_headers(&cfg).map(|(header, _)| header).chain(entry) {
        let (mut build, rest) = divert(types, body, block, |build| {
            let (flag, zero) = (address(build, flag), build.int(Type::I32, 0));
            let access = Access { volatile: true, ..Access::plain(Align::ONE) };
            let raised = build.inst(Op::Load(access), Type::I32, &[flag]).into();
            build.icmp(IntPredicate::Ne, raised, zero)
        });
        pass.call(&mut build, routine, &[]);
        build.jump(rest);
    }
}

struct Pass<'a> {
    types: &'a Types,
    hooks: &'a SafepointHooks,
    details: Option<DetailsId>,
    /// The blocks that a parked thread may arrive in.
    resumptions: Vec<Block>,
    calls_compiled_code: bool,
}

impl Pass<'_> {
    fn mark_calls(&mut self, body: &mut Body, mut block: Block, classify: &impl Fn(SymbolId) -> Callee) {
        let (mut position, mut stack_is_checked) = (0, false);
        while let Some(&inst) = body.insts(block).get(position) {
            let (op, callee) = (body[inst].op, callee_of(body, inst, classify));
            self.calls_compiled_code |= matches!(callee, None | Some(Callee::Compiled));
            let size = body.insts(block).len();
            // Nothing may follow a tail call, so the thread goes on counting as running.
            let parking = self.hooks.parking.filter(|_| !body[inst].flags.contains(Flags::MUSTTAIL));
            match (callee, parking) {
                _ if op == Op::LandingPad => self.resumptions.push(block),
                (None | Some(Callee::Native), Some((park, unpark))) => {
                    if op.is_terminator() {
                        self.resumptions.extend(body.successors(block));
                    } else {
                        Builder::insert_at(self.types, body, (block, position + 1), |build| {
                            self.call(build, unpark, &[])
                        });
                    }
                    let target = callee.is_none().then(|| body.operands(inst)[0]);
                    Builder::insert_at(self.types, body, (block, position), |build| {
                        self.park(build, park, target)
                    });
                }
                (Some(Callee::Native | Callee::Brief), _) if !stack_is_checked => {
                    stack_is_checked = true;
                    Builder::insert_at(self.types, body, (block, position), |build| {
                        self.call(build, self.hooks.check_stack, &[])
                    });
                }
                (None, None) if !stack_is_checked => {
                    (block, position) = (self.check_stack_if_native(body, block, position), 1);
                    continue;
                }
                _ => {}
            }
            position += 1 + body.insts(block).len() - size;
        }
    }

    /// Most indirect calls stay in JIT code, and pay only for a comparison. Returns the block that now starts
    /// with the call.
    fn check_stack_if_native(&mut self, body: &mut Body, block: Block, position: usize) -> Block {
        let target = body.operands(body.insts(block)[position])[0];
        let (mut build, rest) = divert_at(self.types, body, (block, position), |build| {
            let (distance, size) =
                (self.distance(build, target), build.int(Type::I64, self.hooks.heap_size as i64));
            build.icmp(IntPredicate::Uge, distance, size)
        });
        self.call(&mut build, self.hooks.check_stack, &[]);
        build.jump(rest);
        rest
    }

    /// How far beyond the start of JIT code a callee is.
    fn distance(&self, build: &mut Builder<'_>, target: Value) -> Value {
        let target = build.cast(CastOp::PtrToInt, target, Type::I64);
        let heap = build.constant(Constant::bits(Type::I64, self.hooks.heap as u64));
        build.sub(target, heap)
    }

    fn unpark_at_resumptions(&mut self, body: &mut Body) {
        let Some((_, unpark)) = self.hooks.parking else { return };
        self.resumptions.sort_unstable();
        self.resumptions.dedup();
        for block in std::mem::take(&mut self.resumptions) {
            let position = insertion_point(body, block);
            Builder::insert_at(self.types, body, (block, position), |build| self.call(build, unpark, &[]));
        }
    }

    fn park(&mut self, build: &mut Builder<'_>, routine: usize, target: Option<Value>) {
        let distance = match target {
            Some(target) => self.distance(build, target),
            None => build.int(Type::I64, -1),
        };
        self.call(build, routine, &[distance]);
    }

    fn call(&mut self, build: &mut Builder<'_>, routine: usize, arguments: &[Value]) {
        let preserving = Details { convention: Convention::PRESERVE_ALL, ..Details::default() };
        let details = *self.details.get_or_insert_with(|| build.body.add_details(preserving));
        let ty = self.types.function(Type::VOID, vec![Type::I64; arguments.len()]);
        let (routine, outer) = (address(build, routine), std::mem::replace(&mut build.details, details));
        build.call_address(ty, routine, arguments);
        build.details = outer;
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
