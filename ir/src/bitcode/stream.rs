//! LLVM's bitstream container: nested blocks of records, which abbreviations compress.
//!
//! The `llvm-bitcode` crate reads this format too, but only from the start of a file and through one
//! mutable reader. Lazy bodies need to enter a block at a saved position, on any thread.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{Decoded, corrupt};

/// No abbreviation of LLVM's comes near this many fields. Literal fields take no bits, so without a bound
/// a short file could hold very long records.
const MOST_FIELDS: u64 = 128;

const BLOCK_INFO: u64 = 0;
const SET_BLOCK_ID: u32 = 1;

/// How one field of an abbreviated record is stored.
#[derive(Clone, Copy)]
enum Encoding {
    Literal(u64),
    Fixed(u32),
    Variable(u32),
    Char6,
}

/// A way to store records: some single fields, the first of which is the code, and then perhaps many.
#[derive(Clone)]
struct Abbreviation {
    singles: Box<[Encoding]>,
    tail: Tail,
}

#[derive(Clone, Copy)]
enum Tail {
    None,
    Array(Encoding),
    Blob,
    /// It has a shape that may be defined, but not used.
    Unusable,
}

/// The abbreviations that every block of a kind starts with.
#[derive(Default)]
pub(super) struct BlockInfo(FxHashMap<u64, Shared>);

struct Shared {
    /// Where in the file they are given. Blocks are read in any order, and one before that does not get them.
    start: usize,
    abbreviations: Vec<Abbreviation>,
}

/// Where a block lies, so that it can be entered at any time.
#[derive(Clone, Debug)]
pub(super) struct Span {
    pub(super) id: u64,
    pub(super) bytes: Range<usize>,
    width: u32,
}

/// What comes next in a block.
pub(super) enum Item {
    /// A record with this code. Its fields are in [`Block::fields`].
    Record(u32),
    /// A block within this one, which has been stepped over.
    Block(Span),
}

/// A position in one block.
pub(super) struct Block<'a> {
    bits: Bits<'a>,
    width: u32,
    inherited: &'a [Abbreviation],
    own: Vec<Abbreviation>,
    /// The fields of the latest record.
    pub(super) fields: Vec<u64>,
    /// Where in the file the latest blob lies.
    pub(super) blob: Range<usize>,
}

impl<'a> Block<'a> {
    pub(super) fn enter(file: &'a [u8], span: &Span, info: &'a BlockInfo) -> Self {
        let shared = info.0.get(&span.id).filter(|shared| shared.start < span.bytes.start);
        Self::inheriting(file, span, shared.map_or(&[], |shared| &shared.abbreviations))
    }

    /// Enters a block of a kind that inherits no abbreviations.
    pub(super) fn enter_plain(file: &'a [u8], span: &Span) -> Self {
        Self::inheriting(file, span, &[])
    }

    fn inheriting(file: &'a [u8], span: &Span, inherited: &'a [Abbreviation]) -> Self {
        let bits = Bits::over(file, span.bytes.clone());
        Self { bits, width: span.width, inherited, own: Vec::new(), fields: Vec::new(), blob: 0..0 }
    }

    /// The next record or block, or `None` at the end of this block.
    #[inline]
    pub(super) fn next(&mut self) -> Decoded<Option<Item>> {
        loop {
            let id = self.bits.fixed(self.width) as usize;
            let item = match id {
                0 => None,
                1 => Some(Item::Block(self.bits.block()?)),
                2 => {
                    self.own.push(self.bits.abbreviation()?);
                    continue;
                }
                _ => Some(Item::Record(self.record(id)?)),
            };
            return self.bits.check().map(|()| item);
        }
    }

    /// The code of the next record, in a block whose inner blocks do not matter.
    #[inline]
    pub(super) fn next_record(&mut self) -> Decoded<Option<u32>> {
        loop {
            match self.next()? {
                Some(Item::Record(code)) => return Ok(Some(code)),
                Some(Item::Block(_)) => {}
                None => return Ok(None),
            }
        }
    }

