//! Counters for baseline code, and their way back into the IR as a profile.
//!
//! Enough blocks [count](super::counts) their runs to tell those of all, and every indirect call notes how often its target repeats, as
//! some parameters do for their value. The counters
//! are plain words: a count lost to a race costs nothing, and no thread waits for another. The entry and
//! each loop header also *tick* now and then, which is all that the runtime hears of running code.
//!
//! Where several threads run a body, it has several *shards* of counters, each on cache lines of its own.
//! A call picks one by the address of its frame, so threads seldom write to the same line.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use jit_host_ir::{
    Access, Align, BinaryOp, Block, Body, Builder, CastOp, Cfg, Constant, Dominators, Inst, IntPredicate,
    Intrinsic, Op, Ordering, RmwOp, SymbolId, Type, Types, Value,
};

use super::counts::Counts;
use super::loop_entry::Door;
use super::meter::{LINE_WORDS, Meter};
use super::{Diversions, LoopEntry, address, insertion_point, int, loop_headers, offset, specialize};
use crate::analysis::Loops;
use crate::edit::add_fast_path;
use crate::exits::{Daring, Places, Resumption, Sites, Speculation, exit_unless};
use crate::table::{Table, per_inst};

/// An indirect call gets a direct path if this share of its runs had the target of the run before.
const STEADY_TARGET: f32 = 0.7;
/// Likewise for an argument and a version of its function.
const STEADY_ARGUMENT: f32 = 0.95;
/// Fewer runs than this say nothing about a value.
const FEWEST_SAMPLES: u64 = 16;

/// Another value leads to an exit, unless the value has changed more often than this. Each shard starts with a change.
const MOST_CHANGES: u64 = 3;

/// Threads' stacks lie at least this many bits apart, unless they are very small.
const STACK_BITS: i64 = 20;

/// Where one body's counters are, and what they mean.
#[derive(Debug)]
pub struct Probes {
    counts: Counts,
    meter: Meter,
    /// Each of these has two words after those of the blocks: its last value, and how often that repeated.
    indirect_calls: Vec<(Block, Inst)>,
    watched_params: Vec<u32>,
    /// In order of handle.
    headers: Vec<Block>,
    entries: Vec<LoopEntry>,
}

/// What instrumented code needs from the runtime.
#[derive(Clone, Copy, Debug)]
pub struct ProbeHooks {
    /// The address of the zeroed words that [`Meter::layout`] asks for.
    pub counters: usize,
    /// The address of a C function `ptr tick(ptr context, i32 site)`. The site is a position in
    /// [`Probes::loop_entries`], or beyond them. For the former it may return the loop's continuation.
    pub tick: usize,
    /// What to pass to `tick`.
    pub context: usize,
    /// How many runs of a block lie between two of its ticks: a power of two.
    pub period: u64,
}

/// What running code has counted.
#[derive(Clone, Copy)]
pub struct Observed<'a> {
    /// The words of [`ProbeHooks::counters`].
    pub counters: &'a [AtomicU64],
    /// If the body has a resumption: its sites, and how often each was entered.
    pub resumed: Option<(&'a Sites, &'a [AtomicU64])>,
}

impl Observed<'_> {
    fn resumptions_by_block(&self) -> Table<Block, u64> {
        let mut entered = Table::new();
        let Some((sites, words)) = self.resumed else { return entered };
        for (site, word) in words.iter().enumerate().take(sites.bound()) {
            if let (count @ 1.., Some(block)) = (word.load(Relaxed), sites.origin(site)) {
                entered[block] += count;
            }
        }
        entered
    }
}

/// What a watched value usually is.
struct Habit {
    bits: u64,
    /// The share of its runs in which it repeated.
    share: f32,
    /// Whether it has hardly ever changed.
    is_firm: bool,
}

impl Probes {
    /// Decides what to count in a compact body. The number of shards is a power of two.
    pub fn plan(types: &Types, body: &Body, shards: usize) -> Self {
        let cfg = Cfg::new(body);
        let headers: Vec<_> = loop_headers(&cfg).collect();
        let is_indirect = |inst: Inst| {
            matches!(body[inst].op, Op::Call(_))
                && !body.operands(inst)[0].is_constant()
                && !body.must_reuse_frame(inst)
        };
        let mut indirect_calls = Vec::new();
        for block in body.blocks() {
            let calls = body.insts(block).iter().filter(|&&inst| is_indirect(inst));
            calls.for_each(|&call| indirect_calls.push((block, call)));
        }
        let mut sorted: Vec<_> = headers.iter().map(|&(header, _)| header).collect();
        sorted.sort_unstable();
        let (counts, entries) = (Counts::plan(body, &cfg), LoopEntry::plan(types, body, &cfg, &headers));
        let watched_params = if headers.is_empty() { Vec::new() } else { specialize::worth_watching(body) };
        let words = counts.blocks().len() + 2 * (indirect_calls.len() + watched_params.len());
        let meter = Meter {
            shards,
            shard_words: if shards > 1 { words.next_multiple_of(LINE_WORDS) } else { words },
            loop_entries: entries.len(),
            size: body.size(),
            weights: counts.weights(),
        };
        Self { counts, meter, indirect_calls, watched_params, headers: sorted, entries }
    }

