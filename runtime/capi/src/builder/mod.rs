//! The builder: a thin layer over the IR's own, under the names of LLVM's C API.
//!
//! Its functions return their results and no errors. One that fails gives NULL, 0 or false, and leaves its error with
//! the module and with the thread.

#![allow(clippy::not_unsafe_ptr_arg_deref, reason = "a handle is a number, and is never followed")]

mod arithmetic;
mod blocks;
mod calls;
mod casts;
mod constants;
mod control;
mod enums;
mod memory;
mod properties;
mod reading;
mod site;
mod symbols;
mod types;

use std::cell::RefCell;

pub use enums::*;

use crate::table::Key;
use crate::workshop::{MODULES, Workshop};
use crate::{Result, contained, jh_error, jh_module};

/// What `jh_type_ref` names.
pub struct jh_opaque_type {
    _handle: (),
}

/// What `jh_value_ref` names.
pub struct jh_opaque_value {
    _handle: (),
}

/// What `jh_basic_block_ref` names.
pub struct jh_opaque_basic_block {
    _handle: (),
}

/// What `jh_builder_ref` names.
pub struct jh_opaque_builder {
    _handle: (),
}

/// A type. Equal types are equal handles. A scalar serves everywhere, and any other type in all modules of its host.
pub type jh_type_ref = *mut jh_opaque_type;
/// A constant, function, global, parameter or instruction. It serves only in its module, and for as long as that lives.
pub type jh_value_ref = *mut jh_opaque_value;
/// A block of a function's body.
pub type jh_basic_block_ref = *mut jh_opaque_basic_block;
/// A place at which instructions are added. It may go from module to module.
pub type jh_builder_ref = *mut jh_opaque_builder;

thread_local! {
    static FIRST_FAILURE: RefCell<Option<Box<jh_error>>> = const { RefCell::new(None) };
}

/// Takes the first error that any of the builder's functions has had on this thread since the last call of this one,
/// or gives NULL. Unlike `jh_verify_module`, it also knows of calls whose handles led to no module.
#[unsafe(no_mangle)]
pub extern "C" fn jh_take_builder_error() -> Option<Box<jh_error>> {
    FIRST_FAILURE.try_with(RefCell::take).ok()?
}

/// Does the work of one of the builder's functions.
pub(crate) fn unattached<T: Default>(work: impl FnOnce() -> Result<T>) -> T {
    contained(work).unwrap_or_else(|error| {
        _ = FIRST_FAILURE.try_with(|first| _ = first.borrow_mut().get_or_insert(error));
        T::default()
    })
}

/// Works in a module, which remembers if that fails.
fn within<T>(key: Key, work: impl FnOnce(&mut Workshop) -> Result<T>) -> Result<T> {
    MODULES.with(key, |shop| {
        contained(|| work(shop)).inspect_err(|error| _ = shop.failure.get_or_insert(error.clone()))
    })
}

fn in_module<T: Default>(module: *const jh_module, work: impl FnOnce(&mut Workshop) -> Result<T>) -> T {
    unattached(|| within(Workshop::key_of(module)?, work))
}

/// Works in the module that a value or a block is of.
fn beside<H, T: Default>(handle: *mut H, work: impl FnOnce(&mut Workshop) -> Result<T>) -> T {
    unattached(|| within(key_of(handle)?, work))
}

fn key_of<H>(handle: *mut H) -> Result<Key> {
    if handle.is_null() { Err(jh_error::null_among("a value or a block")) } else { Ok(Key::of(handle).0) }
}
