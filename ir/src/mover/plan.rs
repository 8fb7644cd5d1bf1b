//! Plans a move and commits it.
//!
//! A symbol gets its handle in the destination when it is first met, and its definition later, from a
//! worklist. So cycles need no recursion, and the order in which things are met does not matter.

use std::collections::hash_map::Entry;

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;
use smol_str::format_smolstr;

use super::mapper::Mapper;
use super::{Materializer, Mover, Reference, Resolution, TypeMap, ValueMap, arguments};
use crate::{
    Constant, ConstantKind, Error, Module, Name, Result, Symbol, SymbolId, SymbolKind, Type, Types, Unit,
};

/// Tables of tables are matched by content to this depth, and copied beyond it.
const MAX_MERGE_DEPTH: usize = 16;

type Symbols = Vec<(SymbolId, Symbol)>;

/// A move that has been worked out in full and can no longer fail.
#[derive(Debug)]
pub struct Plan {
    roots: Vec<SymbolId>,
    added: Vec<(SymbolId, Symbol)>,
    replaced: Vec<(SymbolId, Symbol)>,
    values: ValueMap,
    source_types: Types,
}

impl Plan {
    /// The destination's handle for each root, in order.
    pub fn roots(&self) -> &[SymbolId] {
        &self.roots
    }

    /// The symbols that the destination gains, with the handles that they will have.
    pub fn added(&self) -> &[(SymbolId, Symbol)] {
        &self.added
    }

    /// The symbols of the destination that get a new definition.
    pub fn replaced(&self) -> &[(SymbolId, Symbol)] {
        &self.replaced
    }

    /// What stands for each symbol that the move met.
    pub fn values(&self) -> &ValueMap {
        &self.values
    }

    /// The added symbols, the replaced ones and the value map, for a destination that takes them in by
    /// its own rules.
    pub fn into_parts(self) -> (Symbols, Symbols, ValueMap) {
        (self.added, self.replaced, self.values)
    }

    /// Makes the move, and returns the filled value map.
    ///
    /// # Panics
    ///
    /// If symbols were added to the destination, or removed from it, since the plan was made.
    pub fn commit(self, destination: &mut Module) -> ValueMap {
        const OUTDATED: &str = "the destination changed since the plan was made";
        destination.types().keep(&self.source_types);
        destination.reserve(self.added.len());
        for (id, symbol) in self.added {
            assert_eq!(destination.add(symbol).ok(), Some(id), "{OUTDATED}");
        }
        for (id, symbol) in self.replaced {
            destination.edit(id, |old| *old = symbol).expect(OUTDATED);
        }
        self.values
    }
}

/// Plans a move. `extra` may map more with the same mapper, such as metadata that no symbol refers to.
pub(super) fn make<T>(
    mover: Mover<'_>,
    destination: &Module,
    roots: &[SymbolId],
    extra: impl FnOnce(&mut Mapper) -> T,
) -> Result<(Plan, T)> {
    let Mover { source, stand_in, values, types, materializer, handles } = mover;
    let types = types.unwrap_or_else(|| TypeMap::between(source.types(), source.types()));
    if !types.connects(source.types(), destination.types()) {
        return Err(Error::ContextMismatch);
    }
    let mut planner = Planner {
        source,
        stand_in: stand_in.as_ref(),
        destination,
        mapper: Mapper::new(values, types),
        materializer,
        handles: handles.unwrap_or_else(|| Box::new(destination.upcoming_ids())),
        taken: FxHashMap::with_capacity_and_hasher(roots.len(), FxBuildHasher),
        merging: Vec::new(),
        merged: FxHashMap::default(),
        tasks: Vec::with_capacity(roots.len()),
    };
    planner.mapper.values.reserve(roots.len());
    let mut entered = FxHashMap::with_capacity_and_hasher(roots.len(), FxBuildHasher);
    let mut copies = Vec::with_capacity(roots.len());
    for &root in roots {
        copies.push(match entered.entry(root) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(place) => *place.insert(planner.enter_root(root)?),
        });
    }
    planner.discover()?;
    let extra = extra(&mut planner.mapper);
    Ok((planner.finish(copies)?, extra))
}

struct Planner<'a> {
    source: &'a Module,
    stand_in: Option<&'a (SymbolId, Symbol)>,
    destination: &'a Module,
    mapper: Mapper<'a>,
    materializer: Box<dyn Materializer + 'a>,
    handles: Box<dyn Iterator<Item = SymbolId> + 'a>,
    /// The identities of the symbols to be added, each with its task.
    taken: FxHashMap<(Option<Unit>, Name), usize>,
    /// The constants whose content is being worked out, outermost first.
    merging: Vec<SymbolId>,
    /// The new copies of mergeable constants, by content.
    merged: FxHashMap<Constant, SymbolId>,
    tasks: Vec<Task>,
}

