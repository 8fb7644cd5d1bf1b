//! Words, numbers and expressions.

use iced_x86::Register;
use smallvec::SmallVec;

use super::super::{Result, registers};
use super::Symbols;

const MOST_NESTING: u32 = 64;

/// What an expression comes to.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Sum {
    pub number: i64,
    pub anchor: Anchor,
    /// In Intel's syntax, the registers that are added, each with its factor if one is written.
    pub registers: SmallVec<[(Register, Option<i64>); 2]>,
    pub has_brackets: bool,
}

/// What a number counts from.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Anchor {
    #[default]
    None,
    /// The start of the statement, whose address is not known.
    Code,
    /// Nothing, but it is a symbol's address.
    Process,
    /// The same with `@GOTPCREL`, so that it stands for a word which holds the address.
    Table,
}

impl Sum {
    pub fn anchored(anchor: Anchor, number: i64) -> Self {
        Self { number, anchor, ..Self::default() }
    }

    pub fn plain(number: i64) -> Self {
        Self::anchored(Anchor::None, number)
    }

    /// The number, if that is all there is to it.
    pub fn absolute(&self) -> Option<i64> {
        (matches!(self.anchor, Anchor::None | Anchor::Process) && self.registers.is_empty())
            .then_some(self.number)
    }

    fn combine(mut self, operator: &str, mut other: Self) -> Option<Self> {
        self.has_brackets |= other.has_brackets;
        match (operator, self.anchor, other.anchor, &mut *self.registers, &*other.registers) {
            ("+", Anchor::None, anchor, ..) | ("+", anchor, Anchor::None, ..) => {
                (self.number, self.anchor) = (self.number.wrapping_add(other.number), anchor);
                self.registers.append(&mut other.registers);
            }
            ("-", _, Anchor::None, _, []) => self.number = self.number.wrapping_sub(other.number),
            ("-", Anchor::Code, Anchor::Code, _, []) => {
                (self.number, self.anchor) = (self.number.wrapping_sub(other.number), Anchor::None)
            }
            ("*", Anchor::None, Anchor::None, [(_, factor @ None)], []) if self.number == 0 => {
                *factor = Some(other.number)
            }
            ("*", _, _, [], [_]) => return other.combine(operator, self),
            _ => self.number = compute(operator, self.absolute()?, other.absolute()?)?,
        }
        Some(self)
    }
}

fn compute(operator: &str, left: i64, right: i64) -> Option<i64> {
    Some(match operator {
        "*" => left.wrapping_mul(right),
        "/" => left.checked_div(right)?,
        "%" => left.checked_rem(right)?,
        "<<" => left.checked_shl(right.try_into().ok()?)?,
        ">>" => (left as u64).checked_shr(right.try_into().ok()?)? as i64,
        "&" => left & right,
        "|" => left | right,
        "^" => left ^ right,
        "&&" => (left != 0 && right != 0).into(),
        "||" => (left != 0 || right != 0).into(),
        // A comparison that holds has all bits set.
        "==" => -i64::from(left == right),
        "!=" | "<>" => -i64::from(left != right),
        "<" => -i64::from(left < right),
        "<=" => -i64::from(left <= right),
        ">" => -i64::from(left > right),
        ">=" => -i64::from(left >= right),
        _ => return None,
    })
}

/// What a letter stands for after a backslash.
pub(super) fn escaped(letter: u8) -> Option<u8> {
    br#"ntrbf\"'"#.iter().position(|&known| known == letter).map(|at| b"\n\t\r\x08\x0c\\\"'"[at])
}

/// The character in single quotes at the start of some text, and its length with those.
pub(super) fn character(text: &str) -> Option<(u8, usize)> {
    match *text.as_bytes() {
        [b'\'', b'\\', letter @ ..128, b'\'', ..] => Some((escaped(letter).unwrap_or(letter), 4)),
        [b'\'', letter @ ..128, b'\'', ..] => Some((letter, 3)),
        _ => None,
    }
}

/// The length of the string at the start of some text, with its quotes.
pub(super) fn string_length(text: &str) -> usize {
    let mut is_escaped = true;
    let end = text.find(|letter| {
        let was_escaped = std::mem::replace(&mut is_escaped, false);
        is_escaped = letter == '\\' && !was_escaped;
        letter == '"' && !was_escaped
    });
    end.map_or(text.len(), |end| end + 1)
}

