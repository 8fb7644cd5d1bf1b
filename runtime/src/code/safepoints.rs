//! Gives a body its polls and marks, and has its references kept where a collector finds them.

use jit_host_ir::{Body, Symbol};
use jit_host_optimizers::collectors::{Rooting, Start, anchor_derived_pointers, concerns_collectors};
use jit_host_optimizers::tiering::{SafepointHooks, insert_safepoints};

use super::{Engine, Imports, Settings};
use crate::process::error::{Error, Result};
use crate::process::requests;
use crate::sys::arch::trampolines;

/// The safepoints of one body. Its counters go between `begin` and `finish`.
pub(super) struct Safepoints<'a> {
    symbol: &'a Symbol,
    imports: &'a Imports,
    hooks: SafepointHooks,
    /// Whether a collector has to be told where its references are.
    is_rooted: bool,
    rooting: Option<Rooting>,
}

fn is_rooted(settings: &Settings, symbol: &Symbol, imports: &Imports, body: &Body) -> bool {
    settings.has_safepoints() && concerns_collectors(imports.types(), symbol, body)
}

/// [Anchors](Safepoints::anchor) a body that is prepared again.
pub(super) fn anchor_if_rooted(settings: &Settings, symbol: &Symbol, imports: &Imports, body: &mut Body) {
    if is_rooted(settings, symbol, imports, body) {
        anchor_derived_pointers(imports.types(), symbol, body);
    }
}

impl Engine {
    pub(super) fn safepoints<'a>(
        &self,
        symbol: &'a Symbol,
        imports: &'a Imports,
        body: &Body,
    ) -> Safepoints<'a> {
        let (heap, settings) = (self.heap.range(), &self.settings);
        let hooks = SafepointHooks {
            poll: settings
                .has_polls()
                .then(|| (requests::POLLS_WANTED.as_ptr() as usize, trampolines::poll())),
            parking: settings.has_safepoints().then(|| (trampolines::park(), trampolines::unpark())),
            check_stack: settings.stack_checks.then(trampolines::check_stack),
            before_trap: trampolines::allow_trap(),
            heap: heap.start,
            heap_size: heap.len(),
        };
        Safepoints {
            symbol,
            imports,
            hooks,
            is_rooted: is_rooted(settings, symbol, imports, body),
            rooting: None,
        }
    }
}

impl Safepoints<'_> {
    /// The last step before a prepared body's counters are planned.
    pub(super) fn anchor(&self, body: &mut Body) {
        if self.is_rooted {
            anchor_derived_pointers(self.imports.types(), self.symbol, body);
        }
    }

    /// Does both halves, for a body that gets no counters.
    pub(super) fn add(self, body: &mut Body, start: Start) -> Result<()> {
        self.begin(body, start).finish(body)
    }

    /// Without references, this does it all.
    pub(super) fn begin(self, body: &mut Body, start: Start) -> Self {
        let (types, classify) = (self.imports.types(), |callee| self.imports.kind(callee));
        // Even a resumption without references has those of its inlined calls in its area.
        let has_area = matches!(start, Start::Site(_)) && self.hooks.parking.is_some();
        if !self.is_rooted && !has_area {
            insert_safepoints(types, body, &self.hooks, classify);
            return self;
        }
        Self {
            rooting: Some(Rooting::begin(types, (self.symbol, start), body, self.hooks, classify)),
            ..self
        }
    }

    pub(super) fn finish(self, body: &mut Body) -> Result<()> {
        let Self { symbol, imports, rooting: Some(rooting), .. } = self else { return Ok(()) };
        rooting
            .finish(imports.types(), body, trampolines::tick_routine(), |callee| imports.kind(callee))
            .map_err(|construct| Error::Unsupported {
                symbol: symbol.name.clone(),
                construct: construct.into(),
            })
    }
}
