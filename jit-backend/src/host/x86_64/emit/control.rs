//! Branches, switches and traps, and the moves that give phis their values along an edge.

use jit_host_ir::{Block, Inst, Op, Value};
use rustc_hash::FxHashMap;

use super::assembler::{Alu, Condition, Label, Opcode, Operand, RAX, RCX, RDX};
use super::calls::INDIRECT;
use super::liveness::Incoming;
use super::{Emitter, Place};
use crate::lower::TRAPS;
use crate::{Trap, host};

/// Up to this many cases are tested one by one.
const MOST_TESTED_CASES: usize = 3;
/// A table may have this many entries for each case.
const MOST_ENTRIES_PER_CASE: u64 = 8;
const JUMP: u8 = 4;

/// Most edges have no moves, and this is cheaper to pass around than a `SmallVec`.
type EdgeMoves = Vec<(Place, Place)>;

/// An edge whose moves are made out of line.
pub(super) struct Edge {
    label: Label,
    moves: EdgeMoves,
    to: Block,
}

fn label_of(block: Block) -> Label {
    Label(block.as_u32())
}

impl Emitter<'_> {
    pub(super) fn terminator(&mut self, block: Block, inst: Inst) -> Option<()> {
        let operands = self.body.operands(inst);
        match self.body[inst].op {
            Op::Jump => self.go_on(block, operands[0].as_block()?),
            Op::Branch => self.branch(block, operands[0], operands[1].as_block()?, operands[2].as_block()?),
            Op::Ret => self.ret(operands.first().copied()),
            Op::Switch => {
                let cases = self
                    .body
                    .cases(inst)
                    .map(|(case, to)| Some((case.as_u64()?, to)))
                    .collect::<Option<_>>()?;
                self.dispatch(block, operands[0], cases, operands[1].as_block())
            }
            Op::IndirectBr => {
                let (body, base) = (self.body, self.linker.label_base(self.source.symbol).ok()?);
                let cases =
                    body.successors(block).filter_map(|to| Some((base + u64::from(body.label(to)?.0), to)));
                self.dispatch(block, operands[0], cases.collect(), None)
            }
            Op::Invoke(_) => self.invoke(block, inst),
            op @ (Op::Resume | Op::Unreachable) => {
                if op == Op::Resume {
                    self.call_routine(inst, host::resume_unwinding(), operands)?;
                }
                self.trap(Trap::Unreachable);
                Some(())
            }
            _ => None,
        }
    }

    #[inline]
    fn moves_along(&mut self, edge: (Block, Block)) -> Option<EdgeMoves> {
        let has_phis = matches!(self.body[self.body.insts(edge.1)[0]].op, Op::Phi);
        if has_phis { self.moves_for_phis(edge) } else { Some(EdgeMoves::new()) }
    }

    fn moves_for_phis(&mut self, edge: (Block, Block)) -> Option<EdgeMoves> {
        let mut moves = EdgeMoves::new();
        let mut at = self.liveness.incoming.partition_point(|incoming| incoming.edge < edge);
        while let Some(&Incoming { phi, value, .. }) =
            self.liveness.incoming.get(at).filter(|incoming| incoming.edge == edge)
        {
            if !self
                .body
                .as_constant(value)
                .is_some_and(|constant| constant.is_undefined() && constant.ty.scalar_bits() == Some(64))
            {
                let sources = self.places(value)?;
                for (&to, &from) in self.parts_of(phi).iter().zip(&sources).filter(|(to, from)| to != from) {
                    moves.push((to, from));
                }
            }
            at += 1;
        }
        Some(moves)
    }

    /// Takes an edge right here.
    fn go_on(&mut self, from: Block, to: Block) -> Option<()> {
        let moves = self.moves_along((from, to))?;
        self.arrive(moves, to);
        Some(())
    }

    #[inline]
    fn arrive(&mut self, mut moves: EdgeMoves, to: Block) {
        if !moves.is_empty() {
            self.transfer_together(&mut moves);
        }
        if self.next_block != Some(to) {
            self.asm.jump(None, label_of(to));
        }
    }

    /// Where to jump to make these moves and arrive in a block.
    fn label_for(&mut self, moves: EdgeMoves, to: Block) -> Label {
        if moves.is_empty() {
            return label_of(to);
        }
        let label = self.asm.new_label();
        self.edges.push(Edge { label, moves, to });
        label
    }

    pub(super) fn finish_edges(&mut self) -> Option<()> {
        for Edge { label, moves, to } in std::mem::take(&mut self.edges) {
            self.asm.bind(label);
            self.arrive(moves, to);
        }
        Some(())
    }

    fn branch(&mut self, block: Block, condition: Value, if_true: Block, if_false: Block) -> Option<()> {
        let mut condition = self.test(condition)?;
        let (mut away, mut here) = (
            (self.moves_along((block, if_true))?, if_true),
            (self.moves_along((block, if_false))?, if_false),
        );
        // The edge that is taken here should be the one to the next block, or else one that needs moves.
        // One that goes around a loop without any is best as the conditional jump.
        let is_cold = |to: Block| self.body.frequency(to) == Some(0.0);
        let suits = |&(ref moves, to): &(EdgeMoves, Block)| {
            (to != block || !moves.is_empty(), !is_cold(to), self.next_block == Some(to), !moves.is_empty())
        };
        if suits(&away) > suits(&here) {
            (away, here, condition) = (here, away, condition.not());
        }
        let label = self.label_for(away.0, away.1);
        self.asm.jump(Some(condition), label);
        self.arrive(here.0, here.1);
        Some(())
    }

    fn invoke(&mut self, block: Block, inst: Inst) -> Option<()> {
        let (body, site) = (self.body, self.call_with_site(inst)?);
        let mut targets = body.successors(block);
        let (normal, unwind) = targets.next().zip(targets.next())?;
        let landing_pad = body.insts(unwind)[body.phis(unwind).len()];
        let pad = self.pads.pad(landing_pad).ok()?;
        // The unwinder delivers the exception and its selector in two registers, each with nothing above it.
        let (payload, mut moves) = (
            self.places(landing_pad.into()).filter(|parts| parts.len() <= 2)?,
            self.moves_along((block, unwind))?,
        );
        moves.extend(payload.into_iter().zip([Place::General(RAX), Place::General(RDX)]));
        let landing = self.asm.new_label();
        self.edges.push(Edge { label: landing, moves, to: unwind });
        self.sites.push((site, landing, pad));
        self.go_on(block, normal)
    }

    /// Goes to the target of the case that equals `value`. Without a default, any other value traps.
    fn dispatch(
        &mut self,
        block: Block,
        value: Value,
        mut cases: Vec<(u64, Block)>,
        default: Option<Block>,
    ) -> Option<()> {
        let place = self.place(value).filter(|_| self.bits(value).is_some())?;
        self.transfer_part(Place::General(RAX), place);
        cases.sort_unstable();
        cases.dedup();
        let mut labels = FxHashMap::default();
        let mut label = |this: &mut Self, to: Block| match labels.get(&to) {
            Some(&label) => Some(label),
            None => this
                .moves_along((block, to))
                .map(|moves| *labels.entry(to).or_insert(this.label_for(moves, to))),
        };
        let cases: Vec<_> =
            cases.into_iter().map(|(case, to)| Some((case, label(self, to)?))).collect::<Option<_>>()?;
        let otherwise = match default {
            Some(to) => label(self, to)?,
            None => self.asm.new_label(),
        };
        self.search(&cases, otherwise);
        if default.is_none() {
            self.asm.bind(otherwise);
            self.trap(Trap::BadBlockAddress);
        }
        Some(())
    }

    /// Finds `rax` among sorted cases.
    fn search(&mut self, cases: &[(u64, Label)], otherwise: Label) {
        if cases.len() <= MOST_TESTED_CASES {
            for &(case, label) in cases {
                self.combine(Alu::Compare, 64, RAX, Place::Number(case));
                self.asm.jump(Some(Condition::EQUAL), label);
            }
            return self.asm.jump(None, otherwise);
        }
        let (lowest, span) = (cases[0].0, cases[cases.len() - 1].0 - cases[0].0);
        if span >= MOST_ENTRIES_PER_CASE * cases.len() as u64 {
            let ((low, high), above) = (cases.split_at(cases.len() / 2), self.asm.new_label());
            self.combine(Alu::Compare, 64, RAX, Place::Number(high[0].0));
            self.asm.jump(Some(Condition::BELOW.not()), above);
            self.search(low, otherwise);
            self.asm.bind(above);
            return self.search(high, otherwise);
        }
        self.combine(Alu::Sub, 64, RAX, Place::Number(lowest));
        self.combine(Alu::Compare, 64, RAX, Place::Number(span));
        self.asm.jump(Some(Condition::ABOVE), otherwise);
        // lea rcx, [table]
        let table = self.asm.new_label();
        self.asm.put(&[0x48, 0x8d, 0x0d]);
        self.asm.distance(table, self.asm.offset() + 4);
        self.asm.emit(
            Opcode::new(0x63).sized(64),
            RAX,
            Operand::Indexed { base: RCX, index: RAX, shift: 2, displacement: 0 },
        );
        self.combine(Alu::Add, 64, RAX, Place::General(RCX));
        self.asm.emit(INDIRECT, JUMP, Operand::Register(RAX));
        self.asm.bind(table);
        let (start, mut cases) = (self.asm.offset(), cases.iter().peekable());
        for value in lowest..=lowest + span {
            self.asm.distance(
                cases.next_if(|&&(case, _)| case == value).map_or(otherwise, |&(_, label)| label),
                start,
            );
        }
    }

    /// `ud2`
    fn trap(&mut self, trap: Trap) {
        self.traps.push((self.asm.offset(), trap));
        self.asm.put(&[0x0f, 0x0b]);
    }

    pub(super) fn breakpoint(&mut self) -> Option<()> {
        self.asm.put(&[crate::host::TRAP_BYTE]);
        Some(())
    }

    pub(super) fn trap_if(&mut self, condition: Value, kind: Value) -> Option<()> {
        let (condition, fine) = (self.test(condition)?, self.asm.new_label());
        self.asm.jump(Some(condition.not()), fine);
        self.trap(*TRAPS.get(self.body.as_u64(kind)? as usize)?);
        self.asm.bind(fine);
        Some(())
    }
}
