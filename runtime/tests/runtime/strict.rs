//! Rounding modes and exceptions under `strictfp`, in every tier.

use crate::processor::{ALL_EXCEPTIONS, BY_ZERO, DOWNWARD, INEXACT, INVALID, OVERFLOW, UPWARD};
use crate::support::{call, every_mode, start};

const NAN: &str = "double 0x7FF8000000000000";
const ROUNDS: &str = r#", metadata !"round.dynamic""#;

/// Checks what `@test(mode)` gives, whose `code` sees `%result` of one constrained operation and its `%flags`.
#[track_caller]
fn assert_gives(result: &str, intrinsic: &str, arguments: &str, code: &str, mode: i32, expected: i64) {
    let name = format!("@llvm.experimental.constrained.{intrinsic}");
    let params: Vec<_> = arguments.split(", ").filter_map(|argument| argument.split(' ').next()).collect();
    let source = format!(
        r#"declare i32 @feclearexcept(i32)
        declare i32 @fetestexcept(i32)
        declare i32 @fesetround(i32)
        declare {result} {name}({}, metadata)
        define i64 @test(i64 %wide) strictfp {{
          %mode = trunc i64 %wide to i32
          %earlier = call {result} {name}({arguments}, metadata !"fpexcept.strict") strictfp
          call i32 @fesetround(i32 %mode) strictfp
          call i32 @feclearexcept(i32 {ALL_EXCEPTIONS}) strictfp
          %result = call {result} {name}({arguments}, metadata !"fpexcept.strict") strictfp
          %flags = call i32 @fetestexcept(i32 {ALL_EXCEPTIONS}) strictfp
          call i32 @fesetround(i32 0) strictfp
          {code}
          ret i64 %answer
        }}"#,
        params.join(", ")
    );
    for (tier, config) in every_mode() {
        let host = start(config, &source);
        (0..3).for_each(|_| {
            assert_eq!(call(&host, "test", mode.into()).unwrap(), expected, "{intrinsic}, {tier}")
        });
    }
}

#[test]
fn an_unused_operation_raises_just_its_own_exceptions() {
    let quads = "fp128 0xL00000000000000007FFF800000000000, fp128 0xL00000000000000000000000000000000";
    for (result, intrinsic, arguments, flags) in [
        ("double", "fdiv.f64", format!("double 1.0, double 0.0{ROUNDS}"), BY_ZERO),
        ("i1", "fcmps.f64", format!(r#"{NAN}, double 1.0, metadata !"olt""#), INVALID),
        ("i1", "fcmps.f64", r#"double 2.0, double 1.0, metadata !"olt""#.into(), 0),
        ("i1", "fcmp.f64", format!(r#"{NAN}, double 1.0, metadata !"olt""#), 0),
        ("i1", "fcmp.f128", format!(r#"{quads}, metadata !"oeq""#), 0),
        ("i32", "fptosi.i32.f64", "double 3.0e9".into(), INVALID),
        ("i64", "fptoui.i64.f64", "double 1.0".into(), 0),
        ("double", "floor.f64", "double 2.5".into(), 0),
        ("double", "minnum.f64", format!("{NAN}, double 1.0"), 0),
        ("half", "fptrunc.f16.f64", format!("double 1.0e30{ROUNDS}"), OVERFLOW | INEXACT),
    ] {
        assert_gives(
            result,
            intrinsic,
            &arguments,
            "%answer = zext i32 %flags to i64",
            DOWNWARD,
            flags.into(),
        );
    }
}

#[test]
fn an_operation_rounds_in_the_mode_of_its_moment() {
    let (double, half) = (
        "%answer = bitcast double %result to i64",
        "%bits = bitcast half %result to i16  %answer = zext i16 %bits to i64",
    );
    let (two, tenth) = (format!("double 2.0{ROUNDS}"), format!("double 0.1{ROUNDS}"));
    assert_gives("double", "sqrt.f64", &two, double, DOWNWARD, 0x3ff6a09e667f3bcc);
    assert_gives("double", "sqrt.f64", &two, double, UPWARD, 0x3ff6a09e667f3bcd);
    assert_gives("half", "fptrunc.f16.f64", &tenth, half, DOWNWARD, 0x2e66);
    assert_gives("half", "fptrunc.f16.f64", &tenth, half, UPWARD, 0x2e67);
    let beyond = format!("i256 -{}{ROUNDS}", (1u128 << 127) + 1);
    assert_gives("double", "sitofp.f64.i256", &beyond, double, UPWARD, (-2f64.powi(127)).to_bits() as i64);
}
