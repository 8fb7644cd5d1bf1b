//! The frame, volatile and atomic accesses, thread-local variables and constants.

use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

use crate::program::{Program, each_effort, expect};

#[test]
fn a_volatile_spin_loop_sees_another_thread() {
    let text = "
        define void @wait(ptr %flag) {
          store volatile i32 1, ptr %flag
          br label %spin
        spin:
          %seen = load volatile i32, ptr %flag
          %done = icmp eq i32 %seen, 2
          br i1 %done, label %exit, label %spin
        exit:
          store atomic i32 3, ptr %flag release, align 4
          ret void
        }";
    each_effort(text, &[], |program| {
        let (flag, wait) = (AtomicI32::new(0), program.function::<extern "C" fn(&AtomicI32)>("wait"));
        std::thread::scope(|threads| {
            threads.spawn(|| wait(&flag));
            while flag.compare_exchange(1, 2, SeqCst, SeqCst).is_err() {}
        });
        assert_eq!(flag.into_inner(), 3);
    });
}

#[test]
fn repeated_volatile_and_atomic_accesses_all_stay() {
    let text = "
        define void @test(ptr %p) {
          store atomic i32 77, ptr %p monotonic, align 4
          store atomic i32 77, ptr %p monotonic, align 4
          %a = load volatile i32, ptr %p
          %b = load volatile i32, ptr %p
          ret void
        }";
    let compiled = Program::new(text, &[]).compile("test").unwrap();
    assert_eq!(
        compiled.listing().unwrap().disassembly.matches(crate::processor::AT_FIRST_ARGUMENT).count(),
        4
    );
}

#[test]
fn atomic_updates_from_several_threads_are_not_lost() {
    let text = "
        @count = global i128 0
        @total = global double 0.0
        define i64 @test(i64 %step) {
          %wide = zext i64 %step to i128
          %real = uitofp i64 %step to double
          %count = atomicrmw add ptr @count, i128 %wide seq_cst
          %total = atomicrmw fadd ptr @total, double %real seq_cst
          %a = trunc i128 %count to i64
          %b = fptoui double %total to i64
          %r = add i64 %a, %b
          ret i64 %r
        }";
    each_effort(text, &[], |program| {
        std::thread::scope(|threads| {
            (0..4).for_each(|_| _ = threads.spawn(|| (0..20_000).for_each(|_| _ = program.call(1))))
        });
        assert_eq!(program.call(0), 160_000);
    });
}

#[test]
fn allocas_get_any_alignment() {
    let text = "
        define i64 @test(i64 %n) {
          %pad = alloca i8
          %fixed = alloca i8, align 256
          %dynamic = alloca i8, i64 %n, align 4096
          store volatile i8 1, ptr %pad
          %a = ptrtoint ptr %fixed to i64
          %b = ptrtoint ptr %dynamic to i64
          %x = and i64 %a, 255
          %y = and i64 %b, 4095
          %r = or i64 %x, %y
          ret i64 %r
        }";
    expect(text, &[(0, 0), (100, 0)]);
}

#[test]
fn dynamic_allocas_nest_and_are_freed_by_return_restore_and_longjmp() {
    let text = "
        declare i32 @_setjmp(ptr)
        declare void @longjmp(ptr, i32)
        define i64 @nest(i64 %n, ptr %escape) {
          %own = alloca i64, i64 %n
          store i64 %n, ptr %own
          %last = icmp eq i64 %n, 1
          br i1 %last, label %bottom, label %deeper
        deeper:
          %mark = call ptr @llvm.stacksave.p0()
          %temporary = alloca i8, i64 %n
          call void @llvm.stackrestore.p0(ptr %mark)
          %less = sub i64 %n, 1
          %rest = call i64 @nest(i64 %less, ptr %escape)
          %mine = load i64, ptr %own
          %sum = add i64 %mine, %rest
          ret i64 %sum
        bottom:
          %large = alloca i8, i64 500000
          store volatile i8 1, ptr %large
          %stay = icmp eq ptr %escape, null
          br i1 %stay, label %exit, label %leave
        leave:
          call void @longjmp(ptr %escape, i32 1)
          unreachable
        exit:
          ret i64 1
        }
        define i64 @test(i64 %n) {
          %buffer = alloca [64 x i64]
          %again = call i32 @_setjmp(ptr %buffer)
          %is_first = icmp eq i32 %again, 0
          %escape = select i1 %is_first, ptr %buffer, ptr null
          %r = call i64 @nest(i64 %n, ptr %escape)
          ret i64 %r
        }";
    // Were any of the large blocks kept, these rounds would overflow the stack.
    expect(text, &[(10, 55), (9, 45)].repeat(200));
}

