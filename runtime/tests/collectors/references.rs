//! References in every place that IR can keep one.

use jit_host::{Config, Error, Problem, Scalar, Tiering};

use crate::heap::*;

#[test]
fn a_list_survives_being_built_and_walked() {
    let text = r#"
        define i64 @test(i64 %n) gc "statepoint-example" {
          br label %build
        build:
          %i = phi i64 [0, %0], [%j, %build]; %tail = phi REF [null, %0], [%head, %build]
          %head = call REF @link(REF %tail, i64 %i)
          %j = add i64 %i, 1; %more = icmp sle i64 %j, %n; br i1 %more, label %build, label %walk
        walk:
          %at = phi REF [%head, %build], [%next, %walk]; %sum = phi i64 [0, %build], [%total, %walk]
          %number = call i64 @number(REF %at); %total = add i64 %sum, %number
          %next = load REF, REF %at; %ends = icmp eq REF %next, null; br i1 %ends, label %done, label %walk
        done:
          ret i64 %total
        }"#;
    check(text, [3, 40, 0, 60].into_iter(), |n| n * (n + 1) / 2);
}

#[test]
fn derived_pointers_follow_their_objects_from_anywhere() {
    let text = "
        define i64 @test(i64 %n) {
          %a = call REF @link(REF null, i64 100); %b = call REF @link(REF null, i64 200)
          %far = getelementptr i8, REF %a, i64 -1000000; %scaled = getelementptr i64, REF %b, i64 %n
          %odd = trunc i64 %n to i1; %either = select i1 %odd, REF %far, REF %scaled
          %masked = call REF @llvm.ptrmask.p1.i64(REF %scaled, i64 -8)
          %frozen = freeze REF %masked
          call void @collect()
          br i1 %odd, label %one, label %other
        one:
          %back = getelementptr i8, REF %either, i64 1000008; call void @collect(); br label %join
        other:
          %minus = sub i64 2, %n; %forth = getelementptr i64, REF %frozen, i64 %minus; br label %join
        join:
          %field = phi REF [%back, %one], [%forth, %other]
          call void @collect()
          %number = load i64, REF %field; ret i64 %number
        }";
    check(text, (0..12).map(|n| n * 1001), |n| if n % 2 == 1 { 100 } else { 201 });
}

#[test]
fn a_pointer_that_walks_an_object_changes_tiers_with_it() {
    let text = "
        define i64 @test(i64 %n) {
          %words = add i64 %n, 1; %object = call REF @new(i64 %words)
          %first = getelementptr i64, REF %object, i64 1; %end = getelementptr i64, REF %object, i64 %words
          br label %loop
        loop:
          %at = phi REF [%first, %0], [%next, %latch]; %sum = phi i64 [0, %0], [%total, %latch]
          %number = load i64, REF %at; %is_rare = icmp eq i64 %number, 77; br i1 %is_rare, label %rare, label %latch
        rare:
          call void @collect(); call void @collect(); br label %latch
        latch:
          %again = load i64, REF %at; %total = add i64 %sum, %again
          %next = getelementptr i64, REF %at, i64 1; %more = icmp ult REF %next, %end; br i1 %more, label %loop, label %done
        done:
          ret i64 %total
        }";
    check(text, [60, 60, 100, 5, 100].into_iter(), |n| n * (n + 1) / 2);
    assert_ne!(count_in(text, |stats| stats.loop_entries.min(stats.exits_taken), &[60, 60, 60, 100]), 0);
}

fn count_in(text: &str, count: impl Fn(jit_host::Stats) -> u64, arguments: &[i64]) -> u64 {
    let _alone = alone();
    let host = start(Config::new().threads(0).hot_threshold(2).take_exits(true), &[], text);
    arguments.iter().for_each(|&x| _ = call(&host, "test", x));
    count(host.stats())
}

