//! `RTLD_NEXT` for programs. The loader would search from its caller's object on, and JIT code has no place in its order.

use std::ffi::{CStr, c_char, c_void};
use std::ptr;

use super::registry;

/// The function that programs get in place of the C library's.
pub(crate) fn stand_in(import: &str) -> Option<usize> {
    match import {
        "dlsym" => Some(dlsym as *const () as usize),
        "dlvsym" => Some(dlvsym as *const () as usize),
        _ => None,
    }
}

unsafe extern "C" fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: the program asked for this very call, which reads the same name.
    let (found, name) = unsafe { (libc::dlsym(handle, name), CStr::from_ptr(name).to_str()) };
    let (libc::RTLD_NEXT, Ok(name)) = (handle, name) else { return found };
    let Some(address) = registry::hosts().iter().find_map(|host| host.find_in_opened(name)) else {
        return unless_the_programs(found);
    };
    // SAFETY: this only discards the message of the search that failed.
    unsafe { libc::dlerror() };
    ptr::with_exposed_provenance_mut(address)
}

unsafe extern "C" fn dlvsym(handle: *mut c_void, name: *const c_char, version: *const c_char) -> *mut c_void {
    // SAFETY: the program asked for this very call.
    let found = unsafe { libc::dlvsym(handle, name, version) };
    if handle == libc::RTLD_NEXT { unless_the_programs(found) } else { found }
}

/// For the loader, a program comes after this code.
fn unless_the_programs(found: *mut c_void) -> *mut c_void {
    let is_the_programs = registry::hosts().iter().any(|host| host.heap().range().contains(&found.addr()));
    if is_the_programs { ptr::null_mut() } else { found }
}