#[test]
fn a_large_frame_is_probed_page_by_page() {
    let text = "
        define i64 @test(i64 %x) {
          %large = alloca [1000000 x i8]
          store volatile i64 %x, ptr %large
          %r = load volatile i64, ptr %large
          ret i64 %r
        }";
    expect(text, &[(9, 9)]);
    assert!(
        Program::new(text, &[])
            .compile("test")
            .unwrap()
            .listing()
            .unwrap()
            .disassembly
            .contains("stack_probe_loop")
    );
}

#[test]
fn each_thread_has_its_own_variables_and_they_survive_a_swap() {
    let text = "
        @counter = thread_local global {i32, i64} {i32 0, i64 40}
        @errno = external thread_local global i32
        define i64 @test(i64 %step) {
          %base = call ptr @llvm.threadlocal.address.p0(ptr @counter)
          %place = getelementptr {i32, i64}, ptr %base, i32 0, i32 1
          %old = load i64, ptr %place
          %new = add i64 %old, %step
          store i64 %new, ptr getelementptr (i8, ptr @counter, i64 8)
          ret i64 %new
        }
        define ptr @errno_address() { ret ptr @errno }";
    let mut program = Program::new(text, &[]).compiled(jit_host_backend::Effort::Fast);
    let check_errno = |program: &Program| {
        // SAFETY: it only gives an address.
        assert_eq!(program.function::<extern "C" fn() -> *mut i32>("errno_address")(), unsafe {
            libc::__errno_location()
        });
    };
    assert_eq!(program.call(2), 42);
    check_errno(&program);
    std::thread::scope(|threads| {
        threads.spawn(|| {
            assert_eq!((program.call(1), program.call(1)), (41, 42));
            check_errno(&program);
        });
    });
    program.install(program.id("test"), &program.compile("test").unwrap());
    assert_eq!(program.call(2), 44);
}

#[test]
fn initializers_hold_distances_and_packed_vectors() {
    let text = "
        @values = global [2 x i64] [i64 5, i64 6]
        @relative = constant [1 x i32] [i32 trunc (i64 sub (i64 ptrtoint (ptr getelementptr (i64, ptr @values, i64 1) to i64),
                                                            i64 ptrtoint (ptr @relative to i64)) to i32)]
        @packed = constant {i8, <3 x i4>} {i8 1, <3 x i4> <i4 1, i4 2, i4 3>}
        define i64 @test(i64 %unused) {
          %place = call ptr @llvm.load.relative.i32(ptr @relative, i32 0)
          %six = load i64, ptr %place
          %whole = load {i8, <3 x i4>}, ptr @packed
          %lanes = extractvalue {i8, <3 x i4>} %whole, 1
          %bits = bitcast <3 x i4> %lanes to i12
          %wide = zext i12 %bits to i64
          %r = mul i64 %six, %wide
          ret i64 %r
        }";
    expect(text, &[(0, 6 * 0x321)]);
}

#[test]
fn the_step_of_an_unrolled_loop_counts_in_the_address() {
    let text = "define i64 @test(i64 %x) {
        %stepped = or disjoint i64 %x, 3
        %doubled = shl i64 %stepped, 1
        %inner = getelementptr [3 x i32], ptr null, i64 %doubled, i64 %stepped
        %overlapping = or i64 %x, 4
        %p = getelementptr i8, ptr %inner, i64 %overlapping
        %r = ptrtoint ptr %p to i64
        ret i64 %r }";
    expect(text, &[(4, 200), (-8, -144)]);
}

/// Emulation on a strongly ordered processor would not show that a barrier is missing.
#[test]
#[cfg(target_arch = "aarch64")]
fn each_ordering_gets_its_barrier() {
    for (work, expected) in [
        ("load atomic volatile i32, ptr %p monotonic, align 4", &[][..]),
        ("load atomic volatile i32, ptr %p acquire, align 4", &["ldar"]),
        ("load atomic volatile double, ptr %p seq_cst, align 8", &["ldar"]),
        ("store atomic i32 1, ptr %p monotonic, align 4", &[]),
        ("store atomic i32 1, ptr %p release, align 4", &["stlr"]),
        ("store atomic float 1.0, ptr %p seq_cst, align 4", &["stlr"]),
        ("fence acquire \n fence release \n fence seq_cst", &["dmb"; 3]),
        ("fence syncscope(\"singlethread\") seq_cst", &[]),
        // It loads the callee's slot.
        ("call void @test(ptr %p)", &["ldar"]),
    ] {
        let program = Program::new(&format!("define void @test(ptr %p) {{ {work} \n ret void }}"), &[]);
        let code = program.compile("test").unwrap().listing().unwrap().disassembly.clone();
        let barriers: Vec<_> =
            code.split_whitespace().filter(|word| ["ldar", "stlr", "dmb"].contains(word)).collect();
        assert_eq!(barriers, expected, "{code}");
    }
}
