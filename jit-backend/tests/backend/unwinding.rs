//! Rust panics through compiled frames, with and without landing pads.

use std::hint::black_box;
use std::panic::{catch_unwind, resume_unwind};

use crate::program::{each_effort, in_child};

extern "C-unwind" fn throw(value: i64) {
    resume_unwind(Box::new(value));
}

#[test]
fn a_panic_runs_cleanups_and_finds_every_saved_register() {
    // Each frame keeps several values in callee-saved registers across the call that unwinds.
    let text = "
        declare void @throw(i64)
        declare i64 @labs(i64)
        declare i32 @__gcc_personality_v0(...)
        define i64 @plain(i64 %x) {
          %a = call i64 @labs(i64 1)
          %b = call i64 @labs(i64 2)
          %c = call i64 @labs(i64 3)
          call void @throw(i64 %x)
          %s = add i64 %a, %b
          %r = add i64 %s, %c
          ret i64 %r
        }
        define void @guarded(ptr %log) personality ptr @__gcc_personality_v0 {
          %a = call i64 @labs(i64 100)
          %b = call i64 @labs(i64 20)
          %c = call i64 @labs(i64 3)
          %d = call i64 @labs(i64 4000)
          invoke i64 @plain(i64 7) to label %exit unwind label %cleanup
        cleanup:
          %exception = landingpad {ptr, i32} cleanup
          %s = add i64 %a, %b
          %t = add i64 %c, %d
          %sum = add i64 %s, %t
          store i64 %sum, ptr %log
          resume {ptr, i32} %exception
        exit:
          ret void
        }";
    each_effort(text, &[("throw", throw as _)], |program| {
        let (guarded, mut log) = (program.function::<extern "C-unwind" fn(*mut i64)>("guarded"), 0);
        let (place, kept) = (&raw mut log, black_box([1, 2, 3, 4, 5]));
        let payload = catch_unwind(|| guarded(place)).unwrap_err();
        assert_eq!((payload.downcast_ref(), log, kept), (Some(&7i64), 4123, [1, 2, 3, 4, 5]));
    });
}

#[test]
fn a_panic_from_a_signal_handler_finds_the_registers_that_a_leaf_has_saved() {
    expect_cleanup_after("store volatile i64 0, ptr %bad");
}

#[test]
fn a_panic_from_a_signal_handler_gets_out_of_a_wide_atomic() {
    expect_cleanup_after("cmpxchg ptr %bad, i128 0, i128 1 seq_cst seq_cst");
}

/// The handler of a fault in this instruction panics.
fn expect_cleanup_after(instruction: &str) {
    extern "C-unwind" fn handler(signal: i32) {
        throw(signal.into());
    }
    // The leaf needs every register, and its caller only a few.
    let each = |count: i32, line: &str| {
        (0..count).map(|n| line.replace('#', &n.to_string()) + "\n").collect::<String>()
    };
    let text = format!(
        "declare i64 @labs(i64)
        declare i32 @__gcc_personality_v0(...)
        define void @leaf(ptr %good, ptr %bad) {{
          {}
          {instruction}
          {}
          ret void
        }}
        define void @guarded(ptr %log) personality ptr @__gcc_personality_v0 {{
          %a = call i64 @labs(i64 100)
          %b = call i64 @labs(i64 23)
          invoke void @leaf(ptr %log, ptr null) to label %exit unwind label %cleanup
        cleanup:
          %exception = landingpad {{ptr, i32}} cleanup
          %sum = add i64 %a, %b
          store i64 %sum, ptr %log
          resume {{ptr, i32}} %exception
        exit:
          ret void
        }}",
        each(32, "%v# = load volatile i64, ptr %good"),
        each(32, "store volatile i64 %v#, ptr %good"),
    );
    each_effort(&text, &[], |program| {
        let status = in_child(|| {
            // SAFETY: only this child has the handler, and only the leaf faults.
            unsafe { libc::signal(libc::SIGSEGV, handler as *const () as usize) };
            let (guarded, mut log) = (program.function::<extern "C-unwind" fn(*mut i64)>("guarded"), 0);
            let place = &raw mut log;
            if catch_unwind(|| guarded(place)).is_err() { log as i32 } else { 0 }
        });
        assert_eq!(status, 123);
    });
}

#[test]
fn a_landing_pad_finds_its_frame_after_tail_calls_have_grown_the_arguments() {
    let text = "
        declare void @throw(i64)
        declare i32 @__gcc_personality_v0(...)
        define tailcc void @narrow(i64 %n) {
          tail call tailcc void @wide(i64 1, i64 1, i64 1, i64 1, i64 1, i64 1, i64 1, i64 1, i64 1, i64 %n)
          ret void
        }
        define tailcc void @wide(i64, i64, i64, i64, i64, i64, i64, i64, i64, i64 %n) {
          call void @throw(i64 %n)
          ret void
        }
        define void @guarded(ptr %log) personality ptr @__gcc_personality_v0 {
          %local = alloca i64
          store volatile i64 40, ptr %local
          invoke tailcc void @narrow(i64 7) to label %exit unwind label %cleanup
        cleanup:
          %exception = landingpad {ptr, i32} cleanup
          %kept = load volatile i64, ptr %local
          store i64 %kept, ptr %log
          resume {ptr, i32} %exception
        exit:
          ret void
        }";
    each_effort(text, &[("throw", throw as _)], |program| {
        let (guarded, mut log) = (program.function::<extern "C-unwind" fn(*mut i64)>("guarded"), 0);
        let place = &raw mut log;
        let payload = catch_unwind(|| guarded(place)).unwrap_err();
        assert_eq!((payload.downcast_ref(), log), (Some(&7i64), 40));
    });
}
