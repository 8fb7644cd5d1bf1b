//! Loops at each level of the instruction set: what is vectorized, and what stays true when it is.
//! The generators in `tests/tiers` check the results of many more.

use std::iter::repeat;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use jit_host::ir::{CastOp, IntPredicate, Type};
use jit_host::optimizers::passes::Obstacle;
use jit_host::{Config, Cpu, FaultKind, Host, Tier, Tiering};

use crate::fixture::until;
use crate::support::{assert_gives, call, eager, every_mode, fault_of, start};

fn levels() -> impl Iterator<Item = Cpu> {
    Cpu::ALL.into_iter().filter(|cpu| cpu.is_available())
}

/// A loop over `%i`, in which `%x` is the `i32` at `%from`, and `%to` is the same place in another array.
/// Its statements end with semicolons. They define `%next`, which is `%carried` in the next iteration.
fn counted(ty: &str, statements: &str) -> String {
    format!(
        "declare float @sqrtf(float)
         declare i32 @rand()
         define {ty} @test(ptr %a, ptr %b, i64 %n) {{
         entry:
           br label %loop
         loop:
           %i = phi i64 [0, %entry], [%after, %latch]
           %carried = phi {ty} [zeroinitializer, %entry], [%next, %latch]
           %from = getelementptr inbounds i32, ptr %a, i64 %i
           %to = getelementptr inbounds i32, ptr %b, i64 %i
           %x = load i32, ptr %from
           {}
           br label %latch
         latch:
           %after = add nuw nsw i64 %i, 1
           %goes_on = icmp ult i64 %after, %n
           br i1 %goes_on, label %loop, label %done
         done:
           ret {ty} %next
         }}",
        statements.replace(';', "\n")
    )
}

const SUM: &str = "%next = add i32 %carried, %x";

fn optimizing(cpu: Cpu) -> Config {
    eager().cpu(cpu).tiering(Tiering::Optimized)
}

#[test]
fn a_listing_says_whether_each_loop_was_vectorized_and_why_not() {
    let float = "%y = bitcast i32 %x to float";
    #[rustfmt::skip]
    let loops = [
        (None, "i32", SUM.into()),
        (None, "i32", format!("{SUM}; store i32 %x, ptr %to")),
        (None, "i32", "%next = call i32 @llvm.smax.i32(i32 %carried, i32 %x)".into()),
        (None, "i64", "%wide = sext i32 %x to i64; %next = add i64 %carried, %wide".into()),
        (None, "float", format!("{float}; %next = fadd reassoc float %carried, %y")),
        (None, "i32", format!("{SUM}; {float}; %root = call float @sqrtf(float %y); store float %root, ptr %to")),
        (None, "i32", format!("{SUM}; {float}; %whole = call float @llvm.rint.f32(float %y); store float %whole, ptr %to")),
        (Some(Obstacle::Rounding), "float", format!("{float}; %next = fadd float %carried, %y")),
        (Some(Obstacle::Carried), "i32", "%thrice = mul i32 %carried, 3; %next = xor i32 %thrice, %x".into()),
        (Some(Obstacle::Call), "i32", "%y = call i32 @rand(); %next = add i32 %x, %y".into()),
        (Some(Obstacle::Ordered), "i32", format!("{SUM}; store volatile i32 %x, ptr %to")),
        (Some(Obstacle::EarlyExit), "i32", format!("{SUM}; %is_end = icmp eq i32 %x, 0; br i1 %is_end, label %done, label %on; on:")),
    ];
    for (cpu, (obstacle, ty, statements)) in levels().flat_map(|cpu| loops.iter().map(move |row| (cpu, row)))
    {
        let remarks =
            start(optimizing(cpu), &counted(ty, statements)).listing("test", Tier::Optimized).unwrap().loops;
        let outcomes: Vec<_> = remarks.iter().map(|remark| remark.outcome.err()).collect();
        assert_eq!(outcomes, [*obstacle], "{cpu:?}: {statements}");
    }
}

