//! Opcodes and their immediates. Instructions and constant expressions share them.

use crate::{Intrinsic, Type, keywords};

/// What an instruction does. Each variant's comment gives its operands, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// `left, right`
    Binary(BinaryOp),
    /// `value`
    FNeg,
    /// `value`
    Cast(CastOp),
    /// `left, right`
    ICmp(IntPredicate),
    /// `left, right`
    FCmp(FloatPredicate),
    /// `condition, if_true, if_false`
    Select,
    /// `value`
    Freeze,
    /// `(value, predecessor)*`. As in LLVM, there is one pair for each edge.
    Phi,

    /// `count`. Reserves that many objects of the type.
    Alloca(Type, Align),
    /// `address`
    Load(Access),
    /// `value, address`
    Store(Access),
    /// `base, index*`. The type is the source element type.
    Gep(Type),
    /// No operands.
    Fence(Ordering),
    /// `address, expected, replacement`. The second ordering applies on failure.
    CmpXchg(Access, Ordering),
    /// `address, value`
    AtomicRmw(RmwOp, Access),

    /// `aggregate, index+`. The indices are `i32` constants.
    ExtractValue,
    /// `aggregate, value, index+`. The indices are `i32` constants.
    InsertValue,
    /// `vector, index`
    ExtractElement,
    /// `vector, value, index`
    InsertElement,
    /// `first, second, mask`. The mask is a constant.
    ShuffleVector,

    /// `callee, argument*, bundle input*`. The type is the function type.
    Call(Type),
    /// `argument*, bundle input*`. Intrinsics that have no [`Intrinsic`] are calls to declarations.
    Intrinsic(Intrinsic),
    /// `list`
    VaArg,
    /// `clause*`. Each is a constant: a `filter` if it is an array, and otherwise a `catch`.
    LandingPad,
    /// The record's arguments as they are printed, with metadata as constants. Where the number is not
    /// `None`, that many leading operands stand in a `!DIArgList`.
    DebugRecord(RecordKind, Option<u16>),

    /// `value?`
    Ret,
    /// `target`
    Jump,
    /// `condition, if_true, if_false`
    Branch,
    /// `value, default, (case, target)*`
    Switch,
    /// `address, target*`
    IndirectBr,
    /// `callee, argument*, bundle input*, normal, unwind`. The type is the function type.
    Invoke(Type),
    /// `callee, argument*, bundle input*, default, indirect*`. The type is the function type.
    CallBr(Type),
    /// `exception`
    Resume,
    /// No operands.
    Unreachable,
}

impl Op {
    /// Does it end a block?
    #[inline]
    pub fn is_terminator(self) -> bool {
        matches!(
            self,
            Self::Ret
                | Self::Jump
                | Self::Branch
                | Self::Switch
                | Self::IndirectBr
                | Self::Invoke(_)
                | Self::CallBr(_)
                | Self::Resume
                | Self::Unreachable
        )
    }

    /// The function type, if the first operand is a callee.
    #[inline]
    pub fn callee_type(self) -> Option<Type> {
        match self {
            Self::Call(ty) | Self::Invoke(ty) | Self::CallBr(ty) => Some(ty),
            _ => None,
        }
    }

    /// The type inside the opcode. With the result type, the operands and the details, it is all that
    /// an instruction refers to. The match is exhaustive so that a new opcode cannot be forgotten.
    #[inline]
    pub(crate) fn type_mut(&mut self) -> Option<&mut Type> {
        use Op::*;
        match self {
            Alloca(ty, _) | Gep(ty) | Call(ty) | Invoke(ty) | CallBr(ty) => Some(ty),
            Binary(_) | FNeg | Cast(_) | ICmp(_) | FCmp(_) | Select | Freeze | Phi | Load(_) | Store(_) => {
                None
            }
            Fence(_) | CmpXchg(..) | AtomicRmw(..) | ExtractValue | InsertValue | ExtractElement => None,
            InsertElement | ShuffleVector | Intrinsic(_) | VaArg | LandingPad | DebugRecord(..) => None,
            Ret | Jump | Branch | Switch | IndirectBr | Resume | Unreachable => None,
        }
    }

    /// The spelling in IR text.
    pub fn keyword(self) -> &'static str {
        match self {
            Self::Binary(op) => op.keyword(),
            Self::FNeg => "fneg",
            Self::Cast(op) => op.keyword(),
            Self::ICmp(_) => "icmp",
            Self::FCmp(_) => "fcmp",
            Self::Select => "select",
            Self::Freeze => "freeze",
            Self::Phi => "phi",
            Self::Alloca(..) => "alloca",
            Self::Load(_) => "load",
            Self::Store(_) => "store",
            Self::Gep(_) => "getelementptr",
            Self::Fence(_) => "fence",
            Self::CmpXchg(..) => "cmpxchg",
            Self::AtomicRmw(..) => "atomicrmw",
            Self::ExtractValue => "extractvalue",
            Self::InsertValue => "insertvalue",
            Self::ExtractElement => "extractelement",
            Self::InsertElement => "insertelement",
            Self::ShuffleVector => "shufflevector",
            Self::Call(_) | Self::Intrinsic(_) => "call",
            Self::VaArg => "va_arg",
            Self::LandingPad => "landingpad",
            Self::DebugRecord(kind, _) => kind.keyword(),
            Self::Ret => "ret",
            Self::Jump | Self::Branch => "br",
            Self::Switch => "switch",
            Self::IndirectBr => "indirectbr",
            Self::Invoke(_) => "invoke",
            Self::CallBr(_) => "callbr",
            Self::Resume => "resume",
            Self::Unreachable => "unreachable",
        }
    }
}

