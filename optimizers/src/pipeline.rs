//! The table of passes, and the order in which they run.

use std::fmt;

use jit_host_ir::{Body, Module, Substitution, SymbolId, Types, verify};

use crate::Program;
use crate::analysis::returns_twice;
use crate::budget::{Budget, Weight};
use crate::edit::{forget_scopes, prune};
use crate::exits::{forget_states, has_states, merge_guards};
use crate::passes::*;

/// Every pass that has a name.
#[rustfmt::skip]
pub const PASSES: &[Pass] = &[
    Pass::host("prepare",     complete_and_prepare),
    Pass::host("promote",     |job, body| promote_allocas(&job.types, body)),
    Pass::host("simplify",    |job, body| simplify(&job.types, Some(job.program), body)),
    Pass::any("dead-code",    |_, body| remove_dead_code(body)),
    Pass::any("merge-blocks", |_, body| merge_blocks(body)),
    Pass::host("tidy",        |job, body| job.tidy(Tidying::WHOLE, body)),
    Pass::any("estimate",     |_, body| estimate_frequencies(body)),
    Pass::host("inline",      inline),
    Pass::host("number",      |job, body| number_values(job.program.module(), job.function, body)),
    Pass::host("dead-stores", |job, body| remove_dead_stores(job.program.module(), job.function, body)),
    Pass::host("orderings",   |job, body| branch_on_orderings(&job.types, body)),
    Pass::host("thread",      |job, body| job.tidy_paths_if(thread_jumps(&job.types, body, 8), body)),
    Pass::host("narrow",      |job, body| job.tidy_paths_if(narrow_phis(body), body)),
    Pass::host("remainders",  |job, body| share_divisions(&job.types, body)),
    Pass::host("rotate",      |job, body| job.tidy_paths_if(rotate_loops(body), body)),
    Pass::host("unroll",      unroll),
    Pass::host("hoist",       hoist),
    Pass::host("vectorize",   vectorize),
    Pass::host("strips",      strips),
    Pass::host("tail-calls",  tail_calls),
    Pass::host("select",      |_, body| convert_branches(body)),
    Pass::host("dispatch",    dispatch),
    Pass::host("shortcuts",   |job, body| add_shortcuts(job.program, body)),
    Pass::any("cold",         |_, body| mark_cold_blocks(body)),
    Pass::any("sink",         |_, body| sink_values(body)),
];

/// What [`optimize`] runs.
const PIPELINE: &str = "
    tidy dispatch estimate thread tail-calls inline shortcuts unroll
    number tidy thread orderings thread
    dead-stores dead-code select merge-blocks rotate narrow number tidy hoist vectorize strips remainders sink cold";

/// How deeply calls are inlined into inlined calls.
const INLINING_LEVELS: usize = 8;

/// Readies a body with [complete calls](complete_calls) for the baseline tier, at a fraction of what compiling it costs.
pub fn prepare(types: &Types, body: &mut Body) {
    tidy(types, None, body, Tidying { promotes: !returns_twice(None, body), ..Tidying::WHOLE });
    compact_code(body);
}

/// How much to [`tidy`].
#[derive(Clone, Copy)]
pub(crate) struct Tidying {
    promotes: bool,
    /// How many of the instructions have been simplified before.
    settled: usize,
}

impl Tidying {
    pub(crate) const WHOLE: Self = Self { promotes: true, settled: 0 };

    /// For what is added to a body that is tidy now.
    pub(crate) fn since(body: &Body) -> Self {
        Self { promotes: true, settled: body.inst_bound() }
    }
}

/// `promote`, `simplify`, `dead-code` and `merge-blocks`, sharing one graph.
pub(crate) fn tidy(types: &Types, program: Option<&mut dyn Program>, body: &mut Body, extent: Tidying) {
    let cfg = prune(body);
    let substitution = if extent.promotes { promote_in(types, body, &cfg) } else { Substitution::default() };
    let cfg = simplify_in(types, program, body, cfg, substitution, extent.settled);
    remove_dead_code(body);
    merge_in(body, cfg);
}

fn complete_and_prepare(job: &mut Job, body: &mut Body) {
    complete_calls_in(job.program.module(), job.function, body);
    prepare(&job.types, body);
    job.untidy = Tidying::WHOLE;
}

/// Inlines level by level, and folds each level's arguments before the next is judged.
fn inline(job: &mut Job, body: &mut Body) {
    let mut inliner = Inliner::new(job.function);
    for _ in 0..INLINING_LEVELS {
        if !job.may_sweep(body) || !inliner.inline_calls(job.program, body) {
            break;
        }
        job.merge_guards(body);
        job.tidy_if(true, body);
    }
    if has_states(body) {
        forget_states(body);
        remove_dead_code(body);
    }
}

fn unroll(job: &mut Job, body: &mut Body) {
    let has_changed = unroll_loops(&job.types, body);
    job.tidy_if(has_changed, body);
    if has_changed && job.merge_guards(body) {
        job.tidy_paths_if(true, body);
    }
}

