//! Function bodies.
//!
//! A body is position independent: its only tie to a module is the symbols in its table of constants.
//! The rest, its code, is shared between copies until one of them is edited. So moving a body within a
//! type context maps that one table, and never visits an instruction.
//!
//! There are no use lists. A pass collects its replacements in a [`Substitution`] and applies them in
//! one sweep, and inserts by rebuilding a block's list: [`Body::take_insts`], then [`Body::append`].

mod builder;
mod cfg;
mod cloner;
mod compact;
mod compare;
mod constants;
mod demote;
mod dominators;
mod edit;
mod effects;
mod handles;
mod place;

use std::mem::take;
use std::ops::{Deref, Index, IndexMut, Range};
use std::sync::Arc;

pub use builder::{Builder, Variable};
pub use cfg::Cfg;
pub use cloner::Cloner;
use cranelift_entity::{EntityRef, Keys, PrimaryMap};
pub use demote::Variables;
pub use dominators::Dominators;
pub use edit::Substitution;
pub use effects::Effects;
pub use handles::{Block, ConstantId, DetailsId, Inst, Label, Value, ValueKind};
pub use place::{Inlined, InlinedCall, Origin, Place, Position, RootedLocal, Safepoint, Steps};
use rustc_hash::FxHashMap;

use crate::{Attachments, Attributes, Constant, Convention, Flags, Name, Op, SymbolId, Type};

/// The code of one function, in SSA form. Cloning a finished body copies only its constants.
#[derive(Clone, Debug)]
pub struct Body {
    code: Held,
    constants: PrimaryMap<ConstantId, Constant>,
    /// Finds `constants[..indexed]` by value. It is built on demand, and dropped by `finish`.
    constant_index: FxHashMap<Constant, ConstantId>,
    indexed: usize,
    /// For a long list of operands that has room to grow: where that ends, by where the list starts.
    rooms: FxHashMap<usize, usize>,
}

#[derive(Clone, Debug)]
struct Code {
    params: Vec<Type>,
    insts: PrimaryMap<Inst, InstData>,
    operands: Vec<Value>,
    blocks: PrimaryMap<Block, BlockData>,
    details: PrimaryMap<DetailsId, Details>,
    personality: Option<Value>,
    /// The entry that holds the function's own attachments.
    own_details: DetailsId,
    names: FxHashMap<Value, Name>,
}

/// Copy-on-write, without the atomic operation that `Arc::make_mut` would add to every edit.
#[derive(Clone, Debug)]
enum Held {
    Shared(Arc<Code>),
    Owned(Box<Code>),
}

impl Deref for Held {
    type Target = Code;

    #[inline]
    fn deref(&self) -> &Code {
        match self {
            Self::Shared(code) => code,
            Self::Owned(code) => code,
        }
    }
}

#[derive(Clone, Debug, Default)]
struct BlockData {
    insts: Vec<Inst>,
    label: Option<Label>,
    frequency: Option<f32>,
    is_guessed: bool,
}

/// An instruction, apart from its operands.
#[derive(Clone, Copy, Debug)]
pub struct InstData {
    /// What it does.
    pub op: Op,
    /// The type of its result, or `void`.
    pub ty: Type,
    /// The keywords that qualify it.
    pub flags: Flags,
    /// Its attributes, metadata and other rarer parts.
    pub details: DetailsId,
    first_operand: u32,
    operand_count: u32,
}

impl InstData {
    /// An instruction without flags or details.
    #[inline]
    pub fn new(op: Op, ty: Type) -> Self {
        Self { op, ty, flags: Flags::empty(), details: DetailsId::NONE, first_operand: 0, operand_count: 0 }
    }

    #[inline]
    fn operand_range(&self) -> Range<usize> {
        self.first_operand as usize..(self.first_operand + self.operand_count) as usize
    }
}

/// Instructions in layout order, as a decoder gathers them without the checks that editing a body needs.
pub(crate) struct FlatCode {
    pub(crate) insts: Vec<InstData>,
    pub(crate) operands: Vec<Value>,
    /// Each block's label and instructions. There is at least one.
    pub(crate) blocks: Vec<(Option<Label>, Range<u32>)>,
}

impl FlatCode {
    /// Adds an instruction whose operands are the last `count`.
    #[inline]
    pub(crate) fn push(&mut self, data: InstData, count: u32) {
        let first_operand = self.operands.len() as u32 - count;
        self.insts.push(InstData { first_operand, operand_count: count, ..data });
    }
}

