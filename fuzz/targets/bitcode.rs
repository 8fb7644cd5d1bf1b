//! Fuzzes the bitcode reader.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if bytes.starts_with(b"BC\xc0\xde") {
        jit_host_fuzz::exercise(bytes);
    }
});
