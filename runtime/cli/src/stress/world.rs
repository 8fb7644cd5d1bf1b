//! The host under stress, and the steps that callers and optimizers take in it.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use fastrand::Rng;
use hdrhistogram::Histogram;
use jit_host::ir::{Body, Builder, Module, SymbolId, Type};
use jit_host::{Change, Config, Error, Host, LoadedUnit, Prepared, TypedFunction, Version, WorkingModule};

use super::subjects::{self, Subject};
use crate::Result;

/// Low enough for the built-in optimizer to catch most versions before they are replaced.
const HOT_THRESHOLD: u64 = 50;
const UNITS: usize = 4;
const TYPES: usize = 4096;

type Function = TypedFunction<fn(u64, u64) -> u64>;
type Lodging = (LoadedUnit, Arc<Guest>);
type Pointer = unsafe extern "C-unwind" fn(u64, u64) -> u64;

pub struct World {
    pub host: Host,
    /// The nanoseconds that each commit took.
    pub commits: Mutex<Histogram<u64>>,
    subjects: &'static [Subject],
    entries: Vec<Entry>,
    /// The names of all the functions that are there for good.
    functions: Vec<String>,
    guests: [Mutex<Option<Lodging>>; UNITS],
    units_loaded: AtomicU64,
    /// A module that the optimizers use in turn, and that is cleared only when its work has gone stale.
    long_lived: Mutex<WorkingModule>,
    /// The handle that the first thread got for each of some types.
    types: Vec<OnceLock<Type>>,
}

/// A function that callers start at.
struct Entry {
    name: &'static str,
    subject: &'static Subject,
    most_effort: u64,
    handle: Function,
    pointer: Pointer,
}

/// What callers know of a unit.
struct Guest {
    serial: u64,
    visit: Function,
    is_leaving: AtomicBool,
}

extern "C-unwind" fn call_back(function: Pointer, x: u64) -> u64 {
    // SAFETY: the program passes one of its own functions.
    unsafe { function(x, 100) }
}

impl World {
    pub fn new(config: Config) -> Result<Self> {
        let (host, subjects) =
            (config.hot_threshold(HOT_THRESHOLD).build()?, &*Vec::from(Subject::all()).leak());
        host.define_function("call_back", call_back as extern "C-unwind" fn(_, _) -> _);
        host.define_symbol("leaf.floor", &subjects[0].floor);
        let mut functions = Vec::new();
        for text in
            [include_str!("fixed.ll").into()].into_iter().chain(subjects.iter().map(Subject::first_text))
        {
            let module = Module::parse(host.types(), &text)?;
            functions.extend(module.defined_functions().map(|id| module[id].name.to_string()));
            host.load(module)?;
        }
        host.seal("in_order")?;

        let mut entries = Vec::new();
        for subject in subjects {
            for &(name, most_effort) in subject.entries {
                let handle = host.function(name)?;
                // SAFETY: the handle has this signature.
                let pointer = unsafe { std::mem::transmute::<*mut u8, Pointer>(host.address(name)?) };
                entries.push(Entry { name, subject, most_effort, handle, pointer });
            }
        }
        let (guests, units_loaded) = Default::default();
        let (commits, types) = (Histogram::new(2)?.into(), vec![OnceLock::new(); TYPES]);
        let long_lived = host.working_module().into();
        Ok(Self { host, commits, subjects, entries, functions, guests, units_loaded, long_lived, types })
    }
}

/// What a caller does.
impl World {
    pub fn call(&self, random: &mut Rng) -> Result {
        let x = random.u64(1..1 << 32);
        let Some(entry) = self.entries.get(random.usize(..=self.entries.len())) else {
            return self.visit_unit(x, random).map_err(|error| format!("in a unit: {error}").into());
        };
        let effort = random.u64(..=entry.most_effort) >> random.u32(..4);
        // SAFETY: the program touches only its own data.
        let call = || unsafe {
            if random.bool() { entry.handle.call(x, effort) } else { Ok((entry.pointer)(x, effort)) }
        };
        entry.subject.check(x, call).map_err(|error| format!("in @{}: {error}", entry.name).into())
    }

