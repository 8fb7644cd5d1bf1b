//! The SSE unit's rounding mode and exceptions. Rust's own arithmetic assumes that nobody looks at either.

use std::arch::asm;

use rustc_apfloat::{Round, Status};

use super::x87::routine;

/// The current rounding mode.
pub(crate) fn rounding() -> Round {
    let mut control = 0u32;
    // SAFETY: this writes only the variable.
    unsafe { asm!("stmxcsr [{}]", in(reg) &mut control, options(nostack, preserves_flags)) };
    [Round::NearestTiesToEven, Round::TowardNegative, Round::TowardPositive, Round::TowardZero]
        [control as usize >> 13 & 3]
}

/// Raises the exceptions of a conversion by multiplying, so that those which are unmasked trap.
pub(crate) fn raise(status: Status) {
    let products = [
        (Status::INVALID_OP, 0.0, f32::INFINITY),
        (Status::OVERFLOW, f32::MAX, f32::MAX),
        (Status::UNDERFLOW, f32::MIN_POSITIVE, f32::MIN_POSITIVE),
        (Status::INEXACT, 0.1, 0.1),
    ];
    for (_, left, right) in products.into_iter().filter(|&(exception, ..)| status.contains(exception)) {
        // SAFETY: this changes only its register and the exception flags.
        unsafe { asm!("mulss {}, {}", inout(xmm_reg) left => _, in(xmm_reg) right, options(nomem, nostack)) };
    }
}

routine!(to_i32(f64) -> i64 { "cvttsd2si eax, xmm0; cdqe" });
routine!(to_i64(f64) -> i64 { "cvttsd2si rax, xmm0" });

/// The routine from `double` to `i64` that goes through the narrowest signed integer with this many bits.
pub(crate) fn truncation(bits: u32) -> *const () {
    if bits <= 32 { to_i32 as _ } else { to_i64 as _ }
}
