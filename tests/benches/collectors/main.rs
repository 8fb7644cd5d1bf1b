//! Times code with references beside the same code with plain pointers, and stopping the world. It prints `name value unit` lines.
//!
//! usage: `cargo bench --workspace --bench collectors`

use std::error::Error;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Condvar, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use jit_host::ir::Module;
use jit_host::{Config, Host};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;
type Kernel = fn(*mut u8, i64) -> i64;

const KERNELS: [&str; 7] = ["build", "walk", "search", "calls", "rows", "scan", "copy"];
const REFERENCE: &str = "ptr addrspace(1)";
const SIZE: i64 = 100_000;
/// Where code lands changes its time by several percent, so each version is compiled in so many hosts.
const PLACEMENTS: usize = 7;
const STOPS: usize = 5_000;

fn main() -> Result {
    compare_kernels()?;
    for (frames, parked) in [(1, 0), (10, 0), (100, 0), (1, 1), (1, 100)] {
        time_stops(frames, parked)?;
    }
    Ok(())
}

/// `shift` moves the code.
fn host_with(pointer: &str, shift: usize) -> Result<Host> {
    let host = Config::new().threads(0).build()?;
    host.define_function("block", block as extern "C" fn());
    let padding = "store volatile i8 0, ptr %p\n".repeat(11 * shift);
    let text = include_str!("kernels.ll").replace("REF", pointer)
        + &format!("define void @pad(ptr %p) {{ {padding} ret void }}");
    host.load(Module::parse(host.types(), &text)?)?;
    host.compile("pad", jit_host::Tier::Baseline)?;
    Ok(host)
}

fn compare_kernels() -> Result {
    let (mut memory, mut product) = (vec![0u64; 2 << 20], 1.0);
    let memory = memory.as_mut_ptr().cast();
    let pairs = (0..PLACEMENTS).map(|shift| Ok([host_with("ptr", shift)?, host_with(REFERENCE, shift)?]));
    let pairs = pairs.collect::<Result<Vec<_>>>()?;
    for name in KERNELS {
        let mut times = [Vec::new(), Vec::new()];
        for hosts in &pairs {
            let (mut best, mut results) = ([f64::MAX; 2], [0; 2]);
            for turn in 0..2 * 300 {
                let (side, kernel) = (turn % 2, hosts[turn % 2].function::<Kernel>(format!("run_{name}"))?);
                let start = Instant::now();
                // SAFETY: the kernels stay within the memory, and nothing collects.
                results[side] = unsafe { kernel.call(memory, SIZE) }?;
                best[side] = best[side].min(start.elapsed().as_secs_f64());
            }
            assert_eq!(results[0], results[1], "{name}");
            times.iter_mut().zip(best).for_each(|(times, best)| times.push(best));
        }
        let [plain, moving] = times.map(|times| quantile(times, 0.5));
        println!("references_over_pointers_{name} {:.3} ratio ({:.1} us plain)", moving / plain, plain * 1e6);
        product *= moving / plain;
    }
    println!("references_over_pointers {:.3} ratio", product.powf(1.0 / KERNELS.len() as f64));
    Ok(())
}

/// The threads in `@block`, and whether they may leave.
static SLEEPERS: (Mutex<(Vec<std::path::PathBuf>, bool)>, Condvar) =
    (Mutex::new((Vec::new(), false)), Condvar::new());

extern "C" fn block() {
    let mut sleepers = SLEEPERS.0.lock().unwrap();
    sleepers.0.push(std::fs::canonicalize("/proc/thread-self").unwrap());
    drop(SLEEPERS.1.wait_while(sleepers, |sleepers| !sleepers.1));
}

/// How often the kernel has switched away from those threads.
fn switches() -> u64 {
    let statuses = SLEEPERS
        .0
        .lock()
        .unwrap()
        .0
        .iter()
        .map(|task| std::fs::read_to_string(task.join("status")).unwrap())
        .collect::<String>();
    statuses.lines().filter_map(|line| line.split_once("ctxt_switches:")?.1.trim().parse::<u64>().ok()).sum()
}

/// One thread runs under so many frames, and others are parked. A stop counts until it has listed every root.
fn time_stops(frames: i64, parked: usize) -> Result {
    let (host, memory) = (host_with(REFERENCE, 0)?, &[const { AtomicU64::new(0) }; 32]);
    let (spin, sleep) = (host.function::<Kernel>("spin")?, host.function::<Kernel>("sleep")?);
    *SLEEPERS.0.lock().unwrap() = Default::default();
    thread::scope(|threads| {
        for kernel in std::iter::repeat_n(&sleep, parked).chain([&spin]) {
            // SAFETY: both use only the memory, which nothing moves.
            threads.spawn(move || unsafe { kernel.call(memory.as_ptr() as _, frames - 1) }.unwrap());
        }
        while SLEEPERS.0.lock().unwrap().0.len() < parked || memory[16].load(Relaxed) < 1_000_000 {
            thread::sleep(Duration::from_millis(50));
        }
        let (before, mut times) = (switches(), Vec::new());
        for _ in 0..STOPS {
            let turns = memory[16].load(Relaxed);
            while memory[16].load(Relaxed) < turns + 100 {}
            let start = Instant::now();
            let world = host.stop_the_world().unwrap();
            assert!(world.roots().count() >= frames as usize + parked);
            times.push(start.elapsed().as_secs_f64() * 1e6);
        }
        let name = format!("stop_{frames}_frames_{parked}_parked");
        println!(
            "{name} {:.1} us ({:.1} at the 99th percentile)",
            quantile(times.clone(), 0.5),
            quantile(times, 0.99)
        );
        println!("{name}_wakings {} count", switches() - before);
        memory[0].store(1, Relaxed);
        SLEEPERS.0.lock().unwrap().1 = true;
        SLEEPERS.1.notify_all();
    });
    Ok(())
}

fn quantile(mut samples: Vec<f64>, share: f64) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[(samples.len() as f64 * share) as usize]
}
