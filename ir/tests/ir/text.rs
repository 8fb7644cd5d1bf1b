//! The text reader: what it takes as the same module, what it refuses, and where it says the fault is.

use jit_host_ir::{Diagnostic, Error, Finding, Inst, Module, Types, limits, locate_all, locate_in};

const SYNTAX: &str = include_str!("files/syntax.ll");

#[track_caller]
fn printed(text: impl AsRef<[u8]>) -> String {
    let module = Module::read(&Types::new(), "test.ll", text.as_ref());
    module.unwrap_or_else(|error| panic!("{error}")).to_string()
}

#[track_caller]
fn refusal(text: &str) -> Diagnostic {
    match Module::parse(&Types::new(), text) {
        Err(Error::Text(diagnostic)) => *diagnostic,
        other => panic!("{text}\ngave {:?}", other.map(|module| module.to_string())),
    }
}

/// Each text is refused with a message that has these words, at the place that `»` marks.
#[track_caller]
fn check_refusals(cases: &[(&str, &str)]) {
    for (marked, words) in cases {
        let (before, after) = marked.split_once('»').expect("the case marks its place");
        let found = refusal(&format!("{before}{after}"));
        let place =
            (before.matches('\n').count() + 1, before.chars().rev().take_while(|&c| c != '\n').count() + 1);
        assert!(
            found.message.contains(words) && (found.line, found.column) == place,
            "{marked}\ngave {found}"
        );
    }
}

#[test]
fn every_instruction_is_printed_as_it_was_read() {
    for source in [SYNTAX, include_str!("files/debug.ll")] {
        let text = printed(source);
        assert_eq!(printed(&text), text);
        // Numbers of metadata, groups and symbols are the printer's to choose.
        let is_literal =
            |line: &&str| !line.contains(['!', '#']) && !line.contains("@0") && !line.contains("@1");
        for line in source.lines().filter(|line| line.starts_with("  ")).filter(is_literal) {
            assert!(text.contains(line), "{line} is missing from\n{text}");
        }
    }
}

#[test]
fn debug_information_keeps_every_field() {
    let text = printed(include_str!("files/debug.ll"));
    for part in [
        "flags: DIFlagPrototyped | DIFlagAllCallsDescribed",
        "value: i32 -1",
        "value: !\"box\"",
        "#dbg_value(!DIArgList(i32 %sum, i32 1)",
        "!DIExpression(DW_OP_LLVM_arg, 0, DW_OP_LLVM_arg, 1, DW_OP_plus, DW_OP_stack_value)",
    ] {
        assert!(text.contains(part), "{part} is missing from\n{text}");
    }
}

#[test]
fn the_way_a_file_was_saved_does_not_matter() {
    let code: Vec<_> = SYNTAX.lines().filter(|line| !line.starts_with(';')).collect();
    let utf16 = format!("\u{feff}{SYNTAX}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let variants: [Vec<u8>; 9] = [
        SYNTAX.replace('\n', "\r\n").into(),
        SYNTAX.replace('\n', "\r").into(),
        format!("\u{feff}{SYNTAX}").into(),
        SYNTAX.replace("  ", "\t").trim_end().into(),
        code.join(" ").into(),
        code.join(" ; } \" blockaddress(@choose, %nowhere) {\n").into(),
        code.join(" /* } \" ;\n ( */ ").into(),
        [b"; Latin-1: \xe4\n", SYNTAX.as_bytes()].concat(),
        utf16,
    ];
    for variant in variants {
        assert_eq!(printed(variant), printed(SYNTAX));
    }
}

