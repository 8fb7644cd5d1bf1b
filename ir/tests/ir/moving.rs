//! Copying, cloning, extracting and renumbering.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use jit_host_ir::mover::{self, Mover, Reach, Reference, Resolution, TypeMap, ValueMap};
use jit_host_ir::{Constant, Error, Module, Result, Type, Types};

use crate::samples::{EVERYTHING, assert_has, assert_is, packed, parse, text_of};

const COUNTER: &str = "
    @count = internal global i64 0
    @limit = global i64 10
    define i64 @step(i64 %by, ptr noundef %log) {
      %old = load i64, ptr @count
      %new = add i64 %old, %by
      %checked = call i64 @clamp(i64 %new)
      store i64 %checked, ptr %log
      ret i64 %checked
    }
    define internal i64 @clamp(i64 %x) {
      %limit = load i64, ptr @limit
      %again = call i64 @step(i64 %x, ptr null)
      ret i64 %limit
    }";

fn copy(source: &Module, name: &str, values: ValueMap, destination: &mut Module) -> Result<ValueMap> {
    Ok(Mover::new(source).values(values).plan(destination, &[source.find(name)?])?.commit(destination))
}

fn extract(source: &Module, names: &[&str], reach: Reach) -> Module {
    mover::extract(source, &names.iter().map(|name| source.find(name).unwrap()).collect::<Vec<_>>(), reach)
        .unwrap()
}

#[test]
fn referenced_globals_are_matched_or_brought_along() {
    let source = parse(&Types::new(), COUNTER);
    let mut destination = parse(source.types(), "@limit = global i64 99");
    let values = copy(&source, "step", ValueMap::default(), &mut destination).unwrap();
    assert_eq!(values.symbols().count(), 4);
    assert_has(text_of(&destination), "@limit = global i64 99\n@count = internal global i64 0\n");
    copy(&source, "step", ValueMap::default(), &mut destination).unwrap();
    assert_eq!(destination.len(), 4, "the counter is not split in two");
}

#[test]
fn a_filled_map_redirects_globals_and_fixes_arguments() {
    let source = parse(&Types::new(), COUNTER);
    let mut destination = parse(source.types(), "@total = global i64 0");
    let mut values = ValueMap::default();
    values.insert(source.find("count").unwrap(), Constant::symbol(destination.find("total").unwrap()));
    values.insert_argument(source.find("step").unwrap(), 0, Constant::int(Type::I64, 5));
    copy(&source, "step", values, &mut destination).unwrap();
    let text = text_of(&destination);
    assert_has(
        &text,
        "@step.specialized(ptr noundef %log) {\n  %old = load i64, ptr @total, align 8\n  %new = add i64 %old, 5",
    );
    assert_has(&text, "%again = call i64 @step(i64 %x, ptr null)");
    assert_has(&text, "define i64 @step(i64 %by, ptr noundef %log)");
}

#[test]
fn a_materializer_supplies_what_is_missing() {
    let source = parse(&Types::new(), COUNTER);
    let (mut destination, mut asked) = (Module::new(source.types(), ""), Vec::new());
    let supply = |reference: &Reference| {
        asked.push(reference.symbol.name.clone());
        Ok(if reference.symbol.name == "count" {
            Resolution::Use(Constant::bits(Type::PTR, 4096))
        } else {
            Resolution::Declare
        })
    };
    let plan = Mover::new(&source).materializer(supply).plan(&destination, &[source.find("step").unwrap()]);
    plan.unwrap().commit(&mut destination);
    assert_eq!(asked, ["count", "clamp"]);
    assert_has(&destination, "load i64, ptr inttoptr (i64 4096 to ptr)");
    assert_has(&destination, "declare i64 @clamp(i64)");
}

#[test]
fn maps_invert_and_compose() {
    let first = parse(&Types::new(), COUNTER);
    let types = first.types();
    let [mut second, mut third] =
        ["@a = global i8 0", "@b = global i8 0\n@c = global i8 0"].map(|it| parse(types, it));
    let there = copy(&first, "step", ValueMap::default(), &mut second).unwrap();
    let onward = copy(&second, "step", ValueMap::default(), &mut third).unwrap();
    let whole = there.then(&onward, TypeMap::between(types, types));
    let back = whole.inverted(&first).unwrap();
    for (id, symbol) in first.symbols() {
        assert_eq!(third[whole.symbol(id).unwrap()].name, symbol.name);
        assert_eq!(back.symbol(whole.symbol(id).unwrap()), Some(id));
    }
    let mut joined = there.clone();
    joined.insert(first.find("count").unwrap(), there.get(first.find("limit").unwrap()).unwrap().clone());
    assert_has(joined.inverted(&first).unwrap_err(), "cannot be inverted");
}

