//! Owned ranges of address space.

use std::hash::{BuildHasher, RandomState};
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::{io, ptr};

use libc::{MAP_ANONYMOUS, MAP_NORESERVE, MAP_PRIVATE, PROT_NONE, PROT_READ, PROT_WRITE, c_int, c_void};

pub(super) const WRITABLE: c_int = PROT_READ | PROT_WRITE;

/// The size of the kernel's pages, which is up to 64 KiB.
pub fn page_size() -> usize {
    // SAFETY: it only reads what the kernel gave the process at its start.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}

fn pointer(address: usize) -> *mut c_void {
    ptr::with_exposed_provenance_mut(address)
}

fn check(has_succeeded: bool) -> io::Result<()> {
    if has_succeeded { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Pages that are unmapped on drop. It lends no reference to them.
pub(crate) struct Mapping(Range<usize>);

impl Mapping {
    /// Zeroed, private pages.
    pub fn new(size: usize) -> io::Result<Self> {
        Self::map(0, size, WRITABLE, MAP_PRIVATE)
    }

    /// Two views of the same zeroed pages, both writable.
    ///
    /// They are anonymous, since `perf` reads a process's map of generated code only for such addresses.
    pub(super) fn twins(size: usize) -> io::Result<[Self; 2]> {
        let first = Self::map(0, size, WRITABLE, libc::MAP_SHARED | MAP_NORESERVE)?;
        // SAFETY: remapping none of a shared mapping's bytes maps the same pages again, at a free address.
        let second = unsafe { libc::mremap(pointer(first.0.start), 0, size, libc::MREMAP_MAYMOVE) };
        match Self::adopt(second, size) {
            Ok(second) => Ok([first, second]),
            Err(error) if matches!(error.raw_os_error(), Some(libc::EINVAL | libc::EFAULT)) => {
                Self::attached_twice(size)
            }
            Err(error) => Err(error),
        }
    }

    /// The same for Valgrind and QEMU, which cannot remap so. Valgrind would not notice new code in a file's pages.
    fn attached_twice(size: usize) -> io::Result<[Self; 2]> {
        // SAFETY: the segment is new, and the system chooses its addresses. It goes with its last view.
        unsafe {
            let segment = libc::shmget(libc::IPC_PRIVATE, size, 0o700);
            check(segment >= 0)?;
            let [first, second] = [(); 2].map(|()| Self::adopt(libc::shmat(segment, ptr::null(), 0), size));
            libc::shmctl(segment, libc::IPC_RMID, ptr::null_mut());
            Ok([first?, second?])
        }
    }

    /// Takes exactly these addresses, unless any is in use.
    fn at(range: Range<usize>, access: c_int) -> io::Result<Self> {
        let flags = MAP_PRIVATE | MAP_NORESERVE | libc::MAP_FIXED_NOREPLACE;
        let mapping = Self::map(range.start, range.len(), access, flags)?;
        // Whoever does not know the flag takes the address for a hint.
        if mapping.0 == range { Ok(mapping) } else { Err(io::ErrorKind::AddrNotAvailable.into()) }
    }

    fn map(address: usize, size: usize, access: c_int, flags: c_int) -> io::Result<Self> {
        // SAFETY: no caller passes `MAP_FIXED`, so nothing is replaced.
        Self::adopt(unsafe { libc::mmap(pointer(address), size, access, flags | MAP_ANONYMOUS, -1, 0) }, size)
    }

    fn adopt(start: *mut c_void, size: usize) -> io::Result<Self> {
        check(start != libc::MAP_FAILED)?;
        Ok(Self(start.expose_provenance()..start.addr() + size))
    }

    pub fn range(&self) -> Range<usize> {
        self.0.clone()
    }

    /// Puts the pages in place of those at an address, in one step. They then belong to that address's owner.
    ///
    /// # Safety
    ///
    /// The caller owns the addresses, and whoever uses them can do with the new pages.
    pub(super) unsafe fn move_to(self, address: usize) -> io::Result<()> {
        let (size, flags) = (self.0.len(), libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED);
        // SAFETY: both ranges are the caller's.
        let moved = unsafe { libc::mremap(pointer(self.0.start), size, size, flags, pointer(address)) };
        check(moved != libc::MAP_FAILED)?;
        _ = ManuallyDrop::new(self);
        Ok(())
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the addresses are this value's own. Shared pages live on wherever else they are mapped.
        unsafe { libc::munmap(pointer(self.0.start), self.0.len()) };
    }
}

/// # Safety
///
/// The caller owns the pages.
pub(super) unsafe fn protect(pages: Range<usize>, access: c_int) -> io::Result<()> {
    // SAFETY: the caller vouches for it.
    check(unsafe { libc::mprotect(pointer(pages.start), pages.len(), access) } == 0)
}

/// # Safety
///
/// The caller owns the pages, and can do with the advice's effect on them.
pub(super) unsafe fn advise(pages: Range<usize>, advice: c_int) -> io::Result<()> {
    // SAFETY: the caller vouches for it.
    check(unsafe { libc::madvise(pointer(pages.start), pages.len(), advice) } == 0)
}

/// A long range of addresses, of which only the parts in use are mapped.
///
/// Reserving it all would count against `RLIMIT_AS` and `RLIMIT_MEMLOCK`. So it lies where the kernel puts nothing
/// until tens of terabytes are in use, and one page tells other windows that the place is taken.
pub(crate) struct Window {
    start: usize,
    parts: Vec<Mapping>,
    /// That page, or all of the window under a tool that keeps those addresses to itself. It is unmapped last.
    claim: Mapping,
}

impl Window {
    /// Above the kernel's legacy layout and mimalloc's hints, and below executables and sanitizers' heaps.
    const REMOTE: Range<usize> = 0x3000_0000_0000..0x5000_0000_0000;
    const SPACING: usize = 4 << 30;
    const TRIES: usize = 64;

    pub fn new(size: usize) -> io::Result<Self> {
        let (random, page) = (RandomState::new(), page_size());
        for attempt in 0..Self::TRIES {
            let number = random.hash_one(attempt) as usize;
            let place = Self::REMOTE.start + number % Self::REMOTE.len() / Self::SPACING * Self::SPACING;
            match Mapping::at(place..place + page, PROT_NONE) {
                Ok(claim) => {
                    let offset = number % (Self::SPACING - size - page) / page * page;
                    return Ok(Self { start: claim.0.end + offset, parts: Vec::new(), claim });
                }
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                Err(_) => break,
            }
        }
        let claim = Mapping::map(0, size, PROT_NONE, MAP_PRIVATE | MAP_NORESERVE)?;
        Ok(Self { start: claim.0.start, parts: Vec::new(), claim })
    }

    pub fn start(&self) -> usize {
        self.start
    }

    /// Maps zeroed, private pages at parts of the window that are not in use: at all of them, or at none.
    pub fn open<const N: usize>(&mut self, parts: [(Range<usize>, c_int); N]) -> io::Result<()> {
        let mut opened = Vec::new();
        for (part, access) in parts {
            if self.claim.0.start <= part.start && part.end <= self.claim.0.end {
                // SAFETY: they are within the reservation.
                unsafe { protect(part, access) }?;
            } else {
                opened.push(Mapping::at(part, access)?);
            }
        }
        self.parts.extend(opened);
        Ok(())
    }
}
