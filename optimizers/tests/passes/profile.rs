//! What only a runtime can give the optimizer: a profile, and callees that may be redefined.

use jit_host_ir::{Block, Body, Constant, Intrinsic, Module, Op, SymbolId};
use jit_host_optimizers::{Definition, Program, optimize};

use crate::parse;

/// `@caller` reaches `@callee`, which is too large to inline for its size alone, from two blocks.
fn program() -> (Module, SymbolId) {
    let steps: String = (0..20).map(|step| format!("store volatile i32 {step}, ptr %p\n")).collect();
    let module = parse(&format!(
        "define i32 @callee(ptr %p) {{\n{steps} ret i32 7\n}}
        define i32 @caller(i1 %c, ptr %p, ptr %q) {{
          br i1 %c, label %first, label %second
        first:
          %a = call i32 @callee(ptr %p)
          ret i32 %a
        second:
          %b = call i32 @callee(ptr %q)
          ret i32 %b
        }}"
    ));
    let caller = module.find("caller").unwrap();
    (module, caller)
}

fn optimized_with(program: &mut dyn Program, function: SymbolId, frequencies: [f32; 3]) -> Body {
    let mut body = Body::clone(program.module().body(function).unwrap());
    body.blocks().zip(frequencies).for_each(|(block, count)| body.set_frequency(block, Some(count)));
    optimize(program, function, &mut body);
    body
}

/// The frequency of each instruction that passes the test, in ascending order.
fn frequencies_of(body: &Body, test: impl Fn(Op) -> bool) -> Vec<f32> {
    let matching =
        |block: Block| body.insts(block).iter().filter(|&&inst| test(body[inst].op)).map(move |_| block);
    let mut found: Vec<f32> =
        body.blocks().flat_map(matching).map(|block| body.frequency(block).unwrap()).collect();
    found.sort_by(f32::total_cmp);
    found
}

#[test]
fn the_call_that_ran_is_inlined_and_the_other_stays() {
    let (mut module, caller) = program();
    let body = optimized_with(&mut module, caller, [500.0, 500.0, 0.0]);
    assert_eq!(frequencies_of(&body, |op| matches!(op, Op::Call(_))), [0.0]);
    assert_eq!(frequencies_of(&body, |op| matches!(op, Op::Store(_))), [500.0; 20]);
}

#[test]
fn a_call_that_never_ran_is_inlined_if_that_frees_a_busy_local() {
    let steps: String = (0..20).map(|step| format!("store volatile i32 {step}, ptr %out\n")).collect();
    let mut module = parse(&format!(
        "define void @report(ptr %count, ptr %out) {{\n{steps} %n = load i32, ptr %count\n store i32 %n, ptr %out
          ret void
        }}
        define void @caller(i32 %limit, ptr %out) {{
          %count = alloca i32
          store i32 0, ptr %count
          br label %again
        again:
          %old = load i32, ptr %count
          %new = add i32 %old, 1
          store i32 %new, ptr %count
          %is_over = icmp ugt i32 %new, %limit
          br i1 %is_over, label %over, label %again
        over:
          call void @report(ptr %count, ptr %out)
          ret void
        }}"
    ));
    let caller = module.find("caller").unwrap();
    let body = optimized_with(&mut module, caller, [1.0, 5000.0, 0.0]);
    assert_eq!(frequencies_of(&body, |op| matches!(op, Op::Alloca(..) | Op::Call(_))), []);
}

struct Unsealed(Module);

impl Program for Unsealed {
    fn module(&self) -> &Module {
        &self.0
    }

    fn definition(&mut self, function: SymbolId) -> Option<Definition> {
        Some(Definition { guard: Some(42), ..self.0.definition(function)? })
    }

    fn initializer(&mut self, _: SymbolId) -> Option<Constant> {
        None
    }

    fn is_native(&self, _: SymbolId) -> bool {
        false
    }
}

#[test]
fn an_unsealed_callee_is_inlined_once_behind_its_version() {
    let (module, caller) = program();
    let body = optimized_with(&mut Unsealed(module), caller, [500.0, 300.0, 200.0]);
    let is_guard = |op| op == Op::Intrinsic(Intrinsic::IsCurrent);
    assert_eq!(frequencies_of(&body, is_guard), [200.0, 300.0]);
    assert_eq!(frequencies_of(&body, |op| matches!(op, Op::Call(_))), [0.0, 0.0]);
    let mut guards = body.all_insts().filter(|&inst| is_guard(body[inst].op));
    assert!(guards.all(|guard| body.as_u64(body.operands(guard)[1]) == Some(42)));
    // The callee's result is not taken for granted on the other side.
    let mut results = body.all_insts().filter(|&inst| body[inst].op == Op::Ret);
    assert!(results.any(|ret| !body.operands(ret)[0].is_constant()));
}

#[test]
fn a_nested_callee_is_checked_again_only_where_the_world_may_have_changed() {
    let looping =
        "br label %again \n again: %more = load i1, ptr %p \n br i1 %more, label %again, label %on \n on:";
    for (before, checks) in
        [("", 1), ("store i32 0, ptr %p", 1), ("load volatile i32, ptr %p", 2), (looping, 2)]
    {
        let module = parse(&format!(
            "define i32 @inner(ptr %p) {{ %x = load i32, ptr %p \n ret i32 %x }}
            define i32 @outer(ptr %p) {{ {before} \n %x = call i32 @inner(ptr %p) \n ret i32 %x }}
            define i32 @caller(ptr %p) {{ %x = call i32 @outer(ptr %p) \n ret i32 %x }}"
        ));
        let caller = module.find("caller").unwrap();
        let body = optimized_with(&mut Unsealed(module), caller, [1000.0; 3]);
        assert_eq!(
            frequencies_of(&body, |op| op == Op::Intrinsic(Intrinsic::IsCurrent)).len(),
            checks,
            "{before}"
        );
        assert_eq!(frequencies_of(&body, |op| matches!(op, Op::Call(_))).len(), checks, "{before}");
    }
}

#[test]
fn a_rare_side_of_a_branch_is_left_cold() {
    let (mut module, caller) = program();
    for (rarer, is_cold) in [(1.0, true), (100.0, false)] {
        let body = optimized_with(&mut module, caller, [1000.0, 1000.0 - rarer, rarer]);
        assert_eq!(frequencies_of(&body, |op| op == Op::Ret)[0] == 0.0, is_cold);
    }
}
