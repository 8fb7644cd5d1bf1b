//! tests/assembly compares x86-64's assembler and intrinsics with LLVM's, at length.

use super::refusals;
use crate::program::{Program, expect};

/// A value of 128 bits keeps a function from the emitter.
const FOR_CRANELIFT: &str = "%wide = alloca i128\n load volatile i128, ptr %wide";

/// Checks the body of `i64 @test(i64 %x)` in both code generators.
fn expect_of_both(body: &str, cases: &[(i64, i64)]) {
    for start in ["", FOR_CRANELIFT] {
        expect(&format!("define i64 @test(i64 %x) {{\n {start}\n {body} }}"), cases);
    }
}

#[test]
fn values_outlive_the_registers_that_assembly_changes() {
    let sums: String = (0..12).map(|at| format!("%v{at} = add i64 %x, {at}\n")).collect();
    let uses: String = (0..12).map(|at| format!("%s{} = add i64 %s{at}, %v{at}\n", at + 1)).collect();
    let clobbered =
        ["rbx", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "rbp"];
    let template: String = clobbered.iter().map(|name| format!("mov $$-1, %{name};")).collect();
    let clobbers: String = clobbered.iter().map(|name| format!(",~{{{name}}}")).collect();
    let call = format!(r#"%s0 = call i64 asm "{template} neg $0", "=r,0{clobbers}"(i64 %x)"#);
    expect_of_both(&format!("{sums}{call}\n{uses} ret i64 %s12"), &[(0, 66), (5, 121)]);
}

#[test]
fn operands_may_trade_registers() {
    let body = r#"%y = mul i64 %x, 3
        %pair = call {i64, i64} asm "sub $1, $0", "={si},={di},0,1"(i64 %y, i64 %x)
        %a = extractvalue {i64, i64} %pair, 0
        %b = extractvalue {i64, i64} %pair, 1
        %r = call i64 asm inteldialect "lea $0, [$1 + 8 * $2]", "=r,{di},{si}"(i64 %a, i64 %b)
        ret i64 %r"#;
    expect_of_both(body, &[(1, 10), (-4, -40)]);
}

#[test]
fn assembly_jumps_to_its_targets_with_its_outputs() {
    let body = r#"%less = callbr i64 asm "dec $0; js ${2:l}", "=r,0,!i"(i64 %x) to label %on [label %away]
        on: ret i64 %less
        away: %twice = shl i64 %less, 1
        ret i64 %twice"#;
    expect_of_both(body, &[(5, 4), (0, -2)]);
}

#[test]
fn intrinsics_take_vectors_immediates_and_memory() {
    let body = "%lanes = insertelement <2 x i64> <i64 0, i64 3>, i64 %x, i32 0
        %product = call <2 x i64> @llvm.x86.pclmulqdq(<2 x i64> %lanes, <2 x i64> %lanes, i8 16)
        %low = extractelement <2 x i64> %product, i32 0
        %count = alloca i64
        store i64 15, ptr %count
        %is_zero = call i8 @llvm.x86.atomic.sub.cc.i64(ptr %count, i64 %low, i32 4)
        %left = load i64, ptr %count
        %flag = zext i8 %is_zero to i64
        %r = add i64 %left, %flag
        ret i64 %r }
        declare <2 x i64> @llvm.x86.pclmulqdq(<2 x i64>, <2 x i64>, i8)
        declare i8 @llvm.x86.atomic.sub.cc.i64(ptr, i64, i32)
        define void @end() { ret void";
    expect_of_both(body, &[(5, 1), (3, 10)]);
}

#[test]
fn an_object_that_is_tied_by_its_address_stays_in_place() {
    for (template, sum) in [("", 12), ("incq $0", 13)] {
        for ty in ["{i64, i64}", "i128"] {
            let body = format!(
                r#"%s = alloca {ty}
                store {{i64, i64}} {{i64 5, i64 7}}, ptr %s
                call void asm sideeffect "{template}", "=*r|m,*0"(ptr elementtype({ty}) %s, ptr elementtype({ty}) %s)
                %p = getelementptr i64, ptr %s, i64 1
                %a = load i64, ptr %s
                %b = load i64, ptr %p
                %r = add i64 %a, %b
                ret i64 %r"#
            );
            expect_of_both(&body, &[(0, sum)]);
        }
    }
}

#[test]
fn a_number_reaches_a_scratch_register_beside_vectors() {
    let body = r#"%lanes = insertelement <2 x i64> zeroinitializer, i64 %x, i32 0
        %sum = call <2 x i64> asm "paddq $2, $0", "=x,0,{xmm15}"(<2 x i64> %lanes, double 0x0000000000000003)
        %r = extractelement <2 x i64> %sum, i32 0
        ret i64 %r"#;
    expect_of_both(body, &[(4, 7)]);
}

#[test]
fn a_constant_is_an_immediate_wherever_one_fits() {
    let body = r#"%less = call i64 asm "addq ${2:q}, $0", "=r,0,ri"(i64 %x, i32 -5)
        %r = call i64 asm "addq $2, $0", "=r,0,imr"(i64 %less, i64 u0x10000000000)
        ret i64 %r"#;
    expect_of_both(body, &[(1, (1 << 40) - 4)]);
}

#[test]
fn an_address_is_printed_as_memory() {
    let body = r#"%p = alloca i64
        store i64 %x, ptr %p
        %r = call i64 asm "mov $1, $0", "=r,p,~{memory}"(ptr %p)
        ret i64 %r"#;
    expect_of_both(body, &[(8, 8)]);
}

#[test]
fn labels_are_aligned_in_memory() {
    for log in [6, 8, 12] {
        let body = format!(
            r#"%label = call i64 asm "lea 1f(%rip), $0; .p2align {log}; 1:", "=r"()
            %r = urem i64 %label, {}
            ret i64 %r"#,
            1 << log
        );
        expect_of_both(&body, &[(0, 0)]);
    }
}

#[test]
fn locals_in_memory_need_no_register() {
    let names = ["rax", "rbx", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13", "r14"];
    let clobbers: String = names.iter().map(|name| format!(",~{{{name}}}")).collect();
    let body = format!(
        r#"%a = alloca i8
        %b = alloca [2 x i64]
        %c = getelementptr i64, ptr %b, i64 1
        store i8 3, ptr %a
        %r = call i64 asm "movzbl $3, %eax; mov %rax, $1; lea $1, %rax; add (%rax), $0; mov $0, $2",
            "=&r,=*m,=*m,*m,0{clobbers}"(ptr elementtype(i64) %b, ptr elementtype(i64) %c, ptr elementtype(i8) %a, i64 %x)
        %first = load i64, ptr %b
        %second = load i64, ptr %c
        %product = mul i64 %first, %second
        %sum = add i64 %product, %r
        ret i64 %sum"#
    );
    expect_of_both(&body, &[(1, 16), (7, 40)]);
}

#[test]
fn the_frame_pointer_may_be_an_operand() {
    expect_of_both(r#"%r = call i64 asm "neg %rbp", "={rbp},0"(i64 %x) ret i64 %r"#, &[(3, -3)]);
}

#[test]
fn a_second_byte_goes_with_memory() {
    let body = r#"%bytes = alloca [8 x i8]
        store i64 0, ptr %bytes
        %index = and i64 %x, 1
        %p = getelementptr i8, ptr %bytes, i64 %index
        call void asm "movb ${1:h}, $0", "=*m,Q"(ptr elementtype(i8) %p, i64 %x)
        %r = load i64, ptr %bytes
        ret i64 %r"#;
    expect_of_both(body, &[(0x1234, 0x12), (0x1235, 0x1200)]);
}

#[test]
fn macros_and_conditions_may_make_notes() {
    let body = r#"%r = call i64 asm ".altmacro; .macro size x; .iflt \5Cx; .ascii \22-\22; .endif; .endm
        990: inc $0; .pushsection .note.stapsdt; size 8; .purgem size; .popsection
        .ifndef base; .pushsection .stapsdt.base; base: .space 1; .popsection; .endif; inc $0", "=r,0"(i64 %x)
        ret i64 %r"#;
    expect_of_both(body, &[(1, 3)]);
}

#[test]
fn a_hot_loop_with_assembly_goes_to_the_emitter_whole() {
    let text = r#"define i64 @test(i64 %x) {
        entry: br label %loop
        loop: %left = phi i64 [%x, %entry], [%less, %loop]
          %less = call i64 asm "dec $0", "=r,0"(i64 %left)
          %is_done = icmp eq i64 %less, 0
          br i1 %is_done, label %done, label %loop
        done: ret i64 %x }"#;
    assert!(Program::new(text, &[]).compile("test").unwrap().listing().is_none());
}

#[test]
fn the_emitter_takes_many_outputs() {
    let ty = format!("{{{}}}", ["i64"; 10].join(", "));
    let ties: String = (0..10).map(|at| format!(",{at}")).collect();
    let text = format!(
        r#"define i64 @test(i64 %x) {{
        %all = call {ty} asm "add $0, $9", "{}{ties}"({})
        %r = extractvalue {ty} %all, 9
        ret i64 %r }}"#,
        ["=r"; 10].join(","),
        ["i64 %x"; 10].join(", "),
    );
    assert!(Program::new(&text, &[]).compile("test").unwrap().listing().is_none());
    expect(&text, &[(4, 8)]);
}

