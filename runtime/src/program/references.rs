//! How one symbol's definition refers to a function: by calling it, or by taking its address.

use std::sync::atomic::Ordering::Relaxed;

use jit_host_ir::{Constant, Symbol, SymbolId};

use super::Program;

/// Does one of these constants hold the symbol's address? That of one of its blocks does not count.
pub(crate) fn mention(constants: &[Constant], symbol: SymbolId) -> bool {
    constants.iter().any(|constant| constant.as_symbol() == Some(symbol) || mention(constant.parts(), symbol))
}

/// Visits each symbol whose address a definition uses for anything but a call. A body that has never been
/// loaded has never run, and is left out.
pub(crate) fn for_each_address_taken(symbol: &Symbol, mut visit: impl FnMut(SymbolId)) {
    fn search(constant: &Constant, visit: &mut impl FnMut(SymbolId)) {
        constant.as_symbol().into_iter().for_each(&mut *visit);
        constant.parts().iter().for_each(|part| search(part, visit));
    }
    let Some(function) = symbol.as_function() else {
        return symbol
            .constants()
            .unwrap_or_default()
            .iter()
            .for_each(|constant| search(constant, &mut visit));
    };
    let Some(body) = function.body.as_ref().and_then(|body| body.loaded()) else { return };
    for inst in body.all_insts() {
        let operands = &body.operands(inst)[usize::from(body.direct_callee(inst).is_some())..];
        let constants = operands.iter().filter_map(|&operand| body.as_constant(operand));
        constants.for_each(|constant| search(constant, &mut visit));
    }
}

impl Program {
    /// Remembers the functions whose addresses a definition takes, since copies of those may outlive it.
    pub(crate) fn expose_addresses_in(&self, leaving: &Symbol) {
        for_each_address_taken(leaving, |id| {
            self.live(id).inspect(|live| live.entry.is_exposed.store(true, Relaxed));
        });
    }
}
