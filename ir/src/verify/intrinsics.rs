//! The signatures of the intrinsics, by family, and their immediate arguments.

use super::typing::Constants;
use super::{Check, Scope};
use crate::{Intrinsic, Type};

const VOID: Type = Type::VOID;
const I1: Type = Type::I1;
const I32: Type = Type::I32;
const I64: Type = Type::I64;

impl Scope<'_> {
    pub(super) fn intrinsic<'c>(
        self,
        intrinsic: Intrinsic,
        result: Type,
        arguments: &[Type],
        constant: &impl Constants<'c>,
    ) -> Check {
        let name = intrinsic.keyword();
        ensure!(
            arguments.len() == intrinsic.arity() && self.has_signature(intrinsic, result, arguments),
            "`{name}` cannot take ({}) and give {}",
            self.spell_all(arguments),
            self.spell(result)
        );
        for &(position, most) in immediates(intrinsic) {
            let bits = constant(position).and_then(|immediate| immediate.as_u64());
            let bits =
                bits.ok_or_else(|| fault!("argument {} of `{name}` must be a constant", position + 1))?;
            ensure!(bits <= most, "argument {} of `{name}` is out of range", position + 1);
        }
        Ok(())
    }

    /// There are as many arguments as the intrinsic's arity.
    fn has_signature(self, intrinsic: Intrinsic, result: Type, arguments: &[Type]) -> bool {
        use Intrinsic::*;
        let lane = |ty| self.types.lane_type(ty);
        let (ints, floats) = (|ty| lane(ty).is_int(), |ty| lane(ty).is_float());
        let alike = |one, other| self.width(one) == self.width(other);
        let uniform = || arguments.iter().all(|&argument| argument == result);
        let [a, b, c, d] = std::array::from_fn(|position| arguments.get(position).copied().unwrap_or(VOID));
        match intrinsic {
            Memcpy | MemcpyInline | Memmove => {
                result == VOID && a.is_pointer() && b.is_pointer() && c.is_int() && d == I1
            }
            Memset | MemsetInline => {
                result == VOID && a.is_pointer() && b == Type::I8 && c.is_int() && d == I1
            }
            LifetimeStart | LifetimeEnd | VaStart | VaEnd | StackRestore | SjLjLongJmp => {
                result == VOID && a.is_pointer()
            }
            SjLjSetJmp => result == Type::I32 && a.is_pointer(),
            VaCopy => result == VOID && a.is_pointer() && b == a,

            SMax | SMin | UMax | UMin | BitReverse | Ctpop | Fshl | Fshr | SAddSat | UAddSat | SSubSat
            | USubSat | SShlSat | UShlSat | Expect => ints(result) && uniform(),
            Bswap => uniform() && lane(result).int_bits().is_some_and(|bits| bits % 16 == 0),
            Abs | Ctlz | Cttz => ints(result) && a == result && b == I1,
            SAddOverflow | UAddOverflow | SSubOverflow | USubOverflow | SMulOverflow | UMulOverflow => {
                ints(a)
                    && b == a
                    && self.pair(result).is_some_and(|[sum, flag]| sum == a && self.is_mask(flag, a))
            }
            SCmp | UCmp => ints(a) && b == a && lane(result).int_bits() >= Some(2) && alike(result, a),

            Sqrt | Fabs | CopySign | Fma | FMulAdd | Canonicalize | Floor | Ceil | Trunc | Rint
            | NearbyInt | Round | RoundEven | MinNum | MaxNum | Minimum | Maximum | MinimumNum
            | MaximumNum | Sin | Cos | Tan | Asin | Acos | Atan | Atan2 | Sinh | Cosh | Tanh | Exp | Exp2
            | Exp10 | Pow | Log | Log2 | Log10 => floats(result) && uniform(),
            Modf | SinCos => floats(a) && self.pair(result) == Some([a, a]),
            Frexp => {
                floats(a)
                    && self
                        .pair(result)
                        .is_some_and(|[fraction, power]| fraction == a && ints(power) && alike(power, a))
            }
            Powi => floats(result) && a == result && b.is_int(),
            Ldexp => floats(result) && a == result && ints(b) && alike(b, a),
            IsFpClass => floats(a) && b == I32 && self.is_mask(result, a),
            FpToSiSat | FpToUiSat | Lround | Llround | Lrint | Llrint => {
                floats(a) && ints(result) && alike(result, a)
            }

            ReduceAdd | ReduceMul | ReduceAnd | ReduceOr | ReduceXor | ReduceSMax | ReduceSMin
            | ReduceUMax | ReduceUMin => a.is_vector() && result.is_int() && lane(a) == result,
            ReduceFMax | ReduceFMin | ReduceFMaximum | ReduceFMinimum => {
                a.is_vector() && result.is_float() && lane(a) == result
            }
            ReduceFAdd | ReduceFMul => b.is_vector() && result.is_float() && a == result && lane(b) == result,

            MaskedLoad | MaskedExpandLoad => {
                result.is_vector() && a.is_pointer() && self.is_mask(b, result) && c == result
            }
            MaskedGather => {
                a.is_vector() && lane(a).is_pointer() && alike(a, result) && self.is_mask(b, a) && c == result
            }
            MaskedStore | MaskedCompressStore => {
                result == VOID && a.is_vector() && b.is_pointer() && self.is_mask(c, a)
            }
            MaskedScatter => {
                result == VOID && a.is_vector() && lane(b).is_pointer() && alike(b, a) && self.is_mask(c, a)
            }

            ExpectWithProbability => ints(result) && a == result && b == result && c == Type::F64,
            IsConstant => result == I1 && self.is_sized(a),
            ThreadLocalAddress | LaunderInvariantGroup | StripInvariantGroup => {
                result.is_pointer() && uniform()
            }
            PtrMask => lane(result).is_pointer() && a == result && ints(b) && alike(b, a),
            ObjectSize => result.is_int() && a.is_pointer() && [b, c, d] == [I1; 3],
            EhTypeIdFor => result == I32 && a.is_pointer(),
            LoadRelative => result == Type::PTR && a == Type::PTR && b.is_int(),
            StackSave => result.is_pointer(),
            FrameAddress => result.is_pointer() && a == I32,
            ReturnAddress => result == Type::PTR && a == I32,
            Trap | DebugTrap | SideEffect | DoNothing => result == VOID,
            UbsanTrap => result == VOID && a == Type::I8,
            Assume => result == VOID && a == I1,
            NoAliasScopeDecl => result == VOID && a == Type::METADATA,
            Prefetch => result == VOID && a.is_pointer() && [b, c, d] == [I32; 3],
            InvariantStart => result == Type::PTR && a == I64 && b.is_pointer(),
            InvariantEnd => result == VOID && a == Type::PTR && b == I64 && c.is_pointer(),
            Deoptimizer => result == Type::PTR,
            IsCurrent => result == I1 && a.is_pointer() && b == I64,
        }
    }
}

/// The position of each argument that must be a number, with the highest bits that it may have.
fn immediates(intrinsic: Intrinsic) -> &'static [(usize, u64)] {
    use Intrinsic::*;
    const ANY: u64 = u64::MAX;
    const ALL_CLASSES: u64 = 0x3ff;
    match intrinsic {
        Memcpy | MemcpyInline | Memmove | Memset | MemsetInline => &[(3, 1)],
        Abs | Ctlz | Cttz => &[(1, 1)],
        IsFpClass => &[(1, ALL_CLASSES)],
        ExpectWithProbability => &[(2, ANY)],
        ObjectSize => &[(1, 1), (2, 1), (3, 1)],
        FrameAddress | ReturnAddress | UbsanTrap | InvariantStart => &[(0, ANY)],
        InvariantEnd => &[(1, ANY)],
        Prefetch => &[(1, 1), (2, 3), (3, 1)],
        _ => &[],
    }
}
