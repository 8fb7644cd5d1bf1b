//! What can be done to a program: loading, publishing, reloading, compiling and unloading.
//!
//! Each operation reads, does its slow work with no lock held, commits, and only then runs any foreign code.

mod admission;
mod checkout;
mod compile;
mod constructors;
mod deoptimize;
mod events;
#[allow(unsafe_code, reason = "it shares the program with native libraries")]
pub(crate) mod executable;
mod handlers;
mod inspect;
#[allow(unsafe_code, reason = "it runs the program's code")]
pub(crate) mod lifecycle;
pub(crate) mod load;
#[allow(unsafe_code, reason = "a library's initializers run")]
mod natives;
mod optimization;
#[allow(unsafe_code, reason = "some variables lie in the C library")]
mod placement;
mod prepared;
mod redefinition;
mod release;
mod reload;
pub(crate) mod restore;
mod rewrite;
mod sections;
mod snapshot;
mod spelling;
mod staging;
pub(crate) mod unload;
mod working;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

pub use events::Event;
pub use inspect::{Listing, Problem};
use jit_host_backend::{CoreRef, Libraries};
use jit_host_ir::Types;
pub use prepared::{Change, Prepared};
pub(crate) use reload::reload;
pub use working::{Version, WorkingModule};

use crate::code::Engine;
use crate::process::deoptimization::Deoptimization;
use crate::process::error::Result;
use crate::process::scalar::Scalar;
use crate::process::{locks, stand_ins};
use crate::program::{Pin, Program, Read, Store, Transaction};

/// One host's program, with the means to compile it.
pub(crate) struct Core {
    pub(crate) types: Types,
    pub(crate) callbacks: Callbacks,
    /// Set once the host waits for its optimizer threads to end.
    pub(crate) is_ending: AtomicBool,
    /// Set once the embedder has been given the address of a function.
    pub(crate) has_lent_function: AtomicBool,
    /// The address of `__llvm_deoptimize`, once a guard has needed it.
    llvm_handler: OnceLock<usize>,
    pointers: handlers::Pointers,
    pub(crate) store: Store,
    pub(crate) libraries: Libraries,
    pub(crate) engine: Engine,
}

/// Keeps a core alive for some work. Each publication takes several, so each processor counts its own.
pub(crate) type Hold = CoreRef<Arc<Core>>;

type Resolver = dyn Fn(&str) -> Option<usize> + Send + Sync;
type Generator = dyn Fn(&mut WorkingModule, &str) -> Result<()> + Send + Sync;
type Deoptimizer = dyn Fn(&Deoptimization<'_>) -> Result<Option<Scalar>> + Send + Sync;
type Observer = dyn Fn(&Event) + Send + Sync;

/// The embedder's, as [`Config`](crate::Config) explains them.
#[derive(Default)]
pub(crate) struct Callbacks {
    pub(crate) resolver: Option<Box<Resolver>>,
    pub(crate) generator: Option<Box<Generator>>,
    pub(crate) deoptimizer: Option<Box<Deoptimizer>>,
    pub(crate) observer: Option<Box<Observer>>,
}

impl Core {
    pub(crate) fn new(mut engine: Engine, callbacks: Callbacks) -> Self {
        if callbacks.observer.is_some() {
            engine.keep_notices();
        }
        let (types, libraries) = (Types::new(), Libraries::with_stand_ins(stand_ins::find));
        Self {
            store: Store::new(&types),
            types,
            callbacks,
            is_ending: AtomicBool::new(false),
            has_lent_function: AtomicBool::new(false),
            llvm_handler: OnceLock::new(),
            pointers: handlers::Pointers::default(),
            libraries,
            engine,
        }
    }

    pub(crate) fn read<T>(&self, look: impl FnOnce(&Program) -> T) -> T {
        self.store.read(look)
    }

    pub(crate) fn commit<T>(
        &self,
        reads: &[Read],
        change: impl FnOnce(&mut Transaction<'_>) -> Result<T>,
    ) -> Result<T> {
        self.store.commit(&self.engine, reads, change)
    }

    pub(crate) fn apply<T>(&self, change: impl FnOnce(&mut Transaction<'_>) -> T) -> T {
        self.store.apply(&self.engine, change)
    }

    fn unpin(&self, mut pins: Vec<Pin>) {
        if !pins.is_empty() {
            self.apply(|change| change.unpin(&mut pins));
        }
    }

    pub(crate) fn announce(&self, event: &Event) {
        if let Some(observe) = &self.callbacks.observer {
            locks::outside(|| observe(event));
        }
    }
}
