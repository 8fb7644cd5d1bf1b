//! The levels of the x86-64 instruction set, and what code may use at each.

use cranelift_codegen::isa;
use cranelift_codegen::settings::Configurable;
use jit_host_ir::{Attributes, FloatPredicate, VectorUnit};

/// Which of the processor's instructions code may use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cpu {
    /// `x86-64-v2`: SSE4.2, with vectors of 128 bits.
    X86_64V2,
    /// `x86-64-v3`: AVX2, FMA and BMI, with vectors of 256 bits.
    X86_64V3,
    /// `x86-64-v4`: AVX-512 F, BW, CD, DQ and VL, with vectors of 512 bits.
    X86_64V4,
    /// `native`: all that this processor has.
    #[default]
    Native,
}

/// What the code generators may use beyond the first x86-64's instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Features {
    /// The highest level that is there whole, from 1 to 4.
    pub level: u8,
    /// AVX-512's permutations of bytes and counts of bits, which no level includes.
    pub has_vbmi: bool,
}

impl Cpu {
    /// Every level, from the lowest, and then [`Self::Native`].
    pub const ALL: [Self; 4] = [Self::X86_64V2, Self::X86_64V3, Self::X86_64V4, Self::Native];

    /// The name that compilers know it by.
    pub fn name(self) -> &'static str {
        ["x86-64-v2", "x86-64-v3", "x86-64-v4", "native"][self as usize]
    }

    /// Can this processor run such code?
    pub fn is_available(self) -> bool {
        self.features().level <= Features::detect().level
    }

    /// The vector instructions at this level.
    pub fn vector_unit(self) -> VectorUnit {
        let features = self.features();
        // The first processors with AVX-512 slow their clock for it, and are those without VBMI.
        let is_throttled = self == Self::Native && !features.has_vbmi;
        VectorUnit {
            bits: (8 * features.vector_bytes()).min(if is_throttled { 256 } else { 512 }),
            masked_bits: [8, 32].into_iter().find(|&bits| features.can_mask(bits)),
            shifts_each_lane: features.has_avx2(),
            has_all_for_64_bits: features.has_avx512(),
            fuses: features.has_avx2().then_some(allows_fusing),
        }
    }

    pub(crate) fn features(self) -> Features {
        match self {
            Self::Native => Features::detect(),
            level => Features { level: level as u8 + 2, has_vbmi: false },
        }
    }

    /// Cranelift's back end for this level, still without the settings that all processors share.
    pub(crate) fn isa_builder(self) -> Result<isa::Builder, String> {
        let mut isa = cranelift_native::builder_with_options(self == Self::Native)?;
        // Cranelift's presets for the levels leave AVX out.
        let presets =
            [("x86-64-v2", 2), ("x86-64-v3", 3), ("has_avx", 3), ("x86-64-v4", 4), ("has_avx512f", 4)];
        for (preset, _) in presets.into_iter().filter(|&(_, level)| level <= self.features().level) {
            isa.enable(preset).map_err(|error| error.to_string())?;
        }
        Ok(isa)
    }
}

/// May `llvm.fmuladd` round once in a function with these attributes? As under LLVM, it does not in one that was
/// compiled for a processor without FMA.
fn allows_fusing(attributes: &Attributes) -> bool {
    let text = |key| attributes.function().text_of(key);
    match (text("target-features"), text("target-cpu")) {
        (Some(features), _) if features.split(',').any(|feature| feature == "+fma") => true,
        (None, cpu) => !matches!(cpu, Some("x86-64" | "x86-64-v2")),
        (Some(_), _) => false,
    }
}

impl Features {
    fn detect() -> Self {
        macro_rules! has {
            ($($feature:tt),*) => { $(is_x86_feature_detected!($feature))&&* };
        }
        let levels = [
            has!("ssse3", "sse4.1", "sse4.2", "popcnt", "cmpxchg16b"),
            has!("avx2", "fma", "bmi1", "bmi2", "lzcnt"),
            has!("avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"),
        ];
        let level = 1 + levels.into_iter().take_while(|&is_whole| is_whole).count() as u8;
        Self { level, has_vbmi: level == 4 && has!("avx512vbmi", "avx512vpopcntdq", "avx512bitalg") }
    }

    pub fn has_avx2(self) -> bool {
        self.level >= 3
    }

    /// Has the emitter registers that are wider than Cranelift's? Otherwise it works lane by lane.
    pub fn has_wide_vectors(self) -> bool {
        self.has_avx2()
    }

    /// Must a vector be aligned if an instruction takes it from memory? So it is with SSE.
    pub fn needs_aligned_operands(self) -> bool {
        !self.has_avx2()
    }

    /// Can Cranelift compare lanes so?
    pub fn compares_lanes(self, predicate: FloatPredicate) -> bool {
        use FloatPredicate::*;
        !matches!(predicate, False | True | One | Ueq)
    }

    pub fn has_avx512(self) -> bool {
        self.level >= 4
    }

    /// Does `llvm.fmuladd` round once in a function with these attributes?
    pub fn fuses(self, attributes: &Attributes) -> bool {
        self.has_avx2() && allows_fusing(attributes)
    }

    /// The size of a vector register.
    pub fn vector_bytes(self) -> u32 {
        4 << self.level.max(2)
    }

    /// Does one instruction load or store lanes of this width under a mask?
    pub fn can_mask(self, lane_bits: u32) -> bool {
        self.has_avx512() || self.has_avx2() && lane_bits >= 32
    }
}
