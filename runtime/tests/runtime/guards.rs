//! `llvm.experimental.guard` and `.deoptimize`.

use std::sync::{Arc, Mutex};

use jit_host::{Config, Error, FaultKind, Host, Problem, Scalar, Tier};

use crate::support::{call, every_mode, fault_of, parse, start};

const DECLARATIONS: &str = "
declare void @llvm.experimental.guard(i1, ...)
declare i1 @llvm.experimental.widenable.condition()
declare i64 @llvm.experimental.deoptimize.i64(...)
";

/// `@half` holds for even numbers, and `@test` adds 1000 to what it gives.
fn halving() -> String {
    DECLARATIONS.to_owned()
        + r#"
define i64 @half(i64 %n) {
  %odd = trunc i64 %n to i1
  %even = xor i1 %odd, true
  call void (i1, ...) @llvm.experimental.guard(i1 %even, i32 -7, i64 %n) ["deopt"(i1 %odd, double 1.5, float 2.5, ptr null)]
  %local = alloca i64
  %half = lshr i64 %n, 1
  store volatile i64 %half, ptr %local
  ret i64 %half
}
define i64 @test(i64 %n) {
  %half = call i64 @half(i64 %n) ["deopt"(i64 99)]
  %sum = add i64 %half, 1000
  ret i64 %sum
}"#
}

#[track_caller]
fn assert_halves(host: &Host, for_odd: impl Fn(i64) -> i64, mode: &str) {
    for n in [2, 4, 6, 8, 5, 10, 7, 12] {
        assert_eq!(
            call(host, "test", n).unwrap(),
            1000 + if n % 2 == 0 { n / 2 } else { for_odd(n) },
            "{mode}"
        );
    }
}

#[test]
fn a_failed_guard_returns_the_handlers_result_from_its_own_function() {
    for (mode, config) in every_mode() {
        let config = config.on_deoptimize(|failed| {
            let [Scalar::Int(-7), Scalar::Int(n)] = *failed.arguments else { panic!("{failed:?}") };
            let state =
                [Scalar::Int(1), Scalar::F64(1.5), Scalar::F32(2.5), Scalar::Pointer(std::ptr::null_mut())];
            assert_eq!(failed.state, state);
            let frames: Vec<_> = jit_host::backtrace().iter().map(ToString::to_string).collect();
            assert_eq!(frames, ["half", "test"]);
            Ok(Some(Scalar::Int(-n)))
        });
        assert_halves(&start(config, &halving()), |n| -n, &mode);
    }
}

#[test]
fn guards_do_not_keep_a_callee_from_being_inlined_and_the_result_runs_again() {
    let host = start(Config::new().sealed(true), &halving());
    let listing = host.listing("test", Tier::Optimized).unwrap();
    assert!(!listing.ir.contains("@half(") && !listing.ir.contains("\"deopt\""), "{}", listing.ir);
    let current = host.current_module().unwrap().to_text().unwrap();
    assert_halves(
        &start(Config::new().on_deoptimize(|_| Ok(Some(Scalar::Int(0)))), &current),
        |_| 0,
        "again",
    );
    assert!(Problem::unsupported_in(&host.pristine_module().unwrap()).unwrap().is_empty());
}

#[test]
fn without_a_handler_it_goes_where_llvm_would_send_it() {
    extern "C" fn native(reason: i32, n: i64) -> i64 {
        i64::from(reason) * n
    }
    let own = "define i64 @__llvm_deoptimize(i32 %reason, i64 %n) { %r = sext i32 %reason to i64  %x = add i64 %r, %n  ret i64 %x }";
    for (mode, config) in every_mode() {
        assert_halves(&start(config, &(halving() + own)), |n| n - 7, &mode);
    }
    for (mode, config) in every_mode() {
        let host = start(config, &halving());
        for _ in 0..3 {
            let fault = fault_of(call(&host, "test", 1));
            assert_eq!(fault.kind, FaultKind::Deoptimized, "{mode}");
            assert!(fault.to_string().ends_with("no handler\n    in half\n    in test"), "{mode}: {fault}");
        }
        host.define_function("__llvm_deoptimize", native as extern "C" fn(i32, i64) -> i64);
        assert_halves(&host, |n| -7 * n, &mode);
    }
}

