//! `llvm.x86.*`. Front ends spell most of SSE in plain vector IR. Each intrinsic that is left, and that
//! has no immediate operand, is a call to a function that runs the one instruction.

use std::arch::x86_64::*;

/// Defines `routine` from rows of: the LLVM name, the parameters, the result and the expression.
macro_rules! routines {
    ($($feature:tt { $($name:literal($($param:ident: $ty:ty),*) $(-> $result:ty)? = $body:expr;)* })*) => {
        /// The function for the intrinsic with this name after `llvm.x86.`, if this processor has it.
        pub(crate) fn routine(name: &str) -> Option<*const ()> {
            match name {
                $($($name if is_x86_feature_detected!($feature) => {
                    #[target_feature(enable = $feature)]
                    #[allow(improper_ctypes_definitions, unused_unsafe)]
                    // SAFETY: the processor has the instruction, and its effect is what the program asks for.
                    extern "C" fn run($($param: $ty),*) $(-> $result)? { unsafe { $body } }
                    Some(run as _)
                })*)*
                _ => None,
            }
        }
    };
}

type I = __m128i;
type S = __m128;
type D = __m128d;

routines! {
    "sse2" {
        "sse2.pause"() = _mm_pause();
        "sse2.lfence"() = _mm_lfence();
        "sse2.mfence"() = _mm_mfence();
        "sse.sfence"() = _mm_sfence();
        "sse2.clflush"(address: *const u8) = _mm_clflush(address);
        "rdtsc"() -> u64 = _rdtsc();
        "sse.stmxcsr"(to: *mut u32) = std::arch::asm!("stmxcsr [{}]", in(reg) to);
        "sse.ldmxcsr"(from: *const u32) = std::arch::asm!("ldmxcsr [{}]", in(reg) from);

        "sse.min.ps"(a: S, b: S) -> S = _mm_min_ps(a, b);
        "sse.max.ps"(a: S, b: S) -> S = _mm_max_ps(a, b);
        "sse.min.ss"(a: S, b: S) -> S = _mm_min_ss(a, b);
        "sse.max.ss"(a: S, b: S) -> S = _mm_max_ss(a, b);
        "sse2.min.pd"(a: D, b: D) -> D = _mm_min_pd(a, b);
        "sse2.max.pd"(a: D, b: D) -> D = _mm_max_pd(a, b);
        "sse2.min.sd"(a: D, b: D) -> D = _mm_min_sd(a, b);
        "sse2.max.sd"(a: D, b: D) -> D = _mm_max_sd(a, b);
        "sse.rcp.ps"(a: S) -> S = _mm_rcp_ps(a);
        "sse.rsqrt.ps"(a: S) -> S = _mm_rsqrt_ps(a);
        "sse.rsqrt.ss"(a: S) -> S = _mm_rsqrt_ss(a);
        "sse.cvtss2si"(a: S) -> i32 = _mm_cvtss_si32(a);
        "sse.cvttss2si"(a: S) -> i32 = _mm_cvttss_si32(a);
        "sse2.cvtsd2si"(a: D) -> i32 = _mm_cvtsd_si32(a);
        "sse2.cvttsd2si"(a: D) -> i32 = _mm_cvttsd_si32(a);
        "sse2.cvtsd2si64"(a: D) -> i64 = _mm_cvtsd_si64(a);
        "sse2.cvttsd2si64"(a: D) -> i64 = _mm_cvttsd_si64(a);
        "sse2.cvtps2dq"(a: S) -> I = _mm_cvtps_epi32(a);
        "sse2.cvttps2dq"(a: S) -> I = _mm_cvttps_epi32(a);
        "sse2.cvtpd2dq"(a: D) -> I = _mm_cvtpd_epi32(a);
        "sse2.cvttpd2dq"(a: D) -> I = _mm_cvttpd_epi32(a);
        "sse2.cvtpd2ps"(a: D) -> S = _mm_cvtpd_ps(a);

        "sse2.psad.bw"(a: I, b: I) -> I = _mm_sad_epu8(a, b);
        "sse2.pmadd.wd"(a: I, b: I) -> I = _mm_madd_epi16(a, b);
        "sse2.pmulh.w"(a: I, b: I) -> I = _mm_mulhi_epi16(a, b);
        "sse2.pmulhu.w"(a: I, b: I) -> I = _mm_mulhi_epu16(a, b);
        "sse2.pavg.b"(a: I, b: I) -> I = _mm_avg_epu8(a, b);
        "sse2.pavg.w"(a: I, b: I) -> I = _mm_avg_epu16(a, b);
        "sse2.packsswb.128"(a: I, b: I) -> I = _mm_packs_epi16(a, b);
        "sse2.packssdw.128"(a: I, b: I) -> I = _mm_packs_epi32(a, b);
        "sse2.packuswb.128"(a: I, b: I) -> I = _mm_packus_epi16(a, b);

        "sse2.psll.w"(a: I, by: I) -> I = _mm_sll_epi16(a, by);
        "sse2.psll.d"(a: I, by: I) -> I = _mm_sll_epi32(a, by);
        "sse2.psll.q"(a: I, by: I) -> I = _mm_sll_epi64(a, by);
        "sse2.psrl.w"(a: I, by: I) -> I = _mm_srl_epi16(a, by);
        "sse2.psrl.d"(a: I, by: I) -> I = _mm_srl_epi32(a, by);
        "sse2.psrl.q"(a: I, by: I) -> I = _mm_srl_epi64(a, by);
        "sse2.psra.w"(a: I, by: I) -> I = _mm_sra_epi16(a, by);
        "sse2.psra.d"(a: I, by: I) -> I = _mm_sra_epi32(a, by);
    }
    "ssse3" {
        "ssse3.pshuf.b.128"(a: I, b: I) -> I = _mm_shuffle_epi8(a, b);
        "ssse3.pmadd.ub.sw.128"(a: I, b: I) -> I = _mm_maddubs_epi16(a, b);
        "ssse3.pmul.hr.sw.128"(a: I, b: I) -> I = _mm_mulhrs_epi16(a, b);
        "ssse3.phadd.w.128"(a: I, b: I) -> I = _mm_hadd_epi16(a, b);
        "ssse3.phadd.d.128"(a: I, b: I) -> I = _mm_hadd_epi32(a, b);
        "sse3.hadd.ps"(a: S, b: S) -> S = _mm_hadd_ps(a, b);
        "sse3.hadd.pd"(a: D, b: D) -> D = _mm_hadd_pd(a, b);
    }
    "sse4.2" {
        "sse41.ptestz"(a: I, b: I) -> i32 = _mm_testz_si128(a, b);
        "sse41.ptestc"(a: I, b: I) -> i32 = _mm_testc_si128(a, b);
        "sse41.packusdw"(a: I, b: I) -> I = _mm_packus_epi32(a, b);
        "sse41.pblendvb"(a: I, b: I, mask: I) -> I = _mm_blendv_epi8(a, b, mask);
        "sse42.crc32.32.8"(sum: u32, more: u8) -> u32 = _mm_crc32_u8(sum, more);
        "sse42.crc32.32.16"(sum: u32, more: u16) -> u32 = _mm_crc32_u16(sum, more);
        "sse42.crc32.32.32"(sum: u32, more: u32) -> u32 = _mm_crc32_u32(sum, more);
        "sse42.crc32.64.64"(sum: u64, more: u64) -> u64 = _mm_crc32_u64(sum, more);
    }
    "aes" {
        "aesni.aesenc"(a: I, key: I) -> I = _mm_aesenc_si128(a, key);
        "aesni.aesenclast"(a: I, key: I) -> I = _mm_aesenclast_si128(a, key);
        "aesni.aesdec"(a: I, key: I) -> I = _mm_aesdec_si128(a, key);
        "aesni.aesdeclast"(a: I, key: I) -> I = _mm_aesdeclast_si128(a, key);
    }
    "bmi2" {
        "bmi.pdep.32"(a: u32, mask: u32) -> u32 = _pdep_u32(a, mask);
        "bmi.pdep.64"(a: u64, mask: u64) -> u64 = _pdep_u64(a, mask);
        "bmi.pext.32"(a: u32, mask: u32) -> u32 = _pext_u32(a, mask);
        "bmi.pext.64"(a: u64, mask: u64) -> u64 = _pext_u64(a, mask);
    }
    "xsave" {
        "xgetbv"(register: u32) -> u64 = _xgetbv(register);
    }
}

