//! The runtime, through its public API.

mod fixture;
mod latency;
mod lifetime;
mod process;
mod publication;
mod signatures;
mod snapshots;
mod units;
