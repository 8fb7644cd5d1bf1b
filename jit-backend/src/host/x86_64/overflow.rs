//! Mends Cranelift's checks of integer arithmetic, and its epilogues.
//!
//! It has no branch on the overflow flag, and writes `seto`, `test` and `jne`. Where lowering has marked the arithmetic and a
//! branch that alone reads its flag, and nothing has come between them, the first two become padding.

use cranelift_codegen::CompiledCode;

use super::emit::NOPS;
use crate::{Compiled, Trap, lower};

/// Improves Cranelift's code in place.
pub(crate) fn mend(Compiled { bytes, .. }: &mut Compiled, code: &CompiledCode) {
    for [first, second] in code.buffer.get_srclocs_sorted().array_windows() {
        let marks = [first, second].map(|span| span.loc.bits() & !lower::LOCATION);
        if marks == [lower::SETS_OVERFLOW, lower::TESTS_OVERFLOW] && first.end == second.start {
            branch_on_flag(bytes, second.start as usize);
        }
    }
    for span in code
        .buffer
        .get_srclocs_sorted()
        .iter()
        .filter(|it| it.loc.bits() & !lower::LOCATION == lower::RETURNS)
    {
        keep_stack_pointer(&mut bytes[span.start as usize..span.end as usize]);
    }
    let sites = code.buffer.traps().iter();
    for trap in sites.filter(|trap| lower::trap_of(trap.code) == Some(Trap::Division)) {
        fault_as_division(bytes, trap.offset as usize);
    }
}

/// Drops the `mov rsp, rbp` that follows `add rsp` in an epilogue, where it has no effect. With it, a recursion that loads
/// references from its frame after each call takes up to half as long again on AMD's processors.
fn keep_stack_pointer(epilogue: &mut [u8]) {
    if let [.., 0x48, 0x83, 0xc4, _, 0x48, 0x89, 0xec, 0x5d, 0xc3]
    | [.., 0x48, 0x81, 0xc4, _, _, _, 0, 0x48, 0x89, 0xec, 0x5d, 0xc3] = epilogue
    {
        let at = epilogue.len() - 5;
        epilogue[at..at + 3].copy_from_slice(NOPS[2]);
    }
}

/// Rewrites a check whose `test` starts at this offset, if it has the usual form.
fn branch_on_flag(code: &mut [u8], test: usize) -> Option<()> {
    // Both name one register, so both have a prefix for it or neither.
    let prefix = usize::from(matches!(code.get(test)?, 0x40 | 0x45));
    let (start, jump) = (test.checked_sub(3 + prefix)?, test + 2 + prefix);
    let &[0x0f, set @ (0x90 | 0x92), target] = &code[start + prefix..test] else { return None };
    let &[0x84, tested, 0x0f, zero @ (0x84 | 0x85)] = code.get(test + prefix..jump + 2)? else { return None };
    let has_same_prefix = match prefix {
        0 => *code.get(start.checked_sub(1)?)? != 0x41,
        _ => code[start] == code[test] & 0x41,
    };
    (has_same_prefix && tested == target | (target & 7) << 3).then_some(())?;
    code[start..jump].copy_from_slice(NOPS[jump - start - 1]);
    code[jump + 1] = 0x80 | set & 0x0f | u8::from(zero == 0x84);
    Some(())
}

/// Cranelift tests a signed divisor itself, and goes to `ud2`. A program's own handler expects `SIGFPE`, which
/// `div ah` raises whatever the registers hold: the divisor is 0, or else the quotient exceeds a byte.
fn fault_as_division(code: &mut [u8], at: usize) {
    if let [first @ 0x0f, second @ 0x0b, ..] = &mut code[at..] {
        (*first, *second) = (0xf6, 0xf4);
    }
}
