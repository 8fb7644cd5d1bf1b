//! Gives an instruction a quicker alternative behind a test.

use jit_host_ir::{Builder, Inst, InstData, Op, Type, Value};

use super::{add_block, position_of};

/// Turns `inst`, in the builder's block, into `test ? fast : inst`. Its handle becomes the result's phi, and
/// what came before it stays in its block. The test passes in `share` of all runs.
pub(crate) fn add_fast_path(
    build: &mut Builder<'_>,
    inst: Inst,
    share: f32,
    test: impl FnOnce(&mut Builder<'_>) -> Value,
    fast: impl FnOnce(&mut Builder<'_>) -> Value,
) {
    let (data, operands) = (build.body[inst], build.body.operands(inst).to_vec());
    let runs = build.body.frequency(build.block);
    let rest = build.body.split_block(build.block, position_of(build.body, build.block, inst));
    let paths = [share, 1.0 - share].map(|share| add_block(build.body, runs.map(|runs| runs * share)));
    let passes = test(build);
    build.branch(passes, paths[0], paths[1]);
    build.switch_to(paths[0]);
    let quick = fast(build);
    build.jump(rest);
    build.switch_to(paths[1]);
    let slow = build.body.push(paths[1], data, &operands);
    build.jump(rest);
    if data.ty == Type::VOID {
        build.body.insts_mut(rest).remove(0);
    } else {
        let incoming = [quick, paths[0].into(), slow.into(), paths[1].into()];
        build.body.replace(inst, InstData::new(Op::Phi, data.ty), &incoming);
    }
}
