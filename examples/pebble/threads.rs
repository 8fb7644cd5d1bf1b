//! `spawn` and `join`. Both pass references, so no collection happens in them unless they say so.

use std::sync::Mutex;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::thread::JoinHandle;

use jit_host::gc;

use crate::value::{self, NIL};
use crate::{heap, session};

/// A root for a thread's function and then its result, and the thread until it is joined.
type Spawned = (&'static AtomicI64, Option<JoinHandle<()>>);

static THREADS: Mutex<Vec<Spawned>> = Mutex::new(Vec::new());

pub extern "C" fn spawn(function: i64) -> i64 {
    let root = heap::variable();
    root.store(function, Relaxed);
    let thread = std::thread::spawn(move || {
        let outcome = session::call("start", Some(root), |result| root.store(result, Relaxed));
        if let Err(error) = outcome {
            gc::holding(|| root.store(NIL, Relaxed));
            eprintln!("error: {error}");
        }
    });
    let mut threads = THREADS.lock().expect("nothing panics under this lock");
    threads.push((root, Some(thread)));
    value::integer(threads.len() as i32 - 1)
}

/// Gives a thread's result, once. Anything else gives nil.
pub extern "C" fn join(thread: i64) -> i64 {
    let mut threads = THREADS.lock().expect("nothing panics under this lock");
    let found = threads.get_mut((thread ^ value::integer(0)) as usize);
    let Some((root, thread)) = found.and_then(|(root, thread)| Some((*root, thread.take()?))) else {
        return NIL;
    };
    drop(threads);
    _ = gc::blocking(|| thread.join());
    root.swap(NIL, Relaxed)
}
