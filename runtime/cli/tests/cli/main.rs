//! The `jit-host` command, as a user runs it.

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
