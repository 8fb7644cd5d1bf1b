//! Symbols: functions, global variables, aliases and ifuncs.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, OnceLock};

use crate::{Align, Attachments, Attributes, Body, Constant, Convention, Name, Result, Type, keywords};

/// A symbol's handle within one [`Module`](crate::Module).
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SymbolId(u32);
cranelift_entity::entity_impl!(SymbolId, "@");

/// The identity of one loaded module, which tells its internal symbols from those of any other.
///
/// A module read from text gets a unit derived from that text, so every process agrees on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Unit(pub u64);

impl Unit {
    /// The unit that every process derives from this name or content.
    pub fn derived_from(content: impl AsRef<[u8]>) -> Self {
        Self(xxhash_rust::xxh3::xxh3_64(content.as_ref()))
    }

    /// A unit unlike any other.
    pub fn fresh() -> Self {
        Self(RandomState::new().hash_one(()))
    }
}

/// Something that has an address and a name.
#[derive(Clone, Debug)]
pub struct Symbol {
    /// Its name, without `@`. An unnamed symbol has its number as a name.
    pub name: Name,
    /// The unit that it came from. With local linkage, this is part of its identity.
    pub unit: Unit,
    /// How it links. A working module may declare a local symbol without defining it.
    pub linkage: Linkage,
    /// Its ELF visibility.
    pub visibility: Visibility,
    /// Whether its address matters, when it does not.
    pub unnamed_address: Option<UnnamedAddress>,
    /// `dso_local`
    pub dso_local: bool,
    /// Its model, if each thread has its own copy.
    pub thread_local: Option<ThreadLocalModel>,
    /// The address space that it lives in.
    pub address_space: u32,
    /// Its alignment, where one is given.
    pub align: Option<Align>,
    /// Its section, where one is given.
    pub section: Option<Name>,
    /// The group that it is kept or dropped with.
    pub comdat: Option<Comdat>,
    /// Properties that mean nothing to a JIT, each as IR text: `dllexport`, `gc "name"`, `partition "p"`.
    pub remarks: Box<[Name]>,
    /// Its metadata. That of a function's definition goes with its [body](Body::attachments).
    pub attachments: Attachments,
    /// What it is.
    pub kind: SymbolKind,
}

/// What a symbol is.
#[derive(Clone, Debug)]
pub enum SymbolKind {
    /// Code.
    Function(Function),
    /// Data.
    Global(Global),
    /// Another name for the address that the target gives.
    Alias(Indirect),
    /// A function whose address the target, a function, returns when the program starts.
    IFunc(Indirect),
}

/// A function's declaration, and its body if it is defined.
#[derive(Clone, Debug)]
pub struct Function {
    /// Its function type.
    pub ty: Type,
    /// Its calling convention.
    pub convention: Convention,
    /// Its attributes.
    pub attributes: Attributes,
    /// The data that lies just before its address. It cannot name a symbol.
    pub prefix: Option<Constant>,
    /// Its body.
    pub body: Option<LazyBody>,
}

/// A global variable.
#[derive(Clone, Debug)]
pub struct Global {
    /// The type of its content.
    pub ty: Type,
    /// Whether it is never written.
    pub constant: bool,
    /// Whether something outside the program may change it before the program starts.
    pub externally_initialized: bool,
    /// Its attributes, all in the function position.
    pub attributes: Attributes,
    /// Its first value, if it is defined here.
    pub initializer: Option<Constant>,
}

/// An alias or an ifunc.
#[derive(Clone, Debug)]
pub struct Indirect {
    /// The type of what it names.
    pub ty: Type,
    /// The aliasee or the resolver.
    pub target: Constant,
}

/// A group of symbols that a linker keeps or drops together.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Comdat {
    /// The group's name, without `$`.
    pub name: Name,
    /// How one group of that name is chosen.
    pub kind: ComdatKind,
}

impl Symbol {
    /// A symbol with external linkage and no other property.
    pub fn new(name: impl Into<Name>, unit: Unit, kind: SymbolKind) -> Self {
        Self {
            name: name.into(),
            unit,
            linkage: Linkage::External,
            visibility: Visibility::Default,
            unnamed_address: None,
            dso_local: false,
            thread_local: None,
            address_space: 0,
            align: None,
            section: None,
            comdat: None,
            remarks: Box::default(),
            attachments: Attachments::default(),
            kind,
        }
    }

    /// The unit within which its name is unique, or `None` if the name is unique in the whole program.
    pub fn scope(&self) -> Option<Unit> {
        self.linkage.is_local().then_some(self.unit)
    }

    /// Names the collector that a function's code is for, as `gc "name"` does.
    pub fn set_collector(&mut self, name: Option<&str>) {
        let others = self.remarks.iter().filter(|remark| !remark.starts_with("gc ")).cloned();
        self.remarks =
            others.chain(name.map(|name| crate::reading::quoted_remark("gc", name.as_bytes()))).collect();
    }

