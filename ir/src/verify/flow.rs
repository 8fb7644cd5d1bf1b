//! The rules that need the whole control-flow graph: phis against edges, and dominance.

use super::Check;
use crate::{Block, Body, Cfg, Dominators, Inst, Op, Value};

/// What the sweep over a body could not settle on the spot.
#[derive(Default)]
pub(super) struct Flow {
    /// The blocks that start with a phi.
    pub(super) joins: Vec<Block>,
    pub(super) uses: Vec<Distant>,
}

/// A use of an instruction's result that is not plainly dominated.
pub(super) struct Distant {
    pub(super) user: Inst,
    pub(super) definition: Inst,
    /// The block of the definition.
    pub(super) home: Block,
    /// The block of the use. A phi uses its value at the end of the predecessor.
    pub(super) block: Block,
    /// The block of the user, if that is a phi.
    pub(super) edge_to: Option<Block>,
}

impl Flow {
    /// Checks a body whose instructions have each passed by themselves.
    pub(super) fn check(&self, body: &Body) -> Check {
        if self.joins.is_empty() && self.uses.is_empty() {
            return Ok(());
        }
        let cfg = Cfg::new(body);
        let mut entries = Vec::new();
        for &block in &self.joins {
            for &phi in body.phis(block) {
                entries.clear();
                entries.extend(body.incoming(phi).map(|(value, from)| (from, value)));
                check_phi(body, &mut entries, cfg.predecessors(block)).map_err(|fault| fault.at(phi))?;
            }
        }

        let dominators = std::cell::LazyCell::new(|| Dominators::new(&cfg));
        for &Distant { user, definition, home, block, edge_to } in &self.uses {
            let is_dominated = if !cfg.is_reachable(block) {
                true
            } else if let Op::Invoke(_) = body[definition].op {
                // The result exists only along the normal edge, so that edge must dominate the use.
                let normal = body.successors(home).next().expect("an invoke has two targets");
                let stays_behind = |&from: &Block| from == home || dominators.dominates(normal, from);
                (block, edge_to) == (home, Some(normal))
                    || cfg.is_reachable(home)
                        && dominators.dominates(normal, block)
                        && dominators.parent(normal) == Some(home)
                        && cfg.predecessors(normal).iter().all(stays_behind)
            } else {
                block != home && (cfg.predecessors(block) == [home] || dominators.dominates(home, block))
            };
            if !is_dominated {
                let used = describe(body, definition.into());
                return Err(fault!("{used} is used where its definition does not dominate").at(user));
            }
        }
        Ok(())
    }
}

fn check_phi(body: &Body, entries: &mut [(Block, Value)], predecessors: &[Block]) -> Check {
    ensure!(
        entries.len() == predecessors.len(),
        "the phi has {} entries for {} incoming edges",
        entries.len(),
        predecessors.len()
    );
    entries.sort_unstable();
    for (&(from, _), &predecessor) in entries.iter().zip(predecessors) {
        ensure!(from <= predecessor, "the phi lacks an entry for {}", describe(body, predecessor.into()));
        ensure!(from == predecessor, "the phi has an entry for {}, but no edge", describe(body, from.into()));
    }
    for pair in entries.windows(2) {
        let [(from, first), (other, second)] = [pair[0], pair[1]];
        let agree =
            || first == second || first.is_constant() && body.as_constant(first) == body.as_constant(second);
        ensure!(from != other || agree(), "the phi has two values for {}", describe(body, from.into()));
    }
    Ok(())
}

fn describe(body: &Body, value: Value) -> String {
    match (body.name(value), value.as_inst()) {
        (Some(name), _) => format!("%{name}"),
        (None, Some(inst)) => format!("the result of `{}`", body[inst].op.keyword()),
        (None, None) => format!("{value:?}"),
    }
}
