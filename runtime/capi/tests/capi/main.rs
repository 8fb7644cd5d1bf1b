//! Compiles C and C++ programs against the header and the libraries, and runs them.

#[path = "../../../../jit-backend/tests/backend/target.rs"]
mod target;

use std::path::{Path, PathBuf};
use std::process::Command;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const WARNINGS: [&str; 4] = ["-Wall", "-Wextra", "-pedantic", "-Werror"];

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

fn scratch(name: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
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
    let program = scratch(source.file_stem().unwrap());
    let mut compiler = target::c_compiler();
    compiler.args(WARNINGS).args(["-I", &format!("{ROOT}/include")]);
    compiler.arg(source).args(language).arg("-o").arg(&program);
    match library {
        Library::Static => compiler.arg(libraries().join("libjithost.a")).args(["-lm", "-lpthread", "-ldl"]),
        Library::Shared => compiler.arg("-L").arg(libraries()).arg("-ljithost"),
        Library::None => compiler.arg("-ldl"),
    };
    succeed(&mut compiler);
    let mut program = target::program(program);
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
    let packed = scratch("answer.jhm");
    let module =
        jit_host::ir::Module::parse(&jit_host::ir::Types::new(), "define i32 @answer() { ret i32 42 }");
    module.unwrap().save(&packed).unwrap();
    assert_eq!(succeed(build("tests/capi/entries.c", &["-std=c11"], Library::Shared).arg(packed)), "done\n");
}

#[test]
fn a_later_process_finds_its_code_in_the_cache() {
    let (mut program, folder) =
        (build("tests/capi/cache.c", &["-std=c11"], Library::Shared), scratch("cached code"));
    _ = std::fs::remove_dir_all(&folder);
    assert_eq!(succeed(program.arg(folder)), "42: 0 hit, 1 missed\n");
    assert_eq!(succeed(&mut program), "42: 1 hit, 0 missed\n");
}

#[test]
fn the_builder_makes_every_kind_of_instruction() {
    assert_eq!(succeed(&mut build("tests/capi/builder.c", &["-std=c11"], Library::Shared)), "done\n");
}

#[test]
fn misusing_the_builder_is_an_error() {
    let output = build("tests/capi/misuse.c", &["-std=c11"], Library::Shared).output().unwrap();
    let dumps = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.stdout, b"done\n", "{}", &dumps[dumps.len().saturating_sub(1000)..]);
    assert!(dumps.contains("is of another module\ndefine i64 @f("));
}

#[test]
fn a_language_runtime_has_all_its_hooks() {
    let mut program = build("tests/capi/hooks.c", &["-std=c11"], Library::Shared);
    // One of its optimizers fails on purpose.
    assert_eq!(succeed(program.env_remove("JIT_HOST_STRICT").arg(scratch("saved.jhm"))), "done\n");
}

#[test]
fn a_copying_collector_serves_threads_and_a_coroutine() {
    let mut program = build("tests/capi/collector.c", &["-std=c11", "-pthread"], Library::Shared);
    assert_eq!(succeed(&mut program), "done\n");
}

#[test]
fn each_function_of_the_header_has_a_test() {
    let names = |path: PathBuf| -> Vec<String> {
        let text = std::fs::read_to_string(path).unwrap();
        let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && !"_(".contains(letter));
        words.flat_map(|word| word.split_inclusive('(')).map(String::from).collect()
    };
    let sources = std::fs::read_dir(Path::new(ROOT).join("tests/capi")).unwrap();
    let used: Vec<_> = sources.flat_map(|source| names(source.unwrap().path())).collect();
    let mut untested = names(Path::new(ROOT).join("include/jithost.h"));
    untested.retain(|name| name.starts_with("jh_") && name.ends_with('('));
    assert!(untested.len() > 200);
    untested.retain(|name| !used.iter().any(|used| used.trim_end_matches('(') == name.trim_end_matches('(')));
    assert!(untested.is_empty(), "{untested:?}");
}

/// The manual's first block of C comes before each of the others, which define `example`.
#[test]
fn the_manuals_snippets_run() {
    const MAIN: &str = "int main(void) { jh_host *host; check(jh_host_new(NULL, &host)); example(host); jh_host_free(host); }\n";
    let page = std::fs::read_to_string(Path::new(ROOT).join("../../docs/c-api.md")).unwrap();
    let blocks: Vec<_> = page.split("```c\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect();
    assert!(blocks.len() > 1);
    for (number, block) in blocks.iter().enumerate().skip(1) {
        let source = scratch(format!("snippet{number}.c"));
        std::fs::write(&source, [blocks[0], block, MAIN].concat()).unwrap();
        succeed(&mut build(source.to_str().unwrap(), &["-std=c99"], Library::Shared));
    }
}

#[test]
fn the_calculator_runs_on_what_is_installed() {
    let (prefix, program) = (scratch("prefix"), scratch("calculator"));
    _ = std::fs::remove_dir_all(&prefix);
    succeed(
        Command::new(format!("{ROOT}/install"))
            .env("CC", target::c_compiler().get_program())
            .arg("--prefix")
            .arg(&prefix)
            .arg("--from")
            .arg(libraries()),
    );
    let description = std::fs::read_to_string(prefix.join("lib/pkgconfig/jithost.pc")).unwrap();
    assert!(description.contains(&format!("libdir={}/lib\n", prefix.display())));
    assert!(description.contains(concat!("Version: ", env!("CARGO_PKG_VERSION"), "\n")));

    let mut compiler = target::c_compiler();
    compiler.args(WARNINGS).arg(format!("{ROOT}/../../examples/c/calculator.c")).arg("-o").arg(&program);
    succeed(compiler.current_dir(&prefix).args(["-std=c99", "-Iinclude", "-Llib", "-ljithost"]));
    // A program asks for the soname, and not for this.
    std::fs::remove_file(prefix.join("lib/libjithost.so")).unwrap();
    let expressions = ["2 * (x + 1)", "x < 2 ? sqrt(x) : -x / 4", "1 + * 2", "nonsense(x)"];
    let output =
        succeed(target::program(program).env("LD_LIBRARY_PATH", prefix.join("lib")).args(expressions));
    assert_eq!(output, "2 4 6 8\n0 1 -0.5 -0.75\na mistake before \"* 2\"\nundefined symbol @nonsense\n");
}

#[test]
#[ignore = "needs Python with llvmlite and NumPy; .ci/run runs it"]
fn python_runs_llvmlites_ir_on_arrays() {
    let mut python = Command::new(std::env::var_os("PYTHON").unwrap_or("python3".into()));
    python.arg(format!("{ROOT}/../../examples/python/arrays.py")).arg(libraries().join("libjithost.so"));
    assert_eq!(succeed(&mut python), "[1.  3.5 6.  8.5] agrees with NumPy\n");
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