/// The parts of an instruction that most lack. Instructions with equal details may share one entry.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Details {
    /// Its metadata.
    pub attachments: Attachments,
    /// A call's attributes.
    pub attributes: Attributes,
    /// A call's convention.
    pub convention: Convention,
    /// A call's operand bundles.
    pub bundles: Box<[Bundle]>,
    /// An atomic operation's `syncscope`.
    pub sync_scope: Option<Name>,
    /// How it came into its function.
    pub origin: Origin,
}

/// An operand bundle. Its inputs are among the call's operands.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Bundle {
    /// Its tag.
    pub tag: Name,
    /// The number of its inputs.
    pub inputs: u32,
}

impl Body {
    /// A body with these parameters and an empty entry block.
    pub fn new(params: impl Into<Vec<Type>>) -> Self {
        Self::with_tables(params.into(), Vec::new(), vec![Details::default()])
    }

    /// The same with room for a small function, which would cost more to grow from nothing than to fill.
    pub fn for_building(params: &[Type]) -> Self {
        const USUAL_INSTS: usize = 16;
        let mut body = Self::new(params);
        body.reserve(USUAL_INSTS, 2 * USUAL_INSTS, 0);
        body
    }

    /// Like [`Self::new`], with its tables filled in. The first of the details must be the empty one.
    pub(crate) fn with_tables(params: Vec<Type>, constants: Vec<Constant>, details: Vec<Details>) -> Self {
        let code = Code {
            params,
            insts: PrimaryMap::new(),
            operands: Vec::new(),
            blocks: [BlockData::default()].into_iter().collect(),
            details: details.into(),
            personality: None,
            own_details: DetailsId::NONE,
            names: FxHashMap::default(),
        };
        Self::assemble(Held::Owned(Box::new(code)), constants.into())
    }

    fn assemble(code: Held, constants: PrimaryMap<ConstantId, Constant>) -> Self {
        Self {
            code,
            constants,
            constant_index: FxHashMap::default(),
            indexed: 0,
            rooms: FxHashMap::default(),
        }
    }

    /// Makes it immutable and shareable.
    pub fn finish(self) -> Arc<Self> {
        let code = match self.code {
            Held::Owned(code) => code.into(),
            Held::Shared(code) => code,
        };
        Arc::new(Self::assemble(Held::Shared(code), self.constants))
    }

    /// Moves the content into a body whose tables have no room to spare. This one keeps its room, and is
    /// left as [`Self::new`] makes it without parameters.
    pub(crate) fn move_out(&mut self) -> Self {
        fn exact<K: EntityRef, V>(table: &mut PrimaryMap<K, V>, first: Option<V>) -> PrimaryMap<K, V> {
            let (mut roomy, mut moved) = (Vec::from(take(table)), Vec::new());
            moved.reserve_exact(roomy.len());
            moved.append(&mut roomy);
            roomy.extend(first);
            *table = roomy.into();
            moved.into()
        }
        let old = self.code_mut();
        let code = Code {
            params: take(&mut old.params),
            insts: exact(&mut old.insts, None),
            operands: old.operands.clone(),
            blocks: exact(&mut old.blocks, Some(BlockData::default())),
            details: exact(&mut old.details, Some(Details::default())),
            personality: old.personality.take(),
            own_details: std::mem::replace(&mut old.own_details, DetailsId::NONE),
            names: take(&mut old.names),
        };
        old.operands.clear();
        self.rooms.clear();
        Self::assemble(Held::Owned(Box::new(code)), exact(&mut self.constants, None))
    }

    /// Gives it other parameters. What used the old ones must be changed to fit.
    pub fn set_params(&mut self, params: &[Type]) {
        self.code_mut().params = params.into();
    }

    /// Makes room for this many more instructions, operands and blocks.
    pub fn reserve(&mut self, insts: usize, operands: usize, blocks: usize) {
        let code = self.code_mut();
        code.insts.reserve(insts);
        code.operands.reserve(operands);
        code.blocks.reserve(blocks);
    }

    #[inline]
    fn code_mut(&mut self) -> &mut Code {
        #[cold]
        fn unshare(held: &mut Held) {
            *held = Held::Owned(Box::new(Code::clone(held)));
        }
        if let Held::Shared(_) = self.code {
            unshare(&mut self.code);
        }
        match &mut self.code {
            Held::Owned(code) => code,
            Held::Shared(_) => unreachable!("the code was just unshared"),
        }
    }

    /// The types of its parameters.
    #[inline]
    pub fn params(&self) -> &[Type] {
        &self.code.params
    }

    /// The type of any operand.
    #[inline]
    pub fn type_of(&self, value: Value) -> Type {
        match value.kind() {
            ValueKind::Inst(inst) => self[inst].ty,
            ValueKind::Param(index) => self.code.params[index as usize],
            ValueKind::Constant(constant) => self.constants[constant].ty,
            ValueKind::Block(_) => Type::LABEL,
        }
    }

