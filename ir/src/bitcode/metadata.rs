//! Metadata. Tuples, strings and constants are kept whole, and of debug information what
//! [source lines](super::lines) need.
//!
//! The module's block makes one graph, and each function's block another that refers into it.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::codes::metadata as code;
use super::stream::{Bits, Block, Fields};
use super::{Decoded, File, corrupt, lines, unknown_record};
use crate::metadata::{Graph, Node, Operand};
use crate::{Constant, Metadata, Name, reading};

/// What one number of metadata stands for.
enum Entry {
    /// A string, by its place in the file.
    String(Range<usize>),
    /// A value, by its number.
    Value(u64),
    /// A node, by its place in the graph.
    Node(u32),
    /// Debug information that is left out.
    Omitted,
}

/// The metadata of one block.
#[derive(Default)]
pub(super) struct MetadataTable {
    entries: Vec<Entry>,
    graph: Arc<Graph>,
}

/// The records of the module's block that speak of the module and its symbols.
#[derive(Default)]
pub(super) struct Annotations {
    pub(super) named: Vec<(Name, Vec<u64>)>,
    /// The number of a symbol's value, then kinds and nodes in turn.
    pub(super) attached: Vec<Vec<u64>>,
    /// Whether some compile unit has more than line tables.
    pub(super) has_rich_debug_info: bool,
}

/// The metadata that can be named at some point: the module's, then that of one more block.
#[derive(Clone, Copy)]
pub(super) struct Visible<'a> {
    pub(super) file: &'a File,
    pub(super) own: &'a MetadataTable,
    /// The constants of a function, with the number of the first.
    pub(super) constants: (usize, &'a [super::constants::Entry]),
}

impl MetadataTable {
    /// Reads a block, whose numbers follow those of the file's table so far.
    pub(super) fn read(
        file: &File,
        mut block: Block<'_>,
        constants: (usize, &[super::constants::Entry]),
    ) -> Decoded<(Self, Annotations)> {
        let (mut table, mut annotations, mut name) =
            (Self::default(), Annotations::default(), Name::default());
        // A node may name later strings and values, so its record waits until all are numbered.
        let (mut records, mut waiting) = (Vec::new(), Vec::new());
        while let Some(record) = block.next_record()? {
            let mut fields = Fields(&block.fields);
            match record {
                code::STRINGS => table.add_strings(&file.content, fields, block.blob.clone())?,
                code::VALUE => table.entries.push(Entry::Value(fields.array::<2>()?[1])),
                code::NAME => name = reading::metadata_name(&fields.bytes::<Vec<_>>()),
                code::NAMED => annotations.named.push((std::mem::take(&mut name), fields.0.into())),
                code::SYMBOL_ATTACHMENTS => annotations.attached.push(fields.0.into()),
                code::INDEX_OFFSET | code::INDEX => {}
                _ if matches!(record, code::TUPLE | code::DISTINCT_TUPLE) || lines::keeps(record, fields) => {
                    annotations.has_rich_debug_info |= lines::announces_more(record, fields);
                    table.entries.push(Entry::Node(records.len() as u32));
                    records.push((record, waiting.len()..waiting.len() + fields.0.len()));
                    waiting.extend_from_slice(fields.0);
                }
                code::FIRST_DEBUG_NODE..=code::LAST_DEBUG_NODE => table.entries.push(Entry::Omitted),
                _ => return Err(unknown_record(record, "metadata")),
            }
        }
        let mut operands = Operands::new(Visible { file, own: &table, constants }, true);
        let nodes =
            records.into_iter().map(|(record, fields)| operands.node(record, Fields(&waiting[fields])));
        table.graph = file.graph_of(nodes.collect::<Decoded<_>>()?);
        Ok((table, annotations))
    }

    /// The blob holds the lengths, and from `offset` on the characters.
    fn add_strings(&mut self, file: &[u8], mut fields: Fields<'_>, blob: Range<usize>) -> Decoded<()> {
        let [count, offset] = fields.array()?;
        let within = |start: usize, length: u64| {
            let end = start.saturating_add(length as usize);
            if end <= blob.end { Ok(start..end) } else { Err(corrupt("a string runs past its record")) }
        };
        let mut previous = within(blob.start, offset)?;
        let mut lengths = Bits::over(file, previous.clone());
        for _ in 0..count {
            previous = within(previous.end, lengths.variable(6))?;
            lengths.check()?;
            self.entries.push(Entry::String(previous.clone()));
        }
        Ok(())
    }
}