    /// What tells how much the body has run.
    pub fn meter(&self) -> &Meter {
        &self.meter
    }

    /// The first of the two words of a watched value.
    fn watch(&self, number: usize) -> usize {
        self.counts.blocks().len() + 2 * number
    }

    fn habit(&self, words: &[AtomicU64], number: usize, runs: u64) -> Option<Habit> {
        let last = self.watch(number);
        let (_, bits) = self.meter.in_shards(words, last + 1).zip(self.meter.in_shards(words, last)).max()?;
        let (repeats, shards) = (
            self.meter.total(words, last + 1),
            self.meter.in_shards(words, last).filter(|&it| it != 0).count(),
        );
        (runs >= FEWEST_SAMPLES).then(|| Habit {
            bits,
            share: (repeats as f32 / (runs - 1) as f32).min(1.0),
            is_firm: runs.saturating_sub(repeats) <= MOST_CHANGES + shards as u64,
        })
    }

    /// Computes the address of this call's shard, in instructions that are in no block yet.
    fn choose_shard(&self, types: &Types, body: &mut Body, counters: usize) -> (Value, Vec<Inst>) {
        let (length, mut build) = (body.insts(Block::ENTRY).len(), Builder::new(types, body));
        let (first, depth) = (address(&mut build, counters), int(&mut build, Type::I32, 0));
        let frame = build.inst(Op::Intrinsic(Intrinsic::FrameAddress), Type::PTR, &[depth]).into();
        let mut shard = build.cast(CastOp::PtrToInt, frame, Type::I64);
        // This is nearly a remainder by 7, which keeps apart stacks whose distance is a power of two.
        for (op, number) in [
            (BinaryOp::LShr, STACK_BITS),
            (BinaryOp::Mul, (u64::MAX / 7 + 1) as i64),
            (BinaryOp::LShr, 64 - i64::from(self.meter.shards.ilog2())),
        ] {
            let number = int(&mut build, Type::I64, number);
            shard = build.binary(op, shard, number);
        }
        let words = types.array(Type::I64, self.meter.shard_words as u64);
        (build.gep(words, first, &[shard]), body.insts_mut(Block::ENTRY).split_off(length))
    }

    /// The loops that running code can leave for a continuation, the widest first.
    pub fn loop_entries(&self) -> &[LoopEntry] {
        &self.entries
    }

    /// Adds the counters and the ticks to a copy of the planned body, which returns `result`.
    pub fn instrument(&self, types: &Types, body: &mut Body, result: Type, hooks: &ProbeHooks) {
        self.add_probes(types, body, result, hooks, None);
    }

    /// The same for its resumption, which shares the counters. That also counts in the word for its site among those at
    /// `entries`, and ticks at once with its ticket.
    pub fn instrument_resumption(
        &self,
        types: &Types,
        resumption: &mut Resumption<'_>,
        result: Type,
        hooks: &ProbeHooks,
        entries: usize,
    ) {
        let place = (Block::ENTRY, insertion_point(&mut resumption.body, Block::ENTRY));
        Builder::insert_at(types, &mut resumption.body, place, |build| {
            let (entries, site, one) =
                (address(build, entries), Resumption::site(build), int(build, Type::I64, 1));
            let counter = build.gep(Type::I64, entries, &[site]);
            increase(build, counter, one);
            call_tick(build, hooks, Value::param(Resumption::TICKET));
        });
        self.add_probes(
            types,
            &mut resumption.body,
            result,
            hooks,
            Some((resumption.sites, &resumption.places)),
        );
    }

