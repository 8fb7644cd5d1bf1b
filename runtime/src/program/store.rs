//! The two doors to the program. Only this file takes its lock.

use std::ops::Deref;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use crossbeam::utils::Backoff;
use jit_host_ir::Types;
use parking_lot::RwLock;
use smallvec::SmallVec;

use super::graph::Node;
use super::ids::Ids;
use super::{Program, Read};
use crate::code::{Engine, Entry, Retired};
use crate::process::error::Result;
use crate::process::slot::Slot;
use crate::process::{fork, gate};

pub(crate) struct Store {
    hot: Hot,
    pub(crate) ids: Ids,
}

/// The words that every commit writes, on a cache line that has nothing else.
#[repr(align(128))]
struct Hot {
    program: RwLock<Box<Program>>,
    /// The word by which [gates](gate) switch.
    epoch: AtomicU64,
}

/// A change under way. Each of its methods checks before it changes anything, so that one which fails has done nothing.
pub(crate) struct Transaction<'a> {
    pub(super) program: &'a mut Program,
    pub(super) engine: &'a Engine,
    pub(super) ids: &'a Ids,
    /// What may have lost its last user.
    pub(super) suspects: Vec<Node>,
    pub(super) retired: SmallVec<[Retired; 1]>,
    /// Where calls are to go. Of several for one entry, the last counts.
    redirections: SmallVec<[Redirection; 2]>,
}

struct Redirection {
    entry: Entry,
    code: usize,
}

impl Store {
    pub(crate) fn new(types: &Types) -> Self {
        let program = RwLock::new(Box::new(Program::new(types)));
        Self { hot: Hot { program, epoch: AtomicU64::new(0) }, ids: Ids::default() }
    }

    /// Looks at the program while no commit is under way.
    pub(crate) fn read<T>(&self, look: impl FnOnce(&Program) -> T) -> T {
        let _busy = fork::postpone();
        let lock = &self.hot.program;
        look(&spin_for(|| lock.try_read()).unwrap_or_else(|| lock.read()))
    }

    /// Makes a change, unless something that was read for it is no longer so. Whatever the change leaves unused goes,
    /// and all the calls that it redirects switch at once. It neither compiles nor runs foreign code: what is left
    /// to do, `change` returns.
    pub(crate) fn commit<T>(
        &self,
        engine: &Engine,
        reads: &[Read],
        change: impl FnOnce(&mut Transaction<'_>) -> Result<T>,
    ) -> Result<T> {
        let _busy = fork::postpone();
        let lock = &self.hot.program;
        let mut program = spin_for(|| lock.try_write()).unwrap_or_else(|| lock.write());
        program.check(reads)?;
        let (suspects, retired, redirections) = Default::default();
        let mut transaction =
            Transaction { program: &mut program, engine, ids: &self.ids, suspects, retired, redirections };
        let outcome = change(&mut transaction);
        transaction.collect_garbage();
        transaction.program.module.release_types();
        switch(&self.hot.epoch, &mut transaction.redirections, &transaction.retired);
        if !transaction.retired.is_empty() {
            engine.retire(transaction.retired.drain(..));
        }
        outcome
    }

    /// Makes a change that rests on nothing and cannot fail.
    pub(crate) fn apply<T>(&self, engine: &Engine, change: impl FnOnce(&mut Transaction<'_>) -> T) -> T {
        self.commit(engine, &[], |transaction| Ok(change(transaction))).expect("it has read nothing")
    }

    /// The code that a call through this slot should run now. It takes no lock.
    pub(crate) fn code_behind(&self, slot: &Slot) -> usize {
        slot.gate.current(&self.hot.epoch)
    }
}

impl Transaction<'_> {
    /// Sends an entry's calls to this code.
    pub(crate) fn redirect(&mut self, entry: Entry, code: usize) {
        self.redirections.push(Redirection { entry, code });
    }
}

impl Deref for Transaction<'_> {
    type Target = Program;

    fn deref(&self) -> &Program {
        self.program
    }
}

/// Tries for about as long as it would take to fall asleep and be woken. Most turns are far shorter, and the lock itself
/// gives up its core after a few hundred cycles.
fn spin_for<T>(attempt: impl Fn() -> Option<T>) -> Option<T> {
    const LONGEST: Duration = Duration::from_micros(20);
    attempt().or_else(|| {
        let (start, backoff) = (Instant::now(), Backoff::new());
        loop {
            backoff.spin();
            let guard = attempt();
            if guard.is_some() || start.elapsed() > LONGEST {
                return guard;
            }
        }
    })
}

fn switch(epoch: &AtomicU64, redirections: &mut [Redirection], retired: &[Retired]) {
    // Code that exits makes its calls through their slots, which give the old code until the commit.
    let revoke = || {
        for item in retired {
            item.revoke();
        }
    };
    if redirections.is_empty() {
        return revoke();
    }
    redirections.sort_by_key(|redirection| redirection.entry.address());
    let latest = redirections.chunk_by(|a, b| a.entry.is(&b.entry)).filter_map(<[_]>::last);
    let mut switches = SmallVec::<[_; 2]>::new();
    for Redirection { entry, code } in latest {
        switches.push(entry.switch_to(*code));
    }
    gate::switch(epoch, &switches, revoke);
}
