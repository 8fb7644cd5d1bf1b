//! The text reader takes what LLVM takes, and refuses what LLVM refuses wherever that could change the meaning.

use jit_host_ir::{Module, Types};

use crate::samples::{assert_has, assert_is, packed, parse, text_of};

#[track_caller]
fn check_refusals(wrap: impl Fn(&str) -> String, cases: &[(&str, &str)]) {
    for (part, message) in cases {
        assert_has(Module::parse(&Types::new(), &wrap(part)).expect_err(part), message);
    }
}

fn in_body(code: &str) -> String {
    format!("define void @f(ptr %p, i32 %x) {{\n{code}\nret void\n}}")
}

#[test]
fn the_arguments_of_attributes_are_checked() {
    check_refusals(
        |attribute| format!("declare void @f() #0 attributes #0 = {{ {attribute} }}"),
        &[
            ("memory(argmem: wrtie)", "`memory` takes"),
            ("memory(argmem: read, write)", "`memory` takes"),
            ("memory(heap: read)", "`memory` takes"),
            ("memory()", "`memory` takes"),
            ("memory", "`memory` takes"),
            ("nounwind(false)", "`nounwind` takes no argument"),
            ("returns_twce", "expected an attribute, found `returns_twce`"),
            ("allockind(\"aloc\")", "`allockind` takes"),
            ("allocsize(0, 0)", "`allocsize` takes"),
            ("uwtable(never)", "`uwtable` takes"),
            ("alignstack=3", "power of two"),
            ("noinline alwaysinline", "exclude each other"),
        ],
    );
    check_refusals(
        |parameter| format!("declare void @f({parameter})"),
        &[
            ("ptr captures(none, address)", "`captures` takes"),
            ("ptr captures(ret: address, ret: provenance)", "`captures` takes"),
            ("ptr dereferenceable(0)", "`dereferenceable` takes"),
            ("ptr dereferenceable(n)", "`dereferenceable` takes"),
            ("ptr initializes((0, 4), (2, 8))", "`initializes` takes"),
            ("ptr byval", "`byval` takes a type"),
            ("ptr byval([4294967296 x i8])", "smaller than 2^32"),
            ("i8 range(i8 1, 1)", "`range` takes"),
            ("i8 range(i8 0, 256)", "`range` takes"),
            ("float nofpclass(nans)", "`nofpclass` takes"),
        ],
    );
}

#[test]
fn attributes_stand_only_where_they_apply() {
    check_refusals(
        |function| format!("declare {function}"),
        &[
            ("void @f(i32 mustprogress)", "`mustprogress` does not apply to a parameter"),
            ("noreturn i32 @f()", "`noreturn` does not apply to a result"),
            ("readonly ptr @f()", "`readonly` does not apply to a result"),
            ("void @f() noalias", "`noalias` does not apply to a function"),
            ("void @f(i32 range(i8 0, 2))", "`range` does not apply to i32"),
            ("void @f(i32 nofpclass(nan))", "`nofpclass` does not apply to i32"),
            ("void @f(i32 writable)", "`writable` does not apply to i32"),
            ("void @f(ptr readonly writeonly)", "exclude each other"),
            ("void @f(ptr byval(i8) inreg)", "exclude each other"),
            ("void @f(ptr nest, ptr nest)", "only one parameter can be `nest`"),
        ],
    );
}

#[test]
fn promises_in_a_body_are_checked() {
    check_refusals(
        in_body,
        &[
            ("%r = load i32, ptr %p, !range !{i8 0, i8 2}", "bounds of type i32"),
            ("%r = load i32, ptr %p, !range !{i32 0}", "!range takes pairs"),
            ("store i32 0, ptr %p, !range !{i32 0, i32 2}", "!range is for a load or a call"),
            ("%r = load i32, ptr %p, !nonnull !{}", "a load of a pointer"),
            ("%r = load ptr, ptr %p, !align !{i64 3}", "power of two"),
            ("%r = load ptr, ptr %p, !dereferenceable !{i32 8}", "is one i64"),
            ("%r = load i32, ptr %p, !noalias !{!\"scope\"}", "a list of scopes"),
            ("%r = load i32, ptr %p, !tbaa !{!{!\"a\", !{}}, !{!\"b\", !{}}, i64 0}", "a !tbaa tag"),
            ("call void @llvm.va_start.p0(ptr %p)", "needs a variadic function"),
            ("call void (...) %p(ptr sret(i8) %p)", "cannot be `sret`"),
            ("%r = call i32 asm \"\", \"r,=r\"(i32 %x)", "must come first"),
            ("%r = call i8 @llvm.ctpop.i8(i8 0, i8 0)", "nor a known intrinsic of this type"),
            (
                "call float @llvm.experimental.constrained.sqrt.f32(float 1.0, metadata !\"round.up\", metadata !\"fpexcept.strict\")",
                "\"round.up\" is no rounding mode",
            ),
        ],
    );
}

