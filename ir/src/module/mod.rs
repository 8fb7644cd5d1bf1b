//! Modules: tables of symbols over a type context.

mod symbol;

use std::collections::hash_map::Entry;
use std::ops::Index;
use std::sync::{Arc, OnceLock};

use cranelift_entity::PrimaryMap;
use rustc_hash::FxHashMap;
pub use symbol::{
    Comdat, ComdatKind, Function, Global, Indirect, LazyBody, Linkage, Symbol, SymbolId, SymbolKind,
    ThreadLocalModel, Unit, UnnamedAddress, Visibility,
};
pub(crate) use symbol::{Form, Summary};

use crate::{Body, Constant, ConstantKind, Error, Metadata, Name, Result, Type, Types};

/// A set of symbols. Cloning one shares every body with the original.
///
/// A symbol's identity is its name together with its [scope](Symbol::scope), so internal symbols of
/// different units may share a name. The printer tells them apart.
#[derive(Clone, Debug)]
pub struct Module {
    /// What messages call it: the path of its file, if it has one.
    pub name: Name,
    /// `source_filename`
    pub source_filename: Option<Name>,
    /// `target triple`
    pub triple: Option<Name>,
    /// `target datalayout`
    pub data_layout: Option<Name>,
    /// The lines of `module asm`.
    pub assembly: Vec<Box<[u8]>>,
    /// Named metadata, such as `llvm.module.flags`.
    pub named_metadata: Vec<(Name, Vec<Metadata>)>,
    /// Whether it was read from bitcode whose debug information had more than source lines, such as
    /// variables and types. Those were left out, which a tool that writes the module should say.
    pub lacks_rich_debug_info: bool,
    types: Types,
    unit: Unit,
    symbols: PrimaryMap<SymbolId, Option<Symbol>>,
    vacant: Vec<SymbolId>,
    by_identity: FxHashMap<(Option<Unit>, Name), SymbolId>,
    /// Mergeable constants by content. It is built on first use, and edits may leave wrong entries.
    by_content: OnceLock<FxHashMap<Constant, SymbolId>>,
    is_as_read: bool,
}

impl Module {
    /// An empty module for the host, which is a unit of its own.
    pub fn new(types: &Types, name: impl Into<Name>) -> Self {
        Self {
            name: name.into(),
            source_filename: None,
            triple: None,
            data_layout: None,
            assembly: Vec::new(),
            named_metadata: Vec::new(),
            lacks_rich_debug_info: false,
            types: types.clone(),
            unit: Unit::fresh(),
            symbols: PrimaryMap::new(),
            vacant: Vec::new(),
            by_identity: FxHashMap::default(),
            by_content: OnceLock::new(),
            is_as_read: false,
        }
    }

    /// Takes over what another module says about its source and its target, and its named metadata.
    pub fn copy_header(&mut self, other: &Self) {
        (self.source_filename, self.triple) = (other.source_filename.clone(), other.triple.clone());
        (self.data_layout, self.named_metadata) = (other.data_layout.clone(), other.named_metadata.clone());
        self.lacks_rich_debug_info |= other.lacks_rich_debug_info;
    }

    /// The context that holds its types.
    #[inline]
    pub fn types(&self) -> &Types {
        &self.types
    }

    /// Stops keeping the types that it has looked at, for an owner that keeps those of each symbol by itself.
    pub fn release_types(&mut self) {
        if self.types.keeps_any() {
            self.types = self.types.scoped();
        }
    }

