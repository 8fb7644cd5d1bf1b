//! Lets the memory operands of assembly share registers for their addresses, as those of a linked program do.

use jit_host_ir::{Block, InstData, Op, Type, Value};

use super::Legalizer;
use crate::assembly::{Given, Known};
use crate::compiled::record_of;
use crate::parts;

/// The number of the scratch memory that locals move into.
const POOL: u32 = u32::MAX;
const MOST_DISTANCE: u64 = 1 << 30;

impl Legalizer<'_> {
    /// Notes which operands in memory lie [beside](Given::beside) which.
    pub(super) fn share_bases(&self, arguments: &[Value], given: &mut [Given]) {
        let in_memory: Vec<usize> = (0..given.len()).filter(|&at| given[at].pointee.is_some()).collect();
        if in_memory.len() < 2 {
            return;
        }
        let mut bases: Vec<(usize, Option<Value>, i64)> = Vec::new();
        for at in in_memory {
            let (root, offset) = match given[at].known {
                Some(Known::Address(address)) => (None, address as i64),
                Some(Known::Number(_)) => continue,
                None => {
                    self.pool(self.root_of(arguments[at]).0);
                    let (root, offset) = self.root_of(arguments[at]);
                    (Some(root), offset)
                }
            };
            given[at].beside = bases.iter().find_map(|&(base, its_root, its_offset)| {
                let distance = offset.wrapping_sub(its_offset);
                (its_root == root && distance.unsigned_abs() < MOST_DISTANCE).then_some((base, distance))
            });
            bases.extend(given[at].beside.is_none().then_some((at, root, offset)));
        }
    }

    /// The value that an address is a constant distance from, and that distance.
    fn root_of(&self, mut address: Value) -> (Value, i64) {
        let (body, mut offset) = (self.body.borrow(), 0);
        while let Some((Op::Gep(element), &[base, ref indices @ ..])) = body.definition(address)
            && let Some(bytes) = parts::constant_offset(self.types, &body, element, indices)
        {
            (address, offset) = (base, offset + i64::from(bytes));
        }
        (address, offset)
    }

    /// If a value is a local of fixed size, makes that a part of one which all such operands share. The distances
    /// between them are then known before any frame is laid out.
    fn pool(&self, value: Value) -> Option<()> {
        let (local, body) = (value.as_inst()?, self.body.borrow());
        let Op::Alloca(ty, align) = body[local].op else { return None };
        // Any other `alloca` has been rewritten by now.
        let is_plain = body.insts(Block::ENTRY).contains(&local) && record_of(&body) != Some(local);
        let count =
            body.as_u64(body.operands(local)[0]).filter(|_| is_plain && body[local].ty == Type::PTR)?;
        let size = parts::size(self.types, ty).checked_mul(count).filter(|&size| size < MOST_DISTANCE)?;
        drop(body);

        let (pool, mut body) = (self.scratch(Type::I8, POOL).as_inst()?, self.body.borrow_mut());
        let start = align.round_up(body.as_u64(body.operands(pool)[0])?);
        let [start, end] = [start, start + size.max(1)].map(|bytes| body.int(Type::I64, bytes as i64));
        body.set_operands(pool, &[end]);
        body.replace(local, InstData::new(Op::Gep(Type::I8), Type::PTR), &[pool.into(), start]);
        Some(())
    }
}
