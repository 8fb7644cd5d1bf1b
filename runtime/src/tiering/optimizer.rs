//! Optimizers: the embedder's and the built-in one, which has no other means than theirs.

use std::io::Write;
use std::sync::Arc;

use super::Profile;
use super::profile::Job;
use crate::error::contain;
use crate::host::Shared;
use crate::program::Entry;
use crate::{Change, Error, Event, Result, SymbolName, Version, WorkingModule};

/// Makes hot code faster. A host's optimizer threads call it with an empty working module.
///
/// The built-in optimizer is this much:
///
/// ```
/// let host = jit_host::Config::new()
///     .builtin_optimizer(false)
///     .on_hot(|working, hot| {
///         let function = working.check_out_hot(hot)?;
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
    pub(crate) profile: Arc<Profile>,
    pub(crate) job: Job,
}

impl Hot {
    /// The function.
    pub fn function(&self) -> &SymbolName {
        &self.profile.name
    }

    /// How often it has been called in the baseline tier.
    pub fn calls(&self) -> u64 {
        self.profile.calls()
    }

    /// Is it a running loop that wants faster code, and not future calls?
    pub fn is_loop(&self) -> bool {
        self.job != Job::Function
    }
}

fn builtin(working: &mut WorkingModule, hot: &Hot) -> Result<()> {
    let function = working.check_out_hot(hot)?;
    working.optimize(function)?;
    working.publish_optimized(&[function])
}

/// Optimizes a function on this thread, unless it has optimized code.
pub(crate) fn optimize_now(host: &Shared, entry: &Entry) -> Result<()> {
    loop {
        let turn = entry.extra().compiling.lock();
        if host.program().behind(entry)?.optimized.is_some() {
            return Ok(());
        }
        let mut working = WorkingModule::builtin(&host.hold());
        let outcome = working.check_out_entry(entry, Version::Profiled).and_then(|function| {
            working.optimize(function)?;
            working.prepare(Change::Optimization, &[function])?.commit_and_release(turn)
        });
        if !matches!(outcome, Err(Error::Stale(_))) {
            return outcome;
        }
    }
}

/// Offers one piece of hot code to each optimizer in turn.
pub(super) fn serve(host: &Arc<Shared>, profile: Arc<Profile>) {
    let Some(job) = profile.take_job() else { return profile.cool_down() };
    let hot = Hot { profile, job };
    let function = &hot.function().name;
    let _span = tracing::info_span!("optimize", function = &**function, is_loop = hot.is_loop()).entered();
    let is_wanted =
        || match host.program().live(hot.profile.symbol).filter(|live| live.version == hot.profile.version) {
            Some(live) if job == Job::Function => live.optimized.is_none(),
            Some(_) => !hot.profile.has_offer(job),
            None => false,
        };
    let attempt =
        |optimizer: &dyn Optimizer, mut working| match contain(|| optimizer.optimize(&mut working, &hot)) {
            Ok(()) | Err(Error::Unloaded) => {}
            Err(Error::Stale(_)) => hot.profile.reopen(job),
            Err(error) if host.config.strict => abort(function, &error),
            Err(error) => {
                host.counters.here().optimizer_failures.add(1);
                _ = contain(|| {
                    host.announce(|| Event::OptimizerFailed { function: function.clone(), error });
                    Ok(())
                });
            }
        };
    for optimizer in host.config.optimizers.iter().filter(|_| is_wanted()) {
        attempt(&**optimizer, WorkingModule::new(&host.hold()));
    }
    if host.config.builtin_optimizer && is_wanted() {
        attempt(&builtin, WorkingModule::builtin(&host.hold()));
    }
    hot.profile.cool_down();
}

fn abort(function: &str, error: &Error) -> ! {
    // A test harness captures `eprintln!`, and would take the message with it.
    _ = writeln!(
        std::io::stderr(),
        "error: an optimizer failed on @{function}, and the host is strict: {error}"
    );
    std::process::abort()
}
