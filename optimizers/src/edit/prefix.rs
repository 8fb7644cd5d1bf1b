//! Puts faster code in front of a loop, which does some of its iterations and leaves the rest to it.
//!
//! The *prefix* does only iterations in which every test that it has left out is known to pass. The loop itself stays
//! as it is, for whatever remains, for exits that the prefix lacks, and for when a check fails.

use std::collections::BTreeMap;

use jit_host_ir::{
    BinaryOp, Block, Body, Builder, CastOp, Constant, Inst, IntPredicate, Intrinsic, Op, Substitution, Type,
    Types, Value,
};
use rustc_hash::FxHashMap;

use super::{Fate, Ssa, Variable, add_block, last, prune, revise_claims};
use crate::analysis::{Affine, Loop, Loops, SimpleLoop, Step, Term, Test};
use crate::table::{Lists, homes};

/// The tests that a prefix leaves out.
#[derive(Clone, Default)]
pub(crate) struct Omitted {
    /// Those that an iteration must pass to be the prefix's.
    pub within: Vec<Test>,
    /// Those on which the latch goes around again.
    pub at_latch: Vec<Test>,
}

/// The values of loops that are used after them. A prefix that leaves its loop gives each a second definition.
pub(crate) struct Results {
    by_loop: Lists<Loop, Inst>,
    ssa: Ssa,
    /// Each such value's variable, and the blocks of its loop.
    variables: FxHashMap<Inst, (Variable, Vec<Block>)>,
}

impl Results {
    pub fn new(body: &Body, loops: &Loops) -> Self {
        let (homes, mut pairs) = (homes(body), Vec::new());
        for block in body.blocks() {
            let used = body
                .insts(block)
                .iter()
                .flat_map(|&user| body.operands(user))
                .filter_map(|value| value.as_inst());
            let with_loops = used.filter_map(|inst| Some((loops.around(homes[inst])?, inst)));
            pairs.extend(with_loops.filter(|&(around, _)| loops.around(block) != Some(around)));
        }
        // The prefix of a later loop looks through `x + 1`, as through any affine value, and then uses `x` itself.
        let (mut pending, mut results) = (pairs, BTreeMap::new());
        while let Some((around, inst)) = pending.pop() {
            if results.insert(inst, around).is_none()
                && let Some((Op::Binary(_) | Op::Gep(_), [sources @ .., last])) = body.definition(inst.into())
                && last.is_constant()
            {
                let sources = sources.iter().filter_map(|source| source.as_inst());
                pending.extend(sources.filter_map(|source| Some((loops.around(homes[source])?, source))));
            }
        }
        let pairs: Vec<_> = results.into_iter().map(|(inst, around)| (around, inst)).collect();
        let by_loop = Lists::new(loops.inside_out().count(), &pairs);
        Self { by_loop, ssa: Ssa::default(), variables: FxHashMap::default() }
    }

    /// Restores SSA form, once every prefix is in place.
    pub fn finish(mut self, body: &mut Body) {
        let cfg = prune(body);
        for &block in cfg.reverse_postorder().iter().filter(|_| !self.variables.is_empty()) {
            for user in body.insts(block).to_vec() {
                for position in 0..body.operands(user).len() {
                    let operands = body.operands(user);
                    let Some((variable, own)) =
                        operands[position].as_inst().and_then(|inst| self.variables.get(&inst))
                    else {
                        continue;
                    };
                    let place = if body[user].op == Op::Phi {
                        operands[position + 1].as_block()
                    } else {
                        Some(block)
                    };
                    if let Some(place) = place.filter(|place| !own.contains(place)) {
                        body.operands_mut(user)[position] = self.ssa.read(body, *variable, place);
                    }
                }
            }
        }
        self.ssa.finish(body, &cfg, Substitution::default());
    }
}

/// Gives a loop a block of its own before it. All loops get theirs before any gets a prefix.
pub(crate) fn add_preheader(body: &mut Body, simple: &mut SimpleLoop) {
    simple.entry = body.split_edge(simple.entry, simple.header());
    body.set_frequency(simple.entry, Some(simple.entered));
}

pub(crate) struct Prefix<'a> {
    pub build: Builder<'a>,
    pub simple: &'a SimpleLoop,
    copies: FxHashMap<Inst, Value>,
    terms: FxHashMap<Term, Value>,
    /// Numbers of iterations that the prefix must not exceed.
    limits: Vec<Value>,
    /// How the latch leaves, if the prefix may do the last iteration too.
    exit: Option<Exit>,
}

