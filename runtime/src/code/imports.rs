//! What a compiler is told about the symbols that a body names: a copy, so that it holds no lock on the program.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Weak};

use jit_host_backend::{self as backend, CoreRef, Linker, Target};
use jit_host_ir::digest::{self, Material};
use jit_host_ir::{
    Attributes, Block, Body, Constant, ConstantKind, Known, Name, Op, Symbol, SymbolId, SymbolKind, Type,
    Types,
};
use jit_host_optimizers::passes::makes_demands;
use jit_host_optimizers::tiering::CalleeKind;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Definition, Engine, Place};
use crate::process::signal_handlers;
use crate::sys::arch::trampolines;

/// Functions of the C library that neither block nor call back, and so are not worth parking for.
#[rustfmt::skip]
const BRIEF: &[&str] = &[
    "__ctype_b_loc", "__ctype_tolower_loc", "__ctype_toupper_loc", "__errno_location", "bcmp", "calloc", "ceil",
    "cos", "exp", "floor", "fmod", "free", "log", "malloc", "malloc_usable_size", "memchr", "memcmp", "memcpy",
    "memmove", "memset", "pow", "realloc", "sin", "sqrt", "strchr", "strcmp", "strcpy", "strlen", "strncmp",
    "strrchr",
];

/// Symbols that imports are copied from: the program's, or those on their way into it.
pub(crate) trait Scope {
    fn symbol(&self, id: SymbolId) -> Option<(&Symbol, &Place)>;

    fn definition(&self, id: SymbolId) -> Option<&Arc<Definition>>;
}

/// Finds the program's replacements for routines of the C library. Only the compiler can tell which it needs.
pub(crate) trait Routines: Send + Sync {
    fn own_routine(&self, name: &str) -> Option<usize>;
}

#[derive(Clone)]
pub(crate) struct Imports {
    routines: CoreRef<Weak<dyn Routines>>,
    types: Types,
    symbols: FxHashMap<SymbolId, Import>,
    /// The functions whose labels may be asked for, and the first label that no function has.
    labelled: FxHashMap<SymbolId, Arc<Definition>>,
    next_label: Option<Arc<AtomicU64>>,
    has_stack_checks: bool,
    has_handlers: bool,
}

#[derive(Clone)]
struct Import {
    link: Link,
    kind: CalleeKind,
    /// The type and the attributes of a function, if those concern its callers.
    demands: Option<(Type, Attributes)>,
    /// The name of a function that nothing has defined so far.
    undefined: Option<Name>,
    /// The functions that could be signal handlers: itself, or those in its initializer.
    handlers: Vec<SymbolId>,
    switches_stacks: bool,
    /// A hash of all that code may assume of it, if there is a cache.
    digest: u64,
}

#[derive(Clone)]
enum Link {
    Placed(Target),
    Alias(Constant),
    /// A variable that nothing defined when it was declared.
    Missing {
        name: Name,
        is_thread_local: bool,
    },
}

/// What some code or data refers to.
#[derive(Default)]
pub(crate) struct Uses {
    pub(super) addresses: Vec<usize>,
    /// Whether that includes a way to suspend a coroutine, whose stack no census sees.
    pub(super) switches_stacks: bool,
}

impl Imports {
    pub(crate) fn new(engine: &Engine, types: &Types) -> Self {
        let (symbols, labelled, next_label) = Default::default();
        Self {
            routines: Arc::clone(engine.routines.here()),
            types: types.clone(),
            symbols,
            labelled,
            next_label,
            has_stack_checks: engine.settings.stack_checks,
            has_handlers: false,
        }
    }

    pub(crate) fn clear(&mut self) {
        (self.symbols, self.labelled, self.next_label) = Default::default();
    }

    /// Those of a body of this function.
    pub(crate) fn of(
        engine: &Engine,
        scope: &impl Scope,
        function: &Definition,
        constants: &[Constant],
    ) -> Self {
        let mut imports = Self::new(engine, &function.types);
        imports.symbols.reserve(constants.len() / 2);
        imports.add(engine, scope, constants);
        imports
    }

    /// Copies what the scope has of the symbols that these constants name, and that are not known yet.
    pub(crate) fn add(&mut self, engine: &Engine, scope: &impl Scope, constants: &[Constant]) {
        let mut pending = SmallVec::<[&[Constant]; 8]>::from_slice(&[constants]);
        while let Some(constants) = pending.pop() {
            for constant in constants {
                match constant.kind {
                    ConstantKind::Symbol(id) if !self.symbols.contains_key(&id) => {
                        let Some((symbol, place)) = scope.symbol(id) else { continue };
                        let mut import = Import::new(symbol, place);
                        import.handlers = handlers_behind(&self.types, scope, id);
                        if engine.cache.is_some() {
                            import.digest = import.digest_of(&self.types, symbol, place);
                        }
                        self.has_handlers |= !import.handlers.is_empty();
                        self.symbols.insert(id, import);
                        if let SymbolKind::Alias(alias) = &symbol.kind {
                            pending.push(std::slice::from_ref(&alias.target));
                        }
                    }
                    ConstantKind::BlockAddress(id, _) => {
                        if let Some(function) = scope.definition(id) {
                            self.add_labels(engine, function);
                        }
                    }
                    _ if constant.parts().is_empty() => {}
                    _ => pending.push(constant.parts()),
                }
            }
        }
    }

