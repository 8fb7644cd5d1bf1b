//! The lexer: a position in the text that always rests on the first byte of a token.
//!
//! There are no token objects. The parser looks at the next byte and asks for the kind of token that it
//! expects there, and gets a slice of the text.

use std::borrow::Cow;

use memchr::{memchr, memchr2, memchr3, memmem, memrchr2};

use crate::Name;

/// Why reading stopped, and at which byte.
#[derive(Debug)]
pub(super) struct Failure {
    pub(super) at: usize,
    pub(super) message: String,
}

pub(super) type Parsed<T> = Result<T, Box<Failure>>;

#[cold]
pub(super) fn failure(at: usize, message: impl Into<String>) -> Box<Failure> {
    Box::new(Failure { at, message: message.into() })
}

/// Gives a refusal its place in the text.
pub(super) trait Place<T> {
    fn at(self, at: usize) -> Parsed<T>;
}

impl<T> Place<T> for Result<T, String> {
    #[inline]
    fn at(self, at: usize) -> Parsed<T> {
        self.map_err(|message| failure(at, message))
    }
}

/// The name of a local value or a block: `%7` is not `%"7"`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Local<'a> {
    Numbered(u32),
    Named(Cow<'a, [u8]>),
}

impl std::fmt::Display for Local<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Numbered(number) => write!(out, "%{number}"),
            Self::Named(name) => write!(out, "%{}", shown(name)),
        }
    }
}

/// No name holds a NUL.
const QUOTED: &[u8] = b"\0";

/// A [name](Cursor::name) as the IR holds it.
pub(super) fn unmarked(name: &[u8]) -> &[u8] {
    name.strip_prefix(QUOTED).filter(|rest| is_number(rest)).unwrap_or(name)
}

pub(super) fn is_number(name: &[u8]) -> bool {
    !name.is_empty() && name.iter().all(u8::is_ascii_digit)
}

/// Part of the text, fit for a message.
pub(super) fn shown(bytes: &[u8]) -> String {
    let bytes = unmarked(bytes);
    const LONGEST: usize = 200;
    let visible = |letter: char| match letter {
        _ if letter.is_control() => "?".into(),
        // Text that is pasted from a web page has these, and they look like the spaces that were meant.
        '\u{200b}' | '\u{feff}' | '\u{a0}' | '\u{2000}'..='\u{200a}' | '\u{202f}' | '\u{3000}' => {
            format!("<U+{:04X}>", u32::from(letter))
        }
        _ => letter.to_string(),
    };
    let text: String =
        String::from_utf8_lossy(&bytes[..bytes.len().min(LONGEST)]).chars().map(visible).collect();
    if bytes.len() > LONGEST { text + "..." } else { text }
}

/// A name or string as the IR holds it.
pub(super) fn to_name(bytes: &[u8], at: usize) -> Parsed<Name> {
    str::from_utf8(bytes).map(Name::new).map_err(|_| failure(at, "a name that is not UTF-8 is unsupported"))
}

const OPEN_COMMENT: &str = "this comment is never closed";

const IN_NAME: u8 = 1;
const STARTS_GAP: u8 = 2;

static CLASSES: [u8; 256] = {
    let (mut classes, mut byte) = ([0; 256], 0);
    while byte < classes.len() {
        classes[byte] = match byte as u8 {
            b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'.' | b'$' | b'-' | 0x80.. => IN_NAME,
            b' ' | b'\t' | b'\n' | b'\r' | b';' | b'/' => STARTS_GAP,
            _ => 0,
        };
        byte += 1;
    }
    classes
};

#[inline]
pub(super) fn is_in_name(byte: u8) -> bool {
    CLASSES[byte as usize] == IN_NAME
}

#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    pub(super) text: &'a [u8],
    pub(super) at: usize,
}

