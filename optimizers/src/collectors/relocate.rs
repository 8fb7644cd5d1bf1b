//! Keeps the references that are live across a call in the frame, and loads them again after it.
//!
//! A base that crosses several busy calls is stored once, in a slot of its own. Any other is stored right before each
//! call, so a poll costs nothing until it is taken. Each load is a new definition, and those that nothing uses are dropped.

use std::sync::Arc;

use jit_host_ir::{
    Access, Align, Block, Body, Builder, Cfg, Details, Dominators, Inst, InstData, Op, Origin, RootedLocal,
    Safepoint, Substitution, Type, Types, Value,
};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::smallvec;

use super::bases::{Bases, Distances, derive, measure};
use super::{define_references, list_references, locals};
use crate::analysis::is_landing_pad;
use crate::edit::{Ssa, Variable, add_block, push_jump};
use crate::passes::remove_dead_code;
use crate::table::{Lists, Table, homes, per_block};
use crate::tiering::insertion_point;

/// A call in which a collection may happen.
#[derive(Clone, Copy)]
pub(super) struct Call {
    pub(super) passes_references: bool,
}

/// The `alloca` that a collector finds.
pub(super) struct Record {
    local: Inst,
    bytes: u64,
}

impl Record {
    const ACCESS: Access = Access::plain(Align::EIGHT);

    /// One that is too large is refused with its frame.
    pub(super) fn reserve(&mut self, bytes: u64) -> u32 {
        let end = self.bytes + Align::EIGHT.round_up(bytes);
        std::mem::replace(&mut self.bytes, end) as u32
    }

    pub(super) fn store(&self, build: &mut Builder<'_>, slot: u32, value: Value) {
        let place = build.offset(self.local.into(), slot.into());
        build.inst(Op::Store(Self::ACCESS), Type::VOID, &[value, place]);
    }

    fn load(&self, build: &mut Builder<'_>, slot: u32, ty: Type) -> Value {
        let place = build.offset(self.local.into(), slot.into());
        build.inst(Op::Load(Self::ACCESS), ty, &[place]).into()
    }
}

/// Makes safepoints of these calls, in a body whose blocks are all reachable.
pub(super) fn relocate(
    types: &Types,
    body: &mut Body,
    calls: &Table<Inst, Option<Call>>,
) -> Result<(), &'static str> {
    separate_invokes(body);
    define_references(types, body);
    let cfg = Cfg::new(body);
    let local = body.create(InstData::new(Op::Alloca(Type::I8, Align::EIGHT), Type::PTR), &[]);
    let mut record = Record { local, bytes: 0 };
    let locals = locals::root_locals(types, body, &cfg, &mut record)?.into();
    let bases = Bases::find(types, body, &cfg);
    let homes = homes_of(body);
    let crossings = find_crossings(types, body, &cfg, &bases, &homes, calls);
    let mut relocation = Relocation {
        calls,
        bases,
        locals,
        record,
        ssa: Ssa::default(),
        tracked: FxHashMap::default(),
        early_stores: per_block(body, Vec::new()),
        arrivals: per_block(body, None),
    };
    relocation.plan(types, body, &cfg, &homes, &crossings);
    let Record { local, bytes } = relocation.rewrite(types, body, &cfg, &crossings);

    remove_dead_code(body);
    let size = body.int(Type::I64, bytes.max(1) as i64);
    body.set_operands(local, &[size]);
    body[local].details = body.add_details(Details { origin: Origin::Roots, ..Details::default() });
    body.insts_mut(Block::ENTRY).insert(0, local);
    Ok(())
}

