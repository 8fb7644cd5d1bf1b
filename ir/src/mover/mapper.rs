//! Rewrites symbols, bodies, constants and metadata under a value map and a type map.
//!
//! It decides nothing: every symbol that it meets must be in the value map already.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{TypeMap, ValueMap};
use crate::metadata::{Graph, Operand};
use crate::{
    Attachments, Body, CastOp, Constant, ConstantKind, Error, Expression, Inst, Metadata, Op, Result,
    Substitution, Symbol, SymbolId, SymbolKind, Value, stack,
};

pub(super) struct Mapper<'a> {
    pub(super) values: ValueMap,
    pub(super) types: TypeMap<'a>,
    /// Each graph met so far with its counterpart, by its address. Holding it keeps that address taken.
    graphs: FxHashMap<*const Graph, (Arc<Graph>, Arc<Graph>)>,
}

/// Whose symbols a constant names. Those of a metadata graph are its own, and stay as they are.
#[derive(Clone, Copy, PartialEq)]
enum Owner {
    Module,
    Graph,
}

impl<'a> Mapper<'a> {
    pub(super) fn new(values: ValueMap, types: TypeMap<'a>) -> Self {
        Self { values, types, graphs: FxHashMap::default() }
    }

    /// The symbol's counterpart, with its definition if it has one.
    pub(super) fn symbol(&mut self, symbol: &Symbol) -> Result<Symbol> {
        let mut copy = symbol.clone();
        copy.address_space = self.address_space(symbol);
        copy.attachments = self.attachments(&symbol.attachments);
        match &mut copy.kind {
            SymbolKind::Function(function) => {
                function.ty = self.types.map(function.ty);
                function.attributes = function.attributes.map_types(&mut |ty| self.types.map(ty));
                function.prefix = function.prefix.as_ref().map(|value| self.constant(value)).transpose()?;
                if let Some(body) = &mut function.body {
                    *body = self.body(body.load()?)?.into();
                }
            }
            SymbolKind::Global(global) => {
                global.ty = self.types.map(global.ty);
                global.attributes = global.attributes.map_types(&mut |ty| self.types.map(ty));
                global.initializer =
                    global.initializer.as_ref().map(|value| self.constant(value)).transpose()?;
            }
            SymbolKind::Alias(indirect) | SymbolKind::IFunc(indirect) => {
                indirect.ty = self.types.map(indirect.ty);
                indirect.target = self.constant(&indirect.target)?;
            }
        }
        Ok(copy)
    }

    pub(super) fn address_space(&mut self, symbol: &Symbol) -> u32 {
        let pointer = self.types.map(crate::Type::pointer(symbol.address_space));
        pointer.address_space().unwrap_or(symbol.address_space)
    }

    fn body(&mut self, body: &Body) -> Result<Body> {
        let mut constants = Vec::with_capacity(body.constants().len());
        for constant in body.constants() {
            constants.push(self.constant(constant)?);
        }
        let mut copy = body.with_constants(constants);
        if !self.types.is_identity() {
            copy.map_types(|ty| self.types.map(ty));
            copy.edit_details(|details| {
                details.attributes = details.attributes.map_types(&mut |ty| self.types.map(ty));
                details.attachments = self.attachments(&details.attachments);
            });
            if self.types.has_rule() {
                drop_idle_casts(&mut copy);
            }
        }
        Ok(copy)
    }

    #[inline]
    pub(super) fn constant(&mut self, constant: &Constant) -> Result<Constant> {
        // Most of a body's table is plain numbers.
        match constant.kind {
            ConstantKind::Bits(bits) if self.types.map(constant.ty) == constant.ty => {
                Ok(Constant { ty: constant.ty, kind: ConstantKind::Bits(bits) })
            }
            _ => self.constant_of(Owner::Module, constant, 0),
        }
    }

    fn constant_of(&mut self, owner: Owner, constant: &Constant, depth: u32) -> Result<Constant> {
        let (ty, keeps_numbers) = (self.types.map(constant.ty), !self.types.has_rule());
        let mut parts = || {
            let each = constant.parts().iter().map(|part| self.constant_of(owner, part, depth + 1));
            stack::at_depth(depth, || each.collect::<Result<Vec<_>>>())
        };
        let kind = match &constant.kind {
            ConstantKind::Symbol(id) if owner == Owner::Module => return self.counterpart(*id, ty).cloned(),
            ConstantKind::BlockAddress(id, label) if owner == Owner::Module => {
                let function = self.values.symbol(*id).ok_or(Error::BadMapping(
                    "a function whose block addresses are taken must be mapped to a function",
                ))?;
                ConstantKind::BlockAddress(function, *label)
            }
            ConstantKind::Aggregate(members) if keeps_numbers && members.iter().all(is_number) => {
                constant.kind.clone()
            }
            ConstantKind::Aggregate(_) => {
                let members = parts()?;
                return Ok(Constant::aggregate(self.types.destination(), ty, members));
            }
            ConstantKind::Expression(expression) => {
                let Expression { mut op, flags, in_range, .. } = **expression;
                let operands: Box<[_]> = parts()?.into();
                if let (ADDRESS_SPACE_CAST, [pointer]) = (op, &*operands)
                    && pointer.ty == ty
                {
                    return Ok(pointer.clone());
                }
                if let Some(inner) = op.type_mut() {
                    *inner = self.types.map(*inner);
                }
                ConstantKind::Expression(Arc::new(Expression { op, flags, operands, in_range }))
            }
            ConstantKind::Metadata(node) => ConstantKind::Metadata(self.metadata(node)),
            ConstantKind::Asm(_) => return Ok(constant.clone()),
            _ if ty != constant.ty && constant.is_zero() => return Ok(Constant::zero(ty)),
            _ if ty != constant.ty
                && is_number(constant)
                && ty.scalar_bits() != constant.ty.scalar_bits() =>
            {
                return Err(Error::BadMapping("a type map cannot change the width of a constant number"));
            }
            leaf => leaf.clone(),
        };
        Ok(Constant { ty, kind })
    }

