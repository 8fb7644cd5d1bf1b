//! Definitions, which never change, and the places that symbols have in memory.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};

use jit_host_backend::{Data, ThreadLocal};
use jit_host_ir::digest::Digest;
use jit_host_ir::{Body, Function, LazyBody, Symbol, SymbolId, Types};
use parking_lot::Mutex;

use super::{Entry, Installed, Profile};
use crate::process::error::Result;
use crate::process::fork;

/// Tells one state of something from every other state of anything in its host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Revision(pub(crate) u64);

/// Where a symbol is.
pub(crate) enum Place {
    Function(Entry),
    Data(Data),
    ThreadLocal(ThreadLocal),
    /// Outside the program; at 0 for a missing weak symbol.
    Native {
        address: usize,
        /// Whether the embedder gave it, so that a name from the C library need not have its usual meaning.
        is_custom: bool,
    },
    /// Wherever its definition says: an alias, an intrinsic, or a variable that nothing defines yet.
    Derived,
}

impl Place {
    pub(crate) fn entry(&self) -> Option<&Entry> {
        match self {
            Self::Function(entry) => Some(entry),
            _ => None,
        }
    }

    pub(crate) fn native_address(&self) -> Option<usize> {
        match self {
            Self::Native { address, .. } => Some(*address),
            _ => None,
        }
    }
}

/// A copy of a body, on its way to the baseline tier.
pub(crate) struct Draft {
    pub(crate) body: Body,
    /// Whether it was [packed](crate::pack) with the passes done.
    pub(super) is_prepared: bool,
    /// Whether its code is all that it needs, and so can be restored without it.
    pub(crate) may_be_stored: bool,
}

impl Draft {
    pub(super) fn of(function: &Symbol) -> Result<Self> {
        let (_busy, lazy) = (fork::postpone(), lazy_definition(function)?.1);
        let prepared = lazy.prepared();
        let is_prepared = prepared.is_some();
        Ok(Self { body: prepared.unwrap_or_else(|| lazy.copy())?, is_prepared, may_be_stored: false })
    }
}

/// One revision of a function, an ifunc or a declaration that is bound on its first call. It stays good to read
/// whatever becomes of the program.
pub(crate) struct Definition {
    pub(crate) id: SymbolId,
    pub(crate) revision: Revision,
    pub(crate) symbol: Symbol,
    pub(crate) entry: Entry,
    /// It keeps the types that the symbol uses.
    pub(crate) types: Types,
    /// Set once some thread has set out to compile it.
    pub(crate) is_wanted: AtomicBool,
    /// Set while a thread compiles it on a guess.
    pub(crate) is_guessed: AtomicBool,
    pub(super) label_base: OnceLock<u64>,
    /// That of its draft, once the cache has wanted it.
    pub(super) digest: OnceLock<Option<Digest>>,
    /// It stays when optimized code comes, so that going back never waits for a compiler.
    pub(super) baseline: OnceLock<Installed>,
    /// The code that exits go to. It is made before any code that has such an exit.
    pub(super) resumption: OnceLock<Installed>,
    /// Held while either is compiled, so that threads do not repeat each other's work.
    pub(super) compiling: Mutex<()>,
}

impl Definition {
    pub(crate) fn new(id: SymbolId, revision: Revision, symbol: Symbol, entry: Entry, types: Types) -> Self {
        let (is_wanted, is_guessed, label_base, digest, baseline, resumption, compiling) = Default::default();
        Self {
            id,
            revision,
            symbol,
            entry,
            types,
            is_wanted,
            is_guessed,
            label_base,
            digest,
            baseline,
            resumption,
            compiling,
        }
    }

    /// The same function with the same labels, and without code.
    pub(crate) fn renewed(&self, revision: Revision) -> Self {
        let Self { id, symbol, entry, types, label_base, .. } = self;
        Self {
            label_base: label_base.clone(),
            ..Self::new(*id, revision, symbol.clone(), entry.clone(), types.clone())
        }
    }

    pub(crate) fn has_body(&self) -> bool {
        self.symbol.as_function().is_some_and(|function| function.body.is_some())
    }

    /// Its body, which is decoded now if this is its first use.
    pub(crate) fn body(&self) -> Result<&Arc<Body>> {
        // Other threads wait for a body that is being decoded, and so would a forked child.
        let _busy = fork::postpone();
        Ok(function_and_body(&self.symbol)?.1)
    }

    /// The copy of its body that is quickest to compile. A body that is only ever compiled once is not kept in decoded form.
    pub(crate) fn draft(&self) -> Result<Draft> {
        Draft::of(&self.symbol)
    }

    pub(crate) fn baseline(&self) -> Option<&Installed> {
        self.baseline.get()
    }

    pub(crate) fn profile(&self) -> Option<&Arc<Profile>> {
        self.baseline()?.profile.as_ref()
    }

    /// The number of its label 0. `next` is the first that no function has.
    pub(super) fn label_base(&self, next: &AtomicU64) -> Option<u64> {
        let _busy = fork::postpone();
        let count = lazy_definition(&self.symbol).ok()?.1.label_bound().ok()?.clamp(1, u32::MAX.into());
        let base = *self.label_base.get_or_init(|| next.fetch_add(count, Relaxed));
        (next.load(Relaxed) <= i32::MAX as u64).then_some(base)
    }
}

/// The function and its body, of a symbol that must have one.
pub(crate) fn function_and_body(symbol: &Symbol) -> Result<(&Function, &Arc<Body>)> {
    let (function, body) = lazy_definition(symbol)?;
    Ok((function, body.load()?))
}

pub(super) fn lazy_definition(symbol: &Symbol) -> Result<(&Function, &LazyBody)> {
    let defined = symbol.as_function().and_then(|function| Some((function, function.body.as_ref()?)));
    Ok(defined.ok_or_else(|| jit_host_ir::Error::NoBody(symbol.name.clone()))?)
}
