//! Thread-local variables. Each thread has a table of its own copies, which it fills on first use.

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::ffi::c_void;
use std::ptr;
use std::sync::{Arc, LazyLock, OnceLock};

use parking_lot::Mutex;

use crate::host::Import;
use crate::{Error, Result};

/// A variable of which each thread has its own copy. Clones are handles to one variable.
#[derive(Clone, Debug)]
pub struct ThreadLocal(Arc<Variable>);

#[derive(Debug)]
pub(crate) struct Variable {
    /// Its place in each thread's table, which a later variable may take over.
    index: usize,
    /// Tells it from the others that had its place. Never 0.
    serial: u64,
    origin: Origin,
}

#[derive(Debug)]
enum Origin {
    Defined { layout: Layout, image: OnceLock<Box<[u8]>> },
    Imported(Import),
}

struct Places {
    free: Vec<usize>,
    count: usize,
    serial: u64,
}

static PLACES: Mutex<Places> = Mutex::new(Places { free: Vec::new(), count: 0, serial: 0 });

impl ThreadLocal {
    /// A new variable. It starts as zeroes unless it is [given an image](Self::set_image).
    pub fn new(size: usize, align: usize) -> Result<Self> {
        let layout = Layout::from_size_align(size.max(1), align).ok().filter(|_| size <= i32::MAX as usize);
        Ok(Self::with(Origin::Defined {
            layout: layout.ok_or(Error::OutOfDataMemory { size })?,
            image: OnceLock::new(),
        }))
    }

    pub(crate) fn imported(import: Import) -> Self {
        Self::with(Origin::Imported(import))
    }

    fn with(origin: Origin) -> Self {
        let mut places = PLACES.lock();
        places.serial += 1;
        let index = places.free.pop().unwrap_or(places.count);
        places.count = places.count.max(index + 1);
        Self(Arc::new(Variable { index, serial: places.serial, origin }))
    }

    /// Sets the bytes with which each thread's copy starts. Only the first call counts.
    pub fn set_image(&self, bytes: impl Into<Box<[u8]>>) {
        if let Origin::Defined { image, .. } = &self.0.origin {
            image.get_or_init(|| bytes.into());
        }
    }

    /// The address of the calling thread's copy.
    pub fn address(&self) -> usize {
        address(&self.0)
    }

    /// A function that gives that address, and its one argument, which is valid while a handle lives.
    pub(crate) fn accessor(&self) -> (usize, usize) {
        (address as *const () as usize, Arc::as_ptr(&self.0).expose_provenance())
    }
}

impl Drop for Variable {
    fn drop(&mut self) {
        PLACES.lock().free.push(self.index);
    }
}

/// One thread's copy of a variable.
#[derive(Default)]
struct Instance {
    serial: u64,
    address: usize,
    owned: Option<Layout>,
}

impl Drop for Instance {
    fn drop(&mut self) {
        if let Some(layout) = self.owned {
            // SAFETY: `instantiate` allocated it with this layout.
            unsafe { alloc::dealloc(ptr::with_exposed_provenance_mut(self.address), layout) };
        }
    }
}

thread_local! {
    /// A leaked box. It has no destructor of Rust's, so it is still there while the program's own run.
    static TABLE: Cell<*mut [Instance]> = const { Cell::new(NO_TABLE) };
}
const NO_TABLE: *mut [Instance] = ptr::slice_from_raw_parts_mut(ptr::dangling_mut(), 0);

extern "C" fn address(variable: &Variable) -> usize {
    // SAFETY: the table is this thread's, and is replaced only after the reference is gone.
    match unsafe { &*TABLE.get() }.get(variable.index) {
        Some(instance) if instance.serial == variable.serial => instance.address,
        _ => instantiate(variable),
    }
}

#[cold]
fn instantiate(variable: &Variable) -> usize {
    let (address, owned) = match &variable.origin {
        Origin::Imported(import) => (import.address(), None),
        // SAFETY: the layout is not empty, and no more is copied than it holds.
        Origin::Defined { layout, image } => unsafe {
            let (copy, image) = (alloc::alloc_zeroed(*layout), image.get().map_or(&[][..], |image| image));
            if copy.is_null() {
                alloc::handle_alloc_error(*layout);
            }
            copy.copy_from_nonoverlapping(image.as_ptr(), image.len().min(layout.size()));
            (copy.expose_provenance(), Some(*layout))
        },
    };
    let mut table = take_table().into_vec();
    if table.is_empty() {
        free_at_exit(1);
    }
    if table.len() <= variable.index {
        table.resize_with((variable.index + 1).next_power_of_two(), Instance::default);
    }
    table[variable.index] = Instance { serial: variable.serial, address, owned };
    TABLE.set(Box::into_raw(table.into()));
    address
}

fn take_table() -> Box<[Instance]> {
    // SAFETY: the pointer is a leaked or empty box, and this takes it out of the cell.
    unsafe { Box::from_raw(TABLE.replace(NO_TABLE)) }
}

/// Frees the table in the last round of the thread's key destructors, since the program's own
/// destructors may use its variables until then.
fn free_at_exit(round: usize) {
    /// The least `PTHREAD_DESTRUCTOR_ITERATIONS` that POSIX allows.
    const ROUNDS: usize = 4;
    extern "C" fn on_exit(round: *mut c_void) {
        if round.addr() < ROUNDS { free_at_exit(round.addr() + 1) } else { drop(take_table()) }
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
