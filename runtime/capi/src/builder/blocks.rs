//! Blocks, and walking through a body.

use jit_host::ir::{Block, Inst, Op, Value};

use super::{beside, jh_basic_block_ref, jh_value_ref};
use crate::items::Item;
use crate::workshop::{Draft, DraftId, Workshop};
use crate::{Result, Text};

impl Workshop {
    /// NULL stands for none.
    fn name_found<H>(&mut self, draft: DraftId, found: Option<impl Into<Value>>) -> Result<*mut H> {
        found.map_or(Ok(Default::default()), |value| self.name(Item::Local(draft, value.into())))
    }
}

/// Adds a block to a function. The first is its entry. `name` may be NULL, as may that of any instruction.
#[unsafe(no_mangle)]
pub extern "C" fn jh_append_basic_block(function: jh_value_ref, name: Text) -> jh_basic_block_ref {
    beside(function, |shop| {
        let id = shop.draft_of(shop.symbol(function)?)?;
        append(shop, id, &name)
    })
}

/// Adds a block to the body that has this one. That serves where a rewrite has no function.
#[unsafe(no_mangle)]
pub extern "C" fn jh_append_basic_block_beside(block: jh_basic_block_ref, name: Text) -> jh_basic_block_ref {
    beside(block, |shop| append(shop, shop.block(block)?.0, &name))
}

fn append(shop: &mut Workshop, id: DraftId, name: &Text) -> Result<jh_basic_block_ref> {
    shop.change(id, |shop, draft| {
        let has_entry = std::mem::replace(&mut draft.has_blocks, true);
        let block = if has_entry { draft.body.add_block() } else { Block::ENTRY };
        draft.give_name(block.into(), name)?;
        shop.name_new(id, block.into())
    })
}

/// Empties a block, which takes it out of its function. Nothing may still refer to it.
#[unsafe(no_mangle)]
pub extern "C" fn jh_delete_basic_block(block: jh_basic_block_ref) {
    beside(block, |shop| {
        let (id, block) = shop.block(block)?;
        shop.change(id, |_, draft| Ok(draft.body.take_insts(block)))
    });
}

/// A function's entry block, or NULL if it is only declared.
#[unsafe(no_mangle)]
pub extern "C" fn jh_get_entry_basic_block(function: jh_value_ref) -> jh_basic_block_ref {
    beside(function, |shop| {
        let id = shop.draft_of(shop.symbol(function)?)?;
        let entry = shop.draft(id)?.has_blocks.then_some(Block::ENTRY);
        shop.name_found(id, entry)
    })
}

/// The same.
#[unsafe(no_mangle)]
pub extern "C" fn jh_get_first_basic_block(function: jh_value_ref) -> jh_basic_block_ref {
    jh_get_entry_basic_block(function)
}

fn from_block<V: Into<Value>, H>(
    block: jh_basic_block_ref,
    find: impl FnOnce(&Draft, Block) -> Option<V>,
) -> *mut H {
    beside(block, |shop| {
        let (id, block) = shop.block(block)?;
        let found = find(shop.draft(id)?, block);
        shop.name_found(id, found)
    })
}

/// The block after this one, or NULL. Passes leave empty blocks behind.
#[unsafe(no_mangle)]
pub extern "C" fn jh_get_next_basic_block(block: jh_basic_block_ref) -> jh_basic_block_ref {
    let after = |block: Block| Block::from_u32(block.as_u32() + 1);
    from_block(block, |draft, block| Some(after(block)).filter(|&next| draft.body.contains(next.into())))
}

/// The instruction that ends a block, or NULL if it is not finished.
#[unsafe(no_mangle)]
pub extern "C" fn jh_get_basic_block_terminator(block: jh_basic_block_ref) -> jh_value_ref {
    from_block(block, |draft, block| draft.body.terminator(block))
}

/// The function that has a block, or NULL in a rewrite.
#[unsafe(no_mangle)]
pub extern "C" fn jh_get_basic_block_parent(block: jh_basic_block_ref) -> jh_value_ref {
    beside(block, |shop| {
        let function = shop.draft(shop.block(block)?.0)?.function;
        function.map_or(Ok(Default::default()), |function| shop.name_symbol(function))
    })
}

/// How often a block has run, in a body that was checked out with its profile. Otherwise it is below 0.
#[unsafe(no_mangle)]
pub extern "C" fn jh_get_basic_block_frequency(block: jh_basic_block_ref) -> f32 {
    beside(block, |shop| {
        let (id, block) = shop.block(block)?;
        Ok(shop.draft(id)?.body.frequency(block).unwrap_or(-1.0))
    })
}

/// As in LLVM, a debug record is no instruction.
fn first_from(draft: &Draft, (block, position): (Block, usize)) -> Option<Inst> {
    let mut rest = draft.body.insts(block)[position..].iter().copied();
    rest.find(|&inst| !matches!(draft.body[inst].op, Op::DebugRecord(..)))
}

/// A block's first instruction, or NULL.
#[unsafe(no_mangle)]
pub extern "C" fn jh_get_first_instruction(block: jh_basic_block_ref) -> jh_value_ref {
    from_block(block, |draft, block| first_from(draft, (block, 0)))
}

fn from_inst<V: Into<Value>, H>(
    inst: jh_value_ref,
    find: impl FnOnce(&Draft, Block, usize) -> Option<V>,
) -> *mut H {
    beside(inst, |shop| {
        let (id, inst) = shop.inst(inst)?;
        let draft = shop.draft(id)?;
        let found = draft.locate(inst).map(|(block, position)| find(draft, block, position))?;
        shop.name_found(id, found)
    })
}

/// The instruction after this one in its block, or NULL.
#[unsafe(no_mangle)]
pub extern "C" fn jh_get_next_instruction(instruction: jh_value_ref) -> jh_value_ref {
    from_inst(instruction, |draft, block, position| first_from(draft, (block, position + 1)))
}

/// The block that has an instruction.
#[unsafe(no_mangle)]
pub extern "C" fn jh_get_instruction_parent(instruction: jh_value_ref) -> jh_basic_block_ref {
    from_inst(instruction, |_, block, _| Some(block))
}
