//! The counters of one function's baseline code, and the judgement that it is hot.
//!
//! Code is hot when its instructions have run often enough on average, because the time that it wastes
//! grows with the instructions run, and the cost of optimizing it with the instructions that it has.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Weak};

use jit_host_backend::{CoreRef, Data};
use jit_host_ir::{Body, Symbol, SymbolId, Type};
use jit_host_optimizers::tiering::{LoopEntry, ProbeHooks, Probes};

use super::Scheduler;
use crate::host::Shared;
use crate::program::Live;
use crate::reclaim::Retired;
use crate::sys::arch::trampolines;
use crate::{Result, SymbolName, Tiering, threads};

/// Blocks tick once in this many runs, unless the threshold is lower still.
const MAX_PERIOD: u64 = 256;
/// Optimizing any function costs as much as this many instructions more.
const FIXED_COST: u64 = 30;
/// A function called this rarely lives in its loops, so its running call is served first.
const FEW_CALLS: u64 = 2;

/// Each continuation may be as large as its function. No more are made once they add up to this size.
const MOST_CONTINUED: usize = 200_000;

/// The sets of counters that a function has if several threads may run it.
const SHARDS: usize = 8;

/// What of a function is to be optimized.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Job {
    Function,
    /// The rest of a running call, from the loop entry at this position.
    Loop(usize),
}

#[repr(C)]
pub(crate) struct Profile {
    on_tick: extern "C" fn(&Profile, u32) -> usize,
    this: Weak<Profile>,
    host: CoreRef<Weak<Shared>>,
    pub(crate) symbol: SymbolId,
    pub(crate) name: SymbolName,
    pub(crate) version: u64,
    result: Type,
    /// The prepared body, which the probes describe.
    body: Arc<Body>,
    pub(crate) size: usize,
    probes: Probes,
    counters: Data,
    /// For each loop entry, the code of its continuation or 0.
    offers: Box<[AtomicUsize]>,
    /// A bit for each loop entry that has ticked since the last job.
    loops_running: AtomicU64,
    loops_tried: AtomicU64,
    function_tried: AtomicBool,
    is_reported: AtomicBool,
    /// The work done before the last job, which does not count towards the next.
    work_settled: AtomicU64,
    /// Adding up the counters is not worth it at every tick.
    ticks: AtomicU64,
    next_look: AtomicU64,
}

impl Profile {
    /// Plans the counters for a prepared body, if anything would read them.
    pub(crate) fn plan(
        host: &Shared,
        id: SymbolId,
        symbol: &Symbol,
        version: u64,
        body: &Arc<Body>,
    ) -> Result<Option<Arc<Self>>> {
        let config = &host.config;
        if config.tiering == Tiering::Baseline || (!config.builtin_optimizer && config.optimizers.is_empty())
        {
            return Ok(None);
        }
        let probes = Probes::plan(&host.types, body, if is_threaded(host) { SHARDS } else { 1 });
        let (words, align) = probes.layout();
        let counters = host.data(words * size_of::<u64>(), align)?;
        Ok(Some(Arc::new_cyclic(|this| Self {
            on_tick,
            this: this.clone(),
            host: Arc::clone(host.this.here()),
            symbol: id,
            name: SymbolName { unit: symbol.scope(), name: symbol.name.clone() },
            version,
            result: host
                .types
                .signature(symbol.value_type())
                .map_or(Type::VOID, |signature| signature.result),
            body: Arc::clone(body),
            size: body.size(),
            offers: probes.loop_entries().iter().map(|_| AtomicUsize::new(0)).collect(),
            probes,
            counters,
            loops_running: AtomicU64::new(0),
            loops_tried: AtomicU64::new(0),
            function_tried: AtomicBool::new(false),
            is_reported: AtomicBool::new(false),
            work_settled: AtomicU64::new(0),
            ticks: AtomicU64::new(0),
            next_look: AtomicU64::new(0),
        })))
    }

    /// Makes a copy of the planned body count and tick for this profile, which must outlive its code.
    pub(crate) fn instrument(&self, host: &Shared, body: &mut Body) {
        let hooks = ProbeHooks {
            counters: self.counters.address(),
            tick: trampolines::tick_routine(),
            context: std::ptr::from_ref(self) as usize,
            period: host.config.hot_threshold.min(MAX_PERIOD).next_power_of_two(),
        };
        self.probes.instrument(&host.types, body, self.result, &hooks);
    }

    fn counters(&self) -> &[AtomicU64] {
        // SAFETY: the memory is aligned, this long, and zeroed; JIT code changes it only by whole words.
        unsafe {
            std::slice::from_raw_parts(self.counters.address() as *const AtomicU64, self.probes.layout().0)
        }
    }

    pub(crate) fn calls(&self) -> u64 {
        self.probes.calls(self.counters())
    }

    fn work(&self) -> u64 {
        self.probes.work(self.counters())
    }

    /// How often its instructions have run since the last job, on average.
    pub(super) fn heat(&self) -> u64 {
        self.work().saturating_sub(self.work_settled.load(Relaxed)) / (self.size as u64 + FIXED_COST)
    }

