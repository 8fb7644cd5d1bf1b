//! Polls, and the marks around calls that leave JIT code.
//!
//! A poll stands in every cycle of the control-flow graph and of the call graph, so that running code
//! reaches one soon. Only a loop that is marked as brief has none. A call that may block is bracketed, so that nobody waits for it.

use jit_host_ir::metadata::{Metadata, Node};
use jit_host_ir::{
    Access, Align, Block, Body, Builder, CastOp, Cfg, ConstantKind, Details, DetailsId, Dominators, Inst,
    IntPredicate, Intrinsic, Name, Op, Origin, SymbolId, Type, Types, Value,
};

use super::{Diversions, address, divert, insertion_point, int, loop_headers};
use crate::analysis::is_setjmp;
use crate::edit::{add_block, last};

/// The runtime's words and routines. Each routine preserves every register.
#[derive(Clone, Copy, Debug)]
pub struct SafepointHooks {
    /// A 32-bit word that is not zero while some thread should call the routine beside it.
    pub poll: Option<(usize, usize)>,
    /// `park()`, which also checks the stack, and `unpark()`.
    pub parking: Option<(usize, usize)>,
    /// Checks that native code would have room on the stack.
    pub check_stack: Option<usize>,
    /// Makes sure that the signal of a trap can be delivered.
    pub before_trap: usize,
    /// Where JIT code starts.
    pub heap: usize,
    /// How far beyond that it reaches.
    pub heap_size: usize,
}

/// What a call may do, as far as safepoints care.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CalleeKind {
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
    classify: impl Fn(SymbolId) -> CalleeKind,
) {
    let has_trap = || body.may_have(|data| is_trap(data.op));
    if hooks.poll.is_none() && hooks.parking.is_none() && hooks.check_stack.is_none() && !has_trap() {
        return;
    }
    let pass = Pass::run(types, body, hooks, |body, inst| callee_of(body, inst, &classify));
    let goes_back = |from: Block| body.successors(from).any(|to| to <= from);
    if hooks.poll.is_none()
        || pass.calling.is_empty() && pass.landings.is_empty() && !body.blocks().any(goes_back)
    {
        return;
    }
    let cfg = Cfg::new(body);
    let mut polls = pass.calling;
    polls.retain(|&block| cfg.is_reachable(block));
    if !polls.is_empty() {
        // Once its callees are inlined, a function may call only on paths that never run.
        let rarest = match body.frequency(Block::ENTRY) {
            Some(_) => Dominators::new(&cfg).rarest_above(body, polls.iter().copied()),
            None => Some(Block::ENTRY),
        };
        polls = rarest.map_or(polls, |block| vec![block]);
    }
    polls.extend(lasting_loops(body, &cfg));
    polls.extend(pass.landings);
    polls.sort_unstable();
    polls.dedup();
    insert_polls(types, body, hooks, polls.into_iter().map(|block| (block, None)));
}

fn is_trap(op: Op) -> bool {
    matches!(op, Op::Intrinsic(Intrinsic::Trap | Intrinsic::UbsanTrap))
}

/// Adds only the marks around calls. `callee_of` tells what an instruction calls.
pub(crate) fn insert_marks(
    types: &Types,
    body: &mut Body,
    hooks: &SafepointHooks,
    callee_of: impl Fn(&Body, Inst) -> Option<CalleeKind>,
) {
    Pass::run(types, body, hooks, callee_of);
}

/// The headers of the loops that need a poll.
pub(crate) fn lasting_loops(body: &Body, cfg: &Cfg) -> impl Iterator<Item = Block> {
    loop_headers(cfg).map(|(header, _)| header).filter(|&header| !is_brief(body, cfg, header))
}

