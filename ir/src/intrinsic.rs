//! The intrinsics that passes and the back end understand.
//!
//! They are opcodes, not symbols: a pass can add one without touching the module, and the printer
//! derives each name and declaration from the types in use. Any other `llvm.*` function stays an
//! ordinary declaration.

use crate::Effects;

/// A type that is part of an intrinsic's name, as `i32` is in `llvm.ctpop.i32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overload {
    /// The result type.
    Result,
    /// The type of the argument at this position.
    Arg(u8),
}

macro_rules! intrinsics {
    ($($effects:ident $overloads:tt { $($variant:ident($arity:literal) = $name:literal,)* })*) => {
        crate::keywords! {
            /// An intrinsic function, with the operands that LLVM 22 gives it.
            pub enum Intrinsic { $($($variant = $name,)*)* }
        }

        impl Intrinsic {
            /// The types that follow [`Self::keyword`] in the full name.
            pub fn overloads(self) -> &'static [Overload] {
                use Overload::*;
                match self { $($(Self::$variant)|* => &$overloads,)* }
            }

            /// The number of arguments.
            pub fn arity(self) -> usize {
                match self { $($(Self::$variant => $arity,)*)* }
            }

            /// What a call may do. A volatile flag among the arguments adds to this.
            pub fn effects(self) -> Effects {
                match self { $($(Self::$variant)|* => Effects::$effects,)* }
            }
        }
    };
}