#[test]
fn a_body_can_be_cloned_into_another_function_which_keeps_its_users() {
    let functions = "define i8 @one() { ret i8 1 }\n@user = global ptr @two\ndefine i8 @two() { ret i8";
    let mut module = parse(&Types::new(), &format!("{functions} 2 }}"));
    let [one, two] = ["one", "two"].map(|name| module.find(name).unwrap());
    assert!(module.take_body(two).is_some());
    let mut values = ValueMap::default();
    values.insert(one, module.address_of(two));
    let plan = Mover::new(&module).values(values).plan(&module, &[one]).unwrap();
    plan.commit(&mut module);
    assert_is(&module, &format!("{functions} 1 }}"));
}

#[test]
fn an_impossible_move_is_an_error_that_changes_nothing() {
    let source = parse(&Types::new(), COUNTER);
    let with_argument = |position, constant| {
        let mut values = ValueMap::default();
        values.insert_argument(source.find("step").unwrap(), position, constant);
        values
    };
    for (before, values, message) in [
        ("@limit = global i8 0", ValueMap::default(), "its size was 1 bytes and is now 8"),
        ("declare void @limit()", ValueMap::default(), "it was a function"),
        ("", with_argument(0, Constant::bool(true)), "parameter 0 is i64, and the constant is i1"),
        ("", with_argument(2, Constant::bool(true)), "it has no parameter 2"),
    ] {
        let mut destination = parse(source.types(), before);
        assert_has(copy(&source, "step", values, &mut destination).unwrap_err(), message);
        assert_is(&destination, before);
    }
    let foreign = copy(&source, "step", ValueMap::default(), &mut Module::new(&Types::new(), ""));
    assert!(matches!(foreign, Err(Error::ContextMismatch)));
}

/// Distinct names survive a move.
#[test]
fn structs_of_one_shape_keep_their_names() {
    let source = parse(&Types::new(), "%kuid = type { i32 }\ndefine %kuid @f() { ret %kuid undef }");
    let mut destination = parse(source.types(), "%atomic = type { i32 }\n@g = global %atomic undef");
    let linked = mover::link([&destination, &source]).unwrap();
    copy(&source, "f", ValueMap::default(), &mut destination).unwrap();
    for module in [linked, destination] {
        assert_has(&module, "%atomic = type { i32 }\n%kuid = type { i32 }");
    }
}

/// The source is borrowed, and the copy outlives it.
#[test]
fn a_clone_has_everything_and_outlives_its_source() {
    let (source, other) = (parse(&Types::new(), EVERYTHING), Types::new());
    // With the handles of the two contexts out of step, one that is not mapped shows.
    (0..100).for_each(|length| _ = other.array(Type::I1, length));
    let clone = mover::clone_into(&source, &other).unwrap();
    assert_is(&source, EVERYTHING);
    drop(source);
    assert_eq!(clone.types(), &other);
    assert_is(&clone, EVERYTHING);
}

const LABELS: &str = "
    @table = internal constant [2 x ptr] [ptr blockaddress(@x, %second), ptr blockaddress(@p, %inside)]
    define i32 @x(ptr %to) {
      indirectbr ptr %to, [label %first, label %second]
    first: ret i32 1
    second: ret i32 2
    }
    define linkonce ptr @y() { ret ptr blockaddress(@x, %first) }
    define ptr @z() {
      %address = call ptr @y()
      ret ptr %address
    }
    define ptr @p() {
      br label %inside
    inside: ret ptr blockaddress(@q, %inside)
    }
    define ptr @q() {
      br label %inside
    inside: store ptr blockaddress(@p, %inside), ptr null
      ret ptr @table
    }";

/// Each symbol's text, by name, since a module lists its symbols in the order of their arrival.
fn contents(module: &Module) -> Vec<String> {
    let mut all: Vec<_> = module.symbols().map(|(id, _)| module.display_symbol(id).to_string()).collect();
    all.sort();
    all
}

