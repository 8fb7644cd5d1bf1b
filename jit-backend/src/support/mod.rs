//! What compiled code calls while it runs.

mod thread_local;

pub use thread_local::ThreadLocal;
