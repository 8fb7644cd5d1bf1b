//! What every command makes of input that is damaged, foreign, or not all supported.

use crate::folder::Folder;

/// Has full debug information, and was written by LLVM 22.
const BITCODE: &[u8] = include_bytes!("../../../../ir/tests/ir/files/debug.bc");
const PACKED: &[u8] = include_bytes!("../../../../ir/tests/ir/files/format1.jhm");

/// The commands that write a module, each still without its input. They need a function `twice`.
const WRITERS: [&str; 6] = [
    "print -o out.ll",
    "pack -o out.jhm",
    "opt -o out.ll",
    "link -o out.ll",
    "extract --function twice -o out.ll",
    "renumber --map 1=2 -o out.ll",
];

fn folder_with(name: &str, content: &[u8]) -> Folder {
    let folder = Folder::with(&[]);
    std::fs::write(folder.path().join(name), content).unwrap();
    folder
}

#[test]
fn every_command_refuses_a_bad_file_by_name_and_writes_nothing() {
    let flipped =
        |bytes: &[u8], at: usize, bits: u8| [&bytes[..at], &[bytes[at] ^ bits], &bytes[at + 1..]].concat();
    let (newer_bitcode, newer_packed) = (flipped(BITCODE, 20, 0x10), flipped(PACKED, 8, 2));
    let cases: [(&str, &[u8], &[&str]); 9] = [
        ("malformed.ll", b"define i8 @f() {\n  rte i8 0\n}", &["malformed.ll:2:3:", "rte i8 0"]),
        ("ill-typed.ll", b"define i8 @f(i64 %x) {\n  ret i8 %x\n}", &["ill-typed.ll:2:", "i64"]),
        ("wide.ll", b"@g = global i9999999 0", &["wide.ll:1:", "65536 bits"]),
        ("hello.c", b"int main(void) { return 0; }", &["C source", "-emit-llvm hello.c"]),
        ("hello.o", b"\x7fELF\x02\x01\x01\0", &["object file", "-emit-llvm"]),
        ("short.bc", &BITCODE[..BITCODE.len() / 2], &["truncated", "LLVM22"]),
        ("newer.bc", &newer_bitcode, &["newer than LLVM 22's", "LLVM23"]),
        ("short.jhm", &PACKED[..PACKED.len() / 2], &["truncated"]),
        ("newer.jhm", &newer_packed, &["of format 3"]),
    ];
    for command in WRITERS.into_iter().chain(["check", "run"]) {
        Folder::with(&[]).assert_fails(&format!("{command} absent.ll"), 1, "absent.ll: cannot read it");
        for (name, content, words) in cases {
            let folder = folder_with(name, content);
            let outcome = folder.run(&format!("{command} {name}"));
            let is_clear = outcome.messages.starts_with(&format!("error: {name}:"))
                && words.iter().all(|words| outcome.messages.contains(words));
            assert!(outcome.status == Some(1) && is_clear, "{command} {name}: {outcome:?}");
            assert_eq!(folder.path().read_dir().unwrap().count(), 1, "{command} {name}");
        }
    }
}

#[test]
fn only_running_refuses_another_processor() {
    let text = "target triple = \"riscv64-unknown-linux-gnu\"\ndefine i32 @twice() { ret i32 0 }";
    let folder = Folder::with(&[("risc.ll", text)]);
    for command in WRITERS.into_iter().chain(["check"]) {
        assert_eq!(folder.output(&format!("{command} risc.ll")), "");
    }
    assert!(folder.output("print out.ll").contains("riscv64-unknown-linux-gnu"));
    folder.assert_fails(
        "run risc.ll",
        1,
        &format!("riscv64-unknown-linux-gnu, and this host is {}", std::env::consts::ARCH),
    );
}

