//! Counters for baseline code, and their way back into the IR as a profile.
//!
//! Every block counts its runs, and every indirect call notes how often its target repeats. The counters
//! are plain words: a count lost to a race costs nothing, and no thread waits for another. The entry and
//! each loop header also *tick* now and then, which is all that the runtime hears of running code.

use jit_host_ir::{
    Access, Align, Block, Body, Builder, CastOp, Cfg, Constant, Flags, Inst, InstData, IntPredicate, Op,
    Ordering, RmwOp, SymbolId, Type, Types, Value,
};

use super::{LoopEntry, address, divert, insert_at, insertion_point, loop_headers};

/// An indirect call gets a direct path if this share of its runs had the target of the run before.
const STEADY_TARGET: f64 = 0.7;
/// Fewer runs than this say nothing about a call's target.
const MIN_TARGET_SAMPLES: u64 = 16;

/// Where one body's counters are, and what they mean.
#[derive(Debug)]
pub struct Probes {
    block_count: usize,
    /// Each has two words after those of the blocks: its last target, and how often that repeated.
    indirect_calls: Vec<(Block, Inst)>,
    headers: Vec<Block>,
    entries: Vec<LoopEntry>,
}

/// What instrumented code needs from the runtime.
#[derive(Clone, Copy, Debug)]
pub struct ProbeHooks {
    /// The address of [`Probes::words`] zeroed 64-bit words.
    pub counters: usize,
    /// The address of a C function `ptr tick(ptr context, i32 site)`. The site is a position in
    /// [`Probes::loop_entries`], or beyond them. For the former it may return the loop's continuation.
    pub tick: usize,
    /// What to pass to `tick`.
    pub context: usize,
    /// How many runs of a block lie between two of its ticks: a power of two.
    pub period: u64,
}

impl Probes {
    /// Decides what to count in a compact body.
    pub fn plan(types: &Types, body: &Body) -> Self {
        let cfg = Cfg::new(body);
        let headers: Vec<_> = loop_headers(&cfg).collect();
        let is_indirect = |inst: Inst| {
            matches!(body[inst].op, Op::Call(_))
                && !body.operands(inst)[0].is_constant()
                && !body[inst].flags.contains(Flags::MUSTTAIL)
        };
        let calls_in = |block| {
            body.insts(block).iter().filter(|&&inst| is_indirect(inst)).map(move |&inst| (block, inst))
        };
        Self {
            block_count: body.blocks().len(),
            indirect_calls: body.blocks().flat_map(calls_in).collect(),
            entries: LoopEntry::plan(types, body, &cfg, &headers),
            headers: headers.into_iter().map(|(header, _)| header).collect(),
        }
    }

    /// The number of 64-bit counters. The first counts calls.
    pub fn words(&self) -> usize {
        self.block_count + 2 * self.indirect_calls.len()
    }

    /// The loops that running code can leave for a continuation, the widest first.
    pub fn loop_entries(&self) -> &[LoopEntry] {
        &self.entries
    }

