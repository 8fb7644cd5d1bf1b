//! The labels of block addresses, which must come out the same whichever body is decoded first.
//!
//! Bitcode names a block by its position. The blocks that the module's own constants name get the first
//! labels. The rest are named by the constants of the function itself, or of the functions that its
//! last record lists, and are found by a scan that only such functions pay for.

use rustc_hash::FxHashMap;

use super::codes::{block, constant, inst};
use super::stream::{Fields, Item, Span};
use super::{Decoded, Definition, File, constants, corrupt, pick};
use crate::{Label, SymbolId};

/// The label of each addressed block of one function, by the block's position.
#[derive(Clone, Default)]
pub(super) struct Labels(pub(super) FxHashMap<u64, Label>);

impl Labels {
    /// The block's label, which is the next one if it has none yet.
    pub(super) fn assign(&mut self, block: u64) -> Label {
        let next = Label(self.0.len() as u32);
        *self.0.entry(block).or_insert(next)
    }
}

impl File {
    /// The label that the constants of some function give to a block.
    pub(super) fn label(&self, function: SymbolId, block: u64) -> Decoded<Label> {
        let label = self.all_labels(function)?.0.get(&block).copied();
        label.ok_or_else(|| corrupt("a function does not list all that take the addresses of its blocks"))
    }

    /// Every label of a function, also those that only bodies name.
    pub(super) fn all_labels(&self, function: SymbolId) -> Decoded<&Labels> {
        let definition = self.definition(function).ok_or_else(|| corrupt("a declaration has no blocks"))?;
        definition.all_labels.get_or_init(|| self.scan(function, definition)).as_ref().map_err(String::clone)
    }

    fn scan(&self, function: SymbolId, definition: &Definition) -> Decoded<Labels> {
        let (mut users, mut records) = (vec![function], self.enter(&definition.span));
        while let Some(code) = records.next_record()? {
            for &user in records.fields.iter().filter(|_| code == inst::BLOCK_ADDRESS_USERS) {
                users.extend(pick(&self.values, user, "function")?.constant()?.as_symbol());
            }
        }
        users.sort_unstable();
        users.dedup();
        let mut labels = self.module_labels.get(&function).cloned().unwrap_or_default();
        for user in users.into_iter().filter_map(|user| self.definition(user)) {
            let Some(span) = self.constants_of(&user.span)? else { continue };
            let mut records = self.enter(&span);
            while let Some(code) = records.next_record()? {
                if code == constant::BLOCK_ADDRESS
                    && let (owner, block) = constants::addressed_block(self, Fields(&records.fields))?
                    && owner == function
                {
                    labels.assign(block);
                }
            }
        }
        Ok(labels)
    }

    /// A function's block of constants, which comes before its instructions.
    fn constants_of(&self, function: &Span) -> Decoded<Option<Span>> {
        let mut items = self.enter(function);
        loop {
            match items.next()? {
                Some(Item::Record(inst::BLOCK_COUNT)) => {}
                Some(Item::Block(span)) if span.id == block::CONSTANTS => return Ok(Some(span)),
                _ => return Ok(None),
            }
        }
    }
}