bitflags::bitflags! {
    /// The keywords that qualify an instruction.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Flags: u32 {
        /// `nuw`
        const NUW = 1 << 0;
        /// `nsw`, and `nusw` on `getelementptr`.
        const NSW = 1 << 1;
        /// `exact`
        const EXACT = 1 << 2;
        /// `disjoint`
        const DISJOINT = 1 << 3;
        /// `nneg`
        const NNEG = 1 << 4;
        /// `samesign`
        const SAMESIGN = 1 << 5;
        /// `inbounds`. It implies `nusw`, which is then not set.
        const INBOUNDS = 1 << 6;
        /// `reassoc`
        const REASSOC = 1 << 7;
        /// `nnan`
        const NNAN = 1 << 8;
        /// `ninf`
        const NINF = 1 << 9;
        /// `nsz`
        const NSZ = 1 << 10;
        /// `arcp`
        const ARCP = 1 << 11;
        /// `contract`
        const CONTRACT = 1 << 12;
        /// `afn`
        const AFN = 1 << 13;
        /// `tail`
        const TAIL = 1 << 14;
        /// `musttail`
        const MUSTTAIL = 1 << 15;
        /// `notail`
        const NOTAIL = 1 << 16;
        /// `weak`, on `cmpxchg`.
        const WEAK = 1 << 17;
        /// `cleanup`, on `landingpad`.
        const CLEANUP = 1 << 18;
        /// `swifterror`, on `alloca`.
        const SWIFTERROR = 1 << 19;

        /// `fast`: every fast-math flag.
        const FAST = 0x7f << 7;
        /// The promises that an optimizer may rely on, and may always drop.
        const PROMISES = (1 << 14) - 1;
    }
}

/// An alignment: a power of two, up to 2^32.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Align(u8);

impl Align {
    /// No alignment at all.
    pub const ONE: Self = Self(0);
    /// The alignment of a host pointer.
    pub const EIGHT: Self = Self(3);
    /// The alignment of the stack and of the widest scalars.
    pub const SIXTEEN: Self = Self(4);
    /// The largest alignment, as in LLVM.
    pub const MAX: Self = Self(32);

    /// The alignment of this many bytes, if there is one.
    #[inline]
    pub fn new(bytes: u64) -> Option<Self> {
        (bytes.is_power_of_two() && bytes <= Self::MAX.bytes()).then(|| Self(bytes.trailing_zeros() as u8))
    }

    /// The alignment in bytes.
    #[inline]
    pub const fn bytes(self) -> u64 {
        1 << self.0
    }

    /// The next aligned offset at or after `offset`.
    #[inline]
    pub const fn round_up(self, offset: u64) -> u64 {
        (offset + (self.bytes() - 1)) & !(self.bytes() - 1)
    }

    /// What is left of the alignment `offset` bytes further on.
    pub fn at_offset(self, offset: u64) -> Self {
        Self(self.0.min(offset.trailing_zeros() as u8))
    }
}

/// How memory is accessed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    /// The alignment that the address is known to have.
    pub align: Align,
    /// `None` unless the access is atomic.
    pub ordering: Option<Ordering>,
    /// Whether the access itself is observable.
    pub volatile: bool,
}

impl Access {
    /// An access that is neither atomic nor volatile.
    pub const fn plain(align: Align) -> Self {
        Self { align, ordering: None, volatile: false }
    }

    /// Is it neither atomic nor volatile?
    #[inline]
    pub fn is_plain(self) -> bool {
        self.ordering.is_none() && !self.volatile
    }
}

keywords! {
    /// An operation on two values of one type.
    pub enum BinaryOp {
        Add = "add", Sub = "sub", Mul = "mul", UDiv = "udiv", SDiv = "sdiv", URem = "urem", SRem = "srem",
        Shl = "shl", LShr = "lshr", AShr = "ashr", And = "and", Or = "or", Xor = "xor",
        FAdd = "fadd", FSub = "fsub", FMul = "fmul", FDiv = "fdiv", FRem = "frem",
    }
}

impl BinaryOp {
    /// Does it take floating-point operands?
    pub fn is_float(self) -> bool {
        matches!(self, Self::FAdd | Self::FSub | Self::FMul | Self::FDiv | Self::FRem)
    }

