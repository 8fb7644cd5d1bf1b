//! The `u32` handles that name things within one body.

use std::fmt;

use cranelift_entity::entity_impl;

/// An instruction.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Inst(u32);
entity_impl!(Inst, "inst");

/// A basic block.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Block(u32);
entity_impl!(Block, "block");

impl Block {
    /// Where every body starts. Nothing branches to it.
    pub const ENTRY: Self = Self(0);
}

/// An entry of the body's table of constants.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ConstantId(u32);
entity_impl!(ConstantId, "constant");

/// An entry of the body's table of [`Details`](super::Details).
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct DetailsId(u32);
entity_impl!(DetailsId, "details");

impl DetailsId {
    /// No attributes, no metadata, and the C calling convention.
    pub const NONE: Self = Self(0);
}

/// The name by which a block address finds its block, in every version of a function's body.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Label(pub u32);

/// An operand: an instruction's result, a parameter, a constant or a block.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(u32);

/// A [`Value`], unpacked for matching.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueKind {
    /// An instruction's result.
    Inst(Inst),
    /// The parameter at this position.
    Param(u32),
    /// A constant.
    Constant(ConstantId),
    /// A branch target, or the predecessor in a phi.
    Block(Block),
}

impl Value {
    /// A body holds fewer than this many of each kind of value.
    pub const LIMIT: u32 = 1 << 30;

    /// The parameter at this position.
    #[inline]
    pub const fn param(index: u32) -> Self {
        Self(index << 2 | 1)
    }

    /// What it is.
    #[inline]
    pub fn kind(self) -> ValueKind {
        let index = self.0 >> 2;
        match self.0 & 3 {
            0 => ValueKind::Inst(Inst(index)),
            1 => ValueKind::Param(index),
            2 => ValueKind::Constant(ConstantId(index)),
            _ => ValueKind::Block(Block(index)),
        }
    }

    /// The instruction, if it is one's result.
    #[inline]
    pub fn as_inst(self) -> Option<Inst> {
        (self.0 & 3 == 0).then_some(Inst(self.0 >> 2))
    }

    /// The block, if it is one.
    #[inline]
    pub fn as_block(self) -> Option<Block> {
        (self.0 & 3 == 3).then_some(Block(self.0 >> 2))
    }

    /// Is it a constant?
    #[inline]
    pub fn is_constant(self) -> bool {
        self.0 & 3 == 2
    }
}

impl From<Inst> for Value {
    #[inline]
    fn from(inst: Inst) -> Self {
        Self(inst.0 << 2)
    }
}

impl From<ConstantId> for Value {
    #[inline]
    fn from(constant: ConstantId) -> Self {
        Self(constant.0 << 2 | 2)
    }
}

impl From<Block> for Value {
    #[inline]
    fn from(block: Block) -> Self {
        Self(block.0 << 2 | 3)
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind() {
            ValueKind::Inst(inst) => inst.fmt(out),
            ValueKind::Param(index) => write!(out, "param{index}"),
            ValueKind::Constant(constant) => constant.fmt(out),
            ValueKind::Block(block) => block.fmt(out),
        }
    }
}
