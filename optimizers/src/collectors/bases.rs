//! Finds the base of each derived pointer, and takes the two apart and together.
//!
//! Where a phi or a select chooses among pointers with different bases, a twin of it chooses among those. A vector or an
//! aggregate has a base too: the same value with each reference's base in its place.

use jit_host_ir::{
    Body, Builder, CastOp, Cfg, Constant, Inst, InstData, Intrinsic, Op, Type, Types, Value, fold,
};
use smallvec::SmallVec;

use super::is_immediate;
use crate::edit::members;
use crate::table::{Table, per_inst};

/// What is known of a value's base. It only ever moves down this list.
#[derive(Clone, Copy, PartialEq)]
enum Guess {
    Unseen,
    /// This value, which may be the one in question.
    Known(Value),
    /// It needs a twin.
    Twin,
}

/// The base of each derived value.
pub(super) struct Bases {
    bases: Table<Inst, Option<Value>>,
    /// The bytes between the two, where that is a constant.
    fixed: Table<Inst, Option<i64>>,
}

/// How far each reference in a derived value lies from its base: an `i64`, or a vector of them.
pub(super) type Distances = SmallVec<[Value; 1]>;

impl Bases {
    /// Adds the twins to a body whose blocks are all reachable.
    pub(super) fn find(types: &Types, body: &mut Body, cfg: &Cfg) -> Self {
        let insts = cfg.reverse_postorder().iter().flat_map(|&block| body.insts(block)).copied();
        let passing: Vec<Inst> = insts.filter(|&inst| passes_on(types, body, inst)).collect();
        // Whatever has a step of arithmetic behind it is derived.
        let (mut is_derived, mut has_changed) = (per_inst(body, false), true);
        while std::mem::take(&mut has_changed) {
            for &inst in &passing {
                let is_input_derived = |input: Value| input.as_inst().is_some_and(|input| is_derived[input]);
                if !is_derived[inst]
                    && (is_step(body, inst) || inputs(types, body, inst).any(is_input_derived))
                {
                    (is_derived[inst], has_changed) = (true, true);
                }
            }
        }
        let derived: Vec<Inst> = passing.into_iter().filter(|&inst| is_derived[inst]).collect();
        let mut guesses = per_inst(body, None);
        derived.iter().for_each(|&inst| guesses[inst] = Some(Guess::Unseen));
        has_changed = true;
        while std::mem::take(&mut has_changed) {
            for &inst in &derived {
                let guess = Some(guess(types, body, inst, &guesses));
                has_changed |= std::mem::replace(&mut guesses[inst], guess) != guess;
            }
        }
        Self::add_twins(types, body, &derived, &guesses)
    }

    fn add_twins(
        types: &Types,
        body: &mut Body,
        derived: &[Inst],
        guesses: &Table<Inst, Option<Guess>>,
    ) -> Self {
        let mut twins = per_inst(body, None);
        for &inst in derived.iter().filter(|&&inst| guesses[inst] == Some(Guess::Twin)) {
            let (mut data, mut operands) =
                (InstData::new(body[inst].op, body[inst].ty), body.operands(inst).to_vec());
            // A vector of addresses from one pointer has that one's base in every lane.
            if let Op::Gep(_) = data.op {
                let zeros = body.constant(Constant::zero(types.with_lane_type(data.ty, Type::I64)));
                (data.op, operands) = (Op::Gep(Type::I8), vec![operands[0], zeros]);
            }
            twins[inst] = Some(body.create(data, &operands));
        }
        let mut bases = Self { bases: per_inst(body, None), fixed: per_inst(body, None) };
        for &inst in derived {
            bases.bases[inst] = Some(match guesses[inst] {
                Some(Guess::Known(base)) => base.as_inst().and_then(|it| twins[it]).map_or(base, Value::from),
                _ => twins[inst].expect("a reachable value has been seen").into(),
            });
            if let (Op::Gep(element), Type::REFERENCE, &[from, ref indices @ ..]) =
                (body[inst].op, body[inst].ty, body.operands(inst))
            {
                let start = bases.of(from).map_or(Some(0), |_| bases.fixed_distance(from));
                let step = fold::gep_offset(types, element, indices.iter().map(|&index| body.as_i64(index)));
                bases.fixed[inst] = start.zip(step).map(|(start, step)| start.wrapping_add(step));
            }
        }
        for &inst in derived {
            let Some(twin) = twins[inst] else { continue };
            for position in 0..body.operands(twin).len() {
                let operand = body.operands(twin)[position];
                body.operands_mut(twin)[position] = bases.of(operand).unwrap_or(operand);
            }
        }
        for block in body.blocks() {
            if body.insts(block).iter().any(|&inst| twins[inst].is_some()) {
                let insts = body.take_insts(block);
                *body.insts_mut(block) =
                    insts.into_iter().flat_map(|inst| twins[inst].into_iter().chain([inst])).collect();
            }
        }
        bases
    }

