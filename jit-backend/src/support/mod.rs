//! What compiled code calls while it runs.

pub(crate) mod numbers;
mod per_thread;
mod thread_local;

pub use thread_local::ThreadLocal;
