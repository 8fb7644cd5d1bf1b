//! Drops what edits left behind. Every function passes through here before it is first compiled, so
//! tables are moved and renumbered, and nothing is hashed or cloned.

use cranelift_entity::{EntityRef, PrimaryMap};

use super::{Block, Body, Code, ConstantId, Details, DetailsId, Inst, Value, ValueKind};
use crate::{Constant, Type};

impl Body {
    /// Keeps only these blocks, in this order, starting with the entry. Dead instructions and unused
    /// constants go, and handles are numbered in layout order.
    ///
    /// # Panics
    ///
    /// If an instruction that stays names an instruction or a block that goes.
    pub fn reorder(&mut self, order: &[Block]) {
        let mut old_constants = std::mem::take(&mut self.constants);
        (self.constant_index, self.indexed, self.rooms) = Default::default();
        // Every field is named, so that a new one cannot be left with handles of the old tables.
        let Code { params: _, insts, operands, blocks, details, personality, own_details, names } =
            self.code_mut();
        let (mut new_blocks, mut new_insts) = (vec![None; blocks.len()], vec![None; insts.len()]);
        let (mut inst_count, mut operand_count) = (0, 0);
        for (position, &block) in order.iter().enumerate() {
            new_blocks[block.index()] = Some(Block::new(position).into());
            for &inst in &blocks[block].insts {
                new_insts[inst.index()] = Some(Inst::new(inst_count).into());
                (inst_count, operand_count) =
                    (inst_count + 1, operand_count + insts[inst].operand_count as usize);
            }
        }
        let mut constants = PrimaryMap::<ConstantId, _>::with_capacity(old_constants.len());
        let mut new_constants = vec![None; old_constants.len()];
        let mut renumber = |value: Value| match value.kind() {
            ValueKind::Inst(inst) => new_insts[inst.index()],
            ValueKind::Block(block) => new_blocks[block.index()],
            ValueKind::Param(_) => Some(value),
            ValueKind::Constant(id) => Some(*new_constants[id.index()].get_or_insert_with(|| {
                constants.push(std::mem::replace(&mut old_constants[id], Constant::undef(Type::VOID))).into()
            })),
        };
        let mut kept_details: PrimaryMap<DetailsId, _> = [Details::default()].into_iter().collect();
        let mut new_details = vec![None; details.len()];
        new_details[0] = Some(DetailsId::NONE);
        let mut keep_details = |id: DetailsId| {
            *new_details[id.index()]
                .get_or_insert_with(|| kept_details.push(std::mem::take(&mut details[id])))
        };

        let (mut kept_insts, mut kept_operands) =
            (PrimaryMap::with_capacity(inst_count), Vec::with_capacity(operand_count));
        let kept_blocks = order.iter().map(|&block| {
            let mut block = std::mem::take(&mut blocks[block]);
            for inst in &mut block.insts {
                let mut data = insts[*inst];
                let old_operands = &operands[data.operand_range()];
                data.first_operand = kept_operands.len() as u32;
                kept_operands.extend(
                    old_operands.iter().map(|&operand| renumber(operand).expect("an operand is not kept")),
                );
                data.details = keep_details(data.details);
                *inst = kept_insts.push(data);
            }
            block
        });
        *blocks = kept_blocks.collect();
        *own_details = keep_details(*own_details);
        (*insts, *operands, *details) = (kept_insts, kept_operands, kept_details);
        *personality = personality.and_then(&mut renumber);
        *names = names.drain().filter_map(|(value, name)| Some((renumber(value)?, name))).collect();
        self.constants = constants;
    }

    /// A copy that is [reordered](Self::reorder).
    pub(crate) fn reordered(&self, order: &[Block]) -> Body {
        let mut copy = self.clone();
        copy.reorder(order);
        copy
    }

    /// A copy without the blocks, instructions and constants that edits left behind.
    pub fn compacted(&self) -> Body {
        self.reordered(&self.blocks().filter(|&block| !self.insts(block).is_empty()).collect::<Vec<_>>())
    }
}
