//! Looks into a running program: its machine code, and what is wrong with it.

use std::ops::Deref;
use std::sync::Arc;

use jit_host_backend::{self as backend, Linker, Source, Target};
use jit_host_ir::{Body, Constant, Inst, Module, Name, SymbolId};
use jit_host_optimizers::passes::{LoopRemark, complete_calls_in};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::program::lifecycle::is_list;
use crate::program::linker::Resolver;
use crate::program::{Entry, Place, Program};
use crate::sys::arch::disassembly::disassemble;
use crate::{Error, Host, Result, SymbolName, Tier, compile, fork};

/// One function as each stage of a tier sees it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Listing {
    /// The IR that the back end is given, but for counters.
    pub ir: String,
    /// What Cranelift is given, unless the function bypasses it, as most do in the baseline tier.
    pub cranelift_ir: Option<String>,
    /// The machine instructions, in Intel's syntax. Tables and constants in the code show as instructions too.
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
            let (name, (function, body)) = (&module[id].name, compile::definition(&module[id])?);
            let mut body = Body::clone(body);
            complete_calls_in(module, id, &mut body);
            let mut errors = backend::screen(module.types(), &module[id], Some(&body));
            let screened: FxHashSet<_> = errors.iter().map(inst_of).collect();
            let source = Source { name, symbol: id, types: module.types(), function, body: &body };
            errors.extend(
                backend::check(&source, module).into_iter().filter(|it| !screened.contains(&inst_of(it))),
            );
            errors.sort_by_key(inst_of);
            let describe = |error| Self { symbol: name.clone(), inst: inst_of(&error), error: error.into() };
            problems.extend(errors.into_iter().map(describe));
        }
        for (_, symbol) in
            module.symbols().filter(|(_, symbol)| symbol.as_global().is_some() && !is_list(symbol))
        {
            let Some(value) = symbol.constants()?.first() else { continue };
            let refused = backend::screen(module.types(), symbol, None).into_iter().map(Error::from);
            let unwritable = backend::check_constant(value, module)
                .err()
                .map(|it| Error::in_initializer(&symbol.name, it));
            problems.extend(refused.chain(unwritable).map(|error| Self {
                symbol: symbol.name.clone(),
                inst: None,
                error,
            }));
        }
        if let Err(error) = crate::program::refuse_hooks_in_assembly(module) {
            problems.push(Self { symbol: Name::default(), inst: None, error });
        }
        Ok(problems)
    }
}

fn inst_of(error: &backend::Error) -> Option<Inst> {
    if let backend::Error::Unsupported { inst, .. } = error { *inst } else { None }
}

/// Looking inside.
impl Host {
    /// Shows a function in a tier. That compiles it again, into code that never runs. For the optimized tier, the
    /// function is optimized first if it has not been.
    pub fn listing(&self, name: impl Into<SymbolName>, tier: Tier) -> Result<Listing> {
        let _busy = fork::postpone();
        self.shared().with_function(&name.into(), |entry| self.listing_of(entry, tier))
    }

    fn listing_of(&self, entry: &Entry, tier: Tier) -> Result<Listing> {
        let host = self.shared();
        let current = |program: &Program| match tier {
            Tier::Baseline => {
                program.behind(entry)?;
                Ok::<_, Error>(Some(Arc::clone(program.module.body(entry.symbol)?)))
            }
            Tier::Optimized => Ok(program.behind(entry)?.optimized.as_ref().map(|it| Arc::clone(&it.body))),
        };
        loop {
            let program = host.program();
            let Some(body) = current(&program)? else {
                drop(program);
                compile::now(host, entry, tier)?;
                continue;
            };
            let listing = self.list(program, entry.symbol, Body::clone(&body), tier);
            // What a body refers to may go once it has been replaced.
            if listing.is_ok() || current(&host.program())?.is_some_and(|now| Arc::ptr_eq(&now, &body)) {
                return listing;
            }
        }
    }

