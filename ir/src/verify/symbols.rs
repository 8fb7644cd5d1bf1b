//! Symbols apart from their bodies: names, linkage, declarations, initializers and aliases.

use super::{Check, Scope};
use crate::{
    CastOp, Constant, ConstantKind, Function, Global, Linkage, Module, Op, Symbol, SymbolId, SymbolKind,
    Type, TypeKind, Visibility,
};

/// How many steps may lie between an alias and the objects that it names.
const MAX_ALIAS_STEPS: u32 = 1024;
const MAX_PREFIX_BYTES: u64 = 1 << 16;

impl Scope<'_> {
    pub(super) fn symbol(self, module: &Module, id: SymbolId, symbol: &Symbol) -> Check {
        ensure!(
            !symbol.name.is_empty() && !symbol.name.contains('\0'),
            "a name cannot be empty or hold a NUL"
        );
        ensure!(symbol.address_space <= Type::MAX_ADDRESS_SPACE, "the address space is out of range");
        ensure!(
            !symbol.linkage.is_local() || symbol.visibility == Visibility::Default,
            "a local symbol must have default visibility"
        );
        let linkage_fits = match symbol.linkage {
            Linkage::ExternWeak => !symbol.is_defined(),
            Linkage::Common | Linkage::Appending => symbol.as_global().is_some(),
            _ => true,
        };
        ensure!(linkage_fits, "it cannot have `{}` linkage", symbol.linkage.keyword());

        match &symbol.kind {
            SymbolKind::Function(function) => self.function(symbol, function)?,
            SymbolKind::Global(global) => self.global(symbol, global)?,
            SymbolKind::Alias(alias) => {
                self.target(symbol, alias.ty, &alias.target)?;
                self.same("the aliasee's type", alias.target.ty, Type::pointer(symbol.address_space))?;
                aliasee(module, id, &alias.target)?;
            }
            SymbolKind::IFunc(ifunc) => {
                self.target(symbol, ifunc.ty, &ifunc.target)?;
                let resolver = named_object(module, &ifunc.target).filter(|resolver| resolver.is_defined());
                let resolver = resolver.and_then(Symbol::as_function);
                let signature = resolver.and_then(|function| self.types.signature(function.ty));
                ensure!(
                    signature.is_some_and(|signature| signature.result.is_pointer()),
                    "an ifunc's resolver must be a defined function that returns a pointer"
                );
            }
        }
        Ok(())
    }

    fn prefix(self, prefix: &Constant) -> Check {
        self.constant(prefix)?;
        let mut is_plain = true;
        prefix.for_each_symbol(&mut |_| is_plain = false);
        ensure!(is_plain, "prefix data that names a symbol is unsupported");
        ensure!(
            self.types.layout(prefix.ty).is_some_and(|layout| layout.size <= MAX_PREFIX_BYTES),
            "prefix data must have a size, of at most {MAX_PREFIX_BYTES} bytes"
        );
        Ok(())
    }

    fn function(self, symbol: &Symbol, function: &Function) -> Check {
        let signature = self.signature(function.ty)?;
        ensure!(symbol.thread_local.is_none(), "a function cannot be thread-local");
        if symbol.name.starts_with("llvm.") {
            ensure!(function.body.is_none(), "an intrinsic cannot be defined");
        } else {
            let passes = |ty| signature.params.contains(&ty) || signature.result == ty;
            ensure!(
                !passes(Type::METADATA) && !passes(Type::TOKEN),
                "only intrinsics pass metadata or tokens"
            );
        }
        if let Some(prefix) = &function.prefix {
            self.prefix(prefix)?;
        }
        self.convention(function.convention)?;
        self.attribute_values(&function.attributes)?;
        self.attribute_places(
            &function.attributes,
            signature.result,
            &signature.params,
            signature.params.len(),
        )
    }

    fn global(self, symbol: &Symbol, global: &Global) -> Check {
        self.well_formed(global.ty)?;
        let is_data = global.ty.is_scalar() || global.ty.is_interned() && !global.ty.is_function();
        ensure!(is_data, "a global variable cannot be of type {}", self.spell(global.ty));
        self.attribute_values(&global.attributes)?;
        if symbol.linkage == Linkage::Appending {
            let is_array = matches!(self.types.kind(global.ty), Some(TypeKind::Array { .. }));
            ensure!(is_array, "only an array can have `appending` linkage");
        }
        if matches!(&*symbol.name, "llvm.global_ctors" | "llvm.global_dtors") {
            let entry = self.types.member(global.ty, 0).filter(|_| symbol.linkage == Linkage::Appending);
            let field = |index| entry.and_then(|entry| self.types.member(entry, index));
            let is_entry = entry.and_then(|entry| self.types.member_count(entry)) == Some(3)
                && field(0) == Some(Type::I32)
                && [1, 2].map(field).iter().all(|field| field.is_some_and(Type::is_pointer));
            ensure!(
                is_entry || !symbol.is_defined(),
                "it must be an `appending` array of {{ i32, ptr, ptr }}"
            );
        }
        let Some(initializer) = &global.initializer else { return Ok(()) };
        self.constant(initializer)?;
        self.same("the initializer's type", initializer.ty, global.ty)?;
        ensure!(
            symbol.linkage != Linkage::Common
                || initializer.is_zero() && !global.constant && symbol.comdat.is_none(),
            "a `common` global must start as zero, and be neither constant nor in a comdat"
        );
        Ok(())
    }

    fn target(self, symbol: &Symbol, ty: Type, target: &Constant) -> Check {
        self.well_formed(ty)?;
        ensure!(ty.is_scalar() || ty.is_interned(), "@{} cannot be of type {}", symbol.name, self.spell(ty));
        self.constant(target)
    }
}

/// The function or variable that a constant is the address of, through casts and aliases.
fn named_object<'a>(module: &'a Module, mut constant: &'a Constant) -> Option<&'a Symbol> {
    for _ in 0..MAX_ALIAS_STEPS {
        constant = match &constant.kind {
            ConstantKind::Expression(cast) if cast.op == Op::Cast(CastOp::AddrSpaceCast) => {
                cast.operands.first()?
            }
            _ => match module.get(constant.as_symbol()?)? {
                Symbol { kind: SymbolKind::Alias(alias), .. } => &alias.target,
                object => return Some(object),
            },
        };
    }
    None
}

/// Checks that an alias leads to definitions, and not back to itself.
fn aliasee(module: &Module, alias: SymbolId, target: &Constant) -> Check {
    let is_address = matches!(target.kind, ConstantKind::Symbol(_) | ConstantKind::Expression(_));
    ensure!(is_address, "an alias must name a symbol or a constant expression");
    let (mut pending, mut steps) = (vec![target], 0);
    while let Some(constant) = pending.pop() {
        steps += 1;
        ensure!(steps <= MAX_ALIAS_STEPS, "the alias leads through a cycle or over {MAX_ALIAS_STEPS} steps");
        pending.extend(constant.parts());
        let Some(id) = constant.as_symbol() else { continue };
        ensure!(id != alias, "the alias leads back to itself");
        let reached = module.get(id).ok_or_else(|| fault!("the alias leads out of the module"))?;
        ensure!(
            reached.is_defined(),
            "an alias must name a definition, and @{} is only declared",
            reached.name
        );
        if let SymbolKind::Alias(next) = &reached.kind {
            ensure!(!reached.linkage.is_interposable(), "the alias names @{}, a weak alias", reached.name);
            pending.push(&next.target);
        }
    }
    Ok(())
}
