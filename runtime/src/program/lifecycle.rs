//! Constructors and destructors.

use std::cmp::Reverse;
use std::sync::{Arc, OnceLock};
use std::thread::{self, ThreadId};

use jit_host_backend::Libraries;
use jit_host_ir::{Constant, Linkage, Module, Symbol, SymbolId, Type, Unit};

use super::Program;
use crate::Result;
use crate::host::Shared;
use crate::platform::calls;
use crate::threads::{self, exit_handlers};

/// The priority of a constructor or destructor that states none.
const DEFAULT_PRIORITY: u64 = 65535;

/// What is to run around a unit's life, or around that of all the permanent ones.
#[derive(Default)]
pub(crate) struct Lifecycle {
    constructors: Vec<Hook>,
    destructors: Vec<Hook>,
    runner: Option<Runner>,
}

/// The thread that is running constructors.
#[derive(Clone)]
struct Runner {
    thread: ThreadId,
    /// A forked child does not have that thread, and takes over.
    process: u32,
    is_done: Arc<OnceLock<()>>,
}

#[derive(Clone, Copy)]
struct Hook {
    priority: u64,
    function: SymbolId,
    /// Whether it came from LLVM's list, and not from a variable in a special section.
    is_listed: bool,
    stage: Stage,
}

/// A constructor is due once a thread has taken it on. So is a destructor then, since only then has anybody
/// vouched for it.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Loaded,
    Due,
    Done,
}

const LISTS: [(&str, &str); 2] = [("llvm.global_ctors", ".init_array"), ("llvm.global_dtors", ".fini_array")];

impl Lifecycle {
    /// Takes the appending lists out of a module: they speak to the linker, and are no data of the program.
    pub(crate) fn extract(module: &mut Module) -> Self {
        let types = module.types().clone();
        let mut hooks = [Vec::new(), Vec::new()];
        let mut lists = Vec::new();
        for (id, symbol) in module.symbols() {
            let Some(content) = symbol.as_global().and_then(|global| global.initializer.as_ref()) else {
                continue;
            };
            let is_list = is_list(symbol);
            lists.extend(is_list.then_some(id));
            for ((list, section), hooks) in LISTS.iter().zip(&mut hooks) {
                let mut add = |priority: Option<u64>, function: Option<SymbolId>| {
                    let priority = priority.unwrap_or(DEFAULT_PRIORITY);
                    hooks.extend(function.map(|function| Hook {
                        priority,
                        function,
                        is_listed: is_list,
                        stage: Stage::Loaded,
                    }));
                };
                if is_list && symbol.name == *list {
                    for entry in content.parts() {
                        let field = |index| entry.member(&types, index);
                        add(
                            field(0).and_then(|number| number.as_u64()),
                            field(1).and_then(|name| name.as_symbol()),
                        );
                    }
                } else if let Some(suffix) =
                    symbol.section.as_ref().and_then(|name| name.strip_prefix(section))
                {
                    content.for_each_symbol(&mut |function| {
                        add(suffix.trim_start_matches('.').parse().ok(), Some(function))
                    });
                }
            }
        }
        lists.into_iter().for_each(|id| _ = module.remove(id));
        let [constructors, destructors] = hooks;
        Self { constructors, destructors, runner: None }
    }

    /// Puts the lists back, into a copy of the main module.
    pub(crate) fn restore<'a>(
        all: impl Iterator<Item = &'a Self> + Clone,
        module: &mut Module,
    ) -> Result<()> {
        let types = module.types().clone();
        let entry_type = types.structure([Type::I32, Type::PTR, Type::PTR]);
        for (which, (name, _)) in LISTS.iter().enumerate() {
            let hooks =
                all.clone().flat_map(|lifecycle| [&lifecycle.constructors, &lifecycle.destructors][which]);
            let entry = |hook: &Hook| {
                let fields = [
                    Constant::bits(Type::I32, hook.priority),
                    Constant::symbol(hook.function),
                    Constant::zero(Type::PTR),
                ];
                Constant::aggregate(&types, entry_type, fields.into())
            };
            let entries: Vec<_> = hooks.filter(|hook| hook.is_listed).map(entry).collect();
            if !entries.is_empty() {
                let ty = types.array(entry_type, entries.len() as u64);
                let list = module.add_global(name, ty, Some(Constant::aggregate(&types, ty, entries)))?;
                module.edit(list, |list| list.linkage = Linkage::Appending)?;
            }
        }
        Ok(())
    }

    /// Adds a module's hooks, under the handles that its functions have in the main module.
    pub(crate) fn extend(&mut self, other: &Self, handle: impl Fn(SymbolId) -> Option<SymbolId>) {
        let moved = |hook: &Hook| Some(Hook { function: handle(hook.function)?, ..*hook });
        self.constructors.extend(other.constructors.iter().filter_map(moved));
        self.destructors.extend(other.destructors.iter().filter_map(moved));
    }

    pub(crate) fn is_pending(&self) -> bool {
        self.hooks().any(|hook| hook.stage == Stage::Loaded) || self.other_runner().is_some()
    }

    fn other_runner(&self) -> Option<&Runner> {
        self.runner.as_ref().filter(|runner| runner.thread != thread::current().id())
    }

    pub(crate) fn functions(&self) -> impl Iterator<Item = SymbolId> {
        self.hooks().map(|hook| hook.function)
    }

    fn hooks(&self) -> impl Iterator<Item = &Hook> {
        self.constructors.iter().chain(&self.destructors)
    }
}

