//! Directives: data, alignment, the syntax, and sections.

use std::str::FromStr;

use super::super::Result;
use super::expression::{Scanner, escaped, string_length};
use super::{Assembled, Pass};
use crate::host::emit::NOPS;

/// Sections that only tools read, by how their names start. Whatever goes there is left out.
const NOTES: [&str; 7] = [".note", ".debug", ".comment", ".stapsdt", ".probes", ".discard", ".llvm"];
const MOST_FILLED_BYTES: i64 = 1 << 20;
const MOST_ALIGNMENT: u32 = 4096;

/// For the current section, the one before it, and each such pair that has been pushed: is it skipped?
#[derive(Clone, Default)]
pub(super) struct Sections {
    current: [bool; 2],
    pushed: Vec<[bool; 2]>,
}

impl Sections {
    pub fn is_skipped(&self) -> bool {
        self.current[0]
    }

    /// Is the same skipped in both, now and after each `.popsection`?
    pub fn is_as_deep_as(&self, other: &Self) -> bool {
        self.is_skipped() == other.is_skipped() && self.pushed == other.pushed
    }

    fn enter(&mut self, name: &str) -> Result<()> {
        let is_note = NOTES.iter().any(|stem| name.starts_with(stem));
        // Code in another section would not be run by falling into it.
        if !is_note && (name != ".text" || !self.is_skipped()) {
            return Err(format!("the section `{name}`"));
        }
        self.current = [is_note, self.current[0]];
        Ok(())
    }
}

impl Pass {
    pub(super) fn directive(&mut self, name: &str, mut scanner: Scanner) -> Result<()> {
        let malformed = format!("the directive `{}`", format!("{name} {}", scanner.rest).trim_end());
        match &*name.to_ascii_lowercase() {
            ".intel_syntax" => self.is_intel = true,
            ".att_syntax" if scanner.rest != "noprefix" => self.is_intel = false,
            ".text" if !self.sections.is_skipped() => {}
            ".text" => self.sections.enter(name)?,
            ".section" | ".pushsection" => {
                self.sections.pushed.extend((name == ".pushsection").then_some(self.sections.current));
                self.sections.enter(
                    scanner.rest.split(',').next().unwrap_or_default().trim_matches([' ', '\t', '"']),
                )?
            }
            ".popsection" => self.sections.current = self.sections.pushed.pop().ok_or(malformed)?,
            ".previous" => self.sections.current.reverse(),
            ".code64" | ".file" | ".loc" | ".type" | ".size" | ".ident" => {}
            // No other code sees a label, whatever these say of it.
            ".globl" | ".global" | ".local" | ".weak" | ".hidden" | ".protected" => {}
            name if name.starts_with(".cfi_") || self.sections.is_skipped() => {}
            ".set" | ".equ" => {
                let symbol = Some(scanner.word()).filter(|_| scanner.eat(",")).ok_or(malformed)?;
                self.assign(symbol, scanner)?
            }
            name @ (".ascii" | ".asciz" | ".string") => {
                let bytes = strings(scanner, name != ".ascii").ok_or(malformed)?;
                self.put(&bytes)
            }
            ".float" | ".single" => self.put(&floats(scanner, f32::to_le_bytes).ok_or(malformed)?),
            ".double" => self.put(&floats(scanner, f64::to_le_bytes).ok_or(malformed)?),
            name => {
                let make = data(name).ok_or_else(|| malformed.clone())?;
                let numbers = self.numbers(scanner)?;
                let bytes =
                    numbers.and_then(|numbers| make.bytes(&numbers, &mut self.out)).ok_or(malformed)?;
                self.put(&bytes)
            }
        }
        Ok(())
    }

    pub(super) fn assign(&mut self, symbol: &str, mut scanner: Scanner) -> Result<()> {
        let value = scanner.expression(&mut self.symbols)?.filter(|_| scanner.is_done());
        self.symbols.defined.insert(symbol.into(), value.ok_or_else(|| format!("the value of `{symbol}`"))?);
        Ok(())
    }

    /// A list, in which some may be left out.
    fn numbers(&mut self, mut scanner: Scanner) -> Result<Option<Vec<Option<i64>>>> {
        let mut numbers = Vec::new();
        while !scanner.is_done() {
            if scanner.eat(",") {
                numbers.push(None);
                continue;
            }
            let number = scanner.expression(&mut self.symbols)?.and_then(|sum| sum.absolute());
            if number.is_none() || !(scanner.is_done() || scanner.eat(",")) {
                return Ok(None);
            }
            numbers.push(number);
        }
        Ok(Some(numbers))
    }
}