/// What is left of a statement. A method gives `None` for bad syntax, and an error for what has a better name.
#[derive(Clone, Copy)]
pub(super) struct Scanner<'a> {
    pub rest: &'a str,
    pub is_intel: bool,
    depth: u32,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str, is_intel: bool) -> Self {
        Self { rest: text.trim_start(), is_intel, depth: 0 }
    }

    pub fn is_done(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest.trim_start();
        taken
    }

    pub fn eat(&mut self, text: &str) -> bool {
        self.rest.starts_with(text) && !self.take(text.len()).is_empty()
    }

    /// A name or a number. It is empty if something else is next.
    pub fn word(&mut self) -> &'a str {
        let is_part = |letter: char| letter.is_ascii_alphanumeric() || matches!(letter, '_' | '.' | '$');
        let length = self.rest.find(|letter| !is_part(letter)).unwrap_or(self.rest.len());
        self.take(if self.rest.starts_with('$') { 0 } else { length })
    }

    /// Takes the next word if it is this one, in either case.
    pub fn eat_word(&mut self, word: &str) -> bool {
        self.attempt(|scanner| scanner.word().eq_ignore_ascii_case(word).then_some(())).is_some()
    }

    /// Takes nothing unless `read` succeeds.
    pub fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut ahead = *self;
        read(&mut ahead).inspect(|_| *self = ahead)
    }

    pub fn register(&mut self) -> Option<Register> {
        self.attempt(|scanner| {
            (scanner.eat("%") || scanner.is_intel).then_some(())?;
            match registers::named(&scanner.word().to_ascii_lowercase())? {
                Register::ST0 if scanner.eat("(") => {
                    registers::named(&format!("st{}", scanner.word())).filter(|_| scanner.eat(")"))
                }
                register => Some(register),
            }
        })
    }

    pub fn expression(&mut self, symbols: &mut Symbols) -> Result<Option<Sum>> {
        // From the loosest to the tightest.
        const COMPARISONS: &[&str] = &["==", "!=", "<>", "<", "<=", ">", ">="];
        const GNU: &[&[&str]] =
            &[&["||"], &["&&"], COMPARISONS, &["+", "-"], &["|", "&", "^"], &["*", "/", "%", "<<", ">>"]];
        const INTEL: &[&[&str]] =
            &[&["|"], &["^"], &["&"], COMPARISONS, &["<<", ">>"], &["+", "-"], &["*", "/", "%"]];
        self.operations(if self.is_intel { INTEL } else { GNU }, symbols)
    }

    fn operations(&mut self, levels: &[&[&str]], symbols: &mut Symbols) -> Result<Option<Sum>> {
        let Some((operators, tighter)) = levels.split_first() else { return self.term(symbols) };
        let mut sum = self.operations(tighter, symbols)?;
        while sum.is_some() {
            // `8[rax]` is a sum.
            let implied = (operators[0] == "+" && self.is_intel && self.rest.starts_with('[')).then_some("+");
            let Some(operator) = implied.or_else(|| self.operator(operators)) else {
                break;
            };
            sum = sum
                .zip(self.operations(tighter, symbols)?)
                .and_then(|(left, right)| left.combine(operator, right));
        }
        Ok(sum)
    }

    /// Takes the next operator if it is one of these, and not just the start of a longer one.
    fn operator(&mut self, wanted: &[&str]) -> Option<&'a str> {
        let is_long =
            ["||", "&&", "==", "!=", "<>", "<=", ">=", "<<", ">>"].iter().any(|it| self.rest.starts_with(it));
        let next = self.rest.get(..1 + usize::from(is_long))?;
        wanted.contains(&next).then(|| self.take(next.len()))
    }

    fn term(&mut self, symbols: &mut Symbols) -> Result<Option<Sum>> {
        self.depth += 1;
        let term = if self.depth < MOST_NESTING { self.nested_term(symbols) } else { Ok(None) };
        self.depth -= 1;
        term
    }

    fn nested_term(&mut self, symbols: &mut Symbols) -> Result<Option<Sum>> {
        for (sign, left, operator) in [("-", 0, "-"), ("+", 0, "+"), ("~", -1, "^")] {
            if self.eat(sign) {
                return Ok(self.term(symbols)?.and_then(|term| Sum::plain(left).combine(operator, term)));
            }
        }
        if self.eat("!") {
            return Ok(self.term(symbols)?.and_then(|term| Some(Sum::plain((term.absolute()? == 0).into()))));
        }
        for (open, close) in [("(", ")"), ("[", "]")] {
            if self.eat(open) {
                let inner = self.expression(symbols)?.filter(|_| self.eat(close));
                return Ok(inner.map(|sum| Sum { has_brackets: sum.has_brackets || open == "[", ..sum }));
            }
        }
        if let Some((letter, length)) = character(self.rest) {
            self.take(length);
            return Ok(Some(Sum::plain(letter.into())));
        }
        if let Some(register) = self.is_intel.then(|| self.register()).flatten() {
            return Ok(Some(Sum { registers: smallvec::smallvec![(register, None)], ..Sum::default() }));
        }
        let word = self.word();
        if let Some(number) = self.number(word) {
            return Ok(Some(Sum::plain(number as i64)));
        }
        let Some(mut sum) = (!word.is_empty()).then(|| symbols.get(word)).transpose()? else {
            return Ok(None);
        };
        if sum.anchor == Anchor::Process && self.eat("@") && !self.eat_word("PLT") {
            sum.anchor = Anchor::Table;
            return Ok(self.eat_word("GOTPCREL").then_some(sum));
        }
        Ok(Some(sum))
    }

    fn number(&self, word: &str) -> Option<u64> {
        let word =
            word.starts_with(|first: char| first.is_ascii_digit()).then(|| word.to_ascii_lowercase())?;
        let word = word.trim_end_matches(['u', 'l']);
        let (digits, radix) = match word.split_at_checked(2) {
            Some(("0x", digits)) => (digits, 16),
            _ if let Some(digits) = word.strip_suffix('h').filter(|_| self.is_intel) => (digits, 16),
            Some(("0b", digits)) => (digits, 2),
            _ if word.starts_with('0') => (word, 8),
            _ => (word, 10),
        };
        u64::from_str_radix(digits, radix).ok()
    }
}
