//! What is refused, and what must still work when it is very large or very small.

use std::fmt::Write;

use jit_host_backend::{Effort, Error, check};

use crate::program::Program;

fn refusals(text: &str) -> Vec<String> {
    let program = Program::new(text, &[]);
    let listed: Vec<String> =
        check(&program.source(program.id("test")), &program.module).iter().map(Error::to_string).collect();
    assert_eq!(program.compile("test").err().map(|error| error.to_string()).as_ref(), listed.first());
    listed
}

#[test]
fn check_lists_every_unsupported_construct() {
    let text = r#"
        declare void @llvm.made.up()
        define void @test(ppc_fp128 %x, ptr %p, i1 %more) {
          call void asm "cpuid %eax", ""()
          call void @llvm.made.up()
          %sum = fadd ppc_fp128 %x, %x
          call x86_regcallcc void %p()
          br i1 %more, label %next, label %done
        next:
          call ghccc void (...) %p(ptr %p)
          br label %done
        done:
          ret void
        }"#;
    let constructs = [
        "inline assembly with the instruction `cpuid %eax`",
        "the intrinsic @llvm.made.up",
        "`fadd` on ppc_fp128",
        "the calling convention `x86_regcallcc`",
        "the calling convention `ghccc` with variadic arguments, or values that its registers do not take",
    ];
    assert_eq!(
        refusals(text),
        constructs.map(|construct| format!("@test uses {construct}, which is unsupported"))
    );
}

#[test]
fn limits_are_errors() {
    for (body, construct) in [
        ("%a = alloca [4000000000 x i8]\n store volatile i8 0, ptr %a", "a frame of more than 1 GB"),
        ("%a = load volatile [1000000000 x i8], ptr %p", "a value of type [1000000000 x i8]"),
        ("%a = load <4096 x i256>, ptr %p\n %b = mul <4096 x i256> %a, %a", "a value of type <4096 x i256>"),
        ("call void %p(ptr byval([2000000000 x i8]) %p)", "1 GB of arguments"),
        (
            "call i64 @llvm.read_volatile_register.i64(metadata !{!\"midr_el1\"})",
            "of the register `midr_el1`",
        ),
        #[cfg(target_arch = "x86_64")]
        ("call win64cc void %p(fp128 0xL00000000000000000000000000000000)", "`win64cc` with a vector"),
    ] {
        let listed = refusals(&format!("define void @test(ptr %p) {{\n {body}\n ret void }}"));
        assert!(listed[0].contains(construct), "{listed:?}");
    }
}

#[test]
fn an_undefined_symbol_is_named() {
    let program = Program::new(
        "declare void @absent()\n define void @test() {\n call void @absent()\n ret void }",
        &[],
    );
    assert!(matches!(program.compile("test"), Err(Error::UndefinedSymbol(name)) if name == "absent"));
}

#[test]
fn compiling_works_on_a_64_kib_stack() {
    let program = Program::new(&interpreter(50), &[]);
    let small = std::thread::Builder::new().stack_size(64 << 10);
    assert_eq!(small.spawn(|| program.compiled(Effort::Fast).call(7)).unwrap().join().unwrap(), 7 * 8);
}

/// A loop around a switch, whose cases all meet in one phi.
fn interpreter(cases: usize) -> String {
    let mut text = String::from(
        "define i64 @test(i64 %x) {\nentry: br label %loop\nloop:\n %at = phi i64 [%x, %entry], [-1, %join]\n",
    );
    text += "%sum = phi i64 [0, %entry], [%next, %join]\n switch i64 %at, label %exit [\n";
    (0..cases).for_each(|case| writeln!(text, "i64 {case}, label %case{case}").unwrap());
    text += "]\n";
    for case in 0..cases {
        writeln!(
            text,
            "case{case}:\n %a{case} = mul i64 %x, {}\n %b{case} = xor i64 %a{case}, %sum\n br label %join",
            case + 1
        )
        .unwrap();
    }
    let edges: Vec<String> = (0..cases).map(|case| format!("[%b{case}, %case{case}]")).collect();
    text + &format!("join:\n %next = phi i64 {}\n br label %loop\nexit: ret i64 %sum }}", edges.join(", "))
}

/// Only Cranelift's code has a listing, so that shows which way a function took.
#[test]
fn a_huge_web_of_phis_gets_cheaper_code() {
    for (cases, is_cranelifts) in [(1000, true), (6000, false)] {
        let program = Program::new(&interpreter(cases), &[]);
        let compiled = program.compile("test").unwrap();
        assert_eq!(compiled.is_over_budget(), !is_cranelifts);
        assert_eq!(compiled.listing().is_some(), is_cranelifts || !crate::processor::HAS_EMITTER);
        assert_eq!(program.compiled(Effort::Best).call(900), 900 * 901);
    }
}