#[test]
#[cfg(target_arch = "aarch64")]
fn each_level_uses_neon() {
    for cpu in levels() {
        let code = start(optimizing(cpu), &counted("i32", SUM))
            .listing("test", Tier::Optimized)
            .unwrap()
            .machine_code;
        assert!(code.lines().any(|line| line.contains("add v") && line.contains(".4s")), "{code}");
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn each_level_uses_its_widest_registers_and_no_wider() {
    for (cpu, widest) in [(Cpu::X86_64V2, "xmm"), (Cpu::X86_64V3, "ymm"), (Cpu::X86_64V4, "zmm")] {
        if !cpu.is_available() {
            let error = optimizing(cpu).build().err().unwrap().to_string();
            assert!(error.contains(cpu.name()), "{error}");
            continue;
        }
        let listing = start(optimizing(cpu), &counted("i32", SUM)).listing("test", Tier::Optimized).unwrap();
        let code = listing.machine_code;
        assert_eq!(
            ["zmm", "ymm", "xmm"].into_iter().find(|name| code.contains(name)),
            Some(widest),
            "{code}"
        );
        assert_eq!(code.contains("vpaddd"), cpu != Cpu::X86_64V2, "{code}");
    }
}

#[test]
fn fields_of_bytes_need_no_masks_even_with_gaps_and_an_index_that_may_wrap() {
    let field = |at| {
        format!(
            "%n{at} = add i32 %row, {at}; %w{at} = zext i32 %n{at} to i64; %p{at} = getelementptr i8, ptr %a, i64 %w{at}
             %f{at} = load i8, ptr %p{at};"
        )
    };
    let statements = format!(
        "%low = trunc i64 %i to i32; %row = mul i32 %low, 4; {} {} %both = xor i8 %f0, %f2; %next = add i8 %carried, %both",
        field(0),
        field(2)
    );
    let bytes: Vec<u8> = (0..4000u32).map(|at| (at * at / 7) as u8).collect();
    let expected = bytes.chunks(4).fold(0u8, |sum, row| sum.wrapping_add(row[0] ^ row[2]));
    for cpu in levels() {
        let host = start(optimizing(cpu), &counted("i8", &statements));
        let listing = host.listing("test", Tier::Optimized).unwrap();
        assert!(listing.loops[0].outcome.is_ok_and(|(lanes, _)| lanes >= 8), "{cpu:?}: {}", listing.loops[0]);
        assert!(cpu.vector_unit().masked_bits == Some(8) || !listing.ir.contains("masked"), "{}", listing.ir);
        let test = host.function::<fn(*const u8, *const u8, usize) -> u8>("test").unwrap();
        // SAFETY: there are so many rows.
        assert_eq!(unsafe { test.call(bytes.as_ptr(), bytes.as_ptr(), 1000) }.unwrap(), expected, "{cpu:?}");
    }
}

fn run(host: &Host, from: *const i32, to: *mut i32, count: usize) -> jit_host::Result<i64> {
    let test = host.function::<fn(*const i32, *mut i32, usize) -> i32>("test")?;
    // SAFETY: the callers give arrays of this length, or else memory that faults.
    unsafe { test.call(from, to, count) }.map(i64::from)
}

#[test]
fn a_fault_in_a_vector_loop_is_in_one_frame_of_its_function() {
    for cpu in levels() {
        let host = start(optimizing(cpu), &counted("i32", SUM));
        let fault = fault_of(run(&host, std::ptr::null(), std::ptr::null_mut(), 1000));
        let frames: Vec<_> = fault.backtrace.iter().map(ToString::to_string).collect();
        assert_eq!(frames, ["test"], "{cpu:?}");
        assert_eq!(run(&host, [3; 1000].as_ptr(), std::ptr::null_mut(), 1000).unwrap(), 3000, "{cpu:?}");
    }
}

#[test]
fn an_interruption_ends_a_vector_loop_that_touches_no_array() {
    let source = "define i64 @test(i64 %flag) {
        entry:
          %started = inttoptr i64 %flag to ptr
          store volatile i32 1, ptr %started
          br label %loop
        loop:
          %i = phi i64 [0, %entry], [%after, %loop]
          %sum = phi i32 [0, %entry], [%next, %loop]
          %low = trunc i64 %i to i32
          %square = mul i32 %low, %low
          %next = xor i32 %sum, %square
          %after = add i64 %i, 1
          %goes_on = icmp ult i64 %after, 100000000000000
          br i1 %goes_on, label %loop, label %done
        done:
          %wide = zext i32 %next to i64
          ret i64 %wide
        }";
    for cpu in levels() {
        let (host, started) = (start(optimizing(cpu), source), AtomicI32::new(0));
        let interrupter = host.interrupter().unwrap();
        let fault = std::thread::scope(|threads| {
            threads.spawn(|| {
                until(|| started.load(Relaxed) == 1);
                interrupter.interrupt();
            });
            fault_of(call(&host, "test", started.as_ptr() as i64))
        });
        assert_eq!((fault.kind, host.stats().loops_vectorized), (FaultKind::Interrupted, 1), "{cpu:?}");
    }
}

#[test]
fn a_long_loop_is_right_from_every_alignment_and_across_its_polls() {
    let from: Vec<i32> = (0..70_000).collect();
    for (cpu, sealed) in levels().flat_map(|cpu| [(cpu, false), (cpu, true)]) {
        let config = Config::new().cpu(cpu).threads(0).sealed(sealed);
        let host = start(config, &counted("i32", &format!("{SUM}; store i32 %x, ptr %to")));
        let counts = (0..20).map(|shift| (shift, 66_000 + shift));
        for (shift, count) in counts.chain((1..40).map(|count| (count % 17, count))) {
            let mut to = vec![-1; count + 40];
            let sum = run(&host, from.as_ptr(), to[shift..].as_mut_ptr(), count).unwrap();
            assert_eq!(sum, ((count * (count - 1) / 2) as i32).into(), "{cpu:?}, {shift}, {count}");
            let expected = [&vec![-1; shift], &from[..count], &vec![-1; 40 - shift]].concat();
            assert!(to == expected, "{cpu:?}, {shift}, {count}");
        }
        assert!(host.stats().loops_vectorized > 0, "{cpu:?}");
    }
}

#[test]
fn a_rare_call_in_the_first_iteration_sees_nothing_stored_yet() {
    let peek = "define float @peek() noinline willreturn nounwind {
          %seen = load float, ptr @total
          ret float %seen
        }
        @total = global float 0.0";
    let statements = "%is_rare = icmp slt i32 %x, 0; br i1 %is_rare, label %rare, label %on;
        rare: %seen = call float @peek(); %bits = bitcast float %seen to i32; br label %on;
        on: %term = phi i32 [%x, %loop], [%bits, %rare];
        %next = add i32 %carried, %term; store i32 %next, ptr @total";
    for cpu in levels() {
        let host = start(Config::new().cpu(cpu).threads(0), &(counted("i32", statements) + peek));
        let mut from = [1; 4000];
        for _ in 0..1000 {
            assert_eq!(run(&host, from.as_ptr(), std::ptr::null_mut(), 4000).unwrap(), 4000, "{cpu:?}");
        }
        assert!(host.stats().loops_vectorized > 0, "{cpu:?}");
        from[0] = -1;
        assert_eq!(run(&host, from.as_ptr(), std::ptr::null_mut(), 4000).unwrap(), 4000 + 3999, "{cpu:?}");
    }
}

