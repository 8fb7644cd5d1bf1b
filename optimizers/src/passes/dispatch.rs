//! Turns computed `goto` through a constant table into a switch.
//!
//! A block's address is a number that the back end looks up in a jump table of its own. Switching on the
//! index saves the first of the two lookups, and tells later passes which value leads where.

use jit_host_ir::{
    BinaryOp, Block, Body, Builder, CastOp, ConstantKind, InstData, IntPredicate, Label, Op, Type, Value,
    fold,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Program;
use crate::analysis::as_sum;
use crate::edit::{add_block, last, prune};

/// The most entries of a table.
const LONGEST_TABLE: u64 = 1 << 16;

/// Replaces each `indirectbr` whose address is `table[index]` with a switch, and says whether there were any.
pub fn switch_on_labels(program: &mut dyn Program, body: &mut Body) -> bool {
    let mut changed = false;
    for block in body.blocks() {
        let is_indirect =
            body.terminator(block).is_some_and(|branch| matches!(body[branch].op, Op::IndirectBr));
        changed |= is_indirect && convert(program, body, block).is_some();
    }
    if changed {
        prune(body);
    }
    changed
}

fn convert(program: &mut dyn Program, body: &mut Body, block: Block) -> Option<()> {
    let address = body.operands(last(body, block))[0];
    let phi = address.as_inst().filter(|phi| body.phis(block).contains(phi));
    let sources: Vec<(Value, Block)> = phi.map_or(vec![(address, block)], |phi| body.incoming(phi).collect());
    let (table, _) = sources.iter().find_map(|&(address, _)| as_lookup(body, address))?;
    let mut cases = cases_of(program, body, block, table)?;
    let index_of = |body: &Body, address| {
        as_lookup(body, address).filter(|&(other, _)| other == table).map(|(_, index)| index)
    };

    // A loop-entry continuation starts with an address and no index. It can search the table for one.
    let mut strays = sources.iter().filter(|&&(address, _)| index_of(body, address).is_none());
    if let Some(&(_, from)) = strays.next() {
        let listed: FxHashSet<Block> = cases.iter().map(|&(_, target)| target).collect();
        let is_complete = body.successors(block).all(|target| listed.contains(&target));
        (is_complete && strays.next().is_none() && matches!(body[last(body, from)].op, Op::Jump))
            .then_some(())?;
    }
    let mut build = Builder::new(program.module().types(), body);
    let mut edges = FxHashMap::default();
    let mut operands = Vec::new();
    for (address, from) in sources {
        let edge = *edges.entry(from).or_insert_with(|| match index_of(build.body, address) {
            Some(index) => {
                let narrow = build.body.create(InstData::new(Op::Cast(CastOp::Trunc), Type::I32), &[index]);
                let end = build.body.insts(from).len() - 1;
                build.body.insts_mut(from).insert(end, narrow);
                [narrow.into(), from.into()]
            }
            None => search(&mut build, table, address, from, block),
        });
        operands.extend(edge);
    }
    let mut index = operands[0];
    if phi.is_some() {
        let joined = build.body.create(InstData::new(Op::Phi, Type::I32), &operands);
        build.body.insts_mut(block).insert(0, joined);
        index = joined.into();
    }

    // Several cases may lead where one edge did, and a phi would need a value for each.
    let mut between = FxHashMap::default();
    for (_, target) in &mut cases {
        if !build.body.phis(*target).is_empty() {
            *target = *between.entry(*target).or_insert_with(|| build.body.split_edge(block, *target));
        }
    }
    let nowhere = add_block(build.body, Some(0.0));
    build.switch_to(nowhere);
    build.unreachable();
    build.body.insts_mut(block).pop();
    build.switch_to(block);
    build.switch(index, nowhere, &cases);
    Some(())
}

/// Each index of a table at which it names a target of a block.
fn cases_of(program: &mut dyn Program, body: &Body, block: Block, table: Value) -> Option<Vec<(i64, Block)>> {
    let global = body
        .as_constant(table)?
        .as_symbol()
        .filter(|&symbol| program.module()[symbol].as_global().is_some())?;
    let (content, types) = (program.initializer(global)?, program.module().types());
    let length = Some(types.layout(content.ty)?.size / 8).filter(|&length| length <= LONGEST_TABLE)?;
    let targets: FxHashMap<Label, Block> =
        body.successors(block).filter_map(|to| Some((body.label(to)?, to))).collect();
    let mut cases = Vec::new();
    for index in 0..length {
        let entry = fold::load(types, &content, 8 * index, Type::PTR)?;
        match entry.kind {
            ConstantKind::BlockAddress(_, label) => {
                cases.extend(targets.get(&label).map(|&to| (index as i64, to)))
            }
            _ => entry.is_zero().then_some(())?,
        }
    }
    Some(cases)
}

/// Puts a loop on an edge that finds an address in the table, and gives the index and the new edge's source.
fn search(build: &mut Builder, table: Value, address: Value, from: Block, to: Block) -> [Value; 2] {
    let scan = build.body.split_edge(from, to);
    build.body.insts_mut(scan).clear();
    build.switch_to(scan);
    let [zero, one] = [0, 1].map(|number| build.int(Type::I32, number));
    let index = build.phi(Type::I32, &[(zero, from)]);
    let place = build.gep(Type::PTR, table, &[index.into()]);
    let (entry, next) = (build.load(Type::PTR, place), build.add(index.into(), one));
    let is_found = build.icmp(IntPredicate::Eq, entry, address);
    build.body.extend_operands(index, &[next, scan.into()]);
    build.branch(is_found, to, scan);
    [index.into(), scan.into()]
}

/// The table and the index of a value that is `table[index]`.
fn as_lookup(body: &Body, value: Value) -> Option<(Value, Value)> {
    let (Op::Load(access), &[address]) = body.definition(value)? else { return None };
    let (table, offset) = as_sum(body, address).filter(|_| access.is_plain())?;
    let (Op::Binary(BinaryOp::Shl), &[index, shift]) = body.definition(offset)? else { return None };
    (body.as_u64(shift)? == 3 && table.is_constant()).then_some((table, index))
}
