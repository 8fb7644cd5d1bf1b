//! Tells the back end where the main module's symbols are.

use std::cell::RefCell;
use std::sync::atomic::Ordering::Relaxed;

use jit_host_backend::{self as backend, Linker, Target};
use jit_host_ir::{Attributes, Constant, Symbol, SymbolId, SymbolKind, Type};
use jit_host_optimizers::passes::makes_demands;
use jit_host_optimizers::tiering::CalleeKind;
use rustc_hash::FxHashMap;

use super::staging::Staged;
use super::{Binding, Place, Program, SymbolName};
use crate::Result;
use crate::host::Shared;

/// Functions of the C library that neither block nor call back, and so are not worth parking for.
#[rustfmt::skip]
const BRIEF: &[&str] = &[
    "__ctype_b_loc", "__ctype_tolower_loc", "__ctype_toupper_loc", "__errno_location", "bcmp", "calloc", "ceil",
    "cos", "exp", "floor", "fmod", "free", "log", "malloc", "malloc_usable_size", "memchr", "memcmp", "memcpy",
    "memmove", "memset", "pow", "realloc", "sin", "sqrt", "strchr", "strcmp", "strcpy", "strlen", "strncmp",
    "strrchr",
];

/// Resolves symbols as they will be once some staged changes are committed.
pub(crate) struct Resolver<'a> {
    pub(crate) host: &'a Shared,
    staged: Option<&'a Staged>,
    handed_out: RefCell<Vec<usize>>,
    /// Each step of compiling asks again, and the program's lock is shared between cores.
    known: RefCell<FxHashMap<SymbolId, Target>>,
    callees: RefCell<FxHashMap<SymbolId, CalleeKind>>,
}

impl<'a> Resolver<'a> {
    pub(crate) fn new(host: &'a Shared, staged: Option<&'a Staged>) -> Self {
        Self {
            host,
            staged,
            handed_out: RefCell::default(),
            known: RefCell::default(),
            callees: RefCell::default(),
        }
    }

    /// The addresses in the heap that it has given since it was last asked.
    pub(crate) fn take_uses(&self) -> Box<[usize]> {
        self.known.take();
        self.callees.take();
        let mut uses = self.handed_out.take();
        uses.sort_unstable();
        uses.dedup();
        uses.into()
    }

    /// The symbol can be gone only if the code that names it has been replaced or unloaded meanwhile.
    fn inspect<T>(&self, id: SymbolId, look: impl FnOnce(&Symbol, &Binding) -> T) -> backend::Result<T> {
        if let Some(item) = self.staged.and_then(|staged| staged.item(id)) {
            return Ok(look(&item.symbol, &item.binding));
        }
        let program = self.host.program();
        let found = program.module.get(id).zip(program.binding(id));
        found
            .map(|(symbol, binding)| look(symbol, binding))
            .ok_or(backend::Error::UndefinedSymbol("<unloaded>".into()))
    }

    /// The address of the word that holds a function's version.
    pub(crate) fn version_word(&self, function: SymbolId) -> Option<usize> {
        let word = |_: &Symbol, binding: &Binding| binding.place.live().map(|live| live.entry.clone());
        let entry = self.inspect(function, word).ok()??;
        self.handed_out.borrow_mut().push(entry.address());
        Some(entry.version.as_ptr() as usize)
    }

    /// The type and the attributes of a function, if those concern its callers.
    pub(crate) fn declaration(&self, id: SymbolId) -> Option<(Type, Attributes)> {
        let look = |symbol: &Symbol, binding: &Binding| {
            // The next step asks this of the same functions.
            self.callees.borrow_mut().extend(self.classify(symbol, binding).ok().map(|callee| (id, callee)));
            symbol
                .as_function()
                .filter(|it| makes_demands(&it.attributes))
                .map(|it| (it.ty, it.attributes.clone()))
        };
        self.inspect(id, look).ok()?
    }

    pub(crate) fn callee(&self, id: SymbolId) -> CalleeKind {
        if let Some(&known) = self.callees.borrow().get(&id) {
            return known;
        }
        self.inspect(id, |symbol, binding| self.classify(symbol, binding))
            .unwrap_or(Ok(CalleeKind::Native))
            .unwrap_or_else(|aliasee| self.callee(aliasee))
    }

