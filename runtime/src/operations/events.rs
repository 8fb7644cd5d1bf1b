//! What a host announces.

use jit_host_ir::Name;

use super::Change;
use crate::process::error::Error;

/// Something that a host's [observer](crate::Config::observer) hears of.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// New code took effect.
    Published {
        /// The function that it belongs to.
        function: Name,
        /// What kind of change it is.
        change: Change,
        /// Whether it is the continuation of one of the function's loops.
        enters_loop: bool,
        /// Its size.
        code_bytes: usize,
    },
    /// Retired code has been freed. It is heard within a later publication, load of a unit, or
    /// [`reclaim`](crate::Host::reclaim), and not when the host ends.
    Freed {
        /// The function that it belonged to.
        function: Name,
        /// If the function itself has gone, the address that it had. Nothing else gets that until the observer returns.
        address: Option<usize>,
    },
    /// An optimizer failed or panicked. The function goes on in the code that it has.
    OptimizerFailed {
        /// The function that was hot.
        function: Name,
        /// What went wrong.
        error: Error,
    },
}
