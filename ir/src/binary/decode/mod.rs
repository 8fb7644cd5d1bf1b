//! Opens a file: checks its header, decodes its index, and leaves each body for its first use.
//!
//! A checksum only shows that bytes are as they were written, not that they were written by us. So all
//! that is decoded also goes through the verifier.

mod body;
mod tables;
mod values;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use tables::Tables;
use values::Values;

use super::wire::{Damage, Decoded, Source};
use super::{Header, MAGIC, Tier, VERSION, checksum, symbol_tag};
use crate::metadata::Graph;
use crate::module::{Form, Summary};
use crate::verify::Referent;
use crate::{
    Comdat, ComdatKind, Convention, Error, Function, Global, Indirect, LazyBody, Module, Name, Result,
    Symbol, SymbolKind, Types, Unit, verify,
};

/// What the bodies of one file share until they are decoded.
struct File {
    name: Name,
    bytes: Arc<Vec<u8>>,
    /// The checksum of the index, which has those of the chunks.
    identity: u64,
    /// Where the chunks start.
    index_end: usize,
    tables: Tables,
    /// It is set once the symbols are decoded, before any body can be.
    referents: OnceLock<Vec<Referent>>,
    module_graph: Option<Arc<Graph>>,
    shared_chunk: Chunk,
    shared_graph: OnceLock<Result<Option<Arc<Graph>>, Box<str>>>,
}

/// A part of the file that is decoded by itself.
struct Chunk {
    /// Its place among the chunks.
    range: Range<usize>,
    checksum: u64,
}

/// The module in `bytes`. It keeps them for as long as it has a body.
pub(crate) fn open(types: &Types, name: Name, bytes: Vec<u8>) -> Result<Module> {
    let bytes = Arc::new(bytes);
    let index = index_of(&bytes).map_err(|message| Error::Input { file: name.clone(), message })?;
    let module =
        decode_index(types, &name, index, &bytes).map_err(|damage| damaged(&name, "its index", damage))?;
    for (id, _) in module.symbols() {
        verify::declaration(&module, id).map_err(|error| damaged(&name, "its index", error.into()))?;
    }
    Ok(module)
}

fn damaged(file: &Name, part: &str, damage: Damage) -> Error {
    Error::Input { file: file.clone(), message: format!("the file is damaged in {part}: {}", damage.0) }
}

/// Checks the header and the checksum of the index.
fn index_of(file: &[u8]) -> Result<&[u8], String> {
    let source = &mut Source(file);
    let cut_short = |_| "the file is truncated within its header";
    if source.fixed().map_err(cut_short)? != *MAGIC {
        return Err("the file is damaged in its magic number; was it copied as text?".into());
    }
    match u32::from_le_bytes(source.fixed().map_err(cut_short)?) {
        1..=VERSION => {}
        0 => return Err("the file is damaged: there is no format 0".into()),
        newer => {
            return Err(format!(
                "the file is of format {newer}, and this release reads up to format {VERSION}; \
                 use a newer release, or pack the module again"
            ));
        }
    }
    let mut word = || source.word().map_err(cut_short);
    let header = Header { file_length: word()?, index_length: word()?, checksum: word()? };
    let (length, expected) = (file.len() as u64, header.file_length);
    if length != expected {
        let fault = if length < expected { "truncated" } else { "damaged" };
        return Err(format!("the file is {fault}: it has {length} bytes, and its header says {expected}"));
    }
    let index = source.0.get(..header.index_length as usize);
    let index = index.filter(|index| checksum(index, length) == header.checksum);
    Ok(index.ok_or("the file is damaged in its index: the checksum does not match")?)
}

fn decode_index(types: &Types, name: &Name, index: &[u8], bytes: &Arc<Vec<u8>>) -> Decoded<Module> {
    let mut source = Source(index);
    let tables = Tables::decode(&mut source, types)?;
    let mut module = Module::new(types, name.clone());
    module.set_unit(Unit(source.word()?));
    for property in [&mut module.source_filename, &mut module.triple, &mut module.data_layout] {
        *property = tables.optional_name(&mut source)?.cloned();
    }
    module.assembly = source.list(|source| source.bytes().map(Box::from))?;

    let mut values = Values { tables: &tables, graphs: [None; 3] };
    let module_graph = values.graph(&mut source, Tier::Module)?;
    values.graphs[Tier::Module as usize] = module_graph.as_ref();
    let mut chunks_end = 0;
    let shared_chunk = Chunk::decode(&mut source, &mut chunks_end)?;
    module.named_metadata = source
        .list(|source| Ok((tables.name(source)?.clone(), source.list(|source| values.node(source))?)))?;

    let profiles: Vec<usize> = source.list(Source::narrow)?;
    let file = Arc::new(File {
        name: name.clone(),
        bytes: Arc::clone(bytes),
        identity: u64::from_le_bytes(*bytes[..Header::LENGTH].last_chunk().expect("the header ends with it")),
        index_end: Header::LENGTH + index.len(),
        referents: OnceLock::new(),
        tables,
        module_graph,
        shared_chunk,
        shared_graph: OnceLock::new(),
    });
    module.reserve(profiles.len());
    let mut referents = Vec::with_capacity(profiles.len());
    for position in profiles {
        let profile = file.tables.profiles.get(position).ok_or("a profile is missing")?;
        let symbol = file.symbol(&mut source, profile, &mut chunks_end)?;
        referents.push(Referent::of(&symbol));
        module.add(symbol)?;
    }
    file.referents.get_or_init(|| referents);
    source.finish()?;
    if bytes.len() - file.index_end != chunks_end {
        return Err("its chunks do not fill the file".into());
    }
    Ok(module)
}

