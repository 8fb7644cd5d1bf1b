//! What a native program gets from the static parts of its C library and its compiler's support library.

use std::ffi::CStr;

use super::abi::{C_ARGUMENTS, STATIC_CHAIN};
use super::instructions::{TARGET, bytes, jump, set};

/// The address of a variable that no shared library has.
pub(crate) fn variable(_name: &str) -> Option<usize> {
    None
}

/// The version under which a library has a name that `dlsym` does not find.
pub(crate) fn hidden_version(_name: &CStr) -> Option<&'static CStr> {
    None
}

/// Code that gives the arguments at these positions these values, and jumps to a C function.
pub(crate) fn completing_arguments(arguments: &[(usize, usize)], function: usize) -> Vec<u8> {
    let numbers =
        arguments.iter().map(|&(position, value)| (C_ARGUMENTS[position], value)).chain([(TARGET, function)]);
    bytes(numbers.flat_map(|(register, value)| set(register, value as u64)).chain([jump(TARGET)]))
}

/// LLVM's: `ldr x15, chain; ldr x17, function; br x17`, and then the two words. It does not allocate.
pub(crate) fn trampoline(function: u64, chain: u64) -> [u8; 32] {
    let load = |register: u8, distance: u64| 0x5800_0000 | distance << 5 | u64::from(register);
    let words = [load(STATIC_CHAIN, 4) | load(TARGET, 5) << 32, jump(TARGET).into(), chain, function];
    std::array::from_fn(|at| words[at / 8].to_le_bytes()[at % 8])
}
