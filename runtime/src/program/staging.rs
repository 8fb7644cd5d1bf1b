//! Symbols on their way into the main module.
//!
//! Loading and publishing take the same three steps. A move is *planned*, and claims its handles. Its symbols
//! are *staged* with no lock held: they get their slots, memory and code, and nobody else can see them.
//! Then they are *committed* under the lock, if what they refer to is still there.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};

use jit_host_backend::{Libraries, ThreadLocal, write_constant};
use jit_host_ir::mover::{Plan, ValueMap};
use jit_host_ir::{Function, Global, Linkage, Symbol, SymbolId, SymbolKind, Unit};
use rustc_hash::FxHashMap;

use super::gate::{self, NO_CODE};
use super::linker::Resolver;
use super::{Binding, Entry, Live, Place, Program};
use crate::host::Shared;
use crate::reclaim::Retired;
use crate::{Error, Result};

/// Through these, native code may keep a program's addresses and call them at any later time.
#[rustfmt::skip]
const LENDS_CODE: &[&str] = &[
    "__cxa_thread_atexit", "__cxa_thread_atexit_impl", "__sysv_signal", "at_quick_exit", "makecontext", "on_exit",
    "pthread_atfork", "pthread_create", "pthread_key_create", "sigaction", "signal", "thrd_create", "timer_create",
    "tss_create",
];
/// Parts of the mangled names of the same in the standard libraries of C++ and Rust.
const LENDS_CODE_MANGLED: &[&str] = &["6thread15_M_start_thread", "6Thread3new", "11destructors"];

pub(crate) fn lends_code(import: &str) -> bool {
    LENDS_CODE.binary_search(&import).is_ok()
        || import.starts_with('_') && LENDS_CODE_MANGLED.iter().any(|part| import.contains(part))
}

/// A symbol that is new, or that replaces the one with its handle.
pub(crate) struct Item {
    pub(crate) id: SymbolId,
    pub(crate) symbol: Symbol,
    pub(crate) binding: Binding,
    is_new: bool,
}

/// What the main module had for a symbol when a move was planned.
pub(crate) struct Existing {
    pub(crate) id: SymbolId,
    serial: u64,
    pub(crate) owner: Option<Unit>,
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
    pub(crate) host: Arc<Shared>,
    /// Handles that go back to the main module unless this is committed.
    claimed: Vec<SymbolId>,
    /// The symbols of the main module that the move refers to or replaces.
    pub(crate) existing: Vec<Existing>,
    pub(crate) items: Vec<Item>,
    positions: FxHashMap<SymbolId, usize>,
}

impl Staged {
    /// Plans a move into the main module and claims its handles. `look` sees the plan under the same lock.
    pub(crate) fn plan<T>(
        host: &Arc<Shared>,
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

    pub(crate) fn with_claims(host: &Arc<Shared>, claimed: Vec<SymbolId>, existing: Vec<Existing>) -> Self {
        Self { host: Arc::clone(host), claimed, existing, items: Vec::new(), positions: FxHashMap::default() }
    }

    pub(crate) fn item(&self, id: SymbolId) -> Option<&Item> {
        self.positions.get(&id).map(|&position| &self.items[position])
    }

    pub(crate) fn live_mut(&mut self, id: SymbolId) -> Option<&mut Live> {
        self.items[*self.positions.get(&id)?].binding.place.live_mut()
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
                (*id, symbol.as_function().cloned().unwrap_or_else(|| ifunc(symbol)))
            })
            .collect();
        let mut entries = Entry::for_each(host, &functions)?.into_iter();

