//! `jit-host show`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use jit_host::ir::Module;
use jit_host::{Config, Cpu, Tiering};

use crate::{Result, output};

const EXAMPLES: &str = "\
Examples:
  jit-host show sort.ll --function partition
  jit-host show sort.ll --function partition --tier baseline --only machine

Nothing runs, so the optimizer has no profile, and the baseline tier is shown without its counters.
For the IR that a real run optimized, show the file that `run --dump-current` writes.";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    module: PathBuf,
    /// The function to show
    #[arg(long, value_name = "NAME")]
    function: String,
    /// The tier to compile it for
    #[arg(long, value_enum, default_value = "optimized")]
    tier: Tier,
    /// The instructions that code may use: a level such as x86-64-v3 or armv8-a, or native
    #[arg(long, value_name = "LEVEL", default_value = "native")]
    cpu: Cpu,
    /// Show one form, and no headings
    #[arg(long, value_enum, value_name = "FORM")]
    only: Option<Form>,
    /// A shared library whose variables the function uses
    #[arg(long = "load", value_name = "LIBRARY")]
    libraries: Vec<PathBuf>,
    /// Compile as if any function might yet be redefined
    #[arg(long)]
    unsealed: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Tier {
    Baseline,
    Optimized,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Form {
    Loops,
    Ir,
    Cranelift,
    Machine,
}

impl Options {
    pub fn print(self) -> Result {
        let host = Config::new()
            .cpu(self.cpu)
            .tiering(Tiering::Baseline)
            .threads(0)
            .sealed(!self.unsealed)
            .build()?;
        for library in &self.libraries {
            // SAFETY: the user has asked for this library.
            unsafe { host.open_library(library) }?;
        }
        host.load(Module::open(host.types(), &self.module)?)?;
        let tier = match self.tier {
            Tier::Baseline => jit_host::Tier::Baseline,
            Tier::Optimized => jit_host::Tier::Optimized,
        };
        let listing = host.listing(&self.function, tier)?;
        let cranelift_ir =
            listing.cranelift_ir.as_deref().unwrap_or("; This code is made without Cranelift.");
        let loops: Vec<_> = listing.loops.iter().map(|remark| format!("; {remark}")).collect();
        let loops = loops.join("\n");
        let forms = [
            (Form::Loops, "Loops", &*loops),
            (Form::Ir, "IR", &*listing.ir),
            (Form::Cranelift, "Cranelift IR", cranelift_ir),
            (Form::Machine, "Machine code", &listing.machine_code),
        ];
        let section = |&(form, title, text): &(Form, &str, &str)| match self.only {
            Some(only) => (only == form).then(|| format!("{}\n", text.trim_matches('\n'))),
            None => (!text.is_empty()).then(|| format!(";; {title}\n{}\n", text.trim_matches('\n'))),
        };
        let sections: Vec<_> = forms.iter().filter_map(section).collect();
        output::print(&sections.join("\n"))
    }
}
