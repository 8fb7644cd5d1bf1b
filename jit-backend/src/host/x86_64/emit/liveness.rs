//! Gives each value one interval of positions that covers wherever it is live.
//!
//! Instructions are numbered along the reverse postorder, so a definition comes before all its uses. An
//! interval runs from the definition to the last use, and on to the end of any loop that holds a use but not
//! the definition. A *loop* here is only the span of a back edge, widened until spans nest. That is sound on
//! any graph, and needs no fixed point.

use jit_host_ir::{Block, Body, Cfg, Inst, Op, Type, Types, Value, ValueKind};

use super::allocate::WITH_AVX512;
use super::calls::{Clobber, clobber_of};
use super::{Bank, Frame, Place, bank_of, shapes};
use crate::host::abi::{self, Assignment};
use crate::host::assembly::Statement;
use crate::legalize::Statements;
use crate::lower::is_annotation;
use crate::parts::{Simd, constant_offset};

/// Without a profile, a use in a loop counts this many doublings more than one outside it, up to a limit.
const DOUBLINGS_PER_LOOP: u32 = 3;
const MOST_DOUBLINGS: u32 = 18;
/// No register that a callee may change is worth keeping across an `invoke`: its landing pad would not get it.
const INVOKE_COST: u64 = 1 << 32;

#[derive(Clone, Copy, Default)]
pub(super) struct Interval {
    pub start: u32,
    pub end: u32,
    /// How often it is defined and used, by a guess at how often each block runs.
    pub weight: u32,
    pub uses: u32,
    /// Its block's place in the order.
    pub home: u32,
    /// Where the places of its parts start, and how many it has.
    pub first_part: u32,
    pub parts: u8,
    /// A bit for each part that is a floating-point number.
    pub floats: u8,
    /// Where it belongs, if it is a chunk of a vector.
    pub chunk: Option<Bank>,
    /// Whether it is used other than as the address of an access.
    escapes: bool,
    /// Whether it is used outside its own block.
    pub travels: bool,
    /// Whether some assembly has it where only the first 16 vector registers will do.
    pub is_low: bool,
}

impl Interval {
    #[inline]
    pub fn bank_of(&self, part: u8) -> Bank {
        self.chunk.unwrap_or(if self.floats >> part.min(7) & 1 != 0 { Bank::Float } else { Bank::General })
    }
}

/// A phi's value along one edge.
#[derive(Clone, Copy)]
pub(super) struct Incoming {
    pub edge: (Block, Block),
    pub phi: Inst,
    pub value: Value,
}

pub(super) struct Liveness {
    /// For each instruction, and then each parameter.
    pub intervals: Vec<Interval>,
    /// The place of each part. Those that need a register or a slot are nowhere yet.
    pub places: Vec<Place>,
    /// The intervals that need places, in order of their start, each with the one whose register it would like.
    pub to_place: Vec<(u32, Option<u32>)>,
    /// Each call with its position, in order.
    pub calls: Vec<(u32, Inst)>,
    /// For each position, the weight of all the calls before it.
    pub call_weights: Vec<u64>,
    /// In order of edge.
    pub incoming: Vec<Incoming>,
}

/// Where a value's interval is, unless it is a constant or a block.
#[inline]
pub(super) fn index_of(body: &Body, value: Value) -> Option<usize> {
    match value.kind() {
        ValueKind::Inst(inst) => Some(inst.as_u32() as usize),
        ValueKind::Param(position) => Some(body.inst_bound() + position as usize),
        ValueKind::Constant(_) | ValueKind::Block(_) => None,
    }
}

/// One block of the order.
#[derive(Clone, Copy, Default)]
struct Span {
    /// The header of the innermost loop around it, or 0. A header's own loop does not count.
    outer: u32,
    /// For a header, one further out or 0, so that climbing out of a deep nest takes few steps.
    shortcut: u32,
    /// The last block of the loop that it heads, or else 0.
    last: u32,
    weight: u32,
    /// The position of the edges out of it.
    exit: u32,
}

struct Analysis<'a> {
    types: &'a Types,
    body: &'a Body,
    has_chunks: bool,
    statements: &'a Statements,
    spans: Vec<Span>,
    out: Liveness,
}

