//! The lists of constructors and destructors, and how far they have been run.

use std::cmp::Reverse;
use std::sync::{Arc, OnceLock};
use std::thread::{self, ThreadId};

use jit_host_ir::{Constant, Linkage, Module, Symbol, SymbolId, Type};

use crate::process::error::Result;

/// The priority of a constructor or destructor that states none.
const DEFAULT_PRIORITY: i64 = 65535;

/// What is to run around a unit's life, or around that of all the permanent ones.
#[derive(Default)]
pub(crate) struct Lifecycle {
    pub(crate) constructors: Vec<Hook>,
    pub(crate) destructors: Vec<Hook>,
    pub(crate) runner: Option<Runner>,
}

/// The thread that is running constructors.
#[derive(Clone)]
pub(crate) struct Runner {
    pub(crate) thread: ThreadId,
    /// A forked child does not have that thread, and takes over.
    pub(crate) process: u32,
    pub(crate) is_done: Arc<OnceLock<()>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Hook {
    priority: i64,
    pub(crate) function: SymbolId,
    /// Whether it came from LLVM's list, and not from a variable in a special section.
    is_listed: bool,
    stage: Stage,
}

/// A constructor is due once a thread has taken it on. So is a destructor then, since only then has anybody
/// vouched for it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stage {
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
        let lifecycle = Self::of(module);
        let lists: Vec<_> =
            module.symbols().filter(|(_, symbol)| is_list(symbol)).map(|(id, _)| id).collect();
        for id in lists {
            module.remove(id);
        }
        lifecycle
    }

    pub(crate) fn of(module: &Module) -> Self {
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
        for (_, symbol) in module.symbols() {
            let Some(content) = symbol.as_global().and_then(|global| global.initializer.as_ref()) else {
                continue;
            };
            if is_list(symbol) {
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
        self.hooks().any(Hook::is_waiting) || self.other_runner().is_some()
    }

    pub(super) fn has_destructors_due(&self) -> bool {
        self.destructors.iter().any(|hook| hook.stage == Stage::Due)
    }

    pub(crate) fn other_runner(&self) -> Option<&Runner> {
        self.runner.as_ref().filter(|runner| runner.thread != thread::current().id())
    }

    pub(crate) fn functions(&self) -> impl Iterator<Item = SymbolId> {
        self.hooks().map(|hook| hook.function)
    }

    pub(crate) fn hooks(&self) -> impl Iterator<Item = &Hook> {
        self.constructors.iter().chain(&self.destructors)
    }
}

impl Hook {
    /// Has no thread taken it on yet?
    pub(crate) fn is_waiting(&self) -> bool {
        self.stage == Stage::Loaded
    }

    /// Moves it on if it is at this stage, and returns whether it was.
    pub(crate) fn advance(&mut self, from: Stage, to: Stage) -> bool {
        let is_there = self.stage == from;
        if is_there {
            self.stage = to;
        }
        is_there
    }

    /// Moves on the hooks that are at this stage, and returns their positions, the highest priority number first.
    pub(crate) fn advance_all(hooks: &mut [Self], from: Stage, to: Stage) -> Vec<usize> {
        let mut moved = Vec::new();
        for (position, hook) in hooks.iter_mut().enumerate() {
            if hook.advance(from, to) {
                moved.push(position);
            }
        }
        moved.sort_by_key(|&at| Reverse((hooks[at].priority, at)));
        moved
    }
}

/// Is it one of LLVM's own lists, which get no memory?
pub(crate) fn is_list(symbol: &Symbol) -> bool {
    symbol.linkage == Linkage::Appending && symbol.name.starts_with("llvm.")
}
