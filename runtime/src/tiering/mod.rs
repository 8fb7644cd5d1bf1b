//! Decides when code is compiled, in which tier, and on which thread.

mod first_call;
mod guesses;
mod optimizer;
mod scheduler;

use std::ffi::CStr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use jit_host_backend::{Heap, PerCore, ThreadState};
use jit_host_ir::{Name, Types, Unit, parallel};
pub(crate) use optimizer::Optimizers;
pub use optimizer::{Hot, Optimizer};
use scheduler::Scheduler;

use crate::code::{
    CacheSettings, Definition, Engine, Job, Monitor, Profile, Resources, Routines, Settings, Tier,
};
use crate::operations::{Callbacks, Core, Hold, restore};
use crate::process::deoptimization::{Answer, Deoptimization};
use crate::process::error::{Error, Result, contain};
use crate::process::registry::{self, Resident};
use crate::process::slot::Slot;
use crate::process::{fork, signal_handlers, signals, stopping};
use crate::sys::arch::trampolines;
use crate::sys::os::BlockedSignals;

/// Fewer than this are compiled sooner than a thread starts.
const BASELINE_FUNCTIONS_PER_THREAD: usize = 8;

/// A host, as its own threads and its code see it.
pub(crate) struct Runtime {
    pub(crate) core: Arc<Core>,
    holds: PerCore<Hold>,
    optimizers: Optimizers,
    scheduler: Scheduler,
}

impl Runtime {
    pub(crate) fn new(
        (settings, cache): (Settings, CacheSettings),
        callbacks: Callbacks,
        optimizers: Optimizers,
    ) -> Result<Arc<Self>> {
        let _busy = fork::postpone();
        signals::install();
        trampolines::prepare();
        jit_host_backend::before_unwinding(stopping::before_unwinding);
        let resources = Resources::acquire(&settings, &cache)?;
        let runtime = Arc::new_cyclic(|this: &Weak<Self>| {
            let core = Arc::new(Core::new(Engine::new(settings, resources, this), callbacks));
            Self {
                holds: PerCore::counted(|| Arc::clone(&core)),
                core,
                optimizers,
                scheduler: Scheduler::new(),
            }
        });
        registry::add_host(&(Arc::clone(&runtime) as _), runtime.core.engine.code_index.clone());
        Ok(runtime)
    }

    pub(crate) fn hold(&self) -> &Hold {
        self.holds.here()
    }

    /// Ends the optimizer threads. Each gives up its work at the next pass, or before it compiles.
    pub(crate) fn stop(&self) {
        self.core.is_ending.store(true, Relaxed);
        self.scheduler.join();
    }

    /// Publishes the code that the cache has for a job, and says whether it had any. An embedder's optimizers must
    /// come first, and they hear only of baseline code.
    fn restore(&self, definition: &Arc<Definition>, job: Job) -> bool {
        self.optimizers.custom.is_empty() && restore::optimized(self.hold(), definition, job).is_some()
    }

    /// The same for a function that has baseline code, or else for its loops.
    fn restore_any(&self, definition: &Arc<Definition>) {
        let Some(profile) = definition.profile() else { return };
        if self.core.engine.cache.is_none() || !profile.is_new() {
            return;
        }
        if !self.restore(definition, Job::Function) {
            for site in 0..profile.meter.loop_entries {
                self.restore(definition, Job::Loop(site));
            }
        }
        if self.scheduler.has_workers() && profile.starts_hot() {
            self.scheduler.report(Arc::clone(profile));
        }
    }

    /// Gives a definition code of at least this tier, and sends its calls there.
    pub(crate) fn compile(&self, definition: &Arc<Definition>, tier: Tier) -> Result<()> {
        let _state = ThreadState::set_aside();
        let is_optimized =
            self.core.read(|program| program.get(definition.id).is_some_and(|it| it.optimized().is_some()));
        match tier {
            _ if is_optimized => {}
            Tier::Baseline => {
                self.core.compile_ahead(definition)?;
                self.restore_any(definition);
            }
            Tier::Optimized if self.restore(definition, Job::Function) => return Ok(()),
            Tier::Optimized => return self.optimize_now(definition),
        }
        self.scheduler.compile_ahead(&self.core.activate(definition)?);
        Ok(())
    }

    /// Compiles every function of a private unit, or else of the program, on all cores.
    pub(crate) fn compile_all(&self, unit: Option<Unit>, tier: Tier) -> Result<()> {
        let entries: Vec<_> = self.core.read(|program| {
            let entry = |id| Some(program.function(id).ok().filter(|it| it.has_body())?.entry.clone());
            Ok::<_, Error>(match unit {
                Some(unit) => program.members_of(unit)?.iter().copied().filter_map(entry).collect(),
                None => program.module().defined_functions().filter_map(entry).collect(),
            })
        })?;
        let compile = |entry: &_| {
            let outcome = self.core.with_definition(entry, |definition| {
                self.compile(definition, tier).map(|()| self.core.check_callees(definition))
            });
            if let Err(Error::Unloaded) = outcome { Ok(Ok(())) } else { outcome }
        };
        // The threads inherit these.
        let (_state, _signals) = (ThreadState::set_aside(), BlockedSignals::new());
        let share = if tier == Tier::Baseline { BASELINE_FUNCTIONS_PER_THREAD } else { 1 };
        parallel::try_map(&entries, share, compile)?.into_iter().collect()
    }
}

impl Resident for Runtime {
    fn heap(&self) -> &Heap {
        &self.core.engine.heap
    }

    fn types(&self) -> &Types {
        &self.core.types
    }

    fn code_for(&self, slot: &Slot) -> Result<usize> {
        self.code_behind(slot)
    }

    fn name_behind(&self, slot: &Slot) -> Option<Name> {
        self.core.read(|program| Some(program.behind(slot).ok()?.symbol.name.clone()))
    }

    fn prepare_handler(&self, address: usize) {
        self.compile_handler(address);
    }

    fn find_in_opened(&self, name: &CStr, version: Option<&CStr>) -> Option<usize> {
        self.core.find_in_opened(name, version)
    }

    fn deoptimize(&self, call: &Deoptimization<'_>) -> Result<Answer> {
        self.core.deoptimize(call)
    }

    fn lose_threads(&self) {
        self.scheduler.lose_workers();
    }
}

impl Routines for Runtime {
    fn own_routine(&self, name: &str) -> Option<usize> {
        self.core.own_routine(name)
    }
}

impl Monitor for Runtime {
    fn turned_hot(&self, profile: Arc<Profile>) {
        if self.scheduler.has_workers() {
            return self.scheduler.report(profile);
        }
        if signal_handlers::is_handling() {
            return profile.cool_down();
        }
        _ = first_call::on_borrowed_thread(|| {
            self.serve(profile, false);
            Ok(())
        });
    }

    fn give_code(&self, definition: &Arc<Definition>) -> Result<()> {
        contain(|| self.compile_first(definition))
    }

    fn entered_loop(&self) {
        self.core.engine.counters.here().loop_entries.add(1);
    }

    fn took_exit(&self) {
        self.core.engine.counters.here().exits_taken.add(1);
    }
}
