//! What `run` writes when the program ends.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use clap::Args;
use jit_host::Host;
use tracing_chrome::{ChromeLayerBuilder, FlushGuard};
use tracing_subscriber::prelude::*;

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
    pending: Mutex<Option<(Options, Option<FlushGuard>)>>,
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
        let trace = options.trace.as_deref().map(start_trace).transpose()?;
        Ok(Self { process: std::process::id(), pending: Mutex::new(Some((options, trace))) })
    }

    /// Writes the reports, the first time that it is called.
    pub fn finish(&self, host: &Host) -> Result {
        let pending = self
            .pending
            .try_lock()
            .ok()
            .filter(|_| self.process == std::process::id())
            .and_then(|mut pending| pending.take());
        let Some((options, _trace)) = pending else { return Ok(()) };
        if options.stats || options.stats_json.is_some() {
            let stats = serde_json::to_value(host.stats())?;
            for (name, count) in stats.as_object().into_iter().flatten().filter(|_| options.stats) {
                eprintln!("{:>12} {}", count.to_string(), name.replace('_', " "));
            }
            options.stats_json.map(|path| write_json(&path, &stats)).transpose()?;
        }
        options.dump_pristine.map(|path| tools::write(&host.pristine_module()?, Some(&path))).transpose()?;
        options.dump_current.map(|path| tools::write(&host.current_module()?, Some(&path))).transpose()?;
        Ok(())
    }
}

pub fn write_json(path: &Path, value: &serde_json::Value) -> Result {
    fs::write(path, format!("{value:#}\n"))
        .map_err(|cause| format!("cannot write {}: {cause}", path.display()).into())
}

fn start_trace(path: &Path) -> Result<FlushGuard> {
    let file = File::create(path).map_err(|cause| format!("cannot write {}: {cause}", path.display()))?;
    let builder = ChromeLayerBuilder::new().writer(file).include_args(true).include_locations(false);
    let (layer, guard) = super::process::spawn_helper("trace", || builder.build())?
        .join()
        .map_err(|_| "cannot start tracing")?;
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer))?;
    Ok(guard)
}
