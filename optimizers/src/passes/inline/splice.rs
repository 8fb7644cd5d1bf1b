//! The inliner's mechanism: puts a copy of the callee in the place of each chosen call.

use std::collections::BTreeMap;
use std::sync::Arc;

use jit_host_ir::{
    Align, Attribute, Attributes, Block, Body, Builder, Cfg, Cloner, Constant, Details, DetailsId, Flags,
    InlinedCall, Inst, InstData, Intrinsic, Known, Metadata, Module, Op, Place, Type, Value,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Inlinable;
use super::fallbacks::share_fallbacks;
use crate::analysis::call_has;
use crate::edit::{
    add_block, inlined_details, last, members, prune, push_jump, rename_blocks, rename_predecessors,
};
use crate::exits::state::State;
use crate::table::per_block;

pub(super) fn splice_all(module: &Module, body: &mut Body, sites: &FxHashMap<Inst, Arc<Inlinable>>) {
    let handlers = open_landing_pads(body, sites);
    // The block that now ends with what ended each original one.
    let mut tails = per_block(body, None);
    let mut splicer = Splicer {
        module,
        build: Builder::new(module.types(), body),
        handlers,
        resumed: BTreeMap::new(),
        allocas: Vec::new(),
    };
    for block in splicer.build.body.blocks() {
        if !splicer.build.body.insts(block).iter().any(|inst| sites.contains_key(inst)) {
            continue;
        }
        splicer.build.block = block;
        for inst in splicer.build.body.take_insts(block) {
            match sites.get(&inst) {
                Some(callee) => splicer.splice(inst, callee),
                None => splicer.build.body.append(splicer.build.block, inst),
            }
        }
        tails[block] = Some(splicer.build.block);
    }
    let Splicer { resumed, allocas, .. } = splicer;
    resumed.into_iter().for_each(|(exception, edges)| body.extend_operands(exception, &edges));
    // A spliced call's own phis name only new blocks.
    rename_predecessors(body, |from| tails[from].unwrap_or(from));
    body.insts_mut(Block::ENTRY).splice(..0, allocas);
    let cfg = prune(body);
    if sites.values().any(|callee| callee.definition.guard.is_some()) {
        share_fallbacks(body, &cfg);
    }
}

/// The code after a landing pad, which an inlined `resume` jumps to with its exception.
#[derive(Clone, Copy)]
struct Handler {
    block: Block,
    exception: Inst,
}

/// Separates each landing pad that a site unwinds to from its handler. The pad that is left has no phis,
/// so that any number of inlined calls can unwind to it.
fn open_landing_pads(body: &mut Body, sites: &FxHashMap<Inst, Arc<Inlinable>>) -> FxHashMap<Block, Handler> {
    let mut handlers = FxHashMap::default();
    let invokes = sites.keys().filter(|&&site| matches!(body[site].op, Op::Invoke(_)));
    let mut pads: Vec<Block> = invokes.filter_map(|&site| body.operands(site).last()?.as_block()).collect();
    if pads.is_empty() {
        return handlers;
    }
    pads.sort_unstable();
    pads.dedup();
    let cfg = Cfg::new(body);
    for block in pads {
        let phis = body.phis(block).to_vec();
        let exception = body.insts(block)[phis.len()];
        let (landing, clauses) = (body[exception], body.operands(exception).to_vec());
        body.replace(exception, InstData::new(Op::Phi, landing.ty), &[]);
        // Phis tell their predecessors apart, so with any, each predecessor gets a pad of its own.
        let (mut pad_of, mut edges) = (FxHashMap::default(), Vec::new());
        for group in cfg.predecessors(block).chunks(if phis.is_empty() { usize::MAX } else { 1 }) {
            let pad = add_block(body, body.frequency(block));
            let caught = body.push(pad, landing, &clauses);
            push_jump(body, pad, block);
            let mut edge: [Value; 2] = [caught.into(), pad.into()];
            for &from in group {
                rename_blocks(body, last(body, from), |target| if target == block { pad } else { target });
                pad_of.insert(from, pad);
            }
            let mut handler = Handler { block, exception };
            if !phis.is_empty() {
                // A second step gathers the exceptions, so that the original phis keep their one edge.
                handler.block = add_block(body, body.frequency(block));
                handler.exception = body.push(
                    handler.block,
                    InstData::new(Op::Phi, landing.ty),
                    &[caught.into(), pad.into()],
                );
                push_jump(body, handler.block, block);
                rename_blocks(body, last(body, pad), |_| handler.block);
                edge = [handler.exception.into(), handler.block.into()];
                pad_of.insert(group[0], handler.block);
            }
            edges.extend(edge);
            handlers.insert(pad, handler);
        }
        body.set_operands(exception, &edges);
        phis.iter().for_each(|&phi| rename_blocks(body, phi, |from| pad_of[&from]));
    }
    handlers
}

struct Splicer<'a> {
    module: &'a Module,
    build: Builder<'a>,
    /// The handler behind each opened landing pad.
    handlers: FxHashMap<Block, Handler>,
    /// The edges that each handler's phi gains. Adding them one by one would copy it each time.
    resumed: BTreeMap<Inst, Vec<Value>>,
    /// The callees' locals, which belong in the caller's entry block.
    allocas: Vec<Inst>,
}

