//! The counters of one function's baseline code, and the judgement that it is hot.
//!
//! Code is hot when its instructions have run often enough on average, because the time that it wastes
//! grows with the instructions run, and the cost of optimizing it with the instructions that it has.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock, Weak};

use jit_host_backend::{CoreRef, Data, ThreadState};
use jit_host_ir::{Body, Name, Symbol, SymbolId, Type, Types, Unit, digest};
use jit_host_optimizers::exits::{Resumption, Sites, Speculation};
use jit_host_optimizers::tiering::{LoopEntry, Meter, Observed, ProbeHooks, Probes};

use super::jobs::Jobs;
use super::safepoints::anchor_if_rooted;
use super::{Definition, Draft, Engine, Imports, Job, Revision, Settings, Ticket, result_of};
use crate::process::error::Result;
use crate::process::{fork, threads};
use crate::sys::arch::trampolines;

/// Blocks tick once in this many runs, unless the threshold is lower still.
const MAX_PERIOD: u64 = 256;
/// Optimizing any function costs as much as this many instructions more.
const FIXED_COST: u64 = 30;
/// A function called this rarely lives in its loops, so its running call is served first.
const FEW_CALLS: u64 = 2;

/// An exit counts as this many instructions, besides those of the resumption.
const EXIT_COST: u64 = 200;

/// Counters go to the cache if so many such runs would make their code hot.
const WORTH_STORING: u64 = 8;

const NO_SHAPE: u64 = 0;

/// The sets of counters that a function has if several threads may run it.
const SHARDS: usize = 8;

/// Decides about tiers. It hears from baseline code on the thread that runs it.
pub(crate) trait Monitor: Send + Sync {
    /// Must see to it that the profile [cools down](Profile::cool_down).
    fn turned_hot(&self, profile: Arc<Profile>);

    fn entered_loop(&self);

    fn took_exit(&self);

    /// Does what a first call would.
    fn give_code(&self, definition: &Arc<Definition>) -> Result<()>;
}

/// A prepared body, and the probes that describe it.
struct Plan {
    body: Arc<Body>,
    probes: Probes,
}

/// How to get the body that some baseline code was made from.
pub(super) enum Preparation {
    /// By preparing the function once more, with these imports.
    Again(Box<(Symbol, Imports, Settings)>),
    /// It has had more done to it.
    Kept(Arc<Body>),
}

impl Preparation {
    pub(super) fn again(engine: &Engine, definition: &Definition, imports: &Imports) -> Self {
        Self::Again(Box::new((definition.symbol.clone(), imports.for_preparing(), engine.settings)))
    }

    fn body(&self) -> Arc<Body> {
        match self {
            Self::Again(inputs) => {
                let (symbol, imports, settings) = &**inputs;
                let prepared = Draft::of(symbol).and_then(|draft| imports.prepare(symbol, draft));
                let (mut body, _) = prepared.expect("it was prepared when its code was made");
                anchor_if_rooted(settings, symbol, imports, &mut body);
                body.finish()
            }
            Self::Kept(body) => Arc::clone(body),
        }
    }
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
    pub(crate) meter: Meter,
    /// That of the prepared body, if it is [wanted](Engine::shape_of). All code that hands a call over must have been made from the same.
    pub(crate) shape: u64,
    preparation: Preparation,
    plan: OnceLock<Plan>,
    counters: Data,
    /// For each loop entry, the code of its continuation or 0.
    offers: Box<[AtomicUsize]>,
    pub(crate) jobs: Jobs,
    /// They are planned when some optimized code first wants exits.
    sites: OnceLock<Option<Sites>>,
    /// For each site, how often the resumption was entered there.
    entries: OnceLock<Data>,
    has_no_resumption: AtomicBool,
    /// The exits since the last job, and those of them that did not come from a continuation.
    recent_exits: [AtomicU64; 2],
    is_reported: AtomicBool,
    is_new: AtomicBool,
    /// The work and the misses that the cache knows of.
    stored: [AtomicU64; 2],
    /// The work done before the last job, which does not count towards the next.
    work_settled: AtomicU64,
    calls_settled: AtomicU64,
    /// Whether one exit makes it hot.
    is_eager: bool,
    /// Adding up the counters is not worth it at every tick.
    ticks: AtomicU64,
    next_look: AtomicU64,
}

impl Engine {
    /// How many sets of counters new code needs.
    pub(super) fn shards(&self) -> usize {
        if threads::count() > 1 || self.expects_threads.load(Relaxed) { SHARDS } else { 1 }
    }

    /// That of a prepared body, for a cache or for a debug build's check.
    pub(super) fn shape_of(&self, types: &Types, body: &Body) -> u64 {
        if self.cache.is_some() || cfg!(debug_assertions) { digest::of_shape(types, body) } else { NO_SHAPE }
    }
}

