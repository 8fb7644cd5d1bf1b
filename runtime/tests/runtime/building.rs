//! What the builder makes, run in each tier.

use std::sync::atomic::Ordering::SeqCst;

use jit_host::ir::{Builder, Constant, Flags, IntPredicate, Module, Ordering, RmwOp, Type, Value};
use jit_host::{Config, Scalar, Tier, WorkingModule};

use crate::fixture::*;

/// Publishes `@f`, and calls `check` in each tier.
fn in_each_tier(host: &Fixture, build: impl FnOnce(&mut Builder<'_>, &mut WorkingModule), check: impl Fn()) {
    let mut working = host.working_module();
    let function = working.define("f", Type::I64, &[Type::I64], build).unwrap();
    working.publish(&[function]).unwrap();
    Module::parse(host.types(), &working.to_string()).unwrap();
    for tier in [Tier::Baseline, Tier::Optimized] {
        host.compile("f", tier).unwrap();
        check();
    }
}

fn ints<const N: usize>(build: &mut Builder<'_>, values: [i64; N]) -> [Value; N] {
    values.map(|value| build.int(Type::I64, value))
}

#[test]
fn tail_calls_take_no_stack() {
    let host = Fixture::new("");
    let build = |build: &mut Builder<'_>, working: &mut WorkingModule| {
        let (this, x, [zero, one, seven]) =
            (working.find("f").unwrap(), build.param(0), ints(build, [0, 1, 7]));
        let (is_last, less, odd) =
            (build.icmp(IntPredicate::Eq, x, zero), build.sub(x, one), build.and(x, one));
        build.if_then(is_last, |build| build.ret(seven));
        let is_even = build.icmp(IntPredicate::Eq, odd, zero);
        build.if_then(is_even, |build| build.tail_call(working, this, &[less]));
        let address = build.symbol(this);
        build.tail_call_address(working[this].value_type(), Default::default(), address, &[less]);
    };
    in_each_tier(&host, build, || assert_eq!(host.call("f", 3_000_000), 7));
}

#[test]
fn atomics_lose_no_update() {
    let host = Fixture::new("");
    let build = |build: &mut Builder<'_>, working: &mut WorkingModule| {
        let (word, [zero, one]) = (build.symbol(working.import("word").unwrap()), ints(build, [0, 1]));
        build.for_range(zero, build.param(0), |build, _| {
            build.atomic_rmw(RmwOp::Add, word, one, Ordering::Monotonic);
            let (again, done) = (build.add_block(), build.add_block());
            build.fall_into(again);
            let old = build.atomic_load(Type::I64, word, Ordering::Acquire);
            let new = build.add(old, one);
            let outcome = build.cmpxchg(word, old, new, Ordering::AcqRel, Ordering::Acquire);
            let has_stored = build.extract_value(outcome, 1);
            build.branch(has_stored, done, again);
            build.switch_to(done);
        });
        let cell = build.alloca(Type::I64);
        build.atomic_store(one, cell, Ordering::Release);
        build.fence(Ordering::SeqCst);
        let stored = build.load(Type::I64, cell);
        build.ret(stored);
    };
    in_each_tier(&host, build, || {
        std::thread::scope(|threads| {
            _ = [(); 2].map(|()| threads.spawn(|| assert_eq!(host.call("f", 50_000), 1)))
        });
        assert_eq!(host.word.swap(0, SeqCst), 200_000);
    });
}

#[test]
fn a_landing_pad_cleans_up_and_resumes() {
    extern "C-unwind" fn positive(x: i64) -> i64 {
        if x < 0 { std::panic::resume_unwind(Box::new(())) } else { x }
    }
    let host = Fixture::new("");
    host.define_function("positive", positive as extern "C-unwind" fn(i64) -> i64);
    let build = |build: &mut Builder<'_>, working: &mut WorkingModule| {
        let callee =
            working.declare_function("positive", build.types.function(Type::I64, [Type::I64])).unwrap();
        let personality =
            working.declare_function("__gcc_personality_v0", build.types.variadic_function(Type::I32, []));
        let (normal, unwind, x) = (build.add_block(), build.add_block(), build.param(0));
        let result = build.invoke(working, callee, &[x], normal, unwind);
        build.switch_to(normal);
        build.ret(result);
        build.switch_to(unwind);
        let exception = build.landing_pad(personality.unwrap(), &[]);
        let word = build.symbol(working.import("word").unwrap());
        build.store(x, word);
        build.resume(exception);
    };
    in_each_tier(&host, build, || {
        assert_eq!((host.call("f", 4), host.word.load(SeqCst)), (4, 0));
        assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| host.call("f", -3))).is_err());
        assert_eq!(host.word.swap(0, SeqCst), -3);
    });
}

