//! The control-flow graph: a snapshot, which edits to the branches outdate.

use super::{Block, Body};

pub(super) const UNREACHABLE: u32 = u32::MAX;

#[inline]
pub(super) fn index(block: Block) -> usize {
    block.as_u32() as usize
}

/// A list of blocks for each block, in two flat arrays.
#[derive(Clone, Debug)]
pub(super) struct Adjacency {
    starts: Vec<u32>,
    blocks: Vec<Block>,
}

impl Adjacency {
    /// Groups `(owner, member)` pairs by owner, keeping their order.
    pub(super) fn new(block_count: usize, pairs: &[(Block, Block)]) -> Self {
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

    fn retain(&mut self, keep: impl Fn(Block) -> bool) {
        let (mut start, mut kept) = (0, 0);
        for end in &mut self.starts[1..] {
            for at in start..*end as usize {
                self.blocks[kept] = self.blocks[at];
                kept += usize::from(keep(self.blocks[at]));
            }
            start = std::mem::replace(end, kept as u32) as usize;
        }
        self.blocks.truncate(kept);
    }

    #[inline]
    pub(super) fn of(&self, block: Block) -> &[Block] {
        &self.blocks[self.starts[index(block)] as usize..self.starts[index(block) + 1] as usize]
    }
}

/// Predecessors, reachability and reverse postorder.
#[derive(Clone, Debug)]
pub struct Cfg {
    predecessors: Adjacency,
    order: Vec<Block>,
    positions: Vec<u32>,
    search_tree: Vec<(Block, u32)>,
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
        let mut search_tree = Vec::with_capacity(count);
        search_tree.push((Block::ENTRY, 0));
        // During the search, a block's position is its place in the tree.
        positions[index(Block::ENTRY)] = 0;
        while let Some((block, unseen)) = path.last_mut() {
            match unseen
                .map(|edge| edges[edge as usize].0)
                .rfind(|&next| positions[index(next)] == UNREACHABLE)
            {
                Some(next) => {
                    positions[index(next)] = search_tree.len() as u32;
                    search_tree.push((next, positions[index(*block)]));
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
        Self { predecessors: Adjacency::new(count, &edges), order, positions, search_tree }
    }

    /// Makes it the graph of the same body with its unreachable blocks emptied.
    pub fn forget_unreachable_edges(&mut self) {
        self.predecessors.retain(|from| self.positions[index(from)] != UNREACHABLE);
    }

    pub(super) fn block_count(&self) -> usize {
        self.positions.len()
    }

    /// The reachable blocks in the order in which a depth-first search meets them, each with its parent's place.
    pub(super) fn search_tree(&self) -> &[(Block, u32)] {
        &self.search_tree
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
