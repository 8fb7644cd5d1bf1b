//! Finds the bodies on which Cranelift's register allocator would take quadratic time.
//!
//! A *web* is a set of phis and the values that flow into them. The allocator joins a web one edge at a time,
//! and each time reads again all that it has joined so far.

use cranelift_entity::EntityRef;
use jit_host_ir::{Body, Inst};

/// A web of this many edges costs a tenth of a second. The largest in SQLite and QuickJS have under 1,000.
const MOST_EDGES: usize = 5_000;

pub(crate) fn has_huge_web(body: &Body) -> bool {
    let phis = || body.blocks().flat_map(|block| body.phis(block)).copied();
    if phis().map(|phi| body.incoming(phi).count()).sum::<usize>() <= MOST_EDGES {
        return false;
    }
    let mut webs = Webs { parents: (0..body.inst_bound()).collect(), edges: vec![0; body.inst_bound()] };
    phis().any(|phi| {
        body.incoming(phi).any(|(value, _)| webs.add_edge(phi, value.as_inst().unwrap_or(phi)) > MOST_EDGES)
    })
}

/// Disjoint sets of instructions.
struct Webs {
    parents: Vec<usize>,
    /// For the root of each set.
    edges: Vec<usize>,
}

impl Webs {
    /// Joins the webs of two instructions, and gives the number of edges in the result.
    fn add_edge(&mut self, phi: Inst, input: Inst) -> usize {
        let (root, other) = (self.root(phi), self.root(input));
        if root != other {
            self.parents[other] = root;
            self.edges[root] += self.edges[other];
        }
        self.edges[root] += 1;
        self.edges[root]
    }

    fn root(&mut self, inst: Inst) -> usize {
        let mut at = inst.index();
        while self.parents[at] != at {
            self.parents[at] = self.parents[self.parents[at]];
            at = self.parents[at];
        }
        at
    }
}
