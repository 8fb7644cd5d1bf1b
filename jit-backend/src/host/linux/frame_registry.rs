//! Tells the system's unwinder of code that is in no library.
//!
//! `__register_frame` is the usual way. But from its first call on, GCC's unwinder takes one lock for every frame of
//! every exception in the process. A `fork` may copy that lock while it is held, and a signal handler may interrupt
//! its holder. That unwinder finds descriptions through an exported function, so we interpose on that one, and look in
//! a table that has no lock. Any other unwinder is told in the usual way.

use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;
use std::ptr;
use std::sync::LazyLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use super::mapping::{self, WRITABLE, page_size};

/// The addresses from which a description's pointers may count.
#[repr(C)]
struct Bases {
    text: usize,
    data: usize,
    function: usize,
}

unsafe extern "C" {
    fn __register_frame(section: *const u8);
    fn __deregister_frame(section: *const u8);
    fn _Unwind_Find_FDE(address: usize, bases: *mut Bases) -> usize;
    fn _Unwind_Backtrace(step: extern "C" fn(*mut c_void, usize) -> c_int, argument: usize) -> c_int;
}

/// A row is free while its description is 0, and matches nothing while its size is.
#[derive(Default)]
struct Row {
    description: AtomicUsize,
    start: AtomicUsize,
    size: AtomicUsize,
}

static ROWS: boxcar::Vec<Row> = boxcar::Vec::new();

/// An `.eh_frame` section that the unwinder knows for as long as this lives.
pub(super) struct Registration {
    section: Box<[u8]>,
    row: Option<&'static Row>,
}

impl Registration {
    /// # Safety
    ///
    /// The section has one common entry and then one description, which is right for all of `code`.
    pub unsafe fn new(section: Box<[u8]>, code: Range<usize>) -> Self {
        static IS_INTERPOSED: LazyLock<bool> = LazyLock::new(interpose);
        if !*IS_INTERPOSED {
            // SAFETY: the section is well formed, and stays where it is until `drop` deregisters it.
            unsafe { __register_frame(section.as_ptr()) };
            return Self { section, row: None };
        }
        let (length, rest) = section.split_first_chunk().expect("an entry starts with its length");
        let description = rest[u32::from_le_bytes(*length) as usize..].as_ptr().expose_provenance();
        let take = |row: &&Row| row.description.compare_exchange(0, description, SeqCst, SeqCst).is_ok();
        let row = ROWS.iter().map(|(_, row)| row).find(take);
        let row = row
            .unwrap_or_else(|| &ROWS[ROWS.push(Row { description: description.into(), ..Row::default() })]);
        row.start.store(code.start, SeqCst);
        row.size.store(code.len(), SeqCst);
        Self { section, row: Some(row) }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        match self.row {
            Some(row) => {
                row.size.store(0, SeqCst);
                row.description.store(0, SeqCst);
            }
            // SAFETY: `new` registered it.
            None => unsafe { __deregister_frame(self.section.as_ptr()) },
        }
    }
}

/// Stands in for `_Unwind_Find_FDE`.
extern "C" fn find_description(address: usize, bases: *mut Bases) -> usize {
    for (_, row) in &ROWS {
        // A row may change hands meanwhile, but not one whose code has a frame on this thread's stack.
        let start = row.start.load(SeqCst);
        if address.wrapping_sub(start) < row.size.load(SeqCst) && row.start.load(SeqCst) == start {
            // SAFETY: the unwinder has room for the answer.
            unsafe { bases.write(Bases { text: 0, data: 0, function: start }) };
            return row.description.load(SeqCst);
        }
    }
    // SAFETY: the unwinder asked for this very call.
    unsafe { _Unwind_Find_FDE(address, bases) }
}

/// Points libgcc_s's own import of `_Unwind_Find_FDE` at ours. Returns whether it has such an import.
fn interpose() -> bool {
    extern "C" fn stop(_context: *mut c_void, _: usize) -> c_int {
        1
    }
    unsafe extern "C" fn visit(library: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        // SAFETY: the dynamic loader describes a library, which stays loaded meanwhile.
        unsafe {
            let name = CStr::from_ptr((*library).dlpi_name).to_bytes();
            c_int::from(name.ends_with(b"/libgcc_s.so.1") && redirect_import(&*library))
        }
    }
    // SAFETY: the backtrace ends at its first frame, and only has the import bound.
    unsafe {
        _Unwind_Backtrace(stop, 0);
        libc::dl_iterate_phdr(Some(visit), ptr::null_mut()) != 0
    }
}

/// # Safety
///
/// The library is loaded, and only calls the address that it holds of `_Unwind_Find_FDE`.
unsafe fn redirect_import(library: &libc::dl_phdr_info) -> bool {
    // SAFETY: the loader keeps the headers with the library.
    let headers = unsafe { std::slice::from_raw_parts(library.dlpi_phdr, library.dlpi_phnum.into()) };
    let segment = |kind: u32, flags: u32| {
        let header =
            headers.iter().find(|header| header.p_type == kind && header.p_flags & flags == flags)?;
        let start = (library.dlpi_addr + header.p_vaddr) as usize;
        Some(start..start + header.p_filesz as usize)
    };
    let Some(data) = segment(libc::PT_LOAD, libc::PF_W) else { return false };
    let addresses = (data.start.next_multiple_of(8)..data.end / 8 * 8).step_by(8);
    // SAFETY: the segment is mapped.
    let mut words =
        addresses.map(|address| unsafe { &*ptr::with_exposed_provenance::<AtomicUsize>(address) });
    let Some(import) = words.find(|word| word.load(SeqCst) == _Unwind_Find_FDE as *const () as usize) else {
        return false;
    };
    let page = import.as_ptr().addr() / page_size() * page_size();
    let is_read_only = segment(libc::PT_GNU_RELRO, 0).is_some_and(|frozen| page + page_size() <= frozen.end);
    // SAFETY: the page stays readable throughout.
    let allow =
        |access| !is_read_only || unsafe { mapping::protect(page..page + page_size(), access) }.is_ok();
    if !allow(WRITABLE) {
        return false;
    }
    import.store(find_description as *const () as usize, SeqCst);
    allow(libc::PROT_READ);
    true
}