/// Gives each `invoke` two successors of its own, without phis, for the loads.
fn separate_invokes(body: &mut Body) {
    let ends = body.blocks().filter_map(|block| Some((block, body.terminator(block)?)));
    let invokes: Vec<_> = ends.filter(|&(_, end)| matches!(body[end].op, Op::Invoke(_))).collect();
    let pads: Vec<_> = body.blocks().filter(|&block| is_landing_pad(body, block)).collect();
    let mut exceptions = per_block(body, Vec::new());
    for (block, invoke) in invokes {
        let [normal, pad] = Vec::from_iter(body.successors(block))[..] else { continue };
        body.split_edge(block, normal);
        let (own_pad, original) = (add_block(body, Some(0.0)), body.insts(pad)[body.phis(pad).len()]);
        let clauses = body.operands(original).to_vec();
        let exception = body.push(own_pad, body[original], &clauses);
        push_jump(body, own_pad, pad);
        *body.operands_mut(invoke).last_mut().expect("it has targets") = own_pad.into();
        body.rename_predecessor(pad, block, own_pad);
        exceptions[pad].extend([Value::from(exception), own_pad.into()]);
    }
    for pad in pads {
        let original = body.insts(pad)[body.phis(pad).len()];
        body.replace(original, InstData::new(Op::Phi, body[original].ty), &exceptions[pad]);
    }
}

/// The block in which each result is first there. For an `invoke`, that is its normal successor.
fn homes_of(body: &Body) -> Table<Inst, Block> {
    let mut homes = homes(body);
    for block in body.blocks() {
        if let Some(end) = body.terminator(block).filter(|&end| matches!(body[end].op, Op::Invoke(_))) {
            homes[end] = body.successors(block).next().expect("an invoke has a normal edge");
        }
    }
    homes
}

fn home_of(homes: &Table<Inst, Block>, value: Value) -> Block {
    value.as_inst().map_or(Block::ENTRY, |inst| homes[inst])
}

/// A safepoint's block, and the values with references that are needed after it, in order.
type Crossings = FxHashMap<Inst, (Block, Vec<Value>)>;

fn find_crossings(
    types: &Types,
    body: &Body,
    cfg: &Cfg,
    bases: &Bases,
    homes: &Table<Inst, Block>,
    calls: &Table<Inst, Option<Call>>,
) -> Crossings {
    // Whoever uses a derived value needs its base too. What has no object, or a constant one, never moves.
    let moving = |value: Value| {
        let root = bases.of(value).unwrap_or(value);
        let may_move = types.holds_references(body.type_of(value))
            && !root.is_constant()
            && !super::is_immediate(body, root);
        [value, root].into_iter().filter(move |_| may_move)
    };
    let (mut uses, mut live_out) = (Vec::new(), per_block(body, Vec::new()));
    for &block in cfg.reverse_postorder() {
        for &inst in body.insts(block) {
            if body[inst].op == Op::Phi {
                for (value, from) in body.incoming(inst) {
                    uses.extend(moving(value).map(|value| (value, from, true)));
                }
            } else {
                uses.extend(
                    body.operands(inst).iter().flat_map(|&it| moving(it)).map(|value| (value, block, false)),
                );
            }
        }
    }
    uses.sort_unstable();
    let (mut entered, mut pending) = (per_block(body, None), Vec::new());
    for (value, block, is_at_end) in uses {
        pending.push((block, is_at_end));
        while let Some((block, is_at_end)) = pending.pop() {
            if is_at_end && live_out[block].last() != Some(&value) {
                live_out[block].push(value);
            }
            if block != home_of(homes, value) && entered[block].replace(value) != Some(value) {
                pending.extend(cfg.predecessors(block).iter().map(|&from| (from, true)));
            }
        }
    }
    let mut crossings = Crossings::default();
    for &block in
        cfg.reverse_postorder().iter().filter(|&&it| body.insts(it).iter().any(|&inst| calls[inst].is_some()))
    {
        let mut live: FxHashSet<Value> = live_out[block].iter().copied().collect();
        for &inst in body.insts(block).iter().rev() {
            live.remove(&inst.into());
            if calls[inst].is_some() {
                let mut values = Vec::from_iter(live.iter().copied());
                values.sort_unstable();
                crossings.insert(inst, (block, values));
            }
            live.extend(
                body.operands(inst).iter().filter(|_| body[inst].op != Op::Phi).flat_map(|&it| moving(it)),
            );
        }
    }
    crossings
}

/// A value that crosses some safepoint.
struct Tracked {
    variable: Variable,
    /// Its latest definition, with the block that that holds in.
    current: Option<(Block, Value)>,
    /// If it is stored only once: its slot, and whether that happens right where it is defined.
    own_slot: Option<(u32, bool)>,
}

