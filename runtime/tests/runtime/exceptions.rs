//! Exceptions of C++, across tiers and with a personality of the program's own.

use jit_host::{Config, Host};

use crate::support::{call, every_mode, parse};

const LIBRARY: &str = "
    @_ZTIi = external constant ptr
    @_ZTIl = external constant ptr
    @_ZTIc = external constant ptr
    declare i32 @__gxx_personality_v0(i32, i32, i64, ptr, ptr)
    declare ptr @__cxa_allocate_exception(i64)
    declare void @__cxa_throw(ptr, ptr, ptr)
    declare ptr @__cxa_begin_catch(ptr)
    declare void @__cxa_end_catch()
    define void @throw(ptr %type) {
      %exception = call ptr @__cxa_allocate_exception(i64 8)
      call void @__cxa_throw(ptr %exception, ptr %type, ptr null)
      unreachable
    }
    define void @dispose({ptr, i32} %landed) {
      %exception = extractvalue {ptr, i32} %landed, 0
      call ptr @__cxa_begin_catch(ptr %exception)
      call void @__cxa_end_catch()
      ret void
    }";

pub fn with_cpp(config: Config, source: &str) -> Host {
    let host = config.build().unwrap();
    // SAFETY: it is the system's own library.
    unsafe { host.open_library("libstdc++.so.6") }.unwrap();
    host.load(parse(&host, &format!("{LIBRARY}\n{source}"))).unwrap();
    host
}

#[test]
fn a_loop_that_changes_tiers_after_a_landing_pad_keeps_the_selector() {
    let source = "
        @sink = global i64 0
        define i64 @test(i64 %rounds) personality ptr @__gxx_personality_v0 {
          invoke void @throw(ptr @_ZTIl) to label %wrong unwind label %pad
        pad:
          %landed = landingpad {ptr, i32} catch ptr @_ZTIc catch ptr @_ZTIi catch ptr @_ZTIl
          br label %loop
        loop:
          %round = phi i64 [0, %pad], [%next, %loop]
          store volatile i64 %round, ptr @sink
          %next = add i64 %round, 1
          %goes_on = icmp ult i64 %next, %rounds
          br i1 %goes_on, label %loop, label %choose
        choose:
          call void @dispose({ptr, i32} %landed)
          %selector = extractvalue {ptr, i32} %landed, 1
          %long = call i32 @llvm.eh.typeid.for.p0(ptr @_ZTIl)
          %is_long = icmp eq i32 %selector, %long
          br i1 %is_long, label %right, label %wrong
        right:
          ret i64 1
        wrong:
          ret i64 0
        }";
    for (mode, config) in every_mode() {
        let host = with_cpp(config, source);
        assert_eq!(call(&host, "test", 10_000).unwrap(), 1, "{mode}");
        assert_eq!(host.stats().loop_entries > 0, mode.starts_with("Adaptive"), "{mode}");
    }
}

#[test]
fn a_personality_may_be_code_that_has_yet_to_be_compiled() {
    let source = "
        define i32 @own(i32 %a, i32 %b, i64 %c, ptr %d, ptr %e) personality ptr @__gxx_personality_v0 {
          %verdict = invoke i32 @__gxx_personality_v0(i32 %a, i32 %b, i64 %c, ptr %d, ptr %e)
            to label %done unwind label %pad
        done:
          ret i32 %verdict
        pad:
          %landed = landingpad {ptr, i32} cleanup
          resume {ptr, i32} %landed
        }
        define i64 @test(i64 %x) personality ptr @own {
          invoke void @throw(ptr @_ZTIi) to label %wrong unwind label %pad
        pad:
          %landed = landingpad {ptr, i32} catch ptr null
          call void @dispose({ptr, i32} %landed)
          ret i64 %x
        wrong:
          ret i64 0
        }";
    for (mode, config) in every_mode() {
        assert_eq!(call(&with_cpp(config, source), "test", 7).unwrap(), 7, "{mode}");
    }
}

#[test]
fn an_exception_specification_is_still_there_after_another_search() {
    let source = "
        declare ptr @_ZSt14set_unexpectedPFvvE(ptr)
        declare void @__cxa_call_unexpected(ptr)
        define void @translate() personality ptr @__gxx_personality_v0 {
          invoke void @throw(ptr @_ZTIi) to label %never unwind label %pad
        pad:
          %landed = landingpad {ptr, i32} cleanup
          call ptr @_ZSt14set_unexpectedPFvvE(ptr @translate)
          resume {ptr, i32} %landed
        never:
          unreachable
        }
        define void @throws_only_int() noinline personality ptr @__gxx_personality_v0 {
          invoke void @throw(ptr @_ZTIl) to label %never unwind label %pad
        pad:
          %landed = landingpad {ptr, i32} filter [1 x ptr] [ptr @_ZTIi]
          %exception = extractvalue {ptr, i32} %landed, 0
          call void @__cxa_call_unexpected(ptr %exception)
          unreachable
        never:
          unreachable
        }
        define i64 @test(i64 %x) personality ptr @__gxx_personality_v0 {
          call ptr @_ZSt14set_unexpectedPFvvE(ptr @translate)
          invoke void @throws_only_int() to label %wrong unwind label %pad
        pad:
          %landed = landingpad {ptr, i32} catch ptr @_ZTIi
          call void @dispose({ptr, i32} %landed)
          ret i64 %x
        wrong:
          ret i64 0
        }";
    for (mode, config) in every_mode() {
        assert_eq!(call(&with_cpp(config, source), "test", 7).unwrap(), 7, "{mode}");
    }
}

#[test]
fn doing_nothing_may_be_invoked() {
    for declaration in ["declare void @llvm.donothing()", ""] {
        let source = format!(
            "{declaration}
            declare i32 @__gcc_personality_v0(...)
            define i64 @test(i64 %x) personality ptr @__gcc_personality_v0 {{
            entry:
              invoke void @llvm.donothing() to label %done unwind label %pad
            done:
              ret i64 %x
            pad:
              %status = phi i64 [1, %entry]
              %exception = landingpad {{ ptr, i32 }} cleanup
              ret i64 %status
            }}"
        );
        crate::support::assert_gives(&source, 7, 7);
    }
}
