//! The C API of jit-host. Its reference is `include/jithost.h`, which is generated from this crate.
//!
//! Every entry catches panics, except around the guest's own code: an exception or a `longjmp` that leaves
//! the guest must reach the C caller, and so passes only frames that catch nothing.

#![allow(non_camel_case_types, reason = "these are the names that C sees")]
#![allow(clippy::missing_safety_doc, reason = "the header states once what all pointers must be")]

mod call;
mod error;
mod host;
mod module;

use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;

pub use call::*;
pub use error::*;
pub use host::*;
use jit_host_allocator as _;
pub use module::*;

/// The version of the library, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn jh_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

type Result<T = ()> = std::result::Result<T, Box<jh_error>>;

/// Does the work of an entry that runs none of the guest's code.
fn guarded(work: impl FnOnce() -> Result) -> Option<Box<jh_error>> {
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
    outcome.unwrap_or_else(|payload| Err(jit_host::Error::from_panic(&*payload).into())).err()
}

/// The same for an entry that makes an object.
fn create<T>(
    result: Option<&mut MaybeUninit<Box<T>>>,
    make: impl FnOnce() -> Result<T>,
) -> Option<Box<jh_error>> {
    guarded(|| {
        given(result, "result")?.write(Box::new(make()?));
        Ok(())
    })
}

fn free<T>(object: Option<Box<T>>) {
    guarded(|| {
        drop(object);
        Ok(())
    });
}

fn given<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| jh_error::argument(format!("`{name}` is NULL")))
}

/// # Safety
///
/// The pointer must be null, or lead to a C string that outlives the result.
unsafe fn c_string<'a>(text: *const c_char, name: &str) -> Result<&'a CStr> {
    // SAFETY: the caller promises it.
    given((!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }), name)
}

/// # Safety
///
/// As for [`c_string`].
unsafe fn name_at<'a>(name: *const c_char) -> Result<&'a str> {
    // SAFETY: the caller promises it.
    unsafe { c_string(name, "name") }?.to_str().map_err(|_| jh_error::argument("`name` is not UTF-8"))
}

/// # Safety
///
/// As for [`c_string`].
unsafe fn path_at<'a>(path: *const c_char) -> Result<&'a std::ffi::OsStr> {
    // SAFETY: the caller promises it.
    Ok(std::os::unix::ffi::OsStrExt::from_bytes(unsafe { c_string(path, "path") }?.to_bytes()))
}

/// # Safety
///
/// The pointer must be null, or lead to this many items that outlive the result.
unsafe fn array<'a, T>(first: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    // SAFETY: the caller promises it.
    let items = (!first.is_null()).then(|| unsafe { std::slice::from_raw_parts(first, count) });
    given(items.or((count == 0).then_some(&[])), name)
}
