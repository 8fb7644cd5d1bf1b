//! Moves symbols from one module into another, mapping everything that they refer to.
//!
//! Every job that moves code is this one mechanism under a different [`ValueMap`], [`TypeMap`] and
//! [`Materializer`]. A move borrows its source, and it [plans](Mover::plan) before it
//! [commits](Plan::commit), so on any error the destination is untouched.

mod arguments;
mod extract;
mod link;
mod mapper;
mod materializer;
mod plan;
mod renumber;
mod type_map;
mod value_map;
mod whole;

pub use extract::{Reach, extract};
pub use link::{check_targets, link, link_across_targets};
pub use materializer::{BringAlong, DeclareOnly, Materializer, Reference, Resolution};
pub use plan::Plan;
pub use renumber::renumber;
pub use type_map::TypeMap;
pub use value_map::ValueMap;
pub use whole::{clone_into, map_types};

use crate::{Module, Result, Symbol, SymbolId};

/// Copies one function into `destination`, and returns its handle there.
///
/// What it refers to is matched with what the destination has, or else brought along. If the destination
/// has the function already, that gets the new body and keeps its users.
pub fn copy_function(source: &Module, function: SymbolId, destination: &mut Module) -> Result<SymbolId> {
    source.body(function)?;
    let plan = Mover::new(source).plan(destination, &[function])?;
    let copy = plan.roots()[0];
    plan.commit(destination);
    Ok(copy)
}

/// One move out of a source module.
pub struct Mover<'a> {
    source: &'a Module,
    values: ValueMap,
    stand_in: Option<(SymbolId, Symbol)>,
    types: Option<TypeMap<'a>>,
    materializer: Box<dyn Materializer + 'a>,
    handles: Option<Box<dyn Iterator<Item = SymbolId> + 'a>>,
}

impl<'a> Mover<'a> {
    /// A move within one type context, which [brings along](BringAlong) what the destination lacks.
    pub fn new(source: &'a Module) -> Self {
        Self {
            source,
            values: ValueMap::default(),
            stand_in: None,
            types: None,
            materializer: Box::new(BringAlong),
            handles: None,
        }
    }

    /// Starts from these decisions about what stands for what.
    pub fn values(self, values: ValueMap) -> Self {
        Self { values, ..self }
    }

    /// Moves `symbol` as if it were the source's symbol `id`: another version of a function, say. Its
    /// definition refers to symbols of the source.
    pub fn standing_in(self, id: SymbolId, symbol: Symbol) -> Self {
        Self { stand_in: Some((id, symbol)), ..self }
    }

    /// Maps every type, perhaps into another context.
    pub fn types(self, types: TypeMap<'a>) -> Self {
        Self { types: Some(types), ..self }
    }

    /// Lets `materializer` decide about each symbol that the value map lacks.
    pub fn materializer(self, materializer: impl Materializer + 'a) -> Self {
        Self { materializer: Box::new(materializer), ..self }
    }

    /// Gives new symbols these handles, for a destination that manages its own, and so takes the plan
    /// [apart](Plan::into_parts).
    pub fn handles(self, handles: impl Iterator<Item = SymbolId> + 'a) -> Self {
        Self { handles: Some(Box::new(handles)), ..self }
    }

    /// Works out the move of `roots` and of all that they need, without changing anything.
    ///
    /// A root always gives the destination its definition: to the symbol that the value map names, or else
    /// to the one with its identity, or else to a new one.
    pub fn plan(self, destination: &Module, roots: &[SymbolId]) -> Result<Plan> {
        plan::make(self, destination, roots, |_| ()).map(|(plan, ())| plan)
    }
}
