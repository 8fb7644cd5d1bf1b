//! Keeps all that a signal handler may call compiled. A first call allocates, and the signal may have interrupted `malloc`.
//!
//! Native code may install a handler unseen. So a function with a handler's signature counts as one once the embedder has
//! its address, or a function that calls native code does. Any wider rule would compile whole programs for a table's sake.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use jit_host_ir::{Body, Op, SymbolId, Type};
use jit_host_optimizers::tiering::CalleeKind;
use rustc_hash::FxHashSet;

use super::Core;
use crate::code::{Definition, Entry, Imports};
use crate::process::error::Result;
use crate::process::locks::Lock;
use crate::process::signal_handlers;
use crate::program::{Arrival, for_each_escape_in};

#[derive(Default)]
pub(super) struct Pointers {
    /// The signatures that handlers call through pointers.
    signatures: Lock<FxHashSet<Type>>,
    has_any: AtomicBool,
}

thread_local! {
    /// Whether this thread is following calls. The handlers that it comes across then are among their targets.
    static IS_FOLLOWING: Cell<bool> = const { Cell::new(false) };
}

/// Clears that, also after a panic.
struct Following;

impl Drop for Following {
    fn drop(&mut self) {
        IS_FOLLOWING.set(false);
    }
}

/// The functions with a handler's signature that a body may give to native code: those that it names, and those in the
/// initializers of the variables that it names.
pub(super) fn handlers_in(body: &Body, imports: &Imports) -> Vec<SymbolId> {
    let is_native =
        |inst| body.direct_callee(inst).is_some_and(|callee| imports.kind(callee) == CalleeKind::Native);
    let mut handlers = Vec::new();
    if !imports.has_handlers() || !body.all_insts().any(is_native) {
        return handlers;
    }
    for_each_escape_in(body, |id| handlers.extend(imports.handlers_behind(id)));
    for inst in body.all_insts().filter(|&inst| matches!(body[inst].op, Op::Load(_) | Op::Gep(_))) {
        if let Some(address) = body.as_constant(body.operands(inst)[0]) {
            address.for_each_symbol(&mut |id| handlers.extend(imports.handlers_behind(id)));
        }
    }
    handlers
}

impl Core {
    /// Compiles these functions with all that they may call. What does not compile is an error only if it is called.
    pub(crate) fn ready_for_signals(&self, mut waiting: Vec<SymbolId>) {
        if waiting.is_empty() || IS_FOLLOWING.replace(true) {
            return;
        }
        let _following = Following;
        signal_handlers::expect_handlers();
        let (mut met, mut signatures, mut ready) = (FxHashSet::default(), FxHashSet::default(), Vec::new());
        // These may have new bodies.
        let given: FxHashSet<_> = waiting.iter().copied().collect();
        while let Some(id) = waiting.pop() {
            let entry = self.read(|program| {
                program.get(id).and(program.get(program.unaliased(id)))?.place.entry().cloned()
            });
            let is_due = |entry: &Entry| given.contains(&id) || !entry.is_ready_for_signals.load(Relaxed);
            let Some(entry) = entry.filter(|entry| is_due(entry) && met.insert(entry.address())) else {
                continue;
            };
            let compiled = |definition: &Arc<Definition>| -> Result<_> {
                self.engine.give_code(definition)?;
                definition.body().cloned()
            };
            if let Ok(body) = self.with_definition(&entry, compiled) {
                waiting.extend(self.possible_callees(&body, &mut signatures));
            }
            ready.push(entry);
        }
        for entry in ready {
            entry.is_ready_for_signals.store(true, Relaxed);
        }
    }

    /// The symbols that a body calls by name, the handlers that it names, and for each new signature that it calls
    /// through a pointer, all functions that have it.
    pub(super) fn possible_callees(&self, body: &Body, signatures: &mut FxHashSet<Type>) -> Vec<SymbolId> {
        let (mut callees, mut unseen) = (Vec::new(), Vec::new());
        for inst in body.all_insts() {
            match (body[inst].op, body.direct_callee(inst)) {
                (_, Some(callee)) => callees.push(callee),
                (Op::Call(ty) | Op::Invoke(ty), None) if signatures.insert(ty) => unseen.push(ty),
                _ => {}
            }
        }
        if !unseen.is_empty() {
            self.pointers.signatures.with(|signatures| signatures.extend(&unseen));
            self.pointers.has_any.store(true, Relaxed);
        }
        self.read(|program| {
            let module = program.module();
            let is_handler =
                |id| module.get(id).is_some_and(|it| signal_handlers::could_be_one(module.types(), it));
            for_each_escape_in(body, |id| callees.extend(is_handler(id).then_some(id)));
            if !unseen.is_empty() {
                callees.extend(
                    module.defined_functions().filter(|&id| unseen.contains(&module[id].value_type())),
                );
            }
        });
        callees
    }

    /// Might a handler call a function that is on its way into the program?
    pub(super) fn concerns_handlers(&self, Arrival { symbol, record, .. }: &Arrival) -> bool {
        let Pointers { signatures, has_any } = &self.pointers;
        record.place.entry().is_some_and(|entry| {
            entry.is_ready_for_signals.load(Relaxed)
                || has_any.load(Relaxed)
                    && signatures.with(|signatures| signatures.contains(&symbol.value_type()))
        })
    }
}
