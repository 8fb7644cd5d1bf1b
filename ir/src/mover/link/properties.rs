//! Merges what modules have besides symbols: their target, assembly, named metadata and module flags.

use indexmap::IndexMap;
use indexmap::map::Entry;
use rustc_hash::FxHashSet;

use crate::metadata::{Node, Operand};
use crate::{Constant, Error, Metadata, Module, Name, Result, Type, Unit};

const FLAGS: &str = "llvm.module.flags";

/// A module without symbols that has the properties of all inputs.
pub(super) fn merged(inputs: &[&Module]) -> Result<Module> {
    let first = inputs.first().ok_or_else(|| Error::Refused("there is no module to link".into()))?;
    if inputs.iter().any(|input| input.types() != first.types()) {
        return Err(Error::ContextMismatch);
    }
    let mut module = Module::new(first.types(), first.name.clone());
    module.set_unit(Unit::derived_from(
        inputs.iter().flat_map(|it| it.unit().0.to_le_bytes()).collect::<Vec<_>>(),
    ));
    module.source_filename = first.source_filename.clone();
    module.lacks_rich_debug_info = inputs.iter().any(|input| input.lacks_rich_debug_info);
    module.assembly = inputs.iter().flat_map(|input| input.assembly.iter().cloned()).collect();
    module.data_layout =
        inputs.iter().find_map(|input| input.data_layout.clone().filter(|it| !it.is_empty()));
    module.triple = inputs.iter().find_map(|input| input.triple.clone().filter(|it| !it.is_empty()));

    let mut named = IndexMap::<Name, Vec<Metadata>>::new();
    for (name, nodes) in inputs.iter().flat_map(|input| &input.named_metadata) {
        named.entry(name.clone()).or_default().extend(nodes.iter().cloned());
    }
    if let Some(flags) = named.get_mut(FLAGS) {
        *flags = merged_flags(inputs)?;
    }
    module.named_metadata = named.into_iter().collect();
    Ok(module)
}

/// Refuses modules that are for different processors, or of which only some lay out memory as this host does.
pub fn check_targets<'a>(inputs: impl IntoIterator<Item = &'a Module>) -> Result<()> {
    let (mut with_triple, mut with_layout) = (None, None);
    for input in inputs {
        // Some front ends say `unknown` for the host.
        let triple = input.triple.as_deref().unwrap_or_default();
        if let Some(processor) = triple.split('-').next().filter(|it| !matches!(*it, "" | "unknown")) {
            let (owner, first, first_processor) = *with_triple.get_or_insert((input, triple, processor));
            if processor != first_processor {
                return Err(conflict(&format!("the processors differ, {first} and {triple}"), owner, input));
            }
        }
        if input.data_layout.as_ref().is_some_and(|layout| !layout.is_empty()) {
            let owner = *with_layout.get_or_insert(input);
            if owner.has_host_layout() != input.has_host_layout() {
                return Err(conflict("the data layouts differ", owner, input));
            }
        }
    }
    Ok(())
}

pub(super) fn conflict(what: &str, first: &Module, second: &Module) -> Error {
    Error::Conflict { what: what.into(), first: first.name.clone(), second: second.name.clone() }
}

/// How two module flags of one key merge, by LLVM's numbers.
mod behavior {
    pub(super) const ERROR: u64 = 1;
    pub(super) const WARNING: u64 = 2;
    pub(super) const REQUIRE: u64 = 3;
    pub(super) const OVERRIDE: u64 = 4;
    pub(super) const APPEND: u64 = 5;
    pub(super) const APPEND_UNIQUE: u64 = 6;
    pub(super) const MAX: u64 = 7;
    pub(super) const MIN: u64 = 8;
}

struct Flag<'a> {
    owner: &'a Module,
    behavior: u64,
    key: Operand,
    value: Operand,
    /// How many inputs have it.
    count: usize,
}