    /// Is the handle within this body's tables?
    #[inline]
    pub fn contains(&self, value: Value) -> bool {
        match value.kind() {
            ValueKind::Inst(inst) => self.code.insts.is_valid(inst),
            ValueKind::Param(index) => (index as usize) < self.code.params.len(),
            ValueKind::Constant(constant) => self.constants.is_valid(constant),
            ValueKind::Block(block) => self.code.blocks.is_valid(block),
        }
    }

    /// The name that a front end gave a parameter, an instruction or a block. It need not be unique.
    pub fn name(&self, value: Value) -> Option<&Name> {
        self.code.names.get(&value)
    }

    /// Every name, in no particular order.
    pub fn names(&self) -> impl ExactSizeIterator<Item = (Value, &Name)> {
        self.code.names.iter().map(|(&value, name)| (value, name))
    }

    /// Names a parameter, an instruction or a block.
    pub fn set_name(&mut self, value: impl Into<Value>, name: impl Into<Name>) {
        self.code_mut().names.insert(value.into(), name.into());
    }

    /// The metadata of the function's definition as a whole, such as its `!dbg` subprogram.
    pub fn attachments(&self) -> &Attachments {
        &self.code.details[self.code.own_details].attachments
    }

    /// Sets the metadata of the function's definition as a whole.
    pub fn set_attachments(&mut self, attachments: Attachments) {
        self.code_mut().own_details = self.add_details(Details { attachments, ..Details::default() });
    }

    /// The function that interprets its landing pads, as a constant.
    pub fn personality(&self) -> Option<Value> {
        self.code.personality
    }

    /// Sets the function that interprets its landing pads.
    pub fn set_personality(&mut self, personality: Option<Value>) {
        self.code_mut().personality = personality;
    }
}

/// Blocks.
impl Body {
    /// Every block, in layout order. An empty block counts as removed.
    #[inline]
    pub fn blocks(&self) -> Keys<Block> {
        self.code.blocks.keys()
    }

    /// Adds an empty block at the end.
    #[inline]
    pub fn add_block(&mut self) -> Block {
        self.code_mut().blocks.push(BlockData::default())
    }

    /// A block's instructions, in order.
    #[inline]
    pub fn insts(&self, block: Block) -> &[Inst] {
        &self.code.blocks[block].insts
    }

    /// A block's instructions, to insert, remove and reorder. One that is in no block is dead.
    #[inline]
    pub fn insts_mut(&mut self, block: Block) -> &mut Vec<Inst> {
        &mut self.code_mut().blocks[block].insts
    }

    /// Empties a block and returns its instructions.
    pub fn take_insts(&mut self, block: Block) -> Vec<Inst> {
        take(self.insts_mut(block))
    }

    /// Puts an instruction that is in no block at the end of this one.
    #[inline]
    pub fn append(&mut self, block: Block, inst: Inst) {
        self.insts_mut(block).push(inst);
    }

    /// Every instruction that is in a block, in layout order.
    #[inline]
    pub fn all_insts(&self) -> impl Iterator<Item = Inst> {
        self.code.blocks.values().flat_map(|block| block.insts.iter().copied())
    }

    /// Does any instruction do such a thing? Dead ones count, which makes this much quicker than a walk of the blocks.
    #[inline]
    pub fn may_have(&self, is_sought: impl Fn(&InstData) -> bool) -> bool {
        self.code.insts.values().any(is_sought)
    }

    /// The number of instructions that are in a block.
    pub fn size(&self) -> usize {
        self.code.blocks.values().map(|block| block.insts.len()).sum()
    }

    /// The phis at the start of a block.
    #[inline]
    pub fn phis(&self, block: Block) -> &[Inst] {
        let insts = self.insts(block);
        &insts[..insts.iter().take_while(|&&inst| matches!(self[inst].op, Op::Phi)).count()]
    }

    /// The instruction that ends a block, unless the block is unfinished.
    #[inline]
    pub fn terminator(&self, block: Block) -> Option<Inst> {
        self.insts(block).last().copied().filter(|&inst| self[inst].op.is_terminator())
    }

    /// The target of each edge out of a block. A target repeats if several edges lead to it.
    #[inline]
    pub fn successors(&self, block: Block) -> impl DoubleEndedIterator<Item = Block> {
        let operands = self.terminator(block).map_or(&[][..], |inst| self.operands(inst));
        operands.iter().filter_map(|operand| operand.as_block())
    }