/// What a directive makes of its numbers.
#[derive(Clone, Copy)]
enum Data {
    Words(usize),
    Space,
    Fill,
    Nops,
    Align { is_logarithm: bool },
}

fn data(directive: &str) -> Option<Data> {
    Some(match directive {
        ".byte" => Data::Words(1),
        ".short" | ".word" | ".value" | ".2byte" => Data::Words(2),
        ".long" | ".int" | ".4byte" => Data::Words(4),
        ".quad" | ".8byte" => Data::Words(8),
        ".zero" | ".skip" | ".space" => Data::Space,
        ".nops" => Data::Nops,
        ".fill" => Data::Fill,
        ".align" | ".balign" => Data::Align { is_logarithm: false },
        ".p2align" => Data::Align { is_logarithm: true },
        _ => return None,
    })
}

impl Data {
    /// What is to follow the code so far.
    fn bytes(self, numbers: &[Option<i64>], code: &mut Assembled) -> Option<Vec<u8>> {
        let number = |at: usize| numbers.get(at).copied().flatten();
        let count = |count: i64| (count <= MOST_FILLED_BYTES).then_some(count.max(0) as usize);
        let word = |number: i64, size: usize| {
            let fits = size == 8 || (-1 << (8 * size - 1)..1 << (8 * size)).contains(&number);
            fits.then(|| number.to_le_bytes()[..size].to_vec())
        };
        Some(match self {
            Self::Words(size) => {
                numbers.iter().map(|&it| word(it?, size)).collect::<Option<Vec<_>>>()?.concat()
            }
            Self::Space => word(number(1).unwrap_or(0), 1)?.repeat(count(number(0)?)?),
            Self::Fill => {
                let size = Some(number(1).unwrap_or(1)).filter(|size| (1..=8).contains(size))?;
                word(number(2).unwrap_or(0), size as usize)?.repeat(count(number(0)?)?)
            }
            Self::Nops => nops(count(number(0)?)?, count(number(1).filter(|&most| most > 0).unwrap_or(8))?),
            Self::Align { is_logarithm } => {
                let unit = if is_logarithm { 1 << number(0)?.clamp(0, 32) } else { number(0)?.max(1) };
                let unit =
                    u32::try_from(unit).ok().filter(|&it| it.is_power_of_two() && it <= MOST_ALIGNMENT)?;
                code.align = code.align.max(unit);
                let missing = code.bytes.len().next_multiple_of(unit as usize) - code.bytes.len();
                match number(1).filter(|&byte| byte != 0x90) {
                    _ if number(2).is_some_and(|most| missing as i64 > most) => Vec::new(),
                    Some(byte) => word(byte, 1)?.repeat(missing),
                    None => nops(missing, 8),
                }
            }
        })
    }
}

fn nops(bytes: usize, longest: usize) -> Vec<u8> {
    let longest = longest.min(NOPS.len());
    (0..bytes).step_by(longest).flat_map(|at| NOPS[(bytes - at).min(longest) - 1]).copied().collect()
}

fn floats<T: FromStr, const N: usize>(scanner: Scanner, bytes: fn(T) -> [u8; N]) -> Option<Vec<u8>> {
    let all = scanner.rest.split(',').map(|text| text.trim().parse().ok().map(bytes));
    Some(all.collect::<Option<Vec<_>>>()?.concat())
}

fn strings(mut scanner: Scanner, are_terminated: bool) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    while !scanner.is_done() {
        let mut rest = scanner.take(string_length(scanner.rest)).strip_prefix('"')?.strip_suffix('"')?;
        while let Some((plain, escape)) = rest.split_once('\\') {
            bytes.extend(plain.bytes());
            let (digits, radix, most) =
                escape.strip_prefix('x').map_or((escape, 8, 3), |digits| (digits, 16, 2));
            let length = digits.chars().take(most).take_while(|letter| letter.is_digit(radix)).count();
            let (byte, after) = match length {
                0 => (escaped(*escape.as_bytes().first()?)?, &escape[1..]),
                _ => (u8::from_str_radix(&digits[..length], radix).ok()?, &digits[length..]),
            };
            bytes.push(byte);
            rest = after;
        }
        bytes.extend(rest.bytes().chain(are_terminated.then_some(0)));
        scanner.eat(",");
    }
    Some(bytes)
}
