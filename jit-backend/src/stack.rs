//! Room on the stack for compiling, whatever stack a call arrives on.

use std::cell::Cell;

use crate::host;

const NEW_STACK: usize = 8 << 20;
/// More than the frames between the top of a new stack and its first look at itself.
const SLACK: usize = 64 << 10;

thread_local! {
    /// The stack whose bounds are known: the thread's own, or else the latest that was made here.
    static KNOWN: Cell<Option<(usize, usize)>> = const { Cell::new(None) };
}

/// Runs `work` here if this many bytes of stack are known to be left, and otherwise on a new stack. Nothing is
/// known of a coroutine's stack or a signal stack.
pub fn with_stack<T>(needed: usize, work: impl FnOnce() -> T) -> T {
    struct Restore((usize, usize));
    impl Drop for Restore {
        fn drop(&mut self) {
            KNOWN.set(Some(self.0));
        }
    }

    let known = Restore(KNOWN.get().unwrap_or_else(|| {
        let own = host::thread_stack();
        (own.start, own.end)
    }));
    let (start, end) = known.0;
    if (start.saturating_add(needed)..end).contains(&here()) {
        KNOWN.set(Some(known.0));
        return work();
    }
    stacker::grow(NEW_STACK, || {
        let top = here();
        KNOWN.set(Some((top + SLACK - NEW_STACK, top)));
        work()
    })
}

/// An address in the current frame.
#[inline(always)]
fn here() -> usize {
    std::ptr::from_ref(&std::hint::black_box(0u8)).addr()
}
