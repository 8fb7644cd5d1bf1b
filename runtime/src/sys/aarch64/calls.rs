//! Calls from the host, under AAPCS64. [`Results`] comes back in `x0` and `x1`, to which the routine moves `d0`.

use jit_host_ir::{Attributes, Known, Type};

use crate::sys::arch::calls::{MAX_ARGUMENTS, Results, Word, sort};
use crate::sys::arch::trampolines;

/// What `enter_from_host` needs to know of its callee.
#[derive(Clone, Copy)]
pub(crate) struct SlotArgument {
    slot: usize,
    /// The position of the `sret` argument, which has a register of its own.
    result_address: Option<usize>,
}

impl SlotArgument {
    /// It is good for as long as the slot at this address lives, whose function has these attributes.
    pub(crate) fn new(slot: usize, attributes: &Attributes) -> Self {
        let result_address = attributes
            .params()
            .iter()
            .position(|param| param.has(Known::StructRet) && !param.has(Known::InReg));
        Self { slot, result_address }
    }
}

/// What does not fit in the argument registers. Its address is the routine's first argument on the stack.
#[repr(C)]
struct Rest {
    slot: usize,
    result_address: u64,
    spilled: [u64; MAX_ARGUMENTS],
}

/// Fills every argument register, since a callee ignores those that it has no use for.
///
/// # Safety
///
/// The callee must be a C function that is safe to call with these arguments, at most [`MAX_ARGUMENTS`].
#[inline]
pub(crate) unsafe fn call(callee: SlotArgument, arguments: impl Iterator<Item = Word>) -> Results {
    type I = u64;
    type F = f64;
    #[rustfmt::skip]
    type Code = unsafe extern "C-unwind" fn(I, I, I, I, I, I, I, I, F, F, F, F, F, F, F, F, &Rest) -> Results;

    let mut result_address = 0;
    let others = arguments.enumerate().filter_map(|(position, argument)| match argument {
        Word::Integer(address) if Some(position) == callee.result_address => {
            result_address = address;
            None
        }
        other => Some(other),
    });
    let ([a, b, c, d, e, f, g, h], [s, t, u, v, w, x, y, z], spilled) = sort(others);
    // SAFETY: each argument is where the callee's own signature would put it, or where the routine takes it from.
    unsafe {
        let enter = std::mem::transmute::<usize, Code>(trampolines::enter_from_host());
        enter(
            a,
            b,
            c,
            d,
            e,
            f,
            g,
            h,
            s,
            t,
            u,
            v,
            w,
            x,
            y,
            z,
            &Rest { slot: callee.slot, result_address, spilled },
        )
    }
}

/// A value as an argument, unless it is `()`.
///
/// # Safety
///
/// It is a number or a pointer.
#[inline]
pub(crate) unsafe fn word<T>(value: T, ty: Type) -> Option<Word> {
    let mut bits = 0u64;
    // SAFETY: such a value fits, and has no padding.
    unsafe { (&raw mut bits).cast::<T>().write(value) };
    (ty != Type::VOID).then_some(if ty.is_float() { Word::Float(bits) } else { Word::Integer(bits) })
}

/// The same as [`call`] for values whose types are known, each with its type in Rust and in the IR.
macro_rules! call_typed {
    ($callee:expr, ($result:ty, $returned:expr) $(, $value:expr => ($_rust:ty, $ir:expr))*) => {{
        let words: [Option<Word>; _] = [$($crate::sys::processor::calls::word($value, $ir)),*];
        let results = $crate::sys::arch::calls::call($callee, words.into_iter().flatten());
        let bits = if $returned.is_float() { results.float.to_bits() } else { results.integer };
        std::mem::transmute_copy::<u64, $result>(&bits)
    }};
}
pub(crate) use call_typed;
