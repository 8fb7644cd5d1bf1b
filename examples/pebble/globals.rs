//! A global that has only ever been set by one `let` is a constant, until code that assigns it is compiled.

use std::collections::HashMap;
use std::sync::atomic::{AtomicI64, Ordering::Acquire};

use jit_host::{Assumption, Result};

use crate::session::host;
use crate::{heap, value};

#[derive(Default)]
pub struct Globals(HashMap<String, Global>);

pub struct Global {
    place: &'static AtomicI64,
    /// What code calls that.
    pub symbol: String,
    is_assigned: bool,
    /// Its value, for as long as that is assumed to stay.
    pub constant: Option<(i64, Assumption)>,
}

impl Globals {
    pub fn get(&mut self, name: &str) -> &mut Global {
        self.0.entry(name.into()).or_insert_with(|| {
            let (place, symbol) = (heap::variable(), format!("${name}"));
            host().define_symbol(&symbol, place);
            Global { place, symbol, is_assigned: false, constant: None }
        })
    }

    /// Does any code assign it?
    pub fn is_assigned(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|global| global.is_assigned)
    }
}

impl Global {
    /// Must come before the assignment can run.
    pub fn note_assignment(&mut self) -> Result<()> {
        self.is_assigned = true;
        self.constant.take().map_or(Ok(()), |(_, stays)| stays.invalidate())
    }

    /// Makes a constant of it once its only assignment has run, unless it is an object, which may move.
    pub fn settle(&mut self) -> Result<()> {
        let value = self.place.load(Acquire);
        if value::object(value).is_none() {
            self.constant = Some((value, host().assumption()?));
        }
        Ok(())
    }
}
