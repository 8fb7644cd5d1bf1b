//! The `jit-host` command, as a user runs it.

mod folder;
mod input;
mod moving;
mod output;
mod running;
mod stress;
mod watching;
