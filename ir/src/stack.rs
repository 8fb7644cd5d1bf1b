//! Room on the stack for what nests up to [the limit](crate::limits::NESTING), on however small a thread.

/// More than this many levels of any recursion take, in a build that is not optimized.
const LEVELS: u32 = 8;
const ROOM_FOR_LEVELS: usize = 64 << 10;
const ROOM_FOR_ALL: usize = 1 << 20;
const NEW_STACK: usize = 4 << 20;

/// Runs one level of a recursion. Shallow ones, which are nearly all, never look at the stack.
#[inline]
pub(crate) fn at_depth<T>(depth: u32, work: impl FnOnce() -> T) -> T {
    if depth % LEVELS == LEVELS - 1 { stacker::maybe_grow(ROOM_FOR_LEVELS, NEW_STACK, work) } else { work() }
}

/// Runs a job whose recursions do not count their depth.
pub(crate) fn with_room<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(ROOM_FOR_ALL, NEW_STACK, work)
}