#[test]
fn a_rare_call_may_repair_the_index_of_a_later_iteration() {
    let repair = "@table = global [2 x float] [float 1.0, float -1.0]
        @indices = global ptr null
        define float @repair() noinline willreturn nounwind {
          %first = load ptr, ptr @indices
          %second = getelementptr i32, ptr %first, i64 1
          store i32 0, ptr %second
          ret float 1.0
        }
        define i64 @watch(i64 %address) {
          store i64 %address, ptr @indices
          ret i64 0
        }";
    let statements = "%cell = getelementptr float, ptr @table, i32 %x; %y = load float, ptr %cell;
        %is_rare = fcmp olt float %y, 0.0; br i1 %is_rare, label %rare, label %on;
        rare: %repaired = call float @repair(); br label %on;
        on: %z = phi float [%y, %loop], [%repaired, %rare];
        %once = fdiv float 3.0, %z; %twice = fdiv float 6.0, %once;
        %term = fptosi float %twice to i32; %next = add i32 %carried, %term";
    for cpu in levels() {
        let host = start(Config::new().cpu(cpu).threads(0), &(counted("i32", statements) + repair));
        let indices = [const { AtomicI32::new(0) }; 4000];
        call(&host, "watch", indices.as_ptr() as i64).unwrap();
        let sum = || run(&host, indices.as_ptr().cast(), std::ptr::null_mut(), indices.len()).unwrap();
        (0..1000).for_each(|_| assert_eq!(sum(), 8000, "{cpu:?}"));
        indices[0].store(1, Relaxed);
        indices[1].store(i32::MAX, Relaxed);
        assert_eq!(sum(), 8000, "{cpu:?}");
    }
}

