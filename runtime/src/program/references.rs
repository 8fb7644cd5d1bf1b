//! How one symbol's definition refers to a function: by calling it, or by taking its address.

use std::sync::atomic::Ordering::Relaxed;

use jit_host_ir::{Body, Constant, ConstantKind, Intrinsic, Op, Symbol, SymbolId};

use super::Program;

/// Does one of these constants hold the symbol's address? That of one of its blocks does not count.
pub(crate) fn mention(constants: &[Constant], symbol: SymbolId) -> bool {
    constants.iter().any(|constant| constant.as_symbol() == Some(symbol) || mention(constant.parts(), symbol))
}

/// Visits each symbol whose address a definition uses for anything but a call.
pub(crate) fn for_each_address_taken(symbol: &Symbol, mut visit: impl FnMut(SymbolId)) {
    let Some(function) = symbol.as_function() else {
        return symbol
            .constants()
            .unwrap_or_default()
            .iter()
            .for_each(|constant| search(constant, &mut visit));
    };
    let Some(body) = function.body.as_ref().and_then(|body| body.load().ok()) else { return };
    for inst in body.all_insts() {
        let operands = &body.operands(inst)[usize::from(body.direct_callee(inst).is_some())..];
        let constants = operands.iter().filter_map(|&operand| body.as_constant(operand));
        constants.for_each(|constant| search(constant, &mut visit));
    }
}

/// Visits each symbol whose address a body may let out: it does more with it than to call it, to check its
/// version, or to load from it with at most one step of indexing.
pub(crate) fn for_each_escape(body: &Body, mut visit: impl FnMut(SymbolId)) {
    for inst in body.all_insts() {
        let operands = body.operands(inst);
        let keeps_first = match body[inst].op {
            Op::Load(_) | Op::Intrinsic(Intrinsic::IsCurrent) => true,
            Op::Gep(_) => operands[0].is_constant(),
            _ => body.direct_callee(inst).is_some(),
        };
        for &operand in &operands[usize::from(keeps_first)..] {
            let indexing = operand.as_inst().filter(|&source| matches!(body[source].op, Op::Gep(_)));
            let base = indexing.map_or(operand, |source| body.operands(source)[0]);
            body.as_constant(base).inspect(|constant| search(constant, &mut visit));
        }
    }
}

fn search(constant: &Constant, visit: &mut impl FnMut(SymbolId)) {
    constant.as_symbol().into_iter().for_each(&mut *visit);
    constant.parts().iter().for_each(|part| search(part, visit));
}

impl Program {
    /// Remembers the functions whose addresses a definition takes, since copies of those may outlive it.
    pub(crate) fn expose_addresses_in(&self, leaving: &Symbol) {
        for_each_address_taken(leaving, |id| {
            self.live(id).inspect(|live| live.entry.extra().is_exposed.store(true, Relaxed));
        });
    }
}

/// Is it a variable that starts out with block addresses of such a function?
pub(crate) fn holds_labels(symbol: &Symbol, of: impl Fn(SymbolId) -> bool) -> bool {
    fn search(constant: &Constant, of: &impl Fn(SymbolId) -> bool) -> bool {
        matches!(constant.kind, ConstantKind::BlockAddress(function, _) if of(function))
            || constant.parts().iter().any(|part| search(part, of))
    }
    symbol
        .as_global()
        .and_then(|global| global.initializer.as_ref())
        .is_some_and(|content| search(content, &of))
}
