//! What passes may ask about the program around the function that they work on.

use std::sync::Arc;

use jit_host_ir::{Body, Constant, Module, SymbolId};

use crate::Target;
use crate::passes::LoopRemark;

/// The program around a function. A runtime implements it over a working module, and checks out
/// whatever is asked for; a plain [`Module`] answers from what it holds.
pub trait Program {
    /// The module that the bodies belong to. It may gain symbols whenever a definition is asked for.
    fn module(&self) -> &Module;

    /// A function's body, if the program has one that calls are sure to reach.
    fn definition(&mut self, function: SymbolId) -> Option<Definition>;

    /// The same body with its [exits](crate::exits), for a call that has a state.
    fn definition_with_exits(&mut self, function: SymbolId) -> Option<Definition> {
        self.definition(function)
    }

    /// Do calls reach a function's code only for as long as all that it has inlined is current?
    fn starts_valid(&self, _function: SymbolId) -> bool {
        false
    }

    /// Should each inlined call have a check of its own, in order to test them?
    fn keeps_every_guard(&self) -> bool {
        false
    }

    /// The size of that body, if it is known without the work of fetching it.
    fn size_hint(&self, _function: SymbolId) -> Option<usize> {
        None
    }

    /// The content of a global, if it never changes.
    fn initializer(&mut self, global: SymbolId) -> Option<Constant>;

    /// Is the symbol defined outside the program, so that a name from the C library has its usual meaning?
    fn is_native(&self, symbol: SymbolId) -> bool;

    /// The processor that the code is for.
    fn target(&self) -> Target {
        Target::default()
    }

    /// Hears what became of a function's loops.
    fn note_loops(&mut self, _function: SymbolId, _remarks: Vec<LoopRemark>) {}

    /// Does nobody want the passes' result any more? They ask before each sweep over a body.
    fn is_cancelled(&self) -> bool {
        false
    }

    /// Hears that a function went without some of its passes, because it was past their budget.
    fn note_spent_budget(&self) {}
}

/// A callee's body.
#[derive(Clone, Debug)]
pub struct Definition {
    /// The body, [prepared](crate::prepare), with its profile if it has one.
    pub body: Arc<Body>,
    /// Its version, if the function may yet be redefined. It is then inlined only behind a check of that
    /// version, and nothing else is inferred from it.
    pub guard: Option<u64>,
}

impl Program for Module {
    fn module(&self) -> &Module {
        self
    }

    fn definition(&mut self, function: SymbolId) -> Option<Definition> {
        let body = self.body(function).ok().filter(|_| !self[function].linkage.is_interposable())?;
        Some(Definition { body: Arc::clone(body), guard: None })
    }

    fn initializer(&mut self, global: SymbolId) -> Option<Constant> {
        let variable = self[global].as_global().filter(|_| !self[global].linkage.is_interposable())?;
        variable.initializer.clone().filter(|_| variable.constant && !variable.externally_initialized)
    }

    fn is_native(&self, symbol: SymbolId) -> bool {
        !self[symbol].is_defined() && !self[symbol].linkage.is_local()
    }
}
