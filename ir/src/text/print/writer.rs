//! Text with holes, and the pieces that it is written from.

use std::fmt::{self, Write};

use super::names::{Globals, Locals};
use crate::types::{write_name, write_string};
use crate::{Align, Label, Metadata, SymbolId, Type};

/// A stretch of IR text that is complete but for its holes.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Fragment {
    pub(super) text: String,
    /// Each hole, after the offset in `text` where it goes.
    pub(super) holes: Vec<(usize, Hole)>,
}

/// Something whose spelling depends on the rest of the module.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Hole {
    /// The name of a named struct.
    Struct(Type),
    /// The number of a metadata node.
    Node(Metadata),
    /// The number of a class of equal metadata nodes.
    Class(u32),
    /// The number of the group with these attributes.
    Group(Box<Fragment>),
    /// Nothing here, but the module needs the declaration of the intrinsic with this name.
    Intrinsic(Box<(String, Fragment)>),
    /// A whole `blockaddress` of this type.
    BlockAddress(Type, SymbolId, Label),
}

impl Fragment {
    pub(super) fn hole(&mut self, hole: Hole) {
        self.holes.push((self.text.len(), hole));
    }

    /// How [`Types::write`](crate::Types::write) spells a named struct in a fragment.
    pub(super) fn named_struct(&mut self, ty: Type, _: &str) -> fmt::Result {
        self.hole(Hole::Struct(ty));
        Ok(())
    }
}

impl Write for Fragment {
    #[inline]
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.text.write_str(text)
    }
}

/// Writes one fragment.
pub(super) struct Writer<'a> {
    pub(super) globals: &'a Globals<'a>,
    pub(super) out: Fragment,
    /// The names in the function being printed.
    pub(super) locals: Locals,
    /// Whether to leave out debug information.
    pub(super) is_undescribed: bool,
    /// The node being printed, whose graph has the names of the symbols in its constants.
    pub(super) node: Option<Metadata>,
}

impl<'a> Writer<'a> {
    pub(super) fn capture(globals: &'a Globals<'a>, write: impl FnOnce(&mut Self)) -> Fragment {
        let mut writer = Self {
            globals,
            out: Fragment::default(),
            locals: Locals::default(),
            is_undescribed: false,
            node: None,
        };
        write(&mut writer);
        writer.out
    }

    /// Writes items with commas between them.
    #[inline]
    pub(super) fn list<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T),
    ) {
        for (position, item) in items.into_iter().enumerate() {
            put!(self, When(position > 0, ", "));
            write(self, item);
        }
    }
}

/// What `put!` can write. Writing to a string cannot fail, so the results of `fmt` are dropped.
pub(super) trait Piece {
    fn put(self, writer: &mut Writer);
}

/// A string in quotes.
pub(super) struct Quoted<'a>(pub(super) &'a [u8]);

/// A name after its sigil.
pub(super) struct Named<'a>(pub(super) &'a str, pub(super) &'a str);

/// A piece that is written only if the condition holds.
pub(super) struct When<T>(pub(super) bool, pub(super) T);

impl Piece for &str {
    #[inline]
    fn put(self, writer: &mut Writer) {
        writer.out.text.push_str(self);
    }
}

impl Piece for u64 {
    #[inline]
    fn put(self, writer: &mut Writer) {
        writer.out.text.push_str(itoa::Buffer::new().format(self));
    }
}

impl Piece for fmt::Arguments<'_> {
    fn put(self, writer: &mut Writer) {
        _ = writer.out.write_fmt(self);
    }
}

impl Piece for Quoted<'_> {
    fn put(self, writer: &mut Writer) {
        _ = write_string(&mut writer.out.text, self.0);
    }
}

impl Piece for Named<'_> {
    fn put(self, writer: &mut Writer) {
        _ = write_name(&mut writer.out.text, self.0, self.1);
    }
}

impl Piece for Hole {
    fn put(self, writer: &mut Writer) {
        writer.out.hole(self);
    }
}

impl Piece for Align {
    #[inline]
    fn put(self, writer: &mut Writer) {
        put!(writer, "align ", self.bytes());
    }
}

impl Piece for Type {
    #[inline]
    fn put(self, writer: &mut Writer) {
        match self.int_bits() {
            Some(bits) => put!(writer, "i", u64::from(bits)),
            None if self == Type::PTR => put!(writer, "ptr"),
            None => _ = writer.globals.module.types().write(&mut writer.out, self, &Fragment::named_struct),
        }
    }
}

impl<T: Piece> Piece for When<T> {
    #[inline]
    fn put(self, writer: &mut Writer) {
        if self.0 {
            self.1.put(writer);
        }
    }
}

impl<T: Piece> Piece for Option<T> {
    #[inline]
    fn put(self, writer: &mut Writer) {
        if let Some(piece) = self {
            piece.put(writer);
        }
    }
}

impl<A: Piece, B: Piece> Piece for (A, B) {
    #[inline]
    fn put(self, writer: &mut Writer) {
        put!(writer, self.0, self.1);
    }
}
