//! How new code reaches a core that fetches ahead, as AArch64's do. Here the code at an address is its version.
//!
//! No ordering of loads binds an instruction fetch. A core runs what it has fetched, at any time since it last
//! synchronized. The heap's `write_code` is the writer's side of this.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use loom::sync::Mutex;
use loom::sync::atomic::AtomicBool;

use crate::sync::AtomicUsize;

const OLD: usize = 1;
const NEW: usize = 2;

struct Machine {
    /// What a fetch finds once the caches have been cleaned.
    memory: AtomicUsize,
    /// What the other core has in its pipeline. An interrupt takes it as a whole.
    fetched: Mutex<Option<usize>>,
    slot_leads_there: AtomicBool,
}

impl Machine {
    fn fetch(&self) -> usize {
        *self.fetched.lock().unwrap().get_or_insert_with(|| self.memory.load(Relaxed))
    }

    /// `membarrier`
    fn synchronize_cores(&self) {
        *self.fetched.lock().unwrap() = None;
    }
}

fn race(install: fn(&Machine)) {
    crate::check(3, move || {
        let (memory, slot_leads_there) = (AtomicUsize::new(OLD), AtomicBool::new(false));
        let machine = Arc::new(Machine { memory, fetched: Mutex::new(None), slot_leads_there });
        let shared = Arc::clone(&machine);
        let core = loom::thread::spawn(move || {
            // A branch predictor guesses the address before any load has given it.
            shared.fetch();
            shared.slot_leads_there.load(Acquire).then(|| shared.fetch())
        });
        install(&machine);
        machine.slot_leads_there.store(true, Release);
        assert_ne!(core.join().unwrap(), Some(OLD), "stale code ran");
    });
}

#[test]
fn a_core_that_finds_the_address_runs_the_new_code() {
    race(|machine| {
        machine.memory.store(NEW, Relaxed);
        machine.synchronize_cores();
    });
}

#[test]
#[should_panic = "stale code ran"]
fn synchronizing_only_before_an_address_is_reused_would_not_do() {
    race(|machine| {
        machine.synchronize_cores();
        machine.memory.store(NEW, Relaxed);
    });
}
