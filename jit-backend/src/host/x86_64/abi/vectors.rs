//! How LLVM passes a vector, which depends on the registers that the function was compiled for.

use jit_host_ir::{AttributeSet, Type, Types};

use super::Form;
use crate::parts::{LIMB_BITS, Simd};

impl Form {
    pub fn of(types: &Types, ty: Type, widest: Widest) -> Self {
        let Some((lane, lanes)) = types.lanes(ty) else { return Self::ByLane };
        let (bits, slots) = (lane.scalar_bits().unwrap_or(0), lanes.next_power_of_two());
        let filling_one = |stride: u32| {
            let register_bytes = slots * stride / 8;
            (16..=widest.bytes).contains(&register_bytes).then_some(Self::Packed { stride, register_bytes })
        };
        let is_half = lane.is_float() && bits == 16;
        let is_machine_lane = is_half || Simd::of(types, ty).is_some_and(|simd| !simd.is_mask);
        let packed = match (is_machine_lane, lanes == slots) {
            (true, _) if slots * bits <= 128 && (lanes == slots || is_half) => {
                Some(Self::Packed { stride: bits, register_bytes: 16 })
            }
            (true, true) => {
                Some(Self::Packed { stride: bits, register_bytes: widest.bytes.min(lanes * bits / 8) })
            }
            (true, false) => filling_one(bits),
            (false, true) if bits == 1 && lanes == 64 => {
                widest.has_byte_lanes.then_some(Self::Packed { stride: 8, register_bytes: widest.bytes })
            }
            // LLVM has a machine type for this one, and so never tries wider lanes.
            (false, true) if bits == 4 && lanes == 64 => None,
            (false, true) if lane.is_int() => {
                [8, 16, 32, 64].into_iter().filter(|&to| to >= bits).find_map(filling_one)
            }
            (false, _) => None,
        };
        let limbs = bits.div_ceil(LIMB_BITS);
        packed.unwrap_or(if limbs.is_power_of_two() { Self::ByLane } else { Self::Padded { limbs } })
    }
}

/// The widest vector registers that a function uses.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Widest {
    pub bytes: u32,
    /// AVX-512BW, without which 64 truth values do not share registers.
    has_byte_lanes: bool,
}

const PROCESSORS_WITHOUT_AVX: &str = "generic x86-64 x86-64-v2 nocona core2 penryn bonnell atom silvermont slm \
    goldmont goldmont-plus tremont nehalem corei7 westmere k8 opteron athlon64 athlon-fx k8-sse3 opteron-sse3 \
    athlon64-sse3 amdfam10 barcelona btver1";
const PROCESSORS_WITH_AVX512: &str = "x86-64-v4 knl knm skx skylake-avx512 cascadelake cooperlake cannonlake \
    icelake-client icelake-server rocketlake tigerlake sapphirerapids emeraldrapids graniterapids graniterapids-d \
    diamondrapids novalake znver4 znver5 znver6";

impl Widest {
    pub const SSE: Self = Self { bytes: 16, has_byte_lanes: false };

    /// What a function's attributes ask for, as far as this processor has it.
    pub fn of(attributes: &AttributeSet) -> Self {
        let text = |key| attributes.text_of(key).filter(|text| !text.is_empty());
        let processor = text("target-cpu").unwrap_or("generic");
        let is_among = |names: &str| names.split(' ').any(|name| name == processor);
        let (mut avx, mut avx512) = (!is_among(PROCESSORS_WITHOUT_AVX), is_among(PROCESSORS_WITH_AVX512));
        let mut has_byte_lanes = avx512 && !processor.starts_with("kn");
        // AVX-512VL, without which the extension has no instructions for narrower registers.
        let mut has_narrow_forms = has_byte_lanes;
        let mut prefers_narrow = prefers_narrow_registers(text("tune-cpu").unwrap_or(processor));
        for feature in text("target-features").unwrap_or_default().split(',') {
            let is = |prefixes: &[&str]| prefixes.iter().any(|prefix| feature.starts_with(prefix));
            avx |= is(&["+avx", "+fma", "+f16c", "+xop", "+vaes", "+vpclmulqdq"]);
            avx512 |= is(&["+avx512", "+avx10"]);
            has_byte_lanes |=
                is(&["+avx512bw", "+avx512vbmi", "+avx512bf16", "+avx512fp16", "+avx512bitalg", "+avx10"]);
            avx &= feature != "-avx";
            avx512 &= avx && !matches!(feature, "-avx2" | "-avx512f");
            has_byte_lanes &= avx512 && feature != "-avx512bw";
            has_narrow_forms |= is(&["+avx512vl", "+avx10"]);
            has_narrow_forms &= avx512 && feature != "-avx512vl";
            prefers_narrow |= is(&["+prefer-128-bit", "+prefer-256-bit"]);
            prefers_narrow &= feature != "-prefer-256-bit";
        }
        let has = [avx && is_x86_feature_detected!("avx"), avx512 && is_x86_feature_detected!("avx512f")];
        let bytes = 16 << has.into_iter().map(u32::from).sum::<u32>();
        // A function that neither prefers nor needs 512 bits does without them.
        let bits = |key| text(key).and_then(|text| text.parse::<u32>().ok());
        let preferred = bits("prefer-vector-width").filter(|&bits| bits != 0);
        let does_without = has_narrow_forms
            && preferred.map_or(prefers_narrow, |bits| bits < 512)
            && bits("min-legal-vector-width").is_some_and(|bits| bits <= 256);
        Self { bytes: if does_without { bytes.min(32) } else { bytes }, has_byte_lanes }
    }
}

/// Most of Intel's processors with AVX-512 slow down when they use its full width.
fn prefers_narrow_registers(processor: &str) -> bool {
    PROCESSORS_WITH_AVX512.split(' ').any(|name| name == processor)
        && !["kn", "znver", "novalake"].iter().any(|prefix| processor.starts_with(prefix))
}
