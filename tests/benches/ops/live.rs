//! Replacing a function in a running host, and what that costs its callers.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use jit_host::ir::{Module, Type};
use jit_host::{Change, Error, Host, Prepared, Result, Tier, TypedFunction};

use crate::timing::{median, middle, seconds};

const WARM_UP: i64 = 20_000;
const ONE_TURN: Duration = Duration::from_millis(100);
const PUBLICATIONS: i64 = 1_000_000;
/// Comparisons take turns this often, and the median counts, so that a noisy moment spoils neither side.
const TURNS: usize = 9;

const ENDLESS: &str = "
    define void @spin() { br label %again \n again: br label %again }

    @cells = global [67108864 x i32] zeroinitializer
    define void @sweep() {
    entry:
      br label %round
    round:
      br label %cell
    cell:
      %i = phi i64 [0, %round], [%next, %cell]
      %at = getelementptr i32, ptr @cells, i64 %i
      %old = load i32, ptr %at
      %new = add i32 %old, 1
      store i32 %new, ptr %at
      %next = add i64 %i, 1
      %goes_on = icmp ult i64 %next, 67108864
      br i1 %goes_on, label %cell, label %round
    }";

pub fn report() -> Result<()> {
    let host = Host::new()?;
    let [first, second, called] = ["first", "second", "called"].map(|name| Subject::new(&host, name));
    let (first, second, called) = (first?, second?, called?);

    first.replace(WARM_UP)?;
    let before = resident_bytes();
    println!("replace {:.1} us/publication", first.replace(PUBLICATIONS)? * 1e6 / PUBLICATIONS as f64);
    println!("replace_growth {:.1} bytes/publication", (resident_bytes() - before) / PUBLICATIONS as f64);

    let commit = median(WARM_UP as usize, || {
        let prepared = first.prepare(1)?;
        seconds(|| prepared.commit())
    })?;
    println!("commit {:.2} us", commit * 1e6);

    // Two hosts share no program, so the difference between the figures is what sharing one costs.
    let other_host = Host::new()?;
    let (others, mut rates) = ([&second, &Subject::new(&other_host, "apart")?], [Vec::new(), Vec::new()]);
    for _ in 0..5 * TURNS {
        for (other, rates) in others.iter().zip(&mut rates) {
            let (one, another) = beside(|| other.rate(), || first.rate())?;
            rates.push((one + another) / first.rate()?);
        }
    }
    let [together, apart] = rates.map(middle);
    println!("two_publishers {together:.2} times_one\ntwo_publishers_in_two_hosts {apart:.2} times_one");

    println!("caller_beside_publisher {:.1} percent", median(TURNS, || caller_share(&called))? * 100.0);

    host.compile(called.name, Tier::Optimized)?;
    let pointer = black_box(plain as extern "C" fn(i64) -> i64);
    let extra = median(TURNS, || Ok(per_call(|x| called.call(x))? - per_call(|x| Ok(pointer(x)))?))?;
    println!("typed_call_overhead {:.2} ns", extra * 1e9);

    host.load(Module::parse(host.types(), ENDLESS)?)?;
    println!("interrupt {:.1} us", interruption(&host, "spin")? * 1e6);
    println!("interrupt_vector_loop {:.1} us", interruption(&host, "sweep")? * 1e6);
    assert!(host.stats().loops_vectorized > 0, "the sweep should have run as vector code");
    for functions in [10_000, 100_000] {
        println!("teardown_of_{functions} {:.2} us/function", teardown(functions)? * 1e6);
    }
    Ok(())
}

/// The seconds for each compiled function that dropping a host takes.
fn teardown(functions: usize) -> Result<f64> {
    let host = Host::new()?;
    (0..functions).try_for_each(|number| prepare(&host, &format!("f{number}"), 0)?.commit())?;
    let start = Instant::now();
    drop(host);
    Ok(start.elapsed().as_secs_f64() / functions as f64)
}

