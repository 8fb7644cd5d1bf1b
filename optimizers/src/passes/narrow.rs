//! Narrows the phis that carry a word in an `i128`, or a flag in a byte. Known bits do not go around loops, and the
//! extension that takes a phi's place tells the simplifier the same.

use jit_host_ir::{Block, Body, CastOp, Inst, InstData, Op, Substitution, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::{KnownBits, mask_of};
use crate::tiering::insertion_point;

fn narrower(ty: Type) -> Option<Type> {
    match ty {
        Type::I128 => Some(Type::I64),
        Type::I8 => Some(Type::I1),
        _ => None,
    }
}

/// Narrows each phi to which only narrow values come, and says whether there were any.
pub fn narrow_phis(body: &mut Body) -> bool {
    let phis = narrow_ones(body);
    let mut narrowed = FxHashMap::<Value, Inst>::default();
    let mut substitution = Substitution::default();
    for &(_, phi, ty) in &phis {
        narrowed.insert(phi.into(), body.create(InstData::new(Op::Phi, ty), &[]));
    }
    let mut truncations = FxHashMap::<(Value, Block), Inst>::default();
    for &(_, phi, ty) in &phis {
        let mut edges = Vec::new();
        for (value, from) in body.incoming(phi).collect::<Vec<_>>() {
            let narrow = narrowed.get(&value).unwrap_or_else(|| {
                truncations.entry((value, from)).or_insert_with(|| {
                    let truncation = body.create(InstData::new(Op::Cast(CastOp::Trunc), ty), &[value]);
                    let end = body.insts(from).len() - 1;
                    body.insts_mut(from).insert(end, truncation);
                    truncation
                })
            });
            edges.extend([Value::from(*narrow), from.into()]);
        }
        body.set_operands(narrowed[&phi.into()], &edges);
    }
    for in_block in phis.chunk_by(|(one, ..), (other, ..)| one == other) {
        let (block, mut extensions) = (in_block[0].0, Vec::new());
        for &(_, phi, _) in in_block {
            let data = InstData::new(Op::Cast(CastOp::ZExt), body[phi].ty);
            substitution.insert(
                phi,
                (*extensions.push_mut(body.create(data, &[narrowed[&phi.into()].into()]))).into(),
            );
        }
        let position = insertion_point(body, block);
        let insts = body.insts_mut(block);
        insts[..position]
            .iter_mut()
            .for_each(|inst| *inst = narrowed.get(&(*inst).into()).copied().unwrap_or(*inst));
        insts.splice(position..position, extensions);
    }
    body.substitute(&substitution);
    !phis.is_empty()
}

/// The phis, in layout order, each with its block and its new type. All count as narrow until a wide value reaches them.
fn narrow_ones(body: &Body) -> Vec<(Block, Inst, Type)> {
    let of_block =
        |block| body.phis(block).iter().filter_map(move |&phi| Some((block, phi, narrower(body[phi].ty)?)));
    let mut phis: Vec<_> = body.blocks().flat_map(of_block).collect();
    if phis.is_empty() {
        return phis;
    }
    let (known, mut users, mut pending) =
        (KnownBits::new(body), FxHashMap::<Value, Vec<Inst>>::default(), Vec::new());
    for &(_, phi, ty) in &phis {
        for (value, _) in body.incoming(phi) {
            match body.definition(value) {
                Some((Op::Phi, _)) => users.entry(value).or_default().push(phi),
                _ if body.as_constant(value).is_some_and(|constant| constant.is_undefined()) => {}
                _ if Some(known.largest(body, value)) <= mask_of(ty).map(u128::from) => {}
                _ => pending.push(phi),
            }
        }
    }
    let mut wide = FxHashSet::default();
    while let Some(phi) = pending.pop() {
        if wide.insert(phi) {
            pending.extend(users.remove(&phi.into()).unwrap_or_default());
        }
    }
    phis.retain(|(_, phi, _)| !wide.contains(phi));
    phis
}
