//! Reading what C passes: pointers that may be null, strings, arrays, numbered choices and structs that can grow.

use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;

use crate::{Result, jh_error};

/// A C string or null, which the header calls `const char *`. Only C can make one, and it lasts for the call.
#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    pub(crate) const NULL: Self = Self(std::ptr::null());

    fn bytes(&self) -> Option<&[u8]> {
        // SAFETY: the caller has passed a C string. Most names are empty, and not worth a call of `strlen`.
        unsafe {
            self.0.as_ref().map(|&first| if first == 0 { &[] } else { CStr::from_ptr(self.0).to_bytes() })
        }
    }

    pub(crate) fn as_bytes(&self, parameter: &str) -> Result<&[u8]> {
        given(self.bytes(), parameter)
    }

    pub(crate) fn optional(&self, parameter: &str) -> Result<Option<&str>> {
        let text = self.bytes().map(str::from_utf8).transpose();
        text.map_err(|_| jh_error::argument(format!("`{parameter}` is not UTF-8")))
    }

    pub(crate) fn get(&self, parameter: &str) -> Result<&str> {
        given(self.optional(parameter)?, parameter)
    }

    pub(crate) fn name(&self) -> Result<&str> {
        self.get("name")
    }

    pub(crate) fn path(&self) -> Result<&OsStr> {
        self.as_bytes("path").map(OsStr::from_bytes)
    }
}

pub(crate) fn given<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| jh_error::null(name))
}

/// # Safety
///
/// The pointer must be null, or lead to this many items that outlive the result.
pub(crate) unsafe fn array<'a, T>(first: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    if count > isize::MAX as usize / size_of::<T>() {
        return Err(jh_error::argument(format!("`{name}` cannot have {count} items")));
    }
    // SAFETY: the caller promises it.
    let items = (!first.is_null()).then(|| unsafe { std::slice::from_raw_parts(first, count) });
    given(items.or((count == 0).then_some(&[])), name)
}

/// What a number means, by a table of C's enumerators.
pub(crate) fn choose<T: Copy>(table: &[(u32, T)], number: u32, what: &str) -> Result<T> {
    let found = table.iter().find(|&&(known, _)| known == number).map(|&(_, meaning)| meaning);
    found.ok_or_else(|| jh_error::argument(format!("there is no {what} {number}")))
}

/// The bytes of a struct that starts with its own size. A size of 0 stands for `first_size`, the least that it has had.
///
/// # Safety
///
/// The pointer must be null, or lead to a struct that has the size which it claims.
pub(crate) unsafe fn sized<T>(whole: *const T, first_size: usize, name: &str) -> Result<usize> {
    /// No struct comes near this, so it was never set.
    const IMPLAUSIBLE: usize = 4096;
    // SAFETY: the caller promises it.
    match *given(unsafe { whole.cast::<usize>().as_ref() }, name)? {
        0 => Ok(first_size),
        size if (first_size..IMPLAUSIBLE).contains(&size) && size.is_multiple_of(align_of::<T>()) => Ok(size),
        size => {
            Err(jh_error::argument(format!("the `size` of `{name}` is {size}: set it to the struct's size")))
        }
    }
}
