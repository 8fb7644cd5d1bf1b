//! Symbols on their way into the main module.
//!
//! Loading and publishing take the same three steps. A move is *planned*, and claims its handles. Its symbols
//! are *staged* with no lock held: they get their slots, memory and code, and nobody else can see them.
//! Then they are *committed* under the lock, if what they refer to is still there.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};

use jit_host_backend::{Libraries, ThreadLocal, write_constant};
use jit_host_ir::mover::{Plan, ValueMap};
use jit_host_ir::{
    Align, Body, Function, Global, Linkage, Symbol, SymbolId, SymbolKind, Unit, UnnamedAddress,
};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::companions::Lease;
use super::linker::Resolver;
use super::references::{for_each_address_taken, for_each_escape, holds_labels};
use super::{Binding, Entry, Live, Place, Program};
use crate::host::{Hold, Shared};
use crate::process::gate::{self, NO_CODE};
use crate::reclaim::Retired;
use crate::{Error, Result, compile};

/// A symbol that is new, or that replaces the one with its handle.
pub(crate) struct Item {
    pub(crate) id: SymbolId,
    pub(crate) symbol: Symbol,
    pub(crate) binding: Binding,
    is_new: bool,
}

/// What the main module had for a symbol when a move was planned.
pub(crate) struct Existing {
    id: SymbolId,
    serial: u64,
    is_defined: bool,
    owner: Option<Unit>,
    lease: Option<Lease>,
    is_leased_table: bool,
}

/// A symbol to be staged.
pub(crate) struct Arrival {
    pub(crate) id: SymbolId,
    pub(crate) symbol: Symbol,
    pub(crate) owner: Option<Unit>,
    /// The entry that a redefined function keeps.
    pub(crate) entry: Option<Entry>,
}

impl Arrival {
    /// A symbol that a publication needs. Only what nobody else can name goes with the publication's unit.
    pub(crate) fn brought_along(id: SymbolId, symbol: Symbol, owner: Option<Unit>) -> Self {
        Self { id, owner: owner.filter(|_| symbol.linkage.is_local()), symbol, entry: None }
    }
}

pub(crate) struct Staged {
    pub(crate) host: Hold,
    /// Handles that go back to the main module unless this is committed.
    claimed: Vec<SymbolId>,
    /// The symbols of the main module that the move refers to or replaces.
    existing: Vec<Existing>,
    /// The private units that those belong to.
    imported: Vec<Unit>,
    /// The companions that the move refers to or brings.
    leases: FxHashMap<SymbolId, Lease>,
    /// The addresses that the new variables start out with.
    data_uses: Box<[usize]>,
    pub(crate) items: Vec<Item>,
    positions: FxHashMap<SymbolId, usize>,
}

impl Staged {
    /// Plans a move into the main module and claims its handles. `look` sees the plan under the same lock.
    pub(crate) fn plan<T>(
        host: &Hold,
        make: impl Fn(&Program) -> Result<Plan>,
        look: impl Fn(&Program, &Plan) -> Result<T>,
    ) -> Result<(Self, Plan, T)> {
        let attempt = |program: &Program| {
            let plan = make(program)?;
            let seen = look(program, &plan)?;
            Ok::<_, Error>((existing(program, plan.values()), plan, seen))
        };
        let (mut existing, mut plan, mut seen) = attempt(&host.program())?;
        let mut claimed = Vec::new();
        if !plan.added().is_empty() {
            let mut program = host.program_mut();
            if !plan
                .added()
                .iter()
                .zip(program.module.upcoming_ids())
                .all(|((planned, _), next)| *planned == next)
            {
                (existing, plan, seen) = attempt(&program)?;
            }
            claimed.extend(plan.added().iter().map(|_| program.module.claim_handle()));
        }
        Ok((Self::with_claims(host, claimed, existing), plan, seen))
    }

