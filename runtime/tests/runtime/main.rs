//! The runtime, through its public API.

mod address_space;
mod boundary;
mod budget;
mod census;
mod coroutines;
mod embedding;
mod exceptions;
mod faults;
mod fixture;
mod hooks;
mod inspecting;
mod latency;
mod layers;
mod leaks;
mod lifetime;
mod linking;
mod loops;
mod meaning;
mod names;
mod optimizing;
mod overtaking;
mod process;
mod publication;
mod refusals;
mod replacing;
#[path = "../../../jit-backend/tests/backend/sandbox.rs"]
mod sandbox;
mod signals;
mod signatures;
mod snapshots;
mod stack;
mod strict;
mod support;
mod tail_calls;
mod thread_state;
mod units;
