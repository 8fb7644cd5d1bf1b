//! Pebble's own optimizer: it specializes each operator of hot code for the types that it has seen.
//!
//! `@operate` notes its operands' types. Where those have never varied, its call becomes the operation on plain
//! numbers, after an exit for any other types. The exit runs `@operate`, so the next version knows better.

use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed};

use jit_host::ir::{Body, Builder, CastOp, Inst, InstData, Op, Type};
use jit_host::optimizers::exits::exit_unless;
use jit_host::{Hot, Result, WorkingModule};

/// For each operator in the source, the [kinds](INTEGER) seen on its left and on its right, in four bits each.
/// Two operators that share an entry cost speed at worst, since the exits decide.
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
    let function = working.check_out_with_exits(hot)?;
    if hot.may_guess() {
        working.optimize_with(function, specialize)?;
    } else {
        working.optimize(function)?;
    }
    working.publish_optimized(&[function])
}

/// Rewrites the hot function, and each callee that may be inlined into it.
fn specialize(working: &mut WorkingModule, body: &mut Body) -> Result<()> {
    let (operate, types) = (working.import("operate")?, working.types().clone());
    for block in body.blocks() {
        // Going backwards, the calls that are still to come stay in the block when it is split.
        for call in body.insts(block).to_vec().into_iter().rev() {
            let site = body.direct_callee(call).filter(|&callee| callee == operate);
            let Some(site) = site.and_then(|_| body.as_u64(body.arguments(call)[2])) else { continue };
            let seen = SEEN[site as usize].load(Relaxed);
            if let kinds @ [INTEGER | FLOAT, INTEGER | FLOAT] = [seen >> 4, seen & 0xf] {
                guess(working, &mut Builder::at(&types, body, block), call, kinds)?;
            }
        }
    }
    Ok(())
}

fn guess(working: &mut WorkingModule, build: &mut Builder<'_>, call: Inst, kinds: [u8; 2]) -> Result<()> {
    let &[on_integers, on_floats, _, left, right] = build.body.arguments(call) else { return Ok(()) };
    let (version, ty) = if kinds == [INTEGER; 2] { (on_integers, Type::I64) } else { (on_floats, Type::F64) };
    let (is_integer, is_float) = (working.import("is_integer")?, working.import("is_float")?);
    let (as_integer, as_float) = (working.import("as_integer")?, working.import("as_float")?);
    let mut operands = vec![version];
    // The call's own details also describe what its exit needs.
    build.details = build.body.same_place(call);
    let has_exit = exit_unless(build, call, |build| {
        let [first, second] = [(left, kinds[0]), (right, kinds[1])].map(|(value, kind)| {
            if kind == FLOAT {
                operands.push(build.call(working, as_float, &[value]));
                return build.call(working, is_float, &[value]);
            }
            let integer = build.call(working, as_integer, &[value]);
            operands.push(if ty == Type::I64 { integer } else { build.cast(CastOp::SiToFp, integer, ty) });
            build.call(working, is_integer, &[value])
        });
        build.and(first, second)
    });
    if has_exit {
        let mut quick =
            InstData::new(Op::Call(build.types.function(Type::REFERENCE, [ty; 2])), Type::REFERENCE);
        quick.details = build.details;
        build.body.replace(call, quick, &operands);
    }
    Ok(())
}
