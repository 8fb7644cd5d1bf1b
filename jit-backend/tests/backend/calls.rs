//! The C calling convention, from both sides.

use std::ffi::{CStr, c_char};

use crate::program::{each_effort, expect};

#[test]
fn printf_gets_nine_doubles_and_more_integers_than_registers() {
    let text = r#"
        @format = constant [48 x i8] c"%g %g %g %g %g %g %g %g %g|%d %d %d %ld %s %Lg\00\00"
        @one = constant [3 x i8] c"%g\00"
        @word = constant [3 x i8] c"ok\00"
        declare i32 @snprintf(ptr, i64, ptr, ...)
        define void @test(ptr %out, ptr %print) {
          call i32 (ptr, i64, ptr, ...) %print(ptr %out, i64 100, ptr @format, double 1.0, double 2.0, double 3.0,
            double 4.0, double 5.0, double 6.0, double 7.0, double 8.0, double 9.5, i32 1, i32 2, i32 3, i64 -4,
            ptr @word, LONG_DOUBLE)
          ret void
        }
        define void @short(ptr %out) {
          call i32 (ptr, i64, ptr, ...) @snprintf(ptr %out, i64 4, ptr @one, double 0.5)
          ret void
        }"#;
    each_effort(&text.replace("LONG_DOUBLE", crate::processor::LONG_TWO_AND_A_HALF), &[], |program| {
        let mut out = [0u8; 100];
        program.function::<extern "C" fn(*mut u8, *const ())>("test")(out.as_mut_ptr(), libc::snprintf as _);
        assert_eq!(CStr::from_bytes_until_nul(&out), Ok(c"1 2 3 4 5 6 7 8 9.5|1 2 3 -4 ok 2.5"));
        program.function::<extern "C" fn(*mut u8)>("short")(out.as_mut_ptr());
        assert_eq!(CStr::from_bytes_until_nul(&out), Ok(c"0.5"));
    });
}

#[test]
fn a_defined_variadic_function_reads_registers_and_stack() {
    let text = r#"
        declare i32 @vsnprintf(ptr, i64, ptr, ptr)
        define i64 @format(ptr %out, double %named, ptr %format, ...) {
          %list = alloca [4 x i64]
          %copy = alloca [4 x i64]
          call void @llvm.va_start.p0(ptr %list)
          %first = va_arg ptr %list, i64
          %skipped = va_arg ptr %list, double
          call void @llvm.va_copy.p0(ptr %copy, ptr %list)
          call i32 @vsnprintf(ptr %out, i64 100, ptr %format, ptr %copy)
          call void @llvm.va_end.p0(ptr %list)
          ret i64 %first
        }"#;
    each_effort(text, &[], |program| {
        let (mut out, pattern) = ([0u8; 100], c"%d %d %d %d %d %g %g %g %g %g %g %g %g".as_ptr());
        let format: unsafe extern "C" fn(*mut u8, f64, *const c_char, ...) -> i64 =
            program.function("format");
        // SAFETY: the arguments match the pattern, after the two that the function takes itself.
        let first = unsafe {
            format(
                out.as_mut_ptr(),
                0.0,
                pattern,
                77i64,
                0.5,
                1,
                2,
                3,
                4,
                5,
                1.5,
                2.5,
                3.5,
                4.5,
                5.5,
                6.5,
                7.5,
                8.5,
            )
        };
        assert_eq!(
            (first, CStr::from_bytes_until_nul(&out)),
            (77, Ok(c"1 2 3 4 5 1.5 2.5 3.5 4.5 5.5 6.5 7.5 8.5"))
        );
    });
}

#[test]
fn a_register_that_an_i128_leaves_goes_to_the_next_argument() {
    extern "C" fn native(
        a: i64,
        b: i64,
        c: i64,
        d: i64,
        e: i64,
        wide: i128,
        last: i64,
        spilled: i64,
    ) -> i128 {
        wide + i128::from(a + b + c + d + e + 100 * last + 1000 * spilled)
    }
    let text = "
        declare i128 @native(i64, i64, i64, i64, i64, i128, i64, i64)
        define i128 @relay(i64 %a, i64 %b, i64 %c, i64 %d, i64 %e, i128 %wide, i64 %last, i64 %spilled) {
          %r = call i128 @native(i64 %a, i64 %b, i64 %c, i64 %d, i64 %e, i128 %wide, i64 %spilled, i64 %last)
          ret i128 %r
        }";
    each_effort(text, &[("native", native as _)], |program| {
        let relay: extern "C" fn(i64, i64, i64, i64, i64, i128, i64, i64) -> i128 = program.function("relay");
        assert_eq!(relay(1, 2, 3, 4, 5, 1 << 100, 6, 7), (1 << 100) + 6715);
    });
}

