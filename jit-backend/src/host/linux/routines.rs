//! Machine code outside any heap: hand-written routines that compiled code calls, and a program's trampolines.

use super::mapping::{self, WRITABLE, page_size};
use crate::host::{self, ThreadState};

/// Defines a routine that does one operation for compiled code, and has no frame.
macro_rules! routine {
    ($visibility:vis $name:ident($($param:ty),*) $(-> $result:ty)? { $($line:expr),* }) => {
        #[unsafe(naked)]
        #[unsafe(link_section = "jit_host_routines")]
        $visibility unsafe extern "C" fn $name($(_: $param),*) $(-> $result)? {
            // A signal handler may unwind from here, by the rules for a function's first instruction.
            std::arch::naked_asm!(".cfi_startproc", $($line,)* "ret", ".cfi_endproc")
        }
    };
}
pub(crate) use routine;

/// Is this address in a routine that does one operation for compiled code? Such a routine has no frame: its return
/// address is where the call left it.
pub fn is_in_frameless_routine(address: usize) -> bool {
    unsafe extern "C" {
        static __start_jit_host_routines: u8;
        static __stop_jit_host_routines: u8;
    }
    ((&raw const __start_jit_host_routines).addr()..(&raw const __stop_jit_host_routines).addr())
        .contains(&address)
}

/// `llvm.init.trampoline`. A native program has an executable stack for that, and here just its pages become so.
pub(crate) unsafe extern "C" fn write_trampoline(place: *mut u8, function: u64, chain: u64) {
    let (_state, code) = (ThreadState::set_aside(), host::startup::trampoline(function, chain));
    let (start, end) = (place.addr(), place.addr() + code.len());
    // SAFETY: the program gives room for a trampoline, and its pages only gain a right.
    unsafe {
        place.copy_from_nonoverlapping(code.as_ptr(), code.len());
        _ = mapping::protect(start - start % page_size()..end, WRITABLE | libc::PROT_EXEC);
    }
    host::clean_caches(start..end);
}
