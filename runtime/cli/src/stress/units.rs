//! Units that come and go while callers visit them.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::thread;

use fastrand::Rng;
use jit_host::ir::{Body, Builder, Type};
use jit_host::{Error, LoadedUnit};

use super::subjects;
use super::world::{Function, World};
use crate::Result;

const ROOMS: usize = 4;
/// A generated function stays for good, so there must be only so many.
const GENERATED_FUNCTIONS: u64 = 1024;

type Lodging = (LoadedUnit, Arc<Guest>);

#[derive(Default)]
pub struct Lodgings {
    rooms: [Mutex<Option<Lodging>>; ROOMS],
    units_loaded: AtomicU64,
}

/// What callers know of a unit.
struct Guest {
    serial: u64,
    visit: Function,
    is_leaving: AtomicBool,
    /// Its exit handler and its destructor each add one.
    endings: Arc<AtomicU64>,
}

impl Lodgings {
    pub fn visit(&self, random: &mut Rng) -> Result {
        let guest = self.rooms[random.usize(..ROOMS)].lock().unwrap().as_ref().map(|(_, it)| Arc::clone(it));
        let Some(guest) = guest else { return Ok(()) };
        if guest.is_there(random.u64(1..1 << 32), random.u64(..2000))? || guest.is_leaving.load(SeqCst) {
            return Ok(());
        }
        Err(format!("number {} has gone without being dropped", guest.serial).into())
    }
}

impl Guest {
    /// Calls it, and fails on a wrong result.
    fn is_there(&self, x: u64, effort: u64) -> Result<bool> {
        // SAFETY: the unit touches only its own data.
        match unsafe { self.visit.call(x, effort) } {
            Ok(result) if result == subjects::stamp(self.serial, x) => Ok(true),
            Ok(result) => Err(format!("number {} gave {result:#x}", self.serial).into()),
            Err(Error::Unloaded) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    fn expect(&self, is_there: bool, endings: u64, when: &str) -> Result {
        match (self.is_there(1, 0)?, self.endings.load(SeqCst)) {
            found if found == (is_there, endings) => Ok(()),
            (true, count) => Err(format!("a unit is there {when}, and has ended {count} times").into()),
            (false, count) => Err(format!("a unit has gone {when}, and has ended {count} times").into()),
        }
    }
}

/// Loads a unit, and lets its room's last one go in one of three ways.
pub fn replace(world: &World, random: &mut Rng) -> Result {
    let arrival = load(world)?;
    let former = world.lodgings.rooms[random.usize(..ROOMS)].lock().unwrap().replace(arrival);
    let Some((unit, guest)) = former else { return Ok(()) };
    guest.is_leaving.store(true, SeqCst);
    if random.bool() {
        drop(unit);
        return guest.expect(false, 2, "after it was dropped");
    }
    let user = world.host.load_unit(world.parse("define i64 @use(i64 %x) { ret i64 %x }")?)?;
    redefine_user(world, &user, Some(&unit))?;
    drop(unit);
    guest.expect(true, 0, "while another refers to it")?;
    if random.bool() {
        drop(user);
    } else {
        redefine_user(world, &user, None)?;
        // SAFETY: the units' destructors only count.
        unsafe { world.host.finish_unloading() };
        // Another thread may have been the one to take it on.
        while guest.is_there(1, 0)? {
            thread::yield_now();
        }
    }
    guest.expect(false, 2, "after its last use")
}

fn load(world: &World) -> Result<Lodging> {
    let (serial, endings) =
        (world.lodgings.units_loaded.fetch_add(1, Relaxed) + 1, Arc::<AtomicU64>::default());
    let mut text = include_str!("unit.ll").to_owned();
    for (word, number) in [
        ("SERIAL", serial),
        ("PADDING", serial % 256),
        ("OFFSET", serial % GENERATED_FUNCTIONS),
        ("ENDINGS", endings.as_ptr().expose_provenance() as u64),
    ] {
        text = text.replace(word, &number.to_string());
    }
    let unit = world.host.load_unit(world.parse(&text)?)?;
    // SAFETY: the unit touches only its own data, and its count of endings, which is kept until it has ended.
    unsafe { unit.run_constructors() }?;
    let visit = unit.function("visit")?;
    Ok((unit, Arc::new(Guest { serial, visit, is_leaving: false.into(), endings })))
}

/// Makes a unit's `@use` call another unit, and so keep it loaded, or else nothing.
fn redefine_user(world: &World, user: &LoadedUnit, used: Option<&LoadedUnit>) -> Result {
    let mut working = world.host.working_module();
    let (caller, mut body) = (working.check_out(user.symbol("use"))?, Body::new([Type::I64]));
    let mut build = Builder::new(world.host.types(), &mut body);
    let mut result = build.param(0);
    if let Some(used) = used {
        let callee = working.import(used.symbol("visit"))?;
        result = build.call(&working, callee, &[result; 2]);
    }
    build.ret(result);
    working.set_body(caller, body)?;
    Ok(working.publish(&[caller])?)
}
