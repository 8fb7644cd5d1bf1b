//! Forks, whatever the other threads are doing.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use fastrand::Rng;

use super::world::World;
use super::{STUCK, calls, subjects};
use crate::Result;
use crate::output::complain;

pub fn fork(world: &World, random: &mut Rng) -> Result {
    let mut status = 0;
    // SAFETY: the child uses only the host and the allocator, and ends without returning.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(STUCK.as_secs() as u32 / 2);
            libc::_exit(in_child(world, random).map_err(complain).is_err().into());
        }
        if child < 0 || libc::waitpid(child, &mut status, 0) < 0 {
            return Err(format!("cannot fork: {}", io::Error::last_os_error()).into());
        }
    }
    match ExitStatus::from_raw(status) {
        status if status.success() => Ok(()),
        status => Err(format!("a forked child ended with {status}").into()),
    }
}

/// It takes none of this command's locks, since the threads that held them are gone.
fn in_child(world: &World, random: &mut Rng) -> Result {
    for _ in 0..4 {
        calls::call(&world.entries[random.usize(..world.entries.len())], random)?;
    }
    // No caller in the parent accepts this version, so it shows if the two share code.
    let version = u32::MAX.into();
    world.host.redefine(world.parse(&world.subjects[0].0.text(version))?)?;
    world.host.reclaim();
    // SAFETY: it only computes.
    match unsafe { world.host.function::<fn(u64, u64) -> u64>("inliner")?.call(1, 0) }? {
        result if result == subjects::stamp(version, 1) => Ok(()),
        result => Err(format!("a forked child got {result:#x} from its own @leaf").into()),
    }
}
