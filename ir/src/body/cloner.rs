//! Copies blocks from one body into another. Inlining, specialization and loop-entry
//! continuations are all this one mechanism under different maps.

use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;

use super::{Block, Body, Code, ConstantId, DetailsId, Inst, Value, ValueKind};
use crate::Op;

/// A map from the values of a source body to those of a destination, and the copying that fills it.
///
/// Both bodies must belong to one module; the mover brings a body there first. Constants
/// and details come along as needed. Parameters, and whatever is used but not copied, must be
/// [bound](Self::bind).
pub struct Cloner<'source> {
    source: &'source Body,
    params: Vec<Option<Value>>,
    insts: SecondaryMap<Inst, Option<Value>>,
    blocks: SecondaryMap<Block, Option<Block>>,
    constants: SecondaryMap<ConstantId, Option<Value>>,
    details: SecondaryMap<DetailsId, Option<DetailsId>>,
}

impl<'source> Cloner<'source> {
    /// An empty map.
    pub fn new(source: &'source Body) -> Self {
        Self {
            source,
            params: vec![None; source.params().len()],
            insts: SecondaryMap::with_capacity(source.inst_bound()),
            blocks: SecondaryMap::new(),
            constants: SecondaryMap::new(),
            details: SecondaryMap::new(),
        }
    }

    /// Lets `to`, in the destination, stand for `from`. A bound instruction is not copied, and the copy of
    /// a bound block is appended to its counterpart.
    pub fn bind(&mut self, from: impl Into<Value>, to: impl Into<Value>) {
        let to = to.into();
        match from.into().kind() {
            ValueKind::Inst(inst) => self.insts[inst] = Some(to),
            ValueKind::Param(index) => self.params[index as usize] = Some(to),
            ValueKind::Constant(constant) => self.constants[constant] = Some(to),
            ValueKind::Block(block) => self.blocks[block] = to.as_block(),
        }
    }

    /// What stands for a value of the source, if anything does yet.
    #[inline]
    pub fn get(&self, from: impl Into<Value>) -> Option<Value> {
        match from.into().kind() {
            ValueKind::Inst(inst) => self.insts[inst],
            ValueKind::Param(index) => self.params[index as usize],
            ValueKind::Constant(constant) => self.constants[constant],
            ValueKind::Block(block) => self.block(block).map(Value::from),
        }
    }

    /// What stands for a block of the source.
    #[inline]
    pub fn block(&self, from: Block) -> Option<Block> {
        self.blocks[from]
    }

    /// What stands for a value of the source. A constant is brought along if it is not there yet.
    #[inline]
    pub fn import(&mut self, from: Value, destination: &mut Body) -> Option<Value> {
        let ValueKind::Constant(id) = from.kind() else { return self.get(from) };
        Some(
            *self.constants[id]
                .get_or_insert_with(|| destination.constant(self.source.constants[id].clone())),
        )
    }

    /// Copies these blocks with their frequencies, but without labels or names. A phi loses the edges
    /// from blocks that have no counterpart.
    ///
    /// # Panics
    ///
    /// If a copied instruction uses a value that is neither copied nor bound.
    pub fn copy(&mut self, blocks: &[Block], destination: &mut Body) {
        let source = self.source;
        let mut copies = Vec::new();
        for &block in blocks {
            let copy = *self.blocks[block].get_or_insert_with(|| destination.add_block());
            destination.set_frequency(copy, source.frequency(block));
            destination.set_guessed(copy, source.is_guessed(block));
            destination.insts_mut(copy).reserve(source.insts(block).len());
            for &inst in source.insts(block) {
                if self.insts[inst].is_some() {
                    continue;
                }
                let mut data = source[inst];
                data.details = *self.details[data.details]
                    .get_or_insert_with(|| destination.add_details(source.details(inst).clone()));
                let copied = destination.push(copy, data, source.operands(inst));
                self.insts[inst] = Some(copied.into());
                copies.push((inst, copied));
            }
        }
        // Operands wait until every instruction has its copy, since phis and layout order refer forwards.
        let mut operands = SmallVec::<[Value; 8]>::new();
        for (inst, copied) in copies {
            operands.clear();
            if source[inst].op == Op::Phi {
                let kept = source.incoming(inst).filter(|&(_, from)| self.blocks[from].is_some());
                operands.extend(kept.flat_map(|(value, from)| [value, from.into()]));
            } else {
                operands.extend_from_slice(source.operands(inst));
            }
            for operand in &mut operands {
                *operand =
                    self.import(*operand, destination).expect("an operand is neither copied nor bound");
            }
            destination.set_operands(copied, &operands);
        }
    }

    /// Gives the destination the source's personality and metadata, and each copy its original's label and name: for
    /// a destination that takes the source's place.
    pub fn copy_identity(&mut self, destination: &mut Body) {
        let source = self.source;
        // Every field is named, so that a new one must be given its place here or in `copy`.
        let Code { personality, own_details, details, names, params: _, insts: _, operands: _, blocks: _ } =
            &*source.code;
        let personality = personality.and_then(|function| self.import(function, destination));
        destination.set_personality(personality);
        destination.set_attachments(details[*own_details].attachments.clone());
        for (label, block) in source.labels() {
            if let Some(copy) = self.block(block) {
                destination.set_label(copy, Some(label));
            }
        }
        for (&value, name) in names {
            if let Some(copy) = self.get(value).filter(|copy| !copy.is_constant()) {
                destination.set_name(copy, name.clone());
            }
        }
    }
}
