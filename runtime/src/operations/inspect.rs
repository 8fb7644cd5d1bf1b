//! Looks into a running program: its machine code, and what is wrong with it.

use std::sync::Arc;

use jit_host_backend::{self as backend, Linker, Source, Target};
use jit_host_ir::{Body, Constant, Inst, Module, Name, SymbolId};
use jit_host_optimizers::collectors::is_for_shadow_stack;
use jit_host_optimizers::passes::{LoopRemark, complete_calls_in};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Core;
use super::sections::refuse_effects_of_assembly;
use crate::code::{Definition, Imports, Place, Tier, function_and_body};
use crate::process::error::{Error, Result};
use crate::process::fork;
use crate::program::{Program, Read, SymbolName, is_list};
use crate::sys::arch::disassembly::disassemble;

/// One function as each stage of a tier sees it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Listing {
    /// The IR that the back end is given, but for counters.
    pub ir: String,
    /// What Cranelift is given, unless the function bypasses it, as most do in the baseline tier.
    pub cranelift_ir: Option<String>,
    /// The machine instructions, in Intel's syntax on x86-64. Tables and constants in the code show as instructions too.
    pub machine_code: String,
    /// For the optimized tier, whether each loop was vectorized, and if not, why not.
    pub loops: Vec<LoopRemark>,
}

/// Something that would stop a program if it ran that far.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Problem {
    /// The function or variable that has it, or an empty name for the module itself.
    pub symbol: Name,
    /// The instruction at fault, where there is one. [`ir::locate`](jit_host_ir::locate) finds it in a text file.
    pub inst: Option<Inst>,
    /// What it is.
    pub error: Error,
}

impl Problem {
    /// Every construct in a module that this host cannot run.
    pub fn unsupported_in(module: &Module) -> Result<Vec<Self>> {
        let mut problems = Vec::new();
        for id in module.defined_functions() {
            let (name, (function, body)) = (&module[id].name, function_and_body(&module[id])?);
            let mut body = Body::clone(body);
            complete_calls_in(module, id, &mut body);
            let mut errors = backend::screen(&module[id], Some(&body));
            let screened: FxHashSet<_> = errors.iter().map(inst_of).collect();
            let source = Source { name, symbol: id, types: module.types(), function, body: &body };
            errors.extend(
                backend::check(&source, module).into_iter().filter(|it| !screened.contains(&inst_of(it))),
            );
            errors.retain(|it| !inst_of(it).is_some_and(|call| is_for_shadow_stack(module, id, &body, call)));
            errors.sort_by_key(inst_of);
            let describe = |error| Self { symbol: name.clone(), inst: inst_of(&error), error: error.into() };
            problems.extend(errors.into_iter().map(describe));
        }
        for (_, symbol) in
            module.symbols().filter(|(_, symbol)| symbol.as_global().is_some() && !is_list(symbol))
        {
            let Some(value) = symbol.constants()?.first() else { continue };
            let refused = backend::screen(symbol, None).into_iter().map(Error::from);
            let unwritable = backend::check_constant(value, module)
                .err()
                .map(|it| Error::in_initializer(&symbol.name, it));
            problems.extend(refused.chain(unwritable).map(|error| Self {
                symbol: symbol.name.clone(),
                inst: None,
                error,
            }));
        }
        if let Err(error) = refuse_effects_of_assembly(module) {
            problems.push(Self { symbol: Name::default(), inst: None, error });
        }
        Ok(problems)
    }
}

fn inst_of(error: &backend::Error) -> Option<Inst> {
    if let backend::Error::Unsupported { inst, .. } = error { *inst } else { None }
}

