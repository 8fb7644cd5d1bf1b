//! Puts operands into a template, as LLVM prints them.

use std::fmt::Write;

use super::assembler::ADDRESS_PREFIX;
use super::{Known, Operand, Result, Seat, registers};

pub(super) struct Filler<'a> {
    pub operands: &'a [Operand],
    pub seats: &'a [Seat],
    pub is_intel: bool,
}

/// The name of the place from which a statement goes to the indirect target with this number.
pub(super) fn label(number: usize) -> String {
    format!(".Ljit_host_target{number}")
}

impl Filler<'_> {
    pub fn fill(&self, mut template: &str, out: &mut String) -> Result<()> {
        // Which of the texts in `$(att$|intel$)` this is in.
        let mut variant = None;
        loop {
            let is_shown = variant.is_none_or(|variant| variant == usize::from(self.is_intel));
            let (plain, escape) = template.split_once('$').unwrap_or((template, ""));
            out.push_str(if is_shown { plain } else { "" });
            let mut length = 1;
            match escape.as_bytes().first() {
                None => return Ok(()),
                Some(b'$') => out.extend((is_shown && !self.is_intel).then_some('$')),
                Some(b'(') => variant = Some(0),
                Some(b'|') if variant.is_none() => out.push('|'),
                Some(b'|') => variant = variant.map(|variant| variant + 1),
                Some(b')') if variant.is_none() => out.push('}'),
                Some(b')') => variant = None,
                Some(&first) => {
                    let digits = escape.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(escape.len());
                    length = escape.find('}').filter(|_| first == b'{').map_or(digits, |end| end + 1);
                    let reference = &escape[..length];
                    if is_shown || length == 0 {
                        self.write(reference.trim_matches(['{', '}']), out)
                            .ok_or_else(|| format!("the operand `${reference}`"))?;
                    }
                }
            }
            template = &escape[length..];
        }
    }

    fn write(&self, reference: &str, out: &mut String) -> Option<()> {
        let (number, modifier) = reference.split_once(':').unwrap_or((reference, ""));
        let text = match (number, modifier) {
            // Each statement has labels of its own anyway.
            ("", "uid") => "0".into(),
            ("", "comment") => "#".into(),
            ("", "private") => ".L".into(),
            _ => self.operand(self.operands.get(number.parse::<usize>().ok()?)?, modifier)?,
        };
        out.write_str(&text).ok()
    }

    fn operand(&self, operand: &Operand, modifier: &str) -> Option<String> {
        Some(match (operand, modifier) {
            (&Operand::Register { binding, .. }, "a") => self.memory(Some(binding), 0, None),
            (Operand::Register { .. }, "A") => format!("*{}", self.operand(operand, "")?),
            (&Operand::Register { binding, bits }, _) => {
                let Seat::Register(register) = self.seats[binding] else { return None };
                let is_general = register < 16;
                let bits = match (modifier, is_general) {
                    ("h", true) => return Some(self.register(registers::name_of_second_byte(register)?)),
                    ("V", true) => return Some(registers::name(register, 64)),
                    ("b" | "w" | "k" | "q", true) => 8 << "bwkq".find(modifier)?,
                    ("x" | "t" | "g", false) => 128 << "xtg".find(modifier)?,
                    ("" | "c" | "P", _) => bits,
                    _ => return None,
                };
                self.register(&registers::name(register, bits))
            }
            (Operand::Named(name), "") => self.register(name),
            (&Operand::Memory { base, offset, segment }, "H") => self.memory(base, offset + 8, segment),
            (&Operand::Memory { base, offset, segment }, "" | "b" | "h" | "w" | "k" | "q" | "P" | "a") => {
                self.memory(base, offset, segment)
            }
            (&Operand::Constant(Known::Number(number)), "n") => number.wrapping_neg().to_string(),
            (&Operand::Constant(known), _) => {
                let bare = match known {
                    Known::Number(number) => number.to_string(),
                    Known::Address(address) => format!("{ADDRESS_PREFIX}{address}"),
                };
                match (modifier, known) {
                    ("a", Known::Address(_)) if self.is_intel => format!("[rip + {bare}]"),
                    ("a", Known::Address(_)) => format!("{bare}(%rip)"),
                    ("a" | "c" | "P" | "p", _) => bare,
                    ("" | "b" | "h" | "w" | "k" | "q", _) if self.is_intel => bare,
                    ("" | "b" | "h" | "w" | "k" | "q", _) => format!("${bare}"),
                    _ => return None,
                }
            }
            (&Operand::Label(number), "" | "l" | "c" | "P") => label(number),
            _ => return None,
        })
    }

    fn register(&self, name: &str) -> String {
        if self.is_intel { name.into() } else { format!("%{name}") }
    }

    fn memory(&self, base: Option<usize>, offset: i64, segment: Option<&str>) -> String {
        let segment = segment.map_or(String::new(), |segment| self.register(segment) + ":");
        let (base, offset) = match base.map(|binding| self.seats[binding]) {
            Some(Seat::Register(register)) => (Some(registers::name(register, 64)), offset),
            Some(Seat::Frame(distance)) => (Some("rbp".into()), offset + i64::from(distance)),
            None => (None, offset),
        };
        match (base, self.is_intel) {
            (Some(base), true) => format!("{segment}[{base} + {offset}]"),
            (None, true) => format!("{segment}[{offset}]"),
            (Some(base), false) if offset == 0 => format!("{segment}(%{base})"),
            (Some(base), false) => format!("{segment}{offset}(%{base})"),
            (None, false) => format!("{segment}{offset}"),
        }
    }
}
