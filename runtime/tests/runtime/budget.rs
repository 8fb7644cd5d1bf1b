//! Functions that would cost too much to compile well still run right, and nobody waits for them.

use std::sync::mpsc;

use jit_host::optimizers::Program;
use jit_host::{Config, Stats, Tier, Version};

use crate::support::{call, eager, every_mode, start};

fn repeated(count: usize, each: impl Fn(usize, usize) -> String) -> String {
    (0..count).map(|n| each(n, n + 1) + "\n").collect()
}

/// Returns the sum of `%v0` and those after it.
fn sum(count: usize, ty: &str) -> String {
    let steps = repeated(count, |n, next| format!("%sum{next} = add {ty} %sum{n}, %v{n}"));
    format!(
        "%sum0 = add {ty} 0, 0\n{steps} %wide = zext {ty} %sum{count} to i256
         %result = trunc i256 %wide to i64\n ret i64 %result"
    )
}

/// Each of its values is its argument, and is live across as many blocks as there are values.
fn long_lives(count: usize, ty: &str) -> String {
    let loads = repeated(count, |n, _| format!("%v{n} = load volatile {ty}, ptr @cell"));
    let blocks = repeated(count, |n, next| {
        format!("b{n}: %c{n} = load volatile i1, ptr @flag\n br i1 %c{n}, label %away, label %b{next}")
    });
    format!(
        "@cell = global i128 0\n @flag = global i1 false
         define i64 @test(i64 %x) {{
           store i64 %x, ptr @cell\n {loads} br label %b0
         {blocks} away: ret i64 -1
         b{count}: {}
         }}",
        sum(count, ty)
    )
}

/// Sets one local after another to 1 until as many are set as its argument says, and adds them up. As SSA values,
/// they would need a phi each, with an edge for each.
fn many_exits(count: usize) -> String {
    let slots = repeated(count, |n, _| format!("%a{n} = alloca i64\n store i64 0, ptr %a{n}"));
    let blocks = repeated(count, |n, next| {
        format!(
            "b{n}: store i64 1, ptr %a{n}\n %c{n} = icmp eq i64 %x, {next}
             br i1 %c{n}, label %b{count}, label %b{next}"
        )
    });
    let loads = repeated(count, |n, _| format!("%v{n} = load i64, ptr %a{n}"));
    format!(
        "define i64 @test(i64 %x) {{ {slots} br label %b0\n {blocks} b{count}: {loads} {} }}",
        sum(count, "i64")
    )
}

fn stats_when_optimized(source: &str, argument: i64, expected: i64) -> Stats {
    let host = start(Config::new().threads(0), source);
    host.compile("test", Tier::Optimized).unwrap();
    assert_eq!(call(&host, "test", argument).unwrap(), expected);
    host.stats()
}

#[test]
fn only_a_function_past_the_budget_gets_cheaper_code() {
    // The emitter does not take the wider type.
    for ty in ["i64", "i128"] {
        for (count, over_budget) in [(200, 0), (2500, 1)] {
            let stats = stats_when_optimized(&long_lives(count, ty), 3, 3 * count as i64);
            assert_eq!((stats.over_budget, stats.optimizer_failures), (over_budget, 0), "{count} of {ty}");
        }
    }
}

#[test]
fn locals_stay_in_the_frame_where_their_phis_would_be_too_many() {
    let host = start(Config::new().threads(0), &many_exits(2000));
    let mut working = host.working_module();
    let function = working.check_out_version("test", Version::Profiled).unwrap();
    let body = working.body(function).unwrap();
    let operands: usize = body.all_insts().map(|inst| body.operands(inst).len()).sum();
    assert!(operands < 1_000_000, "{operands} operands");

    for (mode, config) in every_mode().step_by(2) {
        let host = start(config, &many_exits(600));
        [1, 300, 599]
            .into_iter()
            .for_each(|set| assert_eq!(call(&host, "test", set).unwrap(), set, "{mode}"));
    }
}

#[test]
fn a_long_struct_is_built_field_by_field_and_keeps_its_earlier_forms() {
    let ty = format!("{{ {} }}", vec!["i64, [2 x i8]"; 50].join(", "));
    let steps = repeated(50, |n, next| format!("%w{next} = insertvalue {ty} %w{n}, i64 %x, {}", 2 * n));
    let fields = repeated(100, |n, _| {
        format!("%v{n} = extractvalue {ty} %w{}, {}", if n < 50 { 50 } else { 30 }, 2 * (n % 50))
    });
    let source = format!(
        "@zeroes = global {ty} zeroinitializer
         define i64 @test(i64 %x) {{ %w0 = load {ty}, ptr @zeroes\n {steps} {fields} {} }}",
        sum(100, "i64")
    );
    for (mode, config) in every_mode() {
        assert_eq!(call(&start(config, &source), "test", 2).unwrap(), 2 * (50 + 30), "{mode}");
    }
}

#[test]
fn dropping_a_host_cancels_the_passes_and_their_publication() {
    let ((begin, has_begun), (end, outcome)) = (mpsc::channel(), mpsc::channel());
    let config = eager().threads(1).on_hot(move |working, hot| {
        let function = working.check_out_hot(hot)?;
        let size = working.body(function)?.size();
        begin.send(()).unwrap();
        while !working.is_cancelled() {
            std::thread::yield_now();
        }
        working.optimize(function)?;
        let is_untouched = working.body(function)?.size() == size;
        end.send((is_untouched, working.publish_optimized(&[function]).is_err())).unwrap();
        Ok(())
    });
    let source = "define i64 @test(i64 %x) {
        %square = mul i64 %x, %x  %same = mul i64 %x, %x  %sum = add i64 %square, %same  ret i64 %sum }";
    let host = start(config, source);
    (0..100).for_each(|_| assert_eq!(call(&host, "test", 3).unwrap(), 18));
    has_begun.recv().unwrap();
    drop(host);
    assert_eq!(outcome.recv().unwrap(), (true, true));
}
