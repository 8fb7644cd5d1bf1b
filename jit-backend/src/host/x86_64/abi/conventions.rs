//! The registers of each calling convention.

use jit_host_ir::Convention;

use super::Register;

const RAX: Register = 0;
const RCX: Register = 1;
const RDX: Register = 2;
const RSI: Register = 6;
const RDI: Register = 7;

/// System V's general registers for arguments. They are the only ones that Cranelift passes anything in.
pub(crate) const C_ARGUMENTS: [Register; 6] = [RDI, RSI, RDX, RCX, 8, 9];

/// How one convention differs from the others.
#[derive(Debug)]
pub(crate) struct Rules {
    pub arguments: &'static [Register],
    pub results: &'static [Register],
    /// Where the address of a result in memory goes, if not among the arguments.
    pub result_address: Option<Register>,
    /// How many vector registers carry `float` and `double` results. Two more go on the x87 stack.
    pub float_results: u8,
    /// The general registers that a callee keeps for its caller beyond System V's. No caller here relies on them.
    pub keeps: &'static [Register],
    /// The most bytes that it keeps of each vector register.
    pub keeps_vector_bytes: u32,
    /// Whether a callee may change even the registers that System V has it keep.
    pub changes_all: bool,
    /// Whether it is Cranelift's convention for tail calls, in which the callee frees its arguments on the stack.
    /// Native code has other ideas of it.
    pub is_private: bool,
    /// Whether each of the first arguments has a register of both classes and a word of the stack, as on Windows.
    pub is_positional: bool,
}

const C: Rules = Rules {
    arguments: &C_ARGUMENTS,
    results: &[RAX, RDX, RCX],
    result_address: None,
    float_results: 2,
    keeps: &[],
    keeps_vector_bytes: 0,
    changes_all: false,
    is_private: false,
    is_positional: false,
};
const FAST: Rules = Rules { float_results: 3, ..C };
const MOST: Rules = Rules { keeps: &[RAX, RCX, RDX, RSI, RDI, 8, 9, 10], ..C };

impl Rules {
    /// `None` for a convention that has no row here.
    #[inline]
    pub fn of(convention: Convention, is_variadic: bool) -> Option<&'static Self> {
        Some(match (convention, is_variadic) {
            (Convention::C | Convention::SYSTEM_V | Convention::ANY_REGISTER, _) => &C,
            (Convention::FAST, _) => &FAST,
            (Convention::COLD, _) => {
                &Rules { keeps: &[RCX, RDX, RSI, RDI, 8, 9, 10, 11], keeps_vector_bytes: 16, ..C }
            }
            (Convention::PRESERVE_MOST, _) => &MOST,
            (Convention::PRESERVE_ALL, _) => &Rules { keeps_vector_bytes: 32, ..MOST },
            (Convention::PRESERVE_NONE, false) => &Rules {
                arguments: &[12, 13, 14, 15, RDI, RSI, RDX, RCX, 8, 9, 11, RAX],
                changes_all: true,
                ..C
            },
            (Convention::SWIFT, _) => {
                &Rules { results: &[RAX, RDX, RCX, 8], result_address: Some(RAX), float_results: 4, ..C }
            }
            (Convention::WIN64, false) => &Rules {
                arguments: &[RCX, RDX, 8, 9],
                keeps: &[RSI, RDI],
                keeps_vector_bytes: 16,
                is_positional: true,
                ..C
            },
            (Convention::TAIL, false) => {
                &Rules { results: &[RAX, RCX, RDX], float_results: 8, is_private: true, ..C }
            }
            // Only the caller knows how many arguments there are to free.
            (Convention::TAIL, true) => &FAST,
            _ => return None,
        })
    }
}
