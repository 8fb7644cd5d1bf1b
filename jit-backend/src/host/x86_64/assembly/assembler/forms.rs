//! Finds the form of an instruction that takes a line's operands, and encodes it.

use std::sync::LazyLock;

use iced_x86::{
    Code, Encoder, EncodingKind, Instruction, MemorySize, OpCodeInfo, OpCodeOperandKind as Kind, OpKind,
    Register, RoundingControl,
};
use rustc_hash::FxHashMap;

use super::super::registers::general_bytes;
use super::expression::{Anchor, Sum};
use super::operands::{Argument, Line, Memory};
use super::spellings::{Reading, readings};

/// These came with AVX-512, and only later processors have their shorter encodings.
const EVEX_FIRST: [&str; 4] = ["vpdpbusd", "vpdpwssd", "vpmadd52", "vcvtneps2bf16"];

pub(super) struct Encoded {
    pub bytes: Vec<u8>,
    /// The offset of the displacement.
    pub displacement: usize,
}

/// The shortest encoding of at least `least` bytes, for an instruction at this offset.
pub(super) fn encode(line: &Line, here: i64, least: usize) -> Option<Encoded> {
    if line.name == "int" && line.arguments == [Argument::Immediate(Sum::plain(3))] {
        return Some(Encoded { bytes: vec![crate::host::TRAP_BYTE], displacement: 0 });
    }
    readings(line).find_map(|reading| {
        let matcher = Matcher { line, reading: &reading, here };
        let mut found: Vec<_> =
            forms(&reading.name).iter().filter_map(|form| matcher.try_form(form)).collect();
        found.retain(|it| it.encoded.bytes.len() >= least);
        found.sort_by_key(|it| (it.rank, it.encoded.bytes.len()));
        let best = found.first()?;
        let is_ambiguous =
            found.iter().any(|it| it.rank == best.rank && it.memory_bytes != best.memory_bytes);
        (!is_ambiguous).then(|| found.swap_remove(0).encoded)
    })
}

fn forms(name: &str) -> &'static [&'static OpCodeInfo] {
    static FORMS: LazyLock<FxHashMap<String, Vec<&OpCodeInfo>>> = LazyLock::new(|| {
        let usable =
            |form: &&OpCodeInfo| form.is_instruction() && form.mode64() && form.decoder_option() == 0;
        let mut forms = FxHashMap::<String, Vec<_>>::default();
        for form in Code::values().map(Code::op_code).filter(usable) {
            let name = form.instruction_string().split(' ').next().unwrap_or_default();
            forms.entry(name.to_ascii_lowercase()).or_default().push(form);
        }
        forms
    });
    FORMS.get(name).map_or(&[], Vec::as_slice)
}

struct Match {
    /// The lowest is meant.
    rank: [bool; 3],
    memory_bytes: Option<usize>,
    encoded: Encoded,
}

#[derive(Clone, Copy)]
struct Matcher<'a> {
    line: &'a Line,
    reading: &'a Reading,
    here: i64,
}

