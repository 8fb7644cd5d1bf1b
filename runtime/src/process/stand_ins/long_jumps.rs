//! Stand-ins for `longjmp`, which leaves frames that a collector may be walking.

use std::ffi::{c_int, c_void};

use crate::process::{stopping, threads};

type Jump = unsafe extern "C" fn(*mut c_void, c_int) -> !;

macro_rules! stand_ins {
    ($($name:ident),*) => {
        /// The function that programs get in place of the C library's.
        pub(super) fn stand_in(import: &str) -> Option<usize> {
            $(if import == stringify!($name) {
                unsafe extern "C" { fn $name(buffer: *mut c_void, value: c_int) -> !; }
                unsafe extern "C" fn jump(buffer: *mut c_void, value: c_int) -> ! {
                    threads::with_current(stopping::before_dropping_frames);
                    // SAFETY: the program vouches for the jump, and this frame has nothing to drop.
                    unsafe { $name(buffer, value) }
                }
                return Some(jump as Jump as usize);
            })*
            None
        }
    };
}

stand_ins!(longjmp, _longjmp, siglongjmp, __longjmp_chk);
