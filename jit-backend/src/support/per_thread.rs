//! What each thread keeps for compiled code.
//!
//! The program's own destructors run while a thread ends, and still need it. So it is not an ordinary
//! `thread_local!`, but is freed in the last round of the thread's key destructors.

use std::cell::UnsafeCell;
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::LazyLock;

/// One thread's copy of a variable.
#[derive(Default)]
pub(super) struct Instance {
    pub serial: u64,
    pub address: usize,
    pub _memory: Option<Allocation>,
}

thread_local! {
    static TABLE: ManuallyDrop<UnsafeCell<Vec<Instance>>> = const { ManuallyDrop::new(UnsafeCell::new(Vec::new())) };
}

/// The address of this thread's copy at a place in the table, if that is of the variable with this serial number.
#[inline]
pub(super) fn find(index: usize, serial: u64) -> Option<usize> {
    TABLE.with(|table| {
        // SAFETY: the table is this thread's, and no reference to it outlives a function of this module.
        unsafe { &*table.get() }.get(index).filter(|copy| copy.serial == serial).map(|copy| copy.address)
    })
}

pub(super) fn keep(index: usize, instance: Instance) {
    TABLE.with(|table| {
        // SAFETY: as in `find`.
        let table = unsafe { &mut *table.get() };
        table.resize_with(table.len().max(index + 1), Instance::default);
        table[index] = instance;
    });
    free_in_round(1);
}

/// Has the table freed when the thread ends.
fn free_in_round(round: usize) {
    /// The least `PTHREAD_DESTRUCTOR_ITERATIONS` that POSIX allows.
    const ROUNDS: usize = 4;
    extern "C" fn on_exit(round: *mut c_void) {
        match round.addr() {
            // SAFETY: as in `find`.
            ROUNDS => TABLE.with(|table| unsafe { *table.get() = Vec::new() }),
            earlier => free_in_round(earlier + 1),
        }
    }
    static KEY: LazyLock<Option<libc::pthread_key_t>> = LazyLock::new(|| {
        let mut key = 0;
        // SAFETY: `key` is writable.
        (unsafe { libc::pthread_key_create(&mut key, Some(on_exit)) } == 0).then_some(key)
    });
    if let Some(key) = *KEY {
        // SAFETY: the key is never deleted, and its value is only a number.
        unsafe { libc::pthread_setspecific(key, ptr::without_provenance(round)) };
    }
}

/// Memory from the global allocator, which is freed on drop.
pub(super) struct Allocation {
    start: ptr::NonNull<u8>,
    layout: std::alloc::Layout,
}

impl Allocation {
    /// At least one byte of uninitialized memory.
    pub fn new(size: usize, align: usize) -> Option<Self> {
        let layout = std::alloc::Layout::from_size_align(size.max(1), align).ok()?;
        // SAFETY: the layout is not empty.
        Some(Self { start: ptr::NonNull::new(unsafe { std::alloc::alloc(layout) })?, layout })
    }

    /// Fills it with `image`, and then with zeroes.
    pub fn initialize(&mut self, image: &[u8]) {
        // SAFETY: no more is written than the layout holds.
        unsafe {
            self.start.write_bytes(0, self.layout.size());
            self.start.as_ptr().copy_from_nonoverlapping(image.as_ptr(), image.len().min(self.layout.size()));
        }
    }

    pub fn address(&self) -> usize {
        self.start.as_ptr().expose_provenance()
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it with this layout.
        unsafe { std::alloc::dealloc(self.start.as_ptr(), self.layout) };
    }
}
