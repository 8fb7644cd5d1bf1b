//! Fuzzes the text reader. Whatever it accepts must also read back from the printer.

#![no_main]

use jit_host_ir::{Module, Types};
use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};

fuzz_target!(|bytes: &[u8]| {
    if let Some(text) = jit_host_fuzz::exercise(bytes).filter(|_| str::from_utf8(bytes).is_ok()) {
        Module::parse(&Types::new(), &text).unwrap_or_else(|error| panic!("{error}"));
    }
});

fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    let text = str::from_utf8(&data[..size]).ok().filter(|_| seed.is_multiple_of(2));
    match text.and_then(|text| jit_host_fuzz::mutate_text(text, seed.into())) {
        Some(changed) if changed.len() <= most => {
            data[..changed.len()].copy_from_slice(changed.as_bytes());
            changed.len()
        }
        _ => fuzzer_mutate(data, size, most),
    }
});
