//! The runtime, through its public API.

mod coroutines;
mod embedding;
mod faults;
mod fixture;
mod hooks;
mod inspecting;
mod latency;
mod lifetime;
mod meaning;
mod optimizing;
mod overtaking;
mod process;
mod publication;
mod signatures;
mod snapshots;
mod strict;
mod support;
mod units;
