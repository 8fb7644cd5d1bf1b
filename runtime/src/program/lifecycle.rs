//! Constructors and destructors.

use std::cmp::Reverse;
use std::ffi::{CString, c_char};
use std::os::unix::ffi::OsStringExt;
use std::ptr;
use std::sync::{Arc, LazyLock, OnceLock};
use std::thread::{self, ThreadId};

use jit_host_backend::Libraries;
use jit_host_ir::{Constant, Linkage, Module, Symbol, SymbolId, Type, Unit};

use super::Program;
use crate::host::Shared;
use crate::process::{exit_handlers, hooks};
use crate::{Result, fork};

/// The priority of a constructor or destructor that states none.
const DEFAULT_PRIORITY: i64 = 65535;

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
    priority: i64,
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

/// LLVM's lists of constructors and of destructors.
const LISTS: [&str; 2] = ["llvm.global_ctors", "llvm.global_dtors"];

/// A section of pointers to hooks.
#[derive(Clone, Copy, PartialEq)]
struct Table {
    /// Its place in [`LISTS`].
    list: usize,
    priority: i64,
    /// The older sections count priorities down, and are read from the end.
    is_reversed: bool,
}

impl Table {
    fn named(section: &str) -> Option<Self> {
        let name = section.strip_prefix('.')?;
        let (stem, number) =
            name.split_once('.').map_or((name, None), |(stem, rest)| (stem, rest.parse().ok()));
        let number = number.map(|number: u16| i64::from(number));
        let (list, is_reversed) = match stem {
            "preinit_array" => return Some(Self { list: 0, priority: -1, is_reversed: false }),
            "init_array" => (0, false),
            "fini_array" => (1, false),
            "ctors" => (0, true),
            "dtors" => (1, true),
            _ => return None,
        };
        let priority = number.map(|number| if is_reversed { DEFAULT_PRIORITY - number } else { number });
        Some(Self { list, priority: priority.unwrap_or(DEFAULT_PRIORITY), is_reversed })
    }
}

impl Lifecycle {
    /// Takes the appending lists out of a module: they speak to the linker, and are no data of the program.
    pub(crate) fn extract(module: &mut Module) -> Self {
        let types = module.types().clone();
        let hook =
            |priority, function, is_listed| Hook { priority, function, is_listed, stage: Stage::Loaded };
        // A linker keeps together what is in one section, and here that is one priority, old or new.
        let mut sections: Vec<(Table, Vec<Hook>)> = Vec::new();
        let mut add = |table: Table, hook: Hook| match sections.iter_mut().find(|(known, _)| *known == table)
        {
            Some((_, hooks)) => hooks.push(hook),
            None => sections.push((table, vec![hook])),
        };
        let mut lists = Vec::new();
        for (id, symbol) in module.symbols() {
            let Some(content) = symbol.as_global().and_then(|global| global.initializer.as_ref()) else {
                continue;
            };
            if is_list(symbol) {
                lists.push(id);
                let Some(list) = LISTS.iter().position(|list| symbol.name == *list) else { continue };
                for entry in content.parts() {
                    let field = |index| entry.member(&types, index);
                    let priority =
                        field(0).and_then(|number| number.as_u64()).map_or(DEFAULT_PRIORITY, |it| it as i64);
                    if let Some(function) = field(1).and_then(|name| name.as_symbol()) {
                        add(Table { list, priority, is_reversed: false }, hook(priority, function, true));
                    }
                }
            } else if let Some(table) = symbol.section.as_deref().and_then(Table::named) {
                content.for_each_symbol(&mut |function| add(table, hook(table.priority, function, false)));
            }
        }
        lists.into_iter().for_each(|id| _ = module.remove(id));
        let mut all = [Vec::new(), Vec::new()];
        for (table, mut hooks) in sections {
            if table.is_reversed {
                hooks.reverse();
            }
            all[table.list].extend(hooks);
        }
        let [constructors, destructors] = all;
        Self { constructors, destructors, runner: None }
    }

    /// Puts the lists back, into a copy of the main module.
    pub(crate) fn restore<'a>(
        all: impl Iterator<Item = &'a Self> + Clone,
        module: &mut Module,
    ) -> Result<()> {
        let types = module.types().clone();
        let entry_type = types.structure([Type::I32, Type::PTR, Type::PTR]);
        for (which, name) in LISTS.iter().enumerate() {
            let hooks =
                all.clone().flat_map(|lifecycle| [&lifecycle.constructors, &lifecycle.destructors][which]);
            let entry = |hook: &Hook| {
                let fields = [
                    Constant::int(Type::I32, hook.priority),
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

/// The process's own `argv`, which is what the constructors of a shared library get.
pub(crate) fn process_arguments() -> *mut *mut c_char {
    static ARGUMENTS: LazyLock<usize> = LazyLock::new(|| {
        let words =
            std::env::args_os().map(|word| CString::new(word.into_vec()).unwrap_or_default().into_raw());
        words.chain([ptr::null_mut()]).collect::<Vec<_>>().leak().as_mut_ptr().expose_provenance()
    });
    let _busy = fork::postpone();
    ptr::with_exposed_provenance_mut(*ARGUMENTS)
}

/// Runs the constructors. As with glibc, each gets `argc`, `argv` and `envp`.
///
/// # Safety
///
/// This runs the program's code. The arguments end in null.
pub(crate) unsafe fn construct(
    host: &Shared,
    owner: Option<Unit>,
    arguments: *mut *mut c_char,
) -> Result<()> {
    unsafe extern "C" {
        static mut environ: *mut *mut c_char;
    }
    let Some(mut turn) = Turn::wait_for(host, owner) else { return Ok(()) };
    // SAFETY: the caller vouches for the code and the arguments.
    unsafe {
        let count = (0..).take_while(|&at| !arguments.add(at).read().is_null()).count();
        turn.try_for_each(|hook| {
            run(host, hook, Some([count, arguments.expose_provenance(), environ.expose_provenance()]))
        })
    }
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
        outcome = outcome.and(unsafe { run(host, hook, None) });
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

unsafe fn run(host: &Shared, hook: Hook, arguments: Option<[usize; 3]>) -> Result<()> {
    let locate = |program: &Program| match &program.binding(program.unaliased(hook.function))?.place {
        super::Place::Function(live) => Some(live.entry.address()),
        &super::Place::Native(address) => (address != 0).then_some(address),
        _ => None,
    };
    let Some(address) = locate(&host.program()) else { return Ok(()) };
    // SAFETY: a hook takes at most these arguments, and the caller vouches for what it does.
    unsafe {
        match arguments {
            Some(arguments) => hooks::call(address, arguments).map(drop),
            None => hooks::call_finalizer(address, 0),
        }
    }
}

/// Is it one of LLVM's own lists, which get no memory?
pub(crate) fn is_list(symbol: &Symbol) -> bool {
    symbol.linkage == Linkage::Appending && symbol.name.starts_with("llvm.")
}
