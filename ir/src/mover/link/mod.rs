//! Links modules by LLVM's rules.
//!
//! All inputs are weighed at once, so the result does not depend on which of them refers to a `linkonce`
//! body first. [`choice`] decides which symbol stands for each name, this module finds those that are needed,
//! and the mover then brings each input's share across.

mod choice;
mod opaque;
mod properties;

use std::collections::BTreeMap;

use choice::{Choices, Origin};
pub use properties::check_targets;

use super::{Mover, Reference, Resolution, ValueMap};
use crate::{
    CastOp, Constant, Error, Flags, Linkage, Module, Op, Result, Symbol, SymbolId, SymbolKind, Type, Unit,
    Visibility,
};

/// One module with the definitions of all `inputs`, which must share a type context.
///
/// A `linkonce`, `available_externally` or local definition comes only if something refers to it. Each input's
/// local definitions stay its own, even if it is given twice. Inputs for [different targets](check_targets) are refused.
///
/// ```
/// use jit_host_ir::{Module, Types, mover};
///
/// let types = Types::new();
/// let weak = Module::parse(&types, "@limit = weak global i32 10")?;
/// let strong = Module::parse(&types, "@limit = global i32 99")?;
/// assert_eq!(mover::link([&weak, &strong])?.to_string(), "@limit = global i32 99\n");
/// # Ok::<(), jit_host_ir::Error>(())
/// ```
pub fn link<'a>(inputs: impl IntoIterator<Item = &'a Module>) -> Result<Module> {
    let inputs: Vec<_> = inputs.into_iter().collect();
    check_targets(inputs.iter().copied())?;
    link_across_targets(inputs)
}

/// Like [`link`], but as LLVM does, it takes inputs for different targets. The result claims the first target, so it
/// is not safe to run.
pub fn link_across_targets<'a>(inputs: impl IntoIterator<Item = &'a Module>) -> Result<Module> {
    let inputs: &[&Module] = &inputs.into_iter().collect::<Vec<_>>();
    let mut linked = properties::merged(inputs)?;
    inputs.iter().try_for_each(|input| input.load_bodies())?;
    let choices = Choices::new(inputs)?;
    let mut linker = Linker { choices: &choices, needed: BTreeMap::new(), appended: BTreeMap::new() };
    linker.find_needed()?;
    linker.declare(&mut linked)?;
    for input in 0..inputs.len() {
        linker.bring(input, &mut linked)?;
    }
    linker.settle(&mut linked)?;
    opaque::complete(&mut linked)?;
    Ok(linked)
}

struct Linker<'a> {
    choices: &'a Choices<'a>,
    /// Each symbol that comes across, with its handle in the result once it has one. A definition that is not
    /// [chosen](Choices::chosen) for its name is here only if an alias keeps it as a private copy.
    needed: BTreeMap<Origin, Option<SymbolId>>,
    /// The elements of each `appending` array so far.
    appended: BTreeMap<SymbolId, Vec<Constant>>,
}

