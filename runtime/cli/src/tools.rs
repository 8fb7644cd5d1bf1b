//! The commands that read and write modules without running them.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use jit_host::Problem;
use jit_host::ir::mover::{self, Reach};
use jit_host::ir::{self, Module, Types};
use jit_host::optimizers::Pipeline;

use crate::Result;
use crate::output::{complain, print, remark};

#[derive(Subcommand)]
pub enum Command {
    /// Verifies modules, and lists whatever in them cannot run here
    Check {
        #[arg(required = true, value_name = "MODULE")]
        modules: Vec<PathBuf>,
    },
    /// Writes a module as text, or in the form that -o names
    Print {
        module: PathBuf,
        #[command(flatten)]
        output: Output,
    },
    /// Writes a module in the binary form, which starts fastest
    Pack {
        module: PathBuf,
        /// Where to write it
        #[arg(short, long, value_name = "OUT.jhm", value_parser = |path: &str| output_path(path, &["jhm"]))]
        output: PathBuf,
    },
    /// Optimizes a module
    #[command(after_help = "Example:\n  jit-host opt small.ll --passes promote,dead-code")]
    Opt {
        module: PathBuf,
        /// The passes to run, in place of the whole pipeline
        #[arg(long, value_name = "A,B")]
        passes: Option<Pipeline>,
        #[command(flatten)]
        output: Output,
    },
    /// Links modules into one, by LLVM's rules
    Link {
        #[arg(required = true, value_name = "MODULE")]
        modules: Vec<PathBuf>,
        #[command(flatten)]
        output: Output,
    },
    /// Takes functions out into a module of their own
    Extract {
        module: PathBuf,
        /// The functions to take
        #[arg(long = "function", value_name = "NAME", required = true, num_args = 1..)]
        functions: Vec<String>,
        /// Also take every function and variable that they reach
        #[arg(long)]
        recursive: bool,
        #[command(flatten)]
        output: Output,
    },
    /// Renumbers address spaces, all at once
    #[command(after_help = "Example:\n  jit-host renumber kernel.ll --map 1=3,3=4")]
    Renumber {
        module: PathBuf,
        /// Which address space becomes which
        #[arg(long, value_name = "FROM=TO", required = true, value_delimiter = ',', value_parser = address_spaces)]
        map: Vec<(u32, u32)>,
        #[command(flatten)]
        output: Output,
    },
}

#[derive(Args)]
pub struct Output {
    /// Where to write: .ll is text and .jhm is binary [default: text on standard output]
    #[arg(short, long, value_name = "OUT", value_parser = |path: &str| output_path(path, &["ll", "jhm"]))]
    output: Option<PathBuf>,
}

pub fn output_path(path: &str, extensions: &[&str]) -> Result<PathBuf, String> {
    let is_known =
        Path::new(path).extension().is_some_and(|found| extensions.iter().any(|&known| found == known));
    let is_standard_output = path == "-" && extensions.contains(&"ll");
    (is_known || is_standard_output)
        .then(|| path.into())
        .ok_or_else(|| format!("the name must end in .{}", extensions.join(" or .")))
}

fn address_spaces(pair: &str) -> Result<(u32, u32)> {
    let (from, to) = pair.split_once('=').ok_or("write each pair as FROM=TO")?;
    Ok((from.trim().parse()?, to.trim().parse()?))
}

impl Command {
    pub fn run(self) -> Result {
        let types = Types::new();
        let open = |path: &PathBuf| Module::open(&types, path);
        let (module, output) = match self {
            Self::Check { modules } => return check(&types, &modules),
            Self::Print { module, output } => (open(&module)?, output.output),
            Self::Pack { module, output } => {
                let module = open(&module)?;
                jit_host::pack(&module, output)?;
                note_losses(&module);
                return Ok(());
            }
            Self::Opt { module, passes, output } => {
                let mut module = open(&module)?;
                passes.unwrap_or_default().run_on_module(&mut module)?;
                (module, output.output)
            }
            Self::Link { modules, output } => {
                let modules = modules.iter().map(open).collect::<Result<Vec<_>, _>>()?;
                mover::check_targets(&modules)
                    .unwrap_or_else(|mismatch| remark(format_args!("warning: {mismatch}")));
                (mover::link_across_targets(&modules)?, output.output)
            }
            Self::Extract { module, functions, recursive, output } => {
                let module = open(&module)?;
                let functions =
                    functions.iter().map(|name| module.find(name)).collect::<Result<Vec<_>, _>>()?;
                let reach = if recursive { Reach::Recursive } else { Reach::Declare };
                (mover::extract(&module, &functions, reach)?, output.output)
            }
            Self::Renumber { module, map, output } => {
                (mover::renumber(&open(&module)?, &map)?, output.output)
            }
        };
        write(&module, output.as_deref())?;
        // The process is about to end, which frees it all at once.
        std::mem::forget(module);
        Ok(())
    }
}

pub fn write(module: &Module, path: Option<&Path>) -> Result {
    match path.filter(|&path| path != "-") {
        Some(path) => module.save(path)?,
        None => print(&module.to_text()?)?,
    }
    note_losses(module);
    Ok(())
}

fn note_losses(module: &Module) {
    if module.lacks_rich_debug_info {
        remark(
            "note: of the bitcode's debug information, source lines were kept; variables and types were left out",
        );
    }
}

fn check(types: &Types, paths: &[PathBuf]) -> Result {
    let problems_of = |path: &PathBuf| -> Result<Vec<String>> {
        let module = Module::open(types, path)?;
        ir::verify::module(&module)?;
        Ok(located(path, &Problem::unsupported_in(&module)?))
    };
    let mut problems: Vec<_> = paths
        .iter()
        .flat_map(|path| problems_of(path).unwrap_or_else(|error| vec![error.to_string()]))
        .collect();
    let Some(last) = problems.pop() else { return Ok(()) };
    problems.iter().for_each(complain);
    Err(last.into())
}

/// Each problem's message, with its place in the file if that is text.
pub fn located<'a>(path: &Path, problems: impl IntoIterator<Item = &'a Problem>) -> Vec<String> {
    let finding = |problem: &'a Problem| ir::Finding {
        symbol: &problem.symbol,
        inst: problem.inst,
        message: problem.error.to_string(),
    };
    let findings: Vec<_> = problems.into_iter().map(finding).collect();
    ir::locate_all(path, &findings).iter().map(ToString::to_string).collect()
}