#[test]
fn other_spellings_give_the_same_module() {
    let in_body = |code: &str| format!("define void @f(ptr %p, i32 %x) {{\n{code}\nret void\n}}");
    let bodies = [
        ("add i32 1, 2 br label %2 add i32 %1, 3", "%1 = add i32 1, 2 br label %2 2: %3 = add i32 %1, 3"),
        ("%7 = freeze i32 %x %4000000000 = freeze i32 %7", "%1 = freeze i32 %x %2 = freeze i32 %1"),
        ("%a = load i64, i64* %p", "%a = load i64, ptr %p, align 8"),
        ("%a = alloca [3 x i16], i32 1", "%a = alloca [3 x i16], align 2"),
        ("%größe = add i8 255, u0x10", "%\"gr\\C3\\B6\\C3\\9Fe\" = add i8 -1, 16"),
        ("%a = fadd double 1.5e+1, 0x3FF0000000000000", "%a = fadd double 15.0, 1.0"),
        ("%a = getelementptr nusw inbounds i8, ptr %p", "%a = getelementptr inbounds i8, ptr %p"),
        (
            "%a = alloca i8 call void @llvm.lifetime.end.p0(i64 1, ptr %a)",
            "%a = alloca i8 call void @llvm.lifetime.end.p0(ptr %a)",
        ),
        ("call void @llvm.lifetime.end.p0(i64 1, ptr %p)", ""),
        (
            "call void @llvm.masked.store.v1i8.p0(<1 x i8> undef, ptr %p, i32 4, <1 x i1> undef)",
            "call void @llvm.masked.store.v1i8.p0(<1 x i8> undef, ptr align 4 %p, <1 x i1> undef)",
        ),
        (
            "call void @llvm.dbg.value(metadata i32 %x, metadata !DILocalVariable(scope: null), metadata !DIExpression()), !dbg !DILocation(line: 1, scope: null)",
            "#dbg_value(i32 %x, !DILocalVariable(scope: null), !DIExpression(), !DILocation(line: 1, scope: null))",
        ),
    ];
    let modules = [
        (
            "@g = global %b zeroinitializer %b = type { %a } %a = type i8",
            "%b = type { i8 } @g = global %b { i8 0 }",
        ),
        (
            "%t.jit-host.1 = type {} @g = global %t.jit-host.1 {}",
            "%t = type {} @g = global %t zeroinitializer",
        ),
        ("@g = global [2 x i8] [i8 104, i8 0]", "@g = global [2 x i8] c\"h\\00\""),
        ("@g = global i8 addrspace(2)* null", "@g = global ptr addrspace(2) zeroinitializer"),
        (
            "@g = internal dso_local global <2 x i8> splat (i8 3)",
            "@g = internal global <2 x i8> <i8 3, i8 3>",
        ),
        ("declare cc 8 void @f() nounwind #9", "attributes #1 = { nounwind } declare fastcc void @f() #1"),
        ("!n = !{!4000000000} !4000000000 = !{!{!\"x\"}}", "!1 = !{!\"x\"} !0 = !{!1} !n = !{!0}"),
        (
            "^0 = module: (path: \"a\", hash: (0)) @g = global i8 0 uselistorder ptr @g, { 1, 0 }",
            "@g = global i8 0",
        ),
    ];
    bodies
        .iter()
        .for_each(|(one, other)| assert_eq!(printed(in_body(one)), printed(in_body(other)), "{one}"));
    modules.iter().for_each(|(one, other)| assert_eq!(printed(one), printed(other), "{one}"));
}

#[test]
fn only_intrinsics_that_fit_lose_their_declaration() {
    let text = "declare i8 @llvm.ctpop.i8(i8) declare i8 @llvm.ctpop.i16(i8, i8) declare void @llvm.other()";
    let module = Module::parse(&Types::new(), text).unwrap();
    let names: Vec<_> = module.symbols().map(|(_, symbol)| symbol.name.as_str()).collect();
    assert_eq!(names, ["llvm.ctpop.i16", "llvm.other"]);
}

