//! Atomic operations at the lowest level of the instruction set and at the highest, which do them differently.

use jit_host_backend::{Compiler, Cpu, Effort};

use crate::program::Program;

/// Checks what `i64 @test(i64)` gives for each argument.
fn expect_at_both_levels(text: &str, cases: &[(i64, i64)]) {
    for cpu in [Cpu::ALL[0], Cpu::Native] {
        for effort in [Effort::Fast, Effort::Best] {
            let program = Program::new(text, &[]).compiled_for(cpu, effort);
            for &(argument, result) in cases {
                assert_eq!(program.call(argument), result, "test({argument}), {cpu:?}, {effort:?}: {text}");
            }
        }
    }
}

/// A function that does `work` with its truncated argument on a cell that holds 7, and gives what is there afterwards.
fn on_a_cell(bits: u32, work: &str) -> String {
    format!(
        "@cell = global i{bits} 0
        define i64 @test(i64 %x) {{
          store volatile i{bits} 7, ptr @cell
          %narrow = trunc i64 %x to i{bits}
          {work}
          %left = load volatile i{bits}, ptr @cell
          %r = sext i{bits} %left to i64
          ret i64 %r
        }}"
    )
}

#[test]
fn cmpxchg_compares_only_its_own_bits() {
    for bits in [8, 16, 32] {
        let work = format!("cmpxchg ptr @cell, i{bits} %narrow, i{bits} 9 seq_cst seq_cst");
        let above = -1 << bits;
        expect_at_both_levels(&on_a_cell(bits, &work), &[(7, 9), (above | 7, 9), (above | 6, 7)]);
        let negative = format!(
            "store volatile i{bits} -1, ptr @cell
            cmpxchg ptr @cell, i{bits} -1, i{bits} %narrow seq_cst seq_cst"
        );
        expect_at_both_levels(&on_a_cell(bits, &negative), &[(9, 9)]);
    }
}

#[test]
fn max_and_min_compare_only_their_own_bits() {
    for bits in [8, 16, 32] {
        for (op, results) in
            [("umax", [7, 9, -2]), ("umin", [5, 7, 7]), ("max", [7, 9, 7]), ("min", [5, 7, -2])]
        {
            let work = format!("atomicrmw {op} ptr @cell, i{bits} %narrow seq_cst");
            let cases: Vec<_> = [5, 9, -2].map(|low| low ^ (1 << bits)).into_iter().zip(results).collect();
            expect_at_both_levels(&on_a_cell(bits, &work), &cases);
        }
    }
}

#[test]
#[cfg(target_arch = "aarch64")]
fn a_misaligned_atomic_works_across_a_granule() {
    for ty in ["i16", "i32", "i64", "i128"] {
        let text = format!(
            "@room = global [64 x i8] zeroinitializer
            define i64 @test(i64 %offset) {{
              %p = getelementptr i8, ptr @room, i64 %offset
              store atomic {ty} 300, ptr %p release, align 1
              %old = atomicrmw add ptr %p, {ty} 20 seq_cst, align 1
              %missed = cmpxchg ptr %p, {ty} %old, {ty} 0 seq_cst seq_cst, align 1
              %found = extractvalue {{{ty}, i1}} %missed, 0
              %no = extractvalue {{{ty}, i1}} %missed, 1
              %next = add {ty} %found, 1
              %hit = cmpxchg ptr %p, {ty} %found, {ty} %next seq_cst seq_cst, align 1
              %yes = extractvalue {{{ty}, i1}} %hit, 1
              %left = load atomic {ty}, ptr %p acquire, align 1
              %is_left = icmp eq {ty} %left, 321
              %a = select i1 %no, i64 0, i64 100
              %b = select i1 %yes, i64 20, i64 0
              %c = select i1 %is_left, i64 3, i64 0
              %ab = add i64 %a, %b
              %r = add i64 %ab, %c
              ret i64 %r
            }}"
        );
        expect_at_both_levels(&text, &[(0, 123), (15, 123)]);
    }
}

#[test]
#[cfg(target_arch = "aarch64")]
fn a_misaligned_atomic_may_be_of_a_float_or_a_pointer() {
    let text = "
        @room = global [64 x i8] zeroinitializer
        define i64 @test(i64 %offset) {
          %p = getelementptr i8, ptr @room, i64 %offset
          store atomic double 1.5, ptr %p seq_cst, align 4
          atomicrmw fadd ptr %p, double 1.0 seq_cst, align 4
          %old = atomicrmw xchg ptr %p, ptr inttoptr (i64 5 to ptr) seq_cst, align 4
          %new = load atomic ptr, ptr %p seq_cst, align 4
          %step = ptrtoint ptr %new to i64
          %sum = getelementptr i8, ptr %old, i64 %step
          %r = ptrtoint ptr %sum to i64
          ret i64 %r
        }";
    expect_at_both_levels(text, &[(12, 2.5_f64.to_bits() as i64 + 5)]);
}

#[test]
fn only_a_fence_for_a_single_thread_is_left_out() {
    for effort in [Effort::Fast, Effort::Best] {
        // The emitter has no listing. So many fences outweigh any padding.
        let size = |scope: &str| {
            let fences = format!("fence {scope} seq_cst \n").repeat(32);
            let program = Program::new(&format!("define void @test() {{ {fences} ret void }}"), &[]);
            let source = program.source(program.id("test"));
            Compiler::new().unwrap().compile(&source, &program, &program.heap, effort).unwrap().size()
        };
        assert_eq!(size("syncscope(\"agent\")"), size(""));
        assert!(size("syncscope(\"singlethread\")") < size(""));
    }
}
