//! The few instructions that stand in front of each function, and never change.
//!
//! ```text
//! stable:  mov [rsp - 24], r11
//!          mov r11, fs:[thread]
//!          cmp [r11], RUNNING
//!          mov r11, [rsp - 24]
//!          jne native
//! jump:    jmp [slot]
//! native:  lea r11, [slot]; jmp [enter_from_native]
//! detour:  mov [rsp - 24], r11; lea r11, [slot]; jmp [detour]
//! ```
//!
//! Some conventions have a use for every register, so the routines find the caller's `r11` in the red zone. In a
//! host without safepoints, `stable` takes the way to `native` only if the embedder has been given the function's
//! address. A table of stubs starts with the addresses of the two routines.

use crate::sys::arch::stubs::{IS_LENT, RUNNING, SIZE, Writer};
use crate::sys::arch::trampolines;

/// Where an instruction can start.
pub(crate) const INSTRUCTION_ALIGN: usize = 1;

/// Where JIT code may call to reach the current code.
pub(crate) const JUMP: usize = 25;
const NATIVE: usize = JUMP + 6;
/// What the slot holds while the function has no settled code.
pub(crate) const DETOUR: usize = NATIVE + 13;

/// `mov [rsp - 24], r11`
const SAVE_R11: [u8; 5] = [0x4c, 0x89, 0x5c, 0x24, 0xe8];

/// Writes a table that will run at `address`, with a stub for each of these slots. `prefix` goes before the first.
pub(crate) fn write_table(
    address: usize,
    bytes: &mut [u8],
    prefix: &[u8],
    has_safepoints: bool,
    slots: impl Iterator<Item = usize>,
) {
    let routines = [trampolines::enter_from_native(), trampolines::detour_routine()];
    let thread = i32::try_from(super::routines::thread_record_offset()).expect("static TLS is small");
    let mut table = Writer { address, bytes, at: 0 };
    for routine in routines {
        table.put(&routine.to_le_bytes());
    }
    table.at = SIZE;
    table.put(prefix);
    for (slot, start) in slots.zip((table.at..).step_by(SIZE)) {
        table.at = start;
        if has_safepoints {
            table.put(&SAVE_R11);
            table.put(&[0x64, 0x4c, 0x8b, 0x1c, 0x25]);
            table.put(&thread.to_le_bytes());
            table.put(&[0x49, 0x83, 0x3b, RUNNING as u8]);
            table.put(&[0x4c, 0x8b, 0x5c, 0x24, 0xe8]);
            table.put(&[0x75, (NATIVE - JUMP) as u8]);
        } else {
            // cmp byte [is_lent], 0; jne +6; jmp [slot]; ...; jmp native. A distance counts from after the 0.
            table.put_relative(&[0x80, 0x3d], slot + IS_LENT - 1);
            table.put(&[0, 0x75, 6]);
            table.put_relative(&[0xff, 0x25], slot);
            table.put(&SAVE_R11);
            table.put(&[0xeb, (start + NATIVE - table.at - 2) as u8]);
        }
        table.at = start + JUMP;
        table.put_relative(&[0xff, 0x25], slot);
        table.put_relative(&[0x4c, 0x8d, 0x1d], slot);
        table.put_relative(&[0xff, 0x25], address);
        table.put(&SAVE_R11);
        table.put_relative(&[0x4c, 0x8d, 0x1d], slot);
        table.put_relative(&[0xff, 0x25], address + 8);
    }
}

/// Code that calls a native function with the thread parked, for a slot to hold. Callers take whatever is
/// behind a slot for JIT code, and so do not park.
pub(crate) fn bridge(native: usize, stack_bytes: u32) -> Vec<u8> {
    // mov [rsp - 32], r10; mov r10d, stack_bytes; mov r11, native; jmp [rip]
    let (count, target, jump) =
        ([0x4c, 0x89, 0x54, 0x24, 0xe0, 0x41, 0xba], [0x49, 0xbb], [0xff, 0x25, 0, 0, 0, 0]);
    let routine = trampolines::leave_for_native().to_le_bytes();
    [&SAVE_R11[..], &count, &stack_bytes.to_le_bytes(), &target, &native.to_le_bytes(), &jump, &routine]
        .concat()
}

impl Writer<'_> {
    /// An instruction that ends in the distance to `target`, which is in the same heap.
    #[inline]
    fn put_relative(&mut self, opcode: &[u8], target: usize) {
        self.put(opcode);
        self.put(&(target.wrapping_sub(self.address + self.at + 4) as i32).to_le_bytes());
    }
}
