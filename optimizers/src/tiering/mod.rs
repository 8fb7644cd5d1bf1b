//! The rewrites that let a runtime watch code, steer it and move it between tiers.
//!
//! They take the addresses of the runtime's words and routines as plain numbers, and know nothing of what
//! is behind them. Each keeps the handles of the body that it is given.

mod continuation;
mod counts;
mod loop_entry;
mod meter;
mod probes;
mod safepoints;
mod specialize;

use jit_host_ir::{Block, Body, Builder, Cfg, Constant, Op, Type, Types, Value};
pub use loop_entry::LoopEntry;
pub(crate) use loop_entry::{BUFFER_ACCESS, depends_on_its_frame};
pub use meter::Meter;
pub use probes::{Observed, ProbeHooks, Probes};
pub use safepoints::{CalleeKind, SafepointHooks, insert_safepoints};
pub(crate) use safepoints::{callee_of, insert_marks, insert_polls, lasting_loops, mark_brief};

use crate::edit::{add_block, rename_predecessors};
use crate::table::Table;

/// Each block that a back edge leads to, with the number of blocks that its widest cycle spans in reverse
/// postorder. Every cycle passes one of them.
fn loop_headers<'a>(cfg: &'a Cfg) -> impl Iterator<Item = (Block, u32)> + 'a {
    cfg.reverse_postorder().iter().zip(0..).filter_map(|(&block, position)| {
        let last = cfg.predecessors(block).iter().filter_map(|&from| cfg.position(from)).max()?;
        Some((block, last.checked_sub(position)?))
    })
}

/// Does a body have a cycle?
pub(crate) fn has_loops(body: &Body) -> bool {
    loop_headers(&Cfg::new(body)).next().is_some()
}

/// The position in a block at which new code may go: after its phis, its landing pad, and in the entry
/// block the allocas that make up the frame, which this gathers at the start.
pub(crate) fn insertion_point(body: &mut Body, block: Block) -> usize {
    let leads = |body: &Body, inst| match body[inst].op {
        Op::Phi | Op::LandingPad => true,
        Op::Alloca(..) => block == Block::ENTRY && body.operands(inst)[0].is_constant(),
        _ => false,
    };
    let leading = body.insts(block).iter().take_while(|&&inst| leads(body, inst)).count();
    if block != Block::ENTRY || !body.insts(block)[leading..].iter().any(|&inst| leads(body, inst)) {
        return leading;
    }
    let (mut insts, rest): (Vec<_>, Vec<_>) = body.insts(block).iter().partition(|&&inst| leads(body, inst));
    let leading = insts.len();
    insts.extend(rest);
    *body.insts_mut(block) = insts;
    leading
}

/// Puts tests into blocks. That moves their terminators, which phis learn of in one sweep at the [end](Self::finish).
#[derive(Default)]
struct Diversions {
    /// The block that now ends with what ended each diverted one.
    tails: Table<Block, Option<Block>>,
}

impl Diversions {
    /// Makes a block start by testing `condition`, as [`divert`] does. No block may be given twice.
    fn at_start<'a>(
        &mut self,
        types: &'a Types,
        body: &'a mut Body,
        block: Block,
        condition: impl FnOnce(&mut Builder<'_>) -> Value,
    ) -> (Builder<'a>, Block) {
        let position = insertion_point(body, block);
        let insts = body.insts_mut(block).split_off(position);
        let mut build = Builder::at(types, body, block);
        let rest = divert(&mut build, condition);
        *build.body.insts_mut(rest) = insts;
        self.tails[block] = Some(rest);
        (build, rest)
    }

    fn finish(self, body: &mut Body) {
        if !self.tails.is_empty() {
            rename_predecessors(body, |from| self.tails[from].unwrap_or(from));
        }
    }
}

/// Ends the builder's block by testing `condition`, and goes on in the cold block that this leads to if it holds.
/// Returns the empty block that it leads to otherwise.
fn divert(build: &mut Builder<'_>, condition: impl FnOnce(&mut Builder<'_>) -> Value) -> Block {
    let rest = add_block(build.body, build.body.frequency(build.block));
    let (condition, cold) = (condition(build), add_block(build.body, Some(0.0)));
    build.branch(condition, cold, rest);
    build.switch_to(cold);
    rest
}

/// An integer as an operand. Looking for an equal one would index all of the body's constants.
fn int(build: &mut Builder<'_>, ty: Type, number: i64) -> Value {
    build.body.push_constant(Constant::int(ty, number))
}

/// The address `bytes` beyond `base`, likewise.
fn offset(build: &mut Builder<'_>, base: Value, bytes: u64) -> Value {
    let bytes = int(build, Type::I64, bytes as i64);
    build.inst(Op::Gep(Type::I8), Type::PTR, &[base, bytes]).into()
}

/// A fixed address as an operand.
fn address(build: &mut Builder<'_>, address: usize) -> Value {
    build.body.push_constant(Constant::bits(Type::PTR, address as u64))
}
