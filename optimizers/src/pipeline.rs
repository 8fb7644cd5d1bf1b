//! The table of passes, and the order in which they run.

use std::fmt;

use jit_host_ir::{Body, Module, SymbolId, Types};

use crate::Program;
use crate::analysis::returns_twice;
use crate::passes::*;

/// Every pass that has a name.
#[rustfmt::skip]
pub const PASSES: &[Pass] = &[
    Pass::host("prepare",     |job, body| prepare(&job.types, body)),
    Pass::host("promote",     |job, body| promote_allocas(&job.types, body)),
    Pass::any("merge-blocks", |_, body| merge_blocks(body)),
    Pass::any("dead-code",    |_, body| remove_dead_code(body)),
];

/// What [`optimize`] runs.
const PIPELINE: &str = "promote,dead-code,merge-blocks";

/// Readies a body for the baseline tier, at a fraction of what compiling it costs.
pub fn prepare(types: &Types, body: &mut Body) {
    if !returns_twice(None, body) {
        promote_allocas(types, body);
    }
    remove_dead_code(body);
    merge_blocks(body);
    compact(body);
}

/// Runs the whole pipeline over a function's body, guided by its blocks' frequencies.
pub fn optimize(program: &mut dyn Program, function: SymbolId, body: &mut Body) {
    Pipeline::default().run(program, function, body);
}

/// One row of the table.
#[derive(Clone, Copy, Debug)]
pub struct Pass {
    /// What `jit-host opt --passes` calls it.
    pub name: &'static str,
    needs_host_layout: bool,
    run: fn(&mut Job, &mut Body),
}

/// What a pass may need besides the body.
struct Job<'a> {
    program: &'a mut dyn Program,
    function: SymbolId,
    types: Types,
}

impl Pass {
    const fn host(name: &'static str, run: fn(&mut Job, &mut Body)) -> Self {
        Self { name, needs_host_layout: true, run }
    }

    const fn any(name: &'static str, run: fn(&mut Job, &mut Body)) -> Self {
        Self { name, needs_host_layout: false, run }
    }
}

/// A sequence of passes. The default is the one that [`optimize`] runs.
///
/// ```
/// use jit_host_optimizers::Pipeline;
///
/// assert!("promote,dead-code".parse::<Pipeline>().is_ok());
/// assert!("vectorize".parse::<Pipeline>().is_err());
/// ```
#[derive(Clone, Debug)]
pub struct Pipeline(Vec<&'static Pass>);

impl Pipeline {
    /// Runs the passes over one body, and leaves it compact.
    pub fn run(&self, program: &mut dyn Program, function: SymbolId, body: &mut Body) {
        let module = program.module();
        // The second return from `setjmp` takes an edge that no pass can see.
        if returns_twice(Some(module), body) {
            return;
        }
        let has_host_layout = module.has_host_layout();
        let mut job = Job { types: module.types().clone(), program, function };
        for pass in self.0.iter().filter(|pass| has_host_layout || !pass.needs_host_layout) {
            let _span = tracing::trace_span!("pass", name = pass.name).entered();
            (pass.run)(&mut job, body);
        }
        compact(body);
    }

    /// Runs the passes over every function of a module.
    pub fn run_on_module(&self, module: &mut Module) -> jit_host_ir::Result<()> {
        for function in module.defined_functions().collect::<Vec<_>>() {
            let mut body = Body::clone(module.body(function)?);
            self.run(module, function, &mut body);
            module.set_body(function, body)?;
        }
        Ok(())
    }
}

impl Default for Pipeline {
    fn default() -> Self {
        PIPELINE.parse().expect("the pipeline names passes of the table")
    }
}

/// Reads names that are separated by commas or spaces.
impl std::str::FromStr for Pipeline {
    type Err = UnknownPass;

    fn from_str(names: &str) -> Result<Self, UnknownPass> {
        let names = names.split([',', ' ', '\n']).filter(|name| !name.is_empty());
        let find =
            |name: &str| PASSES.iter().find(|pass| pass.name == name).ok_or_else(|| UnknownPass(name.into()));
        names.map(find).collect::<Result<_, _>>().map(Self)
    }
}

/// A name that no pass has.
#[derive(Clone, Debug)]
pub struct UnknownPass(String);

impl fmt::Display for UnknownPass {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = PASSES.iter().map(|pass| pass.name).collect();
        write!(out, "there is no pass named `{}`; the passes are {}", self.0, names.join(", "))
    }
}

impl std::error::Error for UnknownPass {}