    pub(crate) fn with_claims(host: &Hold, claimed: Vec<SymbolId>, existing: Vec<Existing>) -> Self {
        let mut imported: Vec<_> = existing.iter().filter_map(|old| old.owner).collect();
        imported.sort_unstable();
        imported.dedup();
        let (data_uses, items, positions) = Default::default();
        let leases = existing.iter().filter_map(|old| Some((old.id, old.lease.clone()?))).collect();
        Self { host: Arc::clone(host), claimed, existing, imported, leases, data_uses, items, positions }
    }

    pub(crate) fn item(&self, id: SymbolId) -> Option<&Item> {
        self.positions.get(&id).map(|&position| &self.items[position])
    }

    /// Gives each symbol its place, and each variable its first value. Local declarations are looked up in
    /// `local_imports`.
    pub(crate) fn stage(&mut self, arrivals: Vec<Arrival>, local_imports: Option<&Libraries>) -> Result<()> {
        let host = &*self.host;
        let places = arrivals.iter().map(|arrival| place_of(host, &arrival.symbol, local_imports));
        let places = places.collect::<Result<Vec<_>>>()?;
        let needs_entry =
            |(arrival, place): &(&Arrival, &Option<Place>)| place.is_none() && arrival.entry.is_none();
        let ifunc = |symbol: &Symbol| Function::new(symbol.value_type());
        let functions: Vec<_> = (arrivals.iter().zip(&places).filter(needs_entry))
            .map(|(Arrival { id, symbol, .. }, _)| {
                (
                    *id,
                    symbol.as_function().cloned().unwrap_or_else(|| ifunc(symbol)),
                    symbol.align.unwrap_or(Align::ONE),
                )
            })
            .collect();
        let mut entries = Entry::for_each(host, &functions)?.into_iter();

        let old_serials: FxHashMap<_, _> = self.existing.iter().map(|old| (old.id, old.serial)).collect();
        self.items.reserve(arrivals.len());
        self.positions.reserve(arrivals.len());
        let serials = host.fresh_serials(arrivals.len())..;
        for ((Arrival { id, mut symbol, owner, entry }, place), fresh) in
            arrivals.into_iter().zip(places).zip(serials)
        {
            let align = symbol.align.unwrap_or(Align::ONE).bytes() as usize;
            if entry.as_ref().is_some_and(|entry| !entry.address().is_multiple_of(align)) {
                return Err(Error::refused(
                    &symbol.name,
                    format!("it has an address already, which is not aligned to {align}"),
                ));
            }
            let old_serial = old_serials.get(&id).copied();
            let serial = old_serial.filter(|_| entry.is_some()).unwrap_or(fresh);
            let place = place.unwrap_or_else(|| {
                let entry = entry.or_else(|| entries.next()).expect("each function has an entry");
                Place::Function(Box::new(Live::new(entry, fresh, host.config.sealed && symbol.is_defined())))
            });
            // Imports serve every unit that names them.
            let owner = owner.filter(|_| symbol.is_defined() || symbol.linkage.is_local());
            // A string that happens to be equal must not make others keep a unit loaded.
            if owner.is_some() && symbol.is_mergeable_constant() {
                symbol.unnamed_address = Some(UnnamedAddress::Local);
            }
            self.positions.insert(id, self.items.len());
            let binding = Binding { serial, owner, place, former: Vec::new(), lease: None };
            self.items.push(Item { id, symbol, binding, is_new: old_serial.is_none() });
        }
        self.data_uses = self.write_initializers()?;
        Ok(())
    }

    /// Makes companions of these staged symbols, and notes which addresses of companions get out.
    pub(crate) fn lease(&mut self, companions: &FxHashSet<SymbolId>) {
        for item in self.items.iter_mut().filter(|item| companions.contains(&item.id)) {
            self.leases.insert(item.id, item.binding.lease.insert(Lease::default()).clone());
        }
        if self.leases.is_empty() {
            return;
        }
        for Item { symbol, .. } in &self.items {
            match compile::definition(symbol) {
                Ok((_, body)) => self.note_escapes(body),
                Err(_) => for_each_address_taken(symbol, |id| self.let_out(id)),
            }
        }
        // A table's memory goes with its function, which code that arrives without it would outlive.
        let is_left =
            |old: &&Existing| old.is_leased_table && !self.items.is_empty() && self.item(old.id).is_none();
        self.existing.iter().filter(is_left).for_each(|old| self.let_out(old.id));
    }

