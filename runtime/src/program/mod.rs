//! The main module, and what stands behind each of its symbols at run time.

mod companions;
mod entry;
pub(crate) mod lifecycle;
pub(crate) mod linker;
pub(crate) mod load;
mod orphans;
pub(crate) mod references;
mod sections;
pub(crate) mod spelling;
pub(crate) mod staging;
pub(crate) mod unload;

use std::sync::{Arc, OnceLock};

use companions::{Companions, Lease};
pub(crate) use entry::Entry;
use jit_host_backend::{Data, Libraries, ThreadLocal};
use jit_host_ir::{Body, Module, Name, SymbolId, SymbolKind, Types, Unit};
use jit_host_optimizers::passes::LoopRemark;
use lifecycle::Lifecycle;
use rustc_hash::{FxHashMap, FxHashSet};
pub(crate) use sections::refuse_hooks_in_assembly;

use crate::compile::Installed;
pub(crate) use crate::process::slot::Slot;
use crate::reclaim::Retirement;
use crate::{Error, Result};

/// Names a symbol of a running program. A plain `&str` converts to one, and means an external symbol, or
/// else an internal one of a module that was [loaded](crate::Host::load) for good.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SymbolName {
    /// The unit to look in first.
    pub unit: Option<Unit>,
    /// The name, without `@`.
    pub name: Name,
}

impl<S: AsRef<str>> From<S> for SymbolName {
    fn from(name: S) -> Self {
        Self { unit: None, name: name.as_ref().into() }
    }
}

impl From<&SymbolName> for SymbolName {
    fn from(name: &SymbolName) -> Self {
        name.clone()
    }
}

// Every thread reads it, so it shares no cache line with what one of them writes.
#[repr(align(128))]
pub(crate) struct Program {
    /// Every symbol, with its pristine body.
    pub(crate) module: Module,
    bindings: Vec<Option<Binding>>,
    by_address: FxHashMap<usize, SymbolId>,
    /// The units that were loaded for good, in order.
    pub(crate) permanent_units: Vec<Unit>,
    /// Those, and the ones that are being loaded.
    claimed_units: FxHashSet<Unit>,
    pub(crate) lifecycle: Lifecycle,
    pub(crate) private_units: FxHashMap<Unit, PrivateUnit>,
    /// Private units whose handles are gone, and which wait for their last user to go.
    orphans: Vec<Unit>,
    companions: Companions,
    pub(crate) retirement: Retirement,
}

/// A unit that can be unloaded.
#[derive(Default)]
pub(crate) struct PrivateUnit {
    pub(crate) symbols: Vec<SymbolId>,
    /// Symbols of other owners that may refer to it.
    pub(crate) importers: FxHashSet<SymbolId>,
    /// The addresses that its variables started out with.
    pub(crate) uses: Vec<usize>,
    pub(crate) lifecycle: Lifecycle,
    /// What its calls of `atexit` register with, if it makes any.
    pub(crate) exit_handlers: Option<Arc<Libraries>>,
    /// Whether native code may keep its addresses for good.
    pub(crate) lends_code: bool,
    /// Set once a thread has taken on unloading it: the first of the units that leave together.
    leaves_with: Option<Unit>,
}

/// What a symbol stands for. Threads that redefine neighbours write to different cache lines.
#[repr(align(64))]
pub(crate) struct Binding {
    /// Changes whenever the symbol's address does, and is never reused.
    pub(crate) serial: u64,
    /// The private unit that it is unloaded with.
    pub(crate) owner: Option<Unit>,
    pub(crate) place: Place,
    /// Its earlier homes, into which pointers may still be around.
    pub(crate) former: Vec<Data>,
    /// Only a [companion](companions) has one.
    lease: Option<Lease>,
}

pub(crate) enum Place {
    Function(Box<Live>),
    Data(Data),
    ThreadLocal(ThreadLocal),
    /// Outside the program; at 0 for a missing weak symbol.
    Native(usize),
    /// Wherever its definition says: an alias, an intrinsic, or a variable that nothing defines yet.
    Derived,
}

/// One definition of a function, and the code that has been made of it.
pub(crate) struct Live {
    pub(crate) entry: Entry,
    /// Never reused, by any function.
    pub(crate) version: u64,
    pub(crate) sealed: bool,
    pub(crate) label_base: OnceLock<u64>,
    /// It stays when optimized code comes, so that going back never waits for a compiler.
    pub(crate) baseline: Option<Installed>,
    pub(crate) optimized: Option<Optimized>,
    pub(crate) continuations: Vec<Optimized>,
    /// Functions whose optimized code may rest on this definition.
    pub(crate) dependents: FxHashSet<SymbolId>,
}

/// Optimized code, with what it was made of.
pub(crate) struct Optimized {
    pub(crate) code: Installed,
    pub(crate) body: Arc<Body>,
    pub(crate) loops: Vec<LoopRemark>,
    /// Each definition that its maker read, by its version.
    pub(crate) reads: Vec<(SymbolId, u64)>,
    pub(crate) is_builtin: bool,
}

impl Live {
    pub(crate) fn new(entry: Entry, version: u64, sealed: bool) -> Self {
        Self {
            entry,
            version,
            sealed,
            label_base: OnceLock::new(),
            baseline: None,
            optimized: None,
            continuations: Vec::new(),
            dependents: FxHashSet::default(),
        }
    }

    /// The code that calls should run.
    pub(crate) fn best_code(&self) -> Option<&Installed> {
        self.optimized.as_ref().map(|optimized| &optimized.code).or(self.baseline.as_ref())
    }