#[test]
fn malformed_text_is_refused_in_its_place() {
    check_refusals(&[
        ("»hello", "expected a function, a global"),
        ("define void @f() »{\n  ret void\n", "never closed"),
        ("@g = global [1 x i8] c»\"a", "never closed"),
        ("@g = global i32 0\n»@g = global i32 1", "@g is defined twice"),
        ("@g = global i32 0 »1", "expected the next top-level entity"),
        ("@g = »global\u{a0}i8 0", "found `global<U+00A0>i8`"),
        ("@g = global»", "expected a type, found the end of the file"),
        ("@größe = global »%missing zeroinitializer", "none is named %missing"),
        ("@g = global ptr »@h", "@h is neither defined nor declared"),
        ("@g = global float »0.1", "the nearest is 0x3FB99999A0000000"),
        ("@g = global double »1", "such as 1.0"),
        ("@g = global [2 x i8] »[i8 1]", "needs exactly 2 members"),
        ("@g = global [2 x i8] »c\"abc\"", "has type [3 x i8], but is used as [2 x i8]"),
        ("@g = global i8 0, align »3", "power of two"),
        ("»%a = type { %b }\n%b = type { [1 x %a] }", "contains itself"),
        ("!0 = !{»!1}", "!1 is not defined"),
        ("@g = global ptr »blockaddress(@f, %b) define void @f() { ret void }", "has no block %b"),
        ("define void @f() {\n  »retv\n}", "expected an instruction, found `retv`"),
        ("define void @f() {\n  %a = alloca i8\n»}", "does not end in a terminator"),
        ("define i8 @f() {\n  ret i8 »%x\n}", "%x is not defined"),
        ("define i8 @f(i32 %x) {\n  ret i8 »%x\n}", "%x has type i32, but is used as i8"),
        ("define void @f(i8) {\n  »%1 = freeze i8 0\n  ret void\n}", "the next free one is %2"),
        ("define void @f(i8 %a) {\n  »%a = freeze i8 0\n  ret void\n}", "%a is defined twice"),
        ("define void @f() {\n  »%a = fence seq_cst\n  ret void\n}", "has no result"),
    ]);
}

#[test]
fn what_the_ir_cannot_hold_is_called_unsupported() {
    check_refusals(&[
        ("define void @f() »prologue i8 0 { ret void }", "prologue data is unsupported"),
        ("define void @f() { %p = »cleanuppad within none [] }", "`cleanuppad` is unsupported"),
        ("declare void @f() @g = global ptr »dso_local_equivalent @f", "unsupported"),
        ("define void @f() { %p = alloca »inalloca i8 ret void }", "unsupported"),
    ]);
}

#[test]
fn the_verifiers_verdict_has_its_place_too() {
    check_refusals(&[
        ("define i8 @f() {\n  %a = freeze i8 0\n  »ret i16 0\n}", "in @f:"),
        ("@a = global i8 0\n»@b = common global i8 1", "in @b:"),
    ]);
}

#[test]
fn a_few_bytes_cannot_ask_for_much() {
    check_refusals(&[
        ("@g = global »<4000000000 x i8> splat (i8 1)", "lanes"),
        ("@g = global »i8000000 -1", "bits"),
        ("@g = global [4000000000000 x i64] »[i64 1]", "members"),
        ("@g = global ptr addrspace(»4000000000) null", "address space"),
        ("define void @f() { br label »%4000000000 }", "not defined"),
        ("define void @f() { br label »%40000000000 }", "too large"),
    ]);
    let deep = 100_000;
    let nested =
        |open: &str, core: &str, close: &str| [&open.repeat(deep), core, &close.repeat(deep)].concat();
    for text in [
        format!("@g = external global {}", nested("[1 x ", "i8", "]")),
        format!("@g = external global {}", nested("void (", "i8", ")*")),
        format!("@g = global i8 {}", nested("add (i8 1, i8 ", "1", ")")),
        format!("!0 = {}", nested("!{", "", "}")),
        format!("!0 = {}", nested("!Node(field: ", "1", ")")),
        (0..deep).map(|n| format!("%t{n} = type {{ %t{} }}\n", n + 1)).collect::<String>()
            + "%t100000 = type {}",
    ] {
        let found = refusal(&text);
        assert!(found.message.contains(&format!("more than {} deep", limits::NESTING)), "{found}");
        assert!(found.to_string().len() < 1000, "a long line is cut");
    }
}

