//! AAPCS64 and its variants.

use jit_host::{FaultKind, Scalar};

use super::expect;
use crate::support::{every_mode, fault_of, start};

#[test]
fn two_words_start_at_an_even_register() {
    let source = "define i64 @test(i64 %native) {
          %f = inttoptr i64 %native to ptr
          %r = call i64 %f(ptr @halves, i128 u0x30000000000000028, i64 4)
          ret i64 %r }
        define i64 @halves(ptr %self, i128 %pair, i64 %last) {
          %top = lshr i128 %pair, 64
          %sum = add i128 %pair, %top
          %low = trunc i128 %sum to i64
          %r = sub i64 %low, %last
          ret i64 %r }";
    expect(source, native!("add x2, x2, x3", "mov x1, #-1", "br x0"), 42);
}

#[test]
fn a_homogeneous_aggregate_that_finds_too_few_registers_is_packed_on_the_stack() {
    let source = "define i64 @test(i64 %native) {
          %f = inttoptr i64 %native to ptr
          %r = call i64 %f(ptr @pick, [6 x double] zeroinitializer, [3 x float] [float 1.0, float 2.0, float 4.0], float 32.0)
          ret i64 %r }
        define i64 @pick(ptr %self, [6 x double], [3 x float] %three, float %last) {
          %third = extractvalue [3 x float] %three, 2
          %sum = fadd float %third, %last
          %r = fptosi float %sum to i64
          ret i64 %r }";
    // The last argument gets no register either.
    let native = native!(
        "ldp s0, s1, [sp, #4]",
        "fadd s0, s0, s1",
        "str s0, [sp, #8]",
        "ldr s0, [sp, #16]",
        "fadd s0, s0, s1",
        "str s0, [sp, #16]",
        "br x0"
    );
    expect(source, native, 42);
}

#[test]
fn a_result_in_memory_has_its_address_in_x8_and_the_static_chain_is_in_x15() {
    let source = "define i64 @test(i64 %native) {
          %f = inttoptr i64 %native to ptr
          %place = alloca [2 x i64]
          call void %f(ptr sret([2 x i64]) %place, ptr @fill, ptr nest inttoptr (i64 40 to ptr))
          %second = getelementptr i64, ptr %place, i64 1
          %r = load i64, ptr %second
          ret i64 %r }
        define void @fill(ptr sret(i64) %place, ptr %self, ptr nest %chain) {
          store ptr %chain, ptr %place
          ret void }";
    expect(source, native!("add x8, x8, #8", "add x15, x15, #2", "br x0"), 42);
}

#[test]
fn a_handle_passes_the_address_of_a_result() {
    let source = "define void @f(ptr sret(i64) %place, i64 %x) { store i64 %x, ptr %place \n ret void }";
    for (mode, config) in every_mode() {
        let (f, mut result) = (start(config, source).dynamic_function("f").unwrap(), 0i64);
        // SAFETY: it only writes the result.
        unsafe { f.call(&[Scalar::Pointer((&raw mut result).cast()), Scalar::Int(42)]) }.unwrap();
        assert_eq!(result, 42, "{mode}");
    }
}

#[test]
fn short_vectors_of_integers_get_wider_lanes() {
    let source = "define i64 @test(i64 %native) {
          %f = inttoptr i64 %native to ptr
          %back = call <4 x i8> %f(<2 x i8> <i8 1, i8 42>)
          %third = extractelement <4 x i8> %back, i32 2
          %r = zext i8 %third to i64
          ret i64 %r }";
    expect(source, native!("ret"), 42);
}

#[test]
fn preserve_none_starts_at_x20_and_keeps_no_register() {
    let source = "define i64 @test(i64 %native) {
          %f = inttoptr i64 %native to ptr
          %r = call preserve_nonecc i64 %f(ptr @second, i64 41)
          %kept = ptrtoint ptr %f to i64
          %same = sub i64 %kept, %native
          %t = add i64 %r, %same
          ret i64 %t }
        define preserve_nonecc i64 @second(ptr %self, i64 %x) { ret i64 %x }";
    expect(source, native!("add x21, x21, #1", "mov x19, xzr", "mov x22, xzr", "mov x28, xzr", "br x20"), 42);
}

