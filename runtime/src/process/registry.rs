//! Finds the host, and the function, that an address of code belongs to.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::ops::Range;
use std::sync::{Arc, Weak};

use jit_host_backend::{Code, CodeMap, CoreRef, DebuggerEntry, Heap, PerCore, Trap};
use jit_host_ir::{Name, Place, Types};
use parking_lot::{Mutex, RwLock};

use super::deoptimization::{Answer, Deoptimization};
use super::error::Result;
use super::fork;
use super::slot::Slot;

/// A host, as the process sees it.
pub(crate) trait Resident: Send + Sync {
    fn heap(&self) -> &Heap;

    fn types(&self) -> &Types;

    /// The code for a call that has found its slot pointing at the detour. This may compile it.
    fn code_for(&self, slot: &Slot) -> Result<usize>;

    /// That of the function which a slot serves, while the program has it.
    fn name_behind(&self, slot: &Slot) -> Option<Name>;

    /// Hears that the program is about to make the function at this address a signal handler.
    fn prepare_handler(&self, address: usize);

    /// What the libraries that were opened for it, or those that they need, have by this name.
    fn find_in_opened(&self, name: &CStr, version: Option<&CStr>) -> Option<usize>;

    /// Answers a failed guard.
    fn deoptimize(&self, call: &Deoptimization<'_>) -> Result<Answer>;

    /// Hears that it is in a forked child, which has no threads but its own.
    fn lose_threads(&self);
}

static HOSTS: RwLock<Vec<Registered>> = RwLock::new(Vec::new());

struct Registered {
    code: Range<usize>,
    host: Weak<dyn Resident>,
    index: PerCore<CoreRef<CodeIndex>>,
}

pub(crate) fn add_host(host: &Arc<dyn Resident>, index: PerCore<CoreRef<CodeIndex>>) {
    let _busy = fork::postpone();
    let mut hosts = HOSTS.write();
    hosts.retain(|other| other.host.strong_count() > 0);
    hosts.push(Registered { code: host.heap().code_range(), host: Arc::downgrade(host), index });
}

pub(crate) fn hosts() -> Vec<Arc<dyn Resident>> {
    let _busy = fork::postpone();
    HOSTS.read().iter().filter_map(|registered| registered.host.upgrade()).collect()
}

/// The hosts of the process, for as many questions as a walk of a stack has.
#[derive(Clone, Copy)]
pub(super) struct Hosts<'a>(&'a [Registered]);

#[inline]
pub(super) fn with_hosts<T>(ask: impl FnOnce(Hosts<'_>) -> T) -> T {
    let _busy = fork::postpone();
    ask(Hosts(&HOSTS.read_recursive()))
}

impl<'a> Hosts<'a> {
    #[inline]
    fn at(self, pc: usize) -> Option<&'a Registered> {
        self.0.iter().find(|entry| entry.code.contains(&pc) && entry.host.strong_count() > 0)
    }

    #[inline]
    pub(super) fn have_code_at(self, pc: usize) -> bool {
        self.at(pc).is_some()
    }

    /// It is a copy, since a signal handler or a collector may be waiting for the index.
    #[inline]
    pub(super) fn code_at(self, pc: usize) -> Option<CodeInfo> {
        for index in self.at(pc)?.index.iter() {
            let functions = index.0.lock();
            if let Some((_, code)) = functions.range(..=pc).next_back()
                && code.range.contains(&pc)
            {
                return Some(code.clone());
            }
        }
        None
    }
}

pub(crate) fn host_at(pc: usize) -> Option<Arc<dyn Resident>> {
    with_hosts(|hosts| hosts.at(pc)?.host.upgrade())
}

pub(crate) fn is_jit_code(pc: usize) -> bool {
    with_hosts(|hosts| hosts.have_code_at(pc))
}

/// Are both addresses in the code of one host?
pub(super) fn share_host(pc: usize, other: usize) -> bool {
    with_hosts(|hosts| hosts.at(pc).is_some_and(|entry| entry.code.contains(&other)))
}

/// The compiled function that holds an address.
pub(crate) fn code_at(pc: usize) -> Option<CodeInfo> {
    with_hosts(|hosts| hosts.code_at(pc))
}

/// The functions that one core has compiled for a host, by their first address.
#[derive(Default)]
pub(crate) struct CodeIndex(Mutex<BTreeMap<usize, CodeInfo>>);

#[derive(Clone)]
pub(crate) struct CodeInfo {
    pub(super) name: Name,
    range: Range<usize>,
    map: Option<Arc<CodeMap>>,
    /// Whether it finishes what the frame that calls it began.
    pub(super) is_continuation: bool,
}

impl CodeInfo {
    /// Does the code at this address run in a frame of its own, beside that of its function?
    pub(super) fn is_outlined(&self, pc: usize) -> bool {
        self.map.as_ref().is_some_and(|map| map.is_outlined(pc - self.start()))
    }

    pub(crate) fn start(&self) -> usize {
        self.range.start
    }

    /// How far from its frame pointer its record of roots is, if it has references.
    pub(super) fn roots(&self) -> Option<i32> {
        self.map.as_ref()?.roots()
    }

    pub(crate) fn trap_at(&self, pc: usize) -> Option<Trap> {
        self.map.as_ref()?.trap(pc - self.start())
    }

    /// Where the instruction at an address comes from, or else its access to memory.
    pub(super) fn place_at(&self, pc: usize, of_access: bool) -> Option<&Place> {
        let (map, offset) = (self.map.as_ref()?, pc - self.start());
        if of_access { map.place_of_access(offset) } else { map.place(offset) }
    }
}

/// Code that the index knows by name for as long as it lives.
pub(crate) struct NamedCode {
    /// What a debugger knows of it, which goes before the code does.
    pub(crate) description: Option<DebuggerEntry>,
    code: Code,
    index: CoreRef<CodeIndex>,
}

impl NamedCode {
    pub(crate) fn new(index: &CoreRef<CodeIndex>, name: Name, code: Code) -> Self {
        index.0.lock().insert(
            code.address(),
            CodeInfo { name, range: code.range(), map: code.map().cloned(), is_continuation: false },
        );
        Self { description: None, code, index: Arc::clone(index) }
    }

    pub(crate) fn range(&self) -> Range<usize> {
        self.code.range()
    }

    pub(crate) fn mark_as_continuation(&self) {
        self.index.0.lock().entry(self.code.address()).and_modify(|info| info.is_continuation = true);
    }
}

impl Drop for NamedCode {
    fn drop(&mut self) {
        let _busy = fork::postpone();
        self.description = None;
        let mut functions = self.index.0.lock();
        functions.remove(&self.code.address());
        // An emptied tree keeps its root, and an index stays listed until the next host comes.
        if functions.is_empty() {
            *functions = BTreeMap::new();
        }
    }
}
