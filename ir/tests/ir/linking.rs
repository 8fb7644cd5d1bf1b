//! Linking by LLVM's rules.

use jit_host_ir::mover::{self, Reach};
use jit_host_ir::{Module, Result, Types};

use crate::samples::{EVERYTHING, assert_has, assert_is, named, packed, parse, text_of};

fn link(inputs: &[&str]) -> Result<Module> {
    let types = Types::new();
    let modules: Vec<_> =
        inputs.iter().zip('a'..).map(|(text, name)| named(&types, &format!("{name}.ll"), text)).collect();
    mover::link(&modules)
}

#[track_caller]
fn check(inputs: &[&str], expected: &str) {
    assert_is(&link(inputs).unwrap(), expected);
}

#[test]
fn the_stronger_claim_wins_in_either_order() {
    let rising = [
        "@g = extern_weak global i32",
        "@g = external global i32",
        "@g = available_externally global i32 1",
        "@g = linkonce global i32 2",
        "@g = weak global i32 3",
        "@g = common global i32 0",
        "@g = common global i64 0",
        "@g = global i32 4",
    ];
    let user = "@g = extern_weak global i32\n@user = global ptr @g";
    for (position, weaker) in rising.into_iter().enumerate() {
        for stronger in &rising[position + 1..] {
            let expected = format!("{stronger}\n@user = global ptr @g");
            check(&[weaker, stronger, user], &expected);
            check(&[stronger, weaker, user], &expected);
        }
    }
    check(&["@g = weak global i8 1", "@g = weak global i8 2"], "@g = weak global i8 1");
}

#[test]
fn a_winner_takes_properties_from_its_namesakes() {
    check(&["@g = unnamed_addr global i8 1", "@g = external hidden global i8"], "@g = hidden global i8 1");
    check(
        &["@g = common global i8 0, align 16", "@g = common global i32 0, align 4"],
        "@g = common global i32 0, align 16",
    );
    check(
        &["@g = addrspace(1) global i8 1", "@g = external global i8\n@p = global ptr @g"],
        "@g = addrspace(1) global i8 1\n@p = global ptr addrspacecast (ptr addrspace(1) @g to ptr)",
    );
}

#[test]
fn a_conflict_names_both_files() {
    let flag = |behavior, value| {
        format!("!llvm.module.flags = !{{!0}}\n!0 = !{{i32 {behavior}, !\"key\", i32 {value}}}")
    };
    let sized = |kind, ty| format!("$g = comdat {kind}\n@g = weak global {ty}, comdat");
    for (first, second, what) in [
        ("define void @f() { ret void }", "define void @f() { ret void }", "@f is defined twice"),
        (
            "@g = thread_local global i8 0",
            "@g = external global i8",
            "@g is thread-local in only one of its declarations",
        ),
        (
            "@g = appending global [0 x i8] []",
            "@g = appending global [0 x i16] []",
            "@g has different element types",
        ),
        (&flag(1, 2), &flag(1, 4), "the module flag \"key\" has two values"),
        (&flag(1, 2), &flag(7, 2), "the module flag \"key\" merges by different rules"),
        (
            &sized("samesize", "i8 0"),
            &sized("samesize", "i16 0"),
            "the comdat $g must have one size, but differs",
        ),
        (
            &sized("exactmatch", "i8 0"),
            &sized("exactmatch", "i8 1"),
            "the comdat $g must have one content, but differs",
        ),
        (&sized("any", "i8 0"), &sized("samesize", "i8 0"), "the comdat $g is chosen by different rules"),
        (
            "@g = appending global [0 x i8] []",
            "@g = appending global [0 x i8] [], section \"other\"",
            "@g differs in constness, alignment, visibility, `unnamed_addr`, section or address space",
        ),
        ("target datalayout = \"e-i64:64\"", "target datalayout = \"E-i64:64\"", "the data layouts differ"),
        (
            "target triple = \"x86_64-a\"",
            "target triple = \"arm-a\"",
            "the processors differ, x86_64-a and arm-a",
        ),
    ] {
        assert_eq!(
            link(&[first, "", second]).unwrap_err().to_string(),
            format!("{what}: in a.ll and in c.ll")
        );
    }
}

#[test]
fn a_linkonce_body_comes_only_when_something_refers_to_it() {
    let library =
        "define linkonce_odr void @used() { ret void }\ndefine linkonce_odr void @unused() { ret void }";
    let user = "declare void @used()\ndeclare void @unused()\n@p = global ptr @used";
    for inputs in [[library, user], [user, library]] {
        check(&inputs, "@p = global ptr @used\ndefine linkonce_odr void @used() { ret void }");
    }
}

#[test]
fn local_symbols_stay_distinct_even_if_a_file_is_given_twice() {
    let unit = parse(&Types::new(), "@n = internal global i8 0\n@list = appending global [1 x ptr] [ptr @n]");
    assert_is(
        &mover::link([&unit, &unit, &unit]).unwrap(),
        "@n = internal global i8 0\n@list = appending global [3 x ptr] [ptr @n, ptr @n.1, ptr @n.2]
         @n.1 = internal global i8 0\n@n.2 = internal global i8 0",
    );
}