    /// A body that jumps to its own labels needs their numbers, even if it takes the address of none.
    pub(crate) fn add_own_labels(&mut self, engine: &Engine, function: &Arc<Definition>, body: &Body) {
        if body.labels().next().is_some() || body.blocks().any(|block| ends_in_indirect_branch(body, block)) {
            self.add_labels(engine, function);
        }
    }

    pub(crate) fn add_labels(&mut self, engine: &Engine, function: &Arc<Definition>) {
        self.next_label.get_or_insert_with(|| Arc::clone(&engine.next_label));
        self.labelled.insert(function.id, Arc::clone(function));
    }

    /// Takes a symbol from this scope in place of what is known of it.
    pub(crate) fn replace(&mut self, engine: &Engine, scope: &impl Scope, id: SymbolId) {
        if self.symbols.remove(&id).is_some() {
            self.add(engine, scope, &[Constant::symbol(id)]);
        }
        if self.labelled.remove(&id).is_some()
            && let Some(function) = scope.definition(id)
        {
            self.add_labels(engine, function);
        }
    }

    /// Looks again for the variables that were missing.
    pub(crate) fn find_missing(&mut self, find: impl Fn(&str) -> Option<usize>) {
        for import in self.symbols.values_mut() {
            if let Link::Missing { name, is_thread_local: false } = &import.link
                && let Some(address) = find(name)
            {
                import.link = Link::Placed(Target::Address(address));
            }
        }
    }

    pub(crate) fn types(&self) -> &Types {
        &self.types
    }

    pub(crate) fn has_handlers(&self) -> bool {
        self.has_handlers
    }

    pub(crate) fn handlers_behind(&self, id: SymbolId) -> &[SymbolId] {
        self.unaliased(id).map_or(&[], |import| &import.handlers)
    }

    /// A hash of all that code may assume of a symbol, and its target if it is an alias.
    pub(super) fn digest(&self, id: SymbolId) -> Option<(u64, Option<&Constant>)> {
        let import = self.symbols.get(&id)?;
        Some((import.digest, if let Link::Alias(target) = &import.link { Some(target) } else { None }))
    }

    /// Just what [`Self::prepare`] reads. It keeps no definition alive.
    pub(super) fn for_preparing(&self) -> Self {
        let is_read = |import: &Import| {
            import.demands.is_some() || matches!(import.link, Link::Placed(Target::Intrinsic(_)))
        };
        Self {
            symbols: self
                .symbols
                .iter()
                .filter(|(_, import)| is_read(import))
                .map(|(&id, import)| (id, import.clone()))
                .collect(),
            labelled: FxHashMap::default(),
            next_label: None,
            routines: Arc::clone(&self.routines),
            types: self.types.clone(),
            ..*self
        }
    }

    /// The import at the end of a chain of plain aliases.
    fn unaliased(&self, id: SymbolId) -> Option<&Import> {
        let mut import = self.symbols.get(&id)?;
        while let Link::Alias(target) = &import.link
            && let Some(next) = target.as_symbol()
        {
            import = self.symbols.get(&next)?;
        }
        Some(import)
    }

    pub(super) fn demands(&self, id: SymbolId) -> Option<(Type, Attributes)> {
        self.symbols.get(&id)?.demands.clone()
    }

    /// The name of a declaration of `llvm.*`.
    pub(super) fn intrinsic(&self, id: SymbolId) -> Option<&str> {
        match &self.symbols.get(&id)?.link {
            Link::Placed(Target::Intrinsic(name)) => Some(name),
            _ => None,
        }
    }

    pub(crate) fn kind(&self, id: SymbolId) -> CalleeKind {
        self.unaliased(id).map_or(CalleeKind::Native, |import| import.kind)
    }

    pub(super) fn has_undefined_functions(&self) -> bool {
        self.symbols.values().any(|import| import.undefined.is_some())
    }

    pub(super) fn undefined_function(&self, id: SymbolId) -> Option<&Name> {
        self.unaliased(id)?.undefined.as_ref()
    }

    /// The value of a constant pointer.
    pub(crate) fn evaluate(&self, pointer: &Constant) -> backend::Result<usize> {
        let mut bytes = [0; size_of::<usize>()];
        backend::write_constant(&self.types, pointer, &mut bytes, self)?;
        Ok(usize::from_le_bytes(bytes))
    }

    /// Adds what these constants refer to.
    pub(crate) fn note_uses(&self, constants: &[Constant], uses: &mut Uses) {
        for constant in constants {
            constant.for_each_symbol(&mut |id| {
                let Some(import) = self.unaliased(id) else { return };
                uses.switches_stacks |= import.switches_stacks;
                match import.link {
                    Link::Placed(Target::Address(address) | Target::Function { address, .. }) => {
                        uses.addresses.push(address);
                    }
                    Link::Alias(ref target) => uses.addresses.extend(self.evaluate(target)),
                    _ => {}
                }
            });
        }
    }
}

