//! Makes a function of a region. Values pass both ways through a buffer in the caller's frame, and the result
//! says which way the region was left.

use jit_host_ir::{
    Access, Align, Block, Body, Builder, Cloner, Constant, Dominators, InstData, Op, Substitution, Type,
    Types, Value,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Region;
use crate::parts;

const ACCESS: Access = Access::plain(Align::EIGHT);

/// Puts a call of `address` in the region's place, and returns what is to be there.
pub(super) fn extract(
    types: &Types,
    body: &mut Body,
    dominators: &Dominators,
    region: &Region,
    address: usize,
) -> Body {
    // The entry keeps its phis, and makes the call.
    let (entry, mut blocks) = (region.blocks[0], region.blocks.clone());
    blocks[0] = body.split_block(entry, body.phis(entry).len());
    let original = |block: Block| if block == blocks[0] { entry } else { block };
    let exits = split_exits(body, &blocks);
    let Crossings { inputs, outputs } = Crossings::of(body, &blocks);

    let mut size = 0;
    let values = inputs.iter().chain(outputs.iter().map(|(value, _)| value));
    let offsets: FxHashMap<Value, i64> = values
        .map(|&value| {
            let next = size + Align::EIGHT.round_up(parts::size(types, body.type_of(value)));
            (value, std::mem::replace(&mut size, next) as i64)
        })
        .collect();
    let load = |build: &mut Builder<'_>, buffer: Value, value: Value, ty: Type| {
        let place = build.offset(buffer, offsets[&value]);
        build.inst(Op::Load(ACCESS), ty, &[place])
    };
    let store = |build: &mut Builder<'_>, buffer: Value, value: Value, content: Value| {
        let place = build.offset(buffer, offsets[&value]);
        build.inst(Op::Store(ACCESS), Type::VOID, &[content, place]);
    };

    let (mut part, mut cloner) = (Body::new([Type::PTR]), Cloner::new(body));
    part.set_frequency(Block::ENTRY, body.frequency(entry));
    let mut build = Builder::new(types, &mut part);
    inputs
        .iter()
        .for_each(|&input| cloner.bind(input, load(&mut build, Value::param(0), input, body.type_of(input))));
    exits.iter().for_each(|&(_, landing)| cloner.bind(landing, build.add_block()));
    cloner.copy(&blocks, build.body);
    let copy_of = |value: Value| cloner.get(value).expect("the region was copied");
    build.inst(Op::Jump, Type::VOID, &[copy_of(blocks[0].into())]);
    for (&(from, landing), number) in exits.iter().zip(0..) {
        build.switch_to(cloner.block(landing).expect("the landing is bound"));
        build.body.set_frequency(build.block, body.frequency(landing));
        for &(output, _) in
            outputs.iter().filter(|&&(_, home)| dominators.dominates(original(home), original(from)))
        {
            store(&mut build, Value::param(0), output, copy_of(output));
        }
        let number = build.int(Type::I32, number);
        build.ret(number);
    }

    blocks.iter().for_each(|&block| body.insts_mut(block).clear());
    let size = body.int(Type::I64, size as i64);
    let buffer = body.create(InstData::new(Op::Alloca(Type::I8, Align::SIXTEEN), Type::PTR), &[size]);
    body.insts_mut(Block::ENTRY).insert(0, buffer);
    let (buffer, mut build, mut substitution) =
        (buffer.into(), Builder::at(types, body, entry), Substitution::default());
    inputs.iter().for_each(|&input| store(&mut build, buffer, input, input));
    let callee = build.constant(Constant::bits(Type::PTR, address as u64));
    let way_out = build.call_address(function_type(types), callee, &[buffer]);
    for (output, inst) in outputs.iter().filter_map(|&(output, _)| Some((output, output.as_inst()?))) {
        let ty = build.body[inst].ty;
        substitution.insert(inst, load(&mut build, buffer, output, ty).into());
    }
    match &*(0..).zip(exits.iter().map(|&(_, landing)| landing)).collect::<Vec<_>>() {
        [] => build.unreachable(),
        [(_, only)] => build.jump(*only),
        [(_, first), others @ ..] => build.switch(way_out, *first, others),
    }
    body.substitute(&substitution);
    part
}

/// The type of a region's function.
pub(crate) fn function_type(types: &Types) -> Type {
    types.function(Type::I32, [Type::PTR])
}

/// Gives each edge that leaves the blocks a block of its own outside them, and returns both its ends.
fn split_exits(body: &mut Body, blocks: &[Block]) -> Vec<(Block, Block)> {
    let inside: FxHashSet<Block> = blocks.iter().copied().collect();
    let mut edges: Vec<_> =
        blocks.iter().flat_map(|&from| body.successors(from).map(move |to| (from, to))).collect();
    edges.retain(|(_, to)| !inside.contains(to));
    edges.sort_unstable();
    edges.dedup();
    edges.into_iter().map(|(from, to)| (from, body.split_edge(from, to))).collect()
}

/// The values that are defined on one side of a region's border and used on the other.
struct Crossings {
    inputs: Vec<Value>,
    /// Each with its block.
    outputs: Vec<(Value, Block)>,
}

impl Crossings {
    fn of(body: &Body, blocks: &[Block]) -> Self {
        let defined =
            blocks.iter().flat_map(|&block| body.insts(block).iter().map(move |&inst| (inst.into(), block)));
        let homes: FxHashMap<Value, Block> = defined.collect();
        let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
        for user in body.all_insts() {
            let is_inside = homes.contains_key(&user.into());
            for &value in
                body.operands(user).iter().filter(|value| !value.is_constant() && value.as_block().is_none())
            {
                match homes.get(&value) {
                    Some(&home) if !is_inside => outputs.push((value, home)),
                    None if is_inside => inputs.push(value),
                    _ => {}
                }
            }
        }
        inputs.sort_unstable();
        inputs.dedup();
        outputs.sort_unstable();
        outputs.dedup();
        Self { inputs, outputs }
    }
}
