//! The gate through which a group of functions is switched. Here a function's code is its version.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::gate::{self, Gate, Switch};
use crate::sync::{AtomicU64, AtomicUsize};

const DETOUR: usize = usize::MAX;

struct Group {
    epoch: AtomicU64,
    gates: [Gate; 2],
    /// The word by which an inlined copy of version 1 of the second member knows that it is current.
    inlined: AtomicUsize,
}

impl Group {
    fn new() -> Arc<Self> {
        let gates = [DETOUR; 2].map(Gate::new);
        let group = Self { epoch: AtomicU64::new(0), gates, inlined: AtomicUsize::new(0) };
        group.publish(1);
        Arc::new(group)
    }

    fn publish(&self, code: usize) {
        let members = self.gates.each_ref().map(|gate| Switch { gate, code, detour: DETOUR });
        gate::switch(&self.epoch, &members, || self.inlined.store(code, Release));
    }

    /// What JIT code and the trampolines do.
    fn call(&self, member: usize) -> usize {
        match self.gates[member].target.load(Acquire) {
            DETOUR => self.gates[member].current(&self.epoch),
            code => code,
        }
    }

    fn call_inlined(&self) -> usize {
        if self.inlined.load(Acquire) == 1 { 1 } else { self.call(1) }
    }
}

fn race(publish: fn(&Group), calls: fn(&Group) -> [usize; 2]) {
    crate::check(3, move || {
        let group = Group::new();
        let shared = Arc::clone(&group);
        let caller = loom::thread::spawn(move || calls(&shared));
        publish(&group);
        let [first, second] = caller.join().unwrap();
        assert!(1 <= first && first <= second, "version {second} after version {first}");
        assert_eq!([group.call(0), group.call_inlined()], [3, 3]);
    });
}

fn two_commits(group: &Group) {
    group.publish(2);
    group.publish(3);
}

#[test]
fn no_member_is_older_than_one_that_has_been_seen() {
    race(two_commits, |group| [group.call(0), group.call(1)]);
    race(two_commits, |group| [group.call(1), group.call(0)]);
    race(two_commits, |group| [group.call(0), group.call(0)]);
}

#[test]
fn nor_is_an_inlined_copy() {
    race(two_commits, |group| [group.call(0), group.call_inlined()]);
    race(two_commits, |group| [group.call_inlined(), group.call(0)]);
}

#[test]
#[should_panic = "version 1 after version 3"]
fn plain_stores_would_not_do() {
    let store_each = |group: &Group| {
        group.inlined.store(3, Release);
        group.gates.iter().for_each(|gate| gate.target.store(3, Release));
    };
    race(store_each, |group| [group.call(0), group.call(1)]);
}