    /// The same module with a handle of its own, which keeps what these do.
    pub fn keeping<'a>(self, handles: impl IntoIterator<Item = &'a Types>) -> Self {
        let types = self.types.scoped();
        for handle in handles {
            types.keep(handle);
        }
        Self { types, ..self }
    }

    /// The unit that its own symbols belong to. Those moved in from elsewhere keep theirs.
    pub fn unit(&self) -> Unit {
        self.unit
    }

    /// Makes it, and its own symbols, another unit. No symbol in it may belong to that unit yet.
    pub fn set_unit(&mut self, unit: Unit) {
        let (old, is_as_read) = (std::mem::replace(&mut self.unit, unit), self.is_as_read);
        let own: Vec<_> = self.symbols().filter(|(_, symbol)| symbol.unit == old).map(|(id, _)| id).collect();
        for id in own {
            self.edit(id, |symbol| symbol.unit = unit).expect("the new unit has no symbols to collide with");
        }
        self.is_as_read = is_as_read;
    }

    /// Did a reader make it, with no symbol changed since? Then it needs no verifying: its bodies have been
    /// verified, or will be as they are loaded.
    pub fn is_as_read(&self) -> bool {
        self.is_as_read
    }

    /// Writes only once, so that an edit does not take this cache line from the threads that read a shared module.
    fn note_change(&mut self) {
        if self.is_as_read {
            self.is_as_read = false;
        }
    }

    pub(crate) fn marked_as_read(self) -> Self {
        Self { is_as_read: true, ..self }
    }

    /// Adds a symbol, unless its identity is taken.
    pub fn add(&mut self, symbol: Symbol) -> Result<SymbolId> {
        let id = self.claim_handle();
        self.fill(id, symbol).inspect_err(|_| self.release_handle(id))?;
        Ok(id)
    }

    /// Sets the next handle aside, to be [filled](Self::fill) or [released](Self::release_handle) later.
    pub fn claim_handle(&mut self) -> SymbolId {
        self.vacant.pop().unwrap_or_else(|| self.symbols.push(None))
    }

    /// Gives back a handle that was claimed and not filled.
    pub fn release_handle(&mut self, id: SymbolId) {
        self.vacant.push(id);
    }

    /// Adds a symbol under a handle that was claimed, or that the caller manages, unless its identity is taken.
    pub fn fill(&mut self, id: SymbolId, symbol: Symbol) -> Result<()> {
        let Entry::Vacant(entry) = self.by_identity.entry((symbol.scope(), symbol.name.clone())) else {
            return Err(Error::DuplicateSymbol(symbol.name));
        };
        entry.insert(id);
        self.note_change();
        if let Some((index, content)) = self.by_content.get_mut().zip(symbol.mergeable_content()) {
            index.insert(content.clone(), id);
        }
        while !self.symbols.is_valid(id) {
            self.symbols.push(None);
        }
        self.symbols[id] = Some(symbol);
        Ok(())
    }

    /// Makes room for this many more symbols.
    pub fn reserve(&mut self, count: usize) {
        self.symbols.reserve(count);
        self.by_identity.reserve(count);
    }

    /// The handles that the next calls of [`Self::add`] will return, in order.
    pub fn upcoming_ids(&self) -> impl Iterator<Item = SymbolId> {
        self.vacant.iter().rev().copied().chain((self.symbols.len() as u32..).map(SymbolId::from_u32))
    }

    /// Declares an external function, or finds the function that already has this name and type.
    pub fn declare_function(&mut self, name: &str, ty: Type) -> Result<SymbolId> {
        match self.lookup(None, name) {
            Some(id) if self[id].as_function().is_some_and(|function| function.ty == ty) => Ok(id),
            _ => self.add(Symbol::new(name, self.unit, SymbolKind::Function(Function::new(ty)))),
        }
    }

    /// Adds an external global variable: a definition if it has an initializer.
    pub fn add_global(&mut self, name: &str, ty: Type, initializer: Option<Constant>) -> Result<SymbolId> {
        self.add(Symbol::new(name, self.unit, SymbolKind::Global(Global::new(ty, initializer))))
    }

    /// Adds a private constant whose address does not matter, such as a string, or finds one that has this content.
    pub fn add_constant(&mut self, content: Constant) -> SymbolId {
        if let Some(known) = self.find_constant(&content) {
            return known;
        }
        let mut names = (self.symbols.len()..).map(|number| format!(".constant.{number}"));
        let name = names.find(|name| self.lookup(Some(self.unit), name).is_none()).unwrap_or_default();
        let kind = SymbolKind::Global(Global { constant: true, ..Global::new(content.ty, Some(content)) });
        let (linkage, unnamed_address) = (Linkage::Private, Some(UnnamedAddress::Global));
        let symbol = Symbol { linkage, unnamed_address, ..Symbol::new(name, self.unit, kind) };
        self.add(symbol).expect("the name is free")
    }

    /// Removes a symbol, whose handle may then be reused. Nothing may still refer to it.
    pub fn remove(&mut self, id: SymbolId) -> Option<Symbol> {
        let symbol = self.take(id)?;
        self.release_handle(id);
        Some(symbol)
    }

    /// Removes a symbol, and leaves its handle claimed.
    pub fn take(&mut self, id: SymbolId) -> Option<Symbol> {
        let symbol = self.symbols.get_mut(id)?.take()?;
        self.note_change();
        self.by_identity.remove(&(symbol.scope(), symbol.name.clone()));
        if let Some((index, content)) = self.by_content.get_mut().zip(symbol.mergeable_content())
            && index.get(content) == Some(&id)
        {
            index.remove(content);
        }
        Some(symbol)
    }

    /// Changes a symbol in any way. If its new identity is taken, it keeps its old one.
    pub fn edit<T>(&mut self, id: SymbolId, change: impl FnOnce(&mut Symbol) -> T) -> Result<T> {
        self.note_change();
        let symbol = self.symbols[id].as_mut().expect("the symbol was removed");
        let (old, unit, linkage) = ((symbol.scope(), symbol.name.clone()), symbol.unit, symbol.linkage);
        let outcome = change(symbol);
        if (old.0, &old.1) != (symbol.scope(), &symbol.name) {
            let Entry::Vacant(entry) = self.by_identity.entry((symbol.scope(), symbol.name.clone())) else {
                (symbol.unit, symbol.linkage) = (unit, linkage);
                return Err(Error::DuplicateSymbol(std::mem::replace(&mut symbol.name, old.1)));
            };
            entry.insert(id);
            self.by_identity.remove(&old);
        }
        Ok(outcome)
    }

    /// What a symbol is, for changes that leave its identity alone.
    pub fn kind_mut(&mut self, id: SymbolId) -> &mut SymbolKind {
        self.note_change();
        &mut self.symbols[id].as_mut().expect("the symbol was removed").kind
    }

    /// The symbol behind a handle, if there is one.
    #[inline]
    pub fn get(&self, id: SymbolId) -> Option<&Symbol> {
        self.symbols.get(id)?.as_ref()
    }

    /// The symbol with exactly this identity.
    pub fn lookup(&self, scope: Option<Unit>, name: &str) -> Option<SymbolId> {
        self.by_identity.get(&(scope, Name::new(name))).copied()
    }

    /// The symbol that a person means by this name: an external one, or else one of the module's own
    /// unit, or else the first of any other unit.
    pub fn find(&self, name: &str) -> Result<SymbolId> {
        self.lookup(None, name)
            .or_else(|| self.lookup(Some(self.unit), name))
            .or_else(|| self.symbols().find(|(_, symbol)| symbol.name == name).map(|(id, _)| id))
            .ok_or_else(|| Error::NoSuchSymbol(name.into()))
    }

    /// A [mergeable constant](Symbol::is_mergeable_constant) that has this content.
    pub(crate) fn find_constant(&self, content: &Constant) -> Option<SymbolId> {
        let index = self.by_content.get_or_init(|| {
            self.symbols()
                .filter_map(|(id, symbol)| Some((symbol.mergeable_content()?.clone(), id)))
                .collect()
        });
        index
            .get(content)
            .copied()
            .filter(|&id| self.get(id).and_then(Symbol::mergeable_content) == Some(content))
    }

    /// Every symbol, in order of its handle.
    pub fn symbols(&self) -> impl Iterator<Item = (SymbolId, &Symbol)> {
        self.symbols.iter().filter_map(|(id, symbol)| Some((id, symbol.as_ref()?)))
    }

    /// Takes it apart into its symbols, in order of their handles.
    pub fn into_symbols(self) -> impl Iterator<Item = (SymbolId, Symbol)> {
        self.symbols.into_iter().filter_map(|(id, symbol)| Some((id, symbol?)))
    }

    /// Every function that has a body.
    pub fn defined_functions(&self) -> impl Iterator<Item = SymbolId> {
        self.symbols()
            .filter(|(_, symbol)| symbol.as_function().is_some() && symbol.is_defined())
            .map(|(id, _)| id)
    }

    /// The number of symbols.
    pub fn len(&self) -> usize {
        self.by_identity.len()
    }

    /// One more than the highest handle that a symbol has had.
    pub fn id_bound(&self) -> u32 {
        self.symbols.len() as u32
    }

    /// Does it have no symbols?
    pub fn is_empty(&self) -> bool {
        self.by_identity.is_empty()
    }

    /// A symbol's address as a constant.
    pub fn address_of(&self, id: SymbolId) -> Constant {
        Constant { ty: Type::pointer(self[id].address_space), kind: ConstantKind::Symbol(id) }
    }

    /// A function's body, loaded now if this is its first use.
    pub fn body(&self, id: SymbolId) -> Result<&Arc<Body>> {
        let body = self[id].as_function().and_then(|function| function.body.as_ref());
        body.ok_or_else(|| Error::NoBody(self[id].name.clone()))?.load()
    }

    /// Gives a function a body in place of any that it has. It keeps its identity and its users.
    pub fn set_body(&mut self, id: SymbolId, body: impl Into<LazyBody>) -> Result<()> {
        let SymbolKind::Function(function) = self.kind_mut(id) else {
            return Err(Error::NoBody(self[id].name.clone()));
        };
        function.body = Some(body.into());
        Ok(())
    }

    /// Turns a function into a declaration, and returns the body that it had.
    pub fn take_body(&mut self, id: SymbolId) -> Option<LazyBody> {
        match self.kind_mut(id) {
            SymbolKind::Function(function) => function.body.take(),
            _ => None,
        }
    }
}

impl Index<SymbolId> for Module {
    type Output = Symbol;

    #[inline]
    fn index(&self, id: SymbolId) -> &Symbol {
        self.get(id).expect("the symbol is not in this module")
    }
}
