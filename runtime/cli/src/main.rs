//! The `jit-host` command.

mod demo;
mod run;
mod show;
mod stress;
mod tools;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// The compilers allocate much, and must not share a heap with the program: its signal handlers may need a
/// first call compiled while it is inside `malloc`.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A failure that has nothing left to add but its message.
type Result<T = (), E = Box<dyn std::error::Error + Send + Sync>> = std::result::Result<T, E>;

const EXAMPLES: &str = "\
Examples:
  jit-host demo
  clang -O2 -c -emit-llvm hello.c && jit-host run hello.bc -- some arguments
  jit-host run --load libstdc++.so.6 main.ll shapes.ll
  jit-host run --watch game.ll
  jit-host show hello.bc --function main
  jit-host pack big.ll -o big.jhm
  jit-host extract big.jhm --function parse --recursive

A module is LLVM IR as text or bitcode, or a .jhm file; `-` is standard input.
Exit status: the program's own for `run`; otherwise 0, 1 for bad input, or 2 for bad usage.";

/// Runs LLVM IR on a concurrent JIT, and checks, links and transforms it.
#[derive(Parser)]
#[command(name = "jit-host", version, after_help = EXAMPLES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Shows optimizer threads publishing into a running program
    Demo,
    /// Links the modules and calls main
    Run(run::Options),
    /// Shows a function's IR, Cranelift IR and machine code in a tier
    Show(show::Options),
    #[command(flatten)]
    Tool(tools::Command),
    /// Checks results on some threads while others replace, optimize and unload the code
    Stress(stress::Options),
}

fn main() -> ExitCode {
    run::process::restore_broken_pipe_signal();
    let outcome = match Arguments::parse().command {
        Command::Demo => demo::show(),
        Command::Run(options) => run::start(options),
        Command::Show(options) => options.print(),
        Command::Tool(command) => command.run(),
        Command::Stress(options) => stress::start(options),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            complain(error);
            ExitCode::FAILURE
        }
    }
}

fn complain(message: impl std::fmt::Display) {
    eprintln!("error: {message}");
}
