//! Each way of moving a generated module preserves its text and what it computes.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use jit_host::Host;
use jit_host::ir::mover::{self, BringAlong, Materializer, Mover, Reach, Reference};
use jit_host::ir::{Error, Module, Types};

use crate::generator;

const SEEDS: u64 = 12;

fn generated(seed: u64) -> Module {
    Module::parse(&Types::new(), &generator::module(seed, 3 + seed as usize % 7)).unwrap()
}

/// What a module computes, over calls that each see the state that those before left.
fn outcome(module: &Module) -> [i64; 4] {
    let host = Host::new().unwrap();
    host.load(mover::clone_into(module, host.types()).unwrap()).unwrap();
    let entry = host.function::<fn(i64) -> i64>("entry").unwrap();
    // SAFETY: Generated code stays within its own variables, and its recursion is bounded.
    [0, 1, 1, -7].map(|input| unsafe { entry.call(input) }.unwrap())
}

/// Checks that `transform` keeps what each module computes, and what `view` sees of it.
fn check<V: PartialEq + std::fmt::Debug>(
    view: impl Fn(&Module) -> V,
    transform: impl Fn(&Module, &mut Rng) -> Module,
) {
    for seed in 0..SEEDS {
        let original = generated(seed);
        let moved = transform(&original, &mut Rng::with_seed(seed));
        assert_eq!(view(&moved), view(&original), "seed {seed}");
        assert_eq!(outcome(&moved), outcome(&original), "seed {seed}");
    }
}

fn packed(module: &Module, types: &Types) -> Module {
    Module::read(types, "packed.jhm", &module.to_bytes().unwrap()).unwrap()
}

/// The code of each function that `entry` reaches, without the first line, which has its linkage.
fn reachable_code(module: &Module) -> BTreeMap<String, String> {
    let reached = mover::extract(module, &[module.find("entry").unwrap()], Reach::Recursive).unwrap();
    let code = |id| reached.display_symbol(id).to_string().lines().skip(1).collect();
    reached.defined_functions().map(|id| (reached[id].name.to_string(), code(id))).collect()
}

#[test]
fn generated_modules_compute_different_things() {
    let results: BTreeSet<_> = (0..SEEDS).flat_map(|seed| outcome(&generated(seed))).collect();
    assert!(results.len() as u64 > 3 * SEEDS, "only {} results differ", results.len());
}

#[test]
fn printing_and_reading() {
    check(Module::to_string, |module, _| Module::parse(&Types::new(), &module.to_string()).unwrap());
}

#[test]
fn packing_and_loading() {
    check(Module::to_string, |module, _| packed(module, &Types::new()));
}

#[test]
fn cloning_and_cloning_back() {
    check(Module::to_string, |module, _| {
        let before = module.types().count();
        let back =
            mover::clone_into(&mover::clone_into(module, &Types::new()).unwrap(), module.types()).unwrap();
        assert_eq!(module.types().count(), before, "the types that come back are the ones that left");
        back
    });
}

#[test]
fn renumbering_there_and_back() {
    check(Module::to_string, |module, _| {
        mover::renumber(&mover::renumber(module, &[(1, 9)]).unwrap(), &[(9, 1)]).unwrap()
    });
    check(|_| (), |module, _| mover::renumber(module, &[(1, 0)]).unwrap());
}

#[test]
fn extracting_all_that_is_reached() {
    check(reachable_code, |module, _| {
        mover::extract(module, &[module.find("entry").unwrap()], Reach::Recursive).unwrap()
    });
}

#[test]
fn extracting_and_relinking_in_any_order() {
    check(reachable_code, |module, random| {
        let (mut rest, mut parts) = (module.clone(), Vec::new());
        for function in module.defined_functions().filter(|_| random.bool()) {
            parts.push(mover::extract(module, &[function], Reach::Declare).unwrap());
            rest.take_body(function);
        }
        parts.push(rest);
        random.shuffle(&mut parts);
        let types = Types::new();
        mover::link(&parts.iter().map(|part| packed(part, &types)).collect::<Vec<_>>()).unwrap()
    });
}

#[test]
fn copying_functions_one_by_one_from_a_lazy_module() {
    check(reachable_code, |module, random| {
        let source = packed(module, &Types::new());
        let (mut functions, mut copy) =
            (source.defined_functions().collect::<Vec<_>>(), Module::new(source.types(), "copy"));
        random.shuffle(&mut functions);
        functions
            .into_iter()
            .for_each(|function| _ = mover::copy_function(&source, function, &mut copy).unwrap());
        copy
    });
}

#[test]
fn a_move_that_fails_at_any_point_leaves_the_destination_unchanged() {
    for seed in 0..SEEDS {
        let source = generated(seed);
        let mut destination = Module::new(source.types(), "destination");
        mover::copy_function(&source, source.find("take").unwrap(), &mut destination).unwrap();
        let (before, entry) = (destination.to_bytes().unwrap(), source.find("entry").unwrap());
        for patience in 0.. {
            let mut asked = 0..;
            let tiring = |reference: &Reference| match asked.next() == Some(patience) {
                true => Err(Error::BadMapping("the materializer gives up")),
                false => BringAlong.materialize(reference),
            };
            if let Ok(plan) = Mover::new(&source).materializer(tiring).plan(&destination, &[entry]) {
                assert!(patience > 1, "seed {seed}");
                plan.commit(&mut destination);
                break;
            }
            assert_eq!(destination.to_bytes().unwrap(), before, "seed {seed}");
        }
        assert_eq!(outcome(&destination), outcome(&source), "seed {seed}");
    }
}
