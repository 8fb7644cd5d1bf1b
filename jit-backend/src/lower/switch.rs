//! Multi-way branches.
//!
//! Sorted cases are grouped into clusters: ranges with one target, sets of bits to test, and jump
//! tables. A search tree that is balanced by how often each target runs picks the cluster.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self as clif, InstBuilder, types};
use jit_host_ir::{Block, Inst, Op};
use rustc_hash::FxHashMap;

use super::{Lowering, trap_code};
use crate::Trap;

/// A table pays from this many ranges on, while at least one entry in `SPARSEST_TABLE` starts a range.
const FEWEST_RANGES_IN_TABLE: usize = 5;
const SPARSEST_TABLE: u64 = 10;
/// This many clusters are tested one after the other.
const MOST_IN_SEQUENCE: usize = 3;

/// What happens to a value that matches no case.
#[derive(Clone, Copy)]
pub(super) enum Otherwise {
    Jump(Block),
    Trap(Trap),
}

/// Consecutive values with one target.
#[derive(Clone, Copy)]
struct Case {
    low: u64,
    high: u64,
    target: clif::Block,
    weight: f32,
}

/// The value to branch on, and where it goes if no case matches.
#[derive(Clone, Copy)]
struct Subject {
    value: clif::Value,
    default: clif::Block,
}

impl Lowering<'_> {
    pub(super) fn switch(&mut self, block: Block, inst: Inst) {
        let (body, operands) = (self.body, self.body.operands(inst));
        let register =
            if super::scalar::width(body.type_of(operands[0])) <= 32 { types::I32 } else { types::I64 };
        let value = self.extended(operands[0], register, false);
        let default = operands[1].as_block().expect("a switch has a default");
        let cases = body.cases(inst).filter(|&(_, to)| to != default);
        let cases = cases.map(|(case, to)| (case.as_u64().expect("a legal case has at most 64 bits"), to));
        self.dispatch(block, value, cases.collect(), Otherwise::Jump(default));
    }

    pub(super) fn dispatch(
        &mut self,
        from: Block,
        value: clif::Value,
        mut targets: Vec<(u64, Block)>,
        otherwise: Otherwise,
    ) {
        targets.sort_unstable();
        targets.dedup();
        let mut shares = FxHashMap::<Block, f32>::default();
        targets.iter().for_each(|&(_, to)| *shares.entry(to).or_default() += 1.0);

        // Each target is reached through at most one block of its own, which computes what its phis get.
        let (mut entries, mut edges) = (FxHashMap::default(), Vec::new());
        let mut entry = |this: &mut Self, to: Block| {
            *entries.entry(to).or_insert_with(|| match this.body[this.body.insts(to)[0]].op {
                Op::Phi => edges.push_mut((this.new_block(), Otherwise::Jump(to))).0,
                _ => this.edge(from, to).0,
            })
        };
        let mut cases: Vec<Case> = Vec::new();
        for (case, to) in targets {
            let (target, weight) = (entry(self, to), self.weight(from, to) / shares[&to]);
            match cases.last_mut() {
                Some(last) if last.target == target && last.high + 1 == case => {
                    (last.high, last.weight) = (case, last.weight + weight)
                }
                _ => cases.push(Case { low: case, high: case, target, weight }),
            }
        }
        let (default, default_weight) = match otherwise {
            Otherwise::Jump(to) => (entry(self, to), self.weight(from, to)),
            Otherwise::Trap(_) => (edges.push_mut((self.new_block(), otherwise)).0, 0.0),
        };
        let subject = Subject { value, default };
        self.test_likeliest(subject, &mut cases, default_weight);
        self.search(subject, &clusters(&cases));
        for (edge, action) in edges {
            self.continue_in(edge);
            match action {
                Otherwise::Jump(to) => self.jump(from, to),
                Otherwise::Trap(trap) => _ = self.ins().trap(trap_code(trap)),
            }
        }
    }

    /// About how often an edge is taken. It is never zero, so that a tree of unknown edges is balanced.
    fn weight(&self, from: Block, to: Block) -> f32 {
        let known = self.body.frequency(to).zip(self.body.frequency(from));
        known.map_or(1.0, |(to, from)| to.min(from).max(from / 1e4).max(f32::MIN_POSITIVE))
    }

    /// Tests first for a case that is taken far more often than all the others together.
    fn test_likeliest(&mut self, subject: Subject, cases: &mut Vec<Case>, default_weight: f32) {
        let total = default_weight + weight_of(cases);
        if let Some(likeliest) =
            cases.iter().position(|case| case.weight > 0.7 * total).filter(|_| cases.len() > 2)
        {
            let rest = self.new_block();
            self.test(subject, &[cases.remove(likeliest)], rest);
            self.continue_in(rest);
        }
    }

    /// Branches to the cluster that holds the value.
    fn search(&mut self, subject: Subject, clusters: &[&[Case]]) {
        if clusters.len() > MOST_IN_SEQUENCE {
            // Each side gets at least an eighth of the clusters, which bounds the depth.
            let (half, mut sum) = (clusters.iter().copied().map(weight_of).sum::<f32>() / 2.0, 0.0);
            let balanced = clusters.iter().take_while(|cluster| {
                sum += weight_of(cluster);
                sum <= half
            });
            let margin = clusters.len().div_ceil(8);
            let (below, above) = clusters.split_at(balanced.count().clamp(margin, clusters.len() - margin));
            let (pivot, blocks) = (above[0][0].low, [self.new_block(), self.new_block()]);
            let is_above =
                self.ins().icmp_imm_u(IntCC::UnsignedGreaterThanOrEqual, subject.value, pivot as i64);
            self.ins().brif(is_above, blocks[1], &[], blocks[0], &[]);
            self.continue_in(blocks[0]);
            self.search(subject, below);
            self.continue_in(blocks[1]);
            return self.search(subject, above);
        }
        let mut clusters = clusters.to_vec();
        clusters.sort_by(|a, b| weight_of(b).total_cmp(&weight_of(a)));
        let Some(last) = clusters.pop() else {
            self.ins().jump(subject.default, &[]);
            return;
        };
        for cluster in clusters {
            let next = self.new_block();
            self.test(subject, cluster, next);
            self.continue_in(next);
        }
        self.test(subject, last, subject.default);
    }

    /// Branches to the target of a case in the cluster, or to `outside` if the value is beyond its ends.
    fn test(&mut self, subject: Subject, cluster: &[Case], outside: clif::Block) {
        let Subject { value, default } = subject;
        let (mut low, high) = (cluster[0].low, cluster[cluster.len() - 1].high);
        if low == high {
            let differs = self.ins().icmp_imm_u(IntCC::NotEqual, value, low as i64);
            self.ins().brif(differs, outside, &[], cluster[0].target, &[]);
            return;
        }
        // A few entries more save the subtraction, once every other cluster is ruled out.
        if cluster.len() > 1 && outside == default && low <= 4 && (high < 64 || !is_bit_test(cluster)) {
            low = 0;
        }
        let mut index =
            if low == 0 { value } else { self.ins().iadd_imm_s(value, low.wrapping_neg() as i64) };
        let is_table = cluster.len() > 1 && !is_bit_test(cluster);
        // A table checks 32 bits by itself.
        if !is_table || self.register_of(index) == types::I64 {
            let inside = if cluster.len() == 1 { cluster[0].target } else { self.new_block() };
            let is_beyond = self.ins().icmp_imm_u(IntCC::UnsignedGreaterThan, index, (high - low) as i64);
            self.ins().brif(is_beyond, outside, &[], inside, &[]);
            if cluster.len() == 1 {
                return;
            }
            self.continue_in(inside);
            index = self.resize(index, types::I32, false);
        }
        if is_table {
            let graph = &mut self.cursor.func.dfg;
            let mut targets = vec![default; (high - low + 1) as usize];
            cluster.iter().for_each(|case| {
                targets[(case.low - low) as usize..=(case.high - low) as usize].fill(case.target)
            });
            let calls: Vec<_> = targets.into_iter().map(|target| graph.block_call(target, &[])).collect();
            let table = clif::JumpTableData::new(graph.block_call(outside, &[]), &calls);
            let table = graph.jump_tables.push(table);
            self.ins().br_table(index, table);
        } else {
            self.test_bits(index, low, cluster, default);
        }
    }

    fn test_bits(&mut self, index: clif::Value, low: u64, cluster: &[Case], default: clif::Block) {
        let targets = distinct_targets(cluster);
        for (position, &target) in targets.iter().enumerate() {
            let cases = cluster.iter().filter(|case| case.target == target);
            let set = cases.flat_map(|case| case.low..=case.high).map(|case| 1u64 << (case - low)).sum();
            let (one, set) = (self.number(types::I64, 1), self.number(types::I64, set));
            let bit = self.ins().ishl(one, index);
            let is_member = self.ins().band(set, bit);
            let next = if position + 1 == targets.len() { default } else { self.new_block() };
            self.ins().brif(is_member, target, &[], next, &[]);
            if next != default {
                self.continue_in(next);
            }
        }
    }
}