struct Exit {
    target: Block,
    /// Each test of the latch, with its counter's first value.
    tests: Vec<(Test, Value)>,
    /// Each value that is used afterwards.
    results: Vec<(Inst, Last)>,
}

/// How to get what a value was in the last iteration.
enum Last {
    /// It is what this carried value starts the next one with.
    Next(usize),
    Affine(Value, i64),
}

impl<'a> Prefix<'a> {
    /// Starts in the loop's [preheader](add_preheader).
    pub fn new(types: &'a Types, body: &'a mut Body, simple: &'a SimpleLoop) -> Self {
        body.insts_mut(simple.entry).clear();
        let (copies, terms, limits) = Default::default();
        let mut prefix =
            Self { build: Builder::at(types, body, simple.entry), simple, copies, terms, limits, exit: None };
        for &inst in &simple.invariants {
            let operands: Vec<Value> =
                prefix.build.body.operands(inst).iter().map(|&value| prefix.invariant(value)).collect();
            let copy = prefix.build.body.push(simple.entry, prefix.build.body[inst], &operands);
            revise_claims(prefix.build.body, copy, Fate::Speculated);
            prefix.copies.insert(inst, copy.into());
        }
        prefix
    }

    /// An invariant value, where the prefix can use it.
    pub fn invariant(&self, value: Value) -> Value {
        value.as_inst().and_then(|inst| self.copies.get(&inst)).copied().unwrap_or(value)
    }

    /// The copies of the loop's own invariant instructions.
    pub fn copies(&self) -> &FxHashMap<Inst, Value> {
        &self.copies
    }

    pub fn word(&mut self, number: i64) -> Value {
        self.build.int(Type::I64, number)
    }

    /// What an affine value is in the first iteration: a pointer or an `i64`. This comes before [`Self::count`],
    /// which then leaves out the iterations in which it would have wrapped around.
    pub fn first(&mut self, affine: &Affine) -> Value {
        let mut sum = self.word(0);
        for (term, factor) in &affine.terms {
            let (term, factor) = (self.term(term), self.word(*factor));
            let product = self.build.mul(term, factor);
            sum = self.build.add(sum, product);
        }
        let constant = self.word(affine.constant);
        let sum = self.build.add(sum, constant);
        affine.base.map_or(sum, |base| self.build.gep(Type::I8, self.invariant(base), &[sum]))
    }

    fn term(&mut self, term: &Term) -> Value {
        if let Some(&known) = self.terms.get(term) {
            return known;
        }
        let (narrow, signed) = match *term {
            Term::Invariant { value, signed } => (self.invariant(value), signed),
            Term::Wrapping { ref narrow, bits, signed } => {
                let first = self.first(narrow);
                let first = self.build.resize(CastOp::ZExt, first, Type::int(bits));
                if narrow.step_in(bits) != 0 {
                    let limit = self.until_fields_wrap(first, narrow.step_in(bits), signed);
                    self.limits.push(limit);
                }
                (first, signed)
            }
        };
        let wide = self.build.resize(if signed { CastOp::SExt } else { CastOp::ZExt }, narrow, Type::I64);
        *self.terms.entry(term.clone()).or_insert(wide)
    }

    /// For how many iterations neither a narrow integer wraps around, nor one that exceeds it by less than a step.
    fn until_fields_wrap(&mut self, first: Value, step: i64, signed: bool) -> Value {
        let most = self.build.int(self.build.body.type_of(first), step.abs() - 1);
        let highest = self.build.add(first, most);
        let fits =
            self.build.icmp(if signed { IntPredicate::Sge } else { IntPredicate::Uge }, highest, first);
        let (count, none) =
            (self.until_wrapping(if step > 0 { highest } else { first }, step, signed), self.word(0));
        self.build.select(fits, count, none)
    }

    /// A pointer as an `i64`, or the low bits of an integer.
    pub fn as_integer(&mut self, value: Value, ty: Type) -> Value {
        match self.build.body.type_of(value).is_pointer() {
            true => self.build.cast(CastOp::PtrToInt, value, Type::I64),
            false => self.build.resize(CastOp::ZExt, value, ty),
        }
    }

    /// Keeps the prefix to so many iterations.
    pub fn limit(&mut self, most: i64) {
        let most = self.word(most);
        self.limits.push(most);
    }

