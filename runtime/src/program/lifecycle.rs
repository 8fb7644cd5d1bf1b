//! Constructors and destructors.

use std::cmp::Reverse;

use jit_host_ir::{Constant, Linkage, Module, Symbol, SymbolId, Type, Unit};

use super::Program;
use crate::host::Shared;
use crate::platform::calls;
use crate::{Result, threads};

/// The priority of a constructor or destructor that states none.
const DEFAULT_PRIORITY: u64 = 65535;

/// What is to run around a unit's life, or around that of all the permanent ones.
#[derive(Default)]
pub(crate) struct Lifecycle {
    constructors: Vec<Hook>,
    destructors: Vec<Hook>,
}

#[derive(Clone, Copy)]
struct Hook {
    priority: u64,
    function: SymbolId,
    /// Whether it came from LLVM's list, and not from a variable in a special section.
    is_listed: bool,
    stage: Stage,
}

/// A destructor is due only once the constructors have run, since only then has anybody vouched for it.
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
        Self { constructors, destructors }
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
        self.hooks().any(|hook| hook.stage == Stage::Loaded)
    }

    pub(crate) fn functions(&self) -> impl Iterator<Item = SymbolId> {
        self.hooks().map(|hook| hook.function)
    }

    fn hooks(&self) -> impl Iterator<Item = &Hook> {
        self.constructors.iter().chain(&self.destructors)
    }
}

fn advance(hooks: &mut [Hook], from: Stage, to: Stage) -> Vec<Hook> {
    let waiting = hooks.iter_mut().filter(|hook| hook.stage == from);
    waiting.map(|hook| std::mem::replace(hook, Hook { stage: to, ..*hook })).collect()
}

/// # Safety
///
/// This runs the program's code.
pub(crate) unsafe fn construct(host: &Shared, owner: Option<Unit>) -> Result<()> {
    let mut due = host.program_mut().lifecycle_mut(owner).map_or_else(Vec::new, |lifecycle| {
        advance(&mut lifecycle.destructors, Stage::Loaded, Stage::Due);
        advance(&mut lifecycle.constructors, Stage::Loaded, Stage::Done)
    });
    due.sort_by_key(|hook| hook.priority);
    // SAFETY: the caller vouches for the code.
    due.into_iter().try_for_each(|hook| unsafe { run(host, hook) })
}

/// # Safety
///
/// This runs the program's code.
pub(crate) unsafe fn destruct(host: &Shared, owner: Option<Unit>) -> Result<()> {
    let take = |lifecycle: &mut Lifecycle| advance(&mut lifecycle.destructors, Stage::Due, Stage::Done);
    let mut due = host.program_mut().lifecycle_mut(owner).map_or_else(Vec::new, take);
    due.reverse();
    due.sort_by_key(|hook| Reverse(hook.priority));
    // SAFETY: the caller vouches for the code.
    due.into_iter().try_for_each(|hook| unsafe { run(host, hook) })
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
