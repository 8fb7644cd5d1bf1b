//! The `jit-host` command, as a user runs it.

#[cfg(target_arch = "x86_64")]
mod cache;
mod folder;
mod input;
mod moving;
mod output;
mod running;
mod stress;
#[path = "../../../../jit-backend/tests/backend/target.rs"]
mod target;
mod watching;
