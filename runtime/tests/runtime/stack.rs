//! Dynamic `alloca`.

use jit_host::FaultKind;

use crate::support::{assert_gives, call, every_mode, fault_of, start};

#[test]
fn a_block_lies_on_the_stack_just_below_its_frame() {
    let source = "
        define i64 @test(i64 %size) {
          %fixed = alloca i8
          %block = alloca i8, i64 %size
          store volatile ptr %fixed, ptr %block
          %above = ptrtoint ptr %fixed to i64
          %below = ptrtoint ptr %block to i64
          %distance = sub i64 %above, %below
          %multiple = udiv i64 %distance, %size
          ret i64 %multiple
        }";
    assert_gives(source, 10_000, 1);
}

#[test]
fn spilled_values_and_stack_arguments_stay_clear_of_blocks_of_every_size() {
    let each = |line: &dyn Fn(usize) -> String| (0..24).map(line).collect::<Vec<_>>();
    let loads = each(&|at| format!("%a{at} = load volatile i64, ptr @one \n %v{at} = shl i64 %a{at}, {at}"));
    let sums = each(&|at| format!("%s{} = add i64 %s{at}, %v{at}", at + 1)).join("\n");
    let (loads, values) = (loads.join("\n"), each(&|at| format!("i64 %v{at}")).join(", "));
    let source = format!(
        "@one = global i64 1
        define i64 @sum({values}) noinline {{ %s0 = add i64 0, 0 \n {sums} \n ret i64 %s24 }}
        define i64 @test(i64 %rounds) {{
          {loads}
          br label %loop
        loop:
          %size = phi i64 [8, %0], [%larger, %next]
          %mark = call ptr @llvm.stacksave.p0()
          %block = alloca i8, i64 %size
          call void @llvm.memset.p0.i64(ptr %block, i8 -1, i64 %size, i1 true)
          %passed = call i64 @sum({values})
          %first = load volatile i64, ptr %block
          call void @llvm.stackrestore.p0(ptr %mark)
          %s0 = add i64 %first, 1
          {sums}
          %agree = icmp eq i64 %passed, %s24
          br i1 %agree, label %next, label %wrong
        next:
          %larger = add i64 %size, 1
          %goes_on = icmp ult i64 %size, %rounds
          br i1 %goes_on, label %loop, label %done
        done:
          ret i64 %s24
        wrong:
          ret i64 0
        }}"
    );
    assert_gives(&source, 9_000, (1 << 24) - 1);
}

#[test]
fn a_continuation_may_restore_a_mark_of_the_frame_that_it_took_over_from() {
    let source = "
        define i64 @test(i64 %size) {
          %kept = alloca i64, i64 %size
          store volatile i64 40, ptr %kept
          br label %outer
        outer:
          %round = phi i64 [0, %0], [%rounds, %freed]
          %mark = call ptr @llvm.stacksave.p0()
          %block = alloca i8, i64 %size
          br label %inner
        inner:
          %at = phi i64 [0, %outer], [%next, %inner]
          %place = getelementptr i8, ptr %block, i64 %at
          store volatile i8 -1, ptr %place
          %next = add i64 %at, 1
          %has_room = icmp ult i64 %next, %size
          br i1 %has_room, label %inner, label %freed
        freed:
          call void @llvm.stackrestore.p0(ptr %mark)
          %rounds = add i64 %round, 1
          %goes_on = icmp ult i64 %rounds, 2000
          br i1 %goes_on, label %outer, label %done
        done:
          %value = load volatile i64, ptr %kept
          %sum = add i64 %value, %rounds
          ret i64 %sum
        }";
    assert_gives(source, 3_000, 2_040);
}

