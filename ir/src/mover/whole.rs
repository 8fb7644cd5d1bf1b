//! Moves of a whole module: into another type context, or through any other type map.

use super::mapper::Mapper;
use super::{Mover, TypeMap, ValueMap};
use crate::{Module, Result, Types, verify};

/// A copy of a module in another type context. It needs neither the source nor the source's context.
///
/// ```
/// use jit_host_ir::{Module, Types, mover};
///
/// let source = Module::parse(&Types::new(), "@pair = global { i8, i64 } zeroinitializer")?;
/// let (text, clone) = (source.to_string(), mover::clone_into(&source, &Types::new())?);
/// drop(source);
/// assert_eq!(clone.to_string(), text);
/// # Ok::<(), jit_host_ir::Error>(())
/// ```
pub fn clone_into(source: &Module, types: &Types) -> Result<Module> {
    copy(source, TypeMap::between(source.types(), types), ValueMap::default())
}

/// A copy of a module with every type mapped: in signatures, instructions, constants, attributes, metadata
/// and the names of intrinsics. A map under which the module is ill-typed is an error.
pub fn map_types(source: &Module, mut types: TypeMap<'_>) -> Result<Module> {
    let mut values = ValueMap::default();
    for (id, symbol) in source.symbols().filter(|(_, symbol)| symbol.name.starts_with("llvm.")) {
        values.rename(id, super::renumber::intrinsic_name(source.types(), symbol, &mut types));
    }
    let mapped = copy(source, types, values)?;
    verify::module(&mapped).map(|()| mapped)
}

fn copy(source: &Module, types: TypeMap<'_>, values: ValueMap) -> Result<Module> {
    source.load_bodies()?;
    let mut copy = emptied(source, types.destination());
    let roots: Vec<_> = source.symbols().map(|(id, _)| id).collect();
    let mover = Mover::new(source).types(types).values(values);
    let map_named = |mapper: &mut Mapper| {
        let map_list = |(name, nodes): &(_, Vec<_>)| {
            (Clone::clone(name), nodes.iter().map(|it| mapper.metadata(it)).collect())
        };
        source.named_metadata.iter().map(map_list).collect()
    };
    let (plan, named_metadata) = super::plan::make(mover, &copy, &roots, map_named)?;
    plan.commit(&mut copy);
    copy.named_metadata = named_metadata;
    Ok(copy)
}

/// A module with the name, the unit and the properties of `source`, but without symbols or metadata.
pub(super) fn emptied(source: &Module, types: &Types) -> Module {
    let mut module = Module::new(types, source.name.clone());
    module.set_unit(source.unit());
    module.lacks_rich_debug_info = source.lacks_rich_debug_info;
    module.source_filename = source.source_filename.clone();
    module.triple = source.triple.clone();
    module.data_layout = source.data_layout.clone();
    module.assembly = source.assembly.clone();
    module
}