    /// Is it an integer division or remainder, which faults on some operands?
    pub fn is_division(self) -> bool {
        matches!(self, Self::UDiv | Self::SDiv | Self::URem | Self::SRem)
    }

    /// May its operands be swapped?
    pub fn is_commutative(self) -> bool {
        matches!(self, Self::Add | Self::Mul | Self::And | Self::Or | Self::Xor | Self::FAdd | Self::FMul)
    }
}

keywords! {
    /// A conversion to another type.
    pub enum CastOp {
        Trunc = "trunc", ZExt = "zext", SExt = "sext", FpTrunc = "fptrunc", FpExt = "fpext",
        FpToUi = "fptoui", FpToSi = "fptosi", UiToFp = "uitofp", SiToFp = "sitofp",
        PtrToInt = "ptrtoint", PtrToAddr = "ptrtoaddr", IntToPtr = "inttoptr",
        Bitcast = "bitcast", AddrSpaceCast = "addrspacecast",
    }
}

keywords! {
    /// A comparison of integers or pointers.
    pub enum IntPredicate {
        Eq = "eq", Ne = "ne",
        Ugt = "ugt", Uge = "uge", Ult = "ult", Ule = "ule",
        Sgt = "sgt", Sge = "sge", Slt = "slt", Sle = "sle",
    }
}

impl IntPredicate {
    /// The predicate that holds exactly when this one does not.
    pub fn inverse(self) -> Self {
        use IntPredicate::*;
        [Ne, Eq, Ule, Ult, Uge, Ugt, Sle, Slt, Sge, Sgt][self as usize]
    }

    /// The predicate that gives the same answer with the operands swapped.
    pub fn swapped(self) -> Self {
        use IntPredicate::*;
        [Eq, Ne, Ult, Ule, Ugt, Uge, Slt, Sle, Sgt, Sge][self as usize]
    }

    /// Does it read its operands as signed?
    pub fn is_signed(self) -> bool {
        self >= Self::Sgt
    }

    /// Does it hold for operands that compare like this, in its own signedness?
    pub fn holds(self, order: std::cmp::Ordering) -> bool {
        match self {
            Self::Eq => order.is_eq(),
            Self::Ne => order.is_ne(),
            Self::Ugt | Self::Sgt => order.is_gt(),
            Self::Uge | Self::Sge => order.is_ge(),
            Self::Ult | Self::Slt => order.is_lt(),
            Self::Ule | Self::Sle => order.is_le(),
        }
    }
}

keywords! {
    /// A comparison of floating-point values. From the lowest, the bits of a variant's position say
    /// whether it holds for equal, greater, less and unordered operands.
    pub enum FloatPredicate {
        False = "false", Oeq = "oeq", Ogt = "ogt", Oge = "oge", Olt = "olt", Ole = "ole", One = "one", Ord = "ord",
        Uno = "uno", Ueq = "ueq", Ugt = "ugt", Uge = "uge", Ult = "ult", Ule = "ule", Une = "une", True = "true",
    }
}

impl FloatPredicate {
    /// The predicate that holds exactly when this one does not.
    pub fn inverse(self) -> Self {
        Self::ALL[self as usize ^ 0b1111]
    }

    /// The predicate that gives the same answer with the operands swapped.
    pub fn swapped(self) -> Self {
        let bits = self as usize;
        Self::ALL[bits & 0b1001 | (bits & 0b0010) << 1 | (bits & 0b0100) >> 1]
    }

    /// Does it hold for operands that compare like this? `None` is unordered.
    pub fn holds(self, order: Option<std::cmp::Ordering>) -> bool {
        use std::cmp::Ordering::*;
        let bit = match order {
            Some(Equal) => 0b0001,
            Some(Greater) => 0b0010,
            Some(Less) => 0b0100,
            None => 0b1000,
        };
        self as u8 & bit != 0
    }
}

keywords! {
    /// The ordering of an atomic operation.
    pub enum Ordering {
        Unordered = "unordered", Monotonic = "monotonic", Acquire = "acquire", Release = "release",
        AcqRel = "acq_rel", SeqCst = "seq_cst",
    }
}

keywords! {
    /// What `atomicrmw` does to the value in memory.
    pub enum RmwOp {
        Xchg = "xchg", Add = "add", Sub = "sub", And = "and", Nand = "nand", Or = "or", Xor = "xor",
        Max = "max", Min = "min", UMax = "umax", UMin = "umin",
        FAdd = "fadd", FSub = "fsub", FMax = "fmax", FMin = "fmin",
        UIncWrap = "uinc_wrap", UDecWrap = "udec_wrap", USubCond = "usub_cond", USubSat = "usub_sat",
        FMaximum = "fmaximum", FMinimum = "fminimum",
    }
}

keywords! {
    /// The kind of a debug record.
    pub enum RecordKind {
        Value = "dbg_value", Declare = "dbg_declare", Assign = "dbg_assign", Label = "dbg_label",
        DeclareValue = "dbg_declare_value",
    }
}
