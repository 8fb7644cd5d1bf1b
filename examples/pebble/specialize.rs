//! Pebble's own optimizer: it specializes each operator of hot code for the types that it has seen.
//!
//! `@operate` notes its operands' types. Where those have never varied, its call becomes a guard, the
//! operation on plain numbers, and the original call as the fallback for any other types.

use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed};

use jit_host::ir::{Body, Builder, CastOp, Inst, InstData, Op, Type, Value};
use jit_host::{Hot, Result, WorkingModule};

/// For each operator in the source, the [kinds](INTEGER) seen on its left and on its right, in four bits each.
/// Two operators that share an entry cost speed at worst, since the guards decide.
pub static SEEN: [AtomicU8; 1 << 16] = [const { AtomicU8::new(0) }; _];
const INTEGER: u8 = 1;
const FLOAT: u8 = 2;

/// A place in [`SEEN`] for a new operator.
pub fn new_site() -> i64 {
    static SITES: AtomicUsize = AtomicUsize::new(0);
    let site = SITES.fetch_add(1, Relaxed) % SEEN.len();
    SEEN[site].store(0, Relaxed);
    site as i64
}

/// Runs on an optimizer thread, for a hot function or for a hot loop that is running now.
pub fn optimize(working: &mut WorkingModule, hot: &Hot) -> Result<()> {
    let function = working.check_out_hot(hot)?;
    working.optimize_with(function, specialize)?;
    working.publish_optimized(&[function])
}

/// Rewrites the hot function, and each callee that may be inlined into it.
fn specialize(working: &mut WorkingModule, body: &mut Body) -> Result<()> {
    let (operate, types) = (working.import("operate")?, working.types().clone());
    for block in body.blocks() {
        // Going backwards, the positions that are still to come stay true when the block is split.
        for position in (0..body.insts(block).len()).rev() {
            let call = body.insts(block)[position];
            let site = body.direct_callee(call).filter(|&callee| callee == operate);
            let Some(site) = site.and_then(|_| body.as_u64(body.arguments(call)[2])) else { continue };
            let seen = SEEN[site as usize].load(Relaxed);
            if let kinds @ [INTEGER | FLOAT, INTEGER | FLOAT] = [seen >> 4, seen & 0xf] {
                add_fast_path(working, &mut Builder::at(&types, body, block), (call, position), kinds)?;
            }
        }
    }
    Ok(())
}

fn add_fast_path(
    working: &mut WorkingModule,
    build: &mut Builder<'_>,
    (call, position): (Inst, usize),
    kinds: [u8; 2],
) -> Result<()> {
    let (data, operands) = (build.body[call], build.body.operands(call).to_vec());
    let &[_, on_integers, on_floats, _, left, right] = &operands[..] else { return Ok(()) };
    let (runs, rest) = (build.body.frequency(build.block), build.body.split_block(build.block, position));
    build.details = data.details;

    let fallback = build.add_block();
    let mut numbers: Vec<Value> = Vec::new();
    for (value, kind) in [left, right].into_iter().zip(kinds) {
        let holds = working.call(build, if kind == INTEGER { "is_integer" } else { "is_float" }, &[value])?;
        let passed = build.add_block();
        build.body.set_frequency(passed, runs);
        build.branch(holds, passed, fallback);
        build.switch_to(passed);
        numbers.push(match kind {
            FLOAT => build.cast(CastOp::Bitcast, value, Type::F64),
            _ if kinds == [INTEGER; 2] => working.call(build, "as_integer", &[value])?,
            _ => working
                .call(build, "as_integer", &[value])
                .map(|it| build.cast(CastOp::SiToFp, it, Type::F64))?,
        });
    }
    let (version, ty) = if kinds == [INTEGER; 2] { (on_integers, Type::I64) } else { (on_floats, Type::F64) };
    let (quick, fast_path) =
        (build.call_address(build.types.function(Type::I64, [ty; 2]), version, &numbers), build.block);
    build.jump(rest);

    // A block that never ran is laid out of the way, and nothing is inlined into it.
    build.body.set_frequency(fallback, Some(0.0));
    let general = build.body.push(fallback, data, &operands);
    build.switch_to(fallback);
    build.jump(rest);
    build.body.replace(
        call,
        InstData::new(Op::Phi, Type::I64),
        &[quick, fast_path.into(), general.into(), fallback.into()],
    );
    Ok(())
}
