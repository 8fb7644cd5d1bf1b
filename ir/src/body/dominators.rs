//! The dominator tree: a snapshot, which edits to the branches outdate.

use std::ops::Range;

use super::cfg::{Adjacency, UNREACHABLE, index};
use super::{Block, Body, Cfg};

/// The dominator tree.
#[derive(Clone, Debug)]
pub struct Dominators {
    nodes: Vec<Node>,
    children: Adjacency,
}

#[derive(Clone, Copy, Debug)]
struct Node {
    parent: Option<Block>,
    /// An ancestor, so chosen that any other is a logarithmic number of steps away.
    shortcut: Block,
    depth: u32,
    /// The range of preorder numbers in its subtree.
    start: u32,
    end: u32,
}

impl Dominators {
    /// The tree of a graph.
    pub fn new(cfg: &Cfg) -> Self {
        let count = cfg.block_count();
        let unreachable = Node { parent: None, shortcut: Block::ENTRY, depth: 0, start: UNREACHABLE, end: 0 };
        let mut nodes = vec![unreachable; count];
        let vertices = Search::immediate_dominators(cfg);
        for (vertex, &(block, _)) in vertices.iter().zip(cfg.search_tree()).skip(1) {
            nodes[index(block)].parent = Some(cfg.search_tree()[vertex.dominator as usize].0);
        }
        let link = |&block: &Block| Some((nodes[index(block)].parent?, block));
        let mut links = Vec::with_capacity(count);
        links.extend(cfg.reverse_postorder().iter().filter_map(link));

        // Until a block has its range, its end counts its descendants. Then it marks where its next child starts.
        for &(parent, child) in links.iter().rev() {
            nodes[index(parent)].end += nodes[index(child)].end + 1;
        }
        nodes[index(Block::ENTRY)] = Node { start: 0, end: 1, ..unreachable };
        for &(parent, child) in &links {
            let Node { shortcut, depth, end: start, .. } = nodes[index(parent)];
            let above = nodes[index(shortcut)];
            let doubles = depth - above.depth == above.depth - nodes[index(above.shortcut)].depth;
            let shortcut = if doubles { above.shortcut } else { parent };
            nodes[index(parent)].end += nodes[index(child)].end + 1;
            nodes[index(child)] =
                Node { parent: Some(parent), shortcut, depth: depth + 1, start, end: start + 1 };
        }
        Self { nodes, children: Adjacency::new(count, &links) }
    }

    /// The immediate dominator. The entry and unreachable blocks have none.
    #[inline]
    pub fn parent(&self, block: Block) -> Option<Block> {
        self.nodes[index(block)].parent
    }

    /// The blocks that this one immediately dominates, in reverse postorder.
    #[inline]
    pub fn children(&self, block: Block) -> &[Block] {
        self.children.of(block)
    }

    /// The numbers, in a preorder of the tree, of the blocks that a reachable one dominates. Its own is the first.
    #[inline]
    pub fn subtree(&self, block: Block) -> Range<u32> {
        self.nodes[index(block)].start..self.nodes[index(block)].end
    }

    /// The nearest block that dominates two reachable ones.
    pub fn common(&self, mut one: Block, other: Block) -> Block {
        while !self.dominates(one, other) {
            let Node { parent, shortcut, .. } = self.nodes[index(one)];
            one = if self.dominates(shortcut, other) { parent.unwrap_or(Block::ENTRY) } else { shortcut };
        }
        one
    }

    /// The block that runs least of those that dominate all these reachable ones, unless it runs more often
    /// than they do together. Without frequencies, that is the entry. Of the others, only the nearest count.
    pub fn rarest_above(&self, body: &Body, blocks: impl Iterator<Item = Block> + Clone) -> Option<Block> {
        const LONGEST_CLIMB: usize = 128;
        let runs =
            |block| body.frequency(block).unwrap_or(if block == Block::ENTRY { 1.0 } else { f32::INFINITY });
        let above =
            std::iter::successors(blocks.clone().reduce(|one, other| self.common(one, other)), |&block| {
                self.parent(block)
            });
        let rarest = above
            .take(LONGEST_CLIMB)
            .chain([Block::ENTRY])
            .min_by(|&one, &other| runs(one).total_cmp(&runs(other)));
        rarest.filter(|&rarest| runs(rarest) <= blocks.map(runs).sum())
    }

    /// Does every path from the entry to `block` pass `dominator`? True of an unreachable `block`.
    #[inline]
    pub fn dominates(&self, dominator: Block, block: Block) -> bool {
        let number = self.nodes[index(block)].start;
        number == UNREACHABLE || self.subtree(dominator).contains(&number)
    }
}

/// Lengauer and Tarjan's algorithm, which no graph makes quadratic. Blocks go by their place in the search tree.
struct Search {
    vertices: Vec<Vertex>,
    path: Vec<u32>,
}

