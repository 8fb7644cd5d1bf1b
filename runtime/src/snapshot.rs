//! Copies of a running program, as plain IR.

use jit_host_ir::mover::{Mover, ValueMap};
use jit_host_ir::{Body, Constant, Intrinsic, Linkage, Module, Op, Symbol, SymbolId};
use jit_host_optimizers::tiering::resolve_guards;

use crate::program::Program;
use crate::program::lifecycle::Lifecycle;
use crate::{Host, Result, Version};

/// Taking copies.
impl Host {
    /// A copy of the program with every function's pristine body and every variable's first value.
    pub fn pristine_module(&self) -> Result<Module> {
        snapshot(&self.shared().program(), Version::Pristine)
    }

    /// A copy of the program with the body that each function runs now. It is plain IR too: it has no
    /// counters, no version checks and no addresses of this process.
    pub fn current_module(&self) -> Result<Module> {
        snapshot(&self.shared().program(), Version::Current)
    }
}

fn snapshot(program: &Program, version: Version) -> Result<Module> {
    let mut module = program.module.clone();
    if version == Version::Current {
        for id in program.module.defined_functions() {
            if let Some(optimized) = program.live(id).and_then(|live| live.optimized.as_ref()) {
                module.set_body(id, optimized.body.clone())?;
            }
        }
    }
    share_imports(&mut module)?;
    let lifecycles = program.private_units.values().map(|unit| &unit.lifecycle);
    Lifecycle::restore([&program.lifecycle].into_iter().chain(lifecycles), &mut module)?;
    settle_guards(&mut module, |callee, version| program.version(callee) == Some(version))?;
    Ok(module)
}

/// A private unit has some imports to itself, such as `atexit`. Plain IR has one declaration of each.
fn share_imports(module: &mut Module) -> Result<()> {
    let own = module.symbols().filter(|(_, symbol)| symbol.linkage.is_local() && !symbol.is_defined());
    let own: Vec<_> = own.map(|(id, _)| id).collect();
    if own.is_empty() {
        return Ok(());
    }
    let mut values = ValueMap::default();
    for &id in &own {
        let plain = Symbol { linkage: Linkage::External, ..module[id].clone() };
        let shared = module.lookup(None, &plain.name).map_or_else(|| module.add(plain), Ok)?;
        values.insert(id, module.address_of(shared));
    }
    let users: Vec<_> =
        module.symbols().filter(|(_, symbol)| symbol.is_defined()).map(|(id, _)| id).collect();
    Mover::new(&module.clone()).values(values).plan(module, &users)?.commit(module);
    own.into_iter().for_each(|id| _ = module.remove(id));
    Ok(())
}

/// Replaces each check of an inlined callee's version with its answer.
pub(crate) fn settle_guards(module: &mut Module, is_current: impl Fn(SymbolId, u64) -> bool) -> Result<()> {
    for id in module.defined_functions().collect::<Vec<_>>() {
        let body = module.body(id)?;
        if body.all_insts().any(|inst| body[inst].op == Op::Intrinsic(Intrinsic::IsCurrent)) {
            let mut body = Body::clone(body);
            resolve_guards(module.types(), &mut body, |build, callee, version| {
                let answer = callee
                    .zip(build.body.as_u64(version))
                    .is_some_and(|(callee, version)| is_current(callee, version));
                build.constant(Constant::bool(answer))
            });
            module.set_body(id, body)?;
        }
    }
    Ok(())
}