#[test]
fn vectorized_loops_poll_with_their_pointers_into_objects() {
    let text = "
        define void @add(REF %to, REF %from, i64 %words) noinline {
          br label %loop
        loop:
          %i = phi i64 [1, %0], [%j, %loop]
          %p = getelementptr inbounds i64, REF %to, i64 %i; %q = getelementptr inbounds i64, REF %from, i64 %i
          %x = load i64, REF %p; %y = load i64, REF %q; %z = add i64 %x, %y; store i64 %z, REF %p
          %j = add nsw i64 %i, 1; %more = icmp slt i64 %j, %words; br i1 %more, label %loop, label %done
        done:
          ret void
        }
        define i64 @test(i64 %n) {
          %words = add i64 %n, 1; %a = call REF @new(i64 %words); %b = call REF @new(i64 %words)
          call void @add(REF %a, REF %b, i64 %words); call void @add(REF %a, REF %a, i64 %words)
          %last = getelementptr i64, REF %a, i64 %n; %number = load i64, REF %last; ret i64 %number
        }";
    let _alone = alone();
    for (mode, config) in modes().filter(|(mode, _)| !["baseline", "exits"].contains(mode)) {
        // The profile must have seen enough iterations for four lanes to pay.
        let host = start(config.hot_threshold(100), &[], text);
        (0..4).for_each(|_| assert_eq!(call(&host, "test", 50_000), 200_000, "{mode}"));
        // Two lanes do not always pay.
        let is_narrow = jit_host::Cpu::Native.vector_unit().bits <= 128;
        assert!(host.stats().loops_vectorized != 0 || is_narrow, "{mode}");
        let before = COLLECTIONS.load(std::sync::atomic::Ordering::SeqCst);
        assert_eq!(collecting_at_polls(|| call(&host, "test", 40_001)), 160_004, "{mode}");
        assert!(COLLECTIONS.load(std::sync::atomic::Ordering::SeqCst) > before + 6, "{mode}");
    }
}

#[test]
fn aggregates_and_vectors_hold_bases_and_derived_pointers() {
    let text = "
        define {i64, REF} @pair(REF %object) noinline {
          call void @collect(); %half = insertvalue {i64, REF} poison, REF %object, 1
          call void @collect(); %whole = insertvalue {i64, REF} %half, i64 7, 0; ret {i64, REF} %whole
        }
        define i64 @test(i64 %n) {
          %a = call REF @link(REF null, i64 10); %b = call REF @link(REF null, i64 20)
          %pair = call {i64, REF} @pair(REF %a)
          %inside = getelementptr i64, REF %b, i64 2
          %slices = insertvalue [2 x {i64, REF}] undef, REF %inside, 1, 1
          %one = insertelement <2 x REF> poison, REF %a, i32 0
          call void @collect()
          %both = insertelement <2 x REF> %one, REF %b, i32 1
          %fields = getelementptr i64, <2 x REF> %both, <2 x i64> <i64 1, i64 3>
          %spread = getelementptr i64, REF %b, <4 x i64> <i64 1, i64 2, i64 3, i64 900>
          br label %loop
        loop:
          %i = phi i64 [0, %0], [%j, %loop]; %turning = phi <2 x REF> [%fields, %0], [%turned, %loop]
          %kept = phi [2 x {i64, REF}] [%slices, %0], [%changed, %loop]
          %changed = insertvalue [2 x {i64, REF}] %kept, i64 %i, 0, 0
          %turned = shufflevector <2 x REF> %turning, <2 x REF> poison, <2 x i32> <i32 1, i32 0>
          call void @collect()
          %j = add i64 %i, 1; %more = icmp slt i64 %j, %n; br i1 %more, label %loop, label %done
        done:
          %p = extractelement <2 x REF> %turned, i32 0; %x = load i64, REF %p
          %q = extractvalue [2 x {i64, REF}] %changed, 1, 1; %y = load i64, REF %q
          %r = extractvalue {i64, REF} %pair, 1; %z = call i64 @number(REF %r)
          %s = extractelement <4 x REF> %spread, i32 2; %w = load i64, REF %s
          %xy = add i64 %x, %y; %zw = add i64 %z, %w; %sum = add i64 %xy, %zw; ret i64 %sum
        }";
    check(text, 1..14, |n| 53 + if n % 2 == 1 { 22 } else { 10 });
}

