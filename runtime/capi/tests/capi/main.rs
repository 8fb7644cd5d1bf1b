//! Compiles C and C++ programs against the header and the libraries, and runs them.

use std::path::{Path, PathBuf};
use std::process::Command;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

enum Library {
    Static,
    Shared,
    /// The program opens the shared one itself.
    None,
}

/// Cargo puts the libraries beside this test.
fn libraries() -> PathBuf {
    std::env::current_exe().unwrap().parent().unwrap().into()
}

fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{command:?}: {}\n{}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

fn build(source: &str, language: &[&str], library: Library) -> Command {
    let source = Path::new(ROOT).join(source);
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join(source.file_stem().unwrap());
    let mut compiler = Command::new("cc");
    compiler.args(["-Wall", "-Wextra", "-pedantic", "-Werror", "-I", &format!("{ROOT}/include")]);
    compiler.arg(source).args(language).arg("-o").arg(&program);
    match library {
        Library::Static => compiler.arg(libraries().join("libjithost.a")).args(["-lm", "-lpthread", "-ldl"]),
        Library::Shared => compiler.arg("-L").arg(libraries()).arg("-ljithost"),
        Library::None => compiler.arg("-ldl"),
    };
    succeed(&mut compiler);
    let mut program = Command::new(program);
    program.env("LD_LIBRARY_PATH", libraries());
    program
}

#[test]
fn the_example_swaps_code_with_the_static_library() {
    let expected = "each pays 120\neach pays 40\n\
        with nobody at the table: integer division by zero or overflow\n    in share\n    in bill\n\
        each pays 30\n";
    assert_eq!(succeed(&mut build("../../examples/c/hot_swap.c", &["-std=c99"], Library::Static)), expected);
}

#[test]
fn every_entry_works_with_the_shared_library() {
    let packed = Path::new(env!("CARGO_TARGET_TMPDIR")).join("answer.jhm");
    let module =
        jit_host::ir::Module::parse(&jit_host::ir::Types::new(), "define i32 @answer() { ret i32 42 }");
    module.unwrap().save(&packed).unwrap();
    assert_eq!(succeed(build("tests/capi/entries.c", &["-std=c11"], Library::Shared).arg(packed)), "done\n");
}

#[test]
fn the_shared_library_can_be_opened_at_run_time() {
    assert_eq!(succeed(&mut build("tests/capi/opened.c", &["-std=c11"], Library::None)), "42\n");
}

#[test]
fn a_first_call_leaves_the_programs_heap_alone() {
    let output = succeed(&mut build("tests/capi/own_heap.c", &["-std=c11"], Library::Shared));
    assert_eq!(output, "42, after 0 calls of malloc\n");
}

#[test]
#[ignore = "needs a C++ compiler; tests/c-header runs it"]
fn an_exception_passes_through_a_call() {
    let output = succeed(&mut build("tests/capi/exceptions.cpp", &["-lstdc++"], Library::Shared));
    assert_eq!(output, "cleaned up\ncaught 7\nreturned 0\n");
}