    /// Notes which addresses of companions a body lets out.
    pub(crate) fn note_escapes(&self, body: &Body) {
        if !self.leases.is_empty() {
            for_each_escape(body, |id| self.let_out(id));
        }
    }

    fn let_out(&self, id: SymbolId) {
        self.leases.get(&id).inspect(|lease| lease.let_out());
    }

    /// The private units whose symbols the move replaces or refers to.
    pub(crate) fn units_met(&self) -> impl Iterator<Item = Unit> {
        self.imported.iter().copied()
    }

    fn write_initializers(&self) -> Result<Box<[usize]>> {
        let (types, resolver) = (&self.host.types, Resolver::new(&self.host, Some(self)));
        for Item { symbol, binding, .. } in &self.items {
            let Some(Global { initializer: Some(value), ty, .. }) = symbol.as_global() else { continue };
            let size = types.layout(*ty).map_or(0, |layout| layout.size as usize);
            let write = |bytes: &mut [u8]| {
                write_constant(types, value, bytes, &resolver)
                    .map_err(|error| Error::in_initializer(&symbol.name, error))
            };
            match &binding.place {
                _ if value.is_zero() => {}
                Place::Data(data) => {
                    // SAFETY: the memory was allocated with this size, and nothing else knows of it yet.
                    let bytes = unsafe { std::slice::from_raw_parts_mut(data.address() as *mut u8, size) };
                    write(bytes)?;
                }
                Place::ThreadLocal(variable) => {
                    let mut image = vec![0; size];
                    write(&mut image)?;
                    variable.set_image(image);
                }
                _ => {}
            }
        }
        Ok(resolver.take_uses())
    }

    /// Gives every staged function baseline code, so that no caller of a publication waits for a compiler.
    /// One that only came along may fail to compile: that is an error when it is called.
    pub(crate) fn compile(&mut self, roots: &[SymbolId]) -> Result<()> {
        for position in 0..self.items.len() {
            let Item { id, symbol, binding, .. } = &self.items[position];
            let has_body = symbol.as_function().is_some() && symbol.is_defined();
            let Some(live) = binding.place.live().filter(|_| has_body) else { continue };
            let code =
                match compile::baseline(&Resolver::new(&self.host, Some(self)), *id, symbol, live.version) {
                    Err(Error::Unsupported { .. } | Error::UndefinedSymbol(_)) if !roots.contains(id) => {
                        continue;
                    }
                    outcome => outcome?,
                };
            self.items[position].binding.place.live_mut().expect("it was just seen").baseline = Some(code);
        }
        Ok(())
    }

    /// Is everything as it was when the move was planned, as far as the move can tell?
    pub(crate) fn check(&self, program: &Program) -> Result<()> {
        let has_changed = |old: &&Existing| {
            program.binding(old.id).is_none_or(|now| now.serial != old.serial)
                || self.item(old.id).is_some() && program.module[old.id].is_defined() != old.is_defined
        };
        if let Some(old) = self.existing.iter().find(has_changed) {
            return Err(stale(program, old.id));
        }
        let mut definitions = self.items.iter().filter(|item| item.symbol.is_defined());
        definitions.try_for_each(|item| self.check_user(program, item.binding.owner))?;
        let is_taken = |item: &&Item| {
            item.is_new && program.module.lookup(item.symbol.scope(), &item.symbol.name).is_some()
        };
        let taken = if program.module.is_empty() { None } else { self.items.iter().find(is_taken) };
        taken.map_or(Ok(()), |item| Err(Error::Stale(item.symbol.name.clone())))
    }

    /// May IR of this owner still refer to the units that the move met?
    pub(crate) fn check_user(&self, program: &Program, owner: Option<Unit>) -> Result<()> {
        program.check_available(&self.imported, owner)
    }

