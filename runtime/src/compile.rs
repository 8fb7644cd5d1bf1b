//! From a body to installed code, and the first call that asks for it.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use jit_host_backend::{DebuggerEntry, Effort, Source, ThreadState, with_stack};
use jit_host_ir::{
    Access, Align, Body, Constant, Function, IntPredicate, LazyBody, Name, Op, Symbol, SymbolId, SymbolKind,
    Type, Types, parallel,
};
use jit_host_optimizers::passes::complete_calls;
use jit_host_optimizers::tiering::{SafepointHooks, insert_safepoints, resolve_guards};

use crate::error::contain;
use crate::host::Shared;
use crate::process::gate::{self, NO_CODE};
use crate::process::lending;
use crate::program::linker::Resolver;
use crate::program::{Entry, Live, Slot};
use crate::registry::NamedCode;
use crate::sys::arch::{calls, trampolines};
use crate::sys::os::BlockedSignals;
use crate::tiering::{self, Callee, Profile};
use crate::working::Generating;
use crate::{Error, Result, Tier, Tiering, WorkingModule, fork, threads};

/// Compiling moves to a stack of its own if less than this is left.
const STACK_NEEDED: usize = 512 << 10;
/// Fewer than this are compiled sooner than a thread starts.
const BASELINE_FUNCTIONS_PER_THREAD: usize = 8;

/// One function's machine code, in the heap.
pub(crate) struct Installed {
    code: NamedCode,
    /// The addresses of the symbols that it refers to.
    pub(crate) uses: Box<[usize]>,
    /// What its counters and ticks belong to.
    pub(crate) profile: Option<Arc<Profile>>,
    /// The functions that it is likely to call first, until they have been queued for compiling.
    callees: Vec<Callee>,
}

impl Installed {
    pub(crate) fn address(&self) -> usize {
        self.range().start
    }

    pub(crate) fn range(&self) -> Range<usize> {
        self.code.range()
    }

    /// Says that it finishes a call which baseline code began.
    pub(crate) fn mark_as_continuation(&self) {
        self.code.mark_as_continuation();
    }
}

/// What a host's code calls at its safepoints.
pub(crate) fn safepoint_hooks(host: &Shared) -> SafepointHooks {
    let (heap, polls, parks) = (host.heap.range(), host.has_polls(), !host.config.sealed);
    SafepointHooks {
        poll: polls.then(|| (threads::POLLS_WANTED.as_ptr() as usize, trampolines::poll())),
        parking: parks.then(|| (trampolines::park(), trampolines::unpark())),
        check_stack: host.config.stack_checks.then(trampolines::check_stack),
        before_trap: trampolines::allow_trap(),
        heap: heap.start,
        heap_size: heap.len(),
    }
}

/// Adds what the runtime needs in every tier: version checks and safepoints.
pub(crate) fn add_runtime_checks(resolver: &Resolver<'_>, body: &mut Body) {
    let host = resolver.host;
    resolve_guards(&host.types, body, |build, callee, version| {
        match callee.and_then(|id| resolver.version_word(id)) {
            Some(word) => {
                let word = build.constant(Constant::bits(Type::PTR, word as u64));
                let access = Access { volatile: true, ..Access::plain(Align::EIGHT) };
                let current = build.inst(Op::Load(access), Type::I64, &[word]).into();
                build.icmp(IntPredicate::Eq, current, version)
            }
            None => build.constant(Constant::bool(false)),
        }
    });
    let hooks = crate::compile::safepoint_hooks(host);
    insert_safepoints(&host.types, body, &hooks, |callee| resolver.callee(callee));
}

