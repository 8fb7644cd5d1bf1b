//! Reads the bitcode of LLVM 15 to 22.
//!
//! Opening a file reads what its symbols need, and only notes where each function's block lies. A body is
//! decoded and verified on first use, on any thread, from the [`File`] that all bodies share. Of debug
//! information, only [source lines](lines) are kept.

mod attributes;
mod body;
mod codes;
mod constants;
mod instructions;
mod labels;
mod lines;
mod metadata;
mod stream;
mod symbols;
mod types;

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};

use codes::{block, identification};
use constants::Entry;
use labels::Labels;
use metadata::{Annotations, MetadataTable, Visible};
use rustc_hash::FxHashMap;
use stream::{Block, BlockInfo, Fields, Item, Span};
use symbols::Declarations;

use crate::metadata::{Graph, Node};
use crate::module::Summary;
use crate::{
    Body, Constant, Error, LazyBody, Module, Name, Result, SymbolId, SymbolKind, Type, Types, Unit, limits,
    reading, verify,
};

/// The releases of LLVM whose bitcode is read.
const RELEASES: RangeInclusive<u32> = 15..=22;

/// A failure is a message, which [`File::error`] completes.
type Decoded<T> = std::result::Result<T, String>;

/// Opens a module. Messages call it `name`.
pub(crate) fn module(types: &Types, name: &str, content: Vec<u8>) -> Result<Module> {
    let mut module = Module::new(types, name);
    module.set_unit(Unit::derived_from(&*content));
    let content = Arc::new(content);
    let mut file =
        File { name: name.into(), types: types.clone(), content: Arc::clone(&content), ..File::default() };
    file.open(&content, &mut module).map_err(|message| file.error(message))?;
    file.referents = module.symbols().map(|(_, symbol)| verify::Referent::of(symbol)).collect();

    let file = Arc::new(file);
    for id in
        (0..file.symbols.len() as u32).map(SymbolId::from_u32).filter(|&id| file.definition(id).is_some())
    {
        let file = Arc::clone(&file);
        module.set_body(
            id,
            LazyBody::deferred((module.unit().0, id.as_u32() as usize), Summary::default(), move |_| {
                file.body(id)
            }),
        )?;
    }
    module
        .symbols()
        .try_for_each(|(id, _)| verify::declaration(&module, id))
        .map_err(|error| file.error(error))?;
    Ok(module)
}

/// A file with the tables that its bodies refer to.
#[derive(Default)]
struct File {
    name: Name,
    /// What the program that wrote it calls itself, such as `LLVM22.1.0`.
    producer: Option<Name>,
    content: Arc<Vec<u8>>,
    types: Types,
    info: BlockInfo,
    type_table: types::TypeTable,
    attributes: attributes::AttributeTable,
    /// The declarations, then the module's constants.
    values: Vec<Entry>,
    /// By [`SymbolId`].
    symbols: Vec<Declared>,
    referents: Vec<verify::Referent>,
    metadata: MetadataTable,
    metadata_kinds: FxHashMap<u64, Name>,
    bundle_tags: Vec<Name>,
    sync_scopes: Vec<Name>,
    module_labels: FxHashMap<SymbolId, Labels>,
    stack_space: u64,
}

/// What bodies need to know of a symbol.
struct Declared {
    name: Name,
    definition: Option<Box<Definition>>,
}

/// A function that has a body.
struct Definition {
    ty: Type,
    span: Span,
    personality: Option<Constant>,
    all_labels: OnceLock<Decoded<Labels>>,
}

/// The blocks of a module that wait until its symbols are known.
#[derive(Default)]
struct Postponed {
    constants: Option<Span>,
    metadata: Option<Span>,
    functions: Vec<Span>,
}

