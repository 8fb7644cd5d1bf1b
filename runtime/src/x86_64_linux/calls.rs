//! Calls code whose signature is known only at run time.

/// The most arguments that such a call can have.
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
/// `code` must be a C function that is safe to call with these arguments, at most [`MAX_ARGUMENTS`].
pub(crate) unsafe fn call(code: usize, arguments: impl Iterator<Item = Word>) -> Results {
    type I = u64;
    type F = f64;
    type Code = unsafe extern "C-unwind" fn(I, I, I, I, I, I, F, F, F, F, F, F, F, F, Spilled) -> Results;

    let (mut i, mut f, mut spilled) = ([0; 6], [0; 8], [0; MAX_ARGUMENTS]);
    let (mut integers, mut floats, mut stack) = (i.iter_mut(), f.iter_mut(), spilled.iter_mut());
    for argument in arguments {
        let (register, bits) = match argument {
            Word::Integer(bits) => (integers.next(), bits),
            Word::Float(bits) => (floats.next(), bits),
        };
        *register.or_else(|| stack.next()).expect("there is room for every argument") = bits;
    }
    let f = f.map(f64::from_bits);
    // SAFETY: each argument is where the callee's own signature would put it.
    unsafe {
        let code = std::mem::transmute::<usize, Code>(code);
        code(
            i[0],
            i[1],
            i[2],
            i[3],
            i[4],
            i[5],
            f[0],
            f[1],
            f[2],
            f[3],
            f[4],
            f[5],
            f[6],
            f[7],
            Spilled(spilled),
        )
    }
}
