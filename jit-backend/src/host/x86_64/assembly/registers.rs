//! Registers by name, and the sets that constraints stand for.

use iced_x86::Register;

/// A set of registers: from the lowest bit, the 16 general ones, the 32 for vectors, and the 8 for masks.
pub(crate) type Registers = u64;

pub(super) const GENERAL: Registers = 0xffff;
pub(super) const LOW_VECTORS: Registers = 0xffff << 16;
pub(super) const VECTORS: Registers = 0xffff_ffff << 16;
pub(super) const MASKS: Registers = 0xff << 48;
pub(super) const RSP: Registers = 1 << 4;
pub(super) const RBP: Registers = 1 << 5;
/// These never hold values, though a statement may borrow `rbp`.
pub(crate) const FRAME_POINTERS: Registers = RSP | RBP;
pub(super) const ANY_GENERAL: Registers = GENERAL & !FRAME_POINTERS;

const BYTES: [&str; 8] = ["al", "cl", "dl", "bl", "spl", "bpl", "sil", "dil"];
const HIGH_BYTES: [&str; 4] = ["ah", "ch", "dh", "bh"];
const WORDS: [&str; 8] = ["ax", "cx", "dx", "bx", "sp", "bp", "si", "di"];
const SEGMENTS: [&str; 6] = ["es", "cs", "ss", "ds", "fs", "gs"];

/// The register with a name in lower case. The x87 stack's are `st` and `st0` to `st7`.
pub(super) fn named(name: &str) -> Option<Register> {
    let among =
        |names: &[&str], name: &str| names.iter().position(|&known| known == name).map(|at| at as u32);
    let Some(digit) = name.find(|letter: char| letter.is_ascii_digit()) else {
        let low_byte = |at| Register::AL + if at < 4 { at } else { at + 4 };
        let extended = |letter, first: Register| Some(first + among(&WORDS, name.strip_prefix(letter)?)?);
        return extended('r', Register::RAX)
            .or_else(|| extended('e', Register::EAX))
            .or_else(|| among(&WORDS, name).map(|at| Register::AX + at))
            .or_else(|| among(&BYTES, name).map(low_byte))
            .or_else(|| among(&HIGH_BYTES, name).map(|at| Register::AH + at))
            .or_else(|| among(&SEGMENTS, name).map(|at| Register::ES + at))
            .or_else(|| among(&["rip", "st"], name).map(|at| [Register::RIP, Register::ST0][at as usize]));
    };
    let (family, rest) = name.split_at(digit);
    let digits = rest.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
    let (first, numbers) = match (family, &rest[digits.len()..]) {
        ("r", "") => (Register::R8, 8..16),
        ("r", "d") => (Register::R8D, 8..16),
        ("r", "w") => (Register::R8W, 8..16),
        ("r", "b") => (Register::R8L, 8..16),
        ("xmm", "") => (Register::XMM0, 0..32),
        ("ymm", "") => (Register::YMM0, 0..32),
        ("zmm", "") => (Register::ZMM0, 0..32),
        ("k", "") => (Register::K0, 0..8),
        ("mm", "") => (Register::MM0, 0..8),
        ("st", "") => (Register::ST0, 0..8),
        ("tmm", "") => (Register::TMM0, 0..8),
        ("cr", "") => (Register::CR0, 0..16),
        ("dr", "") => (Register::DR0, 0..16),
        _ => return None,
    };
    let number: u32 = digits.parse().ok().filter(|number| numbers.contains(number))?;
    Some(first + (number - numbers.start))
}

/// The set of just the whole register that this is part of. It is empty if the emitter never uses that.
pub(super) fn set_of(register: Register) -> Registers {
    let position = match register {
        _ if register.is_gpr8() && register < Register::SPL => (register as u32 - Register::AL as u32) % 4,
        _ if register.is_gpr8() => register as u32 - Register::SPL as u32 + 4,
        _ if register.is_gpr() => (register as u32 - Register::AX as u32) % 16,
        _ if register.is_vector_register() => 16 + (register as u32 - Register::XMM0 as u32) % 32,
        _ if register.is_k() => 48 + register as u32 - Register::K0 as u32,
        _ => return 0,
    };
    1 << position
}

/// The width of a general register, and 0 for any other.
pub(super) fn general_bytes(register: Register) -> u32 {
    let widths = [register.is_gpr8(), register.is_gpr16(), register.is_gpr32(), register.is_gpr64()];
    widths.iter().position(|&is_it| is_it).map_or(0, |log| 1 << log)
}

/// The name of so many low bits of the register at this position in a set.
pub(super) fn name(position: u8, bits: u32) -> String {
    let at = usize::from(position);
    match (at, bits) {
        (..8, ..=8) => BYTES[at].into(),
        (..8, ..=16) => WORDS[at].into(),
        (..8, ..=32) => format!("e{}", WORDS[at]),
        (..8, _) => format!("r{}", WORDS[at]),
        (..16, ..=8) => format!("r{at}b"),
        (..16, ..=16) => format!("r{at}w"),
        (..16, ..=32) => format!("r{at}d"),
        (..16, _) => format!("r{at}"),
        (..48, ..=128) => format!("xmm{}", at - 16),
        (..48, ..=256) => format!("ymm{}", at - 16),
        (..48, _) => format!("zmm{}", at - 16),
        _ => format!("k{}", at - 48),
    }
}

pub(super) fn name_of_second_byte(position: u8) -> Option<&'static str> {
    HIGH_BYTES.get(usize::from(position)).copied()
}
