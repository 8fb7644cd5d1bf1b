//! Loads a module as the process's program, which native code sees as it would see a linked executable.
//!
//! Libraries bind to the program as they are opened, the program's variables hold addresses in the libraries, and
//! the libraries' initializers may call the program. So its definitions get their places first, and the rest of the
//! load happens between the binding of the libraries and their initializers.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use jit_host_backend::{Image, ThreadState};
use jit_host_ir::{Linkage, Module, Symbol, SymbolId, SymbolKind, Unit, Visibility, fold};
use rustc_hash::FxHashMap;

use super::{Core, Hold, load};
use crate::code::Place;
use crate::process::error::{Error, Result};
use crate::process::locks;
use crate::program::plain;
use crate::sys::arch::stubs;

/// Places that symbols have before they are staged.
pub(super) type Places = FxHashMap<SymbolId, Place>;

/// Without libraries of its own, a program is looked for only through these.
const LOOKUPS: [&str; 7] = ["dl_iterate_phdr", "dladdr", "dladdr1", "dlmopen", "dlopen", "dlsym", "dlvsym"];

/// The C library lets a program define these, but has long been bound to its own. So the program takes those.
#[rustfmt::skip]
const SETTINGS_OF_THE_C_LIBRARY: [&str; 8] = [
    "argp_err_exit_status", "argp_program_bug_address", "argp_program_version", "argp_program_version_hook",
    "error_print_progname", "obstack_alloc_failed_handler", "obstack_exit_failure", "opterr",
];

/// # Safety
///
/// The libraries' initializers run.
pub(crate) unsafe fn load(core: &Hold, mut module: Module, libraries: &[&Path]) -> Result<Unit> {
    let _span = tracing::info_span!("load").entered();
    core.admit(&mut module)?;
    let defined = |name: &str| module.find(name).ok().filter(|&id| is_exported(&module[id]));
    if let (Some(id), Some(_)) = (defined("malloc"), defined("free")) {
        let reason =
            "the C library cannot be made to use a program's allocator; build the program without it";
        return Err(Error::refused(&module[id].name, reason));
    }
    let setting = |name| {
        let id = defined(name).filter(|&id| module[id].as_global().is_some() && is_setting(&module[id]))?;
        let size = module.types().layout(module[id].value_type())?.size as usize;
        Some((id, Place::Native { address: core.libraries.find_variable(name, size)?, is_custom: false }))
    };
    let mut places: Places = SETTINGS_OF_THE_C_LIBRARY.into_iter().filter_map(setting).collect();
    if !libraries.is_empty() || LOOKUPS.iter().any(|name| module.find(name).is_ok()) {
        export(core, &module, &mut places)?;
        let entries: Vec<_> = places.values().filter_map(Place::entry).cloned().collect();
        // The loader keeps the addresses whatever becomes of the host or of this load.
        std::mem::forget((Arc::clone(core), entries));
    }
    // SAFETY: the caller vouches for the libraries.
    locks::outside(|| unsafe {
        core.libraries.open_together(libraries, || load::first(core, module, places))
    })?
}

/// Does it have one initial value in the program, and its memory in the C library?
pub(super) fn is_setting(symbol: &Symbol) -> bool {
    symbol.linkage == Linkage::External && SETTINGS_OF_THE_C_LIBRARY.contains(&&*symbol.name)
}

fn is_exported(symbol: &Symbol) -> bool {
    // Any copy of an inline function will do, and a library's own needs no compiling.
    let is_inline = symbol.as_function().is_some() && symbol.linkage == Linkage::LinkOnceOdr;
    let is_private = symbol.as_function().is_some_and(jit_host_backend::is_private);
    symbol.is_defined()
        && !(symbol.linkage.is_local()
            || matches!(symbol.linkage, Linkage::AvailableExternally | Linkage::Appending))
        && symbol.visibility != Visibility::Hidden
        && symbol.thread_local.is_none()
        && !is_inline
        && !is_private
}

/// Places the module's definitions, and gives the loader those that it exports.
fn export(core: &Core, module: &Module, places: &mut Places) -> Result<()> {
    let _state = ThreadState::set_aside();
    let exported: Vec<_> = module.symbols().filter(|(_, symbol)| is_exported(symbol)).collect();
    let names: Vec<_> =
        exported.iter().map(|&(id, symbol)| (plain(&symbol.name), is_function(module, id))).collect();
    let Some(image) = Image::new(&module.name, &names, &core.engine.heap) else { return Ok(()) };

    let mut functions = Vec::new();
    for (id, symbol) in module.symbols() {
        let is_own = symbol.is_defined() && symbol.linkage != Linkage::AvailableExternally;
        if is_own
            && symbol.thread_local.is_none()
            && !places.contains_key(&id)
            && !crate::program::is_list(symbol)
        {
            match core.place_of(module.types(), symbol, None)? {
                Some(place) => _ = places.insert(id, place),
                None => functions.push((id, symbol)),
            }
        }
    }
    let entries = core.engine.entries(module.types(), &functions)?;
    places.extend(functions.iter().map(|&(id, _)| id).zip(entries.into_iter().map(Place::Function)));
    let variables = places
        .values()
        .filter_map(|place| if let Place::Data(data) = place { Some(data.range()) } else { None });
    // SAFETY: a module's definitions stay as long as its host, and that is never dropped.
    Ok(unsafe { image.define(exported.iter().map(|&(id, _)| memory_of(module, places, id)), variables) }?)
}

/// The symbol at the end of a chain of aliases, and how far beyond it they lead.
fn unaliased(module: &Module, mut id: SymbolId) -> Option<(SymbolId, i64)> {
    let mut offset = 0i64;
    while let SymbolKind::Alias(alias) = &module[id].kind {
        let (base, more) = fold::address(module.types(), &alias.target);
        (id, offset) = (base.as_symbol()?, offset.wrapping_add(more));
    }
    Some((id, offset))
}

fn is_function(module: &Module, id: SymbolId) -> bool {
    unaliased(module, id).is_some_and(|(id, _)| module[id].as_global().is_none())
}

fn memory_of(module: &Module, places: &Places, id: SymbolId) -> Option<Range<usize>> {
    let (target, offset) = unaliased(module, id)?;
    let (start, size) = match places.get(&target)? {
        Place::Function(entry) => (entry.address(), stubs::SIZE),
        Place::Data(data) => (data.address(), module.types().layout(module[id].value_type())?.size as usize),
        _ => return None,
    };
    let start = start.checked_add_signed(offset as isize)?;
    Some(start..start + size)
}