    /// Puts the blame for a failure on the program, if that has changed under the work.
    pub(crate) fn explain(&self, error: Error) -> Error {
        self.check(&self.host.program()).err().unwrap_or(error)
    }

    /// Notes that `user` may refer to the private units and the companions that the move met.
    pub(crate) fn note_imports(&self, program: &mut Program, user: SymbolId) {
        if !self.leases.is_empty() {
            program.companions.users.insert(user);
        }
        let owner = program.owner(user);
        for unit in self.imported.iter().filter(|&&unit| Some(unit) != owner) {
            program.private_units.get_mut(unit).map(|unit| unit.importers.insert(user));
        }
    }

    /// Puts the symbols in place, once [checked](Self::check), and retires what they displace. Returns the
    /// functions whose calls the caller must [switch](Program::switch_to_best_code).
    pub(crate) fn commit(&mut self, program: &mut Program) -> Switched {
        let (mut switched, mut displaced) = (Switched::new(), SmallVec::<[_; 1]>::new());
        self.claimed.clear();
        program.module.reserve(self.items.len());
        for Item { id, symbol, binding, is_new } in std::mem::take(&mut self.items) {
            if let Some(unit) = binding.owner.filter(|_| is_new) {
                let record = program.private_units.entry(unit).or_default();
                record.symbols.push(id);
                record.uses.extend(std::mem::take(&mut self.data_uses));
            }
            if is_new && binding.lease.is_some() {
                program.companions.members.insert(id);
            }
            if let Some(live) = binding.place.live() {
                match is_new && live.baseline.is_none() {
                    true => live.entry.version.store(live.version, Relaxed),
                    false => switched.push(id),
                }
                // Nothing holds a declaration to the signature of the definition that it gets.
                if let Some(function) =
                    symbol.as_function().filter(|_| !is_new && !program.module[id].is_defined())
                {
                    live.entry.set_signature(&self.host.types, function);
                }
            }
            let placed = if is_new {
                program.module.fill(id, symbol)
            } else {
                program.module.edit(id, |old| *old = symbol)
            };
            placed.expect("the identities have been checked");
            displaced.extend(program.bind(id, Some(binding)).map(|old| (id, old)));
            self.note_imports(program, id);
        }
        // Only now is no old member among the dependents: one that leaves with its entry must keep its code.
        displaced.into_iter().for_each(|(id, old)| program.displace(id, old, &mut switched));
        switched
    }
}

/// The functions of one switch.
pub(crate) type Switched = SmallVec<[SymbolId; 4]>;

impl Drop for Staged {
    fn drop(&mut self) {
        let _busy = crate::fork::postpone();
        self.items.clear();
        if !self.claimed.is_empty() {
            let mut program = self.host.program_mut();
            self.claimed.iter().rev().for_each(|&id| program.module.release_handle(id));
        }
    }
}

impl Program {
    /// Disposes of what a symbol stood for until now.
    fn displace(&mut self, id: SymbolId, mut old: Binding, switched: &mut Switched) {
        let new = self.binding_mut(id).expect("it was just bound");
        new.former.append(&mut old.former);
        let keeps_entry = new.serial == old.serial;
        match old.place {
            Place::Data(data) if old.lease.is_some_and(|lease| !lease.is_let_out()) => {
                self.retire(Retired::Constant(data));
            }
            Place::Data(data) => new.former.push(data),
            Place::Function(live) => {
                for &dependent in &live.dependents {
                    let withdrawn =
                        self.live_mut(dependent).and_then(|other| other.withdraw_resting_on(live.version));
                    if let Some(withdrawn) = withdrawn {
                        self.retire(withdrawn);
                        switched.push(dependent);
                    }
                }
                if !keeps_entry {
                    live.entry.closed.store(true, Relaxed);
                    live.entry.version.store(0, Release);
                }
                self.retire(if keeps_entry { Retired::Definition(live) } else { Retired::Function(live) });
            }
            Place::ThreadLocal(_) | Place::Native(_) | Place::Derived => {}
        }
    }

