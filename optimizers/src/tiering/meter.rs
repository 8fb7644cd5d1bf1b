//! How much a body has run, which its counters tell without the body.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The words in a cache line.
pub(super) const LINE_WORDS: usize = 8;

/// The part of a body's [`Probes`](super::Probes) that is needed to tell when it is hot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Meter {
    /// The number of sets of counters.
    pub shards: usize,
    /// The words in each.
    pub shard_words: usize,
    /// The number of its [loop entries](super::Probes::loop_entries).
    pub loop_entries: usize,
    /// The number of its instructions.
    pub size: usize,
    /// For each of the first counters, the instructions that one run of its block stands for.
    pub weights: Vec<i64>,
}

impl Meter {
    /// The number of 64-bit words that the counters take, and the bytes that they must be aligned to.
    pub fn layout(&self) -> (usize, usize) {
        (self.shards * self.shard_words, if self.shards > 1 { 8 * LINE_WORDS } else { 8 })
    }

    /// One counter of each shard.
    pub(super) fn in_shards(&self, words: &[AtomicU64], index: usize) -> impl Iterator<Item = u64> {
        words[index..].iter().step_by(self.shard_words).map(|word| word.load(Relaxed))
    }

    pub(super) fn total(&self, words: &[AtomicU64], index: usize) -> u64 {
        self.in_shards(words, index).fold(0, u64::wrapping_add)
    }

    /// How often the body has been called.
    pub fn calls(&self, words: &[AtomicU64]) -> u64 {
        self.total(words, 0)
    }

    /// Roughly how many instructions have run.
    pub fn work(&self, words: &[AtomicU64]) -> u64 {
        let spent = |(index, weight): (usize, &i64)| weight.wrapping_mul(self.total(words, index) as i64);
        self.weights.iter().enumerate().map(spent).fold(0, i64::wrapping_add).max(0) as u64
    }
}
