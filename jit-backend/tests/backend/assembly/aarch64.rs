//! Hints, barriers and the registers of the system.

use super::refusals;
use crate::program::expect;

#[test]
fn a_register_of_the_system_is_written_and_read() {
    let text = r#"declare i64 @llvm.aarch64.get.fpcr()
        declare void @llvm.aarch64.set.fpcr(i64)
        declare void @llvm.aarch64.isb(i32)
        declare void @llvm.aarch64.hint(i32)
        declare void @llvm.aarch64.prefetch(ptr, i32, i32, i32, i32)
        define i64 @test(i64 %mode) {
          %usual = call i64 asm sideeffect "mrs\09$0, fpcr", "=r"()
          %new = shl i64 %mode, 22
          call void asm sideeffect "msr fpcr, ${0:x}; dmb ish; yield // wait\0A ISB", "r,~{memory}"(i64 %new)
          call void @llvm.aarch64.isb(i32 15)
          call void @llvm.aarch64.hint(i32 1)
          call void @llvm.aarch64.prefetch(ptr null, i32 0, i32 0, i32 0, i32 1)
          %read = call i64 @llvm.aarch64.get.fpcr()
          call void @llvm.aarch64.set.fpcr(i64 %usual)
          ret i64 %read }"#;
    expect(text, &[(1, 1 << 22), (3, 3 << 22)]);
}

#[test]
fn operands_keep_apart_unless_they_are_tied() {
    let text = r#"define i64 @test(i64 %x) {
          %both = call {i64, i64} asm "mov $1, $0; mov $0, $3", "=r,=&r,0,r"(i64 %x, i64 100)
          %first = extractvalue {i64, i64} %both, 0
          %second = extractvalue {i64, i64} %both, 1
          %r = sub i64 %first, %second
          ret i64 %r }"#;
    expect(text, &[(58, 42)]);
}

#[test]
fn the_thread_pointer_is_this_threads() {
    let own: i64;
    // SAFETY: this only reads a register.
    unsafe { std::arch::asm!("mrs {}, tpidr_el0", out(reg) own) };
    let text = "declare ptr @llvm.thread.pointer.p0()
        define i64 @test(i64 %x) {
          %pointer = call ptr @llvm.thread.pointer.p0()
          %r = ptrtoint ptr %pointer to i64
          ret i64 %r }";
    expect(text, &[(0, own)]);
}

#[test]
fn what_is_refused_is_named() {
    for (assembly, cause) in [
        (r#"".macro m; .endm", ""()"#, "an assembler macro (`.macro`)"),
        (r#"".globl mine", ""()"#, "the directive `.globl mine`"),
        (r#""svc #0", ""()"#, "the instruction `svc #0`"),
        (r#""hint #25", ""()"#, "the instruction `hint #25`"),
        (r#""msr tpidr_el0, $0", "r"(i64 %x)"#, "the instruction `msr tpidr_el0, $0`"),
        (r#""msr fpcr, $1", "r"(i64 %x)"#, "the instruction `msr fpcr, $1`"),
        (r#""yield", "w"(i64 %x)"#, "the constraint `w`"),
        (r#""yield", "{x8}"(i64 %x)"#, "the constraint `{x8}`"),
        (r#""yield", "r"(i128 0)"#, "an operand of more than 64 bits"),
        (r#"unwind "yield", ""()"#, "`unwind`"),
    ] {
        let found = refusals(&format!("call void asm {assembly}"));
        assert!(
            matches!(&*found, [only] if only.contains(&format!("inline assembly with {cause}"))),
            "{found:?}"
        );
    }
}

#[test]
fn no_text_makes_the_assembler_panic() {
    let words = "mov|mrs|msr|dmb|hint|brk|ish|fpcr|sp|xzr|#|1|0x|-|,|;|$|$0|${0:x}|${|}|é|9223372036854775807|/*|*/|//| | | ";
    let (words, mut random): (Vec<&str>, _) = (words.split('|').collect(), fastrand::Rng::with_seed(1));
    for _ in 0..1000 {
        let template: String = (0..random.usize(1..9)).map(|_| words[random.usize(..words.len())]).collect();
        let found = refusals(&format!(r#"call void asm "{template}", "r"(i64 %x)"#));
        assert!(found.iter().all(|error| error.contains("inline assembly with")), "{template}: {found:?}");
    }
}
