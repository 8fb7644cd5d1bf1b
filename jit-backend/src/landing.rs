//! Collects a function's landing pads, and numbers the type descriptions that their clauses name.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use jit_host_ir::{Body, Constant, Flags, Inst, Types};
use rustc_hash::FxHashMap;

use crate::constant::resolve;
use crate::host::{CallSite, Caught, Clause, Handlers, Pad, lock};
use crate::{Linker, Result};

/// No front end writes a longer filter.
const MOST_FILTERED_TYPES: u64 = 1 << 16;

/// The selector of each type description, by its address. One call may land in one tier's code and choose its
/// handler in another's, so they are numbered for the whole process.
static SELECTORS: Mutex<BTreeMap<u64, u32>> = Mutex::new(BTreeMap::new());

pub(crate) fn selector_of(description: u64) -> u32 {
    let mut selectors = lock(&SELECTORS);
    let next = selectors.len() as u32 + 1;
    *selectors.entry(description).or_insert(next)
}

pub(crate) struct LandingPads<'a> {
    types: &'a Types,
    body: &'a Body,
    linker: &'a dyn Linker,
    handlers: Handlers,
    pads: FxHashMap<Inst, u32>,
}

impl<'a> LandingPads<'a> {
    pub fn new(types: &'a Types, body: &'a Body, linker: &'a dyn Linker) -> Self {
        Self { types, body, linker, handlers: Handlers::default(), pads: FxHashMap::default() }
    }

    /// The number by which call sites name a `landingpad`.
    pub fn pad(&mut self, inst: Inst) -> Result<u32> {
        if let Some(&known) = self.pads.get(&inst) {
            return Ok(known);
        }
        let (body, types) = (self.body, self.types);
        if let Some(routine) = body.personality().and_then(|routine| body.as_constant(routine)) {
            self.handlers.personality = self.address_of(routine)? as usize;
        }
        let clauses =
            body.operands(inst).iter().filter_map(|&clause| body.as_constant(clause)).map(|clause| {
                if clause.ty.is_pointer() {
                    return self.caught(clause).map(Clause::Catch);
                }
                let allowed = (0..MOST_FILTERED_TYPES).map_while(|at| clause.member(types, at));
                allowed
                    .map(|description| self.caught(&description))
                    .collect::<Result<_>>()
                    .map(Clause::Filter)
            });
        let pad = Pad {
            clauses: clauses.collect::<Result<_>>()?,
            is_cleanup: body[inst].flags.contains(Flags::CLEANUP),
        };
        self.handlers.pads.push(pad);
        Ok(*self.pads.entry(inst).or_insert(self.handlers.pads.len() as u32 - 1))
    }

    /// The number by which the personality tells landing pads that it matched this type description.
    pub fn selector(&self, description: &Constant) -> Result<u32> {
        Ok(self.caught(description)?.selector)
    }

    fn caught(&self, description: &Constant) -> Result<Caught> {
        let description = self.address_of(description)?;
        Ok(Caught { description, selector: selector_of(description) })
    }

    fn address_of(&self, pointer: &Constant) -> Result<u64> {
        Ok(resolve(self.types, pointer, self.linker)?.as_u64().unwrap_or(0))
    }

    /// What the unwinder needs, if there is any pad, still without the call sites.
    pub fn finish(self) -> Option<Handlers> {
        (!self.pads.is_empty()).then_some(self.handlers)
    }
}

impl Handlers {
    pub(crate) fn with_sites(self, sites: Vec<CallSite>) -> Arc<Self> {
        Arc::new(Self { sites, ..self })
    }
}
