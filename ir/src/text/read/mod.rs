//! Reads LLVM IR text, of LLVM 15 to 22.
//!
//! One quick pass [outlines](outline) the file, and the few entities that others depend on make a
//! [`Scope`]. Metadata, then symbols, then bodies are parsed in parallel, each straight from the bytes
//! into the IR. Nothing records where anything stood: [`locate`] reads the file again to find out.

mod attributes;
mod body;
mod calls;
mod constants;
mod cursor;
mod diagnostic;
mod instructions;
mod metadata;
mod numbers;
mod outline;
mod parallel;
mod scope;
mod symbols;
mod types;

use std::fmt::Display;
use std::ops::{Deref, DerefMut};

use cursor::{Cursor, Failure, Parsed, failure, to_name};
pub use diagnostic::Diagnostic;
use outline::{Entity, Kind, Outline};
use rustc_hash::FxHashMap;
use scope::Scope;

use crate::reading::Assembler;
use crate::{Error, Inst, LazyBody, Module, Result, SymbolId, Type, Types, Unit, limits, verify};

/// Reads and verifies a module. Messages call it `name`.
pub(crate) fn module(types: &Types, name: &str, text: &[u8]) -> Result<Module> {
    read(types, name, text, None).map_err(|failure| failure.in_text(name, text))
}

/// An error with this message at a symbol, or at one of its instructions, if the text has that place.
pub(crate) fn locate(
    name: &str,
    text: &[u8],
    symbol: &str,
    inst: Option<Inst>,
    message: &str,
) -> Option<Error> {
    let sought = Sought { symbol, inst, message };
    let failure = read(&Types::new(), name, text, Some(sought)).err()?;
    (failure.message == message).then(|| failure.in_text(name, text))
}

/// Does the text at least begin as IR does?
pub(crate) fn starts_as_ir(text: &[u8]) -> bool {
    outline::first_entity(&mut Cursor::new(text)).is_ok()
}

/// A place at which reading is to fail.
#[derive(Clone, Copy)]
struct Sought<'a> {
    symbol: &'a str,
    inst: Option<Inst>,
    message: &'a str,
}

fn read(types: &Types, name: &str, text: &[u8], sought: Option<Sought<'_>>) -> Parsed<Module> {
    let mentions = || memchr::memmem::find_iter(text, b"blockaddress").collect::<Vec<_>>();
    let (outline, (unit, mentions)) =
        parallel::both(text.len(), || Outline::of(text), || (Unit::derived_from(text), mentions()));
    let (outline, mut module) = (outline?, Module::new(types, name));
    module.set_unit(unit);
    let mut scope = Scope::new(types, text, &outline, &mentions, &mut module)?;
    metadata::read_graph(&mut scope, &outline.nodes)?;
    read_named_metadata(&scope, &outline, &mut module)?;

    let header_size = |entity: &Entity<'_>| if entity.kind == Kind::Definition { 128 } else { entity.size() };
    let symbols = parallel::parse_each(&scope, &scope.symbols, header_size, |parser, entity| {
        parser.symbol(entity, unit)
    })?;
    let mut openings = Vec::new();
    module.reserve(scope.symbols.len());
    for (symbol, opening) in symbols {
        let id = module.add(symbol).expect("the scope has checked that names are unique");
        openings.extend(opening.map(|opening| (id, opening)));
    }

    if let Some(Sought { symbol, inst, message }) = sought {
        let Ok(id) = module.find(symbol) else { return Ok(module) };
        let mut parser = Parser::new(&scope);
        if let Some((_, opening)) = openings.iter().find(|(function, _)| *function == id) {
            parser.body(id, module[id].value_type(), opening)?;
        }
        return Err(parser.failure_in(id, inst, message.into()));
    }

    let body_size = |(id, _): &(SymbolId, _)| scope.entity(*id).size();
    let bodies = parallel::parse_each(&scope, &openings, body_size, |parser, (id, opening)| {
        let body = parser.body(*id, module[*id].value_type(), opening)?;
        verify::body(
            types,
            &module[*id].name,
            module[*id].value_type(),
            &body,
            &verify::Referent::all_of(&module),
        )
        .map_err(|error| parser.refusal(*id, error))?;
        Ok((*id, LazyBody::from(body)))
    })?
    .collect::<Vec<_>>();
    for (id, body) in bodies {
        module.set_body(id, body).expect("only a function has an opening");
    }
    for (id, _) in module.symbols() {
        verify::declaration(&module, id).map_err(|error| Parser::new(&scope).refusal(id, error))?;
    }
    Ok(module)
}

