//! The runtime leaves no trace on a thread that it borrows, and takes none from it.

use std::ffi::{CStr, c_int};
use std::sync::mpsc;

use jit_host::{Config, FaultKind, Hot, WorkingModule};

use crate::processor::{ALL_EXCEPTIONS, BY_ZERO, UNDERFLOW, UPWARD};
use crate::support::{call, every_mode, fault_of, start};

#[link(name = "m")]
unsafe extern "C" {
    safe fn fegetround() -> c_int;
    safe fn fesetround(mode: c_int) -> c_int;
    safe fn feenableexcept(exceptions: c_int) -> c_int;
    safe fn fedisableexcept(exceptions: c_int) -> c_int;
}

/// `@busy` goes through first calls, a look-up of a support routine, a new thread-local variable, ticks and loop entry.
const BUSY: &str = "
    @own = thread_local global i128 100
    @errno = external thread_local global i32
    define void @step() {
      %old = load volatile i128, ptr @own
      %new = udiv i128 %old, %old
      store volatile i128 %new, ptr @own
      load volatile i32, ptr @errno
      ret void
    }
    define void @busy() noinline {
      br label %loop
    loop:
      %round = phi i32 [0, %0], [%next, %loop]
      call void @step()
      %next = add i32 %round, 1
      %goes_on = icmp ult i32 %next, 5000
      br i1 %goes_on, label %loop, label %done
    done:
      ret void
    }";

#[test]
fn flags_traps_modes_and_errno_stay_as_the_program_left_them() {
    // Of each environment, the first two words have modes and flags. On x86-64 the last has SSE's.
    let source = "
        declare i32 @fegetenv(ptr)
        declare i32 @fesetenv(ptr)
        declare i32 @fesetround(i32)
        declare i32 @feraiseexcept(i32)
        declare i32 @feclearexcept(i32)
        declare i32 @feenableexcept(i32)
        declare i32 @memcmp(ptr, ptr, i64)
        declare ptr @__errno_location()
        define i64 @test(i64 %traps) {
          %usual = alloca [8 x i32]
          %before = alloca [8 x i32]
          %after = alloca [8 x i32]
          store [8 x i32] zeroinitializer, ptr %before
          store [8 x i32] zeroinitializer, ptr %after
          %errno = call ptr @__errno_location()
          call i32 @fegetenv(ptr %usual)
          call i32 @fesetround(i32 UPWARD)
          call i32 @feclearexcept(i32 -1)
          call i32 @feraiseexcept(i32 UNDERFLOW)
          %mask = trunc i64 %traps to i32
          call i32 @feenableexcept(i32 %mask)
          call i32 @fegetenv(ptr %before)
          store volatile i32 42, ptr %errno
          call void @busy()
          %kept = load volatile i32, ptr %errno
          call i32 @fegetenv(ptr %after)
          call i32 @fesetenv(ptr %usual)
          %order = call i32 @memcmp(ptr %before, ptr %after, i64 8)
          %old = load [8 x i32], ptr %before
          %new = load [8 x i32], ptr %after
          %old_sse = extractvalue [8 x i32] %old, 7
          %new_sse = extractvalue [8 x i32] %new, 7
          %changes = xor i32 %old_sse, %new_sse
          %any = or i32 %changes, %order
          %is_same = icmp eq i32 %any, 0
          %answer = select i1 %is_same, i32 %kept, i32 -1
          %wide = sext i32 %answer to i64
          ret i64 %wide
        }";
    let source = source.replace("UPWARD", &UPWARD.to_string()).replace("UNDERFLOW", &UNDERFLOW.to_string());
    for traps in [0, ALL_EXCEPTIONS & !UNDERFLOW] {
        for (mode, config) in every_mode() {
            assert_eq!(
                call(&start(config, &format!("{BUSY}{source}")), "test", traps.into()).unwrap(),
                42,
                "{mode}"
            );
        }
    }
}

