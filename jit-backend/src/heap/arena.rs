//! Each core allocates from an arena of its own, which draws on the heap's supply a chunk at a time.
//!
//! An arena's locks are taken before the supply's, and the arenas' in their order.

use std::mem::take;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use cranelift_codegen::isa::OwnedTargetIsa;

use super::Shared;
use super::ranges::Ranges;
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
    pub data: Mutex<Stock>,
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

    /// The address beyond which nothing is in use.
    pub fn top(&self) -> usize {
        self.ranges.top()
    }

    /// At least `size` bytes, and up to a chunk if the hole that suits them best has that much.
    fn take(&mut self, size: usize, align: usize) -> Option<Range<usize>> {
        let most = self.allowance.min(if size > MOST_BYTES_FROM_A_CHUNK { size } else { CHUNK_BYTES });
        self.ranges.allocate(size..=most, align).inspect(|taken| self.allowance -= taken.len())
    }

    fn put_back(&mut self, range: Range<usize>) {
        self.allowance += range.len();
        self.ranges.free(range);
    }
}

/// One kind of an arena's memory.
pub(super) trait Space {
    fn allocate(&mut self, size: usize, align: usize, supply: &Mutex<Supply>) -> Option<Range<usize>>;
    fn free(&mut self, range: Range<usize>, supply: &Mutex<Supply>);
    /// Gives the supply all that is not in use.
    fn surrender(&mut self, supply: &Mutex<Supply>);
}

/// The free addresses that an arena holds.
#[derive(Default)]
pub(super) struct Stock {
    ranges: Ranges,
    bytes: usize,
}

impl Space for Stock {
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
        take(self).ranges.into_holes().for_each(|hole| supply.put_back(hole));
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
    /// A copy, because installing code counts a reference to it.
    pub isa: Option<OwnedTargetIsa>,
}

impl CodeStock {
    fn release_quarantine(&mut self, supply: &Mutex<Supply>) {
        let (bytes, mut dropped) = (take(&mut self.quarantined_bytes), take(&mut self.quarantine));
        if bytes > 0 && !host::serialize_cores() {
            // Those addresses are lost, but they hold no code that should count against the limit.
            host::lock(supply).allowance += bytes;
            return;
        }
        dropped.sort_unstable_by_key(|range| range.start);
        for run in dropped.chunk_by(|range, next| range.end == next.start) {
            self.stock.free(run[0].start..run[run.len() - 1].end, supply);
        }
    }
}

impl Space for CodeStock {
    fn allocate(&mut self, size: usize, align: usize, supply: &Mutex<Supply>) -> Option<Range<usize>> {
        self.stock.allocate(size, align, supply).inspect(|_| self.live += size)
    }

    fn free(&mut self, range: Range<usize>, supply: &Mutex<Supply>) {
        self.live -= range.len();
        self.freed += range.len();
        self.quarantined_bytes += range.len();
        self.quarantine.push(range);
        if self.quarantined_bytes >= QUARANTINE_BYTES {
            self.release_quarantine(supply);
        }
    }

    fn surrender(&mut self, supply: &Mutex<Supply>) {
        self.release_quarantine(supply);
        self.stock.surrender(supply);
    }
}