impl File {
    /// Fills in the tables, and all of the module but its bodies.
    fn open(&mut self, content: &[u8], module: &mut Module) -> Decoded<()> {
        let (span, strings) = self.find_module(content)?;
        let (mut declarations, mut postponed) = (Declarations::new(strings), Postponed::default());
        let mut items = Block::enter_plain(content, &span);
        while let Some(item) = items.next()? {
            match item {
                Item::Record(code) => declarations.record(self, module, code, Fields(&items.fields))?,
                Item::Block(span) => self.table(content, span, &mut postponed)?,
            }
        }
        self.stack_space = reading::data_layout::default_address_space(module, 'A');
        if declarations.defined.len() != postponed.functions.len() {
            return Err(corrupt("its functions and its bodies do not match"));
        }
        for (id, span) in declarations.defined.into_iter().zip(postponed.functions) {
            if span.bytes.len() > limits::BODY_BYTES {
                return Err(format!("a function takes at most {} bytes", limits::BODY_BYTES));
            }
            let definition = Definition {
                ty: module[id].value_type(),
                span,
                personality: None,
                all_labels: OnceLock::new(),
            };
            self.symbols[id.as_u32() as usize].definition = Some(Box::new(definition));
        }

        if let Some(span) = postponed.constants {
            let mut labels = FxHashMap::<_, Labels>::default();
            let label = |function, block| Ok(labels.entry(function).or_default().assign(block));
            let constants = constants::read(self, self.enter(&span), self.values.len(), label)?;
            self.values.extend(constants);
            self.module_labels = labels;
        }
        for (symbol, id) in declarations.awaited {
            let constant = pick(&self.values, id, "constant")?.constant()?.clone();
            match (module.kind_mut(symbol), &mut self.symbols[symbol.as_u32() as usize].definition) {
                (SymbolKind::Global(global), _) => global.initializer = Some(constant),
                (SymbolKind::Alias(indirect) | SymbolKind::IFunc(indirect), _) => indirect.target = constant,
                (SymbolKind::Function(_), Some(definition)) => definition.personality = Some(constant),
                (SymbolKind::Function(_), None) => {}
            }
        }
        for (symbol, id) in declarations.prefixed {
            if let SymbolKind::Function(function) = module.kind_mut(symbol) {
                function.prefix = Some(pick(&self.values, id, "constant")?.constant()?.clone());
            }
        }
        if let Some(span) = postponed.metadata {
            let annotations;
            (self.metadata, annotations) = MetadataTable::read(self, self.enter(&span), (0, &[]))?;
            self.annotate(module, annotations)?;
        }
        Ok(())
    }

