//! Shares work out among threads that end with it.
//!
//! Each job has a pool of its own. Rayon's global one would take the signals of the program that a host runs,
//! keep that program's process alive, and be missing in a forked child. The caller always works too, so a
//! small job starts no thread, and a thread that cannot start costs only time.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;

use parking_lot::Mutex;
use rayon::ThreadPoolBuilder;

/// Each thread's share comes in about this many pieces, so that none is left working alone for long.
const BATCHES_PER_SHARE: usize = 8;

/// Maps every item, with a thread for each `share` of them while there are cores. The failure, if any, is that
/// of the first item that fails.
pub fn try_map<I: Sync, T: Send, E: Send>(
    items: &[I],
    share: usize,
    map: impl Fn(&I) -> Result<T, E> + Sync,
) -> Result<Vec<T>, E> {
    let threads = items.len() / share.max(1);
    if threads < 2 {
        return items.iter().map(map).collect();
    }
    let batches: Vec<_> = items.chunks(share.div_ceil(BATCHES_PER_SHARE).max(1)).collect();
    Ok(try_map_batches(&batches, threads, || (), |(), item| map(item))?.collect())
}

/// Like [`try_map`], on at most this many threads, each of which keeps one state throughout.
pub(crate) fn try_map_batches<'a, I: Sync, S, T: Send, E: Send>(
    batches: &[&'a [I]],
    threads: usize,
    start: impl Fn() -> S + Sync,
    map: impl Fn(&mut S, &'a I) -> Result<T, E> + Sync,
) -> Result<std::iter::Flatten<std::vec::IntoIter<Vec<T>>>, E> {
    let outcomes: Vec<_> = batches.iter().map(|_| Mutex::new(Ok(Vec::new()))).collect();
    // Batches are taken in order, so all those before one that fails are finished too.
    let (next, has_failed) = (AtomicUsize::new(0), AtomicBool::new(false));
    let work = || {
        let mut state = start();
        while !has_failed.load(Relaxed)
            && let position = next.fetch_add(1, Relaxed)
            && let Some(batch) = batches.get(position)
        {
            let mut mapped = Vec::with_capacity(batch.len());
            let status = batch.iter().try_for_each(|item| map(&mut state, item).map(|one| mapped.push(one)));
            has_failed.fetch_or(status.is_err(), Relaxed);
            *outcomes[position].lock() = status.map(|()| mapped);
        }
    };
    beside(threads.saturating_sub(1), work, work);
    Ok(outcomes.into_iter().map(Mutex::into_inner).collect::<Result<Vec<_>, E>>()?.into_iter().flatten())
}

/// Runs both, side by side if there is a core for that. The first stays on this thread.
pub(crate) fn join<A, B: Send>(first: impl FnOnce() -> A, second: impl FnOnce() -> B + Send) -> (A, B) {
    let (second, outcome) = (Mutex::new(Some(second)), Mutex::new(None));
    let run_second = || {
        let taken = second.lock().take();
        if let Some(result) = taken.map(|second| second()) {
            *outcome.lock() = Some(result);
        }
    };
    let own = beside(1, run_second, || (first(), run_second()).0);
    (own, outcome.into_inner().expect("one of the threads has run it"))
}

/// Runs `own` here and `help` on up to this many new threads, all of which are gone when this returns.
fn beside<T>(helpers: usize, help: impl Fn() + Sync, own: impl FnOnce() -> T) -> T {
    if helpers == 0 || cores() == 1 {
        return own();
    }
    let mut threads = Vec::new();
    let builder = ThreadPoolBuilder::new().num_threads(helpers.min(cores() - 1)).spawn_handler(|helper| {
        threads.push(thread::Builder::new().name("jit-host helper".into()).spawn(|| helper.run())?);
        Ok(())
    });
    let result = match builder.build() {
        Ok(pool) => pool.in_place_scope(|scope| {
            scope.spawn_broadcast(|_, _| help());
            own()
        }),
        Err(_) => own(),
    };
    // A scope does not wait for its threads to exit, and until then they could take a program's signals.
    threads.into_iter().for_each(|thread| _ = thread.join());
    result
}

/// Asking takes several system calls. The answer is kept without a lock, which a fork could leave held.
fn cores() -> usize {
    static CORES: AtomicUsize = AtomicUsize::new(0);
    if CORES.load(Relaxed) == 0 {
        CORES.store(thread::available_parallelism().map_or(1, usize::from), Relaxed);
    }
    CORES.load(Relaxed)
}
