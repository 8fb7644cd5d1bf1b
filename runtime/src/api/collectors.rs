//! What a host offers a garbage collector.

use std::cell::Cell;
use std::ops::Range;
use std::time::Duration;

use super::Host;
use crate::process::error::{Error, Result};
use crate::process::stopping;
use crate::process::world::{StoppedStack, World};

/// Collecting garbage.
impl Host {
    /// Stops every thread that runs JIT code, and lists this host's references on their stacks and on those of coroutines.
    ///
    /// Any thread may call it, also from a host function. A running thread stops at its next poll. One in native code is
    /// left there, unless it is [holding](crate::gc::holding) references, and then this waits for it. If another thread is
    /// stopping the world, that goes first, and may move objects. The caller may use the host and run JIT code meanwhile.
    ///
    /// It fails if the caller's own frames cannot be walked, as under a `"gc-leaf-function"`, or if it has stopped the world
    /// already.
    ///
    /// ```
    /// use std::sync::LazyLock;
    /// use jit_host::{Host, ir::Module};
    ///
    /// static HOST: LazyLock<Host> = LazyLock::new(|| Host::new().unwrap());
    /// static OLD: [i64; 2] = [1, 2];
    /// static NEW: [i64; 2] = [10, 20];
    ///
    /// extern "C" fn collect() {
    ///     for root in HOST.stop_the_world().unwrap().roots() {
    ///         unsafe { *root = NEW.as_ptr() as *mut u8 };
    ///     }
    /// }
    /// HOST.define_function("collect", collect as extern "C" fn());
    /// HOST.define_symbol("old", &OLD);
    /// HOST.load(Module::parse(HOST.types(), r#"
    ///     @old = external global i8
    ///     declare void @collect()
    ///     define i64 @second(ptr addrspace(1) %pair) noinline gc "statepoint-example" {
    ///       %field = getelementptr i64, ptr addrspace(1) %pair, i64 1
    ///       call void @collect()
    ///       %value = load i64, ptr addrspace(1) %field
    ///       ret i64 %value
    ///     }
    ///     define i64 @main() gc "statepoint-example" {
    ///       %pair = addrspacecast ptr @old to ptr addrspace(1)
    ///       %value = call i64 @second(ptr addrspace(1) %pair)
    ///       ret i64 %value
    ///     }"#)?)?;
    /// assert_eq!(unsafe { HOST.function::<fn() -> i64>("main")?.call() }?, 20);
    /// # Ok::<(), jit_host::Error>(())
    /// ```
    pub fn stop_the_world(&self) -> Result<World> {
        World::stop(self.stoppable_code()?, None)
    }

    /// The same, but gives up after this long, with an error that says what it was waiting for.
    pub fn stop_the_world_within(&self, patience: Duration) -> Result<World> {
        World::stop(self.stoppable_code()?, Some(patience))
    }

    /// The frames and roots of the caller's stack alone, for a heap that no other thread uses. Nothing is stopped.
    pub fn with_own_stack<T>(&self, use_it: impl FnOnce(&StoppedStack) -> T) -> Result<T> {
        let code = self.stoppable_code()?;
        stopping::holding(|| Ok(use_it(&StoppedStack::own(code)?)))
    }

    /// Does `work` as [`holding`](crate::gc::holding) does, and makes roots of these places meanwhile. That keeps the
    /// references of native code across the calls in which a collection may happen.
    pub fn with_roots<T>(&self, places: &[Cell<*mut u8>], work: impl FnOnce() -> T) -> T {
        stopping::with_roots(self.core().engine.heap.code_range().start, places, work)
    }

    fn stoppable_code(&self) -> Result<Range<usize>> {
        let engine = &self.core().engine;
        let sealed = || Error::Unstoppable("a sealed host has to be configured as stoppable".into());
        engine.settings.has_safepoints().then(|| engine.heap.code_range()).ok_or_else(sealed)
    }
}
