//! Which types LLVM IR can spell. Interning takes anything; the verdict is stored with each type, so that
//! the verifier never walks one.

use super::{Type, TypeKind, Types};

/// How many words a type's spelling may have. Without a bound, forty nested pairs would spell terabytes.
const MAX_WORDS: u32 = 1 << 24;

#[derive(Clone, Copy)]
pub(super) struct Soundness {
    well_formed: bool,
    /// The length of its spelling where it is used.
    words: u32,
}

impl Soundness {
    pub(super) fn of(kind: &mut TypeKind, depth: u32, types: &Types) -> Self {
        let (mut words, mut parts_sound) = (1u32, true);
        kind.for_each_part(|&mut part| {
            words = words.saturating_add(types.entry(part).map_or(1, |entry| entry.soundness.words));
            parts_sound &= types.is_well_formed(part);
        });
        let is_member = |ty: &Type| ty.is_scalar() || ty.is_interned() && !ty.is_function();
        let is_passed = |ty: &Type| is_member(ty) || *ty == Type::TOKEN;
        let fits = match kind {
            TypeKind::Vector { element, length, .. } => element.is_scalar() && *length > 0,
            TypeKind::Array { element, .. } => is_member(element),
            TypeKind::Struct(shape) => {
                let is_spelled = match &shape.name {
                    Some(name) => !name.is_empty() && !name.contains('\0'),
                    None => shape.fields.is_some(),
                };
                is_spelled && shape.fields.iter().flatten().all(is_member)
            }
            TypeKind::Function(signature) => {
                (signature.result == Type::VOID || is_passed(&signature.result))
                    && signature.params.iter().all(|ty| is_passed(ty) || *ty == Type::METADATA)
            }
            TypeKind::Target { .. } => true,
        };
        let well_formed = fits && parts_sound && words <= MAX_WORDS && depth <= Types::MAX_DEPTH;
        let is_named = matches!(kind, TypeKind::Struct(shape) if shape.name.is_some());
        Self { well_formed, words: if is_named { 1 } else { words } }
    }

    pub(super) fn is_oversized(self) -> bool {
        self.words > MAX_WORDS
    }
}

impl Types {
    /// How deeply a well-formed type may nest.
    pub const MAX_DEPTH: u32 = 256;

    /// Is it a type of this context that IR text can spell? An array of `void` is not, for example.
    #[inline]
    pub fn is_well_formed(&self, ty: Type) -> bool {
        !ty.is_interned()
            || self.entry(ty).is_some_and(|entry| entry.soundness.well_formed && ty.has(entry.kind.tag()))
    }
}
