//! The policy of a link: which comdat of each name is kept, and which symbol stands for each name.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::metadata::Operand;
use crate::{
    ComdatKind, Constant, ConstantKind, Error, Linkage, Module, Name, Result, Symbol, SymbolId, SymbolKind,
    Unit, UnnamedAddress,
};

/// A symbol of one input, by the input's position.
pub(super) type Origin = (usize, SymbolId);

pub(super) struct Choices<'a> {
    pub(super) inputs: &'a [&'a Module],
    /// The input whose comdat of each name is kept.
    comdats: FxHashMap<&'a Name, (usize, ComdatKind)>,
    comdat_members: FxHashMap<(usize, &'a Name), Vec<SymbolId>>,
    /// The symbols of each identity, with the one that stands for them first.
    namesakes: FxHashMap<(Option<Unit>, &'a Name), SmallVec<[Origin; 2]>>,
    appending: Vec<Origin>,
}

/// How strong a symbol's claim to its name is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    WeakReference,
    Reference,
    AvailableExternally,
    LinkOnce,
    Weak,
    /// With its size.
    Common(u64),
    Strong,
}

impl<'a> Choices<'a> {
    pub(super) fn new(inputs: &'a [&'a Module]) -> Result<Self> {
        let mut choices = Self {
            inputs,
            comdats: FxHashMap::default(),
            comdat_members: FxHashMap::default(),
            namesakes: FxHashMap::default(),
            appending: Vec::new(),
        };
        choices.origins().try_for_each(|origin| choices.enter_comdat(origin))?;
        choices.origins().try_for_each(|origin| choices.enter_name(origin))?;
        Ok(choices)
    }

    fn origins(&self) -> impl Iterator<Item = Origin> + use<'a> {
        self.inputs
            .iter()
            .enumerate()
            .flat_map(|(input, module)| module.symbols().map(move |(id, _)| (input, id)))
    }

    pub(super) fn symbol(&self, (input, id): Origin) -> &'a Symbol {
        &self.inputs[input][id]
    }

    /// The symbol that a reference to this one means.
    ///
    /// A local declaration, which an extracted module has, means a definition of its own unit, and failing that
    /// the external symbol that it would be if the module had been saved as text.
    pub(super) fn chosen(&self, origin: Origin) -> Origin {
        let symbol = self.symbol(origin);
        if symbol.linkage.is_local() && symbol.is_defined() {
            return origin;
        }
        let first = self.namesakes[&(symbol.scope(), &symbol.name)][0];
        if self.defines(first) {
            return first;
        }
        self.namesakes.get(&(None, &symbol.name)).map_or(first, |external| external[0])
    }

    /// Is it a definition, and not one that goes with a discarded comdat?
    pub(super) fn defines(&self, origin: Origin) -> bool {
        let symbol = self.symbol(origin);
        symbol.is_defined() && (symbol.linkage.is_local() || !self.is_discarded(origin))
    }

    /// The definitions that come whether or not anything refers to them.
    pub(super) fn roots(&self) -> impl Iterator<Item = Origin> {
        self.origins().filter(|&origin| {
            !self.symbol(origin).linkage.is_discardable()
                && self.defines(origin)
                && self.chosen(origin) == origin
        })
    }

    /// The other members of a comdat come with its first, which in turn comes with any of them.
    pub(super) fn companions(&self, origin: Origin) -> impl Iterator<Item = Origin> {
        let comdat = self.symbol(origin).comdat.as_ref().filter(|_| !self.is_discarded(origin));
        let members = comdat.and_then(|comdat| self.comdat_members.get(&(origin.0, &comdat.name)));
        let members = members.map_or(&[][..], |all| if all[0] == origin.1 { all } else { &all[..1] });
        members.iter().map(move |&id| self.chosen((origin.0, id)))
    }

    /// The symbols that a definition's own metadata names, such as the one that it is `!associated` with.
    pub(super) fn associates(&self, origin: Origin) -> Vec<Origin> {
        let (symbol, mut found) = (self.symbol(origin), Vec::new());
        let body = symbol.as_function().and_then(|function| function.body.as_ref()?.loaded());
        for (_, node) in
            symbol.attachments.iter().chain(body.into_iter().flat_map(|body| body.attachments().iter()))
        {
            for operand in &node.node().operands {
                let Operand::Constant(constant) = operand else { continue };
                constant.for_each_symbol(&mut |named| {
                    let id = node.symbol_name(named).and_then(|name| self.inputs[origin.0].find(name).ok());
                    found.extend(id.map(|id| self.chosen((origin.0, id))));
                });
            }
        }
        found
    }

    /// Every `appending` array that is defined.
    pub(super) fn appending(&self) -> impl Iterator<Item = Origin> {
        self.appending.iter().copied()
    }

    /// The elements of an `appending` array, by index, but for constructors of data that another input supplies.
    pub(super) fn kept_elements(&self, array: Origin) -> impl Iterator<Item = (u64, Constant)> {
        let (symbol, types) = (self.symbol(array), self.inputs[array.0].types());
        let has_keys = matches!(&*symbol.name, "llvm.global_ctors" | "llvm.global_dtors");
        let initializer = symbol.as_global().and_then(|global| global.initializer.as_ref());
        let elements = (0..).map_while(move |index| Some((index, initializer?.member(types, index)?)));
        elements.filter(move |(_, element)| {
            let key = element.member(types, 2).and_then(|key| key.as_symbol()).filter(|_| has_keys);
            key.is_none_or(|key| {
                self.chosen((array.0, key)) == (array.0, key) && !self.is_discarded((array.0, key))
            })
        })
    }

    /// Gives a symbol of the result the properties that it takes from the others of its name.
    pub(super) fn settle(&self, origin: Origin, symbol: &mut Symbol) {
        if self.is_discarded(origin) || self.chosen(origin) != origin {
            symbol.comdat = None;
        }
        if symbol.linkage.is_local() {
            return;
        }
        let is_defined = symbol.is_defined();
        for other in
            self.namesakes[&(None, &self.symbol(origin).name)].iter().map(|&other| self.symbol(other))
        {
            symbol.visibility = symbol.visibility.max(other.visibility);
            symbol.unnamed_address = symbol.unnamed_address.min(other.unnamed_address);
            if symbol.linkage == Linkage::Common && other.linkage == Linkage::Common {
                symbol.align = symbol.align.max(other.align);
            }
            if let (SymbolKind::Global(global), Some(other)) = (&mut symbol.kind, other.as_global()) {
                global.constant &= is_defined || other.constant;
            }
        }
    }

    /// A label means nothing in a body from another unit, so such a body must not displace one whose blocks are named.
    pub(super) fn check_block_addresses(&self, user: Origin, constant: &Constant) -> Result<()> {
        let ConstantKind::BlockAddress(id, _) = constant.kind else {
            return constant.parts().iter().try_for_each(|part| self.check_block_addresses(user, part));
        };
        let (own, chosen) = (self.symbol((user.0, id)), self.chosen((user.0, id)));
        if own.is_defined() && own.unit != self.symbol(chosen).unit {
            let subject = format!("@{}, whose blocks @{} names,", own.name, self.symbol(user).name);
            return Err(self.conflict(&subject, "has two bodies", user.0, chosen.0));
        }
        Ok(())
    }

    fn is_discarded(&self, (input, id): Origin) -> bool {
        let comdat = object_behind(self.inputs[input], id).comdat.as_ref();
        let kept = comdat.and_then(|comdat| self.comdats.get(&comdat.name));
        kept.is_some_and(|&(keeper, kind)| keeper != input && kind != ComdatKind::NoDeduplicate)
    }

    fn enter_comdat(&mut self, (input, id): Origin) -> Result<()> {
        use ComdatKind::*;
        let symbol = self.symbol((input, id));
        let Some(comdat) = symbol.comdat.as_ref().filter(|_| symbol.is_defined()) else { return Ok(()) };
        let members = self.comdat_members.entry((input, &comdat.name)).or_default();
        members.push(id);
        if members.len() > 1 {
            return Ok(());
        }
        let (keeper, kind) = *self.comdats.entry(&comdat.name).or_insert((input, comdat.kind));
        if keeper == input {
            return Ok(());
        }
        let refuse =
            |reason| Err(self.conflict(&format!("the comdat ${}", comdat.name), reason, keeper, input));
        let leader = |input: usize| {
            let module = self.inputs[input];
            let global = object_behind(module, module.find(&comdat.name).ok()?).as_global()?;
            Some((module.types().layout(global.ty)?.size, global.initializer.as_ref()))
        };
        let kind = match (kind, comdat.kind) {
            (Any, Any) | (NoDeduplicate, NoDeduplicate) => return Ok(()),
            (Any | Largest, Any | Largest) => Largest,
            (old, new) if old == new => new,
            _ => return refuse("is chosen by different rules"),
        };
        let (Some((old_size, old)), Some((new_size, new))) = (leader(keeper), leader(input)) else {
            return refuse("needs a variable of its name to be chosen by, which it lacks in one or both");
        };
        match kind {
            SameSize if old_size != new_size => return refuse("must have one size, but differs"),
            ExactMatch
                if !old.zip(new).is_some_and(|(old, new)| self.are_equal((keeper, old), (input, new))) =>
            {
                return refuse("must have one content, but differs");
            }
            _ => {}
        }
        self.comdats.insert(&comdat.name, (if new_size > old_size { input } else { keeper }, kind));
        Ok(())
    }

    /// Compares constants of two inputs, in which symbols are equal by name.
    fn are_equal(&self, (first, one): (usize, &Constant), (second, other): (usize, &Constant)) -> bool {
        match (&one.kind, &other.kind) {
            (&ConstantKind::Symbol(one), &ConstantKind::Symbol(other)) => {
                self.symbol((first, one)).name == self.symbol((second, other)).name
            }
            (ConstantKind::Expression(one), ConstantKind::Expression(other)) if one.op != other.op => false,
            _ if one.parts().is_empty() => one == other,
            _ => {
                let mut pairs = one.parts().iter().zip(other.parts());
                (one.ty, one.parts().len()) == (other.ty, other.parts().len())
                    && pairs.all(|(one, other)| self.are_equal((first, one), (second, other)))
            }
        }
    }

    fn enter_name(&mut self, origin: Origin) -> Result<()> {
        let symbol = self.symbol(origin);
        if symbol.linkage == Linkage::Appending && symbol.is_defined() {
            self.appending.push(origin);
        }
        let holder = match self.namesakes.entry((symbol.scope(), &symbol.name)) {
            Entry::Occupied(entry) => entry.get()[0],
            Entry::Vacant(entry) => {
                entry.insert([origin].into_iter().collect());
                return Ok(());
            }
        };
        let (rival, claims) = (self.symbol(holder), [holder, origin].map(|origin| self.claim(origin)));
        let refuse = |reason| Err(self.conflict(&format!("@{}", symbol.name), reason, holder.0, origin.0));
        let element = |symbol: &Symbol| self.inputs[0].types().member(symbol.value_type(), 0);
        let properties = |symbol: &'a Symbol| {
            let Symbol { align, visibility, unnamed_address, section, address_space, .. } = symbol;
            let is_constant = symbol.as_global().map(|global| global.constant);
            (
                is_constant,
                align,
                visibility,
                *unnamed_address == Some(UnnamedAddress::Global),
                section,
                address_space,
            )
        };
        match [rival, symbol].map(|symbol| symbol.linkage == Linkage::Appending) {
            _ if symbol.linkage.is_local() => {}
            [true, true] if element(rival) != element(symbol) => {
                return refuse("has different element types");
            }
            [true, true] if properties(rival) != properties(symbol) => {
                return refuse(
                    "differs in constness, alignment, visibility, `unnamed_addr`, section or address space",
                );
            }
            [true, true] => {}
            [true, false] | [false, true] if rival.is_defined() && symbol.is_defined() => {
                return refuse("is `appending` in only one of its definitions");
            }
            _ if claims == [Claim::Strong; 2] => return refuse("is defined twice"),
            _ if rival.thread_local.is_some() != symbol.thread_local.is_some() => {
                return refuse("is thread-local in only one of its declarations");
            }
            _ => {}
        }
        let namesakes = self.namesakes.entry((symbol.scope(), &symbol.name)).or_default();
        namesakes.push(origin);
        if claims[1] > claims[0] {
            let last = namesakes.len() - 1;
            namesakes.swap(0, last);
        }
        Ok(())
    }

    fn claim(&self, origin: Origin) -> Claim {
        let symbol = self.symbol(origin);
        match symbol.linkage {
            Linkage::ExternWeak => Claim::WeakReference,
            _ if !self.defines(origin) => Claim::Reference,
            Linkage::AvailableExternally => Claim::AvailableExternally,
            Linkage::LinkOnce | Linkage::LinkOnceOdr => Claim::LinkOnce,
            Linkage::Weak | Linkage::WeakOdr => Claim::Weak,
            Linkage::Common => Claim::Common(
                self.inputs[origin.0].types().layout(symbol.value_type()).map_or(0, |it| it.size),
            ),
            Linkage::External | Linkage::Appending | Linkage::Private | Linkage::Internal => Claim::Strong,
        }
    }

    fn conflict(&self, subject: &str, reason: &str, first: usize, second: usize) -> Error {
        super::properties::conflict(&format!("{subject} {reason}"), self.inputs[first], self.inputs[second])
    }
}

/// The function or variable that a symbol is, or that an alias leads to.
fn object_behind(module: &Module, id: SymbolId) -> &Symbol {
    let step = |symbol: &&Symbol| {
        let SymbolKind::Alias(alias) = &symbol.kind else { return None };
        let base = std::iter::successors(Some(&alias.target), |constant| constant.parts().first()).last();
        module.get(base?.as_symbol()?)
    };
    // The bound ends a cycle, in a module that has not been verified.
    std::iter::successors(Some(&module[id]), step).take(module.len()).last().unwrap_or(&module[id])
}