fn hoist(job: &mut Job, body: &mut Body) {
    let has_loaded_ahead = hoist_invariants(job.program.module(), job.function, body);
    job.number_if(has_loaded_ahead, body);
}

fn vectorize(job: &mut Job, body: &mut Body) {
    estimate_frequencies(body);
    let remarks = vectorize_loops(job.program.module(), job.function, &job.program.target(), body);
    if remarks.iter().any(|remark| remark.outcome.is_ok()) {
        job.polish_if(true, body);
        estimate_frequencies(body);
        hoist_around_vectors(job.program.module(), job.function, body);
    }
    job.program.note_loops(job.function, remarks);
}

fn strips(job: &mut Job, body: &mut Body) {
    estimate_frequencies(body);
    let has_changed = unroll_counted_loops(&job.types, body);
    job.polish_if(has_changed, body);
}

fn tail_calls(job: &mut Job, body: &mut Body) {
    let has_changed = loop_tail_calls(job.program, job.function, body);
    job.tidy_if(has_changed, body);
}

fn dispatch(job: &mut Job, body: &mut Body) {
    let has_changed = switch_on_labels(job.program, body);
    job.tidy_if(has_changed, body);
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
    budget: Budget,
    weight: Weight,
    /// What has changed since the body was last tidied.
    untidy: Tidying,
}

impl Job<'_> {
    /// Pays for one sweep over the body, and says whether it may be made.
    fn may_sweep(&mut self, body: &Body) -> bool {
        !self.program.is_cancelled()
            && !self.budget.is_spent()
            && self.budget.charge(self.weight.update(body))
    }

    fn merge_guards(&self, body: &mut Body) -> bool {
        !self.program.keeps_every_guard() && merge_guards(body, self.program.starts_valid(self.function))
    }

    fn tidy_if(&mut self, has_changed: bool, body: &mut Body) {
        if has_changed && self.may_sweep(body) {
            self.tidy(self.untidy, body);
        }
    }

    /// For passes that only copy and redirect paths, which frees no local.
    fn tidy_paths_if(&mut self, has_changed: bool, body: &mut Body) {
        self.untidy.promotes &= !has_changed;
        self.tidy_if(has_changed, body);
    }

    fn tidy(&mut self, extent: Tidying, body: &mut Body) {
        tidy(&self.types, Some(self.program), body, extent);
        self.untidy = Tidying::since(body);
    }

    /// For passes that leave folding and sharing to others.
    fn polish_if(&mut self, has_changed: bool, body: &mut Body) {
        self.tidy_if(has_changed, body);
        self.number_if(has_changed, body);
    }

    fn number_if(&mut self, has_changed: bool, body: &mut Body) {
        if has_changed && self.may_sweep(body) {
            number_values(self.program.module(), self.function, body);
            self.untidy = Tidying::WHOLE;
            self.tidy_if(true, body);
        }
    }

    fn verify(&self, body: &Body, after: &Pass) {
        let module = self.program.module();
        let (symbol, referents) = (&module[self.function], verify::Referent::all_of(module));
        if let Err(error) = verify::body(&self.types, &symbol.name, symbol.value_type(), body, &referents) {
            panic!("`{}` left invalid code: {error}", after.name);
        }
    }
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
/// assert!("polish".parse::<Pipeline>().is_err());
/// ```
#[derive(Clone, Debug)]
pub struct Pipeline(Vec<&'static Pass>);

impl Pipeline {
    /// Runs the passes over one body, and leaves it compact. Once they have spent their budget, or the program
    /// [has no more use](Program::is_cancelled) for them, the rest are left out.
    pub fn run(&self, program: &mut dyn Program, function: SymbolId, body: &mut Body) {
        let module = program.module();
        // The second return from `setjmp` takes an edge that no pass can see.
        if returns_twice(Some(module), body) {
            return;
        }
        forget_scopes(body);
        let has_host_layout = module.has_host_layout();
        let (types, weight) = (module.types().clone(), Weight::of(body));
        let budget = Budget::for_pipeline(&weight);
        let mut job = Job { types, program, function, budget, weight, untidy: Tidying::WHOLE };
        for pass in self.0.iter().filter(|pass| has_host_layout || !pass.needs_host_layout) {
            if !job.may_sweep(body) {
                break;
            }
            let _span = tracing::trace_span!("pass", name = pass.name).entered();
            (pass.run)(&mut job, body);
            if cfg!(debug_assertions) {
                job.verify(body, pass);
            }
        }
        if job.budget.is_spent() {
            job.program.note_spent_budget();
        }
        compact(body);
    }

    /// Runs the passes over every function of a module.
    pub fn run_on_module(&self, module: &mut Module) -> jit_host_ir::Result<()> {
        let functions: Vec<_> = module.defined_functions().collect();
        // The inliner expects its callees prepared, as a runtime's are.
        if module.has_host_layout() && self.0.iter().any(|pass| pass.name == "inline") {
            Self(vec![&PASSES[0]]).run_on_module(module)?;
        }
        for function in functions {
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
