//! Stands in for the functions that change the environment.
//!
//! `JITModule` reads a variable for each function that it installs. It may do that on an optimizer thread, while a program
//! that has no threads of its own frees the environment's old table.

use std::ffi::{c_char, c_int};

use crate::process::{fork, registry};

macro_rules! stand_ins {
    ($($name:ident($($argument:ident: $ty:ty),*)),*) => {
        /// The function that programs get in place of the C library's.
        pub(super) fn stand_in(import: &str) -> Option<usize> {
            $(if import == stringify!($name) {
                unsafe extern "C" fn change($($argument: $ty),*) -> c_int {
                    // SAFETY: the program asked for this very call.
                    while_nothing_is_installed(|| unsafe { libc::$name($($argument),*) })
                }
                return Some(change as *const () as usize);
            })*
            None
        }
    };
}

stand_ins!(
    setenv(name: *const c_char, value: *const c_char, overwrites: c_int),
    unsetenv(name: *const c_char),
    putenv(entry: *mut c_char),
    clearenv()
);

fn while_nothing_is_installed(change: impl FnOnce() -> c_int) -> c_int {
    let (_busy, hosts) = (fork::postpone(), registry::hosts());
    let _pauses: Vec<_> = hosts.iter().map(|host| host.heap().pause_installing()).collect();
    change()
}
