//! System V and its variants.

use jit_host::Config;

use super::expect;
use crate::support::{parse, start};

#[test]
fn signext_fills_the_register_for_any_width() {
    let source = "define i64 @test(i64 %native) {
          %f = inttoptr i64 %native to ptr
          %sum = call i64 %f(i17 signext -5, i40 signext -7, i70 signext -1)
          ret i64 %sum }";
    expect(source, native!("movsxd rax, edi", "add rax, rsi", "add rax, rcx", "ret"), -13);
}

#[test]
fn odd_vectors_travel_as_llvm_has_them() {
    let source = "define i64 @test(i64 %native) {
          %f = inttoptr i64 %native to ptr
          %back = call <2 x i1> %f(<3 x i8> <i8 1, i8 2, i8 4>, <2 x half> <half 0xH0010, half 0xH0021>)
          %bits = bitcast <2 x i1> %back to i2
          %r = zext i2 %bits to i64
          ret i64 %r }";
    // The lanes of the result are 6 and 33, of which only the lowest bit counts.
    let native =
        native!("add sil, dl", "pextrw eax, xmm0, 1", "movd xmm0, esi", "pinsrw xmm0, eax, 4", "ret");
    expect(source, native, 0b10);
}

#[test]
fn a_third_float_is_returned_on_the_x87_stack() {
    let source = "define i64 @test(i64 %native) {
          %f = inttoptr i64 %native to ptr
          %all = call {double, double, float} %f(ptr @three)
          %third = extractvalue {double, double, float} %all, 2
          %r = fptosi float %third to i64
          ret i64 %r }
        define {double, double, float} @three() { ret {double, double, float} {double 1.0, double 2.0, float 21.0} }";
    expect(source, native!("push rax", "call rdi", "fadd st, st", "pop rax", "ret"), 42);
}

#[test]
fn an_integer_of_two_words_may_straddle_registers_and_stack() {
    let source = "define i64 @test(i64 %native) {
          %f = inttoptr i64 %native to ptr
          %r = call i64 %f(i64 0, i64 0, i64 0, i64 0, i64 0, i96 u0x20000000000000028)
          ret i64 %r }";
    expect(source, native!("mov eax, [rsp + 8]", "add rax, r9", "ret"), 42);
}

#[test]
fn arguments_in_memory_keep_their_alignment_there_and_back() {
    // The native function passes its own argument on, where it is.
    let source = "@content = global [16 x i64] zeroinitializer
        define i64 @test(i64 %native) {
          %f = inttoptr i64 %native to ptr
          %r = call i64 (ptr, ...) %f(ptr @low_bits, ptr byval([16 x i64]) align 128 @content)
          ret i64 %r }
        define i64 @low_bits(ptr %self, ptr byval([16 x i64]) align 128 %copy) {
          %place = alloca ptr
          store volatile ptr %copy, ptr %place
          %address = load volatile i64, ptr %place
          %r = and i64 %address, 127
          ret i64 %r }";
    expect(source, native!("jmp rdi"), 0);
}

#[test]
fn the_static_chain_is_in_r10() {
    let source = "define i64 @test(i64 %native) {
          %f = inttoptr i64 %native to ptr
          %r = call i64 %f(ptr nest inttoptr (i64 49 to ptr), ptr @less, i64 8)
          ret i64 %r }
        define i64 @less(ptr nest %chain, ptr %self, i64 %x) {
          %whole = ptrtoint ptr %chain to i64
          %r = sub i64 %whole, %x
          ret i64 %r }";
    expect(source, native!("inc r10", "jmp rdi"), 42);
}

#[test]
fn preserve_none_has_twelve_registers_for_arguments_and_keeps_none() {
    let source = "define i64 @test(i64 %native) {
          %f = inttoptr i64 %native to ptr
          %r = call preserve_nonecc i64 %f(ptr @some, i64 1, i64 0, i64 0, i64 20, i64 0, i64 0, i64 0, i64 0, i64 0,
            i64 300, i64 4000)
          %s = call preserve_nonecc i64 %f(ptr @second, i64 %r)
          %kept = ptrtoint ptr %f to i64
          %same = sub i64 %kept, %native
          %t = add i64 %s, %same
          ret i64 %t }
        define preserve_nonecc i64 @second(ptr %self, i64 %x) { ret i64 %x }
        define preserve_nonecc i64 @some(ptr %self, i64 %a, i64, i64, i64 %b, i64, i64, i64, i64, i64, i64 %c, i64 %d) {
          %ab = add i64 %a, %b
          %cd = add i64 %c, %d
          %r = add i64 %ab, %cd
          ret i64 %r }";
    let native =
        native!("inc r13", "inc rdi", "inc r11", "inc rax", "xor ebx, ebx", "xor r15d, r15d", "jmp r12");
    expect(source, native, 4321 + 4 + 1);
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
        "push rax; mov eax, 1; mov ecx, 20; mov r10d, 300; mov esi, 4000; movq xmm0, rsi",
        "call rdi",
        "add rax, rcx; add rax, r10; add rax, rsi; movq rcx, xmm0; add rax, rcx; pop rcx; ret",
    );
    expect(source, native, 8321);
}

