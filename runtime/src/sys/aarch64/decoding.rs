//! Instructions as text.

use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Opcode, Operand};

/// Each instruction of the code at `start`, with its offset. A word that is none, such as a constant, is a number.
pub(crate) fn instructions(
    bytes: &[u8],
    start: usize,
    name_of: impl Fn(usize) -> Option<String>,
) -> impl Iterator<Item = (usize, String)> {
    let mut page = None;
    bytes.as_chunks::<4>().0.iter().zip((0..).step_by(4)).map(move |(word, offset)| {
        let Ok(instruction) = InstDecoder::default().decode(&mut U8Reader::new(word)) else {
            return (offset, format!(".word {:#010x}", u32::from_le_bytes(*word)));
        };
        let distance = instruction.operands.iter().find_map(|operand| match *operand {
            Operand::PCOffset(distance) => Some(distance as isize),
            _ => None,
        });
        // An address in the heap takes two instructions: one for its page, and one for the rest.
        let target = match (instruction.opcode, page.take(), instruction.operands[2]) {
            (Opcode::ADRP, ..) => {
                page = distance.map(|distance| ((start + offset) & !0xfff).wrapping_add_signed(distance));
                None
            }
            (Opcode::ADD, Some(page), Operand::Immediate(rest)) => Some(page + rest as usize),
            (Opcode::ADD, Some(page), Operand::ImmShift(rest, 0)) => Some(page + usize::from(rest)),
            _ => distance.map(|distance| (start + offset).wrapping_add_signed(distance)),
        };
        (
            offset,
            target
                .and_then(&name_of)
                .map_or_else(|| instruction.to_string(), |name| format!("{instruction}  // {name}")),
        )
    })
}
