//! Keeps code from one process for the next.
//!
//! A piece's key is a hash of all that the compiler read, of the settings, the processor and this build. So none is ever
//! stale, and an edit costs only the code that read what changed.

mod baseline;
mod folder;
mod inputs;

use std::hash::Hash;
use std::ops::Range;
use std::path::Path;

use folder::Folder;
pub(crate) use folder::Piece;
pub(crate) use inputs::Inputs;
use jit_host_backend::{Compiled, Compiler, Effort, Portable, Source, Surroundings, ThreadState};
use jit_host_ir::digest::{self, Digest, Material};
use jit_host_ir::{Constant, SymbolId};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::definition::lazy_definition;
use super::{Definition, Draft, Engine, Imports, Installed, Job, Settings, Tier};
use crate::process::error::{Error, Result};
use crate::process::fork;

pub(crate) struct Cache {
    folder: Folder,
    /// A hash of what all pieces depend on.
    setting: u128,
}

/// What a piece is. Each kind has a hash of its inputs besides.
#[derive(Clone, Copy, Hash)]
pub(crate) enum Kind {
    /// The digest of a body in a file, which saves decoding that.
    Digest,
    Baseline,
    /// These two are for baseline code with so many sets of counters, and of this shape.
    Resumption(usize, u64),
    Counters(usize, u64),
    Optimized(Job),
    /// An empty piece, for a body of which there is some such code.
    HasOptimized(Job),
}

/// Asks for code to be stored as it is compiled.
pub(crate) struct Keep<'a> {
    pub(crate) key: u128,
    /// What goes before the code.
    pub(crate) head: Vec<u8>,
    pub(crate) inputs: &'a Inputs,
}

impl Cache {
    pub(super) fn open(path: &Path, limit: u64, settings: &Settings, compiler: &Compiler) -> Result<Self> {
        let refusal =
            |cause: String| Error::System(format!("cannot use {} as a cache: {cause}", path.display()));
        let build = compiler
            .identity()
            .ok_or_else(|| refusal("this executable was linked without `--build-id`".into()))?;
        // Every field is named, so that a new one cannot be forgotten.
        let Settings {
            tiering,
            cpu: _,
            hot_threshold,
            sealed,
            stoppable,
            interruptible,
            stack_checks,
            code_limit,
            perf_map: _,
            debugger: _,
            takes_exits,
            profiles,
            guesses: _,
        } = *settings;
        let code = (
            tiering as u8,
            hot_threshold,
            sealed,
            stoppable,
            interruptible,
            stack_checks,
            code_limit,
            takes_exits,
            profiles,
        );
        let setting = Material::default().add((build, code)).digest();
        let folder = Folder::open(path, setting as u64, limit).map_err(|cause| refusal(cause.to_string()))?;
        Ok(Self { folder, setting })
    }

    pub(crate) fn key(&self, kind: Kind, inputs: u128) -> u128 {
        Material::default().add((self.setting, kind, inputs)).digest()
    }

    /// The head of a piece, and the rest.
    pub(crate) fn get<Head: DeserializeOwned>(&self, key: u128) -> Option<(Head, Piece)> {
        let (_state, piece) = (ThreadState::set_aside(), self.folder.get(key)?);
        let (head, rest) = postcard::take_from_bytes(&piece).ok()?;
        Some((head, piece.last(rest.len())))
    }

    pub(crate) fn put(&self, key: u128, bytes: Vec<u8>) {
        let _state = ThreadState::set_aside();
        self.folder.put(key, bytes);
    }

    /// Says whether there is anything to write. If not, this thread is unparked when there is.
    pub(crate) fn watch_for_news(&self) -> bool {
        self.folder.watch_for_news()
    }

    pub(crate) fn write(&self) {
        let _state = ThreadState::set_aside();
        self.folder.write();
    }

