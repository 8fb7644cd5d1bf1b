//! `__cpu_features2`, in which `__builtin_cpu_supports` finds the features from number 32 on. A native program gets
//! it from the static part of the compiler's support library, and no shared library has it.

use std::arch::x86_64::{__cpuid_count, _xgetbv};
use std::sync::LazyLock;

/// A register that `cpuid` fills: the leaf, the subleaf, and its place among `eax`, `ebx`, `ecx` and `edx`.
type Word = (u32, u32, usize);

const BASIC_C: Word = (1, 0, 2);
const BASIC_D: Word = (1, 0, 3);
const LATER_B: Word = (7, 0, 1);
const LATER_C: Word = (7, 0, 2);
const LATER_D: Word = (7, 0, 3);
const LATEST_A: Word = (7, 1, 0);
const LATEST_D: Word = (7, 1, 3);
const SAVING_A: Word = (0xd, 1, 0);
const TRACING_B: Word = (0x14, 0, 1);
const KEYS_B: Word = (0x19, 0, 1);
const TILES_A: Word = (0x1e, 1, 0);
const CONVERGED_B: Word = (0x24, 0, 1);
const EXTENDED_C: Word = (0x8000_0001, 0, 2);
const EXTENDED_D: Word = (0x8000_0001, 0, 3);
const SIZES_B: Word = (0x8000_0008, 0, 1);

/// The registers that the kernel must save for a feature to be of use, as bits of `XCR0`.
const ANY: u64 = 0;
const YMM: u64 = 0x6;
const ZMM: u64 = 0xe6;
const TMM: u64 = 0x6_0000;
const APX: u64 = 0x8_0000;

/// Each feature's number, which GCC and clang agree on, its bit and its registers.
#[rustfmt::skip]
const FEATURES: &[(usize, Word, u32, u64)] = &[
    (32, LATER_C, 8, ANY),      // gfni
    (33, LATER_C, 10, YMM),     // vpclmulqdq
    (34, LATER_C, 11, ZMM),     // avx512vnni
    (35, LATER_C, 12, ZMM),     // avx512bitalg
    (36, LATEST_A, 5, ZMM),     // avx512bf16
    (37, LATER_D, 8, ZMM),      // avx512vp2intersect
    (40, LATER_B, 19, ANY),     // adx
    (42, LATER_C, 25, ANY),     // cldemote
    (43, LATER_B, 23, ANY),     // clflushopt
    (44, LATER_B, 24, ANY),     // clwb
    (45, SIZES_B, 0, ANY),      // clzero
    (46, BASIC_C, 13, ANY),     // cx16
    (47, BASIC_D, 8, ANY),      // cx8
    (48, LATER_C, 29, ANY),     // enqcmd
    (49, BASIC_C, 29, YMM),     // f16c
    (50, LATER_B, 0, ANY),      // fsgsbase
    (54, EXTENDED_C, 0, ANY),   // sahf
    (55, EXTENDED_D, 29, ANY),  // 64bit
    (56, EXTENDED_C, 15, ANY),  // lwp
    (57, EXTENDED_C, 5, ANY),   // lzcnt
    (58, BASIC_C, 22, ANY),     // movbe
    (59, LATER_C, 28, ANY),     // movdir64b
    (60, LATER_C, 27, ANY),     // movdiri
    (61, EXTENDED_C, 29, ANY),  // mwaitx
    (63, LATER_D, 18, ANY),     // pconfig
    (64, LATER_C, 4, ANY),      // pku
    (66, EXTENDED_C, 8, ANY),   // prfchw
    (67, TRACING_B, 4, ANY),    // ptwrite
    (68, LATER_C, 22, ANY),     // rdpid
    (69, BASIC_C, 30, ANY),     // rdrnd
    (70, LATER_B, 18, ANY),     // rdseed
    (71, LATER_B, 11, ANY),     // rtm
    (72, LATER_D, 14, ANY),     // serialize
    (73, LATER_B, 2, ANY),      // sgx
    (74, LATER_B, 29, ANY),     // sha
    (75, LATER_C, 7, ANY),      // shstk
    (76, EXTENDED_C, 21, ANY),  // tbm
    (77, LATER_D, 16, ANY),     // tsxldtrk
    (78, LATER_C, 9, YMM),      // vaes
    (79, LATER_C, 5, ANY),      // waitpkg
    (80, SIZES_B, 9, ANY),      // wbnoinvd
    (81, BASIC_C, 26, ANY),     // xsave
    (82, SAVING_A, 1, ANY),     // xsavec
    (83, SAVING_A, 0, ANY),     // xsaveopt
    (84, SAVING_A, 3, ANY),     // xsaves
    (85, LATER_D, 24, TMM),     // amx-tile
    (86, LATER_D, 25, TMM),     // amx-int8
    (87, LATER_D, 22, TMM),     // amx-bf16
    (88, LATER_D, 5, ANY),      // uintr
    (89, LATEST_A, 22, ANY),    // hreset
    (90, KEYS_B, 0, ANY),       // kl
    (92, KEYS_B, 2, ANY),       // widekl
    (93, LATEST_A, 4, YMM),     // avxvnni
    (94, LATER_D, 23, ZMM),     // avx512fp16
    (99, LATEST_A, 23, YMM),    // avxifma
    (100, LATEST_D, 4, YMM),    // avxvnniint8
    (101, LATEST_D, 5, YMM),    // avxneconvert
    (102, LATEST_A, 7, ANY),    // cmpccxadd
    (103, LATEST_A, 21, TMM),   // amx-fp16
    (104, LATEST_D, 14, ANY),   // prefetchi
    (105, LATEST_A, 3, ANY),    // raoint
    (106, LATEST_D, 8, TMM),    // amx-complex
    (107, LATEST_D, 10, YMM),   // avxvnniint16
    (108, LATEST_A, 1, YMM),    // sm3
    (109, LATEST_A, 0, YMM),    // sha512
    (110, LATEST_A, 2, YMM),    // sm4
    (111, LATEST_D, 21, APX),   // apxf
    (112, LATEST_D, 15, ANY),   // usermsr
    (117, TILES_A, 7, TMM),     // amx-avx512
    (118, TILES_A, 6, TMM),     // amx-tf32
    (120, TILES_A, 4, TMM),     // amx-fp8
    (121, LATEST_A, 31, ANY),   // movrs
    (122, TILES_A, 8, TMM),     // amx-movrs
];
/// The number of x86-64 itself, which those of its levels 2 to 4 follow.
const LEVELS: usize = 95;
/// The numbers of versions 1 and 2 of AVX10.
const AVX10: [usize; 2] = [114, 116];