/// The seconds from a request until a loop without calls has returned.
fn interruption(host: &Host, name: &str) -> Result<f64> {
    let (spin, interrupter) = (host.function::<fn()>(name)?, host.interrupter()?);
    median(5 * TURNS, || {
        thread::scope(|threads| {
            let asked = threads.spawn(|| {
                thread::sleep(Duration::from_millis(20));
                (Instant::now(), interrupter.interrupt()).0
            });
            // SAFETY: it touches only its own memory.
            let (outcome, stopped) = (unsafe { spin.call() }, Instant::now());
            assert!(matches!(outcome, Err(Error::Fault(_))));
            Ok((stopped - asked.join().expect("it does not panic")).as_secs_f64())
        })
    })
}

extern "C" fn plain(x: i64) -> i64 {
    x * 3 + 1
}

/// A function whose versions are `x * 3 + version`.
struct Subject<'a> {
    host: &'a Host,
    name: &'static str,
    handle: TypedFunction<fn(i64) -> i64>,
}

impl<'a> Subject<'a> {
    fn new(host: &'a Host, name: &'static str) -> Result<Self> {
        prepare(host, name, 0)?.commit()?;
        Ok(Self { host, name, handle: host.function(name)? })
    }

    fn prepare(&self, version: i64) -> Result<Prepared> {
        prepare(self.host, self.name, version)
    }

    #[inline]
    fn call(&self, x: i64) -> Result<i64> {
        // SAFETY: it only computes.
        unsafe { self.handle.call(x) }
    }

    /// The seconds to build, publish and call this many versions. The host frees the old ones meanwhile.
    fn replace(&self, versions: i64) -> Result<f64> {
        seconds(|| {
            (0..versions).try_for_each(|version| {
                self.prepare(version)?.commit()?;
                assert_eq!(self.call(2)?, 6 + version);
                Ok(())
            })
        })
    }

    /// The replacements a second, over one turn.
    fn rate(&self) -> Result<f64> {
        const BATCH: i64 = 50;
        let (start, mut count) = (Instant::now(), 0);
        while start.elapsed() < ONE_TURN {
            self.replace(BATCH)?;
            count += BATCH;
        }
        Ok(count as f64 / start.elapsed().as_secs_f64())
    }
}

fn prepare(host: &Host, name: &str, version: i64) -> Result<Prepared> {
    let mut working = host.working_module();
    let function = working.define(name, Type::I64, &[Type::I64], |build, _| {
        let [three, version] = [3, version].map(|number| build.int(Type::I64, number));
        let product = build.mul(build.param(0), three);
        let sum = build.add(product, version);
        build.ret(sum);
    })?;
    working.prepare(Change::Redefinition, &[function])
}

/// The share of its speed that a caller keeps while its very callee is replaced 1,000 times a second.
fn caller_share(called: &Subject<'_>) -> Result<f64> {
    let (is_over, start) = (AtomicBool::new(false), Instant::now());
    let publish = || {
        (0..).take_while(|_| !is_over.load(Relaxed)).try_for_each(|round| {
            thread::sleep(Duration::from_millis(round).saturating_sub(start.elapsed()));
            called.prepare(round as i64)?.commit()
        })
    };
    let ((), disturbed) = beside(publish, || {
        let measured = per_call(|x| called.call(x));
        is_over.store(true, Relaxed);
        measured
    })?;
    Ok(per_call(|x| called.call(x))? / disturbed)
}

/// The seconds that one call takes.
#[inline]
fn per_call(call: impl Fn(i64) -> Result<i64>) -> Result<f64> {
    const CALLS: i64 = 100_000_000;
    Ok(seconds(|| (0..CALLS).try_for_each(|x| call(x).map(|y| _ = black_box(y))))? / CALLS as f64)
}

fn beside<T: Send, U>(
    other: impl FnOnce() -> Result<T> + Send,
    own: impl FnOnce() -> Result<U>,
) -> Result<(T, U)> {
    thread::scope(|threads| {
        let (other, own) = (threads.spawn(other), own());
        Ok((other.join().expect("it does not panic")?, own?))
    })
}

fn resident_bytes() -> f64 {
    let pages = std::fs::read_to_string("/proc/self/statm").expect("Linux has it");
    pages.split(' ').nth(1).and_then(|count| count.parse::<f64>().ok()).expect("it lists numbers") * 4096.0
}
