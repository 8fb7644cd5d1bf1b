//! Serves a call that has found its slot without code.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use jit_host_backend::{is_private, with_stack};
use jit_host_ir::{Name, SymbolKind};

use super::Runtime;
use crate::code::{Definition, Imports, Tier, Uncompiled};
use crate::operations::{WorkingModule, lifecycle};
use crate::process::error::{Error, Result, contain};
use crate::process::gate::NO_CODE;
use crate::process::slot::Slot;
use crate::process::{lending, locks, threads};
use crate::program::Read;
use crate::sys::os::BlockedSignals;

/// Compiling moves to a stack of its own if less than this is left.
const STACK_NEEDED: usize = 512 << 10;

/// Runs the runtime's own work on a thread that JIT code lent it, whatever state that thread is in.
pub(super) fn on_borrowed_thread(work: impl FnOnce() -> Result<()>) -> Result<()> {
    threads::while_parked(|| {
        let _signals = BlockedSignals::new();
        with_stack(if lending::has_lent_stacks() { usize::MAX } else { STACK_NEEDED }, || contain(work))
    })
}

impl Runtime {
    pub(super) fn code_behind(&self, slot: &Slot) -> Result<usize> {
        loop {
            // Only a running thread may hold an address of code that is on no stack.
            match self.core.store.code_behind(slot) {
                NO_CODE => match on_borrowed_thread(|| self.first_call(slot)) {
                    Err(error) if self.core.store.code_behind(slot) == NO_CODE => return Err(error),
                    _ => {}
                },
                code => return Ok(code),
            }
        }
    }

    /// Makes progress towards a slot having code.
    fn first_call(&self, slot: &Slot) -> Result<()> {
        let core = &self.core;
        let Ok(definition) = core.read(|program| program.behind(slot).cloned()) else {
            return self.call_under_way(&*core.engine.find_uncompiled(slot).ok_or(Error::Unloaded)?);
        };
        let outcome = if definition.has_body() {
            self.await_guess(&definition);
            self.compile_first(&definition)
        } else {
            self.bind(&definition)
        };
        match outcome {
            Err(Error::Stale(_)) => Ok(()),
            Err(_) if !core.is_current(&definition) => Ok(()),
            outcome => outcome,
        }
    }

    /// Binds a declaration or an ifunc.
    fn bind(&self, definition: &Definition) -> Result<()> {
        let (core, reads) = (&self.core, [Read::of(definition)]);
        let imports = core.read(|program| {
            program.check(&reads)?;
            Ok::<_, Error>(Imports::of(&core.engine, program, definition, definition.symbol.constants()?))
        })?;
        let Some(address) = self.find_target(definition, &imports)? else {
            self.generate(&definition.symbol.name)?;
            return Err(Error::UndefinedSymbol(definition.symbol.name.clone()));
        };
        let code = self.way_to(definition, address)?;
        core.commit(&reads, |change| change.bind_late(definition, address, code))
    }

    /// Gives code to a function that has left the program, for a call that began before.
    fn call_under_way(&self, Uncompiled { definition, imports }: &Uncompiled) -> Result<()> {
        let (core, name) = (&self.core, &definition.symbol.name);
        let code = if definition.has_body() {
            let mut imports = imports.clone();
            imports.find_missing(|name| core.native_address(name));
            core.engine.compile_baseline(definition, definition.draft()?, &imports)?.address()
        } else {
            let mut address =
                self.find_target(definition, imports)?.or_else(|| self.address_of_definition(name));
            if address.is_none() {
                self.generate(name)?;
                address = self.address_of_definition(name);
            }
            self.way_to(definition, address.ok_or_else(|| Error::UndefinedSymbol(name.clone()))?)?
        };
        core.apply(|change| change.redirect(definition.entry.clone(), code));
        Ok(())
    }

    /// What an ifunc's resolver answers, or the native function that a declaration names.
    fn find_target(&self, definition: &Definition, imports: &Imports) -> Result<Option<usize>> {
        let SymbolKind::IFunc(ifunc) = &definition.symbol.kind else {
            return Ok(self.core.native_address(&definition.symbol.name));
        };
        lifecycle::resolve(ifunc, imports).map(Some)
    }

    fn address_of_definition(&self, name: &str) -> Option<usize> {
        self.core.read(|program| {
            let id = program.module().lookup(None, name).filter(|&id| program.module()[id].is_defined())?;
            Some(program.record(program.unaliased(id)).place.entry()?.address())
        })
    }

    fn generate(&self, name: &Name) -> Result<()> {
        let Some(generate) = &self.core.callbacks.generator else { return Ok(()) };
        let mut working = WorkingModule::for_generating(self.hold(), name);
        locks::outside(|| generate(&mut working, name))
    }

    /// What the slot of a declaration or an ifunc must hold for its calls to reach this address.
    fn way_to(&self, Definition { symbol, entry, .. }: &Definition, address: usize) -> Result<usize> {
        if address == NO_CODE {
            return Err(Error::UndefinedSymbol(symbol.name.clone()));
        }
        let stack_bytes = match symbol.as_function() {
            // Native code has its own idea of this convention.
            Some(function) if is_private(function) => {
                let reason = format!("native code cannot be called as `{}`", function.convention);
                return Err(Error::refused(&symbol.name, reason));
            }
            Some(_) => entry.stack_bytes.load(Relaxed),
            // An ifunc has no attributes to tell what it takes on the stack.
            None => Slot::VARIADIC,
        };
        self.core.engine.way_to(entry, address, stack_bytes)
    }

    /// Compiles a signal handler with all that it may call. It allocates only for a new one.
    pub(super) fn compile_handler(&self, address: usize) {
        let handler = self.core.read(|program| {
            let id = program.function_at(address)?;
            (!program.record(id).place.entry()?.is_ready_for_signals.load(Relaxed)).then_some(id)
        });
        if let Some(handler) = handler {
            _ = on_borrowed_thread(|| {
                self.core.ready_for_signals(vec![handler]);
                Ok(())
            });
        }
    }

    pub(super) fn compile_first(&self, definition: &Arc<Definition>) -> Result<()> {
        match self.compile(definition, self.core.engine.settings.first_tier()) {
            // Only the baseline tier finds out what to defer.
            Err(Error::Unsupported { .. }) => self.compile(definition, Tier::Baseline),
            outcome => outcome,
        }
    }
}