        let old_serials: FxHashMap<_, _> = self.existing.iter().map(|old| (old.id, old.serial)).collect();
        self.items.reserve(arrivals.len());
        self.positions.reserve(arrivals.len());
        let serials = host.fresh_serials(arrivals.len())..;
        for ((Arrival { id, symbol, owner, entry }, place), fresh) in
            arrivals.into_iter().zip(places).zip(serials)
        {
            let old_serial = old_serials.get(&id).copied();
            let serial = old_serial.filter(|_| entry.is_some()).unwrap_or(fresh);
            let place = place.unwrap_or_else(|| {
                let entry = entry.or_else(|| entries.next()).expect("each function has an entry");
                Place::Function(Box::new(Live::new(entry, fresh, host.config.sealed && symbol.is_defined())))
            });
            // Imports serve every unit that names them.
            let owner = owner.filter(|_| symbol.is_defined() || symbol.linkage.is_local());
            self.positions.insert(id, self.items.len());
            let binding = Binding { serial, owner, place, former: Vec::new() };
            self.items.push(Item { id, symbol, binding, is_new: old_serial.is_none() });
        }
        self.write_initializers()
    }

    fn write_initializers(&self) -> Result<()> {
        let (types, resolver) = (&self.host.types, Resolver::new(&self.host, Some(self)));
        for Item { symbol, binding, .. } in &self.items {
            let Some(Global { initializer: Some(value), ty, .. }) = symbol.as_global() else { continue };
            let size = types.layout(*ty).map_or(0, |layout| layout.size as usize);
            match &binding.place {
                _ if value.is_zero() => {}
                Place::Data(data) => {
                    // SAFETY: the memory was allocated with this size, and nothing else knows of it yet.
                    let bytes = unsafe { std::slice::from_raw_parts_mut(data.address() as *mut u8, size) };
                    write_constant(types, value, bytes, &resolver)?;
                }
                Place::ThreadLocal(variable) => {
                    let mut image = vec![0; size];
                    write_constant(types, value, &mut image, &resolver)?;
                    variable.set_image(image);
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Is everything as it was when the move was planned, as far as the move can tell?
    pub(crate) fn check(&self, program: &Program) -> Result<()> {
        let moved = self
            .existing
            .iter()
            .find(|old| program.binding(old.id).is_none_or(|now| now.serial != old.serial));
        if let Some(old) = moved {
            return Err(stale(program, old.id));
        }
        let is_taken = |item: &&Item| {
            item.is_new && program.module.lookup(item.symbol.scope(), &item.symbol.name).is_some()
        };
        let taken = if program.module.is_empty() { None } else { self.items.iter().find(is_taken) };
        taken.map_or(Ok(()), |item| Err(Error::Stale(item.symbol.name.clone())))
    }

    /// Notes that `user` may refer to the private units that the move met.
    pub(crate) fn note_imports(&self, program: &mut Program, user: SymbolId, owner: Option<Unit>) {
        for unit in self.existing.iter().filter_map(|old| old.owner).filter(|&unit| Some(unit) != owner) {
            program.private_units.get_mut(&unit).map(|unit| unit.importers.insert(user));
        }
    }

    /// Puts the symbols in place, once [checked](Self::check). Calls switch to all the new definitions at
    /// once. Returns what they displace, which the caller retires.
    pub(crate) fn commit(&mut self, program: &mut Program) -> Vec<Retired> {
        let mut displaced = Vec::new();
        let mut switched = Vec::new();
        self.claimed.clear();
        program.module.reserve(self.items.len());
        for Item { id, symbol, binding, is_new } in std::mem::take(&mut self.items) {
            self.note_imports(program, id, binding.owner);
            if let Some(unit) = binding.owner.filter(|_| is_new) {
                program.private_units.entry(unit).or_default().symbols.push(id);
            }
            if let Some(live) = binding.place.live() {
                match is_new && live.baseline.is_none() {
                    true => live.entry.version.store(live.version, Relaxed),
                    false => switched.push(id),
                }
            }
            // Nothing holds a declaration to the signature of the definition that it gets.
            if let Some((live, function)) = binding.place.live().zip(symbol.as_function())
                && program.module.get(id).is_some_and(|old| !old.is_defined())
            {
                live.entry.set_signature(&self.host.types, function);
            }
            let placed = if is_new {
                program.module.fill(id, symbol)
            } else {
                program.module.edit(id, |old| *old = symbol)
            };
            placed.expect("the identities have been checked");
            displaced.extend(program.bind(id, Some(binding)).map(|old| (id, old)));
        }

        let mut retired = Vec::new();
        for (id, mut old) in displaced {
            let new = program.binding_mut(id).expect("it was just bound");
            new.former.append(&mut old.former);
            match old.place {
                Place::Data(data) => new.former.push(data),
                Place::Function(live) => {
                    let keeps_entry = new.serial == old.serial;
                    for &dependent in &live.dependents {
                        let withdrawn = program
                            .live_mut(dependent)
                            .and_then(|other| other.withdraw_resting_on(live.version));
                        switched.extend(withdrawn.is_some().then_some(dependent));
                        retired.extend(withdrawn);
                    }
                    if !keeps_entry {
                        live.entry.closed.store(true, Relaxed);
                        live.entry.version.store(0, Release);
                    }
                    retired.push(Retired::function(live, !keeps_entry));
                }
                _ => {}
            }
        }
        program.switch_to_best_code(&self.host, &switched);
        retired
    }
}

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
    /// Sends the calls of all these functions to their best code, in one step.
    pub(crate) fn switch_to_best_code(&self, host: &Shared, functions: &[SymbolId]) {
        let mut functions = smallvec::SmallVec::<[SymbolId; 4]>::from_slice(functions);
        functions.sort_unstable();
        functions.dedup();
        let members = || functions.iter().filter_map(|&id| self.live(id));
        let switches: smallvec::SmallVec<[_; 4]> = members()
            .map(|live| live.entry.switch_to(live.best_code().map_or(NO_CODE, |code| code.address())))
            .collect();
        // Inlined copies fall back to the slot, which gives the old code until the commit.
        gate::switch(&host.epoch, &switches, || {
            members().for_each(|live| live.entry.version.store(live.version, Release))
        });
    }
}

pub(crate) fn stale(program: &Program, id: SymbolId) -> Error {
    Error::Stale(program.module.get(id).map_or("<unloaded>".into(), |symbol| symbol.name.clone()))
}

fn existing(program: &Program, values: &ValueMap) -> Vec<Existing> {
    let describe = |(_, id)| {
        program.binding(id).map(|binding| Existing { id, serial: binding.serial, owner: binding.owner })
    };
    values.symbols().filter_map(describe).collect()
}

/// Where a symbol is to live, or `None` for a function that needs an entry.
fn place_of(host: &Shared, symbol: &Symbol, local_imports: Option<&Libraries>) -> Result<Option<Place>> {
    let name = &*symbol.name;
    // Of the copies of such a variable, a program and its libraries must agree on one.
    let is_shared_copy = symbol.as_global().is_some()
        && matches!(symbol.linkage, Linkage::AvailableExternally | Linkage::LinkOnceOdr | Linkage::WeakOdr);
    if symbol.linkage.is_local() && !symbol.is_defined() {
        let import = local_imports.and_then(|libraries| libraries.find(name));
        return import
            .map(|address| Some(Place::Native(address)))
            .ok_or_else(|| Error::UndefinedSymbol(name.into()));
    }
    if !symbol.is_defined() && name.starts_with("llvm.") {
        return Ok(Some(Place::Derived));
    }
    if !symbol.is_defined() || is_shared_copy {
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
            let layout =
                host.types.layout(*ty).ok_or_else(|| Error::refused(&symbol.name, "it has no size"))?;
            let (size, align) =
                (layout.size.max(1) as usize, symbol.align.unwrap_or(layout.align).bytes() as usize);
            Some(match symbol.thread_local {
                Some(_) => Place::ThreadLocal(ThreadLocal::new(size, align)?),
                None => Place::Data(host.heap.data(size, align)?),
            })
        }
        SymbolKind::Global(_) | SymbolKind::Alias(_) => Some(Place::Derived),
    })
}