/// Elsewhere, C does not pass a large struct as `byval`.
#[test]
#[cfg(target_arch = "x86_64")]
fn byval_takes_any_size_and_keeps_its_alignment() {
    #[repr(C)]
    struct Odd([u8; 19]);
    #[repr(C, align(16))]
    struct Large([u8; 208]);
    extern "C" fn native(odd: Odd, large: Large, after: i64) -> i64 {
        odd.0.iter().chain(&large.0).map(|&byte| i64::from(byte)).sum::<i64>() + after
    }
    let text = "
        declare i64 @native(ptr byval([19 x i8]), ptr byval([208 x i8]) align 16, i64)
        define i64 @relay(ptr byval([19 x i8]) %odd, ptr byval([208 x i8]) align 16 %large) {
          %misalignment = call i64 @aligned(ptr byval([19 x i8]) %odd, ptr byval([208 x i8]) align 64 %large)
          %r = call i64 @native(ptr byval([19 x i8]) %odd, ptr byval([208 x i8]) align 16 %large, i64 %misalignment)
          ret i64 %r
        }
        define i64 @aligned(ptr byval([19 x i8]) %odd, ptr byval([208 x i8]) align 64 %large) {
          store i8 100, ptr %large
          %address = ptrtoint ptr %large to i64
          %r = and i64 %address, 63
          ret i64 %r
        }";
    each_effort(text, &[("native", native as _)], |program| {
        let relay: extern "C" fn(Odd, Large) -> i64 = program.function("relay");
        assert_eq!(relay(Odd([3; 19]), Large([1; 208])), 3 * 19 + 208);
    });
}

#[test]
fn musttail_runs_in_constant_stack_and_returns_as_c_does() {
    #[repr(C)]
    #[derive(Debug, PartialEq)]
    struct Pair(i64, i64);
    let text = "
        define {i64, i64} @count(i64 %left, i64 %b, i64 %c, i64 %d, i64 %e, i64 %f, i64 %x, i64 %y) {
          %done = icmp eq i64 %left, 0
          br i1 %done, label %exit, label %more
        more:
          %fewer = sub i64 %left, 1
          %next = add i64 %x, 1
          %r = musttail call {i64, i64} @count(i64 %fewer, i64 %b, i64 %c, i64 %d, i64 %e, i64 %f, i64 %y, i64 %next)
          ret {i64, i64} %r
        exit:
          %half = insertvalue {i64, i64} poison, i64 %x, 0
          %both = insertvalue {i64, i64} %half, i64 %y, 1
          ret {i64, i64} %both
        }";
    each_effort(text, &[], |program| {
        let count: extern "C" fn(i64, i64, i64, i64, i64, i64, i64, i64) -> Pair = program.function("count");
        assert_eq!(count(2_000_000, 0, 0, 0, 0, 0, 1, 2), Pair(1_000_001, 1_000_002));
    });
}

#[test]
#[cfg(target_arch = "x86_64")]
fn long_double_results_travel_on_the_x87_stack() {
    let text = "
        declare x86_fp80 @powl(x86_fp80, x86_fp80)
        define {x86_fp80, x86_fp80} @both(x86_fp80 %x) {
          %cube = call x86_fp80 @powl(x86_fp80 %x, x86_fp80 0xK4000C000000000000000)
          %half = insertvalue {x86_fp80, x86_fp80} poison, x86_fp80 %cube, 0
          %both = insertvalue {x86_fp80, x86_fp80} %half, x86_fp80 %x, 1
          ret {x86_fp80, x86_fp80} %both
        }
        define i64 @test(i64 %n) {
          %x = sitofp i64 %n to x86_fp80
          %both = call {x86_fp80, x86_fp80} @both(x86_fp80 %x)
          %cube = extractvalue {x86_fp80, x86_fp80} %both, 0
          %same = extractvalue {x86_fp80, x86_fp80} %both, 1
          %difference = fsub x86_fp80 %cube, %same
          %r = fptosi x86_fp80 %difference to i64
          ret i64 %r
        }";
    // More calls than the x87 stack has room for, with results that need all 64 bits of precision.
    expect(text, &(2_000_001..2_000_020).map(|n: i64| (n, n * n * n - n)).collect::<Vec<_>>());
}

#[test]
fn assembly_that_does_nothing_passes_tied_operands_through() {
    let text = r#"
        define i64 @test(i64 %x) {
          %place = alloca i64
          call void asm sideeffect "", "~{memory}"()
          call void asm sideeffect "nop\0A .p2align 4 // pad", ""()
          %same = call i64 asm "/* $0 */", "=r,0"(i64 %x)
          call void asm "", "=*imr,0"(ptr elementtype(i64) %place, i64 %same)
          %r = load i64, ptr %place
          ret i64 %r
        }"#;
    expect(text, &[(41, 41)]);
}
