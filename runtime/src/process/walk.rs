//! Walks the frames of a stopped thread.
//!
//! From a thread's [anchor](super::anchor), frame pointers lead to the entry by which it came in. That has kept the anchor
//! before, and so on. So a walk gets past native frames.

use std::ops::Range;
use std::sync::Arc;

use jit_host_ir::{Name, Safepoint};
use rustc_hash::FxHashMap;

use super::anchor::Anchor;
use super::error::{Error, Result};
use super::threads::{self, Thread};
use super::world::{StoppedFrame, StoppedStack};
use super::{protocol, registry, stopping};
use crate::sys::arch::frames::{Cursor, SAVED_ANCHOR, SAVED_STATE, in_trampolines};
use crate::sys::arch::trampolines;

/// Why a thread cannot stay where it is. Each completes a sentence about it.
#[derive(Debug, thiserror::Error)]
pub(super) enum Obstacle {
    #[error("has not come to a poll")]
    Running,
    #[error("is in native code that holds references, and has not said that it is blocking")]
    Holding,
    #[error("is in a call from @{0} that passes or returns references, which are no roots")]
    Arguments(Name),
    #[error("is in a call from @{0} in which nothing may collect, such as that of a \"gc-leaf-function\"")]
    NoSafepoint(Name),
    #[error("is on a stack that is not registered, in a signal handler, or in the runtime's own work")]
    Lost,
}

/// What a return address in JIT code says about its frame.
#[derive(Clone)]
struct Site {
    function: Name,
    is_outlined: bool,
    /// How far the record is from the frame pointer, if the function has references.
    record: Option<i32>,
    safepoint: Option<Arc<Safepoint>>,
    has_place: bool,
}

impl Site {
    fn at(pc: usize) -> Option<Self> {
        let code = registry::code_at(pc - 1)?;
        let place = code.place_at(pc - 1, false);
        let safepoint = place.and_then(|place| place.origin.safepoint()).cloned();
        let (is_outlined, record, has_place) = (code.is_outlined(pc - 1), code.roots(), place.is_some());
        Some(Self { function: code.name, is_outlined, record, safepoint, has_place })
    }
}

pub(super) struct Walker {
    code: Range<usize>,
    sites: FxHashMap<usize, Option<Site>>,
}

impl Walker {
    pub(super) fn new(code: Range<usize>) -> Self {
        Self { code, sites: FxHashMap::default() }
    }

    pub(super) fn own_stack(&mut self) -> Result<StoppedStack> {
        let own = threads::current();
        let state = own.participant.state.load(std::sync::atomic::Ordering::Relaxed);
        let is_on_it = own.participant.stack.above(state).is_some();
        let anchor = if is_on_it { stopping::anchor_of(&own).blocking() } else { Anchor::UNKNOWN };
        // SAFETY: it is this thread's.
        unsafe { self.stack(&own, anchor) }
            .map_err(|obstacle| Error::Unstoppable(format!("this thread {obstacle}")))
    }

    /// # Safety
    ///
    /// As for [`walk`].
    pub(super) unsafe fn stack(
        &mut self,
        thread: &Arc<Thread>,
        anchor: Anchor,
    ) -> Result<StoppedStack, Obstacle> {
        let (mut frames, mut return_addresses) = (Vec::new(), Vec::new());
        let site_at = |pc| {
            if !self.code.contains(&pc) {
                return None;
            }
            let site = self.sites.entry(pc).or_insert_with(|| Site::at(pc)).clone()?;
            return_addresses.push(pc);
            Some(site)
        };
        // SAFETY: the caller vouches for the thread.
        let host_roots = unsafe {
            walk(thread, anchor, site_at, |frame| frames.push(frame))?;
            thread.stoppable.host_roots(self.code.start).map(|place| place.as_ptr() as usize).collect()
        };
        Ok(StoppedStack { record: Arc::clone(thread), frames, return_addresses, host_roots })
    }
}

