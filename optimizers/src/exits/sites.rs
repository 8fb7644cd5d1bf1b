//! The places at which a function can be resumed, and where its values lie meanwhile.
//!
//! A resumption keeps every value that crosses blocks in an *area*, which the exit fills. Values that are never
//! live together share a place there, so an area is about as large as the fullest site needs.

use jit_host_ir::{Block, Body, Cfg, ConstantKind, Inst, Intrinsic, Op, Type, Types, Value, ValueKind};
use rustc_hash::FxHashSet;

use super::state::{AGAIN, FRAME, State};
use crate::analysis::{is_landing_pad, is_local};
use crate::edit::{last, push_jump, rename_predecessors};
use crate::table::{Table, homes, per_block, per_inst};
use crate::tiering::{depends_on_its_frame, insertion_point};

/// An area starts with its site, doubled, plus one if the call there is under way.
pub(super) const SITE_OFFSET: u32 = 0;
/// Then comes the resumption of that call, whose area follows this one.
pub(super) const CALLEE_OFFSET: u32 = 8;
const HEADER_WORDS: usize = 2;

/// Past these a function has no exits: its size, the sum of its blocks' live values, and the words of its area.
const LARGEST: usize = 100_000;
const MOST_LIVE: usize = 2_000_000;
const MOST_WORDS: usize = 512;

/// Where a prepared body can be resumed: at the start of nearly each block, and at each call.
#[derive(Debug)]
pub struct Sites {
    /// The body with the same handles, cut so that each site is a block without phis, and each call one of its own.
    pub(super) body: Body,
    /// For each site, the block of the planned body that it is part of.
    pub(super) origins: Table<Block, Option<Block>>,
    starts: Table<Block, Option<Block>>,
    pub(super) calls: Table<Inst, Option<Block>>,
    /// The block that each value is first available in. For an `invoke`, that is its normal successor.
    homes: Table<Inst, Block>,
    /// The values that come into each block.
    pub(super) live: Table<Block, Vec<Value>>,
    /// Each such value's offset in the area, by [`Self::index`]; 0 for the others.
    offsets: Vec<u32>,
    /// The bytes of the area.
    pub(super) size: u32,
}

impl Sites {
    /// Plans them, unless the body is too large, or would mean something else in another frame.
    pub fn plan(types: &Types, planned: &Body) -> Option<Self> {
        if planned.size() > LARGEST || depends_on_its_frame(planned) || moves_its_stack(planned) {
            return None;
        }
        let mut sites = Self::cut(planned);
        let cfg = Cfg::new(&sites.body);
        sites.find_live_values(&cfg)?;
        sites.lay_out(types, &cfg)?;
        Some(sites)
    }

    /// A bound on the sites' numbers.
    pub fn bound(&self) -> usize {
        self.body.blocks().len()
    }

    /// The block of the planned body that a site is in.
    pub fn origin(&self, site: usize) -> Option<Block> {
        self.origins[Block::from_u32(site as u32)]
    }

    /// The body whose blocks and instructions a resumption has under the same handles.
    pub(crate) fn planned(&self) -> &Body {
        &self.body
    }

    pub(super) fn index(&self, value: Value) -> Option<usize> {
        match value.kind() {
            ValueKind::Param(position) => Some(position as usize),
            ValueKind::Inst(inst) => Some(self.body.params().len() + inst.as_u32() as usize),
            ValueKind::Constant(_) | ValueKind::Block(_) => None,
        }
    }

    pub(super) fn home(&self, value: Value) -> Block {
        value.as_inst().map_or(Block::ENTRY, |inst| self.homes[inst])
    }

    /// Where a value is in the area, if it crosses blocks.
    pub(super) fn offset(&self, value: Value) -> Option<u32> {
        self.offsets.get(self.index(value)?).copied().filter(|&offset| offset != 0)
    }

    /// The state at the start of a block, after its phis, for a copy of the planned body of `function`.
    pub(super) fn at_start(&self, body: &mut Body, function: Value, block: Block) -> Option<State> {
        let site = self.starts[block]?;
        Some(self.state(body, function, site, self.live[site].len()))
    }

    /// The same at a call.
    pub(super) fn at_call(&self, body: &mut Body, function: Value, call: Inst) -> Option<State> {
        let site = self.calls[call]?;
        Some(self.state(body, function, site, self.count_lasting(site)))
    }

