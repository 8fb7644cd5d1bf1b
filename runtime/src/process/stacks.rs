//! The stacks of coroutines.

use std::ops::Range;
use std::sync::Arc;

use jit_host_backend::page_size;

use super::error::{Error, Result};
use super::stopping;
use super::threads::{self, Thread};
use crate::sys::os;

/// The runtime's own slow paths need this much.
const SMALLEST: usize = 16 << 10;

/// A stack that JIT code runs on: a coroutine's, or a thread's own.
///
/// Collectors and the census see the frames on a registered stack, running or suspended, and an overflow of it is a
/// fault. The embedder does the switching, by any means and on any thread, and says so with [`Self::enter`]. Dropping what
/// [`Self::register`] gave ends the registration, and abandons the calls on it.
pub struct Stack {
    record: Arc<Thread>,
    is_owner: bool,
    guard_page: Option<usize>,
}

impl Stack {
    /// Registers memory as a coroutine's stack, and makes its lowest whole page inaccessible, in order to catch overflows.
    ///
    /// # Safety
    ///
    /// The memory must stay mapped and serve nothing else until this is dropped, and no thread may be on it then.
    pub unsafe fn register(start: *mut u8, bytes: usize) -> Result<Self> {
        let page = start.addr().next_multiple_of(page_size());
        let usable = checked(page + page_size(), start, bytes)?;
        // SAFETY: the page is within the caller's memory.
        unsafe { os::set_guard(page, true) }
            .map_err(|cause| Error::BadStack(format!("its guard page cannot be protected: {cause}")))?;
        Ok(Self { record: Thread::enlist(usable, true), is_owner: true, guard_page: Some(page) })
    }

    /// The same, but protects nothing. An overflow is caught if an inaccessible page lies right below.
    ///
    /// # Safety
    ///
    /// As for [`Self::register`].
    pub unsafe fn register_without_guard(start: *mut u8, bytes: usize) -> Result<Self> {
        let usable = checked(start.addr(), start, bytes)?;
        Ok(Self { record: Thread::enlist(usable, true), is_owner: true, guard_page: None })
    }

    /// The stack that this thread has entered last, or else its own: the one to come back to.
    pub fn current() -> Self {
        Self { record: threads::current(), is_owner: false, guard_page: None }
    }

    /// The addresses that frames may have.
    pub fn range(&self) -> Range<usize> {
        self.record.participant.stack.get()
    }

    /// Says that this thread is about to switch to this stack. A coroutine that ends says so too, of the stack that goes on.
    ///
    /// The stack that it leaves counts as [blocking](crate::gc::blocking) until it is entered again.
    ///
    /// # Safety
    ///
    /// The switch must follow before the calling host function returns or calls JIT code. The stack must still be
    /// registered, or be this thread's own, and no other thread may be on it.
    pub unsafe fn enter(&self) {
        let left = threads::current();
        if !Arc::ptr_eq(&left, &self.record) {
            stopping::suspend(&left);
            threads::take_on(&self.record);
            stopping::resume(&self.record);
        }
    }
}

/// The aligned part of some memory from `lowest` on, if that is enough.
fn checked(lowest: usize, start: *mut u8, bytes: usize) -> Result<Range<usize>> {
    let end = if start.is_null() { None } else { start.expose_provenance().checked_add(bytes) };
    let usable = end.map(|end| lowest.next_multiple_of(16)..end & !15);
    usable.filter(|usable| usable.len() >= SMALLEST).ok_or_else(|| {
        Error::BadStack(format!("{bytes} bytes at {start:?} do not leave {SMALLEST} for frames"))
    })
}

impl Drop for Stack {
    fn drop(&mut self) {
        if self.is_owner {
            // A collector on another thread may be using its frames.
            stopping::holding(|| self.record.delist());
        }
        if let Some(page) = self.guard_page {
            // SAFETY: this only opens the page again.
            _ = unsafe { os::set_guard(page, false) };
        }
    }
}

impl std::fmt::Debug for Stack {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "Stack({:#x?})", self.range())
    }
}
