//! The metadata that lets an optimizer assume something. A slip in it would change what a program means.

use super::{Check, Scope};
use crate::metadata::Operand;
use crate::{CastOp, Metadata, Op, Type};

/// No real hierarchy of types is deeper, and a cyclic one is endless.
const DEEPEST_TYPE: usize = 1000;

impl Scope<'_> {
    /// Checks an attachment against the instruction that has it.
    #[inline]
    pub(super) fn attachment(self, kind: &str, node: &Metadata, op: Op, ty: Type) -> Check {
        match kind {
            "tbaa" => {}
            "dbg" => ensure!(node.node().kind == "DILocation", "its !dbg must be a DILocation"),
            _ => self.promise(kind, node, op, ty)?,
        }
        Ok(())
    }

    #[inline(never)]
    fn promise(self, kind: &str, node: &Metadata, op: Op, ty: Type) -> Check {
        let operands = &node.node().operands[..];
        let loads_pointer = || matches!(op, Op::Load(_)) && ty.is_pointer();
        let number = || match operands {
            [Operand::Constant(number)] if number.ty == Type::I64 => number.as_u64(),
            _ => None,
        };
        match kind {
            "range" => {
                let gives_value = matches!(op, Op::Load(_) | Op::Call(_) | Op::Invoke(_) | Op::Intrinsic(_));
                let lane = self.types.lane_type(ty);
                ensure!(gives_value && lane.is_int(), "!range is for a load or a call of integers");
                let is_range = |bounds: &[Operand]| match bounds {
                    [Operand::Constant(low), Operand::Constant(high)] => {
                        low != high && [low.ty, high.ty] == [lane; 2]
                    }
                    _ => false,
                };
                ensure!(
                    !operands.is_empty() && operands.chunks(2).all(is_range),
                    "!range takes pairs of different bounds of type {}",
                    self.spell(lane)
                );
            }
            "nonnull" => ensure!(
                loads_pointer() && operands.is_empty(),
                "!nonnull is an empty node on a load of a pointer"
            ),
            "align" => ensure!(
                loads_pointer() && number().and_then(crate::Align::new).is_some(),
                "!align is one i64 that is a power of two, on a load of a pointer"
            ),
            "dereferenceable" | "dereferenceable_or_null" => ensure!(
                (loads_pointer() || op == Op::Cast(CastOp::IntToPtr)) && number().is_some(),
                "!{kind} is one i64, on a load of a pointer or an `inttoptr`"
            ),
            _ => {}
        }
        Ok(())
    }
}

/// Does [`aliasing`] have rules for this kind of attachment?
#[inline]
pub(crate) fn is_about_aliasing(kind: &str) -> bool {
    matches!(kind, "tbaa" | "alias.scope" | "noalias")
}

/// Checks a tag or a list of scopes. That walks the graph, so the verifier leaves it to the reader of text, which
/// is what people write; a pass must still take a malformed one as saying nothing.
pub(crate) fn aliasing(kind: &str, node: &Metadata) -> Result<(), String> {
    let is_scope = |operand| node.follow(operand).is_some_and(|scope| is_scope(&scope));
    match kind {
        "tbaa" if !is_tag(node) => {
            Err("a !tbaa tag is a type, the scalar type in it that is accessed, and its offset")
        }
        "alias.scope" | "noalias" if !node.node().operands.iter().all(is_scope) => {
            Err("a list of scopes holds nodes that each have an identity and a domain")
        }
        _ => Ok(()),
    }
    .map_err(String::from)
}

fn is_scope(scope: &Metadata) -> bool {
    let has_identity = |node: &Metadata| {
        let first = node.node().operands.first();
        first.is_some_and(|first| first.as_bytes().is_some() || node.follow(first).as_ref() == Some(node))
    };
    match &scope.node().operands[..] {
        [_, domain] | [_, domain, Operand::String(_)] => {
            has_identity(scope) && scope.follow(domain).is_some_and(|domain| has_identity(&domain))
        }
        _ => false,
    }
}

fn is_tag(tag: &Metadata) -> bool {
    let (object, scalar, offset) = match &tag.node().operands[..] {
        [object, scalar, offset, ..] if let Some(object) = tag.follow(object) => {
            (object, tag.follow(scalar), offset)
        }
        // Before there were paths, a tag was the scalar type itself.
        _ => return path(tag.clone(), 0).is_some(),
    };
    let (Some(scalar), Some(offset)) = (scalar, offset.as_u64()) else { return false };
    // The types of `-new-struct-path-tbaa` start with their parent. No pass reads them.
    if matches!(&object.node().operands[..], [parent, _, _, ..] if object.follow(parent).is_some()) {
        return true;
    }
    let name = |ty: &Metadata| ty.node().operands.first().and_then(Operand::as_bytes).map(<[u8]>::to_vec);
    path(object, offset)
        .is_some_and(|types| types.iter().any(|(ty, within)| *within == 0 && name(ty) == name(&scalar)))
}

/// The types that hold an offset, from the outermost to the root, each with the offset within it.
fn path(mut ty: Metadata, mut offset: u64) -> Option<Vec<(Metadata, u64)>> {
    let mut types = Vec::new();
    while types.len() < DEEPEST_TYPE {
        types.push((ty.clone(), offset));
        let [name, fields @ ..] = &ty.node().operands[..] else { return Some(types) };
        if fields.is_empty() {
            return Some(types);
        }
        name.as_bytes()?;
        let start_of = |field: &[Operand]| field.get(1).map_or(Some(0), Operand::as_u64);
        let starts =
            fields.chunks(2).map(start_of).collect::<Option<Vec<_>>>().filter(|starts| starts.is_sorted())?;
        let index = starts.partition_point(|&start| start <= offset).checked_sub(1)?;
        (ty, offset) = (ty.follow(&fields[2 * index])?, offset - starts[index]);
    }
    None
}
