//! How one symbol's definition refers to another: by using it in place, or by letting its address out.

use jit_host_ir::{Body, Constant, ConstantKind, Intrinsic, Op, Symbol, SymbolId};

use crate::code::function_and_body;

/// Does one of these constants hold the symbol's address? That of one of its blocks does not count.
pub(super) fn mention(constants: &[Constant], symbol: SymbolId) -> bool {
    constants.iter().any(|constant| constant.as_symbol() == Some(symbol) || mention(constant.parts(), symbol))
}

/// Visits each symbol whose address a definition may let out. For a variable, that is all that it starts out with.
pub(crate) fn for_each_escape(symbol: &Symbol, mut visit: impl FnMut(SymbolId)) {
    if let Ok((_, body)) = function_and_body(symbol) {
        return for_each_escape_in(body, visit);
    }
    for constant in symbol.constants().unwrap_or_default() {
        search(constant, &mut visit);
    }
}

/// Visits each symbol whose address a body may let out: it does more with it than to call it, to check its
/// version, or to load from it with at most one step of indexing.
pub(crate) fn for_each_escape_in(body: &Body, mut visit: impl FnMut(SymbolId)) {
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
            if let Some(constant) = body.as_constant(base) {
                search(constant, &mut visit);
            }
        }
    }
}

pub(super) fn lets_out(user: &Symbol, symbol: SymbolId) -> bool {
    let mut is_found = false;
    for_each_escape(user, |id| is_found |= id == symbol);
    is_found
}

pub(super) fn calls(user: &Symbol, function: SymbolId) -> bool {
    function_and_body(user)
        .is_ok_and(|(_, body)| body.all_insts().any(|inst| body.direct_callee(inst) == Some(function)))
}

fn search(constant: &Constant, visit: &mut impl FnMut(SymbolId)) {
    if let Some(symbol) = constant.as_symbol() {
        visit(symbol);
    }
    for part in constant.parts() {
        search(part, visit);
    }
}

/// Is it a variable that starts out with block addresses of such a function?
pub(crate) fn holds_labels(symbol: &Symbol, of: impl Fn(SymbolId) -> bool) -> bool {
    fn search(constant: &Constant, of: &impl Fn(SymbolId) -> bool) -> bool {
        matches!(constant.kind, ConstantKind::BlockAddress(function, _) if of(function))
            || constant.parts().iter().any(|part| search(part, of))
    }
    let content = symbol.as_global().and_then(|global| global.initializer.as_ref());
    content.is_some_and(|content| search(content, &of))
}
