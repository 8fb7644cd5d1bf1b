//! The `jit-host` command, as a user runs it.

mod folder;
mod moving;