impl Chunk {
    fn decode(source: &mut Source, chunks_end: &mut usize) -> Decoded<Self> {
        let start = *chunks_end;
        *chunks_end = start.saturating_add(source.narrow()?);
        Ok(Self { range: start..*chunks_end, checksum: source.word()? })
    }
}

impl File {
    /// The bytes of a chunk, if its checksum matches.
    fn read(&self, chunk: &Chunk) -> Decoded<Source<'_>> {
        let bytes = self.bytes[self.index_end..].get(chunk.range.clone());
        let bytes = bytes.filter(|bytes| checksum(bytes, chunk.range.start as u64) == chunk.checksum);
        Ok(Source(bytes.ok_or("the checksum does not match")?))
    }

    fn values(&self) -> Values<'_> {
        Values { tables: &self.tables, graphs: [self.module_graph.as_ref(), None, None] }
    }

    fn symbol(
        self: &Arc<Self>,
        source: &mut Source,
        profile: &Symbol,
        chunks_end: &mut usize,
    ) -> Decoded<Symbol> {
        let (tables, values) = (&self.tables, self.values());
        let name = Name::new(source.text()?);
        let comdat = match source.flags()? {
            [true] => Some(Comdat {
                name: source.text()?.into(),
                kind: tables.keyword(source, ComdatKind::from_keyword)?,
            }),
            [false] => None,
        };
        let (attachments, ty) = (values.attachments(source)?, tables.ty(source)?);
        let kind = match source.byte()? {
            tag @ (symbol_tag::FUNCTION | symbol_tag::PREFIXED_FUNCTION) => {
                let prefix = (tag != symbol_tag::FUNCTION).then(|| values.constant(source)).transpose()?;
                let ([is_defined, has_prepared, has_labels], convention) =
                    (source.flags()?, Convention(source.narrow()?));
                let attributes = source.entry(&tables.attributes)?.clone();
                let chunk = is_defined.then(|| Chunk::decode(source, chunks_end)).transpose()?;
                let prepared = has_prepared.then(|| Chunk::decode(source, chunks_end)).transpose()?;
                let label_bound = has_labels.then(|| source.number()).transpose()?;
                let body = chunk.map(|pristine| {
                    let summary = Summary { has_prepared, label_bound };
                    let (file, name) = (Arc::clone(self), name.clone());
                    LazyBody::deferred((self.identity, pristine.range.start), summary, move |form| {
                        let chunk = match (form, &prepared) {
                            (Form::Prepared, Some(prepared)) => prepared,
                            _ => &pristine,
                        };
                        let body = file.body(&name, (ty, label_bound), chunk);
                        body.map_err(|damage| damaged(&file.name, &format!("the body of @{name}"), damage))
                    })
                });
                SymbolKind::Function(Function { ty, convention, attributes, prefix, body })
            }
            symbol_tag::GLOBAL => {
                let [is_defined, constant, externally_initialized] = source.flags()?;
                let attributes = source.entry(&tables.attributes)?.clone();
                let initializer = is_defined.then(|| values.constant(source)).transpose()?;
                SymbolKind::Global(Global { ty, constant, externally_initialized, attributes, initializer })
            }
            symbol_tag::ALIAS => SymbolKind::Alias(Indirect { ty, target: values.constant(source)? }),
            symbol_tag::IFUNC => SymbolKind::IFunc(Indirect { ty, target: values.constant(source)? }),
            _ => return Err("a symbol is of no known kind".into()),
        };
        let (section, remarks) = (profile.section.clone(), profile.remarks.clone());
        Ok(Symbol { name, section, comdat, remarks, attachments, kind, ..*profile })
    }
}
