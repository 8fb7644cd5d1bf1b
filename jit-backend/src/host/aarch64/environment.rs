//! The floating-point environment, `fpcr` and `fpsr`. Rust's own arithmetic assumes that nobody looks at it.

use std::arch::asm;

use rustc_apfloat::Round;

/// Where the mode is in what `fegetround` gives, and a table of LLVM's two-bit code for each.
pub(crate) const ROUNDING_MODES: (u32, i64) = (22, 0b00_11_10_01);

/// A thread's environment, while it has the default.
pub(crate) struct Environment {
    control: u64,
    status: u64,
}

impl Environment {
    /// Rounding to nearest, no traps, no flags, and subnormals honoured: all that Rust's code may run under.
    const DEFAULT: Self = Self { control: 0, status: 0 };

    #[inline]
    pub fn take() -> Self {
        let taken = Self::current();
        Self::DEFAULT.restore();
        taken
    }

    /// Writing `fpcr` stalls the processor, so that is spared where it can be.
    #[inline]
    pub fn restore(&self) {
        // SAFETY: the words are the default, or else go back to the program that set them.
        unsafe {
            if Self::current().control != self.control {
                asm!("msr fpcr, {}", in(reg) self.control, options(nostack));
            }
            asm!("msr fpsr, {}", in(reg) self.status, options(nostack));
        }
    }

    #[inline]
    fn current() -> Self {
        let (control, status);
        // SAFETY: this only reads the settings.
        unsafe { asm!("mrs {}, fpcr", "mrs {}, fpsr", out(reg) control, out(reg) status, options(nostack)) };
        Self { control, status }
    }
}

/// The current rounding mode.
pub(crate) fn rounding() -> Round {
    [Round::NearestTiesToEven, Round::TowardPositive, Round::TowardNegative, Round::TowardZero]
        [(Environment::current().control >> ROUNDING_MODES.0 & 3) as usize]
}

/// Multiplies, only for the exceptions that this raises.
pub(crate) fn multiply(left: f32, right: f32) {
    // SAFETY: this changes only its register and the exception flags.
    unsafe {
        asm!("fmul {0:s}, {0:s}, {1:s}", inout(vreg) left => _, in(vreg) right, options(nomem, nostack))
    };
}