/// Compiles and installs a body that has its [runtime checks](add_runtime_checks).
fn install(
    resolver: &Resolver<'_>,
    (symbol, name): (SymbolId, &Name),
    function: &Function,
    body: &Body,
    tier: Tier,
) -> Result<Installed> {
    let host = resolver.host;
    let source = Source { name, symbol, types: &host.types, function, body };
    let compiled = host.compiler.compile(&source, resolver, &host.heap, effort(tier))?;
    let code = host.making_room(|| host.heap.install(&compiled))?;
    host.counters.here().functions_compiled.add(1);
    if compiled.is_over_budget() {
        host.counters.here().over_budget.add(1);
    }
    host.perf_map.as_ref().inspect(|map| map.add(code.range(), name, tier));
    let description = host.config.debugger.then(|| DebuggerEntry::new(name, &compiled, &code)).transpose()?;
    let mut code = NamedCode::new(host.code_index.here(), name.clone(), code);
    code.description = description;
    Ok(Installed { code, uses: resolver.take_uses(), profile: None, callees: Vec::new() })
}

pub(crate) fn effort(tier: Tier) -> Effort {
    match tier {
        Tier::Baseline => Effort::Fast,
        Tier::Optimized => Effort::Best,
    }
}

/// The function and its body, of a symbol that must have one.
pub(crate) fn definition(symbol: &Symbol) -> Result<(&Function, &Arc<Body>)> {
    let (function, body) = lazy_definition(symbol)?;
    Ok((function, body.load()?))
}

fn lazy_definition(symbol: &Symbol) -> Result<(&Function, &LazyBody)> {
    let defined = symbol.as_function().and_then(|function| Some((function, function.body.as_ref()?)));
    Ok(defined.ok_or_else(|| jit_host_ir::Error::NoBody(symbol.name.clone()))?)
}

/// The function, and a copy of its body that has complete calls and nothing that the back end has to refuse unseen.
fn screened<'a>(resolver: &Resolver<'_>, symbol: &'a Symbol) -> Result<(&'a Function, Body)> {
    let (types, (function, pristine)) = (&resolver.host.types, lazy_definition(symbol)?);
    let mut body = pristine.copy()?;
    complete_calls(types, function, &mut body, |callee| resolver.declaration(callee));
    screen(types, symbol, Some(&body))?;
    Ok((function, body))
}

/// Fails with the first thing that the back end refuses in a definition that no pass has seen.
pub(crate) fn screen(types: &Types, symbol: &Symbol, body: Option<&Body>) -> Result<()> {
    jit_host_backend::screen(types, symbol, body).into_iter().next().map_or(Ok(()), |error| Err(error.into()))
}

/// The function, and its body as the baseline tier takes it.
pub(crate) fn prepared<'a>(resolver: &Resolver<'_>, symbol: &'a Symbol) -> Result<(&'a Function, Body)> {
    let (function, mut body) = screened(resolver, symbol)?;
    jit_host_optimizers::prepare(&resolver.host.types, &mut body);
    Ok((function, body))
}

/// Compiles a definition for the baseline tier.
pub(crate) fn baseline(
    resolver: &Resolver<'_>,
    id: SymbolId,
    symbol: &Symbol,
    version: u64,
) -> Result<Installed> {
    let (host, _span) = (resolver.host, tracing::info_span!("baseline", function = &*symbol.name).entered());
    let _state = ThreadState::set_aside();
    let (function, body) = prepared(resolver, symbol)?;
    let callees = if host.scheduler.has_workers() { tiering::likely_callees(&body) } else { Vec::new() };
    let prepared = body.finish();
    let profile = Profile::plan(host, id, symbol, version, &prepared)?;
    let mut body = Arc::unwrap_or_clone(prepared);
    add_runtime_checks(resolver, &mut body);
    profile.as_ref().inspect(|profile| profile.instrument(host, &mut body));
    let code = install(resolver, (id, &symbol.name), function, &body, Tier::Baseline)?;
    Ok(Installed { profile, callees, ..code })
}

/// Finds out whether a definition compiles, and keeps no code.
pub(crate) fn trial(host: &Shared, id: SymbolId, symbol: &Symbol) -> Result<()> {
    let resolver = Resolver::new(host, None);
    let (function, body) = prepared(&resolver, symbol)?;
    let source = Source { name: &symbol.name, symbol: id, types: &host.types, function, body: &body };
    host.compiler.compile(&source, &resolver, &host.heap, Effort::Fast)?;
    Ok(())
}