/// Makes each of these blocks start with a poll. One that comes with a callee is skipped if that is native code.
pub(crate) fn insert_polls(
    types: &Types,
    body: &mut Body,
    hooks: &SafepointHooks,
    blocks: impl IntoIterator<Item = (Block, Option<Value>)>,
) {
    let Some((flag, routine)) = hooks.poll else { return };
    let mut diversions = Diversions::default();
    for (block, callee) in blocks {
        let (mut build, rest) = diversions.at_start(types, body, block, |build| {
            let (flag, zero) = (address(build, flag), int(build, Type::I32, 0));
            let access = Access { volatile: true, ..Access::plain(Align::ONE) };
            let raised = build.inst(Op::Load(access), Type::I32, &[flag]).into();
            build.icmp(IntPredicate::Ne, raised, zero)
        });
        if let Some(callee) = callee {
            let (is_native, polling) =
                (hooks.is_native(&mut build, callee), add_block(build.body, Some(0.0)));
            build.branch(is_native, rest, polling);
            build.switch_to(polling);
        }
        build.details = build.body.same_place(landmark(build.body, rest));
        build.call_preserving(routine);
        build.jump(rest);
    }
    diversions.finish(body);
}

/// The instruction whose place a poll in this block takes on. A branch that a pass has made has no source line.
fn landmark(body: &Body, block: Block) -> Inst {
    const MOST_BLOCKS: usize = 4;
    let has_line = |&inst: &Inst| {
        let Details { attachments, origin, .. } = body.details(inst);
        matches!(origin, Origin::Own | Origin::Inlined(_)) && attachments.get("dbg").is_some()
    };
    let onward = std::iter::successors(Some(block), |&block| body.successors(block).next());
    let mut insts = onward.take(MOST_BLOCKS).flat_map(|block| body.insts(block).iter().rev().copied());
    insts.find(has_line).unwrap_or(last(body, block))
}

/// The metadata on a branch whose first target is taken only a few times in a row.
const BRIEF: &str = "jit_host.brief";

/// Says that the loop which this block closes ends soon.
pub(crate) fn mark_brief(body: &mut Body, latch: Block) {
    let branch = last(body, latch);
    let place = Details::from(body.details(branch).place().unwrap_or_default());
    let mark = (Name::new_static(BRIEF), Metadata::new(Node::tuple([])));
    let attachments = place.attachments.iter().cloned().chain([mark]).collect();
    body[branch].details = body.add_details(Details { attachments, ..place });
}

fn is_brief(body: &Body, cfg: &Cfg, header: Block) -> bool {
    let mut latches = cfg.predecessors(header).iter().filter(|&&from| cfg.is_back_edge(from, header));
    latches.all(|&latch| {
        let branch = last(body, latch);
        matches!(body.definition(branch.into()), Some((Op::Branch, &[_, again, out])) if again == header.into() && out != again)
            && body.details(branch).attachments.get(BRIEF).is_some()
    })
}

/// A call of a routine before the instruction at a position, unless `target` is JIT code.
struct Mark {
    position: usize,
    target: Option<Value>,
    routine: usize,
    /// The instruction whose place it takes on, and so its references too.
    about: Inst,
}

struct Pass<'a> {
    types: &'a Types,
    hooks: &'a SafepointHooks,
    /// Those of the current block, in order.
    marks: Vec<Mark>,
    /// The blocks that a parked thread may arrive in.
    resumptions: Vec<Block>,
    /// The blocks that an `invoke` may return to twice.
    landings: Vec<Block>,
    /// The blocks that may call JIT code.
    calling: Vec<Block>,
}

impl<'a> Pass<'a> {
    fn run(
        types: &'a Types,
        body: &mut Body,
        hooks: &'a SafepointHooks,
        callee_of: impl Fn(&Body, Inst) -> Option<CalleeKind>,
    ) -> Self {
        let (marks, resumptions, landings, calling) = Default::default();
        let mut pass = Self { types, hooks, marks, resumptions, landings, calling };
        // This gathers the frame's allocas, which a split would leave outside the entry block.
        insertion_point(body, Block::ENTRY);
        let mut diversions = Diversions::default();
        for block in body.blocks() {
            pass.plan_marks(body, block, &callee_of);
            pass.add_marks(body, block, &mut diversions);
        }
        diversions.finish(body);
        pass.unpark_at_resumptions(body);
        pass
    }

