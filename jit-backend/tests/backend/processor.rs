//! What tests need to know of the processor.

#![allow(dead_code, reason = "each crate's tests use a part")]

pub use own::*;

#[cfg(target_arch = "x86_64")]
mod own {
    pub const LONG_DOUBLE: &str = "x86_fp80";
    pub const LONG_TWO_AND_A_HALF: &str = "x86_fp80 0xK4000A000000000000000";
    pub const CODE_GRANULE: usize = 32;
    pub const HAS_EMITTER: bool = true;
    /// How Cranelift lists the memory that the first argument points to.
    pub const AT_FIRST_ARGUMENT: &str = "(%rdi)";
    /// What freed code raises.
    pub const TRAP_SIGNAL: i32 = libc::SIGTRAP;
    /// How a listing starts.
    pub const PROLOGUE: &str = "     0  push rbp\n     1  mov rbp, rsp\n";

    /// The constants of `<fenv.h>`.
    pub const INVALID: i32 = 1;
    pub const BY_ZERO: i32 = 4;
    pub const OVERFLOW: i32 = 8;
    pub const UNDERFLOW: i32 = 16;
    pub const INEXACT: i32 = 32;
    pub const DOWNWARD: i32 = 0x400;
    pub const UPWARD: i32 = 0x800;

    /// `mov eax, value; ret`
    pub fn returning(value: u8) -> Vec<u8> {
        vec![0xb8, value, 0, 0, 0, 0xc3]
    }

    /// `mov r11, slot; jmp [r11]`
    pub fn jump_through(slot: usize) -> Vec<u8> {
        [&[0x49, 0xbb][..], &slot.to_le_bytes(), &[0x41, 0xff, 0x23]].concat()
    }
}

#[cfg(target_arch = "aarch64")]
mod own {
    pub const LONG_DOUBLE: &str = "fp128";
    pub const LONG_TWO_AND_A_HALF: &str = "fp128 0xL00000000000000004000400000000000";
    pub const CODE_GRANULE: usize = 64;
    pub const HAS_EMITTER: bool = false;
    pub const AT_FIRST_ARGUMENT: &str = "[x0]";
    pub const TRAP_SIGNAL: i32 = libc::SIGILL;
    pub const PROLOGUE: &str = "     0  stp x29, x30, [sp, #-0x10]!\n     4  mov x29, sp\n";

    pub const INVALID: i32 = 1;
    pub const BY_ZERO: i32 = 2;
    pub const OVERFLOW: i32 = 4;
    pub const UNDERFLOW: i32 = 8;
    pub const INEXACT: i32 = 16;
    pub const DOWNWARD: i32 = 0x80_0000;
    pub const UPWARD: i32 = 0x40_0000;

    /// `mov w0, value; ret`
    pub fn returning(value: u8) -> Vec<u8> {
        [0x5280_0000 | u32::from(value) << 5, 0xd65f_03c0].map(u32::to_le_bytes).concat()
    }

    /// `ldr x16, =slot; ldr x16, [x16]; br x16`
    pub fn jump_through(slot: usize) -> Vec<u8> {
        [[0x5800_0070, 0xf940_0210, 0xd61f_0200].map(u32::to_le_bytes).as_flattened(), &slot.to_le_bytes()]
            .concat()
    }
}

pub const ALL_EXCEPTIONS: i32 = INVALID | BY_ZERO | OVERFLOW | UNDERFLOW | INEXACT;
