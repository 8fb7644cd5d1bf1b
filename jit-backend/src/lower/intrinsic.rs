//! The intrinsics that are about one instruction of Cranelift's, or that need to know the frame.

use cranelift_codegen::ir::{InstBuilder, Opcode, types};
use jit_host_ir::{Inst, Intrinsic, Op};

use super::values::{Held, Values};
use super::{Lowering, SETS_OVERFLOW, TRAPS, trap_code};

/// Does it only inform the optimizer or a debugger?
#[inline]
pub(crate) fn is_annotation(op: Op) -> bool {
    use Intrinsic::*;
    match op {
        Op::Intrinsic(intrinsic) => matches!(
            intrinsic,
            LifetimeStart
                | LifetimeEnd
                | Assume
                | SideEffect
                | DoNothing
                | NoAliasScopeDecl
                | InvariantStart
                | InvariantEnd
                | VaEnd
        ),
        op => matches!(op, Op::DebugRecord(..)),
    }
}

/// The instruction that does to registers what an intrinsic does to its leading operands, and the number
/// of those.
fn direct(intrinsic: Intrinsic) -> Option<(Opcode, usize)> {
    use Intrinsic::*;
    Some(match intrinsic {
        Abs => (Opcode::Iabs, 1),
        Bswap => (Opcode::Bswap, 1),
        BitReverse => (Opcode::Bitrev, 1),
        Ctpop => (Opcode::Popcnt, 1),
        Ctlz => (Opcode::Clz, 1),
        Cttz => (Opcode::Ctz, 1),
        Sqrt => (Opcode::Sqrt, 1),
        Fabs => (Opcode::Fabs, 1),
        Floor => (Opcode::Floor, 1),
        Ceil => (Opcode::Ceil, 1),
        Trunc => (Opcode::Trunc, 1),
        RoundEven => (Opcode::Nearest, 1),
        SMax => (Opcode::Smax, 2),
        SMin => (Opcode::Smin, 2),
        UMax => (Opcode::Umax, 2),
        UMin => (Opcode::Umin, 2),
        SAddSat => (Opcode::SaddSat, 2),
        UAddSat => (Opcode::UaddSat, 2),
        SSubSat => (Opcode::SsubSat, 2),
        USubSat => (Opcode::UsubSat, 2),
        CopySign => (Opcode::Fcopysign, 2),
        Minimum => (Opcode::Fmin, 2),
        Maximum => (Opcode::Fmax, 2),
        Fma => (Opcode::Fma, 3),
        _ => return None,
    })
}

impl Lowering<'_> {
    pub(super) fn intrinsic(&mut self, inst: Inst, intrinsic: Intrinsic) -> Held {
        use Intrinsic::*;
        let (ty, arguments) = (self.body[inst].ty, self.body.arguments(inst));
        if let Some((opcode, arity)) = direct(intrinsic) {
            let operands: Vec<Values> =
                arguments[..arity].iter().map(|&argument| self.values(argument)).collect();
            let results = (0..operands[0].len()).map(|at| match &*operands {
                [value] => self.unary(opcode, value[at]),
                [left, right] => self.binary(opcode, left[at], right[at]),
                all => self.ins().fma(all[0][at], all[1][at], all[2][at]),
            });
            let results: Values = results.collect();
            return self.hold(&results);
        }
        match (intrinsic, arguments) {
            (Memcpy | MemcpyInline | Memmove, &[to, from, length, _]) => self.copy(inst, to, from, length),
            (Memset | MemsetInline, &[to, byte, length, _]) => self.fill(inst, to, byte, length),
            (Prefetch, &[address, ..]) => self.prefetch(address),
            (VaStart, &[list]) => self.va_start(list),
            (Trap, &[condition, kind]) => {
                let (condition, kind) =
                    (self.condition(condition, false), self.body.as_u64(kind).unwrap_or(0));
                self.ins().trapnz(condition, trap_code(TRAPS[kind as usize]));
            }
            (
                Expect
                | ExpectWithProbability
                | ThreadLocalAddress
                | LaunderInvariantGroup
                | StripInvariantGroup,
                _,
            ) => {
                return self.held(arguments[0]);
            }
            (FrameAddress, _) => return Held::One(self.own_image()),
            (DebugTrap, _) => _ = self.ins().debugtrap(),
            (StackSave, _) => return Held::One(self.ins().get_stack_pointer(types::I64)),
            (StackRestore, &[target, keeps_frame]) => return self.move_stack(target, keeps_frame),
            (EhTypeIdFor, &[description]) => return Held::Number(self.selector(description).into()),
            (Fshl | Fshr, &[value, _, amount]) => {
                let (value, amount) = (self.value(value), self.value(amount));
                return Held::One(self.binary(
                    if intrinsic == Fshl { Opcode::Rotl } else { Opcode::Rotr },
                    value,
                    amount,
                ));
            }
            (FpToSiSat | FpToUiSat, &[value]) => {
                let (value, to, convert) = (self.value(value), super::scalar::register(ty), self.ins());
                let is_signed = intrinsic == FpToSiSat;
                return Held::One(if is_signed {
                    convert.fcvt_to_sint_sat(to, value)
                } else {
                    convert.fcvt_to_uint_sat(to, value)
                });
            }
            (
                SAddOverflow | UAddOverflow | SSubOverflow | USubOverflow | SMulOverflow | UMulOverflow,
                &[left, right],
            ) => {
                self.mark(SETS_OVERFLOW);
                let (left, right, compute) = (self.value(left), self.value(right), self.ins());
                let results = match intrinsic {
                    SAddOverflow => compute.sadd_overflow(left, right),
                    UAddOverflow => compute.uadd_overflow(left, right),
                    SSubOverflow => compute.ssub_overflow(left, right),
                    USubOverflow => compute.usub_overflow(left, right),
                    SMulOverflow => compute.smul_overflow(left, right),
                    _ => compute.umul_overflow(left, right),
                };
                return self.hold(&<[_; 2]>::from(results));
            }
            // `llvm.invariant.start` and `llvm.is.constant` give zero, and so does a guard that nobody answered.
            (InvariantStart | IsConstant | IsCurrent, _) => return Held::Number(0),
            _ => unreachable!("{} is not legal", intrinsic.keyword()),
        }
        Held::Nothing
    }
}
