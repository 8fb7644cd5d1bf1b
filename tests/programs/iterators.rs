//! Loops as Rust writes them, with iterators and with bounds checks.
//! With a loop's name and a number of rounds as arguments, it runs only that, for timing.

use std::hint::black_box;
use std::panic::{AssertUnwindSafe, catch_unwind, set_hook};

type Kernel = fn(&[u32], &mut [u32]) -> u64;

const KERNELS: [(&str, Kernel); 6] = [
    ("zipped", |from, to| {
        to.iter_mut().zip(from).for_each(|(to, from)| *to = to.wrapping_mul(3).wrapping_add(*from));
        to[5].into()
    }),
    ("filtered", |from, _| from.iter().filter(|&&value| value % 8 < 3).map(|&value| u64::from(value)).sum()),
    ("windows", |from, _| from.windows(2).filter(|pair| pair[0] < pair[1]).count() as u64),
    ("reversed", |from, to| {
        to.iter_mut().rev().zip(from).for_each(|(to, from)| *to = (*to).max(*from) >> 1);
        to[7].into()
    }),
    ("chunks", |from, to| {
        to.iter_mut().zip(from.chunks_exact(2)).for_each(|(to, pair)| *to ^= pair[0].wrapping_sub(pair[1]));
        to[9].into()
    }),
    ("indexed", smooth),
];

fn smooth(from: &[u32], to: &mut [u32]) -> u64 {
    for at in 1..from.len() - 1 {
        to[at] = from[at - 1] / 4 + from[at] / 2 + from[at + 1] / 4;
    }
    to[3].into()
}

fn main() {
    let mut arguments = std::env::args().skip(1);
    let (only, rounds) = (arguments.next(), arguments.next().map_or(30, |rounds| rounds.parse().unwrap()));
    let from: Vec<u32> = (0..8009u32).map(|at| at.wrapping_mul(2_654_435_761)).collect();
    for (name, kernel) in KERNELS.into_iter().filter(|(name, _)| only.as_ref().is_none_or(|only| only == name)) {
        let mut to = vec![1; from.len()];
        let total = (0..rounds).fold(0u64, |total, _| total.wrapping_add(black_box(kernel)(&from, &mut to)));
        println!("{name} {total}");
    }

    // A check that fails does so once every earlier element is written.
    set_hook(Box::new(|_| {}));
    for length in [0, 1, 17, 64, 1001].into_iter().filter(|_| only.is_none()) {
        let mut to = vec![0; length];
        let outcome = catch_unwind(AssertUnwindSafe(|| black_box(smooth as Kernel)(&from, &mut to)));
        let message = outcome.unwrap_err().downcast::<String>().unwrap();
        println!("{message}, after {}", to.iter().map(|&value| u64::from(value)).sum::<u64>());
    }
}
