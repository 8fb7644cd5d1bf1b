//! `RTLD_NEXT` for programs. The loader would search from its caller's object on, and JIT code has no place in its order.

use std::ffi::{CStr, c_char, c_void};
use std::ptr;

use crate::process::registry;

/// The function that programs get in place of the C library's.
pub(super) fn stand_in(import: &str) -> Option<usize> {
    match import {
        "dlsym" => Some(dlsym as *const () as usize),
        "dlvsym" => Some(dlvsym as *const () as usize),
        _ => None,
    }
}

unsafe extern "C" fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: the program asked for this very call, which reads the same name.
    let (found, name) = unsafe { (libc::dlsym(handle, name), CStr::from_ptr(name)) };
    if handle == libc::RTLD_NEXT { next(name, None, found) } else { found }
}

unsafe extern "C" fn dlvsym(handle: *mut c_void, name: *const c_char, version: *const c_char) -> *mut c_void {
    // SAFETY: the program asked for this very call, which reads the same names.
    let (found, name, version) =
        unsafe { (libc::dlvsym(handle, name, version), CStr::from_ptr(name), CStr::from_ptr(version)) };
    if handle == libc::RTLD_NEXT { next(name, Some(version), found) } else { found }
}

/// What comes after the program, given what the loader has `found` after this code. That may be the program's own.
fn next(name: &CStr, version: Option<&CStr>, found: *mut c_void) -> *mut c_void {
    let hosts = registry::hosts();
    if let Some(address) = hosts.iter().find_map(|host| host.find_in_opened(name, version)) {
        // SAFETY: this only discards the message of the search that failed.
        unsafe { libc::dlerror() };
        return ptr::with_exposed_provenance_mut(address);
    }
    let is_the_programs = hosts.iter().any(|host| host.heap().range().contains(&found.addr()));
    if is_the_programs { ptr::null_mut() } else { found }
}
