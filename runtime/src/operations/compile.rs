//! Gives the program's functions their baseline code.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use jit_host_ir::{Body, SymbolId};
use jit_host_optimizers::exits::{Daring, Speculation, functions_resumed};

use super::Core;
use super::handlers::handlers_in;
use crate::code::{Definition, Draft, Entry, Imports, LikelyCallee, Profile, no_such_exit};
use crate::process::error::{Error, Result};
use crate::process::fork;
use crate::program::{Fact, Program, Read, SymbolName};

impl Core {
    /// Works on the definition behind an entry, and again on its successor if that overtakes the work.
    pub(crate) fn with_definition<T>(
        &self,
        entry: &Entry,
        work: impl Fn(&Arc<Definition>) -> Result<T>,
    ) -> Result<T> {
        loop {
            let definition = self.read(|program| program.behind(entry).cloned())?;
            match work(&definition) {
                Err(Error::Stale(_)) => {}
                // Work that has been overtaken may fail in any way.
                Err(_) if !self.is_current(&definition) => {}
                outcome => return outcome,
            }
        }
    }

    /// The same for the function with a name, whose successor may have another entry.
    pub(crate) fn with_function<T>(
        &self,
        name: &SymbolName,
        work: impl Fn(&Arc<Definition>) -> Result<T>,
    ) -> Result<T> {
        loop {
            let entry =
                self.read(|program| Ok::<_, Error>(program.function(program.find(name)?)?.entry.clone()))?;
            match self.with_definition(&entry, &work) {
                Err(Error::Unloaded) if entry.is_closed() => {}
                outcome => return outcome,
            }
        }
    }

    pub(crate) fn is_current(&self, definition: &Definition) -> bool {
        self.read(|program| {
            program.get(definition.id).is_some_and(|record| record.revision == definition.revision)
        })
    }

    /// A copy of a definition's body, with what a compiler needs to know about the symbols that it names.
    fn body_and_imports(&self, definition: &Arc<Definition>) -> Result<(Draft, Imports)> {
        let draft = definition.draft()?;
        let imports = self.imports_of(definition, &draft.body)?;
        Ok((draft, imports))
    }

    fn imports_of(&self, definition: &Arc<Definition>, body: &Body) -> Result<Imports> {
        let mut imports = self.read(|program| program.imports(&self.engine, definition, body))?;
        imports.find_missing(|name| self.native_address(name));
        Ok(imports)
    }

    /// The same, with the body as the baseline tier takes it.
    pub(super) fn prepared(&self, definition: &Arc<Definition>) -> Result<(Body, Imports)> {
        let (draft, imports) = self.body_and_imports(definition)?;
        Ok((imports.prepare(&definition.symbol, draft)?.0, imports))
    }

    /// Gives a definition baseline code. Its slot does not learn of that yet, so its first call still comes by and
    /// has its own callees compiled ahead.
    pub(crate) fn compile_ahead(&self, definition: &Arc<Definition>) -> Result<()> {
        if definition.baseline().is_some() {
            return Ok(());
        }
        definition.is_wanted.store(true, Relaxed);
        if self.restore_baseline(definition) {
            return Ok(());
        }
        let (mut draft, imports) = self.body_and_imports(definition)?;
        let handlers = handlers_in(&draft.body, &imports);
        draft.may_be_stored = handlers.is_empty();
        self.ready_for_signals(handlers);
        self.engine.compile_baseline(definition, draft, &imports).map(drop)
    }

    /// Sends a definition's calls to its best code. Returns those of its likely callees that lack code.
    pub(crate) fn activate(&self, definition: &Definition) -> Result<Vec<LikelyCallee>> {
        self.commit(&[Read::of(definition)], |change| {
            change.activate(definition.id);
            Ok(change.callees_lacking_code(definition))
        })
    }

    /// Sends a function back to its baseline code.
    pub(crate) fn revert(&self, definition: &Arc<Definition>) -> Result<()> {
        self.compile_ahead(definition)?;
        self.commit(&[Read::of(definition)], |change| {
            change.withdraw(definition.id);
            change.activate(definition.id);
            Ok(())
        })
    }