#[test]
fn locals_that_stay_in_memory_are_roots() {
    let text = "
        define void @put(ptr %place, i64 %number) noinline {
          %object = call REF @link(REF null, i64 %number); store REF %object, ptr %place; ret void
        }
        define i64 @get(ptr %place) noinline {
          call void @collect(); %object = load REF, ptr %place; %number = call i64 @number(REF %object); ret i64 %number
        }
        define i64 @by_value(ptr byval({i64, REF}) %copy) noinline {
          %field = getelementptr i64, ptr %copy, i64 1; %number = call i64 @get(ptr %field); ret i64 %number
        }
        define i64 @test(i64 %n) {
          %array = alloca [3 x {i64, REF}]; %wide = alloca <4 x REF>, align 64
          %count = add i64 %n, 1; %sized = alloca REF, i64 %count
          %p = getelementptr [3 x {i64, REF}], ptr %array, i64 0, i64 2, i32 1; call void @put(ptr %p, i64 1)
          %q = getelementptr REF, ptr %wide, i64 3; call void @put(ptr %q, i64 20)
          %r = getelementptr REF, ptr %sized, i64 %n; call void @put(ptr %r, i64 300)
          %element = getelementptr {i64, REF}, ptr %array, i64 2
          %x = call i64 @by_value(ptr byval({i64, REF}) %element); %y = call i64 @get(ptr %q); %z = call i64 @get(ptr %r)
          %xy = add i64 %x, %y; %sum = add i64 %xy, %z; ret i64 %sum
        }";
    check(text, 0..10, |_| 321);
}

#[test]
fn a_reference_that_is_copied_as_bytes_stays_one() {
    let text = "
        define i64 @test(i64 %n) {
          %temporary = alloca {REF, i64}
          %tail = call REF @link(REF null, i64 %n); %from = call REF @link(REF %tail, i64 0)
          call void @llvm.memcpy.p0.p1.i64(ptr %temporary, REF %from, i64 16, i1 false)
          %to = call REF @new(i64 2)
          call void @llvm.memcpy.p1.p0.i64(REF %to, ptr %temporary, i64 16, i1 false)
          %other = call noalias REF @new(i64 2); br label %loop
        loop:
          %i = phi i64 [0, %0], [%j, %loop]
          call void @llvm.memcpy.p1.p1.i64(REF %other, REF %to, i64 8, i1 false)
          %j = add i64 %i, 1; %more = icmp sle i64 %j, %n; br i1 %more, label %loop, label %done
        done:
          %copied = load REF, REF %other; %number = call i64 @number(REF %copied); ret i64 %number
        }";
    check(text, 0..20, |n| n);
}

#[test]
fn a_cast_gives_the_address_of_that_moment() {
    let text = "
        define i64 @test(i64 %n) {
          %object = call REF @link(REF null, i64 3); %before = ptrtoint REF %object to i64
          call void @collect()
          %after = ptrtoint REF %object to i64; %moved = icmp ne i64 %before, %after; br label %loop
        loop:
          %i = phi i64 [0, %0], [%j, %loop]; %sum = phi i64 [0, %0], [%total, %loop]
          %plain = addrspacecast REF %object to ptr; %field = getelementptr i64, ptr %plain, i64 1
          %number = load volatile i64, ptr %field; %total = add i64 %sum, %number
          %j = add i64 %i, 1; %more = icmp slt i64 %j, %n; br i1 %more, label %loop, label %done
        done:
          %result = select i1 %moved, i64 %total, i64 -1; ret i64 %result
        }";
    check(text, 1..20, |n| 3 * n);
}

