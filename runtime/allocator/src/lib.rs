//! Makes mimalloc the global allocator of whatever links this crate: `use jit_host_allocator as _;`.
//!
//! The compilers allocate much, and must not share a heap with the program: its signal handlers may need a first
//! call compiled while it is inside `malloc`.

use std::alloc::{GlobalAlloc, Layout};
use std::ffi::{c_int, c_long};

use mimalloc::MiMalloc;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

/// mimalloc's entry points that take an alignment cost twice as much as the plain ones, and few allocations need them.
struct Allocator;

/// Every block has this alignment.
const WORD: usize = align_of::<usize>();

// SAFETY: all blocks are mimalloc's, and each is aligned as its layout asks.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are those that `MiMalloc` needs.
        if layout.align() <= WORD { mi_malloc(layout.size()) } else { unsafe { MiMalloc.alloc(layout) } }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        if layout.align() <= WORD {
            mi_zalloc(layout.size())
        } else {
            // SAFETY: likewise.
            unsafe { MiMalloc.alloc_zeroed(layout) }
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: likewise.
        unsafe {
            if layout.align() <= WORD {
                mi_realloc(block, size)
            } else {
                MiMalloc.realloc(block, layout, size)
            }
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: likewise.
        unsafe { MiMalloc.dealloc(block, layout) }
    }
}

unsafe extern "C" {
    safe fn mi_malloc(size: usize) -> *mut u8;
    safe fn mi_zalloc(size: usize) -> *mut u8;
    unsafe fn mi_realloc(block: *mut u8, size: usize) -> *mut u8;
    safe fn mi_option_set_default(option: c_int, value: c_long);
}

/// Rust allocates before `main`, so this runs as a constructor.
#[used]
#[unsafe(link_section = ".init_array")]
static CONFIGURE: extern "C" fn() = configure;

/// By default mimalloc reserves a gigabyte at a time, all of which `mlockall` locks and a core file holds.
extern "C" fn configure() {
    /// `mi_option_arena_reserve`, in KiB.
    const ARENA_RESERVE: c_int = 23;
    const ONE_SEGMENT: c_long = 32 << 10;
    mi_option_set_default(ARENA_RESERVE, ONE_SEGMENT);
    /// `mi_option_eager_commit_delay`. A segment that is committed late gets no huge pages, which short runs feel.
    const EAGER_COMMIT_DELAY: c_int = 14;
    mi_option_set_default(EAGER_COMMIT_DELAY, 0);
    /// `mi_option_purge_delay`, in milliseconds. After the default of 10, a compilation faults in again what the
    /// one before it freed.
    const PURGE_DELAY: c_int = 15;
    mi_option_set_default(PURGE_DELAY, 250);
}
