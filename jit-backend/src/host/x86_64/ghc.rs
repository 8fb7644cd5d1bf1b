//! The border between the real `ghccc` and the [inner](crate::ghc) one. To whoever walks a stack, both routines are native code.

use std::arch::naked_asm;

use crate::ghc::{Border, FRONT_BYTES, IMAGE_BYTES, VECTORS};

pub(crate) const GHC: Option<Border> =
    Some(Border { arguments: [10, 6], results: [3, 2], finish, front, bridge });

/// Moves the registers of arguments or of a result between themselves and the image at `r10`.
macro_rules! each {
    (arguments $direction:tt) => {
        each!($direction "r13, rbp, r12, rbx, r14, rsi, rdi, r8, r9, r15" "1, 2, 3, 4, 5, 6")
    };
    (results $direction:tt) => {
        each!($direction "rax, rdx, rcx" "0, 1")
    };
    (load $general:literal $vectors:literal) => {
        each!($general "mov \\register, [r10 + .Lat]" $vectors "movups xmm\\number, [r10 + .Lat]")
    };
    (store $general:literal $vectors:literal) => {
        each!($general "mov [r10 + .Lat], \\register" $vectors "movups [r10 + .Lat], xmm\\number")
    };
    ($general:literal $move_general:literal $vectors:literal $move_vector:literal) => {
        concat!(
            ".set .Lat, 0\n .irp register, ", $general, "\n", $move_general, "\n .set .Lat, .Lat + 8\n .endr\n",
            ".set .Lat, {VECTORS}\n .irp number, ", $vectors, "\n", $move_vector, "\n .set .Lat, .Lat + 16\n .endr"
        )
    };
}

/// `lea r11, [the stub that follows]; mov rax, enter; jmp rax`
fn front() -> [u8; FRONT_BYTES] {
    let (mut bytes, routine) = ([super::TRAP_BYTE; FRONT_BYTES], (enter as *const () as usize).to_le_bytes());
    let code = [&[0x4c, 0x8d, 0x1d, FRONT_BYTES as u8 - 7, 0, 0, 0, 0x48, 0xb8], &routine[..], &[0xff, 0xe0]]
        .concat();
    bytes[..code.len()].copy_from_slice(&code);
    bytes
}

/// `mov rax, native; ret`
fn bridge(native: usize) -> Vec<u8> {
    [&[0x48, 0xb8], &native.to_le_bytes()[..], &[0xc3]].concat()
}

/// Calls the stub in `r11`. A jump onwards finds the stack pointer as it was, which GHC's runtime counts on.
#[unsafe(naked)]
unsafe extern "C" fn enter() {
    naked_asm!(
        ".cfi_startproc",
        "sub rsp, {FRAME}; .cfi_adjust_cfa_offset {FRAME}",
        "mov r10, rsp",
        each!(arguments store),
        "mov rdi, rsp; call r11",
        "mov r10, rsp; mov r11, rax; test rax, rax; jz 2f",
        each!(arguments load),
        ".cfi_remember_state; add rsp, {FRAME}; .cfi_def_cfa_offset 8; jmp r11; .cfi_restore_state",
        "2:",
        each!(results load),
        "add rsp, {FRAME}; .cfi_def_cfa_offset 8; ret",
        ".cfi_endproc",
        FRAME = const IMAGE_BYTES + 8,
        VECTORS = const VECTORS,
    )
}

#[unsafe(naked)]
unsafe extern "C" fn finish(_image: *mut u8, _native: usize) {
    naked_asm!(
        ".cfi_startproc",
        "test rsi, rsi; jnz 2f; ret",
        "2:",
        ".irp register, rbp, rbx, r12, r13, r14, r15, rdi",
        "push \\register; .cfi_adjust_cfa_offset 8; .cfi_rel_offset \\register, 0",
        ".endr",
        "mov r10, rdi; mov r11, rsi",
        each!(arguments load),
        "call r11",
        "mov r10, [rsp]",
        each!(results store),
        ".irp register, rdi, r15, r14, r13, r12, rbx, rbp",
        "pop \\register; .cfi_adjust_cfa_offset -8; .cfi_restore \\register",
        ".endr",
        "ret",
        ".cfi_endproc",
        VECTORS = const VECTORS,
    )
}
