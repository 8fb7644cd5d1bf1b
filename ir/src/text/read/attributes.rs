//! Attributes and calling conventions.
//!
//! A module repeats a few runs of attributes very often, so a run is first only stepped over, and its
//! text looked up. Sets and lists of sets then go by small numbers.

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::Parser;
use super::cursor::{Parsed, Place, failure, to_name};
use super::numbers::integer_literal;
use crate::reading::{self, AttributeName};
use crate::{Align, Attribute, AttributeSet, AttributeValue, Attributes, Convention, Known, Name, verify};

/// The number of a set, or of a list of sets, in an [`AttributeCache`]. 0 is the empty one.
pub(super) type Cached = u32;

/// The sets of a function, its result and its parameters.
pub(super) type Positions = SmallVec<[Cached; 10]>;

#[derive(Default)]
pub(super) struct AttributeCache<'a> {
    set_numbers: FxHashMap<&'a [u8], Cached>,
    sets: Vec<AttributeSet>,
    list_numbers: FxHashMap<Box<[Cached]>, Cached>,
    lists: Vec<Attributes>,
    /// For each set that has `align`: the same set without.
    unaligned: FxHashMap<Cached, Cached>,
}

impl AttributeCache<'_> {
    /// The list of these sets.
    #[inline]
    pub(super) fn join(&mut self, positions: &[Cached]) -> Cached {
        let used = &positions[..positions.iter().rposition(|&set| set != 0).map_or(0, |last| last + 1)];
        if used.is_empty() {
            return 0;
        }
        self.list_numbers.get(used).copied().unwrap_or_else(|| {
            let mut sets = used.iter().map(|&number| numbered(&self.sets, number));
            let [function, result] = [(); 2].map(|()| sets.next().unwrap_or_default());
            self.lists.push(Attributes::new(function, result, sets));
            self.list_numbers.insert(used.into(), self.lists.len() as Cached);
            self.lists.len() as Cached
        })
    }

    /// A function's alignment may stand among its attributes, and is not one of them.
    pub(super) fn take_alignment(&mut self, number: Cached) -> (Cached, Option<Align>) {
        let align = number.checked_sub(1).and_then(|index| self.sets[index as usize].align());
        if align.is_none() {
            return (number, None);
        }
        let rest = self.unaligned.entry(number).or_insert_with(|| {
            let others =
                self.sets[number as usize - 1].iter().filter(|other| other.known() != Some(Known::Align));
            self.sets.push(others.cloned().collect());
            self.sets.len() as Cached
        });
        (*rest, align)
    }

    pub(super) fn list(&self, number: Cached) -> Attributes {
        numbered(&self.lists, number)
    }
}

fn numbered<T: Clone + Default>(entries: &[T], number: Cached) -> T {
    number.checked_sub(1).map_or_else(T::default, |index| entries[index as usize].clone())
}

/// As in LLVM, the last attribute of a name counts.
pub(super) fn set_of(attributes: impl IntoIterator<Item = Attribute>) -> AttributeSet {
    let key = |attribute: &Attribute| {
        (attribute.name.clone(), matches!(attribute.value, AttributeValue::String(_)))
    };
    let by_name = attributes.into_iter().map(|attribute| (key(&attribute), attribute));
    by_name.collect::<IndexMap<_, _, FxBuildHasher>>().into_values().collect()
}

