//! The runtime, through its public API.

mod budget;
mod coroutines;
mod embedding;
mod exceptions;
mod faults;
mod fixture;
mod hooks;
mod inspecting;
mod latency;
mod lifetime;
mod linking;
mod meaning;
mod optimizing;
mod overtaking;
mod process;
mod publication;
mod signatures;
mod snapshots;
mod stack;
mod strict;
mod support;
mod thread_state;
mod units;
