//! `jit-host demo`: caller threads check a workload's results while other threads replace its code.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam::utils::CachePadded;
use jit_host::ir::{Module, Type};
use jit_host::{Change, Config, Event, Host, TypedFunction};

use crate::Result;
use crate::output::say;

const CALLERS: usize = 2;
const OPTIMIZERS: usize = 2;
const INPUTS: u64 = 1000;
const MEASUREMENT: Duration = Duration::from_millis(800);
const SETTLING: Duration = Duration::from_millis(400);

/// What the callers and the director share.
#[derive(Default)]
struct Stage {
    /// The salt of the latest publication that has ended, and of the latest that has begun.
    oldest_salt: AtomicU64,
    newest_salt: AtomicU64,
    calls: [CachePadded<AtomicU64>; CALLERS],
    is_over: AtomicBool,
}

pub fn show() -> Result {
    let (start, go) = (Instant::now(), Arc::new(OnceLock::new()));
    let held_back = Arc::clone(&go);
    let host = Config::new()
        .threads(OPTIMIZERS)
        .on_hot(move |_, _| {
            held_back.wait();
            Ok(())
        })
        .observer(move |event| report(event, start.elapsed()))
        .build()?;
    host.load(Module::parse(host.types(), include_str!("workload.ll"))?)?;
    let score = host.function("score")?;
    let stage = Stage { oldest_salt: 1.into(), newest_salt: 1.into(), ..Stage::default() };

    thread::scope(|threads| {
        let (stage, score) = (&stage, &score);
        let callers: Vec<_> =
            stage.calls.iter().map(|calls| threads.spawn(move || call(stage, score, calls))).collect();
        let directed = direct(&host, stage, &go);
        go.get_or_init(|| ());
        stage.is_over.store(true, Relaxed);
        callers
            .into_iter()
            .try_for_each(|caller| caller.join().map_err(|_| "a caller panicked")?)
            .and(directed)
    })?;
    let stats = host.stats();
    say!(
        "\nAll {} results were right, across {} publications. {} bytes of old code have been freed.",
        stage.total_calls(),
        stats.publications,
        stats.code_bytes_freed
    )?;
    Ok(())
}

fn direct(host: &Host, stage: &Stage, go: &OnceLock<()>) -> Result {
    say!("{CALLERS} threads call @score and check every result. At first it runs as baseline code.")?;
    let before = stage.calls_per_second();
    say!("  before: {before:.0} calls per second")?;

    say!("\n{OPTIMIZERS} optimizer threads now publish into the running program.")?;
    go.get_or_init(|| ());
    thread::sleep(SETTLING);
    let after = stage.calls_per_second();
    say!("  after: {after:.0} calls per second, {:.1} times as many", after / before)?;

    say!(
        "\n@salt has been inlined into @score. It is redefined all the same, and every later call sees that."
    )?;
    for salt in 2..=4 {
        let mut working = host.working_module();
        let function = working.define("salt", Type::I64, &[], |build, _| {
            let value = build.int(Type::I64, salt as i64);
            build.ret(value);
        })?;
        stage.newest_salt.store(salt, SeqCst);
        working.publish(&[function])?;
        stage.oldest_salt.store(salt, SeqCst);
        thread::sleep(SETTLING / 2);
    }
    host.reclaim();
    Ok(())
}

fn report(event: &Event, when: Duration) {
    if let Event::Published { function, change, code_bytes, .. } = event {
        let what = if *change == Change::Optimization { "optimized" } else { "redefined" };
        let who = thread::current().name().unwrap_or_default().to_owned();
        // If this fails, so will the next line of the main thread.
        _ = say!(
            "  {:6.3} s  {who:<12} published {what} @{function} ({code_bytes} bytes)",
            when.as_secs_f64()
        );
    }
}

fn call(stage: &Stage, score: &TypedFunction<fn(u64) -> u64>, calls: &AtomicU64) -> Result {
    let expected: Vec<_> = (1..=INPUTS).map(unsalted_score).collect();
    for (input, unsalted) in (1..=INPUTS).zip(expected).cycle().take_while(|_| !stage.is_over.load(Relaxed)) {
        let oldest = stage.oldest_salt.load(SeqCst);
        // SAFETY: the workload only computes.
        let result = unsafe { score.call(input) }?;
        if !(oldest..=stage.newest_salt.load(SeqCst)).any(|salt| result == unsalted * salt) {
            return Err(format!("@score({input}) gave {result}, which no version of it should").into());
        }
        calls.store(calls.load(Relaxed) + 1, Relaxed);
    }
    Ok(())
}

/// The workload again, in Rust.
fn unsalted_score(input: u64) -> u64 {
    let collatz =
        std::iter::successors(Some(input), |&n| (n > 1).then(|| if n % 2 == 0 { n / 2 } else { 3 * n + 1 }));
    let mixed = (0..50).fold(input, |state, _| state * 48271 % (1 << 32));
    collatz.count() as u64 - 1 + mixed.to_string().bytes().map(|digit| u64::from(digit - b'0')).sum::<u64>()
}

impl Stage {
    fn total_calls(&self) -> u64 {
        self.calls.iter().map(|calls| calls.load(Relaxed)).sum()
    }

    fn calls_per_second(&self) -> f64 {
        let (start, before) = (Instant::now(), self.total_calls());
        thread::sleep(MEASUREMENT);
        (self.total_calls() - before) as f64 / start.elapsed().as_secs_f64()
    }
}