#[test]
fn a_message_shows_the_source_line() {
    let error = Module::read(&Types::new(), "f.ll", b"define i8 @f() {\r\n  ret i8 %nope\r\n}").unwrap_err();
    let lines: Vec<_> = error.to_string().lines().map(|line| line.trim_end().to_owned()).collect();
    assert_eq!(lines, ["f.ll:2:10: %nope is not defined", "  |", "2 |   ret i8 %nope", "  |          ^^^^^"]);
}

#[test]
fn a_place_is_found_again() {
    let text = b"declare void @g()\ndefine void @f() {\n  call void @g()\n  ret void\n}";
    let place =
        |symbol, inst: Option<u32>| match locate_in("f.ll", text, symbol, inst.map(Inst::from_u32), "here") {
            Error::Text(found) => Ok((found.line, found.column)),
            other => Err(other.to_string()),
        };
    assert_eq!(place("g", None), Ok((1, 14)));
    assert_eq!(place("f", Some(1)), Ok((4, 3)));
    assert_eq!(place("gone", None), Err("f.ll: here".into()));
}

#[test]
fn many_places_are_found_at_once_whatever_ends_the_lines() {
    let text = "define void @f() {\n  fence seq_cst\n  ret void\n}\n@é = global i8 0 @g = global i8 0";
    let sought = [("g", None), ("f", Some(1)), ("gone", None), ("é", None), ("f", Some(0))];
    let findings = sought.map(|(symbol, inst)| Finding {
        symbol,
        inst: inst.map(Inst::from_u32),
        message: symbol.into(),
    });
    for line_end in ["\n", "\r\n", "\r"] {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text.replace('\n', line_end)).unwrap();
        let place =
            |error| if let Error::Text(found) = error { Some((found.line, found.column)) } else { None };
        let places: Vec<_> = locate_all(&file, &findings).into_iter().map(place).collect();
        assert_eq!(places, [Some((5, 18)), Some((3, 3)), None, Some((5, 1)), Some((2, 3))]);
    }
}

#[test]
fn threads_agree_on_the_module_and_on_the_first_fault() {
    let function = |n: usize| {
        format!(
            "define i64 @f{n}() {{\n  %r = call i64 @f{}(), !n !{n}\n  ret i64 %r\n}}\n!{n} = !{{!{{i64 {n}}}}}\n",
            n / 2
        )
    };
    let text: String = (0..6000).map(function).collect();
    let module = Module::parse(&Types::new(), &text).unwrap();
    for (n, id) in module.defined_functions().enumerate() {
        let (body, call) = (module.body(id).unwrap(), Inst::from_u32(0));
        assert_eq!(module[body.direct_callee(call).unwrap()].name, format!("f{}", n / 2));
        let outer = body.details(call).attachments.get("n").unwrap();
        assert_eq!(
            outer.follow(&outer.node().operands[0]).unwrap().node().operands[0].as_u64(),
            Some(n as u64)
        );
    }
    assert_eq!(
        refusal(&text.replace("call i64 @f1500(", "call i64 @x(").replace("@f2900(),", "@y(),")).line,
        15_002
    );
}

#[test]
fn a_file_given_by_mistake_gets_the_command_that_makes_ir() {
    let cases: [(&str, &[u8], &str); 5] = [
        ("a.c", b"/* A. */\nmain() {}", "`clang -O2 -S -emit-llvm a.c`"),
        ("a.ll", b"#include <stdio.h>\n", "`clang -O2 -S -emit-llvm -x c a.ll`"),
        ("a.rs", b"fn main() {}", "`rustc -O --emit=llvm-ir a.rs`"),
        ("a.o", b"\x7fELF\x02\x01", "-emit-llvm"),
        ("a.a", b"!<arch>\n", "an archive"),
    ];
    for (name, bytes, advice) in cases {
        let message = Module::read(&Types::new(), name, bytes).unwrap_err().to_string();
        assert!(message.starts_with(name) && message.contains(advice), "{message}");
    }
    let missing = Module::open(&Types::new(), "no/such.ll").unwrap_err().to_string();
    assert!(missing.starts_with("no/such.ll: cannot read it"), "{missing}");
}