    fn add_probes(
        &self,
        types: &Types,
        body: &mut Body,
        result: Type,
        hooks: &ProbeHooks,
        resumed: Option<(&Sites, &Places)>,
    ) {
        let (counted, ticking) = (self.counts.blocks().len(), self.headers.len() + 1);
        let saved: usize = self.entries.iter().map(|entry| entry.live.len()).sum();
        let added = 2 * (counted + saved) + 16 * ticking;
        body.reserve(added, 2 * added, 3 * ticking);
        body.reserve_constants(counted + saved + 8 * ticking);
        let (shard, choice) =
            (self.meter.shards > 1).then(|| self.choose_shard(types, body, hooks.counters)).unzip();
        let word = |build: &mut Builder<'_>, index: usize| match shard {
            Some(shard) if index == 0 => shard,
            Some(shard) => offset(build, shard, 8 * index as u64),
            None => address(build, hooks.counters + 8 * index),
        };
        let watch = |build: &mut Builder<'_>, number: usize, value: Value| {
            let [last, repeats] = [0, 1].map(|index| word(build, self.watch(number) + index));
            let previous = build.load(build.body.type_of(value), last);
            build.store(value, last);
            let repeated = build.icmp(IntPredicate::Eq, previous, value);
            let repeated = build.cast(CastOp::ZExt, repeated, Type::I64);
            increase(build, repeats, repeated);
        };
        self.watch_calls(types, body, watch);
        for (&position, number) in
            self.watched_params.iter().zip(self.indirect_calls.len()..).filter(|_| resumed.is_none())
        {
            let place = (Block::ENTRY, insertion_point(body, Block::ENTRY));
            Builder::insert_at(types, body, place, |build| watch(build, number, Value::param(position)));
        }

        let [zero, one, mask] = [0, 1, hooks.period as i64 - 1]
            .map(|number| body.push_constant(Constant::int(Type::I64, number)));
        let door = Door::add(&mut Builder::new(types, body), &self.entries, result, resumed.is_some());
        let mut diversions = Diversions::default();
        for (index, block) in self.counts.blocks().enumerate().skip(usize::from(resumed.is_some())) {
            if block != Block::ENTRY && self.headers.binary_search(&block).is_err() {
                let position = insertion_point(body, block);
                Builder::insert_at(types, body, (block, position), |build| {
                    let counter = word(build, index);
                    increase(build, counter, one)
                });
                continue;
            }
            let (mut build, rest) = diversions.at_start(types, body, block, |build| {
                let counter = word(build, index);
                let count = build.load(Type::I64, counter);
                let next = build.add(count, one);
                build.store(next, counter);
                let phase = build.and(next, mask);
                build.icmp(IntPredicate::Eq, phase, zero)
            });
            let site = self.entries.iter().position(|entry| entry.header() == block);
            let number = int(&mut build, Type::I32, site.map_or(-1, |site| site as i64));
            let answer = call_tick(&mut build, hooks, number);
            let Some((entry, door)) = site.map(|site| &self.entries[site]).zip(door) else {
                build.jump(rest);
                continue;
            };
            match resumed {
                Some(sites) => entry.leave_if_offered(
                    &mut build,
                    answer,
                    (door, rest),
                    Resumption::fetcher(sites, block),
                ),
                None => entry.leave_if_offered(&mut build, answer, (door, rest), |_, value| Some(value)),
            }
        }
        diversions.finish(body);
        let start = insertion_point(body, Block::ENTRY);
        body.insts_mut(Block::ENTRY).splice(start..start, choice.unwrap_or_default());
    }

    /// Lets `watch` build before each indirect call, which safepoints may have moved to another block.
    fn watch_calls(&self, types: &Types, body: &mut Body, watch: impl Fn(&mut Builder<'_>, usize, Value)) {
        if self.indirect_calls.is_empty() {
            return;
        }
        let mut numbers = per_inst(body, None::<u32>);
        self.indirect_calls.iter().zip(0..).for_each(|(&(_, call), number)| numbers[call] = Some(number));
        for block in body.blocks() {
            let Some(first) = body.insts(block).iter().position(|&inst| numbers[inst].is_some()) else {
                continue;
            };
            for inst in body.insts_mut(block).split_off(first) {
                if let Some(number) = numbers[inst] {
                    let target = body.operands(inst)[0];
                    watch(&mut Builder::at(types, body, block), number as usize, target);
                }
                body.append(block, inst);
            }
        }
    }

    /// The instructions in those blocks of the planned body that have run.
    pub fn size_run(&self, body: &Body, observed: Observed<'_>) -> usize {
        let runs = self.runs(observed);
        body.blocks().filter(|&block| runs[block] > 0).map(|block| body.insts(block).len()).sum()
    }

    fn runs(&self, observed: Observed<'_>) -> Table<Block, u64> {
        self.counts.runs(|index| self.meter.total(observed.counters, index), &observed.resumptions_by_block())
    }

    /// Gives each block of a copy of the planned body its frequency, and each indirect call whose target
    /// is steady a guarded direct path. `callee_at` names the function at an address.
    pub fn annotate(
        &self,
        types: &Types,
        body: &mut Body,
        observed: Observed<'_>,
        speculation: Option<&Speculation<'_>>,
        mut callee_at: impl FnMut(u64) -> Option<SymbolId>,
    ) {
        let runs = self.runs(observed);
        body.blocks().for_each(|block| body.set_frequency(block, Some(runs[block] as f32)));
        if self.meter.calls(observed.counters) <= 1 {
            forget_the_future(body);
        }
        insertion_point(body, Block::ENTRY);
        speculation.inspect(|speculation| speculation.apply(body));
        let may_guess = speculation.is_some_and(|speculation| speculation.daring != Daring::Cautious);
        // Splitting from the end of each block leaves its earlier calls where the plan found them.
        for (number, &(block, call)) in self.indirect_calls.iter().enumerate().rev() {
            if let Some(Habit { bits, share: share @ STEADY_TARGET.., is_firm }) =
                self.habit(observed.counters, number, runs[block])
                && body.type_of(body.operands(call)[0]) == Type::PTR
                && let Some(callee) = callee_at(bits)
            {
                let mut build = Builder::at(types, body, block);
                if !(is_firm && may_guess && make_direct(&mut build, call, callee)) {
                    add_direct_path(&mut build, call, callee, share);
                }
            }
        }
    }

    /// An [annotated](Self::annotate) body with a version for its steady arguments, if that pays.
    pub fn specialize(
        &self,
        types: &Types,
        body: &Body,
        observed: Observed<'_>,
        speculation: Option<&Speculation<'_>>,
    ) -> Option<Body> {
        let (mut steady, mut are_firm) = (Vec::new(), true);
        for (&position, number) in self.watched_params.iter().zip(self.indirect_calls.len()..) {
            let habit = self.habit(observed.counters, number, self.meter.calls(observed.counters));
            if let Some(Habit { bits, share: STEADY_ARGUMENT.., is_firm }) = habit {
                steady.push((position, bits));
                are_firm &= is_firm;
            }
        }
        let may_guess = |speculation: &&Speculation<'_>| {
            are_firm
                && speculation.daring != Daring::Cautious
                && observed.resumptions_by_block()[Block::ENTRY] == 0
        };
        specialize::specialize(types, body, &steady, speculation.filter(may_guess))
    }
}

