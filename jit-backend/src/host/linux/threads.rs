//! What the kernel and the C library know of the calling thread.

use std::ops::Range;
use std::ptr;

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
    start.addr()..start.addr() + size
}
