//! Calls from the host into JIT code.

pub(crate) use crate::sys::processor::calls::{SlotArgument, call, call_typed};

/// The most arguments of a call whose signature is known only at run time.
pub(crate) const MAX_ARGUMENTS: usize = 32;

/// One argument, by the registers that it belongs in.
pub(crate) enum Word {
    Integer(u64),
    Float(u64),
}

/// Both result registers, as `enter_from_host` returns them.
#[repr(C)]
pub(crate) struct Results {
    pub(crate) integer: u64,
    pub(crate) float: f64,
}

/// The contents of so many general registers, of eight for floats, and of the stack.
#[inline]
pub(crate) fn sort<const GENERAL: usize>(
    arguments: impl Iterator<Item = Word>,
) -> ([u64; GENERAL], [f64; 8], [u64; MAX_ARGUMENTS]) {
    let (mut general, mut vector, mut spilled) = ([0; GENERAL], [0; 8], [0; MAX_ARGUMENTS]);
    let (mut integers, mut floats, mut stack) = (general.iter_mut(), vector.iter_mut(), spilled.iter_mut());
    for argument in arguments {
        let (register, bits) = match argument {
            Word::Integer(bits) => (integers.next(), bits),
            Word::Float(bits) => (floats.next(), bits),
        };
        *register.or_else(|| stack.next()).expect("there is room for every argument") = bits;
    }
    (general, vector.map(f64::from_bits), spilled)
}
