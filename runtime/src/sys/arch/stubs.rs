//! The few instructions that stand in front of each function, and never change.
//!
//! A stub has three ways in. Its start is the function's stable address, which passes a thread that is not yet running
//! JIT code to `enter_from_native`. [`JUMP`] goes to what the slot holds, and [`DETOUR`] to the routine of that name.

pub(crate) use crate::sys::processor::stubs::{DETOUR, INSTRUCTION_ALIGN, JUMP, bridge, write_table};

/// The bytes of one stub, and of the header before the first.
pub(crate) const SIZE: usize = 64;
/// What the heap aligns code to, and so every stub.
pub(crate) const ALIGN: usize = 32;

/// What the first word of a thread's record holds while the thread is in JIT code.
pub(crate) const RUNNING: usize = 1;

/// Where in a slot the byte is that says whether the embedder has the address of a sealed function.
pub(crate) const IS_LENT: usize = 52;

/// Fills in a table of stubs, which will run at `address`.
pub(crate) struct Writer<'a> {
    pub(crate) address: usize,
    pub(crate) bytes: &'a mut [u8],
    pub(crate) at: usize,
}

impl Writer<'_> {
    #[inline]
    pub(crate) fn put(&mut self, bytes: &[u8]) {
        self.bytes[self.at..][..bytes.len()].copy_from_slice(bytes);
        self.at += bytes.len();
    }
}