/// One call that is being replaced.
struct Site {
    call: Arc<InlinedCall>,
    location: Option<Metadata>,
    /// Where an `invoke` unwinds to.
    pad: Option<Block>,
    /// What the call would need in order to resume.
    state: Option<State>,
    /// The details that stand for each of the callee's.
    details: FxHashMap<DetailsId, DetailsId>,
    /// Each block that leaves the callee normally, with its result.
    returns: Vec<(Block, Option<Value>)>,
}

impl Splicer<'_> {
    /// Replaces a call at the end of the current block, and goes on in a new one.
    fn splice(&mut self, call: Inst, callee: &Inlinable) {
        let (source, body) = (&*callee.definition.body, &mut *self.build.body);
        let frequency = body.frequency(self.build.block);
        let targets: SmallVec<[Block; 2]> =
            body.operands(call).iter().filter_map(|target| target.as_block()).collect();
        let Place { location, origin } = body.details(call).place().unwrap_or_default();
        let mut site = Site {
            call: Arc::new(InlinedCall { callee: self.module[callee.symbol].name.clone(), origin }),
            location,
            pad: targets.get(1).copied(),
            state: State::of(body, call),
            details: FxHashMap::default(),
            returns: Vec::new(),
        };
        if let Some(version) = callee.definition.guard {
            self.guard(call, version, &mut site);
        }
        let mut cloner = Cloner::new(source);
        for (position, argument) in self.build.body.arguments(call).to_vec().into_iter().enumerate() {
            if position < source.params().len() {
                cloner.bind(Value::param(position as u32), self.pass(call, callee, position, argument));
            }
        }
        let blocks: Vec<Block> = source.blocks().filter(|&block| !source.insts(block).is_empty()).collect();
        cloner.copy(&blocks, self.build.body);
        let copies: Vec<Block> = blocks.iter().filter_map(|&block| cloner.block(block)).collect();
        self.build.jump(copies[0]);

        let scale = frequency.zip(source.frequency(Block::ENTRY)).map(|(here, all)| here / all);
        let mut tails = FxHashMap::default();
        for &copy in &copies {
            let scaled = self.build.body.frequency(copy).zip(scale).map(|(count, scale)| count * scale);
            self.build.body.set_frequency(copy, scaled);
            self.adapt(copy, &mut site);
            if self.build.block != copy {
                tails.insert(copy, self.build.block);
            }
        }
        for &copy in copies.iter().filter(|_| !tails.is_empty()) {
            for phi in self.build.body.phis(copy).to_vec() {
                rename_blocks(self.build.body, phi, |from| tails.get(&from).copied().unwrap_or(from));
            }
        }
        self.build.block = add_block(self.build.body, frequency);
        self.join(call, &site.returns);
        if let Some(&normal) = targets.first() {
            self.build.jump(normal);
        }
    }

    /// Branches on the callee's version. If that is out of date it exits, or else makes the original call.
    fn guard(&mut self, call: Inst, version: u64, site: &mut Site) {
        let body = &mut *self.build.body;
        let (current, outdated) =
            (add_block(body, body.frequency(self.build.block)), add_block(body, Some(0.0)));
        match &site.state {
            Some(state) => state.exit(body, outdated),
            None => self.fall_back(call, outdated, site),
        }
        let (callee, version) =
            (self.build.body.operands(call)[0], self.build.int(Type::I64, version as i64));
        let is_current = self.build.intrinsic(Intrinsic::IsCurrent, Type::I1, &[callee, version]);
        self.build.branch(is_current, current, outdated);
        self.build.block = current;
    }

    fn fall_back(&mut self, call: Inst, outdated: Block, site: &mut Site) {
        let body = &mut *self.build.body;
        let (mut data, mut operands) = (body[call], body.operands(call).to_vec());
        let old = body.details(call).clone();
        let function = old.attributes.function().iter().cloned().chain([Attribute::from(Known::NoInline)]);
        let function = function.filter(|attribute| attribute.known() != Some(Known::AlwaysInline)).collect();
        let attributes = Attributes::new(
            function,
            old.attributes.result().clone(),
            old.attributes.params().iter().cloned(),
        );
        data.details = body.add_details(Details { attributes, ..old });
        let mut returned = outdated;
        if site.pad.is_some() {
            returned = add_block(body, Some(0.0));
            let normal = operands.len() - 2;
            operands[normal] = returned.into();
        }
        let result = body.push(outdated, data, &operands);
        site.returns.push((returned, (data.ty != Type::VOID).then_some(result.into())));
    }

    /// What the callee sees of an argument: for `byval`, a copy.
    fn pass(&mut self, call: Inst, callee: &Inlinable, position: usize, argument: Value) -> Value {
        let attributes =
            self.module[callee.symbol].as_function().map(|function| function.attributes.param(position));
        let Some((ty, align)) = attributes.and_then(|set| Some((set.type_of(Known::ByVal)?, set.align())))
        else {
            return argument;
        };
        let Some(layout) = self.build.types.layout(ty) else { return argument };
        let (one, size) = (self.build.int(Type::I32, 1), self.build.int(Type::I64, layout.size as i64));
        let op = Op::Alloca(ty, align.unwrap_or(Align::ONE).max(layout.align));
        let copy = self.build.body.create(InstData::new(op, self.build.body.type_of(argument)), &[one]);
        self.allocas.push(copy);
        let not_volatile = self.build.int(Type::I1, 0);
        let operands = [copy.into(), argument, size, not_volatile];
        let transfer = self.build.inst(Op::Intrinsic(Intrinsic::Memcpy), Type::VOID, &operands);
        self.build.body[transfer].details = self.build.body.same_place(call);
        copy.into()
    }

    /// Fits a copied block into the caller. It ends as the current block, unfinished if it returned.
    fn adapt(&mut self, block: Block, site: &mut Site) {
        self.build.block = block;
        for inst in self.build.body.take_insts(block) {
            let body = &mut *self.build.body;
            body[inst].details = site.details_for(body, inst);
            if let Some((outer, own)) = site.state.as_ref().zip(State::of(body, inst)) {
                outer.around(&own).attach(body, inst);
            }
            // `tail` promises that the callee does not touch the frame, which now holds the caller's locals.
            body[inst].flags.remove(Flags::TAIL);
            let current = self.build.block;
            match (body[inst].op, site.pad) {
                (Op::Alloca(..), _) => self.allocas.push(inst),
                (Op::Ret, _) => site.returns.push((current, body.operands(inst).first().copied())),
                (Op::Resume, Some(pad)) => {
                    let (handler, exception) = (self.handlers[&pad], body.operands(inst)[0]);
                    self.resumed.entry(handler.exception).or_default().extend([exception, current.into()]);
                    push_jump(body, current, handler.block);
                }
                (Op::Call(ty), Some(pad)) if may_unwind(self.module, body, inst) => {
                    self.build.block = add_block(body, body.frequency(block));
                    body[inst].op = Op::Invoke(ty);
                    body[inst].flags.remove(Flags::NOTAIL);
                    body.extend_operands(inst, &[self.build.block.into(), pad.into()]);
                    body.append(current, inst);
                }
                // The unwinder no longer finds the caller's clauses in a frame of their own.
                (Op::LandingPad, Some(pad)) => {
                    let outer = body.insts(pad)[0];
                    let (clauses, flags) = (body.operands(outer).to_vec(), body[outer].flags);
                    body.extend_operands(inst, &clauses);
                    body[inst].flags |= flags;
                    body.append(current, inst);
                }
                _ => body.append(current, inst),
            }
        }
    }

    /// Leads the returns to the current block, where the call turns into their result. A struct is joined
    /// field by field, so that its users see through it.
    fn join(&mut self, call: Inst, returns: &[(Block, Option<Value>)]) {
        let (ty, after, types) = (self.build.body[call].ty, self.build.block, self.build.types);
        let fields: SmallVec<[_; 4]> = match types.member_count(ty) {
            Some(..=4) if ty.is_aggregate() && returns.len() > 1 => members(types, ty).collect(),
            _ => SmallVec::new(),
        };
        let phis: SmallVec<[Inst; 4]> =
            fields.iter().map(|&(_, _, field)| self.build.phi(field, &[])).collect();
        let mut whole = Vec::new();
        for &(from, result) in returns {
            self.build.block = from;
            for (result, (&(index, ..), &phi)) in result.into_iter().cycle().zip(fields.iter().zip(&phis)) {
                let field = self.build.extract_value(result, index);
                self.build.body.extend_operands(phi, &[field, from.into()]);
            }
            whole.extend(result.into_iter().flat_map(|result| [result, from.into()]));
            self.build.jump(after);
        }
        self.build.block = after;
        if ty == Type::VOID {
            return;
        }
        let (mut op, mut operands) = (Op::Phi, whole);
        let mut built = self.build.constant(Constant::poison(ty));
        for (&(index, ..), &phi) in fields.iter().zip(&phis) {
            if op == Op::InsertValue {
                built = self.build.inst(op, ty, &operands).into();
            }
            (op, operands) =
                (Op::InsertValue, vec![built, phi.into(), self.build.int(Type::I32, index.into())]);
        }
        self.build.body.replace(call, InstData::new(op, ty), &operands);
        self.build.body.append(after, call);
    }
}

impl Site {
    /// An inlined instruction remembers the call, and loses metadata that is tied to a scope.
    fn details_for(&mut self, body: &mut Body, inst: Inst) -> DetailsId {
        *self.details.entry(body[inst].details).or_insert_with(|| {
            body.add_details(inlined_details(body.details(inst), &self.call, self.location.as_ref()))
        })
    }
}

fn may_unwind(module: &Module, body: &Body, call: Inst) -> bool {
    let is_asm = matches!(
        body.as_constant(body.operands(call)[0]),
        Some(Constant { kind: jit_host_ir::ConstantKind::Asm(_), .. })
    );
    !is_asm && !call_has(module, body, call, Known::NoUnwind)
}
