//! What the kernel and the C library know of the calling thread.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::ptr;

use super::mapping::page_size;

/// The number of the core that this thread is on, or was on a moment ago.
pub(crate) fn current_core() -> usize {
    // SAFETY: it only reads what the kernel has noted for this thread.
    unsafe { libc::sched_getcpu() as usize }
}

/// The addresses of the calling thread's own stack. Empty if they are unknown.
pub(crate) fn thread_stack() -> Range<usize> {
    let (mut attributes, mut start, mut size) = (std::mem::MaybeUninit::uninit(), ptr::null_mut(), 0);
    // SAFETY: the attributes are used only once they are initialized.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstack(attributes.as_ptr(), &mut start, &mut size);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    if size == 0 {
        // The C library finds the first thread's in `/proc`, for which it needs a descriptor.
        return initial_stack().filter(|stack| stack.contains(&(&raw const size).addr())).unwrap_or_default();
    }
    start.addr()..start.addr() + size
}

/// The calling thread's own stack, found in a way that a signal handler may take. Empty if it is unknown.
pub fn thread_stack_from_kernel() -> Range<usize> {
    // SAFETY: these only tell who is calling.
    let (descriptor, is_first) = unsafe { (libc::pthread_self() as usize, libc::gettid() == libc::getpid()) };
    // The C library puts a thread's descriptor on top of its stack. Any thread that forks is the first in the child.
    let own = start_of_mapping(descriptor).map(|start| start..descriptor).unwrap_or_default();
    if is_first && !own.contains(&(&raw const is_first).addr()) {
        initial_stack().unwrap_or_default()
    } else {
        own
    }
}

/// It allocates nothing.
fn start_of_mapping(address: usize) -> Option<usize> {
    let (mut maps, mut buffer) = (File::open("/proc/self/maps").ok()?, [0; 512]);
    // A line begins with `start-end `.
    let (mut bounds, mut field) = ([0, 0], 0);
    loop {
        let length = maps.read(&mut buffer).ok().filter(|&length| length > 0)?;
        for &byte in &buffer[..length] {
            match char::from(byte).to_digit(16) {
                Some(digit) if field < bounds.len() => bounds[field] = bounds[field] << 4 | digit as usize,
                _ if byte != b'\n' => field += 1,
                _ if (bounds[0]..bounds[1]).contains(&address) => return Some(bounds[0]),
                _ => (bounds, field) = ([0, 0], 0),
            }
        }
    }
}

/// The stack of the process's first thread.
fn initial_stack() -> Option<Range<usize>> {
    /// What counts of a stack that has no limit.
    const UNLIMITED: u64 = 1 << 30;
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the limit is writable. The kernel puts the executable's name last in the stack.
    let end = unsafe {
        let name = ptr::with_exposed_provenance::<libc::c_char>(libc::getauxval(libc::AT_EXECFN) as usize);
        if name.is_null() || libc::getrlimit(libc::RLIMIT_STACK, &mut limit) != 0 {
            return None;
        }
        (name.addr() + libc::strlen(name)).next_multiple_of(page_size())
    };
    Some(end.checked_sub(limit.rlim_cur.min(UNLIMITED) as usize / page_size() * page_size())?..end)
}