    #[inline(always)]
    fn record(&mut self, id: usize) -> Decoded<u32> {
        // A copy lives in registers.
        let (mut bits, fields) = (self.bits, &mut self.fields);
        fields.clear();
        let code = match id.checked_sub(4) {
            None => {
                let (code, length) = (bits.variable(6), bits.length()?);
                fields.extend((0..length).map(|_| bits.variable(6)));
                code
            }
            Some(index) => {
                let known = self.inherited.get(index).or_else(|| self.own.get(index - self.inherited.len()));
                let Some((Abbreviation { tail, .. }, [code, singles @ ..])) =
                    known.map(|it| (it, &*it.singles))
                else {
                    return Err(corrupt("a record has an abbreviation that is not defined"));
                };
                let code = bits.field(*code);
                fields.extend(singles.iter().map(|&encoding| bits.field(encoding)));
                match *tail {
                    Tail::None => {}
                    Tail::Unusable => return Err(malformed()),
                    Tail::Array(encoding) => {
                        let length = bits.length()?;
                        fields.extend((0..length).map(|_| bits.field(encoding)));
                    }
                    Tail::Blob => {
                        let length = bits.length()?;
                        self.blob = bits.bytes(length)?;
                    }
                }
                code
            }
        };
        self.bits = bits;
        Ok(code.try_into().unwrap_or(u32::MAX))
    }
}

impl BlockInfo {
    /// Takes in a block, if it is the one that holds abbreviations for others. Says whether it was.
    pub(super) fn absorb(&mut self, file: &[u8], span: &Span) -> Decoded<bool> {
        if span.id != BLOCK_INFO {
            return Ok(false);
        }
        let (mut block, mut subject) = (Block::enter_plain(file, span), None);
        loop {
            let code = block.next_record()?;
            if let Some(id) = subject {
                let new = Shared { start: span.bytes.start, abbreviations: Vec::new() };
                self.0.entry(id).or_insert(new).abbreviations.append(&mut block.own);
            }
            match code {
                Some(SET_BLOCK_ID) => subject = block.fields.first().copied(),
                Some(_) => {}
                None => return Ok(true),
            }
        }
    }
}

/// The outermost blocks of a stream that takes these bytes, after its magic number.
pub(super) fn outer_blocks(file: &[u8], bytes: Range<usize>) -> impl Iterator<Item = Decoded<Span>> {
    let mut bits = Bits::over(file, bytes);
    // Linkers and archivers pad the stream with zeros or line feeds.
    std::iter::from_fn(move || (bits.fixed(2) == 1).then(|| bits.block()))
}

/// Reads bits, lowest first. Past the end it gives anything, and [`Self::check`] then fails.
#[derive(Clone, Copy)]
pub(super) struct Bits<'a> {
    file: &'a [u8],
    at: usize,
    end: usize,
}

impl<'a> Bits<'a> {
    pub(super) fn over(file: &'a [u8], bytes: Range<usize>) -> Self {
        Self { file, at: 8 * bytes.start, end: 8 * bytes.end }
    }

    #[inline(always)]
    pub(super) fn check(&self) -> Decoded<()> {
        if self.at <= self.end { Ok(()) } else { Err(corrupt("a record runs past the end of its block")) }
    }

    /// At least the next 57 bits.
    #[inline(always)]
    fn window(&self) -> u64 {
        let start = self.at / 8;
        let word = match self.file.get(start..start + 8) {
            Some(bytes) => u64::from_le_bytes(bytes.try_into().unwrap_or_default()),
            None => last_bytes(self.file.get(start..).unwrap_or_default()),
        };
        word >> (self.at % 8)
    }

    /// A number of at most 32 bits.
    #[inline(always)]
    fn fixed(&mut self, width: u32) -> u64 {
        let value = self.window() & ((1 << width) - 1);
        self.at += width as usize;
        value
    }

    /// A number in chunks, the highest bit of which says that another follows.
    #[inline(always)]
    pub(super) fn variable(&mut self, width: u32) -> u64 {
        let (more, mut chunk) = (1 << (width - 1), self.fixed(width));
        let (mut value, mut shift) = (chunk & (more - 1), width - 1);
        while chunk & more != 0 && shift < u64::BITS {
            chunk = self.fixed(width);
            value |= (chunk & (more - 1)) << shift;
            shift += width - 1;
        }
        value
    }

    #[inline(always)]
    fn field(&mut self, encoding: Encoding) -> u64 {
        const CHAR6: &[u8; 64] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";
        match encoding {
            Encoding::Literal(value) => value,
            Encoding::Fixed(width) => self.fixed(width),
            Encoding::Variable(width) => self.variable(width),
            Encoding::Char6 => CHAR6[self.fixed(6) as usize].into(),
        }
    }

    /// The number of things that follow, each of which takes at least a bit.
    #[inline(always)]
    fn length(&mut self) -> Decoded<usize> {
        match self.variable(6) {
            length if length <= self.end.saturating_sub(self.at) as u64 => Ok(length as usize),
            _ => Err(corrupt("a record is longer than its block")),
        }
    }

