//! The x86-64 processor: its instructions, its calling conventions, and the emitter.

pub(crate) mod abi;
pub(crate) mod assembly;
pub(crate) mod cpu;
mod cpu_features;
pub(crate) mod emit;
pub(crate) mod environment;
pub(crate) mod frames;
mod ghc;
pub(crate) mod intrinsics;
pub(crate) mod lowering;
mod overflow;
mod rules;
pub(crate) mod segments;
pub(crate) mod startup;
mod x87;

use std::ops::Range;

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::isa::CallConv;
pub(crate) use emit::{computes, sliding, thunks};
pub(crate) use ghc::GHC;
use jit_host_ir::FloatKind;
pub(crate) use overflow::mend;

use super::Emitter;
use crate::support_table::{Row, Subject, Verdict};

pub(crate) const EMITTER: Option<Emitter> = Some(emit::emit);

/// Code starts at a multiple of this, and takes up a multiple of it.
pub(crate) const CODE_GRANULE: usize = 32;

/// The most code in a heap.
pub(crate) const CODE_BYTES: usize = 512 << 20;

/// `int3`, which traps wherever it is entered.
pub(crate) const TRAP_BYTE: u8 = 0xcc;

/// What an ELF file calls this processor.
pub(crate) const ELF_MACHINE: u16 = object::elf::EM_X86_64;

/// Cranelift's name for the C convention.
pub(crate) const C_CONVENTION: CallConv = CallConv::SystemV;

/// C's `long double`.
pub(crate) const LONG_DOUBLE: FloatKind = FloatKind::X86Fp80;

/// Does every load acquire, and every store release?
pub(crate) const IS_STRONGLY_ORDERED: bool = true;

/// The widest atomic access that Cranelift has.
pub(crate) const ATOMIC_BITS: u32 = 128;

/// May an atomic access fault unless its address is a multiple of its size?
pub(crate) const ATOMICS_NEED_ALIGNMENT: bool = false;

/// Do Cranelift's atomic loops compare more of a register than a narrow operand defines?
pub(crate) const ATOMICS_COMPARE_UPPER_BITS: bool = false;

/// Whether a core may run what it fetched before code was written, even at an address that nothing has run yet.
pub(crate) const FETCHES_AHEAD: bool = false;

/// A call's distance counts from the end of its field.
pub(crate) const CALL_ADDEND: i64 = -4;

/// Every kind of relocation that a code generator makes for a place in the heap.
pub(crate) const RELOCATIONS: [Reloc; 3] = [Reloc::X86PCRel4, Reloc::X86CallPCRel4, Reloc::Abs8];

/// This processor's rows of the [table](crate::support_table).
#[rustfmt::skip]
pub(crate) const SUPPORT: &[Row] = &[
    (Subject::Convention, Verdict::Honoured, "win64cc x86_64_sysvcc"),
];

/// Can code anywhere in a heap call this offset in it directly?
pub(crate) fn reaches(_offset: u64) -> bool {
    true
}

/// May a relocation of this kind be a call's?
pub(crate) fn is_call(_kind: Reloc) -> bool {
    true
}

/// Fills in the field of a call, which starts `field`.
pub(crate) fn aim_call(field: &mut [u8], distance: i64) {
    field[..4].copy_from_slice(&(distance as i32).to_le_bytes());
}

/// Lets instruction fetches see what has been stored at these addresses, which they do by themselves.
pub(crate) fn clean_caches(_code: Range<usize>) {}

/// The bits of a return address that are the address.
#[inline]
pub(crate) fn address_mask() -> usize {
    usize::MAX
}