impl Liveness {
    /// `None` if some value has a part that does not fit a general register. Allocas get their room in `frame`.
    pub fn new(
        types: &Types,
        (body, has_chunks): (&Body, bool),
        statements: &Statements,
        cfg: &Cfg,
        params: &Assignment,
        frame: &mut Frame,
    ) -> Option<Self> {
        let count = body.inst_bound() + body.params().len();
        let out = Self {
            intervals: vec![Interval::default(); count],
            places: Vec::with_capacity(count),
            to_place: Vec::with_capacity(count),
            calls: Vec::new(),
            call_weights: Vec::with_capacity(count + 2 * cfg.reverse_postorder().len()),
            incoming: Vec::new(),
        };
        let mut analysis = Analysis { types, body, has_chunks, statements, spans: spans(body, cfg), out };
        analysis.count_uses(cfg);
        analysis.define_params(params)?;
        for (&block, at) in cfg.reverse_postorder().iter().zip(0..) {
            analysis.block(block, at, frame)?;
        }
        analysis.use_on_edges(cfg);
        Some(analysis.out)
    }
}

/// The instructions that take a call's struct apart right after it, each with the number of its member.
pub(super) fn results_apart(body: &Body, call: Inst, rest: &[Inst]) -> impl Iterator<Item = (usize, Inst)> {
    rest.iter().map_while(move |&next| match body.definition(next.into())? {
        (Op::ExtractValue, &[whole, index]) if whole == call.into() => {
            Some((body.as_u64(index)? as usize, next))
        }
        _ => None,
    })
}

fn spans(body: &Body, cfg: &Cfg) -> Vec<Span> {
    let order = cfg.reverse_postorder();
    let mut spans = vec![Span::default(); order.len()];
    // From the last header to the first, each loop swallows those that start inside it.
    let mut outermost: Vec<u32> = Vec::new();
    for (&block, at) in order.iter().zip(0..order.len() as u32).rev() {
        let sources = cfg.predecessors(block).iter().filter_map(|&from| cfg.position(from));
        if let Some(mut last) = sources.max().filter(|&last| last >= at) {
            while let Some(inner) = outermost.pop_if(|inner| *inner <= last) {
                last = last.max(spans[inner as usize].last);
            }
            spans[at as usize].last = last;
            outermost.push(at);
        }
    }
    let most_runs = order.iter().filter_map(|&block| body.frequency(block)).fold(0.0, f32::max);
    let (mut open, mut position): (Vec<u32>, _) = (Vec::new(), 0);
    for (&block, at) in order.iter().zip(0..) {
        while open.pop_if(|header| spans[*header as usize].last < at).is_some() {}
        let span = &mut spans[at as usize];
        span.outer = open.last().copied().unwrap_or(0);
        if span.last != 0 {
            let depth = open.len() & (open.len() + 1);
            span.shortcut = depth.checked_sub(1).map_or(0, |depth| open[depth]);
            open.push(at);
        }
        let doublings = (DOUBLINGS_PER_LOOP * open.len() as u32).min(MOST_DOUBLINGS);
        span.weight = match body.frequency(block) {
            Some(0.0) => 0,
            Some(runs) => (runs / most_runs * (1 << MOST_DOUBLINGS) as f32).ceil() as u32,
            None => 1 << doublings,
        };
        span.exit = position + body.insts(block).len() as u32 + 1;
        position = span.exit + 1;
    }
    spans
}