impl Matcher<'_> {
    fn try_form(&self, form: &OpCodeInfo) -> Option<Match> {
        let (Self { line, reading, here }, kinds) = (*self, form.op_kinds());
        let is_far =
            matches!(form.memory_size(), MemorySize::SegPtr16 | MemorySize::SegPtr32 | MemorySize::SegPtr64);
        let is_string =
            kinds.iter().any(|kind| matches!(kind, Kind::seg_rSI | Kind::es_rDI | Kind::seg_rBX_al));
        // `xchg eax, eax` clears the upper half, which the encoding of `nop` would not.
        let is_nop =
            form.code() == Code::Xchg_r32_EAX && reading.arguments.first() == reading.arguments.last();
        if is_far || is_nop || line.encoding.is_some_and(|encoding| encoding != form.encoding()) {
            return None;
        }
        let (mut instruction, mut arguments) = (Instruction::default(), reading.arguments.iter());
        instruction.set_code(form.code());
        for (&kind, at) in kinds.iter().zip(0..) {
            let is_implied = kind == Kind::seg_rDI || is_string && reading.arguments.is_empty();
            let argument = if is_implied { &implied(kind)? } else { arguments.next()? };
            self.set_operand(&mut instruction, (at, kind), argument)?;
        }
        arguments.next().is_none().then_some(())?;
        self.decorate(&mut instruction, form)?;

        let memory = reading.arguments.iter().find_map(|argument| match argument {
            Argument::Memory(memory) => Some(memory),
            _ => None,
        });
        let memory_bytes = memory.map(|_| instruction.memory_size().size()).filter(|&bytes| bytes != 0);
        if memory.and_then(|memory| memory.bytes).zip(memory_bytes).is_some_and(|(said, bytes)| said != bytes)
        {
            return None;
        }
        let is_size_of_other = reading.bytes.is_some() && reading.bytes != memory_bytes;
        if let Some(bytes) = reading.bytes.filter(|_| is_size_of_other) {
            let has_it =
                |it: &Argument| matches!(*it, Argument::Register(it) if general_bytes(it) as usize == bytes);
            let is_unnamed = memory_bytes.is_none() && form.operand_size() as usize == 8 * bytes;
            (is_unnamed || bytes >= 16 && memory.is_none() || reading.arguments.iter().any(has_it))
                .then_some(())?;
        }
        let wants_evex = EVEX_FIRST.iter().any(|stem| reading.name.starts_with(stem));
        let rank = [
            is_size_of_other,
            form.operand_size() == 16,
            (form.encoding() == EncodingKind::EVEX) != wants_evex,
        ];

        let mut encoder = Encoder::new(64);
        encoder.encode(&instruction, here as u64).ok()?;
        let displacement = encoder.get_constant_offsets().displacement_offset();
        let mut encoded = Encoded { bytes: encoder.take_buffer(), displacement };
        // The encoder takes a target, where a plain number is already a distance.
        if let Some(Memory { base: Register::RIP, displacement: distance, .. }) = memory
            && distance.anchor == Anchor::None
        {
            encoded.bytes[displacement..][..4]
                .copy_from_slice(&i32::try_from(distance.number).ok()?.to_le_bytes());
        }
        Some(Match { rank, memory_bytes, encoded })
    }

    fn decorate(&self, instruction: &mut Instruction, form: &OpCodeInfo) -> Option<()> {
        let Line { mask, zeroes, broadcast, rounding, .. } = *self.line;
        let is_masked = mask != Register::None;
        let takes_mask =
            if is_masked { form.can_use_op_mask_register() } else { !form.require_op_mask_register() };
        (takes_mask && (!zeroes || is_masked && form.can_use_zeroing_masking())).then_some(())?;
        instruction.set_op_mask(mask);
        instruction.set_zeroing_masking(zeroes);
        let has_memory = instruction.op_kinds().any(|kind| kind == OpKind::Memory);
        if let Some(count) = broadcast {
            let bytes = form.broadcast_memory_size().size().checked_mul(count)?;
            (has_memory && form.can_broadcast() && bytes == form.memory_size().size()).then_some(())?;
            instruction.set_is_broadcast(true);
        }
        match rounding {
            None => {}
            Some(_) if has_memory => return None,
            // An instruction that does not round means the same under any control.
            Some(_) if form.can_suppress_all_exceptions() => instruction.set_suppress_all_exceptions(true),
            Some(control) if control != RoundingControl::None && form.can_use_rounding_control() => {
                instruction.set_rounding_control(control)
            }
            Some(_) => return None,
        }
        Some(())
    }

    fn set_operand(
        &self,
        instruction: &mut Instruction,
        (at, kind): (u32, Kind),
        argument: &Argument,
    ) -> Option<()> {
        match argument {
            &Argument::Register(register) => {
                let (first, last) = registers_of(kind)?;
                (first..=last).contains(&register).then_some(())?;
                instruction.set_op_kind(at, OpKind::Register);
                instruction.set_op_register(at, register);
            }
            Argument::Immediate(target) if matches!(kind, Kind::br64_1 | Kind::br64_4 | Kind::xbegin_4) => {
                instruction.set_op_kind(at, OpKind::NearBranch64);
                instruction
                    .set_near_branch64((target.anchor == Anchor::Code).then_some(target.number as u64)?);
            }
            Argument::Immediate(sum) => {
                let is_second =
                    at > 0 && matches!(instruction.op_kind(at - 1), OpKind::Immediate8 | OpKind::Immediate16);
                let is_too_short = kind == Kind::imm32sex64 && self.line.name.starts_with("movabs");
                let field = immediate_field(kind, sum.absolute()?).filter(|_| !is_too_short)?;
                instruction.set_op_kind(at, if is_second { OpKind::Immediate8_2nd } else { field });
                instruction.try_set_immediate_i64(at, sum.number).ok()?;
            }
            Argument::Memory(memory) => self.set_memory(instruction, (at, kind), memory)?,
        }
        Some(())
    }

    fn set_memory(
        &self,
        instruction: &mut Instruction,
        (at, kind): (u32, Kind),
        memory: &Memory,
    ) -> Option<()> {
        let &Memory { segment, base, index, scale, ref displacement, .. } = memory;
        let is_only = |register| base == register && index == Register::None && displacement.number == 0;
        let field = match kind {
            Kind::seg_rSI if is_only(Register::RSI) => OpKind::MemorySegRSI,
            Kind::seg_rDI if is_only(Register::RDI) => OpKind::MemorySegRDI,
            Kind::es_rDI if is_only(Register::RDI) && matches!(segment, Register::None | Register::ES) => {
                instruction.set_op_kind(at, OpKind::MemoryESRDI);
                return Some(());
            }
            _ if self.line.name.starts_with("movabs") => {
                (kind == Kind::mem_offs).then_some(OpKind::Memory)?
            }
            _ => takes_memory(kind).then_some(OpKind::Memory)?,
        };
        instruction.set_op_kind(at, field);
        if segment != Register::None {
            instruction.set_segment_prefix(segment);
        }
        if field != OpKind::Memory {
            return Some(());
        }
        let number = match (base, displacement.anchor) {
            (Register::RIP, Anchor::Code) => displacement.number,
            (Register::RIP, _) => self.here,
            _ => displacement.absolute()?,
        };
        instruction.set_memory_base(base);
        instruction.set_memory_index(index);
        instruction.set_memory_index_scale(
            [1, 2, 4, 8].into_iter().find(|&it| i64::from(it) == scale.unwrap_or(1))?,
        );
        instruction.set_memory_displacement64(number as u64);
        // The encoder widens a displacement of one byte as needed.
        instruction.set_memory_displ_size(match base {
            Register::None if index.is_gpr32() => 4,
            Register::None | Register::RIP => 8,
            _ => (number != 0).into(),
        });
        Some(())
    }
}

