//! The x86-64 processor: its instructions, its calling conventions, and the emitter.

pub(crate) mod abi;
pub(crate) mod assembly;
pub(crate) mod cpu;
pub(crate) mod emit;
pub(crate) mod intrinsics;
pub(crate) mod overflow;
pub(crate) mod segments;
pub(crate) mod sse;
pub(crate) mod support_table;
pub(crate) mod x87;

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::isa::CallConv;

/// Code starts at a multiple of this, and takes up a multiple of it.
pub(crate) const CODE_GRANULE: usize = 32;

/// `int3`, which traps wherever it is entered.
pub(crate) const TRAP_BYTE: u8 = 0xcc;

/// What an ELF file calls this processor.
pub(crate) const ELF_MACHINE: u16 = object::elf::EM_X86_64;

/// How code refers to a place in its heap.
pub(crate) const NEAR_RELOCATION: Reloc = Reloc::X86PCRel4;

/// Room for the C library's `jmp_buf`, in words.
pub(crate) const JUMP_BUFFER_WORDS: u64 = 64;

/// Cranelift's name for the C convention.
pub(crate) const C_CONVENTION: CallConv = CallConv::SystemV;