#[test]
fn a_command_that_writes_says_once_that_debug_information_was_left_out() {
    let folder = folder_with("debug.bc", BITCODE);
    for command in WRITERS {
        let outcome = folder.run(&format!("{command} debug.bc"));
        let notes: Vec<_> = outcome.messages.lines().collect();
        let is_said_once = matches!(*notes, [note] if note.contains("variables and types were left out"));
        assert!(outcome.status == Some(0) && is_said_once, "{command}: {outcome:?}");
    }
    assert_eq!(folder.output("check debug.bc"), "");
    std::fs::write(folder.path().join("main.ll"), "define i32 @main() { ret i32 0 }").unwrap();
    let dumped = folder.run("run --dump-pristine out.ll main.ll debug.bc");
    assert!(dumped.messages.contains("variables and types were left out"), "{dumped:?}");
}

#[test]
fn check_lists_all_that_is_unsupported_and_running_minds_only_what_is_called() {
    let text = r#"declare void @llvm.made.up()
        define void @first(ptr %callee) {
          call void asm sideeffect ".rept 2; cpuid; .endr", ""()
          call x86_regcallcc void %callee()
          ret void
        }
        define void @second() {
          call void @llvm.made.up()
          ret void
        }
        define i32 @main(i32 %count) {
          switch i32 %count, label %done [i32 2, label %call]
          call: call void @second()
          br label %done
          done: ret i32 0
        }"#;
    let folder = Folder::with(&[("mixed.ll", text)]);
    let outcome = folder.run("check mixed.ll absent.ll");
    let listed: Vec<_> = outcome.messages.lines().filter_map(|line| line.strip_prefix("error: ")).collect();
    let expected = [
        "mixed.ll:3:11: @first uses inline assembly with an assembler macro (`.rept`), which is unsupported",
        "mixed.ll:4:11: @first uses the calling convention `x86_regcallcc`, which is unsupported",
        "mixed.ll:8:11: @second uses the intrinsic @llvm.made.up, which is unsupported",
        "absent.ll: cannot read it: No such file or directory (os error 2)",
    ];
    assert_eq!((outcome.status, &*listed), (Some(1), &expected[..]));
    for tier in ["baseline", "adaptive", "optimized"] {
        assert_eq!(folder.output(&format!("run --tier {tier} mixed.ll")), "");
        folder.assert_fails(&format!("run --tier {tier} mixed.ll -- call"), 1, expected[2]);
    }
}

#[test]
fn an_initializer_that_has_no_value_is_named_by_check_and_by_run() {
    let text = "@own = thread_local global i32 0\n@table = global [2 x ptr] [ptr null, ptr @own]\n\
                define i32 @main() { ret i32 0 }";
    let listed = text.replace("@table =", "@llvm.used = appending");
    let folder = Folder::with(&[("table.ll", text), ("listed.ll", &listed)]);
    for command in ["check", "run"] {
        let message =
            "table.ll:2:1: @table uses the address of a thread-local variable, which is unsupported";
        folder.assert_fails(&format!("{command} table.ll"), 1, message);
        assert_eq!(folder.output(&format!("{command} listed.ll")), "");
    }
}

#[test]
fn a_missing_standard_library_gets_the_option_that_loads_it() {
    for (symbol, advice) in [
        ("_ZSt4endlIcSt11char_traitsIcEERSt13basic_ostreamIT_T0_ES6_", "for C++, add --load libstdc++.so.6"),
        ("_RNvNtCs0_3std2rt19lang_start_internal", "for Rust, add --load"),
        ("_ZN3std2io5stdio6_print17h0123456789abcdefE", "for Rust, add --load"),
        ("__aarch64_cpu_features", "choosing code by processor"),
    ] {
        let text = format!(
            "declare i32 @{symbol}()\ndefine i32 @main() {{ %r = call i32 @{symbol}()\n ret i32 %r }}"
        );
        Folder::with(&[("main.ll", &text)]).assert_fails("run main.ll", 1, &format!("@{symbol}; {advice}"));
    }
}
