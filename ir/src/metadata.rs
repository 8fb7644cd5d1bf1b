//! Metadata, in a generic form that covers tuples and every kind of debug information node.
//!
//! Nodes live in immutable graphs, and a [`Metadata`] handle is a graph and an index. Cycles stay inside
//! one graph, so reference counts free them. A graph belongs to no module: moving a function within a
//! context shares its metadata, and nothing piles up in the destination.
//!
//! As in LLVM, metadata does not keep a symbol alive. It names symbols by name, and one that the module
//! lacks prints as `null`.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};

use crate::{Constant, Name, SymbolId};

/// A metadata node. Cloning is cheap, and `==` is identity.
#[derive(Clone)]
pub struct Metadata {
    graph: Arc<Graph>,
    index: u32,
}

/// Nodes that may refer to each other, and to nodes of older graphs.
#[derive(Debug, Default)]
pub struct Graph {
    /// The nodes, which [`Operand::Sibling`] indexes.
    pub nodes: Vec<Node>,
    /// The names behind the [`SymbolId`]s in this graph's constants.
    pub symbols: Vec<Name>,
    /// The [digest](crate::digest) of each node, or 0.
    digests: OnceLock<Box<[AtomicU64]>>,
}

impl Graph {
    /// The graph of these nodes, whose constants name these symbols.
    pub fn new(nodes: Vec<Node>, symbols: Vec<Name>) -> Self {
        Self { nodes, symbols, digests: OnceLock::new() }
    }
}

/// The content of a node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Node {
    /// What stands between `!` and the operands: `DILocation`, say. Empty for a tuple, and
    /// [`Node::BARE`] for a string or constant that is a metadata argument by itself.
    pub kind: Name,
    /// Whether it differs from every other node, even one with the same content.
    pub distinct: bool,
    /// The label of each operand, or nothing where they have none, as in a tuple or a `DIExpression`.
    /// Nodes of one shape share their labels.
    pub labels: Option<Arc<[Name]>>,
    /// The operands.
    pub operands: Box<[Operand]>,
}

/// One operand of a node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    /// `null`
    Null,
    /// Another node of the same graph.
    Sibling(u32),
    /// A node of another graph.
    Foreign(Metadata),
    /// A string, which need not be UTF-8.
    String(Arc<[u8]>),
    /// A typed constant. Its symbols index [`Graph::symbols`].
    Constant(Constant),
    /// A bare number that is not negative, such as a line.
    Number(u64),
    /// Any other bare text: `true`, `-1`, `DW_TAG_member`, `DIFlagPublic | DIFlagVirtual`.
    Words(Name),
    /// A braced list, as in the `operands:` of a `GenericDINode`.
    List(Box<[Operand]>),
}

impl Node {
    /// The kind of a node that only wraps its one operand.
    pub const BARE: &str = "-";

    /// A tuple that is not distinct.
    pub fn tuple(operands: impl IntoIterator<Item = Operand>) -> Self {
        Self { operands: operands.into_iter().collect(), ..Self::default() }
    }

    /// The operand with this label.
    pub fn field(&self, label: &str) -> Option<&Operand> {
        self.operands.get(self.labels.as_ref()?.iter().position(|known| known == label)?)
    }
}

impl Operand {
    /// The bytes of a string.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self {
            Self::String(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// A bare number, or an integer constant.
    pub fn as_u64(&self) -> Option<u64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Constant(constant) => constant.as_u64(),
            _ => None,
        }
    }
}

impl Metadata {
    /// A node in a graph of its own. It must name no sibling but itself, and no symbol.
    pub fn new(node: Node) -> Self {
        Self { graph: Arc::new(Graph::new(vec![node], Vec::new())), index: 0 }
    }

    /// The node at this index of the graph, if there is one.
    pub fn in_graph(graph: &Arc<Graph>, index: u32) -> Option<Self> {
        ((index as usize) < graph.nodes.len()).then(|| Self { graph: Arc::clone(graph), index })
    }

    /// The node's content.
    #[inline]
    pub fn node(&self) -> &Node {
        &self.graph.nodes[self.index as usize]
    }

    pub(crate) fn digest(&self) -> &AtomicU64 {
        let fresh = || self.graph.nodes.iter().map(|_| AtomicU64::new(0)).collect();
        &self.graph.digests.get_or_init(fresh)[self.index as usize]
    }

    /// The graph that holds the node, and its index there.
    pub fn position(&self) -> (&Arc<Graph>, u32) {
        (&self.graph, self.index)
    }

    /// The node that one of this node's operands refers to.
    pub fn follow(&self, operand: &Operand) -> Option<Metadata> {
        match operand {
            Operand::Sibling(index) => Self::in_graph(&self.graph, *index),
            Operand::Foreign(node) => Some(node.clone()),
            _ => None,
        }
    }

    /// Visits each node that one of this node's operands refers to.
    pub(crate) fn for_each_child(&self, visit: &mut impl FnMut(Metadata)) {
        let mut lists = smallvec::SmallVec::<[_; 1]>::from([&self.node().operands]);
        while let Some(operands) = lists.pop() {
            for operand in operands {
                match operand {
                    Operand::List(list) => lists.push(list),
                    _ => self.follow(operand).into_iter().for_each(&mut *visit),
                }
            }
        }
    }

    /// The node behind the operand with this label.
    pub fn child(&self, label: &str) -> Option<Metadata> {
        self.follow(self.node().field(label)?)
    }

    /// The name of a symbol in one of this node's constants.
    pub fn symbol_name(&self, symbol: SymbolId) -> Option<&Name> {
        self.graph.symbols.get(symbol.as_u32() as usize)
    }
}

impl PartialEq for Metadata {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.graph, &other.graph) && self.index == other.index
    }
}

impl Eq for Metadata {}

impl Hash for Metadata {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (Arc::as_ptr(&self.graph), self.index).hash(state);
    }
}

impl fmt::Debug for Metadata {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "!{}#{}", self.node().kind, self.index)
    }
}

/// The metadata attached to an instruction or a symbol, by kind: `dbg`, `tbaa`. Cloning is cheap.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Attachments(Option<Arc<[(Name, Metadata)]>>);

impl Attachments {
    /// The first attachment of this kind.
    pub fn get(&self, kind: &str) -> Option<&Metadata> {
        self.iter().find(|(known, _)| known == kind).map(|(_, node)| node)
    }

    /// Each kind with its node.
    #[inline]
    pub fn iter(&self) -> std::slice::Iter<'_, (Name, Metadata)> {
        self.0.as_deref().unwrap_or_default().iter()
    }

    /// Is nothing attached?
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }
}

impl From<(Name, Metadata)> for Attachments {
    #[inline]
    fn from(only: (Name, Metadata)) -> Self {
        Self(Some(Arc::new([only])))
    }
}

impl FromIterator<(Name, Metadata)> for Attachments {
    fn from_iter<I: IntoIterator<Item = (Name, Metadata)>>(attachments: I) -> Self {
        let all: smallvec::SmallVec<[_; 2]> = attachments.into_iter().collect();
        Self((!all.is_empty()).then(|| all.into_iter().collect()))
    }
}