impl Linker<'_> {
    fn find_needed(&mut self) -> Result<()> {
        let choices = self.choices;
        let mut pending: Vec<Origin> = choices.roots().collect();
        for array in choices.appending() {
            pending.push(choices.chosen(array));
            for (_, element) in choices.kept_elements(array) {
                element.for_each_symbol(&mut |id| pending.push(choices.chosen((array.0, id))));
            }
        }
        while let Some(origin) = pending.pop() {
            let symbol = choices.symbol(origin);
            if self.needed.insert(origin, None).is_some() || symbol.linkage == Linkage::Appending {
                continue;
            }
            if choices.chosen(origin) == origin && !choices.defines(origin) {
                continue;
            }
            pending.extend(choices.companions(origin));
            pending.extend(choices.associates(origin));
            for constant in symbol.constants()? {
                choices.check_block_addresses(origin, constant)?;
                constant.for_each_symbol(&mut |id| pending.push(self.referent(origin, id)));
            }
        }
        Ok(())
    }

    /// What a definition means by a symbol of its input. An alias names its own input's object, as it does in
    /// an object file, even where another definition takes that object's name.
    fn referent(&self, user: Origin, id: SymbolId) -> Origin {
        let is_alias = matches!(self.choices.symbol(user).kind, SymbolKind::Alias(_));
        if is_alias { (user.0, id) } else { self.choices.chosen((user.0, id)) }
    }

    /// Gives each needed symbol its handle and its identity.
    fn declare(&mut self, linked: &mut Module) -> Result<()> {
        linked.reserve(self.needed.len());
        for (&origin, handle) in &mut self.needed {
            let original = self.choices.symbol(origin);
            let mut symbol = if original.is_defined() { original.declaration() } else { original.clone() };
            if self.choices.chosen(origin) != origin {
                (symbol.linkage, symbol.visibility) = (Linkage::Private, Visibility::Default);
            }
            while symbol.scope().is_some() && linked.lookup(symbol.scope(), &symbol.name).is_some() {
                symbol.unit =
                    Unit::derived_from([symbol.unit.0, origin.0 as u64].map(u64::to_le_bytes).as_flattened());
            }
            *handle = Some(linked.add(symbol)?);
        }
        Ok(())
    }

    fn handle(&self, origin: Origin) -> Option<SymbolId> {
        *self.needed.get(&origin)?
    }

    /// Moves one input's definitions into their places.
    fn bring(&mut self, input: usize, linked: &mut Module) -> Result<()> {
        let choices = self.choices;
        let share = self.needed.range((input, SymbolId::from_u32(0))..(input + 1, SymbolId::from_u32(0)));
        let (mut ordinary, mut aliased) = (Vec::new(), Vec::new());
        for (&origin, &handle) in share {
            let (symbol, is_displaced) = (choices.symbol(origin), choices.chosen(origin) != origin);
            if is_displaced || choices.defines(origin) && matches!(symbol.kind, SymbolKind::Alias(_)) {
                aliased.extend(handle.map(|handle| (origin.1, handle)));
            } else if choices.defines(origin) && symbol.linkage != Linkage::Appending {
                ordinary.extend(handle.map(|handle| (origin.1, handle)));
            }
        }
        let arrays: Vec<_> = choices.appending().filter(|array| array.0 == input).collect();
        ordinary
            .extend(arrays.iter().filter_map(|&array| Some((array.1, self.handle(choices.chosen(array))?))));
        // Only aliases see a displaced definition, so they move by themselves.
        self.move_into_places(input, &ordinary, linked)?;
        self.move_into_places(input, &aliased, linked)?;

        for array in arrays {
            let Some(handle) = self.handle(choices.chosen(array)) else { continue };
            let moved = linked[handle].constants()?.first();
            let elements =
                choices.kept_elements(array).filter_map(|(index, _)| moved?.member(linked.types(), index));
            self.appended.entry(handle).or_default().extend(elements);
        }
        Ok(())
    }

    fn move_into_places(
        &self,
        input: usize,
        places: &[(SymbolId, SymbolId)],
        linked: &mut Module,
    ) -> Result<()> {
        let mut values = ValueMap::default();
        places.iter().for_each(|&(id, handle)| values.insert(id, linked.address_of(handle)));
        let use_chosen = |reference: &Reference| {
            let ty = Type::pointer(reference.symbol.address_space);
            // Only an element that is about to be dropped from its array names a symbol that is not needed.
            let Some(handle) = self.handle(self.choices.chosen((input, reference.id))) else {
                return Ok(Resolution::Use(Constant::poison(ty)));
            };
            Ok(Resolution::Use(match reference.destination.address_of(handle) {
                address if address.ty == ty => address,
                address => {
                    Constant::expression(ty, Op::Cast(CastOp::AddrSpaceCast), Flags::empty(), [address])
                }
            }))
        };
        let roots: Vec<_> = places.iter().map(|&(id, _)| id).collect();
        let mover = Mover::new(self.choices.inputs[input]).values(values).materializer(use_chosen);
        mover.plan(linked, &roots)?.commit(linked);
        Ok(())
    }

    /// Gives each symbol what it takes from its namesakes, and each `appending` array all its elements.
    fn settle(mut self, linked: &mut Module) -> Result<()> {
        let types = linked.types().clone();
        for (origin, handle) in self.needed {
            let handle = handle.ok_or(Error::BadMapping("a needed symbol has no place"))?;
            linked.edit(handle, |symbol: &mut Symbol| {
                self.choices.settle(origin, symbol);
                if let (Some(elements), SymbolKind::Global(global)) =
                    (self.appended.remove(&handle), &mut symbol.kind)
                {
                    global.ty =
                        types.array(types.member(global.ty, 0).unwrap_or(Type::I8), elements.len() as u64);
                    global.initializer = Some(Constant::aggregate(&types, global.ty, elements));
                }
            })?;
        }
        Ok(())
    }
}