/// Compiles a body that has been optimized.
pub(crate) fn optimized(resolver: &Resolver<'_>, id: SymbolId, symbol: &Symbol) -> Result<Installed> {
    let _span = tracing::info_span!("compile optimized", function = &*symbol.name).entered();
    let _state = ThreadState::set_aside();
    let (function, mut body) = screened(resolver, symbol)?;
    add_runtime_checks(resolver, &mut body);
    install(resolver, (id, &symbol.name), function, &body, Tier::Optimized)
}

/// Runs the runtime's own work on a thread that JIT code lent it, whatever state that thread is in.
pub(crate) fn on_borrowed_thread(work: impl FnOnce() -> Result<()>) -> Result<()> {
    threads::while_parked(|| {
        let _signals = BlockedSignals::new();
        with_stack(if lending::has_lent_stacks() { usize::MAX } else { STACK_NEEDED }, || contain(work))
    })
}

/// The code for a call that has found its slot pointing at the detour.
pub(crate) fn code_for(host: &Shared, slot: &Slot) -> Result<usize> {
    loop {
        // Only a running thread may hold an address of code that is on no stack.
        match slot.gate.current(host.epoch()) {
            NO_CODE => match on_borrowed_thread(|| first_call(host, slot)) {
                // Unloading a unit gives it code for the calls under way, and only then takes its IR.
                Err(error) if slot.gate.current(host.epoch()) == NO_CODE => return Err(error),
                _ => {}
            },
            code => return Ok(code),
        }
    }
}

/// Makes progress towards a slot having code.
fn first_call(host: &Shared, slot: &Slot) -> Result<()> {
    let id = slot.symbol;
    let (symbol, entry, version) = {
        let program = host.program();
        let live = program.behind(slot)?;
        (program.module[id].clone(), live.entry.clone(), live.version)
    };
    let address = match &symbol.kind {
        SymbolKind::Function(Function { body: Some(_), .. }) => {
            let is_eager = host.config.tiering == Tiering::Optimized;
            return now(host, &entry, if is_eager { Tier::Optimized } else { Tier::Baseline });
        }
        SymbolKind::IFunc(ifunc) => {
            let resolver = Resolver::new(host, None).evaluate(&ifunc.target)?;
            // SAFETY: calling an ifunc runs its resolver, and the embedder has vouched for that call.
            unsafe { calls::call_address(resolver, [0; 3]) }
        }
        _ => match host.find_native(&symbol.name) {
            Some(address) => address,
            None => return generate(host, id, &symbol.name, version),
        },
    };
    if address == NO_CODE {
        return Err(Error::UndefinedSymbol(symbol.name));
    }
    // Native code has its own idea of these conventions.
    if let Some(Function { convention, .. }) =
        symbol.as_function().filter(|it| it.convention.guarantees_tail_calls())
    {
        return Err(Error::refused(&symbol.name, format!("native code cannot be called as `{convention}`")));
    }
    // An ifunc has no attributes to tell what it takes on the stack.
    let stack_bytes = symbol.as_function().map_or(Slot::VARIADIC, |_| slot.stack_bytes.load(Relaxed));
    let address = entry.way_to(host, address, stack_bytes)?;
    let program = host.program_mut();
    if program.version(id) == Some(version) {
        gate::switch(host.epoch(), &[entry.switch_to(address)], || ());
    }
    Ok(())
}

fn generate(host: &Shared, id: SymbolId, name: &Name, version: u64) -> Result<()> {
    let mut working = WorkingModule::new(&host.hold());
    working.generating = Some(Generating { function: id, own_versions: Vec::new() });
    let generated = host.config.generator.as_ref().map(|generate| generate(&mut working, name));
    if host.program().version(id) != Some(version) {
        return Ok(());
    }
    generated.transpose()?;
    Err(Error::UndefinedSymbol(name.clone()))
}

