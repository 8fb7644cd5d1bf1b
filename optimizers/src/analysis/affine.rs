//! Values that move by a constant in each iteration of a loop.

use jit_host_ir::{BinaryOp, Body, CastOp, Flags, Inst, Op, Type, Value};
use smallvec::SmallVec;

use super::{SimpleLoop, as_sum};

/// How many instructions deep a value is looked into.
const DEEPEST: u32 = 10;

/// `base + terms + constant + step * iteration`, modulo 2^64, where the first iteration is 0.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Affine {
    /// The pointer that it is derived from.
    pub base: Option<Value>,
    /// Sorted, each with its factor.
    pub terms: Vec<(Term, i64)>,
    pub constant: i64,
    pub step: i64,
}

/// A 64-bit number that is known before the loop starts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Term {
    /// An invariant integer, extended with its sign or without.
    Invariant { value: Value, signed: bool },
    /// The first value of a narrow integer, extended. Its owner is affine only until that integer, or one that
    /// exceeds it by less than a step, wraps around.
    Wrapping { narrow: Box<Affine>, bits: u32, signed: bool },
}

/// How a narrow integer is read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Extension {
    /// Only its own bits matter.
    None,
    Signed,
    Unsigned,
}

impl Extension {
    /// Does it distribute over an addition or a multiplication with these flags?
    fn passes(self, flags: Flags) -> bool {
        match self {
            Self::None => true,
            Self::Signed => flags.contains(Flags::NSW),
            Self::Unsigned => flags.contains(Flags::NUW),
        }
    }

    fn of_constant(self, body: &Body, value: Value) -> Option<i64> {
        if self == Self::Unsigned { body.as_u64(value).map(|bits| bits as i64) } else { body.as_i64(value) }
    }
}

impl Affine {
    fn of_term(term: Term, step: i64) -> Self {
        Self { terms: vec![(term, 1)], step, ..Self::default() }
    }

    pub fn plus(self, constant: i64) -> Self {
        Self { constant: self.constant.wrapping_add(constant), ..self }
    }

    /// `self + other * factor`
    fn plus_scaled(mut self, other: Self, factor: i64) -> Option<Self> {
        other.base.is_none().then_some(())?;
        for (term, own) in other.terms {
            match self.terms.binary_search_by(|(known, _)| known.cmp(&term)) {
                Ok(at) => self.terms[at].1 = self.terms[at].1.wrapping_add(own.wrapping_mul(factor)),
                Err(at) => self.terms.insert(at, (term, own.wrapping_mul(factor))),
            }
        }
        self.terms.retain(|&(_, factor)| factor != 0);
        self.step = self.step.wrapping_add(other.step.wrapping_mul(factor));
        Some(self.plus(other.constant.wrapping_mul(factor)))
    }

    /// How far the other one starts beyond this, if that is a constant.
    pub fn distance_to(&self, other: &Self) -> Option<i64> {
        (self.base == other.base && self.terms == other.terms)
            .then(|| other.constant.wrapping_sub(self.constant))
    }

    /// Is it affine only for some number of iterations?
    pub fn may_wrap(&self) -> bool {
        self.terms.iter().any(|(term, _)| matches!(term, Term::Wrapping { .. }))
    }

    /// Its step as a signed integer of so many bits.
    pub fn step_in(&self, bits: u32) -> i64 {
        self.step << (64 - bits) >> (64 - bits)
    }
}

impl SimpleLoop {
    /// An integer of up to 64 bits or a pointer, if it is affine. A narrow one is right only in its own bits.
    pub fn affine(&self, body: &Body, value: Value) -> Option<Affine> {
        self.decompose(body, value, Extension::None, DEEPEST)
    }

    fn decompose(&self, body: &Body, value: Value, extension: Extension, depth: u32) -> Option<Affine> {
        let ty = body.type_of(value);
        let bits = ty.scalar_bits().filter(|&bits| bits <= 64 && (ty.is_int() || super::is_flat(ty)))?;
        let extension = if bits == 64 { Extension::None } else { extension };
        if let Some(constant) = extension.of_constant(body, value).filter(|_| ty.is_int()) {
            return Some(Affine::default().plus(constant));
        }
        let (is_invariant, signed) = (self.is_invariant(value), extension == Extension::Signed);
        // Of an invariant, only a constant addend is worth knowing.
        let is_opaque =
            |&inst: &Inst| is_invariant && !body.operands(inst).last().is_some_and(|last| last.is_constant());
        let inst = value.as_inst().filter(|inst| depth > 0 && !is_opaque(inst));
        if let Some(parts) = inst.and_then(|inst| self.of_inst(body, inst, extension, depth - 1)) {
            return Some(parts);
        }
        match is_invariant {
            true if ty.is_pointer() => Some(Affine { base: Some(value), ..Affine::default() }),
            true => Some(Affine::of_term(Term::Invariant { value, signed }, 0)),
            false if extension == Extension::None => None,
            false => self.until_wrapping(body, value, bits, signed, depth.checked_sub(1)?),
        }
    }