#[test]
fn preserve_all_keeps_its_callers_registers() {
    let source = "declare i32 @snprintf(ptr, i64, ptr, ...)
        @format = constant [3 x i8] c\"%g\\00\"
        define i64 @test(i64 %native) {
          %f = inttoptr i64 %native to ptr
          %r = call i64 %f(ptr @busy)
          ret i64 %r }
        define preserve_allcc void @busy() {
          call i32 (ptr, i64, ptr, ...) @snprintf(ptr null, i64 0, ptr @format, double 1.5)
          ret void }";
    let native = native!(
        "stp x29, x30, [sp, #-16]!; mov x9, #1; mov x15, #20; dup v16.2d, x15; dup v31.2d, x9",
        "blr x0",
        "mov x0, v16.d[1]; mov x1, v31.d[1]; add x0, x0, x1; add x0, x0, x9; add x0, x0, x15",
        "ldp x29, x30, [sp], #16; ret",
    );
    expect(source, native, 42);
}

#[test]
fn a_return_address_that_native_code_has_signed_is_read_without_its_signature() {
    let source = "define i64 @test(i64 %native) {
          %f = inttoptr i64 %native to ptr
          %r = call i64 %f(ptr @callers_caller)
          ret i64 %r }
        define ptr @callers_caller() noinline {
          %address = call ptr @llvm.returnaddress(i32 1)
          ret ptr %address }";
    // `paciasp` and `autiasp` go around a frame. An entry from native code may add another.
    let native = native!(
        "mov x1, x30; hint #25; stp x29, x30, [sp, #-32]!; mov x29, sp; str x1, [sp, #16]",
        "blr x0",
        "lsr x0, x0, #48; ldp x29, x30, [sp], #32; hint #29; ret",
    );
    expect(source, native, 0);
}

#[test]
fn a_fault_in_an_atomic_access_to_two_words_is_an_error() {
    let source = "define i64 @test(i64 %address) {
          %p = inttoptr i64 %address to ptr
          %old = atomicrmw xchg ptr %p, i128 5 seq_cst, align 16
          %new = load atomic i128, ptr %p acquire, align 16
          %sum = add i128 %old, %new
          %r = trunc i128 %sum to i64
          ret i64 %r }
        define i64 @load(i64 %address) {
          %p = inttoptr i64 %address to ptr
          load atomic volatile i128, ptr %p acquire, align 16
          ret i64 0 }";
    for (mode, config) in every_mode() {
        let (host, mut pair) = (start(config, source), 37u128);
        assert_eq!(crate::support::call(&host, "test", &raw mut pair as i64).unwrap(), 42, "{mode}");
        let fault = fault_of(crate::support::call(&host, "load", 16));
        assert_eq!(
            (fault.kind, &*fault.backtrace[0].function),
            (FaultKind::BadAccess { address: 16 }, "load"),
            "{mode}"
        );
    }
}

#[test]
fn a_copy_on_the_stack_is_as_aligned_as_it_says() {
    let source = "@content = global [19 x i64] zeroinitializer
        define i64 @test(i64 %native) {
          %f = inttoptr i64 %native to ptr
          %last = getelementptr i64, ptr @content, i64 18
          store i64 42, ptr %last
          %r = call i64 %f(ptr @read, ptr byval([3 x i8]) @content, ptr byval([19 x i64]) align 128 @content)
          ret i64 %r }
        define i64 @read(ptr %self, ptr byval([3 x i8]) %first, ptr byval([19 x i64]) align 128 %copy) {
          %place = alloca ptr
          store volatile ptr %copy, ptr %place
          %address = load volatile i64, ptr %place
          %low_bits = and i64 %address, 127
          %last = getelementptr i64, ptr %copy, i64 18
          %value = load i64, ptr %last
          %r = add i64 %value, %low_bits
          ret i64 %r }";
    expect(source, native!("br x0"), 42);
}
