//! The floating-point environment of SSE and of x87. Rust's own arithmetic assumes that nobody looks at it.

use std::arch::asm;
use std::mem::MaybeUninit;

use rustc_apfloat::Round;

/// Rounding to nearest, no traps, no flags, and subnormals honoured: all that Rust's code may run under.
const DEFAULT_SSE: u32 = 0x1f80;
const DEFAULT_X87: u16 = 0x37f;

/// Where the mode is in what `fegetround` gives, and a table of LLVM's two-bit code for each.
pub(crate) const ROUNDING_MODES: (u32, i64) = (10, 0b00_10_11_01);

/// A thread's environment, while it has the default.
pub(crate) struct Environment {
    sse: u32,
    /// Only what differs from a new thread's is kept, since saving all of it is slow.
    x87: Option<X87Environment>,
}

impl Environment {
    #[inline]
    pub fn take() -> Self {
        let x87 = (!x87_is_default()).then(X87Environment::take);
        Self { sse: exchange_sse(DEFAULT_SSE), x87 }
    }

    #[inline]
    pub fn restore(&self) {
        match &self.x87 {
            Some(environment) => environment.restore(),
            None if x87_is_default() => {}
            None => _ = X87Environment::take(),
        }
        exchange_sse(self.sse);
    }
}

/// The current rounding mode.
pub(crate) fn rounding() -> Round {
    let mut control = 0u32;
    // SAFETY: this writes only the variable.
    unsafe { asm!("stmxcsr [{}]", in(reg) &mut control, options(nostack, preserves_flags)) };
    [Round::NearestTiesToEven, Round::TowardNegative, Round::TowardPositive, Round::TowardZero]
        [control as usize >> 13 & 3]
}

/// Multiplies, only for the exceptions that this raises.
pub(crate) fn multiply(left: f32, right: f32) {
    // SAFETY: this changes only its register and the exception flags.
    unsafe { asm!("mulss {}, {}", inout(xmm_reg) left => _, in(xmm_reg) right, options(nomem, nostack)) };
}

fn exchange_sse(new: u32) -> u32 {
    let mut old = 0;
    // SAFETY: the word is the default, or else goes back to the program that set it.
    unsafe {
        asm!("stmxcsr [{}]", in(reg) &raw mut old, options(nostack));
        if old != new {
            asm!("ldmxcsr [{}]", in(reg) &raw const new, options(nostack));
        }
    }
    old
}

fn x87_is_default() -> bool {
    const FLAGS: u16 = 0xff;
    let (mut control, status): (u16, u16);
    control = 0;
    // SAFETY: this only reads the settings.
    unsafe { asm!("fnstcw [{}]", "fnstsw ax", in(reg) &raw mut control, out("ax") status, options(nostack)) };
    control == DEFAULT_X87 && status & FLAGS == 0
}

struct X87Environment(MaybeUninit<[u32; 7]>);

impl X87Environment {
    /// Leaves the default in its place, and the values in the registers as they are.
    fn take() -> Self {
        let mut saved = MaybeUninit::uninit();
        // SAFETY: there is room for the environment. The first two instructions wait for no pending trap.
        unsafe {
            asm!("fnstenv [{}]", "fnclex", "fldcw [{}]", in(reg) &raw mut saved, in(reg) &DEFAULT_X87, options(nostack));
        }
        Self(saved)
    }

    fn restore(&self) {
        // SAFETY: the processor wrote it.
        unsafe { asm!("fldenv [{}]", in(reg) &raw const self.0, options(nostack)) };
    }
}
