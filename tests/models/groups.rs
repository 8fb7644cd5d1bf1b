//! The gate through which a group of functions is switched. Here a function's code is its version.

use std::sync::Arc;
use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};

use crate::gate::{self, Gate, Switch};
use crate::sync::{AtomicU64, AtomicUsize};

const DETOUR: usize = usize::MAX;

struct Group {
    epoch: AtomicU64,
    gates: [Gate; 2],
    /// The validity word of a running frame that has inlined version 1 of the second member.
    is_revoked: AtomicUsize,
    /// A variable of the program's, by which the committer tells others of a version.
    announced: AtomicUsize,
}

impl Group {
    fn new() -> Arc<Self> {
        let gates = [DETOUR; 2].map(Gate::new);
        let [is_revoked, announced] = [0, 1].map(AtomicUsize::new);
        let group = Self { epoch: AtomicU64::new(0), gates, is_revoked, announced };
        group.switch(1, || {});
        Arc::new(group)
    }

    fn publish(&self, code: usize) {
        self.switch(code, || self.revoke());
        self.announced.store(code, Release);
    }

    fn revoke(&self) {
        self.is_revoked.store(1, Release);
    }

    fn switch(&self, code: usize, close_shortcuts: impl FnOnce()) {
        let members = self.gates.each_ref().map(|gate| Switch { gate, code, detour: DETOUR });
        gate::switch(&self.epoch, &members, close_shortcuts);
    }

    /// What JIT code and the trampolines do.
    fn call(&self, member: usize) -> usize {
        self.call_loading(member, Acquire)
    }

    fn call_loading(&self, member: usize, ordering: Ordering) -> usize {
        match self.gates[member].target.load(ordering) {
            DETOUR => self.gates[member].current(&self.epoch),
            code => code,
        }
    }

    /// The check orders nothing. Its exit makes the call again, through the slot.
    fn call_inlined(&self) -> usize {
        if self.is_revoked.load(Relaxed) == 0 { 1 } else { self.call(1) }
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
    race(two_commits, |group| [group.call(1), group.call_inlined()]);
}

#[test]
fn a_thread_that_has_heard_from_the_committer_fails_its_next_check() {
    race(two_commits, |group| [group.announced.load(Acquire), group.call_inlined()]);
}

#[test]
fn calls_after_an_exit_do_not_go_backwards() {
    race(two_commits, |group| [group.call_inlined(), group.call(0)]);
    race(two_commits, |group| [group.call_inlined(), group.call_inlined()]);
}

#[test]
#[should_panic = "version 1 after version 3"]
fn revoking_after_the_switch_would_not_do() {
    let revoke_late = |group: &Group| {
        group.switch(3, || {});
        group.revoke();
    };
    race(revoke_late, |group| [group.call(0), group.call_inlined()]);
}

#[test]
#[should_panic = "version 1 after version 3"]
fn plain_stores_would_not_do() {
    let store_each = |group: &Group| {
        group.revoke();
        group.gates.iter().for_each(|gate| gate.target.store(3, Release));
    };
    race(store_each, |group| [group.call(0), group.call(1)]);
}

#[test]
#[should_panic = "after version"]
fn a_plain_load_of_a_slot_would_not_do() {
    race(two_commits, |group| [0, 1].map(|member| group.call_loading(member, Relaxed)));
}