fn weight_of(cases: &[Case]) -> f32 {
    cases.iter().map(|case| case.weight).sum()
}

fn distinct_targets(cases: &[Case]) -> Vec<clif::Block> {
    let mut targets: Vec<_> = cases.iter().map(|case| case.target).collect();
    targets.sort_unstable();
    targets.dedup();
    targets
}

/// Do the cases fit in a word, with so few targets that testing its bits beats a table?
fn is_bit_test(cases: &[Case]) -> bool {
    cases[cases.len() - 1].high - cases[0].low < 64
        && matches!((distinct_targets(cases).len(), cases.len()), (1, 3..) | (2, 5..))
}

/// Splits the cases greedily into the longest runs that are dense enough for a table or a bit test.
fn clusters(mut cases: &[Case]) -> Vec<&[Case]> {
    let mut clusters = Vec::new();
    while let Some(first) = cases.first() {
        // The search ends where not even a generous allowance makes the run dense, which keeps it linear.
        let span = |count: usize| cases[count - 1].high - first.low;
        let reachable =
            (1..=cases.len()).take_while(|&count| span(count) < SPARSEST_TABLE * (count as u64 + 32));
        let table = reachable
            .filter(|&count| count >= FEWEST_RANGES_IN_TABLE && span(count) < SPARSEST_TABLE * count as u64)
            .last();
        let in_word = (1..=cases.len()).take_while(|&count| span(count) < 64).last();
        let bits = in_word.filter(|&count| is_bit_test(&cases[..count]));
        let (cluster, rest) = cases.split_at(table.max(bits).unwrap_or(1));
        clusters.push(cluster);
        cases = rest;
    }
    clusters
}