impl Hook {
    /// Moves it on if it is at this stage, and returns whether it was.
    fn advance(&mut self, from: Stage, to: Stage) -> bool {
        let is_there = self.stage == from;
        if is_there {
            self.stage = to;
        }
        is_there
    }
}

/// Moves on the hooks that are at this stage, and returns their positions, the highest priority number first.
fn advance_all(hooks: &mut [Hook], from: Stage, to: Stage) -> Vec<usize> {
    let mut moved: Vec<_> = (0..hooks.len()).filter(|&at| hooks[at].advance(from, to)).collect();
    moved.sort_by_key(|&at| Reverse((hooks[at].priority, at)));
    moved
}

/// One thread's turn at running constructors. Those that it does not get to stay for the next.
struct Turn<'a> {
    host: &'a Shared,
    owner: Option<Unit>,
    /// Positions among the constructors. The last runs first.
    due: Vec<usize>,
    /// The same thread's, if a constructor has begun this turn.
    outer: Option<Runner>,
    is_done: Arc<OnceLock<()>>,
}

impl<'a> Turn<'a> {
    fn wait_for(host: &'a Shared, owner: Option<Unit>) -> Option<Self> {
        loop {
            let mut program = host.program_mut();
            let lifecycle = program.lifecycle_mut(owner)?;
            if let Some(other) = lifecycle.other_runner().cloned() {
                if other.process == std::process::id() {
                    drop(program);
                    other.is_done.wait();
                    continue;
                }
                lifecycle.runner = None;
                advance_all(&mut lifecycle.constructors, Stage::Due, Stage::Loaded);
            }
            advance_all(&mut lifecycle.destructors, Stage::Loaded, Stage::Due);
            let due = advance_all(&mut lifecycle.constructors, Stage::Loaded, Stage::Due);
            if due.is_empty() {
                return None;
            }
            let (thread, process, is_done) = (thread::current().id(), std::process::id(), Arc::default());
            let outer = lifecycle.runner.replace(Runner { thread, process, is_done: Arc::clone(&is_done) });
            return Some(Self { host, owner, due, outer, is_done });
        }
    }
}

impl Iterator for Turn<'_> {
    type Item = Hook;

    fn next(&mut self) -> Option<Hook> {
        let mut program = self.host.program_mut();
        let constructors = &mut program.lifecycle_mut(self.owner)?.constructors;
        let mut due = std::iter::from_fn(|| self.due.pop());
        due.find(|&at| constructors[at].advance(Stage::Due, Stage::Done)).map(|at| constructors[at])
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if let Some(lifecycle) = self.host.program_mut().lifecycle_mut(self.owner) {
            for &at in &self.due {
                lifecycle.constructors[at].advance(Stage::Due, Stage::Loaded);
            }
            lifecycle.runner = self.outer.take();
        }
        _ = self.is_done.set(());
    }
}

/// # Safety
///
/// This runs the program's code.
pub(crate) unsafe fn construct(host: &Shared, owner: Option<Unit>) -> Result<()> {
    let Some(mut turn) = Turn::wait_for(host, owner) else { return Ok(()) };
    // SAFETY: the caller vouches for the code.
    turn.try_for_each(|hook| unsafe { run(host, hook) })
}

/// Runs them all, and returns the first error. It waits for no constructor, since that may be waiting for a
/// thread that calls `exit`.
///
/// # Safety
///
/// This runs the program's code.
pub(crate) unsafe fn destruct(host: &Shared, owner: Option<Unit>) -> Result<()> {
    let take = |Lifecycle { destructors, .. }: &mut Lifecycle| {
        advance_all(destructors, Stage::Due, Stage::Done).into_iter().map(|at| destructors[at]).collect()
    };
    let due = host.program_mut().lifecycle_mut(owner).map_or_else(Vec::new, take);
    let mut outcome = Ok(());
    for hook in due {
        // SAFETY: the caller vouches for the code.
        outcome = outcome.and(unsafe { run(host, hook) });
    }
    outcome
}

/// Runs the exit handlers and the destructors of a unit or a host that ends.
pub(crate) fn end(host: &Shared, owner: Option<Unit>, libraries: Option<&Libraries>, lends_code: bool) {
    // SAFETY: those are due only if the embedder has vouched for the program by running its code.
    unsafe {
        libraries.inspect(|libraries| exit_handlers::run_all_of(libraries));
        _ = destruct(host, owner);
        // A destructor may have registered more.
        libraries.inspect(|libraries| exit_handlers::run_all_of(libraries));
        // Only code that is lent can have left a handler with the C library itself.
        libraries.filter(|_| lends_code).inspect(|libraries| libraries.finalize());
    }
}

unsafe fn run(host: &Shared, hook: Hook) -> Result<()> {
    let locate = |program: &Program| match &program.binding(program.unaliased(hook.function))?.place {
        super::Place::Function(live) => Some(Ok(live.entry.clone())),
        &super::Place::Native(address) => (address != 0).then_some(Err(address)),
        _ => None,
    };
    let Some(found) = locate(&host.program()) else { return Ok(()) };
    // SAFETY: a hook needs no arguments, and the caller vouches for what it does.
    unsafe {
        match found {
            Ok(entry) => _ = calls::call(calls::Callee::new(&entry), std::iter::empty()),
            Err(native) => _ = calls::call_address(native),
        }
    }
    threads::outcome()
}

/// Is it one of LLVM's own lists, which get no memory?
pub(crate) fn is_list(symbol: &Symbol) -> bool {
    symbol.linkage == Linkage::Appending && symbol.name.starts_with("llvm.")
}
