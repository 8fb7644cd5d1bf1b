//! The settings that decide what code is made.

use std::path::PathBuf;

use jit_host_backend::Cpu;

/// How much work goes into a function's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tier {
    /// Compiled quickly.
    Baseline,
    /// Compiled well, after the optimizer's passes.
    Optimized,
}

/// How a host chooses between compiling quickly and compiling well.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tiering {
    /// Start in the baseline tier, and optimize what turns out to be hot.
    #[default]
    Adaptive,
    /// Stay in the baseline tier, without counters.
    Baseline,
    /// Optimize each function before its first call. A redefinition still starts in the baseline tier.
    Optimized,
}

/// [`Config`](crate::Config) explains those that an embedder sets.
#[derive(Clone, Copy)]
pub(crate) struct Settings {
    pub(crate) tiering: Tiering,
    pub(crate) cpu: Cpu,
    pub(crate) hot_threshold: u64,
    pub(crate) sealed: bool,
    pub(crate) interruptible: bool,
    pub(crate) stoppable: bool,
    pub(crate) stack_checks: bool,
    pub(crate) code_limit: Option<usize>,
    pub(crate) perf_map: bool,
    pub(crate) debugger: bool,
    pub(crate) takes_exits: bool,
    /// Whether an optimizer would read the counters of baseline code.
    pub(crate) profiles: bool,
    /// Whether there are threads to compile callees ahead.
    pub(crate) guesses: bool,
}

impl Settings {
    pub(crate) fn has_polls(&self) -> bool {
        self.has_safepoints() || self.interruptible
    }

    /// Do its threads tell others when they are in JIT code, and where?
    pub(crate) fn has_safepoints(&self) -> bool {
        !self.sealed || self.stoppable
    }

    /// The tier of a function's first code.
    pub(crate) fn first_tier(&self) -> Tier {
        if self.tiering == Tiering::Optimized { Tier::Optimized } else { Tier::Baseline }
    }
}

/// Where code is kept for later processes, if anywhere, and how many bytes of it.
pub(crate) struct CacheSettings {
    pub(crate) folder: Option<PathBuf>,
    pub(crate) limit: u64,
}
