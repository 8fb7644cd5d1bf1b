//! Unrolls counted loops that stay scalar. The copies are a [prefix](Prefix) of the loop, so they make none of the
//! tests that a counter decides, bounds checks among them, and take their addresses from one offset for each stride.

use std::collections::BTreeMap;

use jit_host_ir::{Block, Body, Builder, Dominators, Effects, Inst, IntPredicate, Op, Type, Types, Value};
use rustc_hash::FxHashMap;

use crate::analysis::{Affine, Loop, Loops, SimpleLoop, Step};
use crate::edit::{
    Fate, Omitted, Prefix, Results, add_block, add_preheader, last, prune, push_jump, revise_claims,
};

/// The most copies, and the most instructions in all of them.
const MOST_COPIES: usize = 4;
const LARGEST: usize = 64;
/// A shorter loop does not repay working out its length.
const FEWEST_TRIPS: f32 = 48.0;
/// Nor does one with a smaller share of its function's work repay compiling the copies.
const LEAST_SHARE: f32 = 0.05;

struct Plan {
    around: Loop,
    simple: SimpleLoop,
    omitted: Omitted,
    /// The blocks whose exit stays. The loop itself then does that iteration again.
    leaving: Vec<Block>,
    copies: usize,
}

/// Unrolls the long, small loops, and says whether there were any.
pub fn unroll_counted_loops(types: &Types, body: &mut Body) -> bool {
    let cfg = prune(body);
    let loops = Loops::new(body, &cfg, &Dominators::new(&cfg));
    let work = |blocks: &[Block]| -> f32 {
        blocks
            .iter()
            .map(|&block| body.frequency(block).unwrap_or(0.0) * body.insts(block).len() as f32)
            .sum()
    };
    let least = LEAST_SHARE * work(cfg.reverse_postorder());
    let hot = loops.inside_out().filter(|&around| work(loops.own_blocks(around)) > least);
    let mut plans: Vec<_> =
        hot.filter_map(|around| plan(body, around, SimpleLoop::new(body, &cfg, &loops, around)?)).collect();
    if plans.is_empty() {
        return false;
    }
    plans.iter_mut().for_each(|plan| add_preheader(body, &mut plan.simple));
    let mut results = Results::new(body, &loops);
    plans.iter().for_each(|plan| unroll(Prefix::new(types, body, &plan.simple), plan, &mut results));
    results.finish(body);
    true
}

fn plan(body: &Body, around: Loop, simple: SimpleLoop) -> Option<Plan> {
    (simple.is_guessed || simple.trips >= FEWEST_TRIPS).then_some(())?;
    let (mut omitted, mut leaving, mut has_written, mut size) = (Omitted::default(), Vec::new(), false, 0);
    for &block in &simple.blocks {
        for &inst in body
            .insts(block)
            .iter()
            .filter(|&&inst| !matches!(body[inst].op, Op::Phi | Op::Jump | Op::Branch))
        {
            let is_plain = !body.effects(inst).intersects(Effects::KEPT | Effects::EXITS)
                && !matches!(body[inst].op, Op::Alloca(..));
            (is_plain && !body[inst].ty.is_vector()).then_some(())?;
            has_written |= body.effects(inst).contains(Effects::WRITES);
            size += usize::from(!matches!(body[inst].op, Op::Gep(_)));
        }
        let stays = body.successors(block).find(|&next| simple.position(next).is_some())?;
        if body.successors(block).any(|next| simple.position(next).is_none())
            && omitted.omit(body, &simple, block, stays).is_none()
        {
            (!has_written && block != simple.latch()).then(|| leaving.push(block))?;
        }
    }
    let copies = 1 << (LARGEST / size.max(1)).clamp(1, MOST_COPIES).ilog2();
    // What is compiled ahead has no profile and never gets one, and its copies share one poll.
    let is_long = !simple.is_guessed || body.is_guessed(Block::ENTRY);
    let gains = copies > 1 && is_long || !omitted.within.is_empty() && size <= 2 * LARGEST;
    (gains && omitted.is_counted()).then_some(Plan { around, simple, omitted, leaving, copies })
}

/// How far a prefix has got: the iterations done, and then each carried value.
type Progress = Vec<Value>;

