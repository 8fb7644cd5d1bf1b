//! `x86_fp80` on the x87 unit, which Cranelift never touches. Compiled code holds such a value as the
//! low 80 bits of an integer, and these routines take and give it in that form.
//!
//! Naked code is the only way to the x87 stack. Each routine has the red zone as scratch space, and follows the C
//! convention for its signature, except that `push` and `pop` move one value.

use jit_host_ir::{BinaryOp, Type};

use crate::host::routine;

macro_rules! step {
    (first) => {
        "mov [rsp - 24], rdi; mov [rsp - 16], si; fld tbyte ptr [rsp - 24]"
    };
    (second) => {
        "mov [rsp - 40], rdx; mov [rsp - 32], cx; fld tbyte ptr [rsp - 40]"
    };
    (result) => {
        "fstp tbyte ptr [rsp - 24]; mov rax, [rsp - 24]; movzx edx, word ptr [rsp - 16]"
    };
}

routine!(push(u128) { step!(first) });
routine!(pop() -> u128 { step!(result) });
routine!(push_f32(f32) { "movss [rsp - 8], xmm0; fld dword ptr [rsp - 8]" });
routine!(pop_f32() -> f32 { "fstp dword ptr [rsp - 8]; movss xmm0, [rsp - 8]" });
routine!(push_f64(f64) { "movsd [rsp - 8], xmm0; fld qword ptr [rsp - 8]" });
routine!(pop_f64() -> f64 { "fstp qword ptr [rsp - 8]; movsd xmm0, [rsp - 8]" });

/// The routines for a result on the x87 stack: the callee pushes it last thing, and the caller pops it.
pub(crate) fn push_and_pop(ty: Type) -> (*const (), *const ()) {
    match ty {
        Type::F32 => (push_f32 as _, pop_f32 as _),
        Type::F64 => (push_f64 as _, pop_f64 as _),
        _ => (push as _, pop as _),
    }
}

routine!(add(u128, u128) -> u128 { step!(first), step!(second), "faddp", step!(result) });
routine!(subtract(u128, u128) -> u128 { step!(first), step!(second), "fsubp", step!(result) });
routine!(multiply(u128, u128) -> u128 { step!(first), step!(second), "fmulp", step!(result) });
routine!(divide(u128, u128) -> u128 { step!(first), step!(second), "fdivp", step!(result) });

// Gives 0 for equal, 1 for greater, 2 for less and 3 for unordered: the bits of a `FloatPredicate`.
routine!(pub compare(u128, u128) -> u8 {
    step!(second), step!(first), "fucomip st, st(1); fstp st(0)",
    "setne al; setp dl; adc al, 0; lea eax, [rax + 2 * rdx]"
});

routine!(from_f32(f32) -> u128 { "movss [rsp - 8], xmm0; fld dword ptr [rsp - 8]", step!(result) });
routine!(from_f64(f64) -> u128 { "movsd [rsp - 8], xmm0; fld qword ptr [rsp - 8]", step!(result) });
routine!(from_i64(i64) -> u128 { "mov [rsp - 8], rdi; fild qword ptr [rsp - 8]", step!(result) });
routine!(to_f32(u128) -> f32 { step!(first), "fstp dword ptr [rsp - 8]; movss xmm0, [rsp - 8]" });
routine!(to_f64(u128) -> f64 { step!(first), "fstp qword ptr [rsp - 8]; movsd xmm0, [rsp - 8]" });
routine!(to_i16(u128) -> i64 { step!(first), "fisttp word ptr [rsp - 8]; movsx rax, word ptr [rsp - 8]" });
routine!(to_i32(u128) -> i64 { step!(first), "fisttp dword ptr [rsp - 8]; movsxd rax, dword ptr [rsp - 8]" });
routine!(to_i64(u128) -> i64 { step!(first), "fisttp qword ptr [rsp - 8]; mov rax, [rsp - 8]" });

/// The routine for an arithmetic operation.
pub(crate) fn arithmetic(op: BinaryOp) -> Option<*const ()> {
    Some(match op {
        BinaryOp::FAdd => add as _,
        BinaryOp::FSub => subtract as _,
        BinaryOp::FMul => multiply as _,
        BinaryOp::FDiv => divide as _,
        _ => return None,
    })
}

/// The routines that convert from and to another type, which is signed if it is an integer.
pub(crate) fn conversions(other: Type) -> Option<[*const (); 2]> {
    Some(match other {
        Type::F32 => [from_f32 as _, to_f32 as _],
        Type::F64 => [from_f64 as _, to_f64 as _],
        Type::I64 => [from_i64 as _, to_i64 as _],
        _ => return None,
    })
}

/// The routine to `i64` that goes through the narrowest signed integer with this many bits.
pub(crate) fn truncation(bits: u32) -> *const () {
    match bits {
        ..=16 => to_i16 as _,
        17..=32 => to_i32 as _,
        _ => to_i64 as _,
    }
}
