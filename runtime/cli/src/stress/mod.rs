//! `jit-host stress`: callers check every result while optimizers change the program in every way at once.

mod calls;
mod changes;
mod forks;
mod memory;
mod natives;
mod subjects;
mod units;
mod world;

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Once, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use clap::{Args, value_parser};
use fastrand::Rng;
use jit_host::{Config, Event};
use memory::Memory;
use serde_json::json;
use world::World;

use crate::output::{remark, say};
use crate::run::{process, write_json};
use crate::{Result, complain};

/// A run prints about this many lines of progress, and at most one a second.
const LINES: u32 = 30;
/// No step takes this long, however busy the machine.
const STUCK: Duration = Duration::from_secs(60);

#[derive(Args)]
pub struct Options {
    /// How long to run
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = value_parser!(u32).range(1..))]
    seconds: u32,
    /// The number of threads that call and check
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = value_parser!(u16).range(..=256))]
    callers: u16,
    /// The number of threads that redefine, reload, optimize, load, unload and fork
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = value_parser!(u16).range(..=256))]
    optimizers: u16,
    /// Fixes each thread's choices, though not how the threads interleave [default: any]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Leave optimized code by every exit, and optimize it again at once
    #[arg(long)]
    take_exits: bool,
    /// At the end, write the figures as JSON
    #[arg(long, value_name = "FILE")]
    stats_json: Option<PathBuf>,
}

/// It is static so that any thread, and the handler of a crash, can end the run with a report.
struct Run {
    options: Options,
    seed: u64,
    world: World,
    start: Instant,
    calls: AtomicU64,
    /// When each thread began its latest step, in milliseconds since the start.
    heartbeats: Vec<AtomicU64>,
    is_over: AtomicBool,
}

static RUN: OnceLock<Run> = OnceLock::new();

pub fn start(options: Options) -> Result {
    let world = World::new(Config::new().take_exits(options.take_exits).observer(|event| {
        if let Event::OptimizerFailed { function, error } = event {
            violation(format_args!("the built-in optimizer failed on @{function}: {error}"));
        }
    }))?;
    let Options { seconds, callers, optimizers, .. } = options;
    let seed = options.seed.unwrap_or_else(|| fastrand::u32(..).into());
    say!("{callers} callers and {optimizers} optimizers for {seconds} s, with seed {seed}")?;
    let heartbeats = (0..callers + optimizers).map(|_| AtomicU64::new(0)).collect();
    let (start, (calls, is_over)) = (Instant::now(), Default::default());
    let run = RUN.get_or_init(|| Run { options, seed, world, start, calls, heartbeats, is_over });
    jit_host::on_fatal_error(|error| violation(error));
    std::panic::set_hook(Box::new(|panic| violation(panic)));

    let (mut seeds, mut threads) = (Rng::with_seed(seed), Vec::new());
    for (number, heartbeat) in run.heartbeats.iter().enumerate() {
        let (random, is_caller) = (seeds.fork(), number < callers.into());
        threads.push(thread::Builder::new().spawn(move || run.work(is_caller, random, heartbeat))?);
    }
    for second in 1..=seconds {
        thread::sleep(Duration::from_secs(second.into()).saturating_sub(start.elapsed()));
        let memory = run.examine()?;
        if second % seconds.div_ceil(LINES) == 0 {
            run.show_progress(second, memory)?;
        }
    }
    run.is_over.store(true, Relaxed);
    while !threads.iter().all(|thread| thread.is_finished()) {
        thread::sleep(Duration::from_millis(5));
        run.examine()?;
    }
    run.world.host.reclaim();
    run.report(0)
}

/// Reports the first violation, and ends the process: its memory can no longer be trusted.
fn violation(what: impl Display) -> ! {
    static FIRST: Once = Once::new();
    FIRST.call_once(|| {
        remark(format_args!("violation: {what}"));
        if let Some(run) = RUN.get() {
            run.report(1).unwrap_or_else(complain);
        }
    });
    process::end_now(1)
}

impl Run {
    fn work(&self, is_caller: bool, mut random: Rng, heartbeat: &AtomicU64) {
        // However short the run, it has every kind of change in it.
        if !is_caller {
            for (_, step) in changes::STEPS {
                changes::take(step, &self.world, &mut random).unwrap_or_else(|error| violation(error));
            }
        }
        while !self.is_over.load(Relaxed) {
            heartbeat.store(self.start.elapsed().as_millis() as u64, Relaxed);
            let step = if is_caller { calls::step } else { changes::step };
            step(&self.world, &mut random).unwrap_or_else(|error| violation(error));
            self.calls.fetch_add(is_caller.into(), Relaxed);
        }
    }

    /// Checks what only shows from outside the threads.
    fn examine(&self) -> Result<Memory> {
        let oldest = self.heartbeats.iter().map(|heartbeat| heartbeat.load(Relaxed)).min();
        if oldest.is_some_and(|oldest| self.start.elapsed() > Duration::from_millis(oldest) + STUCK) {
            violation(format_args!("a thread has been stuck for {STUCK:?}"));
        }
        let memory = Memory::now()?;
        if let Some(line) = &memory.writable_code {
            violation(format_args!("writable and executable: {line}"));
        }
        Ok(memory)
    }

    fn show_progress(&self, second: u32, Memory { resident, mappings, .. }: Memory) -> Result {
        let (calls, stats) = (self.calls.load(Relaxed), self.world.host.stats());
        say!(
            "{second:5} s {calls:10} calls {:9} publications {:6} KB of code {:6.1} MB resident {mappings:4} mappings",
            stats.publications,
            stats.code_bytes_live >> 10,
            resident as f64 / 1e6,
        )
    }

    fn report(&self, violations: u32) -> Result {
        let (calls, stats) = (self.calls.load(Relaxed), self.world.host.stats());
        let rate = (stats.publications as f64 / self.start.elapsed().as_secs_f64()).round();
        let commits = self.world.commits.lock().unwrap().clone();
        let [p50, p90, p99, max] =
            [0.5, 0.9, 0.99, 1.0].map(|share| commits.value_at_quantile(share) as f64 / 1e3);
        say!(
            "{} publications, {rate} a second; {} refused as stale",
            stats.publications,
            stats.stale_rejected
        )?;
        say!("commit latency: p50 {p50:.1} us, p90 {p90:.1} us, p99 {p99:.1} us, max {max:.1} us")?;
        let (entries, exits, freed) = (stats.loop_entries, stats.exits_taken, stats.code_bytes_freed >> 10);
        say!("{entries} loop entries; {exits} exits; {freed} KB of code freed")?;
        say!("{calls} calls checked, {}", if violations == 0 { "no violation" } else { "one violation" })?;

        let Some(path) = &self.options.stats_json else { return Ok(()) };
        let Memory { resident, mappings, .. } = Memory::now()?;
        let mut figures = json!({
            "seed": self.seed, "violations": violations, "calls": calls, "publications_per_second": rate,
            "commit_p50_us": p50, "commit_p90_us": p90, "commit_p99_us": p99, "commit_max_us": max,
            "resident_bytes": resident, "mappings": mappings,
        });
        let stats = serde_json::to_value(stats)?;
        for (name, count) in stats.as_object().into_iter().flatten() {
            figures[name] = count.clone();
        }
        write_json(path, &figures)
    }
}
