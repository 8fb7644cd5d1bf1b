//! The runtime, through its public API.

mod coroutines;
mod embedding;
mod faults;
mod fixture;
mod inspecting;
mod latency;
mod lifetime;
mod meaning;
mod optimizing;
mod process;
mod publication;
mod signatures;
mod snapshots;
mod support;
mod units;