#[test]
fn a_message_of_the_dynamic_loader_outlasts_compiling_and_none_is_left_behind() {
    let source = "
        @missing = extern_weak global i8
        @name = constant [9 x i8] c\"./absent\\00\"
        declare ptr @dlopen(ptr, i32)
        declare ptr @dlerror()
        define i64 @test(i64 %x) {
          call ptr @dlopen(ptr @name, i32 2)
          call void @busy()
          %message = call ptr @dlerror()
          call void @later()
          %address = ptrtoint ptr %message to i64
          ret i64 %address
        }
        define void @later() noinline {
          %old = load volatile i128, ptr @own
          %new = urem i128 %old, %old
          store volatile i128 %new, ptr @own
          ret void
        }";
    for (mode, config) in every_mode() {
        let host = start(config, &format!("{BUSY}{source}"));
        // SAFETY: a message is a C string until this thread next uses the loader.
        unsafe {
            assert!(libc::dlerror().is_null(), "{mode}");
            let message = call(&host, "test", 0).unwrap() as *const libc::c_char;
            assert!(
                !message.is_null() && CStr::from_ptr(message).to_bytes().starts_with(b"./absent"),
                "{mode}"
            );
        }
    }
}

#[test]
fn an_optimizer_thread_does_not_inherit_a_rounding_mode() {
    let (sender, receiver) = mpsc::channel();
    let report = move |_: &mut WorkingModule, _: &Hot| {
        _ = sender.send(fegetround());
        Ok(())
    };
    fesetround(UPWARD);
    let host = Config::new().threads(1).hot_threshold(1).optimizer(report).build();
    fesetround(0);
    let host = host.unwrap();
    let test = "define i64 @test(i64 %x) { call void @busy() \n ret i64 0 }";
    host.load(crate::support::parse(&host, &format!("{BUSY}{test}"))).unwrap();
    call(&host, "test", 0).unwrap();
    assert_eq!(receiver.recv().unwrap(), 0);
}

#[test]
fn a_floating_point_trap_is_reported_as_one() {
    // Most AArch64 processors have no such traps.
    if feenableexcept(BY_ZERO) == -1 {
        return;
    }
    fedisableexcept(ALL_EXCEPTIONS);
    for (ty, suffix) in [
        ("double", "f64"),
        #[cfg(target_arch = "x86_64")]
        ("x86_fp80", "f80"),
    ] {
        let intrinsic = format!("llvm.experimental.constrained.fdiv.{suffix}");
        let modes = r#"metadata !"round.dynamic", metadata !"fpexcept.strict""#;
        let strict = format!("call {ty} @{intrinsic}({ty} %one, {ty} %divisor, {modes})");
        for division in [format!("fdiv {ty} %one, %divisor"), strict] {
            let source = format!(
                "declare {ty} @{intrinsic}({ty}, {ty}, metadata, metadata)
                define i64 @test(i64 %x) {{
                  %one = sitofp i64 1 to {ty}
                  %divisor = sitofp i64 %x to {ty}
                  %quotient = {division}
                  %whole = fptosi {ty} %quotient to i64
                  ret i64 %whole
                }}"
            );
            for (mode, config) in every_mode() {
                let host = start(config, &source);
                feenableexcept(BY_ZERO);
                let (outcomes, afterwards) =
                    ([0; 9].map(|zero| call(&host, "test", zero)), call(&host, "test", 1));
                fedisableexcept(ALL_EXCEPTIONS);
                for fault in outcomes.map(fault_of) {
                    assert_eq!(
                        (fault.kind, fault.backtrace.len()),
                        (FaultKind::FloatingPoint, 1),
                        "{ty}, {mode}"
                    );
                }
                assert_eq!(afterwards.unwrap(), 1, "{ty}, {mode}");
            }
        }
    }
}

const BREAKPOINT: &str = "define i64 @test(i64 %x) { call void @llvm.debugtrap() \n ret i64 %x }";

#[test]
fn a_breakpoint_that_nothing_handles_is_a_fault() {
    for (mode, config) in every_mode() {
        let fault = fault_of(call(&start(config, BREAKPOINT), "test", 0));
        assert_eq!((fault.kind, &*fault.backtrace[0].function), (FaultKind::Breakpoint, "test"), "{mode}");
    }
}

/// On AArch64, a handler has to step over the instruction itself.
#[test]
#[cfg(target_arch = "x86_64")]
fn a_handler_goes_on_from_a_breakpoint() {
    use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
    static HITS: AtomicI32 = AtomicI32::new(0);
    extern "C" fn count(_: c_int) {
        HITS.fetch_add(1, SeqCst);
    }
    let output = crate::support::in_own_process(|| {
        // SAFETY: the handler only counts.
        unsafe { libc::signal(libc::SIGTRAP, count as *const () as usize) };
        for (_, config) in every_mode() {
            assert_eq!(call(&start(config, BREAKPOINT), "test", 7).unwrap(), 7);
            assert_eq!(HITS.swap(0, SeqCst), 1);
        }
    });
    assert!(output.status.success(), "{output:?}");
}
