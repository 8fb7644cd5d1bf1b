//! The running program: the main module, and what stands behind each of its symbols.
//!
//! It lives in a [`Store`], which has two doors. A reader gets `&Program`, takes snapshots, and notes the
//! [facts](Fact) that they rest on. A writer names those facts, and gets a [`Transaction`] if they still hold.

mod arrivals;
mod facts;
mod graph;
mod holding;
mod hooks;
mod ids;
mod names;
mod records;
mod references;
mod removal;
pub(crate) mod signature;
mod store;
mod tiers;
mod units;
mod users;

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

pub(crate) use arrivals::{Arrival, Publication};
pub(crate) use facts::{Fact, Read};
pub(crate) use graph::Pin;
pub(crate) use hooks::{Hook, Lifecycle, Runner, Stage, is_list};
use indexmap::IndexSet;
use jit_host_ir::{Module, Name, Symbol, SymbolId, Types, Unit};
pub use names::SymbolName;
pub(crate) use names::{MARK, plain};
use records::Records;
pub(crate) use references::{for_each_escape, for_each_escape_in, holds_labels};
use rustc_hash::FxHashMap;
pub(crate) use store::{Store, Transaction};
pub(crate) use tiers::{Optimization, Optimized, OptimizedBody};
pub(crate) use units::{Departure, PrivateUnit};
pub(crate) use users::NextVersion;

use crate::code::{Definition, Engine, Imports, Installed, KeepCode, LikelyCallee, Place, Revision, Scope};
use crate::process::error::{Error, Result};
use crate::process::slot::Slot;

// Every thread reads it, so it shares no cache line with what one of them writes.
#[repr(align(128))]
pub(crate) struct Program {
    /// Every symbol, with its pristine body.
    module: Module,
    records: Records,
    /// Functions by their stable addresses.
    by_address: FxHashMap<usize, SymbolId>,
    /// What the embedder has given names to.
    natives: FxHashMap<Name, usize>,
    /// Each symbol with each one whose IR refers to it.
    edges: BTreeSet<(SymbolId, SymbolId)>,
    /// Whether that is so for the first module too, whose bodies may still be waiting in a file.
    is_indexed: bool,
    /// Each revision with each function whose optimized code rests on it.
    dependents: BTreeSet<(Revision, SymbolId)>,
    /// The units that were loaded for good, in order, and their hooks.
    permanent_units: IndexSet<Unit>,
    lifecycle: Lifecycle,
    private_units: FxHashMap<Unit, PrivateUnit>,
    /// Units that nothing uses any more, and whose destructors wait for a thread.
    departures: Vec<Departure>,
    /// Set once native code may call the program at any time, with no census to tell.
    lends_code: bool,
}

/// What a symbol stands for.
pub(crate) struct Record {
    /// Changes with whatever code that refers to the symbol relies on: its place, its signature, its promises.
    /// Ids are reused, but never with a generation that they have had.
    pub(crate) generation: Revision,
    /// Changes with its definition.
    pub(crate) revision: Revision,
    pub(crate) place: Place,
    pub(crate) owner: Owner,
    /// It keeps the types that the symbol uses.
    pub(crate) types: Types,
    pub(crate) is_sealed: bool,
    /// Whether its address may be held where no IR shows it.
    is_exposed: bool,
    /// Whether it is an import that has lost its name to a newer one.
    pub(crate) is_shadowed: bool,
    /// It is made when it is first read.
    definition: OnceLock<Arc<Definition>>,
    /// The function's own optimized code, and the continuations of its loops.
    optimized: Vec<Optimized>,
    /// The symbols that its definition and its optimized bodies refer to, in order.
    referents: Box<[SymbolId]>,
    /// Its earlier places, into which pointers may still be around.
    former: Vec<Place>,
    _guard: Option<KeepCode>,
}

/// What keeps a symbol in the program.
pub(crate) enum Owner {
    /// It stays for good.
    Host,
    /// It goes with a private unit.
    Unit(Unit),
    /// It is a helper or an import, or has been released, and goes when no IR refers to it.
    Users(Box<graph::Lease>),
}

impl Record {
    pub(crate) fn new(
        engine: &Engine,
        symbol: &Symbol,
        (generation, revision): (Revision, Revision),
        place: Place,
        owner: Owner,
        types: &Types,
    ) -> Self {
        Self {
            generation,
            revision,
            is_sealed: engine.settings.sealed && place.entry().is_some() && symbol.is_defined(),
            place,
            owner,
            types: types.clone(),
            is_exposed: false,
            is_shadowed: false,
            definition: OnceLock::new(),
            optimized: Vec::new(),
            referents: Box::default(),
            former: Vec::new(),
            _guard: engine.guard_for(symbol),
        }
    }

