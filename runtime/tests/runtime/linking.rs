//! What a linker and the start of a process would do for a native program.

use jit_host::{Config, Error, Host};

use crate::support::{assert_gives, call, every_mode, parse, start};

fn result_of(source: &str) -> i64 {
    call(&start(Config::new(), source), "test", 0).unwrap()
}

#[test]
fn an_inline_variable_is_not_its_namesake_in_the_c_library() {
    for declaration in ["@gamma = linkonce_odr", "@timezone = weak_odr", "@index = linkonce_odr thread_local"]
    {
        let name = declaration.split(' ').next().unwrap();
        let test = format!("define i64 @test(i64 %x) {{ %r = load i64, ptr {name} \n ret i64 %r }}");
        assert_eq!(result_of(&format!("{declaration} global i64 42 \n {test}")), 42, "{name}");
    }
}

#[test]
fn opened_libraries_come_before_the_c_library_and_share_their_copies() {
    let (folder, host) = (tempfile::tempdir().unwrap(), Host::new().unwrap());
    let first = "int getpid(void); long shared = 30; long unrelated(void) { return getpid(); }";
    for (name, source) in [("first", first), ("second", "int rand(void) { return 4; }")] {
        let (path, library) = (folder.path().join(format!("{name}.c")), folder.path().join(name));
        std::fs::write(&path, source).unwrap();
        let built =
            crate::target::c_compiler().args(["-shared", "-fPIC", "-o"]).args([&library, &path]).status();
        assert!(built.unwrap().success());
        // SAFETY: it has no initializers.
        unsafe { host.open_library(library) }.unwrap();
    }
    let source = "
        @shared = linkonce_odr global i64 0
        @unrelated = linkonce_odr global i64 8
        declare i32 @rand()
        define i64 @test(i64 %x) {
          %drawn = call i32 @rand()
          %a = zext i32 %drawn to i64
          %b = load i64, ptr @shared
          %c = load i64, ptr @unrelated
          %ab = add i64 %a, %b
          %abc = add i64 %ab, %c
          ret i64 %abc
        }";
    host.load(parse(&host, source)).unwrap();
    assert_eq!(call(&host, "test", 0).unwrap(), 42);
}

