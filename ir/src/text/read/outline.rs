//! The one serial pass over the text: finds where each top-level entity starts and ends, and its name.
//!
//! It never looks inside brackets, so a function body goes by at the speed of `memchr`.

use std::borrow::Cow;

use super::cursor::{Cursor, Parsed, failure, is_number};

/// One top-level entity, not yet parsed.
#[derive(Clone)]
pub(super) struct Entity<'a> {
    pub(super) kind: Kind,
    /// Its name without the sigil, where it has one.
    pub(super) name: Cow<'a, [u8]>,
    /// Where its name stands, or else its first token.
    pub(super) at: usize,
    /// What follows its `=` or its keyword.
    pub(super) content: usize,
    /// The first token of the next entity.
    pub(super) end: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// A global variable, an alias or an ifunc.
    Global,
    Declaration,
    Definition,
    Type,
    Comdat,
    Attributes,
    Node,
    NamedMetadata,
    SourceFilename,
    Triple,
    DataLayout,
    Assembly,
    /// A ThinLTO summary or the order of a use list, which do not change what a module means.
    Hint,
}

impl Entity<'_> {
    /// Is it a symbol such as `@7` or `@""`?
    pub(super) fn is_unnamed(&self, text: &[u8]) -> bool {
        matches!(text[self.at + 1..], [b'"', b'"', ..])
            || is_number(Cursor { text, at: self.at + 1 }.peek_word())
    }

    pub(super) fn size(&self) -> usize {
        self.end - self.content
    }
}

/// The entities of a module by sort, each in the order of the text.
#[derive(Default)]
pub(super) struct Outline<'a> {
    pub(super) symbols: Vec<Entity<'a>>,
    pub(super) types: Vec<Entity<'a>>,
    pub(super) nodes: Vec<Entity<'a>>,
    pub(super) others: Vec<Entity<'a>>,
}

impl<'a> Outline<'a> {
    pub(super) fn of(text: &'a [u8]) -> Parsed<Self> {
        let (mut outline, mut cursor) = (Self::default(), Cursor::new(text));
        let mut next = first_entity(&mut cursor)?;
        while let Some(mut entity) = next.take() {
            let mut lacks_name = matches!(entity.kind, Kind::Declaration | Kind::Definition);
            entity.end = cursor.at;
            while next.is_none() && cursor.at < text.len() {
                if lacks_name && cursor.peek() == b'@' {
                    (entity.at, entity.name, lacks_name) = (cursor.at, cursor.name()?, false);
                } else {
                    next = step(&mut cursor)?;
                }
                entity.end = next.as_ref().map_or(cursor.at, |next| next.at);
            }
            match entity.kind {
                _ if lacks_name => return Err(failure(entity.at, "this function has no `@name`")),
                Kind::Global | Kind::Declaration | Kind::Definition => outline.symbols.push(entity),
                Kind::Type => outline.types.push(entity),
                Kind::Node => outline.nodes.push(entity),
                Kind::Hint => check_hint(text, &entity)?,
                _ => outline.others.push(entity),
            }
        }
        Ok(outline)
    }
}

/// Checks only that a hint ends where it should, so that nothing after it is taken as part of it.
fn check_hint(text: &[u8], entity: &Entity<'_>) -> Parsed<()> {
    let mut cursor = Cursor { text, at: entity.content };
    if text[entity.at] == b'^' {
        cursor.word();
        cursor.expect(b':')?;
    } else {
        while cursor.at < entity.end && !(cursor.eat(b',') && cursor.peek() == b'{') {
            step(&mut cursor)?;
        }
    }
    step(&mut cursor)?;
    super::expect_end(&cursor, entity)
}

/// The start of the first entity, unless the text has none.
pub(super) fn first_entity<'a>(cursor: &mut Cursor<'a>) -> Parsed<Option<Entity<'a>>> {
    let start = *cursor;
    if start.rest().is_empty() {
        return Ok(None);
    }
    step(cursor)?.map(Some).ok_or_else(|| start.expected("a function, a global or another entity of LLVM IR"))
}

/// Steps over one token or bracketed group, or over the start of an entity, which it then returns.
fn step<'a>(cursor: &mut Cursor<'a>) -> Parsed<Option<Entity<'a>>> {
    let (at, first, second) = (cursor.at, cursor.peek(), cursor.peek_second());
    let mut name = Cow::default();
    let kind = match first {
        b'(' | b'[' | b'{' => return cursor.skip_group().map(|()| None),
        b'/' if second == b'*' => return Err(cursor.expected("the end of the comment")),
        b'"' => return cursor.raw_string().map(|_| None),
        b'@' | b'%' | b'$' | b'^' | b'!' => {
            name = if first == b'!' { cursor.metadata_name() } else { cursor.name()? };
            match first {
                _ if !cursor.eat(b'=') => return Ok(None),
                b'@' => Kind::Global,
                b'%' => Kind::Type,
                b'$' => Kind::Comdat,
                b'!' if second.is_ascii_digit() => Kind::Node,
                b'!' => Kind::NamedMetadata,
                _ => Kind::Hint,
            }
        }
        _ => match cursor.word() {
            b"define" => Kind::Definition,
            b"declare" => Kind::Declaration,
            b"attributes" => Kind::Attributes,
            b"source_filename" => Kind::SourceFilename,
            b"target" if cursor.eat_word("triple") => Kind::Triple,
            b"target" if cursor.eat_word("datalayout") => Kind::DataLayout,
            b"module" if cursor.eat_word("asm") => Kind::Assembly,
            b"uselistorder" | b"uselistorder_bb" => Kind::Hint,
            word => {
                cursor.advance(usize::from(word.is_empty()));
                return Ok(None);
            }
        },
    };
    Ok(Some(Entity { kind, name, at, content: cursor.at, end: cursor.at }))
}