    /// For an alias, the error is what it stands for.
    fn classify(&self, symbol: &Symbol, binding: &Binding) -> Result<CalleeKind, SymbolId> {
        let is_brief = |name: &str| BRIEF.binary_search(&name).is_ok() && !self.host.overrides(name);
        match (&binding.place, &symbol.kind) {
            (_, SymbolKind::Alias(alias)) => alias.target.as_symbol().map_or(Ok(CalleeKind::Native), Err),
            (Place::Function(_), _) => Ok(CalleeKind::Compiled),
            (Place::Native(_), _) if is_brief(&symbol.name) => Ok(CalleeKind::Brief),
            (Place::Derived, SymbolKind::Function(_)) => Ok(CalleeKind::Inline),
            _ => Ok(CalleeKind::Native),
        }
    }

    /// Where a symbol is that has no place of its own.
    fn derive(&self, symbol: &Symbol) -> backend::Result<Target> {
        match &symbol.kind {
            SymbolKind::Alias(alias) => match alias.target.as_symbol() {
                Some(target) => self.symbol(target),
                None => self.evaluate(&alias.target).map(Target::Address),
            },
            SymbolKind::Function(_) => Ok(Target::Intrinsic(symbol.name.clone())),
            _ => {
                let found = self.host.find_native(&symbol.name).filter(|_| symbol.thread_local.is_none());
                found.map(Target::Address).ok_or_else(|| backend::Error::UndefinedSymbol(symbol.name.clone()))
            }
        }
    }

    /// The value of a constant pointer.
    pub(crate) fn evaluate(&self, pointer: &Constant) -> backend::Result<usize> {
        let mut bytes = [0; size_of::<usize>()];
        backend::write_constant(&self.host.types, pointer, &mut bytes, self)?;
        Ok(usize::from_le_bytes(bytes))
    }
}

impl Linker for Resolver<'_> {
    fn symbol(&self, id: SymbolId) -> backend::Result<Target> {
        if let Some(target) = self.known.borrow().get(&id) {
            return Ok(target.clone());
        }
        let placed = self.inspect(id, |symbol, binding| match &binding.place {
            Place::Function(live) => Ok(live.entry.target()),
            Place::Data(data) => Ok(Target::Address(data.address())),
            Place::ThreadLocal(variable) => Ok(Target::ThreadLocal(variable.clone())),
            Place::Native(address) => Ok(Target::Address(*address)),
            Place::Derived => Err(Box::new(symbol.clone())),
        })?;
        let target = placed.or_else(|symbol| self.derive(&symbol))?;
        if let Target::Address(address) | Target::Function { address, .. } = target {
            self.handed_out.borrow_mut().push(address);
        }
        self.known.borrow_mut().insert(id, target.clone());
        Ok(target)
    }

    fn stack_check(&self) -> Option<usize> {
        crate::compile::safepoint_hooks(self.host).check_stack
    }

    fn label_base(&self, function: SymbolId) -> backend::Result<u64> {
        let base = |symbol: &Symbol, binding: &Binding| {
            let body = symbol.as_function()?.body.as_ref()?.load().ok()?;
            let count = || body.labels().map(|(label, _)| u64::from(label.0) + 1).max().unwrap_or(1);
            let base = *binding
                .place
                .live()?
                .label_base
                .get_or_init(|| self.host.next_label.fetch_add(count(), Relaxed));
            (self.host.next_label.load(Relaxed) <= i32::MAX as u64).then_some(base)
        };
        let refusal =
            "a block address of a function that has no body here, or more than 2^31 block addresses";
        self.inspect(function, base)?.ok_or_else(|| backend::Error::UnsupportedConstant(refusal.into()))
    }
}

impl Shared {
    /// A symbol's address, for the embedder to keep.
    pub(crate) fn expose(&self, name: &SymbolName) -> Result<usize> {
        let serial_of = |program: &Program, id| program.binding(id).map(|binding| binding.serial);
        let target = loop {
            let program = self.program();
            let id = program.unaliased(program.find(name)?);
            program.live(id).inspect(|live| live.entry.extra().is_exposed.store(true, Relaxed));
            program.binding(id).and_then(|binding| binding.lease.as_ref()).inspect(|lease| lease.let_out());
            // Sealed code does not say where it is, so a thread may be inside for all that anybody can tell.
            self.lends_code.fetch_or(self.config.sealed && program.live(id).is_some(), Relaxed);
            let serial = serial_of(&program, id);
            drop(program);
            let target = Resolver::new(self, None).symbol(id);
            // After an unload, the handle may have come to name anything.
            if serial_of(&self.program(), id) == serial {
                break target?;
            }
        };
        match target {
            Target::Address(address) | Target::Function { address, .. } => Ok(address),
            Target::ThreadLocal(variable) => Ok(variable.address()),
            Target::Intrinsic(name) => Err(crate::Error::UndefinedSymbol(name)),
        }
    }
}
