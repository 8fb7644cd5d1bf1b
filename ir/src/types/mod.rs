//! The type context: the one thing that modules share.
//!
//! A type's identity is its content. A named struct is its name and its body together, so equal
//! types are one handle in whatever order, thread or file they arrive. Pointers are opaque, so types
//! have no cycles.

mod handle;
mod interner;
mod layout;
mod soundness;
mod spelling;
mod transient;

use std::borrow::Borrow;
use std::fmt;
use std::hash::BuildHasher;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use handle::{FloatKind, Type};
use handle::{STAMPS, Tag};
use interner::{Exclusive, Interner};
pub use layout::Layout;
use rustc_hash::FxBuildHasher;
use soundness::Soundness;
pub(crate) use spelling::{write_name, write_string};
use transient::{FIRST_INDEX, Held, Table};

use crate::Name;

/// The types of so many modules stay for good, since reading those is quicker.
const PERMANENT_MODULES: usize = 64;

/// A type context. Clones are handles to the same context, and any thread may add or read types.
///
/// A type that is asked for here lasts as long as the context. One that has only come with modules that were read, or
/// through such a module's [handle](crate::Module::types), may go with the last module that uses it.
///
/// ```
/// use jit_host_ir::{Type, Types};
///
/// let types = Types::new();
/// let pair = types.structure([Type::I8, Type::I64]);
/// assert_eq!(pair, types.structure([Type::I8, Type::I64]));
/// assert_eq!(types.field_offsets(pair), [0, 8]);
/// ```
#[derive(Clone)]
pub struct Types(Arc<Handle>);

struct Handle {
    context: Arc<Context>,
    /// Whether the new types that it makes are [transient].
    makes_transients: bool,
    held: Held,
}

struct Context {
    interner: Interner<TypeKind, Entry>,
    /// Its lock is held for adding any type, and for adding to what a handle holds.
    transients: Mutex<Table>,
    transient_count: AtomicUsize,
    modules_read: AtomicUsize,
    /// Carried by every interned handle, so that most strays from other contexts are noticed.
    stamp: u32,
}

struct Entry {
    kind: TypeKind,
    layout: Option<Layout>,
    field_offsets: Box<[u64]>,
    depth: u32,
    holds_references: bool,
    soundness: Soundness,
    digest: OnceLock<u64>,
}

impl Borrow<TypeKind> for Entry {
    fn borrow(&self) -> &TypeKind {
        &self.kind
    }
}

/// The content of a type that is made of other types.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum TypeKind {
    /// `<length x element>`, or `<vscale x length x element>`.
    Vector {
        /// The type of each lane.
        element: Type,
        /// The number of lanes.
        length: u32,
        /// Whether the length is multiplied by a number that only the machine knows.
        scalable: bool,
    },
    /// `[length x element]`
    Array {
        /// The type of each element.
        element: Type,
        /// The number of elements.
        length: u64,
    },
    /// A literal, named or opaque struct.
    Struct(StructType),
    /// A function type.
    Function(Signature),
    /// `target("name", types, integers)`
    Target {
        /// The name that the target gives it.
        name: Name,
        /// Its type parameters.
        types: Box<[Type]>,
        /// Its integer parameters.
        integers: Box<[u32]>,
    },
}

/// The content of a struct type.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StructType {
    /// `None` for a literal struct.
    pub name: Option<Name>,
    /// `None` for an opaque struct.
    pub fields: Option<Box<[Type]>>,
    /// Whether the fields follow each other without padding.
    pub packed: bool,
}

/// The content of a function type.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Signature {
    /// What the function returns.
    pub result: Type,
    /// The fixed parameters.
    pub params: Box<[Type]>,
    /// Whether more arguments may follow.
    pub variadic: bool,
}

impl TypeKind {
    /// The one walk over the types that this one is made of.
    pub fn for_each_part(&mut self, mut visit: impl FnMut(&mut Type)) {
        match self {
            Self::Vector { element, .. } | Self::Array { element, .. } => visit(element),
            Self::Struct(shape) => shape.fields.iter_mut().flatten().for_each(visit),
            Self::Function(Signature { result, params, .. }) => {
                visit(result);
                params.iter_mut().for_each(visit);
            }
            Self::Target { types, .. } => types.iter_mut().for_each(visit),
        }
    }

    fn tag(&self) -> Tag {
        match self {
            Self::Vector { .. } => Tag::Vector,
            Self::Array { .. } => Tag::Array,
            Self::Struct(_) => Tag::Struct,
            Self::Function(_) => Tag::Function,
            Self::Target { .. } => Tag::Target,
        }
    }
}

/// While this lives, no thread is adding a type to its context. See [`Types::pause`].
#[must_use]
pub struct PausedTypes<'a> {
    _locks: (MutexGuard<'a, Table>, Exclusive<'a, TypeKind>),
}

impl Types {
    /// An empty context.
    pub fn new() -> Self {
        static CONTEXTS: AtomicU32 = AtomicU32::new(0);
        let (transients, transient_count, modules_read) = Default::default();
        let (interner, stamp) = (Interner::new(), CONTEXTS.fetch_add(1, Relaxed) % STAMPS);
        Self::handle(Arc::new(Context { interner, transients, transient_count, modules_read, stamp }), false)
    }

