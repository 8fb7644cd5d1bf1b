//! Reads an instruction's operands, in either syntax.

use iced_x86::{EncodingKind, Register, RoundingControl};

use super::super::Result;
use super::Symbols;
use super::expression::{Scanner, Sum};

/// An instruction as it is written, with its operands in Intel's order.
#[derive(Default)]
pub(super) struct Line {
    pub name: String,
    pub is_intel: bool,
    pub arguments: Vec<Argument>,
    pub mask: Register,
    pub zeroes: bool,
    /// How many times its memory operand is repeated.
    pub broadcast: Option<usize>,
    /// `{sae}` is a control of none.
    pub rounding: Option<RoundingControl>,
    pub encoding: Option<EncodingKind>,
}

#[derive(Clone, PartialEq)]
pub(super) enum Argument {
    Register(Register),
    /// A number, or the target of a jump.
    Immediate(Sum),
    Memory(Memory),
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct Memory {
    pub segment: Register,
    pub base: Register,
    pub index: Register,
    pub scale: Option<i64>,
    pub displacement: Sum,
    /// What `ptr` says of its size.
    pub bytes: Option<usize>,
}

#[rustfmt::skip]
const SIZES: [(&str, usize); 11] = [
    ("byte", 1), ("word", 2), ("dword", 4), ("qword", 8), ("mmword", 8), ("tbyte", 10), ("xword", 10),
    ("xmmword", 16), ("oword", 16), ("ymmword", 32), ("zmmword", 64),
];

impl Line {
    /// `name` is empty if the line starts with something in braces.
    pub fn read<'a>(
        mut name: &'a str,
        mut scanner: Scanner<'a>,
        symbols: &mut Symbols,
    ) -> Result<Option<Self>> {
        let mut line = Self { is_intel: scanner.is_intel, ..Self::default() };
        if name.is_empty() && line.decoration(&mut scanner).is_some() {
            name = scanner.word();
        }
        line.name = name.to_ascii_lowercase();
        while !scanner.is_done() {
            if !scanner.rest.starts_with('{') {
                let argument = match scanner.is_intel {
                    true => intel(&mut scanner, symbols)?,
                    false => att(&mut scanner, line.jumps(), symbols)?,
                };
                let Some(argument) = argument else { return Ok(None) };
                line.arguments.push(argument);
            }
            while line.decoration(&mut scanner).is_some() {}
            if !scanner.is_done() && !scanner.eat(",") {
                return Ok(None);
            }
        }
        if !line.is_intel && !line.name.starts_with("enter") {
            line.arguments.reverse();
        }
        Ok(Some(line))
    }

    fn jumps(&self) -> bool {
        ["j", "call", "loop", "xbegin"].iter().any(|stem| self.name.starts_with(stem))
    }

    /// Something in braces.
    fn decoration(&mut self, scanner: &mut Scanner) -> Option<()> {
        use RoundingControl::*;
        scanner.attempt(|scanner| {
            scanner.eat("{").then_some(())?;
            if let Some(mask) = scanner.register() {
                self.mask = Some(mask).filter(|mask| mask.is_k() && *mask != Register::K0)?;
                return scanner.eat("}").then_some(());
            }
            match &*scanner.take(scanner.rest.find('}')?).trim_end().to_ascii_lowercase() {
                "z" => self.zeroes = true,
                "sae" => self.rounding = Some(None),
                "rn-sae" => self.rounding = Some(RoundToNearest),
                "rd-sae" => self.rounding = Some(RoundDown),
                "ru-sae" => self.rounding = Some(RoundUp),
                "rz-sae" => self.rounding = Some(RoundTowardZero),
                "vex" | "vex2" | "vex3" => self.encoding = Some(EncodingKind::VEX),
                "evex" => self.encoding = Some(EncodingKind::EVEX),
                other => self.broadcast = Some(other.strip_prefix("1to")?.parse().ok()?),
            }
            scanner.eat("}").then_some(())
        })
    }
}

fn segment(scanner: &mut Scanner) -> Option<Register> {
    scanner.attempt(|scanner| scanner.register().filter(|it| it.is_segment_register() && scanner.eat(":")))
}

fn att(scanner: &mut Scanner, jumps: bool, symbols: &mut Symbols) -> Result<Option<Argument>> {
    if scanner.eat("$") {
        return Ok(scanner.expression(symbols)?.map(Argument::Immediate));
    }
    let is_direct = jumps && !scanner.eat("*");
    let mut memory = Memory { segment: segment(scanner).unwrap_or_default(), ..Memory::default() };
    if let Some(register) = scanner.register() {
        return Ok(Some(Argument::Register(register)));
    }
    // As the GNU assembler has it, a missing term before the registers is 0, so that `8+$0` suits any operand.
    let is_base =
        |rest: &str| rest.strip_prefix('(').is_some_and(|inner| inner.trim_start().starts_with(['%', ',']));
    let start = scanner.rest.find(',').map_or(scanner.rest, |end| &scanner.rest[..=end]);
    let length = start.match_indices('(').map(|(at, _)| at).find(|&at| is_base(&start[at..]));
    let mut written =
        length.map(|length| Scanner::new(scanner.take(length).trim_end_matches([' ', '+']), false));
    if written.is_none_or(|written| !written.is_done()) {
        let displacement = written.as_mut().unwrap_or(scanner).expression(symbols)?;
        let Some(displacement) = displacement.filter(|_| written.is_none_or(|it| it.is_done())) else {
            return Ok(None);
        };
        memory.displacement = displacement;
    }
    if written.is_none() {
        return Ok(Some(if is_direct {
            Argument::Immediate(memory.displacement)
        } else {
            Argument::Memory(memory)
        }));
    }
    scanner.eat("(");
    memory.base = scanner.register().unwrap_or_default();
    if scanner.eat(",") {
        memory.index = scanner.register().unwrap_or_default();
        if scanner.eat(",") {
            memory.scale = Some(scanner.expression(symbols)?.and_then(|sum| sum.absolute()).unwrap_or(0));
        }
    }
    Ok(scanner.eat(")").then_some(Argument::Memory(memory)))
}

fn intel(scanner: &mut Scanner, symbols: &mut Symbols) -> Result<Option<Argument>> {
    let size = |&(name, bytes): &(&str, usize)| {
        scanner.attempt(|scanner| (scanner.eat_word(name) && scanner.eat_word("ptr")).then_some(bytes))
    };
    let mut memory = Memory { bytes: SIZES.iter().find_map(size), ..Memory::default() };
    _ = scanner.eat_word("offset") || scanner.eat_word("short");
    memory.segment = segment(scanner).unwrap_or_default();
    let Some(mut sum) = scanner.expression(symbols)? else { return Ok(None) };
    if !sum.has_brackets && memory == Memory::default() {
        return Ok(match *sum.registers {
            [] => Some(Argument::Immediate(sum)),
            [(register, None)] if sum.number == 0 => Some(Argument::Register(register)),
            _ => None,
        });
    }
    let mut registers = std::mem::take(&mut sum.registers);
    let is_index =
        |&(register, factor): &(Register, Option<i64>)| factor.is_some() || register.is_vector_register();
    registers.sort_by_key(|term| (is_index(term), term.0 != Register::RSP));
    match *registers {
        [] => {}
        [only] if is_index(&only) => (memory.index, memory.scale) = only,
        [(base, _)] => memory.base = base,
        [(base, None), index] => (memory.base, (memory.index, memory.scale)) = (base, index),
        _ => return Ok(None),
    }
    Ok(Some(Argument::Memory(Memory { displacement: sum, ..memory })))
}
