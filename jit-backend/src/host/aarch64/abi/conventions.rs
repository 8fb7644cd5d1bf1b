//! The registers of each calling convention.

use jit_host_ir::Convention;

use super::Register;

/// AAPCS64's general registers for arguments and results.
pub(crate) const C_ARGUMENTS: [Register; 8] = [0, 1, 2, 3, 4, 5, 6, 7];

/// Cranelift's convention for tail calls keeps the first two for itself.
pub(super) const PRIVATE_ARGUMENTS: [Register; 6] = [2, 3, 4, 5, 6, 7];

/// How one convention differs from the others.
#[derive(Debug)]
pub(crate) struct Rules {
    /// Where an argument other than an `i1`, `i8` or `i16` goes if it can, before AAPCS64 has its say.
    pub preferred: &'static [Register],
    pub results: &'static [Register],
    /// The general registers that a callee keeps for its caller beyond AAPCS64's. No caller here relies on them.
    pub keeps: &'static [Register],
    /// A bit for each vector register that it keeps whole.
    pub keeps_vectors: u32,
    /// Whether a callee may change even the registers that AAPCS64 has it keep.
    pub changes_all: bool,
    /// Whether it is Cranelift's convention for tail calls, in which the callee frees its arguments on the stack.
    /// Native code has other ideas of it.
    pub is_private: bool,
}

const C: Rules = Rules {
    preferred: &[],
    results: &C_ARGUMENTS,
    keeps: &[],
    keeps_vectors: 0,
    changes_all: false,
    is_private: false,
};

const MOST: Rules = Rules { keeps: &[9, 10, 11, 12, 13, 14, 15], ..C };

impl Rules {
    /// `None` for a convention that has no row here.
    #[inline]
    pub fn of(convention: Convention, is_variadic: bool) -> Option<&'static Self> {
        Some(match (convention, is_variadic) {
            (
                Convention::C
                | Convention::FAST
                | Convention::COLD
                | Convention::SWIFT
                | Convention::ANY_REGISTER,
                _,
            ) => &C,
            (Convention::PRESERVE_MOST, _) => &MOST,
            (Convention::PRESERVE_ALL, _) => &Rules { keeps_vectors: 0xffff_ff00, ..MOST },
            (Convention::AARCH64_VECTOR, _) => &Rules { keeps_vectors: 0x00ff_ff00, ..C },
            (Convention::PRESERVE_NONE, false) => &Rules {
                preferred: &[
                    20, 21, 22, 23, 24, 25, 26, 27, 28, 0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12, 13, 14, 9, 15,
                ],
                changes_all: true,
                ..C
            },
            (Convention::TAIL | Convention::GHC, false) => {
                &Rules { preferred: &PRIVATE_ARGUMENTS, results: &PRIVATE_ARGUMENTS, is_private: true, ..C }
            }
            // Only the caller knows how many arguments there are to free.
            (Convention::TAIL, true) => &C,
            _ => return None,
        })
    }
}
