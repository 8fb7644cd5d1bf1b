//! Builds the function that finishes a call from any of its sites.

use jit_host_ir::{Block, Body, Builder, Constant, Inst, InstData, Op, Type, Types, Value};
use rustc_hash::FxHashMap;

use super::Sites;
use super::sites::{CALLEE_OFFSET, SITE_OFFSET};
use crate::edit::last;
use crate::table::{Table, per_block};
use crate::tiering::BUFFER_ACCESS;

/// The function that finishes a call, with the blocks and instructions of the planned body under their old handles.
pub struct Resumption<'a> {
    /// Its parameters are the area, the buffer of an exiting continuation, and a ticket for the runtime.
    pub body: Body,
    pub(crate) sites: &'a Sites,
    pub(crate) places: Places,
}

/// Where a resumption keeps the values that cross blocks: in the area, but for those with references. A collector would
/// not find them there, so each has a variable, which it gets on entry.
#[derive(Default)]
pub(crate) struct Places(FxHashMap<Value, Value>);

impl Places {
    fn of(&self, build: &mut Builder<'_>, value: Value, offset: u32) -> Value {
        self.0.get(&value).copied().unwrap_or_else(|| place(build, offset))
    }

    fn load(&self, build: &mut Builder<'_>, (value, ty): (Value, Type), offset: u32) -> Value {
        let place = self.of(build, value, offset);
        build.inst(Op::Load(BUFFER_ACCESS), ty, &[place]).into()
    }

    /// Stores what stands for a value at the end of a block.
    fn store(&self, build: &mut Builder<'_>, (value, content): (Inst, Inst), offset: u32) {
        let end = last(build.body, build.block);
        build.body.insts_mut(build.block).pop();
        let place = self.of(build, value.into(), offset);
        build.inst(Op::Store(BUFFER_ACCESS), Type::VOID, &[content.into(), place]);
        build.body.append(build.block, end);
    }

    /// The way into a block for a call that has these values in its area.
    fn fill(&self, build: &mut Builder<'_>, sites: &Sites, values: &[Value], target: Block) -> Block {
        let mut way = target;
        for (&value, &variable) in values.iter().filter_map(|value| self.0.get_key_value(value)) {
            if way == target {
                way = build.add_block();
                build.switch_to(way);
            }
            let content = load(build, sites.offset(value).expect("it is live"), sites.body.type_of(value));
            build.inst(Op::Store(BUFFER_ACCESS), Type::VOID, &[content, variable]);
        }
        if way != target {
            build.jump(target);
        }
        way
    }
}

impl Resumption<'_> {
    /// What the exit has filled.
    pub(crate) const AREA: u32 = 0;
    /// That of the continuation which is exiting, or null.
    pub(crate) const LOOP_BUFFER: u32 = 1;
    /// A number that tells the runtime which code is exiting, or -1 in an inlined call.
    pub(crate) const TICKET: u32 = 2;
    const PARAMS: [Type; 3] = [Type::PTR, Type::PTR, Type::I32];

    /// The function type of one that returns `result`.
    pub fn function_type(types: &Types, result: Type) -> Type {
        types.function(result, Self::PARAMS)
    }

    /// Computes the number of the site that it was entered at.
    pub(crate) fn site(build: &mut Builder<'_>) -> Value {
        let (entered, one) = (load(build, SITE_OFFSET, Type::I32), build.int(Type::I32, 1));
        build.lshr(entered, one)
    }

    /// How to get a value of the planned body at the start of one of its blocks, if it is live there.
    pub(crate) fn fetcher(
        (sites, homes): (&Sites, &Places),
        block: Block,
    ) -> impl Fn(&mut Builder<'_>, Value) -> Option<Value> {
        let place = |&value: &Value| Some((value, (sites.offset(value)?, sites.body.type_of(value))));
        let places: FxHashMap<_, _> = sites.live[block].iter().filter_map(place).collect();
        let phis = sites.body.phis(block).to_vec();
        move |build, value| match places.get(&value) {
            Some(&(offset, ty)) => Some(homes.load(build, (value, ty), offset)),
            None => value.as_inst().filter(|inst| phis.contains(inst)).map(Value::from),
        }
    }
}

impl Sites {
    /// The resumption of the planned body.
    pub fn resumption(&self, types: &Types) -> Resumption<'_> {
        let mut body = self.body.clone();
        let twins = self.add_twins(types, &mut body);
        body.insts_mut(Block::ENTRY).clear();
        body.set_params(&Resumption::PARAMS);
        let (mut build, mut places) = (Builder::new(types, &mut body), Places::default());
        for &value in self.live.values().flatten() {
            let ty = self.body.type_of(value);
            if types.holds_references(ty) {
                places.0.entry(value).or_insert_with(|| build.alloca(ty));
            }
        }
        self.go_through_area(types, &mut body, &twins, &places);