/// An intrinsic that is better spelled out in plain IR.
pub(crate) enum Expansion {
    /// Shifts each lane by a scalar, which may be too large.
    Shift(jit_host_ir::BinaryOp),
    /// Adds or subtracts two integers and a carry, and gives the carry and the result.
    WithCarry(jit_host_ir::BinaryOp),
    /// Gathers the highest bit of each lane.
    SignBits,
}

/// How to spell out the intrinsic with this name after `llvm.x86.`.
pub(crate) fn expansion(name: &str) -> Option<Expansion> {
    use jit_host_ir::BinaryOp::*;
    Some(match name.rsplit_once('.')?.0 {
        "sse2.pslli" | "avx2.pslli" => Expansion::Shift(Shl),
        "sse2.psrli" | "avx2.psrli" => Expansion::Shift(LShr),
        "sse2.psrai" | "avx2.psrai" => Expansion::Shift(AShr),
        "sse.movmsk" | "sse2.movmsk" | "sse2.pmovmskb" | "avx.movmsk.ps" | "avx.movmsk.pd" => {
            Expansion::SignBits
        }
        _ if name == "avx2.pmovmskb" => Expansion::SignBits,
        "addcarry" => Expansion::WithCarry(Add),
        "subborrow" => Expansion::WithCarry(Sub),
        _ => return None,
    })
}
