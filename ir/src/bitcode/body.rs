//! A function's block: its numbering of values, its blocks, names and attachments.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::codes::{block, inst, metadata as metadata_code, name};
use super::constants::{self, Entry};
use super::metadata::{MetadataTable, Operands, Visible};
use super::stream::{self, Fields, Item, Span};
use super::{Decoded, Definition, File, corrupt, lines, pick, unknown_record};
use crate::reading::Assembler;
use crate::{Block, Body, Bundle, Convention, DetailsId, Inst, Metadata, Name, SymbolId, Type, Value};

/// The bytes that an instruction takes in typical bitcode, for guessing the size of a body.
const BYTES_PER_INSTRUCTION: usize = 6;

/// Decodes the body of a function. It is not verified yet.
pub(super) fn decode(file: &File, function: SymbolId, definition: &Definition) -> Decoded<Body> {
    let params = file.types.signature(definition.ty).map_or(&[][..], |signature| &signature.params);
    let size = definition.span.bytes.len() / BYTES_PER_INSTRUCTION;
    let mut decoder = Decoder::new(file, size);
    decoder.code.begin(params, size);
    decoder.locals.extend((0..params.len() as u32).map(Value::param));
    let personality = definition.personality.clone().map(|personality| decoder.code.constant(personality));
    decoder.code.body.set_personality(personality);

    let (mut items, mut has_foreign_users) = (file.enter(&definition.span), false);
    while let Some(item) = items.next()? {
        let mut fields = Fields(&items.fields);
        match item {
            Item::Block(span) => decoder.inner_block(&span)?,
            Item::Record(inst::BLOCK_COUNT) => decoder.block_count = fields.next()?.min(Value::LIMIT.into()),
            Item::Record(inst::LOCATION) => decoder.locate(Some(fields.array()?))?,
            Item::Record(inst::SAME_LOCATION) => decoder.locate(None)?,
            Item::Record(inst::BLOCK_ADDRESS_USERS) => has_foreign_users = true,
            Item::Record(inst::FIRST_DEBUG_RECORD..=inst::LAST_DEBUG_RECORD) => {}
            Item::Record(inst::BUNDLE) => decoder.bundle(fields)?,
            Item::Record(code) => decoder.append(code, fields)?,
        }
    }
    if !decoder.is_block_closed || decoder.code.body.blocks().len() as u64 != decoder.block_count {
        return Err(corrupt("the function ends before its last block does"));
    }
    decoder.attach()?;
    let labels = match has_foreign_users || decoder.takes_addresses {
        true => Some(file.all_labels(function)?),
        false => file.module_labels.get(&function),
    };
    for (&position, &label) in labels.into_iter().flat_map(|labels| &labels.0) {
        decoder.code.body.set_label(decoder.block(position)?, Some(label));
    }
    let Decoder { mut code, early_uses, locals, .. } = decoder;
    let values = early_uses.iter().map(|&local| pick(&locals, local.into(), "value").copied());
    let values = values.collect::<Decoded<Vec<_>>>()?;
    Ok(code.finish(|key| values[key]))
}

/// One record of an instruction, which metadata names by its position.
#[derive(Clone, Copy)]
struct Recorded {
    /// `None` for a marker that was dropped.
    inst: Option<Inst>,
    /// The number of its location and of its other attachments, from 1, where 0 is none.
    location: u32,
    attachments: u32,
}

/// Values of some kind, each numbered from 1 when it is first seen.
#[derive(Default)]
struct Numbered<T> {
    all: Vec<T>,
    numbers: FxHashMap<T, u32>,
}

impl<T: Clone + Eq + std::hash::Hash> Numbered<T> {
    fn number(&mut self, value: T) -> u32 {
        *self.numbers.entry(value).or_insert_with_key(|new| {
            self.all.push(new.clone());
            self.all.len() as u32
        })
    }
}

