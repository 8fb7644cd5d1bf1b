//! Hashes of what IR means, which are the same in every process of one build and in every module.
//!
//! A symbol counts only as its position among those that are named, so moving code changes no digest. Of debug
//! information, only what a backtrace shows counts.

use std::hash::{Hash, Hasher};
use std::sync::atomic::Ordering::Relaxed;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHasher};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use crate::metadata::Operand;
use crate::{
    AttributeValue, Attributes, Body, Constant, ConstantKind, Details, Metadata, Op, Symbol, SymbolId,
    SymbolKind, Type, TypeKind, Types,
};

/// Metadata that nests more deeply has no digest.
const DEEPEST: u32 = 64;

/// That of a body or a constant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Digest {
    /// It covers all but which symbols are named.
    pub hash: u128,
    /// Those, each once.
    pub symbols: Vec<SymbolId>,
}

/// Gathers what is [hashed](Hash) into it, for one wide hash of the whole.
pub struct Material(Vec<u8>);

impl Default for Material {
    fn default() -> Self {
        Self(Vec::with_capacity(128))
    }
}

impl Material {
    /// Adds something, which must hold no handle and no address.
    #[inline]
    pub fn add(&mut self, value: impl Hash) -> &mut Self {
        value.hash(self);
        self
    }

    /// The hash of all that was added.
    pub fn digest(&self) -> u128 {
        xxh3_128(&self.0)
    }
}

impl Hasher for Material {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    /// Most lengths are small.
    #[inline]
    fn write_usize(&mut self, number: usize) {
        self.0.push(number.min(u8::MAX.into()) as u8);
        if number >= u8::MAX.into() {
            self.write_u64(number as u64);
        }
    }

    fn finish(&self) -> u64 {
        xxh3_64(&self.0)
    }
}

/// That of a body with its handles, unless its metadata is too deep.
pub fn of_body(types: &Types, body: &Body) -> Option<Digest> {
    let (mut digester, out) =
        (Digester::new(types), &mut Material(Vec::with_capacity(64 * body.inst_bound())));
    out.add((body.params().len(), body.constants().len(), body.all_details().len(), body.personality()));
    for &param in body.params() {
        out.add(types.digest(param));
    }
    for constant in body.constants() {
        digester.constant(out, constant, 0)?;
    }
    for details in body.all_details() {
        digester.details(out, details)?;
    }
    for block in body.blocks() {
        out.add((body.label(block), body.frequency(block).map(f32::to_bits), body.insts(block).len()));
        for &inst in body.insts(block) {
            let data = &body[inst];
            digester.op(out, data.op);
            let (ty, operands) = (types.digest(data.ty), body.operands(inst));
            // One copy of a fixed size is much quicker than one for each field.
            let words = [inst.as_u32(), data.details.as_u32(), data.flags.bits(), operands.len() as u32];
            out.write(words.map(u32::to_le_bytes).as_flattened());
            out.add(ty);
            for operand in operands {
                out.add(operand);
            }
        }
    }
    Some(digester.finish(out))
}

/// A quick hash of which instruction has which place, type and operands. Bodies that share it have the same live values.
pub fn of_shape(types: &Types, body: &Body) -> u64 {
    let mut hasher = FxHasher::default();
    for inst in body.all_insts() {
        let data = &body[inst];
        (inst, std::mem::discriminant(&data.op), types.digest(data.ty), body.operands(inst))
            .hash(&mut hasher);
    }
    hasher.finish()
}

/// That of a constant.
pub fn of_constant(types: &Types, constant: &Constant) -> Option<Digest> {
    let (mut digester, out) = (Digester::new(types), &mut Material::default());
    crate::stack::with_room(|| digester.constant(out, constant, 0))?;
    Some(digester.finish(out))
}

/// All that a symbol says without its body, initializer or target. The name of a local variable does not count: front
/// ends number those, and number them again after each edit.
pub fn of_declaration(types: &Types, symbol: &Symbol) -> u64 {
    // Every field is named, so that a new one cannot be forgotten.
    let Symbol {
        name,
        unit: _,
        linkage,
        visibility,
        unnamed_address,
        dso_local,
        thread_local,
        address_space,
        align,
        section,
        comdat: _,
        remarks,
        attachments: _,
        kind,
    } = symbol;
    let out = &mut Material(Vec::with_capacity(512));
    out.add((
        linkage,
        visibility,
        unnamed_address,
        dso_local,
        thread_local,
        address_space,
        align,
        section,
        remarks,
    ));
    out.add((std::mem::discriminant(kind), symbol.is_defined(), types.digest(symbol.value_type())));
    out.add((!linkage.is_local() || symbol.as_global().is_none()).then_some(name));
    match kind {
        SymbolKind::Function(function) => {
            attributes(types, out.add(function.convention), &function.attributes)
        }
        SymbolKind::Global(global) => {
            attributes(types, out.add((global.constant, global.externally_initialized)), &global.attributes)
        }
        SymbolKind::Alias(_) | SymbolKind::IFunc(_) => {}
    }
    out.finish()
}