impl Core {
    /// Shows a definition in a tier. That compiles it again, into code that never runs. It is stale if the function
    /// has no such body any more.
    pub(crate) fn listing(&self, definition: &Arc<Definition>, tier: Tier) -> Result<Listing> {
        let (id, pristine) = (definition.id, definition.body()?);
        let (body, loops, premises, ir, mut imports, names) = self.read(|program| {
            program.check(&[Read::of(definition)])?;
            let (body, loops, premises) = match (tier, program.record(id).optimized()) {
                (Tier::Baseline, _) => (pristine, Vec::new(), None),
                (Tier::Optimized, Some(optimized)) => {
                    let unknown = || {
                        Error::refused(
                            &definition.symbol.name,
                            "its optimized code came from the cache, which has no IR",
                        )
                    };
                    (
                        optimized.body.ir().ok_or_else(unknown)?,
                        optimized.loops.clone(),
                        Some(optimized.premises.clone()),
                    )
                }
                (Tier::Optimized, None) => return Err(Error::Stale(definition.symbol.name.clone())),
            };
            let (imports, mut body) = (program.imports(&self.engine, definition, body)?, Body::clone(body));
            complete_calls_in(program.module(), id, &mut body);
            if tier == Tier::Baseline {
                jit_host_optimizers::prepare(&definition.types, &mut body);
            }
            let (ir, names) =
                (program.module().display_body(id, &body).to_string(), names_in(program, &imports, &body));
            Ok((body, loops, premises, ir, imports, names))
        })?;
        imports.find_missing(|name| self.native_address(name));
        let _busy = fork::postpone();
        let (compiled, code) = self.engine.compile_listed(definition, body, &imports, premises.as_ref())?;
        let cranelift_ir = compiled.listing().map(|listed| listed.cranelift_ir.clone());
        Ok(Listing { ir, cranelift_ir, machine_code: disassemble(&code, names), loops })
    }

    pub(crate) fn undefined_symbols(&self, entry: &SymbolName) -> Result<Vec<Problem>> {
        self.read(|program| {
            let hooks = program.lifecycle(None).into_iter().flat_map(|lifecycle| lifecycle.functions());
            let roots: Vec<_> = [program.find(entry)?].into_iter().chain(hooks).collect();
            // Each look costs more than the one before, and most programs are cleared by the first.
            if !program.module().symbols().any(|(id, _)| is_undefined(program, id))
                || undefined_from(program, &roots, false)?.is_empty()
            {
                return Ok(Vec::new());
            }
            undefined_from(program, &roots, true)
        })
    }
}

fn is_undefined(program: &Program, id: SymbolId) -> bool {
    let symbol = &program.module()[id];
    !symbol.is_defined()
        && !symbol.name.starts_with("llvm.")
        && !program.record(id).is_shadowed
        && matches!(program.record(id).place, Place::Function(_) | Place::Derived)
}

/// Programs count on `if (0)` leaving no reference behind, as it does in a native build.
fn undefined_from(program: &Program, roots: &[SymbolId], skips_dead_code: bool) -> Result<Vec<Problem>> {
    let (mut pending, mut seen) = (roots.to_vec(), roots.iter().copied().collect::<FxHashSet<_>>());
    let mut problems = Vec::new();
    while let Some(id) = pending.pop() {
        let user = &program.module()[id];
        let pristine = function_and_body(user).ok().map(|(_, body)| body);
        let to_prepare = if skips_dead_code { pristine } else { None };
        let prepared = to_prepare.map(|body| {
            let mut body = Body::clone(body);
            jit_host_optimizers::prepare(&program.record(id).types, &mut body);
            body.compacted()
        });
        for constant in prepared.as_ref().map_or(user.constants(), |body| Ok(body.constants()))? {
            constant.for_each_symbol(&mut |used| match seen.insert(used) {
                true if is_undefined(program, used) => {
                    let inst = pristine.and_then(|body| first_use(body, constant));
                    let error = Error::UndefinedSymbol(program.module()[used].name.clone());
                    problems.push(Problem { symbol: user.name.clone(), inst, error });
                }
                true => pending.push(used),
                false => {}
            });
        }
    }
    Ok(problems)
}

/// What to call the addresses by which a body's code may reach its symbols.
fn names_in(program: &Program, imports: &Imports, body: &Body) -> FxHashMap<usize, String> {
    let mut names = FxHashMap::default();
    for constant in body.constants() {
        constant.for_each_symbol(&mut |id| {
            let places = match imports.symbol(id) {
                Ok(Target::Address(address @ 1..)) => vec![(address, "")],
                Ok(Target::Function { address, slot, jump }) => {
                    vec![(jump, ""), (address, ""), (slot, ".slot")]
                }
                _ => Vec::new(),
            };
            let name = program.module()[id].name.escape_debug();
            names.extend(places.into_iter().map(|(address, suffix)| (address, format!("@{name}{suffix}"))));
        });
    }
    names
}

fn first_use(body: &Body, constant: &Constant) -> Option<Inst> {
    body.all_insts()
        .find(|&inst| body.operands(inst).iter().any(|&operand| body.as_constant(operand) == Some(constant)))
}