#[test]
fn a_wide_vector_is_in_one_register_if_the_function_has_avx() {
    let source = r#"define i64 @test(i64 %native) "target-features"="+avx" {
          %f = inttoptr i64 %native to ptr
          %r = call i64 @inlined(ptr %f)
          %v = call <4 x i64> %f(ptr @same, <4 x i64> <i64 1, i64 2, i64 30, i64 4>)
          %low = extractelement <4 x i64> %v, i32 0
          %sum = add i64 %r, %low
          ret i64 %sum }
        define <4 x i64> @same(ptr %self, <4 x i64> %v) "target-cpu"="haswell" { ret <4 x i64> %v }
        define i64 @inlined(ptr %f) {
          %r = call i64 @last(<4 x i64> <i64 1, i64 2, i64 3, i64 12>)
          ret i64 %r }
        define i64 @last(<4 x i64> %v) noinline { %r = extractelement <4 x i64> %v, i32 3
          ret i64 %r }"#;
    if is_x86_feature_detected!("avx") {
        expect(source, native!("vperm2f128 ymm0, ymm0, ymm0, 1", "jmp rdi"), 42);
    }
}

#[test]
fn a_function_that_needs_no_512_bits_may_pass_them_in_two_registers() {
    // The second register has 42 in its lowest lane, or else the second argument.
    for (attributes, result) in [
        (r#""min-legal-vector-width"="256""#, 42),
        (r#""min-legal-vector-width"="0" "tune-cpu"="generic" "prefer-vector-width"="256""#, 42),
        (r#""min-legal-vector-width"="0" "tune-cpu"="generic""#, 7),
        (r#""min-legal-vector-width"="0" "prefer-vector-width"="512""#, 7),
        (r#""min-legal-vector-width"="512""#, 7),
    ] {
        let source = format!(
            r#"define i64 @test(i64 %native) {{
              %r = call i64 @inlined(i64 %native)
              ret i64 %r }}
            define i64 @inlined(i64 %native) "target-cpu"="x86-64-v4" {attributes} {{
              %f = inttoptr i64 %native to ptr
              %v = insertelement <8 x i64> zeroinitializer, i64 42, i32 4
              %r = call i64 %f(<8 x i64> %v, <2 x i64> <i64 7, i64 7>)
              ret i64 %r }}"#
        );
        if is_x86_feature_detected!("avx512f") {
            expect(&source, native!("vmovq rax, xmm1", "ret"), result);
        }
    }
}

#[test]
fn a_redefinition_may_not_move_its_vectors_to_other_registers() {
    let function =
        |features| format!(r#"define void @f(<8 x float> %v) "target-features"="{features}" {{ ret void }}"#);
    let caller = "define void @caller() { call void @f(<8 x float> zeroinitializer) ret void }";
    let host = start(Config::new(), &(function("+sse2") + caller));
    host.redefine(parse(&host, &function("+sse4.2"))).unwrap();
    assert_eq!(host.redefine(parse(&host, &function("+avx"))).is_err(), is_x86_feature_detected!("avx"));
}

#[test]
fn a_pointer_in_address_space_257_counts_from_fs() {
    let source = "define i64 @test(i64 %native) {
          %f = inttoptr i64 %native to ptr
          %expected = call i64 %f()
          %loaded = load i64, ptr addrspace(257) null
          %place = alloca i64
          call void @llvm.memcpy.p0.p257.i64(ptr %place, ptr addrspace(257) null, i64 8, i1 false)
          %copied = load i64, ptr %place
          %first = xor i64 %expected, %loaded
          %second = xor i64 %expected, %copied
          %r = or i64 %first, %second
          ret i64 %r }";
    expect(source, native!("mov rax, fs:[0]", "ret"), 0);
}
