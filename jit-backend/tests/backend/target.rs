//! Compiles and starts programs for the processor that the tests are for, which may be emulated.

#![allow(dead_code, reason = "each crate's tests use a part")]

use std::env::var_os;
use std::ffi::OsStr;
use std::process::Command;

pub fn program(path: impl AsRef<OsStr>) -> Command {
    let Some(emulator) = var_os("EMULATOR") else { return Command::new(path) };
    let mut command = Command::new(emulator);
    command.arg(path);
    command
}

pub fn c_compiler() -> Command {
    Command::new(var_os("TARGET_CC").unwrap_or("cc".into()))
}