/// An operand of a string instruction.
fn implied(kind: Kind) -> Option<Argument> {
    let at = |base, index| Some(Argument::Memory(Memory { base, index, ..Memory::default() }));
    match kind {
        Kind::seg_rSI => at(Register::RSI, Register::None),
        Kind::es_rDI | Kind::seg_rDI => at(Register::RDI, Register::None),
        Kind::seg_rBX_al => at(Register::RBX, Register::AL),
        _ => registers_of(kind).map(|(only, _)| Argument::Register(only)),
    }
}

/// The first and the last register that an operand may be.
fn registers_of(kind: Kind) -> Option<(Register, Register)> {
    use {Kind::*, Register::*};
    let only = |register| (register, register);
    Some(match kind {
        r8_or_mem | r8_reg | r8_opcode => (AL, R15L),
        r16_or_mem | r16_reg | r16_rm | r16_opcode => (AX, R15W),
        r32_or_mem | r32_reg | r32_reg_mem | r32_rm | r32_opcode | r32_vvvv => (EAX, R15D),
        r64_or_mem | r64_reg | r64_reg_mem | r64_rm | r64_opcode | r64_vvvv => (RAX, R15),
        xmm_or_mem | xmm_reg | xmm_rm | xmm_vvvv | xmm_is4 => (XMM0, XMM31),
        ymm_or_mem | ymm_reg | ymm_rm | ymm_vvvv | ymm_is4 => (YMM0, YMM31),
        zmm_or_mem | zmm_reg | zmm_rm | zmm_vvvv => (ZMM0, ZMM31),
        k_or_mem | k_reg | kp1_reg | k_rm | k_vvvv => (K0, K7),
        mm_or_mem | mm_reg | mm_rm => (MM0, MM7),
        tmm_reg | tmm_rm | tmm_vvvv => (TMM0, TMM7),
        sti_opcode => (ST0, ST7),
        seg_reg => (ES, GS),
        cr_reg => (CR0, CR15),
        dr_reg => (DR0, DR15),
        fs => only(FS),
        gs => only(GS),
        al => only(AL),
        cl => only(CL),
        ax => only(AX),
        dx => only(DX),
        eax => only(EAX),
        rax => only(RAX),
        st0 => only(ST0),
        _ => return Option::None,
    })
}

fn takes_memory(kind: Kind) -> bool {
    use Kind::*;
    matches!(kind, mem | sibmem | seg_rBX_al | k_or_mem | mm_or_mem | xmm_or_mem | ymm_or_mem | zmm_or_mem)
        || matches!(kind, r8_or_mem | r16_or_mem | r32_or_mem | r64_or_mem)
        || matches!(kind, mem_vsib32x | mem_vsib32y | mem_vsib32z | mem_vsib64x | mem_vsib64y | mem_vsib64z)
}

/// The field that holds a number for an operand, if it fits.
fn immediate_field(kind: Kind, number: i64) -> Option<OpKind> {
    let (field, stored, used) = match kind {
        Kind::imm8_const_1 => return (number == 1).then_some(OpKind::Immediate8),
        Kind::imm8 => (OpKind::Immediate8, 8, 8),
        Kind::imm16 => (OpKind::Immediate16, 16, 16),
        Kind::imm32 => (OpKind::Immediate32, 32, 32),
        Kind::imm64 => (OpKind::Immediate64, 64, 64),
        Kind::imm8sex16 => (OpKind::Immediate8to16, 8, 16),
        Kind::imm8sex32 => (OpKind::Immediate8to32, 8, 32),
        Kind::imm8sex64 => (OpKind::Immediate8to64, 8, 64),
        Kind::imm32sex64 => (OpKind::Immediate32to64, 32, 64),
        _ => return None,
    };
    let extended = |bits: u32| number << (64 - bits) >> (64 - bits);
    let is_exact = used == 64 || matches!(number >> used, 0 | -1);
    (is_exact && extended(stored) == extended(used)).then_some(field)
}
