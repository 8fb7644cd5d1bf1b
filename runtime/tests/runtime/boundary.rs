//! Calls to and from native code. The assembly does what LLVM's code does; `tests/programs/signatures` asks LLVM itself.

use jit_host::{Config, Error};

use crate::support::{call, every_mode, parse, start};

/// Checks what `i64 @test(i64)` gives for the address of a native function: on its first call, and once it is hot.
fn expect(source: &str, native: unsafe extern "C" fn(), result: i64) {
    for (mode, config) in every_mode() {
        let host = start(config, source);
        for _ in 0..3 {
            assert_eq!(call(&host, "test", native as usize as i64).unwrap(), result, "{mode}");
        }
    }
}

/// A native function of any convention.
macro_rules! native {
    ($($line:literal),* $(,)?) => {{
        #[unsafe(naked)]
        unsafe extern "C" fn native() {
            std::arch::naked_asm!($($line),*)
        }
        native
    }};
}

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[test]
fn a_loop_that_moves_up_returns_a_wide_vector_as_its_function_does() {
    let source = r#"@sink = global i64 0
        define <8 x i64> @count() noinline #0 {
          br label %loop
        loop:
          %trip = phi i64 [0, %0], [%next, %loop]
          %next = add i64 %trip, 1
          store volatile i64 %next, ptr @sink
          %is_again = icmp ult i64 %next, 20000
          br i1 %is_again, label %loop, label %done
        done:
          %v = insertelement <8 x i64> zeroinitializer, i64 %next, i32 7
          ret <8 x i64> %v }
        define i64 @test(i64 %x) #0 {
          %v = call <8 x i64> @count()
          %r = extractelement <8 x i64> %v, i32 7
          ret i64 %r }
        attributes #0 = { "target-cpu"="x86-64-v4" "min-legal-vector-width"="256" }"#;
    for (mode, config) in every_mode() {
        assert_eq!(call(&start(config, source), "test", 0).unwrap(), 20_000, "{mode}");
    }
}

#[test]
fn a_call_has_the_attributes_of_its_callees_declaration() {
    let source = "@buffer = global [64 x i64] zeroinitializer
        declare i32 @abs(i8 signext)
        declare i32 @_setjmp(ptr) returns_twice
        declare void @longjmp(ptr, i32)
        define void @clear(ptr byval(i32) %copy) noinline { store volatile i32 0, ptr %copy
          ret void }
        define i64 @test(i64 %native) {
          %x = alloca i32
          store i32 1, ptr %x
          %again = call i32 @_setjmp(ptr @buffer)
          %is_first = icmp eq i32 %again, 0
          br i1 %is_first, label %jump, label %done
        jump:
          %five = call i32 @abs(i8 -5)
          store i32 %five, ptr %x
          call void @clear(ptr %x)
          call void @longjmp(ptr @buffer, i32 1)
          unreachable
        done:
          %last = load i32, ptr %x
          %r = zext i32 %last to i64
          ret i64 %r }";
    expect(source, native!("ret"), 5);
}

#[test]
fn a_function_is_as_aligned_as_it_says() {
    let function = |name, align| format!("define void @{name}() align {align} {{ ret void }}\n");
    let aligns = [("a", 4096), ("b", 2), ("c", 32), ("d", 64), ("e", 256), ("f", 16)];
    for (mode, config) in every_mode() {
        let host = start(config, &aligns.map(|(name, align)| function(name, align)).concat());
        for (name, align) in aligns {
            assert_eq!(host.address(name).unwrap() as usize % align, 0, "{mode}: @{name}");
        }
    }
    // An address never changes.
    let host = start(Config::new(), &function("f", 16));
    let beyond = 2 << (host.address("f").unwrap() as usize).trailing_zeros();
    let outcome = host.redefine(parse(&host, &function("f", beyond)));
    assert!(matches!(&outcome, Err(Error::Refused { .. })), "{outcome:?}");
}

#[test]
fn prefix_data_lies_before_a_function_for_good() {
    let function =
        |prefix, result| format!("define i64 @f(i64 %x) align 64 prefix {prefix} {{ ret i64 {result} }}\n");
    let reader = "define i64 @read(i64 %x) {
        %at = getelementptr i8, ptr @f, i64 -4
        %word = load i32, ptr %at, align 1
        %wide = zext i32 %word to i64
        ret i64 %wide }";
    for (mode, config) in every_mode() {
        let host = start(config, &(function("[3 x i32] [i32 5, i32 6, i32 7]", 1) + reader));
        assert_eq!(host.address("f").unwrap() as usize % 64, 12, "{mode}");
        assert_eq!(["f", "read"].map(|name| call(&host, name, 0).unwrap()), [1, 7], "{mode}");
    }
    let host = start(Config::new(), &(function("i32 7", 1) + reader));
    host.redefine(parse(&host, &function("i32 7", 2))).unwrap();
    let outcome = host.redefine(parse(&host, &function("i32 8", 3)));
    assert!(matches!(&outcome, Err(Error::Refused { .. })), "{outcome:?}");
    assert_eq!(["f", "read"].map(|name| call(&host, name, 0).unwrap()), [2, 7]);
}
