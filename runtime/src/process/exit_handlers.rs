//! What programs register with `atexit` and `__cxa_atexit`, and the destructors of their thread-local variables.
//!
//! The lists are kept here, because the C library's are under a lock that a `fork` may copy while it is held, or cannot
//! give up one owner's entries. That library only gets a hook for each handler, which runs the newest one that is left.
//! So handlers take turns with native ones as usual. Hooks that an unloaded unit leaves behind serve later handlers.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;

use jit_host_backend::Libraries;
use parking_lot::Mutex;

use super::lending::{Deferred, Routine, locked};
use super::registry;
use crate::sys::arch::frames;

static OF_PROCESS: Mutex<Pending> = Mutex::new(Pending::NONE);

thread_local! {
    /// It is in use while the thread's destructors run, so its last hook frees it.
    static OF_THREAD: ManuallyDrop<RefCell<Pending>> = const { ManuallyDrop::new(RefCell::new(Pending::NONE)) };
}

/// An owner is a `__dso_handle`, and a later handler has a higher number.
struct Pending {
    calls: BTreeMap<(usize, u64), Deferred>,
    owners: BTreeMap<u64, usize>,
    hooks: usize,
}

impl Pending {
    const NONE: Self = Self { calls: BTreeMap::new(), owners: BTreeMap::new(), hooks: 0 };

    /// Gives the call back if it needs another hook, and cannot have one.
    fn add(
        &mut self,
        owner: usize,
        call: Deferred,
        add_hook: impl FnOnce() -> c_int,
    ) -> Result<(), Deferred> {
        if self.hooks == self.calls.len() {
            if add_hook() != 0 {
                return Err(call);
            }
            self.hooks += 1;
        }
        let number = self.owners.last_key_value().map_or(0, |(last, _)| last + 1);
        self.owners.insert(number, owner);
        self.calls.insert((owner, number), call);
        Ok(())
    }

    fn take_newest_of(&mut self, owner: usize) -> Option<Deferred> {
        let (&(_, number), _) = self.calls.range((owner, 0)..=(owner, u64::MAX)).next_back()?;
        self.owners.remove(&number);
        self.calls.remove(&(owner, number))
    }

    fn take_for_hook(&mut self) -> Option<Deferred> {
        let owner = self.owners.last_key_value().map(|(_, &owner)| owner);
        let newest = owner.and_then(|owner| self.take_newest_of(owner));
        self.hooks -= 1;
        if self.hooks == 0 {
            *self = Self::NONE;
        }
        newest
    }
}

unsafe extern "C" {
    safe fn atexit(hook: extern "C-unwind" fn()) -> c_int;
    /// The last argument is any address in the hook's library, which then stays loaded.
    safe fn __cxa_thread_atexit_impl(
        hook: extern "C-unwind" fn(),
        _: usize,
        _: extern "C-unwind" fn(),
    ) -> c_int;
}

/// Stands in for `__cxa_atexit`.
pub(super) extern "C" fn register(routine: Routine, argument: *mut c_void, owner: usize) -> c_int {
    extern "C-unwind" fn hook() {
        make(locked(&OF_PROCESS, Pending::take_for_hook));
    }
    let call = Deferred::new(routine, argument);
    locked(&OF_PROCESS, |pending| pending.add(owner, call, || atexit(hook))).map_or(-1, |()| 0)
}

/// Stands in for `__cxa_thread_atexit`.
pub(super) extern "C" fn register_for_thread(routine: Routine, argument: *mut c_void, owner: usize) -> c_int {
    extern "C-unwind" fn hook() {
        make(of_thread(Pending::take_for_hook));
    }
    // The routine may be native, and the variable is not in the heap. So it is the caller that keeps their unit.
    let caller = frames::innermost(registry::is_jit_code).unwrap_or(0);
    let call = Deferred::lent_by(caller, routine, argument);
    of_thread(|pending| pending.add(owner, call, || __cxa_thread_atexit_impl(hook, 0, hook)))
        .map_or(-1, |()| 0)
}

fn of_thread<T>(use_it: impl FnOnce(&mut Pending) -> T) -> T {
    OF_THREAD.with(|pending| use_it(&mut pending.borrow_mut()))
}

fn make(call: Option<Deferred>) {
    if let Some(call) = call {
        // SAFETY: the program asked for this very call.
        unsafe { call.make() };
    }
}

/// Runs, newest first, what the programs that use these libraries have left for `exit`: the destructors of this thread's
/// variables, and then their handlers. A fault ends only the one that it is in.
///
/// # Safety
///
/// The handlers run.
pub(crate) unsafe fn run_all_of(libraries: &Libraries) {
    let Some(owner) = libraries.handle() else { return };
    let take = |pending: &mut Pending| pending.take_newest_of(owner);
    while let Some(call) = of_thread(take).or_else(|| locked(&OF_PROCESS, take)) {
        // SAFETY: the caller vouches for it.
        unsafe { call.make_contained() };
    }
}
