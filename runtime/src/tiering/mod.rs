//! The optimizer threads, and what they work on next.
//!
//! Hot code comes first, the hottest for its size before the rest. With nothing hot, a thread compiles the
//! likely callees of what has just been called. A caller that needs code compiles it itself, so it never
//! queues behind either.

mod guesses;
mod optimizer;
mod profile;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle, Thread};

use crossbeam::queue::ArrayQueue;
use guesses::Guesses;
pub(crate) use guesses::{Callee, likely_callees};
use jit_host_backend::ThreadState;
pub(crate) use optimizer::optimize_now;
pub use optimizer::{Hot, Optimizer};
use parking_lot::Mutex;
pub(crate) use profile::{Job, Profile};

use crate::error::contain;
use crate::host::Shared;
use crate::sys::os::BlockedSignals;
use crate::{Error, Result, compile, fork};

const MAX_DEFAULT_THREADS: usize = 4;
const WORKER_STACK: usize = 32 << 20;
/// Code that turns hot while this many reports are unread reports again later.
const REPORTS: usize = 256;

/// How much work goes into a function's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tier {
    /// Compiled quickly.
    Baseline,
    /// Compiled well, after the optimizer's passes.
    Optimized,
}

pub(crate) struct Scheduler {
    /// Running code reports here without locking or allocating.
    reports: ArrayQueue<Arc<Profile>>,
    hot: Mutex<Vec<Arc<Profile>>>,
    guesses: Mutex<Guesses>,
    workers: OnceLock<Vec<Thread>>,
    joins: Mutex<Vec<JoinHandle<()>>>,
    has_workers: AtomicBool,
    is_stopping: AtomicBool,
}

impl Scheduler {
    pub(crate) fn new() -> Self {
        Self {
            reports: ArrayQueue::new(REPORTS),
            hot: Mutex::default(),
            guesses: Mutex::default(),
            workers: OnceLock::new(),
            joins: Mutex::default(),
            has_workers: AtomicBool::new(false),
            is_stopping: AtomicBool::new(false),
        }
    }

    pub(crate) fn start(host: &Arc<Shared>) -> Result<()> {
        let spare_cores = || thread::available_parallelism().map_or(1, |cores| cores.get() - 1);
        let count = host.config.threads.unwrap_or_else(|| spare_cores().clamp(1, MAX_DEFAULT_THREADS));
        // Threads inherit these, so neither the program's signals nor its floating-point modes reach them.
        let (_state, _signals) = (ThreadState::set_aside(), BlockedSignals::new());
        let mut joins = host.scheduler.joins.lock();
        for number in 1..=count {
            let (builder, host) =
                (thread::Builder::new().name(format!("optimizer {number}")), Arc::clone(host));
            let spawned = builder.stack_size(WORKER_STACK).spawn(move || work(&host));
            joins.push(spawned.map_err(|cause| Error::System(format!("cannot start a thread: {cause}")))?);
        }
        host.scheduler.workers.get_or_init(|| joins.iter().map(|join| join.thread().clone()).collect());
        host.scheduler.has_workers.store(count > 0, Relaxed);
        Ok(())
    }

    pub(crate) fn has_workers(&self) -> bool {
        self.has_workers.load(Relaxed)
    }

    /// Is the host being dropped, so that it waits for this thread, and has no use for its work?
    pub(crate) fn awaits_this_thread(&self) -> bool {
        let is_worker =
            || self.workers.get().into_iter().flatten().any(|worker| worker.id() == thread::current().id());
        self.is_stopping.load(Relaxed) && is_worker()
    }

    /// In a forked child, which has no threads but its own.
    pub(crate) fn lose_workers(&self) {
        self.has_workers.store(false, Relaxed);
        std::mem::forget(std::mem::take(&mut *self.joins.lock()));
        std::iter::from_fn(|| self.take_hottest()).for_each(|profile| profile.cool_down());
    }

    /// Ends the threads. Each gives up its work at the next pass, or before it compiles.
    pub(crate) fn stop(&self) {
        self.is_stopping.store(true, Relaxed);
        let joins = std::mem::take(&mut *self.joins.lock());
        for join in joins.into_iter().filter(|join| join.thread().id() != thread::current().id()) {
            join.thread().unpark();
            _ = join.join();
        }
        self.has_workers.store(false, Relaxed);
    }

    fn wake(&self) {
        self.workers.get().into_iter().flatten().for_each(Thread::unpark);
    }

    /// Called by running code that has turned hot.
    fn report(host: &Arc<Shared>, profile: Arc<Profile>) {
        if !host.scheduler.has_workers() {
            _ = compile::on_borrowed_thread(|| {
                optimizer::serve(host, profile);
                Ok(())
            });
        } else if let Err(profile) = host.scheduler.reports.push(profile) {
            profile.cool_down();
        } else {
            host.scheduler.wake();
        }
    }

    pub(crate) fn compile_ahead(&self, callees: &[Callee]) {
        if self.has_workers() && !callees.is_empty() {
            self.guesses.lock().add(1.0, callees);
            self.wake();
        }
    }

    fn take_hottest(&self) -> Option<Arc<Profile>> {
        let _busy = fork::postpone();
        let mut hot = self.hot.lock();
        hot.extend(std::iter::from_fn(|| self.reports.pop()));
        let (hottest, _) = hot.iter().enumerate().max_by_key(|(_, profile)| profile.heat())?;
        Some(hot.swap_remove(hottest))
    }

    fn take_guess(&self) -> Option<Callee> {
        let _busy = fork::postpone();
        self.guesses.lock().take()
    }
}

fn work(host: &Arc<Shared>) {
    let scheduler = &host.scheduler;
    while !scheduler.is_stopping.load(Relaxed) {
        if let Some(profile) = scheduler.take_hottest() {
            optimizer::serve(host, profile);
        } else if let Some((guess, chance)) = scheduler.take_guess() {
            // If the function is ever called, its caller will meet the same error.
            let callees = contain(|| compile::guess(host, guess)).unwrap_or_default();
            let _busy = fork::postpone();
            scheduler.guesses.lock().add(chance, &callees);
        } else {
            thread::park();
        }
    }
}
