//! The few instructions that stand in front of each function, and never change.
//!
//! ```text
//! stable:  mov r11, fs:[thread]      ; these three only in a host that has safepoints
//!          cmp [r11], RUNNING
//!          jne native
//! jump:    jmp [slot]
//! native:  lea r11, [slot]; jmp [enter_from_native]
//! detour:  lea r11, [slot]; jmp [detour]
//! ```
//!
//! A table of stubs starts with the addresses of those two routines.

use std::mem::offset_of;

use super::trampolines;
use crate::threads::{Thread, protocol};

/// The bytes of one stub, and of the header before the first.
pub(crate) const SIZE: usize = 64;

/// C++ takes an odd address of a member function for a virtual one.
const STABLE: usize = 0;
/// Where JIT code may call to reach the current code.
pub(crate) const JUMP: usize = 16;
const NATIVE: usize = JUMP + 6;
/// What the slot holds while the function has no settled code.
pub(crate) const DETOUR: usize = NATIVE + 13;

/// Where a function's address as a pointer is within its stub.
pub(crate) fn stable(has_safepoints: bool) -> usize {
    if has_safepoints { STABLE } else { JUMP }
}

/// Writes a table that will run at `address`, with a stub for each of these slots.
pub(crate) fn write_table(address: usize, bytes: &mut [u8], slots: impl Iterator<Item = usize>) {
    const { assert!(offset_of!(Thread, participant.state) == 0) };
    let routines = [trampolines::enter_from_native(), trampolines::detour_routine()];
    let thread = i32::try_from(trampolines::thread_record_offset()).expect("static TLS is small");
    let mut table = Writer { address, bytes, at: 0 };
    routines.iter().for_each(|routine| table.put(&routine.to_le_bytes()));
    for (index, slot) in slots.enumerate() {
        table.at = (index + 1) * SIZE + STABLE;
        // The segment prefix stands twice, which fills the room before the jump.
        table.put(&[0x64, 0x64, 0x4c, 0x8b, 0x1c, 0x25]);
        table.put(&thread.to_le_bytes());
        table.put(&[0x49, 0x83, 0x3b, protocol::RUNNING as u8]);
        table.put(&[0x75, (NATIVE - JUMP) as u8]);
        table.put_relative(&[0xff, 0x25], slot);
        for routine in 0..routines.len() {
            table.put_relative(&[0x4c, 0x8d, 0x1d], slot);
            table.put_relative(&[0xff, 0x25], address + 8 * routine);
        }
    }
}

/// Code that calls a native function with the thread parked, for a slot to hold. Callers take whatever is
/// behind a slot for JIT code, and so do not park.
pub(crate) fn bridge(native: usize, stack_bytes: u32) -> Vec<u8> {
    // mov r10d, stack_bytes; mov r11, native; jmp [rip]
    let (count, target, jump) = ([0x41, 0xba], [0x49, 0xbb], [0xff, 0x25, 0, 0, 0, 0]);
    let routine = trampolines::leave_for_native().to_le_bytes();
    [&count[..], &stack_bytes.to_le_bytes(), &target, &native.to_le_bytes(), &jump, &routine].concat()
}

struct Writer<'a> {
    address: usize,
    bytes: &'a mut [u8],
    at: usize,
}

impl Writer<'_> {
    #[inline]
    fn put(&mut self, bytes: &[u8]) {
        self.bytes[self.at..][..bytes.len()].copy_from_slice(bytes);
        self.at += bytes.len();
    }

    /// An instruction that ends in the distance to `target`, which is in the same heap.
    #[inline]
    fn put_relative(&mut self, opcode: &[u8], target: usize) {
        self.put(opcode);
        self.put(&(target.wrapping_sub(self.address + self.at + 4) as i32).to_le_bytes());
    }
}
