//! Turns exits into stores and a call.
//!
//! Exits that lie near each other store mostly the same values. They share those stores, in a tree of blocks whose
//! root makes the call, so that an exit costs about as much code as it has values of its own.

use std::cmp::Reverse;

use jit_host_ir::{
    Access, Align, Block, Body, Builder, Constant, ConstantKind, Details, DetailsId, InstData, Op, Origin,
    SymbolId, Type, Types, Value,
};
use rustc_hash::FxHashMap;

use super::sites::{CALLEE_OFFSET, SITE_OFFSET};
use super::state::{AGAIN, FRAME, STORES, State, exit_of};
use super::{Resumption, Sites};
use crate::collectors::defined;
use crate::edit::add_block;
use crate::tiering::BUFFER_ACCESS;

/// What an exit must know of a function that it resumes.
pub struct Resumable<'a> {
    /// Its sites.
    pub sites: &'a Sites,
    /// The address of its [resumption](Sites::resumption).
    pub code: Constant,
}

/// One thing that an exit writes: to a local, or else to the areas.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Store {
    local: Option<Value>,
    offset: u32,
    value: Value,
}

/// Lowers the exits of a body that returns `result`, and is a loop's continuation or else a whole function. They give the
/// runtime this `ticket`. It fails if a state does not fit the sites of its function.
pub fn lower_exits<'a>(
    types: &Types,
    body: &mut Body,
    (result, is_continuation): (Type, bool),
    ticket: i32,
    resumable: impl Fn(SymbolId) -> Option<Resumable<'a>>,
) -> Option<()> {
    let (mut exits, mut size) = (Vec::new(), 0);
    for block in body.blocks() {
        let Some(exit) = exit_of(body, block) else { continue };
        let (code, stores, bytes) = stores_of(types, body, &State::of(body, exit)?, &resumable)?;
        let length = body.insts(block).len();
        body.insts_mut(block).truncate(length - 2);
        size = size.max(bytes);
        exits.push((block, code, stores));
    }
    if exits.is_empty() {
        return Some(());
    }
    let size = body.int(Type::I64, size.into());
    let areas = body.create(InstData::new(Op::Alloca(Type::I8, BUFFER_ACCESS.align), Type::PTR), &[size]);
    body.insts_mut(Block::ENTRY).insert(0, areas);

    // The commonest stores go nearest to the root.
    let mut ranks = FxHashMap::<Store, (Reverse<usize>, usize)>::default();
    for store in exits.iter().flat_map(|(_, _, stores)| stores) {
        let first_seen = ranks.len();
        ranks.entry(*store).or_insert((Reverse(0), first_seen)).0.0 += 1;
    }
    for (_, _, stores) in &mut exits {
        stores.sort_by_cached_key(|store| ranks[store]);
    }
    exits.sort_by_cached_key(|(_, code, stores)| {
        (*code, stores.iter().map(|store| ranks[store]).collect::<Vec<_>>())
    });

    let mut build = Builder::new(types, body);
    for exits in exits.chunk_by(|one, other| one.1 == other.1) {
        let root = add_block(build.body, Some(0.0));
        build.switch_to(root);
        let loop_buffer =
            if is_continuation { Value::param(0) } else { build.constant(Constant::zero(Type::PTR)) };
        let arguments = [areas.into(), loop_buffer, build.int(Type::I32, ticket.into())];
        build.details = build.body.add_details(Details { origin: Origin::Handover, ..Details::default() });
        let returned = build.call_address(Resumption::function_type(types, result), exits[0].1, &arguments);
        build.details = DetailsId::NONE;
        build.ret((result != Type::VOID).then_some(returned));
        let exits: Vec<_> = exits.iter().map(|(block, _, stores)| (*block, &stores[..])).collect();
        share_stores(&mut build, areas.into(), &exits, root);
    }
    Some(())
}

/// Makes sorted exits write their stores, and go on to `root`.
fn share_stores(build: &mut Builder<'_>, areas: Value, exits: &[(Block, &[Store])], root: Block) {
    // Some exits, how many of their stores are taken care of, and the block that does that.
    let mut pending = vec![(exits, 0, root)];
    while let Some((exits, done, next)) = pending.pop() {
        let shares_next = |one: &(_, &[Store]), other: &(_, &[Store])| {
            one.1.get(done).is_some_and(|store| other.1.get(done) == Some(store))
        };
        for group in exits.chunk_by(shares_next) {
            let (first, last) = (group[0].1, group[group.len() - 1].1);
            let shared = first.iter().zip(last).skip(done).take_while(|(one, other)| one == other).count();
            let block = if let [(own, _)] = group { *own } else { add_block(build.body, Some(0.0)) };
            build.switch_to(block);
            for &Store { local, offset, value } in &first[done..done + shared] {
                let place = build.offset(local.unwrap_or(areas), offset.into());
                build.inst(Op::Store(Access::plain(Align::ONE)), Type::VOID, &[value, place]);
            }
            build.jump(next);
            if group.len() > 1 {
                pending.push((group, done + shared, block));
            }
        }
    }
}

/// The code that an exit calls, what it stores first, and the bytes of its areas.
fn stores_of<'a>(
    types: &Types,
    body: &mut Body,
    state: &State,
    resumable: impl Fn(SymbolId) -> Option<Resumable<'a>>,
) -> Option<(Value, Vec<Store>, u32)> {
    let mut frames: Vec<Vec<Value>> = Vec::new();
    let mut stores = Vec::new();
    for (tag, inputs) in state.parts() {
        match tag.as_str() {
            FRAME => frames.push(inputs.to_vec()),
            AGAIN => frames.last_mut()?.extend(inputs),
            STORES => {
                for &[local, offset, value] in inputs.as_chunks().0 {
                    stores.push(Store {
                        local: Some(local),
                        offset: body.as_u64(offset)?.try_into().ok()?,
                        value,
                    });
                }
            }
            _ => return None,
        }
    }
    let (mut outermost, mut previous, mut start) = (None, None, 0);
    for (depth, frame) in frames.iter().enumerate() {
        let (&[function, site], values) = frame.split_first_chunk()?;
        let Resumable { sites, code } = resumable(body.as_constant(function)?.as_symbol()?)?;
        let site = Block::from_u32(body.as_u64(site)?.try_into().ok()?);
        let (code, is_calling) = (body.constant(code), depth + 1 < frames.len());
        let live = &sites.live[site];
        sites.origins[site]
            .filter(|_| values.len() == live.len() || is_calling && values.len() < live.len())?;
        match previous.replace(start) {
            Some(caller) => stores.push(Store { local: None, offset: caller + CALLEE_OFFSET, value: code }),
            None => outermost = Some(code),
        }
        let entered = body.int(Type::I32, 2 * i64::from(site.as_u32()) + i64::from(is_calling));
        stores.push(Store { local: None, offset: start + SITE_OFFSET, value: entered });
        for (&value, &planned) in values.iter().zip(live) {
            let offset =
                sites.offset(planned).filter(|_| body.type_of(value) == sites.body.type_of(planned))?;
            stores.push(Store { local: None, offset: start + offset, value });
        }
        start += sites.size;
    }
    stores.iter_mut().for_each(|store| store.value = defined(types, body, store.value));
    let is_undefined = |it: &Constant| matches!(it.kind, ConstantKind::Undef | ConstantKind::Poison);
    stores.retain(|store| !body.as_constant(store.value).is_some_and(is_undefined));
    Some((outermost?, stores, start))
}
