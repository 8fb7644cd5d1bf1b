//! Machine code: making it of definitions, and freeing it. Nothing here knows which definitions are current.

pub(crate) mod cache;
mod callees;
mod compile;
mod definition;
mod entry;
mod exits;
mod imports;
mod jobs;
mod notices;
mod perf_map;
mod profile;
mod reclaim;
mod retired;
mod safepoints;
mod settings;
mod stats;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Weak};

use cache::Cache;
pub(crate) use callees::LikelyCallee;
pub(crate) use compile::{Installed, screen};
use crossbeam::utils::CachePadded;
pub(crate) use definition::{Definition, Draft, Place, Revision, function_and_body};
pub(crate) use entry::{Claim, Entry};
pub(crate) use exits::{Premises, finishing_function, no_such_exit, result_of};
pub(crate) use imports::{Imports, Routines, Scope};
use jit_host_backend::{Compiler, CoreRef, Heap, PerCore};
pub(crate) use jobs::{Job, Ticket};
use notices::{Mailbox, Notice};
use perf_map::PerfMap;
pub(crate) use profile::{Monitor, Profile};
pub use reclaim::KeepCode;
use reclaim::Reclaimer;
pub(crate) use reclaim::switches_stacks;
pub(crate) use retired::{Retired, Uncompiled};
pub(crate) use settings::{CacheSettings, Settings};
pub use settings::{Tier, Tiering};
use stats::Counters;
pub use stats::Stats;

use crate::process::error::Result;
use crate::process::registry::{CodeIndex, Resident};
use crate::process::slot::HostLink;

/// One host's compiler and the memory that it fills.
pub(crate) struct Engine {
    pub(crate) settings: Settings,
    pub(crate) cache: Option<Cache>,
    pub(crate) counters: PerCore<Counters>,
    pub(crate) code_index: PerCore<CoreRef<CodeIndex>>,
    /// Set once the program is seen to make threads.
    pub(crate) expects_threads: AtomicBool,
    /// Whether any code can be freed before the host is. In a sealed host, that begins with its first unit.
    frees_code: AtomicBool,
    host: PerCore<HostLink>,
    routines: PerCore<CoreRef<Weak<dyn Routines>>>,
    monitor: PerCore<CoreRef<Weak<dyn Monitor>>>,
    next_revision: CachePadded<AtomicU64>,
    next_label: Arc<AtomicU64>,
    reclaimer: Reclaimer,
    mailbox: Option<Mailbox>,
    compiler: Compiler,
    perf_map: Option<PerfMap>,
    pub(crate) heap: Heap,
}

/// What an engine has to get from the system. Unlike the rest, that can fail.
pub(crate) struct Resources {
    heap: Heap,
    cache: Option<Cache>,
    compiler: Compiler,
    perf_map: Option<PerfMap>,
}

impl Resources {
    pub(crate) fn acquire(settings: &Settings, cache: &CacheSettings) -> Result<Self> {
        let compiler = Compiler::for_cpu(settings.cpu)?;
        // A debugger needs more than the cache keeps.
        let folder = if settings.debugger { None } else { cache.folder.as_deref() };
        Ok(Self {
            heap: if settings.debugger {
                Heap::debuggable(settings.code_limit)
            } else {
                Heap::new(settings.code_limit)
            }?,
            cache: folder.map(|folder| Cache::open(folder, cache.limit, settings, &compiler)).transpose()?,
            compiler,
            perf_map: settings.perf_map.then(PerfMap::open).transpose()?,
        })
    }
}

impl Engine {
    /// Its code turns to `host` for first calls, and when it is hot.
    pub(crate) fn new(
        settings: Settings,
        resources: Resources,
        host: &Weak<impl Resident + Monitor + Routines + 'static>,
    ) -> Self {
        let Resources { heap, cache, compiler, perf_map } = resources;
        Self {
            settings,
            cache,
            counters: PerCore::default(),
            code_index: PerCore::default(),
            expects_threads: AtomicBool::new(false),
            frees_code: AtomicBool::new(!settings.sealed),
            host: PerCore::counted(|| host.clone() as _),
            routines: PerCore::counted(|| host.clone() as _),
            monitor: PerCore::counted(|| host.clone() as _),
            next_revision: AtomicU64::new(1).into(),
            next_label: AtomicU64::new(1).into(),
            reclaimer: Reclaimer::default(),
            mailbox: None,
            compiler,
            perf_map,
            heap,
        }
    }

    /// Compiles a function as its first call would, unless the host is ending.
    pub(crate) fn give_code(&self, definition: &Arc<Definition>) -> Result<()> {
        self.monitor.here().upgrade().map_or(Ok(()), |monitor| monitor.give_code(definition))
    }

    /// So many revisions that nothing has had before.
    pub(crate) fn fresh_revisions(&self, count: usize) -> impl Iterator<Item = Revision> + use<> {
        (self.next_revision.fetch_add(count as u64, Relaxed)..).take(count).map(Revision)
    }
}
