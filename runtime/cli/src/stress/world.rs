//! The host under stress, and what all threads know of it.

use std::sync::{Mutex, OnceLock};

use hdrhistogram::Histogram;
use jit_host::ir::{Module, Type, Unit};
use jit_host::{Config, Host, TypedFunction, WorkingModule};

use super::natives;
use super::subjects::Subject;
use super::units::Lodgings;
use crate::Result;

/// Low enough for the built-in optimizer to catch most versions before they are replaced.
const HOT_THRESHOLD: u64 = 50;
const TYPES: usize = 4096;

pub type Function = TypedFunction<fn(u64, u64) -> u64>;
pub type Pointer = unsafe extern "C-unwind" fn(u64, u64) -> u64;

pub struct World {
    pub host: Host,
    /// The nanoseconds that each commit took.
    pub commits: Mutex<Histogram<u64>>,
    /// Each with the unit that it was loaded as.
    pub subjects: Vec<(&'static Subject, Unit)>,
    pub entries: Vec<Entry>,
    /// The names of all the functions that are there for good.
    pub functions: Vec<String>,
    pub lodgings: Lodgings,
    /// A module that the optimizers use in turn, and that is cleared only when its work has gone stale.
    pub long_lived: Mutex<WorkingModule>,
    /// The handle that the first thread got for each of some types.
    pub types: Vec<OnceLock<Type>>,
}

/// A function that callers start at.
pub struct Entry {
    pub name: &'static str,
    pub subject: &'static Subject,
    pub most_effort: u64,
    pub handle: Function,
    pub pointer: Pointer,
}

impl World {
    pub fn new(config: Config) -> Result<Self> {
        let (host, all) = (natives::host(config.hot_threshold(HOT_THRESHOLD))?, &*Subject::all().leak());
        host.define_symbol("leaf.floor", &all[0].floor);
        let mut functions = Vec::new();
        let mut load = |text: &str| {
            let module = Module::parse(host.types(), text)?;
            functions.extend(module.defined_functions().map(|id| module[id].name.to_string()));
            host.load(module)
        };
        load(include_str!("fixed.ll"))?;
        let mut subjects = Vec::new();
        for subject in all {
            subjects.push((subject, load(&subject.text(1))?));
        }
        host.seal("in_order")?;

        let mut entries = Vec::new();
        for subject in all {
            for &(name, most_effort) in subject.entries {
                let handle = host.function(name)?;
                // SAFETY: the handle has this signature.
                let pointer = unsafe { std::mem::transmute::<*mut u8, Pointer>(host.address(name)?) };
                entries.push(Entry { name, subject, most_effort, handle, pointer });
            }
        }
        let (commits, types) = (Histogram::new(2)?.into(), vec![OnceLock::new(); TYPES]);
        let (lodgings, long_lived) = (Lodgings::default(), host.working_module().into());
        Ok(Self { host, commits, subjects, entries, functions, lodgings, long_lived, types })
    }

    pub fn parse(&self, text: &str) -> jit_host::Result<Module> {
        Ok(Module::parse(self.host.types(), text)?)
    }
}