        let sites = self.origins.iter().filter(|(_, origin)| origin.is_some()).map(|(site, _)| site);
        let number = |site: Block| 2 * i64::from(site.as_u32());
        let mut build = Builder::new(types, &mut body);
        let mut cases: Vec<_> =
            sites.map(|site| (number(site), places.fill(&mut build, self, &self.live[site], site))).collect();
        for &Twin { site, block, .. } in &twins {
            let lasting = &self.live[site][..self.count_lasting(site)];
            cases.push((number(site) + 1, places.fill(&mut build, self, lasting, block)));
        }
        build.switch_to(Block::ENTRY);
        let (entered, nowhere) = (load(&mut build, SITE_OFFSET, Type::I32), build.add_block());
        build.switch(entered, nowhere, &cases);
        build.switch_to(nowhere);
        build.unreachable();
        Resumption { body, sites: self, places }
    }

    /// Gives each call a block that finishes it, and then goes on as the call does. Its operands come later.
    fn add_twins(&self, types: &Types, body: &mut Body) -> Vec<Twin> {
        let (mut twins, mut twin_of) = (Vec::new(), per_block(body, None));
        for (call, site) in self.calls.iter().filter_map(|(call, &site)| Some((call, site?))) {
            let (block, ty) = (body.add_block(), Resumption::function_type(types, body[call].ty));
            let (mut data, targets) =
                (InstData::new(Op::Call(ty), body[call].ty), Vec::from_iter(body.successors(site)));
            data.details = body.same_place(call);
            let mut returned = block;
            let finishing = if let [_, pad] = targets[..] {
                (returned, data.op, twin_of[site]) = (body.add_block(), Op::Invoke(ty), Some(block));
                body.push(block, data, &[returned.into(), pad.into()])
            } else {
                body.push(block, data, &[])
            };
            // An invoke's result is stored in a block of its own, which the twin has too.
            let next = if returned == block {
                targets[0]
            } else {
                body.successors(targets[0]).next().expect("it jumps")
            };
            Builder::at(types, body, returned).jump(next);
            if returned != block {
                twin_of[targets[0]] = Some(returned);
            }
            twins.push(Twin { site, call, block, finishing, returned });
        }
        for block in self.body.blocks() {
            for &phi in self.body.phis(block) {
                let edges =
                    self.body.incoming(phi).filter_map(|(value, from)| Some([value, twin_of[from]?.into()]));
                body.extend_operands(phi, edges.collect::<Vec<_>>().as_flattened());
            }
        }
        twins
    }

    /// Makes each block load the values of others at its start, and store its own at its end.
    fn go_through_area(&self, types: &Types, body: &mut Body, twins: &[Twin], places: &Places) {
        let mut loads = Loads {
            sites: self,
            types,
            places,
            known: FxHashMap::default(),
            by_block: per_block(body, Vec::new()),
        };
        for twin in twins.iter().filter(|twin| twin.returned != twin.block) {
            loads.known.insert((twin.returned, twin.call.into()), twin.finishing.into());
        }
        for block in self.body.blocks().skip(1) {
            for &inst in self.body.insts(block) {
                for position in 0..body.operands(inst).len() {
                    let operands = body.operands(inst);
                    let user = if body[inst].op == Op::Phi {
                        operands[position | 1].as_block()
                    } else {
                        Some(block)
                    };
                    let (user, value) = (user.expect("a phi names blocks"), operands[position]);
                    body.operands_mut(inst)[position] = loads.available(body, user, value);
                }
            }
        }
        for (inst, value) in self.body.all_insts().map(|inst| (inst, Value::from(inst))) {
            if let Some(offset) = self.offset(value).filter(|_| self.home(value) != Block::ENTRY) {
                places.store(&mut Builder::at(types, body, self.home(value)), (inst, inst), offset);
            }
        }
        for twin in twins {
            if let Some(offset) = self.offset(twin.call.into()) {
                places.store(
                    &mut Builder::at(types, body, twin.returned),
                    (twin.call, twin.finishing),
                    offset,
                );
            }
            let head = Builder::insert_at(types, body, (twin.block, 0), |build| {
                let area = place(build, self.size);
                let (null, inlined) = (build.constant(Constant::zero(Type::PTR)), build.int(Type::I32, -1));
                [load(build, CALLEE_OFFSET, Type::PTR), area, null, inlined]
            });
            let operands = [&head[..], body.operands(twin.finishing)].concat();
            body.set_operands(twin.finishing, &operands);
        }
        for (block, insts) in loads.by_block.iter().filter(|(_, insts)| !insts.is_empty()) {
            body.insts_mut(block).splice(..0, insts.iter().copied());
        }
    }
}

/// The way into a call that is under way.
struct Twin {
    site: Block,
    call: Inst,
    block: Block,
    /// The call of the callee's resumption.
    finishing: Inst,
    /// The block that has its result.
    returned: Block,
}

struct Loads<'a> {
    sites: &'a Sites,
    types: &'a Types,
    places: &'a Places,
    known: FxHashMap<(Block, Value), Value>,
    /// None of these blocks has phis.
    by_block: Table<Block, Vec<Inst>>,
}

impl Loads<'_> {
    /// What stands for a value in a block.
    fn available(&mut self, body: &mut Body, block: Block, value: Value) -> Value {
        if let Some(&known) = self.known.get(&(block, value)) {
            return known;
        }
        let Some(offset) = self.sites.offset(value).filter(|_| self.sites.home(value) != block) else {
            return value;
        };
        let length = body.insts(block).len();
        let typed = (value, self.sites.body.type_of(value));
        let loaded = self.places.load(&mut Builder::at(self.types, body, block), typed, offset);
        self.by_block[block].extend(body.insts_mut(block).drain(length..));
        *self.known.entry((block, value)).or_insert(loaded)
    }
}

fn place(build: &mut Builder<'_>, offset: u32) -> Value {
    build.offset(Value::param(Resumption::AREA), offset.into())
}

fn load(build: &mut Builder<'_>, offset: u32, ty: Type) -> Value {
    let place = place(build, offset);
    build.inst(Op::Load(BUFFER_ACCESS), ty, &[place]).into()
}
