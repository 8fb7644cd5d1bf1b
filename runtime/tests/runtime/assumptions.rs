//! What an embedder lets code take for granted.

use std::thread;

use jit_host::ir::Type;
use jit_host::{Assumption, Config, Error, Host, Result, Tier, WorkingModule};

use crate::exits::{WARM, adaptive, assert_lives_through, call_with_hook, rounds_of, with_hook};
use crate::fixture::{Fixture, constant, define, isolated, until};
use crate::leaks::assert_flat;

/// A working module with a `@step` that gives `usual` while the assumption holds, and then -1.
fn step(host: &Host, assumption: &Assumption, usual: i64) -> Result<WorkingModule> {
    let mut working = host.working_module();
    working.try_define("step", Type::I64, &[Type::I64], |build, working| {
        let (holds, blocks) = (working.holds(build, assumption)?, [(); 2].map(|()| build.add_block()));
        build.branch(holds, blocks[0], blocks[1]);
        for (block, result) in blocks.into_iter().zip([usual, -1]) {
            build.switch_to(block);
            let result = build.int(Type::I64, result);
            build.ret(result);
        }
        Ok::<_, Error>(())
    })?;
    Ok(working)
}

fn publish(mut working: WorkingModule) {
    let function = working.find("step").unwrap();
    working.publish(&[function]).unwrap();
}

/// Publishes a [`step`] with a new assumption.
fn assume(host: &Host, usual: i64) -> Assumption {
    let assumption = host.assumption().unwrap();
    publish(step(host, &assumption, usual).unwrap());
    assumption
}

/// `@test` turns until `@step` is negative, and neither calls anything else nor synchronizes.
fn spinning() -> Fixture {
    let body = "br label %loop
        loop: %y = call i64 @step(i64 %x); %ends = icmp slt i64 %y, 0; br i1 %ends, label %done, label %loop
        done: ret i64 %y";
    Fixture::with(adaptive(), &(define("test", body) + &constant("step", 0)))
}

#[test]
fn a_loop_that_spins_on_one_sees_another_thread_invalidate_it() {
    let host = spinning();
    for _ in 0..10 {
        let (assumption, entries) = (assume(&host, 1), host.stats().loop_entries);
        thread::scope(|threads| {
            let spinner = threads.spawn(|| host.call("test", 0));
            until(|| host.stats().loop_entries > entries);
            assumption.invalidate().unwrap();
            assert_eq!(spinner.join().unwrap(), -1);
        });
    }
}

#[test]
fn a_host_function_invalidates_one_for_the_very_next_test() {
    for takes_exits in [false, true] {
        let host = with_hook(adaptive().take_exits(takes_exits), &rounds_of(WARM));
        let (assumption, mut rounds) = (assume(&host, 7), 0);
        let sum = call_with_hook(&host, "test", || {
            rounds += 1;
            if rounds == 5 {
                assumption.invalidate().unwrap();
            }
            i64::from(rounds < 8)
        });
        assert_eq!(sum, WARM * (5 * 7 - 3));
        assert!(host.stats().exits_taken > 0);
    }
}

#[test]
fn invalidating_again_changes_nothing() {
    let host = spinning();
    for _ in 0..20 {
        let (assumption, before) = (assume(&host, 1), host.stats().redefinitions);
        assert!(assumption.holds());
        thread::scope(|threads| {
            for _ in 0..3 {
                threads.spawn(|| {
                    assumption.clone().invalidate().unwrap();
                    assert!(!assumption.holds());
                    assert_eq!(host.call("step", 0), -1);
                });
            }
        });
        let after = host.stats().redefinitions;
        assumption.invalidate().unwrap();
        assert!(after > before && host.stats().redefinitions == after);
    }
}

#[test]
fn one_that_is_dropped_keeps_its_answer() {
    for expected in [4, -1] {
        for is_published_first in [true, false] {
            let host = spinning();
            let assumption = host.assumption().unwrap();
            let mut working = Some(step(&host, &assumption, 4).unwrap());
            if let Some(working) = working.take_if(|_| is_published_first) {
                publish(working);
            }
            if expected < 0 {
                assumption.invalidate().unwrap();
            }
            drop(assumption);
            if let Some(working) = working {
                publish(working);
            }
            host.reclaim();
            (0..WARM).for_each(|_| assert_eq!(host.call("step", 0), expected));
            assert!(host.stats().optimizations > 0);
        }
    }
}

#[test]
fn a_sealed_host_has_none_and_no_host_takes_anothers() {
    let refusal = Config::new().sealed(true).build().unwrap().assumption().unwrap_err();
    assert!(matches!(refusal, Error::Refused { .. }) && refusal.to_string().contains("sealed"), "{refusal}");

    let (host, other) = (spinning(), spinning());
    let (_own, foreign) = (host.assumption().unwrap(), other.assumption().unwrap());
    let refusal = step(&host, &foreign, 1).err().unwrap();
    assert!(refusal.to_string().contains("another host"), "{refusal}");
}

#[test]
fn an_optimized_loop_keeps_only_the_check_of_its_validity() {
    let body = "br label %loop
        loop:
          %i = phi i64 [0, %0], [%next, %loop]; %sum = phi i64 [1, %0], [%more, %loop]
          %a = call i64 @step(i64 %i); %b = call i64 @step(i64 %a)
          %scaled = mul i64 %sum, %a; %more = add i64 %scaled, %b
          %next = add i64 %i, 1; %again = icmp ult i64 %next, 40; br i1 %again, label %loop, label %done
        done: ret i64 %more";
    let host = Fixture::with(adaptive(), &(define("test", body) + &constant("step", 0)));
    let _assumption = assume(&host, 12345);
    (0..WARM).for_each(|_| _ = host.call("test", 0));
    let ir = host.listing("test", Tier::Optimized).unwrap().ir;
    let is_call = |line: &&str| line.contains("call ") && !line.contains("@llvm.trap");
    let calls: Vec<_> = ir.lines().filter(is_call).collect();
    assert!(matches!(calls[..], [check] if check.contains("is_current")), "{ir}");
    assert!(ir.contains("12345") && !ir.contains("select") && !ir.contains("load"), "{ir}");
}

#[test]
fn one_call_lives_through_many_invalidations() {
    isolated(|| {
        let mut current = None::<Assumption>;
        assert_lives_through(|host, round| {
            current.take().inspect(|old| old.invalidate().unwrap());
            current = Some(assume(host, round));
        });
    });
}

#[test]
fn memory_stays_flat_while_they_come_and_go() {
    isolated(|| {
        let host = spinning();
        let round = |number| {
            let assumption = assume(&host, number);
            if number % 16 == 0 {
                host.compile("step", Tier::Optimized).unwrap();
            }
            assert_eq!(host.call("step", 0), number);
            if number % 3 == 0 {
                assumption.invalidate().unwrap();
            }
        };
        assert_flat(round, || host.reclaim());
    });
}