/// What has to be made again after a call: each base from its slot, and then each derived value.
#[derive(Clone, Default)]
struct Reloads {
    bases: Vec<(Value, u32)>,
    derived: Vec<(Value, Distances)>,
}

struct Relocation<'a> {
    calls: &'a Table<Inst, Option<Call>>,
    bases: Bases,
    locals: Arc<[RootedLocal]>,
    record: Record,
    ssa: Ssa,
    tracked: FxHashMap<Value, Tracked>,
    /// The values that each block stores at its start.
    early_stores: Table<Block, Vec<Value>>,
    /// For the successors of an `invoke`: what to load, and the result if there is one.
    arrivals: Table<Block, Option<(Reloads, Option<Inst>)>>,
}

impl Relocation<'_> {
    /// Decides where each base is stored.
    fn plan(
        &mut self,
        types: &Types,
        body: &Body,
        cfg: &Cfg,
        homes: &Table<Inst, Block>,
        crossings: &Crossings,
    ) {
        const LONGEST_CLIMB: usize = 32;
        let mut pairs: Vec<_> = crossings
            .values()
            .flat_map(|(block, values)| values.iter().map(|&value| (value, *block)))
            .collect();
        pairs.sort_unstable();
        let (dominators, runs) = (Dominators::new(cfg), |block| body.frequency(block).unwrap_or(1.0));
        for group in pairs.chunk_by(|one, other| one.0 == other.0) {
            let (value, blocks) = (group[0].0, group.iter().map(|&(_, block)| block));
            let (home, ty) = (home_of(homes, value), body.type_of(value));
            let nearest = blocks.clone().reduce(|one, other| dominators.common(one, other));
            let above = std::iter::successors(nearest, |&block| dominators.parent(block));
            let places = above.take_while(|&block| block != home).take(LONGEST_CLIMB);
            // Without a profile, a later block may be in a loop.
            let places = places.filter(|&block| body.frequency(block).is_some());
            let place =
                [home].into_iter().chain(places).min_by(|&one, &other| runs(one).total_cmp(&runs(other)));
            let place =
                place.filter(|&place| self.bases.of(value).is_none() && runs(place) < blocks.map(runs).sum());
            if let Some(place) = place.filter(|&place| place != home) {
                self.early_stores[place].push(value);
            }
            let own_slot = place.map(|place| (self.record.reserve(size_of_value(types, ty)), place == home));
            self.tracked.insert(value, Tracked { variable: self.ssa.variable(ty), current: None, own_slot });
        }
    }

    fn rewrite(mut self, types: &Types, body: &mut Body, cfg: &Cfg, crossings: &Crossings) -> Record {
        let mut edges = Vec::new();
        for &phi in cfg.reverse_postorder().iter().flat_map(|&block| body.phis(block)) {
            let tracked =
                body.incoming(phi).zip((0..).step_by(2)).filter(|((it, _), _)| self.tracked.contains_key(it));
            edges.extend(tracked.map(|((_, from), position)| (from, (phi, position))));
        }
        let (edges, shared_start) = (Lists::new(body.blocks().len(), &edges), self.record.bytes);
        for &block in cfg.reverse_postorder() {
            let start = insertion_point(body, block);
            let insts = body.insts_mut(block).split_off(start);
            let mut build = Builder::at(types, body, block);
            self.begin_block(&mut build);
            for inst in insts {
                for position in 0..build.body.operands(inst).len() {
                    let operand = build.body.operands(inst)[position];
                    build.body.operands_mut(inst)[position] = self.read(&mut build, operand);
                }
                let reloads = crossings
                    .get(&inst)
                    .map(|(_, live)| self.before_call(&mut build, inst, live, shared_start));
                build.body.append(block, inst);
                if let Op::Invoke(_) = build.body[inst].op {
                    for (next, result) in build.body.successors(block).zip([Some(inst), None]) {
                        self.arrivals[next] = Some((reloads.clone().unwrap_or_default(), result));
                    }
                } else {
                    reloads.inspect(|reloads| self.reload(&mut build, reloads));
                    self.define(&mut build, inst.into());
                }
            }
            for &(phi, position) in &edges[block] {
                let incoming = build.body.operands(phi)[position];
                build.body.operands_mut(phi)[position] = self.read(&mut build, incoming);
            }
        }
        self.ssa.finish(body, cfg, Substitution::default());
        self.record
    }

    fn begin_block(&mut self, build: &mut Builder<'_>) {
        let params =
            (0..build.body.params().len() as u32).map(Value::param).filter(|_| build.block == Block::ENTRY);
        let mut defined: Vec<Value> =
            params.chain(build.body.insts(build.block).iter().map(|&it| it.into())).collect();
        if let Some((reloads, result)) = self.arrivals[build.block].take() {
            self.reload(build, &reloads);
            defined.extend(result.map(Value::from));
        }
        defined.into_iter().for_each(|value| self.define(build, value));
        for value in std::mem::take(&mut self.early_stores[build.block]) {
            let (content, slot) = (self.read(build, value), self.tracked[&value].own_slot);
            self.record.store(build, slot.expect("it is stored only once").0, content);
        }
    }

    /// Notes a value's first definition.
    fn define(&mut self, build: &mut Builder<'_>, value: Value) {
        let Some(tracked) = self.tracked.get(&value) else { return };
        if let Some((slot, true)) = tracked.own_slot {
            self.record.store(build, slot, value);
        }
        self.write(build.block, value, value);
    }

    fn write(&mut self, block: Block, value: Value, content: Value) {
        let tracked = self.tracked.get_mut(&value).expect("it crosses a safepoint");
        tracked.current = Some((block, content));
        self.ssa.write(tracked.variable, block, content);
    }

    fn read(&mut self, build: &mut Builder<'_>, value: Value) -> Value {
        let Some(Tracked { variable, current, .. }) = self.tracked.get_mut(&value) else { return value };
        match *current {
            Some((block, content)) if block == build.block => content,
            _ => current.insert((build.block, self.ssa.read(build.body, *variable, build.block))).1,
        }
    }

    /// Stores what is not in the record yet, from `free` on, and makes the call a safepoint.
    fn before_call(&mut self, build: &mut Builder<'_>, call: Inst, live: &[Value], mut free: u64) -> Reloads {
        let (mut reloads, mut slots) = (Reloads::default(), Vec::new());
        for &value in live {
            let ty = build.body.type_of(value);
            if let Some(base) = self.bases.of(value) {
                reloads.derived.push((value, self.distances(build, value, base)));
                continue;
            }
            let slot = self.tracked[&value].own_slot.map(|(slot, _)| slot).unwrap_or_else(|| {
                let (content, slot) = (self.read(build, value), free as u32);
                free += size_of_value(build.types, ty);
                self.record.store(build, slot, content);
                slot
            });
            list_references(build.types, ty, slot, &mut slots);
            reloads.bases.push((value, slot));
        }
        self.record.bytes = self.record.bytes.max(free);
        let details = build.body.details(call).clone();
        let passes_references = self.calls[call].is_some_and(|call| call.passes_references);
        let (slots, locals, origin) = (slots.into(), Arc::clone(&self.locals), details.origin.clone());
        let origin = Origin::Safepoint(Arc::new(Safepoint { slots, locals, passes_references, origin }));
        build.body[call].details = build.body.add_details(Details { origin, ..details });
        reloads
    }

    fn distances(&mut self, build: &mut Builder<'_>, derived: Value, base: Value) -> Distances {
        if let Some(bytes) = self.bases.fixed_distance(derived) {
            return smallvec![build.int(Type::I64, bytes)];
        }
        let ([derived, base], mut distances) =
            ([derived, base].map(|value| self.read(build, value)), Distances::new());
        measure(build, derived, base, &mut distances);
        distances
    }

    fn reload(&mut self, build: &mut Builder<'_>, reloads: &Reloads) {
        for &(value, slot) in &reloads.bases {
            let content = self.record.load(build, slot, build.body.type_of(value));
            self.write(build.block, value, content);
        }
        for (value, distances) in &reloads.derived {
            let base = self.read(build, self.bases.of(*value).expect("it is derived"));
            let content = derive(build, base, &mut &distances[..]);
            self.write(build.block, *value, content);
        }
    }
}

fn size_of_value(types: &Types, ty: Type) -> u64 {
    Align::EIGHT.round_up(types.layout(ty).map_or(0, |layout| layout.size))
}