#[test]
fn a_leading_byte_1_is_no_part_of_a_name() {
    for (defined, declared) in [("@labs", r#"@"\01labs""#), (r#"@"\01labs""#, "@labs")] {
        let callee = format!("define i64 {defined}(i64 %x) {{ ret i64 42 }}");
        let caller = format!(
            "declare i64 {declared}(i64)
            define i64 @test(i64 %x) {{ %r = call i64 {declared}(i64 %x) \n ret i64 %r }}"
        );
        for ((mode, first), (_, config)) in every_mode().zip(every_mode()) {
            let together = start(first, &format!("{callee}\n{caller}"));
            let apart = start(config, &callee);
            apart.load(parse(&apart, &caller)).unwrap();
            for (host, name) in [(&together, "test"), (&apart, "test"), (&apart, "\u{1}labs")] {
                assert_eq!(call(host, name, 0).unwrap(), 42, "{mode}");
            }
        }
    }
}

const REGISTRY: &str = r#"
    @first = internal global i8 1, section "tasks"
    @second = global i64 2, section "tasks"
    @__start_tasks = extern_weak global [0 x i8]
    @__stop_tasks = external global [0 x i8]
    define i64 @test(i64 %x) {
      store i64 100, ptr @second
      store i64 %x, ptr getelementptr (i8, ptr @__stop_tasks, i64 -8)
      %stored = load i64, ptr @second
      %size = sub i64 ptrtoint (ptr @__stop_tasks to i64), ptrtoint (ptr @__start_tasks to i64)
      %head = load i8, ptr @__start_tasks
      %one = zext i8 %head to i64
      %both = add i64 %size, %one
      %all = add i64 %both, %stored
      ret i64 %all
    }"#;

#[test]
fn a_section_lies_between_its_bounds_in_every_kind_of_unit() {
    for (mode, config) in every_mode() {
        let host = config.build().unwrap();
        let (unit, private) = (host.load(parse(&host, REGISTRY)), host.load_unit(parse(&host, REGISTRY)));
        assert_eq!(call(&host, "test", 25).unwrap(), 42, "{mode}");
        // SAFETY: it touches only its own variables.
        let outcome = unsafe { private.unwrap().function::<fn(i64) -> i64>("test").unwrap().call(25) };
        assert_eq!(outcome.unwrap(), 42, "{mode}");
        assert!(host.reload(unit.unwrap(), parse(&host, REGISTRY)).unwrap().is_empty(), "{mode}");
    }
}

#[test]
fn bounds_around_code_are_refused() {
    let (host, code) = (Host::new().unwrap(), r#"define void @task() section "tasks" { ret void }"#);
    let outcome = host.load(parse(&host, &format!("{REGISTRY}\n{code}")));
    assert!(matches!(outcome, Err(Error::Refused { symbol, .. }) if symbol == "task"));
}

#[test]
fn hooks_run_in_the_linkers_order() {
    let constructors =
        [".init_array", ".ctors", ".ctors", ".init_array.00300", ".ctors.65285", ".preinit_array"];
    let sections =
        constructors.into_iter().chain([".dtors", ".dtors", ".fini_array.00005", ".init_arrayish"]);
    let hooks: String = (sections.enumerate())
        .map(|(digit, section)| {
            format!(
                r#"@at{digit} = global ptr @hook{digit}, section "{section}"
                define void @hook{digit}() {{
                  %old = load i64, ptr @order
                  %shifted = mul i64 %old, 10
                  %new = add i64 %shifted, {digit}
                  store i64 %new, ptr @order
                  ret void
                }}
                "#
            )
        })
        .collect();
    let test =
        "@order = global i64 0 \n define i64 @test(i64 %x) { %r = load i64, ptr @order \n ret i64 %r }";
    let host = start(Config::new(), &(hooks + test));
    // SAFETY: they touch only their own variable.
    unsafe { host.run_constructors().and_then(|()| host.run_destructors()) }.unwrap();
    assert_eq!(call(&host, "test", 0).unwrap(), 543_021_678);
}

#[test]
fn constructors_get_the_arguments_of_the_process_or_those_given() {
    let source = r#"
        @count = global i32 0
        @at = global ptr @note, section ".init_array"
        define void @note(i32 %count, ptr %words, ptr %environment) {
          %end = getelementptr ptr, ptr %words, i32 %count
          %last = load i32, ptr %end
          %sum = add i32 %count, %last
          store i32 %sum, ptr @count
          ret void
        }
        define i64 @test(i64 %x) {
          %count = load i32, ptr @count
          %wide = zext i32 %count to i64
          ret i64 %wide
        }"#;
    let [usual, given] = [(); 2].map(|()| start(Config::new(), source));
    let mut words = [vec![c"word".as_ptr().cast_mut(); 77], vec![std::ptr::null_mut()]].concat();
    // SAFETY: it only reads its arguments.
    unsafe { usual.run_constructors().and_then(|()| given.run_constructors_with(words.as_mut_ptr())) }
        .unwrap();
    assert_eq!(call(&usual, "test", 0).unwrap(), std::env::args_os().len() as i64);
    assert_eq!(call(&given, "test", 0).unwrap(), 77);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_later_features_of_the_processor_are_known() {
    let source = "
        @__cpu_features2 = external global [3 x i32]
        define i64 @test(i64 %x) { %r = load i64, ptr @__cpu_features2, align 4 \n ret i64 %r }";
    let has = |number: u32| result_of(source) >> (number - 32) & 1 == 1;
    let expected = [is_x86_feature_detected!("adx"), is_x86_feature_detected!("sha"), true];
    assert_eq!([has(40), has(74), has(95)], expected);
}

#[test]
fn a_triple_that_names_no_processor_means_the_host() {
    let header = "target triple = \"unknown-unknown-unknown\" \n target datalayout = \"\"";
    assert_eq!(result_of(&format!("{header} \n define i64 @test(i64 %x) {{ ret i64 42 }}")), 42);
}

#[test]
fn an_instruction_that_becomes_a_call_finds_the_programs_own_function() {
    let source = |linkage| {
        format!(
            "@calls = global i64 0
            @from = global [1000 x i8] zeroinitializer
            @to = global [1000 x i8] zeroinitializer
            define void @note(i64 %weight) {{
              %old = load volatile i64, ptr @calls
              %new = add i64 %old, %weight
              store volatile i64 %new, ptr @calls
              ret void
            }}
            define {linkage} double @fmod(double %x, double %y) {{ ret double 4000.0 }}
            ; LLVM's optimizer makes this of a loop.
            define {linkage} ptr @memcpy(ptr %to, ptr %from, i64 %n) {{
              call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr %from, i64 %n, i1 false)
              call void @note(i64 1)
              ret ptr %to
            }}
            define {linkage} ptr @memmove(ptr %to, ptr %from, i64 %n) {{ call void @note(i64 10) ret ptr %to }}
            define {linkage} ptr @memset(ptr %to, i32 %byte, i64 %n) {{ call void @note(i64 100) ret ptr %to }}
            define i64 @test(i64 %n) {{
              store volatile i64 0, ptr @calls
              call void @llvm.memcpy.p0.p0.i64(ptr @to, ptr @from, i64 %n, i1 false)
              call void @llvm.memmove.p0.p0.i64(ptr @to, ptr @from, i64 %n, i1 false)
              call void @llvm.memset.p0.i64(ptr @to, i8 0, i64 %n, i1 false)
              call void @llvm.memcpy.p0.p0.i64(ptr @from, ptr @to, i64 120, i1 false)
              call void @llvm.memcpy.inline.p0.p0.i64(ptr @to, ptr @from, i64 1000, i1 false)
              %real = sitofp i64 %n to double
              %rest = frem double %real, 7.0
              %whole = fptosi double %rest to i64
              %calls = load volatile i64, ptr @calls
              %sum = add i64 %whole, %calls
              ret i64 %sum
            }}"
        )
    };
    assert_gives(&source("external"), 100, 4111);
    assert_gives(&source("internal"), 100, 2);
}