/// The address of the variable.
pub(super) fn address() -> usize {
    static WORDS: LazyLock<[u32; 3]> = LazyLock::new(|| {
        let mut words = [0; 3];
        present().for_each(|number| words[number / 32 - 1] |= 1 << (number % 32));
        words
    });
    WORDS.as_ptr().expose_provenance()
}

fn present() -> impl Iterator<Item = usize> {
    macro_rules! all {
        ($($name:tt)*) => { $(is_x86_feature_detected!($name))&&* };
    }
    // SAFETY: the kernel has enabled the instruction.
    let saved = if all!("xsave") { unsafe { _xgetbv(0) } } else { 0 };
    let has = move |word, bit: u32, state| read(word) >> bit & 1 != 0 && saved & state == state;
    let levels = [
        true,
        all!("cmpxchg16b" "popcnt" "sse3" "ssse3" "sse4.1" "sse4.2") && has(EXTENDED_C, 0, ANY),
        all!("avx2" "bmi1" "bmi2" "f16c" "fma" "lzcnt" "movbe"),
        all!("avx512f" "avx512bw" "avx512cd" "avx512dq" "avx512vl"),
    ];
    let avx10_version = if has(LATEST_D, 19, ZMM) { read(CONVERGED_B) & 0xff } else { 0 };
    (FEATURES.iter().filter(move |&&(_, word, bit, state)| has(word, bit, state)).map(|feature| feature.0))
        .chain((LEVELS..).take(levels.into_iter().take_while(|&is_met| is_met).count()))
        .chain(AVX10.into_iter().take(avx10_version as usize))
}

/// Zero if the processor has no such leaf.
fn read((leaf, subleaf, register): Word) -> u32 {
    let (last_leaf, answer) = (__cpuid_count(leaf & 1 << 31, 0).eax, __cpuid_count(leaf, subleaf));
    if leaf <= last_leaf { [answer.eax, answer.ebx, answer.ecx, answer.edx][register] } else { 0 }
}
