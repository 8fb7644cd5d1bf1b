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

use cursor::{Cursor, Failure, Parsed, failure};
pub use diagnostic::Diagnostic;
use diagnostic::Lines;
use outline::{Entity, Kind, Outline};
use rustc_hash::FxHashMap;
use scope::Scope;
use symbols::Opening;

use crate::reading::{self, Assembler};
use crate::{
    Error, Finding, Function, Inst, LazyBody, Module, Name, Result, Symbol, SymbolId, SymbolKind, Type,
    Types, Unit, limits, verify,
};

/// Reads and verifies a module. Messages call it `name`.
pub(crate) fn module(types: &Types, name: &str, text: &[u8]) -> Result<Module> {
    let types = &types.for_reading();
    let read = with_symbols(types, name, text, |scope, mut module, openings| {
        read_bodies(scope, &mut module, openings).map(|()| module)
    });
    read.map_err(|failure| Lines::new(name, text).error(*failure))
}

/// For each finding, an error at its place, if the text has that place.
pub(crate) fn locate(name: &str, text: &[u8], findings: &[Finding<'_>]) -> Vec<Option<Error>> {
    let positions = with_symbols(&Types::new(), name, text, |scope, module, openings| {
        let mut by_symbol = FxHashMap::<SymbolId, Vec<usize>>::default();
        for (index, finding) in findings.iter().enumerate() {
            let Ok(id) = module.find(finding.symbol) else { continue };
            by_symbol.entry(id).or_default().push(index);
        }
        let (mut parser, mut positions) = (Parser::new(scope), Vec::new());
        for (id, indices) in by_symbol {
            parser.locals.positions.clear();
            if let Ok(function) = openings.binary_search_by_key(&id, |(function, _)| *function) {
                parser.body(id, module[id].value_type(), &openings[function].1)?;
            }
            positions
                .extend(indices.into_iter().map(|index| (parser.position(id, findings[index].inst), index)));
        }
        Ok(positions)
    });
    let (mut positions, mut lines) = (positions.unwrap_or_default(), Lines::new(name, text));
    positions.sort_unstable();
    let mut errors = vec![None; findings.len()];
    for (at, index) in positions {
        errors[index] = Some(lines.error(Failure { at, message: findings[index].message.clone() }));
    }
    errors
}

/// Does the text at least begin as IR does?
pub(crate) fn starts_as_ir(text: &[u8]) -> bool {
    outline::first_entity(&mut Cursor::new(text)).is_ok()
}

/// Reads all but the bodies, and hands on the module and the start of each body.
fn with_symbols<T>(
    types: &Types,
    name: &str,
    text: &[u8],
    go_on: impl for<'a> FnOnce(&'a Scope<'a>, Module, &'a [(SymbolId, Opening<'a>)]) -> Parsed<T>,
) -> Parsed<T> {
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
        let at = scope.symbols[module.len()].at;
        let id = module.add(symbol).map_err(|error| failure(at, error.to_string()))?;
        openings.extend(opening.map(|opening| (id, opening)));
    }
    go_on(&scope, module, &openings)
}

/// Reads and verifies the bodies, and then verifies the symbols.
fn read_bodies<'a>(
    scope: &'a Scope<'a>,
    module: &mut Module,
    openings: &'a [(SymbolId, Opening<'a>)],
) -> Parsed<()> {
    let body_size = |(id, _): &(SymbolId, _)| scope.entity(*id).size();
    let parsed = parallel::parse_each(scope, openings, body_size, |parser, (id, opening)| {
        let (name, ty) = (&module[*id].name, module[*id].value_type());
        let body = parser.body(*id, ty, opening)?;
        if !parser.locals.undeclared.is_empty() {
            return Ok(Err(std::mem::take(&mut parser.locals.undeclared)));
        }
        verify::body(scope.types, name, ty, &body, &verify::Referent::all_of(module))
            .map_err(|error| parser.refusal(*id, error))?;
        Ok(Ok(LazyBody::from(body)))
    })?
    .collect::<Vec<_>>();
    let mut undeclared = Vec::new();
    for ((id, _), outcome) in openings.iter().zip(parsed) {
        match outcome {
            Ok(body) => module.set_body(*id, body).expect("only a function has an opening"),
            Err(intrinsics) => undeclared.extend(intrinsics),
        }
    }
    // Threads cannot add symbols, so a text that calls undeclared intrinsics, as few do, is read twice.
    if !undeclared.is_empty() {
        scope.undeclared.get_or_init(|| declare_intrinsics(scope, module, undeclared));
        return read_bodies(scope, module, openings);
    }
    for (id, _) in module.symbols().take(scope.symbols.len()) {
        verify::declaration(module, id).map_err(|error| Parser::new(scope).refusal(id, error))?;
    }
    Ok(())
}

/// A name that is called with several types gets a declaration for each. LLVM ignores the suffix.
fn declare_intrinsics(
    scope: &Scope<'_>,
    module: &mut Module,
    calls: Vec<(Name, Type)>,
) -> FxHashMap<(Name, Type), SymbolId> {
    let mut declared = FxHashMap::default();
    for key in calls {
        let count = declared.len();
        declared.entry(key).or_insert_with_key(|(name, ty)| {
            let mut names = std::iter::once(name.clone())
                .chain((count..).map(|number| format!("{name}.{number}").into()));
            let is_free = |name: &Name| {
                !scope.targets.contains_key(name.as_bytes()) && module.lookup(None, name).is_none()
            };
            let name = names.find(is_free).expect("there are names without end");
            let symbol = Symbol::new(name, module.unit(), SymbolKind::Function(Function::new(*ty)));
            module
                .add(Symbol { address_space: scope.program_space as u32, ..symbol })
                .expect("the name is free")
        });
    }
    declared
}

fn read_named_metadata(scope: &Scope<'_>, outline: &Outline<'_>, module: &mut Module) -> Parsed<()> {
    let (mut parser, mut indices) = (Parser::new(scope), FxHashMap::default());
    for entity in outline.others.iter().filter(|entity| entity.kind == Kind::NamedMetadata) {
        let (name, nodes) = (reading::metadata_name(&entity.name), parser.whole(entity, Parser::node_list)?);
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
        let parsed = crate::stack::at_depth(self.depth, || parse(self));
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
        failure(self.position(symbol, inst), error.to_string())
    }

    /// Where a symbol stands, or an instruction of the body that was read last.
    fn position(&self, symbol: SymbolId, inst: Option<Inst>) -> usize {
        let position = inst.and_then(|inst| self.locals.positions.get(inst.as_u32() as usize));
        position.copied().unwrap_or(self.scope.entity(symbol).at)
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
