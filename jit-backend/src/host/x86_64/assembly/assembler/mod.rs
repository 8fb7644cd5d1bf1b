//! Assembles text in AT&T's or Intel's syntax. The instructions are those of iced-x86's tables, which are built when
//! the first one is met.
//!
//! The text is read again and again, each time with the labels where the last pass left them, until none moves.
//! An instruction never shrinks from one pass to the next, so that this ends.

mod blocks;
mod directives;
mod expression;
mod forms;
mod operands;
mod spellings;

use std::borrow::Cow;

use expression::{Anchor, Scanner, Sum};
use iced_x86::Register;
use operands::{Argument, Line, Memory};
use rustc_hash::FxHashMap;

use super::Result;

/// With a number after it, this names that address of the process.
pub(super) const ADDRESS_PREFIX: &str = "__jit_host_address_";
const MOST_PASSES: usize = 32;
const POOL: &str = "the pool";

#[derive(Default)]
pub(crate) struct Assembled {
    pub bytes: Vec<u8>,
    /// What its address must be a multiple of.
    pub align: u32,
    /// The offset of each 32-bit field that is to hold the distance from itself to an address.
    pub references: Vec<(u32, u64)>,
}

pub(super) fn assemble(text: &str) -> Result<Assembled> {
    let (statements, mut earlier) = (statements(text), None);
    let mut lengths = vec![0; statements.len()];
    for _ in 0..MOST_PASSES {
        let symbols = Symbols { earlier, ..Symbols::default() };
        let mut pass =
            Pass { symbols, out: Assembled { align: 1, ..Assembled::default() }, ..Pass::default() };
        for (statement, length) in statements.iter().zip(&mut lengths) {
            pass.statement(statement, length)?;
        }
        pass.blocks.finish()?;
        let Pass { symbols, out, .. } = pass.finish();
        if !symbols.has_looked_ahead || symbols.earlier.as_ref() == Some(&symbols.defined) {
            return Ok(out);
        }
        earlier = Some(symbols.defined);
    }
    Err("labels that never settle".into())
}

/// Is a template only comments, `nop` and alignment?
pub(crate) fn is_idle(template: &[u8]) -> bool {
    statements(&String::from_utf8_lossy(template)).iter().all(|statement| {
        statement == "nop" || [".align", ".balign", ".p2align"].iter().any(|word| statement.starts_with(word))
    })
}

/// The statements that are not empty, without comments.
fn statements(text: &str) -> Vec<String> {
    let (mut all, mut rest) = (vec![String::new()], text);
    while let Some(first) = rest.chars().next() {
        let through = |end: &str, from| rest[from..].find(end).map_or(rest.len(), |at| from + at + end.len());
        let (length, is_kept, is_end) = match first {
            '\n' | ';' => (1, false, true),
            '#' => (through("\n", 1), false, true),
            '/' if rest.starts_with("//") => (through("\n", 2), false, true),
            '/' if rest.starts_with("/*") => (through("*/", 2), false, false),
            '"' => (expression::string_length(rest), true, false),
            '\'' => (expression::character(rest).map_or(1, |(_, length)| length), true, false),
            _ => (first.len_utf8(), true, false),
        };
        all.last_mut().expect("there is always one").push_str(if is_kept { &rest[..length] } else { " " });
        all.extend(is_end.then(String::new));
        rest = &rest[length..];
    }
    all.iter().map(|statement| statement.trim()).filter(|text| !text.is_empty()).map(String::from).collect()
}

#[derive(Default)]
struct Symbols {
    defined: FxHashMap<String, Sum>,
    /// What the last pass defined.
    earlier: Option<FxHashMap<String, Sum>>,
    /// How often each label that is a number has been defined so far.
    counts: FxHashMap<String, u32>,
    here: i64,
    has_looked_ahead: bool,
}

impl Symbols {
    fn define_label(&mut self, name: &str) {
        let key = match name.bytes().all(|letter| letter.is_ascii_digit()) {
            true => {
                let count = self.counts.entry(name.into()).or_default();
                *count += 1;
                format!("{name}:{count}")
            }
            false => name.into(),
        };
        self.defined.insert(key, Sum::anchored(Anchor::Code, self.here));
    }