    /// The module's block and the string table, from a producer that we know.
    fn find_module<'a>(&mut self, content: &'a [u8]) -> Decoded<(Span, &'a [u8])> {
        const MAGIC: [u8; 4] = *b"BC\xc0\xde";
        // Apple's tools put a header in front, which gives the place and the size of the stream.
        let (start, length) = match content.as_chunks().0 {
            [MAGIC, ..] => (0, content.len()),
            [_, _, start, length, ..] => {
                (u32::from_le_bytes(*start) as usize, u32::from_le_bytes(*length) as usize)
            }
            _ => (0, 0),
        };
        if start % 4 != 0
            || !content.get(start..start + length).is_some_and(|stream| stream.starts_with(&MAGIC))
        {
            return Err(corrupt("its header points at no bitcode"));
        }
        let (mut module, mut strings) = (None, None);
        for span in stream::outer_blocks(content, start + MAGIC.len()..start + length) {
            let span = span?;
            let mut records = Block::enter_plain(content, &span);
            match span.id {
                block::IDENTIFICATION => self.identify(records)?,
                block::MODULE if module.is_some() => {
                    return Err("a file of several modules is unsupported".into());
                }
                block::MODULE => module = Some(span),
                block::STRING_TABLE => strings = records.next_record()?.map(|_| &content[records.blob]),
                _ => {}
            }
        }
        module.zip(strings).ok_or_else(|| corrupt("it lacks its module or its string table"))
    }

    fn identify(&mut self, mut records: Block<'_>) -> Decoded<()> {
        let mut epoch = 0;
        while let Some(code) = records.next_record()? {
            let mut fields = Fields(&records.fields);
            match code {
                identification::PRODUCER => {
                    let name: Vec<_> = fields.bytes();
                    self.producer = Some(
                        name.iter().take(100).flat_map(|byte| byte.escape_ascii()).map(char::from).collect(),
                    );
                }
                identification::EPOCH => epoch = fields.next()?,
                _ => return Err(unknown_record(code, "the identification")),
            }
        }
        let (first, last) = RELEASES.into_inner();
        match self.release() {
            release if release > last || epoch != 0 => Err(format!(
                "the bitcode is newer than LLVM {last}'s; its text from `llvm-dis` may still be readable"
            )),
            release if release < first => {
                Err(format!("the bitcode is older than LLVM {first}'s; `llvm-dis` upgrades it"))
            }
            _ => Ok(()),
        }
    }

    /// The producer's major version. Vendors who number their own way count as the newest.
    fn release(&self) -> u32 {
        let version = self.producer.as_deref().and_then(|producer| producer.strip_prefix("LLVM"));
        version.and_then(|version| version.split('.').next()?.parse().ok()).unwrap_or(*RELEASES.end())
    }

    /// Reads one block of the module, or postpones it.
    fn table(&mut self, content: &[u8], span: Span, postponed: &mut Postponed) -> Decoded<()> {
        if span.id == block::FUNCTION {
            postponed.functions.push(span);
            return Ok(());
        } else if self.info.absorb(content, &span)? {
            return Ok(());
        }
        let (release, mut records) = (self.release(), Block::enter(content, &span, &self.info));
        match span.id {
            block::TYPES => self.type_table.read(&self.types, records)?,
            block::ATTRIBUTE_GROUPS => self.attributes.read_groups(&self.type_table, release, records)?,
            block::ATTRIBUTE_LISTS => self.attributes.read_lists(records)?,
            block::METADATA_KINDS => self.metadata_kinds = metadata::read_kinds(records)?,
            block::BUNDLE_TAGS | block::SYNC_SCOPES => {
                let names =
                    if span.id == block::BUNDLE_TAGS { &mut self.bundle_tags } else { &mut self.sync_scopes };
                while records.next_record()?.is_some() {
                    names.push(Fields(&records.fields).name()?);
                }
            }
            block::CONSTANTS | block::METADATA => {
                let place = if span.id == block::CONSTANTS {
                    &mut postponed.constants
                } else {
                    &mut postponed.metadata
                };
                if place.replace(span).is_some() {
                    return Err(corrupt("the module has two blocks of one kind"));
                }
            }
            // Summaries, use-list orders and the like do not change what a module means.
            _ => {}
        }
        Ok(())
    }

    fn annotate(&self, module: &mut Module, annotations: Annotations) -> Decoded<()> {
        let none = MetadataTable::default();
        let visible = Visible { file: self, own: &none, constants: (0, &[]) };
        module.lacks_rich_debug_info = annotations.has_rich_debug_info;
        for (name, ids) in annotations.named {
            let nodes = ids.into_iter().filter_map(|id| visible.node(id).transpose());
            module.named_metadata.push((name, nodes.collect::<Decoded<_>>()?));
        }
        for record in annotations.attached {
            let mut fields = Fields(&record);
            let value = pick(&self.values, fields.next()?, "symbol")?;
            let Some(id) = value.constant().ok().and_then(Constant::as_symbol) else { continue };
            let attachments = visible.attachments(fields.0).collect::<Decoded<_>>()?;
            module.edit(id, |symbol| symbol.attachments = attachments).map_err(corrupt)?;
        }
        Ok(())
    }

    /// Decodes and verifies the body of a function that has one.
    fn body(&self, function: SymbolId) -> Result<Body> {
        let name = &self.symbols[function.as_u32() as usize].name;
        let definition = self.definition(function).ok_or_else(|| Error::NoBody(name.clone()))?;
        let body = body::decode(self, function, definition)
            .map_err(|cause| self.error(format_args!("in @{name}: {cause}")))?;
        verify::body(&self.types, name, definition.ty, &body, &|id| {
            self.referents.get(id.as_u32() as usize).copied()
        })
        .map_err(|error| self.error(error))?;
        Ok(body)
    }

    fn definition(&self, symbol: SymbolId) -> Option<&Definition> {
        self.symbols.get(symbol.as_u32() as usize)?.definition.as_deref()
    }

    fn enter(&self, span: &Span) -> Block<'_> {
        Block::enter(&self.content, span, &self.info)
    }

    /// A graph of these nodes, whose constants name this file's symbols.
    fn graph_of(&self, nodes: Vec<Node>) -> Arc<Graph> {
        Arc::new(reading::graph(nodes, |symbol| self.symbols[symbol.as_u32() as usize].name.clone()))
    }

    fn error(&self, cause: impl Display) -> Error {
        let producer = self.producer.as_deref().unwrap_or("an unknown producer");
        Error::Input { file: self.name.clone(), message: format!("{cause} (bitcode from {producer})") }
    }
}

/// The entry of a table that a field numbers.
#[inline]
fn pick<'a, T>(table: &'a [T], index: u64, what: &str) -> Decoded<&'a T> {
    table.get(index as usize).ok_or_else(|| corrupt(format_args!("there is no {what} {index}")))
}

fn to_name(bytes: &[u8]) -> Decoded<Name> {
    str::from_utf8(bytes).map(Name::new).map_err(|_| "a name that is not UTF-8 is unsupported".into())
}

#[cold]
fn corrupt(sign: impl Display) -> String {
    format!("the file is truncated or corrupt: {sign}")
}

#[cold]
fn unknown_record(code: u32, place: &str) -> String {
    format!("record {code} is unknown in the block of {place}")
}
