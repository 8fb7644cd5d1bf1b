//! What a host counts.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use jit_host_backend::PerCore;

use super::Engine;
use crate::process::fork;

macro_rules! statistics {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// A host's figures so far.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
        #[non_exhaustive]
        pub struct Stats {
            $($(#[$doc])* pub $name: u64,)*
            /// Optimizations and redefinitions together.
            pub publications: u64,
            /// The bytes of machine code that exist now, retired code and stubs included.
            pub code_bytes_live: u64,
            /// The bytes of machine code that have been freed.
            pub code_bytes_freed: u64,
        }

        #[derive(Default)]
        pub(crate) struct Counters {
            $(pub(crate) $name: Counter,)*
        }

        impl Counters {
            fn sum(all: &PerCore<Self>) -> Stats {
                Stats { $($name: all.iter().map(|own| own.$name.get()).sum(),)* ..Stats::default() }
            }
        }
    };
}

statistics! {
    /// Compilations, in any tier.
    functions_compiled,
    /// Optimized functions and loop continuations that took effect.
    optimizations,
    /// Definitions that were published.
    redefinitions,
    /// The times that a running loop moved into optimized code.
    loop_entries,
    /// The times that a call left optimized code, on a path that had never run or since a callee had been redefined.
    exits_taken,
    /// The optimizations that took the place of earlier ones.
    reoptimizations,
    /// The loops that were vectorized in optimized code that took effect.
    loops_vectorized,
    /// Pieces of work that were refused because a definition had changed meanwhile.
    stale_rejected,
    /// The times that an optimizer failed or panicked.
    optimizer_failures,
    /// The times that the passes or the code generator settled for less, since a function was past their budget.
    over_budget,
    /// The pieces of code that came from the cache.
    cache_hits,
    /// Those that were compiled, though there is a cache.
    cache_misses,
}

#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    pub(super) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub(crate) fn add(&self, amount: usize) {
        self.0.fetch_add(amount as u64, Relaxed);
    }
}

impl Engine {
    pub(crate) fn stats(&self) -> Stats {
        let _busy = fork::postpone();
        let counted = Counters::sum(&self.counters);
        Stats {
            publications: counted.optimizations + counted.redefinitions,
            code_bytes_live: self.heap.code_bytes_live() as u64,
            code_bytes_freed: self.heap.code_bytes_freed() as u64,
            ..counted
        }
    }
}
