//! The printer: its text is canonical, and valid also for modules that no text could have given.

use jit_host_ir::mover::{self, DeclareOnly, Mover, ValueMap};
use jit_host_ir::{Body, Builder, Intrinsic, Module, Type, Types};

use crate::samples::{EVERYTHING, assert_has, assert_is, parse, text_of};

#[test]
fn every_instruction_and_global_is_printed_as_it_was_read() {
    let text = text_of(&parse(&Types::new(), EVERYTHING));
    // The printer has its own layout, numbers and order for these.
    let is_respelled = |line: &str| {
        let marks = [
            "!",
            "#",
            "switch",
            "label %done ]",
            " to label",
            "landingpad",
            ".0",
            "1.5",
            "@other",
            "@llvm.assume",
        ];
        marks.iter().any(|mark| line.contains(mark))
    };
    let lines =
        EVERYTHING.lines().filter(|line| line.starts_with(['@', '%', '$', ' ']) && !is_respelled(line));
    assert_eq!(lines.inspect(|line| assert_has(&text, line)).count(), 63);
    assert_has(
        &text,
        "float 0x7FF4000020000000, float 1.500000e+00, double 0x3FB999999999999B, x86_fp80 0xK3FFF8000000000000001",
    );
    assert_has(
        &text,
        "fp128 0xL00000000000000013FFF000000000000, ppc_fp128 0xM3FF00000000000000000000000000001",
    );
    assert_has(&text, r#"{ alignstack=16 cold memory(argmem: read) "bare" "key"="value" }"#);
    assert_has(&text, "declare { double, i32 } @llvm.frexp.f64.i32(double)");
}

#[test]
fn the_order_of_tables_does_not_show() {
    let one = "define void @f(ptr nonnull noundef %p) #7 { ret void, !b !5, !a !9 }\n\
               attributes #7 = { nounwind cold }\n!5 = !{!6}\n!6 = !{}\n!9 = !{!7, i8 1}\n!7 = !{}";
    let other = "define void @f(ptr noundef nonnull %p) cold nounwind { ret void, !a !0, !b !1 }\n\
                 !0 = !{!2, i8 1}\n!1 = !{!2}\n!2 = !{}";
    assert_is(&parse(&Types::new(), one), other);
}

#[test]
fn colliding_names_are_told_apart() {
    let types = Types::new();
    let unit = |field, user| {
        let text = format!(
            "%s = type {{ {field} }}\n@n = internal global %s zeroinitializer\n@{user} = global ptr @n"
        );
        parse(&types, &text)
    };
    let text = text_of(&mover::link([&unit("i8", "a"), &unit("i64", "n.1")]).unwrap());
    assert_has(&text, "%s = type { i8 }\n%s.jit-host.1 = type { i64 }");
    assert_has(&text, "@n.2 = internal global %s.jit-host.1 zeroinitializer\n@n.1 = global ptr @n.2");
}

#[test]
fn a_builders_names_stay_text() {
    let mut module = Module::new(&Types::new(), "built");
    let (types, mut body) = (module.types().clone(), Body::new([Type::I32]));
    let function = module.declare_function("f\"\n() {", types.function(Type::I32, [Type::I32])).unwrap();
    let mut build = Builder::new(&types, &mut body);
    let x = build.param(0);
    let (ones, sum) = (build.intrinsic(Intrinsic::Ctpop, Type::I32, &[x]), build.add(x, x));
    build.ret(sum);
    [x, ones, sum].into_iter().for_each(|value| body.set_name(value, "7"));
    module.set_body(function, body).unwrap();
    assert_is(
        &module,
        r#"define i32 @"f\22\0A() {"(i32 %"7") {
             %"7.1" = call i32 @llvm.ctpop.i32(i32 %"7")
             %"7.2" = add i32 %"7", %"7"
             ret i32 %"7.2"
           }
           declare i32 @llvm.ctpop.i32(i32)"#,
    );
}

#[test]
fn a_working_module_prints_as_a_whole_one() {
    let source = parse(&Types::new(), EVERYTHING);
    let mut working = Module::new(source.types(), "working");
    let roots = ["jumps", "described"].map(|name| source.find(name).unwrap());
    Mover::new(&source).materializer(DeclareOnly).plan(&working, &roots).unwrap().commit(&mut working);
    let mut renamed = ValueMap::default();
    renamed.rename(roots[1], "again");
    Mover::new(&source).values(renamed).plan(&working, &roots[1..]).unwrap().commit(&mut working);

    let text = text_of(&working);
    assert_has(&text, "@labels = external constant [2 x ptr]");
    assert_has(&text, "!llvm.dbg.cu = !{");
    assert_has(&text, r#"!{i32 2, !"Debug Info Version", i32 3}"#);
    assert_has(&text, "define void @again(i32 %x) {\n  ret void, !custom");
}

#[test]
fn an_addressed_block_gets_a_name() {
    let text =
        "define void @f() {\n br label %1\n1: ret void\n}\ndefine ptr @g() { ret ptr blockaddress(@f, %1) }";
    assert_has(text_of(&parse(&Types::new(), text)), "ret ptr blockaddress(@f, %label1)");
}

#[test]
fn expressions_that_llvm_dropped_become_instructions() {
    let old = "@g = global i8 0\ndefine i64 @f() { ret i64 and (i64 ptrtoint (ptr @g to i64), i64 7) }";
    let new = "@g = global i8 0\ndefine i64 @f() {\n %1 = and i64 ptrtoint (ptr @g to i64), 7\n ret i64 %1 }";
    assert_is(&parse(&Types::new(), old), new);
}
