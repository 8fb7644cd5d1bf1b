//! Finds what the program does not define.

use std::ffi::CStr;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use jit_host_backend::{Linker, Target};
use jit_host_ir::{Constant, Linkage, Symbol};

use super::Core;
use crate::code::{Imports, Place};
use crate::process::error::{Error, Result};
use crate::process::{fork, locks, stand_ins};
use crate::program::{Fact, SymbolName, plain};

impl Core {
    /// Where the embedder or a library has something by this name.
    pub(crate) fn find_native(&self, name: &str) -> Option<Place> {
        let name = plain(name);
        if let Some(address) = self.read(|program| program.native(name)) {
            return Some(Place::Native { address, is_custom: true });
        }
        let address = self.find_in_libraries(name).or_else(|| {
            let resolve = self.callbacks.resolver.as_ref()?;
            locks::outside(|| resolve(name))
        })?;
        Some(Place::Native { address, is_custom: false })
    }

    pub(crate) fn native_address(&self, name: &str) -> Option<usize> {
        self.find_native(name)?.native_address()
    }

    fn find_in_libraries(&self, name: &str) -> Option<usize> {
        let _busy = fork::postpone();
        stand_ins::find(name).or_else(|| self.libraries.find(name))
    }

    pub(crate) fn find_in_opened(&self, name: &CStr, version: Option<&CStr>) -> Option<usize> {
        let _busy = fork::postpone();
        self.libraries.find_in_opened(name, version)
    }

    pub(super) fn find_thread_local(&self, name: &str) -> Option<Place> {
        let _busy = fork::postpone();
        self.libraries.find_thread_local(name).map(Place::ThreadLocal)
    }

    /// Could nothing outside the program supply this name?
    pub(super) fn lacks_name(&self, name: &str) -> bool {
        self.callbacks.generator.is_none()
            && self.find_native(name).is_none()
            && self.find_thread_local(name).is_none()
    }

    /// Is it a declaration that nothing could satisfy?
    pub(super) fn lacks(&self, symbol: &Symbol) -> bool {
        !symbol.is_defined()
            && symbol.linkage != Linkage::ExternWeak
            && !symbol.name.starts_with("llvm.")
            && self.lacks_name(&symbol.name)
    }

    /// Adds a library, which modules from now on prefer to the system's.
    ///
    /// # Safety
    ///
    /// The library's initializers run.
    pub(crate) unsafe fn open_library(&self, path: &Path) -> Result<()> {
        // SAFETY: the caller vouches for the library.
        locks::outside(|| unsafe { self.libraries.open(path) })?;
        let imports: Vec<_> = self.read(|program| {
            let bound = program.module().symbols().filter(|&(id, symbol)| {
                program.is_bound_import(id)
                    && symbol.scope().is_none()
                    && program.native(&symbol.name).is_none()
            });
            bound.map(|(id, _)| (id, program.note(Fact::Binding, id))).collect()
        });
        for (id, read) in imports {
            if let Some(address) = self.find_in_libraries(plain(&read.name)) {
                // An import that has changed meanwhile has been looked up again.
                _ = self.commit(&[read], |change| {
                    change.shadow_unless_at(id, address);
                    Ok(())
                });
            }
        }
        Ok(())
    }

    /// A symbol's address, for the embedder to keep.
    pub(crate) fn expose(&self, name: &SymbolName) -> Result<usize> {
        let (id, mut imports) = self.commit(&[], |change| {
            let id = change.find(name)?;
            change.expose(id);
            let is_private = change.module()[id].as_function().is_some_and(jit_host_backend::is_private);
            if !is_private && let Some(entry) = change.record(id).place.entry() {
                entry.is_lent.store(true, Relaxed);
                self.has_lent_function.store(true, Relaxed);
            }
            let mut imports = Imports::new(&self.engine, &change.record(id).types);
            imports.add(&self.engine, &**change, &[Constant::symbol(id)]);
            Ok((id, imports))
        })?;
        imports.find_missing(|name| self.native_address(name));
        self.ready_for_signals(imports.handlers_behind(id).into());
        match imports.symbol(id)? {
            Target::Address(address) | Target::Function { address, .. } => Ok(address),
            Target::ThreadLocal(variable) => Ok(variable.address()),
            Target::Intrinsic(name) => Err(Error::UndefinedSymbol(name)),
        }
    }
}