    /// The function, if it is one.
    #[inline]
    pub fn as_function(&self) -> Option<&Function> {
        match &self.kind {
            SymbolKind::Function(function) => Some(function),
            _ => None,
        }
    }

    /// The global variable, if it is one.
    #[inline]
    pub fn as_global(&self) -> Option<&Global> {
        match &self.kind {
            SymbolKind::Global(global) => Some(global),
            _ => None,
        }
    }

    /// The type of what lies at its address.
    pub fn value_type(&self) -> Type {
        match &self.kind {
            SymbolKind::Function(Function { ty, .. }) | SymbolKind::Global(Global { ty, .. }) => *ty,
            SymbolKind::Alias(indirect) | SymbolKind::IFunc(indirect) => indirect.ty,
        }
    }

    /// Does it have a body, an initializer or a target?
    pub fn is_defined(&self) -> bool {
        match &self.kind {
            SymbolKind::Function(function) => function.body.is_some(),
            SymbolKind::Global(global) => global.initializer.is_some(),
            SymbolKind::Alias(_) | SymbolKind::IFunc(_) => true,
        }
    }

    /// Is it a constant whose address does not matter, so that copies of it are as good as itself?
    pub fn is_mergeable_constant(&self) -> bool {
        self.mergeable_content().is_some()
    }

    /// The content of a [mergeable constant](Self::is_mergeable_constant).
    pub(crate) fn mergeable_content(&self) -> Option<&Constant> {
        let anonymous = self.linkage.is_local() && self.unnamed_address == Some(UnnamedAddress::Global);
        let global = self.as_global().filter(|global| global.constant && self.thread_local.is_none())?;
        global.initializer.as_ref().filter(|_| anonymous)
    }

    /// The same symbol without its definition. An alias or an ifunc becomes what its users see.
    pub fn declaration(&self) -> Self {
        let kind = match &self.kind {
            SymbolKind::Function(function) => {
                SymbolKind::Function(Function { body: None, ..function.clone() })
            }
            SymbolKind::Global(global) => SymbolKind::Global(Global { initializer: None, ..global.clone() }),
            _ if self.value_type().is_function() => SymbolKind::Function(Function::new(self.value_type())),
            _ => SymbolKind::Global(Global::new(self.value_type(), None)),
        };
        let keeps_linkage = self.linkage.is_local() || !self.is_defined();
        Self {
            linkage: if keeps_linkage { self.linkage } else { Linkage::External },
            visibility: self.visibility,
            unnamed_address: self.unnamed_address,
            dso_local: self.dso_local,
            thread_local: self.thread_local,
            address_space: self.address_space,
            align: self.align,
            ..Self::new(self.name.clone(), self.unit, kind)
        }
    }

    /// The constants through which its definition names other symbols. This loads a lazy body.
    pub fn constants(&self) -> Result<&[Constant]> {
        Ok(match &self.kind {
            SymbolKind::Function(Function { body: Some(body), .. }) => body.load()?.constants(),
            SymbolKind::Function(_) => &[],
            SymbolKind::Global(global) => global.initializer.as_slice(),
            SymbolKind::Alias(indirect) | SymbolKind::IFunc(indirect) => {
                std::slice::from_ref(&indirect.target)
            }
        })
    }
}

impl Global {
    /// A variable that may be written: a definition if it has an initializer.
    pub fn new(ty: Type, initializer: Option<Constant>) -> Self {
        Self {
            ty,
            constant: false,
            externally_initialized: false,
            attributes: Attributes::default(),
            initializer,
        }
    }
}

impl Function {
    /// A declaration with the C calling convention and no attributes.
    pub fn new(ty: Type) -> Self {
        Self { ty, convention: Convention::C, attributes: Attributes::default(), prefix: None, body: None }
    }
}

/// A finished body, which may still be waiting in a file. Clones share it, and any thread may load it.
#[derive(Clone)]
pub struct LazyBody(Source);

#[derive(Clone)]
enum Source {
    Ready(Arc<Body>),
    Deferred(Arc<Deferred<dyn Fn(Form) -> Result<Body> + Send + Sync>>),
}

/// Which of a function's bodies in a file.
#[derive(Clone, Copy)]
pub(crate) enum Form {
    Pristine,
    Prepared,
}

/// What a file tells of a body without decoding it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Summary {
    pub(crate) has_prepared: bool,
    pub(crate) label_bound: Option<u64>,
}

struct Deferred<F: ?Sized> {
    body: OnceLock<Result<Arc<Body>>>,
    identity: u128,
    summary: Summary,
    decode: F,
}

