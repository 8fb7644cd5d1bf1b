//! The settings of a host.

use crate::{Cpu, Event, Host, Hot, Optimizer, Result, WorkingModule};

type Resolver = dyn Fn(&str) -> Option<usize> + Send + Sync;
type Generator = dyn Fn(&mut WorkingModule, &str) -> Result<()> + Send + Sync;
type Observer = dyn Fn(&Event) + Send + Sync;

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
    pub(crate) tiering: Tiering,
    pub(crate) cpu: Cpu,
    pub(crate) threads: Option<usize>,
    pub(crate) hot_threshold: u64,
    pub(crate) sealed: bool,
    pub(crate) interruptible: bool,
    pub(crate) stack_checks: bool,
    pub(crate) code_limit: Option<usize>,
    pub(crate) perf_map: bool,
    pub(crate) debugger: bool,
    pub(crate) strict: bool,
    pub(crate) builtin_optimizer: bool,
    pub(crate) optimizers: Vec<Box<dyn Optimizer>>,
    pub(crate) resolver: Option<Box<Resolver>>,
    pub(crate) generator: Option<Box<Generator>>,
    pub(crate) observer: Option<Box<Observer>>,
}

impl Config {
    /// The default for [`Self::hot_threshold`].
    pub const HOT_THRESHOLD: u64 = 500;

    /// The default settings.
    pub fn new() -> Self {
        Self {
            tiering: Tiering::default(),
            cpu: Cpu::default(),
            threads: None,
            hot_threshold: Self::HOT_THRESHOLD,
            sealed: false,
            interruptible: false,
            stack_checks: true,
            code_limit: None,
            perf_map: false,
            debugger: false,
            strict: std::env::var_os("JIT_HOST_STRICT").is_some_and(|value| value == "1"),
            builtin_optimizer: true,
            optimizers: Vec::new(),
            resolver: None,
            generator: None,
            observer: None,
        }
    }

    /// Starts a host with these settings.
    pub fn build(self) -> Result<Host> {
        Host::start(self)
    }

    /// Sets how tiers are chosen.
    pub fn tiering(self, tiering: Tiering) -> Self {
        Self { tiering, ..self }
    }

    /// Keeps code to one level of the instruction set. The host does not start if the processor lacks it.
    pub fn cpu(self, cpu: Cpu) -> Self {
        Self { cpu, ..self }
    }

    /// Sets the number of optimizer threads: by default one for each core but the first, from one to four.
    /// With none, the thread that finds code hot optimizes it on the spot.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Sets how often a function's instructions must have run, on average, for it to count as hot.
    pub fn hot_threshold(self, runs: u64) -> Self {
        Self { hot_threshold: runs.max(1), ..self }
    }

    /// Seals every function, so that none can be redefined. Code then needs no polls and no version checks,
    /// and is freed only with the host.
    pub fn sealed(self, sealed: bool) -> Self {
        Self { sealed, ..self }
    }

    /// Gives a sealed host's code the polls that an [`Interrupter`](crate::Interrupter) needs. Unsealed code
    /// has them anyway.
    pub fn interruptible(self, interruptible: bool) -> Self {
        Self { interruptible, ..self }
    }

    /// Turns off the check before each call of native code, which makes a stack overflow land in JIT code and so
    /// come back as an error. That is faster, and loses nothing if a fault ends the process anyway.
    pub fn stack_checks(self, stack_checks: bool) -> Self {
        Self { stack_checks, ..self }
    }

    /// Caps the bytes of machine code, which are otherwise capped at 512 MB. Past the cap, compiling fails
    /// with [`Error::OutOfCodeMemory`](crate::Error::OutOfCodeMemory).
    pub fn code_limit(self, bytes: usize) -> Self {
        Self { code_limit: Some(bytes), ..self }
    }

    /// Lists compiled functions in `/tmp/perf-PID.map`, where `perf report` finds their names.
    pub fn perf_map(self, perf_map: bool) -> Self {
        Self { perf_map, ..self }
    }

    /// Describes each compiled function to gdb, through its JIT interface: its name, how to unwind it, and
    /// its source lines if the IR has them.
    pub fn debugger(self, debugger: bool) -> Self {
        Self { debugger, ..self }
    }

    /// Makes an optimizer's error or panic abort the process, so that a test cannot miss it. It is off unless the
    /// environment has `JIT_HOST_STRICT=1`.
    pub fn strict(self, strict: bool) -> Self {
        Self { strict, ..self }
    }

    /// Turns the built-in optimizer on or off. It runs after the embedder's, on what they leave alone.
    pub fn builtin_optimizer(self, builtin_optimizer: bool) -> Self {
        Self { builtin_optimizer, ..self }
    }

    /// Adds an optimizer, which the optimizer threads call for each piece of hot code.
    pub fn optimizer(mut self, optimizer: impl Optimizer + 'static) -> Self {
        self.optimizers.push(Box::new(optimizer));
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
        Self { resolver: Some(Box::new(resolve)), ..self }
    }

    /// Supplies bodies on demand. When a function that nothing defines is called, `generate` gets its name
    /// and a working module, and may publish a definition. Two threads may be asked for the same one. Once
    /// another has defined it, this module's definition is refused, and the call goes on with the other.
    pub fn generator(
        self,
        generate: impl Fn(&mut WorkingModule, &str) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self { generator: Some(Box::new(generate)), ..self }
    }

    /// Hears of each publication and each failed optimizer, on the thread where it happened. Without an
    /// observer, an optimizer's panic is reported only by the panic hook.
    pub fn observer(self, observe: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        Self { observer: Some(Box::new(observe)), ..self }
    }
}

impl Default for Config {
    fn default() -> Self {
        Self::new()
    }
}
