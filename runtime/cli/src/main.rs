//! The `jit-host` command.

#![deny(clippy::print_stdout, clippy::print_stderr, reason = "they panic; see `output`")]

mod demo;
mod output;
mod run;
mod show;
mod stress;
mod tools;

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use jit_host_allocator as _;
use output::complain;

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
    run::process::share_one_arena();
    let outcome = match Arguments::try_parse() {
        Ok(arguments) => arguments.command.run(),
        Err(misuse) if misuse.use_stderr() => misuse.exit(),
        Err(help) if std::io::stdout().is_terminal() => help.exit(),
        Err(help) => output::print(&help.to_string()),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            complain(error);
            ExitCode::FAILURE
        }
    }
}

impl Command {
    fn run(self) -> Result {
        match self {
            Self::Demo => demo::show(),
            Self::Run(options) => run::start(options),
            Self::Show(options) => options.print(),
            Self::Tool(command) => command.run(),
            Self::Stress(options) => stress::start(options),
        }
    }
}
