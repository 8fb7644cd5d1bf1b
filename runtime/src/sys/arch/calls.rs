//! Calls from the host into JIT code.

use super::trampolines;

/// What `enter_from_host` takes before a function's own arguments. It is too large for registers, so it leaves
/// them to those, and it keeps the stack aligned.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct SlotArgument {
    slot: usize,
    padding: [usize; 3],
}

impl SlotArgument {
    /// It is good for as long as the slot at this address lives.
    pub(crate) fn new(slot: usize) -> Self {
        Self { slot, padding: [0; 3] }
    }
}

/// The most arguments of a call whose signature is known only at run time.
pub(crate) const MAX_ARGUMENTS: usize = 32;

/// One argument, by the registers that it belongs in.
pub(crate) enum Word {
    Integer(u64),
    Float(u64),
}

/// Both result registers: System V returns this struct in `rax` and `xmm0`.
#[repr(C)]
pub(crate) struct Results {
    pub(crate) integer: u64,
    pub(crate) float: f64,
}

/// Passed by value, this lies on the stack exactly where further arguments would.
#[repr(C)]
struct Spilled([u64; MAX_ARGUMENTS]);

/// Fills every argument register, since a callee ignores those that it has no use for.
///
/// # Safety
///
/// The callee must be a C function that is safe to call with these arguments, at most [`MAX_ARGUMENTS`].
pub(crate) unsafe fn call(callee: SlotArgument, arguments: impl Iterator<Item = Word>) -> Results {
    type I = u64;
    type F = f64;
    type Code = unsafe extern "C-unwind" fn(
        SlotArgument,
        I,
        I,
        I,
        I,
        I,
        I,
        F,
        F,
        F,
        F,
        F,
        F,
        F,
        F,
        Spilled,
    ) -> Results;

    let (mut i, mut f, mut spilled) = ([0; 6], [0; 8], [0; MAX_ARGUMENTS]);
    let (mut integers, mut floats, mut stack) = (i.iter_mut(), f.iter_mut(), spilled.iter_mut());
    for argument in arguments {
        let (register, bits) = match argument {
            Word::Integer(bits) => (integers.next(), bits),
            Word::Float(bits) => (floats.next(), bits),
        };
        *register.or_else(|| stack.next()).expect("there is room for every argument") = bits;
    }
    let ([a, b, c, d, e, g], [s, t, u, v, w, x, y, z]) = (i, f.map(f64::from_bits));
    // SAFETY: each argument is where the callee's own signature would put it.
    unsafe {
        let enter = std::mem::transmute::<usize, Code>(trampolines::enter_from_host());
        enter(callee, a, b, c, d, e, g, s, t, u, v, w, x, y, z, Spilled(spilled))
    }
}
