//! What an optimizer does.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use jit_host::ir::{SymbolId, Type};
use jit_host::{Assumption, Change, Error, Prepared, Version, WorkingModule};

use super::world::World;
use super::{forks, units};
use crate::Result;

type Step = fn(&World, &mut Rng) -> Result;

/// Each step, with the number of times in a thousand that it is chosen.
pub const STEPS: [(u32, Step); 12] = [
    (230, redefine),
    (40, assume),
    (100, reload),
    (80, go_on_with_old_work),
    (100, optimize),
    (50, inline_without_guard),
    (70, publish_again),
    (50, revert),
    (150, units::replace),
    (50, intern_types),
    (78, reclaim),
    (2, forks::fork),
];

pub fn step(world: &World, random: &mut Rng) -> Result {
    let mut lot = random.u32(..1000);
    for (share, step) in STEPS {
        if lot < share {
            return take(step, world, random);
        }
        lot -= share;
    }
    unreachable!("the shares add up to a thousand")
}

/// Losing a race is the one way in which a step may fail.
pub fn take(step: Step, world: &World, random: &mut Rng) -> Result {
    step(world, random).or_else(|error| match error.downcast_ref() {
        Some(Error::Stale(_)) => Ok(()),
        Some(Error::Sealed(name)) if name == "in_order" => Ok(()),
        _ => Err(error),
    })
}

fn any<'a, T>(all: &'a [T], random: &mut Rng) -> &'a T {
    &all[random.usize(..all.len())]
}

fn redefine(world: &World, random: &mut Rng) -> Result {
    any(&world.subjects, random).0.advance(|text| {
        loop {
            match world.host.prepare_redefinition(world.parse(text)?).and_then(|it| commit(world, it)) {
                Err(Error::Stale(_)) => {}
                outcome => return Ok(outcome?),
            }
        }
    })
}

fn reload(world: &World, random: &mut Rng) -> Result {
    let &(subject, unit) = any(&world.subjects, random);
    subject.advance(|text| match world.host.reload(unit, world.parse(text)?) {
        Ok(changed) if changed.is_empty() => Err("a reload found no change in a new version".into()),
        Ok(_) => Ok(()),
        // Not even as stale work may it fail.
        Err(error) => Err(format!("a reload failed: {error}").into()),
    })
}

/// Gives `@leaf` one version while an assumption holds, and the next by invalidating that.
fn assume(world: &World, random: &mut Rng) -> Result {
    let publish = |version| {
        let assumption = world.host.assumption()?;
        loop {
            match publish_leaf(world, &assumption, version) {
                Err(Error::Stale(_)) => {}
                outcome => return Ok(outcome.map(|()| assumption)?),
            }
        }
    };
    world.subjects[0].0.advance_twice(publish, |assumption| {
        // Now and then this is long enough for loops to be optimized.
        thread::sleep(Duration::from_micros(random.u64(..20_000) >> random.u32(..8)));
        assumption.invalidate().map_err(|error| format!("an invalidation failed: {error}").into())
    })
}

fn publish_leaf(world: &World, assumption: &Assumption, version: u64) -> jit_host::Result<()> {
    let mut working = world.host.working_module();
    let leaf = working.try_define("leaf", Type::I64, &[Type::I64; 2], |build, working| {
        let holds = working.holds(build, assumption)?;
        let [own, next] = [version, version + 1].map(|version| build.int(Type::I64, version as i64));
        let version = build.select(holds, own, next);
        let stamp = working.call(build, "stamp", &[version, build.param(0)])?;
        build.ret(stamp);
        Ok::<_, Error>(())
    })?;
    working.publish(&[leaf])
}

fn optimize(world: &World, random: &mut Rng) -> Result {
    let mut working = world.host.working_module();
    let version = *any(&[Version::Pristine, Version::Profiled, Version::Current], random);
    let function = working.check_out_version(any(&world.functions, random), version)?;
    working.optimize(function)?;
    race(world, working, Change::Optimization, function, random)
}

/// Adds to work that may rest on any mixture of earlier versions, and now and then publishes some of it.
fn go_on_with_old_work(world: &World, random: &mut Rng) -> Result {
    let (Ok(mut working), name) = (world.long_lived.try_lock(), any(&world.functions, random)) else {
        return Ok(());
    };
    if random.bool() {
        return Ok(working.import(name).map(drop)?);
    }
    let function = working.check_out(name)?;
    Ok(match random.u32(..4) {
        0 => working.publish(&[function]),
        1 => working.optimize(function).and_then(|()| working.publish_optimized(&[function])),
        _ => working.optimize(function),
    }?)
}

/// Such code is right only because the host withdraws it when `@leaf` changes.
fn inline_without_guard(world: &World, random: &mut Rng) -> Result {
    let mut working = world.host.working_module();
    let (caller, callee) = (working.check_out("inliner")?, working.check_out("leaf")?);
    let body = Arc::clone(working.body(callee)?);
    working.set_body(caller, body)?;
    race(world, working, Change::Optimization, caller, random)
}

fn publish_again(world: &World, random: &mut Rng) -> Result {
    let mut working = world.host.working_module();
    let function = working.check_out(any(&world.functions, random))?;
    race(world, working, Change::Redefinition, function, random)
}

/// Publishes work that rests on what was checked out, and often lets a redefinition get in first.
fn race(
    world: &World,
    mut working: WorkingModule,
    change: Change,
    function: SymbolId,
    random: &mut Rng,
) -> Result {
    let prepared = working.prepare(change, &[function])?;
    if random.bool() {
        redefine(world, random)?;
    }
    Ok(commit(world, prepared)?)
}

fn commit(world: &World, prepared: Prepared) -> jit_host::Result<()> {
    let start = Instant::now();
    prepared.commit()?;
    let nanoseconds = start.elapsed().as_nanos() as u64;
    *world.commits.lock().unwrap() += nanoseconds;
    Ok(())
}

fn revert(world: &World, random: &mut Rng) -> Result {
    Ok(world.host.revert(any(&world.functions, random))?)
}

fn reclaim(world: &World, _: &mut Rng) -> Result {
    world.host.reclaim();
    Ok(())
}

fn intern_types(world: &World, random: &mut Rng) -> Result {
    let (types, first) = (world.host.types(), random.usize(..world.types.len()));
    for (length, known) in world.types.iter().enumerate().skip(first).take(64) {
        let ty = types.structure([Type::I64, types.array(Type::I64, length as u64)]);
        let size = types.layout(ty).map(|layout| layout.size);
        if *known.get_or_init(|| ty) != ty || size != Some(8 + 8 * length as u64) {
            return Err(format!("threads disagree about the type {}", types.display(ty)).into());
        }
    }
    Ok(())
}
