//! Constants, wherever they stand: in a body's table, in an initializer or in metadata.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::{Check, Referent, Scope};
use crate::limits::NESTING;
use crate::metadata::{Graph, Operand};
use crate::{Constant, ConstantKind, Metadata, Module, Op, Result, Type, TypeKind, Types};

/// Constants may share their parts, but every walk visits each occurrence, so occurrences are bounded.
const MAX_PARTS: usize = 1 << 26;

impl Scope<'_> {
    /// Checks an entry of a body's table, which may also be metadata or inline assembly.
    #[inline]
    pub(super) fn operand_constant(self, constant: &Constant) -> Check {
        match constant.kind {
            ConstantKind::Metadata(_) => self.same("the type of metadata", constant.ty, Type::METADATA),
            ConstantKind::Asm(_) => self.same("the type of inline assembly", constant.ty, Type::PTR),
            _ if is_small_number(constant) => Ok(()),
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
            ensure!(depth < NESTING, "a constant nests more than {NESTING} deep");
            ensure!(parts.len() <= *budget, "a constant has more than {MAX_PARTS} parts");
            *budget -= parts.len();
            for part in parts.iter().filter(|part| !is_small_number(part)) {
                crate::stack::at_depth(depth, || self.part(part, depth + 1, budget))?;
            }
        }
        let fits = match &constant.kind {
            ConstantKind::Bits(_) => is_small_number(constant),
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
                let (fields, element) = match self.types.kind(ty) {
                    Some(TypeKind::Struct(shape)) => {
                        (shape.fields.as_deref().unwrap_or_default(), Type::VOID)
                    }
                    _ => (&[][..], self.types.member(ty, 0).unwrap_or(Type::VOID)),
                };
                for (index, member) in members.iter().enumerate() {
                    self.same("a member's type", member.ty, fields.get(index).copied().unwrap_or(element))?;
                }
                true
            }
            ConstantKind::Symbol(symbol) | ConstantKind::BlockAddress(symbol, _) => {
                let referent = (self.referent)(*symbol);
                let referent =
                    referent.ok_or_else(|| fault!("a constant names a symbol that is not in the module"))?;
                let is_block = matches!(constant.kind, ConstantKind::BlockAddress(..));
                ensure!(referent.is_function || !is_block, "only a function has blocks to address");
                if let Some(space) = referent.address_space.filter(|&space| ty.address_space() != Some(space))
                {
                    return Err(fault!("a symbol in address space {space} is used as {}", self.spell(ty)));
                }
                ty.is_pointer()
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
}

/// Is it a well-formed scalar of up to 64 bits, as most constants are?
#[inline]
fn is_small_number(constant: &Constant) -> bool {
    let (ConstantKind::Bits(bits), Some(width)) = (&constant.kind, constant.ty.scalar_bits()) else {
        return false;
    };
    width <= u64::BITS && u64::BITS - bits.leading_zeros() <= width
}

/// Checks one graph of metadata, and visits the nodes of other graphs that it refers to.
pub(super) fn graph(types: &Types, graph: &Graph, visit: &mut impl FnMut(&Metadata)) -> Check {
    let scope = Scope {
        types,
        referent: &|_| Some(Referent { address_space: None, is_function: true, intrinsic: None }),
    };
    let mut lists = Vec::new();
    for node in &graph.nodes {
        let is_labelled = node.labels.as_ref().is_none_or(|labels| labels.len() == node.operands.len());
        ensure!(is_labelled, "a metadata node does not have one label for each operand");
        lists.push((&node.operands, 0));
        while let Some((operands, depth)) = lists.pop() {
            ensure!(depth <= NESTING, "a list in metadata nests more than {NESTING} deep");
            for operand in operands {
                match operand {
                    Operand::Sibling(index) => {
                        ensure!((*index as usize) < graph.nodes.len(), "a metadata node does not exist");
                    }
                    Operand::Foreign(node) => visit(node),
                    Operand::Constant(constant) => scope.constant(constant)?,
                    Operand::List(list) => lists.push((list, depth + 1)),
                    Operand::Null | Operand::String(_) | Operand::Number(_) | Operand::Words(_) => {}
                }
            }
        }
    }
    Ok(())
}

/// Checks each graph of metadata that a module refers to, once. Its bodies have passed already.
pub(super) fn metadata_of(module: &Module) -> Result<()> {
    let (mut seen, mut last) = (FxHashSet::default(), std::ptr::null());
    let mut check = |root: &Metadata| -> Check {
        if std::mem::replace(&mut last, Arc::as_ptr(root.position().0)) == last {
            return Ok(());
        }
        let mut pending = vec![root.clone()];
        while let Some(node) = pending.pop() {
            if seen.insert(Arc::as_ptr(node.position().0)) {
                graph(module.types(), node.position().0, &mut |foreign| pending.push(foreign.clone()))?;
            }
        }
        Ok(())
    };
    for (name, nodes) in &module.named_metadata {
        nodes.iter().try_for_each(&mut check).map_err(|fault| fault.within(name))?;
    }
    for (_, symbol) in module.symbols() {
        let body = symbol.as_function().and_then(|function| function.body.as_ref()?.loaded());
        let attached = symbol.attachments.iter().map(|(_, node)| node);
        let mut roots = attached.chain(body.into_iter().flat_map(|body| body.metadata()));
        roots.try_for_each(&mut check).map_err(|fault| fault.within(&symbol.name))?;
    }
    Ok(())
}
