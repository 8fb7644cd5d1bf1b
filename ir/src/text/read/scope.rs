//! The module-level names that any entity may use, resolved before entities are parsed in parallel.

use std::borrow::Cow;
use std::collections::hash_map::Entry;
use std::sync::{Arc, OnceLock};

use rustc_hash::{FxHashMap, FxHashSet};

use super::Parser;
use super::attributes::set_of;
use super::cursor::{Cursor, Local, Parsed, Place, failure, shown, to_name, unmarked};
use super::outline::{Entity, Kind, Outline};
use crate::metadata::Graph;
use crate::reading::{data_layout, upgrade::Builtin};
use crate::{AttributeSet, Comdat, ComdatKind, Label, Module, Name, SymbolId, Type, Types, limits};

pub(super) type Table<'a, T> = FxHashMap<Cow<'a, [u8]>, T>;

pub(super) struct Scope<'a> {
    pub(super) text: &'a [u8],
    pub(super) types: &'a Types,
    /// The definition of each named type, and the type once it is known.
    pub(super) definitions: Vec<(Entity<'a>, OnceLock<Type>)>,
    pub(super) type_indices: Table<'a, usize>,
    pub(super) groups: FxHashMap<u64, AttributeSet>,
    pub(super) comdats: Table<'a, Comdat>,
    /// The entity of each symbol, indexed by its handle.
    pub(super) symbols: Vec<Entity<'a>>,
    pub(super) targets: Table<'a, Target>,
    /// The blocks whose address is taken, each with its label and a place that takes it.
    pub(super) labels: FxHashMap<SymbolId, FxHashMap<Local<'a>, (Label, usize)>>,
    /// The number of each numbered node, indexed by its place in the graph.
    node_numbers: Vec<u64>,
    /// The place of each node that does not stand at its own number.
    displaced_nodes: FxHashMap<u64, u32>,
    pub(super) graph: Arc<Graph>,
    /// The address spaces that the data layout gives to the stack, to globals and to functions.
    pub(super) stack_space: u64,
    pub(super) global_space: u64,
    pub(super) program_space: u64,
    pub(super) named_spaces: Vec<(Name, u64)>,
    /// The intrinsics that are called without a declaration, by name and type, once all bodies have been seen.
    pub(super) undeclared: OnceLock<FxHashMap<(Name, Type), SymbolId>>,
}

/// What an `@name` stands for.
#[derive(Clone, Copy)]
pub(super) enum Target {
    Symbol(SymbolId),
    /// A builtin, with its function type.
    Builtin(Builtin, Type),
}

impl<'a> Scope<'a> {
    /// Reads all but symbols and metadata, and fills in the module's header. `mentions` is where the word
    /// `blockaddress` occurs.
    pub(super) fn new(
        types: &'a Types,
        text: &'a [u8],
        outline: &Outline<'a>,
        mentions: &[usize],
        module: &mut Module,
    ) -> Parsed<Self> {
        let mut scope = Self {
            text,
            types,
            definitions: outline.types.iter().map(|entity| (entity.clone(), OnceLock::new())).collect(),
            type_indices: Table::default(),
            groups: FxHashMap::default(),
            comdats: Table::default(),
            symbols: Vec::with_capacity(outline.symbols.len()),
            targets: Table::default(),
            labels: FxHashMap::default(),
            node_numbers: Vec::with_capacity(outline.nodes.len()),
            displaced_nodes: FxHashMap::default(),
            graph: Arc::default(),
            stack_space: 0,
            global_space: 0,
            program_space: 0,
            named_spaces: Vec::new(),
            undeclared: OnceLock::new(),
        };
        let (groups, settings): (Vec<_>, Vec<_>) = (outline.others.iter())
            .filter(|entity| entity.kind != Kind::NamedMetadata)
            .partition(|entity| entity.kind == Kind::Attributes);
        settings.into_iter().try_for_each(|entity| scope.read_setting(entity, module))?;
        for (index, entity) in outline.types.iter().enumerate() {
            define(&mut scope.type_indices, '%', entity, index)?;
        }
        Parser::new(&scope).named_types()?;
        for entity in groups {
            let (number, set) = Parser::new(&scope).whole(entity, Parser::attribute_group)?;
            // As in LLVM, a second definition adds to the first.
            let add =
                |earlier: &mut AttributeSet| *earlier = set_of(earlier.iter().chain(set.iter()).cloned());
            scope.groups.entry(number).and_modify(add).or_insert(set);
        }
        scope.number_nodes(&outline.nodes)?;
        scope.number_symbols(&outline.symbols)?;
        scope.label_blocks(mentions)?;
        Ok(scope)
    }

    fn read_setting(&mut self, entity: &Entity<'a>, module: &mut Module) -> Parsed<()> {
        let mut cursor = Cursor { text: self.text, at: entity.content };
        let mut assigned = || cursor.expect(b'=').and_then(|()| cursor.string_name()).map(Some);
        match entity.kind {
            Kind::Triple => module.triple = assigned()?,
            Kind::DataLayout => {
                module.data_layout = assigned()?;
                data_layout::check(module.data_layout.as_deref().unwrap_or_default()).at(entity.at)?;
                self.named_spaces = data_layout::named_address_spaces(module)
                    .map(|(name, number)| (name.into(), number))
                    .collect();
                [self.stack_space, self.global_space, self.program_space] =
                    ['A', 'G', 'P'].map(|letter| data_layout::default_address_space(module, letter));
            }
            Kind::SourceFilename => {
                cursor.expect(b'=')?;
                module.source_filename = Some(String::from_utf8_lossy(&cursor.string()?).into());
            }
            Kind::Assembly => module.assembly.push(cursor.string()?.into()),
            _ => {
                cursor.expect_word("comdat")?;
                let kind =
                    cursor.expect_keyword("a kind of comdat, such as `any`", ComdatKind::from_bytes)?;
                let comdat = Comdat { name: to_name(&entity.name, entity.at)?, kind };
                define(&mut self.comdats, '$', entity, comdat)?;
            }
        }
        super::expect_end(&cursor, entity)
    }

