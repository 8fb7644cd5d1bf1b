//! Which overflow checks may [branch on the processor's flag](crate::host::mend).

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, Inst, SourceLoc, Value};

use super::{LOCATION, SETS_OVERFLOW, TESTS_OVERFLOW};

/// Cranelift's optimizer may hoist arithmetic out of a loop, or let two checks share it. So once that has run, this takes
/// the mark off each branch whose flag comes from another block, or has another reader.
pub(crate) fn confirm_overflow_checks(function: &mut Function) {
    let insts = || function.layout.blocks().flat_map(|block| function.layout.block_insts(block));
    let ends = function.layout.blocks().filter_map(|block| function.layout.last_inst(block));
    let mut branches: Vec<_> = ends.filter(|&end| marks(function, end) == TESTS_OVERFLOW).collect();
    if branches.is_empty() {
        return;
    }
    let mut readers = SecondaryMap::<Value, u32>::new();
    for value in insts().flat_map(|inst| function.dfg.inst_values(inst)) {
        readers[function.dfg.resolve_aliases(value)] += 1;
    }
    // The instruction beside this one that gives it its first operand, and nobody else.
    let source = |reader: &Inst| {
        let value = function.dfg.resolve_aliases(*function.dfg.inst_args(*reader).first()?);
        let source = function.dfg.value_def(value).inst().filter(|_| readers[value] == 1)?;
        (function.layout.inst_block(source) == function.layout.inst_block(*reader)).then_some(source)
    };
    // The flag may be negated on its way.
    let is_confirmed = |branch| {
        std::iter::successors(Some(branch), source)
            .take(3)
            .any(|inst| marks(function, inst) == SETS_OVERFLOW && function.dfg.inst_results(inst).len() == 2)
    };
    branches.retain(|&branch| !is_confirmed(branch));
    for branch in branches {
        function.set_srcloc(branch, SourceLoc::new(function.srcloc(branch).bits() & LOCATION));
    }
}

fn marks(function: &Function, inst: Inst) -> u32 {
    function.srcloc(inst).bits() & !LOCATION
}
