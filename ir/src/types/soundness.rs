//! Which types LLVM IR can spell. Interning takes anything; the verdict is stored with each type, so that
//! the verifier never walks one.

use super::{Entry, Type, TypeKind, Types};
use crate::limits;

/// How many words a type's spelling may have. Without a bound, forty nested pairs would spell terabytes.
const MAX_WORDS: u32 = 1 << 24;

#[derive(Clone, Copy)]
pub(super) struct Soundness {
    well_formed: bool,
    /// The length of its spelling where it is used.
    words: u32,
}

impl Soundness {
    pub(super) fn of(kind: &mut TypeKind, types: &Types) -> Self {
        let (mut words, mut parts_sound) = (1u32, true);
        kind.for_each_part(|&mut part| {
            words = words.saturating_add(types.entry(part).map_or(1, |entry| entry.soundness.words));
            parts_sound &= types.is_well_formed(part);
        });
        let well_formed = parts_sound && words <= MAX_WORDS && limits::flaw_of(types, kind).is_none();
        let is_named = matches!(kind, TypeKind::Struct(shape) if shape.name.is_some());
        Self { well_formed, words: if is_named { 1 } else { words } }
    }

    pub(super) fn is_oversized(self) -> bool {
        self.words > MAX_WORDS
    }
}

impl Types {
    /// Is it a type of this context that IR text can spell, within the [limits]? An array of `void` is not.
    #[inline]
    pub(crate) fn is_well_formed(&self, ty: Type) -> bool {
        if !ty.is_interned() {
            return ty.int_bits().is_none_or(|bits| bits <= limits::INT_BITS);
        }
        self.sound_entry(ty).is_some()
    }

    /// Is it a well-formed compound type that has a layout?
    pub(crate) fn is_sound_and_sized(&self, ty: Type) -> bool {
        self.sound_entry(ty).is_some_and(|entry| entry.layout.is_some())
    }

    fn sound_entry(&self, ty: Type) -> Option<&Entry> {
        self.entry(ty).filter(|entry| entry.soundness.well_formed && ty.has(entry.kind.tag()))
    }
}