impl<'a> Cursor<'a> {
    /// A cursor on the first token.
    pub(super) fn new(text: &'a [u8]) -> Self {
        let mut cursor = Self { text, at: 0 };
        cursor.advance(if text.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 });
        cursor
    }

    #[inline(always)]
    fn byte(&self, at: usize) -> u8 {
        self.text.get(at).copied().unwrap_or(0)
    }

    /// The next byte, or 0 at the end.
    #[inline(always)]
    pub(super) fn peek(&self) -> u8 {
        self.byte(self.at)
    }

    /// The byte that follows the next.
    #[inline(always)]
    pub(super) fn peek_second(&self) -> u8 {
        self.byte(self.at + 1)
    }

    #[inline(always)]
    pub(super) fn rest(&self) -> &'a [u8] {
        self.text.get(self.at..).unwrap_or_default()
    }

    /// Steps over a token of this length, and over the space and comments that follow it.
    #[inline(always)]
    pub(super) fn advance(&mut self, length: usize) {
        let mut at = self.at + length;
        if self.byte(at) == b' ' {
            at += 1;
        }
        self.at = at;
        if CLASSES[self.byte(at) as usize] == STARTS_GAP {
            self.skip_gap();
        }
    }

    /// Most gaps that are more than one space are the start of an indented line.
    #[inline]
    fn skip_gap(&mut self) {
        match *self.rest() {
            [b'\n', b' ', b' ', next, ..] if CLASSES[next as usize] != STARTS_GAP => self.at += 3,
            _ => self.skip_any_gap(),
        }
    }

    #[inline(never)]
    fn skip_any_gap(&mut self) {
        let mut at = self.at;
        self.at = loop {
            at = match self.byte(at) {
                b' ' | b'\n' | b'\t' | b'\r' => {
                    // LLVM pads each label with some fifty spaces.
                    while self.text.get(at + 1..at + 9) == Some(&[b' '; 8]) {
                        at += 8;
                    }
                    at + 1
                }
                b';' => self.line_end(at),
                // The cursor rests on a comment that is never closed, and whoever expects a token there refuses it.
                b'/' if let Some(end) = self.block_comment_end(at) => end,
                _ => break at,
            };
        };
    }

    fn line_end(&self, from: usize) -> usize {
        memchr2(b'\n', b'\r', &self.text[from..]).map_or(self.text.len(), |length| from + length)
    }

    #[cold]
    fn block_comment_end(&self, start: usize) -> Option<usize> {
        memmem::find(self.text[start..].strip_prefix(b"/*")?, b"*/").map(|length| start + length + 4)
    }

    /// Steps over this punctuation, if it is next.
    #[inline(always)]
    pub(super) fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == byte;
        if found {
            self.advance(1);
        }
        found
    }

    #[inline(always)]
    pub(super) fn expect(&mut self, byte: u8) -> Parsed<()> {
        if self.eat(byte) { Ok(()) } else { Err(self.expected(format_args!("`{}`", byte as char))) }
    }

    /// Steps over several tokens at once, if they are spelled exactly like this. It ends in a space.
    #[inline(always)]
    pub(super) fn eat_phrase(&mut self, phrase: &str) -> bool {
        let found = self.rest().starts_with(phrase.as_bytes());
        if found {
            self.advance(phrase.len() - 1);
        }
        found
    }

    /// Is exactly this word next?
    #[inline(always)]
    pub(super) fn sees(&self, word: &str) -> bool {
        self.rest().starts_with(word.as_bytes()) && !is_in_name(self.byte(self.at + word.len()))
    }

    /// Steps over this word, if it is next.
    #[inline(always)]
    pub(super) fn eat_word(&mut self, word: &str) -> bool {
        let found = self.sees(word);
        if found {
            self.advance(word.len());
        }
        found
    }

    #[inline(always)]
    pub(super) fn expect_word(&mut self, word: &str) -> Parsed<()> {
        if self.eat_word(word) { Ok(()) } else { Err(self.expected(format_args!("`{word}`"))) }
    }

    /// The next run of letters, digits and the like, which may be empty.
    #[inline(always)]
    pub(super) fn peek_word(&self) -> &'a [u8] {
        let rest = self.rest();
        &rest[..rest.iter().position(|&byte| !is_in_name(byte)).unwrap_or(rest.len())]
    }

    #[inline(always)]
    pub(super) fn word(&mut self) -> &'a [u8] {
        let word = self.peek_word();
        self.advance(word.len());
        word
    }

    /// Steps over the next word, if `lookup` knows it.
    #[inline(always)]
    pub(super) fn keyword<T>(&mut self, lookup: impl FnOnce(&[u8]) -> Option<T>) -> Option<T> {
        let word = self.peek_word();
        let found = lookup(word)?;
        self.advance(word.len());
        Some(found)
    }

    #[inline(always)]
    pub(super) fn expect_keyword<T>(
        &mut self,
        what: &str,
        lookup: impl FnOnce(&[u8]) -> Option<T>,
    ) -> Parsed<T> {
        self.keyword(lookup).ok_or_else(|| self.expected(what))
    }

    /// Steps over `skip` bytes and a decimal number of up to 64 bits, if the token is exactly that.
    #[inline(always)]
    pub(super) fn digits_after(&mut self, skip: usize) -> Option<u64> {
        let (number, length) = self.peek_digits(skip)?;
        self.advance(length);
        Some(number)
    }

    /// The same without stepping: the number and the length of its token.
    #[inline(always)]
    pub(super) fn peek_digits(&self, skip: usize) -> Option<(u64, usize)> {
        const ALWAYS_FIT: usize = 19;
        let start = self.at + skip;
        let (mut end, mut number) = (start, 0u64);
        let next = loop {
            let byte = self.byte(end);
            let digit @ 0..10 = byte.wrapping_sub(b'0') else { break byte };
            (end, number) = (end + 1, number.wrapping_mul(10).wrapping_add(digit.into()));
        };
        let fits = (1..=ALWAYS_FIT).contains(&(end - start)) || fits_u64(self.text.get(start..end));
        (fits && !is_in_name(next)).then_some((number, end - self.at))
    }

    #[inline(always)]
    pub(super) fn number(&mut self) -> Parsed<u64> {
        self.digits_after(0).ok_or_else(|| self.expected("a number from 0 to 2^64 - 1"))
    }

    /// The content of a quoted string, with its escapes as they stand.
    pub(super) fn raw_string(&mut self) -> Parsed<&'a [u8]> {
        let [b'"', rest @ ..] = self.rest() else { return Err(self.expected("a string")) };
        let length = memchr(b'"', rest).ok_or_else(|| failure(self.at, "this string is never closed"))?;
        self.advance(length + 2);
        Ok(&rest[..length])
    }

    pub(super) fn string(&mut self) -> Parsed<Cow<'a, [u8]>> {
        self.raw_string().map(unescape)
    }

    /// A quoted string that must be UTF-8.
    pub(super) fn string_name(&mut self) -> Parsed<Name> {
        let at = self.at;
        to_name(&self.string()?, at)
    }

    /// The name behind the next byte, which is a sigil such as `@`. Since `@"7"` is not `@7`, it comes with a
    /// mark, which [`unmarked`] takes off.
    #[inline]
    pub(super) fn name(&mut self) -> Parsed<Cow<'a, [u8]>> {
        let may_be_marked = self.peek_second() == b'"' && self.peek() != b'$';
        self.at += 1;
        match self.bare_name()? {
            name if may_be_marked && is_number(&name) => Ok([QUOTED, &name].concat().into()),
            name => Ok(name),
        }
    }

    #[inline]
    fn bare_name(&mut self) -> Parsed<Cow<'a, [u8]>> {
        match self.peek() {
            b'"' => self.string(),
            byte if is_in_name(byte) => Ok(self.word().into()),
            _ => Err(failure(self.at.saturating_sub(1), "expected a name right after this")),
        }
    }

    /// The name behind the next `!`, in which escapes need no quotes.
    pub(super) fn metadata_name(&mut self) -> Cow<'a, [u8]> {
        unescape(self.raw_metadata_name())
    }

    #[inline]
    pub(super) fn raw_metadata_name(&mut self) -> &'a [u8] {
        let rest = self.rest().get(1..).unwrap_or_default();
        let name = &rest[..rest.iter().take_while(|&&byte| is_in_name(byte) || byte == b'\\').count()];
        self.advance(1 + name.len());
        name
    }

    /// A local name after `skip` bytes: 1 for the sigil, and 0 for a label.
    #[inline(always)]
    pub(super) fn local(&mut self, skip: usize) -> Parsed<Local<'a>> {
        let at = self.at;
        match self.digits_after(skip).map(u32::try_from) {
            Some(Ok(number)) => Ok(Local::Numbered(number)),
            Some(Err(_)) => Err(failure(at, "this number is too large for a name")),
            None => {
                self.at += skip;
                self.bare_name().map(Local::Named)
            }
        }
    }

    /// The items of a list, whose opening bracket is behind us, and its closing bracket.
    #[inline(always)]
    pub(super) fn has_item(&mut self, is_first: bool, close: u8) -> Parsed<bool> {
        if self.eat(close) {
            Ok(false)
        } else if is_first || self.eat(b',') {
            Ok(true)
        } else {
            Err(self.expected(format_args!("`,` or `{}`", close as char)))
        }
    }

    /// Steps over a comma, unless it starts the metadata at the end of an instruction.
    #[inline(always)]
    pub(super) fn eat_operand_comma(&mut self) -> bool {
        let mut ahead = *self;
        let found = ahead.eat(b',') && ahead.peek() != b'!';
        if found {
            self.at = ahead.at;
        }
        found
    }

    /// Steps over the bracket that is next, and everything up to its partner, without reading tokens.
    pub(super) fn skip_group(&mut self) -> Parsed<()> {
        let (start, open, mut depth) = (self.at, self.peek(), 1usize);
        let close = if open == b'(' { b')' } else { open + 2 };
        self.at += 1;
        while let Some(distance) = memchr3(open, close, b'"', self.rest()) {
            let found = self.at + distance;
            if !self.reaches_without_strings(found)? {
                continue;
            }
            if self.peek() == b'"' {
                self.raw_string()?;
                continue;
            }
            depth = if self.peek() == open { depth + 1 } else { depth - 1 };
            self.advance(1);
            if depth == 0 {
                return Ok(());
            }
        }
        Err(failure(start, format!("this `{}` is never closed", open as char)))
    }

    /// Moves on to `target`, or past the string or comment that holds it. Says whether it got there.
    pub(super) fn reaches(&mut self, target: usize) -> Parsed<bool> {
        while let Some(distance) = self.text.get(self.at..target).and_then(|between| memchr(b'"', between)) {
            if self.reaches_without_strings(self.at + distance)? {
                self.raw_string()?;
            }
        }
        self.reaches_without_strings(target)
    }

    fn reaches_without_strings(&mut self, target: usize) -> Parsed<bool> {
        while self.at < target {
            let between = &self.text[self.at..target];
            let before = &between[..memchr(b'/', between).unwrap_or(between.len())];
            let stop = self.at + before.len();
            let line = &before[memrchr2(b'\n', b'\r', before).unwrap_or(0)..];
            self.at = match memchr(b';', line) {
                Some(_) => self.line_end(stop),
                None if stop == target => target,
                None if self.byte(stop + 1) == b'*' => {
                    self.block_comment_end(stop).ok_or_else(|| failure(stop, OPEN_COMMENT))?
                }
                None => stop + 1,
            };
        }
        Ok(self.at == target)
    }

    /// Says what should have been here, and what is.
    #[cold]
    pub(super) fn expected(&self, what: impl std::fmt::Display) -> Box<Failure> {
        let sigil = usize::from(matches!(self.peek(), b'%' | b'@' | b'!' | b'#'));
        let length = sigil + Cursor { at: self.at + sigil, ..*self }.peek_word().len();
        let found = match self.rest() {
            [b'/', b'*', ..] => return failure(self.at, OPEN_COMMENT),
            [] => "the end of the file".into(),
            [byte, ..] if byte.is_ascii_control() => format!("the byte {byte:#04x}"),
            [b'"', ..] => "a string".into(),
            rest => format!("`{}`", shown(&rest[..length.max(1)])),
        };
        failure(self.at, format!("expected {what}, found {found}"))
    }
}

#[cold]
fn fits_u64(digits: Option<&[u8]>) -> bool {
    digits.and_then(|digits| str::from_utf8(digits).ok()).is_some_and(|digits| digits.parse::<u64>().is_ok())
}

fn unescape(raw: &[u8]) -> Cow<'_, [u8]> {
    if !raw.contains(&b'\\') {
        return raw.into();
    }
    let digit = |byte: u8| char::from(byte).to_digit(16);
    let (mut bytes, mut rest) = (Vec::with_capacity(raw.len()), raw);
    loop {
        let (byte, length) = match *rest {
            [] => return bytes.into(),
            [b'\\', b'\\', ..] => (b'\\', 2),
            [b'\\', high, low, ..] if let (Some(high), Some(low)) = (digit(high), digit(low)) => {
                ((high << 4 | low) as u8, 3)
            }
            [byte, ..] => (byte, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}
