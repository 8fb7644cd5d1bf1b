//! Room on the stack for compiling, whatever stack a call arrives on.

use std::cell::Cell;
use std::ops::Range;

use crate::host;

const NEW_STACK: usize = 8 << 20;
/// More than the frames between the top of a new stack and its first look at itself.
const SLACK: usize = 64 << 10;

thread_local! {
    static OWN: (usize, usize) = {
        // `stacker` looks the stack up for itself, on first use.
        stacker::remaining_stack();
        let own = host::thread_stack();
        (own.start, own.end)
    };
    /// The stack that was made here last, while the thread is on it.
    static MADE: Cell<Option<(usize, usize)>> = const { Cell::new(None) };
}

/// This thread's own stack. The C library calls `malloc` to find it, which a signal handler must not. Once a
/// thread has asked, neither this nor [`with_stack`] does so again.
pub fn thread_stack() -> Range<usize> {
    OWN.with(|&(start, end)| start..end)
}

/// Runs `work` here if this many bytes of stack are known to be left, and otherwise on a new stack. Nothing is
/// known of a coroutine's stack or a signal stack.
pub fn with_stack<T>(needed: usize, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<(usize, usize)>);
    impl Drop for Restore {
        fn drop(&mut self) {
            MADE.set(self.0);
        }
    }

    let made = Restore(MADE.get());
    let known = made.0.map_or_else(thread_stack, |(start, end)| start..end);
    if (known.start.saturating_add(needed)..known.end).contains(&here()) {
        return work();
    }
    stacker::grow(NEW_STACK, || {
        let top = here();
        MADE.set(Some((top + SLACK - NEW_STACK, top)));
        work()
    })
}

/// An address in the current frame.
#[inline(always)]
fn here() -> usize {
    std::ptr::from_ref(&std::hint::black_box(0u8)).addr()
}