    /// The definition of the symbol that this record is for, if that has an entry.
    pub(crate) fn definition(&self, id: SymbolId, symbol: &Symbol) -> Option<&Arc<Definition>> {
        let entry = self.place.entry()?;
        let make =
            || Definition::new(id, self.revision, symbol.clone(), entry.clone(), self.types.clone()).into();
        Some(self.definition.get_or_init(make))
    }

    pub(crate) fn baseline(&self) -> Option<&Installed> {
        self.definition.get()?.baseline()
    }

    /// The code that calls should run.
    pub(crate) fn best_code(&self) -> Option<&Installed> {
        self.optimized().map(|optimized| &optimized.code).or(self.baseline())
    }

    /// The private unit that it goes with, or would if its address got out.
    pub(crate) fn home(&self) -> Option<Unit> {
        match &self.owner {
            Owner::Host => None,
            Owner::Unit(unit) => Some(*unit),
            Owner::Users(lease) => lease.home,
        }
    }
}

impl Program {
    fn new(types: &Types) -> Self {
        Self {
            module: Module::new(&types.scoped(), "main"),
            records: Records::default(),
            by_address: FxHashMap::default(),
            natives: FxHashMap::default(),
            edges: BTreeSet::new(),
            is_indexed: true,
            dependents: BTreeSet::new(),
            permanent_units: IndexSet::new(),
            lifecycle: Lifecycle::default(),
            private_units: FxHashMap::default(),
            departures: Vec::new(),
            lends_code: false,
        }
    }

    pub(crate) fn module(&self) -> &Module {
        &self.module
    }

    pub(crate) fn lends_code(&self) -> bool {
        self.lends_code
    }

    pub(crate) fn get(&self, id: SymbolId) -> Option<&Record> {
        self.records.get(id)
    }

    /// The record of a symbol that the module has.
    pub(crate) fn record(&self, id: SymbolId) -> &Record {
        self.get(id).expect("each symbol has a record")
    }

    fn record_mut(&mut self, id: SymbolId) -> &mut Record {
        self.records.get_mut(id).expect("each symbol has a record")
    }

    /// A snapshot of a symbol that has an entry.
    pub(crate) fn function(&self, id: SymbolId) -> Result<&Arc<Definition>> {
        self.definition(id).ok_or_else(|| jit_host_ir::Error::NoBody(self.module[id].name.clone()).into())
    }

    /// The definition that a slot serves, unless that has left the program.
    pub(crate) fn behind(&self, slot: &Slot) -> Result<&Arc<Definition>> {
        self.definition(slot.symbol).filter(|definition| definition.entry.is(slot)).ok_or(Error::Unloaded)
    }

    /// The function that has this stable address.
    pub(crate) fn function_at(&self, address: usize) -> Option<SymbolId> {
        self.by_address.get(&address).copied()
    }

    /// Is it a function that has a body and no code?
    pub(crate) fn lacks_code(&self, id: SymbolId) -> bool {
        self.get(id).is_some_and(|record| record.best_code().is_none())
            && self.module[id].as_function().is_some_and(|function| function.body.is_some())
    }

    /// Those of a definition's likely callees that lack code.
    pub(crate) fn callees_lacking_code(&self, definition: &Definition) -> Vec<LikelyCallee> {
        let callees = definition.baseline().map_or(&[][..], |code| &code.callees);
        callees.iter().copied().filter(|&(callee, _)| self.lacks_code(callee)).collect()
    }

    /// What a compiler needs for a body of this definition, which must still be current.
    pub(crate) fn imports(
        &self,
        engine: &Engine,
        definition: &Arc<Definition>,
        body: &jit_host_ir::Body,
    ) -> Result<Imports> {
        self.check(&[Read::of(definition)])?;
        let mut imports = Imports::of(engine, self, definition, body.constants());
        imports.add_own_labels(engine, definition, body);
        Ok(imports)
    }
}

impl Scope for Program {
    fn symbol(&self, id: SymbolId) -> Option<(&Symbol, &Place)> {
        Some((self.module.get(id)?, &self.get(id)?.place))
    }

    fn definition(&self, id: SymbolId) -> Option<&Arc<Definition>> {
        self.get(id)?.definition(id, &self.module[id])
    }
}