/// Gives a function code of at least this tier.
pub(crate) fn now(host: &Shared, entry: &Entry, tier: Tier) -> Result<()> {
    let (_state, _busy, id) = (ThreadState::set_aside(), fork::postpone(), entry.symbol);
    if tier == Tier::Optimized {
        return tiering::optimize_now(host, entry);
    }
    let mut program = host.program_mut();
    while program.behind(entry)?.best_code().is_none() {
        drop(program);
        ahead(host, entry)?;
        program = host.program_mut();
    }
    let baseline = program.live_mut(id).and_then(|live| live.baseline.as_mut());
    let callees = baseline.map(|code| std::mem::take(&mut code.callees)).unwrap_or_default();
    let callees: Vec<_> = callees.into_iter().filter(|&(callee, _)| program.lacks_code(callee)).collect();
    program.switch_to_best_code(host, &[id]);
    drop(program);
    host.scheduler.compile_ahead(&callees);
    Ok(())
}

/// Gives a function baseline code, unless it is redefined meanwhile. Its slot does not learn of that yet, so
/// its first call still comes by and has its own callees compiled ahead.
pub(crate) fn ahead(host: &Shared, entry: &Entry) -> Result<()> {
    let (_busy, id) = (fork::postpone(), entry.symbol);
    let _turn = entry.extra().compiling.lock();
    let (symbol, version) = {
        let program = host.program();
        match program.behind(entry)? {
            Live { baseline: None, version, .. } => (program.module[id].clone(), *version),
            _ => return Ok(()),
        }
    };
    let compiled = baseline(&Resolver::new(host, None), id, &symbol, version);
    match host.program_mut().live_mut(id).filter(|live| live.version == version) {
        Some(live) => live.baseline = Some(compiled?),
        None => host.counters.here().stale_rejected.add(1),
    }
    Ok(())
}

/// Compiles a function that may be called soon, and returns those of its likely callees that lack code.
pub(crate) fn guess(host: &Shared, id: SymbolId) -> Result<Vec<Callee>> {
    let entry = host.program().entry_lacking_code(id);
    let Some(entry) = entry.filter(|entry| !entry.extra().compiling.is_locked()) else {
        return Ok(Vec::new());
    };
    ahead(host, &entry)?;
    let program = host.program();
    let callees =
        program.live(id).and_then(|live| live.baseline.as_ref()).map_or(&[][..], |code| &code.callees);
    Ok(callees.iter().copied().filter(|&(callee, _)| program.lacks_code(callee)).collect())
}

pub(crate) fn everything(host: &Shared, tier: Tier) -> Result<()> {
    let program = host.program();
    let functions = program.module.defined_functions().map(|id| program.entry_of(id));
    let functions = functions.collect::<Result<Vec<_>>>()?;
    drop(program);
    let compile = |entry: &Entry| match now(host, entry, tier) {
        Err(Error::Unloaded) => Ok(()),
        outcome => outcome,
    };
    // The threads inherit these.
    let (_state, _signals) = (ThreadState::set_aside(), BlockedSignals::new());
    let share = if tier == Tier::Baseline { BASELINE_FUNCTIONS_PER_THREAD } else { 1 };
    parallel::try_map(&functions, share, compile).map(drop)
}

/// The file in which `perf` looks for the names of generated code.
pub(crate) struct PerfMap(File);

impl PerfMap {
    pub(crate) fn open() -> Result<Self> {
        let path = format!("/tmp/perf-{}.map", std::process::id());
        let opened = File::options().create(true).append(true).open(&path);
        opened.map(Self).map_err(|cause| Error::System(format!("cannot write {path}: {cause}")))
    }

    fn add(&self, range: Range<usize>, name: &str, tier: Tier) {
        let suffix = if tier == Tier::Baseline { " (baseline)" } else { "" };
        // A profile that lacks a name is no reason to stop the program.
        _ = (&self.0).write_all(
            format!("{:x} {:x} {}{suffix}\n", range.start, range.len(), name.escape_debug()).as_bytes(),
        );
    }
}
