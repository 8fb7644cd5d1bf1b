//! The heap's memory. Its code is shared memory mapped twice, executable and writable.
//!
//! ```text
//! | code, executable | data | unwind tables | code, writable |
//! |<----- under 2 GB ------>|
//! ```
//!
//! Each part is mapped from its start, as far as it has been used. A fork leaves the code's pages in both processes,
//! so they are copied on write: by the child before it writes anything, and by the parent before it overwrites.
//!
//! A debugger cannot write to shared pages that are read-only, so for it the code is [private](Sharing::Private).

use std::io;
use std::ops::Range;
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

use libc::{PROT_EXEC, PROT_NONE, PROT_READ};

use super::fork_sensor::{Access, ForkSensor, Lookout};
use super::mapping::{self, Mapping, WRITABLE, Window, page_size};
use super::unwind::SavedRegisters;
use crate::PerCore;
use crate::host::{self, CODE_BYTES, CODE_GRANULE, lock};

const DATA_BYTES: usize = 1535 << 20;
/// The unwind table has an entry for each granule.
const CODE_BYTES_PER_TABLE_BYTE: usize = CODE_GRANULE / size_of::<SavedRegisters>();
const TABLE_BYTES: usize = CODE_BYTES / CODE_BYTES_PER_TABLE_BYTE;
/// What is mapped of code or data doubles from the first of these, and then grows by the second.
const LEAST_STEP: usize = 256 << 10;
const MOST_STEP: usize = 4 << 20;

/// How code is mapped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sharing {
    /// Twice, so that no address is both writable and executable.
    Twins,
    /// Once, with every access. The kernel copies it after a fork, so a child's breakpoints are its own too.
    Private,
}

pub(crate) struct HeapMemory {
    start: usize,
    sharing: Sharing,
    /// Where what is mapped ends. They change under the window's lock.
    code_end: AtomicUsize,
    data_end: AtomicUsize,
    /// Whoever writes code holds one, and whoever copies it all. They come before the window's lock.
    writers: PerCore<Mutex<Lookout>>,
    window: Mutex<Window>,
    sensor: ForkSensor,
}

impl HeapMemory {
    pub fn new(sharing: Sharing) -> io::Result<Self> {
        let window = Window::new(2 * CODE_BYTES + DATA_BYTES + TABLE_BYTES)?;
        let (start, (sensor, writers)) = (window.start(), ForkSensor::new()?);
        Ok(Self {
            start,
            sharing,
            code_end: start.into(),
            data_end: (start + CODE_BYTES).into(),
            writers,
            window: window.into(),
            sensor,
        })
    }

    pub fn code(&self) -> Range<usize> {
        self.start..self.start + CODE_BYTES
    }

    pub fn data(&self) -> Range<usize> {
        self.code().end..self.code().end + DATA_BYTES
    }

    /// The part of the unwinder's table that is about some code.
    pub(super) fn table_for(&self, code: &Range<usize>) -> Range<usize> {
        let place = |address: usize| self.data().end + (address - self.start) / CODE_BYTES_PER_TABLE_BYTE;
        place(code.start)..place(code.end)
    }

    /// The alias through which some code is written.
    fn alias_of(&self, code: &Range<usize>) -> Range<usize> {
        let distance = if self.sharing == Sharing::Twins { CODE_BYTES + DATA_BYTES + TABLE_BYTES } else { 0 };
        code.start + distance..code.end + distance
    }

    /// Makes sure that the data below an address is mapped.
    pub fn map_data(&self, end: usize) -> io::Result<()> {
        self.grow(self.data(), &self.data_end, end, |window, more| window.open([(more, WRITABLE)]))
    }

    /// Makes sure that the code below an address is mapped, with its alias and its part of the table.
    pub fn map_code(&self, end: usize) -> io::Result<()> {
        self.grow(self.code(), &self.code_end, end, |window, more| {
            if self.sharing == Sharing::Private {
                return window.open([(self.table_for(&more), WRITABLE), (more, WRITABLE | PROT_EXEC)]);
            }
            let ([executable, writable], alias) = (Mapping::twins(more.len())?, self.alias_of(&more));
            window.open([
                (more.clone(), PROT_NONE),
                (alias.clone(), PROT_NONE),
                (self.table_for(&more), WRITABLE),
            ])?;
            // SAFETY: the window has just taken these addresses. Profilers hear only of a change of access, so
            // that comes once the pages are in place.
            unsafe {
                writable.move_to(alias.start)?;
                mapping::protect(executable.range(), PROT_READ)?;
                executable.move_to(more.start)?;
                mapping::protect(more, PROT_READ | PROT_EXEC)
            }
        })
    }

    fn grow(
        &self,
        part: Range<usize>,
        mapped_end: &AtomicUsize,
        end: usize,
        map: impl FnOnce(&mut Window, Range<usize>) -> io::Result<()>,
    ) -> io::Result<()> {
        if end <= mapped_end.load(Acquire) {
            return Ok(());
        }
        let (mut window, old_end) = (lock(&self.window), mapped_end.load(Acquire));
        if end > old_end {
            let step = (old_end - part.start).clamp(LEAST_STEP, MOST_STEP);
            let new_end = part.end.min(old_end + (end - old_end).next_multiple_of(step));
            map(&mut window, old_end..new_end)?;
            mapped_end.store(new_end, Release);
        }
        Ok(())
    }