    /// How many iterations the prefix may do, as an `i64`.
    pub fn count(&mut self, omitted: &Omitted, results: &Results, around: Loop) -> Value {
        for test in &omitted.within {
            let first = self.first_of_test(test);
            let passes = self.passes(test, first);
            self.limits.push(passes);
        }
        let tests: Vec<_> =
            omitted.at_latch.iter().map(|test| (test.clone(), self.first_of_test(test))).collect();
        let leaves = |&target: &Block| target != self.simple.header();
        let target = self.build.body.successors(self.simple.latch()).find(leaves);
        let finals = results.by_loop[around]
            .iter()
            .map(|&inst| Some((inst, self.last_value(inst)?)))
            .collect::<Option<_>>();
        self.exit =
            target.zip(finals).map(|(target, results)| Exit { target, tests: tests.clone(), results });
        for (test, first) in &tests {
            let (passes, last) = (self.passes(test, *first), self.word(self.exit.is_some().into()));
            // Where this wraps around, a smaller limit is right too.
            let limit = self.build.add(passes, last);
            self.limits.push(limit);
        }
        // No loop ever gets this far, and products with small strides cannot overflow.
        self.limit(1 << 48);
        let limits = std::mem::take(&mut self.limits).into_iter();
        limits
            .reduce(|one, other| self.build.intrinsic(Intrinsic::UMin, Type::I64, &[one, other]))
            .expect("there is a limit")
    }

    fn last_value(&mut self, inst: Inst) -> Option<Last> {
        if let Some(position) = self.simple.carried.iter().position(|carried| carried.next == inst.into()) {
            return Some(Last::Next(position));
        }
        if self.simple.is_invariant(inst.into()) {
            return Some(Last::Affine(self.invariant(inst.into()), 0));
        }
        let affine = self.simple.affine(self.build.body, inst.into())?;
        let (first, ty) = (self.first(&affine), self.build.body[inst].ty);
        Some(Last::Affine(if ty.is_int() { self.as_integer(first, ty) } else { first }, affine.step))
    }

    /// What a test looks at in the first iteration.
    fn first_of_test(&mut self, test: &Test) -> Value {
        match *test {
            Test::Invariant(condition, _) => self.invariant(condition),
            Test::Counted { ref counter, bound, .. } => {
                let first = self.first(counter);
                self.as_integer(first, self.build.body.type_of(bound))
            }
        }
    }

    /// Does a test pass when it looks at this value?
    fn holds(&mut self, test: &Test, value: Value) -> Value {
        let (predicate, bound) = match *test {
            Test::Invariant(_, wanted) => (IntPredicate::Eq, self.build.constant(Constant::bool(wanted))),
            Test::Counted { predicate, bound, .. } => (predicate, self.bound(bound)),
        };
        self.build.icmp(predicate, value, bound)
    }

    fn bound(&mut self, bound: Value) -> Value {
        self.as_integer(self.invariant(bound), self.build.body.type_of(bound))
    }

    /// For how many iterations, at least, a test passes.
    fn passes(&mut self, test: &Test, first: Value) -> Value {
        use IntPredicate::*;
        let count = match *test {
            Test::Invariant(..) => self.word(i64::MAX),
            Test::Counted { ref counter, predicate, bound } => {
                let bound = self.bound(bound);
                let step = counter.step_in(self.build.body.type_of(bound).scalar_bits().unwrap_or(64));
                match (predicate, step > 0) {
                    (Ne, _) => return self.steps(first, bound, step, 0),
                    (Ule | Sle, true) | (Uge | Sge, false) => {
                        self.steps(first, bound, step, step.unsigned_abs())
                    }
                    (Ult | Slt, true) | (Ugt | Sgt, false) => {
                        self.steps(first, bound, step, step.unsigned_abs() - 1)
                    }
                    _ => self.until_wrapping(first, step, predicate.is_signed()),
                }
            }
        };
        let (holds, none) = (self.holds(test, first), self.word(0));
        self.build.select(holds, count, none)
    }

    /// How many steps fit between two integers and `extra` more. If that sum overflows, there are fewer.
    fn steps(&mut self, from: Value, to: Value, step: i64, extra: u64) -> Value {
        let distance = if step > 0 { self.build.sub(to, from) } else { self.build.sub(from, to) };
        let (distance, extra) = (self.as_integer(distance, Type::I64), self.word(extra as i64));
        let (distance, size) = (self.build.add(distance, extra), self.word(step.unsigned_abs() as i64));
        self.build.binary(BinaryOp::UDiv, distance, size)
    }

    /// How many values a counter takes before it wraps around.
    fn until_wrapping(&mut self, first: Value, step: i64, signed: bool) -> Value {
        let ty = self.build.body.type_of(first);
        let least = if signed { -1 << (ty.scalar_bits().unwrap_or(64) - 1) } else { 0i64 };
        let end = self.build.int(ty, if step > 0 { least.wrapping_sub(1) } else { least });
        self.steps(first, end, step, step.unsigned_abs())
    }

