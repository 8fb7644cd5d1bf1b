//! Dynamic `alloca`. Cranelift's frames have a fixed size, so each thread has a side stack, as large as its own.
//!
//! A frame is known by the address of its *record*, a word in it that starts as zero. A function releases
//! its blocks as it returns. Those that `longjmp` or an exception leaves behind go when a later frame finds
//! them to be no older than itself. That takes frames that can be ordered by address, so the blocks of a
//! frame on any other stack, such as a coroutine's, come from the heap.

use std::ops::Range;

use memmap2::{MmapMut, MmapOptions};

use super::per_thread::{self, Allocation};

/// The size of a side stack where the thread's own has no limit.
const MOST_BYTES: usize = 1 << 30;

pub(super) struct SideStack {
    /// The thread's own stack, once a block was asked for.
    frames: Range<usize>,
    memory: Option<MmapMut>,
    free: Range<usize>,
    /// Each block's frame, and where the free room started before it.
    blocks: Vec<(usize, usize)>,
    /// The blocks of other frames: the frame, how many such blocks came before, and the memory.
    foreign: Vec<(usize, usize, Allocation)>,
    foreign_made: usize,
}

impl SideStack {
    pub const EMPTY: Self = Self {
        frames: 0..0,
        memory: None,
        free: 0..0,
        blocks: Vec::new(),
        foreign: Vec::new(),
        foreign_made: 0,
    };

    #[inline]
    fn push(&mut self, frame: usize, is_first: bool, size: usize, align: usize) -> Option<usize> {
        if is_first {
            self.pop(frame, 0);
        }
        let start = (self.free.start + (align - 1)) & !(align - 1);
        let end = start.checked_add(size.max(1)).filter(|&end| end <= self.free.end)?;
        self.blocks.push((frame, std::mem::replace(&mut self.free.start, end)));
        Some(start)
    }

    #[inline]
    fn pop(&mut self, frame: usize, mark: usize) {
        while self.blocks.len() > mark
            && let Some((_, start)) = self.blocks.pop_if(|block| block.0 <= frame)
        {
            self.free.start = start;
        }
    }

    #[cold]
    fn push_foreign(&mut self, frame: usize, is_first: bool, size: usize, align: usize) -> Option<usize> {
        if self.memory.is_none() {
            let frames = crate::thread_stack();
            let memory = MmapOptions::new()
                .len(frames.len().clamp(1, MOST_BYTES))
                .no_reserve_swap()
                .map_anon()
                .ok()?;
            let start = self.memory.insert(memory).as_mut_ptr().expose_provenance();
            (self.free, self.frames) = (start..start + frames.len().min(MOST_BYTES), frames);
            per_thread::free_at_exit();
            if self.frames.contains(&frame) {
                return self.push(frame, is_first, size, align);
            }
        }
        if is_first {
            self.pop_foreign(frame, 0);
        }
        self.foreign_made += 1;
        Some(self.foreign.push_mut((frame, self.foreign_made - 1, Allocation::new(size, align)?)).2.address())
    }

    #[cold]
    fn pop_foreign(&mut self, frame: usize, mark: usize) {
        self.foreign.retain(|block| block.0 != frame || block.1 < mark);
    }
}

#[inline]
fn with<T>(work: impl FnOnce(&mut SideStack) -> T) -> T {
    // SAFETY: the functions of this module only allocate and free.
    unsafe { per_thread::with(|state| work(&mut state.side_stack)) }
}

/// The address of a new block, or 0 if there is no room.
pub(crate) extern "C" fn allocate(record: &mut usize, size: usize, align: usize) -> usize {
    let (is_first, frame) = (std::mem::replace(record, 1) == 0, std::ptr::from_mut(record).addr());
    let block = with(|stack| match stack.frames.contains(&frame) {
        true => stack.push(frame, is_first, size, align),
        false => stack.push_foreign(frame, is_first, size, align),
    });
    block.unwrap_or(0)
}

/// `llvm.stacksave`
pub(crate) extern "C" fn mark(record: &usize) -> usize {
    with(|stack| match stack.frames.contains(&std::ptr::from_ref(record).addr()) {
        _ if *record == 0 => 0,
        true => stack.blocks.len(),
        false => stack.foreign_made,
    })
}

/// Frees the blocks that a frame made since `mark`, which is 0 for all of them.
pub(crate) extern "C" fn release(frame: usize, mark: usize) {
    with(
        |stack| {
            if stack.frames.contains(&frame) {
                stack.pop(frame, mark)
            } else {
                stack.pop_foreign(frame, mark)
            }
        },
    );
}