impl Profile {
    /// The `preparation` gives the body that has this meter and this shape. Most code is never optimized, and never needs that again.
    pub(super) fn new(
        engine: &Engine,
        definition: &Definition,
        (meter, shape): (Meter, u64),
        preparation: Preparation,
    ) -> Result<Arc<Self>> {
        let (Definition { id, revision, symbol, types, .. }, (words, align)) = (definition, meter.layout());
        let counters = engine.data(words * size_of::<u64>(), align)?;
        // Code reads a counter first. On a fresh page that takes a second fault, which interrupts the other cores too.
        if let Some(last) = counters.words().last() {
            last.store(0, Relaxed);
        }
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
            result: result_of(types, symbol),
            offers: (0..meter.loop_entries).map(|_| AtomicUsize::new(0)).collect(),
            jobs: Jobs::new(meter.size, meter.loop_entries),
            meter,
            shape,
            preparation,
            plan: OnceLock::new(),
            counters,
            sites: OnceLock::new(),
            entries: OnceLock::new(),
            has_no_resumption: AtomicBool::new(false),
            recent_exits: Default::default(),
            calls_settled: AtomicU64::new(0),
            is_eager: engine.settings.takes_exits,
            is_reported: AtomicBool::new(false),
            is_new: AtomicBool::new(true),
            stored: Default::default(),
            work_settled: AtomicU64::new(0),
            ticks: AtomicU64::new(0),
            next_look: AtomicU64::new(0),
        }))
    }

    /// Makes its body count and tick for this profile, which must outlive its code.
    pub(super) fn instrument(&self, probes: &Probes, body: &mut Body) {
        probes.instrument(&self.types, body, self.result, &self.hooks());
    }

    /// The same for its resumption.
    pub(super) fn instrument_resumption(
        &self,
        engine: &Engine,
        resumption: &mut Resumption<'_>,
    ) -> Result<()> {
        let entries = self.count_entries(engine, self.sites().map_or(0, Sites::bound))?;
        self.planned().probes.instrument_resumption(
            &self.types,
            resumption,
            self.result,
            &self.hooks(),
            entries,
        );
        Ok(())
    }

    /// The address of the words in which its resumption counts, one for each of so many sites.
    pub(super) fn count_entries(&self, engine: &Engine, sites: usize) -> Result<usize> {
        let words = engine.data(sites * size_of::<u64>(), align_of::<u64>())?;
        Ok(self.entries.get_or_init(|| words).address())
    }

    /// The memory that its code refers to. Only its resumption has the last.
    pub(super) fn regions(&self) -> Vec<Range<usize>> {
        let of = |data: &Data| data.address()..data.address() + size_of_val(data.words());
        let context = self.hooks().context;
        [of(&self.counters), context..context + 1].into_iter().chain(self.entries.get().map(of)).collect()
    }

    fn planned(&self) -> &Plan {
        // Other threads wait for it, and so would a forked child.
        let _busy = fork::postpone();
        self.plan.get_or_init(|| {
            let body = self.preparation.body();
            let probes = Probes::plan(&self.types, &body, self.meter.shards);
            let is_same = self.shape == NO_SHAPE || self.shape == digest::of_shape(&self.types, &body);
            assert!(is_same && *probes.meter() == self.meter, "preparing gives the same body each time");
            Plan { body, probes }
        })
    }

    /// The prepared body.
    pub(crate) fn body(&self) -> &Body {
        &self.planned().body
    }

    fn hooks(&self) -> ProbeHooks {
        ProbeHooks {
            counters: self.counters.address(),
            tick: trampolines::tick_routine(),
            context: std::ptr::from_ref(self) as usize,
            period: self.hot_threshold.min(MAX_PERIOD).next_power_of_two(),
        }
    }

    /// Where its function can be resumed, if anywhere.
    pub(crate) fn sites(&self) -> Option<&Sites> {
        let _busy = fork::postpone();
        let sites = self.sites.get_or_init(|| Sites::plan(&self.types, self.body()));
        if self.has_no_resumption.load(Relaxed) { None } else { sites.as_ref() }
    }

    /// Is true only the first time, so that one thread looks in the cache for its optimized code.
    pub(crate) fn is_new(&self) -> bool {
        self.is_new.swap(false, Relaxed)
    }

    /// Is there enough to tell the cache, which is then taken to know? Code that is far from hot is not worth it.
    pub(super) fn take_news(&self) -> bool {
        let (now, [work, misses]) =
            ([self.work(), self.jobs.misses().into()], self.stored.each_ref().map(|it| it.load(Relaxed)));
        let least = (self.meter.size as u64 + FIXED_COST).saturating_mul(self.hot_threshold) / WORTH_STORING;
        let has_news = now[0] >= least && now[0] > work + work / 2 || now[1] > misses;
        if has_news {
            for (stored, now) in self.stored.iter().zip(now) {
                stored.store(now, Relaxed);
            }
        }
        has_news
    }

    /// Is it hot by what earlier runs have counted? It then counts as reported.
    pub(crate) fn starts_hot(&self) -> bool {
        self.heat() >= self.hot_threshold
            && self.open_job().is_some()
            && !self.is_reported.swap(true, Acquire)
    }

    /// Has its function do without exits from now on.
    pub(crate) fn forgo_exits(&self) {
        self.has_no_resumption.store(true, Relaxed);
    }

    fn observed(&self) -> Observed<'_> {
        let resumed =
            self.entries.get().and_then(|entries| Some((self.sites.get()?.as_ref()?, entries.words())));
        Observed { counters: self.counters(), resumed }
    }

    pub(super) fn counters(&self) -> &[AtomicU64] {
        &self.counters.words()[..self.meter.layout().0]
    }

    pub(crate) fn calls(&self) -> u64 {
        self.meter.calls(self.counters())
    }

    /// The size of the blocks that have run.
    pub(crate) fn size_run(&self) -> usize {
        self.planned().probes.size_run(self.body(), self.observed())
    }

    fn work(&self) -> u64 {
        self.meter.work(self.counters())
    }

    /// How often its instructions have run since the last job, on average.
    pub(crate) fn heat(&self) -> u64 {
        let (work, exits) =
            (self.work().saturating_sub(self.work_settled.load(Relaxed)), self.recent_exits[0].load(Relaxed));
        if self.is_eager && exits > 0 {
            return self.hot_threshold;
        }
        (work + exits * EXIT_COST) / (self.meter.size as u64 + FIXED_COST)
    }

    /// Hears from running code. Returns the continuation that a loop should leave for, or 0.
    fn tick(&self, site: u32) -> usize {
        if let Some(offer) = self.offers.get(site as usize) {
            self.jobs.note_running_loop(site as usize);
            if let code @ 1.. = offer.load(Acquire) {
                self.tell_monitor(|monitor| monitor.entered_loop());
                return code;
            }
        } else if let Some(ticket) = Ticket::from_number(site) {
            self.tell_monitor(|monitor| monitor.took_exit());
            self.jobs.note_exit(ticket);
            for exits in &self.recent_exits[..1 + usize::from(ticket.job == Job::Function)] {
                exits.fetch_add(1, Relaxed);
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

    fn tell_monitor(&self, tell: impl FnOnce(&dyn Monitor)) {
        if let Some(monitor) = self.monitor.upgrade() {
            tell(&*monitor);
        }
    }

    fn open_job(&self) -> Option<Job> {
        let recent_calls = || self.calls().saturating_sub(self.calls_settled.load(Relaxed));
        self.jobs.open(|| recent_calls() + self.recent_exits[1].load(Relaxed) <= FEW_CALLS)
    }

    /// Takes the open job, so that it is not offered again.
    pub(crate) fn take_job(&self) -> Option<Job> {
        let job = self.open_job()?;
        self.jobs.close(job);
        Some(job)
    }

    /// Starts measuring afresh: only code that goes on running in the baseline tier turns hot again.
    pub(crate) fn cool_down(&self) {
        self.work_settled.store(self.work(), Relaxed);
        self.calls_settled.store(self.calls(), Relaxed);
        self.jobs.forget_running_loops();
        for word in self.recent_exits.iter().chain([&self.ticks, &self.next_look]) {
            word.store(0, Relaxed);
        }
        self.is_reported.store(false, Release);
    }

    pub(crate) fn offer(&self, site: usize, code: usize) {
        self.offers[site].store(code, Release);
    }

    /// Lets every job be offered again, and takes back the continuations.
    pub(crate) fn start_over(&self) {
        for site in 0..self.offers.len() {
            self.offer(site, 0);
        }
        self.jobs.start_over();
    }

    /// The prepared body with its frequencies, and with direct paths to its steady callees. `callee_at` names the
    /// function at an address.
    pub(crate) fn annotated(
        &self,
        speculation: Option<&Speculation<'_>>,
        callee_at: impl FnMut(u64) -> Option<SymbolId>,
    ) -> Body {
        let mut body = Body::clone(self.body());
        // Code that was compiled and never called has no profile, which is not the same as being cold.
        if self.calls() > 0 {
            self.planned().probes.annotate(&self.types, &mut body, self.observed(), speculation, callee_at);
        }
        body
    }

    /// An annotated body with a version for the arguments that it usually gets.
    pub(crate) fn specialized(&self, annotated: Body, speculation: Option<&Speculation<'_>>) -> Body {
        self.planned()
            .probes
            .specialize(&self.types, &annotated, self.observed(), speculation)
            .unwrap_or(annotated)
    }

    /// The continuation of an annotated body at a loop entry, with its function type.
    pub(crate) fn continuation(&self, annotated: &Body, site: usize) -> (Type, Body) {
        let body = self.planned().probes.loop_entries()[site].continuation(&self.types, annotated);
        (LoopEntry::continuation_type(&self.types, self.result), body)
    }
}

extern "C" fn on_tick(profile: &Profile, site: u32) -> usize {
    profile.tick(site)
}