#[test]
fn no_tier_polls_in_the_middle_of_a_loop() {
    // From the head of each loop to its end, the object's plain address is in use.
    let text = "
        define i64 @test(i64 %n) {
          %total = alloca i64; store i64 0, ptr %total; %object = call REF @link(REF null, i64 1); br label %outer
        outer:
          %i = phi i64 [0, %0], [%i1, %outer_end]; br label %middle
        middle:
          %j = phi i64 [0, %outer], [%j1, %middle_end]; %early = addrspacecast REF %object to ptr
          %skips = trunc i64 %j to i1; br i1 %skips, label %middle_end, label %inner
        inner:
          %k = phi i64 [0, %middle], [%k1, %inner_end]; %plain = addrspacecast REF %object to ptr
          %is_rare = icmp eq i64 %i, 3; br i1 %is_rare, label %rare, label %inner_end
        rare:
          call void @leaf(); br label %inner_end
        inner_end:
          store volatile i64 0, ptr %plain; %k1 = add i64 %k, 1
          %again = icmp ult i64 %k1, %n; br i1 %again, label %inner, label %middle_end
        middle_end:
          %address = phi ptr [%early, %middle], [%plain, %inner_end]; %field = getelementptr i64, ptr %address, i64 1
          %number = load volatile i64, ptr %field; %sum = load i64, ptr %total; %more = add i64 %sum, %number; store i64 %more, ptr %total
          %j1 = add i64 %j, 1; %on = icmp ult i64 %j1, 6; br i1 %on, label %middle, label %outer_end
        outer_end:
          %i1 = add i64 %i, 1; %further = icmp ult i64 %i1, 5; br i1 %further, label %outer, label %done
        done:
          ret i64 %more
        }";
    check(text, [60, 2, 30].into_iter(), |_| 30);
}

#[test]
fn a_copied_parameter_changes_tiers_with_its_call() {
    let text = "
        define i64 @sum(ptr byval({REF, i64}) %copy, i64 %n) noinline {
          br label %loop
        loop:
          %i = phi i64 [0, %0], [%j, %loop]; %sum = phi i64 [0, %0], [%total, %loop]
          %object = load volatile REF, ptr %copy; %number = call i64 @number(REF %object); %total = add i64 %sum, %number
          %j = add i64 %i, 1; %more = icmp slt i64 %j, %n; br i1 %more, label %loop, label %done
        done:
          ret i64 %total
        }
        define i64 @test(i64 %n) {
          %pair = alloca {REF, i64}; %object = call REF @link(REF null, i64 2); store REF %object, ptr %pair
          %sum = call i64 @sum(ptr byval({REF, i64}) %pair, i64 %n); ret i64 %sum
        }";
    check(text, [80, 3, 40].into_iter(), |n| 2 * n);
}

#[test]
fn a_frame_that_slides_keeps_its_roots() {
    let text = "
        define i64 @test(i64 %n) {
          %object = call REF @link(REF null, i64 %n); br label %loop
        loop:
          %i = phi i64 [0, %0], [%j, %loop]; %top = call ptr @llvm.stacksave.p0(); %j = add i64 %i, 1
          %room = alloca i128, i64 %j; store volatile i128 1, ptr %room; call void @collect(); call void @llvm.stackrestore.p0(ptr %top)
          %more = icmp slt i64 %j, %n; br i1 %more, label %loop, label %done
        done:
          %number = call i64 @number(REF %object); ret i64 %number
        }";
    check(text, 1..12, |n| n);
}

#[test]
fn an_immediate_is_never_taken_apart() {
    let text = "
        define i64 @test(i64 %n) {
          %twice = shl i64 %n, 1; %tagged = add i64 %twice, 1; %small = getelementptr i8, REF null, i64 %tagged
          %large = call REF @link(REF %small, i64 %n); %is_small = icmp slt i64 %n, 9
          %either = select i1 %is_small, REF %small, REF %large
          call void @collect(); br i1 %is_small, label %one, label %other
        one:
          %bits = ptrtoaddr REF %either to i64; %x = lshr i64 %bits, 1; ret i64 %x
        other:
          %y = call i64 @number(REF %either); ret i64 %y
        }";
    check(text, 1..20, |n| n);
}

