//! Renumbers address spaces: a type map, and the two places where a space is spelled outside any type.

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;

use super::{TypeMap, map_types};
use crate::{Error, Module, Name, Op, Result, Symbol, Type, Types, limits};

/// A copy of a module in which each address space `from` has become its `to`.
///
/// The pairs apply once and at the same time, so `[(1, 3), (3, 4)]` does not chain. A cast between spaces
/// that have become one disappears. The stack's address space cannot be mapped.
///
/// ```
/// use jit_host_ir::{Module, Types, mover};
///
/// let module = Module::parse(&Types::new(), "@g = addrspace(1) global ptr addrspace(3) null")?;
/// let renumbered = mover::renumber(&module, &[(1, 3), (3, 4)])?;
/// assert_eq!(renumbered.to_string(), "@g = addrspace(3) global ptr addrspace(4) null\n");
/// # Ok::<(), jit_host_ir::Error>(())
/// ```
pub fn renumber(source: &Module, pairs: &[(u32, u32)]) -> Result<Module> {
    let mut map = BTreeMap::new();
    for &(from, to) in pairs {
        limits::pointer_type(from.max(to).into()).map_err(Error::Refused)?;
        if let Some(other) = map.insert(from, to).filter(|&other| other != to) {
            return Err(Error::Refused(format!("address space {from} is mapped to both {other} and {to}")));
        }
    }
    map.retain(|from, to| from != to);
    let layout = Layout::parse(source.data_layout.as_deref().unwrap_or_default());
    if let Some(stack) = stack_spaces(source, &layout)?.into_iter().find(|space| map.contains_key(space)) {
        return Err(Error::Refused(format!(
            "address space {stack} cannot be mapped: it is the stack's, and the target decides where \
             `alloca` puts its objects"
        )));
    }

    let used = Mutex::new(BTreeSet::new());
    let types = TypeMap::between(source.types(), source.types()).with_rule(|ty| {
        let space = ty.address_space()?;
        used.lock().insert(space);
        map.get(&space).map(|&to| Type::pointer(to))
    });
    let mut renumbered = map_types(source, types)?;
    if source.data_layout.is_some() {
        renumbered.data_layout = Some(layout.renumbered(&map, &used.lock())?.into());
    }
    Ok(renumbered)
}

fn stack_spaces(source: &Module, layout: &Layout) -> Result<BTreeSet<u32>> {
    let mut spaces = BTreeSet::from([layout.default_space('A')]);
    source.load_bodies()?;
    for id in source.defined_functions() {
        let body = source.body(id)?;
        let allocas = body.all_insts().filter(|&inst| matches!(body[inst].op, Op::Alloca(..)));
        spaces.extend(allocas.filter_map(|inst| body[inst].ty.address_space()));
    }
    Ok(spaces)
}

/// A data layout, as far as it speaks of address spaces.
struct Layout<'a> {
    rules: Vec<&'a str>,
    /// The size and alignment of the pointers of each space that has a rule, after the rule's flags.
    pointers: BTreeMap<u32, (&'a str, &'a str)>,
}

impl<'a> Layout<'a> {
    fn parse(text: &'a str) -> Self {
        let rules: Vec<_> = text.split('-').filter(|rule| !rule.is_empty()).collect();
        Self { pointers: rules.iter().filter_map(|rule| pointer_rule(rule)).collect(), rules }
    }

    /// The space that the rule with this letter names: `A` for the stack, `P` for code, `G` for globals.
    fn default_space(&self, letter: char) -> u32 {
        self.rules.iter().find_map(|rule| rule.strip_prefix(letter)?.parse().ok()).unwrap_or(0)
    }

    /// A space without a rule has the pointers of space 0.
    fn pointer(&self, space: u32) -> (&'a str, &'a str) {
        self.pointers.get(&space).or(self.pointers.get(&0)).copied().unwrap_or(("", "64:64"))
    }