fn unroll(mut prefix: Prefix, plan: &Plan, results: &mut Results) {
    let (simple, copies) = (&plan.simple, plan.copies as i64);
    let steps: Vec<Option<Step>> =
        simple.carried.iter().map(|carried| simple.step(prefix.build.body, carried)).collect();
    let addresses = moving_addresses(&mut prefix);
    let count = prefix.count(&plan.omitted, results, plan.around);
    let [zero, whole] = [0, -copies].map(|number| prefix.word(number));
    let end = prefix.build.and(count, whole);
    let has_strip = prefix.build.icmp(IntPredicate::Ne, end, zero);
    prefix.require(has_strip);

    let (before, runs) = (prefix.build.block, prefix.build.body.frequency(simple.header()));
    let header = add_block(prefix.build.body, runs.map(|runs| runs / copies as f32));
    prefix.build.fall_into(header);
    let mut phi = |start: Value| prefix.build.phi(prefix.build.body.type_of(start), &[(start, before)]);
    let mut offsets = BTreeMap::from([(1, phi(zero))]);
    addresses.iter().for_each(|address| _ = offsets.entry(address.step).or_insert_with(|| phi(zero)));
    let phis: Vec<Inst> = simple.carried.iter().map(|carried| phi(carried.start)).collect();

    let (mut carried, mut ways): (Vec<Value>, Vec<(Block, Progress)>) =
        (phis.iter().map(|&phi| phi.into()).collect(), Vec::new());
    for copy in 0..copies {
        let mut values: FxHashMap<Value, Value> =
            prefix.copies().iter().map(|(&inst, &copy)| (inst.into(), copy)).collect();
        values.extend(simple.carried.iter().map(|own| own.phi.into()).zip(carried.iter().copied()));
        for &Address { value, first, constant, step } in &addresses {
            let moved = prefix.build.gep(Type::I8, first, &[offsets[&step].into()]);
            values.insert(value, prefix.build.offset(moved, constant.wrapping_add(step.wrapping_mul(copy))));
        }
        let leave = add_block(
            prefix.build.body,
            Some(if plan.leaving.is_empty() { 0.0 } else { simple.entered / copies as f32 }),
        );
        copy_iteration(&mut prefix.build, plan, &mut values, leave);
        let (number, mut build) =
            (prefix.word(copy), Builder::at(prefix.build.types, prefix.build.body, leave));
        ways.push((leave, [&[build.add(offsets[&1].into(), number)], &*carried].concat()));
        carried =
            simple.carried.iter().map(|own| values.get(&own.next).copied().unwrap_or(own.next)).collect();
    }
    let (latch, mut done) = (prefix.build.block, zero);
    for (&stride, &offset) in &offsets {
        let distance = prefix.word(stride.wrapping_mul(copies));
        let next = prefix.build.add(offset.into(), distance);
        prefix.build.body.extend_operands(offset, &[next, latch.into()]);
        done = if stride == 1 { next } else { done };
    }
    phis.iter()
        .zip(&carried)
        .for_each(|(&phi, &next)| prefix.build.body.extend_operands(phi, &[next, latch.into()]));
    let (goes_on, after) =
        (prefix.build.icmp(IntPredicate::Ne, done, end), add_block(prefix.build.body, Some(simple.entered)));
    prefix.build.branch(goes_on, header, after);
    ways.iter().for_each(|&(leave, _)| push_jump(prefix.build.body, leave, after));
    ways.push((latch, [&[end], &*carried].concat()));

    prefix.build.switch_to(after);
    let merge = |at: usize| {
        let incoming: Vec<_> = ways.iter().map(|(from, progress)| (progress[at], *from)).collect();
        prefix.build.phi(prefix.build.body.type_of(incoming[0].0), &incoming).into()
    };
    let mut progress: Progress = (0..=carried.len()).map(merge).collect();
    let done = progress.remove(0);
    // A counter that served only for addresses and tests then dies in the copies.
    for ((value, step), own) in progress.iter_mut().zip(steps).zip(&simple.carried) {
        *value = step.map_or(*value, |step| prefix.advanced(own.start, step, done));
    }
    prefix.finish(done, &progress, copies as f32 / 2.0, results);
}

/// An address that moves: `first + constant + step * iteration`.
struct Address {
    value: Value,
    first: Value,
    constant: i64,
    step: i64,
}

fn moving_addresses(prefix: &mut Prefix) -> Vec<Address> {
    let (simple, body) = (prefix.simple, &*prefix.build.body);
    let insts = simple.blocks.iter().flat_map(|&block| body.insts(block));
    let accesses = insts.filter(|&&inst| matches!(body[inst].op, Op::Load(_) | Op::Store(_)));
    let pointers = accesses.filter_map(|&access| body.operands(access).last().copied());
    let moving = pointers
        .filter_map(|value| Some((value, simple.affine(body, value).filter(|affine| affine.step != 0)?)));
    let moving: BTreeMap<_, _> = moving.collect();
    let address = |(value, affine): (Value, Affine)| {
        let (constant, step) = (affine.constant, affine.step);
        Address { value, first: prefix.first(&Affine { constant: 0, ..affine }), constant, step }
    };
    moving.into_iter().map(address).collect()
}

/// Copies what `values` has nothing for yet. The builder ends in the copy of the latch, which is left unfinished.
fn copy_iteration(build: &mut Builder<'_>, plan: &Plan, values: &mut FxHashMap<Value, Value>, leave: Block) {
    let simple = &plan.simple;
    values.insert(simple.header().into(), build.block.into());
    for &block in &simple.blocks[1..] {
        let runs = build.body.frequency(block).map(|runs| runs / plan.copies as f32);
        values.insert(block.into(), add_block(build.body, runs).into());
    }
    for &block in &simple.blocks {
        build.switch_to(values[&block.into()].as_block().expect("a block stands for a block"));
        let end = last(build.body, block);
        for inst in build.body.insts(block).to_vec() {
            if values.contains_key(&inst.into()) || inst == end && block == simple.latch() {
                continue;
            }
            let is_exit =
                |operand: &Value| operand.as_block().is_some_and(|target| simple.position(target).is_none());
            let copy_of = |operand: &Value| {
                if is_exit(operand) { leave.into() } else { values.get(operand).copied().unwrap_or(*operand) }
            };
            let operands: Vec<Value> = build.body.operands(inst).iter().map(copy_of).collect();
            if operands.contains(&leave.into()) && !plan.leaving.contains(&block) {
                let stays =
                    operands.iter().filter_map(|operand| operand.as_block()).find(|&target| target != leave);
                build.jump(stays.expect("the block is in the loop"));
                continue;
            }
            let copy = build.body.push(build.block, build.body[inst], &operands);
            revise_claims(build.body, copy, Fate::Moved);
            values.insert(inst.into(), copy.into());
        }
    }
}
