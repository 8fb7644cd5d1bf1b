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
    /// Its number in a preorder of the nest, and how many loops are within it, which have the next numbers.
    number: u32,
    within: u32,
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
        // For each loop, one further out or else itself: the way to the outermost so far.
        let (mut pending, mut outward) = (Vec::new(), PrimaryMap::<Loop, Loop>::new());
        for &header in cfg.reverse_postorder().iter().rev() {
            let reachable =
                |block| cfg.predecessors(block).iter().copied().filter(|&from| cfg.is_reachable(from));
            pending.extend(reachable(header).filter(|&from| dominators.dominates(header, from)));
            if pending.is_empty() {
                continue;
            }
            let new = loops.push(LoopData { header, parent: None, number: 0, within: 0 });
            outward.push(new);
            innermost[header] = Some(new);
            while let Some(block) = pending.pop() {
                let Some(mut outermost) = innermost[block] else {
                    innermost[block] = Some(new);
                    pending.extend(reachable(block));
                    continue;
                };
                while outward[outermost] != outermost {
                    outward[outermost] = outward[outward[outermost]];
                    outermost = outward[outermost];
                }
                if outermost != new {
                    (loops[outermost].parent, outward[outermost]) = (Some(new), new);
                    loops[outermost].number = loops[new].within + 1;
                    loops[new].within += loops[outermost].within + 1;
                    pending.extend(reachable(loops[outermost].header));
                }
            }
        }
        // So far, each number counts from the parent's.
        let mut unused = 0;
        for inner in loops.keys().rev() {
            match loops[inner].parent {
                Some(parent) => loops[inner].number += loops[parent].number,
                None => (loops[inner].number, unused) = (unused, unused + loops[inner].within + 1),
            }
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
        self.loops[of].within == 0
    }

    /// The blocks of a loop that are in no loop within it, in reverse postorder.
    pub fn own_blocks(&self, of: Loop) -> &[Block] {
        &self.own_blocks[of]
    }

    /// Is the block in the loop, at any depth?
    #[inline]
    pub fn contains(&self, outer: Loop, block: Block) -> bool {
        let LoopData { number, within, .. } = self.loops[outer];
        self.around(block).is_some_and(|inner| (number..=number + within).contains(&self.loops[inner].number))
    }
}
