//! Drops what edits left behind. Every function passes through here before it is first compiled, so
//! tables are moved and renumbered, and nothing is hashed or cloned.

use cranelift_entity::{EntityRef, PrimaryMap};

use super::{Block, Body, ConstantId, Details, DetailsId, Inst, Value, ValueKind};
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
        (self.constant_index, self.indexed) = Default::default();
        let code = self.code_mut();
        let (mut new_blocks, mut new_insts) = (vec![None; code.blocks.len()], vec![None; code.insts.len()]);
        let (mut inst_count, mut operand_count) = (0, 0);
        for (position, &block) in order.iter().enumerate() {
            new_blocks[block.index()] = Some(Block::new(position).into());
            for &inst in &code.blocks[block].insts {
                new_insts[inst.index()] = Some(Inst::new(inst_count).into());
                (inst_count, operand_count) =
                    (inst_count + 1, operand_count + code.insts[inst].operand_count as usize);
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
        let mut details: PrimaryMap<DetailsId, _> = [Details::default()].into_iter().collect();
        let mut new_details = vec![None; code.details.len()];
        new_details[0] = Some(DetailsId::NONE);

        let (mut insts, mut operands) =
            (PrimaryMap::with_capacity(inst_count), Vec::with_capacity(operand_count));
        let blocks = order.iter().map(|&block| {
            let mut block = std::mem::take(&mut code.blocks[block]);
            for inst in &mut block.insts {
                let mut data = code.insts[*inst];
                let old_operands = &code.operands[data.operand_range()];
                data.first_operand = operands.len() as u32;
                operands.extend(
                    old_operands.iter().map(|&operand| renumber(operand).expect("an operand is not kept")),
                );
                data.details = *new_details[data.details.index()]
                    .get_or_insert_with(|| details.push(std::mem::take(&mut code.details[data.details])));
                *inst = insts.push(data);
            }
            block
        });
        code.blocks = blocks.collect();
        (code.insts, code.operands, code.details) = (insts, operands, details);
        code.personality = code.personality.and_then(&mut renumber);
        code.names = code.names.drain().filter_map(|(value, name)| Some((renumber(value)?, name))).collect();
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
