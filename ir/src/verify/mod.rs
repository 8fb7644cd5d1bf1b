//! The verifier: the boundary between IR that anyone may have made and the code that trusts it.
//!
//! Any module gets a verdict and never a panic. In one that passes, every handle is in range, every
//! operand has the type that its instruction requires, every value is a token or has a
//! [layout](Types::layout), and every use in a reachable block is dominated by its definition.
//!
//! It allows three things that LLVM does not, since modules under construction have them: an empty block
//! that nothing refers to, a declaration with any linkage, and the address of a block that is gone.
//! It checks that metadata is sound as a graph, and what it promises of a value, but not debug information's fields.

/// Returns a [`Fault`] with this message unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(fault!($($message)+));
        }
    };
}

macro_rules! fault {
    ($($message:tt)+) => {
        $crate::verify::Fault::new(format_args!($($message)+))
    };
}

mod attribute_arguments;
mod attributes;
mod body;
mod calls;
mod constants;
mod flow;
mod intrinsics;
mod promises;
mod symbols;
mod typing;

use std::fmt;

pub(crate) use attributes::{Demands, attribute};
pub(crate) use calls::record_flaw;
pub(crate) use promises::{aliasing, is_about_aliasing};

use crate::{Body, Error, Inst, Module, Name, Result, Symbol, SymbolId, Type, Types, parallel};

/// Fewer symbols than this are not worth a thread.
const SYMBOLS_PER_TASK: usize = 128;

/// Checks a whole module, loading its lazy bodies. Of several faults, it reports the first.
pub fn module(module: &Module) -> Result<()> {
    let ids: Vec<SymbolId> = module.symbols().map(|(id, _)| id).collect();
    parallel::try_map(&ids, SYMBOLS_PER_TASK, |&id| symbol(module, id))?;
    constants::metadata_of(module)
}

/// Checks one symbol, with its body or its initializer.
pub fn symbol(module: &Module, id: SymbolId) -> Result<()> {
    declaration(module, id)?;
    let symbol = &module[id];
    let Some(lazy) = symbol.as_function().and_then(|function| function.body.as_ref()) else { return Ok(()) };
    // Decoding verifies it.
    lazy.prepared().transpose()?;
    let code = lazy.load()?;
    body(module.types(), &symbol.name, symbol.value_type(), code, &Referent::all_of(module))
}

/// Checks everything about one symbol but a function's body, which stays unloaded.
pub fn declaration(module: &Module, id: SymbolId) -> Result<()> {
    let symbol = module.get(id).ok_or_else(|| Error::NoSuchSymbol(id.as_u32().to_string().into()))?;
    let scope = Scope { types: module.types(), referent: &Referent::all_of(module) };
    scope.symbol(module, id, symbol).map_err(|fault| fault.within(&symbol.name))
}

/// Checks a body for the function `name` of type `ty`, away from any module.
///
/// `referent` tells about each symbol that exists.
pub fn body(
    types: &Types,
    name: &Name,
    ty: Type,
    body: &Body,
    referent: &dyn Fn(SymbolId) -> Option<Referent>,
) -> Result<()> {
    Scope { types, referent }.body(ty, body).map_err(|fault| fault.within(name))
}

/// Checks the types of one instruction, in a body that is still being built for the function `name` of type `ty`.
/// Where it stands is not checked, so it must not be a `musttail` call yet.
///
/// # Panics
///
/// If the instruction, or one of its operands, is not of this body.
pub fn instruction(module: &Module, name: &Name, ty: Type, body: &Body, inst: Inst) -> Result<()> {
    let scope = Scope { types: module.types(), referent: &Referent::all_of(module) };
    scope.instruction(ty, body, inst).map_err(|fault| fault.at(inst).within(name))
}

/// Checks a constant that is to be part of the symbol `name` in this module.
pub fn constant(module: &Module, name: &Name, constant: &crate::Constant) -> Result<()> {
    let scope = Scope { types: module.types(), referent: &Referent::all_of(module) };
    scope.constant(constant).map_err(|fault| fault.within(name))
}

/// Checks a graph of metadata by itself, or says what is wrong with it.
pub(crate) fn graph(types: &Types, graph: &crate::metadata::Graph) -> Result<(), String> {
    constants::graph(types, graph, &mut |_| {}).map_err(Fault::into_message)
}