    /// Sends the calls of all these functions to their best code, in one step.
    pub(crate) fn switch_to_best_code(&self, host: &Shared, functions: &[SymbolId]) {
        let mut functions = Switched::from_slice(functions);
        functions.sort_unstable();
        functions.dedup();
        let members = || functions.iter().filter_map(|&id| self.live(id));
        let switches: SmallVec<[_; 4]> = members()
            .map(|live| live.entry.switch_to(live.best_code().map_or(NO_CODE, |code| code.address())))
            .collect();
        // Inlined copies fall back to the slot, which gives the old code until the commit.
        gate::switch(host.epoch(), &switches, || {
            members().for_each(|live| live.entry.version.store(live.version, Release))
        });
    }
}

pub(crate) fn stale(program: &Program, id: SymbolId) -> Error {
    Error::Stale(program.module.get(id).map_or("<unloaded>".into(), |symbol| symbol.name.clone()))
}

fn existing(program: &Program, values: &ValueMap) -> Vec<Existing> {
    let describe = |(_, id)| {
        let (&Binding { serial, owner, ref lease, .. }, symbol) = (program.binding(id)?, &program.module[id]);
        let is_leased_table = lease.is_some() && holds_labels(symbol, |_| true);
        Some(Existing {
            id,
            serial,
            is_defined: symbol.is_defined(),
            owner,
            lease: lease.clone(),
            is_leased_table,
        })
    };
    values.symbols().filter_map(describe).collect()
}

/// Where a symbol is to live, or `None` for a function that needs an entry.
fn place_of(host: &Shared, symbol: &Symbol, local_imports: Option<&Libraries>) -> Result<Option<Place>> {
    let name = &*symbol.name;
    if symbol.linkage.is_local() && !symbol.is_defined() {
        let import = local_imports.and_then(|libraries| libraries.find(name));
        return import
            .map(|address| Some(Place::Native(address)))
            .ok_or_else(|| Error::UndefinedSymbol(name.into()));
    }
    if !symbol.is_defined() && name.starts_with("llvm.") {
        return Ok(Some(Place::Derived));
    }
    if !symbol.is_defined() || gives_way_to_native(host, symbol) {
        let native = match symbol.thread_local {
            Some(_) => host.libraries.find_thread_local(name).map(Place::ThreadLocal),
            None => host.find_native(name).map(Place::Native),
        };
        if let Some(place) = native.or((symbol.linkage == Linkage::ExternWeak).then_some(Place::Native(0))) {
            return Ok(Some(place));
        }
    }
    Ok(match &symbol.kind {
        SymbolKind::Function(_) | SymbolKind::IFunc(_) => None,
        SymbolKind::Global(Global { ty, initializer: Some(_), .. }) => {
            compile::screen(&host.types, symbol, None)?;
            let layout =
                host.types.layout(*ty).ok_or_else(|| Error::refused(&symbol.name, "it has no size"))?;
            let (size, align) =
                (layout.size.max(1) as usize, symbol.align.unwrap_or(layout.align).bytes() as usize);
            Some(match symbol.thread_local {
                Some(_) => Place::ThreadLocal(ThreadLocal::new(size, align)?),
                None => Place::Data(host.data(size, align)?),
            })
        }
        SymbolKind::Global(_) | SymbolKind::Alias(_) => Some(Place::Derived),
    })
}

/// A linker would bind libraries to the program's definition. They are bound already, so where all must agree on
/// one copy of a variable, the program takes theirs.
fn gives_way_to_native(host: &Shared, symbol: &Symbol) -> bool {
    let Some(layout) = symbol.as_global().and_then(|global| host.types.layout(global.ty)) else {
        return false;
    };
    match symbol.linkage {
        Linkage::AvailableExternally => true,
        Linkage::LinkOnceOdr | Linkage::WeakOdr => {
            let _busy = crate::fork::postpone();
            host.overrides(&symbol.name)
                || host.libraries.has_copy(&symbol.name, layout.size as usize, symbol.thread_local.is_some())
        }
        _ => false,
    }
}
