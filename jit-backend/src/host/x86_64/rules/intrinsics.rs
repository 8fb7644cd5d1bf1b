//! Rules for `llvm.x86.*`.

use jit_host_ir::{Attributes, BinaryOp, CastOp, IntPredicate, Intrinsic, Op, Type, Value};

use crate::assembly::Request;
use crate::host::intrinsics::{self, Expansion};
use crate::legalize::Legalizer;

impl Legalizer<'_> {
    pub(crate) fn host_intrinsic(&self, name: &str, ty: Type, arguments: &[Value]) -> Option<Value> {
        Some(match (intrinsics::expansion(name), arguments) {
            (Some(Expansion::Shift(op)), &[vector, amount])
                if let Some(amount) = self.known(amount).filter(|_| ty == self.type_of(vector)) =>
            {
                let top = self.types.lanes(ty)?.0.int_bits()? - 1;
                match amount > top.into() && op != BinaryOp::AShr {
                    true => self.int(ty, 0),
                    false => self.shift(op, vector, amount.min(top.into()) as u32),
                }
            }
            (Some(Expansion::Nothing), []) if ty == Type::VOID => self.poison(ty),
            (Some(Expansion::WithCarry(op)), &[carry, left, right]) => {
                let word =
                    Some(self.type_of(left)).filter(|&word| word.is_int() && word == self.type_of(right))?;
                (self.type_of(carry) == Type::I8 && self.fields(ty) == [Type::I8, word]).then_some(())?;
                let intrinsic =
                    if op == BinaryOp::Add { Intrinsic::UAddOverflow } else { Intrinsic::USubOverflow };
                let step = |left, right| {
                    let pair = self.emit(
                        Op::Intrinsic(intrinsic),
                        self.types.structure([word, Type::I1]),
                        &[left, right],
                    );
                    [0, 1].map(|at| self.member(pair, at))
                };
                let [partial, first] = step(left, right);
                let [whole, second] =
                    step(partial, self.resize(self.test(IntPredicate::Ne, carry, 0), word, false));
                self.join(ty, [self.resize(self.or(first, second), Type::I8, false), whole])
            }
            (Some(Expansion::SignBits), &[vector]) if ty == Type::I32 => {
                let (_, lanes) = self.types.lanes(self.type_of(vector))?;
                let signs = self.test(IntPredicate::Slt, self.to_bits(vector), 0);
                self.resize(self.cast(CastOp::Bitcast, signs, Type::int(lanes)), ty, false)
            }
            _ => {
                let (results, given) = (self.fields(ty), self.describe(arguments, &Attributes::default()));
                let assembly = intrinsics::assembly(name, self.generator.features(), results.len(), &given)?;
                self.run_assembly(Request { assembly, results, arguments: given }, ty, arguments).ok()?.result
            }
        })
    }

    /// An operation for which this processor has a better way than the portable rule.
    pub(crate) fn host_rule(&self, op: Op, ty: Type, operands: &[Value]) -> Option<Value> {
        let Op::Intrinsic(intrinsic @ (Intrinsic::MaskedExpandLoad | Intrinsic::MaskedCompressStore)) = op
        else {
            return self.with_x87(op, ty, operands);
        };
        let lanes = self.types.lanes(if ty.is_vector() { ty } else { self.type_of(operands[0]) })?;
        self.host_intrinsic(&intrinsics::name_on(self.generator.features(), intrinsic, lanes)?, ty, operands)
    }
}