    pub(crate) fn optimizations(&self) -> impl Iterator<Item = &Optimized> {
        self.optimized.iter().chain(&self.continuations)
    }

    pub(crate) fn all_code(&self) -> impl Iterator<Item = &Installed> {
        self.baseline.iter().chain(self.optimizations().map(|optimized| &optimized.code))
    }
}

impl Place {
    pub(crate) fn live(&self) -> Option<&Live> {
        match self {
            Self::Function(live) => Some(live),
            _ => None,
        }
    }

    pub(crate) fn live_mut(&mut self) -> Option<&mut Live> {
        match self {
            Self::Function(live) => Some(live),
            _ => None,
        }
    }
}

impl Program {
    pub(crate) fn new(types: &Types) -> Self {
        Self {
            module: Module::new(types, "main"),
            bindings: Vec::new(),
            by_address: FxHashMap::default(),
            permanent_units: Vec::new(),
            claimed_units: FxHashSet::default(),
            lifecycle: Lifecycle::default(),
            private_units: FxHashMap::default(),
            orphans: Vec::new(),
            companions: Companions::default(),
            retirement: Retirement::default(),
        }
    }

    pub(crate) fn find(&self, SymbolName { unit, name }: &SymbolName) -> Result<SymbolId> {
        let found = [name, spelling::plain(name)].into_iter().find_map(|name| self.lookup(*unit, name));
        Ok(found.ok_or_else(|| jit_host_ir::Error::NoSuchSymbol(name.clone()))?)
    }

    fn lookup(&self, unit: Option<Unit>, name: &str) -> Option<SymbolId> {
        let within = |unit: &Unit| self.module.lookup(Some(*unit), name);
        match &unit {
            Some(unit) if self.private_units.contains_key(unit) => within(unit),
            Some(unit) => within(unit)
                .or_else(|| self.module.lookup(None, name).filter(|&id| self.module[id].unit == *unit)),
            None => self.module.lookup(None, name).or_else(|| self.permanent_units.iter().find_map(within)),
        }
    }

    /// The symbol at the end of a chain of plain aliases.
    pub(crate) fn unaliased(&self, mut id: SymbolId) -> SymbolId {
        while let SymbolKind::Alias(alias) = &self.module[id].kind
            && let Some(target) = alias.target.as_symbol()
        {
            id = target;
        }
        id
    }

    pub(crate) fn binding(&self, id: SymbolId) -> Option<&Binding> {
        self.bindings.get(id.as_u32() as usize)?.as_ref()
    }

    pub(crate) fn binding_mut(&mut self, id: SymbolId) -> Option<&mut Binding> {
        self.bindings.get_mut(id.as_u32() as usize)?.as_mut()
    }

    pub(crate) fn live(&self, id: SymbolId) -> Option<&Live> {
        self.binding(id)?.place.live()
    }

    pub(crate) fn live_mut(&mut self, id: SymbolId) -> Option<&mut Live> {
        self.binding_mut(id)?.place.live_mut()
    }

    /// A function's entry. Its handle is reused after an unload, so only this names it once the lock is released.
    pub(crate) fn entry_of(&self, id: SymbolId) -> Result<Entry> {
        let symbol = self.module.get(id).ok_or(Error::Unloaded)?;
        Ok(self.live(id).ok_or_else(|| jit_host_ir::Error::NoBody(symbol.name.clone()))?.entry.clone())
    }

    /// The definition that this slot serves.
    pub(crate) fn behind(&self, slot: &Slot) -> Result<&Live> {
        self.live(slot.symbol).filter(|live| live.entry.is(slot)).ok_or(Error::Unloaded)
    }

    pub(crate) fn version(&self, id: SymbolId) -> Option<u64> {
        self.live(id).map(|live| live.version)
    }

    /// Is it a function that has a body and no code?
    pub(crate) fn lacks_code(&self, id: SymbolId) -> bool {
        self.live(id).is_some_and(|live| live.best_code().is_none()) && self.module[id].is_defined()
    }

    /// The entry of such a function.
    pub(crate) fn entry_lacking_code(&self, id: SymbolId) -> Option<Entry> {
        self.live(id).filter(|_| self.lacks_code(id)).map(|live| live.entry.clone())
    }

    pub(crate) fn owner(&self, id: SymbolId) -> Option<Unit> {
        self.binding(id)?.owner
    }

    /// The function that has this stable address.
    pub(crate) fn function_at(&self, address: usize) -> Option<SymbolId> {
        self.by_address.get(&address).copied()
    }

    /// Sets what a symbol stands for, and returns what it stood for.
    pub(crate) fn bind(&mut self, id: SymbolId, binding: Option<Binding>) -> Option<Binding> {
        let index = id.as_u32() as usize;
        if index >= self.bindings.len() {
            self.bindings.resize_with(index + 1, || None);
        }
        let address = |binding: &Option<Binding>| Some(binding.as_ref()?.place.live()?.entry.address());
        let (old, new) = (address(&self.bindings[index]), address(&binding));
        if old != new {
            old.and_then(|old| self.by_address.remove(&old));
            new.and_then(|new| self.by_address.insert(new, id));
        }
        if binding.is_none() {
            self.companions.members.remove(&id);
        }
        std::mem::replace(&mut self.bindings[index], binding)
    }

    pub(crate) fn lifecycle_mut(&mut self, owner: Option<Unit>) -> Option<&mut Lifecycle> {
        match owner {
            None => Some(&mut self.lifecycle),
            Some(unit) => self.private_units.get_mut(&unit).map(|unit| &mut unit.lifecycle),
        }
    }
}