intrinsics! {
    COPY [Arg(0), Arg(1), Arg(2)] {
        Memcpy(4) = "llvm.memcpy", MemcpyInline(4) = "llvm.memcpy.inline", Memmove(4) = "llvm.memmove",
    }
    WRITES [Arg(0), Arg(2)] { Memset(4) = "llvm.memset", MemsetInline(4) = "llvm.memset.inline", }
    WRITES [Arg(0)] { LifetimeStart(1) = "llvm.lifetime.start", LifetimeEnd(1) = "llvm.lifetime.end", }

    PURE [Arg(0)] {
        Abs(2) = "llvm.abs", SMax(2) = "llvm.smax", SMin(2) = "llvm.smin",
        UMax(2) = "llvm.umax", UMin(2) = "llvm.umin",
        Bswap(1) = "llvm.bswap", BitReverse(1) = "llvm.bitreverse",
        Ctpop(1) = "llvm.ctpop", Ctlz(2) = "llvm.ctlz", Cttz(2) = "llvm.cttz",
        Fshl(3) = "llvm.fshl", Fshr(3) = "llvm.fshr",
        SAddOverflow(2) = "llvm.sadd.with.overflow", UAddOverflow(2) = "llvm.uadd.with.overflow",
        SSubOverflow(2) = "llvm.ssub.with.overflow", USubOverflow(2) = "llvm.usub.with.overflow",
        SMulOverflow(2) = "llvm.smul.with.overflow", UMulOverflow(2) = "llvm.umul.with.overflow",
        SAddSat(2) = "llvm.sadd.sat", UAddSat(2) = "llvm.uadd.sat",
        SSubSat(2) = "llvm.ssub.sat", USubSat(2) = "llvm.usub.sat",
        SShlSat(2) = "llvm.sshl.sat", UShlSat(2) = "llvm.ushl.sat",

        Sqrt(1) = "llvm.sqrt", Fabs(1) = "llvm.fabs", CopySign(2) = "llvm.copysign",
        Fma(3) = "llvm.fma", FMulAdd(3) = "llvm.fmuladd", Canonicalize(1) = "llvm.canonicalize",
        Floor(1) = "llvm.floor", Ceil(1) = "llvm.ceil", Trunc(1) = "llvm.trunc", Rint(1) = "llvm.rint",
        NearbyInt(1) = "llvm.nearbyint", Round(1) = "llvm.round", RoundEven(1) = "llvm.roundeven",
        MinNum(2) = "llvm.minnum", MaxNum(2) = "llvm.maxnum",
        Minimum(2) = "llvm.minimum", Maximum(2) = "llvm.maximum",
        MinimumNum(2) = "llvm.minimumnum", MaximumNum(2) = "llvm.maximumnum",
        Sin(1) = "llvm.sin", Cos(1) = "llvm.cos", Tan(1) = "llvm.tan",
        Asin(1) = "llvm.asin", Acos(1) = "llvm.acos", Atan(1) = "llvm.atan", Atan2(2) = "llvm.atan2",
        Sinh(1) = "llvm.sinh", Cosh(1) = "llvm.cosh", Tanh(1) = "llvm.tanh",
        Exp(1) = "llvm.exp", Exp2(1) = "llvm.exp2", Exp10(1) = "llvm.exp10", Pow(2) = "llvm.pow",
        Log(1) = "llvm.log", Log2(1) = "llvm.log2", Log10(1) = "llvm.log10",
        Modf(1) = "llvm.modf", SinCos(1) = "llvm.sincos", IsFpClass(2) = "llvm.is.fpclass",

        ReduceAdd(1) = "llvm.vector.reduce.add", ReduceMul(1) = "llvm.vector.reduce.mul",
        ReduceAnd(1) = "llvm.vector.reduce.and", ReduceOr(1) = "llvm.vector.reduce.or",
        ReduceXor(1) = "llvm.vector.reduce.xor",
        ReduceSMax(1) = "llvm.vector.reduce.smax", ReduceSMin(1) = "llvm.vector.reduce.smin",
        ReduceUMax(1) = "llvm.vector.reduce.umax", ReduceUMin(1) = "llvm.vector.reduce.umin",
        ReduceFMax(1) = "llvm.vector.reduce.fmax", ReduceFMin(1) = "llvm.vector.reduce.fmin",
        ReduceFMaximum(1) = "llvm.vector.reduce.fmaximum", ReduceFMinimum(1) = "llvm.vector.reduce.fminimum",

        Expect(2) = "llvm.expect", ExpectWithProbability(3) = "llvm.expect.with.probability",
        IsConstant(1) = "llvm.is.constant", ThreadLocalAddress(1) = "llvm.threadlocal.address",
        EhTypeIdFor(1) = "llvm.eh.typeid.for",
        LaunderInvariantGroup(1) = "llvm.launder.invariant.group",
        StripInvariantGroup(1) = "llvm.strip.invariant.group",
    }
    PURE [Arg(1)] { ReduceFAdd(2) = "llvm.vector.reduce.fadd", ReduceFMul(2) = "llvm.vector.reduce.fmul", }
    PURE [Arg(0), Arg(1)] { Powi(2) = "llvm.powi", Ldexp(2) = "llvm.ldexp", PtrMask(2) = "llvm.ptrmask", }
    PURE [Result, Arg(0)] {
        SCmp(2) = "llvm.scmp", UCmp(2) = "llvm.ucmp",
        FpToSiSat(1) = "llvm.fptosi.sat", FpToUiSat(1) = "llvm.fptoui.sat",
        Lround(1) = "llvm.lround", Llround(1) = "llvm.llround", Lrint(1) = "llvm.lrint", Llrint(1) = "llvm.llrint",
        ObjectSize(4) = "llvm.objectsize",
    }
    // Its name ends in both fields of its result, which is how a struct `Result` is spelled.
    PURE [Result] { Frexp(1) = "llvm.frexp", }

    READS [Arg(1)] { LoadRelative(2) = "llvm.load.relative", }
    READS [Result, Arg(0)] { MaskedLoad(3) = "llvm.masked.load", MaskedGather(3) = "llvm.masked.gather", }
    READS [Result] { MaskedExpandLoad(3) = "llvm.masked.expandload", }
    WRITES [Arg(0), Arg(1)] { MaskedStore(3) = "llvm.masked.store", MaskedScatter(3) = "llvm.masked.scatter", }
    WRITES [Arg(0)] { MaskedCompressStore(3) = "llvm.masked.compressstore", }

    ANYTHING [Arg(0)] {
        VaStart(1) = "llvm.va_start", VaEnd(1) = "llvm.va_end", VaCopy(2) = "llvm.va_copy",
        StackRestore(1) = "llvm.stackrestore",
    }
    ANYTHING [Result] { StackSave(0) = "llvm.stacksave", }
    ANYTHING [] { Trap(0) = "llvm.trap", DebugTrap(0) = "llvm.debugtrap", UbsanTrap(1) = "llvm.ubsantrap", }
    ANYTHING [] { SjLjSetJmp(1) = "llvm.eh.sjlj.setjmp", SjLjLongJmp(1) = "llvm.eh.sjlj.longjmp", }
    PINNED [Result] { FrameAddress(1) = "llvm.frameaddress", }
    PINNED [] { ReturnAddress(1) = "llvm.returnaddress", }

    KEPT [] {
        Assume(1) = "llvm.assume", SideEffect(0) = "llvm.sideeffect", DoNothing(0) = "llvm.donothing",
        NoAliasScopeDecl(1) = "llvm.experimental.noalias.scope.decl",
    }
    KEPT [Arg(0)] { Prefetch(4) = "llvm.prefetch", }
    KEPT [Arg(1)] { InvariantStart(2) = "llvm.invariant.start", }
    KEPT [Arg(2)] { InvariantEnd(3) = "llvm.invariant.end", }

    // `i1 (ptr @function, i64 version)`: is that version still the function's definition? It guards an
    // inlined body, so it is never hoisted or merged, yet it touches no memory that the program can see.
    PINNED [] { IsCurrent(2) = "jit_host.is_current", }
    // `ptr ()`: the runtime's routine for a failed `llvm.experimental.guard`. It stays on its cold path.
    PINNED [] { Deoptimizer(0) = "jit_host.deoptimizer", }
}

impl Intrinsic {
    /// The intrinsic that a function of this full name is, such as `llvm.ctpop.i32`.
    pub fn named(name: &str) -> Option<Self> {
        let mut stem = name;
        loop {
            if let Some(intrinsic) = Self::from_keyword(stem) {
                return Some(intrinsic);
            }
            let (shorter, suffix) = stem.rsplit_once('.')?;
            // Only type suffixes may go: `llvm.memcpy.element.unordered.atomic` is not `llvm.memcpy`.
            if !suffix.contains(|letter: char| letter.is_ascii_digit()) {
                return None;
            }
            stem = shorter;
        }
    }
}