/// Could any host collect while this thread, which is the current one, is at this place?
pub(super) fn could_stop(thread: &Thread, place: Anchor) -> bool {
    // SAFETY: it is this thread's.
    unsafe { walk(thread, place, Site::at, drop) }.is_ok()
}

/// Visits a stack's frames from an anchor on, but for those of JIT code that `site_at` does not know.
///
/// # Safety
///
/// Unless the anchor is holding, the frames that it leads to must stay meanwhile.
unsafe fn walk(
    thread: &Thread,
    mut at: Anchor,
    mut site_at: impl FnMut(usize) -> Option<Site>,
    mut visit: impl FnMut(StoppedFrame),
) -> Result<(), Obstacle> {
    // Whoever calls JIT code expects a collection. So only the innermost callee's word counts.
    let mut innermost = Some(at);
    // An outlined loop has a frame of its own, and uses its function's record.
    let mut part: Option<Site> = None;
    let mut rest = thread.participant.stack.get();
    loop {
        match at.frame() {
            _ if innermost.is_some_and(Anchor::is_holding) => return Err(Obstacle::Holding),
            0 => return Ok(()),
            frame if rest.contains(&frame) => rest.start = frame + 1,
            _ => return Err(Obstacle::Lost),
        }
        // SAFETY: the frame is on the stack, and the caller vouches for it.
        if let Some(outer) = unsafe { at.before_entry() } {
            at = outer;
            innermost = innermost.and(Some(at));
            continue;
        }
        match site_at(at.pc) {
            Some(site) if site.is_outlined => part = part.or(Some(site).filter(|site| site.has_place)),
            Some(own) => {
                let Site { function, safepoint, .. } = part.take().unwrap_or_else(|| own.clone());
                let has_arguments = innermost.take().is_some_and(|callee| !callee.has_let_go());
                let roots = match (own.record, safepoint) {
                    (None, _) => None,
                    (Some(_), None) => return Err(Obstacle::NoSafepoint(function)),
                    (_, Some(call)) if call.passes_references && has_arguments => {
                        return Err(Obstacle::Arguments(function));
                    }
                    (Some(record), Some(call)) => {
                        Some((at.frame().wrapping_add_signed(record as isize), call))
                    }
                };
                // SAFETY: the caller vouches for the frame.
                visit(unsafe { StoppedFrame::new(function, roots) });
            }
            None if in_trampolines(at.pc) => {}
            None if registry::is_jit_code(at.pc) => innermost = None,
            None => return Err(Obstacle::Lost),
        }
        // SAFETY: the frame is one of JIT code or of a trampoline.
        at = unsafe { at.caller() };
    }
}

impl Anchor {
    pub(super) fn at(call: Cursor) -> Self {
        Self::new(call.frame_pointer(), call.pc)
    }

    /// That of a thread which is in an entry with this frame.
    pub(super) fn at_entry(frame: usize) -> Self {
        Self::new(frame, trampolines::return_to_host())
    }

    /// If this is an entry's frame: where the thread's frames started before.
    ///
    /// # Safety
    ///
    /// The frame must be live.
    pub(super) unsafe fn before_entry(self) -> Option<Self> {
        if ![trampolines::return_to_host(), trampolines::return_to_native()].contains(&self.pc) {
            return None;
        }
        // SAFETY: both kinds of entry keep the former state there, and the anchor unless they have saved no state.
        Some(unsafe {
            match *((self.frame() - SAVED_STATE) as *const usize) {
                0 => Self::NONE,
                protocol::RUNNING => Self::UNKNOWN,
                _ => *((self.frame() - SAVED_ANCHOR) as *const Self),
            }
        })
    }

    /// # Safety
    ///
    /// The frame must be live, and one of JIT code or of a trampoline.
    pub(super) unsafe fn caller(self) -> Self {
        // SAFETY: those keep frame pointers.
        Self::at(unsafe { Cursor::caller_of(self.frame()) })
    }
}