#[test]
fn a_guard_hands_over_its_bundle() {
    let host = Fixture::with(Config::new().on_deoptimize(|failed| Ok(Some::<Scalar>(failed.state[0]))), "");
    let build = |build: &mut Builder<'_>, working: &mut WorkingModule| {
        let ty = build.types.variadic_function(Type::VOID, [Type::I1]);
        let (guard, [zero, state]) =
            (working.declare_function("llvm.experimental.guard", ty), ints(build, [0, 9]));
        let holds = build.icmp(IntPredicate::Eq, build.param(0), zero);
        let call = build.call(working, guard.unwrap(), &[holds]);
        build.add_bundle(call, "deopt", &[state]);
        build.ret(zero);
    };
    in_each_tier(&host, build, || assert_eq!([0, 1].map(|x| host.call("f", x)), [0, 9]));
}

#[test]
fn strings_lanes_fields_and_computed_jumps() {
    let host = Fixture::new("");
    let build = |build: &mut Builder<'_>, working: &mut WorkingModule| {
        let [text, same] =
            [(); 2].map(|()| working.add_constant(Constant::bytes(build.types, b"\x01\0\0\0\0\0\0\0")));
        assert_eq!(text, same);
        let (pair, [zero, one, eight]) = (build.types.structure([Type::I64; 2]), ints(build, [0, 1, 8]));
        let (cells, text, byte) = (build.alloca_array(pair, one), build.symbol(text), build.int(Type::I8, 0));
        let second = build.field(pair, cells, 1);
        build.memset(cells, byte, eight);
        build.memcpy(second, text, eight);
        build.memmove(cells, second, eight);
        let (lanes, first) = (build.types.vector(Type::I64, 2), build.load(Type::I64, cells));
        let (tens, mask) = (build.int(lanes, 10), build.int(build.types.vector(Type::I32, 4), 1));
        let vector = build.insert_element(tens, first, one);
        let spread = build.shuffle(vector, tens, mask);
        let lane = build.extract_element(spread, zero);
        let sum = build.add(lane, build.param(0));
        let (sum, target) = (build.with_flags(sum, Flags::NSW), build.add_block());
        let address = build.block_address(working.find("f").unwrap(), target);
        let address = build.constant(address);
        build.indirect_branch(address, &[target]);
        build.switch_to(target);
        build.ret(sum);
    };
    in_each_tier(&host, build, || assert_eq!(host.call("f", 41), 42));
}

#[test]
fn a_switch_and_a_phi_that_grow_in_turns_take_linear_room() {
    const CASES: i64 = 2000;
    let host = Fixture::new("");
    let build = |build: &mut Builder<'_>, _: &mut WorkingModule| {
        let (entry, end, x) = (build.block, build.add_block(), build.param(0));
        build.switch(x, end, &[]);
        build.switch_to(end);
        let (switch, phi) = (build.body.terminator(entry).unwrap(), build.phi(Type::I64, &[(x, entry)]));
        build.ret(Value::from(phi));
        for case in 0..CASES {
            let (block, [number, square]) = (build.add_block(), ints(build, [case, case * case]));
            build.body.extend_operands(switch, &[number, block.into()]);
            build.switch_to(block);
            build.jump(end);
            build.body.extend_operands(phi, &[square, block.into()]);
        }
        assert!(build.body.operand_bound() < 20 * CASES as usize);
    };
    let check = || (0..=CASES).for_each(|x| assert_eq!(host.call("f", x), if x < CASES { x * x } else { x }));
    in_each_tier(&host, build, check);
}
