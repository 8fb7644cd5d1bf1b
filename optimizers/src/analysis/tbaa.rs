//! Type-based alias analysis, on the struct-path `!tbaa` tags that clang writes.
//!
//! Types are identified by content, since inlining brings together bodies that were read from
//! different files.

use cranelift_entity::{PrimaryMap, entity_impl};
use jit_host_ir::Metadata;
use rustc_hash::FxHashMap;

/// No real hierarchy is deeper, and a cyclic one is endless.
const DEEPEST_TYPE: u32 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct TypeId(u32);
entity_impl!(TypeId);

/// The offset and the type of each field. A scalar's one field is its parent.
type Fields = Box<[(u64, TypeId)]>;

/// An access to a scalar at an offset within an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Tag {
    object: TypeId,
    scalar: TypeId,
    offset: u64,
}

#[derive(Default)]
pub(super) struct Tbaa {
    types: PrimaryMap<TypeId, Fields>,
    by_node: FxHashMap<Metadata, Option<TypeId>>,
    by_content: FxHashMap<(Box<[u8]>, Fields), TypeId>,
}

impl Tbaa {
    pub(super) fn tag(&mut self, tag: &Metadata) -> Option<Tag> {
        let [object, scalar, offset, ..] = &*tag.node().operands else { return None };
        let (object, scalar) = (self.intern(tag.follow(object)?, 0)?, self.intern(tag.follow(scalar)?, 0)?);
        Some(Tag { object, scalar, offset: offset.as_u64()? })
    }

    fn intern(&mut self, node: Metadata, depth: u32) -> Option<TypeId> {
        if let Some(&known) = self.by_node.get(&node) {
            return known;
        }
        self.by_node.insert(node.clone(), None);
        let (name, rest) = node.node().operands.split_first().filter(|_| depth < DEEPEST_TYPE)?;
        let name = name.as_bytes()?.into();
        let fields = rest.chunks(2).map(|field| {
            let offset = field.get(1).map_or(Some(0), |offset| offset.as_u64())?;
            Some((offset, self.intern(node.follow(&field[0])?, depth + 1)?))
        });
        let fields: Fields = fields.collect::<Option<_>>()?;
        let id = *self.by_content.entry((name, fields.clone())).or_insert_with(|| self.types.push(fields));
        self.by_node.insert(node, Some(id));
        Some(id)
    }

    pub(super) fn may_alias(&self, one: Tag, other: Tag) -> bool {
        let ancestors = |ty| self.path(ty, 0).map(|(ancestor, _)| ancestor);
        // Types of different languages say nothing about each other.
        let Some(common) =
            ancestors(one.scalar).find(|&ty| ancestors(other.scalar).any(|ancestor| ancestor == ty))
        else {
            return true;
        };
        self.reaches(one, other, common).or_else(|| self.reaches(other, one, common)).unwrap_or(false)
    }

    /// Whether the accesses overlap, if `inner`'s object may be part of `outer`'s.
    fn reaches(&self, outer: Tag, inner: Tag, common: TypeId) -> Option<bool> {
        if outer.object == outer.scalar && outer.scalar == common {
            return Some(true);
        }
        let (ty, offset) = self.path(outer.object, outer.offset).find(|&(ty, _)| ty == inner.object)?;
        Some(offset == inner.offset || ty == outer.scalar || inner.object == inner.scalar)
    }

    /// The types that hold an offset, from the outermost to the root, each with the offset within it.
    fn path(&self, ty: TypeId, offset: u64) -> impl Iterator<Item = (TypeId, u64)> {
        std::iter::successors(Some((ty, offset)), |&(ty, offset)| {
            let fields = &self.types[ty];
            let &(start, field) = fields[..fields.partition_point(|&(start, _)| start <= offset)].last()?;
            Some((field, offset.saturating_sub(start)))
        })
    }
}