/// The name of a struct does not count.
pub(crate) fn of_type(types: &Types, kind: &TypeKind) -> u64 {
    let out = &mut Material::default();
    out.add(std::mem::discriminant(kind));
    let parts: &[Type] = match kind {
        TypeKind::Vector { element, length, scalable } => {
            out.add((length, scalable));
            std::slice::from_ref(element)
        }
        TypeKind::Array { element, length } => {
            out.add(length);
            std::slice::from_ref(element)
        }
        TypeKind::Struct(shape) => {
            out.add((shape.packed, shape.fields.is_some()));
            shape.fields.as_deref().unwrap_or_default()
        }
        TypeKind::Function(signature) => {
            out.add((types.digest(signature.result), signature.variadic));
            &signature.params
        }
        TypeKind::Target { name, types, integers } => {
            out.add((name, integers));
            types
        }
    };
    for &part in parts {
        out.add(types.digest(part));
    }
    out.finish()
}

fn attributes(types: &Types, out: &mut Material, all: &Attributes) {
    out.add(all.params().len());
    for set in [all.function(), all.result()].into_iter().chain(all.params()) {
        out.add(set.iter().count());
        for attribute in set.iter() {
            match attribute.value {
                AttributeValue::Type(ty) => {
                    out.add((&attribute.name, AttributeValue::Type(Type::VOID), types.digest(ty)))
                }
                _ => out.add(attribute),
            };
        }
    }
}

struct Digester<'a> {
    types: &'a Types,
    symbols: IndexSet<SymbolId, FxBuildHasher>,
    /// The nodes that are or lead to distinct ones. Their hashes hold only within one digest.
    local_nodes: FxHashMap<Metadata, u64>,
}

impl<'a> Digester<'a> {
    fn new(types: &'a Types) -> Self {
        Self { types, symbols: IndexSet::default(), local_nodes: FxHashMap::default() }
    }

    fn finish(self, out: &Material) -> Digest {
        Digest { hash: out.digest(), symbols: self.symbols.into_iter().collect() }
    }

    #[inline]
    fn op(&self, out: &mut Material, mut op: Op) {
        if let Some(ty) = op.type_mut() {
            out.add(self.types.digest(std::mem::replace(ty, Type::VOID)));
        }
        out.add(op);
    }

    fn constant(&mut self, out: &mut Material, constant: &Constant, depth: u32) -> Option<()> {
        out.add((
            self.types.digest(constant.ty),
            std::mem::discriminant(&constant.kind),
            constant.parts().len(),
        ));
        match &constant.kind {
            &ConstantKind::Symbol(id) => _ = out.add(self.symbols.insert_full(id).0),
            &ConstantKind::BlockAddress(id, label) => _ = out.add((self.symbols.insert_full(id).0, label)),
            ConstantKind::Expression(expression) => {
                self.op(out.add((expression.flags, expression.in_range)), expression.op)
            }
            ConstantKind::Metadata(node) => _ = out.add(self.node(node, depth)?),
            ConstantKind::Aggregate(_) => {}
            plain => _ = out.add(plain),
        }
        constant.parts().iter().try_for_each(|part| self.constant(out, part, depth))
    }

    fn details(&mut self, out: &mut Material, details: &Details) -> Option<()> {
        let Details { attachments, attributes: all, convention, bundles, sync_scope, origin: _ } = details;
        out.add((
            convention,
            bundles,
            sync_scope,
            details.place().map(|place| place.steps()),
            attachments.iter().len(),
        ));
        attributes(self.types, out, all);
        for (kind, node) in attachments.iter() {
            out.add((kind, self.node(node, 0)?));
        }
        Some(())
    }

    fn node(&mut self, metadata: &Metadata, depth: u32) -> Option<u64> {
        let node = metadata.node();
        if node.kind.starts_with("DI") {
            return Some(0);
        }
        if let known @ 1.. = metadata.digest().load(Relaxed) {
            return Some(known);
        }
        if let Some(&known) = self.local_nodes.get(metadata) {
            return Some(known);
        }
        (depth < DEEPEST).then_some(())?;
        let (out, met) = (&mut Material::default(), self.local_nodes.len());
        if node.distinct {
            out.add(met);
            self.local_nodes.insert(metadata.clone(), out.finish());
        }
        out.add((&node.kind, &node.labels));
        let is_local = self.operands(out, metadata, &node.operands, depth + 1)? || node.distinct;
        match is_local {
            true => _ = self.local_nodes.insert(metadata.clone(), out.finish()),
            false => metadata.digest().store(out.finish(), Relaxed),
        }
        Some(out.finish())
    }

    /// Says whether any leads to a distinct node.
    fn operands(
        &mut self,
        out: &mut Material,
        owner: &Metadata,
        operands: &[Operand],
        depth: u32,
    ) -> Option<bool> {
        let mut is_local = false;
        out.add(operands.len());
        for operand in operands {
            match (operand, owner.follow(operand)) {
                (_, Some(child)) => {
                    out.add((u8::MAX, self.node(&child, depth)?));
                    is_local |= self.local_nodes.contains_key(&child);
                }
                (Operand::Constant(constant), _) => {
                    // Here a symbol is only a name.
                    let mut inner = Digester::new(self.types);
                    inner.constant(out.add(u8::MAX - 1), constant, depth)?;
                    for id in inner.symbols {
                        out.add(owner.symbol_name(id));
                    }
                }
                (Operand::List(list), _) => {
                    is_local |= self.operands(out.add(u8::MAX - 2), owner, list, depth)?
                }
                (plain, _) => _ = out.add(plain),
            }
        }
        Some(is_local)
    }
}