#[test]
fn a_handler_may_replace_the_function_and_call_it_again() {
    let source = DECLARATIONS.to_owned()
        + r#"
define i64 @test(i64 %n) {
entry:
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%next, %fast]
  %widenable = call i1 @llvm.experimental.widenable.condition()
  %small = icmp ult i64 %i, 5000
  %holds = and i1 %small, %widenable
  br i1 %holds, label %fast, label %slow
fast:
  %next = add i64 %i, 1
  %again = icmp ult i64 %next, %n
  br i1 %again, label %loop, label %done
done:
  ret i64 %next
slow:
  %result = call i64 (...) @llvm.experimental.deoptimize.i64() ["deopt"(i64 %i)]
  ret i64 %result
}"#;
    for (mode, config) in every_mode().filter(|(mode, _)| mode.ends_with("false")) {
        let shared = Arc::new(Mutex::new(None::<Host>));
        let in_handler = Arc::clone(&shared);
        let config = config.on_deoptimize(move |failed| {
            let (host, [Scalar::Int(reached)]) = (in_handler.lock().unwrap().take().unwrap(), failed.state)
            else {
                panic!("{failed:?}")
            };
            host.redefine(parse(&host, "define i64 @test(i64 %n) { %x = sub i64 0, %n  ret i64 %x }"))?;
            host.reclaim();
            Ok(Some(Scalar::Int(call(&host, "test", *reached)?)))
        });
        let host = start(config, &source);
        *shared.lock().unwrap() = Some(host.clone());
        assert_eq!([4000, 9000, 3].map(|n| call(&host, "test", n).unwrap()), [4000, -5000, -3], "{mode}");
    }
}

#[test]
fn other_types_travel_through_memory() {
    let source = DECLARATIONS.to_owned()
        + r#"
define {i64, double} @pair(i64 %n) {
  %wide = sext i64 %n to i128
  call void (i1, ...) @llvm.experimental.guard(i1 false) ["deopt"(i128 %wide, <2 x i32> <i32 3, i32 4>)]
  unreachable
}
define void @nothing(i64 %n) {
  call void (i1, ...) @llvm.experimental.guard(i1 true) ["deopt"(i64 1)]
  call void (i1, ...) @llvm.experimental.guard(i1 false) ["deopt"()]
  unreachable
}
define i64 @test(i64 %n) {
  call void @nothing(i64 %n)
  %pair = call {i64, double} @pair(i64 %n)
  %first = extractvalue {i64, double} %pair, 0
  ret i64 %first
}"#;
    for (mode, config) in every_mode() {
        let config = config.on_deoptimize(|failed| {
            if let [Scalar::Pointer(wide), Scalar::Pointer(lanes)] = *failed.state {
                // SAFETY: those are the types of the operands and of the result.
                unsafe {
                    let [a, b] = lanes.cast::<[i32; 2]>().read();
                    failed
                        .result
                        .cast::<i64>()
                        .write((wide.cast::<i128>().read() >> 64) as i64 * i64::from(a * b));
                }
            } else {
                assert!(failed.state.is_empty() && failed.result.is_null());
            }
            Ok(None)
        });
        let host = start(config, &source);
        (0..4).for_each(|_| assert_eq!(call(&host, "test", -5).unwrap(), -12, "{mode}"));
    }
}

#[test]
fn a_handlers_error_wrong_result_or_panic_reaches_the_caller() {
    for (mode, config) in every_mode() {
        let config = config.on_deoptimize(|failed| match failed.arguments[1] {
            Scalar::Int(1) => Err(Error::Unloaded),
            Scalar::Int(3) => Ok(Some(Scalar::F64(0.0))),
            _ => std::panic::resume_unwind(Box::new(())),
        });
        let host = start(config, &halving());
        assert!(matches!(call(&host, "test", 1), Err(Error::Unloaded)), "{mode}");
        let wrong = call(&host, "test", 3).unwrap_err().to_string();
        assert!(
            wrong.contains("the handler gave Some(F64(0.0)) for a result of kind Int"),
            "{mode}: {wrong}"
        );
        assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| call(&host, "test", 5))).is_err());
        assert_eq!(call(&host, "test", 2).unwrap(), 1001, "{mode}");
    }
}

#[test]
fn what_llvm_rejects_is_refused_by_name() {
    let misuses = [
        "call void (i1, ...) @llvm.experimental.guard(i1 true) \n ret i64 0",
        "%x = call i64 (...) @llvm.experimental.deoptimize.i64() [\"deopt\"()] \n ret i64 0",
        "%x = call i64 (...) @llvm.experimental.deoptimize.i64() \n ret i64 %x",
    ];
    for misuse in misuses {
        let host = start(Config::new(), &format!("{DECLARATIONS} define i64 @test(i64 %n) {{ {misuse} }}"));
        let error = call(&host, "test", 0).unwrap_err().to_string();
        assert!(error.contains("the intrinsic @llvm.experimental."), "{error}");
    }
}
