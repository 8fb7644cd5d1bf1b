//! LLVM IR without libLLVM: types that threads share, modules, bodies that move between modules
//! cheaply, and the mover that moves them.
//!
//! Three kinds of thing make up a program, and each has its own lifetime:
//!
//! - A [`Type`] lives in a [`Types`] context, which any number of modules and threads share.
//! - A [`Symbol`] lives in one [`Module`], under a [`SymbolId`].
//! - Everything else ([`Body`], [`Constant`], [`Attributes`], [`Metadata`]) is a reference-counted
//!   value that dies with its last holder.
//!
//! This crate knows nothing of machine code.

#![forbid(unsafe_code)]

mod attributes;
mod binary;
mod bitcode;
mod body;
mod constant;
pub mod digest;
mod error;
pub mod fold;
mod input;
mod intrinsic;
pub mod limits;
mod machine;
pub mod metadata;
mod module;
pub mod mover;
mod op;
pub mod parallel;
mod reading;
mod stack;
mod sync;
mod text;
mod types;
pub mod verify;

pub use attributes::{Attribute, AttributeSet, AttributeValue, Attributes, Convention, Known};
pub use body::{
    Block, Body, Builder, Bundle, Cfg, Cloner, ConstantId, Details, DetailsId, Dominators, Effects, Inlined,
    InlinedCall, Inst, InstData, Label, Origin, Place, Position, RootedLocal, Safepoint, Steps, Substitution,
    Value, ValueKind, Variable, Variables,
};
pub use constant::{Constant, ConstantKind, Expression, InlineAsm};
pub use error::{Error, Result};
pub use input::{Finding, locate, locate_all, locate_in};
pub use intrinsic::{Intrinsic, Overload};
pub use machine::VectorUnit;
pub use metadata::{Attachments, Metadata};
pub use module::{
    Comdat, ComdatKind, Function, Global, Indirect, LazyBody, Linkage, Module, Symbol, SymbolId, SymbolKind,
    ThreadLocalModel, Unit, UnnamedAddress, Visibility,
};
pub use op::{
    Access, Align, BinaryOp, CastOp, Flags, FloatPredicate, IntPredicate, Op, Ordering, RecordKind, RmwOp,
};
pub use text::read::Diagnostic;
pub use types::{FloatKind, Layout, PausedTypes, Signature, StructType, Type, TypeKind, Types};

/// A name or other short text. Cloning one never allocates.
pub type Name = smol_str::SmolStr;

/// Defines an enum whose variants each have one spelling in IR text.
macro_rules! keywords {
    ($(#[$doc:meta])* pub enum $name:ident { $($(#[$attribute:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum $name {
            $(#[doc = concat!("`", $text, "`")] #[doc = ""] $(#[$attribute])* $variant,)*
        }

        impl $name {
            /// Every variant, in order of declaration.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The spelling in IR text.
            pub const fn keyword(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }

            /// The variant that has this spelling.
            #[inline]
            pub fn from_keyword(text: &str) -> Option<Self> {
                Self::from_bytes(text.as_bytes())
            }

            #[inline]
            pub(crate) fn from_bytes(text: &[u8]) -> Option<Self> {
                match text {
                    $(_ if text == $text.as_bytes() => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}
pub(crate) use keywords;
