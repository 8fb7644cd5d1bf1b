//! Calls that may not grow the stack. Each test makes more of them than a stack has room for.

use jit_host::{Config, Error, FaultKind};

use crate::support::{call, every_mode, fault_of, start};

const CALLS: i64 = 1_000_000;

/// `@narrow` counts down with the help of `@wide`, which has arguments on the stack. `STEP` ends a block of
/// `@narrow` with the call.
const PAIR: &str = "
    @pointer = global ptr @wide
    @sink = global i64 0
    define CC i64 @narrow(i64 %n, i64 %sum) {
    entry:
      %is_done = icmp eq i64 %n, 0
      br i1 %is_done, label %end, label %more
    more:
      %m = sub i64 %n, 1
      STEP
    end:
      %result = phi i64 [%sum, %entry] MERGED
      ret i64 %result }
    define CC i64 @wide(i64 %n, i64 %sum, i64, i64, i64, i64, i64, double, i64, i64 %step) {
      %next = add i64 %sum, %step
      %r = tail call CC i64 @narrow(i64 %n, i64 %next)
      ret i64 %r }
    define i64 @test(i64 %n) {
      %r = tail call CC i64 @narrow(i64 %n, i64 0)
      ret i64 %r }";
const ARGUMENTS: &str = "(i64 %m, i64 %sum, i64 1, i64 1, i64 1, i64 1, i64 1, double 1.0, i64 1, i64 2)";

fn expect_constant_stack(convention: &str, step: &str) {
    let merged = if step.ends_with("br label %end") { ", [%r, %more]" } else { "" };
    let source = PAIR
        .replace("STEP", step)
        .replace("MERGED", merged)
        .replace("(..)", ARGUMENTS)
        .replace("CC", convention);
    for (mode, config) in every_mode() {
        assert_eq!(call(&start(config, &source), "test", CALLS).unwrap(), 2 * CALLS, "{convention}, {mode}");
    }
}

#[test]
fn a_callee_may_have_more_arguments_on_the_stack() {
    expect_constant_stack("tailcc", "%r = tail call CC i64 @wide(..)\n ret i64 %r");
    expect_constant_stack("tailcc", "%r = musttail call CC i64 @wide(..)\n ret i64 %r");
    expect_constant_stack("ghccc", "%r = tail call CC i64 @wide(..)\n ret i64 %r");
}

#[test]
fn the_return_may_be_shared() {
    expect_constant_stack("tailcc", "%r = tail call CC i64 @wide(..)\n br label %end");
}

#[test]
fn the_result_may_be_one_that_nobody_needs() {
    let endings = ["ret TYPE poison", "ret TYPE undef", "br label %end"];
    for (own, given) in [("i64", "i64"), ("i64", "void"), ("ptr", "double"), ("[9 x i64]", "[9 x i64]")] {
        for ending in endings.map(|ending| ending.replace("TYPE", own)) {
            let merged = if ending.starts_with("br") { ", [poison, %more]" } else { "" };
            let back = if given == "void" { "void".to_owned() } else { format!("{given} poison") };
            let source = format!(
                "@left = global i64 -1
                define tailcc {own} @count(i64 %n) {{
                  store i64 %n, ptr @left
                  %is_done = icmp eq i64 %n, 0
                  br i1 %is_done, label %end, label %more
                more:
                  tail call tailcc {given} @step(i64 %n)
                  {ending}
                end:
                  %result = phi {own} [zeroinitializer, %0] {merged}
                  ret {own} %result }}
                define tailcc {given} @step(i64 %n) {{
                  %m = sub i64 %n, 1
                  tail call tailcc {own} @count(i64 %m)
                  ret {back} }}
                define i64 @test(i64 %n) {{
                  call tailcc {own} @count(i64 %n)
                  %left = load i64, ptr @left
                  ret i64 %left }}"
            );
            for (mode, config) in every_mode() {
                let left = call(&start(config, &source), "test", CALLS);
                assert_eq!(left.unwrap(), 0, "{given}, {ending}, {mode}");
            }
        }
    }
}

#[test]
fn the_callee_may_never_return() {
    let source = "define tailcc void @count(i64 %n) noreturn {
          %is_done = icmp eq i64 %n, 0
          br i1 %is_done, label %end, label %more
        more:
          tail call tailcc i64 @step(i64 %n)
          unreachable
        end:
          call void @llvm.trap()
          unreachable }
        define tailcc i64 @step(i64 %n) noreturn {
          %m = sub i64 %n, 1
          tail call tailcc void @count(i64 %m)
          unreachable }
        define i64 @test(i64 %n) {
          call tailcc void @count(i64 %n)
          unreachable }";
    for (mode, config) in every_mode() {
        assert_eq!(fault_of(call(&start(config, source), "test", CALLS)).kind, FaultKind::Trap, "{mode}");
    }
}