    fn get(&mut self, name: &str) -> Result<Sum> {
        if let Some(address) = name.strip_prefix(ADDRESS_PREFIX).and_then(|digits| digits.parse::<u64>().ok())
        {
            return Ok(Sum::anchored(Anchor::Process, address as i64));
        }
        let key = match name.strip_suffix(['b', 'f']).filter(|number| number.parse::<u32>().is_ok()) {
            Some(number) => {
                let count = self.counts.get(number).copied().unwrap_or(0);
                Cow::Owned(format!("{number}:{}", count + u32::from(name.ends_with('f'))))
            }
            None => Cow::Borrowed(name),
        };
        let here = Sum::anchored(Anchor::Code, self.here);
        if let Some(known) = self.defined.get(&*key).or((name == ".").then_some(&here)) {
            return Ok(known.clone());
        }
        self.has_looked_ahead = true;
        let guess = self.earlier.as_ref().map_or(Some(here), |earlier| earlier.get(&*key).cloned());
        guess.ok_or_else(|| format!("the symbol `{name}`, which is neither its own label nor an operand"))
    }
}

#[derive(Default)]
struct Pass {
    symbols: Symbols,
    out: Assembled,
    is_intel: bool,
    sections: directives::Sections,
    blocks: blocks::Blocks,
    /// The addresses that the code reads from words after its end.
    pool: Vec<i64>,
}

impl Pass {
    /// An instruction gets at least the `length` that it had in the last pass.
    fn statement(&mut self, text: &str, length: &mut usize) -> Result<()> {
        let mut scanner = Scanner::new(text, self.is_intel);
        loop {
            if self.blocks.takes(scanner, &self.sections)? {
                return Ok(());
            }
            let word = scanner.word();
            if !word.is_empty() && scanner.eat(":") {
                self.symbols.define_label(word);
            } else if !word.is_empty() && scanner.eat("=") {
                return self.assign(word, scanner);
            } else if word.starts_with('.') {
                return self.directive(word, scanner);
            } else if self.sections.is_skipped() || word.is_empty() && scanner.is_done() {
                return Ok(());
            } else if let Some(prefix) = spellings::prefix(&word.to_ascii_lowercase()) {
                self.put(&[prefix]);
            } else {
                let unknown =
                    || format!("the instruction `{}`", text.split_whitespace().collect::<Vec<_>>().join(" "));
                let line = Line::read(word, scanner, &mut self.symbols)?.ok_or_else(unknown)?;
                return self.instruction(line, length)?.ok_or_else(unknown);
            }
        }
    }

    fn instruction(&mut self, mut line: Line, length: &mut usize) -> Result<Option<()>> {
        let outside = self.reach_outside(&mut line)?;
        let Some(encoded) = forms::encode(&line, self.symbols.here, *length) else { return Ok(None) };
        *length = encoded.bytes.len();
        if let Some(address) = outside {
            let beyond = (encoded.bytes.len() - encoded.displacement) as u64;
            let field = (self.out.bytes.len() + encoded.displacement) as u32;
            self.out.references.push((field, (address as u64).wrapping_sub(beyond)));
        }
        self.put(&encoded.bytes);
        Ok(Some(()))
    }

    /// An address of the process may be too far for 32 bits, so it is read from the pool wherever that means the
    /// same. Returns the address if the instruction still needs the distance to it.
    fn reach_outside(&mut self, line: &mut Line) -> Result<Option<i64>> {
        let (is_lea, is_jump) =
            (line.name.starts_with("lea"), ["call", "jmp"].map(|it| line.name.starts_with(it)));
        for argument in &mut line.arguments {
            let address = match argument {
                Argument::Immediate(sum) if sum.anchor == Anchor::Process && is_jump.contains(&true) => {
                    sum.number
                }
                Argument::Memory(Memory { base: Register::RIP, displacement, .. }) => {
                    match displacement.anchor {
                        Anchor::Process if !is_lea => {
                            let own = Sum::anchored(Anchor::Code, self.symbols.here);
                            return Ok(Some(std::mem::replace(displacement, own).number));
                        }
                        Anchor::Process => {
                            line.name = line.name.replacen("lea", "mov", 1);
                            displacement.number
                        }
                        Anchor::Table => displacement.number,
                        Anchor::None | Anchor::Code => continue,
                    }
                }
                _ => continue,
            };
            let mut displacement = self.symbols.get(POOL)?;
            displacement.number += 8 * self.pool.len() as i64;
            self.pool.push(address);
            *argument = Argument::Memory(Memory { base: Register::RIP, displacement, ..Memory::default() });
        }
        Ok(None)
    }

    fn put(&mut self, bytes: &[u8]) {
        self.out.bytes.extend_from_slice(bytes);
        self.symbols.here = self.out.bytes.len() as i64;
    }

    fn finish(mut self) -> Self {
        if !self.pool.is_empty() {
            // jmp, over the pool
            self.put(&[0xe9]);
            self.put(&(8 * self.pool.len() as u32).to_le_bytes());
            self.symbols.define_label(POOL);
            std::mem::take(&mut self.pool).into_iter().for_each(|address| self.put(&address.to_le_bytes()));
        }
        self
    }
}
