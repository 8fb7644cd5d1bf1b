//! LLVM's chain of roots.

use jit_host::Problem;

use crate::heap::*;

/// `@walk` adds up all that the innermost entry says, and moves its first root to `@new_place`.
const TEXT: &str = r#"
    @llvm_gc_root_chain = external global ptr
    @old_place = global i64 1; @new_place = global i64 20; @tag = constant i64 1000; @_ZTIi = external constant ptr
    declare void @llvm.gcroot(ptr, ptr); declare ptr @llvm.gcread(ptr, ptr); declare void @llvm.gcwrite(ptr, ptr, ptr)
    declare i32 @__gxx_personality_v0(...); declare ptr @__cxa_allocate_exception(i64)
    declare void @__cxa_throw(ptr, ptr, ptr); declare ptr @__cxa_begin_catch(ptr); declare void @__cxa_end_catch()
    define i64 @walk() noinline {
      %entry = load ptr, ptr @llvm_gc_root_chain
      %map_field = getelementptr ptr, ptr %entry, i64 1; %map = load ptr, ptr %map_field
      %counts = load i64, ptr %map; %first_tag = getelementptr i64, ptr %map, i64 1; %tag = load ptr, ptr %first_tag
      %described = load i64, ptr %tag
      %root = getelementptr ptr, ptr %entry, i64 2; %object = load ptr, ptr %root; %number = load i64, ptr %object
      store ptr @new_place, ptr %root
      %other = getelementptr ptr, ptr %entry, i64 3; %unset = load i64, ptr %other
      %a = add i64 %counts, %described; %b = add i64 %number, %unset; %sum = add i64 %a, %b; ret i64 %sum
    }
    define i64 @rooted(i1 %fails) gc "shadow-stack" {
      %plain = alloca ptr; %described = alloca ptr
      call void @llvm.gcroot(ptr %plain, ptr null); call void @llvm.gcroot(ptr %described, ptr @tag)
      call void @llvm.gcwrite(ptr @old_place, ptr null, ptr %described)
      %seen = call i64 @walk(); br i1 %fails, label %throw, label %fine
    throw:
      %exception = call ptr @__cxa_allocate_exception(i64 8); call void @__cxa_throw(ptr %exception, ptr @_ZTIi, ptr null); unreachable
    fine:
      %object = call ptr @llvm.gcread(ptr null, ptr %described); %number = load i64, ptr %object
      %sum = add i64 %seen, %number; ret i64 %sum
    }
    define i64 @test(i64 %n) personality ptr @__gxx_personality_v0 {
      call void @collect(); %fails = trunc i64 %n to i1
      %sum = invoke i64 @rooted(i1 %fails) to label %join unwind label %pad
    pad:
      %landed = landingpad {ptr, i32} catch ptr null; %exception = extractvalue {ptr, i32} %landed, 0
      call ptr @__cxa_begin_catch(ptr %exception); call void @__cxa_end_catch(); br label %join
    join:
      %result = phi i64 [%sum, %0], [-1, %pad]
      %left = load i64, ptr @llvm_gc_root_chain; %total = add i64 %result, %left; ret i64 %total
    }"#;

#[test]
fn the_chain_has_llvm_s_layout_and_is_empty_after_returns_and_exceptions() {
    check(TEXT, 0..30, |n| if n % 2 == 1 { -1 } else { (1 << 32) + 2 + 1000 + 1 + 20 });
    let _alone = alone();
    assert!(Problem::unsupported_in(&parse(&host(), TEXT)).unwrap().is_empty());
    let other = Problem::unsupported_in(&parse(&host(), &TEXT.replace("shadow-stack", "ocaml"))).unwrap();
    assert!(other[0].error.to_string().contains("shadow-stack"));
}
