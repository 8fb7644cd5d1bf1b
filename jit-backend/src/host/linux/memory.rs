//! The heap's address space. Its code is one piece of shared memory mapped twice, executable and writable.
//!
//! ```text
//! | code, executable | data | unwind tables | code, writable |
//! |<----- under 2 GB ------>|
//! ```
//!
//! The memory is anonymous, since `perf` reads a process's map of generated code only for such addresses.

use std::io;
use std::ops::Range;
use std::ptr;

use memmap2::{MmapOptions, MmapRaw, UncheckedAdvice};

const CODE_BYTES: usize = 512 << 20;
const DATA_BYTES: usize = 1535 << 20;
const TABLE_BYTES: usize = CODE_BYTES / crate::host::CODE_GRANULE * size_of::<u32>();
const PAGE: usize = 4096;

pub(crate) struct Reservation(MmapRaw);

impl Reservation {
    pub fn new() -> io::Result<Self> {
        let size = 2 * CODE_BYTES + DATA_BYTES + TABLE_BYTES;
        let memory = Self(MmapOptions::new().len(size).no_reserve_swap().map_anon()?.into());
        memory.map_code(CodePages::new()?)?;
        Ok(memory)
    }

    pub fn code(&self) -> Range<usize> {
        following(self.0.as_mut_ptr().expose_provenance(), CODE_BYTES)
    }

    pub fn data(&self) -> Range<usize> {
        following(self.code().end, DATA_BYTES)
    }

    /// Zeroed, private memory for the unwinder.
    pub(super) fn tables(&self) -> Range<usize> {
        following(self.data().end, TABLE_BYTES)
    }

    /// The alias through which some code is written.
    pub fn writable(&self, code: Range<usize>) -> *mut [u8] {
        let start = self.tables().end + (code.start - self.code().start);
        ptr::slice_from_raw_parts_mut(ptr::with_exposed_provenance_mut(start), code.len())
    }

    /// New pages with the code below `top`.
    pub fn copy_code(&self, top: usize) -> io::Result<CodePages> {
        let (copy, code) = (CodePages::new()?, self.writable(self.code().start..top));
        // SAFETY: both ranges are mapped. Code that is being written meanwhile is of no use to a forked child.
        unsafe { libc::memcpy(copy.0, code.cast(), code.len()) };
        Ok(copy)
    }

    /// Maps the pages at both of the code's addresses.
    pub fn map_code(&self, pages: CodePages) -> io::Result<()> {
        for (address, access) in [(self.code().start, libc::PROT_EXEC), (self.tables().end, libc::PROT_WRITE)]
        {
            let (address, flags) =
                (ptr::with_exposed_provenance_mut::<u8>(address), libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED);
            // SAFETY: the range is part of the reservation, and the pages have the same code as was there.
            // Remapping none of a shared mapping's bytes maps the same pages again. Profilers hear only of
            // the change of access that follows.
            let has_failed = unsafe {
                libc::mremap(pages.0, 0, CODE_BYTES, flags, address) == libc::MAP_FAILED
                    || libc::mprotect(address.cast(), CODE_BYTES, libc::PROT_READ | access) != 0
            };
            if has_failed {
                return Err(io::Error::last_os_error());
            }
        }
        Ok(())
    }

    /// Zeroes some data. Large ranges go back to the system.
    ///
    /// # Safety
    ///
    /// The caller owns the range.
    pub unsafe fn zero(&self, data: Range<usize>) {
        let pages = data.start.next_multiple_of(PAGE)..data.end / PAGE * PAGE;
        // SAFETY: the caller owns these bytes, and dropped pages of a private mapping read as zero.
        unsafe {
            let fill = |range: Range<usize>| {
                ptr::with_exposed_provenance_mut::<u8>(range.start).write_bytes(0, range.len())
            };
            let offset = pages.start - self.code().start;
            if pages.len() >= 16 * PAGE
                && self.0.unchecked_advise_range(UncheckedAdvice::DontNeed, offset, pages.len()).is_ok()
            {
                fill(data.start..pages.start);
                fill(pages.end..data.end);
            } else {
                fill(data);
            }
        }
    }
}

fn following(start: usize, size: usize) -> Range<usize> {
    start..start + size
}

/// Shared memory for a heap's code, at an address of its own.
pub(crate) struct CodePages(*mut libc::c_void);

impl CodePages {
    fn new() -> io::Result<Self> {
        let (access, flags) = (
            libc::PROT_READ | libc::PROT_WRITE,
            libc::MAP_SHARED | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE,
        );
        // SAFETY: the system chooses the address.
        match unsafe { libc::mmap(ptr::null_mut(), CODE_BYTES, access, flags, -1, 0) } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            address => Ok(Self(address)),
        }
    }
}

impl Drop for CodePages {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's own. The pages live on wherever else they are mapped.
        unsafe { libc::munmap(self.0, CODE_BYTES) };
    }
}

/// Makes every core of this process forget the instructions that it has fetched. False if it cannot.
pub(crate) fn serialize_cores() -> bool {
    // SAFETY: `membarrier` touches no memory.
    let run = |command: libc::c_int| unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 };
    let serialize = || run(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE);
    serialize() || run(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE) && serialize()
}

/// The number of the core that this thread is on, or was on a moment ago.
pub(crate) fn current_core() -> usize {
    // SAFETY: it only reads what the kernel has noted for this thread.
    unsafe { libc::sched_getcpu() as usize }
}

/// The addresses of the calling thread's own stack. Empty if they are unknown.
pub(crate) fn thread_stack() -> Range<usize> {
    let (mut attributes, mut start, mut size) = (std::mem::MaybeUninit::uninit(), ptr::null_mut(), 0);
    // SAFETY: the attributes are used only once they are initialized.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstack(attributes.as_ptr(), &mut start, &mut size);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    following(start.addr(), size)
}
