//! Optimizers: the embedder's and the built-in one, which has no other means than theirs.

use std::io::Write;
use std::sync::Arc;

use jit_host_ir::SymbolId;

use super::Runtime;
use crate::code::{Definition, Job, Profile, Scope};
use crate::operations::{Change, Event, Version, WorkingModule};
use crate::process::error::{Error, Result, contain};
use crate::process::locks;
use crate::program::{Optimized, SymbolName};

/// Those of a host.
pub(crate) struct Optimizers {
    pub(crate) custom: Vec<Box<dyn Optimizer>>,
    pub(crate) has_builtin: bool,
    /// Whether a failure ends the process.
    pub(crate) is_strict: bool,
}

/// Makes hot code faster. A host's optimizer threads call it with an empty working module.
///
/// The built-in optimizer is this much:
///
/// ```
/// let host = jit_host::Config::new()
///     .builtin_optimizer(false)
///     .on_hot(|working, hot| {
///         let function = working.check_out_with_exits(hot)?;
///         working.optimize(function)?;
///         working.publish_optimized(&[function])
///     })
///     .build()?;
/// # Ok::<(), jit_host::Error>(())
/// ```
pub trait Optimizer: Send + Sync {
    /// Publishes better code for `hot`, or leaves it alone. An error or a panic is contained and
    /// [reported](crate::Event::OptimizerFailed), and the program runs on.
    fn optimize(&self, working: &mut WorkingModule, hot: &Hot) -> Result<()>;
}

impl<F: Fn(&mut WorkingModule, &Hot) -> Result<()> + Send + Sync> Optimizer for F {
    fn optimize(&self, working: &mut WorkingModule, hot: &Hot) -> Result<()> {
        self(working, hot)
    }
}

/// A function that has turned hot, or one of its loops that is running now.
pub struct Hot {
    function: SymbolName,
    profile: Arc<Profile>,
    job: Job,
}

impl Hot {
    /// The function.
    pub fn function(&self) -> &SymbolName {
        &self.function
    }

    /// How often it has been called in the baseline tier.
    pub fn calls(&self) -> u64 {
        self.profile.calls()
    }

    /// May its code have exits for what has not happened so far? That ends once such guesses have been wrong too often.
    pub fn may_guess(&self) -> bool {
        self.profile.jobs.may_guess()
    }

    /// Is it a running loop that wants faster code, and not future calls?
    pub fn is_loop(&self) -> bool {
        self.job != Job::Function
    }
}

impl WorkingModule {
    /// Copies hot code here, with its profile. For a loop, that is a new function which finishes the running
    /// call; [`Self::publish_optimized`] hands it to that call.
    pub fn check_out_hot(&mut self, hot: &Hot) -> Result<SymbolId> {
        self.check_out_job(&hot.profile, hot.job, false)
    }

    /// The same with [exits](jit_host_optimizers::exits) in the place of paths that never ran. Inlined callees then cost
    /// next to nothing to check, and the code is offered again if its exits turn out to be taken.
    ///
    /// Its exits resume the function as it is defined. So it can only be published as an optimization, and should be
    /// changed only in ways that keep the meaning of each of its values.
    pub fn check_out_with_exits(&mut self, hot: &Hot) -> Result<SymbolId> {
        self.check_out_job(&hot.profile, hot.job, true)
    }
}

fn builtin(working: &mut WorkingModule, hot: &Hot) -> Result<()> {
    working.is_builtin = true;
    let function = working.check_out_with_exits(hot)?;
    working.optimize(function)?;
    working.publish_optimized(&[function])
}

impl Runtime {
    /// Optimizes a definition on this thread.
    pub(super) fn optimize_now(&self, definition: &Arc<Definition>) -> Result<()> {
        let mut working = WorkingModule::new(self.hold());
        working.is_builtin = true;
        let function = working.check_out_definition(definition, Version::Profiled)?;
        working.optimize(function)?;
        working.prepare(Change::Optimization, &[function])?.commit()
    }

    /// Offers one piece of hot code to each optimizer in turn, until one has published.
    pub(super) fn serve(&self, profile: Arc<Profile>, is_in_background: bool) {
        let Some(job) = profile.take_job() else { return profile.cool_down() };
        let hot =
            Hot { function: SymbolName { unit: profile.scope, name: profile.name.clone() }, profile, job };
        let _span = tracing::info_span!("optimize", function = &*hot.function.name, is_loop = hot.is_loop())
            .entered();
        // A published function has made no first call.
        if self.core.engine.cache.is_some()
            && let Some(definition) = self.core.read(|program| program.definition(hot.profile.id).cloned())
        {
            self.restore_any(&definition);
        }
        let custom = self.optimizers.custom.iter().map(|optimizer| &**optimizer);
        for optimizer in custom.chain(self.optimizers.has_builtin.then_some(&builtin as &dyn Optimizer)) {
            if !self.is_wanted(&hot) {
                break;
            }
            let mut working = WorkingModule::new(self.hold());
            working.is_in_background = is_in_background;
            match contain(|| locks::outside(|| optimizer.optimize(&mut working, &hot))) {
                Ok(()) | Err(Error::Unloaded) => {}
                Err(Error::Stale(_)) => hot.profile.jobs.reopen(job),
                Err(error) => self.report_failure(&hot, error),
            }
        }
        hot.profile.cool_down();
    }

    fn is_wanted(&self, Hot { profile, job, .. }: &Hot) -> bool {
        self.core.read(|program| {
            let record = program.get(profile.id).filter(|record| record.revision == profile.revision);
            let is_spent = |code: &Optimized| !profile.jobs.is_latest(code.premises.ticket);
            record.is_some_and(|record| record.code_for(*job).is_none_or(is_spent))
        })
    }

    fn report_failure(&self, hot: &Hot, error: Error) {
        let function = hot.function.name.clone();
        if self.optimizers.is_strict {
            abort(&function, &error);
        }
        self.core.engine.counters.here().optimizer_failures.add(1);
        _ = contain(|| {
            self.core.announce(&Event::OptimizerFailed { function, error });
            Ok(())
        });
    }
}

fn abort(function: &str, error: &Error) -> ! {
    // A test harness captures `eprintln!`, and would take the message with it.
    _ = writeln!(
        std::io::stderr(),
        "error: an optimizer failed on @{function}, and the host is strict: {error}"
    );
    std::process::abort()
}
