//! What the work in a module takes for granted about the program, and whether that still holds.

use jit_host_ir::{Module, Name, SymbolId, Unit};

use crate::program::Program;
use crate::program::staging::stale;
use crate::{Error, Result};

/// Functions are named by their handles in the main module.
#[derive(Default)]
pub(crate) struct Premises {
    reads: Vec<Read>,
    imports: Vec<Import>,
    pub(crate) lookups: Vec<Lookup>,
}

/// What a name stood for when the work chose to leave it alone.
#[derive(Clone)]
pub(crate) struct Lookup {
    scope: Option<Unit>,
    pub(crate) name: Name,
    /// A function's version, or else the symbol's serial.
    pub(crate) found: Option<u64>,
}

impl Lookup {
    pub(crate) fn new(program: &Program, scope: Option<Unit>, name: &Name) -> Self {
        Self { scope, name: name.clone(), found: Self::find(program, scope, name) }
    }

    fn find(program: &Program, scope: Option<Unit>, name: &str) -> Option<u64> {
        let id = program.module.lookup(scope, name)?;
        program.version(id).or(program.binding(id).map(|binding| binding.serial))
    }
}

/// A definition that was checked out.
#[derive(Clone, Copy)]
struct Read {
    function: SymbolId,
    version: u64,
    /// The version that this very module has prepared to follow it, which is no news to it.
    successor: Option<u64>,
}

/// A declaration that was copied. Calls and passes rely on its signature and its promises.
#[derive(Clone)]
struct Import {
    function: SymbolId,
    /// The function keeps this for as long as it keeps those.
    serial: u64,
    /// Its handle and name in the working module.
    here: SymbolId,
    name: Name,
}

impl Premises {
    pub(crate) fn note_read(&mut self, function: SymbolId, version: u64) {
        let read = Read { function, version, successor: None };
        match self.reads.iter_mut().find(|old| old.version == version || old.successor == Some(version)) {
            Some(old) => *old = read,
            None => self.reads.push(read),
        }
    }

    pub(crate) fn note_import(&mut self, program: &Program, function: SymbolId, here: SymbolId) {
        if let Some(binding) = program.binding(function).filter(|binding| binding.place.live().is_some()) {
            let name = program.module[function].name.clone();
            self.imports.push(Import { function, serial: binding.serial, here, name });
        }
    }

    /// Notes that the module has prepared this version of a function.
    pub(crate) fn note_successor(&mut self, function: SymbolId, version: u64) {
        let own = self.reads.iter_mut().filter(|read| read.function == function);
        own.for_each(|read| read.successor = Some(version));
    }

    /// Notes that the module replaces this version. If that is its own publication, it has come to rest on it.
    pub(crate) fn note_replaced(&mut self, version: u64) {
        let own = self.reads.iter_mut().filter(|read| read.successor == Some(version));
        own.for_each(|read| read.version = version);
    }

    /// Each definition that was read, with its version.
    pub(crate) fn reads(&self) -> impl Iterator<Item = (SymbolId, u64)> {
        self.reads.iter().map(|read| (read.function, read.version))
    }

    /// Those that a module rests on as it is now. A declaration that has become a definition is its own affair.
    pub(crate) fn of(&self, module: &Module) -> Self {
        let is_declared =
            |import: &&Import| module.get(import.here).is_some_and(|symbol| !symbol.is_defined());
        Self {
            reads: self.reads.clone(),
            imports: self.imports.iter().filter(is_declared).cloned().collect(),
            lookups: self.lookups.clone(),
        }
    }

    pub(crate) fn check(&self, program: &Program) -> Result<()> {
        let is_outdated = |read: &&Read| {
            program
                .version(read.function)
                .is_none_or(|now| now != read.version && Some(now) != read.successor)
        };
        if let Some(read) = self.reads.iter().find(is_outdated) {
            return Err(stale(program, read.function));
        }
        let has_moved_on = |old: &&Lookup| Lookup::find(program, old.scope, &old.name) != old.found;
        if let Some(lookup) = self.lookups.iter().find(has_moved_on) {
            return Err(Error::Stale(lookup.name.clone()));
        }
        let has_changed =
            |import: &&Import| program.binding(import.function).is_none_or(|now| now.serial != import.serial);
        self.imports.iter().find(has_changed).map_or(Ok(()), |import| Err(Error::Stale(import.name.clone())))
    }
}
