//! Constants, wherever they stand: in a body's table, in an initializer or in metadata.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::{Check, Scope};
use crate::metadata::{Graph, Operand};
use crate::{Constant, ConstantKind, Metadata, Module, Op, Result, Symbol, Type, TypeKind, Types};

/// Constants may share their parts, but every walk visits each occurrence, so occurrences are bounded.
const MAX_PARTS: usize = 1 << 26;

/// How deeply aggregates and expressions may nest together.
pub(crate) const MAX_DEPTH: u32 = 2 * Types::MAX_DEPTH;

impl Scope<'_> {
    /// Checks an entry of a body's table, which may also be metadata or inline assembly.
    #[inline]
    pub(super) fn operand_constant(self, constant: &Constant) -> Check {
        match constant.kind {
            ConstantKind::Metadata(_) => self.same("the type of metadata", constant.ty, Type::METADATA),
            ConstantKind::Asm(_) => self.same("the type of inline assembly", constant.ty, Type::PTR),
            _ => self.constant(constant),
        }
    }

    pub(super) fn constant(self, constant: &Constant) -> Check {
        self.part(constant, 0, &mut { MAX_PARTS })
    }

    fn part(self, constant: &Constant, depth: u32, budget: &mut usize) -> Check {
        let (ty, parts) = (constant.ty, constant.parts());
        self.value_type(ty)?;
        if !parts.is_empty() {
            ensure!(depth < MAX_DEPTH, "a constant nests more than {MAX_DEPTH} deep");
            ensure!(parts.len() <= *budget, "a constant has more than {MAX_PARTS} parts");
            *budget -= parts.len();
            parts.iter().try_for_each(|part| self.part(part, depth + 1, budget))?;
        }
        let fits = match &constant.kind {
            ConstantKind::Bits(bits) => {
                ty.scalar_bits().is_some_and(|width| width <= 64 && u64::BITS - bits.leading_zeros() <= width)
            }
            ConstantKind::WideBits(bits) => {
                ty.scalar_bits().is_some_and(|width| width > 64 && bits.bits() <= width.into())
            }
            ConstantKind::Zero => !ty.is_scalar(),
            ConstantKind::Undef | ConstantKind::Poison => true,
            ConstantKind::Bytes(bytes) => {
                self.types.kind(ty)
                    == Some(&TypeKind::Array { element: Type::I8, length: bytes.len() as u64 })
            }
            ConstantKind::Aggregate(members) => {
                ensure!(
                    self.types.member_count(ty) == Some(members.len() as u64),
                    "a constant of type {} cannot have {} members",
                    self.spell(ty),
                    members.len()
                );
                for (member, index) in members.iter().zip(0..) {
                    self.same(
                        "a member's type",
                        member.ty,
                        self.types.member(ty, index).unwrap_or(Type::VOID),
                    )?;
                }
                true
            }
            ConstantKind::Symbol(symbol) | ConstantKind::BlockAddress(symbol, _) => {
                let space = (self.address_space)(*symbol);
                let space =
                    space.ok_or_else(|| fault!("a constant names a symbol that is not in the module"))?;
                ensure!(
                    ty.address_space() == Some(space),
                    "a symbol in address space {space} is used as {}",
                    self.spell(ty)
                );
                true
            }
            ConstantKind::Expression(expression) => {
                use Op::*;
                let op = expression.op;
                let is_pure = matches!(op, Binary(_) | FNeg | Cast(_) | ICmp(_) | FCmp(_) | Select | Gep(_))
                    || matches!(
                        op,
                        ExtractElement | InsertElement | ShuffleVector | ExtractValue | InsertValue
                    );
                ensure!(is_pure, "`{}` cannot be a constant expression", op.keyword());
                let operands: smallvec::SmallVec<[Type; 4]> = parts.iter().map(|part| part.ty).collect();
                self.flags(op, expression.flags, ty)?;
                self.operation(op, ty, &operands, &|index| parts.get(index))?;
                expression.in_range.is_none_or(|(start, end)| start < end && matches!(op, Gep(_)))
            }
            ConstantKind::Asm(_) | ConstantKind::Metadata(_) => {
                return Err(fault!("inline assembly and metadata can only be operands of a call"));
            }
        };
        ensure!(fits, "a constant does not fit its type, {}", self.spell(ty));
        Ok(())
    }

    fn graph(self, graph: &Graph, visit: &mut impl FnMut(&Metadata)) -> Check {
        let mut lists = Vec::new();
        for node in &graph.nodes {
            let is_labelled = node.labels.as_ref().is_none_or(|labels| labels.len() == node.operands.len());
            ensure!(is_labelled, "a metadata node does not have one label for each operand");
            lists.push(&node.operands);
            while let Some(operands) = lists.pop() {
                for operand in operands {
                    match operand {
                        Operand::Sibling(index) => {
                            ensure!((*index as usize) < graph.nodes.len(), "a metadata node does not exist");
                        }
                        Operand::Foreign(node) => visit(node),
                        Operand::Constant(constant) => self.metadata_constant(constant)?,
                        Operand::List(list) => lists.push(list),
                        Operand::Null | Operand::String(_) | Operand::Number(_) | Operand::Words(_) => {}
                    }
                }
            }
        }
        Ok(())
    }

    /// Metadata names its symbols by name, and they may be gone, so only their own types speak for them.
    fn metadata_constant(self, constant: &Constant) -> Check {
        match constant.kind {
            ConstantKind::Symbol(_) | ConstantKind::BlockAddress(..) if constant.ty.is_pointer() => Ok(()),
            _ if !constant.parts().is_empty() => self.well_formed(constant.ty),
            _ => self.constant(constant),
        }
    }
}

/// Checks each graph of metadata that a module refers to, once. Its bodies have passed already.
pub(super) fn metadata_of(module: &Module) -> Result<()> {
    let scope = Scope { types: module.types(), address_space: &|_| None };
    let (mut seen, mut last) = (FxHashSet::default(), std::ptr::null());
    let mut check = |root: &Metadata| -> Check {
        if std::mem::replace(&mut last, Arc::as_ptr(root.position().0)) == last {
            return Ok(());
        }
        let mut pending = vec![root.clone()];
        while let Some(node) = pending.pop() {
            let graph = node.position().0;
            if seen.insert(Arc::as_ptr(graph)) {
                scope.graph(graph, &mut |foreign| pending.push(foreign.clone()))?;
            }
        }
        Ok(())
    };
    for (name, nodes) in &module.named_metadata {
        nodes.iter().try_for_each(&mut check).map_err(|fault| fault.within(name))?;
    }
    for (_, symbol) in module.symbols() {
        roots(symbol).try_for_each(&mut check).map_err(|fault| fault.within(&symbol.name))?;
    }
    Ok(())
}

fn roots(symbol: &Symbol) -> impl Iterator<Item = &Metadata> {
    let body = symbol.as_function().and_then(|function| function.body.as_ref()?.loaded());
    let details = body.into_iter().flat_map(|body| body.all_details());
    let attached = details.map(|details| &details.attachments).chain([&symbol.attachments]);
    let arguments =
        body.into_iter().flat_map(|body| body.constants()).filter_map(|constant| match &constant.kind {
            ConstantKind::Metadata(node) => Some(node),
            _ => None,
        });
    attached.flat_map(|attachments| attachments.iter().map(|(_, node)| node)).chain(arguments)
}
