//! Hands out the ids of the main module's symbols. Work claims its own while it plans, so that no two plans collide.

use jit_host_ir::SymbolId;

use crate::process::locks::Lock;

#[derive(Default)]
pub(crate) struct Ids(Lock<Supply>);

#[derive(Default)]
struct Supply {
    free: Vec<SymbolId>,
    /// None from here on has been claimed.
    next: u32,
}

impl Ids {
    pub(crate) fn claim(&self) -> SymbolId {
        self.0.with(|supply| {
            supply.free.pop().unwrap_or_else(|| {
                supply.next += 1;
                SymbolId::from_u32(supply.next - 1)
            })
        })
    }

    /// Claims the first so many, if none has ever been claimed.
    pub(crate) fn claim_first(&self, count: u32) -> bool {
        self.0.with(|supply| {
            let is_untouched = supply.next == 0;
            if is_untouched {
                supply.next = count;
            }
            is_untouched
        })
    }

    pub(crate) fn release(&self, ids: impl DoubleEndedIterator<Item = SymbolId>) {
        self.0.with(|supply| supply.free.extend(ids.rev()));
    }
}
