//! Side tables over the handles of one body.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

use cranelift_entity::EntityRef;
use jit_host_ir::{Block, Body, Inst, Value};

/// A value for each handle. One that was never set, or that is newer than the table, has the default.
pub(crate) type Table<K, V> = cranelift_entity::SecondaryMap<K, V>;

/// A table with room for each instruction of a body.
pub(crate) fn per_inst<V: Clone>(body: &Body, default: V) -> Table<Inst, V> {
    sized(body.inst_bound(), default)
}

/// A table with room for each block of a body.
pub(crate) fn per_block<V: Clone>(body: &Body, default: V) -> Table<Block, V> {
    sized(body.blocks().len(), default)
}

fn sized<K: EntityRef, V: Clone>(count: usize, default: V) -> Table<K, V> {
    let mut table = Table::with_default(default);
    table.resize(count);
    table
}

/// The block that each instruction is in. One that is in no block counts as in the entry.
pub(crate) fn homes(body: &Body) -> Table<Inst, Block> {
    let mut homes = per_inst(body, Block::ENTRY);
    body.blocks().for_each(|block| body.insts(block).iter().for_each(|&inst| homes[inst] = block));
    homes
}

/// The first `N` operands of an instruction that has at least as many.
#[inline]
pub(crate) fn operands<const N: usize>(body: &Body, inst: Inst) -> [Value; N] {
    *body.operands(inst).first_chunk().expect("the opcode has this many operands")
}

/// A list for each of a fixed number of keys, in two flat arrays.
pub(crate) struct Lists<K, V> {
    starts: Vec<u32>,
    members: Vec<V>,
    key: PhantomData<K>,
}

impl<K: EntityRef, V: Copy> Lists<K, V> {
    /// Groups pairs by key, keeping their order.
    pub(crate) fn new(keys: usize, pairs: &[(K, V)]) -> Self {
        let mut starts = vec![0; keys + 1];
        pairs.iter().for_each(|(key, _)| starts[key.index()] += 1);
        (1..=keys).for_each(|at| starts[at] += starts[at - 1]);
        let mut members: Vec<V> = pairs.iter().map(|&(_, member)| member).collect();
        for &(key, member) in pairs.iter().rev() {
            starts[key.index()] -= 1;
            members[starts[key.index()] as usize] = member;
        }
        Self { starts, members, key: PhantomData }
    }
}

impl<K: EntityRef, V> Index<K> for Lists<K, V> {
    type Output = [V];

    #[inline]
    fn index(&self, key: K) -> &[V] {
        &self.members[self.starts[key.index()] as usize..self.starts[key.index() + 1] as usize]
    }
}

impl<K: EntityRef, V> IndexMut<K> for Lists<K, V> {
    fn index_mut(&mut self, key: K) -> &mut [V] {
        &mut self.members[self.starts[key.index()] as usize..self.starts[key.index() + 1] as usize]
    }
}