    /// Goes on in a new block, or in the loop itself unless the condition holds.
    pub fn require(&mut self, condition: Value) {
        let (from, next) = (self.build.block, add_block(self.build.body, Some(self.simple.entered)));
        self.build.branch(condition, next, self.simple.header());
        for carried in self.simple.carried.iter().filter(|_| from != self.simple.entry) {
            self.build.body.extend_operands(carried.phi, &[carried.start, from.into()]);
        }
        self.build.switch_to(next);
    }

    /// An integer or a pointer after so many steps.
    pub fn advanced(&mut self, first: Value, step: Step, count: Value) -> Value {
        let step = match step {
            Step::Constant(0) => return first,
            Step::Constant(step) => self.word(step),
            Step::Invariant(step) => self.build.resize(CastOp::SExt, self.invariant(step), Type::I64),
        };
        let (distance, ty) = (self.build.mul(count, step), self.build.body.type_of(first));
        if ty.is_pointer() {
            return self.build.gep(Type::I8, first, &[distance]);
        }
        let distance = self.as_integer(distance, ty);
        self.build.add(first, distance)
    }

    /// Ends the prefix, which has done some iterations and left the carried values so. The loop itself then has
    /// about `left` iterations to do each time.
    pub fn finish(mut self, done: Value, carried: &[Value], left: f32, results: &mut Results) {
        let (simple, here) = (self.simple, self.build.block);
        for (own, &value) in simple.carried.iter().zip(carried) {
            self.build.body.extend_operands(own.phi, &[value, here.into()]);
        }
        for &block in &simple.blocks {
            let runs = self.build.body.frequency(block).map(|runs| runs * (left / simple.trips).min(1.0));
            self.build.body.set_frequency(block, runs);
            self.build.body.set_guessed(block, false);
        }
        let Some(exit) = self.exit.take() else { return self.build.jump(simple.header()) };

        let (zero, one) = (self.word(0), self.word(1));
        let (last_done, mut goes_on) = (self.build.sub(done, one), self.build.constant(Constant::bool(true)));
        for (test, first) in &exit.tests {
            let step = if let Test::Counted { counter, .. } = test { counter.step } else { 0 };
            let value = self.advanced(*first, Step::Constant(step), last_done);
            let holds = self.holds(test, value);
            goes_on = self.build.and(goes_on, holds);
        }
        let has_not_begun = self.build.icmp(IntPredicate::Eq, done, zero);
        let goes_on = self.build.or(goes_on, has_not_begun);
        let mut finals = FxHashMap::default();
        for (inst, last) in exit.results {
            let value = match last {
                Last::Next(position) => carried[position],
                Last::Affine(first, step) => self.advanced(first, Step::Constant(step), last_done),
            };
            // The copy keeps a result of an earlier loop within reach of the final sweep.
            let (ty, body) = (self.build.body[inst].ty, &*self.build.body);
            let home = simple.blocks.iter().copied().find(|&block| body.insts(block).contains(&inst));
            let (variable, value) =
                (results.ssa.variable(ty), self.build.inst(Op::Freeze, ty, &[value]).into());
            results.ssa.write(variable, home.expect("the value is the loop's"), inst.into());
            results.ssa.write(variable, here, value);
            results.variables.insert(inst, (variable, simple.blocks.clone()));
            finals.insert(Value::from(inst), value);
        }
        self.build.branch(goes_on, simple.header(), exit.target);
        let body = self.build.body;
        for phi in body.phis(exit.target).to_vec() {
            let (value, _) =
                body.incoming(phi).find(|&(_, from)| from == simple.latch()).expect("the latch leads here");
            body.extend_operands(phi, &[finals.get(&value).copied().unwrap_or(value), here.into()]);
        }
    }
}

impl Omitted {
    /// Leaves out a block's branch if tests tell for how long it goes to `target`.
    pub fn omit(&mut self, body: &Body, simple: &SimpleLoop, block: Block, target: Block) -> Option<()> {
        let (Op::Branch, &[condition, if_true, _]) = body.definition(last(body, block).into())? else {
            return None;
        };
        let known = if block == simple.latch() { &mut self.at_latch } else { &mut self.within };
        for test in simple.tests(body, condition, if_true == target.into())? {
            if !known.contains(&test) {
                known.push(test);
            }
        }
        Some(())
    }

    /// Does some counter end the loop?
    pub fn is_counted(&self) -> bool {
        self.within.iter().chain(&self.at_latch).any(|test| matches!(test, Test::Counted { .. }))
    }
}
