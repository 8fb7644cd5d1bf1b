//! Thread-local variables. Each thread has a table of its own copies, which it fills on first use.

use std::alloc::{self, Layout};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::per_thread::{self, Allocation, Instance};
use crate::host::{Import, ThreadState};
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

extern "C" fn address(variable: &Variable) -> usize {
    per_thread::find(variable.index, variable.serial).unwrap_or_else(|| instantiate(variable))
}

#[cold]
fn instantiate(variable: &Variable) -> usize {
    let _state = ThreadState::set_aside();
    let (address, memory) = match &variable.origin {
        Origin::Imported(import) => (import.address(), None),
        Origin::Defined { layout, image } => {
            let mut memory = Allocation::new(layout.size(), layout.align())
                .unwrap_or_else(|| alloc::handle_alloc_error(*layout));
            memory.initialize(image.get().map_or(&[], |image| image));
            (memory.address(), Some(memory))
        }
    };
    per_thread::keep(variable.index, Instance { serial: variable.serial, address, _memory: memory });
    address
}