    fn number_nodes(&mut self, nodes: &[Entity<'a>]) -> Parsed<()> {
        for (index, entity) in nodes.iter().enumerate() {
            let number = Cursor { text: self.text, at: entity.at + 1 }.number()?;
            if self.node_index(number).is_some() {
                return Err(failure(entity.at, format!("!{number} is defined twice")));
            }
            self.node_numbers.push(number);
            if number != index as u64 {
                self.displaced_nodes.insert(number, index as u32);
            }
        }
        Ok(())
    }

    /// Where `!number` is in the graph.
    #[inline]
    pub(super) fn node_index(&self, number: u64) -> Option<u32> {
        match self.node_numbers.get(number as usize) {
            Some(&found) if found == number => Some(number as u32),
            _ => self.displaced_nodes.get(&number).copied(),
        }
    }

    fn number_symbols(&mut self, entities: &[Entity<'a>]) -> Parsed<()> {
        let (mut targets, mut symbols) = (Table::default(), Vec::with_capacity(entities.len()));
        targets.reserve(entities.len());
        let mut parser = Parser::new(self);
        let marked = entities.iter().filter(|entity| entity.name.first() == Some(&0));
        let quoted_numbers: FxHashSet<_> = marked.map(|entity| unmarked(&entity.name)).collect();
        let mut next_number = 0;
        for entity in entities {
            let (mut key, mut entity) = (entity.clone(), entity.clone());
            if entity.is_unnamed(self.text) {
                let number = Cursor { text: self.text, at: entity.at }.digits_after(1).unwrap_or(next_number);
                (key.name, next_number) = (number.to_string().into_bytes().into(), number.saturating_add(1));
                let suffix: &[u8] = if quoted_numbers.contains(&*key.name) { b".unnamed" } else { b"" };
                entity.name = [&key.name, suffix].concat().into();
            } else if unmarked(&key.name) != &*key.name {
                entity.name = unmarked(&key.name).to_vec().into();
            }
            if entity.kind == Kind::Definition && entity.size() > limits::BODY_BYTES {
                let message = format!("a function takes at most {} bytes", limits::BODY_BYTES);
                return Err(failure(entity.at, message));
            }
            let may_be_builtin = entity.kind == Kind::Declaration && Builtin::may_be_named(&entity.name);
            let builtin = if may_be_builtin { parser.builtin_declaration(&entity)? } else { None };
            let target = builtin.unwrap_or_else(|| {
                symbols.push(entity);
                Target::Symbol(SymbolId::from_u32(symbols.len() as u32 - 1))
            });
            define(&mut targets, '@', &key, target)?;
        }
        (self.targets, self.symbols) = (targets, symbols);
        Ok(())
    }

    /// Numbers each function's labels in the order in which the text first takes their addresses.
    fn label_blocks(&mut self, mentions: &[usize]) -> Parsed<()> {
        let (mut labels, mut parser) = (FxHashMap::<_, FxHashMap<_, _>>::default(), Parser::new(self));
        for &mention in mentions {
            // The nearest symbol before it is a place that is known to be outside strings and comments.
            let before = self.symbols.partition_point(|entity| entity.at < mention).checked_sub(1);
            parser.at = parser.at.max(before.map_or(0, |index| self.symbols[index].at));
            let is_inside_name = mention.checked_sub(1).is_some_and(|previous| {
                super::cursor::is_in_name(self.text[previous]) || b"%@!".contains(&self.text[previous])
            });
            if is_inside_name || !parser.reaches(mention)? || !parser.eat_word("blockaddress") {
                continue;
            }
            if parser.peek() == b'(' {
                let (function, block) = parser.block_reference()?;
                let own = labels.entry(function).or_default();
                let next = Label(own.len() as u32);
                own.entry(block).or_insert((next, mention));
            }
        }
        // The names borrow the text, but through the parser, which borrows this scope.
        let owned = |block| match block {
            Local::Numbered(number) => Local::Numbered(number),
            Local::Named(name) => Local::Named(Cow::Owned(Cow::into_owned(name))),
        };
        let labels = labels.into_iter().map(|(function, own)| {
            (function, own.into_iter().map(|(block, label)| (owned(block), label)).collect())
        });
        self.labels = labels.collect();
        Ok(())
    }

    pub(super) fn entity(&self, symbol: SymbolId) -> &Entity<'a> {
        &self.symbols[symbol.as_u32() as usize]
    }

    /// A graph of these nodes, whose constants name this module's symbols.
    pub(super) fn graph_of(&self, nodes: Vec<crate::metadata::Node>) -> Arc<Graph> {
        let name_of = |symbol| Name::from(String::from_utf8_lossy(&self.entity(symbol).name));
        Arc::new(crate::reading::graph(nodes, name_of))
    }
}

fn define<'a, T>(table: &mut Table<'a, T>, sigil: char, entity: &Entity<'a>, value: T) -> Parsed<()> {
    let Entry::Vacant(entry) = table.entry(entity.name.clone()) else {
        return Err(failure(entity.at, format!("{sigil}{} is defined twice", shown(&entity.name))));
    };
    entry.insert(value);
    Ok(())
}
