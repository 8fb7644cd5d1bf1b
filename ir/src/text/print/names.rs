//! The names in the text, where each must be unique though those in a module or a body need not be.

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};
use smol_str::format_smolstr;

use super::writer::{Named, Piece, Writer};
use crate::{
    Block, Body, Constant, ConstantKind, Inst, Label, Module, Name, SymbolId, Type, Value, ValueKind,
};

/// LLVM refuses longer names for values.
const MAX_LOCAL_NAME: usize = 1000;

/// The names of a module's symbols, and the other facts about it that every fragment needs.
pub(super) struct Globals<'a> {
    pub(super) module: &'a Module,
    /// The symbol that keeps each name.
    owners: FxHashMap<&'a str, SymbolId>,
    renamed: FxHashMap<SymbolId, Name>,
    /// The blocks that some constant names. `None` stands for all that have a label.
    addressed: Option<FxHashSet<(SymbolId, Label)>>,
    /// The copies of a function whose debug information describes an earlier one. LLVM lets it describe only one.
    pub(super) undescribed: FxHashSet<SymbolId>,
    /// Whether the data layout puts functions in an address space other than 0.
    pub(super) has_program_space: bool,
}

impl<'a> Globals<'a> {
    /// Every symbol under its own name, at no cost.
    pub(super) fn unchanged(module: &'a Module) -> Self {
        let mut rules = module.data_layout.iter().flat_map(|layout| layout.split('-'));
        let has_program_space = rules.any(|rule| rule.starts_with('P') && rule != "P0");
        Self {
            module,
            owners: FxHashMap::default(),
            renamed: FxHashMap::default(),
            addressed: None,
            undescribed: FxHashSet::default(),
            has_program_space,
        }
    }

    /// Names for the whole module. A local symbol gives way to an external one, and to an earlier local one.
    pub(super) fn unique(module: &'a Module) -> Self {
        let mut globals = Self::unchanged(module);
        globals.owners.reserve(module.len());
        let of_scope = |local| module.symbols().filter(move |(_, symbol)| symbol.linkage.is_local() == local);
        let mut displaced = Vec::new();
        for (id, symbol) in of_scope(false).chain(of_scope(true)) {
            if *globals.owners.entry(&symbol.name).or_insert(id) != id {
                displaced.push(id);
            }
        }
        let mut counter = 0;
        for id in displaced {
            let name = with_suffix(&module[id].name, &mut counter, |name| globals.owners.contains_key(name));
            globals.renamed.insert(id, name);
        }

        let bodies = module.symbols().filter_map(|(_, symbol)| symbol.as_function()?.body.as_ref()?.loaded());
        let mut addressed = FxHashSet::default();
        if bodies.into_iter().any(|body| body.labels().next().is_some()) {
            for (_, symbol) in module.symbols() {
                find_block_addresses(symbol.constants().unwrap_or_default(), &mut addressed);
            }
        }
        let mut subprograms = FxHashSet::default();
        let subprogram =
            |id| module.body(id).ok()?.attachments().get("dbg").or(module[id].attachments.get("dbg"));
        let is_second = |&id: &SymbolId| subprogram(id).is_some_and(|node| !subprograms.insert(node));
        Self {
            addressed: Some(addressed),
            undescribed: module.defined_functions().filter(is_second).collect(),
            ..globals
        }
    }

    /// The symbol that metadata means by this name.
    pub(super) fn find(&self, name: &str) -> Option<SymbolId> {
        self.owners.get(name).copied()
    }

    pub(super) fn name(&self, id: SymbolId) -> &str {
        self.renamed.get(&id).or_else(|| Some(&self.module.get(id)?.name)).map_or("<missing>", Name::as_str)
    }
}

fn find_block_addresses(constants: &[Constant], found: &mut FxHashSet<(SymbolId, Label)>) {
    for constant in constants {
        match constant.kind {
            ConstantKind::BlockAddress(function, label) => _ = found.insert((function, label)),
            _ => find_block_addresses(constant.parts(), found),
        }
    }
}

/// `name.N`. The counter only rises, so no two results collide and the search stays linear.
fn with_suffix(name: &str, counter: &mut u32, is_taken: impl Fn(&str) -> bool) -> Name {
    loop {
        *counter += 1;
        let candidate = format_smolstr!("{name}.{counter}");
        if !is_taken(&candidate) {
            return candidate;
        }
    }
}

impl Piece for SymbolId {
    fn put(self, writer: &mut Writer) {
        let globals = writer.globals;
        put!(writer, Named("@", globals.name(self)));
    }
}

/// What a parameter, an instruction or a block is called.
#[derive(Clone, Copy, Default)]
pub(super) enum Local {
    /// It is not part of the function, which only happens in one that does not verify.
    #[default]
    Stray,
    Number(u32),
    /// An index into [`Locals::names`].
    Name(u32),
}

/// The names and numbers within one function.
#[derive(Default)]
pub(super) struct Locals {
    params: Vec<Local>,
    insts: SecondaryMap<Inst, Local>,
    blocks: SecondaryMap<Block, Local>,
    names: Vec<Name>,
}

impl Locals {
    pub(super) fn new(globals: &Globals, function: SymbolId, body: &Body) -> Self {
        let (mut names, mut taken) = (Vec::new(), FxHashSet::<Name>::default());
        let (mut numbers, mut suffixes) = (0.., 0);
        let mut assign = |value: Value, fallback: Option<Name>| {
            let given = body
                .name(value)
                .filter(|name| (1..MAX_LOCAL_NAME).contains(&name.len()) && !name.contains('\0'));
            let Some(mut name) = given.cloned().or(fallback) else {
                return numbers.next().map_or(Local::Stray, Local::Number);
            };
            if taken.contains(&name) {
                name = with_suffix(&name, &mut suffixes, |name| taken.contains(name));
            }
            taken.insert(name.clone());
            names.push(name);
            Local::Name(names.len() as u32 - 1)
        };

        let params = (0..body.params().len() as u32).map(|index| assign(Value::param(index), None)).collect();
        let (mut insts, mut blocks) = (SecondaryMap::with_capacity(body.inst_bound()), SecondaryMap::new());
        for (position, block) in body.blocks().filter(|&block| !body.insts(block).is_empty()).enumerate() {
            // Once a function is read, LLVM finds its blocks by name only.
            let is_addressed =
                |label| globals.addressed.as_ref().is_none_or(|all| all.contains(&(function, label)));
            let fallback =
                body.label(block).is_some_and(is_addressed).then(|| format_smolstr!("label{position}"));
            blocks[block] = assign(block.into(), fallback);
            for &inst in body.insts(block).iter().filter(|&&inst| body[inst].ty != Type::VOID) {
                insts[inst] = assign(inst.into(), None);
            }
        }
        Self { params, insts, blocks, names }
    }

    #[inline]
    pub(super) fn of(&self, value: Value) -> Local {
        match value.kind() {
            ValueKind::Inst(inst) => self.insts[inst],
            ValueKind::Param(index) => self.params.get(index as usize).copied().unwrap_or_default(),
            ValueKind::Block(block) => self.blocks[block],
            ValueKind::Constant(_) => Local::Stray,
        }
    }
}

impl Writer<'_> {
    #[inline]
    pub(super) fn local(&mut self, sigil: &str, value: Value) {
        match self.locals.of(value) {
            Local::Number(number) => put!(self, sigil, u64::from(number)),
            Local::Name(index) => {
                _ = crate::types::write_name(&mut self.out.text, sigil, &self.locals.names[index as usize]);
            }
            Local::Stray => put!(self, format_args!("<stray {value:?}>")),
        }
    }
}
