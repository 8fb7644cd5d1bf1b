//! Word of the code that has been freed. Freeing happens under locks, so the word waits here until someone holds none.

use std::sync::Arc;

use jit_host_ir::Name;

use super::{Engine, Entry};
use crate::process::locks::Lock;

/// A function that has lost some code, or that has gone.
pub(crate) struct Freed {
    pub(crate) function: Name,
    /// If it has gone, this keeps its address from being used again.
    pub(crate) entry: Option<Entry>,
}

pub(super) type Mailbox = Arc<Lock<Vec<Freed>>>;

/// Posts its word when it is dropped, with the retired thing that holds it.
pub(crate) struct Notice(Option<Freed>, Mailbox);

impl Drop for Notice {
    fn drop(&mut self) {
        self.1.with(|posted| posted.extend(self.0.take()));
    }
}

impl Engine {
    /// There is none unless somebody listens.
    pub(crate) fn notice(&self, function: &Name, entry: Option<&Entry>) -> Option<Notice> {
        let mailbox = Arc::clone(self.mailbox.as_ref()?);
        Some(Notice(Some(Freed { function: function.clone(), entry: entry.cloned() }), mailbox))
    }

    /// What has been freed since the last call.
    pub(crate) fn take_freed(&self) -> Vec<Freed> {
        self.mailbox.as_ref().map(|mailbox| mailbox.with(std::mem::take)).unwrap_or_default()
    }

    pub(crate) fn keep_notices(&mut self) {
        self.mailbox = Some(Mailbox::default());
    }
}
