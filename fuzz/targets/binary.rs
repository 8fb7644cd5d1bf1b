//! Fuzzes the `.jhm` reader. Under `cfg(fuzzing)` every checksum is zero, so only this build can pack its
//! seeds: they are given as text.

#![no_main]

use jit_host_ir::{Module, Types};
use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};

fuzz_target!(|bytes: &[u8]| {
    jit_host_fuzz::exercise(&packed(bytes).unwrap_or_else(|| bytes.into()));
});

fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, _seed: u32| {
    let packed = packed(&data[..size]).filter(|packed| packed.len() <= data.len());
    let size = packed.map_or(size, |packed| {
        data[..packed.len()].copy_from_slice(&packed);
        packed.len()
    });
    // The header gives the file's length, so a change of length would never get past it.
    let changed = fuzzer_mutate(data, size, size.clamp(1, most.max(1)));
    changed.max(size).min(most)
});

fn packed(text: &[u8]) -> Option<Vec<u8>> {
    Module::parse(&Types::new(), str::from_utf8(text).ok()?).ok()?.to_bytes().ok()
}
