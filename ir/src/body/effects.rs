//! The one table of what instructions may do. It answers both "can it go?" and "can it move?".

use super::{Body, Inst};
use crate::{Access, BinaryOp, CastOp, Intrinsic, Op, Type};

bitflags::bitflags! {
    /// What an instruction may do besides giving its result.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Effects: u8 {
        /// It may read memory.
        const READS = 1 << 0;
        /// It may write memory, or make other threads' writes visible.
        const WRITES = 1 << 1;
        /// Control may not reach the next instruction: it may branch, unwind, trap or never return.
        const EXITS = 1 << 2;
        /// It may fault, or mean something else, in another place. It is neither moved nor speculated.
        const PINNED = 1 << 3;
        /// It must stay although nothing uses it.
        const KEPT = 1 << 4;

        /// It reads and writes memory.
        const COPY = Self::READS.bits() | Self::WRITES.bits();
        /// It may do whatever an unknown function may.
        const ANYTHING = (1 << 5) - 1;
    }
}

impl Effects {
    /// Its result depends on its operands alone, so it may be moved, merged and speculated.
    pub const PURE: Self = Self::empty();

    /// May the instruction be removed when nothing uses its result?
    #[inline]
    pub fn is_removable(self) -> bool {
        !self.intersects(Self::WRITES | Self::EXITS | Self::KEPT)
    }

    fn of_access(access: Access, plain: Self) -> Self {
        if access.is_plain() { plain } else { Self::COPY | Self::PINNED | Self::KEPT }
    }
}

impl Body {
    /// What an instruction may do, judging by itself alone: a call may do anything.
    #[inline]
    pub fn effects(&self, inst: Inst) -> Effects {
        use Op::*;
        match self[inst].op {
            Binary(op) if op.is_division() && !self.is_safe_divisor(op, inst) => Effects::PINNED,
            Cast(_) if self.converts_reference(inst) => Effects::PINNED,
            Binary(_) | FNeg | Cast(_) | ICmp(_) | FCmp(_) | Select | Gep(_) => Effects::PURE,
            ExtractValue | InsertValue | ExtractElement | InsertElement | ShuffleVector | Freeze => {
                Effects::PURE
            }
            Phi | Alloca(..) => Effects::PINNED,
            Load(access) => Effects::of_access(access, Effects::READS),
            Store(access) => Effects::of_access(access, Effects::WRITES),
            Fence(_) | CmpXchg(..) | AtomicRmw(..) | VaArg => Effects::COPY | Effects::PINNED | Effects::KEPT,
            Intrinsic(intrinsic) if self.is_volatile_transfer(intrinsic, inst) => Effects::ANYTHING,
            Intrinsic(intrinsic) => intrinsic.effects(),
            LandingPad | DebugRecord(..) => Effects::PINNED | Effects::KEPT,
            Ret | Jump | Branch | Switch | IndirectBr | Unreachable => Effects::EXITS,
            Call(_) | Invoke(_) | CallBr(_) | Resume => Effects::ANYTHING,
        }
    }

    /// Is it a cast between a [reference](Type::REFERENCE) and the address that its object has at that moment?
    /// `ptrtoaddr` is not: it is for the bits that no move changes.
    #[inline]
    pub fn converts_reference(&self, inst: Inst) -> bool {
        // Only the context knows a vector's lanes.
        let may_be_one = |ty: Type| ty == Type::REFERENCE || ty.is_vector();
        let source = || self.type_of(self.operands(inst)[0]);
        match self[inst].op {
            Op::Cast(CastOp::PtrToInt) => may_be_one(source()),
            Op::Cast(CastOp::IntToPtr) => may_be_one(self[inst].ty),
            Op::Cast(CastOp::AddrSpaceCast) => may_be_one(self[inst].ty) || may_be_one(source()),
            _ => false,
        }
    }

    fn is_safe_divisor(&self, op: BinaryOp, division: Inst) -> bool {
        match self.as_i64(self.operands(division)[1]) {
            None | Some(0) => false,
            Some(-1) => matches!(op, BinaryOp::UDiv | BinaryOp::URem),
            Some(_) => true,
        }
    }

    fn is_volatile_transfer(&self, intrinsic: Intrinsic, inst: Inst) -> bool {
        use Intrinsic::*;
        matches!(intrinsic, Memcpy | MemcpyInline | Memmove | Memset | MemsetInline)
            && self.as_u64(self.operands(inst)[3]) != Some(0)
    }
}
