//! Collects a function's landing pads, and numbers the type descriptions that their clauses name.

use std::sync::Arc;

use jit_host_ir::{Body, Constant, Flags, Inst, Types};
use rustc_hash::FxHashMap;

use crate::constant::resolve;
use crate::host::{CallSite, Clause, Handlers, Pad};
use crate::{Linker, Result};

/// No front end writes a longer filter.
const MOST_FILTERED_TYPES: u64 = 1 << 16;

pub(crate) struct LandingPads<'a> {
    types: &'a Types,
    body: &'a Body,
    linker: &'a dyn Linker,
    handlers: Handlers,
    pads: FxHashMap<Inst, u32>,
    selectors: FxHashMap<u64, u32>,
}

impl<'a> LandingPads<'a> {
    pub fn new(types: &'a Types, body: &'a Body, linker: &'a dyn Linker) -> Self {
        let (pads, selectors) = Default::default();
        Self { types, body, linker, handlers: Handlers::default(), pads, selectors }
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
                    return self.selector(clause).map(Clause::Catch);
                }
                let allowed = (0..MOST_FILTERED_TYPES).map_while(|at| clause.member(types, at));
                allowed
                    .map(|description| self.selector(&description))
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
    pub fn selector(&mut self, description: &Constant) -> Result<u32> {
        let address = self.address_of(description)?;
        Ok(*self.selectors.entry(address).or_insert_with(|| {
            self.handlers.types.push(address);
            self.handlers.types.len() as u32
        }))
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
