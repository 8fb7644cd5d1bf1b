//! Times the optimizer's pipeline on functions of two sizes, and prints `name value unit` lines.
//!
//! usage: `cargo bench --workspace --bench passes`. Ten times the size should take about ten times as long.

mod shapes;

use std::time::{Duration, Instant};

use jit_host::ir::{Module, Result, Types};
use jit_host::optimizers::Pipeline;

const SIZES: [usize; 2] = [300, 3000];
const RUNS: usize = 5;

fn main() -> Result<()> {
    report("interpreter", shapes::interpreter)?;
    report("ladder", shapes::ladder)
}

fn report(name: &str, shape: fn(usize) -> String) -> Result<()> {
    let times = [best_time(&shape(SIZES[0]))?, best_time(&shape(SIZES[1]))?];
    for (size, time) in SIZES.into_iter().zip(times) {
        println!("{name}_{size} {:.2} ms", time.as_secs_f64() * 1e3);
    }
    println!("{name}_growth {:.1} times", times[1].div_duration_f64(times[0]));
    Ok(())
}

fn best_time(text: &str) -> Result<Duration> {
    let (module, mut best) = (Module::parse(&Types::new(), text)?, Duration::MAX);
    for _ in 0..RUNS {
        let (mut copy, start) = (module.clone(), Instant::now());
        Pipeline::default().run_on_module(&mut copy)?;
        best = best.min(start.elapsed());
    }
    Ok(best)
}