#[test]
fn exceptions_arrive_with_references_in_their_new_places() {
    let text = "
        @_ZTIi = external constant ptr
        declare i32 @__gxx_personality_v0(...); declare ptr @__cxa_allocate_exception(i64)
        declare void @__cxa_throw(ptr, ptr, ptr); declare ptr @__cxa_begin_catch(ptr); declare void @__cxa_end_catch()
        define REF @risk(REF %object, i1 %fails) personality ptr @__gxx_personality_v0 {
          call void @collect(); br i1 %fails, label %throw, label %fine
        fine:
          ret REF %object
        throw:
          %exception = call ptr @__cxa_allocate_exception(i64 8)
          invoke void @__cxa_throw(ptr %exception, ptr @_ZTIi, ptr null) to label %fine unwind label %cleanup
        cleanup:
          %landed = landingpad {ptr, i32} cleanup
          call void @collect(); store REF %object, REF %object; resume {ptr, i32} %landed
        }
        define i64 @test(i64 %n) personality ptr @__gxx_personality_v0 {
          %a = call REF @link(REF null, i64 10); %b = call REF @link(REF null, i64 20)
          %p = getelementptr i64, REF %a, i64 2; %q = getelementptr i64, REF %b, i64 3
          %way = urem i64 %n, 3; %first = icmp eq i64 %way, 0; %second = icmp eq i64 %way, 1
          %c = invoke REF @risk(REF %a, i1 %first) to label %next unwind label %pad
        next:
          %d = invoke REF @risk(REF %c, i1 %second) to label %join unwind label %pad
        pad:
          %field = phi REF [%p, %0], [%q, %next]
          %landed = landingpad {ptr, i32} catch ptr null
          %exception = extractvalue {ptr, i32} %landed, 0
          call ptr @__cxa_begin_catch(ptr %exception); call void @collect(); call void @__cxa_end_catch()
          %x = load i64, REF %field; ret i64 %x
        join:
          %e = phi REF [%d, %next]; call void @collect(); %y = call i64 @number(REF %e); ret i64 %y
        }";
    check(text, 0..30, |n| [11, 22, 10][n as usize % 3]);
}

#[test]
fn an_exit_from_inlined_calls_keeps_each_frame_s_references() {
    let text = "
        define REF @inner(REF %object, i64 %n) {
          %is_rare = icmp sgt i64 %n, 40; br i1 %is_rare, label %rare, label %usual
        usual:
          ret REF %object
        rare:
          call void @collect(); %other = call REF @link(REF %object, i64 %n); call void @collect()
          %same = load REF, REF %other; ret REF %same
        }
        define i64 @middle(i64 %n) {
          %object = call REF @link(REF null, i64 %n); %field = getelementptr i64, REF %object, i64 2
          %same = call REF @inner(REF %object, i64 %n)
          %x = load i64, REF %field; %y = call i64 @number(REF %same); %sum = add i64 %x, %y; ret i64 %sum
        }
        define i64 @test(i64 %n) { %sum = call i64 @middle(i64 %n); ret i64 %sum }";
    check(text, 0..50, |n| 2 * n + 1);
    assert_ne!(count_in(text, |stats| stats.exits_taken, &Vec::from_iter(0..50)), 0);
}

#[test]
fn tail_calls_pass_references_to_jit_code_and_to_native_code() {
    let text = "
        @ways = global [2 x ptr] [ptr @link, ptr @direct]
        define REF @direct(REF %next, i64 %n) { %object = musttail call REF @link(REF %next, i64 %n); ret REF %object }
        define REF @indirect(REF %next, i64 %n) {
          %odd = and i64 %n, 1; %place = getelementptr ptr, ptr @ways, i64 %odd; %way = load ptr, ptr %place
          %object = musttail call REF %way(REF %next, i64 %n); ret REF %object
        }
        define tailcc REF @count(REF %list, i64 %n) {
          %ends = icmp eq i64 %n, 0; br i1 %ends, label %done, label %more
        done:
          ret REF %list
        more:
          %longer = call REF @indirect(REF %list, i64 %n); %fewer = sub i64 %n, 1
          %whole = tail call tailcc REF @count(REF %longer, i64 %fewer); ret REF %whole
        }
        define i64 @test(i64 %n) {
          %list = call tailcc REF @count(REF null, i64 %n); %second = load REF, REF %list
          %number = call i64 @number(REF %second); ret i64 %number
        }";
    check(text, 2..14, |_| 2);
}

