//! Pebble's heap: two spaces, and a collector that copies what is alive from one to the other.
//!
//! An object is its length and then as many values. Each thread takes new ones from a buffer of its own, in `@new`.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, MutexGuard};

use jit_host::Interrupter;
use jit_host::gc::World;

use crate::session::host;
use crate::value::{self, NIL};

/// These count words.
const SPACE: usize = 1 << 29;
const LEAST_BETWEEN_COLLECTIONS: usize = 1 << 19;
const BUFFER: usize = 1 << 11;

/// Collect at every allocation and poll, and unmap the old space, so that a stale reference faults at once.
pub static STRESS: AtomicBool = AtomicBool::new(false);

static HEAP: LazyLock<Mutex<Heap>> = LazyLock::new(|| {
    let (space, spare, limit) = (map(0), map(0), LEAST_BETWEEN_COLLECTIONS);
    Mutex::new(Heap {
        space,
        spare,
        used: 0,
        limit,
        buffers: Vec::new(),
        variables: Vec::new(),
        collections: 0,
    })
});

struct Heap {
    space: *mut i64,
    spare: *mut i64,
    used: usize,
    limit: usize,
    /// The start and the end of what each thread has left.
    buffers: Vec<*mut [*mut i64; 2]>,
    variables: Vec<&'static AtomicI64>,
    collections: usize,
}

// SAFETY: what it points to is not tied to a thread.
unsafe impl Send for Heap {}

fn heap() -> MutexGuard<'static, Heap> {
    HEAP.lock().expect("no collection panics")
}

/// A place outside the heap that keeps its value alive, for good.
pub fn variable() -> &'static AtomicI64 {
    heap().variables.push_mut(Box::leak(Box::new(NIL.into())))
}

pub fn collections() -> usize {
    heap().collections
}

/// Gives so many zeroed words, or null, and a new buffer. Its IR returns a reference, so no other thread collects meanwhile.
pub extern "C" fn refill(buffer: *mut [*mut i64; 2], words: usize) -> *mut i64 {
    let size = if STRESS.load(Relaxed) { words } else { words + BUFFER };
    let (mut heap, mut world) = (heap(), None);
    if heap.used + size > heap.limit || STRESS.load(Relaxed) {
        // A thread that waited for this lock could not be stopped.
        drop(heap);
        heap = collect(world.insert(stop()), size);
    }
    if heap.used + size > SPACE {
        return std::ptr::null_mut();
    }
    heap.buffers.push(buffer);
    // SAFETY: the space has that much room, and the buffer is this thread's.
    unsafe {
        let start = heap.space.add(heap.used);
        heap.used += size;
        drop(heap);
        start.write_bytes(0, size);
        *buffer = [start.add(words), start.add(size)];
        start
    }
}

/// Must come before a thread that has allocated ends.
pub fn give_up(buffer: *mut [*mut i64; 2]) {
    let mut heap = heap();
    heap.buffers.retain(|&other| other != buffer);
    // SAFETY: it is this thread's.
    unsafe { *buffer = Default::default() };
}

/// Has a thread collect at each of its polls.
pub fn collect_at_polls(thread: Interrupter) {
    thread.clone().at_next_poll(|| {
        drop(collect(&stop(), 0));
        collect_at_polls(thread);
    });
}

fn stop() -> World {
    host().stop_the_world().expect("Pebble collects only at safepoints")
}

/// Cheney's algorithm: the copies that have not been looked at yet are the queue.
fn collect(world: &World, wanted: usize) -> MutexGuard<'static, Heap> {
    let mut guard = heap();
    let heap = &mut *guard;
    // Another thread may have collected while this one waited for its turn.
    if heap.used + wanted <= heap.limit && !STRESS.load(Relaxed) {
        return guard;
    }
    let (mut next, mut end) = (heap.spare, heap.spare);
    // SAFETY: the world is stopped, and every root and item is a value.
    unsafe {
        let variables = heap.variables.iter().map(|variable| variable.as_ptr());
        for root in world.roots().map(|root| root.cast()).chain(variables) {
            forward(root, &mut end);
        }
        // A length looks like a float, so it needs no care.
        while next < end {
            forward(next, &mut end);
            next = next.add(1);
        }
        heap.buffers.drain(..).for_each(|buffer| *buffer = Default::default());
        heap.used = end.offset_from_unsigned(heap.spare);
        std::mem::swap(&mut heap.space, &mut heap.spare);
        if STRESS.load(Relaxed) {
            munmap(heap.spare, 8 * SPACE);
            heap.spare = map(heap.collections % 1000 + 1);
        }
    }
    let granted = if heap.used + wanted <= SPACE { wanted } else { 0 };
    heap.limit = SPACE.min(4 * heap.used + granted + LEAST_BETWEEN_COLLECTIONS);
    heap.collections += 1;
    guard
}

/// Makes a place name the copy of its object. An object that has a copy has that in place of its length.
#[inline]
unsafe fn forward(place: *mut i64, end: &mut *mut i64) {
    // SAFETY: the place holds a value, and the new space has room for all of the old.
    unsafe {
        let Some(object) = value::object(*place) else { return };
        if value::object(*object).is_none() {
            let words = *object as usize + 1;
            (0..words).for_each(|word| end.add(word).write_volatile(*object.add(word)));
            *object = *place ^ object as i64 ^ *end as i64;
            *end = end.add(words);
        }
        *place = *object;
    }
}

unsafe extern "C" {
    fn mmap(at: usize, bytes: usize, access: c_int, flags: c_int, file: c_int, offset: i64) -> *mut i64;
    fn munmap(at: *mut i64, bytes: usize) -> c_int;
}

/// Reserves a space. Those with different numbers above 0 get different addresses, if these are free.
fn map(number: usize) -> *mut i64 {
    const READ_AND_WRITE: c_int = 3;
    const PRIVATE_ANONYMOUS_UNRESERVED: c_int = 0x4022;
    // SAFETY: the address is only a hint.
    let space =
        unsafe { mmap(number * 8 * SPACE, 8 * SPACE, READ_AND_WRITE, PRIVATE_ANONYMOUS_UNRESERVED, -1, 0) };
    assert!(space as isize != -1, "there is no room for the heap");
    space
}