fn call_tick(build: &mut Builder<'_>, hooks: &ProbeHooks, site: Value) -> Value {
    let (tick, context) = (address(build, hooks.tick), address(build, hooks.context));
    build.call_address(build.types.function(Type::PTR, [Type::PTR, Type::I32]), tick, &[context, site])
}

/// A first call that is still under way has not got to what follows its running loop. That is unknown, and not cold.
fn forget_the_future(body: &mut Body) {
    const MOST_LOOPS_LEFT: usize = 32;
    let cfg = Cfg::new(body);
    let dominators = Dominators::new(&cfg);
    let loops = Loops::new(body, &cfg, &dominators);
    for &block in cfg.reverse_postorder() {
        let Some(mut before) = dominators.parent(block).filter(|_| body.frequency(block) == Some(0.0)) else {
            continue;
        };
        // A way out of loops has had one chance each time that they were entered.
        for _ in 0..MOST_LOOPS_LEFT {
            let Some(left) = loops.around(before).filter(|&around| !loops.contains(around, block)) else {
                break;
            };
            before = dominators.parent(loops.header(left)).unwrap_or(Block::ENTRY);
        }
        if body.frequency(before).is_none_or(|chances| chances <= 1.0) {
            body.set_frequency(block, None);
        }
    }
}

/// The back end takes this ordering, which IR text cannot have, to mean a plain
/// addition to memory.
fn increase(build: &mut Builder<'_>, counter: Value, amount: Value) {
    let access = Access { ordering: Some(Ordering::Unordered), ..Access::plain(Align::EIGHT) };
    build.inst(Op::AtomicRmw(RmwOp::Add, access), Type::I64, &[counter, amount]);
}

/// Makes `call` a call of `callee`, with an exit for any other target, if it can have one.
fn make_direct(build: &mut Builder<'_>, call: Inst, callee: SymbolId) -> bool {
    let (target, expected) = (build.body.operands(call)[0], build.constant(Constant::symbol(callee)));
    let has_exit = exit_unless(build, call, |build| build.icmp(IntPredicate::Eq, target, expected));
    if has_exit {
        build.body.operands_mut(call)[0] = expected;
    }
    has_exit
}

/// Turns `call` into `target == callee ? callee(...) : target(...)`.
fn add_direct_path(build: &mut Builder<'_>, call: Inst, callee: SymbolId, share: f32) {
    let (data, mut operands) = (build.body[call], build.body.operands(call).to_vec());
    let expected = build.constant(Constant::symbol(callee));
    let target = std::mem::replace(&mut operands[0], expected);
    let is_expected = |build: &mut Builder<'_>| build.icmp(IntPredicate::Eq, target, expected);
    add_fast_path(build, call, share, is_expected, |build| {
        build.body.push(build.block, data, &operands).into()
    });
}
