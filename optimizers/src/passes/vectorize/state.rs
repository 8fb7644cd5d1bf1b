//! The vectors that one strip hands to the next: how they come from the carried scalars, and go back to them.

use jit_host_ir::{CastOp, Constant, FloatPredicate, IntPredicate, Intrinsic, Type, Value};

use super::carried::{Choice, Role};
use super::graph::Kind;
use super::widen::{Strip, Widener, shuffle, splat};
use crate::analysis::Step;

/// A vector for each carried value that needs one. Then, if there are choices, each lane's iteration counted from 1,
/// and for each choice the iteration in which each lane last made it.
pub(super) type State = Vec<Option<Value>>;

/// The type in which choices count iterations.
pub(super) const ITERATION: Type = Type::I32;

impl Widener<'_, '_> {
    /// The state once so many iterations are done. The scalars of counters are those from before the first.
    pub fn enter(&mut self, done: Value, scalars: &[Value]) -> State {
        let candidate = self.candidate;
        let mut state: State = Vec::new();
        for ((at, role), &scalar) in candidate.roles.iter().enumerate().zip(scalars) {
            state.push(match role {
                &Role::Counter(step) => {
                    self.counter_lane(at).map(|lane| self.counting(lane, scalar, step, done))
                }
                Role::Reduction(reduction) => Some(self.empty_shares(at, reduction, scalar)),
                Role::Chosen(_) | Role::Previous => {
                    Some(self.splat_as(scalar, self.build.body.type_of(scalar)))
                }
            });
        }
        if !candidate.choices.is_empty() {
            let (one, never) = (self.build.int(ITERATION, 1), self.build.int(self.vector_of(ITERATION), 0));
            state.push(Some(self.counting(ITERATION, one, Step::Constant(1), done)));
            state.extend(candidate.choices.iter().map(|_| Some(never)));
        }
        state
    }

    /// The lanes of a counter that is wanted as a vector.
    fn counter_lane(&self, at: usize) -> Option<Type> {
        let graph = &self.candidate.graph;
        let node = graph.nodes().find(|&node| *graph.kind(node) == Kind::Carried(at))?;
        self.widths.is_wanted(node).then(|| Type::int(self.widths.lanes_of(node)))
    }

    /// A pointer counts as an integer.
    fn counting(&mut self, lane: Type, mut first: Value, step: Step, done: Value) -> Value {
        if self.build.body.type_of(first).is_pointer() {
            first = self.in_setup(|build| build.cast(CastOp::PtrToInt, first, Type::I64));
        }
        let ([first, done], numbers) =
            ([first, done].map(|scalar| self.splat_as(scalar, lane)), self.lane_numbers(lane));
        let (iterations, step) = (self.build.add(done, numbers), self.steps(lane, step, 1));
        let distances = self.build.mul(iterations, step);
        self.build.add(first, distances)
    }

    /// So many steps of a counter, in every lane.
    fn steps(&mut self, lane: Type, step: Step, count: u32) -> Value {
        match step {
            Step::Constant(step) => self.build.int(self.vector_of(lane), step.wrapping_mul(count.into())),
            Step::Invariant(step) => {
                let (step, ty) = (self.invariant(step), self.vector_of(lane));
                self.in_setup(|build| {
                    let (step, count) =
                        (build.resize(CastOp::SExt, step, lane), build.int(lane, count.into()));
                    let product = build.mul(step, count);
                    splat(build, product, ty)
                })
            }
        }
    }

    fn held(&self, position: usize) -> Value {
        self.state[position].expect("the state has what is wanted")
    }

    /// What a carried value is in each lane of the current strip.
    pub fn carried(&mut self, at: usize) -> Value {
        let (held, next, lanes) = (self.held(at), self.candidate.next[at], self.lanes);
        match self.candidate.roles[at] {
            Role::Previous => {
                let next = self.whole(next);
                shuffle(&mut self.build, held, Some(next), lanes - 1..2 * lanes - 1)
            }
            Role::Counter(_) if self.candidate.graph.ty(next).is_pointer() => {
                self.build.cast(CastOp::IntToPtr, held, self.vector_of(Type::PTR))
            }
            _ => held,
        }
    }

