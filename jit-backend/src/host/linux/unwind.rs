//! Lets the system's unwinder cross the frames of a heap's code.
//!
//! The unwinder keeps registered frame descriptions in a list, so one for each function would make
//! throwing and freeing take time in proportion to all live code. A heap registers just one, for all of
//! its code. That works because every frame has a frame pointer, and frames differ only in where they
//! save a few registers. The description's rules read that from a table with one entry for each granule
//! of code. So installing a function writes a few words, and freeing one writes none.

use std::collections::BTreeMap;
use std::ops::Range;
use std::ptr;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, MutexGuard};

use cranelift_codegen::CompiledCode;
use cranelift_codegen::gimli::write::{
    Address, CallFrameInstruction, CommonInformationEntry, EhFrame, EndianVec, Expression,
    FrameDescriptionEntry, FrameTable,
};
use cranelift_codegen::gimli::{self, Encoding, Format, LittleEndian, Register};
use cranelift_codegen::isa::unwind::UnwindInst;

use super::exceptions::{self, Functions, Handlers, Installed};
use super::frame_registry::Registration;
use crate::host::frames::{self, CALLEE_SAVED, FRAME_POINTER, RETURN_ADDRESS};
use crate::host::{CODE_GRANULE, HeapMemory, lock};

const FIELD_BITS: usize = 6;
const FIELDS_PER_WORD: usize = u32::BITS as usize / FIELD_BITS;
const WORDS: usize = CALLEE_SAVED.len().div_ceil(FIELDS_PER_WORD);

/// For each of `CALLEE_SAVED`, how many words below the frame pointer it is saved, or 0 if it is not.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct SavedRegisters([u32; WORDS]);

/// The word that has the field of one of `CALLEE_SAVED`, and the bit at which that starts.
fn field(index: usize) -> (usize, usize) {
    (index / FIELDS_PER_WORD, index % FIELDS_PER_WORD * FIELD_BITS)
}

impl SavedRegisters {
    pub fn at_words(words: [u32; CALLEE_SAVED.len()]) -> Self {
        let mut fields = [0; WORDS];
        for ((word, shift), below) in (0..).map(field).zip(words) {
            fields[word] |= below << shift;
        }
        Self(fields)
    }

    pub fn of(prologue: &[(u32, UnwindInst)]) -> Self {
        let (mut area, mut words) = (0, [0; CALLEE_SAVED.len()]);
        for (_, step) in prologue {
            match *step {
                UnwindInst::DefineNewFrame { offset_downward_to_clobbers, .. } => {
                    area = offset_downward_to_clobbers;
                }
                UnwindInst::SaveReg { clobber_offset, reg } => {
                    let number = frames::number(reg.into());
                    if let Some(index) = CALLEE_SAVED.iter().position(|&saved| Some(saved) == number) {
                        words[index] = (area - clobber_offset) / 8;
                    }
                }
                _ => {}
            }
        }
        Self::at_words(words)
    }

    /// Each saved register, with how many bytes below the frame pointer it is.
    pub fn places(self) -> impl Iterator<Item = (Register, i32)> {
        let below =
            move |(word, shift): (usize, usize)| 8 * (self.0[word] >> shift & ((1 << FIELD_BITS) - 1)) as i32;
        CALLEE_SAVED.into_iter().zip((0..).map(field).map(below)).filter(|&(_, below)| below != 0)
    }
}

/// The offset from which Cranelift's code has its frame. Until then, a function with tail calls may still move it.
pub(crate) fn frame_opened(code: &CompiledCode) -> u32 {
    let is_open = |(_, step): &&(u32, UnwindInst)| matches!(step, UnwindInst::DefineNewFrame { .. });
    code.buffer.unwind_info.iter().find(is_open).expect("every function has a frame").0
}

/// One heap's registration with the unwinder. It must not outlive the heap's memory.
pub(crate) struct Unwinder {
    _registration: Registration,
    code_start: usize,
    table: usize,
    functions: Box<Functions>,
}

impl Unwinder {
    pub fn new(memory: &HeapMemory) -> Self {
        let (code, table) = (memory.code(), memory.table_for(&memory.code()).start);
        let functions = Box::<Functions>::default();
        let section = frame_section(&code, table, ptr::from_ref(&*functions).expose_provenance());
        // SAFETY: that is such a section, and all code in a heap keeps a frame pointer.
        let _registration = unsafe { Registration::new(section, code.clone()) };
        Self { _registration, code_start: code.start, table, functions }
    }

