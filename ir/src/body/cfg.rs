//! The control-flow graph: a snapshot, which edits to the branches outdate.

use smallvec::{SmallVec, smallvec};

use super::{Block, Body};

/// A first call builds five graphs, and most are of a few blocks. For those, allocating would take most of the time.
pub(super) type List<T> = SmallVec<[T; 12]>;

pub(super) const UNREACHABLE: u32 = u32::MAX;

#[inline]
pub(super) fn index(block: Block) -> usize {
    block.as_u32() as usize
}

/// A list of blocks for each block, in two flat arrays.
#[derive(Clone, Debug)]
pub(super) struct Adjacency {
    starts: List<u32>,
    blocks: List<Block>,
}

impl Adjacency {
    /// Groups `(owner, member)` pairs by owner, keeping their order.
    pub(super) fn new(block_count: usize, pairs: &[(Block, Block)]) -> Self {
        let mut lists =
            Self { starts: smallvec![0; block_count + 1], blocks: smallvec![Block::ENTRY; pairs.len()] };
        let (starts, blocks) = (&mut lists.starts[..], &mut lists.blocks[..]);
        for &(owner, _) in pairs {
            starts[index(owner)] += 1;
        }
        for at in 1..starts.len() {
            starts[at] += starts[at - 1];
        }
        for &(owner, member) in pairs.iter().rev() {
            starts[index(owner)] -= 1;
            blocks[starts[index(owner)] as usize] = member;
        }
        lists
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
        let starts = &self.starts[..];
        &self.blocks[starts[index(block)] as usize..starts[index(block) + 1] as usize]
    }
}

/// Predecessors, reachability and reverse postorder.
#[derive(Clone, Debug)]
pub struct Cfg {
    predecessors: Adjacency,
    order: List<Block>,
    positions: List<u32>,
    search_tree: List<(Block, u32)>,
}

impl Cfg {
    /// The graph of a body as it is now.
    pub fn new(body: &Body) -> Self {
        let count = body.blocks().len();
        let (mut edges, mut first_edges) =
            (List::with_capacity(count + count / 2), List::from_elem(0, count + 1));
        for (from, end) in body.blocks().zip(&mut first_edges[1..]) {
            for to in body.successors(from) {
                edges.push((to, from));
            }
            *end = edges.len() as u32;
        }
        let mut cfg = Self {
            predecessors: Adjacency::new(count, &edges),
            order: smallvec![Block::ENTRY; count],
            positions: smallvec![UNREACHABLE; count],
            search_tree: smallvec![(Block::ENTRY, 0); count],
        };
        cfg.search(&edges, &first_edges);
        cfg
    }

    /// Goes depth first along the edges, each of which starts with its target, and which are grouped by their sources.
    fn search(&mut self, edges: &[(Block, Block)], first_edges: &[u32]) {
        let (order, positions, tree) =
            (&mut self.order[..], &mut self.positions[..], &mut self.search_tree[..]);
        // For each block, where its edges that have not been followed end.
        let mut ends = List::from_slice(&first_edges[1..]);
        let (ends, mut met, mut finished) = (&mut ends[..], 1, 0);
        // During the search, a block's position is its place in the tree.
        positions[index(Block::ENTRY)] = 0;
        let mut current = 0;
        while finished < met {
            let (block, parent) = tree[current as usize];
            let first = first_edges[index(block)] as usize;
            // Visiting the last successor first puts the first one next in reverse postorder.
            let unfollowed = &edges[first..ends[index(block)] as usize];
            if let Some(at) = unfollowed.iter().rposition(|&(to, _)| positions[index(to)] == UNREACHABLE) {
                let next = unfollowed[at].0;
                (ends[index(block)], positions[index(next)]) = ((first + at) as u32, met as u32);
                tree[met] = (next, current);
                (current, met) = (met as u32, met + 1);
            } else {
                order[finished] = block;
                (current, finished) = (parent, finished + 1);
            }
        }
        order[..met].reverse();
        for (&block, position) in order[..met].iter().zip(0..) {
            positions[index(block)] = position;
        }
        self.order.truncate(met);
        self.search_tree.truncate(met);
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
