//! Shares entities out among threads, each of which keeps one parser and its caches throughout.

use super::Parser;
use super::cursor::Parsed;
use super::scope::Scope;
use crate::parallel;

/// A thread takes about this many bytes at a time.
const BATCH_BYTES: usize = 16 << 10;
/// Less text than this for each thread is read sooner than the thread starts.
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
            batches.push(&items[start..=index]);
            (start, total, bytes) = (index + 1, total + bytes, 0);
        }
    }
    parallel::try_map_batches(&batches, total / BYTES_PER_THREAD, || Parser::new(scope), parse)
}

/// Runs two passes over a text of this size, side by side if that pays. The first stays on this thread.
pub(super) fn both<A, B: Send>(
    bytes: usize,
    first: impl FnOnce() -> A,
    second: impl FnOnce() -> B + Send,
) -> (A, B) {
    if bytes < 4 * BYTES_PER_THREAD { (first(), second()) } else { parallel::join(first, second) }
}
