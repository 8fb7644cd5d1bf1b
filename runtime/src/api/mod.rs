//! The handles that an embedder holds.

mod assumption;
mod collectors;
mod config;
mod handles;
mod host;
mod pack;
mod unit;

pub use assumption::Assumption;
pub use config::Config;
pub use handles::{DynamicFunction, HostFunction, Passable, Signature, TypedFunction};
pub use host::Host;
pub use pack::pack;
pub use unit::LoadedUnit;
