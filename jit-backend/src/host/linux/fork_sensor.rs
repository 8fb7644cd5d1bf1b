//! Tells whether a fork has left shared pages in two processes, also one that ran no handlers, as `_Fork` and
//! `clone` do not.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};
use std::{io, mem, ptr};

use super::mapping::{self, Mapping, page_size};

/// This process's right to some shared pages.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Access {
    /// They are the parent's, which goes on writing to what was free.
    Read,
    /// A child may be using whatever was in use when it was forked.
    Append,
    /// They are this process's alone.
    Overwrite,
}

/// Three private pages. The kernel zeroes the first in a child, which so finds [`Access::Read`] there. In the parent it
/// write-protects the others, so that the next store to each is a page fault.
pub(super) struct ForkSensor(Mapping);

impl ForkSensor {
    pub fn new() -> io::Result<Self> {
        let sensor = Self(Mapping::new(3 * page_size())?);
        let start = sensor.0.range().start;
        // SAFETY: the page is the sensor's own. Without the advice, only forks that run handlers are noticed.
        _ = unsafe { mapping::advise(start..start + page_size(), libc::MADV_WIPEONFORK) };
        sensor.rearm();
        sensor.set(Access::Overwrite);
        Ok(sensor)
    }

    fn byte(&self, page: usize) -> &AtomicU8 {
        // SAFETY: the page lives as long as the sensor, and holds only this byte.
        unsafe { &*ptr::with_exposed_provenance(self.0.range().start + page * (self.0.range().len() / 3)) }
    }

    /// The access as far as it is known. Only [`look_for_children`](Self::look_for_children) lowers it in a parent.
    pub fn access(&self) -> Access {
        [Access::Read, Access::Append, Access::Overwrite][usize::from(self.byte(0).load(SeqCst))]
    }

    pub fn set(&self, access: Access) {
        self.byte(0).store(access as u8, SeqCst);
    }

    pub fn lower_to(&self, access: Access) {
        self.byte(0).fetch_min(access as u8, SeqCst);
    }

    /// Only one thread may look at a time. A page fault for another reason costs just a needless copy.
    pub fn look_for_children(&self) {
        /// Just entering and leaving the kernel's fault handler takes longer.
        const TOO_QUICK_FOR_A_FAULT: Duration = Duration::from_nanos(120);
        // Counting faults takes system calls, which the clock mostly spares. One that stands still tells nothing.
        let start = Instant::now();
        self.byte(1).store(1, SeqCst);
        if (Duration::from_nanos(1)..TOO_QUICK_FOR_A_FAULT).contains(&start.elapsed()) {
            return;
        }
        let before = page_faults();
        self.rearm();
        if page_faults() != before {
            self.lower_to(Access::Append);
        }
    }

    /// Forgets the forks so far.
    pub fn rearm(&self) {
        self.byte(1).store(1, SeqCst);
        self.byte(2).store(1, SeqCst);
    }
}

/// How many this thread has taken.
fn page_faults() -> i64 {
    // SAFETY: the structure is plain data.
    unsafe {
        let mut usage: libc::rusage = mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        usage.ru_minflt + usage.ru_majflt
    }
}
