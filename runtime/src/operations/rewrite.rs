//! Lets an embedder's rewrite take part in the built-in passes.

use std::sync::Arc;

use jit_host_ir::{Body, Constant, Module, SymbolId, verify};
use jit_host_optimizers::passes::LoopRemark;
use jit_host_optimizers::{Definition, Program, Target};

use super::WorkingModule;
use crate::process::error::Result;
use crate::process::locks;

impl WorkingModule {
    /// Like [`Self::optimize`], but `rewrite` first gets the function's body, and then that of each callee
    /// before it is considered for inlining. It must keep each body's meaning.
    ///
    /// If it fails or leaves invalid code, so does this, and the function keeps its body.
    pub fn optimize_with(
        &mut self,
        function: SymbolId,
        rewrite: impl FnMut(&mut Self, &mut Body) -> Result<()>,
    ) -> Result<()> {
        let _span = tracing::info_span!("passes").entered();
        let _state = jit_host_backend::ThreadState::set_aside();
        verify::symbol(self, function)?;
        let mut body = self.body_for_passes(function)?;
        let mut program = Rewriting { working: self, rewrite, outcome: Ok(()) };
        program.apply(function, &mut body)?;
        jit_host_optimizers::optimize(&mut program, function, &mut body);
        program.outcome?;
        Ok(self.set_body(function, body)?)
    }
}

struct Rewriting<'a, F> {
    working: &'a mut WorkingModule,
    rewrite: F,
    /// The passes have no way to fail, so a callee's error waits here.
    outcome: Result<()>,
}

impl<F: FnMut(&mut WorkingModule, &mut Body) -> Result<()>> Rewriting<'_, F> {
    fn apply(&mut self, function: SymbolId, body: &mut Body) -> Result<()> {
        locks::outside(|| (self.rewrite)(self.working, body))?;
        let (symbol, referents) = (&self.working[function], verify::Referent::all_of(self.working));
        verify::body(self.working.types(), &symbol.name, symbol.value_type(), body, &referents)?;
        Ok(())
    }

    fn rewritten(&mut self, function: SymbolId, mut definition: Definition) -> Option<Definition> {
        self.outcome.as_ref().ok()?;
        let body = Arc::make_mut(&mut definition.body);
        self.outcome = self.apply(function, body);
        self.outcome.as_ref().ok()?;
        jit_host_optimizers::prepare(self.working.types(), body);
        Some(definition)
    }
}

impl<F: FnMut(&mut WorkingModule, &mut Body) -> Result<()>> Program for Rewriting<'_, F> {
    fn module(&self) -> &Module {
        self.working
    }

    fn definition(&mut self, function: SymbolId) -> Option<Definition> {
        let definition = self.working.definition(function)?;
        self.rewritten(function, definition)
    }

    fn definition_with_exits(&mut self, function: SymbolId) -> Option<Definition> {
        let definition = self.working.definition_with_exits(function)?;
        self.rewritten(function, definition)
    }

    fn starts_valid(&self, function: SymbolId) -> bool {
        self.working.starts_valid(function)
    }

    fn keeps_every_guard(&self) -> bool {
        self.working.keeps_every_guard()
    }

    fn initializer(&mut self, global: SymbolId) -> Option<Constant> {
        self.working.initializer(global)
    }

    fn is_native(&self, symbol: SymbolId) -> bool {
        self.working.is_native(symbol)
    }

    fn target(&self) -> Target {
        self.working.target()
    }

    fn note_loops(&mut self, function: SymbolId, remarks: Vec<LoopRemark>) {
        self.working.note_loops(function, remarks);
    }

    fn is_cancelled(&self) -> bool {
        Program::is_cancelled(self.working)
    }

    fn note_spent_budget(&self) {
        self.working.note_spent_budget();
    }
}