    /// Releases the lock before it compiles.
    fn list(
        &self,
        program: impl Deref<Target = Program>,
        id: SymbolId,
        mut body: Body,
        tier: Tier,
    ) -> Result<Listing> {
        let (host, symbol) = (self.shared(), program.module[id].clone());
        let (function, _) = compile::definition(&symbol)?;
        complete_calls_in(&program.module, id, &mut body);
        if tier == Tier::Baseline {
            jit_host_optimizers::prepare(&host.types, &mut body);
        }
        let ir = program.module.display_body(id, &body).to_string();
        let optimized =
            program.live(id).and_then(|live| live.optimized.as_ref()).filter(|_| tier == Tier::Optimized);
        let loops = optimized.map(|optimized| optimized.loops.clone()).unwrap_or_default();
        drop(program);

        let resolver = Resolver::new(host, None);
        compile::add_runtime_checks(&resolver, &mut body);
        let source = Source { name: &symbol.name, symbol: id, types: &host.types, function, body: &body };
        let compiled = host.compiler.compile_listed(&source, &resolver, &host.heap, compile::effort(tier))?;
        let cranelift_ir = compiled.listing().map(|listed| listed.cranelift_ir.clone());
        let machine_code = disassemble(&host.heap.install(&compiled)?, names_in(&resolver, &body));
        Ok(Listing { ir, cranelift_ir, machine_code, loops })
    }

    /// The symbols that nothing defines, and that can be reached from `entry` or from a constructor or
    /// destructor. Each comes with one of its users. If all symbols are defined, no body is looked at.
    pub fn undefined_symbols(&self, entry: impl Into<SymbolName>) -> Result<Vec<Problem>> {
        let program = self.shared().program();
        let roots: Vec<_> =
            [program.find(&entry.into())?].into_iter().chain(program.lifecycle.functions()).collect();
        // Each look costs more than the one before, and most programs are cleared by the first.
        if !program.module.symbols().any(|(id, _)| program.is_undefined(id))
            || program.undefined_from(&roots, false)?.is_empty()
        {
            return Ok(Vec::new());
        }
        program.undefined_from(&roots, true)
    }
}

impl Program {
    fn is_undefined(&self, id: SymbolId) -> bool {
        !self.module[id].is_defined()
            && !self.module[id].name.starts_with("llvm.")
            && self
                .binding(id)
                .is_some_and(|binding| matches!(binding.place, Place::Function(_) | Place::Derived))
    }

    /// Programs count on `if (0)` leaving no reference behind, as it does in a native build.
    fn undefined_from(&self, roots: &[SymbolId], skips_dead_code: bool) -> Result<Vec<Problem>> {
        let (mut pending, mut seen) = (roots.to_vec(), roots.iter().copied().collect::<FxHashSet<_>>());
        let mut problems = Vec::new();
        while let Some(user) = pending.pop().map(|id| &self.module[id]) {
            let pristine = compile::definition(user).ok().map(|(_, body)| body);
            let prepared = pristine.filter(|_| skips_dead_code).map(|body| {
                let mut body = Body::clone(body);
                jit_host_optimizers::prepare(self.module.types(), &mut body);
                body.compacted()
            });
            for constant in prepared.as_ref().map_or(user.constants(), |body| Ok(body.constants()))? {
                constant.for_each_symbol(&mut |id| match seen.insert(id) {
                    true if self.is_undefined(id) => {
                        let (inst, name) = (
                            pristine.and_then(|body| first_use(body, constant)),
                            self.module[id].name.clone(),
                        );
                        problems.push(Problem {
                            symbol: user.name.clone(),
                            inst,
                            error: Error::UndefinedSymbol(name),
                        });
                    }
                    true => pending.push(id),
                    false => {}
                });
            }
        }
        Ok(problems)
    }
}

/// What to call the addresses by which a body's code may reach its symbols.
fn names_in(resolver: &Resolver<'_>, body: &Body) -> FxHashMap<usize, String> {
    let (mut symbols, mut names) = (Vec::new(), FxHashMap::default());
    body.constants().iter().for_each(|constant| constant.for_each_symbol(&mut |id| symbols.push(id)));
    for id in symbols {
        let Some(name) = resolver.host.program().module.get(id).map(|symbol| symbol.name.clone()) else {
            continue;
        };
        let places = match resolver.symbol(id) {
            Ok(Target::Address(address @ 1..)) => vec![(address, "")],
            Ok(Target::Function { address, slot, jump }) => vec![(jump, ""), (address, ""), (slot, ".slot")],
            _ => Vec::new(),
        };
        names.extend(
            places
                .into_iter()
                .map(|(address, suffix)| (address, format!("@{}{suffix}", name.escape_debug()))),
        );
    }
    names
}

fn first_use(body: &Body, constant: &Constant) -> Option<Inst> {
    body.all_insts()
        .find(|&inst| body.operands(inst).iter().any(|&operand| body.as_constant(operand) == Some(constant)))
}
