//! The levels of the AArch64 instruction set, and what code may use at each.

use cranelift_codegen::isa;
use jit_host_ir::{Attributes, FloatPredicate, VectorUnit};

/// Which of the processor's instructions code may use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cpu {
    /// `armv8-a`: NEON, with vectors of 128 bits, and atomic operations as loops.
    Armv8A,
    /// `native`: all that this processor has. Its vectors are still NEON's.
    #[default]
    Native,
}

/// What legalization may rely on, which is the same at every level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Features;

impl Cpu {
    /// Every level, from the lowest, and then [`Self::Native`].
    pub const ALL: [Self; 2] = [Self::Armv8A, Self::Native];

    /// The name that compilers know it by.
    pub fn name(self) -> &'static str {
        ["armv8-a", "native"][self as usize]
    }

    /// Can this processor run such code?
    pub fn is_available(self) -> bool {
        true
    }

    /// The vector instructions at this level.
    pub fn vector_unit(self) -> VectorUnit {
        VectorUnit { fuses: Some(|_| true), ..VectorUnit::default() }
    }

    pub(crate) fn features(self) -> Features {
        Features
    }

    /// Cranelift's back end for this level, still without the settings that all processors share.
    pub(crate) fn isa_builder(self) -> Result<isa::Builder, String> {
        Ok(cranelift_native::builder_with_options(self == Self::Native)?)
    }
}

impl Features {
    /// Is there an emitter with registers that are wider than Cranelift's?
    pub fn has_wide_vectors(self) -> bool {
        false
    }

    /// Must a vector be aligned if an instruction takes it from memory?
    pub fn needs_aligned_operands(self) -> bool {
        false
    }

    /// Can Cranelift compare lanes so?
    pub fn compares_lanes(self, predicate: FloatPredicate) -> bool {
        use FloatPredicate::*;
        matches!(predicate, Oeq | Une | Olt | Ole | Ogt | Oge | Ord | Uno)
    }

    /// Does `llvm.fmuladd` round once in a function with these attributes?
    pub fn fuses(self, _attributes: &Attributes) -> bool {
        true
    }

    /// Does one instruction load or store lanes of this width under a mask?
    pub fn can_mask(self, _lane_bits: u32) -> bool {
        false
    }
}
