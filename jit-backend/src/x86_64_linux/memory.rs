//! The heap's address space. Its code is one memory file mapped twice, executable and writable.
//!
//! ```text
//! | code, executable | data | unwind tables | code, writable |
//! |<----- under 2 GB ------>|
//! ```

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd};
use std::ptr;

use memmap2::{MmapOptions, MmapRaw, UncheckedAdvice};

const CODE_BYTES: usize = 512 << 20;
const DATA_BYTES: usize = 1535 << 20;
const TABLE_BYTES: usize = 65 << 20;
const PAGE: usize = 4096;

pub(crate) struct Reservation(MmapRaw);

impl Reservation {
    pub fn new() -> io::Result<Self> {
        let size = 2 * CODE_BYTES + DATA_BYTES + TABLE_BYTES;
        let memory = Self(MmapOptions::new().len(size).no_reserve_swap().map_anon()?.into());
        memory.map_code(&code_file()?)?;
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

    /// A new file with the code below `top`.
    pub fn copy_code(&self, top: usize) -> io::Result<File> {
        let mut copy = code_file()?;
        // SAFETY: the range is mapped, and only the kernel reads it.
        copy.write_all(unsafe { &*self.writable(self.code().start..top) })?;
        Ok(copy)
    }

    /// Maps a file from `code_file` or `copy_code` at both of the code's addresses.
    pub fn map_code(&self, file: &File) -> io::Result<()> {
        for (address, access) in [(self.code().start, libc::PROT_EXEC), (self.tables().end, libc::PROT_WRITE)]
        {
            let (address, flags) =
                (ptr::with_exposed_provenance_mut(address), libc::MAP_SHARED | libc::MAP_FIXED);
            // SAFETY: the range is part of the reservation, and the file has the same code as was there.
            let mapped = unsafe {
                libc::mmap(address, CODE_BYTES, libc::PROT_READ | access, flags, file.as_raw_fd(), 0)
            };
            if mapped == libc::MAP_FAILED {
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

fn code_file() -> io::Result<File> {
    // SAFETY: the name is a C string, and a new descriptor has no other owner.
    let file = unsafe {
        match libc::memfd_create(c"jit-host".as_ptr(), libc::MFD_CLOEXEC) {
            ..0 => return Err(io::Error::last_os_error()),
            descriptor => File::from_raw_fd(descriptor),
        }
    };
    file.set_len(CODE_BYTES as u64)?;
    Ok(file)
}

/// Makes every core of this process forget the instructions that it has fetched. False if it cannot.
pub(crate) fn serialize_cores() -> bool {
    // SAFETY: `membarrier` touches no memory.
    let run = |command: libc::c_int| unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 };
    let serialize = || run(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE);
    serialize() || run(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE) && serialize()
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