    /// Each space takes its rules along to its new number.
    fn renumbered(&self, map: &BTreeMap<u32, u32>, used: &BTreeSet<u32>) -> Result<String> {
        let target = |space: u32| map.get(&space).copied().unwrap_or(space);
        // Of the spaces that end up under one number, one that is in use decides, and else one that moves.
        let mut sources = BTreeMap::new();
        let stays = self.pointers.keys().filter(|&&space| !map.contains_key(&space));
        for &space in used.iter().chain(map.keys()).chain(stays) {
            let first = *sources.entry(target(space)).or_insert(space);
            let size = |space| self.pointer(space).1.split(':').next();
            if used.contains(&space) && size(first) != size(space) {
                return Err(Error::Refused(format!(
                    "address spaces {first} and {space} cannot become one: their pointers differ in size"
                )));
            }
        }
        let default = self.pointer(sources.get(&0).copied().unwrap_or(0));
        let needs_rule = |to: u32, from: u32| {
            let implied = if to == 0 { ("", "64:64") } else { default };
            self.pointers.contains_key(&from) || self.pointer(from) != implied
        };
        sources.entry(0).or_insert(0);
        let pointers = sources.iter().filter(|&(&to, &from)| needs_rule(to, from)).map(|(&to, &from)| {
            let (flags, shape) = self.pointer(from);
            if to == 0 { format!("p{flags}:{shape}") } else { format!("p{flags}{to}:{shape}") }
        });

        let (mut rules, mut pointers) = (Vec::new(), Some(pointers));
        for &rule in &self.rules {
            if pointer_rule(rule).is_some() {
                rules.extend(pointers.take().into_iter().flatten());
            } else if let Some(spaces) = rule.strip_prefix("ni:") {
                let listed: Vec<u32> = spaces.split(':').filter_map(|space| space.parse().ok()).collect();
                let decides = |&&space: &&u32| sources.get(&target(space)).is_none_or(|&from| from == space);
                let moved: BTreeSet<_> = listed.iter().filter(decides).map(|&space| target(space)).collect();
                // Space 0 is always integral.
                let spaces: String = moved.range(1..).map(|space| format!(":{space}")).collect();
                rules.extend((!spaces.is_empty()).then(|| format!("ni{spaces}")));
            } else if !rule.starts_with(['P', 'G']) {
                rules.push(rule.into());
            } else if let Ok(space) = rule[1..].parse() {
                rules.push(format!("{}{}", &rule[..1], target(space)));
            }
        }
        for letter in ['P', 'G'] {
            if target(0) != 0 && !self.rules.iter().any(|rule| rule.starts_with(letter)) {
                rules.push(format!("{letter}{}", target(0)));
            }
        }
        Ok(rules.join("-"))
    }
}

/// The space of a rule such as `p270:32:32`, with its flags and what follows the first colon.
fn pointer_rule(rule: &str) -> Option<(u32, (&str, &str))> {
    let (head, shape) = rule.strip_prefix('p')?.split_once(':')?;
    let (flags, number) =
        head.split_at(head.find(|letter: char| letter.is_ascii_digit()).unwrap_or(head.len()));
    Some((if number.is_empty() { 0 } else { number.parse().ok()? }, (flags, shape)))
}

/// The name of a declared intrinsic once its types are mapped: `llvm.x.p1` may become `llvm.x.p3`.
pub(super) fn intrinsic_name(source: &Types, symbol: &Symbol, types: &mut TypeMap) -> Name {
    let Some(signature) = source.signature(symbol.value_type()) else { return symbol.name.clone() };
    let mut respellings = BTreeMap::new();
    let overloads = [signature.result].into_iter().chain(signature.params.iter().copied());
    for ty in overloads.filter(|&ty| ty.is_scalar() || ty.is_interned()) {
        let mapped = types.map(ty);
        respellings.insert(source.mangled(ty), types.destination().mangled(mapped));
    }
    // Only trailing parts are types: `llvm.amdgcn.interp.p1.f16` keeps its `p1`, having no such pointer.
    let mut parts: Vec<&str> = symbol.name.split('.').collect();
    for part in parts.iter_mut().rev() {
        let Some(respelled) = respellings.get(*part) else { break };
        *part = respelled;
    }
    parts.join(".").into()
}
