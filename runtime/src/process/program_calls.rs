//! Calls that the runtime makes for a program: of constructors, destructors, exit handlers and resolvers.

use super::error::Result;
use super::slot::Slot;
use super::{locks, requests, threads};
use crate::sys::arch::calls::{self, SlotArgument, Word};

/// Calls a stable address or native code as a handle would, so that a fault comes back as an error.
///
/// # Safety
///
/// `code` must be a C function that is safe to call with these integers.
pub(crate) unsafe fn call(code: usize, arguments: [usize; 3]) -> Result<usize> {
    let (slot, words) = (Slot::leading_to(code), arguments.map(|word| Word::Integer(word as u64)));
    // SAFETY: the slot outlives the call, and the caller vouches for the code.
    let results = locks::outside(|| unsafe {
        calls::call(SlotArgument::new(slot.address(), &Default::default()), words.into_iter())
    });
    threads::outcome().map(|()| results.integer as usize)
}

/// The same for a destructor or an exit handler. An interrupt that is already pending was not meant for it.
///
/// # Safety
///
/// As for [`call`].
pub(crate) unsafe fn call_finalizer(code: usize, argument: usize) -> Result<()> {
    // SAFETY: the caller vouches for the code.
    requests::deferring_interrupt(|| unsafe { call(code, [argument, 0, 0]) }).map(drop)
}
