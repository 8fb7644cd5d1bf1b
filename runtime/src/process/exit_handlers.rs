//! What programs register with `atexit` and `__cxa_atexit`.
//!
//! The list is kept here, because the C library's is under a lock that a `fork` may copy while it is held. That
//! library only gets a hook for each handler, which runs the newest one that is left. So at `exit`, handlers take
//! turns with native ones as usual. Hooks that an unloaded unit leaves behind serve later handlers.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};

use jit_host_backend::Libraries;
use parking_lot::Mutex;

use super::lending::{Deferred, Routine, locked};

static PENDING: Mutex<Pending> =
    Mutex::new(Pending { calls: BTreeMap::new(), owners: BTreeMap::new(), hooks: 0 });

/// An owner is a `__dso_handle`, and a later handler has a higher number.
struct Pending {
    calls: BTreeMap<(usize, u64), Deferred>,
    owners: BTreeMap<u64, usize>,
    hooks: usize,
}

impl Pending {
    fn take_newest_of(&mut self, owner: usize) -> Option<Deferred> {
        let (&(_, number), _) = self.calls.range((owner, 0)..=(owner, u64::MAX)).next_back()?;
        self.owners.remove(&number);
        self.calls.remove(&(owner, number))
    }
}

unsafe extern "C" {
    safe fn atexit(hook: extern "C-unwind" fn()) -> c_int;
}

/// Stands in for `__cxa_atexit`.
pub(super) extern "C" fn register(routine: Routine, argument: *mut c_void, owner: usize) -> c_int {
    let call = Deferred::new(routine, argument);
    let outcome = locked(&PENDING, |pending| {
        if pending.hooks == pending.calls.len() {
            if atexit(run_newest) != 0 {
                return Err(call);
            }
            pending.hooks += 1;
        }
        let number = pending.owners.last_key_value().map_or(0, |(last, _)| last + 1);
        pending.owners.insert(number, owner);
        pending.calls.insert((owner, number), call);
        Ok(())
    });
    outcome.map_or(-1, |()| 0)
}

extern "C-unwind" fn run_newest() {
    let newest = locked(&PENDING, |pending| {
        pending.hooks -= 1;
        pending.take_newest_of(*pending.owners.last_key_value()?.1)
    });
    // SAFETY: the program asked for this very call.
    newest.into_iter().for_each(|call| unsafe { call.make() });
}

/// Runs, newest first, the handlers of the programs that use these libraries.
///
/// # Safety
///
/// The handlers run.
pub(crate) unsafe fn run_all_of(libraries: &Libraries) {
    let Some(owner) = libraries.handle() else { return };
    while let Some(call) = locked(&PENDING, |pending| pending.take_newest_of(owner)) {
        // SAFETY: the caller vouches for it.
        unsafe { call.make() };
    }
}
