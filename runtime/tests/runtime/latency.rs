//! Who waits for whom, and what a call or a working module costs.

use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use jit_host::{Config, Tier};

use crate::fixture::*;

/// Counts to `%x`, or for as long as `@word` is zero if that is longer.
const COUNT: &str = "entry: br label %again; again: %n = phi i64 [0, %entry], [%next, %again]; %next = add i64 %n, 1
                     %word = load volatile i64, ptr @word; %is_held = icmp eq i64 %word, 0; %is_short = icmp slt i64 %next, %x
                     %goes_on = or i1 %is_held, %is_short; br i1 %goes_on, label %again, label %done; done: ret i64 %next";

#[test]
fn no_caller_waits_for_the_optimizer() {
    let stall = &*Box::leak(Box::new(Door { is_shut: true.into(), ..Door::default() }));
    let config = Config::new().threads(1).hot_threshold(10).on_hot(move |_, _| {
        wait(stall);
        Ok(())
    });
    let host = Fixture::with(config, &(define("count", COUNT) + &forward("f", "g") + &constant("g", 1)));
    host.word.store(1, SeqCst);
    assert_eq!(host.call("count", 100_000), 100_000);
    until(|| stall.has_visitor.load(SeqCst));
    // The only worker is busy, and has `@g` in its queue as soon as `@f` is called.
    assert_eq!([host.call("f", 0), host.call("count", 100_000)], [1, 100_000]);
    assert_eq!(host.stats().optimizations, 0);
    stall.is_shut.store(false, SeqCst);
}

#[test]
fn a_hot_loop_moves_up_while_it_runs() {
    let host = Fixture::with(Config::new(), &define("count", COUNT));
    thread::scope(|threads| {
        let running = threads.spawn(|| host.call("count", 50_000_000));
        until(|| host.stats().loop_entries == 1);
        host.word.store(1, SeqCst);
        assert!(running.join().unwrap() >= 50_000_000);
    });

    let host = Fixture::with(Config::new().threads(0), &define("count", COUNT));
    host.word.store(1, SeqCst);
    assert_eq!((host.call("count", 1_000_000), host.stats().loop_entries), (1_000_000, 1));
}

#[test]
fn an_indirect_call_may_share_its_block_with_a_poll() {
    let f = define("f", "%callee = load volatile ptr, ptr @target; %y = call i64 %callee(i64 0); ret i64 %y");
    let program = f + &constant("g", 1) + "@target = global ptr @g";
    for sealed in [false, true] {
        let config = Config::new().threads(0).hot_threshold(50).sealed(sealed).interruptible(true);
        let host = Fixture::with(config, &program);
        (0..5000).for_each(|_| assert_eq!(host.call("f", 0), 1));
        assert!(host.stats().optimizations > 0);
    }
}

#[test]
fn an_audio_thread_neither_compiles_nor_allocates() {
    let version = |gain| {
        let helper = constant("helper", gain).replace("define", "define internal");
        define(
            "process",
            "%a = call i64 @filter(i64 0); %b = call i64 @helper(i64 0); %y = mul i64 %a, %b; ret i64 %y",
        ) + &constant("filter", gain)
            + &helper
    };
    // Counters tick and report, to an optimizer that leaves the count of compilations alone.
    let config = Config::new().hot_threshold(10).builtin_optimizer(false).on_hot(|_, _| Ok(()));
    let host = Fixture::with(config, &version(2));
    host.compile_all(Tier::Baseline).unwrap();
    let mut working = host.adopt(host.module(&version(3))).unwrap();
    let group = ["process", "filter"].map(|name| working.find(name).unwrap());
    let louder = working.prepare(jit_host::Change::Redefinition, &group).unwrap();
    let (process, compiled) = (host.handle("process"), host.stats().functions_compiled);
    let play =
        |expected| allocated_by(|| (0..5000).for_each(|_| assert_eq!(call(&process, 0).unwrap(), expected)));

    thread::scope(|threads| {
        let audio = threads.spawn(|| {
            host.attach_thread();
            assert_eq!(play(4), 0);
            louder.commit().unwrap();
            while host.stats().code_bytes_freed == 0 {
                assert_eq!(play(9), 0);
            }
            assert_eq!(play(9), 0);
        });
        until(|| host.freed() > 0 || audio.is_finished());
    });
    assert_eq!(host.stats().functions_compiled, compiled);
}

#[test]
fn a_working_module_costs_the_same_however_big_the_program_is() {
    let cost = |functions| {
        let program: String = (0..functions).map(|number| forward(&format!("f{number}"), "f0")).collect();
        let host = Fixture::new(&program);
        let round = || {
            let mut working = host.working_module();
            let function = working.check_out("f7").unwrap();
            working.publish(&[function]).unwrap();
        };
        round();
        allocated_by(round)
    };
    let (small, large) = (cost(10), cost(5000));
    assert!(large <= small + small / 10, "{small} bytes against {large}");
}
