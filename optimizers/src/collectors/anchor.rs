//! Keeps derived pointers from crossing blocks and calls.
//!
//! Whatever crosses those may pass through memory when a call changes tiers, and would come out as a base. So each use
//! makes the pointer anew, of its base and a plain integer. The optimizer shares and hoists those again.

use jit_host_ir::fold::{self, GepTerm};
use jit_host_ir::{Body, Builder, CastOp, Inst, Op, Symbol, Type, Types, Value};
use smallvec::smallvec;

use super::bases::{Bases, Distances, derive, measure};
use super::{define_references, locals};
use crate::edit::prune;
use crate::passes::{compact, remove_dead_code};
use crate::table::{Table, per_inst};
use crate::tiering::insertion_point;

/// Rewrites a prepared body of `function` so that a derived pointer is used only in its own block, and before the next call.
/// Its `byval` parameters with references are copied first, since those are no roots either.
pub fn anchor_derived_pointers(types: &Types, function: &Symbol, body: &mut Body) {
    locals::copy_by_value_parameters(types, function, body);
    let cfg = prune(body);
    define_references(types, body);
    let bases = Bases::find(types, body, &cfg);
    let mut anchoring = Anchoring { bases, distances: per_inst(body, Distances::new()) };
    // The stretch of code between two calls that each instruction is in. A phi is in none.
    let (mut stretches, mut stretch, mut phis) = (per_inst(body, 0), 0, Vec::new());
    for &block in cfg.reverse_postorder() {
        let (start, own_phis) = (insertion_point(body, block), body.phis(block).to_vec());
        let insts = body.insts_mut(block).split_off(start);
        let mut build = Builder::at(types, body, block);
        for phi in
            own_phis.into_iter().filter(|&phi| anchoring.bases.of(phi.into()).is_some()).collect::<Vec<_>>()
        {
            anchoring.add_distances(&mut build, phi, &[]);
            phis.push(phi);
        }
        stretch += 1;
        for inst in insts {
            let former = build.body.operands(inst).to_vec();
            for (position, &operand) in former.iter().enumerate() {
                if operand.as_inst().is_some_and(|source| stretches[source] != stretch) {
                    build.body.operands_mut(inst)[position] = anchoring.anew(&mut build, operand);
                }
            }
            build.body.append(block, inst);
            if anchoring.bases.of(inst.into()).is_some() {
                anchoring.add_distances(&mut build, inst, &former);
            }
            stretch += u32::from(build.body[inst].op.callee_type().is_some());
            stretches[inst] = stretch;
        }
    }
    phis.into_iter().for_each(|phi| anchoring.fill(types, body, phi));
    remove_dead_code(body);
    compact(body);
}

struct Anchoring {
    bases: Bases,
    distances: Table<Inst, Distances>,
}

impl Anchoring {
    /// A value as it is, or a fresh copy of a derived one.
    fn anew(&self, build: &mut Builder<'_>, value: Value) -> Value {
        match value.as_inst().zip(self.bases.of(value)) {
            Some((inst, base)) => derive(build, base, &mut &self.distances[inst][..]),
            None => value,
        }
    }

    fn distance(&self, body: &mut Body, pointer: Value) -> Value {
        let known = pointer.as_inst().and_then(|inst| self.distances[inst].first().copied());
        known.unwrap_or_else(|| body.int(Type::I64, 0))
    }

    /// Arithmetic keeps in sight what the optimizer knows of an address. Anything else is measured.
    fn add_distances(&mut self, build: &mut Builder<'_>, inst: Inst, operands: &[Value]) {
        let op = (build.body[inst].ty == Type::REFERENCE).then_some(build.body[inst].op);
        let distance = match (op, operands) {
            (Some(Op::Phi), _) => Builder::insert_at(build.types, build.body, (build.block, 0), |build| {
                build.phi(Type::I64, &[]).into()
            }),
            (Some(Op::Gep(element)), &[from, ref indices @ ..]) => {
                let start = self.distance(build.body, from);
                advance(build, start, element, indices)
            }
            (Some(Op::Select), &[condition, one, other]) => {
                let [one, other] = [one, other].map(|pointer| self.distance(build.body, pointer));
                build.select(condition, one, other)
            }
            _ => {
                let base = self.bases.of(inst.into()).expect("it is derived");
                return measure(build, inst.into(), base, &mut self.distances[inst]);
            }
        };
        self.distances[inst] = smallvec![distance];
    }

    /// Gives a phi's distance its edges, or else the phi itself fresh values.
    fn fill(&self, types: &Types, body: &mut Body, phi: Inst) {
        let mut operands = body.operands(phi).to_vec();
        let distance = self.distances[phi][0].as_inst().filter(|_| body[phi].ty == Type::REFERENCE);
        // Two edges from one block bring the same value.
        let mut fresh = rustc_hash::FxHashMap::default();
        for [value, from] in operands.as_chunks_mut().0 {
            let from = from.as_block().expect("a phi names blocks");
            let end = (from, body.insts(from).len() - 1);
            *value = match distance {
                Some(_) => self.distance(body, *value),
                None => *fresh.entry(from).or_insert_with(|| {
                    Builder::insert_at(types, body, end, |build| self.anew(build, *value))
                }),
            };
        }
        body.set_operands(distance.unwrap_or(phi), &operands);
    }
}

/// Adds what a `getelementptr` would.
fn advance(build: &mut Builder<'_>, start: Value, element: Type, indices: &[Value]) -> Value {
    let known: Vec<_> = indices.iter().map(|&index| build.body.as_i64(index)).collect();
    let (mut sum, mut bytes) = (Some(start), 0i64);
    if let Some(constant) = build.body.as_i64(start) {
        (sum, bytes) = (None, constant);
    }
    let mut add = |build: &mut Builder<'_>, term| *sum.insert(sum.map_or(term, |sum| build.add(sum, term)));
    fold::gep_terms(build.types, element, known.into_iter(), |term| {
        match term {
            GepTerm::Bytes(more) => bytes = bytes.wrapping_add(more),
            GepTerm::Scaled { position, stride } => {
                let (index, stride) = (
                    build.resize(CastOp::SExt, indices[position], Type::I64),
                    build.int(Type::I64, stride as i64),
                );
                let scaled = build.mul(index, stride);
                add(build, scaled);
            }
        }
        Some(())
    });
    let bytes = build.int(Type::I64, bytes);
    add(build, bytes)
}