fn read_named_metadata(scope: &Scope<'_>, outline: &Outline<'_>, module: &mut Module) -> Parsed<()> {
    let (mut parser, mut indices) = (Parser::new(scope), FxHashMap::default());
    for entity in outline.others.iter().filter(|entity| entity.kind == Kind::NamedMetadata) {
        let (name, nodes) = (to_name(&entity.name, entity.at)?, parser.whole(entity, Parser::node_list)?);
        let index = *indices.entry(&entity.name).or_insert_with(|| {
            module.named_metadata.push((name, Vec::new()));
            module.named_metadata.len() - 1
        });
        module.named_metadata[index].1.extend(nodes);
    }
    Ok(())
}

/// One thread's cursor, with what it remembers from one entity to the next.
struct Parser<'a> {
    cursor: Cursor<'a>,
    scope: &'a Scope<'a>,
    depth: u32,
    types: types::TypeCache,
    attributes: attributes::AttributeCache<'a>,
    metadata: metadata::MetadataCache<'a>,
    locals: body::Locals<'a>,
    code: Assembler,
}

impl<'a> Parser<'a> {
    fn new(scope: &'a Scope<'a>) -> Self {
        Self {
            cursor: Cursor::new(scope.text),
            scope,
            depth: 0,
            types: Default::default(),
            attributes: Default::default(),
            metadata: Default::default(),
            locals: Default::default(),
            code: Assembler::default(),
        }
    }

    /// Parses an entity, and checks that nothing of it is left over.
    fn whole<T>(&mut self, entity: &Entity<'_>, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.at = entity.content;
        let parsed = parse(self)?;
        expect_end(self, entity).map(|()| parsed)
    }

    /// Parses one level further down, unless that is too deep for the stack.
    #[inline]
    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth >= limits::NESTING {
            return Err(failure(self.at, format!("this nests more than {} deep", limits::NESTING)));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    #[inline]
    fn check_type(&self, at: usize, subject: impl Display, found: Type, expected: Type) -> Parsed<()> {
        if found == expected {
            return Ok(());
        }
        let [found, expected] = [found, expected].map(|ty| self.type_name(ty));
        Err(failure(at, format!("{subject} has type {found}, but is used as {expected}")))
    }

    #[cold]
    fn type_name(&self, ty: Type) -> String {
        cursor::shown(self.scope.types.display(ty).to_string().as_bytes())
    }

    #[cold]
    fn expected_at(&self, at: usize, what: impl Display) -> Box<Failure> {
        Cursor { at, ..self.cursor }.expected(what)
    }

    /// The verifier's verdict on a symbol, in its place.
    fn refusal(&self, symbol: SymbolId, error: Error) -> Box<Failure> {
        let inst = if let Error::Invalid { inst, .. } = error { inst } else { None };
        self.failure_in(symbol, inst, error.to_string())
    }

    /// A failure at a symbol, or at an instruction of the body that was read last.
    fn failure_in(&self, symbol: SymbolId, inst: Option<Inst>, message: String) -> Box<Failure> {
        let position = inst.and_then(|inst| self.locals.positions.get(inst.as_u32() as usize));
        failure(position.copied().unwrap_or(self.scope.entity(symbol).at), message)
    }
}

fn expect_end(cursor: &Cursor<'_>, entity: &Entity<'_>) -> Parsed<()> {
    if cursor.at == entity.end { Ok(()) } else { Err(cursor.expected("the next top-level entity")) }
}

impl<'a> Deref for Parser<'a> {
    type Target = Cursor<'a>;

    #[inline(always)]
    fn deref(&self) -> &Cursor<'a> {
        &self.cursor
    }
}

impl DerefMut for Parser<'_> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.cursor
    }
}