fn handlers_behind(types: &Types, scope: &impl Scope, id: SymbolId) -> Vec<SymbolId> {
    /// A larger variable is a table of some other kind, and too slow to search for each of its users.
    const MOST_BYTES: u64 = 1024;
    let mut handlers = Vec::new();
    let mut note = |id| {
        let is_handler = |(symbol, place): (_, &Place)| {
            place.entry().is_some() && signal_handlers::could_be_one(types, symbol)
        };
        handlers.extend(scope.symbol(id).is_some_and(is_handler).then_some(id));
    };
    match scope.symbol(id).and_then(|(symbol, _)| symbol.as_global()?.initializer.as_ref()) {
        Some(content) if types.layout(content.ty).is_some_and(|layout| layout.size <= MOST_BYTES) => {
            content.for_each_symbol(&mut note)
        }
        Some(_) => {}
        None => note(id),
    }
    handlers
}

/// Does a function's declaration promise what the [brief](BRIEF) ones keep?
fn is_declared_brief(symbol: &Symbol) -> bool {
    let Some(promises) = symbol.as_function().map(|function| function.attributes.function()) else {
        return false;
    };
    let has = |name| promises.iter().any(|promise| promise.name == name);
    promises.has(Known::WillReturn) && has("nocallback") && has("nosync")
}

fn ends_in_indirect_branch(body: &Body, block: Block) -> bool {
    body.terminator(block).is_some_and(|end| body[end].op == Op::IndirectBr)
}

impl Import {
    fn new(symbol: &Symbol, place: &Place) -> Self {
        let name = &symbol.name;
        let (link, kind) = match (place, &symbol.kind) {
            (Place::Function(entry), _) => (Link::Placed(entry.target()), CalleeKind::Compiled),
            (Place::Data(data), _) => (Link::Placed(Target::Address(data.address())), CalleeKind::Native),
            (Place::ThreadLocal(variable), _) => {
                (Link::Placed(Target::ThreadLocal(variable.clone())), CalleeKind::Native)
            }
            (&Place::Native { address, is_custom }, _) => {
                let is_brief =
                    !is_custom && BRIEF.binary_search(&&**name).is_ok() || is_declared_brief(symbol);
                let kind = if is_brief { CalleeKind::Brief } else { CalleeKind::Native };
                (Link::Placed(Target::Address(address)), kind)
            }
            (Place::Derived, SymbolKind::Alias(alias)) => {
                (Link::Alias(alias.target.clone()), CalleeKind::Native)
            }
            (Place::Derived, SymbolKind::Function(_)) => {
                (Link::Placed(Target::Intrinsic(name.clone())), CalleeKind::Inline)
            }
            (Place::Derived, _) => {
                let is_thread_local = symbol.thread_local.is_some();
                (Link::Missing { name: name.clone(), is_thread_local }, CalleeKind::Native)
            }
        };
        let demanding = symbol.as_function().filter(|function| makes_demands(&function.attributes));
        Self {
            link,
            kind,
            demands: demanding.map(|function| (function.ty, function.attributes.clone())),
            undefined: (kind == CalleeKind::Compiled && !symbol.is_defined()).then(|| name.clone()),
            handlers: Vec::new(),
            switches_stacks: super::reclaim::switches_stacks(symbol),
            digest: 0,
        }
    }

    fn digest_of(&self, types: &Types, symbol: &Symbol, place: &Place) -> u64 {
        let is_custom = matches!(place, Place::Native { is_custom: true, .. });
        let facts = (
            digest::of_declaration(types, symbol),
            std::mem::discriminant(place),
            self.kind as u8,
            is_custom,
            self.handlers.len(),
        );
        Material::default().add(facts).digest() as u64
    }
}

impl Linker for Imports {
    fn symbol(&self, id: SymbolId) -> backend::Result<Target> {
        match self.unaliased(id).map(|import| &import.link) {
            Some(Link::Placed(target)) => Ok(target.clone()),
            Some(Link::Alias(target)) => self.evaluate(target).map(Target::Address),
            Some(Link::Missing { name, .. }) => Err(backend::Error::UndefinedSymbol(name.clone())),
            None => Err(backend::Error::UndefinedSymbol(id.to_string().into())),
        }
    }

    fn own_function(&self, name: &str) -> Option<usize> {
        self.routines.upgrade()?.own_routine(name)
    }

    fn stack_check(&self) -> Option<usize> {
        self.has_stack_checks.then(trampolines::check_stack)
    }

    fn deoptimizer(&self) -> Option<usize> {
        Some(trampolines::deoptimize())
    }

    fn refusal(&self) -> Option<usize> {
        Some(trampolines::refuse())
    }

    fn label_base(&self, function: SymbolId) -> backend::Result<u64> {
        let refusal =
            "a block address of a function that has no body here, or more than 2^31 block addresses";
        let known = self.labelled.get(&function).zip(self.next_label.as_ref());
        let base = known.and_then(|(function, next)| function.label_base(next));
        base.ok_or_else(|| backend::Error::UnsupportedConstant(refusal.into()))
    }
}