#[test]
fn the_callee_may_be_a_pointer() {
    expect_constant_stack(
        "tailcc",
        "%f = load ptr, ptr @pointer\n %r = tail call CC i64 %f(..)\n ret i64 %r",
    );
}

#[test]
fn the_caller_may_have_a_hot_loop() {
    let step = "br label %loop
        loop:
          %trip = phi i64 [0, %more], [%next, %loop]
          %next = add i64 %trip, 1
          store volatile i64 %next, ptr @sink
          %is_again = icmp ult i64 %next, 3
          br i1 %is_again, label %loop, label %leave
        leave:
          %r = tail call CC i64 @wide(..)
          ret i64 %r";
    expect_constant_stack("tailcc", step);
}

#[test]
fn the_caller_may_have_moved_its_stack_pointer() {
    let step = "%count = and i64 %n, 63
          %room = alloca i64, i64 %count
          store volatile ptr %room, ptr @sink
          %r = tail call CC i64 @wide(..)
          ret i64 %r";
    expect_constant_stack("tailcc", step);
}

#[test]
fn musttail_holds_under_the_conventions_that_need_thunks() {
    for (convention, chain) in [("preserve_nonecc", ""), ("preserve_mostcc", ""), ("ccc", "nest")] {
        let source = format!(
            "define {convention} i64 @count(ptr {chain} %self, i64 %n, i64 %sum) {{
              %is_done = icmp eq i64 %n, 0
              br i1 %is_done, label %end, label %more
            more:
              %m = sub i64 %n, 1
              %next = add i64 %sum, 2
              %r = musttail call {convention} i64 %self(ptr {chain} %self, i64 %m, i64 %next)
              ret i64 %r
            end:
              ret i64 %sum }}
            define i64 @test(i64 %n) {{
              %r = call {convention} i64 @count(ptr {chain} @count, i64 %n, i64 0)
              ret i64 %r }}"
        );
        for (mode, config) in every_mode() {
            assert_eq!(
                call(&start(config, &source), "test", CALLS).unwrap(),
                2 * CALLS,
                "{convention}, {mode}"
            );
        }
    }
}

#[test]
fn native_code_is_never_called_as_tailcc() {
    let source = "declare tailcc i64 @labs(i64)
        @pointer = global ptr @labs
        define i64 @named(i64 %x) { %r = call tailcc i64 @labs(i64 %x)
          ret i64 %r }
        define i64 @pointed(i64 %x) { %f = load ptr, ptr @pointer
          %r = call tailcc i64 %f(i64 %x)
          ret i64 %r }";
    let host = start(Config::new(), source);
    let refusal = call(&host, "named", 1).unwrap_err();
    assert!(
        matches!(refusal, Error::Unsupported { .. })
            && refusal.to_string().contains("`tailcc` call to native")
    );
    assert_eq!(fault_of(call(&host, "pointed", 1)).kind, FaultKind::NativeCallee);
}

#[test]
fn a_variadic_tail_call_passes_on_the_unnamed_arguments() {
    let source = r#"
        @format = constant [34 x i8] c"%ld%ld%ld%ld%ld%.0f%.0f%ld%.0f%ld\00"
        declare i32 @sprintf(ptr, ptr, ...)
        declare i64 @atol(ptr)
        define i32 @thunk(ptr %text, ptr %ignored, ...) {
          %spoils = call i32 (ptr, ptr, ...) @sprintf(ptr %text, ptr @format,
            i64 0, i64 0, i64 0, i64 0, i64 0, double 0.0, double 0.0, i64 0, double 0.0, i64 0)
          %length = musttail call i32 (ptr, ptr, ...) @sprintf(ptr %text, ptr @format, ...)
          ret i32 %length
        }
        define i64 @test(i64 %x) {
          %text = alloca [64 x i8]
          call i32 (ptr, ptr, ...) @thunk(ptr %text, ptr null,
            i64 1, i64 2, i64 3, i64 4, i64 5, double 6.0, double 7.0, i64 8, double 9.0, i64 %x)
          %number = call i64 @atol(ptr %text)
          ret i64 %number
        }"#;
    crate::support::assert_gives(source, 1, 1234567891);
}

#[test]
fn a_fault_under_ghccc_is_an_error_with_the_whole_backtrace() {
    let source = "
        define ghccc i64 @divide(i64 %x, i64 %in_the_frame_pointer) noinline {
          %y = sdiv i64 %in_the_frame_pointer, %x
          ret i64 %y }
        define i64 @test(i64 %x) {
          %y = call ghccc i64 @divide(i64 %x, i64 84)
          ret i64 %y }";
    for (mode, config) in every_mode() {
        let host = start(config, source);
        assert_eq!(call(&host, "test", 2).unwrap(), 42, "{mode}");
        let fault = fault_of(call(&host, "test", 0));
        let names: Vec<_> = fault.backtrace.iter().map(|frame| &*frame.function).collect();
        assert_eq!((fault.kind, &names[..]), (FaultKind::Division, &["divide", "test"][..]), "{mode}");
    }
}