/// No reference to the source survives, and every order of loading and moving gives one module.
#[test]
fn block_addresses_arrive_in_every_order() {
    let original = parse(&Types::new(), LABELS);
    let orders = (0..4 * 4 * 4 * 4)
        .map(|digits: usize| [0, 2, 4, 6].map(|shift| ["x", "z", "p", "q"][digits >> shift & 3]));
    let orders: Vec<_> = orders.filter(|order| (1..4).all(|at| !order[..at].contains(&order[at]))).collect();
    assert_eq!(orders.len(), 24);
    for (loading, moving) in
        orders.iter().flat_map(|loading| orders.iter().map(move |moving| (loading, moving)))
    {
        let source = packed(&original, original.types());
        loading[..2].iter().for_each(|name| _ = source.body(source.find(name).unwrap()).unwrap());
        // Its first symbol puts every handle out of step with the source's.
        let mut destination = parse(original.types(), "@first = global i8 0");
        for name in moving {
            mover::copy_function(&source, source.find(name).unwrap(), &mut destination).unwrap();
        }
        drop(source);
        destination.remove(destination.find("first").unwrap());
        assert_eq!(contents(&destination), contents(&original), "{loading:?} {moving:?}");
    }
    assert_has(&original, "ret ptr blockaddress(@x, %first)");
}

#[test]
fn extraction_declares_or_brings_what_is_reached() {
    let source = parse(&Types::new(), &format!("{COUNTER}\n@unrelated = global i8 0"));
    assert_is(&extract(&source, &["step"], Reach::Recursive), COUNTER);
    let alone = text_of(&extract(&source, &["clamp"], Reach::Declare));
    assert_has(&alone, "@limit = external global i64\n\ndefine hidden i64 @clamp");
    assert_has(&alone, "declare i64 @step(i64, ptr noundef)");
    assert!(!alone.contains("@count"));
    let limit = source.find("limit").unwrap();
    assert!(matches!(mover::extract(&source, &[limit], Reach::Declare), Err(Error::NoBody(_))));
}

#[test]
fn extraction_keeps_block_addresses_meaningful() {
    let source = parse(&Types::new(), LABELS);
    let text = text_of(&extract(&source, &["y"], Reach::Declare));
    assert_has(&text, "define weak ptr @y() {\n  ret ptr blockaddress(@x, %first)");
    assert_has(
        text_of(&extract(&source, &["q"], Reach::Declare)),
        "[ptr blockaddress(@x, %second), ptr blockaddress(@p, %inside)]",
    );
}

/// A module that has the four address spaces in each place where one can stand.
fn in_spaces(layout: &str, [a, b, c, d]: [u32; 4]) -> String {
    format!(
        r#"target datalayout = "{layout}"
        %cell = type {{ ptr addrspace({a}), <2 x ptr addrspace({b})> }}
        @g = addrspace({a}) global ptr addrspace({b}) addrspacecast (ptr addrspace({c}) @h to ptr addrspace({b}))
        @h = addrspace({c}) global %cell zeroinitializer
        @alias = alias i8, ptr addrspace({a}) @g
        declare void @llvm.experimental.thing.p{a}.v2p{b}(ptr addrspace({a}), <2 x ptr addrspace({b})>)
        declare void @llvm.experimental.thing.p{b}.v2p{b}(ptr addrspace({b}), <2 x ptr addrspace({b})>)
        declare void @llvm.memcpy.p{a}.p{d}.i64(ptr addrspace({a}), ptr addrspace({d}), i64, i1)
        define ptr addrspace({d}) @f(ptr byval(%cell) %cell, ptr addrspace({d}) %p) {{
          call void @llvm.memcpy.p{a}.p{d}.i64(ptr addrspace({a}) @g, ptr addrspace({d}) %p, i64 8, i1 false)
          %q = call ptr addrspace({d}) @f(ptr byval(%cell) %cell, ptr addrspace({d}) null), !note !0
          ret ptr addrspace({d}) %q
        }}
        !notes = !{{!0}}
        !0 = distinct !{{!0, ptr addrspace({a}) @g, ptr addrspace({c}) null}}"#
    )
}

/// Type maps reach attributes, constants and signatures.
#[test]
fn renumbering_reaches_everything_and_does_not_chain() {
    let source = parse(&Types::new(), &in_spaces("e-p1:32:32-p4:16:16-i64:64-G1-ni:3", [1, 3, 4, 2]));
    let renumbered = mover::renumber(&source, &[(1, 3), (3, 4), (4, 999), (2, 2)]).unwrap();
    assert_is(&renumbered, &in_spaces("e-p3:32:32-p999:16:16-i64:64-G3-ni:4", [3, 4, 999, 2]));
    assert_is(&mover::renumber(&renumbered, &[(3, 1), (4, 3), (999, 4)]).unwrap(), &source.to_string());
}

