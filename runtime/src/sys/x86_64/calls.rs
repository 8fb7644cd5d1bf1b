//! Calls from the host, under System V. [`Results`] comes back in `rax` and `xmm0`.

use jit_host_ir::Attributes;

use crate::sys::arch::calls::{MAX_ARGUMENTS, Results, Word, sort};
use crate::sys::arch::trampolines;

/// What `enter_from_host` takes before a function's own arguments. A structure with an unaligned field goes on the stack, so
/// it leaves the registers to those. Its size keeps the stack aligned.
#[repr(C, packed)]
#[derive(Clone, Copy)]
pub(crate) struct SlotArgument {
    slot: usize,
    padding: u16,
    unaligned: u32,
    rest: u16,
}

impl SlotArgument {
    /// It is good for as long as the slot at this address lives, whose function has these attributes.
    pub(crate) fn new(slot: usize, _attributes: &Attributes) -> Self {
        Self { slot, padding: 0, unaligned: 0, rest: 0 }
    }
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
    #[rustfmt::skip]
    type Code = unsafe extern "C-unwind" fn(SlotArgument, I, I, I, I, I, I, F, F, F, F, F, F, F, F, Spilled) -> Results;

    let ([a, b, c, d, e, g], [s, t, u, v, w, x, y, z], spilled) = sort(arguments);
    // SAFETY: each argument is where the callee's own signature would put it.
    unsafe {
        let enter = std::mem::transmute::<usize, Code>(trampolines::enter_from_host());
        enter(callee, a, b, c, d, e, g, s, t, u, v, w, x, y, z, Spilled(spilled))
    }
}

/// The same for values whose types are known, each with its type in Rust and in the IR.
macro_rules! call_typed {
    ($callee:expr, ($result:ty, $_returned:expr) $(, $value:expr => ($rust:ty, $_ir:expr))*) => {{
        let enter: unsafe extern "C-unwind" fn(SlotArgument, $($rust),*) -> $result =
            std::mem::transmute($crate::sys::arch::trampolines::enter_from_host());
        enter($callee, $($value),*)
    }};
}
pub(crate) use call_typed;
