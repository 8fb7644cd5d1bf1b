//! The command's own output. Where that is full or closed, Rust's printing macros panic or report success.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::os::fd::{FromRawFd, RawFd};

use crate::Result;

/// Like `println!`, but it returns a [`Result`].
macro_rules! say {
    ($($format:tt)*) => { $crate::output::print(&(format!($($format)*) + "\n")) };
}
pub(crate) use say;

/// Writes to standard output.
pub fn print(text: &str) -> Result {
    write(libc::STDOUT_FILENO, text).map_err(|cause| cannot_write("standard output", cause))
}

/// Writes to standard error what the user has asked for.
pub fn print_aside(text: &str) -> Result {
    write(libc::STDERR_FILENO, text).map_err(|cause| cannot_write("standard error", cause))
}

/// Writes a line to standard error. If that fails, there is nowhere left to say so.
pub fn remark(message: impl Display) {
    _ = print_aside(&format!("{message}\n"));
}

pub fn complain(message: impl Display) {
    remark(format_args!("error: {message}"));
}

pub fn cannot_write(what: impl Display, cause: io::Error) -> Box<dyn std::error::Error + Send + Sync> {
    format!("cannot write {what}: {cause}").into()
}

fn write(descriptor: RawFd, text: &str) -> io::Result<()> {
    // SAFETY: the standard descriptors belong to the whole process, and this one is not closed here.
    ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) }).write_all(text.as_bytes())
}

/// Before `main`, Rust opens `/dev/null` in place of a closed standard descriptor, where output would vanish.
#[used]
#[unsafe(link_section = ".init_array")]
static KEEP_CLOSED: extern "C" fn() = keep_closed;

/// Fills the place first, with a descriptor that refuses its use.
extern "C" fn keep_closed() {
    for (descriptor, access) in [libc::O_WRONLY, libc::O_RDONLY, libc::O_RDONLY].into_iter().enumerate() {
        // SAFETY: the name is a C string. The lowest free descriptor is the one that is closed.
        unsafe {
            if libc::fcntl(descriptor as RawFd, libc::F_GETFD) < 0 {
                libc::open(c"/dev/null".as_ptr(), access | libc::O_CLOEXEC);
            }
        }
    }
}