    /// Fails if a function's code has something unsupported, or calls something that nothing could supply.
    pub(crate) fn check_callees(&self, definition: &Definition) -> Result<()> {
        if let Some(refusal) = definition.baseline().and_then(|code| code.refusal.clone()) {
            return Err(refusal);
        }
        let undefined: Vec<_> = self.read(|program| {
            let code = program.get(definition.id).and_then(|record| record.best_code());
            let names = code.into_iter().flat_map(|code| &code.undefined_callees);
            let is_undefined = |id| !program.module()[id].is_defined() && !program.record(id).is_shadowed;
            names
                .filter(|name| program.module().lookup(None, name).is_some_and(is_undefined))
                .cloned()
                .collect()
        });
        undefined
            .into_iter()
            .find(|name| self.lacks_name(name))
            .map_or(Ok(()), |name| Err(Error::UndefinedSymbol(name)))
    }

    /// A profile's body, with its frequencies, with direct paths to its steady callees, and with exits if it has some
    /// `daring`. One that `starts_calls` may get a version for its usual arguments.
    pub(super) fn annotated(&self, profile: &Profile, daring: Option<Daring>, starts_calls: bool) -> Body {
        let may_be_inlined = |callee| {
            self.read(|program| program.get(callee).is_some_and(|record| record.place.entry().is_some()))
        };
        let speculation = daring.and_then(|daring| {
            Some(Speculation {
                function: profile.id,
                sites: profile.sites()?,
                daring,
                may_be_inlined: &may_be_inlined,
            })
        });
        let body =
            profile.annotated(speculation.as_ref(), |address| self.callee_at(address as usize, profile.id));
        if starts_calls { profile.specialized(body, speculation.as_ref()) } else { body }
    }

    /// Gives each function that a body's exits resume the code for that, and returns them.
    pub(super) fn compile_resumptions(&self, body: &Body, reads: &[Read]) -> Result<Vec<Arc<Definition>>> {
        let resumed = self.read(|program| {
            program.check(reads)?;
            let definition = |id| {
                let is_read = reads.iter().any(|read| read.fact == Fact::Definition(id));
                program
                    .function(id)
                    .cloned()
                    .and_then(|it| if is_read { Ok(it) } else { Err(no_such_exit(&it.symbol.name)) })
            };
            functions_resumed(body).into_iter().map(definition).collect::<Result<Vec<_>>>()
        })?;
        resumed.iter().try_for_each(|definition| self.compile_resumption(definition))?;
        Ok(resumed)
    }

    pub(super) fn compile_resumption(&self, definition: &Arc<Definition>) -> Result<()> {
        if definition.resumption().is_some() {
            return Ok(());
        }
        let profile = definition.profile().ok_or_else(|| no_such_exit(&definition.symbol.name))?;
        let imports = match self.recalled_imports(definition) {
            Some(imports) => imports,
            None => self.imports_of(definition, profile.body())?,
        };
        match self.engine.compile_resumption(definition, &imports) {
            // Some instructions take only the very `alloca` that they are meant for.
            Err(Error::Unsupported { .. }) => {
                profile.forgo_exits();
                Err(Error::Stale(definition.symbol.name.clone()))
            }
            outcome => outcome,
        }
    }

    fn callee_at(&self, address: usize, caller: SymbolId) -> Option<SymbolId> {
        self.read(|program| {
            let callee = program.function_at(address)?;
            // A pointer that happened to pass by must not keep another unit loaded.
            let home = program.record(callee).home();
            (home.is_none() || home == program.get(caller)?.home()).then_some(callee)
        })
    }

    /// The address of the program's own external function of this name, for an instruction that becomes a call.
    pub(crate) fn own_routine(&self, name: &str) -> Option<usize> {
        self.read(|program| {
            let id = program.module().lookup(None, name).filter(|&id| program.module()[id].is_defined())?;
            let entry = program.record(program.unaliased(id)).place.entry()?;
            entry.is_routine.store(true, Relaxed);
            Some(entry.address())
        })
    }

    /// Completes the graph of references, which takes loading every body of the first module.
    pub(super) fn index(&self) -> Result<()> {
        if self.read(Program::is_indexed) {
            return Ok(());
        }
        let bodies: Vec<_> = self.read(|program| {
            program.module().symbols().filter_map(|(_, symbol)| symbol.as_function()?.body.clone()).collect()
        });
        for body in &bodies {
            let _busy = fork::postpone();
            body.load()?;
        }
        self.apply(|change| change.index());
        Ok(())
    }
}
