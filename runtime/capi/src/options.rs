//! The settings of a host.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use jit_host::{Config, Tier, Tiering};

use crate::arguments::{choose, sized};
use crate::{Result, Text, jh_deoptimization, jh_error, jh_event, jh_hot, jh_module, jh_value};

/// Start in the baseline tier, and optimize what turns out to be hot.
pub const JH_TIER_ADAPTIVE: u32 = 0;
/// Compile quickly.
pub const JH_TIER_BASELINE: u32 = 1;
/// Optimize before the first call.
pub const JH_TIER_OPTIMIZED: u32 = 2;

pub(crate) fn tier_of(number: u32) -> Result<Tier> {
    let tier = [(JH_TIER_BASELINE, Tier::Baseline), (JH_TIER_OPTIMIZED, Tier::Optimized)];
    choose(&tier, number, "tier")
        .map_err(|_| jh_error::argument(format!("code cannot be compiled for tier {number}")))
}

/// The settings of a host. Zero is the default of each. Any thread may run a callback, which may use the host.
#[repr(C)]
pub struct jh_options {
    /// `sizeof(jh_options)`. With 0, it ends after `observe`.
    pub size: usize,
    /// One of the `JH_TIER_` constants.
    pub tier: u32,
    /// The number of optimizer threads. With 0 it follows the cores; below 0, callers optimize on the spot.
    pub threads: i32,
    /// A cap on the bytes of machine code.
    pub code_limit: usize,
    /// Whether no function can be redefined, which saves polls and checks. Units can still be freed.
    pub sealed: bool,
    /// Whether a sealed host's code can be interrupted. Unsealed code always can.
    pub interruptible: bool,
    /// Whether to name compiled functions for `perf report`.
    pub perf_map: bool,
    /// Whether to describe compiled functions to gdb.
    pub debugger: bool,
    /// Whether to leave out the check before each native call, which makes a stack overflow there an error.
    pub no_stack_checks: bool,
    /// Whether only `optimize` works on hot code.
    pub no_builtin_optimizer: bool,
    /// Whether optimized code exits wherever it can. That is slow, and is for testing an optimizer.
    pub take_exits: bool,
    /// Whether an optimizer's error aborts the process.
    pub strict: bool,
    /// Whether a collector can stop a sealed host's code. Unsealed code it always can.
    pub stoppable: bool,
    /// Gives the address of a symbol that nothing else defines, or NULL.
    pub resolve: Option<unsafe extern "C" fn(context: *mut c_void, name: *const c_char) -> *mut c_void>,
    /// What to pass to each callback.
    pub context: *mut c_void,
    /// The instructions that code may use: "x86-64-v2", "x86-64-v3", "x86-64-v4", "armv8-a", or NULL for all that there are.
    pub cpu: Text,
    /// Answers a failed `llvm.experimental.guard` or a call of `llvm.experimental.deoptimize`. The function that holds
    /// it returns this result. It runs on the code's own thread.
    pub deoptimize:
        Option<unsafe extern "C-unwind" fn(context: *mut c_void, call: &jh_deoptimization) -> jh_value>,
    /// How often a function's instructions must have run, on average, for it to be hot.
    pub hot_threshold: u64,
    /// Gets hot code before the built-in optimizer does, and may publish better. The working module is empty, and lasts
    /// for the call. It returns NULL, or an error that the host takes over.
    pub optimize: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            working: *mut jh_module,
            hot: &jh_hot,
        ) -> Option<Box<jh_error>>,
    >,
    /// Is asked for a function that nothing defines when that is called, and may publish it from the working module.
    /// It returns NULL, or an error that the host takes over and the call fails with.
    pub generate: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            working: *mut jh_module,
            name: *const c_char,
        ) -> Option<Box<jh_error>>,
    >,
    /// Hears of each publication, of freed code and of each failed optimizer.
    pub observe: Option<unsafe extern "C" fn(context: *mut c_void, event: &jh_event)>,
    /// A folder in which to keep compiled code for later processes, or NULL.
    pub cache: Text,
    /// A cap on the bytes in that folder.
    pub cache_limit: u64,
}

const FIRST_SIZE: usize = std::mem::offset_of!(jh_options, observe) + size_of::<usize>();

impl jh_options {
    /// Copies the options of any version. Those that the caller lacks are zero, and so must be those that we lack.
    ///
    /// # Safety
    ///
    /// The pointer must lead to options that have the size which they claim.
    pub(crate) unsafe fn read(theirs: *const Self) -> Result<Self> {
        // SAFETY: the caller promises it. Zero is valid for every field.
        unsafe {
            let (size, mut ours) = (sized(theirs, FIRST_SIZE, "options")?, MaybeUninit::<Self>::zeroed());
            let common = size.min(size_of::<Self>());
            let newer = std::slice::from_raw_parts(theirs.cast::<u8>().add(common), size - common);
            if newer.iter().any(|&byte| byte != 0) {
                return Err(jh_error::argument(
                    "`options` sets a field that this version of the library lacks",
                ));
            }
            ours.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(theirs.cast(), common);
            Ok(ours.assume_init())
        }
    }

    /// `host` is the serial number of the host that will have them.
    pub(crate) fn to_config(&self, host: u32) -> Result<Config> {
        let tierings = [
            (JH_TIER_ADAPTIVE, Tiering::Adaptive),
            (JH_TIER_BASELINE, Tiering::Baseline),
            (JH_TIER_OPTIMIZED, Tiering::Optimized),
        ];
        let mut config = Config::new()
            .tiering(choose(&tierings, self.tier, "tier")?)
            .sealed(self.sealed)
            .interruptible(self.interruptible)
            .stoppable(self.stoppable)
            .perf_map(self.perf_map)
            .debugger(self.debugger)
            .stack_checks(!self.no_stack_checks)
            .builtin_optimizer(!self.no_builtin_optimizer)
            .take_exits(self.take_exits);
        if let Some(cpu) = self.cpu.optional("cpu")? {
            config = config.cpu(cpu.parse().map_err(jh_error::argument)?);
        }
        if let Some(folder) = self.cache.optional("cache")? {
            config = config.cache(folder);
        }
        if self.cache_limit != 0 {
            config = config.cache_limit(self.cache_limit);
        }
        if self.threads != 0 {
            config = config.threads(self.threads.try_into().unwrap_or(0));
        }
        if self.code_limit != 0 {
            config = config.code_limit(self.code_limit);
        }
        if self.hot_threshold != 0 {
            config = config.hot_threshold(self.hot_threshold);
        }
        if self.strict {
            config = config.strict(true);
        }
        Ok(self.add_callbacks(config, host))
    }
}