impl Analysis<'_> {
    fn count_uses(&mut self, cfg: &Cfg) {
        let body = self.body;
        for &inst in cfg.reverse_postorder().iter().flat_map(|&block| body.insts(block)) {
            let address = match body[inst].op {
                Op::Load(_) | Op::AtomicRmw(..) => 0,
                Op::Store(_) => 1,
                op if is_annotation(op) => continue,
                _ => usize::MAX,
            };
            for (position, &operand) in body.operands(inst).iter().enumerate() {
                if let Some(index) = index_of(body, operand) {
                    let interval = &mut self.out.intervals[index];
                    interval.uses += 1;
                    interval.escapes |= position != address;
                }
            }
        }
    }

    fn define_params(&mut self, params: &Assignment) -> Option<()> {
        let first_piece = |position| params.pieces.partition_point(|piece| piece.argument < position);
        let copied = |position| match params.pieces.get(first_piece(position))?.place {
            abi::Place::Copied { offset, .. } => Some(Place::Frame(abi::STACK_ARGUMENTS + offset as i32)),
            _ => None,
        };
        for (&ty, position) in self.body.params().iter().zip(0..) {
            let index = self.body.inst_bound() + position as usize;
            match ty.is_pointer().then(|| copied(position)).flatten() {
                Some(place) => self.define_as(index, place),
                None => self.define(index, ty, (0, 0), None)?,
            }
        }
        Some(())
    }

    fn block(&mut self, block: Block, at: u32, frame: &mut Frame) -> Option<()> {
        let (body, weight) = (self.body, self.spans[at as usize].weight);
        let start = self.out.call_weights.len() as u32;
        let mut calls = self.out.call_weights.last().copied().unwrap_or(0);
        self.out.call_weights.push(calls);
        for (&inst, position) in body.insts(block).iter().zip(start + 1..) {
            self.out.call_weights.push(calls);
            let (data, operands, index) = (&body[inst], body.operands(inst), inst.as_u32() as usize);
            match data.op {
                Op::Phi => {
                    let edges = body.incoming(inst).map(|(value, from)| Incoming {
                        edge: (from, block),
                        phi: inst,
                        value,
                    });
                    self.out.incoming.extend(edges.filter(|_| self.out.intervals[index].uses > 0));
                    let first = index_of(body, operands[0]);
                    self.define(index, data.ty, (at, start), first)?;
                }
                Op::LandingPad => self.define(index, data.ty, (at, start), None)?,
                Op::Alloca(ty, align) => {
                    let size = self.types.layout(ty)?.size.checked_mul(body.as_u64(operands[0])?)?;
                    self.define_as(index, Place::Frame(frame.reserve(size, align)?));
                }
                Op::ExtractValue if self.out.intervals[index].parts > 0 => {}
                op if is_annotation(op) => self.define_as(index, Place::Number(0)),
                Op::Gep(element) if let Some(place) = self.folded(index, element, operands) => {
                    self.define_as(index, place)
                }
                op => {
                    operands.iter().for_each(|&operand| self.note_use(operand, at, position));
                    let clobber = clobber_of(body, inst);
                    if let Some(clobber) = clobber {
                        self.out.calls.push((position, inst));
                        calls += match (op, clobber) {
                            (Op::Invoke(_), _) => INVOKE_COST,
                            (_, Clobber::Arguments) => 0,
                            (_, Clobber::Everything) => weight.into(),
                        };
                    }
                    if clobber == Some(Clobber::Arguments)
                        && let Some(number) = Statements::number(body, operands[0])
                    {
                        let rest = &body.insts(block)[(position - start) as usize..];
                        self.statement(inst, self.statements.get(number), rest, (at, position))?;
                    } else if data.ty != Type::VOID {
                        let first = operands.get(usize::from(matches!(op, Op::Call(_))));
                        self.define(
                            index,
                            data.ty,
                            (at, position),
                            first.and_then(|&first| index_of(body, first)),
                        )?;
                    }
                }
            }
        }
        self.out.call_weights.push(calls);
        Some(())
    }

    /// Each result is a value of its own, which would like the register of the input that is tied to it.
    fn statement(&mut self, call: Inst, statement: &Statement, rest: &[Inst], at: (u32, u32)) -> Option<()> {
        let (body, index) = (self.body, call.as_u32() as usize);
        let mut results: Vec<(usize, Inst)> = results_apart(body, call, rest).collect();
        match statement.results.len() {
            1 => results.push((0, call)),
            // The struct is used whole.
            2.. if results.len() < self.out.intervals[index].uses as usize => {
                results.clear();
                self.define(index, body[call].ty, at, None)?;
            }
            _ => {}
        }
        for binding in &statement.bindings {
            let argument = binding.argument.and_then(|at| index_of(body, body.operands(call)[1 + at]));
            let result = results.iter().find(|&&(at, _)| Some(at) == binding.result);
            let result = result.map(|&(_, inst)| (inst.as_u32() as usize, body[inst].ty));
            if let Some((index, ty)) = result {
                // Where nothing is tied, the first input is the likeliest to be at its end.
                let first = || index_of(body, *body.operands(call).get(1)?).filter(|_| results.len() == 1);
                self.define(index, ty, at, argument.or_else(first))?;
            }
            for index in argument.into_iter().chain(result.map(|(index, _)| index)) {
                self.out.intervals[index].is_low |= binding.choices & WITH_AVX512 == 0;
            }
        }
        Some(())
    }

    /// An address that needs no instruction: one in the frame, or one that only accesses add to a base.
    fn folded(&self, index: usize, element: Type, operands: &[Value]) -> Option<Place> {
        let bytes = constant_offset(self.types, self.body, element, &operands[1..])?;
        let base = &self.out.intervals[index_of(self.body, operands[0])?];
        match self.out.places.get(base.first_part as usize)? {
            Place::Frame(offset) => Some(Place::Frame(offset.checked_add(bytes)?)),
            _ => (!self.out.intervals[index].escapes).then_some(Place::Beyond(operands[0], bytes)),
        }
    }

    fn define_as(&mut self, index: usize, place: Place) {
        let interval = &mut self.out.intervals[index];
        (interval.first_part, interval.parts) = (self.out.places.len() as u32, 1);
        self.out.places.push(place);
    }

    #[inline]
    fn define(
        &mut self,
        index: usize,
        ty: Type,
        (home, start): (u32, u32),
        like: Option<usize>,
    ) -> Option<()> {
        let chunk = (self.has_chunks && ty.is_vector() && Simd::of(self.types, ty).is_some())
            .then(|| bank_of(self.types, ty));
        let (parts, floats) = if chunk.is_some() { (1, 0) } else { shapes(self.types, ty)? };
        let (first_part, weight) = (self.out.places.len() as u32, self.spans[home as usize].weight);
        let interval = &mut self.out.intervals[index];
        // Even a value whose users are all dead must not share a place with one that is set at the same time.
        *interval =
            Interval { start, end: start + 1, weight, home, first_part, parts, floats, chunk, ..*interval };
        (0..parts).for_each(|_| self.out.places.push(Place::Nowhere));
        if interval.uses > 0 {
            self.out.to_place.push((index as u32, like.map(|like| like as u32)));
        }
        Some(())
    }

    #[inline(always)]
    fn note_use(&mut self, value: Value, at: u32, mut position: u32) {
        let Some(mut index) = index_of(self.body, value) else { return };
        if let Some(&Place::Beyond(base, _)) =
            self.out.places.get(self.out.intervals[index].first_part as usize)
        {
            index = index_of(self.body, base).unwrap_or(index);
        }
        let (interval, span) = (&mut self.out.intervals[index], self.spans[at as usize]);
        if at != interval.home {
            interval.travels = true;
            let mut header = if span.last != 0 { at } else { span.outer };
            while header > interval.home {
                let Span { outer, shortcut, last, .. } = self.spans[header as usize];
                position = self.spans[last as usize].exit;
                header = if shortcut > interval.home { shortcut } else { outer };
            }
        }
        interval.end = interval.end.max(position);
        interval.weight = interval.weight.saturating_add(span.weight);
    }

    fn use_on_edges(&mut self, cfg: &Cfg) {
        let mut incoming = std::mem::take(&mut self.out.incoming);
        incoming.retain(|Incoming { edge: (from, _), .. }| cfg.is_reachable(*from));
        incoming.sort_unstable_by_key(|&Incoming { edge, phi, .. }| (edge, phi));
        incoming.dedup_by_key(|&mut Incoming { edge, phi, .. }| (edge, phi));
        for &Incoming { edge: (from, _), phi, value } in &incoming {
            let at = cfg.position(from).unwrap_or(0);
            let Span { exit, weight, .. } = self.spans[at as usize];
            self.note_use(value, at, exit);
            let phi = &mut self.out.intervals[phi.as_u32() as usize];
            (phi.weight, phi.travels) = (phi.weight.saturating_add(weight), true);
        }
        self.out.incoming = incoming;
    }
}