#[test]
fn a_masked_access_outweighs_the_scalars_around_it() {
    let steps: String = (0..40).map(|at| format!("%x{} = mul i32 %x{at}, %x0\n", at + 1)).collect();
    let text = format!(
        "define void @test(ptr %p, i32 %x0) {{ {steps} %mask = bitcast i32 %x40 to <32 x i1>
        call void @llvm.masked.store.v32i8.p0(<32 x i8> zeroinitializer, ptr %p, <32 x i1> %mask)
        ret void }}
        declare void @llvm.masked.store.v32i8.p0(<32 x i8>, ptr, <32 x i1>)"
    );
    let is_emitted = Program::new(&text, &[]).compile("test").unwrap().listing().is_none();
    assert_eq!(is_emitted, is_x86_feature_detected!("avx2"));
}

#[test]
fn what_is_refused_is_named() {
    for (assembly, cause) in [
        (r#"".macro m; .endm", ""()"#, "an assembler macro (`.macro`)"),
        (r#"".pushsection .init_array; .quad 0; .popsection", ""()"#, "the section `.init_array`"),
        (r#"".macro m; .endm; m; .purgem m", ""()"#, "an assembler macro (`.macro`)"),
        (r#"".rept 2; int3; .endr", ""()"#, "an assembler macro (`.rept`)"),
        (r#"".if 0; int3; .endif", ""()"#, "the directive `.if 0`"),
        (r#"".if 0; .section .note; .endif; int3", ""()"#, "the directive `.if 0`"),
        (r#""int3; .p2align 13", ""()"#, "the directive `.p2align 13`"),
        (r#"".comm mine, 8", ""()"#, "the directive `.comm mine, 8`"),
        (r#""incl counter(%rip)", ""()"#, "the symbol `counter`"),
        (r#""jmp 1b", ""()"#, "the symbol `1b`"),
        (r#""inc (%rax)", ""()"#, "the instruction `inc (%rax)`"),
        (r#""addb $$256, %al", ""()"#, "the instruction `addb $256, %al`"),
        (r#""push $1", "r"(i64 %x)"#, "the operand `$1`"),
        (r#""push $0", "i"(i64 %x)"#, "operand 0 in no place that its constraint allows"),
        (r#""push $0", "w"(i64 %x)"#, "the constraint `w`"),
        (r#""int3", "Q,Q,Q,~{ax},~{bx}"(i64 %x, i64 1, i64 2)"#, "more operands than there are registers"),
        (r#"unwind "int3", ""()"#, "`unwind`"),
    ] {
        let found = refusals(&format!("call void asm {assembly}"));
        assert!(
            matches!(&*found, [only] if only.contains(&format!("inline assembly with {cause}"))),
            "{found:?}"
        );
    }
}

#[test]
fn no_text_makes_the_assembler_panic() {
    let words = "mov|vaddps|fsub|jmp|cmpltps|vpcmpb|lock|.byte|.align|.fill|.ascii|.set|.popsection|.nops|.float|.if|.endif|.macro|<|!|.intel_syntax|\
        %rax|%zmm31|%st|%fs:|rax|qword ptr|1|0x|-|+|*|/|<<|(|)|[|]|,|:|;|=|{|}|{%k1}|{1to8}|$$|$0|${0:h}|${|$(|$)|\
        1f|1b|.|'|\\22|\\5C|é|9223372036854775807|/*|#| | | ";
    let (words, mut random): (Vec<&str>, _) = (words.split('|').collect(), fastrand::Rng::with_seed(1));
    for _ in 0..4000 {
        let template: String = (0..random.usize(1..9)).map(|_| words[random.usize(..words.len())]).collect();
        let found = refusals(&format!(r#"call void asm "{template}", "r"(i64 %x)"#));
        assert!(found.iter().all(|error| error.contains("inline assembly with")), "{template}: {found:?}");
    }
}