    /// A definition's digest, if that takes no decoding.
    pub(crate) fn recall<'a>(&self, definition: &'a Definition) -> Option<&'a Digest> {
        if let Some(known) = definition.digest.get() {
            return known.as_ref();
        }
        let identity = lazy_definition(&definition.symbol).ok()?.1.identity()?;
        let ((hash, symbols), _): ((u128, Vec<u32>), _) = self.get(self.key(Kind::Digest, identity))?;
        let (digest, _busy) = (
            Digest { hash, symbols: symbols.into_iter().map(SymbolId::from_u32).collect() },
            fork::postpone(),
        );
        definition.digest.get_or_init(|| Some(digest)).as_ref()
    }

    /// A definition's digest. `draft` is its own, if that is at hand.
    pub(crate) fn digest<'a>(&self, definition: &'a Definition, draft: Option<&Draft>) -> Option<&'a Digest> {
        if let Some(known) = self.recall(definition) {
            return Some(known);
        }
        let decoded = if draft.is_none() { definition.draft().ok() } else { None };
        let (Draft { body, is_prepared, .. }, _busy) = (draft.or(decoded.as_ref())?, fork::postpone());
        let work_out = || {
            let Digest { hash, symbols } = digest::of_body(&definition.types, body)?;
            let hash = Material::default().add((hash, is_prepared)).digest();
            if let Some(identity) = lazy_definition(&definition.symbol).ok()?.1.identity() {
                let ids: Vec<_> = symbols.iter().map(|symbol| symbol.as_u32()).collect();
                self.put(self.key(Kind::Digest, identity), encode(&(hash, ids)));
            }
            Some(Digest { hash, symbols })
        };
        definition.digest.get_or_init(work_out).as_ref()
    }
}

pub(crate) fn encode(head: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(head).expect("numbers and strings can be encoded")
}

impl Engine {
    /// Compiles a body, and stores its code if that is asked for. It may refer to these `regions` of the runtime's memory.
    pub(super) fn compile_and_keep(
        &self,
        source: &Source,
        imports: &Imports,
        effort: Effort,
        keep: Option<(Keep<'_>, Vec<Range<usize>>)>,
    ) -> Result<Compiled> {
        self.counters.here().cache_misses.add(self.cache.is_some().into());
        let Some((cache, (Keep { key, head, inputs }, regions))) = self.cache.as_ref().zip(keep) else {
            return Ok(self.compiler.compile(source, imports, &self.heap, effort)?);
        };
        let code = self.compiler.compile_portable(source, imports, &self.heap, effort)?;
        let surroundings =
            Surroundings { linker: imports, heap: &self.heap, symbols: &inputs.symbols, regions: &regions };
        if let Some(bytes) = code.store(surroundings, head) {
            cache.put(key, bytes);
        }
        Ok(code.bind(imports)?)
    }

    /// Those of a definition's own body, if that takes no decoding.
    pub(super) fn known_inputs(&self, definition: &Definition, imports: &Imports) -> Option<Inputs> {
        Inputs::of(definition, self.cache.as_ref()?.recall(definition)?, imports)
    }

    /// Installs stored code, unless it does not fit.
    pub(super) fn install_stored(
        &self,
        (definition, tier): (&Definition, Tier),
        code: &[u8],
        (inputs, imports): (&Inputs, &Imports),
        regions: &[Range<usize>],
    ) -> Option<Installed> {
        let surroundings =
            Surroundings { linker: imports, heap: &self.heap, symbols: &inputs.symbols, regions };
        let compiled = Portable::restore(code, surroundings)?;
        let named: Vec<_> = inputs.symbols[1..].iter().copied().map(Constant::symbol).collect();
        let installed = self.place(&definition.symbol.name, &compiled, tier, (&named, imports)).ok()?;
        self.counters.here().cache_hits.add(1);
        Some(installed)
    }

    /// Has most of the code so far come from the cache? What that lacks is then unlikely to be called.
    pub(crate) fn is_warm(&self) -> bool {
        self.cache.is_some()
            && self
                .counters
                .iter()
                .map(|it| it.cache_hits.get() as i64 - it.cache_misses.get() as i64)
                .sum::<i64>()
                > 0
    }
}
