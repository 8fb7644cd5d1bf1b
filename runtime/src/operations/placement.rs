//! Decides where each new symbol is to live, and gives variables their first values.

use jit_host_backend::{Libraries, ThreadLocal, write_constant};
use jit_host_ir::{Global, Linkage, Symbol, SymbolKind, Types};

use super::Core;
use super::executable::is_setting;
use crate::code::{Imports, Place, screen};
use crate::process::error::{Error, Result};
use crate::process::fork;

impl Core {
    /// `None` is for a function that needs an entry. Local declarations are looked up in `local_imports`.
    pub(super) fn place_of(
        &self,
        types: &Types,
        symbol: &Symbol,
        local_imports: Option<&Libraries>,
    ) -> Result<Option<Place>> {
        let name = &symbol.name;
        if symbol.linkage.is_local() && !symbol.is_defined() {
            let _busy = fork::postpone();
            let address = local_imports.and_then(|libraries| libraries.find(name));
            let address = address.ok_or_else(|| Error::UndefinedSymbol(name.clone()))?;
            return Ok(Some(Place::Native { address, is_custom: false }));
        }
        if !symbol.is_defined() && name.starts_with("llvm.") {
            return Ok(Some(Place::Derived));
        }
        if !symbol.is_defined() || self.gives_way_to_native(types, symbol) {
            let native = if symbol.thread_local.is_some() {
                self.find_thread_local(name)
            } else {
                self.find_native(name)
            };
            let missing = Place::Native { address: 0, is_custom: false };
            if let Some(place) = native.or((symbol.linkage == Linkage::ExternWeak).then_some(missing)) {
                return Ok(Some(place));
            }
        }
        Ok(match &symbol.kind {
            SymbolKind::Function(_) | SymbolKind::IFunc(_) => None,
            SymbolKind::Global(Global { ty, initializer: Some(_), .. }) => {
                screen(symbol, None)?;
                let layout = types.layout(*ty).ok_or_else(|| Error::refused(name, "it has no size"))?;
                let (size, align) =
                    (layout.size.max(1) as usize, symbol.align.unwrap_or(layout.align).bytes() as usize);
                Some(match symbol.thread_local {
                    Some(_) => Place::ThreadLocal(ThreadLocal::new(size, align)?),
                    None => Place::Data(self.engine.data(size, align)?),
                })
            }
            SymbolKind::Global(_) | SymbolKind::Alias(_) => Some(Place::Derived),
        })
    }

    /// A linker would bind libraries to the program's definition. They are bound already, so where all must agree on
    /// one copy of a variable, the program takes theirs.
    fn gives_way_to_native(&self, types: &Types, symbol: &Symbol) -> bool {
        let Some(global) = symbol.as_global() else { return false };
        match symbol.linkage {
            Linkage::AvailableExternally => true,
            Linkage::LinkOnceOdr | Linkage::WeakOdr => {
                let (_busy, is_thread_local) = (fork::postpone(), symbol.thread_local.is_some());
                let has_copy = |size| self.libraries.has_copy(&symbol.name, size as usize, is_thread_local);
                self.read(|program| program.native(&symbol.name).is_some())
                    || types.layout(global.ty).is_some_and(|layout| has_copy(layout.size))
            }
            _ => false,
        }
    }
}

/// Writes a variable's first value into memory that nobody else knows of yet.
pub(super) fn initialize(symbol: &Symbol, place: &mut Place, imports: &Imports) -> Result<()> {
    let Some(value) = symbol.as_global().and_then(|global| global.initializer.as_ref()) else {
        return Ok(());
    };
    let size = imports.types().layout(symbol.value_type()).map_or(0, |layout| layout.size as usize);
    let write = |bytes: &mut [u8]| {
        write_constant(imports.types(), value, bytes, imports)
            .map_err(|error| Error::in_initializer(&symbol.name, error))
    };
    match place {
        &mut Place::Native { address, is_custom: false } if is_setting(symbol) => {
            // SAFETY: a definition gets such a place only if the C library has a variable of its size there.
            let bytes = unsafe { std::slice::from_raw_parts_mut(address as *mut u8, size) };
            bytes.fill(0);
            write(bytes)?
        }
        _ if value.is_zero() => {}
        Place::Data(data) => write(&mut data.bytes_mut()[..size])?,
        Place::ThreadLocal(variable) => {
            let mut image = vec![0; size];
            write(&mut image)?;
            variable.set_image(image);
        }
        _ => {}
    }
    Ok(())
}
