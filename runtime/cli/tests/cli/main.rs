//! The `jit-host` command, as a user runs it.

mod folder;
mod moving;
mod running;
mod stress;
mod watching;
