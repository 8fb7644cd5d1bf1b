//! The optimizer threads, and what they work on next.
//!
//! While the program makes first calls, a thread compiles the likely callees of what has just been called. Otherwise
//! hot code comes first, the hottest for its size before the rest. A caller that needs code compiles it itself, so it
//! never queues behind either.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle, Thread};
use std::time::{Duration, Instant};

use crossbeam::atomic::AtomicCell;
use jit_host_backend::ThreadState;
use jit_host_ir::SymbolId;

use super::Runtime;
use super::guesses::Guesses;
use crate::code::{Definition, LikelyCallee, Profile};
use crate::process::error::{Error, Result, contain};
use crate::process::locks::Lock;
use crate::sys::os::BlockedSignals;

const MAX_DEFAULT_THREADS: usize = 4;
const CALM: Duration = Duration::from_millis(500);
const WORKER_STACK: usize = 8 << 20;
/// Code that turns hot while this many reports are unread reports again later.
const REPORTS: usize = 256;

type Report = AtomicCell<Option<Arc<Profile>>>;
const _: () = assert!(Report::is_lock_free());

pub(super) struct Scheduler {
    /// Running code reports here without locking or allocating. It cannot postpone a fork, so each change is one swap:
    /// a child would wait for ever at a queue's half-written place.
    reports: Box<[Report]>,
    hot: Lock<Vec<Arc<Profile>>>,
    guesses: Lock<Guesses>,
    workers: OnceLock<Vec<Thread>>,
    joins: Lock<Vec<JoinHandle<()>>>,
    has_workers: AtomicBool,
}

impl Scheduler {
    pub(super) fn new() -> Self {
        let (hot, guesses, workers, joins, has_workers) = Default::default();
        Self {
            reports: (0..REPORTS).map(|_| Report::default()).collect(),
            hot,
            guesses,
            workers,
            joins,
            has_workers,
        }
    }

    pub(super) fn has_workers(&self) -> bool {
        self.has_workers.load(Relaxed)
    }

    /// In a forked child, which has no threads but its own.
    pub(super) fn lose_workers(&self) {
        self.has_workers.store(false, Relaxed);
        std::mem::forget(self.joins.with(std::mem::take));
        while let Some(profile) = self.take_hottest() {
            profile.cool_down();
        }
    }

    /// Waits for the threads, which have been told to end.
    pub(super) fn join(&self) {
        for join in self.joins.with(std::mem::take) {
            if join.thread().id() != thread::current().id() {
                join.thread().unpark();
                _ = join.join();
            }
        }
        self.has_workers.store(false, Relaxed);
    }

    fn wake(&self) {
        for worker in self.workers.get().into_iter().flatten() {
            worker.unpark();
        }
    }

    /// Called by running code that has turned hot.
    pub(super) fn report(&self, profile: Arc<Profile>) {
        // Each unread report moves on by one place, until one is empty.
        if let Some(oldest) =
            self.reports.iter().try_fold(profile, |carried, place| place.swap(Some(carried)))
        {
            oldest.cool_down();
        }
        self.wake();
    }

    pub(super) fn compile_ahead(&self, callees: &[LikelyCallee]) {
        if self.has_workers() {
            self.guesses.with(|guesses| guesses.note_first_call(callees));
            if !callees.is_empty() {
                self.wake();
            }
        }
    }

    fn take_hottest(&self) -> Option<Arc<Profile>> {
        self.hot.with(|hot| {
            hot.extend(self.reports.iter().filter_map(AtomicCell::take));
            let (hottest, _) = hot.iter().enumerate().max_by_key(|(_, profile)| profile.heat())?;
            Some(hot.swap_remove(hottest))
        })
    }
}

impl Runtime {
    /// Starts so many optimizer threads, or by default one for each spare core.
    pub(crate) fn start_threads(self: &Arc<Self>, count: Option<usize>) -> Result<()> {
        let spare_cores = || thread::available_parallelism().map_or(1, |cores| cores.get() - 1);
        let (count, scheduler) =
            (count.unwrap_or_else(|| spare_cores().clamp(1, MAX_DEFAULT_THREADS)), &self.scheduler);
        // Threads inherit these, so neither the program's signals nor its floating-point modes reach them.
        let (_state, _signals) = (ThreadState::set_aside(), BlockedSignals::new());
        scheduler.joins.with(|joins| {
            for number in 1..=count {
                let (builder, runtime) =
                    (thread::Builder::new().name(format!("optimizer {number}")), Arc::clone(self));
                let spawned = builder.stack_size(WORKER_STACK).spawn(move || runtime.work());
                joins
                    .push(spawned.map_err(|cause| Error::System(format!("cannot start a thread: {cause}")))?);
            }
            scheduler.workers.get_or_init(|| joins.iter().map(|join| join.thread().clone()).collect());
            scheduler.has_workers.store(count > 0, Relaxed);
            Ok(())
        })
    }

    fn work(&self) {
        let scheduler = &self.scheduler;
        while !self.core.is_ending.load(Relaxed) {
            if scheduler.guesses.with(|guesses| guesses.are_urgent()) && self.follow_guess() {
                continue;
            }
            if let Some(profile) = scheduler.take_hottest() {
                self.serve(profile, true);
            } else if !self.follow_guess() {
                self.rest();
            }
        }
    }

    /// Waits for work. If none comes for a while, new code goes to the cache's folder.
    fn rest(&self) {
        if !self.core.engine.cache.as_ref().is_some_and(|cache| cache.watch_for_news()) {
            return thread::park();
        }
        let start = Instant::now();
        thread::park_timeout(CALM);
        if start.elapsed() >= CALM {
            self.core.write_cache();
        }
    }

    /// Spends the time on other guesses while another thread compiles this one.
    pub(super) fn await_guess(&self, definition: &Definition) {
        while self.scheduler.has_workers() && definition.is_guessed.load(Relaxed) && self.follow_guess() {}
    }

    /// Compiles the likeliest guess, if there is one.
    fn follow_guess(&self) -> bool {
        let guesses = &self.scheduler.guesses;
        let Some((guess, chance)) = guesses.with(Guesses::take) else { return false };
        // If the function is ever called, its caller will meet the same error.
        let callees = self.compile_guess(guess).unwrap_or_default();
        guesses.with(|guesses| guesses.add(chance, &callees));
        true
    }

    /// Compiles a function that may be called soon, and returns those of its likely callees that lack code.
    fn compile_guess(&self, id: SymbolId) -> Result<Vec<LikelyCallee>> {
        let definition =
            self.core.read(|program| program.lacks_code(id).then(|| program.function(id).cloned()));
        let Some(definition) = definition.transpose()?.filter(|it| !it.is_wanted.load(Relaxed)) else {
            return Ok(Vec::new());
        };
        definition.is_guessed.store(true, Relaxed);
        let outcome = contain(|| {
            if !self.core.engine.is_warm() {
                self.core.compile_ahead(&definition)?;
            } else if !self.core.restore_baseline(&definition) {
                return Ok(());
            }
            self.restore_any(&definition);
            Ok(())
        });
        definition.is_guessed.store(false, Relaxed);
        outcome?;
        Ok(self.core.read(|program| program.callees_lacking_code(&definition)))
    }
}