    fn visit_unit(&self, x: u64, random: &mut Rng) -> Result {
        let guest =
            self.guests[random.usize(..UNITS)].lock().unwrap().as_ref().map(|(_, guest)| guest.clone());
        let Some(guest) = guest else { return Ok(()) };
        // SAFETY: the unit touches only its own data.
        match unsafe { guest.visit.call(x, random.u64(..2000)) } {
            Ok(result) if result == subjects::stamp(guest.serial, x) => Ok(()),
            Ok(result) => Err(format!("number {} gave {result:#x}", guest.serial).into()),
            Err(Error::Unloaded) if guest.is_leaving.load(SeqCst) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}

/// What an optimizer does.
impl World {
    pub fn change(&self, random: &mut Rng) -> Result {
        let function = &self.functions[random.usize(..self.functions.len())];
        let outcome = match random.u32(..100) {
            0..37 => self.redefine(&self.subjects[random.usize(..self.subjects.len())]),
            37..45 => self.go_on_with_old_work(function, random),
            45..55 => self.optimize(function, random),
            55..60 => self.inline_without_guard(random),
            60..67 => self.publish_again(function, random),
            67..72 => Ok(self.host.revert(function)?),
            72..87 => self.replace_unit(random),
            87..92 => self.intern_types(random),
            _ => {
                self.host.reclaim();
                Ok(())
            }
        };
        // Losing a race is the one way to fail.
        outcome.or_else(|error| match error.downcast_ref() {
            Some(Error::Stale(_)) => Ok(()),
            Some(Error::Sealed(name)) if name == "in_order" => Ok(()),
            _ => Err(error),
        })
    }

    fn redefine(&self, subject: &Subject) -> Result {
        subject.advance(|text| {
            let mut working = self.host.adopt(Module::parse(self.host.types(), text)?)?;
            let group: Vec<_> = working.defined_functions().collect();
            loop {
                match working.prepare(Change::Redefinition, &group).and_then(|prepared| self.commit(prepared))
                {
                    Err(Error::Stale(_)) => {}
                    outcome => return Ok(outcome?),
                }
            }
        })
    }

    fn optimize(&self, name: &str, random: &mut Rng) -> Result {
        let mut working = self.host.working_module();
        let version = [Version::Pristine, Version::Profiled, Version::Current][random.usize(..3)];
        let function = working.check_out_version(name, version)?;
        working.optimize(function)?;
        self.race(working, Change::Optimization, function, random)
    }

    /// Adds to work that may rest on any mixture of earlier versions, and now and then publishes some of it.
    fn go_on_with_old_work(&self, name: &str, random: &mut Rng) -> Result {
        let Ok(mut working) = self.long_lived.try_lock() else { return Ok(()) };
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
    fn inline_without_guard(&self, random: &mut Rng) -> Result {
        let mut working = self.host.working_module();
        let (caller, callee) = (working.check_out("inliner")?, working.check_out("leaf")?);
        let body = Arc::clone(working.body(callee)?);
        working.set_body(caller, body)?;
        self.race(working, Change::Optimization, caller, random)
    }

    fn publish_again(&self, name: &str, random: &mut Rng) -> Result {
        let mut working = self.host.working_module();
        let function = working.check_out(name)?;
        self.race(working, Change::Redefinition, function, random)
    }

    /// Publishes work that rests on what was checked out, and often lets a redefinition get in first.
    fn race(
        &self,
        mut working: WorkingModule,
        change: Change,
        function: SymbolId,
        random: &mut Rng,
    ) -> Result {
        let prepared = working.prepare(change, &[function])?;
        self.subjects
            .get(random.usize(..2 * self.subjects.len()))
            .map(|rival| self.redefine(rival))
            .transpose()?;
        Ok(self.commit(prepared)?)
    }

    fn commit(&self, prepared: Prepared) -> jit_host::Result<()> {
        let start = Instant::now();
        prepared.commit()?;
        let nanoseconds = start.elapsed().as_nanos() as u64;
        *self.commits.lock().unwrap() += nanoseconds;
        Ok(())
    }

    fn replace_unit(&self, random: &mut Rng) -> Result {
        let serial = self.units_loaded.fetch_add(1, Relaxed) + 1;
        let unit = self.host.load_unit(Module::parse(self.host.types(), &subjects::unit(serial))?)?;
        let guest = Arc::new(Guest { serial, visit: unit.function("visit")?, is_leaving: false.into() });
        let former = self.guests[random.usize(..UNITS)].lock().unwrap().replace((unit, guest));
        let Some((unit, guest)) = former else { return Ok(()) };
        guest.is_leaving.store(true, SeqCst);
        let user = random.bool().then(|| self.load_user_of(&unit)).transpose()?;
        // SAFETY: the unit touches only its own data.
        let visit = || unsafe { guest.visit.call(1, 0) };
        drop(unit);
        if let Some(user) = user {
            visit().map_err(|error| format!("a unit that another refers to has gone: {error}"))?;
            drop(user);
        }
        match visit() {
            Err(Error::Unloaded) => Ok(()),
            outcome => Err(format!("a call into a unit that has been dropped gave {outcome:?}").into()),
        }
    }

    /// A unit that calls this one, and so keeps it loaded.
    fn load_user_of(&self, unit: &LoadedUnit) -> Result<LoadedUnit> {
        let text = "define i64 @use(i64 %x) { ret i64 %x }";
        let user = self.host.load_unit(Module::parse(self.host.types(), text)?)?;
        let mut working = self.host.working_module();
        let (caller, callee) =
            (working.check_out(user.symbol("use"))?, working.import(unit.symbol("visit"))?);
        let mut body = Body::new([Type::I64]);
        let mut build = Builder::new(self.host.types(), &mut body);
        let result = build.call(&working, callee, &[build.param(0); 2]);
        build.ret(result);
        working.set_body(caller, body)?;
        working.publish(&[caller])?;
        Ok(user)
    }

    fn intern_types(&self, random: &mut Rng) -> Result {
        let (types, first) = (self.host.types(), random.usize(..TYPES));
        for (length, known) in self.types.iter().enumerate().skip(first).take(64) {
            let ty = types.structure([Type::I64, types.array(Type::I64, length as u64)]);
            let size = types.layout(ty).map(|layout| layout.size);
            if *known.get_or_init(|| ty) != ty || size != Some(8 + 8 * length as u64) {
                return Err(format!("threads disagree about the type {}", types.display(ty)).into());
            }
        }
        Ok(())
    }
}