    fn counterpart(&self, id: SymbolId, ty: crate::Type) -> Result<&Constant> {
        match self.values.get(id) {
            Some(mapped) if mapped.ty == ty => Ok(mapped),
            _ => Err(Error::BadMapping("a symbol must be mapped to a pointer in its address space")),
        }
    }

    fn attachments(&mut self, attachments: &Attachments) -> Attachments {
        if self.types.is_identity() || attachments.iter().all(|(_, node)| self.is_shared(node)) {
            return attachments.clone();
        }
        attachments.iter().map(|(kind, node)| (kind.clone(), self.metadata(node))).collect()
    }

    /// Metadata is shared unless the type map changes one of its graph's constants.
    pub(super) fn metadata(&mut self, node: &Metadata) -> Metadata {
        if self.types.is_identity() {
            return node.clone();
        }
        let (graph, index) = node.position();
        Metadata::in_graph(self.counterpart_of(graph), index).expect("a mapped graph keeps its nodes")
    }

    fn is_shared(&mut self, node: &Metadata) -> bool {
        Arc::ptr_eq(node.position().0, self.counterpart_of(node.position().0))
    }

    fn counterpart_of(&mut self, graph: &Arc<Graph>) -> &Arc<Graph> {
        if !self.graphs.contains_key(&Arc::as_ptr(graph)) {
            let mapped = stack::with_room(|| self.graph(graph)).map_or_else(|| Arc::clone(graph), Arc::new);
            self.graphs.insert(Arc::as_ptr(graph), (Arc::clone(graph), mapped));
        }
        &self.graphs[&Arc::as_ptr(graph)].1
    }

    fn graph(&mut self, graph: &Graph) -> Option<Graph> {
        let mut copy: Option<Graph> = None;
        for (index, node) in graph.nodes.iter().enumerate() {
            for (position, operand) in node.operands.iter().enumerate() {
                if let Some(mapped) = self.operand(operand).filter(|mapped| mapped != operand) {
                    let fresh = || Graph::new(graph.nodes.clone(), graph.symbols.clone());
                    copy.get_or_insert_with(fresh).nodes[index].operands[position] = mapped;
                }
            }
        }
        copy
    }

    /// The counterpart of an operand that can hold a type.
    fn operand(&mut self, operand: &Operand) -> Option<Operand> {
        match operand {
            Operand::Foreign(node) => Some(Operand::Foreign(self.metadata(node))),
            Operand::Constant(constant) => {
                self.constant_of(Owner::Graph, constant, 0).ok().map(Operand::Constant)
            }
            Operand::List(items) => Some(Operand::List(
                items.iter().map(|item| self.operand(item).unwrap_or(item.clone())).collect(),
            )),
            Operand::Null
            | Operand::Sibling(_)
            | Operand::String(_)
            | Operand::Number(_)
            | Operand::Words(_) => None,
        }
    }
}

const ADDRESS_SPACE_CAST: Op = Op::Cast(CastOp::AddrSpaceCast);

fn is_number(constant: &Constant) -> bool {
    matches!(constant.kind, ConstantKind::Bits(_) | ConstantKind::WideBits(_))
}

/// Removes the casts between address spaces that a type map has made one.
fn drop_idle_casts(body: &mut Body) {
    let is_idle = |body: &Body, inst| matches!(body.definition(Value::from(inst)), Some((ADDRESS_SPACE_CAST, &[from])) if body.type_of(from) == body[inst].ty);
    let mut substitution = Substitution::default();
    for block in body.blocks() {
        let (idle, kept): (Vec<Inst>, _) = body.insts(block).iter().partition(|&&inst| is_idle(body, inst));
        for cast in idle {
            let pointer = substitution.resolve(body.operands(cast)[0]);
            // Casts can form a ring only where no control reaches.
            let stand_in =
                if pointer == cast.into() { body.constant(Constant::poison(body[cast].ty)) } else { pointer };
            substitution.insert(cast, stand_in);
        }
        *body.insts_mut(block) = kept;
    }
    body.substitute(&substitution);
}
