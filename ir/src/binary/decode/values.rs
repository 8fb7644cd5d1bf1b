//! Constants and metadata, which both the index and the bodies hold.

use std::sync::Arc;

use num_bigint::BigUint;

use super::Tables;
use crate::binary::wire::{Decoded, Source, narrow};
use crate::binary::{Tier, constant_tag, operand_tag};
use crate::metadata::{Graph, Node, Operand};
use crate::{
    Attachments, Constant, ConstantKind, Expression, InlineAsm, Label, Metadata, Name, SymbolId, limits,
    stack, verify,
};

#[derive(Clone, Copy)]
pub(super) struct Values<'a> {
    pub(super) tables: &'a Tables,
    /// The graph of each tier that is within reach and has nodes.
    pub(super) graphs: [Option<&'a Arc<Graph>>; 3],
}

impl Values<'_> {
    #[inline]
    pub(super) fn constant(&self, source: &mut Source) -> Decoded<Constant> {
        self.part(source, 0)
    }

    fn part(&self, source: &mut Source, depth: u32) -> Decoded<Constant> {
        use constant_tag::*;
        let ty = self.tables.ty(source)?;
        let parts = |source: &mut Source| {
            let depth = deeper(depth)?;
            stack::at_depth(depth, || source.list(|source| self.part(source, depth)))
        };
        let kind = match source.byte()? {
            BITS => ConstantKind::Bits(source.number()?),
            WIDE_BITS => ConstantKind::WideBits(Arc::new(BigUint::from_bytes_le(source.bytes()?))),
            ZERO => ConstantKind::Zero,
            UNDEF => ConstantKind::Undef,
            POISON => ConstantKind::Poison,
            BYTES => ConstantKind::Bytes(source.bytes()?.into()),
            AGGREGATE => return Ok(Constant::aggregate(&self.tables.context, ty, parts(source)?)),
            SYMBOL => ConstantKind::Symbol(symbol(source)?),
            BLOCK_ADDRESS => ConstantKind::BlockAddress(symbol(source)?, Label(source.narrow()?)),
            EXPRESSION => {
                let ((op, flags), [has_range]) = (self.tables.op(source)?, source.flags()?);
                let in_range = if has_range { Some((source.signed()?, source.signed()?)) } else { None };
                ConstantKind::Expression(Arc::new(Expression {
                    op,
                    flags,
                    in_range,
                    operands: parts(source)?.into(),
                }))
            }
            ASM => {
                let [side_effect, align_stack, intel_dialect, unwind] = source.flags()?;
                let (template, constraints) = (source.bytes()?.into(), source.text()?.into());
                let asm =
                    InlineAsm { template, constraints, side_effect, align_stack, intel_dialect, unwind };
                ConstantKind::Asm(Arc::new(asm))
            }
            METADATA => ConstantKind::Metadata(self.node(source)?),
            _ => return Err("a constant is of no known kind".into()),
        };
        Ok(Constant { ty, kind })
    }

    #[inline]
    pub(super) fn node(&self, source: &mut Source) -> Decoded<Metadata> {
        self.node_at(source.number()?)
    }

    #[inline]
    fn node_at(&self, reference: u64) -> Decoded<Metadata> {
        let (graph, index) =
            (self.graphs.get(reference as usize & 3).copied().flatten(), narrow(reference >> 2)?);
        Ok(graph.and_then(|graph| Metadata::in_graph(graph, index)).ok_or("a metadata node is missing")?)
    }

    #[inline]
    pub(super) fn attachments(&self, source: &mut Source) -> Decoded<Attachments> {
        let attachment = |source: &mut Source| Ok((self.tables.name(source)?.clone(), self.node(source)?));
        match source.count()? {
            0 => Ok(Attachments::default()),
            1 => Ok(attachment(source)?.into()),
            count => (0..count).map(|_| attachment(source)).collect(),
        }
    }

    /// A verified graph, unless it has no nodes.
    pub(super) fn graph(&self, source: &mut Source, tier: Tier) -> Decoded<Option<Arc<Graph>>> {
        let nodes = source.list(|source| {
            let Node { kind, distinct, labels, .. } = source.entry(&self.tables.shapes)?;
            let operands = self.operands(source, tier, 0)?;
            Ok(Node { kind: kind.clone(), distinct: *distinct, labels: labels.clone(), operands })
        })?;
        let graph = Graph::new(nodes, source.list(|source| source.text().map(Name::new))?);
        verify::graph(&self.tables.context, &graph)?;
        Ok((!graph.nodes.is_empty()).then(|| Arc::new(graph)))
    }

    fn operands(&self, source: &mut Source, tier: Tier, depth: u32) -> Decoded<Box<[Operand]>> {
        use operand_tag::*;
        let operand = |source: &mut Source| {
            Ok(match source.byte()? {
                NULL => Operand::Null,
                NODE => match source.number()? {
                    reference if reference & 3 == tier as u64 => Operand::Sibling(narrow(reference >> 2)?),
                    reference => Operand::Foreign(self.node_at(reference)?),
                },
                STRING => Operand::String(source.bytes()?.into()),
                CONSTANT => Operand::Constant(self.constant(source)?),
                NUMBER => Operand::Number(source.number()?),
                WORDS => Operand::Words(self.tables.name(source)?.clone()),
                LIST => Operand::List(self.operands(source, tier, deeper(depth)?)?),
                _ => return Err("an operand of metadata is of no known kind".into()),
            })
        };
        stack::at_depth(depth, || source.list(operand)).map(Box::from)
    }
}

fn deeper(depth: u32) -> Decoded<u32> {
    if depth < limits::NESTING { Ok(depth + 1) } else { Err("values nest too deeply".into()) }
}

fn symbol(source: &mut Source) -> Decoded<SymbolId> {
    // The highest number is no handle at all. The verifier refuses this one like any other stray.
    Ok(SymbolId::from_u32(source.narrow::<u32>()?.min(u32::MAX - 1)))
}