impl LazyBody {
    /// A body that `decode` produces, verified, when it is first needed. Its identity is a hash of its file, and its position there.
    pub(crate) fn deferred(
        identity: (u64, usize),
        summary: Summary,
        decode: impl Fn(Form) -> Result<Body> + Send + Sync + 'static,
    ) -> Self {
        let identity = u128::from(identity.0) << u64::BITS | identity.1 as u128;
        Self(Source::Deferred(Arc::new(Deferred { body: OnceLock::new(), identity, summary, decode })))
    }

    /// The body, decoded now if this is its first use.
    #[inline]
    pub fn load(&self) -> Result<&Arc<Body>> {
        match &self.0 {
            Source::Ready(body) => Ok(body),
            Source::Deferred(deferred) => {
                let loaded =
                    deferred.body.get_or_init(|| (deferred.decode)(Form::Pristine).map(Body::finish));
                loaded.as_ref().map_err(Clone::clone)
            }
        }
    }

    /// A copy to edit. If that takes decoding, the original is not kept, and is decoded again when needed.
    pub fn copy(&self) -> Result<Body> {
        match &self.0 {
            Source::Deferred(deferred) if deferred.body.get().is_none() => (deferred.decode)(Form::Pristine),
            _ => self.load().map(|body| Body::clone(body)),
        }
    }

    /// A body that means the same and is quicker to compile, if its file was [saved with one](crate::Module::save_prepared).
    pub fn prepared(&self) -> Option<Result<Body>> {
        match &self.0 {
            Source::Deferred(deferred) if deferred.summary.has_prepared => {
                Some((deferred.decode)(Form::Prepared))
            }
            _ => None,
        }
    }

    /// The body's [`Body::label_bound`]. That takes decoding, unless its file says it.
    pub fn label_bound(&self) -> Result<u64> {
        match &self.0 {
            Source::Deferred(deferred) if let Some(bound) = deferred.summary.label_bound => Ok(bound),
            _ => Ok(self.load()?.label_bound()),
        }
    }

    /// For a body from a file, a number that is the same wherever the same file has the same body.
    pub fn identity(&self) -> Option<u128> {
        if let Source::Deferred(deferred) = &self.0 { Some(deferred.identity) } else { None }
    }

    /// The body, if using it needs no decoding.
    pub fn loaded(&self) -> Option<&Arc<Body>> {
        match &self.0 {
            Source::Ready(body) => Some(body),
            Source::Deferred(deferred) => deferred.body.get()?.as_ref().ok(),
        }
    }
}

impl From<Arc<Body>> for LazyBody {
    fn from(body: Arc<Body>) -> Self {
        Self(Source::Ready(body))
    }
}

impl From<Body> for LazyBody {
    fn from(body: Body) -> Self {
        body.finish().into()
    }
}

impl fmt::Debug for LazyBody {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("LazyBody").field(&self.loaded()).finish()
    }
}

keywords! {
    /// How a symbol links with others of its name.
    pub enum Linkage {
        External = "external", Private = "private", Internal = "internal",
        AvailableExternally = "available_externally", LinkOnce = "linkonce", LinkOnceOdr = "linkonce_odr",
        Weak = "weak", WeakOdr = "weak_odr", Common = "common", Appending = "appending",
        ExternWeak = "extern_weak",
    }
}

impl Linkage {
    /// Is the name visible only within its unit?
    pub fn is_local(self) -> bool {
        matches!(self, Self::Private | Self::Internal)
    }

    /// May linking replace the definition with one that means something else?
    pub fn is_interposable(self) -> bool {
        matches!(self, Self::LinkOnce | Self::Weak | Self::Common | Self::ExternWeak)
    }

    /// May the definition be dropped when nothing refers to it?
    pub fn is_discardable(self) -> bool {
        self.is_local() || matches!(self, Self::LinkOnce | Self::LinkOnceOdr | Self::AvailableExternally)
    }
}

keywords! {
    /// A symbol's ELF visibility, from the widest to the narrowest.
    pub enum Visibility { Default = "default", Protected = "protected", Hidden = "hidden", }
}

keywords! {
    /// Where a symbol's address does not matter.
    pub enum UnnamedAddress { Local = "local_unnamed_addr", Global = "unnamed_addr", }
}

keywords! {
    /// How a thread-local variable would be found in a native program. Text leaves the first unspoken.
    pub enum ThreadLocalModel {
        GeneralDynamic = "generaldynamic", LocalDynamic = "localdynamic",
        InitialExec = "initialexec", LocalExec = "localexec",
    }
}

keywords! {
    /// How a linker chooses among comdats of one name.
    pub enum ComdatKind {
        Any = "any", ExactMatch = "exactmatch", Largest = "largest", NoDeduplicate = "nodeduplicate",
        SameSize = "samesize",
    }
}