#[test]
fn a_frame_returns_properly_after_longjmp_has_freed_a_block() {
    let source = "
        @one = global i64 1
        declare i32 @_setjmp(ptr)
        declare void @longjmp(ptr, i32)
        declare i64 @labs(i64)
        define i64 @jumper(i64 %size) noinline {
          %buffer = alloca [64 x i64]
          %kept = alloca i8, i64 %size
          store volatile i64 5, ptr %kept
          %again = call i32 @_setjmp(ptr %buffer)
          %is_first = icmp eq i32 %again, 0
          br i1 %is_first, label %first, label %second
        first:
          %block = alloca i8, i64 %size
          call void @llvm.memset.p0.i64(ptr %block, i8 -1, i64 %size, i1 true)
          call void @longjmp(ptr %buffer, i32 1)
          unreachable
        second:
          %a = load volatile i64, ptr %kept
          %b = call i64 @labs(i64 %a) nobuiltin
          %c = call i64 @labs(i64 %b) nobuiltin
          %ab = add i64 %a, %b
          %abc = add i64 %ab, %c
          ret i64 %abc
        }
        define i64 @test(i64 %size) {
          %a = load volatile i64, ptr @one
          %b = load volatile i64, ptr @one
          %c = load volatile i64, ptr @one
          %d = load volatile i64, ptr @one
          %e = load volatile i64, ptr @one
          %r = call i64 @jumper(i64 %size)
          %ra = add i64 %r, %a
          %rb = add i64 %ra, %b
          %rc = add i64 %rb, %c
          %rd = add i64 %rc, %d
          %re = add i64 %rd, %e
          ret i64 %re
        }";
    assert_gives(source, 2_000, 20);
}

#[test]
fn a_tail_call_frees_blocks_and_may_need_more_room_for_arguments() {
    let list = |value: &dyn Fn(usize) -> String| (0..15).map(value).collect::<Vec<_>>().join(", ");
    let (params, sums) = (list(&|at| format!("i64 %a{at}")), list(&|_| "i64 %sum".into()));
    for fixed in [8, 20_000] {
        let fill = format!(
            "%fixed = alloca [{fixed} x i8]
            store volatile i64 1, ptr %fixed
            %size = load volatile i64, ptr @size
            %block = alloca i8, i64 %size
            call void @llvm.memset.p0.i64(ptr %block, i8 -1, i64 %size, i1 true)"
        );
        let source = format!(
            "@size = global i64 3000
            define tailcc i64 @wide(i64 %left, {params}) {{
              {fill}
              %one = load volatile i64, ptr %fixed
              %sum = add i64 %a14, %one
              %r = tail call tailcc i64 @narrow(i64 %left, i64 %sum)
              ret i64 %r
            }}
            define tailcc i64 @narrow(i64 %left, i64 %sum) {{
              {fill}
              %is_done = icmp eq i64 %left, 0
              br i1 %is_done, label %done, label %on
            done:
              ret i64 %sum
            on:
              %less = sub i64 %left, 1
              %r = tail call tailcc i64 @wide(i64 %less, {sums})
              ret i64 %r
            }}
            define i64 @test(i64 %n) {{ %r = call tailcc i64 @narrow(i64 %n, i64 0) \n ret i64 %r }}"
        );
        assert_gives(&source, 5_000, 5_000);
    }
}

#[test]
fn a_block_of_any_excessive_size_is_an_overflow_with_a_backtrace() {
    let source = "
        define i64 @greedy(i64 %count) {
          %block = alloca [3 x i64], i64 %count
          store volatile i64 %count, ptr %block
          ret i64 %count
        }
        define i64 @test(i64 %count) { %r = call i64 @greedy(i64 %count) \n ret i64 %r }";
    for (mode, config) in every_mode() {
        let host = start(config, source);
        for count in [1 << 24, 1 << 40, 1 << 61, -1] {
            let fault = fault_of(call(&host, "test", count));
            let names: Vec<_> = fault.backtrace.iter().map(|frame| &*frame.function).collect();
            assert_eq!((fault.kind, &*names), (FaultKind::StackOverflow, &["greedy", "test"][..]), "{mode}");
        }
        assert_eq!(call(&host, "test", 100).unwrap(), 100);
    }
}