    /// Adds the counters and the ticks to a copy of the planned body, which returns `result`.
    pub fn instrument(&self, types: &Types, body: &mut Body, result: Type, hooks: &ProbeHooks) {
        let word = |build: &mut Builder<'_>, index: usize| address(build, hooks.counters + 8 * index);
        for (number, &(block, call)) in self.indirect_calls.iter().enumerate() {
            let target = body.operands(call)[0];
            // A poll at the start of the block has moved its instructions to its last successor.
            let is_there = body.insts(block).contains(&call);
            let block = body.successors(block).last().filter(|_| !is_there).unwrap_or(block);
            insert_at(types, body, (block, position_of(body, block, call)), |build| {
                let [last, repeats] =
                    [0, 1].map(|offset| word(build, self.block_count + 2 * number + offset));
                let previous = build.load(build.body.type_of(target), last);
                build.store(target, last);
                let repeated = build.icmp(IntPredicate::Eq, previous, target);
                let repeated = build.cast(CastOp::ZExt, repeated, Type::I64);
                increase(build, repeats, repeated);
            });
        }

        let [one, mask] = [1, hooks.period as i64 - 1].map(|number| body.int(Type::I64, number));
        let buffer = LoopEntry::add_buffer(body, &self.entries);
        let mut ticks = vec![false; self.block_count];
        self.headers.iter().chain([&Block::ENTRY]).for_each(|block| ticks[block.as_u32() as usize] = true);
        for (index, block) in body.blocks().enumerate().take(self.block_count) {
            let count = |build: &mut Builder<'_>| {
                let counter = word(build, index);
                increase(build, counter, one)
            };
            if !ticks[index] {
                let position = insertion_point(body, block);
                insert_at(types, body, (block, position), count);
                continue;
            }
            let (mut build, rest) = divert(types, body, block, |build| {
                let count = count(build);
                let phase = build.and(count, mask);
                build.icmp(IntPredicate::Eq, phase, mask)
            });
            let site = self.entries.iter().position(|entry| entry.header() == block);
            let (tick, context) = (address(&mut build, hooks.tick), address(&mut build, hooks.context));
            let number = build.int(Type::I32, site.map_or(-1, |site| site as i64));
            let answer = build.call_address(
                types.function(Type::PTR, [Type::PTR, Type::I32]),
                tick,
                &[context, number],
            );
            match site.zip(buffer) {
                Some((site, buffer)) => {
                    self.entries[site].leave_if_offered(&mut build, answer, buffer, result, rest)
                }
                None => build.jump(rest),
            }
        }
    }

    /// Roughly how many instructions of the planned body have run.
    pub fn work(&self, body: &Body, counter: impl Fn(usize) -> u64) -> u64 {
        let spent = |(index, block)| counter(index).saturating_mul(body.insts(block).len() as u64);
        body.blocks().enumerate().map(spent).fold(0, u64::saturating_add)
    }

    /// Gives each block of a copy of the planned body its frequency, and each indirect call whose target
    /// is steady a guarded direct path. `callee_at` names the function at an address.
    pub fn annotate(
        &self,
        types: &Types,
        body: &mut Body,
        counters: &[u64],
        mut callee_at: impl FnMut(u64) -> Option<SymbolId>,
    ) {
        body.blocks().zip(counters).for_each(|(block, &count)| body.set_frequency(block, Some(count as f32)));
        insertion_point(body, Block::ENTRY);
        // Splitting from the end of each block leaves its earlier calls where the plan found them.
        for (&(block, call), words) in
            self.indirect_calls.iter().zip(counters[self.block_count..].chunks(2)).rev()
        {
            let runs = counters[block.as_u32() as usize];
            let share = (words[1] as f64 / runs as f64).min(1.0);
            if runs >= MIN_TARGET_SAMPLES
                && share >= STEADY_TARGET
                && body.type_of(body.operands(call)[0]) == Type::PTR
                && let Some(callee) = callee_at(words[0])
            {
                add_direct_path(&mut Builder::at(types, body, block), call, callee, share as f32);
            }
        }
    }
}

fn position_of(body: &Body, block: Block, inst: Inst) -> usize {
    body.insts(block).iter().rposition(|&other| other == inst).expect("the body is the one that was planned")
}

/// Returns the count from before. The back end takes this ordering, which IR text cannot have, to mean a plain
/// addition to memory.
fn increase(build: &mut Builder<'_>, counter: Value, amount: Value) -> Value {
    let access = Access { ordering: Some(Ordering::Unordered), ..Access::plain(Align::EIGHT) };
    build.inst(Op::AtomicRmw(RmwOp::Add, access), Type::I64, &[counter, amount]).into()
}

/// Turns `call` into `target == callee ? callee(...) : target(...)`. Its handle becomes the result's phi.
fn add_direct_path(build: &mut Builder<'_>, call: Inst, callee: SymbolId, share: f32) {
    let (data, mut operands) = (build.body[call], build.body.operands(call).to_vec());
    let (block, runs) = (build.block, build.body.frequency(build.block).unwrap_or(0.0));
    let rest = build.body.split_block(block, position_of(build.body, block, call));
    let (target, expected) = (operands[0], build.constant(Constant::symbol(callee)));
    let is_expected = build.icmp(IntPredicate::Eq, target, expected);
    let paths = [(expected, runs * share), (target, runs * (1.0 - share))].map(|(callee, frequency)| {
        let path = build.add_block();
        build.body.set_frequency(path, Some(frequency));
        operands[0] = callee;
        let result = build.body.push(path, data, &operands);
        Builder::at(build.types, build.body, path).jump(rest);
        (result, path)
    });
    build.branch(is_expected, paths[0].1, paths[1].1);
    if data.ty == Type::VOID {
        build.body.insts_mut(rest).remove(0);
    } else {
        let incoming = paths.map(|(result, path)| [result.into(), path.into()]);
        build.body.replace(call, InstData::new(Op::Phi, data.ty), incoming.as_flattened());
    }
}
