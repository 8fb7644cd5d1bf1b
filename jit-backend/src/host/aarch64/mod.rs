//! The AArch64 processor: its calling conventions, and the few instructions that Cranelift does not write.

pub(crate) mod abi;
pub(crate) mod assembly;
pub(crate) mod cpu;
pub(crate) mod environment;
pub(crate) mod frames;
mod instructions;
pub(crate) mod intrinsics;
pub(crate) mod lowering;
mod rules;
pub(crate) mod sliding;
pub(crate) mod startup;
pub(crate) mod thunks;

use std::arch::asm;
use std::ops::Range;

use cranelift_codegen::CompiledCode;
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::isa::CallConv;
use jit_host_ir::{FloatKind, Op, Type};

use super::{Emitter, Features, frame_opened};
use crate::Compiled;
use crate::support_table::{Row, Subject, Verdict};

/// Cranelift compiles both tiers.
pub(crate) const EMITTER: Option<Emitter> = None;

/// GHC's own registers are not supported, so `ghccc` is private to JIT code, as `tailcc` is.
pub(crate) const GHC: Option<crate::ghc::Border> = None;

/// Code starts at a multiple of this, and takes up a multiple of it.
pub(crate) const CODE_GRANULE: usize = 64;

/// The most code in a heap: what `bl` can span, so that no call needs a veneer.
pub(crate) const CODE_BYTES: usize = 128 << 20;

/// Four of these are `udf #0`.
pub(crate) const TRAP_BYTE: u8 = 0;

/// What an ELF file calls this processor.
pub(crate) const ELF_MACHINE: u16 = object::elf::EM_AARCH64;

/// Cranelift's name for the C convention, which here is AAPCS64.
pub(crate) const C_CONVENTION: CallConv = CallConv::SystemV;

/// C's `long double`.
pub(crate) const LONG_DOUBLE: FloatKind = FloatKind::Fp128;

/// Does every load acquire, and every store release?
pub(crate) const IS_STRONGLY_ORDERED: bool = false;

/// The widest atomic access that Cranelift has.
pub(crate) const ATOMIC_BITS: u32 = 64;

/// May an atomic access fault unless its address is a multiple of its size?
pub(crate) const ATOMICS_NEED_ALIGNMENT: bool = true;

/// Do Cranelift's atomic loops compare more of a register than a narrow operand defines?
pub(crate) const ATOMICS_COMPARE_UPPER_BITS: bool = true;

/// Whether a core may run what it fetched before code was written, even at an address that nothing has run yet.
pub(crate) const FETCHES_AHEAD: bool = true;

/// A call's distance counts from its own address.
pub(crate) const CALL_ADDEND: i64 = 0;

/// Every kind of relocation that a code generator makes for a place in the heap.
pub(crate) const RELOCATIONS: [Reloc; 3] =
    [Reloc::Arm64Call, Reloc::Aarch64AdrPrelPgHi21, Reloc::Aarch64AddAbsLo12Nc];

/// This processor's rows of the [table](crate::support_table).
#[rustfmt::skip]
pub(crate) const SUPPORT: &[Row] = &[
    (Subject::Convention, Verdict::Honoured, "aarch64_vector_pcs"),
    (Subject::StringAttribute, Verdict::Refused, "aarch64_in_za aarch64_inout_za aarch64_new_za aarch64_new_zt0 \
        aarch64_out_za aarch64_preserves_za aarch64_pstate_sm_body aarch64_pstate_sm_enabled ptrauth-calls"),
];

/// Can code anywhere in a heap call this offset in it directly?
pub(crate) fn reaches(offset: u64) -> bool {
    offset < CODE_BYTES as u64 && offset.is_multiple_of(4)
}

/// May a relocation of this kind be a call's?
pub(crate) fn is_call(kind: Reloc) -> bool {
    kind == Reloc::Arm64Call
}

/// Fills in the field of the `bl` or `b` that starts `call`.
pub(crate) fn aim_call(call: &mut [u8], distance: i64) {
    let word = call.first_chunk_mut().expect("it is an instruction");
    *word = (u32::from_le_bytes(*word) | instructions::field(distance / 4, 26)).to_le_bytes();
}

/// Lets instruction fetches see what has been stored at these addresses, or at an alias of them.
///
/// It cleans the data cache and invalidates every core's instruction cache, by physical address, and waits for both.
/// That leaves what other cores have [already fetched](FETCHES_AHEAD).
pub(crate) fn clean_caches(code: Range<usize>) {
    unsafe extern "C" {
        fn __clear_cache(start: usize, end: usize);
    }
    // SAFETY: it changes no memory, and callers have just written to the range.
    unsafe { __clear_cache(code.start, code.end) }
}

/// The bits of a return address that are the address. Native code may sign it in the others. JIT code does not.
#[inline]
pub(crate) fn address_mask() -> usize {
    // Bit 55 says that it is a user's address, and takes the place of the signature.
    let mut mask = (1 << 55) - 1;
    // SAFETY: `xpaclri` changes only its register, and is a hint that an older processor skips.
    unsafe { asm!("hint #7", inout("x30") mask, options(pure, nomem, nostack, preserves_flags)) };
    mask
}

/// Ends Cranelift's prologue with the last instruction of ours. What comes before that moves back by one.
pub(crate) fn mend(compiled: &mut Compiled, code: &CompiledCode) {
    let [push, set_frame_pointer, claim] = instructions::OPEN_FRAME.map(u32::to_le_bytes);
    let (words, _) = compiled.bytes[..frame_opened(code) as usize].as_chunks_mut();
    assert_eq!(words[0], push, "every function opens a frame first");
    // A function that makes room for a tail call's arguments stores `x30` and sets the frame pointer a second time.
    let last = words.iter().rposition(|&word| word == set_frame_pointer).expect("a frame has a pointer");
    words.copy_within(1..=last, 0);
    words[last] = claim;
    compiled.prepend(push.into());
}

/// Does the emitter have an operation on such lanes? There is none.
pub(crate) fn computes(_features: Features, _op: Op, _from: Type, _to: Type) -> bool {
    false
}

/// The address spaces that count from a base of their own, of which there is none.
pub(crate) mod segments {
    pub(crate) fn base_routine(_address_space: u32) -> Option<*const ()> {
        None
    }
}