    /// Records how the frames of some mapped code save registers.
    pub fn describe(&self, code: Range<usize>, saved: SavedRegisters) {
        for granule in
            (code.start - self.code_start) / CODE_GRANULE..(code.end - self.code_start) / CODE_GRANULE
        {
            // SAFETY: the table has an entry for every granule of the heap's code.
            let entry =
                unsafe { &*ptr::with_exposed_provenance::<[AtomicU32; WORDS]>(self.table).add(granule) };
            entry.iter().zip(saved.0).for_each(|(word, fields)| word.store(fields, Relaxed));
        }
    }

    pub fn add_handlers(&self, function: usize, handlers: Arc<Handlers>) {
        self.lock().insert(function, Installed::new(handlers));
    }

    pub fn remove_handlers(&self, function: usize) {
        self.lock().remove(&function);
    }

    pub fn lock(&self) -> MutexGuard<'_, BTreeMap<usize, Installed>> {
        lock(&self.functions)
    }
}

/// An `.eh_frame` section with one description, which covers all of `code`.
fn frame_section(code: &Range<usize>, table: usize, language_data: usize) -> Box<[u8]> {
    let encoding = Encoding { address_size: 8, format: Format::Dwarf32, version: 1 };
    let mut common = CommonInformationEntry::new(encoding, 1, -8, RETURN_ADDRESS);
    let personality = exceptions::personality as *const () as u64;
    common.personality = Some((gimli::DW_EH_PE_absptr, Address::Constant(personality)));
    common.lsda_encoding = Some(gimli::DW_EH_PE_absptr);
    common.add_instruction(CallFrameInstruction::Cfa(FRAME_POINTER, 16));
    common.add_instruction(CallFrameInstruction::Offset(RETURN_ADDRESS, -8));
    common.add_instruction(CallFrameInstruction::Offset(FRAME_POINTER, -16));
    for (index, register) in CALLEE_SAVED.into_iter().enumerate() {
        let rule = caller_value(register, field(index), code, table);
        common.add_instruction(CallFrameInstruction::ValExpression(register, rule));
    }
    let mut description = FrameDescriptionEntry::new(Address::Constant(code.start as u64), code.len() as u32);
    description.lsda = Some(Address::Constant(language_data as u64));

    let mut frames = FrameTable::default();
    let common = frames.add_cie(common);
    frames.add_fde(common, description);
    let mut section = EhFrame(EndianVec::new(LittleEndian));
    frames.write_eh_frame(&mut section).expect("the description holds only constants");
    [section.0.slice(), &[0; 4]].concat().into()
}

/// Computes the value that `register` has in the caller, from its field in the table.
fn caller_value(
    register: Register,
    (word, shift): (usize, usize),
    code: &Range<usize>,
    table: usize,
) -> Expression {
    fn apply(rule: &mut Expression, operation: gimli::DwOp, operand: usize) {
        rule.op_constu(operand as u64);
        rule.op(operation);
    }
    let mut rule = Expression::new();
    frames::push_offset(&mut rule, code.start);
    apply(&mut rule, gimli::DW_OP_div, CODE_GRANULE);
    apply(&mut rule, gimli::DW_OP_mul, size_of::<SavedRegisters>());
    apply(&mut rule, gimli::DW_OP_plus, table + word * size_of::<u32>());
    rule.op_deref_size(size_of::<u32>() as u8);
    apply(&mut rule, gimli::DW_OP_shr, shift);
    apply(&mut rule, gimli::DW_OP_and, (1 << FIELD_BITS) - 1);
    rule.op(gimli::DW_OP_dup);
    let if_saved = rule.op_bra();
    rule.op_breg(register, 0);
    let done = rule.op_skip();
    rule.set_target(if_saved, rule.next_index());
    apply(&mut rule, gimli::DW_OP_mul, 8usize.wrapping_neg());
    rule.op_breg(FRAME_POINTER, 0);
    rule.op(gimli::DW_OP_plus);
    rule.op_deref();
    rule.set_target(done, rule.next_index());
    rule
}