/// All that checking a body needs to know about a symbol that the body names.
#[derive(Clone, Copy, Debug)]
pub struct Referent {
    /// `None` in metadata, where a symbol goes by its name and may be gone.
    address_space: Option<u32>,
    is_function: bool,
    /// Its type and family, if it is a declared intrinsic.
    intrinsic: Option<(Type, Family)>,
}

/// The declared intrinsics that have rules of their own.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Family {
    /// Strings name its rounding mode, its exception behavior or its predicate.
    Constrained,
    /// It never runs here. LLVM rewrites the retired ones whatever their types, and lets `callbr` call one.
    Gpu,
    Other,
}

impl Family {
    fn of(name: &str) -> Option<Self> {
        Some(match name.strip_prefix("llvm.")? {
            rest if rest.starts_with("experimental.constrained.") => Self::Constrained,
            rest if rest.starts_with("amdgcn.") || rest.starts_with("nvvm.") => Self::Gpu,
            _ => Self::Other,
        })
    }
}

impl Referent {
    /// The facts about a symbol.
    #[inline]
    pub fn of(symbol: &Symbol) -> Self {
        let function = symbol.as_function();
        let intrinsic = function.and_then(|function| Some((function.ty, Family::of(&symbol.name)?)));
        Self { address_space: Some(symbol.address_space), is_function: function.is_some(), intrinsic }
    }

    /// Tells about each symbol of a module.
    pub fn all_of(module: &Module) -> impl Fn(SymbolId) -> Option<Self> {
        |id| module.get(id).map(Self::of)
    }
}

/// All that a check knows of the world around it.
#[derive(Clone, Copy)]
struct Scope<'a> {
    types: &'a Types,
    referent: &'a dyn Fn(SymbolId) -> Option<Referent>,
}

impl Scope<'_> {
    fn spell(self, ty: Type) -> impl fmt::Display {
        self.types.display(ty)
    }

    /// Can a value of the type be loaded and stored?
    #[inline(always)]
    fn is_sized(self, ty: Type) -> bool {
        if ty.is_interned() {
            self.types.is_sound_and_sized(ty)
        } else {
            ty.is_scalar() && self.types.is_well_formed(ty)
        }
    }

    #[inline(always)]
    fn sized(self, ty: Type) -> Check {
        if self.is_sized(ty) { Ok(()) } else { self.refuse_unsized(ty) }
    }

    #[cold]
    fn refuse_unsized(self, ty: Type) -> Check {
        self.well_formed(ty)?;
        let spelled = self.spell(ty).to_string();
        ensure!(!spelled.contains("<vscale x "), "{spelled} needs scalable vectors, which are unsupported");
        Err(fault!("{spelled} has no size that is fixed and below 2^61 bytes"))
    }

    /// Checks the type of an SSA value.
    #[inline]
    fn value_type(self, ty: Type) -> Check {
        if ty == Type::TOKEN { Ok(()) } else { self.sized(ty) }
    }

    #[inline]
    fn well_formed(self, ty: Type) -> Check {
        if self.types.is_well_formed(ty) {
            return Ok(());
        }
        ensure!(self.types.owns(ty), "a type belongs to another context; clone its module into this one");
        Err(fault!("{} is not a valid type, or is past a limit", self.spell(ty)))
    }

    #[inline]
    fn same(self, what: &str, found: Type, expected: Type) -> Check {
        ensure!(found == expected, "{what} is {}, not {}", self.spell(found), self.spell(expected));
        Ok(())
    }
}

type Check<T = ()> = std::result::Result<T, Fault>;

/// A broken rule. It is boxed so that a check that passes returns in a register.
struct Fault(Box<(Option<Inst>, String)>);

impl Fault {
    #[cold]
    #[inline(never)]
    fn new(message: fmt::Arguments<'_>) -> Self {
        Self(Box::new((None, message.to_string())))
    }

    fn at(mut self, inst: Inst) -> Self {
        self.0.0 = Some(inst);
        self
    }

    fn into_message(self) -> String {
        self.0.1
    }

    fn within(self, symbol: &Name) -> Error {
        let (inst, message) = *self.0;
        Error::Invalid { symbol: symbol.clone(), inst, message }
    }
}