#[test]
fn a_comdat_is_kept_or_dropped_whole_with_its_constructor() {
    let unit = |value| {
        format!(
            "$v = comdat any
             @v = linkonce_odr global i8 {value}, comdat
             @guard = linkonce_odr global i8 {value}, comdat($v)
             @llvm.global_ctors = appending global [1 x {{ i32, ptr, ptr }}] [{{ i32, ptr, ptr }} {{ i32 1, ptr @init, ptr @v }}]
             define internal void @init() comdat($v) {{ store i8 {value}, ptr @v\n ret void }}"
        )
    };
    check(&[&unit(1), &unit(2)], &unit(1));
    let largest = |ty| format!("$g = comdat largest\n@g = global {ty} 0, comdat");
    check(&[&largest("i8"), &largest("i64"), &largest("i16")], &largest("i64"));
}

#[test]
fn an_alias_keeps_the_object_that_lost_its_name() {
    check(
        &["@g = weak global i8 1\n@p = global ptr @g\n@a = alias i8, ptr @g", "@g = global i8 2"],
        "@g.1 = private global i8 1\n@p = global ptr @g\n@g = global i8 2\n@a = alias i8, ptr @g.1",
    );
}

#[test]
fn a_block_address_is_never_left_to_another_inputs_body() {
    let holder = "@p = global ptr blockaddress(@x, %b)\ndefine weak void @x() { br label %b\nb: ret void }";
    check(&[holder, "define weak void @x() { ret void }"], holder);
    let error = link(&[holder, "define void @x() { ret void }"]).unwrap_err();
    assert_eq!(error.to_string(), "@x, whose blocks @p names, has two bodies: in a.ll and in b.ll");
}

#[test]
fn an_opaque_struct_links_with_its_definition() {
    check(
        &[
            "%s = type opaque\n@g = external global %s\n@h = external global %s\n@p = global [2 x ptr] [ptr @g, ptr @h]",
            "%s = type { i32 }\n@g = global %s { i32 1 }",
        ],
        "%s = type { i32 }\n@h = external global %s\n@p = global [2 x ptr] [ptr @g, ptr @h]\n@g = global %s { i32 1 }",
    );
}

#[test]
fn module_flags_merge_by_their_behaviors() {
    let flags = |list: &[&str]| {
        let nodes: String =
            list.iter().zip(0..).map(|(flag, number)| format!("!{number} = !{{{flag}}}\n")).collect();
        let numbers: Vec<_> = (0..list.len()).map(|number| format!("!{number}")).collect();
        format!("!llvm.module.flags = !{{{}}}\n{nodes}", numbers.join(", "))
    };
    let rows = [
        [r#"i32 1, !"same", i32 4"#; 3],
        [r#"i32 2, !"warn", i32 1"#, r#"i32 2, !"warn", i32 2"#, r#"i32 2, !"warn", i32 1"#],
        [r#"i32 1, !"over", i32 1"#, r#"i32 4, !"over", i32 2"#, r#"i32 4, !"over", i32 2"#],
        [r#"i32 5, !"all", !{!"a"}"#, r#"i32 5, !"all", !{!"a"}"#, r#"i32 5, !"all", !{!"a", !"a"}"#],
        [r#"i32 6, !"set", !{!{}}"#, r#"i32 6, !"set", !{!{}, !"b"}"#, r#"i32 6, !"set", !{!{}, !"b"}"#],
        [r#"i32 7, !"max", i32 1"#, r#"i32 7, !"max", i32 2"#, r#"i32 7, !"max", i32 2"#],
        [r#"i32 7, !"PIC Level", i32 2"#, r#"i32 8, !"PIC Level", i32 1"#, r#"i32 8, !"PIC Level", i32 1"#],
        [r#"i32 3, !"needs", !{!"same", i32 4}"#; 3],
    ];
    let [first, second, merged] = [0, 1, 2].map(|column| flags(&rows.map(|row| row[column])));
    check(&[&first, &second], &merged);
    let unmet = flags(&[r#"i32 3, !"needs", !{!"max", i32 9}"#]);
    assert_has(
        link(&[&first, &unmet]).unwrap_err(),
        "the module flag \"max\" lacks a value that is required",
    );
}

#[test]
fn an_extracted_function_links_back_to_its_local_symbols() {
    let source = "@n = internal global i8 0\ndefine ptr @g() { ret ptr @n }\ndefine ptr @f() { ret ptr @n }";
    let mut rest = parse(&Types::new(), source);
    let function = rest.find("f").unwrap();
    let part = packed(&mover::extract(&rest, &[function], Reach::Declare).unwrap(), rest.types());
    rest.take_body(function);
    assert_is(&mover::link([&rest, &part]).unwrap(), source);
}

#[test]
fn everything_that_is_needed_survives_a_link() {
    let text = text_of(&link(&[EVERYTHING]).unwrap());
    for part in
        ["@arithmetic", "blockaddress(@jumps, %left)", "ifunc", "module asm", "!DILabel", "@llvm.used"]
    {
        assert_has(&text, part);
    }
}

#[test]
fn each_input_keeps_its_own_unnamed_symbols() {
    check(
        &["@0 = constant i8 1 @a = global ptr @0", "@0 = constant i8 2 @b = global ptr @0"],
        "@0 = internal constant i8 1 @a = global ptr @0 @\"0.1\" = internal constant i8 2 @b = global ptr @\"0.1\"",
    );
}

#[test]
fn a_symbol_brings_the_one_that_it_is_associated_with() {
    let tied = "@key = linkonce global i8 0 @tied = global i8 1, !associated !{ptr @key}";
    check(&[tied, ""], tied);
}

#[test]
fn targets_may_differ_where_that_is_asked_for() {
    let types = Types::new();
    let inputs = ["nvptx64", "nvptx"].map(|triple| parse(&types, &format!("target triple = \"{triple}\"")));
    assert_is(&mover::link_across_targets(&inputs).unwrap(), "target triple = \"nvptx64\"");
}