/// One symbol of the destination to be filled in from one of the source.
struct Task {
    from: SymbolId,
    to: SymbolId,
    /// The name of a new symbol, or `None` for one that the destination has.
    new_name: Option<Name>,
    form: Form,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Declaration,
    Definition,
    /// A definition with constants for some of its parameters.
    Specialization,
}

impl<'a> Planner<'a> {
    fn symbol(&self, id: SymbolId) -> Result<&'a Symbol> {
        let stand_in = self.stand_in.filter(|(other, _)| *other == id).map(|(_, symbol)| symbol);
        stand_in.or(self.source.get(id)).ok_or(Error::BadMapping("a handle names no symbol of the source"))
    }

    /// The name that a symbol goes by in the destination.
    fn name(&self, id: SymbolId) -> &Name {
        self.mapper.values.name(id).unwrap_or(&self.source[id].name)
    }

    fn counterpart(&self, id: SymbolId) -> Option<SymbolId> {
        self.destination.lookup(self.source[id].scope(), self.name(id))
    }

    /// Returns the root's handle in the destination.
    fn enter_root(&mut self, root: SymbolId) -> Result<SymbolId> {
        let symbol = self.symbol(root)?;
        if self.mapper.values.arguments(root).next().is_none() {
            let target = self.mapper.values.symbol(root).or_else(|| self.counterpart(root));
            let to = self.schedule(root, target, Form::Definition, self.name(root).clone())?;
            self.bind(root, to);
            return Ok(to);
        }
        // The entries for the function say where its specialization goes, and not what references to it mean.
        let target = self.mapper.values.remove(root).and_then(|target| target.as_symbol());
        let name = self.mapper.values.take_name(root);
        let target = target.or_else(|| self.destination.lookup(symbol.scope(), name.as_ref()?));
        let name = name.unwrap_or_else(|| format_smolstr!("{}.specialized", symbol.name));
        self.schedule(root, target, Form::Specialization, name)
    }

    /// Resolves everything that the definitions to be moved refer to.
    fn discover(&mut self) -> Result<()> {
        let mut next = 0;
        while let Some(task) = self.tasks.get(next) {
            if task.form != Form::Declaration {
                self.resolve_all(self.symbol(task.from)?.constants()?)?;
            }
            next += 1;
        }
        Ok(())
    }

    fn resolve_all(&mut self, constants: &[Constant]) -> Result<()> {
        let mut symbols = SmallVec::<[SymbolId; 16]>::new();
        for constant in constants {
            constant.for_each_symbol(&mut |id| symbols.push(id));
        }
        symbols.into_iter().try_for_each(|id| self.resolve(id))
    }

    fn resolve(&mut self, id: SymbolId) -> Result<()> {
        if self.mapper.values.get(id).is_some() {
            return Ok(());
        }
        if self.merging.contains(&id) {
            // It contains its own address, so its content is like no other.
            return self.apply(id, Resolution::Copy);
        }
        let (source, destination, symbol) = (self.source, self.destination, self.symbol(id)?);
        let reference = Reference { source, destination, id, symbol, counterpart: self.counterpart(id) };
        let resolution = self.materializer.materialize(&reference)?;
        self.apply(id, resolution)
    }

    fn apply(&mut self, from: SymbolId, resolution: Resolution) -> Result<()> {
        let (target, form) = match resolution {
            Resolution::Use(constant) => {
                self.mapper.values.insert(from, constant);
                return Ok(());
            }
            Resolution::Aliasee if let SymbolKind::Alias(alias) = &self.source[from].kind => {
                return self.follow(from, &alias.target);
            }
            Resolution::Merge => return self.merge(from),
            Resolution::Replace(to) => (Some(to), Form::Definition),
            Resolution::Copy => (None, Form::Definition),
            Resolution::Declare | Resolution::Aliasee => (None, Form::Declaration),
        };
        let to = self.schedule(from, target, form, self.name(from).clone())?;
        self.bind(from, to);
        Ok(())
    }

    /// Adds the task of filling in `target`, or else a new symbol called `name`, and returns that one's handle.
    fn schedule(
        &mut self,
        from: SymbolId,
        target: Option<SymbolId>,
        form: Form,
        name: Name,
    ) -> Result<SymbolId> {
        if let Some(to) = target {
            self.destination
                .get(to)
                .ok_or(Error::BadMapping("a handle names no symbol of the destination"))?;
            self.tasks.push(Task { from, to, new_name: None, form });
            return Ok(to);
        }
        let (symbol, mut free) = (&self.source[from], name.clone());
        // Counting from the number of symbols finds a free suffix at once, however many were taken before.
        for suffix in self.destination.len() + self.taken.len().. {
            let holder = match self.taken.entry((symbol.scope(), free.clone())) {
                Entry::Occupied(taken) => Some(&self.tasks[*taken.get()]),
                Entry::Vacant(_) if self.destination.lookup(symbol.scope(), &free).is_some() => None,
                Entry::Vacant(place) => {
                    place.insert(self.tasks.len());
                    break;
                }
            };
            if symbol.scope().is_none() && form != Form::Specialization {
                // A declaration that is renamed into another's name is that other symbol.
                let same = holder.filter(|_| !symbol.is_defined()).map(|task| task.to);
                return same.ok_or(Error::DuplicateSymbol(name));
            }
            free = format_smolstr!("{name}.{suffix}");
        }
        let to = self.handles.next().expect("handles do not run out");
        self.tasks.push(Task { from, to, new_name: Some(free), form });
        Ok(to)
    }

    fn bind(&mut self, from: SymbolId, to: SymbolId) {
        let ty = Type::pointer(self.mapper.address_space(&self.source[from]));
        self.mapper.values.insert(from, Constant { ty, kind: ConstantKind::Symbol(to) });
    }

    fn follow(&mut self, alias: SymbolId, target: &Constant) -> Result<()> {
        if self.merging.len() >= MAX_MERGE_DEPTH {
            return self.apply(alias, Resolution::Declare);
        }
        self.merging.push(alias);
        self.resolve_all(std::slice::from_ref(target))?;
        self.merging.pop();
        let target = self.mapper.constant(target)?;
        self.apply(alias, Resolution::Use(target))
    }

    fn merge(&mut self, from: SymbolId) -> Result<()> {
        let symbol = &self.source[from];
        let Some(initializer) = symbol.mergeable_content().filter(|_| self.merging.len() < MAX_MERGE_DEPTH)
        else {
            return self.apply(from, Resolution::Copy);
        };
        self.merging.push(from);
        self.resolve_all(std::slice::from_ref(initializer))?;
        self.merging.pop();
        if self.mapper.values.get(from).is_some() {
            return Ok(());
        }
        let content = self.mapper.constant(initializer)?;
        let address_space = self.mapper.address_space(symbol);
        let serves = |other: &Symbol| other.align >= symbol.align && other.section == symbol.section;
        // Its namesake is the likeliest match, and trying that first spares building the index.
        let namesake =
            self.counterpart(from).filter(|&id| self.destination[id].mergeable_content() == Some(&content));
        let known = namesake.or_else(|| self.destination.find_constant(&content));
        let known = known.filter(|&id| {
            serves(&self.destination[id]) && self.destination[id].address_space == address_space
        });
        let planned = self.merged.get(&content).copied();
        let planned = planned
            .filter(|&id| serves(&self.source[id]) && self.source[id].address_space == symbol.address_space);
        match known.or_else(|| self.mapper.values.symbol(planned?)) {
            Some(to) => self.bind(from, to),
            None => {
                self.merged.insert(content, from);
                self.apply(from, Resolution::Copy)?;
            }
        }
        Ok(())
    }

    fn finish(mut self, roots: Vec<SymbolId>) -> Result<Plan> {
        let new = self.tasks.iter().filter(|task| task.new_name.is_some()).count();
        let (mut added, mut replaced) = (Vec::with_capacity(new), Vec::with_capacity(self.tasks.len() - new));
        for task in std::mem::take(&mut self.tasks) {
            let original = self.symbol(task.from)?;
            let mut symbol = match task.form {
                Form::Declaration => self.mapper.symbol(&original.declaration())?,
                Form::Definition | Form::Specialization => self.mapper.symbol(original)?,
            };
            if task.form == Form::Specialization {
                let constants: Vec<_> = self.mapper.values.arguments(task.from).collect();
                arguments::bind(&mut symbol, &constants, self.destination)?;
            }
            if let Some(name) = task.new_name {
                added.push((task.to, Symbol { name, ..symbol }));
                continue;
            }
            let old = &self.destination[task.to];
            if old.address_space != symbol.address_space {
                return Err(Error::Mismatch {
                    symbol: symbol.name,
                    reason: "its address space changed".into(),
                });
            }
            symbol.name = old.name.clone();
            if old.linkage.is_local() || symbol.linkage.is_local() {
                (symbol.linkage, symbol.visibility) = (old.linkage, old.visibility);
            }
            if old.linkage.is_local() || old.is_defined() {
                symbol.unit = old.unit;
            }
            replaced.push((task.to, symbol));
        }
        Ok(Plan {
            roots,
            added,
            replaced,
            values: self.mapper.values,
            source_types: self.source.types().clone(),
        })
    }
}
