//! The C API of jit-host. Its reference is `include/jithost.h`, which is generated from this crate.
//!
//! Every entry catches panics, except around the guest's own code: an exception or a `longjmp` that leaves
//! the guest must reach the C caller, and so passes only frames that catch nothing.

#![allow(non_camel_case_types, reason = "these are the names that C sees")]
#![allow(clippy::missing_safety_doc, reason = "the header states once what all pointers must be")]

mod arguments;
mod call;
mod callbacks;
mod collectors;
mod error;
mod host;
mod inspect;
mod items;
mod module;
mod options;
mod table;
mod unit;
mod working;
mod workshop;

// The header lists functions in the order of their modules.
pub mod builder;

use std::ffi::c_char;
use std::mem::MaybeUninit;

pub use arguments::Text;
use arguments::{array, given};
pub use call::*;
pub use callbacks::*;
pub use collectors::*;
pub use error::*;
pub use host::*;
pub use inspect::*;
use jit_host_allocator as _;
pub use module::*;
pub use options::*;
pub use unit::*;
pub use working::*;

/// The version of the library, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn jh_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

type Result<T = ()> = std::result::Result<T, Box<jh_error>>;

/// Turns a panic into an error.
fn contained<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
    outcome.unwrap_or_else(|payload| Err(jit_host::Error::from_panic(&*payload).into()))
}

/// Does the work of an entry that runs none of the guest's code.
fn guarded(work: impl FnOnce() -> Result) -> Option<Box<jh_error>> {
    contained(work).err()
}

/// The same for an entry that has a result.
fn produce<T>(
    result: Option<&mut MaybeUninit<T>>,
    make: impl FnOnce() -> Result<T>,
) -> Option<Box<jh_error>> {
    guarded(|| {
        given(result, "result")?.write(make()?);
        Ok(())
    })
}

/// The same for an entry that makes an object.
fn create<T>(
    result: Option<&mut MaybeUninit<Box<T>>>,
    make: impl FnOnce() -> Result<T>,
) -> Option<Box<jh_error>> {
    produce(result, || make().map(Box::new))
}

fn free<T>(object: T) {
    guarded(|| {
        drop(object);
        Ok(())
    });
}