    /// The label by which block addresses name a block.
    #[inline]
    pub fn label(&self, block: Block) -> Option<Label> {
        self.code.blocks[block].label
    }

    /// Sets the label by which block addresses name a block. No two blocks have the same label.
    pub fn set_label(&mut self, block: Block, label: Option<Label>) {
        self.code_mut().blocks[block].label = label;
    }

    /// Each label with its block.
    pub fn labels(&self) -> impl Iterator<Item = (Label, Block)> {
        self.code.blocks.iter().filter_map(|(block, data)| Some((data.label?, block)))
    }

    /// One more than its highest label, or 0 if it has none.
    pub fn label_bound(&self) -> u64 {
        self.labels().map(|(label, _)| u64::from(label.0) + 1).max().unwrap_or(0)
    }

    /// How often a block ran while it was profiled, if that is known. Only a hint, and never saved.
    #[inline]
    pub fn frequency(&self, block: Block) -> Option<f32> {
        self.code.blocks[block].frequency
    }

    /// Is its frequency a guess, rather than what a profile says?
    #[inline]
    pub fn is_guessed(&self, block: Block) -> bool {
        self.code.blocks[block].is_guessed
    }

    /// Says whether its frequency is a guess.
    pub fn set_guessed(&mut self, block: Block, is_guessed: bool) {
        self.code_mut().blocks[block].is_guessed = is_guessed;
    }

    /// Sets how often a block runs.
    pub fn set_frequency(&mut self, block: Block, frequency: Option<f32>) {
        self.code_mut().blocks[block].frequency = frequency;
    }
}

/// Instructions.
impl Body {
    /// One more than the highest instruction handle: the size of a table indexed by [`Inst`].
    #[inline]
    pub fn inst_bound(&self) -> usize {
        self.code.insts.len()
    }

    /// The number of operands that it stores, with those that edits have left behind.
    #[inline]
    pub fn operand_bound(&self) -> usize {
        self.code.operands.len()
    }

    /// Makes an instruction that is not yet in any block.
    #[inline]
    pub fn create(&mut self, mut data: InstData, operands: &[Value]) -> Inst {
        let code = self.code_mut();
        (data.first_operand, data.operand_count) = (code.operands.len() as u32, operands.len() as u32);
        // Copying a known number of operands needs no call.
        match *operands {
            [first] => code.operands.push(first),
            [first, second] => code.operands.extend_from_slice(&[first, second]),
            _ => code.operands.extend_from_slice(operands),
        }
        code.insts.push(data)
    }

    /// Gives a body without instructions all of them at once.
    pub(crate) fn set_code(&mut self, code: FlatCode) {
        let block = |(label, insts): (_, Range<u32>)| BlockData {
            insts: insts.map(Inst::from_u32).collect(),
            label,
            ..BlockData::default()
        };
        let own = self.code_mut();
        (own.insts, own.operands) = (code.insts.into(), code.operands);
        own.blocks = code.blocks.into_iter().map(block).collect::<Vec<_>>().into();
    }

    /// Makes an instruction at the end of a block.
    #[inline]
    pub fn push(&mut self, block: Block, data: InstData, operands: &[Value]) -> Inst {
        let inst = self.create(data, operands);
        self.append(block, inst);
        inst
    }

    /// Turns an instruction into another, which keeps its handle, its place and its users.
    pub fn replace(&mut self, inst: Inst, data: InstData, operands: &[Value]) {
        let InstData { first_operand, operand_count, .. } = self[inst];
        self[inst] = InstData { first_operand, operand_count, ..data };
        self.set_operands(inst, operands);
    }

    /// Everything that an instruction uses, in the order that [`Op`] documents.
    #[inline]
    pub fn operands(&self, inst: Inst) -> &[Value] {
        let code = &*self.code;
        &code.operands[code.insts[inst].operand_range()]
    }

    /// An instruction's operands, unless its data was copied from another body and points outside this one.
    #[inline]
    pub(crate) fn checked_operands(&self, data: &InstData) -> Option<&[Value]> {
        self.code.operands.get(data.operand_range())
    }

    /// An instruction's operands, to change in place.
    #[inline]
    pub fn operands_mut(&mut self, inst: Inst) -> &mut [Value] {
        let code = self.code_mut();
        &mut code.operands[code.insts[inst].operand_range()]
    }

    /// Replaces an instruction's operands with any number of others.
    pub fn set_operands(&mut self, inst: Inst, operands: &[Value]) {
        let code = self.code_mut();
        let data = &mut code.insts[inst];
        if operands.len() > data.operand_count as usize {
            data.first_operand = code.operands.len() as u32;
            code.operands.extend_from_slice(operands);
        }
        data.operand_count = operands.len() as u32;
        code.operands[data.operand_range()].copy_from_slice(operands);
    }

