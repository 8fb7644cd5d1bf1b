//! What the kernel and the C library know of the calling thread.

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
    if size == 0 { initial_stack().unwrap_or_default() } else { start.addr()..start.addr() + size }
}

/// The stack of the process's first thread, if this is that thread. The C library finds it in `/proc`, for which it
/// needs a descriptor.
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
    let stack = end.checked_sub(limit.rlim_cur.min(UNLIMITED) as usize / page_size() * page_size())?..end;
    stack.contains(&(&raw const limit).addr()).then_some(stack)
}