    /// Lends the bytes of some code, which was free ([`Access::Append`]) or has been in use ([`Access::Overwrite`]).
    ///
    /// # Safety
    ///
    /// The range is mapped, and nothing else in this process reads, writes or runs it.
    pub unsafe fn write_code<T>(
        &self,
        code: Range<usize>,
        needed: Access,
        write: impl FnOnce(&mut [u8]) -> T,
    ) -> io::Result<T> {
        let mut _writing = lock(self.writers.here());
        if needed == Access::Overwrite && self.sensor.suspects_fork(&mut _writing) {
            let _turn = lock(&self.window);
            self.sensor.look_for_children();
        }
        while self.sharing == Sharing::Twins && self.sensor.access() < needed {
            drop(_writing);
            self.unshare_code()?;
            _writing = lock(self.writers.here());
        }
        let alias = self.alias_of(&code);
        // SAFETY: the caller vouches for the range, and the lock keeps its pages in place.
        let outcome = write(unsafe {
            std::slice::from_raw_parts_mut(ptr::with_exposed_provenance_mut(alias.start), alias.len())
        });
        host::clean_caches(code.clone());
        // Loading the code's address does not make a core drop what it has fetched from there by speculation. So all must
        // have done that before anyone can learn the address.
        if host::FETCHES_AHEAD && needed == Access::Append && !synchronize_cores() {
            return Err(io::Error::other("`membarrier` cannot make the other cores see it"));
        }
        Ok(outcome)
    }

    /// Moves the code to pages that no other process has, while threads go on running it.
    #[cold]
    fn unshare_code(&self) -> io::Result<()> {
        let _locks = self.lock();
        if self.sensor.access() == Access::Overwrite {
            return Ok(());
        }
        self.sensor.rearm();
        let code = self.start..self.code_end.load(Acquire);
        let ([executable, writable], alias) = (Mapping::twins(code.len())?, self.alias_of(&code));
        // SAFETY: the copy has the same code. A parent may be adding more, which is of no use to this process.
        unsafe {
            let copy = ptr::with_exposed_provenance_mut(writable.range().start);
            libc::memcpy(copy, ptr::with_exposed_provenance(alias.start), code.len());
            mapping::protect(executable.range(), PROT_READ | PROT_EXEC)?;
            // Should only one of the moves succeed, the next writer starts again from the alias.
            self.sensor.set(Access::Read);
            writable.move_to(alias.start)?;
            executable.move_to(code.start)?;
        }
        self.sensor.set(Access::Overwrite);
        Ok(())
    }

    /// Keeps all threads from mapping or writing code.
    pub fn lock(&self) -> impl Sized + '_ {
        (self.writers.iter().map(lock).collect::<Vec<_>>(), lock(&self.window))
    }

    /// Notes what a fork leaves of this process's right to the code's pages.
    pub fn restrict(&self, access: Access) {
        self.sensor.lower_to(access);
    }

    /// Makes every core of this process forget the instructions that it has fetched from some code. False if it cannot.
    pub fn flush_instructions(&self, code: Range<usize>) -> bool {
        let pages = code.start / page_size() * page_size()..code.end.next_multiple_of(page_size());
        synchronize_cores()
            // SAFETY: shared pages keep their content. No core can fetch from them again without a page fault.
            || self.sharing == Sharing::Twins && self.code().contains(&code.start) && unsafe { mapping::advise(pages, libc::MADV_DONTNEED) }.is_ok()
    }

    /// Zeroes some data. Large ranges go back to the system.
    ///
    /// # Safety
    ///
    /// The range is mapped, and the caller owns it.
    pub unsafe fn zero(&self, data: Range<usize>) {
        /// Less is quicker to fill.
        const LEAST_BYTES_DROPPED: usize = 64 << 10;
        let page = || (data.len() >= LEAST_BYTES_DROPPED).then(page_size);
        let pages = page().map_or(0..0, |page| data.start.next_multiple_of(page)..data.end / page * page);
        // SAFETY: the caller owns these bytes, and dropped pages of a private mapping read as zero.
        unsafe {
            let fill = |range: Range<usize>| {
                ptr::with_exposed_provenance_mut::<u8>(range.start).write_bytes(0, range.len())
            };
            if !pages.is_empty() && mapping::advise(pages.clone(), libc::MADV_DONTNEED).is_ok() {
                fill(data.start..pages.start);
                fill(pages.end..data.end);
            } else {
                fill(data);
            }
        }
    }
}

/// Makes every core that runs a thread of this process drop the instructions that it has fetched. False if it cannot.
fn synchronize_cores() -> bool {
    // SAFETY: `membarrier` touches no memory.
    let run = |command: libc::c_int| unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 };
    let serialize = || run(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE);
    serialize() || run(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE) && serialize()
}