pub(super) struct Decoder<'a> {
    pub(super) file: &'a File,
    pub(super) code: Assembler,
    /// The values whose numbers follow the module's: parameters, constants, then results.
    locals: Vec<Value>,
    /// The index in `locals` that each placeholder stands for.
    early_uses: Vec<u32>,
    constants: (usize, Vec<Entry>),
    metadata: MetadataTable,
    block_count: u64,
    is_block_closed: bool,
    takes_addresses: bool,
    recorded: Vec<Recorded>,
    /// Line, column, scope and the place of inlining.
    locations: Numbered<[u64; 4]>,
    last_location: u32,
    /// Kinds and nodes in turn.
    attachments: Numbered<SmallVec<[u64; 4]>>,
    /// By the number of the attributes, and the convention.
    pub(super) call_details: FxHashMap<(u64, Convention), DetailsId>,
    /// The bundles that wait for their call, and their inputs.
    pub(super) bundles: (Vec<Bundle>, Vec<Value>),
}

impl<'a> Decoder<'a> {
    fn new(file: &'a File, insts: usize) -> Self {
        Self {
            file,
            code: Assembler::default(),
            locals: Vec::with_capacity(insts),
            early_uses: Vec::new(),
            constants: (0, Vec::new()),
            metadata: MetadataTable::default(),
            block_count: 0,
            is_block_closed: false,
            takes_addresses: false,
            recorded: Vec::with_capacity(insts),
            locations: Numbered::default(),
            last_location: 0,
            attachments: Numbered::default(),
            call_details: FxHashMap::default(),
            bundles: Default::default(),
        }
    }

    #[inline]
    fn append(&mut self, code: u32, fields: Fields<'_>) -> Decoded<()> {
        if std::mem::take(&mut self.is_block_closed) {
            self.code.open_block();
        }
        let inst = self.instruction(code, fields)?;
        self.recorded.push(Recorded { inst, location: 0, attachments: 0 });
        let Some(inst) = inst else { return Ok(()) };
        let data = self.code.body[inst];
        if data.ty != Type::VOID {
            self.locals.push(inst.into());
        }
        if data.op.is_terminator() {
            self.code.close_block();
            self.is_block_closed = true;
        }
        Ok(())
    }

    fn inner_block(&mut self, span: &Span) -> Decoded<()> {
        let (file, records) = (self.file, self.file.enter(span));
        match span.id {
            block::CONSTANTS => {
                let first = self.next_value() as usize;
                let entries = constants::read(file, records, first, |function, block| {
                    self.takes_addresses = true;
                    file.label(function, block)
                })?;
                for entry in &entries {
                    self.locals.push(self.code.constant(entry.constant()?.clone()));
                }
                self.constants = (first, entries);
            }
            block::METADATA => {
                self.metadata = MetadataTable::read(file, records, self.visible().constants)?.0
            }
            block::ATTACHMENTS => self.read_attachments(records)?,
            block::VALUE_NAMES => self.read_names(records)?,
            _ => {}
        }
        Ok(())
    }

