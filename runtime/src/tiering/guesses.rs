//! Which functions are worth compiling before they are called.
//!
//! A guess saves its own compile time if it is right, and costs as much either way. So the likeliest comes
//! first, whatever its size. Each function that has run, or is likely to, makes its callees likelier.

use std::collections::BinaryHeap;
use std::time::{Duration, Instant};

use jit_host_ir::SymbolId;
use rustc_hash::FxHashMap;

use crate::code::LikelyCallee;

/// A function that is less likely than this to be called is left alone.
const LEAST_CHANCE: f32 = 0.05;
/// The chance of a call that seems certain.
const TRUST: f32 = 0.8;
/// A program that has made no first call for this long is taken to have its code.
const SETTLING: Duration = Duration::from_millis(2);

#[derive(Default)]
pub(super) struct Guesses {
    /// Positive floats are ordered as their bits are. An entry counts only while it agrees with `chances`.
    queue: BinaryHeap<(u32, SymbolId)>,
    chances: FxHashMap<SymbolId, f32>,
    latest_first_call: Option<Instant>,
}

impl Guesses {
    /// Notes the callees of a function that has just been called for the first time.
    pub(super) fn note_first_call(&mut self, callees: &[LikelyCallee]) {
        self.latest_first_call = Some(Instant::now());
        self.add(1.0, callees);
    }

    /// Is the program still making first calls, and so waiting for compilers more than for slow code?
    pub(super) fn are_urgent(&self) -> bool {
        self.latest_first_call.is_some_and(|latest| latest.elapsed() < SETTLING)
    }

    /// Notes the callees of a function that has this chance of being called.
    pub(super) fn add(&mut self, chance: f32, callees: &[LikelyCallee]) {
        for &(callee, share) in callees {
            let known = self.chances.entry(callee).or_default();
            *known += (1.0 - *known) * chance * share * TRUST;
            if *known >= LEAST_CHANCE {
                self.queue.push((known.to_bits(), callee));
            }
        }
    }

    pub(super) fn take(&mut self) -> Option<LikelyCallee> {
        while let Some((bits, callee)) = self.queue.pop() {
            if self.chances.get(&callee).is_some_and(|chance| chance.to_bits() == bits) {
                return self.chances.remove_entry(&callee);
            }
        }
        None
    }
}
