//! What a native program gets from the static parts of its C library and its compiler's support library.

use std::ffi::CStr;

use super::abi::C_ARGUMENTS;
use super::cpu_features;

/// The address of a variable that no shared library has.
pub(crate) fn variable(name: &str) -> Option<usize> {
    (name == "__cpu_features2").then(cpu_features::address)
}

/// What `__builtin_cpu_supports` reads is in the shared library only under an old version.
pub(crate) fn hidden_version(name: &CStr) -> Option<&'static CStr> {
    name.to_bytes().starts_with(b"__cpu_").then_some(c"GCC_4.8.0")
}

/// Code that gives the arguments at these positions these values, and jumps to a C function.
pub(crate) fn completing_arguments(arguments: &[(usize, usize)], function: usize) -> Vec<u8> {
    const RAX: u8 = 0;
    let load = |register: u8, value: usize| {
        [0x48 | register >> 3, 0xb8 | register & 7].into_iter().chain(value.to_le_bytes())
    };
    let loads = arguments.iter().flat_map(|&(position, value)| load(C_ARGUMENTS[position], value));
    loads.chain(load(RAX, function)).chain([0xff, 0xe0]).collect()
}

/// `mov r11, function; mov r10, chain; jmp r11`. It does not allocate.
pub(crate) fn trampoline(function: u64, chain: u64) -> [u8; 23] {
    let mut code = *b"\x49\xbbfunction\x49\xbaitschain\x49\xff\xe3";
    code[2..10].copy_from_slice(&function.to_le_bytes());
    code[12..20].copy_from_slice(&chain.to_le_bytes());
    code
}
