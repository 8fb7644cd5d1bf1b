//! Forks, whatever the other threads are doing.

use std::ffi::c_void;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::RwLock;
use std::time::{Duration, Instant};
use std::{io, thread};

use fastrand::Rng;

use super::world::World;
use super::{STUCK, calls, subjects};
use crate::Result;
use crate::output::complain;

/// QEMU lets a child start threads only if the parent's newest thread forked it. So a fork has a thread of its own, and
/// until it is made, the program starts no other.
static NEWEST_THREAD: RwLock<()> = RwLock::new(());

/// Stands in for `pthread_create`.
pub unsafe extern "C" fn start_thread(
    place: *mut libc::pthread_t,
    work: extern "C" fn(*mut c_void) -> *mut c_void,
    argument: *mut c_void,
) -> i32 {
    let Ok(_turn) = NEWEST_THREAD.try_read() else { return libc::EAGAIN };
    // SAFETY: the program asked for this call.
    unsafe { libc::pthread_create(place, std::ptr::null(), work, argument) }
}

pub fn fork(world: &World, random: &mut Rng) -> Result {
    let call_and_fork = || -> Result<libc::pid_t> {
        calls::call(&world.entries[0], random)?;
        // SAFETY: the child uses only the host and the allocator, and ends without returning.
        unsafe {
            match libc::fork() {
                0 => libc::_exit(in_child(world, random).map_err(complain).is_err().into()),
                -1 => Err(format!("cannot fork: {}", io::Error::last_os_error()).into()),
                child => Ok(child),
            }
        }
    };
    let turn = NEWEST_THREAD.write();
    let forked = thread::scope(|threads| threads.spawn(call_and_fork).join());
    drop(turn);
    let status = wait_for(forked.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?)?;
    if status.success() { Ok(()) } else { Err(format!("a forked child ended with {status}").into()) }
}

/// A child may hang before `fork` has returned in it, so only its parent can end it.
fn wait_for(child: libc::pid_t) -> Result<ExitStatus> {
    let (start, mut status) = (Instant::now(), 0);
    while start.elapsed() < STUCK / 2 {
        // SAFETY: it writes only the status.
        match unsafe { libc::waitpid(child, &mut status, libc::WNOHANG) } {
            0 => thread::sleep(Duration::from_millis(1)),
            -1 => return Err(format!("cannot wait for a child: {}", io::Error::last_os_error()).into()),
            _ => return Ok(ExitStatus::from_raw(status)),
        }
    }
    // SAFETY: the child has not been waited for, so the number is still its own.
    unsafe { libc::kill(child, libc::SIGKILL) };
    Err("a forked child is stuck".into())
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
