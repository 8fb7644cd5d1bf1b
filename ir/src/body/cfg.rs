//! The control-flow graph and its dominator tree: snapshots, which edits to the branches outdate.

use super::{Block, Body};

const UNREACHABLE: u32 = u32::MAX;

#[inline]
fn index(block: Block) -> usize {
    block.as_u32() as usize
}

/// A list of blocks for each block, in two flat arrays.
#[derive(Clone, Debug)]
struct Adjacency {
    starts: Vec<u32>,
    blocks: Vec<Block>,
}

impl Adjacency {
    /// Groups `(owner, member)` pairs by owner, keeping their order.
    fn new(block_count: usize, pairs: &[(Block, Block)]) -> Self {
        let mut starts = vec![0; block_count + 1];
        pairs.iter().for_each(|&(owner, _)| starts[index(owner)] += 1);
        (1..=block_count).for_each(|at| starts[at] += starts[at - 1]);
        let mut blocks = vec![Block::ENTRY; pairs.len()];
        for &(owner, member) in pairs.iter().rev() {
            starts[index(owner)] -= 1;
            blocks[starts[index(owner)] as usize] = member;
        }
        Self { starts, blocks }
    }

    #[inline]
    fn of(&self, block: Block) -> &[Block] {
        &self.blocks[self.starts[index(block)] as usize..self.starts[index(block) + 1] as usize]
    }
}

/// Predecessors, reachability and reverse postorder.
#[derive(Clone, Debug)]
pub struct Cfg {
    predecessors: Adjacency,
    order: Vec<Block>,
    positions: Vec<u32>,
}

impl Cfg {
    /// The graph of a body as it is now.
    pub fn new(body: &Body) -> Self {
        let count = body.blocks().len();
        let mut edges = Vec::with_capacity(2 * count);
        let mut first_edges = Vec::with_capacity(count + 1);
        for from in body.blocks() {
            first_edges.push(edges.len() as u32);
            body.successors(from).for_each(|to| edges.push((to, from)));
        }
        first_edges.push(edges.len() as u32);
        let edges_of = |block| first_edges[index(block)]..first_edges[index(block) + 1];

        let mut positions = vec![UNREACHABLE; count];
        let mut order = Vec::with_capacity(count);
        // Visiting the last successor first puts the first one next in reverse postorder.
        let mut path = Vec::with_capacity(count);
        path.push((Block::ENTRY, edges_of(Block::ENTRY)));
        positions[index(Block::ENTRY)] = 0;
        while let Some((block, unseen)) = path.last_mut() {
            match unseen
                .map(|edge| edges[edge as usize].0)
                .rfind(|&next| positions[index(next)] == UNREACHABLE)
            {
                Some(next) => {
                    positions[index(next)] = 0;
                    path.push((next, edges_of(next)));
                }
                None => {
                    order.push(*block);
                    path.pop();
                }
            }
        }
        order.reverse();
        order.iter().zip(0..).for_each(|(&block, position)| positions[index(block)] = position);
        Self { predecessors: Adjacency::new(count, &edges), order, positions }
    }

    /// The source of each edge into a block, in layout order. Unreachable sources count.
    #[inline]
    pub fn predecessors(&self, block: Block) -> &[Block] {
        self.predecessors.of(block)
    }

    /// The reachable blocks, each before its successors unless a cycle prevents it.
    #[inline]
    pub fn reverse_postorder(&self) -> &[Block] {
        &self.order
    }

    /// A block's place in [`Self::reverse_postorder`], if it is reachable.
    #[inline]
    pub fn position(&self, block: Block) -> Option<u32> {
        Some(self.positions[index(block)]).filter(|&position| position != UNREACHABLE)
    }

    /// Does a path lead from the entry to the block?
    #[inline]
    pub fn is_reachable(&self, block: Block) -> bool {
        self.position(block).is_some()
    }

    /// Does this edge, from a reachable block, lead backwards? Every cycle has an edge that does.
    #[inline]
    pub fn is_back_edge(&self, from: Block, to: Block) -> bool {
        self.positions[index(to)] <= self.positions[index(from)]
    }

    /// Does a [back edge](Self::is_back_edge) lead to this block? Its predecessors must be reachable.
    #[inline]
    pub fn is_loop_header(&self, block: Block) -> bool {
        self.predecessors(block).iter().any(|&from| self.is_back_edge(from, block))
    }
}