    fn state(&self, body: &mut Body, function: Value, site: Block, lasting: usize) -> State {
        let (number, mut state) = (body.int(Type::I32, site.as_u32().into()), State::default());
        let (lasting, others) = self.live[site].split_at(lasting);
        state.push(FRAME, [function, number].into_iter().chain(lasting.iter().copied()));
        state.push(AGAIN, others.iter().copied());
        state
    }

    /// How many of the values at a call are needed after it. They come first.
    pub(super) fn count_lasting(&self, site: Block) -> usize {
        let live = &self.live[site];
        live.len() - live.iter().rev().take_while(|&&value| self.is_spent(site, value)).count()
    }

    /// Is a value needed only to make the call at a site?
    fn is_spent(&self, site: Block, value: Value) -> bool {
        let may_need = |next| !self.body.phis(next).is_empty() || self.live[next].contains(&value);
        self.body.operands(self.body.insts(site)[0]).contains(&value)
            && !self.body.successors(site).any(may_need)
    }

    fn cut(planned: &Body) -> Self {
        let (mut body, unwinding) = (planned.clone(), unwinding_blocks(planned));
        let (mut origins, mut starts, mut calls) =
            (Table::new(), per_block(planned, None), per_inst(planned, None));
        let (mut tails, mut results) = (per_block(planned, None), Vec::new());
        // For the unwinding edges of an `invoke`, whose normal edge is the tail.
        let mut throwers = per_block(planned, None);
        for block in planned.blocks().filter(|&block| !planned.insts(block).is_empty()) {
            let position = insertion_point(&mut body, block);
            let rest = body.insts_mut(block).split_off(position);
            let mut current = block;
            let mut advance = |body: &mut Body, current: &mut Block| {
                let next = body.add_block();
                push_jump(body, *current, next);
                *current = next;
                origins[next] = (!unwinding[block]).then_some(block);
                origins[next].map(|_| next)
            };
            starts[block] = advance(&mut body, &mut current);
            let mut is_after_call = false;
            for inst in rest {
                let is_call = is_resumable_call(&body, inst);
                if is_after_call || is_call && !body.insts(current).is_empty() {
                    advance(&mut body, &mut current);
                }
                calls[inst] = (is_call && !unwinding[block]).then_some(current);
                is_after_call = is_call;
                body.append(current, inst);
            }
            tails[block] = Some(current);
            let end = last(&body, current);
            if let Op::Invoke(_) = body[end].op {
                let (returned, at) = (body.add_block(), body.operands(end).len() - 2);
                let normal = std::mem::replace(&mut body.operands_mut(end)[at], returned.into());
                push_jump(&mut body, returned, normal.as_block().expect("an invoke has a normal edge"));
                (tails[block], throwers[block]) = (Some(returned), Some(current));
                results.push((end, returned));
            }
        }
        rename_predecessors(&mut body, |from| tails[from].unwrap_or(from));
        let thrower_of: Table<Block, Option<Block>> =
            planned.blocks().filter_map(|block| tails[block].zip(Some(throwers[block]))).collect();
        for pad in planned.blocks().filter(|&block| is_landing_pad(planned, block)) {
            for &phi in planned.phis(pad) {
                crate::edit::rename_blocks(&mut body, phi, |from| thrower_of[from].unwrap_or(from));
            }
        }
        let mut homes = homes(&body);
        for (invoke, returned) in results {
            homes[invoke] = returned;
        }
        // Only what an exit can name needs a way in.
        let named: FxHashSet<Block> = starts.values().chain(calls.values()).flatten().copied().collect();
        for (site, origin) in origins.iter_mut() {
            *origin = origin.filter(|_| named.contains(&site));
        }
        Self {
            live: per_block(&body, Vec::new()),
            offsets: Vec::new(),
            size: 0,
            body,
            origins,
            starts,
            calls,
            homes,
        }
    }