    pub(super) fn visible(&self) -> Visible<'_> {
        Visible { file: self.file, own: &self.metadata, constants: (self.constants.0, &self.constants.1) }
    }

    fn read_names(&mut self, mut records: stream::Block<'_>) -> Decoded<()> {
        while let Some(code) = records.next_record()? {
            let mut fields = Fields(&records.fields);
            let value = match (code, fields.next()?) {
                (name::VALUE, id) => {
                    *pick(&self.locals, id.wrapping_sub(self.file.values.len() as u64), "value")?
                }
                (name::BLOCK, position) => self.block(position)?.into(),
                _ => return Err(unknown_record(code, "names")),
            };
            if !value.is_constant() && !fields.is_empty() {
                self.code
                    .body
                    .set_name(value, String::from_utf8_lossy(&fields.bytes::<SmallVec<[u8; 64]>>()));
            }
        }
        Ok(())
    }

    /// Gives the latest instruction this location, or else the one that was given last.
    fn locate(&mut self, location: Option<[u64; 4]>) -> Decoded<()> {
        if let Some(location) = location {
            self.last_location = self.locations.number(location);
        }
        let latest =
            self.recorded.last_mut().ok_or_else(|| corrupt("a location belongs to no instruction"))?;
        latest.location = self.last_location;
        Ok(())
    }

    fn read_attachments(&mut self, mut records: stream::Block<'_>) -> Decoded<()> {
        while records.next_record()?.is_some() {
            match &records.fields[..] {
                [position, pairs @ ..] if pairs.len() % 2 == 0 => {
                    pick(&self.recorded, *position, "instruction")?;
                    self.recorded[*position as usize].attachments =
                        self.attachments.number(SmallVec::from_slice(pairs));
                }
                pairs => {
                    let own = self.visible().attachments(pairs).collect::<Decoded<_>>()?;
                    self.code.body.set_attachments(own);
                }
            }
        }
        Ok(())
    }

    /// Adds each instruction's location and attachments to its details.
    fn attach(&mut self) -> Decoded<()> {
        let mut operands = Operands::new(self.visible(), false);
        let nodes = self.locations.all.iter().map(|&[line, column, scope, inlined_at]| {
            let fields = [0, line, column, scope.wrapping_sub(1), inlined_at];
            lines::node(&mut operands, metadata_code::LOCATION, Fields(&fields))
        });
        let locations = self.file.graph_of(nodes.collect::<Decoded<_>>()?);
        let mut shared =
            FxHashMap::with_capacity_and_hasher(2 * self.attachments.all.len(), Default::default());
        for Recorded { inst, location, attachments } in std::mem::take(&mut self.recorded) {
            let Some(inst) = inst.filter(|_| location != 0 || attachments != 0) else { continue };
            let plain = self.code.body[inst].details;
            self.code.body[inst].details = match shared.get(&(plain, location, attachments)) {
                Some(&known) => known,
                None => {
                    let line = Metadata::in_graph(&locations, location.wrapping_sub(1));
                    let line = line.map(|line| Ok((Name::new_static("dbg"), line)));
                    let pairs = self.attachments.all.get((attachments as usize).wrapping_sub(1));
                    let others = self.visible().attachments(pairs.map_or(&[], |pairs| pairs));
                    let all = line.into_iter().chain(others).collect::<Decoded<_>>()?;
                    let details = self.code.amend(plain, |details| details.attachments = all);
                    *shared.entry((plain, location, attachments)).or_insert(details)
                }
            };
        }
        Ok(())
    }

    /// The number that the next result gets.
    #[inline(always)]
    fn next_value(&self) -> u32 {
        (self.file.values.len() + self.locals.len()) as u32
    }

    /// The number of the value that lies this far before the next. A later one wraps around.
    #[inline(always)]
    pub(super) fn absolute(&self, distance: u64) -> u32 {
        self.next_value().wrapping_sub(distance as u32)
    }

    /// The value of this number, as an operand.
    #[inline(always)]
    pub(super) fn value(&mut self, id: u32) -> Decoded<Value> {
        match id.checked_sub(self.file.values.len() as u32) {
            Some(local) => {
                Ok(self.locals.get(local as usize).copied().unwrap_or_else(|| self.early_use(local)))
            }
            None => self.module_value(id),
        }
    }

    fn module_value(&mut self, id: u32) -> Decoded<Value> {
        Ok(self.code.constant(self.file.values[id as usize].constant()?.clone()))
    }

    fn early_use(&mut self, local: u32) -> Value {
        self.early_uses.push(local);
        self.code.placeholder(self.early_uses.len() - 1)
    }

    /// Makes the value of this number the next operand.
    #[inline]
    pub(super) fn push(&mut self, id: u32) -> Decoded<()> {
        self.value(id).map(|value| self.code.operands.push(value))
    }

    /// Reads a value whose type is known as the next operand.
    #[inline]
    pub(super) fn operand(&mut self, fields: &mut Fields<'_>) -> Decoded<()> {
        self.push(self.absolute(fields.next()?))
    }

    /// Reads a value as the next operand, and gives its type, which follows if the value comes later.
    #[inline(always)]
    pub(super) fn typed_operand(&mut self, fields: &mut Fields<'_>) -> Decoded<Type> {
        let id = self.absolute(fields.next()?);
        let value = self.value(id)?;
        self.code.operands.push(value);
        if id < self.next_value() { Ok(self.code.body.type_of(value)) } else { self.ty(fields) }
    }

    #[inline]
    pub(super) fn ty(&self, fields: &mut Fields<'_>) -> Decoded<Type> {
        self.file.type_table.get(fields.next()?)
    }

    #[inline]
    fn block(&self, position: u64) -> Decoded<Block> {
        if position < self.block_count {
            Ok(Block::from_u32(position as u32))
        } else {
            Err(corrupt("a block does not exist"))
        }
    }

    /// Makes the block at this position the next operand.
    #[inline]
    pub(super) fn target(&mut self, position: u64) -> Decoded<()> {
        self.block(position).map(|block| self.code.operands.push(block.into()))
    }
}
