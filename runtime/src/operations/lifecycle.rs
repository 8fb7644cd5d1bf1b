//! Runs constructors, destructors, exit handlers and resolvers.

use std::ffi::{CString, c_char};
use std::os::unix::ffi::OsStringExt;
use std::sync::{Arc, LazyLock, OnceLock};
use std::{ptr, thread};

use jit_host_backend::Libraries;
use jit_host_ir::{Indirect, Unit};

use super::Core;
use crate::code::Imports;
use crate::process::error::Result;
use crate::process::{exit_handlers, fork, locks, program_calls};
use crate::program::{Hook, Lifecycle, Runner, Stage};

/// One thread's turn at running constructors. Those that it does not get to stay for the next.
struct Turn<'a> {
    core: &'a Core,
    unit: Option<Unit>,
    /// Positions among the constructors. The last runs first.
    due: Vec<usize>,
    /// The same thread's, if a constructor has begun this turn.
    outer: Option<Runner>,
    is_done: Arc<OnceLock<()>>,
}

impl<'a> Turn<'a> {
    /// `None` if there is nothing left to run.
    fn wait_for(core: &'a Core, unit: Option<Unit>) -> Option<Self> {
        loop {
            match core.apply(|change| Some(Self::take(core, unit, change.lifecycle_mut(unit)?)))? {
                Ok(turn) => return turn,
                Err(other) => _ = locks::outside(|| other.is_done.wait()),
            }
        }
    }

    /// Fails with the thread whose turn it is.
    fn take(core: &'a Core, unit: Option<Unit>, lifecycle: &mut Lifecycle) -> Result<Option<Self>, Runner> {
        if let Some(other) = lifecycle.other_runner() {
            if other.process == std::process::id() {
                return Err(other.clone());
            }
            lifecycle.runner = None;
            Hook::advance_all(&mut lifecycle.constructors, Stage::Due, Stage::Loaded);
        }
        Hook::advance_all(&mut lifecycle.destructors, Stage::Loaded, Stage::Due);
        let due = Hook::advance_all(&mut lifecycle.constructors, Stage::Loaded, Stage::Due);
        if due.is_empty() {
            return Ok(None);
        }
        let (thread, process, is_done) = (thread::current().id(), std::process::id(), Arc::default());
        let outer = lifecycle.runner.replace(Runner { thread, process, is_done: Arc::clone(&is_done) });
        Ok(Some(Self { core, unit, due, outer, is_done }))
    }

    fn next(&mut self) -> Option<Hook> {
        self.core.apply(|change| {
            let constructors = &mut change.lifecycle_mut(self.unit)?.constructors;
            while let Some(position) = self.due.pop() {
                if constructors[position].advance(Stage::Due, Stage::Done) {
                    return Some(constructors[position]);
                }
            }
            None
        })
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.core.apply(|change| {
            let Some(lifecycle) = change.lifecycle_mut(self.unit) else { return };
            for &position in &self.due {
                lifecycle.constructors[position].advance(Stage::Due, Stage::Loaded);
            }
            lifecycle.runner = self.outer.take();
        });
        _ = self.is_done.set(());
    }
}

/// The process's own `argv`, which is what the constructors of a shared library get.
pub(crate) fn process_arguments() -> *mut *mut c_char {
    static ARGUMENTS: LazyLock<usize> = LazyLock::new(|| {
        let words =
            std::env::args_os().map(|word| CString::new(word.into_vec()).unwrap_or_default().into_raw());
        words.chain([ptr::null_mut()]).collect::<Vec<_>>().leak().as_mut_ptr().expose_provenance()
    });
    let _busy = fork::postpone();
    ptr::with_exposed_provenance_mut(*ARGUMENTS)
}

/// Runs the constructors. As with glibc, each gets `argc`, `argv` and `envp`.
///
/// # Safety
///
/// This runs the program's code, and makes its destructors due. The arguments end in null.
pub(crate) unsafe fn construct(core: &Core, unit: Option<Unit>, arguments: *mut *mut c_char) -> Result<()> {
    unsafe extern "C" {
        static mut environ: *mut *mut c_char;
    }
    let Some(mut turn) = Turn::wait_for(core, unit) else { return Ok(()) };
    // SAFETY: the caller vouches for the code and the arguments.
    unsafe {
        let count = (0..).take_while(|&at| !arguments.add(at).read().is_null()).count();
        while let Some(hook) = turn.next() {
            if let Some(code) = address_of(core, hook) {
                program_calls::call(
                    code,
                    [count, arguments.expose_provenance(), environ.expose_provenance()],
                )?;
            }
        }
    }
    Ok(())
}

/// Runs the destructors that are due, and returns the first error. It waits for no constructor, since that may be
/// waiting for a thread that calls `exit`.
pub(crate) fn destruct(core: &Core, unit: Option<Unit>) -> Result<()> {
    let due: Vec<_> = core.apply(|change| {
        let Some(Lifecycle { destructors, .. }) = change.lifecycle_mut(unit) else { return Vec::new() };
        Hook::advance_all(destructors, Stage::Due, Stage::Done)
            .into_iter()
            .map(|at| destructors[at])
            .collect()
    });
    let mut outcome = Ok(());
    for code in due.into_iter().filter_map(|hook| address_of(core, hook)) {
        // SAFETY: only `construct` makes a destructor due, and its caller has vouched for it.
        outcome = outcome.and(unsafe { program_calls::call_finalizer(code, 0) });
    }
    outcome
}

/// Runs the exit handlers and the destructors of a unit or a host that ends. A fault ends only the one that has it.
pub(crate) fn end(core: &Core, unit: Option<Unit>, libraries: Option<&Libraries>, lends_code: bool) {
    let run_exit_handlers = || {
        if let Some(libraries) = libraries {
            // SAFETY: only a running program registers one, and whoever ran it has vouched for what it registers.
            unsafe { exit_handlers::run_all_of(libraries) };
        }
    };
    run_exit_handlers();
    _ = destruct(core, unit);
    // A destructor may have registered more.
    run_exit_handlers();
    // Only code that is lent can have left a handler with the C library itself.
    if lends_code && let Some(libraries) = libraries {
        // SAFETY: as above.
        locks::outside(|| unsafe { libraries.finalize() });
    }
}

/// What an ifunc's resolver answers. Only a call of the ifunc asks for this.
pub(crate) fn resolve(ifunc: &Indirect, imports: &Imports) -> Result<usize> {
    // SAFETY: calling an ifunc runs its resolver, and the embedder has vouched for that call.
    unsafe { program_calls::call(imports.evaluate(&ifunc.target)?, [0; 3]) }
}

/// Where a hook is, unless it is a missing weak symbol.
fn address_of(core: &Core, hook: Hook) -> Option<usize> {
    core.read(|program| {
        let place = &program.record(program.unaliased(hook.function)).place;
        place.entry().map(|entry| entry.address()).or(place.native_address().filter(|&address| address != 0))
    })
}