    /// Hears from running code. Returns the continuation that a loop should leave for, or 0.
    pub(crate) fn tick(&self, site: usize) -> usize {
        if let Some(offer) = self.offers.get(site) {
            if let code @ 1.. = offer.load(Acquire) {
                self.host.upgrade().inspect(|host| host.counters.here().loop_entries.add(1));
                return code;
            }
            if self.loops_running.load(Relaxed) >> site & 1 == 0 {
                self.loops_running.fetch_or(1 << site, Relaxed);
            }
        }
        if self.is_reported.load(Relaxed) || self.open_job().is_none() {
            return 0;
        }
        let ticks = self.ticks.fetch_add(1, Relaxed);
        if ticks >= self.next_look.load(Relaxed)
            && let Some((host, this)) = self.host.upgrade().zip(self.this.upgrade())
        {
            self.next_look.store(ticks + 1 + ticks / 8, Relaxed);
            if self.heat() + 1 >= host.config.hot_threshold && !self.is_reported.swap(true, Acquire) {
                Scheduler::report(&host, this);
            }
        }
        0
    }

    /// What is worth optimizing next: the function, or else the widest of its running loops.
    fn open_job(&self) -> Option<Job> {
        let tried = self.loops_tried.load(Relaxed);
        let loops = self.loops_running.load(Relaxed) & !tried;
        let is_affordable = tried.count_ones() as usize * self.size < MOST_CONTINUED;
        let widest = (loops != 0 && is_affordable).then(|| Job::Loop(loops.trailing_zeros() as usize));
        let prefers_loop =
            self.function_tried.load(Relaxed) || (widest.is_some() && self.calls() <= FEW_CALLS);
        if prefers_loop { widest } else { Some(Job::Function) }
    }

    /// Takes the open job, so that it is not offered again.
    pub(super) fn take_job(&self) -> Option<Job> {
        self.open_job().inspect(|job| match job {
            Job::Function => self.function_tried.store(true, Relaxed),
            Job::Loop(site) => _ = self.loops_tried.fetch_or(1 << site, Relaxed),
        })
    }

    /// Lets a job be offered again.
    pub(super) fn reopen(&self, job: Job) {
        match job {
            Job::Function => self.function_tried.store(false, Relaxed),
            Job::Loop(site) => _ = self.loops_tried.fetch_and(!(1 << site), Relaxed),
        }
    }

    /// Starts measuring afresh: only code that goes on running in the baseline tier turns hot again.
    pub(super) fn cool_down(&self) {
        self.work_settled.store(self.work(), Relaxed);
        [&self.loops_running, &self.ticks, &self.next_look].iter().for_each(|word| word.store(0, Relaxed));
        self.is_reported.store(false, Release);
    }

    pub(super) fn has_offer(&self, job: Job) -> bool {
        matches!(job, Job::Loop(site) if self.offers[site].load(Relaxed) != 0)
    }

    pub(crate) fn offer(&self, site: usize, code: usize) {
        self.offers[site].store(code, Release);
    }

    /// The prepared body with its frequencies, and with direct paths to its steady callees.
    pub(crate) fn annotated(&self, host: &Shared) -> Body {
        let mut body = Body::clone(&self.body);
        // Code that was compiled and never called has no profile, which is not the same as being cold.
        if self.calls() > 0 {
            self.probes.annotate(&host.types, &mut body, self.counters(), |address| {
                let program = host.program();
                let callee = program.function_at(address as usize)?;
                // A pointer that happened to pass by must not keep another unit loaded.
                program
                    .owner(callee)
                    .is_none_or(|owner| Some(owner) == program.owner(self.symbol))
                    .then_some(callee)
            });
        }
        body
    }

    /// The same, with a version for the arguments that it usually gets.
    pub(crate) fn specialized(&self, host: &Shared) -> Body {
        let body = self.annotated(host);
        self.probes.specialize(&host.types, &body, self.counters()).unwrap_or(body)
    }

    /// The continuation at a loop entry, with its function type.
    pub(crate) fn continuation(&self, host: &Shared, site: usize) -> (Type, Body) {
        let body = self.probes.loop_entries()[site].continuation(&host.types, &self.annotated(host));
        (LoopEntry::continuation_type(&host.types, self.result), body)
    }
}

extern "C" fn on_tick(profile: &Profile, site: u32) -> usize {
    let _state = jit_host_backend::ThreadState::set_aside();
    profile.tick(site as usize)
}

/// Do several threads run JIT code, or is the program about to make some?
fn is_threaded(host: &Shared) -> bool {
    threads::count() > 1 || host.program().module.lookup(None, "pthread_create").is_some()
}

impl Live {
    pub(crate) fn profile(&self) -> Option<&Arc<Profile>> {
        self.baseline.as_ref()?.profile.as_ref()
    }

    /// Goes back to baseline code, which may then turn hot again. The caller switches the slot.
    pub(crate) fn withdraw_optimizations(&mut self) -> Retired {
        if let Some(profile) = self.profile() {
            for site in 0..profile.offers.len() {
                profile.offer(site, 0);
                profile.reopen(Job::Loop(site));
            }
            profile.reopen(Job::Function);
        }
        Retired::Optimizations(self.continuations.drain(..).chain(self.optimized.take()).collect())
    }

    /// Does so if optimized code rests on this version of another function. Code without a baseline to go
    /// back to is the built-in optimizer's, and its checks keep it right.
    pub(crate) fn withdraw_resting_on(&mut self, version: u64) -> Option<Retired> {
        let rests_on_it =
            self.optimizations().flat_map(|optimized| &optimized.reads).any(|&(_, read)| read == version);
        (rests_on_it && self.baseline.is_some()).then(|| self.withdraw_optimizations())
    }
}
