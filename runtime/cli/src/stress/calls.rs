//! What a caller does.

use fastrand::Rng;

use super::world::{Entry, World};
use crate::Result;

pub fn step(world: &World, random: &mut Rng) -> Result {
    match world.entries.get(random.usize(..=world.entries.len())) {
        Some(entry) => call(entry, random),
        None => world.lodgings.visit(random).map_err(|error| format!("in a unit: {error}").into()),
    }
}

pub fn call(entry: &Entry, random: &mut Rng) -> Result {
    let (x, effort) = (random.u64(1..1 << 32), random.u64(..=entry.most_effort) >> random.u32(..4));
    // SAFETY: the program touches only its own data.
    let call = || unsafe {
        if random.bool() { entry.handle.call(x, effort) } else { Ok((entry.pointer)(x, effort)) }
    };
    entry.subject.check(x, call).map_err(|error| format!("in @{}: {error}", entry.name).into())
}
