//! Tells whether a fork has left shared pages in two processes, also one that ran no handlers, as `_Fork` and
//! `clone` do not.

use std::sync::Mutex;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};
use std::{io, mem, ptr};

use super::mapping::{self, Mapping, page_size};
use crate::PerCore;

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

/// Private pages. The kernel zeroes the first in a child, which so finds [`Access::Read`] there. In the parent it
/// write-protects the others, so that the next store to each is a page fault.
pub(super) struct ForkSensor {
    pages: Mapping,
    page_size: usize,
}

/// The page that holds the access, and the one whose faults are counted. Those of the lookouts follow.
const ACCESS: usize = 0;
const COUNTED: usize = 1;

/// The right to one page of a sensor. Each core has one, so that it need not wait for the others or their caches.
pub(super) struct Lookout(usize);

impl ForkSensor {
    pub fn new() -> io::Result<(Self, PerCore<Mutex<Lookout>>)> {
        let mut last = COUNTED;
        let lookouts = PerCore::new(|| {
            last += 1;
            Mutex::new(Lookout(last))
        });
        let sensor = Self { pages: Mapping::new((last + 1) * page_size())?, page_size: page_size() };
        let start = sensor.pages.range().start;
        // SAFETY: the pages are the sensor's own.
        unsafe {
            // Without this, only forks that run handlers are noticed.
            _ = mapping::advise(start..start + page_size(), libc::MADV_WIPEONFORK);
            // One page's fault must not bring in the others. A kernel that refuses this has no huge pages.
            _ = mapping::advise(sensor.pages.range(), libc::MADV_NOHUGEPAGE);
        }
        sensor.rearm();
        sensor.set(Access::Overwrite);
        Ok((sensor, lookouts))
    }

    fn byte(&self, page: usize) -> &AtomicU8 {
        // SAFETY: the page lives as long as the sensor, and holds only this byte.
        unsafe { &*ptr::with_exposed_provenance(self.pages.range().start + page * self.page_size) }
    }

    /// The access as far as it is known. Only [`look_for_children`](Self::look_for_children) lowers it in a parent.
    pub fn access(&self) -> Access {
        [Access::Read, Access::Append, Access::Overwrite][usize::from(self.byte(ACCESS).load(SeqCst))]
    }

    pub fn set(&self, access: Access) {
        self.byte(ACCESS).store(access as u8, SeqCst);
    }

    pub fn lower_to(&self, access: Access) {
        self.byte(ACCESS).fetch_min(access as u8, SeqCst);
    }

    /// May there have been a fork since this lookout was last asked? Then the caller must
    /// [look for children](Self::look_for_children) before it lets go of that.
    pub fn suspects_fork(&self, lookout: &mut Lookout) -> bool {
        /// Just entering and leaving the kernel's fault handler takes longer.
        const TOO_QUICK_FOR_A_FAULT: Duration = Duration::from_nanos(120);
        // Counting faults takes system calls, which the clock mostly spares. One that stands still tells nothing.
        let start = Instant::now();
        self.byte(lookout.0).store(1, SeqCst);
        !(Duration::from_nanos(1)..TOO_QUICK_FOR_A_FAULT).contains(&start.elapsed())
    }

    /// Only one thread may look at a time. A page fault for another reason costs just a needless copy.
    pub fn look_for_children(&self) {
        let before = page_faults();
        self.rearm();
        if page_faults() != before {
            self.lower_to(Access::Append);
        }
    }

    /// Forgets the forks so far.
    pub fn rearm(&self) {
        self.byte(COUNTED).store(1, SeqCst);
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

#[test]
fn every_lookout_suspects_a_fork_whichever_has_noticed_it() {
    let (sensor, lookouts) = ForkSensor::new().unwrap();
    let suspicions = || lookouts.iter().filter(|it| sensor.suspects_fork(&mut it.lock().unwrap())).count();
    suspicions();
    // SAFETY: the child only exits.
    unsafe {
        match libc::fork() {
            0 => libc::_exit(0),
            child => assert_eq!(libc::waitpid(child, ptr::null_mut(), 0), child),
        }
    }
    assert_eq!(suspicions(), lookouts.iter().count());
    sensor.look_for_children();
    assert!(sensor.access() == Access::Append);
}
