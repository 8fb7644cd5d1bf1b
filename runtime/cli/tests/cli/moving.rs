//! `pack`, `link`, `extract` and `renumber`.

use jit_host::ir::{Module, Types};

use crate::folder::Folder;

const MAIN: &str = r#"
    @format = private unnamed_addr constant [4 x i8] c"%d\0A\00"
    @count = internal global i32 40
    declare i32 @printf(ptr, ...)
    declare i32 @next()
    define i32 @main() {
      %own = load i32, ptr @count
      %other = call i32 @next()
      %sum = add i32 %own, %other
      call i32 (ptr, ...) @printf(ptr @format, i32 %sum)
      ret i32 0
    }"#;

const LIBRARY: &str = "
    @count = internal addrspace(1) global i32 1
    define internal i32 @step() { ret i32 1 }
    define i32 @next() {
      %old = load i32, ptr addrspace(1) @count
      %step = call i32 @step()
      %new = add i32 %old, %step
      ret i32 %new
    }
    define void @unrelated() { ret void }";

fn folder() -> Folder {
    Folder::with(&[("main.ll", MAIN), ("library.ll", LIBRARY), ("again.ll", LIBRARY)])
}

#[test]
fn packing_prepares_each_body_that_a_host_need_not_see_first() {
    let text = r#"
        declare void @llvm.experimental.guard(i1, ...)
        define void @guarded(i1 %c) { call void (i1, ...) @llvm.experimental.guard(i1 %c) ["deopt"()]  ret void }
        define void @refused() { call x86_regcallcc void @refused()  ret void }
        define i32 @main() {
          %place = alloca i32
          store i32 7, ptr %place
          %seven = load i32, ptr %place
          ret i32 %seven
        }"#;
    let folder = Folder::with(&[("main.ll", text)]);
    folder.output("pack main.ll -o main.jhm");
    let module = Module::open(&Types::new(), folder.path().join("main.jhm")).unwrap();
    let prepared = |name| module[module.find(name).unwrap()].as_function()?.body.as_ref()?.prepared();
    assert_eq!(prepared("main").unwrap().unwrap().size(), 1);
    assert!(prepared("guarded").is_none() && prepared("refused").is_none());
    assert_eq!(folder.run("run main.jhm").status, Some(7));
}

#[test]
fn a_packed_module_prints_and_runs_as_its_text_does() {
    let folder = folder();
    assert_eq!(folder.output("pack library.ll -o library.jhm"), "");
    assert_eq!(folder.output("print library.jhm"), folder.output("print library.ll"));
    assert_eq!(folder.output("run main.ll library.jhm"), "42\n");
    folder.assert_fails("pack library.ll -o library.bc", 2, "must end in .jhm");
    folder.assert_fails("pack library.ll -o missing/library.jhm", 1, "cannot write missing/library.jhm");
}

#[test]
fn a_damaged_packed_module_is_bad_input() {
    let folder = folder();
    folder.output("link main.ll library.ll -o whole.jhm");
    let mut bytes = std::fs::read(folder.path().join("whole.jhm")).unwrap();
    std::fs::write(folder.path().join("short.jhm"), &bytes[..bytes.len() / 2]).unwrap();
    folder.assert_fails("run short.jhm", 1, "short.jhm: the file is truncated");
    *bytes.last_mut().unwrap() ^= 1;
    std::fs::write(folder.path().join("altered.jhm"), bytes).unwrap();
    for command in ["check altered.jhm", "print altered.jhm", "link altered.jhm"] {
        folder.assert_fails(command, 1, "altered.jhm: the file is damaged in the body of @unrelated");
    }
}

#[test]
fn linked_modules_run_in_either_form() {
    let folder = folder();
    for name in ["whole.ll", "whole.jhm"] {
        folder.output(&format!("link main.ll library.ll -o {name}"));
        assert_eq!(folder.output(&format!("run {name}")), "42\n");
    }
    folder.assert_fails(
        "link library.ll again.ll",
        1,
        "@next is defined twice: in library.ll and in again.ll",
    );
}

#[test]
fn extraction_takes_a_function_alone_or_with_all_it_reaches() {
    let folder = folder();
    let alone = folder.output("extract library.ll --function next");
    assert!(alone.contains("declare i32 @step()") && !alone.contains("@unrelated"), "{alone}");
    folder.output("extract library.ll --function next --recursive -o part.ll");
    assert_eq!(folder.output("run main.ll part.ll"), "42\n");
    folder.assert_fails("extract library.ll --function absent", 1, "no symbol named @absent");
    folder.assert_fails("extract main.ll --function next", 1, "@next is not a function with a body");
}

#[test]
fn renumbering_applies_its_pairs_at_once() {
    let folder = folder();
    let expected = folder.output("print library.ll").replace("addrspace(1)", "addrspace(3)");
    assert_eq!(folder.output("renumber library.ll --map 1=3,3=4,4=999,2=2"), expected);
    folder.assert_fails("renumber library.ll --map 0=1", 1, "it is the stack's");
    folder.assert_fails("renumber library.ll --map 1:3", 2, "FROM=TO");
}

#[test]
fn link_only_warns_of_different_targets_and_run_refuses_them() {
    let folder = Folder::with(&[
        ("a.ll", "target triple = \"x86_64-pc-linux-gnu\" define i32 @main() { ret i32 0 }"),
        ("b.ll", "target triple = \"nvptx64-nvidia-cuda\""),
    ]);
    let linked = folder.run("link a.ll b.ll");
    assert!(linked.status == Some(0) && linked.output.contains("x86_64-pc-linux-gnu"), "{linked:?}");
    assert!(linked.messages.starts_with("warning: the processors differ"), "{linked:?}");
    folder.assert_fails("run a.ll b.ll", 1, "the processors differ");
}