impl<'a> Visible<'a> {
    /// An entry with the table that holds it.
    fn entry(self, id: u64) -> Decoded<(&'a MetadataTable, &'a Entry)> {
        let module = &self.file.metadata;
        let (table, index) =
            id.checked_sub(module.entries.len() as u64).map_or((module, id), |index| (self.own, index));
        Ok((table, super::pick(&table.entries, index, "metadata")?))
    }

    fn constant(self, id: u64) -> Option<&'a Constant> {
        let (first, own) = self.constants;
        let entry = self.file.values.get(id as usize).or_else(|| own.get((id as usize).checked_sub(first)?));
        entry?.constant().ok()
    }

    /// The node of this number, unless it is left out.
    pub(super) fn node(self, id: u64) -> Decoded<Option<Metadata>> {
        match self.entry(id)? {
            (table, Entry::Node(index)) => Ok(Metadata::in_graph(&table.graph, *index)),
            (_, Entry::Omitted) => Ok(None),
            _ => Err(corrupt("a string or a value stands where a metadata node should")),
        }
    }

    /// The attachments that these fields give as kinds and nodes in turn.
    pub(super) fn attachments(self, pairs: &[u64]) -> impl Iterator<Item = Decoded<(Name, Metadata)>> {
        let attachment = move |&[kind, id]: &[u64; 2]| {
            let kind = self
                .file
                .metadata_kinds
                .get(&kind)
                .ok_or_else(|| corrupt("a kind of metadata is not defined"))?;
            Ok(self.node(id)?.map(|node| (kind.clone(), node)))
        };
        pairs.as_chunks().0.iter().map(attachment).filter_map(Decoded::transpose)
    }

    /// Any metadata as the argument of a call.
    pub(super) fn argument(self, id: u64) -> Decoded<Metadata> {
        let node = match Operands::new(self, false).operand(id)? {
            Operand::Foreign(node) => return Ok(node),
            Operand::Null => Node::default(),
            operand => reading::bare(operand),
        };
        Ok(reading::first_node(&self.file.graph_of(vec![node])))
    }
}

/// Makes the nodes of one graph.
pub(super) struct Operands<'a> {
    visible: Visible<'a>,
    /// Whether that is the graph of the innermost table, and not a later one.
    is_own_graph: bool,
    strings: FxHashMap<u64, Arc<[u8]>>,
}

impl<'a> Operands<'a> {
    pub(super) fn new(visible: Visible<'a>, is_own_graph: bool) -> Self {
        Self { visible, is_own_graph, strings: FxHashMap::default() }
    }

    fn node(&mut self, record: u32, fields: Fields<'_>) -> Decoded<Node> {
        if !matches!(record, code::TUPLE | code::DISTINCT_TUPLE) {
            return lines::node(self, record, fields);
        }
        let mut operands = Vec::with_capacity(fields.0.len());
        for &field in fields.0 {
            operands.push(self.optional(field)?);
        }
        Ok(Node { distinct: record == code::DISTINCT_TUPLE, operands: operands.into(), ..Node::default() })
    }

    /// The operand whose number is one less than this field, where 0 is `null`.
    pub(super) fn optional(&mut self, field: u64) -> Decoded<Operand> {
        field.checked_sub(1).map_or(Ok(Operand::Null), |id| self.operand(id))
    }

    pub(super) fn operand(&mut self, id: u64) -> Decoded<Operand> {
        let visible = self.visible;
        Ok(match visible.entry(id)? {
            (table, Entry::Node(index)) if self.is_own_graph && std::ptr::eq(table, visible.own) => {
                Operand::Sibling(*index)
            }
            (_, Entry::Node(_) | Entry::Omitted) => visible.node(id)?.map_or(Operand::Null, Operand::Foreign),
            (_, Entry::Value(value)) => {
                visible.constant(*value).cloned().map_or(Operand::Null, Operand::Constant)
            }
            (_, Entry::String(place)) => {
                let string =
                    self.strings.entry(id).or_insert_with(|| visible.file.content[place.clone()].into());
                Operand::String(Arc::clone(string))
            }
        })
    }
}

/// The names of the kinds of attachment, by their number in the file.
pub(super) fn read_kinds(mut block: Block<'_>) -> Decoded<FxHashMap<u64, Name>> {
    let mut kinds = FxHashMap::default();
    while let Some(record) = block.next_record()? {
        let mut fields = Fields(&block.fields);
        match record {
            code::KIND => kinds.insert(
                fields.next()?,
                reading::metadata_name(&fields.bytes::<smallvec::SmallVec<[u8; 64]>>()),
            ),
            _ => return Err(unknown_record(record, "metadata kinds")),
        };
    }
    Ok(kinds)
}
