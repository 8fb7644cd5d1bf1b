//! Sections. It defines `__start_NAME` and `__stop_NAME`, the bounds that a linker gives one whose name C can spell.
//!
//! The section's variables are joined into one, and they and the bounds become aliases into it. So every later
//! step knows that they are one object. As in a shared library, the bounds are the module's own.

use std::collections::BTreeSet;

use jit_host_ir::{
    Align, Constant, Flags, Global, Indirect, Linkage, Module, Name, Op, StructType, Symbol, SymbolId,
    SymbolKind, Type, TypeKind,
};

use crate::process::error::{Error, Result};

const BOUNDS: [&str; 2] = ["__start_", "__stop_"];

/// Assembly is never assembled. A symbol that it defines is missed when it is used, but nothing would miss what it adds
/// to the code that runs at the start or the end, or the version that it chooses for an import.
pub(super) fn refuse_effects_of_assembly(module: &Module) -> Result<()> {
    const HOOKS: [&str; 7] =
        [".preinit_array", ".init_array", ".fini_array", ".ctors", ".dtors", ".init", ".fini"];
    for line in module.assembly.iter().map(|line| String::from_utf8_lossy(line)) {
        let named = line.split("section").skip(1).map(|rest| rest.trim_start_matches([' ', '\t', '"']));
        let is_hook = |name: &str, hook: &str| {
            name.strip_prefix(hook)
                .is_some_and(|rest| !rest.starts_with(|next: char| next.is_alphanumeric() || next == '_'))
        };
        if let Some(hook) = named.flat_map(|name| HOOKS.into_iter().find(|hook| is_hook(name, hook))).next() {
            return Err(Error::Unsupported {
                symbol: hook.into(),
                construct: "an entry in `module asm`".into(),
            });
        }
        let mut versioned =
            line.split(".symver").skip(1).filter_map(|rest| Some(rest.split_once(',')?.0.trim()));
        if let Some(name) = versioned.find(|name| module.find(name).is_ok_and(|id| !module[id].is_defined()))
        {
            return Err(Error::Unsupported {
                symbol: name.into(),
                construct: "`.symver` in `module asm`".into(),
            });
        }
    }
    Ok(())
}

pub(super) fn define_bounds(module: &mut Module) -> Result<()> {
    let declared = module.symbols().map(|(_, symbol)| symbol).filter(|symbol| !symbol.is_defined());
    let sections: BTreeSet<Name> = declared
        .filter_map(|symbol| BOUNDS.iter().find_map(|prefix| symbol.name.strip_prefix(prefix)))
        .filter(|name| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_'))
        .map(Name::from)
        .collect();
    sections.iter().try_for_each(|section| join(module, section))
}

fn join(module: &mut Module, section: &Name) -> Result<()> {
    let types = module.types().clone();
    let is_member = |symbol: &Symbol| {
        symbol.section.as_ref() == Some(section)
            && symbol.is_defined()
            && symbol.linkage != Linkage::AvailableExternally
    };
    let (mut places, mut fields) = (Vec::new(), Vec::new());
    let (mut end, mut strictest, mut constant) = (0, Align::ONE, true);
    for (id, symbol) in module.symbols().filter(|(_, symbol)| is_member(symbol)) {
        let global = if symbol.thread_local.is_none() { symbol.as_global() } else { None };
        let Some((global, layout)) = global.and_then(|global| Some((global, types.layout(global.ty)?)))
        else {
            let reason = format!(
                "the program asks for the bounds of section {section}, so only variables may be in it"
            );
            return Err(Error::refused(&symbol.name, reason));
        };
        let align = symbol.align.unwrap_or(layout.align);
        let start = align.round_up(end);
        fields.extend((start > end).then(|| Constant::zero(types.array(Type::I8, start - end))));
        fields.extend(global.initializer.clone());
        places.push((id, start));
        end = start
            .checked_add(layout.size)
            .filter(|&end| end < 1 << 32)
            .ok_or_else(|| Error::refused(&symbol.name, format!("section {section} is too large")))?;
        strictest = strictest.max(align);
        constant &= global.constant && !global.externally_initialized;
    }
    if places.is_empty() {
        return Ok(());
    }

    let packed =
        StructType { name: None, fields: Some(fields.iter().map(|field| field.ty).collect()), packed: true };
    let ty = types.intern(TypeKind::Struct(packed));
    let content = Global { constant, ..Global::new(ty, Some(Constant::aggregate(&types, ty, fields))) };
    let whole = Symbol::new(format!("section {section}"), module.unit(), SymbolKind::Global(content));
    let whole = module.add(Symbol { linkage: Linkage::Internal, align: Some(strictest), ..whole })?;
    for (id, offset) in places {
        make_alias(module, id, whole, offset)?;
    }
    for (prefix, offset) in BOUNDS.into_iter().zip([0, end]) {
        let bound = module.lookup(None, &format!("{prefix}{section}")).filter(|&id| !module[id].is_defined());
        if let Some(bound) = bound {
            let unit = module.unit();
            module.edit(bound, |symbol| {
                *symbol = Symbol {
                    linkage: Linkage::Internal,
                    ..Symbol::new(symbol.name.clone(), unit, symbol.kind.clone())
                }
            })?;
            make_alias(module, bound, whole, offset)?;
        }
    }
    Ok(())
}

fn make_alias(module: &mut Module, id: SymbolId, whole: SymbolId, offset: u64) -> Result<()> {
    let operands = [Constant::symbol(whole), Constant::bits(Type::I64, offset)];
    let target = Constant::expression(Type::PTR, Op::Gep(Type::I8), Flags::default(), operands);
    module.edit(id, |symbol| {
        let kind = SymbolKind::Alias(Indirect { ty: symbol.value_type(), target });
        let alias = Symbol::new(symbol.name.clone(), symbol.unit, kind);
        *symbol = Symbol { linkage: symbol.linkage, visibility: symbol.visibility, ..alias };
    })?;
    Ok(())
}
