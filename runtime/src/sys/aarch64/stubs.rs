//! The few instructions that stand in front of each function, and never change.
//!
//! ```text
//! stable:  x17 = slot
//!          x16 = the state in this thread's record
//!          cmp x16, RUNNING; b.eq load; b enter_from_native
//! jump:    x17 = slot
//! load:    ldar x16, [x17]; br x16
//! detour:  x17 = slot; b detour
//! ```
//!
//! Any call may change `x16` and `x17`. In a host without safepoints, `stable` goes to `enter_from_native` only if the
//! embedder has been given the function's address. A table of stubs starts with a jump to each of the two routines.

use super::routines::thread_record_offset;
use crate::sys::arch::stubs::{IS_LENT, RUNNING, SIZE, Writer};
use crate::sys::arch::trampolines;

/// Where an instruction can start.
pub(crate) const INSTRUCTION_ALIGN: usize = 4;

/// Where JIT code may call to reach the current code.
pub(crate) const JUMP: usize = 36;
const LOAD: usize = JUMP + 8;
/// What the slot holds while the function has no settled code.
pub(crate) const DETOUR: usize = LOAD + 8;

const BR_X16: u32 = 0xd61f_0200;
/// `ldr x16, [pc, #8]; br x16`, to be followed by an address.
const FAR_JUMP: [u32; 2] = [0x5800_0050, BR_X16];
const FAR_JUMP_BYTES: usize = 16;

/// Writes a table that will run at `address`, with a stub for each of these slots. `prefix` goes before the first.
pub(crate) fn write_table(
    address: usize,
    bytes: &mut [u8],
    prefix: &[u8],
    has_safepoints: bool,
    slots: impl Iterator<Item = usize>,
) {
    let thread = u32::try_from(thread_record_offset())
        .ok()
        .filter(|&offset| offset < 1 << 24)
        .expect("static TLS is small");
    let mut table = Writer { address, bytes, at: 0 };
    for routine in [trampolines::enter_from_native(), trampolines::detour_routine()] {
        table.code(FAR_JUMP);
        table.put(&routine.to_le_bytes());
    }
    table.at = SIZE;
    table.put(prefix);
    for (slot, start) in slots.zip((SIZE + prefix.len()..).step_by(SIZE)) {
        table.at = start;
        table.load_slot(slot);
        if has_safepoints {
            // mrs x16, tpidr_el0; add x16, x16, #high, lsl 12; ldr x16, [x16, #low]; ldr x16, [x16]; cmp x16, #RUNNING
            let (high, low) = (thread >> 12, thread & 0xfff);
            table.code([0xd53b_d050, 0x9140_0210 | high << 10, 0xf940_0210 | (low / 8) << 10, 0xf940_0210]);
            table.code([0xf100_021f | (RUNNING as u32) << 10]);
        } else {
            // ldrb w16, [x17, #IS_LENT]; cmp x16, #0
            table.code([0x3940_0230 | (IS_LENT as u32) << 10, 0xf100_021f]);
        }
        table.code([0x5400_0000 | table.distance_to(start + LOAD) << 5]);
        table.branch(0);

        table.at = start + JUMP;
        table.load_slot(slot);
        // `ldar x16, [x17]`. It acquires, so that whoever runs one member of a group then finds the others as new.
        table.code([0xc8df_fe30, BR_X16]);
        table.load_slot(slot);
        table.branch(FAR_JUMP_BYTES);
    }
}

/// Code that calls a native function with the thread parked, for a slot to hold. Callers take whatever is
/// behind a slot for JIT code, and so do not park.
pub(crate) fn bridge(native: usize, stack_bytes: u32) -> Vec<u8> {
    // adr x17, words; ldr x16, [x17]; br x16
    let code = [0x1000_0091, 0xf940_0230, BR_X16, 0].map(u32::to_le_bytes);
    let words = [trampolines::leave_for_native(), native, stack_bytes as usize].map(usize::to_le_bytes);
    [code.as_flattened(), words.as_flattened()].concat()
}

impl Writer<'_> {
    #[inline]
    fn code<const COUNT: usize>(&mut self, instructions: [u32; COUNT]) {
        self.put(instructions.map(u32::to_le_bytes).as_flattened());
    }

    /// In instructions, as the field of `b` holds it. A table is no larger than the heap's code, which that spans.
    fn distance_to(&self, offset: usize) -> u32 {
        (offset.wrapping_sub(self.at) / 4) as u32 & ((1 << 26) - 1)
    }

    fn branch(&mut self, offset: usize) {
        self.code([0x1400_0000 | self.distance_to(offset)]);
    }

    /// `adrp x17, slot; add x17, x17, :lo12:slot`. The slot is in the same heap.
    #[inline]
    fn load_slot(&mut self, slot: usize) {
        let pages = (slot >> 12).wrapping_sub((self.address + self.at) >> 12) as u32;
        self.code([
            0x9000_0011 | (pages & 3) << 29 | (pages >> 2 & 0x7_ffff) << 5,
            0x9100_0231 | (slot as u32 & 0xfff) << 10,
        ]);
    }
}