#[test]
fn a_leaf_is_never_stopped_in_even_where_it_polls() {
    let text = r#"
        define i64 @sum(REF %object, i64 %n) "gc-leaf-function" {
          %plain = addrspacecast REF %object to ptr; %field = getelementptr i64, ptr %plain, i64 1; br label %loop
        loop:
          %i = phi i64 [0, %0], [%j, %loop]; %sum = phi i64 [0, %0], [%total, %loop]
          call void @leaf(); %number = load volatile i64, ptr %field; %total = add i64 %sum, %number
          %j = add i64 %i, 1; %more = icmp slt i64 %j, %n; br i1 %more, label %loop, label %done
        done:
          ret i64 %total
        }
        define i64 @test(i64 %n) {
          %object = call REF @link(REF null, i64 5); %sum = call i64 @sum(REF %object, i64 %n); ret i64 %sum
        }"#;
    check(text, 1..30, |n| 5 * n);
    // So is one that only a leaf calls.
    let inner =
        text.replace(r#"@sum(REF %object, i64 %n) "gc-leaf-function" {"#, "@inner(REF %object, i64 %n) {");
    let outer = r#"define i64 @sum(REF %o, i64 %n) "gc-leaf-function" { %sum = call i64 @inner(REF %o, i64 %n); ret i64 %sum }"#;
    check(&(inner + outer), 1..30, |n| 5 * n);
}

#[test]
fn a_dead_reference_is_no_root() {
    extern "C" fn count() -> i64 {
        collect();
        live_objects() as i64
    }
    let text = "
        declare i64 @count()
        define i64 @test(i64 %n) {
          %dead = call REF @new(i64 2); %live = call REF @new(i64 2); store volatile REF null, REF %dead
          %count = call i64 @count(); store volatile REF null, REF %live; ret i64 %count
        }";
    check_with(&[("count", count as _)], text, 0..20, |_| 1);
}

#[test]
fn a_failed_guard_hands_its_references_to_a_handler_that_may_collect() {
    let text = r#"
        declare void @llvm.experimental.guard(i1, ...)
        define REF @guarded(REF %object, i1 %holds) {
          call void (i1, ...) @llvm.experimental.guard(i1 %holds) ["deopt"(REF %object)]; ret REF %object
        }
        define i64 @test(i64 %n) {
          %object = call REF @link(REF null, i64 %n); %holds = trunc i64 %n to i1
          %result = call REF @guarded(REF %object, i1 %holds)
          %x = call i64 @number(REF %object); %y = call i64 @number(REF %result); %sum = add i64 %x, %y; ret i64 %sum
        }"#;
    let _alone = alone();
    for (mode, config) in modes() {
        let config = config.on_deoptimize(|failed| match *failed.state {
            [Scalar::Pointer(object)] => Ok(Some(Scalar::Pointer(link(object, 1000)))),
            _ => unreachable!(),
        });
        let host = start(config, &[], text);
        for n in 0..20 {
            assert_eq!(
                collecting_at_polls(|| call(&host, "test", n)),
                n + if n % 2 == 1 { n } else { 1000 },
                "{mode}"
            );
        }
    }
}

#[test]
fn what_cannot_be_rooted_is_refused_by_name() {
    let statepoint = r#"
        declare token @llvm.experimental.gc.statepoint.p0(i64, i32, ptr, i32, i32, ...)
        declare REF @llvm.experimental.gc.relocate.p1(token, i32, i32)
        define i64 @test(i64 %n) gc "statepoint-example" {
          %object = call REF @new(i64 2)
          %token = call token (i64, i32, ptr, i32, i32, ...) @llvm.experimental.gc.statepoint.p0(i64 0, i32 0, ptr elementtype(void ()) @collect, i32 0, i32 0, i32 0, i32 0) BUNDLE
          ret i64 0
        }"#;
    let relocated = r#"["gc-live"(REF %object)]; %moved = call REF @llvm.experimental.gc.relocate.p1(token %token, i32 0, i32 0)"#;
    let jumping = "declare i32 @setjmp(ptr) returns_twice
        define i64 @test(i64 %n) { %buffer = alloca [64 x i64]; %object = call REF @new(i64 2); call i32 @setjmp(ptr %buffer); ret i64 0 }";
    let growing = "define i64 @test(i64 %n) { br label %loop; loop: %place = alloca REF; store volatile REF null, ptr %place; br label %loop }";
    let _alone = alone();
    for (text, cause) in [
        (&*statepoint.replace("BUNDLE", ""), "before `rewrite-statepoints-for-gc`"),
        (&*statepoint.replace("BUNDLE", relocated), "before `rewrite-statepoints-for-gc`"),
        (jumping, "`setjmp` in a function with references"),
        (growing, "an `alloca` of references that is in a loop"),
    ] {
        for tiering in [Tiering::Adaptive, Tiering::Optimized] {
            let host = start(Config::new().tiering(tiering), &[], text);
            let error = try_call(&host, "test", 0).unwrap_err();
            assert!(
                matches!(error, Error::Unsupported { .. }) && error.to_string().contains(cause),
                "{error}"
            );
        }
    }
    let problems =
        Problem::unsupported_in(&parse(&host(), &statepoint.replace("BUNDLE", relocated))).unwrap();
    assert!(problems[0].error.to_string().contains("before `rewrite-statepoints-for-gc`"));
}

#[test]
fn exits_keep_the_references_of_a_promoted_local() {
    let text = "
        define i64 @both(ptr %pair) {
          %second = getelementptr REF, ptr %pair, i64 1; %a = load REF, ptr %pair; %b = load REF, ptr %second
          %x = call i64 @number(REF %a); %y = call i64 @number(REF %b); %sum = add i64 %x, %y; ret i64 %sum
        }
        define i64 @test(i64 %n) {
          %pair = alloca {REF, REF}; %a = call REF @link(REF null, i64 %n); store REF %a, ptr %pair
          %rare = icmp eq i64 %n, 1000; br i1 %rare, label %one, label %middle
        one:
          call void @collect(); br label %middle
        middle:
          %b = call REF @link(REF null, i64 1); %second = getelementptr REF, ptr %pair, i64 1; store REF %b, ptr %second
          %rarer = icmp eq i64 %n, 2000; br i1 %rarer, label %other, label %done
        other:
          call void @collect(); br label %done
        done:
          %sum = call i64 @both(ptr %pair); ret i64 %sum
        }";
    check(text, (0..200).chain([2000, 1000]), |n| n + 1);
}

#[test]
fn a_short_copy_makes_no_integer_of_a_reference() {
    let text = "
        declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
        define void @assign(ptr %to, ptr %from) {
          call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr %from, i64 8, i1 false); ret void
        }
        define i64 @test(i64 %n) {
          %file = alloca [8 x REF]; %low = and i64 %n, 3
          %a = getelementptr REF, ptr %file, i64 %low; %b = getelementptr REF, ptr %a, i64 1; %c = getelementptr REF, ptr %a, i64 2
          %object = call REF @link(REF null, i64 %n); store REF %object, ptr %a
          call void @assign(ptr %b, ptr %a); call void @collect(); call void @assign(ptr %c, ptr %b)
          %copy = load REF, ptr %c; %number = call i64 @number(REF %copy); ret i64 %number
        }";
    check(text, 0..60, |n| n);
}

#[test]
fn nothing_collects_in_a_leaf_that_has_only_plain_addresses() {
    let text = r#"
        @callee = global ptr @sum
        define i64 @sum(ptr %object) "gc-leaf-function" {
          %field = getelementptr i64, ptr %object, i64 1; br label %again
        again:
          %total = phi i64 [0, %0], [%more, %again]; %number = load volatile i64, ptr %field
          %more = add i64 %total, %number; %goes_on = icmp ult i64 %more, 50; br i1 %goes_on, label %again, label %done
        done:
          ret i64 %more
        }
        define i64 @test(i64 %n) {
          %object = call REF @link(REF null, i64 5); %callee = load volatile ptr, ptr @callee
          %plain = addrspacecast REF %object to ptr; %sum = call i64 %callee(ptr %plain) "gc-leaf-function"; ret i64 %sum
        }"#;
    check(text, 0..20, |_| 50);
}
