//! What the table of supported names refuses, in every tier, and what it lets pass.

use jit_host::{Config, Problem, Tier};

use crate::support::{call, every_mode, parse, start};

/// Each is a definition of `@f`, small enough to be inlined, and the words that name what is wrong with it.
const REFUSED: &[(&str, &str)] = &[
    ("define void @f(ptr %p) naked { unreachable }", "the attribute `naked`"),
    ("define void @f(ptr %p) presplitcoroutine { ret void }", "the attribute `presplitcoroutine`"),
    (
        r#"define void @f(ptr %p) "instrument-function-entry"="mcount" { ret void }"#,
        "instrument-function-entry",
    ),
    (r#"define void @f(ptr %p) "target-features"="-sse,+soft-float" { ret void }"#, "soft-float"),
    (r#"define void @f(ptr %p) section ".init" { ret void }"#, r#"the section ".init""#),
    (
        "define void @f(ptr %p) { call cc 500 void %p() nounwind willreturn memory(none)\n ret void }",
        "`cc500`",
    ),
    (r#"define void @f(ptr %p) { call void %p() ["made-up"(i32 1)] ret void }"#, r#"bundle "made-up""#),
    (
        "declare void @labs(ptr swiftasync)\n define void @f(ptr %p) { call void @labs(ptr %p)\n ret void }",
        "swiftasync",
    ),
    ("define void @f(ptr %p) { call swifttailcc void %p()\n ret void }", "`swifttailcc`"),
    (r#"define void @f(ptr %p) { call void asm sideeffect "call g", ""() ret void }"#, "g`"),
    (r#"define void @f(ptr %p) "stackrealign" { ret void }"#, "stackrealign"),
    ("define void @f(ptr %p) alignstack(16) { ret void }", "`alignstack` on a function"),
];

const CALLER: &str = "define i64 @test(i64 %is_called) {
      %calls = trunc i64 %is_called to i1
      br i1 %calls, label %call, label %done
    call:
      call void @f(ptr null)
      br label %done
    done:
      ret i64 7 }";

#[test]
fn a_refused_function_is_an_error_when_it_is_called_and_only_then() {
    for (function, words) in REFUSED {
        for (mode, config) in every_mode() {
            let host = start(config, &format!("{function}\n{CALLER}"));
            for _ in 0..3 {
                assert_eq!(call(&host, "test", 0).unwrap(), 7, "{function}, {mode}");
                let error = call(&host, "test", 1).expect_err(function).to_string();
                assert!(error.contains("@f uses") && error.contains(words), "{mode}: {error}");
            }
        }
    }
}

#[test]
fn a_refused_instruction_is_an_error_when_it_is_reached_and_only_then() {
    for (instruction, words) in [
        (r#"call i64 asm ".rept 2; .endr", "=r"()"#, "an assembler macro"),
        ("call i64 @llvm.made.up()", "@llvm.made.up"),
        ("fptosi ppc_fp128 0xM00000000000000000000000000000001 to i64", "ppc_fp128"),
        ("call x86_regcallcc i64 @test(i64 0)", "`x86_regcallcc`"),
        (r#"call i64 @test(i64 0) ["made-up"()]"#, "made-up"),
        ("call ghccc i64 (...) @test(i64 0)", "variadic"),
    ] {
        let source = format!(
            "declare i64 @llvm.made.up()
            define i64 @f(i64 %x) {{
            entry: %is_reached = icmp eq i64 %x, 1
              br i1 %is_reached, label %refused, label %done
            refused: %made = {instruction}
              br label %done
            done: %r = phi i64 [7, %entry], [%made, %refused]
              ret i64 %r }}
            define i64 @test(i64 %x) {{ %r = call i64 @f(i64 %x)
              ret i64 %r }}"
        );
        for (mode, config) in every_mode() {
            let host = start(config, &source);
            for _ in 0..3 {
                (0..50).for_each(|_| assert_eq!(call(&host, "test", 0).unwrap(), 7, "{instruction}, {mode}"));
                let error = call(&host, "test", 1).expect_err(instruction).to_string();
                assert!(error.contains("@f uses") && error.contains(words), "{mode}: {error}");
            }
            assert!(host.compile("f", Tier::Baseline).is_err() || host.stats().optimizations > 0, "{mode}");
        }
    }
}

#[test]
fn a_check_lists_each_once() {
    let host = Config::new().build().unwrap();
    for (function, words) in REFUSED {
        let problems = Problem::unsupported_in(&parse(&host, function)).unwrap();
        assert!(matches!(&*problems, [only] if only.error.to_string().contains(words)), "{problems:?}");
    }
}

#[test]
fn a_constructor_that_only_assembly_lists_is_refused() {
    let host = Config::new().build().unwrap();
    for (line, is_refused) in [
        (r#".section .init_array,\22aw\22"#, true),
        (r#".text; .pushsection \22.dtors.00100\22"#, true),
        (".section .initial_values", false),
        (".globl _ZSt21ios_base_library_initv", false),
    ] {
        let module = parse(&host, &format!("module asm \"{line}\""));
        assert_eq!(Problem::unsupported_in(&module).unwrap().len(), usize::from(is_refused), "{line}");
        let error = host.load(module).err().map(|error| error.to_string());
        assert_eq!(error.is_some_and(|error| error.contains("`module asm`")), is_refused, "{line}");
    }
}

#[test]
fn passes_do_not_run_on_what_is_refused() {
    let (function, words) = REFUSED[8];
    let host = start(Config::new(), function);
    let mut working = host.working_module();
    let copy = working.check_out("f").unwrap();
    assert!(working.optimize(copy).unwrap_err().to_string().contains(words));
}

#[test]
fn a_refused_variable_is_an_error_when_it_is_loaded() {
    let host = Config::new().build().unwrap();
    for (variable, words) in [
        (r#"@v = global i8 0, section ".eh_frame""#, ".eh_frame"),
        ("@v = addrspace(271) global i32 0", "addrspace(271)"),
    ] {
        assert_eq!(Problem::unsupported_in(&parse(&host, variable)).unwrap().len(), 1);
        assert!(host.load(parse(&host, variable)).unwrap_err().to_string().contains(words));
    }
}

#[test]
fn names_that_a_front_end_makes_up_are_harmless() {
    let source = r#"@v = addrspace(10) global i64 7, section ".mine.data"
        define i64 @test(i64 %x) sspstrong "my-note"="yes" "use-soft-float"="false" section ".text.hot" {
          call void @llvm.assume(i1 true) ["nonnull"(ptr addrspace(10) @v)]
          %same = call i64 asm "", "=r,0"(i64 %x)
          %r = load i64, ptr addrspace(10) @v
          ret i64 %r }"#;
    assert_eq!(call(&start(Config::new(), source), "test", 0).unwrap(), 7);
}

#[test]
fn assembly_may_choose_the_version_of_a_definition_but_not_of_an_import() {
    for (symbol, is_refused) in [("declare void @f()", true), ("define void @f() { ret void }", false)] {
        let host = Config::new().build().unwrap();
        let outcome = host.load(parse(&host, &format!("module asm \".symver f,f@V1\"\n{symbol}")));
        assert_eq!(outcome.is_err_and(|error| error.to_string().contains("`.symver`")), is_refused);
    }
}
