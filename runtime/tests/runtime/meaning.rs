//! Programs that an optimizer could easily get wrong, in every tier.

use jit_host::{Config, Cpu, Tiering};

use crate::support::{assert_gives, call, start};

#[test]
fn an_alias_is_the_same_object_as_its_target() {
    let source = "@array = global [4 x i64] zeroinitializer
        @second = alias i64, getelementptr (i64, ptr @array, i64 1)
        @again = alias i64, ptr @second
        @other_name = alias i64 (i64), ptr @test
        define i64 @test(i64 %n) {
          store i64 1, ptr @again
          %place = getelementptr i64, ptr @array, i64 %n
          store i64 20, ptr %place
          %read = load i64, ptr @again
          %is_same = icmp eq ptr @other_name, @test
          %same = zext i1 %is_same to i64
          %sum = add i64 %read, %same
          ret i64 %sum
        }";
    assert_gives(source, 1, 21);
}

#[test]
fn locals_keep_their_last_value_across_a_builtin_longjmp() {
    let source = "@buffer = global [5 x ptr] zeroinitializer
        declare i32 @llvm.eh.sjlj.setjmp(ptr)
        declare void @llvm.eh.sjlj.longjmp(ptr)
        define void @leave() { call void @llvm.eh.sjlj.longjmp(ptr @buffer)  unreachable }
        define i64 @test(i64 %n) {
          %local = alloca i64
          store i64 0, ptr %local
          %time = call i32 @llvm.eh.sjlj.setjmp(ptr @buffer)
          %is_first = icmp eq i32 %time, 0
          br i1 %is_first, label %first, label %second
        first:
          store i64 %n, ptr %local
          call void @leave()
          ret i64 -1
        second:
          %kept = load i64, ptr %local
          ret i64 %kept
        }";
    assert_gives(source, 7, 7);
}

#[test]
fn a_thread_local_address_may_be_any_operand() {
    let source = "@pair = thread_local global [2 x i64] [i64 10, i64 32]
        define i64 @test(i64 %n) {
        entry:
          br label %again
        again:
          %place = phi ptr [@pair, %entry], [getelementptr (i64, ptr @pair, i64 1), %again]
          %sum = phi i64 [0, %entry], [%more, %again]
          %value = load i64, ptr %place
          %more = add i64 %sum, %value
          %address = ptrtoint ptr %place to i64
          %is_first = icmp eq i64 %address, ptrtoint (ptr @pair to i64)
          br i1 %is_first, label %again, label %done
        done:
          ret i64 %more
        }";
    assert_gives(source, 0, 42);
}

#[test]
fn a_dynamic_alloca_has_room_whatever_its_size() {
    let source = "declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
        define i64 @test(i64 %n) {
          %guard = alloca i64
          store volatile i64 5, ptr %guard
          %bytes = alloca i8, i64 %n
          call void @llvm.memset.p0.i64(ptr %bytes, i8 -1, i64 %n, i1 true)
          %kept = load volatile i64, ptr %guard
          ret i64 %kept
        }";
    [8, 512, 513, 100_000].into_iter().for_each(|bytes| assert_gives(source, bytes, 5));
}

#[test]
fn the_address_of_a_function_is_aligned() {
    let source =
        "define i64 @test(i64 %n) align 16 { %low = and i64 ptrtoint (ptr @test to i64), %n  ret i64 %low }";
    assert_gives(source, 15, 0);
}

#[test]
fn a_vector_in_the_frame_need_not_be_aligned() {
    let source = "declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
        define i64 @test(i64 %n) {
          %bytes = alloca [64 x i8], align 16
          call void @llvm.memset.p0.i64(ptr %bytes, i8 -1, i64 64, i1 true)
          %place = getelementptr i8, ptr %bytes, i64 8
          %left = load <2 x double>, ptr %bytes, align 16
          %right = load <2 x double>, ptr %place, align 8
          %unordered = fcmp uno <2 x double> %left, %right
          %lanes = sext <2 x i1> %unordered to <2 x i64>
          %first = extractelement <2 x i64> %lanes, i32 0
          ret i64 %first
        }";
    let host = start(Config::new().cpu(Cpu::ALL[0]).tiering(Tiering::Optimized), source);
    assert_eq!(call(&host, "test", 0).unwrap(), -1);
}