fn merged_flags(inputs: &[&Module]) -> Result<Vec<Metadata>> {
    let (mut flags, mut requirements, mut flagged) =
        (IndexMap::<Operand, Flag>::new(), Vec::<Flag>::new(), 0);
    for &owner in inputs {
        let lists = || owner.named_metadata.iter().filter(|(name, _)| name == FLAGS);
        flagged += usize::from(lists().next().is_some());
        for node in lists().flat_map(|(_, nodes)| nodes) {
            let flag = Flag::of(owner, node).ok_or_else(|| Error::Input {
                file: owner.name.clone(),
                message: "a module flag must be a behavior, a key and a value".into(),
            })?;
            match flags.entry(flag.key.clone()) {
                _ if flag.behavior == behavior::REQUIRE => {
                    if !requirements.iter().any(|known| are_equal(&known.value, &flag.value)) {
                        requirements.push(flag);
                    }
                }
                Entry::Occupied(mut known) => known.get_mut().merge(flag)?,
                Entry::Vacant(place) => _ = place.insert(flag),
            }
        }
    }
    // An input that lacks a `Min` flag has it as zero.
    for flag in flags.values_mut().filter(|flag| flag.behavior == behavior::MIN && flag.count < flagged) {
        if let Operand::Constant(constant) = &mut flag.value {
            *constant = Constant::zero(constant.ty);
        }
    }
    for requirement in &requirements {
        let [key, value] = &members(&requirement.value)[..] else { continue };
        let found = flags.get(key);
        if !found.is_some_and(|flag| are_equal(&flag.value, value)) {
            let what = format!("the module flag {} lacks a value that is required", spell(key));
            return Err(conflict(
                &what,
                requirement.owner,
                found.map_or(requirement.owner, |flag| flag.owner),
            ));
        }
    }
    let node = |Flag { behavior, key, value, .. }| {
        Metadata::new(Node::tuple([Operand::Constant(Constant::bits(Type::I32, behavior)), key, value]))
    };
    Ok(flags.into_values().chain(requirements).map(node).collect())
}

impl<'a> Flag<'a> {
    fn of(owner: &'a Module, node: &Metadata) -> Option<Self> {
        let [behavior, key, value] = members(&Operand::Foreign(node.clone())).try_into().ok()?;
        // LLVM changed how these merge, and reads older modules the new way.
        let behavior = match (key.as_bytes()?, behavior.as_u64()?) {
            (b"PIC Level", behavior::ERROR | behavior::MAX) => behavior::MIN,
            (b"PIE Level", behavior::ERROR) => behavior::MAX,
            (_, behavior) => behavior,
        };
        Some(Self { owner, behavior, key, value, count: 1 })
    }

    fn merge(&mut self, other: Self) -> Result<()> {
        use behavior::*;
        let refuse = |reason| {
            Err(conflict(&format!("the module flag {} {reason}", spell(&other.key)), self.owner, other.owner))
        };
        self.count += 1;
        match (self.behavior, other.behavior) {
            (ERROR, ERROR) | (OVERRIDE, OVERRIDE) if !are_equal(&self.value, &other.value) => {
                return refuse("has two values");
            }
            (ERROR, ERROR) | (WARNING, WARNING) | (OVERRIDE, _) => {}
            (_, OVERRIDE) => *self = other,
            (MAX, MAX | WARNING) | (WARNING, MAX) | (MIN, MIN | WARNING) | (WARNING, MIN) => {
                self.behavior = self.behavior.max(other.behavior);
                if (other.value.as_u64() > self.value.as_u64()) == (self.behavior == MAX) {
                    self.value = other.value;
                }
            }
            (APPEND, APPEND) | (APPEND_UNIQUE, APPEND_UNIQUE) => {
                let mut all = members(&self.value);
                for member in members(&other.value) {
                    if self.behavior == APPEND || !all.iter().any(|known| are_equal(known, &member)) {
                        all.push(member);
                    }
                }
                self.value = Operand::Foreign(Metadata::new(Node::tuple(all)));
            }
            _ => return refuse("merges by different rules"),
        }
        Ok(())
    }
}

fn spell(key: &Operand) -> String {
    format!("{:?}", String::from_utf8_lossy(key.as_bytes().unwrap_or_default()))
}

/// The operands of a node, in a form that means the same in any graph.
fn members(operand: &Operand) -> Vec<Operand> {
    let Operand::Foreign(node) = operand else { return Vec::new() };
    let portable = |member: &Operand| node.follow(member).map_or_else(|| member.clone(), Operand::Foreign);
    node.node().operands.iter().map(portable).collect()
}

/// Compares portable operands by content.
fn are_equal(one: &Operand, other: &Operand) -> bool {
    let (mut pending, mut assumed) = (vec![(one.clone(), other.clone())], FxHashSet::default());
    while let Some((one, other)) = pending.pop() {
        match (&one, &other) {
            (Operand::Foreign(first), Operand::Foreign(second))
                if first.node().kind == second.node().kind =>
            {
                if first.node().operands.len() != second.node().operands.len() {
                    return false;
                }
                if assumed.insert((first.clone(), second.clone())) {
                    pending.extend(members(&one).into_iter().zip(members(&other)));
                }
            }
            _ if one != other => return false,
            _ => {}
        }
    }
    true
}
