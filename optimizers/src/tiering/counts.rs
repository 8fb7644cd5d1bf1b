//! Chooses the blocks that need a counter. The runs of the others follow from the flow between blocks.
//!
//! A block runs as often as its edges are taken. A jump is taken as often as its block runs, and a branch
//! takes one edge whenever it does not take the other. Calls that have not returned make that a little
//! too high, which a profile can bear.

use cranelift_entity::SecondaryMap;
use jit_host_ir::{Block, Body, Cfg, Op};

/// Which blocks count their runs, and how the others follow.
#[derive(Debug)]
pub(super) struct Counts {
    /// The block of each counter, and the instructions that one of its runs stands for. The entry is first.
    counters: Vec<(Block, i64)>,
    /// Ordered so that each rests only on counters and on earlier ones.
    edges: Vec<Edge>,
}

/// An edge into a block that has no counter.
#[derive(Debug)]
struct Edge {
    from: Block,
    to: Block,
    /// The counted block that the other side of the branch leads to.
    sibling: Option<Block>,
}

impl Counts {
    /// The entry and the loop headers always get a counter.
    pub(super) fn plan(body: &Body, cfg: &Cfg) -> Self {
        let (mut counted, mut edges) = (Vec::new(), Vec::with_capacity(body.blocks().len()));
        for &to in cfg.reverse_postorder() {
            let (known, sources) = (edges.len(), cfg.predecessors(to));
            edges.extend(sources.iter().map_while(|&from| Edge::derive(body, cfg, from, to)));
            if sources.is_empty() || edges.len() - known < sources.len() {
                edges.truncate(known);
                counted.push(to);
            }
        }
        let mut weights = SecondaryMap::<Block, i64>::with_capacity(body.blocks().len());
        body.blocks().for_each(|block| weights[block] = body.insts(block).len() as i64);
        for &Edge { from, to, sibling } in edges.iter().rev() {
            let weight = weights[to];
            weights[from] = weights[from].wrapping_add(weight);
            sibling.inspect(|&sibling| weights[sibling] = weights[sibling].wrapping_sub(weight));
        }
        Self { counters: counted.into_iter().map(|block| (block, weights[block])).collect(), edges }
    }

    /// The block of each counter.
    pub(super) fn blocks(&self) -> impl ExactSizeIterator<Item = Block> {
        self.counters.iter().map(|&(block, _)| block)
    }

    /// For each counter, the instructions that one run of its block stands for.
    pub(super) fn weights(&self) -> Vec<i64> {
        self.counters.iter().map(|&(_, weight)| weight).collect()
    }

    /// How often each block has run, given how often it was `resumed`, which is past its counter.
    pub(super) fn runs(
        &self,
        counter: impl Fn(usize) -> u64,
        resumed: &SecondaryMap<Block, u64>,
    ) -> SecondaryMap<Block, u64> {
        let mut runs = resumed.clone();
        self.blocks().enumerate().for_each(|(index, block)| runs[block] += counter(index));
        for &Edge { from, to, sibling } in &self.edges {
            let taken =
                runs[from].saturating_sub(sibling.map_or(0, |sibling| runs[sibling] - resumed[sibling]));
            runs[to] = runs[to].saturating_add(taken);
        }
        runs
    }
}

impl Edge {
    fn derive(body: &Body, cfg: &Cfg, from: Block, to: Block) -> Option<Self> {
        if cfg.is_back_edge(from, to) {
            return None;
        }
        let end = body.terminator(from)?;
        let mut targets = body.successors(from);
        let sibling = match body[end].op {
            Op::Jump => None,
            Op::Invoke(_) if targets.next() == Some(to) => None,
            Op::Branch => {
                // The side that is counted should be the rarer: the way out of a loop, and else the `then`.
                let (then, otherwise) = (targets.next()?, targets.next()?);
                let sides = if cfg.is_loop_header(from) { [otherwise, then] } else { [then, otherwise] };
                let counted = sides.into_iter().find(|&side| cfg.predecessors(side).len() == 1);
                Some(counted.filter(|&counted| counted != to)?)
            }
            _ => return None,
        };
        Some(Self { from, to, sibling })
    }
}

#[cfg(test)]
mod tests {
    use jit_host_ir::{Module, Types};

    use super::*;

    #[test]
    fn every_block_follows_from_a_few_counters() {
        let text = "define void @f(i1 %c) {
            entry: br label %head
            head: br i1 %c, label %body, label %exit
            body: br i1 %c, label %then, label %join
            then: br label %join
            join: br label %head
            exit: ret void }";
        let module = Module::parse(&Types::new(), text).unwrap();
        let body = module.body(module.find("f").unwrap()).unwrap();
        let truth = [2, 22, 20, 3, 20, 2];
        let counts = Counts::plan(body, &Cfg::new(body));
        let counters: Vec<u64> = counts.blocks().map(|block| truth[block.as_u32() as usize]).collect();
        assert_eq!(counters, [2, 22, 3, 2]);
        let runs = counts.runs(|index| counters[index], &SecondaryMap::new());
        assert_eq!(body.blocks().map(|block| runs[block]).collect::<Vec<_>>(), truth);
        let work = counts.weights().into_iter().zip(counters).map(|(weight, runs)| weight * runs as i64);
        assert_eq!(work.sum::<i64>() as u64, truth.iter().sum());
    }
}