    /// The extension of the low bits of a value.
    fn until_wrapping(
        &self,
        body: &Body,
        value: Value,
        bits: u32,
        signed: bool,
        depth: u32,
    ) -> Option<Affine> {
        let narrow =
            self.decompose(body, value, Extension::None, depth).filter(|narrow| narrow.base.is_none())?;
        let step = narrow.step_in(bits);
        // The fields of one element get the same term, and so are at known distances.
        let field = narrow.constant.checked_rem_euclid(step).unwrap_or(0);
        let term = Term::Wrapping { narrow: narrow.plus(-field).into(), bits, signed };
        Some(Affine::of_term(term, step).plus(field))
    }

    fn of_inst(&self, body: &Body, inst: Inst, extension: Extension, depth: u32) -> Option<Affine> {
        use BinaryOp::*;
        let (part, flags) = (|value| self.decompose(body, value, extension, depth), body[inst].flags);
        match (body[inst].op, body.operands(inst)) {
            (Op::Gep(_), _) => {
                let (base, offset) = as_sum(body, inst.into())?;
                part(base)?.plus_scaled(part(offset)?, 1)
            }
            (Op::Binary(Or), &[left, right]) if flags.contains(Flags::DISJOINT) => {
                part(left)?.plus_scaled(part(right)?, 1)
            }
            (Op::Binary(And), &[value, mask]) if !self.is_invariant(value) => {
                let mask =
                    body.as_i64(mask).filter(|&mask| mask > 0 && (mask as u64 + 1).is_power_of_two())?;
                self.until_wrapping(body, value, mask.count_ones(), false, depth)
            }
            (Op::Binary(op), &[left, right]) if extension.passes(flags) => match op {
                Add => part(left)?.plus_scaled(part(right)?, 1),
                Sub => part(left)?.plus_scaled(part(right)?, -1),
                Mul => Affine::default().plus_scaled(part(left)?, extension.of_constant(body, right)?),
                Shl => Affine::default()
                    .plus_scaled(part(left)?, 1i64.checked_shl(body.as_u64(right)?.try_into().ok()?)?),
                _ => None,
            },
            (Op::Cast(CastOp::ZExt), &[narrow]) => self.decompose(body, narrow, Extension::Unsigned, depth),
            (Op::Cast(CastOp::SExt), &[narrow]) if extension != Extension::Unsigned => {
                self.decompose(body, narrow, Extension::Signed, depth)
            }
            (Op::Cast(CastOp::Trunc), &[wide]) if extension == Extension::None => part(wide),
            (Op::Phi, _) if self.is_invariant(inst.into()) => None,
            (Op::Phi, _) if let Some(carried) = self.carried(inst) => {
                let start = part(carried.start)?;
                match self.increase(body, carried.next, inst, DEEPEST) {
                    Some((step, flags)) => {
                        let holds =
                            extension.passes(flags) && (step >= 0 || extension != Extension::Unsigned);
                        holds.then_some(Affine { step, ..start })
                    }
                    // It may trail another counter by one iteration.
                    None => {
                        let next = self.decompose(body, carried.next, extension, depth / 2)?;
                        (start.distance_to(&next)? == next.step)
                            .then_some(Affine { step: next.step, ..start })
                    }
                }
            }
            (Op::Phi, _) => {
                let mut all =
                    body.incoming(inst).map(|(value, _)| self.decompose(body, value, extension, depth / 2));
                let first = all.next()??;
                all.all(|other| other.as_ref() == Some(&first)).then_some(first)
            }
            _ => None,
        }
    }

    /// The constant by which a value exceeds a phi of the header, and the flags of all the additions between.
    fn increase(&self, body: &Body, value: Value, phi: Inst, depth: u32) -> Option<(i64, Flags)> {
        let inst = value.as_inst().filter(|_| depth > 0 && !self.is_invariant(value))?;
        match (body[inst].op, body.operands(inst)) {
            _ if inst == phi => Some((0, Flags::all())),
            (Op::Binary(BinaryOp::Add) | Op::Gep(Type::I8), &[earlier, more]) => {
                let ((sum, flags), more) =
                    (self.increase(body, earlier, phi, depth - 1)?, body.as_i64(more)?);
                // Without a sign, a negative number is a large one.
                Some((
                    sum.checked_add(more)?,
                    flags & body[inst].flags & if more < 0 { Flags::NSW } else { Flags::all() },
                ))
            }
            (Op::Phi, _) if self.carried(inst).is_none() => {
                let all: SmallVec<[_; 4]> = body
                    .incoming(inst)
                    .map(|(value, _)| self.increase(body, value, phi, depth / 2))
                    .collect::<Option<_>>()?;
                let flags = all.iter().fold(Flags::all(), |flags, &(_, own)| flags & own);
                all.iter().all(|&(step, _)| step == all[0].0).then_some((all[0].0, flags))
            }
            _ => None,
        }
    }
}
