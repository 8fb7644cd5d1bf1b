//! The settings of a host.

use std::path::PathBuf;

use jit_host_backend::Cpu;

use super::Host;
use crate::code::{CacheSettings, Settings, Tiering};
use crate::operations::{Callbacks, Event, WorkingModule};
use crate::process::deoptimization::Deoptimization;
use crate::process::error::Result;
use crate::process::scalar::Scalar;
use crate::tiering::{Hot, Optimizer, Optimizers, Runtime};

/// Builds a [`Host`]. The defaults suit a runtime that replaces code while it runs.
///
/// ```
/// use jit_host::{Config, Tiering};
///
/// let host = Config::new().tiering(Tiering::Baseline).code_limit(16 << 20).build()?;
/// # Ok::<(), jit_host::Error>(())
/// ```
#[must_use]
pub struct Config {
    settings: Settings,
    cache: CacheSettings,
    threads: Option<usize>,
    optimizers: Optimizers,
    callbacks: Callbacks,
}

impl Config {
    /// The default for [`Self::hot_threshold`].
    pub const HOT_THRESHOLD: u64 = 500;
    /// The default of [`Self::cache_limit`].
    pub const CACHE_LIMIT: u64 = 256 << 20;

    /// The default settings.
    pub fn new() -> Self {
        let settings = Settings {
            tiering: Tiering::default(),
            cpu: Cpu::default(),
            hot_threshold: Self::HOT_THRESHOLD,
            sealed: false,
            interruptible: false,
            stoppable: false,
            stack_checks: true,
            code_limit: None,
            perf_map: false,
            debugger: false,
            takes_exits: false,
            profiles: true,
            guesses: true,
        };
        let is_strict = std::env::var_os("JIT_HOST_STRICT").is_some_and(|value| value == "1");
        let optimizers = Optimizers { custom: Vec::new(), has_builtin: true, is_strict };
        Self {
            settings,
            cache: CacheSettings { folder: None, limit: Self::CACHE_LIMIT },
            threads: None,
            optimizers,
            callbacks: Callbacks::default(),
        }
    }

    /// Starts a host with these settings.
    pub fn build(self) -> Result<Host> {
        let Self { mut settings, cache, threads, optimizers, callbacks } = self;
        let has_optimizer = optimizers.has_builtin || !optimizers.custom.is_empty();
        settings.profiles = has_optimizer && settings.tiering != Tiering::Baseline;
        settings.guesses = threads != Some(0);
        Host::start(Runtime::new((settings, cache), callbacks, optimizers)?, threads)
    }

    /// Sets how tiers are chosen.
    pub fn tiering(self, tiering: Tiering) -> Self {
        Self { settings: Settings { tiering, ..self.settings }, ..self }
    }

    /// Keeps code to one level of the instruction set. The host does not start if the processor lacks it.
    pub fn cpu(self, cpu: Cpu) -> Self {
        Self { settings: Settings { cpu, ..self.settings }, ..self }
    }

    /// Sets the number of optimizer threads: by default one for each core but the first, from one to four.
    /// With none, the thread that finds code hot optimizes it on the spot.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Makes optimized code exit wherever it can, and be optimized again at once. It is slow, and is for testing.
    pub fn take_exits(self, takes_exits: bool) -> Self {
        Self { settings: Settings { takes_exits, ..self.settings }, ..self }
    }

    /// Sets how often a function's instructions must have run, on average, for it to count as hot.
    pub fn hot_threshold(self, runs: u64) -> Self {
        Self { settings: Settings { hot_threshold: runs.max(1), ..self.settings }, ..self }
    }

    /// Seals every function, so that none can be redefined. Code then needs no polls and no validity checks,
    /// and is freed only with its [unit](crate::LoadedUnit) or with the host.
    pub fn sealed(self, sealed: bool) -> Self {
        Self { settings: Settings { sealed, ..self.settings }, ..self }
    }

    /// Gives a sealed host's code the polls that an [`Interrupter`](crate::Interrupter) needs. Unsealed code
    /// has them anyway.
    pub fn interruptible(self, interruptible: bool) -> Self {
        Self { settings: Settings { interruptible, ..self.settings }, ..self }
    }

    /// Lets a collector [stop](crate::Host::stop_the_world) a sealed host's code, and find its references. That makes it
    /// interruptible too. Unsealed code is both anyway.
    pub fn stoppable(self, stoppable: bool) -> Self {
        Self { settings: Settings { stoppable, ..self.settings }, ..self }
    }

