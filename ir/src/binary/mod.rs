//! The `.jhm` form: a module that opens without looking at its bodies. `docs/formats.md` has the layout.
//!
//! Whatever many places share sits once in a table. Opcodes, linkages and the like appear only there, and by
//! their spelling in IR text, so the format does not depend on the order of any enum.

mod decode;
mod encode;
mod wire;

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

pub(crate) use decode::open;
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::verify::Referent;
use crate::{Body, Error, Module, Result, SymbolId, parallel, verify};

/// How every file starts. As in PNG, it shows up a transfer that changed line ends or high bits.
pub(crate) const MAGIC: &[u8; 8] = b"\x89JHM\r\n\x1a\n";

/// The format that this release writes, and the newest that it reads.
const VERSION: u32 = 2;

/// Preparing a body takes some tens of microseconds.
const BODIES_PER_TASK: usize = 32;

/// The second body of each function that has one.
type Prepared = FxHashMap<SymbolId, Body>;

impl Module {
    /// The module in the binary form. It is verified first, since the form cannot hold an ill-formed one.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.encode(|_| None)
    }

    fn encode(&self, prepare: impl Fn(SymbolId) -> Option<Body> + Sync) -> Result<Vec<u8>> {
        verify::module(self)?;
        let functions: Vec<SymbolId> = self.defined_functions().collect();
        let prepared = parallel::try_map(&functions, BODIES_PER_TASK, |&id| {
            let (Some(body), symbol) = (prepare(id), &self[id]) else { return Ok(None) };
            verify::body(self.types(), &symbol.name, symbol.value_type(), &body, &Referent::all_of(self))?;
            Ok::<_, Error>(Some((id, body)))
        })?;
        crate::stack::with_room(|| encode::module(self, &prepared.into_iter().flatten().collect()))
    }

    /// Writes the module in the form that the extension names: `.ll` for text, `.jhm` for the binary form.
    ///
    /// The file is replaced in one step, so nobody sees it half written, and a process that has the old
    /// one open keeps it.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_prepared(path, |_| None)
    }

    /// The same. The binary form also stores what `prepare` gives for each function: a body that means the same, for
    /// a compiler to [take](crate::LazyBody::prepared) in place of the other.
    pub fn save_prepared(
        &self,
        path: impl AsRef<Path>,
        prepare: impl Fn(SymbolId) -> Option<Body> + Sync,
    ) -> Result<()> {
        let path = path.as_ref();
        let failed = |cause| Error::Save { path: path.into(), cause: Arc::new(cause) };
        let bytes = match path.extension().and_then(|extension| extension.to_str()) {
            Some("ll") => self.to_text()?.into_bytes(),
            Some("jhm") => self.encode(prepare)?,
            _ => {
                let advice = "the name must end in .ll for text or .jhm for the binary form";
                return Err(failed(std::io::Error::new(std::io::ErrorKind::InvalidInput, advice)));
            }
        };
        replace_file(path, &bytes).map_err(failed)
    }
}

fn replace_file(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    // A device or a pipe must stay what it is.
    if std::fs::metadata(path).is_ok_and(|old| !old.is_file()) {
        return std::fs::write(path, bytes);
    }
    // A link is followed, as it would be by an ordinary write.
    let path = &std::fs::canonicalize(path).unwrap_or_else(|_| path.into());
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // Made this way, the file has the usual permissions rather than those of a secret.
    let mut draft = tempfile::Builder::new().make_in(folder, |draft| std::fs::File::create_new(draft))?;
    if let Ok(old) = std::fs::metadata(path) {
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.write_all(bytes)?;
    draft.as_file().sync_data()?;
    draft.persist(path).map(drop).map_err(|failure| failure.error)
}

/// The fixed fields after the magic number and the version. Each is a little-endian `u64`.
struct Header {
    file_length: u64,
    index_length: u64,
    checksum: u64,
}

impl Header {
    const LENGTH: usize = MAGIC.len() + 4 + 3 * 8;
}

/// The checksum of the index, seeded with the file's length, or of a chunk, seeded with its offset.
fn checksum(bytes: &[u8], seed: u64) -> u64 {
    // A fuzzer could never get past a real checksum.
    if cfg!(fuzzing) { 0 } else { xxh3_64_with_seed(bytes, seed) }
}

/// Which graph holds a metadata node. A node refers only to its own graph and to earlier ones.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Tier {
    /// What the module and its symbols refer to. It is in the index.
    Module = 0,
    /// What several bodies refer to. It is decoded with the first of them.
    Shared = 1,
    /// What one body refers to. It is in that body's chunk.
    Private = 2,
}

/// Declares the tags that start each kind of entry. Their values are the format.
macro_rules! tags {
    ($($group:ident { $($name:ident = $value:literal),* })*) => {$(
        mod $group { $(pub(super) const $name: u8 = $value;)* }
    )*};
}

tags! {
    type_tag {
        VOID = 0, LABEL = 1, METADATA = 2, TOKEN = 3, INT = 4, FLOAT = 5, POINTER = 6, VECTOR = 7, ARRAY = 8,
        STRUCT = 9, FUNCTION = 10, TARGET = 11
    }
    constant_tag {
        BITS = 0, WIDE_BITS = 1, ZERO = 2, UNDEF = 3, POISON = 4, BYTES = 5, AGGREGATE = 6, SYMBOL = 7,
        BLOCK_ADDRESS = 8, EXPRESSION = 9, ASM = 10, METADATA = 11
    }
    op_tag {
        BINARY = 0, FNEG = 1, CAST = 2, ICMP = 3, FCMP = 4, SELECT = 5, FREEZE = 6, PHI = 7, ALLOCA = 8, LOAD = 9,
        STORE = 10, GEP = 11, FENCE = 12, CMPXCHG = 13, ATOMIC_RMW = 14, EXTRACT_VALUE = 15, INSERT_VALUE = 16,
        EXTRACT_ELEMENT = 17, INSERT_ELEMENT = 18, SHUFFLE_VECTOR = 19, CALL = 20, INTRINSIC = 21, VA_ARG = 22,
        LANDING_PAD = 23, DEBUG_RECORD = 24, RET = 25, JUMP = 26, BRANCH = 27, SWITCH = 28, INDIRECT_BR = 29,
        INVOKE = 30, CALL_BR = 31, RESUME = 32, UNREACHABLE = 33
    }
    attribute_tag { NONE = 0, INT = 1, TYPE = 2, ARGUMENTS = 3, STRING = 4 }
    operand_tag { NULL = 0, NODE = 1, STRING = 2, CONSTANT = 3, NUMBER = 4, WORDS = 5, LIST = 6 }
    symbol_tag { FUNCTION = 0, GLOBAL = 1, ALIAS = 2, IFUNC = 3, PREFIXED_FUNCTION = 4 }
    value_tag { INST = 0, PARAM = 1, CONSTANT = 2, BLOCK = 3 }
}