#[test]
fn no_part_of_a_module_is_passed_over() {
    check_refusals(
        |text| text.into(),
        &[
            ("@a = global i8 0\n/* lost\n@b = global i8 0", "2:1: this comment is never closed"),
            ("define void @f() {\n/* ret void }", "2:1: this comment is never closed"),
            ("^0 = flags: 1\ndefne void @f() { ret void }", "2:1: expected the next top-level entity"),
            ("uselistorder ptr null, { 1, 0 }\ndefne void @f() { ret void }", "2:1: expected the next"),
            ("declare weak void @f()", "`external` or `extern_weak`"),
            ("/*/", "1:1: this comment is never closed"),
            ("target datalayout = \"e-i64:64-P:32:32\"", "\"P:32:32\" is not a rule"),
            ("@llvm.global_ctors = appending global [0 x { i32, ptr }] []", "array of { i32, ptr, ptr }"),
        ],
    );
}

#[test]
fn rare_spellings_mean_what_they_do_in_llvm() {
    let layout = "target datalayout = \"p2(far):32:32\"";
    let cases = [
        ("@a = global [2x<2x i8>] zeroinitializer", "@a = global [2 x <2 x i8>] zeroinitializer"),
        ("declare void @f() align 8 nounwind", "declare void @f() nounwind align 8"),
        ("declare void @f() #0 attributes #0 = { align=8 cold }", "declare void @f() cold align 8"),
        ("declare void @f() memory(none) memory(write)", "declare void @f() memory(write)"),
        (
            "declare void @f() #0 memory(none) attributes #0 = { memory(write) }",
            "declare void @f() memory(write)",
        ),
        (
            "declare range(i8 s0xF, u0x1F) i8 @f(ptr dereferenceable(u0x10))",
            "declare range(i8 -1, 31) i8 @f(ptr dereferenceable(16))",
        ),
        ("declare riscv_vls_cc void @f()", "declare cc 114 void @f()"),
        (
            "@5 = global i8 0 @\"\" = global ptr @6",
            "@\"5\" = internal global i8 0 @\"6\" = internal global ptr @\"6\"",
        ),
        (
            "@0 = private global ptr @\"0\"  @\"0\" = private global ptr @0",
            "@\"0.unnamed\" = private global ptr @\"0\"  @\"0\" = private global ptr @\"0.unnamed\"",
        ),
        (
            "attributes #0 = { cold } attributes #0 = { ssp } declare void @f() #0",
            "declare void @f() cold ssp",
        ),
        (
            &format!("{layout} @g = addrspace(\"far\") global i8 0"),
            &format!("{layout} @g = addrspace(2) global i8 0"),
        ),
        (
            &in_body("%r = call i32 @llvm.ctlz.i32(i32 %x)"),
            &in_body("%r = call i32 @llvm.ctlz.i32(i32 %x, i1 false)"),
        ),
        (&in_body("fence seq_cst, !n !{}, !n !{null}"), &in_body("fence seq_cst, !n !{null}")),
        (
            &in_body(
                "call void @llvm.note(metadata i32 %later) call void @llvm.note(i8 0) %later = freeze i32 0",
            ),
            &(in_body(
                "call void @llvm.note(metadata !{}) call void @llvm.note.1(i8 0) %later = freeze i32 0",
            ) + "declare void @llvm.note(metadata) declare void @llvm.note.1(i8)"),
        ),
        // Broken and retired debug information is dropped.
        (&in_body("#dbg_value(i32 %x, !{}, !{}, !{}) fence seq_cst, !dbg !{}"), &in_body("fence seq_cst")),
        (&in_body("call void @llvm.dbg.addr(metadata ptr %p, metadata !{}, metadata !{})"), &in_body("")),
    ];
    cases.iter().for_each(|(rare, usual)| assert_is(&parse(&Types::new(), rare), usual));
}

#[test]
fn rare_constructs_are_kept() {
    let pad = "define void @f() personality i8 3 { invoke void @f() to label %a unwind label %b
        a: ret void  b: %t = landingpad token cleanup  ret void }";
    let resolver = "define ptr @r() { ret ptr null } @a = alias i8, ptr @r  @i = ifunc void (), ptr @a";
    let attributes = "captures(address, ret: none) initializes((-4, 0), (4, 8))";
    for (text, part) in [
        (pad, "landingpad token"),
        (&in_body("call void (i8, i8, ...) @llvm.wrap(i8 0, i8 0, ptr sret(i8) %p)"), "ptr sret(i8) %p"),
        (resolver, "ifunc void (), ptr @a"),
        ("!\\FFname = !{}", "!\\FFname"),
        (&format!("declare void @f(ptr {attributes})"), attributes),
    ] {
        assert_has(text_of(&packed(&parse(&Types::new(), text), &Types::new())), part);
    }
}
