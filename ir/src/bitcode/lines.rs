//! The debug information that gives an instruction its source line: locations, the scopes around them,
//! files and compile units. It comes out as clang's `-gline-tables-only` would have made it.

use std::sync::{Arc, LazyLock};

use super::codes::metadata as code;
use super::metadata::Operands;
use super::stream::Fields;
use super::{Decoded, pick};
use crate::Name;
use crate::metadata::{Node, Operand};

/// Where a field of a node comes from. Each number is a position in the record.
#[derive(Clone, Copy)]
enum Source {
    Number(usize),
    Boolean(usize),
    /// Metadata that must be there.
    Required(usize),
    /// Metadata, or `null`.
    Optional(usize),
    /// A string, which is empty if it is missing.
    Text(usize),
    Words(&'static str),
    Null,
    Language,
    SubprogramFlags,
}

/// A kind of node with the fields that are kept.
struct Shape {
    kind: &'static str,
    labels: Arc<[Name]>,
    sources: &'static [Source],
}

const SUBPROGRAM_FLAGS: usize = 9;
const IS_LOCAL: u64 = 1 << 2;
const IS_DEFINITION: u64 = 1 << 3;
const IS_OPTIMIZED: u64 = 1 << 4;
const EMISSION_KIND: usize = 8;
const FULL_DEBUG: u64 = 1;

#[rustfmt::skip]
fn shape(record: u32) -> Option<&'static Shape> {
    use Source::*;
    macro_rules! shape {
        ($kind:literal { $($label:ident: $source:expr),* $(,)? }) => {{
            static SHAPE: LazyLock<Shape> = LazyLock::new(|| Shape {
                kind: $kind,
                labels: [$(Name::new_static(stringify!($label))),*].into(),
                sources: &[$($source),*],
            });
            &*SHAPE
        }};
    }
    Some(match record {
        code::LOCATION => shape!("DILocation" {
            line: Number(1), column: Number(2), scope: Required(3), inlinedAt: Optional(4),
        }),
        code::FILE => shape!("DIFile" { filename: Text(1), directory: Text(2) }),
        code::LEXICAL_BLOCK => shape!("DILexicalBlock" {
            scope: Optional(1), file: Optional(2), line: Number(3), column: Number(4),
        }),
        code::LEXICAL_BLOCK_FILE => shape!("DILexicalBlockFile" {
            scope: Optional(1), file: Optional(2), discriminator: Number(3),
        }),
        code::SUBROUTINE_TYPE => shape!("DISubroutineType" { types: Null }),
        code::SUBPROGRAM => shape!("DISubprogram" {
            name: Text(2), linkageName: Text(3), scope: Optional(4), file: Optional(4), line: Number(5),
            type: Optional(6), scopeLine: Number(7), spFlags: SubprogramFlags, unit: Optional(12),
        }),
        code::COMPILE_UNIT => shape!("DICompileUnit" {
            language: Language, file: Optional(2), producer: Text(3), isOptimized: Boolean(4),
            emissionKind: Words("LineTablesOnly"),
        }),
        _ => return None,
    })
}

/// Is a record of debug information among those that are kept?
pub(super) fn keeps(record: u32, fields: Fields<'_>) -> bool {
    let is_defined = || fields.0.get(SUBPROGRAM_FLAGS).is_some_and(|flags| flags & IS_DEFINITION != 0);
    shape(record).is_some() && (record != code::SUBPROGRAM || is_defined())
}

/// Is it a compile unit that describes variables and types too?
pub(super) fn announces_more(record: u32, fields: Fields<'_>) -> bool {
    record == code::COMPILE_UNIT && fields.0.get(EMISSION_KIND) == Some(&FULL_DEBUG)
}

/// The node for a record that is [kept](keeps).
pub(super) fn node(operands: &mut Operands<'_>, record: u32, fields: Fields<'_>) -> Decoded<Node> {
    let shape = shape(record).ok_or_else(|| super::unknown_record(record, "metadata"))?;
    let field = |position: usize| pick(fields.0, position as u64, "field of debug information").copied();
    let mut kept = Vec::with_capacity(shape.sources.len());
    for &source in shape.sources {
        kept.push(match source {
            Source::Number(position) => Operand::Number(field(position)?),
            Source::Boolean(position) => {
                Operand::Words(if field(position)? != 0 { "true" } else { "false" }.into())
            }
            Source::Required(position) => operands.operand(field(position)?)?,
            Source::Optional(position) => operands.optional(field(position)?)?,
            Source::Text(position) => match operands.optional(field(position)?)? {
                Operand::Null => Operand::String(Arc::default()),
                text => text,
            },
            Source::Words(words) => Operand::Words(Name::new_static(words)),
            Source::Null => Operand::Null,
            // The names of DWARF 6 have their own numbers, and are marked by a high bit.
            Source::Language => match field(1)? {
                language @ 1..=0xffff => Operand::Number(language),
                _ => Operand::Words(Name::new_static("DW_LANG_C")),
            },
            Source::SubprogramFlags => {
                Operand::Number(field(SUBPROGRAM_FLAGS)? & (IS_LOCAL | IS_DEFINITION | IS_OPTIMIZED))
            }
        });
    }
    let (kind, labels) = (Name::new_static(shape.kind), Some(Arc::clone(&shape.labels)));
    Ok(Node { kind, distinct: field(0)? & 1 != 0, labels, operands: kept.into() })
}