#[test]
fn spaces_that_become_one_lose_their_casts_and_share_their_intrinsics() {
    let source = "@g = addrspace(1) global ptr addrspacecast (ptr addrspace(1) @g to ptr)
        declare void @llvm.experimental.thing.p0(ptr)
        declare void @llvm.experimental.thing.p1(ptr addrspace(1))
        define ptr @f(ptr addrspace(1) %p) {
          call void @llvm.experimental.thing.p1(ptr addrspace(1) %p)
          %q = addrspacecast ptr addrspace(1) %p to ptr
          ret ptr %q
        }";
    let expected = "@g = global ptr @g
        declare void @llvm.experimental.thing.p0(ptr)
        define ptr @f(ptr %p) {
          call void @llvm.experimental.thing.p0(ptr %p)
          ret ptr %p
        }";
    assert_is(&mover::renumber(&parse(&Types::new(), source), &[(1, 0)]).unwrap(), expected);
}

#[test]
fn a_renumbering_that_cannot_be_is_refused_with_its_reason() {
    let module = |layout| parse(&Types::new(), &in_spaces(layout, [1, 3, 4, 2]));
    for (layout, pairs, reason) in [
        ("e", &[(0, 1)][..], "address space 0 cannot be mapped: it is the stack's"),
        ("e-A5", &[(5, 1)], "address space 5 cannot be mapped: it is the stack's"),
        ("e", &[(1, 2), (1, 3)], "mapped to both 2 and 3"),
        ("e", &[(1, 1 << 24)], "the highest address space is 16777215"),
        ("e-p1:32:32", &[(1, 2)], "their pointers differ in size"),
    ] {
        assert_has(mover::renumber(&module(layout), pairs).unwrap_err(), reason);
    }
    let flat = mover::renumber(&module("e-p:32:32-A5"), &[(0, 7)]).unwrap();
    assert_eq!(flat.data_layout.as_deref(), Some("e-p:32:32-p7:32:32-A5-P7-G7"));
}

#[test]
fn a_type_map_replaces_a_struct_everywhere_or_is_refused() {
    let text = |ty| {
        format!(
            "%{ty} = type {{ i32 }}\n@g = global [1 x %{ty}] [%{ty} {{ i32 1 }}]\ndeclare void @f(ptr sret(%{ty}))"
        )
    };
    let types = Types::new();
    let (source, old) = (parse(&types, &text("old")), types.named_struct("old", [Type::I32]));
    let replace = |new| {
        mover::map_types(
            &source,
            TypeMap::between(&types, &types).with_rule(move |ty| (ty == old).then_some(new)),
        )
    };
    assert_is(&replace(types.named_struct("new", [Type::I32])).unwrap(), &text("new"));
    assert_has(replace(types.structure([Type::F32])).unwrap_err(), "a member's type is i32, not float");
}

/// Counts the bytes that each thread holds, so that tests on other threads do not disturb the count.
struct Counting;

thread_local! {
    static HELD: Cell<isize> = const { Cell::new(0) };
    static REQUESTED: Cell<usize> = const { Cell::new(0) };
}

// SAFETY: Every request goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        REQUESTED.set(REQUESTED.get() + layout.size());
        HELD.set(HELD.get() + layout.size() as isize);
        // SAFETY: The caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        HELD.set(HELD.get() - layout.size() as isize);
        // SAFETY: The caller's promises are passed on.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Import or clone, then drop, 10,000 times: no new types, and flat memory.
#[test]
fn importing_and_cloning_leave_nothing_behind() {
    let (source, other) = (parse(&Types::new(), &in_spaces("e", [1, 3, 4, 2])), Types::new());
    let (mut keeper, function) = (Module::new(source.types(), "keeper"), source.find("f").unwrap());
    let mut after = |rounds| {
        for _ in 0..rounds {
            mover::copy_function(&source, function, &mut keeper).unwrap();
            mover::clone_into(&source, &other).unwrap();
        }
        (source.types().count(), other.count(), HELD.get())
    };
    assert_eq!(after(10), after(10_000));
}

/// The `ops` benchmark has the times. What a move allocates shows the same without a clock.
#[test]
fn moving_one_function_allocates_the_same_however_large_the_modules_are() {
    let cost = |others| {
        let others: String =
            (0..others).map(|index| format!("define void @f{index}() {{ ret void }}\n")).collect();
        let source = parse(&Types::new(), &(others + COUNTER));
        let (mut destination, before) = (source.clone(), REQUESTED.get());
        mover::copy_function(&source, source.find("step").unwrap(), &mut destination).unwrap();
        REQUESTED.get() - before
    };
    assert_eq!(cost(100), cost(10_000));
}