#[test]
fn a_built_loop_is_vectorized_once_it_is_hot() {
    let column: Vec<i32> = (0..5003).map(|row| row * 7919 % 1000).collect();
    let expected = column.iter().filter(|&&value| value < 300).count() as i64;
    for cpu in levels() {
        let host = Config::new().cpu(cpu).threads(0).build().unwrap();
        let mut working = host.working_module();
        let test = working.define("test", Type::I32, &[Type::PTR, Type::PTR, Type::I64], |build, _| {
            let (count, none, first) =
                (build.variable(Type::I32), build.int(Type::I32, 0), build.int(Type::I64, 0));
            build.set(count, none);
            build.for_range(first, build.param(2), |build, row| {
                let cell = build.gep(Type::I32, build.param(0), &[row]);
                let (value, bound) = (build.load(Type::I32, cell), build.int(Type::I32, 300));
                let matches = build.icmp(IntPredicate::Slt, value, bound);
                let (before, increase) = (build.get(count), build.cast(CastOp::ZExt, matches, Type::I32));
                let after = build.add(before, increase);
                build.set(count, after);
            });
            let total = build.get(count);
            build.ret(total);
        });
        working.publish(&[test.unwrap()]).unwrap();
        for _ in 0..5 {
            assert_eq!(run(&host, column.as_ptr(), std::ptr::null_mut(), column.len()).unwrap(), expected);
        }
        assert!(host.stats().loops_vectorized > 0, "{cpu:?}");
    }
}

#[test]
fn multiply_add_is_fused_where_the_level_can_in_every_tier_and_in_folding() {
    // 0.1 * 10 rounds to 1, so only a fused operation leaves anything.
    let source = |factor: &str| {
        format!(
            "define i64 @test(i64 %bits) {{
               %x = bitcast i64 %bits to double
               %rest = call double @llvm.fmuladd.f64(double {factor}, double 10.0, double -1.0)
               %result = bitcast double %rest to i64
               ret i64 %result
             }}"
        )
    };
    for cpu in levels() {
        let is_fused = cpu.vector_unit().fuses.is_some();
        #[cfg(target_arch = "x86_64")]
        assert_eq!(is_fused, cpu != Cpu::X86_64V2 && Cpu::X86_64V3.is_available());
        #[cfg(target_arch = "aarch64")]
        assert!(is_fused);
        let expected = if is_fused { 0.1f64.mul_add(10.0, -1.0) } else { 0.0 };
        for ((mode, config), factor) in ["%x", "0.1"].into_iter().flat_map(|x| every_mode().zip(repeat(x))) {
            let bits =
                call(&start(config.cpu(cpu), &source(factor)), "test", 0.1f64.to_bits() as i64).unwrap();
            assert_eq!(f64::from_bits(bits as u64), expected, "{cpu:?}, {mode}, {factor}");
        }
    }
}

#[test]
fn an_overflow_check_is_one_branch_on_the_flag() {
    for (operation, operand) in [("sadd", 5), ("ssub", -5), ("smul", 3), ("uadd", i64::MIN + 5), ("umul", 3)]
    {
        let source = format!(
            "define i64 @test(i64 %x) {{
               %both = call {{i64, i1}} @llvm.{operation}.with.overflow.i64(i64 %x, i64 {operand})
               %has_overflowed = extractvalue {{i64, i1}} %both, 1
               br i1 %has_overflowed, label %fail, label %fine
             fail:
               call void @llvm.trap()
               unreachable
             fine:
               ret i64 7
             }}"
        );
        for tier in [Tier::Baseline, Tier::Optimized] {
            let host = start(Config::new(), &source);
            let code = host.listing("test", tier).unwrap().machine_code;
            assert!(!code.contains("  set"), "{code}");
            host.compile("test", tier).unwrap();
            assert_eq!(call(&host, "test", 1).unwrap(), 7, "{operation}, {tier:?}");
            assert_eq!(
                fault_of(call(&host, "test", i64::MAX)).kind,
                FaultKind::Trap,
                "{operation}, {tier:?}"
            );
        }
    }
}

#[test]
fn a_tail_call_of_itself_becomes_a_loop() {
    let source = "define i64 @add_up(i64 %n, i64 %sum) {
          %is_done = icmp eq i64 %n, 0
          br i1 %is_done, label %done, label %more
        more:
          %less = sub i64 %n, 1
          %next = add i64 %sum, %n
          %result = call i64 @add_up(i64 %less, i64 %next)
          ret i64 %result
        done:
          ret i64 %sum
        }
        define i64 @test(i64 %n) {
          %sum = call i64 @add_up(i64 %n, i64 0)
          ret i64 %sum
        }";
    assert_gives(source, 1000, 500_500);
    // No stack holds this many frames.
    for sealed in [false, true] {
        let host = start(optimizing(Cpu::Native).sealed(sealed), source);
        assert_eq!(call(&host, "test", 100_000_000).unwrap(), 5_000_000_050_000_000);
    }
}
