//! Taking samples.

use std::time::Instant;

use jit_host::Result;

pub fn seconds(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    work().map(|()| start.elapsed().as_secs_f64())
}

pub fn median(samples: usize, mut measure: impl FnMut() -> Result<f64>) -> Result<f64> {
    (0..samples).map(|_| measure()).collect::<Result<_>>().map(middle)
}

pub fn middle(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}
