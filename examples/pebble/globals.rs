//! A global that has only ever been set by one `let` is a constant, until code that assigns it is compiled.

use std::collections::HashMap;
use std::sync::atomic::{AtomicI64, Ordering::Acquire};

use jit_host::{Assumption, Host, Result};

/// Each global that any code assigns, with its value for as long as that is assumed to stay.
#[derive(Default)]
pub struct Globals(HashMap<String, Option<(i64, Assumption)>>);

pub fn symbol(name: &str) -> String {
    format!("${name}")
}

impl Globals {
    pub fn is_assigned(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn constant(&self, name: &str) -> Option<&(i64, Assumption)> {
        self.0.get(name)?.as_ref()
    }

    /// Must come before the assignment can run.
    pub fn note_assignment(&mut self, name: &str) -> Result<()> {
        self.0.insert(name.into(), None).flatten().map_or(Ok(()), |(_, stays)| stays.invalidate())
    }

    /// Makes a constant of a global whose only assignment has run, and will not run again.
    pub fn settle(&mut self, host: &Host, name: &str) -> Result<()> {
        // SAFETY: a global is an aligned word, which code only accesses atomically.
        let value = unsafe { AtomicI64::from_ptr(host.address(symbol(name))?.cast()) }.load(Acquire);
        self.0.insert(name.into(), Some((value, host.assumption()?)));
        Ok(())
    }
}