    fn plan_marks(
        &mut self,
        body: &Body,
        block: Block,
        callee_of: &impl Fn(&Body, Inst) -> Option<CalleeKind>,
    ) {
        // A block's first native call checks for all.
        let mut first_check = self.hooks.check_stack;
        for (position, &inst) in body.insts(block).iter().enumerate() {
            let op = body[inst].op;
            if !matches!(op, Op::Call(_) | Op::Invoke(_) | Op::Intrinsic(_) | Op::LandingPad | Op::Resume) {
                continue;
            }
            let callee = callee_of(body, inst);
            self.calling.extend(matches!(callee, None | Some(CalleeKind::Compiled)).then_some(block));
            // Nothing may follow a tail call, so the thread goes on counting as running.
            let parking = self.hooks.parking.filter(|_| !body.must_reuse_frame(inst));
            let target = callee.is_none().then(|| body.operands(inst)[0]);
            let mark = |routine| Mark { position, target, routine, about: inst };
            match (callee, parking) {
                _ if matches!(op, Op::LandingPad) => self.resumptions.push(block),
                (None | Some(CalleeKind::Native), Some((park, unpark))) => {
                    self.marks.push(mark(park));
                    if op.is_terminator() {
                        self.resumptions.extend(body.successors(block));
                    } else {
                        self.marks.push(Mark { position: position + 1, ..mark(unpark) });
                    }
                }
                (Some(CalleeKind::Native | CalleeKind::Brief), _) => {
                    self.marks.extend(first_check.take().map(mark))
                }
                (None, None) => self.marks.extend(self.hooks.check_stack.map(mark)),
                _ if is_trap(op) => self.marks.push(mark(self.hooks.before_trap)),
                _ => {}
            }
            // A `longjmp` to here closes a cycle that the graph does not show.
            if let Some((_, poll)) = self.hooks.poll
                && is_setjmp(None, body, inst)
            {
                if op.is_terminator() {
                    self.landings.extend(body.successors(block));
                } else {
                    self.marks.push(Mark { position: position + 1, target: None, ..mark(poll) });
                }
            }
        }
    }

    fn add_marks(&mut self, body: &mut Body, block: Block, diversions: &mut Diversions) {
        if self.marks.is_empty() {
            return;
        }
        let (insts, mut placed) = (body.take_insts(block), 0);
        let mut build = Builder::at(self.types, body, block);
        for Mark { position, target, routine, about } in self.marks.drain(..) {
            build.body.insts_mut(build.block).extend_from_slice(&insts[placed..position]);
            placed = position;
            // Most indirect calls stay in JIT code, and pay only for the test.
            let rest = target.map(|target| divert(&mut build, |build| self.hooks.is_native(build, target)));
            build.details = build.body.same_place(about);
            build.call_preserving(routine);
            build.details = DetailsId::NONE;
            if let Some(rest) = rest {
                build.fall_into(rest);
                diversions.tails[block] = Some(rest);
            }
        }
        build.body.insts_mut(build.block).extend_from_slice(&insts[placed..]);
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

impl SafepointHooks {
    /// Computes whether a call of an address leaves JIT code.
    pub(crate) fn is_native(&self, build: &mut Builder<'_>, target: Value) -> Value {
        let (heap, size) = (address(build, self.heap), int(build, Type::I64, self.heap_size as i64));
        let [heap, target] = [heap, target].map(|pointer| build.cast(CastOp::PtrToInt, pointer, Type::I64));
        let distance = build.sub(target, heap);
        build.icmp(IntPredicate::Uge, distance, size)
    }
}

/// What an instruction calls, or `None` if only running it will tell.
pub(crate) fn callee_of(
    body: &Body,
    inst: Inst,
    classify: &impl Fn(SymbolId) -> CalleeKind,
) -> Option<CalleeKind> {
    match body[inst].op {
        Op::Resume => Some(CalleeKind::Native),
        Op::Call(_) | Op::Invoke(_) => match body.as_constant(body.operands(inst)[0])?.kind {
            ConstantKind::Symbol(symbol) => Some(classify(symbol)),
            ConstantKind::Asm(_) => Some(CalleeKind::Inline),
            // A resumption polls for itself, and closes no cycle.
            _ if body.details(inst).origin.is_handover() => Some(CalleeKind::Inline),
            _ => None,
        },
        _ => Some(CalleeKind::Inline),
    }
}