    /// The base of a value, if that is derived.
    pub(super) fn of(&self, value: Value) -> Option<Value> {
        self.bases[value.as_inst()?]
    }

    /// How far a derived pointer is from its base, if that is a constant.
    pub(super) fn fixed_distance(&self, value: Value) -> Option<i64> {
        self.fixed[value.as_inst()?]
    }
}

/// Does an instruction make its references of those of its operands?
fn passes_on(types: &Types, body: &Body, inst: Inst) -> bool {
    use Op::*;
    let moves_them = matches!(
        body[inst].op,
        Phi | Select
            | Freeze
            | Cast(CastOp::Bitcast)
            | ExtractValue
            | InsertValue
            | ExtractElement
            | InsertElement
            | ShuffleVector
    );
    types.holds_references(body[inst].ty) && (moves_them || is_step(body, inst) || is_alias(body, inst))
}

/// Is it arithmetic on a pointer that has an object?
fn is_step(body: &Body, inst: Inst) -> bool {
    matches!(body[inst].op, Op::Gep(_) | Op::Intrinsic(Intrinsic::PtrMask))
        && !is_immediate(body, body.operands(inst)[0])
}

fn is_alias(body: &Body, inst: Inst) -> bool {
    matches!(body[inst].op, Op::Intrinsic(Intrinsic::LaunderInvariantGroup | Intrinsic::StripInvariantGroup))
}

fn inputs(types: &Types, body: &Body, inst: Inst) -> impl Iterator<Item = Value> {
    body.operands(inst).iter().copied().filter(|&operand| types.holds_references(body.type_of(operand)))
}

/// In `Known`, a value that needs a twin stands for that twin.
fn guess(types: &Types, body: &Body, inst: Inst, guesses: &Table<Inst, Option<Guess>>) -> Guess {
    let base_of = |input: Value| match input.as_inst().and_then(|input| guesses[input]) {
        Some(Guess::Unseen) => None,
        Some(Guess::Known(base)) => Some(base),
        Some(Guess::Twin) | None => Some(input),
    };
    let keeps_shape = inputs(types, body, inst).all(|input| body.type_of(input) == body[inst].ty);
    let is_copy = is_step(body, inst)
        || is_alias(body, inst)
        || matches!(body[inst].op, Op::Phi | Op::Select | Op::Freeze);
    if !keeps_shape || !is_copy || guesses[inst] == Some(Guess::Twin) {
        return Guess::Twin;
    }
    let mut bases = inputs(types, body, inst).filter_map(base_of);
    match bases.next() {
        None => Guess::Unseen,
        Some(first) if bases.all(|base| base == first) => Guess::Known(first),
        Some(_) => Guess::Twin,
    }
}

/// Takes the distances of a derived value from its base.
pub(super) fn measure(build: &mut Builder<'_>, derived: Value, base: Value, distances: &mut Distances) {
    let (types, ty) = (build.types, build.body.type_of(base));
    if !ty.is_aggregate() {
        let integral = types.with_lane_type(ty, Type::I64);
        let [derived, base] = [derived, base].map(|pointer| build.cast(CastOp::PtrToInt, pointer, integral));
        return distances.push(build.sub(derived, base));
    }
    for (index, ..) in members(types, ty).filter(|&(.., member)| types.holds_references(member)) {
        let [derived, base] = [derived, base].map(|whole| build.extract_value(whole, index));
        measure(build, derived, base, distances);
    }
}

/// Makes a derived value of its base and what [`measure`] gave.
pub(super) fn derive(build: &mut Builder<'_>, base: Value, distances: &mut &[Value]) -> Value {
    let (types, ty) = (build.types, build.body.type_of(base));
    if !ty.is_aggregate() {
        return build.gep(Type::I8, base, &[*distances.split_off_first().expect("each reference has one")]);
    }
    members(types, ty).filter(|&(.., member)| types.holds_references(member)).fold(
        base,
        |whole, (index, ..)| {
            let member = build.extract_value(base, index);
            let member = derive(build, member, distances);
            build.insert_value(whole, member, index)
        },
    )
}