impl Parser<'_> {
    /// The attributes of a parameter, an argument or a result.
    #[inline]
    pub(super) fn value_attributes(&mut self) -> Parsed<Cached> {
        match self.peek() {
            b'a'..=b'z' | b'"' if !self.sees_short_type() => self.attribute_run(),
            _ => Ok(0),
        }
    }

    /// The attributes of a function, a call or a global.
    #[inline]
    pub(super) fn function_attributes(&mut self) -> Parsed<Cached> {
        match self.peek() {
            b'a'..=b'z' | b'"' | b'#' if !self.sees("br") && !self.sees("store") => self.attribute_run(),
            _ => Ok(0),
        }
    }

    /// Is one of the types next that mostly stand where attributes or a convention might?
    #[inline(always)]
    fn sees_short_type(&self) -> bool {
        matches!(self.rest(), [b'i', b'0'..=b'9', ..] | [b'p', b't', b'r', ..] | [b'v', b'o', ..])
    }

    fn attribute_run(&mut self) -> Parsed<Cached> {
        let start = self.at;
        while self.skip_attribute()? {}
        let (end, run) = (self.at, &self.text[start..self.at]);
        if run.is_empty() {
            return Ok(0);
        }
        if let Some(&number) = self.attributes.set_numbers.get(run) {
            return Ok(number);
        }
        let (mut written, mut groups) = (Vec::new(), Vec::new());
        self.at = start;
        while self.at < end {
            match (self.peek() == b'#').then(|| self.digits_after(1)).flatten() {
                // LLVM takes a group that is never defined as empty, and people who trim a file rely on that.
                Some(number) => groups.extend(self.scope.groups.get(&number)),
                None => written.push(self.attribute()?),
            }
        }
        let cache = &mut self.attributes;
        cache.sets.push(match groups[..] {
            [only] if written.is_empty() => only.clone(),
            _ => set_of(written.into_iter().chain(groups.into_iter().flat_map(AttributeSet::iter).cloned())),
        });
        cache.set_numbers.insert(run, cache.sets.len() as Cached);
        Ok(cache.sets.len() as Cached)
    }

    #[inline]
    fn skip_attribute(&mut self) -> Parsed<bool> {
        match self.peek() {
            b'#' => return Ok(self.digits_after(1).is_some()),
            b'"' => {
                self.raw_string()?;
                if self.eat(b'=') {
                    self.raw_string()?;
                }
            }
            b'a'..=b'z' if self.eat_word("noundef") => {}
            b'a'..=b'z' => match self.keyword(AttributeName::from_bytes) {
                None => return Ok(false),
                Some(_) if self.peek() == b'(' => self.skip_group()?,
                Some(AttributeName::Align) => _ = self.number()?,
                Some(_) => {}
            },
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn attribute(&mut self) -> Parsed<Attribute> {
        let at = self.at;
        if self.peek() == b'"' {
            let name = self.string_name()?;
            let value = if self.eat(b'=') { self.string_name()? } else { Name::default() };
            return Ok(Attribute { name, value: AttributeValue::String(value) });
        }
        let name = self.expect_keyword("an attribute", AttributeName::from_bytes)?;
        let value = match self.peek() {
            b'(' if name.takes_type() => {
                self.advance(1);
                let ty = self.ty()?;
                self.expect(b')').map(|()| AttributeValue::Type(ty))?
            }
            b'(' => self.attribute_arguments()?,
            _ if self.eat(b'=') || name == AttributeName::Align => AttributeValue::Int(self.number()?),
            _ => AttributeValue::None,
        };
        let attribute = Attribute { name: Name::new_static(name.keyword()), value };
        verify::attribute(&attribute).at(at).map(|()| attribute)
    }

    /// What stands between parentheses, with single spaces, decimal numbers and no comments.
    fn attribute_arguments(&mut self) -> Parsed<AttributeValue> {
        let (at, mut after) = (self.at, **self);
        after.skip_group()?;
        let mut text = Vec::new();
        while self.at < after.at {
            let start = self.at;
            let length = match self.peek() {
                b'"' => self.raw_string()?.len() + 2,
                _ => {
                    let length = self.peek_word().len().max(1);
                    self.advance(length);
                    length
                }
            };
            let token = &self.text[start..start + length];
            text.extend_from_slice(in_decimal(token).as_ref().map_or(token, String::as_bytes));
            text.extend((self.at > start + length).then_some(b' '));
        }
        let text = text.trim_ascii();
        let arguments = to_name(text[1..text.len() - 1].trim_ascii(), at)?;
        Ok(arguments.parse().map_or(AttributeValue::Arguments(arguments), AttributeValue::Int))
    }

    /// `#n = { ... }`
    pub(super) fn attribute_group(&mut self) -> Parsed<(u64, AttributeSet)> {
        let number = if self.peek() == b'#' { self.digits_after(1) } else { None };
        let number = number.ok_or_else(|| self.expected("a group's number, such as `#0`"))?;
        self.expect(b'=')?;
        self.expect(b'{')?;
        let mut all = Vec::new();
        while !self.eat(b'}') {
            all.push(self.attribute()?);
        }
        Ok((number, set_of(all)))
    }

    /// The calling convention that is next, or else C's.
    #[inline]
    pub(super) fn convention(&mut self) -> Parsed<Convention> {
        if self.sees_short_type() || self.peek() == b'n' {
            return Ok(Convention::C);
        }
        let at = self.at;
        let number = match self.peek_word() {
            b"cc" => self.expect_word("cc").and_then(|()| self.number())?,
            b"riscv_vls_cc" => return self.vector_length_convention(),
            [b'c', b'c', b'0'..=b'9', ..] => self.digits_after(2).unwrap_or(u64::MAX),
            _ => return Ok(self.keyword(Convention::from_keyword).unwrap_or_default()),
        };
        reading::convention(number).at(at)
    }

    /// `riscv_vls_cc(n)`, the one convention that has an argument.
    fn vector_length_convention(&mut self) -> Parsed<Convention> {
        let (at, mut bits) = (self.at, 128);
        self.word();
        if self.eat(b'(') {
            bits = self.number()?;
            self.expect(b')')?;
        }
        Convention::from_keyword(format!("riscv_vls_cc({bits})").as_bytes())
            .ok_or_else(|| failure(at, "the length of vectors is a power of two from 32 to 65536"))
    }
}

/// The usual spelling of a hexadecimal integer, unless finding it would take long.
fn in_decimal(token: &[u8]) -> Option<String> {
    const LONGEST: usize = 4096;
    let is_hexadecimal = matches!(token, [b'u' | b's', b'0', b'x', ..]) && token.len() <= LONGEST;
    Some(is_hexadecimal.then(|| integer_literal(token))??.to_string())
}
