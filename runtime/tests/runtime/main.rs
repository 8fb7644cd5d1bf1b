//! The runtime, through its public API.

mod boundary;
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
mod refusals;
mod signatures;
mod snapshots;
mod stack;
mod strict;
mod support;
mod tail_calls;
mod thread_state;
mod units;
