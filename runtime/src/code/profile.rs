//! The counters of one function's baseline code, and the judgement that it is hot.
//!
//! Code is hot when its instructions have run often enough on average, because the time that it wastes
//! grows with the instructions run, and the cost of optimizing it with the instructions that it has.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Weak};

use jit_host_backend::{CoreRef, Data, ThreadState};
use jit_host_ir::{Body, Name, SymbolId, Type, Types, Unit};
use jit_host_optimizers::tiering::{LoopEntry, ProbeHooks, Probes};

use super::{Definition, Engine, Revision};
use crate::process::error::Result;
use crate::process::threads;
use crate::sys::arch::trampolines;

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

/// Hears from baseline code, on the thread that runs it.
pub(crate) trait Monitor: Send + Sync {
    /// Must see to it that the profile [cools down](Profile::cool_down).
    fn turned_hot(&self, profile: Arc<Profile>);

    fn entered_loop(&self);
}

#[repr(C)]
pub(crate) struct Profile {
    /// The trampoline finds this in the first word.
    on_tick: extern "C" fn(&Profile, u32) -> usize,
    this: Weak<Profile>,
    monitor: CoreRef<Weak<dyn Monitor>>,
    hot_threshold: u64,
    pub(crate) id: SymbolId,
    pub(crate) revision: Revision,
    pub(crate) scope: Option<Unit>,
    pub(crate) name: Name,
    types: Types,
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
    /// Plans the counters for a definition's prepared body.
    pub(super) fn plan(engine: &Engine, definition: &Definition, body: &Arc<Body>) -> Result<Arc<Self>> {
        let Definition { id, revision, symbol, types, .. } = definition;
        let is_threaded = threads::count() > 1 || engine.expects_threads.load(Relaxed);
        let probes = Probes::plan(types, body, if is_threaded { SHARDS } else { 1 });
        let (words, align) = probes.layout();
        let counters = engine.data(words * size_of::<u64>(), align)?;
        Ok(Arc::new_cyclic(|this| Self {
            on_tick,
            this: this.clone(),
            monitor: Arc::clone(engine.monitor.here()),
            hot_threshold: engine.settings.hot_threshold,
            id: *id,
            revision: *revision,
            scope: symbol.scope(),
            name: symbol.name.clone(),
            types: types.clone(),
            result: types.signature(symbol.value_type()).map_or(Type::VOID, |signature| signature.result),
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
        }))
    }

    /// Makes a copy of the planned body count and tick for this profile, which must outlive its code.
    pub(super) fn instrument(&self, body: &mut Body) {
        let hooks = ProbeHooks {
            counters: self.counters.address(),
            tick: trampolines::tick_routine(),
            context: std::ptr::from_ref(self) as usize,
            period: self.hot_threshold.min(MAX_PERIOD).next_power_of_two(),
        };
        self.probes.instrument(&self.types, body, self.result, &hooks);
    }

    fn counters(&self) -> &[AtomicU64] {
        &self.counters.words()[..self.probes.layout().0]
    }

    pub(crate) fn calls(&self) -> u64 {
        self.probes.calls(self.counters())
    }

    fn work(&self) -> u64 {
        self.probes.work(self.counters())
    }

    /// How often its instructions have run since the last job, on average.
    pub(crate) fn heat(&self) -> u64 {
        self.work().saturating_sub(self.work_settled.load(Relaxed)) / (self.size as u64 + FIXED_COST)
    }

    /// Hears from running code. Returns the continuation that a loop should leave for, or 0.
    fn tick(&self, site: usize) -> usize {
        if let Some(offer) = self.offers.get(site) {
            if let code @ 1.. = offer.load(Acquire) {
                if let Some(monitor) = self.monitor.upgrade() {
                    monitor.entered_loop();
                }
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
            && let Some((monitor, this)) = self.monitor.upgrade().zip(self.this.upgrade())
        {
            // Most ticks end before this, having touched nothing that a program can see.
            let _state = ThreadState::set_aside();
            self.next_look.store(ticks + 1 + ticks / 8, Relaxed);
            if self.heat() + 1 >= self.hot_threshold && !self.is_reported.swap(true, Acquire) {
                monitor.turned_hot(this);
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
    pub(crate) fn take_job(&self) -> Option<Job> {
        let job = self.open_job()?;
        match job {
            Job::Function => self.function_tried.store(true, Relaxed),
            Job::Loop(site) => _ = self.loops_tried.fetch_or(1 << site, Relaxed),
        }
        Some(job)
    }

    /// Lets a job be offered again.
    pub(crate) fn reopen(&self, job: Job) {
        match job {
            Job::Function => self.function_tried.store(false, Relaxed),
            Job::Loop(site) => _ = self.loops_tried.fetch_and(!(1 << site), Relaxed),
        }
    }

    /// Starts measuring afresh: only code that goes on running in the baseline tier turns hot again.
    pub(crate) fn cool_down(&self) {
        self.work_settled.store(self.work(), Relaxed);
        for word in [&self.loops_running, &self.ticks, &self.next_look] {
            word.store(0, Relaxed);
        }
        self.is_reported.store(false, Release);
    }

    pub(crate) fn has_offer(&self, job: Job) -> bool {
        matches!(job, Job::Loop(site) if self.offers[site].load(Relaxed) != 0)
    }

    pub(crate) fn offer(&self, site: usize, code: usize) {
        self.offers[site].store(code, Release);
    }

    /// Lets every job be offered again, and takes back the continuations.
    pub(crate) fn start_over(&self) {
        for site in 0..self.offers.len() {
            self.offer(site, 0);
        }
        self.loops_tried.store(0, Relaxed);
        self.reopen(Job::Function);
    }

    /// The prepared body with its frequencies, and with direct paths to its steady callees. `callee_at` names the
    /// function at an address.
    pub(crate) fn annotated(&self, callee_at: impl FnMut(u64) -> Option<SymbolId>) -> Body {
        let mut body = Body::clone(&self.body);
        // Code that was compiled and never called has no profile, which is not the same as being cold.
        if self.calls() > 0 {
            self.probes.annotate(&self.types, &mut body, self.counters(), callee_at);
        }
        body
    }

    /// An annotated body with a version for the arguments that it usually gets.
    pub(crate) fn specialized(&self, annotated: Body) -> Body {
        self.probes.specialize(&self.types, &annotated, self.counters()).unwrap_or(annotated)
    }

    /// The continuation of an annotated body at a loop entry, with its function type.
    pub(crate) fn continuation(&self, annotated: &Body, site: usize) -> (Type, Body) {
        let body = self.probes.loop_entries()[site].continuation(&self.types, annotated);
        (LoopEntry::continuation_type(&self.types, self.result), body)
    }
}

extern "C" fn on_tick(profile: &Profile, site: u32) -> usize {
    profile.tick(site as usize)
}