/// The dominator tree.
#[derive(Clone, Debug)]
pub struct Dominators {
    parents: Vec<Option<Block>>,
    children: Adjacency,
    /// The range of preorder numbers in each block's subtree.
    subtrees: Vec<(u32, u32)>,
}

impl Dominators {
    /// The tree of a graph.
    pub fn new(cfg: &Cfg) -> Self {
        let (order, count) = (cfg.reverse_postorder(), cfg.positions.len());
        let parent_positions = Self::parents_by_position(cfg);
        let links: Vec<_> =
            (1..order.len()).map(|at| (order[parent_positions[at] as usize], order[at])).collect();

        let mut parents = vec![None; count];
        let mut sizes = vec![1; count];
        for &(parent, child) in links.iter().rev() {
            parents[index(child)] = Some(parent);
            sizes[index(parent)] += sizes[index(child)];
        }
        // While the ranges are handed out, each one's end marks where its next child starts.
        let mut subtrees = vec![(UNREACHABLE, 0); count];
        subtrees[index(Block::ENTRY)] = (0, 1);
        for &(parent, child) in &links {
            let start = subtrees[index(parent)].1;
            subtrees[index(parent)].1 += sizes[index(child)];
            subtrees[index(child)] = (start, start + 1);
        }
        Self { parents, children: Adjacency::new(count, &links), subtrees }
    }

    /// The iterative algorithm of Cooper, Harvey and Kennedy, on positions in reverse postorder.
    fn parents_by_position(cfg: &Cfg) -> Vec<u32> {
        let mut parents = vec![UNREACHABLE; cfg.order.len()];
        parents[0] = 0;
        // Marks the paths already climbed for one block, so that a join of many long paths stays linear.
        let mut climbed = vec![0u64; cfg.order.len()];
        let (mut visit, mut changed) = (0, true);
        while std::mem::take(&mut changed) {
            for (at, &block) in cfg.order.iter().enumerate().skip(1) {
                visit += 1;
                let mut common = UNREACHABLE;
                for mut other in cfg.predecessors(block).iter().filter_map(|&from| cfg.position(from)) {
                    if parents[other as usize] == UNREACHABLE {
                        continue;
                    }
                    if common == UNREACHABLE {
                        common = other;
                    }
                    while other != common && climbed[other as usize] != visit {
                        let deeper = if other > common { &mut other } else { &mut common };
                        climbed[*deeper as usize] = visit;
                        *deeper = parents[*deeper as usize];
                    }
                }
                changed |= std::mem::replace(&mut parents[at], common) != common;
            }
        }
        parents
    }

    /// The immediate dominator. The entry and unreachable blocks have none.
    #[inline]
    pub fn parent(&self, block: Block) -> Option<Block> {
        self.parents[index(block)]
    }

    /// The blocks that this one immediately dominates, in reverse postorder.
    #[inline]
    pub fn children(&self, block: Block) -> &[Block] {
        self.children.of(block)
    }

    /// The nearest block that dominates two reachable ones.
    pub fn common(&self, one: Block, other: Block) -> Block {
        let mut above = std::iter::successors(Some(one), |&block| self.parent(block));
        above.find(|&block| self.dominates(block, other)).unwrap_or(Block::ENTRY)
    }

    /// The block that runs least of those that dominate all these reachable ones, unless it runs more often
    /// than they do together. Without frequencies, that is the entry.
    pub fn rarest_above(&self, body: &Body, blocks: impl Iterator<Item = Block> + Clone) -> Option<Block> {
        let runs =
            |block| body.frequency(block).unwrap_or(if block == Block::ENTRY { 1.0 } else { f32::INFINITY });
        let above =
            std::iter::successors(blocks.clone().reduce(|one, other| self.common(one, other)), |&block| {
                self.parent(block)
            });
        let rarest = above.min_by(|&one, &other| runs(one).total_cmp(&runs(other)));
        rarest.filter(|&rarest| runs(rarest) <= blocks.map(runs).sum())
    }

    /// Does every path from the entry to `block` pass `dominator`? True of an unreachable `block`.
    #[inline]
    pub fn dominates(&self, dominator: Block, block: Block) -> bool {
        let ((start, end), (number, _)) = (self.subtrees[index(dominator)], self.subtrees[index(block)]);
        number == UNREACHABLE || (start..end).contains(&number)
    }
}