    /// Turns on or off the check before each call of native code, which makes a stack overflow land in JIT code and so
    /// come back as an error. It is on by default. Off is faster, and loses nothing if a fault ends the process anyway.
    pub fn stack_checks(self, stack_checks: bool) -> Self {
        Self { settings: Settings { stack_checks, ..self.settings }, ..self }
    }

    /// Caps the bytes of machine code, which are otherwise capped at 512 MB, or 128 MB on AArch64.
    /// Past the cap, compiling fails with [`Error::OutOfCodeMemory`](crate::Error::OutOfCodeMemory).
    pub fn code_limit(self, bytes: usize) -> Self {
        Self { settings: Settings { code_limit: Some(bytes), ..self.settings }, ..self }
    }

    /// Keeps compiled code in this folder, and starts in what earlier processes left there. It is made if need be, and
    /// refused if another user can write to it.
    pub fn cache(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache: CacheSettings { folder: Some(folder.into()), ..self.cache }, ..self }
    }

    /// Caps the bytes in that folder. What was used least recently goes first.
    pub fn cache_limit(self, bytes: u64) -> Self {
        Self { cache: CacheSettings { limit: bytes, ..self.cache }, ..self }
    }

    /// Lists compiled functions in `/tmp/perf-PID.map`, where `perf report` finds their names.
    pub fn perf_map(self, perf_map: bool) -> Self {
        Self { settings: Settings { perf_map, ..self.settings }, ..self }
    }

    /// Describes each compiled function to gdb, through its JIT interface: its name, how to unwind it, and
    /// its source lines if the IR has them.
    pub fn debugger(self, debugger: bool) -> Self {
        Self { settings: Settings { debugger, ..self.settings }, ..self }
    }

    /// Makes an optimizer's error or panic abort the process, so that a test cannot miss it. It is off unless the
    /// environment has `JIT_HOST_STRICT=1`.
    pub fn strict(self, strict: bool) -> Self {
        Self { optimizers: Optimizers { is_strict: strict, ..self.optimizers }, ..self }
    }

    /// Turns the built-in optimizer on or off. It runs after the embedder's, on what they leave alone.
    pub fn builtin_optimizer(self, builtin_optimizer: bool) -> Self {
        Self { optimizers: Optimizers { has_builtin: builtin_optimizer, ..self.optimizers }, ..self }
    }

    /// Adds an optimizer, which the optimizer threads call for each piece of hot code.
    pub fn optimizer(mut self, optimizer: impl Optimizer + 'static) -> Self {
        self.optimizers.custom.push(Box::new(optimizer));
        self
    }

    /// Adds a closure as an [optimizer](Self::optimizer).
    pub fn on_hot(
        self,
        optimize: impl Fn(&mut WorkingModule, &Hot) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.optimizer(optimize)
    }

    /// Supplies the address of a symbol that neither the program, the host nor a library defines.
    pub fn resolver(self, resolve: impl Fn(&str) -> Option<usize> + Send + Sync + 'static) -> Self {
        Self { callbacks: Callbacks { resolver: Some(Box::new(resolve)), ..self.callbacks }, ..self }
    }

    /// Supplies bodies on demand. When a function that nothing defines is called, `generate` gets its name
    /// and a working module, and may publish a definition. Two threads may be asked for the same one. Once
    /// another has defined it, this module's definition is refused, and the call goes on with the other.
    pub fn generator(
        self,
        generate: impl Fn(&mut WorkingModule, &str) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self { callbacks: Callbacks { generator: Some(Box::new(generate)), ..self.callbacks }, ..self }
    }

    /// Answers each failed `llvm.experimental.guard` and each call of `llvm.experimental.deoptimize`. The function that
    /// holds it returns the handler's result, which is `None` for `void` and for what is
    /// [written to memory](Deoptimization::result). An error ends the innermost call through a handle.
    ///
    /// The handler runs on the code's own thread as a host function does, and may use the host.
    pub fn on_deoptimize(
        self,
        handle: impl Fn(&Deoptimization<'_>) -> Result<Option<Scalar>> + Send + Sync + 'static,
    ) -> Self {
        Self { callbacks: Callbacks { deoptimizer: Some(Box::new(handle)), ..self.callbacks }, ..self }
    }

    /// Hears of each publication, of freed code and of each failed optimizer, on the thread where it happened. Without an
    /// observer, an optimizer's panic is reported only by the panic hook.
    pub fn observer(self, observe: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        Self { callbacks: Callbacks { observer: Some(Box::new(observe)), ..self.callbacks }, ..self }
    }
}

impl Default for Config {
    fn default() -> Self {
        Self::new()
    }
}
