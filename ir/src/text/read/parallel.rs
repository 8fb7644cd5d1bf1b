//! Shares entities out among threads, each of which keeps one parser and its caches throughout.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::Parser;
use super::cursor::Parsed;
use super::scope::Scope;

/// A thread takes about this many bytes at a time.
const BATCH_BYTES: usize = 16 << 10;
/// Less text than this for each thread is read sooner than the thread wakes.
const BYTES_PER_THREAD: usize = 64 << 10;

/// Parses every item. The failure, if any, is that of the first item that fails.
pub(super) fn parse_each<'a, I: Sync, T: Send>(
    scope: &'a Scope<'a>,
    items: &'a [I],
    size: impl Fn(&I) -> usize,
    parse: impl Fn(&mut Parser<'a>, &'a I) -> Parsed<T> + Sync,
) -> Parsed<impl Iterator<Item = T>> {
    let (mut batches, mut start, mut bytes, mut total) = (Vec::new(), 0, 0, 0);
    for (index, item) in items.iter().enumerate() {
        bytes += size(item);
        if bytes >= BATCH_BYTES || index + 1 == items.len() {
            batches.push((&items[start..=index], Mutex::new(Ok(Vec::new()))));
            (start, total, bytes) = (index + 1, total + bytes, 0);
        }
    }
    // Batches are taken in order, so all those before one that fails are finished too.
    let (next, has_failed) = (AtomicUsize::new(0), AtomicBool::new(false));
    let work = || {
        let mut parser = Parser::new(scope);
        while !has_failed.load(Relaxed)
            && let Some((batch, outcome)) = batches.get(next.fetch_add(1, Relaxed))
        {
            let mut parsed = Vec::with_capacity(batch.len());
            let status =
                batch.iter().try_for_each(|item| parse(&mut parser, item).map(|one| parsed.push(one)));
            has_failed.fetch_or(status.is_err(), Relaxed);
            *outcome.lock() = status.map(|()| parsed);
        }
    };
    match total / BYTES_PER_THREAD {
        0 | 1 => work(),
        useful => rayon::in_place_scope(|pool| {
            (1..useful.min(rayon::current_num_threads())).for_each(|_| pool.spawn(|_| work()));
            work();
        }),
    }
    let outcomes = batches.into_iter().map(|(_, outcome)| outcome.into_inner());
    Ok(outcomes.collect::<Parsed<Vec<_>>>()?.into_iter().flatten())
}

/// Runs two passes over a text of this size, side by side if that pays. The first stays on this thread.
pub(super) fn both<A, B: Send>(
    bytes: usize,
    first: impl FnOnce() -> A,
    second: impl FnOnce() -> B + Send,
) -> (A, B) {
    if bytes < 4 * BYTES_PER_THREAD {
        return (first(), second());
    }
    let mut outcome = None;
    let own = rayon::in_place_scope(|pool| {
        pool.spawn(|_| outcome = Some(second()));
        first()
    });
    (own, outcome.expect("the scope waits for what it spawns"))
}