    /// Steps over bytes that start and end at a multiple of four.
    fn bytes(&mut self, length: usize) -> Decoded<Range<usize>> {
        let start = self.at.next_multiple_of(32) / 8;
        self.at = (8 * (start + length)).next_multiple_of(32);
        if self.at > self.end {
            return Err(corrupt("it ends in the middle of a block"));
        }
        Ok(start..start + length)
    }

    fn block(&mut self) -> Decoded<Span> {
        let (id, width) = (self.variable(8), self.variable(4));
        self.at = self.at.next_multiple_of(32);
        let words = self.fixed(32) as usize;
        let bytes = self.bytes(4 * words)?;
        if (2..=32).contains(&width) { Ok(Span { id, bytes, width: width as u32 }) } else { Err(malformed()) }
    }

    #[inline(never)]
    fn abbreviation(&mut self) -> Decoded<Abbreviation> {
        let (count, mut singles, mut tail) = (self.variable(5), Vec::new(), Tail::None);
        let (mut is_array, mut is_usable) = (false, true);
        for position in 0..if count <= MOST_FIELDS { count } else { return Err(malformed()) } {
            let encoding = match (self.fixed(1) == 0).then(|| self.fixed(3)) {
                None => Encoding::Literal(self.variable(8)),
                Some(kind @ (1 | 2)) => match self.variable(5) {
                    0 => Encoding::Literal(0),
                    width @ ..=32 if kind == 1 => Encoding::Fixed(width as u32),
                    width @ ..=32 => {
                        is_usable &= width > 1;
                        Encoding::Variable(width as u32)
                    }
                    _ => return Err(malformed()),
                },
                Some(4) => Encoding::Char6,
                Some(3) => {
                    (is_array, is_usable) = (true, is_usable && position + 2 == count);
                    continue;
                }
                Some(5) => {
                    (tail, is_usable) = (Tail::Blob, is_usable && !is_array && position + 1 == count);
                    continue;
                }
                Some(_) => return Err(malformed()),
            };
            match encoding {
                // The length of an array is bounded by the bits that it takes.
                Encoding::Literal(_) if is_array => is_usable = false,
                _ if is_array => tail = Tail::Array(encoding),
                _ => singles.push(encoding),
            }
        }
        if !is_usable {
            (singles, tail) = (vec![Encoding::Literal(0)], Tail::Unusable);
        }
        self.check().map(|()| Abbreviation { singles: singles.into(), tail })
    }
}

#[cold]
fn last_bytes(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
}

fn malformed() -> String {
    corrupt("a block or an abbreviation is malformed")
}

/// The fields of a record that are still to be read.
#[derive(Clone, Copy)]
pub(super) struct Fields<'a>(pub(super) &'a [u64]);

impl<'a> Fields<'a> {
    #[inline(always)]
    pub(super) fn next(&mut self) -> Decoded<u64> {
        self.0.split_off_first().copied().ok_or_else(too_short)
    }

    /// The next field, which older producers leave out, or else 0.
    #[inline(always)]
    pub(super) fn optional(&mut self) -> u64 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    #[inline(always)]
    pub(super) fn array<const N: usize>(&mut self) -> Decoded<[u64; N]> {
        let (first, rest) = self.0.split_first_chunk().ok_or_else(too_short)?;
        self.0 = rest;
        Ok(*first)
    }

    pub(super) fn take(&mut self, count: u64) -> Decoded<Fields<'a>> {
        self.0.split_off(..count as usize).map(Fields).ok_or_else(too_short)
    }

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The remaining fields, each as a byte.
    pub(super) fn bytes<T: FromIterator<u8>>(self) -> T {
        self.0.iter().map(|&field| field as u8).collect()
    }

    /// The remaining fields as text.
    pub(super) fn name(self) -> Decoded<crate::Name> {
        super::to_name(&self.bytes::<smallvec::SmallVec<[u8; 64]>>())
    }

    /// The next field, whose lowest bit is its sign.
    #[inline]
    pub(super) fn signed(&mut self) -> Decoded<i64> {
        Ok(match self.next()? {
            1 => i64::MIN,
            field if field & 1 == 1 => -((field >> 1) as i64),
            field => (field >> 1) as i64,
        })
    }
}

#[cold]
fn too_short() -> String {
    corrupt("a record is too short")
}