#[derive(Clone, Copy)]
struct Vertex {
    /// The earliest vertex from which a path leads here through later ones only.
    semidominator: u32,
    dominator: u32,
    ancestor: u32,
    /// The vertex with the earliest semidominator from here up to the ancestor, without that.
    least: u32,
    /// A list of the vertices whose semidominator this is. The entry is in none, so 0 ends it.
    first_waiting: u32,
    next_waiting: u32,
}

impl Search {
    fn immediate_dominators(cfg: &Cfg) -> Vec<Vertex> {
        let (tree, mut numbers) = (cfg.search_tree(), vec![UNREACHABLE; cfg.block_count()]);
        let vertices = tree.iter().zip(0..).map(|(&(block, ancestor), at)| {
            numbers[index(block)] = at;
            Vertex {
                semidominator: at,
                dominator: ancestor,
                ancestor,
                least: at,
                first_waiting: 0,
                next_waiting: 0,
            }
        });
        let mut search = Self { vertices: vertices.collect(), path: Vec::new() };
        for (at, &(block, parent)) in tree.iter().enumerate().rev() {
            search.settle_waiting(at as u32);
            let mut earliest = parent;
            for from in cfg.predecessors(block).iter().map(|&from| numbers[index(from)]) {
                if from != UNREACHABLE {
                    let least = search.least_above(from, at as u32);
                    earliest = earliest.min(search.vertices[least as usize].semidominator);
                }
            }
            search.vertices[at].semidominator = earliest;
            if earliest != parent {
                let waiting = &mut search.vertices[earliest as usize].first_waiting;
                search.vertices[at].next_waiting = std::mem::replace(waiting, at as u32);
            }
        }
        let mut vertices = search.vertices;
        for at in 1..vertices.len() {
            let Vertex { dominator, semidominator, .. } = vertices[at];
            if dominator != semidominator {
                vertices[at].dominator = vertices[dominator as usize].dominator;
            }
        }
        vertices
    }

    /// Gives each vertex that waits for this one its dominator, or else a vertex that has the same.
    fn settle_waiting(&mut self, at: u32) {
        let mut waiting = self.vertices[at as usize].first_waiting;
        while waiting != 0 {
            let least = self.least_above(waiting, at);
            let is_bypassed = self.vertices[least as usize].semidominator < at;
            self.vertices[waiting as usize].dominator = if is_bypassed { least } else { at };
            waiting = self.vertices[waiting as usize].next_waiting;
        }
    }

    /// Of a vertex and its ancestors after `current`, the one with the earliest semidominator.
    #[inline]
    fn least_above(&mut self, vertex: u32, current: u32) -> u32 {
        let mut top = vertex;
        while self.vertices[top as usize].ancestor > current {
            self.path.push(top);
            top = self.vertices[top as usize].ancestor;
        }
        while let Some(below) = self.path.pop() {
            let Vertex { ancestor, least, .. } = self.vertices[top as usize];
            let candidates = [self.vertices[below as usize].least, least];
            let [own, theirs] = candidates.map(|vertex| self.vertices[vertex as usize].semidominator);
            self.vertices[below as usize].least = candidates[usize::from(theirs < own)];
            self.vertices[below as usize].ancestor = ancestor;
            top = below;
        }
        self.vertices[vertex as usize].least
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Builder, Type, Types};

    fn reaches(body: &Body, goal: Block, without: Block) -> bool {
        let (mut seen, mut pending) = (vec![without], vec![Block::ENTRY]);
        while let Some(block) = pending.pop() {
            if !seen.contains(&block) {
                seen.push(block);
                pending.extend(body.successors(block));
            }
        }
        seen[1..].contains(&goal)
    }

    #[test]
    fn the_tree_of_a_random_graph_agrees_with_the_definition() {
        let (types, mut state) = (Types::new(), 1u32);
        let mut below = |bound: u32| {
            state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            (state >> 8) % bound
        };
        for _ in 0..400 {
            let (count, mut body) = (2 + below(18), Body::new([Type::I1]));
            (1..count).for_each(|_| _ = body.add_block());
            for block in body.blocks() {
                let next = (block.as_u32() + 1 + below(2)).min(count - 1);
                let other = if below(3) == 0 { next } else { 1 + below(count - 1) };
                let mut build = Builder::at(&types, &mut body, block);
                build.branch(build.param(0), Block::from_u32(other), Block::from_u32(next));
            }
            let cfg = Cfg::new(&body);
            let (tree, blocks) = (Dominators::new(&cfg), cfg.reverse_postorder());
            for (&one, &other) in blocks.iter().flat_map(|one| blocks.iter().map(move |other| (one, other))) {
                assert_eq!(tree.dominates(one, other), !reaches(&body, other, one));
                let mut above = std::iter::successors(Some(one), |&block| tree.parent(block));
                assert_eq!(Some(tree.common(one, other)), above.find(|&block| tree.dominates(block, other)));
            }
        }
    }
}