    fn counted_on(&mut self, counter: Value, step: Step) -> Value {
        let steps =
            self.steps(self.build.types.lane_type(self.build.body.type_of(counter)), step, self.lanes);
        self.build.add(counter, steps)
    }

    /// The state after the current strip.
    pub fn advance(&mut self, strip: Strip) -> State {
        let (candidate, mut after) = (self.candidate, self.state.clone());
        for (at, role) in candidate.roles.iter().enumerate() {
            let Some(before) = self.state[at] else { continue };
            after[at] = Some(match role {
                Role::Counter(_) => continue,
                Role::Reduction(reduction) => self.take_in(at, reduction, before, strip),
                Role::Chosen(_) | Role::Previous => {
                    let next = self.whole(candidate.next[at]);
                    strip.active.map_or(next, |active| self.build.select(active, next, before))
                }
            });
        }
        let iterations = candidate.roles.len();
        for (choice, at) in candidate.choices.iter().zip(iterations + 1..) {
            let is_made = self.mask(Some(choice.condition), strip).expect("there is a condition");
            after[at] = Some(self.build.select(is_made, self.held(iterations), self.held(at)));
        }
        // Counters come last, so that each takes the register of its former value.
        let steps = candidate
            .roles
            .iter()
            .map(|role| if let &Role::Counter(step) = role { Some(step) } else { None });
        for (counter, step) in after.iter_mut().zip(steps.chain([Some(Step::Constant(1))])) {
            *counter = counter.map(|counter| step.map_or(counter, |step| self.counted_on(counter, step)));
        }
        after
    }

    /// The scalars that a state comes to, given those that it was entered with. Those of counters stay.
    pub fn leave(&mut self, state: State, scalars: &[Value]) -> Vec<Value> {
        let candidate = self.candidate;
        self.state = state;
        let choices = candidate.choices.iter().zip(candidate.roles.len() + 1..);
        let winners: Vec<Value> = choices.map(|(choice, at)| self.winner(choice, self.held(at))).collect();
        let last = self.build.int(Type::I32, (self.lanes - 1).into());
        let scalar = |((at, role), &before): ((usize, &Role), &Value)| match role {
            Role::Counter(_) => before,
            Role::Reduction(reduction) => self.total(reduction, before, self.held(at)),
            &Role::Chosen(choice) => self.lane(self.held(at), winners[choice]),
            Role::Previous => self.lane(self.held(at), last),
        };
        candidate.roles.iter().enumerate().zip(scalars).map(scalar).collect()
    }

    /// The lane whose choice the scalar loop would have ended with.
    fn winner(&mut self, choice: &Choice, mut made: Value) -> Value {
        let (ty, prefers_last) = (self.vector_of(ITERATION), choice.key.is_none_or(|key| key.prefers_last));
        if let Some(key) = choice.key {
            let keys = self.held(key.carried);
            let all = self.build.body.type_of(keys);
            let best = self.build.intrinsic(key.best, self.build.types.lane_type(all), &[keys]);
            let best = splat(&mut self.build, best, all);
            // A key that starts as a NaN stays one in every lane.
            let has_best = match self.build.types.lane_type(all).is_float() {
                true => self.build.fcmp(FloatPredicate::Ueq, keys, best),
                false => self.build.icmp(IntPredicate::Eq, keys, best),
            };
            let worst = self.build.int(ty, if prefers_last { -1 } else { i32::MAX.into() });
            made = self.build.select(has_best, made, worst);
        }
        let across = if prefers_last { Intrinsic::ReduceSMax } else { Intrinsic::ReduceSMin };
        let decisive = self.build.intrinsic(across, ITERATION, &[made]);
        let decisive = splat(&mut self.build, decisive, ty);
        let wins = self.build.icmp(IntPredicate::Eq, made, decisive);
        let bits = self.build.cast(CastOp::Bitcast, wins, Type::int(self.lanes));
        let (bits, no) =
            (self.build.resize(CastOp::ZExt, bits, Type::I64), self.build.constant(Constant::bool(false)));
        self.build.intrinsic(Intrinsic::Cttz, Type::I64, &[bits, no])
    }
}
