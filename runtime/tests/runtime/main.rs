//! The runtime, through its public API.

mod address_space;
mod assumptions;
mod backtraces;
mod boundary;
mod budget;
mod building;
mod cache;
mod census;
mod coroutines;
mod embedding;
mod exceptions;
mod exits;
mod faults;
mod fixture;
mod guards;
mod hooks;
mod inspecting;
mod latency;
mod layers;
mod leaks;
mod lifetime;
mod limbs;
mod linking;
mod loops;
mod meaning;
mod model;
mod names;
mod optimizing;
mod overtaking;
mod process;
#[path = "../../../jit-backend/tests/backend/processor.rs"]
mod processor;
mod publication;
mod refusals;
mod releasing;
mod replacing;
#[cfg(target_arch = "x86_64")]
#[path = "../../../jit-backend/tests/backend/sandbox.rs"]
mod sandbox;
mod signals;
mod signatures;
mod snapshots;
mod stack;
mod strict;
mod support;
mod tail_calls;
#[path = "../../../jit-backend/tests/backend/target.rs"]
mod target;
mod thread_state;
mod units;
