//! Dynamic `alloca`. Cranelift's frames have a fixed size, so each thread has a side stack of heap blocks.
//!
//! A block records the frame that made it. A function releases its blocks as it returns. Those that
//! `longjmp` or an exception leaves behind go when a later frame finds them to be deeper than itself.

use std::ops::Range;

use super::per_thread::{self, Allocation};
use crate::host;

pub(super) struct SideStack {
    blocks: Vec<Block>,
    /// How many blocks were ever made.
    made: usize,
    /// Only frames on the thread's own stack can be ordered by address, and not those of coroutines.
    own_stack: Option<Range<usize>>,
}

struct Block {
    frame: usize,
    serial: usize,
    _memory: Allocation,
}

impl SideStack {
    pub const EMPTY: Self = Self { blocks: Vec::new(), made: 0, own_stack: None };
}

fn with<T>(work: impl FnOnce(&mut SideStack) -> T) -> T {
    // SAFETY: the functions of this module only allocate and free.
    unsafe { per_thread::with(|state| work(&mut state.side_stack)) }
}

/// The address of a new block, or 0 if there is no memory.
pub(crate) extern "C" fn allocate(frame: usize, size: usize, align: usize) -> usize {
    let Some(memory) = Allocation::new(size, align) else { return 0 };
    let address = memory.address();
    with(|stack| {
        stack.own_stack.get_or_insert_with(|| {
            per_thread::free_at_exit();
            host::thread_stack()
        });
        stack.blocks.push(Block { frame, serial: stack.made, _memory: memory });
        stack.made += 1;
    });
    address
}

/// `llvm.stacksave`
pub(crate) extern "C" fn mark() -> usize {
    with(|stack| stack.made)
}

/// Frees the blocks that a frame made since `mark`, and those of frames that are gone. With a mark of
/// 0, a function calls this on entry and on exit.
pub(crate) extern "C" fn release(frame: usize, mark: usize) {
    with(|SideStack { blocks, own_stack, .. }| {
        let own_stack = own_stack.clone().unwrap_or_default();
        let is_ordered = |other: usize| own_stack.contains(&frame) && own_stack.contains(&other);
        let is_kept = |block: &Block| {
            block.frame == frame && block.serial < mark || block.frame > frame && is_ordered(block.frame)
        };
        // Nothing below a block that is known to be in use can be ours to free.
        let first = blocks.iter().rposition(is_kept).map_or(0, |kept| kept + 1);
        blocks.extract_if(first.., |block| block.frame == frame || is_ordered(block.frame)).for_each(drop);
    });
}
