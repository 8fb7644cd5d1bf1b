//! What `run` writes when the program ends.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use clap::Args;
use jit_host::Host;

use super::process;
use super::trace::Trace;
use crate::output::{cannot_write, print_aside};
use crate::{Result, tools};

#[derive(Args, Clone)]
#[group(skip)]
pub struct Options {
    /// At the end, print what was compiled and published
    #[arg(long)]
    stats: bool,
    /// At the end, write the same as JSON
    #[arg(long, value_name = "FILE")]
    stats_json: Option<PathBuf>,
    /// Write a timeline of each thread's work, which opens in Perfetto
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// At the end, write the program with its unoptimized bodies
    #[arg(long, value_name = "FILE", value_parser = |path: &str| tools::output_path(path, &["ll", "jhm"]))]
    dump_pristine: Option<PathBuf>,
    /// At the end, write the program with the bodies that it was running
    #[arg(long, value_name = "FILE", value_parser = |path: &str| tools::output_path(path, &["ll", "jhm"]))]
    dump_current: Option<PathBuf>,
}

pub struct Reports {
    /// A forked child inherits the exit handlers, and must not write its parent's reports.
    process: u32,
    pending: Mutex<Option<(Options, Option<Trace>)>>,
}

impl Reports {
    pub fn begin(mut options: Options) -> Result<Self> {
        // The program may change its working directory.
        for path in [&mut options.stats_json, &mut options.dump_pristine, &mut options.dump_current]
            .into_iter()
            .flatten()
        {
            if path != "-" {
                *path = std::path::absolute(&path)?;
            }
        }
        let trace = options.trace.as_deref().map(Trace::start).transpose()?;
        Ok(Self { process: std::process::id(), pending: Mutex::new(Some((options, trace))) })
    }

    /// Is this the process that was started, and no forked child?
    pub fn are_for_this_process(&self) -> bool {
        self.process == std::process::id()
    }

    /// Writes the reports, the first time that it is called.
    pub fn finish(&self, host: &Host) -> Result {
        let pending = self
            .pending
            .try_lock()
            .ok()
            .filter(|_| self.are_for_this_process())
            .and_then(|mut pending| pending.take());
        let Some((options, trace)) = pending else { return Ok(()) };
        let _quiet = process::BrokenPipes::fail();
        host.write_cache();
        let written = options.write(host);
        written.and(trace.map_or(Ok(()), Trace::finish))
    }
}

impl Options {
    fn write(&self, host: &Host) -> Result {
        let stats = || serde_json::to_value(host.stats());
        if let Some(path) = &self.stats_json {
            write_json(path, &stats()?)?;
        }
        if let Some(path) = &self.dump_pristine {
            tools::write(&host.pristine_module()?, Some(path))?;
        }
        if let Some(path) = &self.dump_current {
            tools::write(&host.current_module()?, Some(path))?;
        }
        if self.stats {
            for (name, count) in stats()?.as_object().into_iter().flatten() {
                print_aside(&format!("{:>12} {}\n", count.to_string(), name.replace('_', " ")))?;
            }
        }
        Ok(())
    }
}

pub fn write_json(path: &Path, value: &serde_json::Value) -> Result {
    fs::write(path, format!("{value:#}\n")).map_err(|cause| cannot_write(path.display(), cause))
}
