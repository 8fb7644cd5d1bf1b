//! `jit-host run`.

mod explain;
pub mod process;
mod reports;
mod trace;
mod watch;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::OnceLock;

use clap::{Args, ValueEnum};
use jit_host::ir::{Module, Types, mover};
use jit_host::{Config, Cpu, Error, Host, Tiering};
use reports::Reports;
pub use reports::write_json;
use watch::Watcher;

use crate::{Result, complain};

const EXAMPLES: &str = "\
Examples:
  jit-host run sqlite.bc -- 1000
  jit-host run --load libstdc++.so.6 main.ll shapes.ll
  jit-host run --load \"$(ls \"$(rustc --print target-libdir)\"/libstd-*.so)\" main.ll
  jit-host run --watch --stats game.ll
  gdb --args jit-host run --gdb crash.ll
  perf record -g jit-host run --perf-map slow.ll";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    #[arg(required = true, value_name = "MODULE")]
    modules: Vec<PathBuf>,
    /// The program's arguments
    #[arg(last = true, value_name = "ARG")]
    arguments: Vec<OsString>,
    /// How to choose between compiling quickly and compiling well
    #[arg(long, value_enum, default_value_t)]
    tier: Tier,
    /// The instructions that code may use: a level such as x86-64-v3 or armv8-a, or native
    #[arg(long, value_name = "LEVEL", default_value = "native")]
    cpu: Cpu,
    /// The number of optimizer threads; with 0, hot code is optimized on the spot [default: the spare cores, 1 to 4]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(..=256))]
    threads: Option<u16>,
    /// How often a function's instructions must have run, on average, to be hot
    #[arg(long, value_name = "RUNS", default_value_t = Config::HOT_THRESHOLD)]
    hot_threshold: u64,
    /// A shared library whose symbols the program may use
    #[arg(long = "load", value_name = "LIBRARY")]
    libraries: Vec<PathBuf>,
    /// Reuse the code that earlier runs left in this folder, and store new code there
    #[arg(long, value_name = "FOLDER")]
    cache: Option<PathBuf>,
    /// The most that the folder may hold
    #[arg(long, value_name = "MB", requires = "cache", default_value_t = Config::CACHE_LIMIT >> 20)]
    cache_limit: u64,
    /// Compile as if any function might yet be redefined
    #[arg(long)]
    unsealed: bool,
    /// Leave optimized code by every exit, and optimize it again at once, in order to test that
    #[arg(long)]
    take_exits: bool,
    /// When a module's file changes, publish the functions that changed
    #[arg(long)]
    watch: bool,
    /// Name compiled functions for `perf report`, in /tmp/perf-PID.map
    #[arg(long)]
    perf_map: bool,
    /// Describe compiled functions to gdb: their names, frames and source lines
    #[arg(long)]
    gdb: bool,
    #[command(flatten)]
    reports: reports::Options,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Tier {
    /// Start quickly, and optimize what turns out to be hot
    #[default]
    Adaptive,
    /// Never optimize
    Baseline,
    /// Run the passes before each first call
    Optimized,
}

/// What exit handlers and fault handlers need. It is never dropped, so that the program's own handlers and
/// threads keep their code to the very end.
struct Session {
    host: Host,
    modules: Vec<PathBuf>,
    reports: Reports,
}

static SESSION: OnceLock<Session> = OnceLock::new();

/// Returns only if the program cannot start.
pub fn start(options: Options) -> Result {
    let Options { modules, arguments, .. } = &options;
    process::take_name(&modules[0])?;
    let stack_limit = process::grow_stack();
    let reports = Reports::begin(options.reports.clone())?;
    let host = options.config().build()?;
    host.attach_thread();
    drop(stack_limit);
    let mut watcher = options.watch.then(|| Watcher::new(modules)).transpose()?;
    let program = match &mut watcher {
        Some(watcher) => watcher.read(host.types())?,
        None => link(open_all(host.types(), modules)?)?,
    };
    let explained = |error| explain::error(modules, error);
    // SAFETY: the user has asked for these libraries.
    let unit = unsafe { host.load_program(program, &options.libraries) }.map_err(explained)?;
    explain::undefined_symbols(&host, modules)?;

    let session = SESSION.get_or_init(|| Session { host, modules: modules.clone(), reports });
    jit_host::on_fatal_error(|error| fail(error));
    process::at_exit(finish);
    let words = [modules[0].clone().into_os_string()].into_iter().chain(arguments.iter().cloned());
    let main = process::Main::new(&session.host, words)?;
    if let Some(watcher) = watcher {
        process::spawn_helper("watcher", move || watcher.follow(&session.host, unit))?;
    }
    main.run()
}

impl Options {
    fn config(&self) -> Config {
        let tiering = match self.tier {
            Tier::Adaptive => Tiering::Adaptive,
            Tier::Baseline => Tiering::Baseline,
            Tier::Optimized => Tiering::Optimized,
        };
        let config = Config::new()
            .cpu(self.cpu)
            .tiering(tiering)
            .hot_threshold(self.hot_threshold)
            .perf_map(self.perf_map);
        let config = config
            .take_exits(self.take_exits)
            .stack_checks(false)
            .debugger(self.gdb)
            .sealed(!self.unsealed && !self.watch);
        let config = match &self.cache {
            Some(folder) => config.cache(folder).cache_limit(self.cache_limit.saturating_mul(1 << 20)),
            None => config,
        };
        match self.threads {
            Some(threads) => config.threads(threads.into()),
            None => config,
        }
    }
}

fn open_all(types: &Types, paths: &[PathBuf]) -> Result<Vec<Module>> {
    let _span = tracing::info_span!("read").entered();
    paths.iter().map(|path| Ok(Module::open(types, path)?)).collect()
}

/// One module needs no linking, and so keeps its bodies unread.
fn link(modules: Vec<Module>) -> Result<Module> {
    match <[Module; 1]>::try_from(modules) {
        Ok([only]) => Ok(only),
        Err(modules) => Ok(mover::link(&modules)?),
    }
}

/// Runs after the program's own exit handlers, as a native program's destructors do.
extern "C" fn finish() {
    let Some(session) = SESSION.get() else { return };
    // SAFETY: the user has asked for the program to run.
    if let Err(error) = unsafe { session.host.run_destructors() } {
        fail(&error);
    }
    if let Err(error) = session.reports.finish(&session.host) {
        process::flush_output();
        let _quiet = process::BrokenPipes::fail();
        complain(error);
        process::end_now(1);
    }
}

/// Ends a program that cannot go on.
fn fail(error: &Error) -> ! {
    let status = if let Error::Fault(fault) = error { 128 + fault.kind.signal() } else { 1 };
    process::flush_output();
    let _quiet = process::BrokenPipes::fail();
    let Some(session) = SESSION.get() else { process::end_now(status) };
    complain(explain::error(&session.modules, error.clone()));
    session.reports.finish(&session.host).unwrap_or_else(complain);
    match error {
        // The program's parent looks at how it ended.
        Error::Fault(fault) if !session.reports.are_for_this_process() => {
            process::die_of(fault.kind.signal())
        }
        _ => process::end_now(status),
    }
}