    /// Walks up from each use to its definition.
    fn find_live_values(&mut self, cfg: &Cfg) -> Option<()> {
        let (body, mut uses) = (&self.body, Vec::new());
        for &block in cfg.reverse_postorder() {
            for &inst in body.insts(block) {
                match body[inst].op {
                    Op::Phi => uses.extend(body.incoming(inst)),
                    _ => uses.extend(body.operands(inst).iter().map(|&value| (value, block))),
                }
            }
        }
        uses.retain(|&(value, block)| self.index(value).is_some() && self.home(value) != block);
        uses.sort_by_key(|&(value, _)| self.index(value));
        let (mut budget, mut pending) = (MOST_LIVE, Vec::new());
        for (value, block) in uses {
            let home = self.home(value);
            pending.push(block);
            while let Some(block) = pending.pop() {
                if block != home && self.live[block].last() != Some(&value) {
                    budget = budget.checked_sub(1)?;
                    self.live[block].push(value);
                    pending.extend(cfg.predecessors(block));
                }
            }
        }
        for &site in self.calls.values().flatten() {
            let is_spent = |&value: &Value| self.is_spent(site, value);
            let (spent, mut lasting): (Vec<_>, Vec<_>) = self.live[site].iter().copied().partition(is_spent);
            lasting.extend(spent);
            self.live[site] = lasting;
        }
        Some(())
    }

    /// A block loads all that it needs first, and stores last. So its values may take any place that is free after it.
    fn lay_out(&mut self, types: &Types, cfg: &Cfg) -> Option<()> {
        let words = |value| Some((types.layout(self.body.type_of(value))?.size.div_ceil(8) as usize).max(1));
        let mut offsets = vec![0u32; self.body.params().len() + self.body.inst_bound()];
        let (mut taken, mut most) = (Vec::new(), HEADER_WORDS);
        for &block in cfg.reverse_postorder() {
            let leaving = || self.body.successors(block).flat_map(|next| &self.live[next]).copied();
            if leaving().all(|value| self.home(value) != block) {
                continue;
            }
            taken.clear();
            taken.resize(most, false);
            taken[..HEADER_WORDS].fill(true);
            for value in leaving().filter(|&value| self.home(value) != block) {
                taken[offsets[self.index(value)?] as usize / 8..][..words(value)?].fill(true);
            }
            for value in leaving() {
                let (index, count) = (self.index(value)?, words(value)?);
                if offsets[index] == 0 {
                    let is_free = |&start: &usize| !taken[start..].iter().take(count).any(|&word| word);
                    let start = (0..=most).find(is_free)?;
                    most = Some(most.max(start.checked_add(count)?)).filter(|&most| most <= MOST_WORDS)?;
                    taken.resize(most, false);
                    taken[start..][..count].fill(true);
                    offsets[index] = 8 * start as u32;
                }
            }
        }
        (self.offsets, self.size) = (offsets, 8 * most as u32);
        Some(())
    }
}

fn is_resumable_call(body: &Body, inst: Inst) -> bool {
    matches!(body[inst].op, Op::Call(_) | Op::Invoke(_))
        && body.details(inst).bundles.is_empty()
        && !body.as_constant(body.operands(inst)[0]).is_some_and(|it| matches!(it.kind, ConstantKind::Asm(_)))
}

/// The blocks from which an exception may go on its way. The unwinder has chosen the frame that catches it by then,
/// which may be the optimized one, so they have no sites.
fn unwinding_blocks(body: &Body) -> Table<Block, bool> {
    let resumes = |&block: &Block| body.terminator(block).is_some_and(|end| body[end].op == Op::Resume);
    let (mut pending, mut found): (Vec<_>, Table<Block, bool>) =
        (body.blocks().filter(resumes).collect(), Table::new());
    if pending.is_empty() {
        return found;
    }
    let cfg = Cfg::new(body);
    while let Some(block) = pending.pop() {
        if !std::mem::replace(&mut found[block], true) && !is_landing_pad(body, block) {
            pending.extend(cfg.predecessors(block));
        }
    }
    found
}

/// A resumption can neither free the stack of the frame above it, nor keep its own while it goes back to a loop there.
fn moves_its_stack(body: &Body) -> bool {
    let allocates = |block: Block| {
        let is_framed = |inst: Inst| block == Block::ENTRY && is_local(body, inst.into());
        body.insts(block).iter().any(|&inst| matches!(body[inst].op, Op::Alloca(..)) && !is_framed(inst))
    };
    if body.all_insts().any(|inst| body[inst].op == Op::Intrinsic(Intrinsic::StackRestore)) {
        return true;
    }
    let mut pending: Vec<_> = body.blocks().filter(|&block| allocates(block)).collect();
    if pending.is_empty() {
        return false;
    }
    let (cfg, mut seen) = (Cfg::new(body), per_block(body, false));
    while let Some(block) = pending.pop() {
        if cfg.is_loop_header(block) {
            return true;
        }
        if !std::mem::replace(&mut seen[block], true) {
            pending.extend(cfg.predecessors(block));
        }
    }
    false
}
