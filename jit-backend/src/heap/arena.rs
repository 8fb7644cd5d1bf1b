//! Each core allocates from an arena of its own, which draws on the heap's supply a chunk at a time.
//!
//! An arena's locks are taken before the supply's, and the arenas' in their order.

use std::mem::take;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::Shared;
use super::ranges::Ranges;
use super::relocator::Relocator;
use crate::host;

const CHUNK_BYTES: usize = 16 << 10;
/// Anything larger comes straight from the supply, since it could leave much of a chunk unused.
const MOST_BYTES_FROM_A_CHUNK: usize = CHUNK_BYTES / 16;
/// A stock that has grown beyond this goes back to the supply.
const MOST_BYTES_IN_STOCK: usize = 256 << 10;
/// Dropped code waits until there is this much, since making it safe to reuse interrupts every core.
const QUARANTINE_BYTES: usize = 32 << 10;

pub(super) struct Arena {
    pub heap: Arc<Shared>,
    // A forked child unlocks these, which parking_lot's locks do not survive if a thread was waiting.
    pub code: Mutex<CodeStock>,
    pub data: Mutex<DataStock>,
}

impl Arena {
    pub fn new(heap: &Arc<Shared>) -> Self {
        Self { heap: Arc::clone(heap), code: Mutex::default(), data: Mutex::default() }
    }
}

/// The addresses that no arena holds.
pub(super) struct Supply {
    ranges: Ranges,
    /// How many more bytes it may hand out.
    allowance: usize,
}

impl Supply {
    pub fn new(all: Range<usize>, limit: usize) -> Self {
        Self { ranges: Ranges::new(all), allowance: limit }
    }

    /// At least `size` bytes, and up to a chunk if the hole that suits them best has that much.
    fn take(&mut self, size: usize, align: usize) -> Option<Range<usize>> {
        let most = self.allowance.min(if size > MOST_BYTES_FROM_A_CHUNK { size } else { CHUNK_BYTES });
        let taken = self.ranges.allocate(size..=most, align)?;
        self.allowance -= taken.len();
        Some(taken)
    }

    fn put_back(&mut self, range: Range<usize>) {
        self.allowance += range.len();
        self.ranges.free(range);
    }
}

/// One kind of an arena's memory.
pub(super) trait Space {
    fn allocate(&mut self, size: usize, align: usize, heap: &Shared) -> Option<Range<usize>>;
    fn free(&mut self, range: Range<usize>, heap: &Shared);
    /// Gives the supply all that is not in use.
    fn surrender(&mut self, heap: &Shared);
}

/// The free addresses that an arena holds.
#[derive(Default)]
struct Stock {
    ranges: Ranges,
    bytes: usize,
}

impl Stock {
    fn allocate(&mut self, size: usize, align: usize, supply: &Mutex<Supply>) -> Option<Range<usize>> {
        if let Some(range) = self.ranges.allocate(size..=size, align) {
            self.bytes -= size;
            return Some(range);
        }
        let Range { start, end } = host::lock(supply).take(size, align)?;
        self.free(start + size..end, supply);
        Some(start..start + size)
    }

    fn free(&mut self, range: Range<usize>, supply: &Mutex<Supply>) {
        self.bytes += range.len();
        self.ranges.free(range);
        if self.bytes > MOST_BYTES_IN_STOCK {
            self.surrender(supply);
        }
    }

    fn surrender(&mut self, supply: &Mutex<Supply>) {
        let mut supply = host::lock(supply);
        for hole in take(self).ranges.into_holes() {
            supply.put_back(hole);
        }
    }
}

#[derive(Default)]
pub(super) struct DataStock(Stock);

impl Space for DataStock {
    fn allocate(&mut self, size: usize, align: usize, heap: &Shared) -> Option<Range<usize>> {
        self.0.allocate(size, align, &heap.data)
    }

    fn free(&mut self, range: Range<usize>, heap: &Shared) {
        self.0.free(range, &heap.data);
    }

    fn surrender(&mut self, heap: &Shared) {
        self.0.surrender(&heap.data);
    }
}

#[derive(Default)]
pub(super) struct CodeStock {
    stock: Stock,
    /// Dropped, but perhaps still in some core's pipeline.
    quarantine: Vec<Range<usize>>,
    quarantined_bytes: usize,
    pub live: usize,
    pub freed: usize,
    /// Whoever installs code takes it out meanwhile.
    pub relocator: Option<Box<Relocator>>,
}

impl CodeStock {
    /// Takes back addresses at which nothing has been written.
    pub fn give_back(&mut self, range: Range<usize>, heap: &Shared) {
        self.live -= range.len();
        self.stock.free(range, &heap.code);
    }

    fn release_quarantine(&mut self, heap: &Shared) {
        let (bytes, mut dropped) = (take(&mut self.quarantined_bytes), take(&mut self.quarantine));
        dropped.sort_unstable_by_key(|range| range.start);
        let Some((first, last)) = dropped.first().zip(dropped.last()) else { return };
        if !heap.memory.flush_instructions(first.start..last.end) {
            // Those addresses are lost, but they hold no code that should count against the limit.
            host::lock(&heap.code).allowance += bytes;
            return;
        }
        for run in dropped.chunk_by(|range, next| range.end == next.start) {
            self.stock.free(run[0].start..run[run.len() - 1].end, &heap.code);
        }
    }
}

impl Space for CodeStock {
    fn allocate(&mut self, size: usize, align: usize, heap: &Shared) -> Option<Range<usize>> {
        let range = self.stock.allocate(size, align, &heap.code)?;
        self.live += size;
        Some(range)
    }

    fn free(&mut self, range: Range<usize>, heap: &Shared) {
        self.live -= range.len();
        self.freed += range.len();
        self.quarantined_bytes += range.len();
        self.quarantine.push(range);
        if self.quarantined_bytes >= QUARANTINE_BYTES {
            self.release_quarantine(heap);
        }
    }

    fn surrender(&mut self, heap: &Shared) {
        self.release_quarantine(heap);
        self.stock.surrender(&heap.code);
    }
}