    fn handle(context: Arc<Context>, makes_transients: bool) -> Self {
        Self(Arc::new(Handle { context, makes_transients, held: Held::default() }))
    }

    /// Another handle to the same context. The types of other modules that it looks at stay only while it, or a clone, does.
    pub fn scoped(&self) -> Self {
        Self::handle(Arc::clone(&self.0.context), false)
    }

    /// The handle for a module that is about to be read.
    pub(crate) fn for_reading(&self) -> Self {
        let context = Arc::clone(&self.0.context);
        let makes_transients = context.modules_read.fetch_add(1, Relaxed) >= PERMANENT_MODULES;
        Self::handle(context, makes_transients)
    }

    /// Keeps the types that another handle of this context keeps, for IR that has been taken from its module.
    pub fn keep(&self, other: &Self) {
        if !other.0.held.is_empty() && !self.is_clone_of(other) && self == other {
            let _turn = self.transients();
            self.0.held.insert_all(&other.0.held);
        }
    }

    /// Does it keep just what another handle keeps, now and later?
    pub fn is_clone_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Does it keep any type that would go without it?
    pub fn keeps_any(&self) -> bool {
        !self.0.held.is_empty()
    }

    fn transients(&self) -> MutexGuard<'_, Table> {
        self.0.context.transients.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Holds up every thread that asks for a new type, this one included. A `fork` meanwhile leaves the context
    /// usable in the child. Types can still be read.
    pub fn pause(&self) -> PausedTypes<'_> {
        PausedTypes { _locks: (self.transients(), self.0.context.interner.lock()) }
    }

    /// The handle for this content. A context holds at most 2^23 such types.
    pub fn intern(&self, kind: TypeKind) -> Type {
        let tag = kind.tag();
        let index = self.0.context.interner.find(&kind).map_or_else(|| self.add(kind), |index| index as u32);
        Type::pack(tag, self.0.context.stamp, index)
    }

    /// The index for content that no permanent type had.
    fn add(&self, kind: TypeKind) -> u32 {
        let Handle { context, makes_transients, held } = &*self.0;
        // Describing a type makes this handle hold its parts.
        let (mut entry, mut parts) = (self.describe(kind.clone()), Vec::new());
        entry.kind.for_each_part(|part| {
            parts.extend(held.get(part.payload()).filter(|_| part.is_interned()).cloned())
        });
        let is_permanent = !makes_transients && parts.is_empty();
        let mut table = self.transients();
        if let Some(index) = context.interner.find(&kind) {
            return index as u32;
        }
        let transient = match table.find(&kind) {
            Some(known) => known,
            None if is_permanent => return context.interner.intern(kind, |_| entry) as u32,
            None => table.add(entry, parts),
        };
        context.transient_count.store(table.len(), Relaxed);
        if is_permanent { &table.kept } else { held }.insert(&transient).index
    }

    fn describe(&self, mut kind: TypeKind) -> Entry {
        let mut depth = 1;
        kind.for_each_part(|part| depth = depth.max(1 + self.depth(*part)));
        let (layout, field_offsets) = Layout::of_compound(&kind, self).unzip();
        let soundness = Soundness::of(&mut kind, self);
        let mut holds_references = false;
        kind.for_each_part(|part| holds_references |= layout.is_some() && self.holds_references(*part));
        let field_offsets = field_offsets.unwrap_or_default();
        Entry { kind, layout, field_offsets, depth, holds_references, soundness, digest: OnceLock::new() }
    }

    /// `<length x element>`
    pub fn vector(&self, element: Type, length: u32) -> Type {
        self.intern(TypeKind::Vector { element, length, scalable: false })
    }

    /// `[length x element]`
    pub fn array(&self, element: Type, length: u64) -> Type {
        self.intern(TypeKind::Array { element, length })
    }

    /// A literal struct with the usual padding.
    pub fn structure(&self, fields: impl Into<Box<[Type]>>) -> Type {
        self.intern(TypeKind::Struct(StructType { name: None, fields: Some(fields.into()), packed: false }))
    }

    /// A named struct with the usual padding.
    pub fn named_struct(&self, name: impl Into<Name>, fields: impl Into<Box<[Type]>>) -> Type {
        let (name, fields) = (Some(name.into()), Some(fields.into()));
        self.intern(TypeKind::Struct(StructType { name, fields, packed: false }))
    }

    /// A function type with fixed parameters.
    pub fn function(&self, result: Type, params: impl Into<Box<[Type]>>) -> Type {
        self.intern(TypeKind::Function(Signature { result, params: params.into(), variadic: false }))
    }

    /// A function type that takes more arguments after the fixed ones.
    pub fn variadic_function(&self, result: Type, params: impl Into<Box<[Type]>>) -> Type {
        self.intern(TypeKind::Function(Signature { result, params: params.into(), variadic: true }))
    }

    #[inline]
    fn entry(&self, ty: Type) -> Option<&Entry> {
        let context = &*self.0.context;
        match ty.payload() {
            _ if !ty.is_interned() || ty.stamp() != context.stamp => None,
            index @ ..FIRST_INDEX => context.interner.get(index as usize),
            index => self.transient_entry(index),
        }
    }

    #[inline(never)]
    fn transient_entry(&self, index: u32) -> Option<&Entry> {
        let held = &self.0.held;
        let transient = held.get(index).or_else(|| {
            let table = self.transients();
            Some(held.insert(&table.get(index)?))
        });
        Some(&transient?.entry)
    }

    /// The content of an interned type, or `None` for a scalar.
    #[inline]
    pub fn kind(&self, ty: Type) -> Option<&TypeKind> {
        self.entry(ty).map(|entry| &entry.kind)
    }

    /// The content of a function type.
    #[inline]
    pub fn signature(&self, ty: Type) -> Option<&Signature> {
        match self.kind(ty)? {
            TypeKind::Function(signature) => Some(signature),
            _ => None,
        }
    }

    /// The lane type and the number of lanes of a vector.
    #[inline]
    pub fn lanes(&self, ty: Type) -> Option<(Type, u32)> {
        match *self.kind(ty)? {
            TypeKind::Vector { element, length, .. } => Some((element, length)),
            _ => None,
        }
    }

    /// A vector's lane type, and any other type itself.
    #[inline]
    pub fn lane_type(&self, ty: Type) -> Type {
        self.lanes(ty).map_or(ty, |(lane, _)| lane)
    }

    /// `lane` in the shape of `shape`: a vector of as many lanes, or the scalar itself.
    #[inline]
    pub fn with_lane_type(&self, shape: Type, lane: Type) -> Type {
        match self.kind(shape) {
            Some(&TypeKind::Vector { length, scalable, .. }) => {
                self.intern(TypeKind::Vector { element: lane, length, scalable })
            }
            _ => lane,
        }
    }

    /// The number of fields, elements or lanes.
    pub fn member_count(&self, ty: Type) -> Option<u64> {
        match self.kind(ty)? {
            TypeKind::Vector { length, .. } => Some((*length).into()),
            TypeKind::Array { length, .. } => Some(*length),
            TypeKind::Struct(shape) => Some(shape.fields.as_ref()?.len() as u64),
            _ => None,
        }
    }

    /// The type of a field, element or lane. As in address arithmetic, only a struct bounds the index.
    #[inline]
    pub fn member(&self, ty: Type, index: u64) -> Option<Type> {
        match self.kind(ty)? {
            TypeKind::Vector { element, .. } | TypeKind::Array { element, .. } => Some(*element),
            TypeKind::Struct(shape) => shape.fields.as_ref()?.get(usize::try_from(index).ok()?).copied(),
            _ => None,
        }
    }

    /// How the type sits in the host's memory, or `None` if it has no size.
    #[inline]
    pub fn layout(&self, ty: Type) -> Option<Layout> {
        if ty.is_interned() { self.entry(ty)?.layout } else { Layout::of_scalar(ty) }
    }

    /// The byte offset of each field of a sized struct. Empty for any other type.
    #[inline]
    pub fn field_offsets(&self, ty: Type) -> &[u64] {
        self.entry(ty).map_or(&[], |entry| &entry.field_offsets)
    }

    /// A hash of its structure, which is the same in every context.
    #[inline]
    pub(crate) fn digest(&self, ty: Type) -> u64 {
        match self.entry(ty) {
            Some(entry) => *entry
                .digest
                .get_or_init(|| crate::stack::with_room(|| crate::digest::of_type(self, &entry.kind))),
            None => FxBuildHasher.hash_one(ty),
        }
    }

    /// How deeply the type nests: 0 for a scalar. Readers bound it, so that walks may recurse.
    pub fn depth(&self, ty: Type) -> u32 {
        self.entry(ty).map_or(0, |entry| entry.depth)
    }

    /// Is it a [reference](Type::REFERENCE), or a vector or an aggregate with some?
    #[inline]
    pub fn holds_references(&self, ty: Type) -> bool {
        ty == Type::REFERENCE
            || ty.is_interned() && self.entry(ty).is_some_and(|entry| entry.holds_references)
    }

    /// Could this context have made the handle?
    pub fn owns(&self, ty: Type) -> bool {
        !ty.is_interned() || self.entry(ty).is_some()
    }

    /// The well-formed type of this context that has this [number](Type::number), if there is one.
    pub fn type_numbered(&self, number: u32) -> Option<Type> {
        Type::numbered(number).filter(|&ty| self.is_well_formed(ty))
    }

    /// The number of interned types.
    pub fn count(&self) -> usize {
        self.0.context.interner.len() + self.0.context.transient_count.load(Relaxed)
    }
}

impl Default for Types {
    fn default() -> Self {
        Self::new()
    }
}

/// Two handles are equal when they are the same context.
impl PartialEq for Types {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0.context, &other.0.context)
    }
}

impl fmt::Debug for Types {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Types").field("count", &self.count()).finish()
    }
}
