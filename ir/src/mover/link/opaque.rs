//! Lets a declaration that only knew a struct as opaque have the body that another input gave it.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::mover::TypeMap;
use crate::{Module, Name, Result, StructType, SymbolKind, Type, TypeKind, Types};

pub(super) fn complete(module: &mut Module) -> Result<()> {
    let types = module.types().clone();
    let declared: Vec<_> =
        module.symbols().filter(|(_, symbol)| !symbol.is_defined()).map(|(id, _)| id).collect();
    let opaque = named_structs(&types, declared.iter().map(|&id| module[id].value_type()).collect(), false);
    if opaque.is_empty() {
        return Ok(());
    }

    let mut used: FxHashSet<Type> = module.symbols().map(|(_, symbol)| symbol.value_type()).collect();
    for id in module.defined_functions() {
        let body = module.body(id)?;
        for mut data in body.all_insts().map(|inst| body[inst]) {
            used.extend([data.ty].into_iter().chain(data.op.type_mut().copied()));
        }
    }
    let defined = named_structs(&types, used.into_iter().collect(), true);
    let mut map = TypeMap::between(&types, &types).with_rule(|ty| match types.kind(ty)? {
        TypeKind::Struct(StructType { name: Some(name), fields: None, .. }) => *defined.get(name)?,
        _ => None,
    });
    for id in declared {
        match module.kind_mut(id) {
            SymbolKind::Function(function) => function.ty = map.map(function.ty),
            SymbolKind::Global(global) => global.ty = map.map(global.ty),
            SymbolKind::Alias(_) | SymbolKind::IFunc(_) => {}
        }
    }
    Ok(())
}

/// The named structs within these types that have a body, or that lack one. A name with two bodies has `None`.
fn named_structs(types: &Types, mut pending: Vec<Type>, with_body: bool) -> FxHashMap<Name, Option<Type>> {
    let (mut seen, mut found) = (FxHashSet::default(), FxHashMap::default());
    while let Some(ty) = pending.pop() {
        let Some(mut kind) = types.kind(ty).filter(|_| seen.insert(ty)).cloned() else { continue };
        kind.for_each_part(|part| pending.push(*part));
        if let TypeKind::Struct(StructType { name: Some(name), fields, .. }) = kind
            && fields.is_some() == with_body
        {
            found.entry(name).and_modify(|other| *other = None).or_insert(Some(ty));
        }
    }
    found
}