    /// The instruction that gives a value, with its operands: the way to match a pattern.
    #[inline]
    pub fn definition(&self, value: Value) -> Option<(Op, &[Value])> {
        value.as_inst().map(|inst| (self[inst].op, self.operands(inst)))
    }

    /// The arguments of any kind of call, without its callee, bundle inputs and targets.
    #[inline]
    pub fn arguments(&self, inst: Inst) -> &[Value] {
        let operands = self.operands(inst);
        let targets = operands.iter().rev().take_while(|operand| operand.as_block().is_some()).count();
        let inputs: usize = self.details(inst).bundles.iter().map(|bundle| bundle.inputs as usize).sum();
        let first = usize::from(self[inst].op.callee_type().is_some());
        operands.get(first..(operands.len() - targets).saturating_sub(inputs)).unwrap_or_default()
    }

    /// The symbol that a call names directly.
    #[inline]
    pub fn direct_callee(&self, inst: Inst) -> Option<SymbolId> {
        self[inst].op.callee_type()?;
        self.as_constant(*self.operands(inst).first()?)?.as_symbol()
    }

    /// Is it a call that may not grow the stack: `musttail`, or `tail` under a convention that
    /// [guarantees it](Convention::guarantees_tail_calls)? Nothing may come between such a call and its `ret`.
    #[inline]
    pub fn must_reuse_frame(&self, inst: Inst) -> bool {
        let InstData { op, flags, .. } = self[inst];
        let is_guaranteed =
            || flags.contains(Flags::TAIL) && self.details(inst).convention.guarantees_tail_calls();
        matches!(op, Op::Call(_)) && (flags.contains(Flags::MUSTTAIL) || is_guaranteed())
    }

    /// Each value of a phi with the predecessor that it comes from.
    #[inline]
    pub fn incoming(&self, phi: Inst) -> impl Iterator<Item = (Value, Block)> {
        self.operands(phi).chunks_exact(2).filter_map(|pair| Some((pair[0], pair[1].as_block()?)))
    }

    /// Each case of a switch with its target, without the default.
    #[inline]
    pub fn cases(&self, switch: Inst) -> impl Iterator<Item = (&Constant, Block)> {
        let pairs = self.operands(switch).chunks_exact(2).skip(1);
        pairs.filter_map(|pair| Some((self.as_constant(pair[0])?, pair[1].as_block()?)))
    }

    /// An instruction's attributes, metadata and other rarer parts.
    #[inline]
    pub fn details(&self, inst: Inst) -> &Details {
        &self.code.details[self[inst].details]
    }

    /// The table that [`DetailsId`] indexes.
    pub fn all_details(&self) -> &[Details] {
        self.code.details.as_values_slice()
    }

    /// Its own metadata, and that in its details and among its constants.
    pub(crate) fn metadata(&self) -> impl Iterator<Item = &crate::Metadata> {
        let attached = self.all_details().iter().flat_map(|details| details.attachments.iter());
        let arguments = self.constants().iter().filter_map(|constant| match &constant.kind {
            crate::ConstantKind::Metadata(node) => Some(node),
            _ => None,
        });
        attached.map(|(_, node)| node).chain(arguments)
    }

    /// The details for a new instruction that comes from the same place as this one, and claims nothing.
    #[inline]
    pub fn same_place(&mut self, inst: Inst) -> DetailsId {
        let id = self[inst].details;
        if id == DetailsId::NONE {
            return id;
        }
        let Details { attachments, attributes, convention, bundles, sync_scope, origin: _ } =
            self.details(inst);
        let is_plain = attributes.is_empty() && *convention == Convention::default() && bundles.is_empty();
        if is_plain && sync_scope.is_none() && attachments.iter().all(|(kind, _)| kind == "dbg") {
            return id;
        }
        self.details(inst).place().map_or(DetailsId::NONE, |place| self.add_details(place.into()))
    }

    /// Adds an entry for any number of instructions to share.
    pub fn add_details(&mut self, details: Details) -> DetailsId {
        let is_empty = details.attachments.is_empty() && details == Details::default();
        if is_empty { DetailsId::NONE } else { self.code_mut().details.push(details) }
    }
}

impl Index<Inst> for Body {
    type Output = InstData;

    #[inline]
    fn index(&self, inst: Inst) -> &InstData {
        &self.code.insts[inst]
    }
}

impl IndexMut<Inst> for Body {
    #[inline]
    fn index_mut(&mut self, inst: Inst) -> &mut InstData {
        &mut self.code_mut().insts[inst]
    }
}
