//! Makes mimalloc the global allocator of whatever links this crate: `use jit_host_allocator as _;`.
//!
//! The compilers allocate much, and must not share a heap with the program: its signal handlers may need a first
//! call compiled while it is inside `malloc`.

use std::ffi::{c_int, c_long};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

unsafe extern "C" {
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
