//! Natural loops. A cycle with several entries is not one, but may lie within one.

use cranelift_entity::{PrimaryMap, entity_impl};
use jit_host_ir::{Block, Body, Cfg, Dominators};

use crate::table::{Lists, Table, per_block};

/// A natural loop: a header, and the blocks that reach it again without leaving what it dominates.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Loop(u32);
entity_impl!(Loop, "loop");

struct LoopData {
    header: Block,
    parent: Option<Loop>,
    depth: u32,
    is_innermost: bool,
}

/// The loops of a body.
pub struct Loops {
    loops: PrimaryMap<Loop, LoopData>,
    innermost: Table<Block, Option<Loop>>,
    own_blocks: Lists<Loop, Block>,
}

impl Loops {
    /// The loops of a graph.
    pub fn new(body: &Body, cfg: &Cfg, dominators: &Dominators) -> Self {
        let mut loops = PrimaryMap::<Loop, LoopData>::new();
        let mut innermost = per_block(body, None);
        let mut pending = Vec::new();
        for &header in cfg.reverse_postorder().iter().rev() {
            let reachable =
                |block| cfg.predecessors(block).iter().copied().filter(|&from| cfg.is_reachable(from));
            pending.extend(reachable(header).filter(|&from| dominators.dominates(header, from)));
            if pending.is_empty() {
                continue;
            }
            let new = loops.push(LoopData { header, parent: None, depth: 1, is_innermost: true });
            innermost[header] = Some(new);
            while let Some(block) = pending.pop() {
                let Some(mut outermost) = innermost[block] else {
                    innermost[block] = Some(new);
                    pending.extend(reachable(block));
                    continue;
                };
                while let Some(parent) = loops[outermost].parent {
                    outermost = parent;
                }
                if outermost != new {
                    (loops[outermost].parent, loops[new].is_innermost) = (Some(new), false);
                    pending.extend(reachable(loops[outermost].header));
                }
            }
        }
        for inner in loops.keys().rev() {
            loops[inner].depth += loops[inner].parent.map_or(0, |parent| loops[parent].depth);
        }
        let members = cfg.reverse_postorder().iter().filter_map(|&block| Some((innermost[block]?, block)));
        Self { own_blocks: Lists::new(loops.len(), &members.collect::<Vec<_>>()), loops, innermost }
    }

    /// Every loop, each before the one around it.
    pub fn inside_out(&self) -> impl DoubleEndedIterator<Item = Loop> + use<> {
        self.loops.keys()
    }

    /// The innermost loop that a block is in.
    #[inline]
    pub fn around(&self, block: Block) -> Option<Loop> {
        self.innermost[block]
    }

    /// The block through which a loop is entered.
    pub fn header(&self, of: Loop) -> Block {
        self.loops[of].header
    }

    /// The loop directly around a loop.
    pub fn parent(&self, of: Loop) -> Option<Loop> {
        self.loops[of].parent
    }

    /// Is there no loop within this one?
    pub fn is_innermost(&self, of: Loop) -> bool {
        self.loops[of].is_innermost
    }

    /// The blocks of a loop that are in no loop within it, in reverse postorder.
    pub fn own_blocks(&self, of: Loop) -> &[Block] {
        &self.own_blocks[of]
    }

    /// Is the block in the loop, at any depth?
    #[inline]
    pub fn contains(&self, outer: Loop, block: Block) -> bool {
        let enclosing = std::iter::successors(self.around(block), |&inner| self.parent(inner));
        enclosing
            .take_while(|&inner| self.loops[inner].depth >= self.loops[outer].depth)
            .any(|inner| inner == outer)
    }
}
