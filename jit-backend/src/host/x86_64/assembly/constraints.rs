//! What the codes in a constraint mean.

use std::ops::RangeInclusive;

use iced_x86::Register;

use super::Result;
use super::registers::{self, ANY_GENERAL, LOW_VECTORS, MASKS, Registers, VECTORS};
use crate::assembly::Constraint;

/// Where one alternative lets an operand be.
#[derive(Default)]
pub(super) struct Allowed<'a> {
    pub registers: Registers,
    pub unit: Option<Unit>,
    pub in_memory: bool,
    /// Whether its value is an address, which is printed as the memory there.
    pub is_address: bool,
    pub numbers: Option<RangeInclusive<i64>>,
    pub as_symbol: bool,
    /// The output whose register it shares.
    pub tie: Option<usize>,
    /// The condition on the flags that it is.
    pub condition: Option<&'a str>,
    /// Whether it takes `rax` and `rdx` together, if it needs both.
    pub as_pair: bool,
}

/// Registers that the emitter never uses, with the number of one or else a free choice.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unit {
    X87(Option<u32>),
    Mmx(Option<u32>),
}

impl<'a> Constraint<'a> {
    /// Is an output whatever one register or the flags hold, even if the assembly does nothing?
    pub fn names_register(&self) -> bool {
        self.codes.contains(['{', 'a', 'b', 'c', 'd', 'S', 'D', 'A', 't', 'u'])
    }

    pub(super) fn alternatives(&self) -> usize {
        self.codes.split('|').count()
    }

    /// The register of a clobber. Any other name, such as `memory` or `flags`, stands for what is never kept anyway.
    pub(super) fn clobbered(&self) -> Option<Register> {
        register_in_braces(self.codes.strip_prefix('{')?.strip_suffix('}')?)
    }

    pub(super) fn allowed(&self, alternative: usize) -> Result<Allowed<'a>> {
        let mut rest = self.codes.split('|').take(alternative + 1).last().unwrap_or_default();
        let mut allowed = Allowed::default();
        while let Some(first) = rest.chars().next() {
            let length = match first {
                '{' => rest.find('}').map_or(rest.len(), |end| end + 1),
                '^' => 3,
                '0'..='9' => rest.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(rest.len()),
                _ => 1,
            };
            let unknown = || format!("the constraint `{}`", self.codes);
            let (code, after) = rest.split_at_checked(length).ok_or_else(unknown)?;
            allowed.add(code).ok_or_else(unknown)?;
            rest = after;
        }
        Ok(allowed)
    }
}

fn register_in_braces(name: &str) -> Option<Register> {
    registers::named(&name.to_ascii_lowercase().replace(['(', ')'], ""))
}

impl<'a> Allowed<'a> {
    fn add(&mut self, code: &'a str) -> Option<()> {
        const ANY: RangeInclusive<i64> = i64::MIN..=i64::MAX;
        match code {
            "r" | "q" | "l" => self.registers |= ANY_GENERAL,
            "p" => self.is_address = true,
            "R" => self.registers |= 0xff & ANY_GENERAL,
            "Q" => self.registers |= 0xf,
            "a" | "c" | "d" | "b" | "S" | "D" => self.registers |= 1 << "acdb..SD".find(code)?,
            "A" => (self.registers, self.as_pair) = (1, true),
            "x" | "^Yi" | "^Yt" | "^Y2" => self.registers |= LOW_VECTORS,
            "v" => self.registers |= VECTORS,
            "^Yz" => self.registers |= 1 << 16,
            "k" => self.registers |= MASKS,
            "^Yk" => self.registers |= MASKS & MASKS << 1,
            "t" => self.unit = Some(Unit::X87(Some(0))),
            "u" => self.unit = Some(Unit::X87(Some(1))),
            "f" => self.unit = Some(Unit::X87(None)),
            "y" | "^Ym" => self.unit = Some(Unit::Mmx(None)),
            "m" | "o" | "V" | "<" | ">" => self.in_memory = true,
            "i" => (self.numbers, self.as_symbol) = (Some(ANY), true),
            "s" | "^Ws" => self.as_symbol = true,
            "n" | "E" | "F" | "L" => self.numbers = Some(ANY),
            "Z" => self.numbers = Some(0..=u32::MAX.into()),
            "I" | "O" => self.numbers = Some(0..=if code == "I" { 31 } else { 127 }),
            "J" => self.numbers = Some(0..=63),
            "K" => self.numbers = Some(-128..=127),
            "M" => self.numbers = Some(0..=3),
            "N" => self.numbers = Some(0..=255),
            "e" => self.numbers = Some(i32::MIN.into()..=i32::MAX.into()),
            "g" | "X" => ["i", "m", "r"].into_iter().try_for_each(|code| self.add(code))?,
            _ if let Ok(output) = code.parse() => self.tie = Some(output),
            _ => self.add_name(code.strip_prefix('{')?.strip_suffix('}')?)?,
        }
        Some(())
    }

    fn add_name(&mut self, name: &'a str) -> Option<()> {
        if let Some(condition) = name.strip_prefix("@cc") {
            self.condition = Some(condition);
            return self.add("r");
        }
        match register_in_braces(name)? {
            Register::AH | Register::BH | Register::CH | Register::DH => return None,
            x87 if x87.is_st() => self.unit = Some(Unit::X87(Some(x87 as u32 - Register::ST0 as u32))),
            mmx if mmx.is_mm() => self.unit = Some(Unit::Mmx(Some(mmx as u32 - Register::MM0 as u32))),
            other => self.registers |= Some(registers::set_of(other)).filter(|&set| set != 0)?,
        }
        Some(())
    }
}
