//! LLVM's `gc "shadow-stack"`: each call links its roots into the list at `@llvm_gc_root_chain`.
//!
//! An entry is `{ ptr next, ptr map, roots... }`, and its map `{ i32 roots, i32 described, [described x ptr] }`. The roots
//! that have metadata come first. The map lies in the frame, behind the roots, so a function needs no constant of its own.

use jit_host_ir::{
    Block, Body, Builder, Constant, Flags, Global, Inst, InstData, Known, Linkage, Module, Op, Result,
    Substitution, Symbol, SymbolId, SymbolKind, Type, Types, Value,
};

use crate::tiering::insertion_point;

const STRATEGY: &str = "gc \"shadow-stack\"";
const ROOT: &str = "llvm.gcroot";
const READ: &str = "llvm.gcread";
const WRITE: &str = "llvm.gcwrite";
const CHAIN: &str = "llvm_gc_root_chain";
/// It runs cleanups, and catches nothing.
const PERSONALITY: &str = "__gcc_personality_v0";

/// Rewrites `llvm.gcroot` in the functions that use the shadow stack, and makes plain accesses of `llvm.gcread` and
/// `llvm.gcwrite` in any. A use that LLVM's verifier rejects stays, for the back end to refuse.
pub fn lower_shadow_stack(module: &mut Module) -> Result<()> {
    let [root, read, write] = [ROOT, READ, WRITE].map(|name| module.lookup(None, name));
    if [root, read, write] == [None; 3] {
        return Ok(());
    }
    let types = module.types().clone();
    for function in module.defined_functions().collect::<Vec<_>>() {
        let mut body = Body::clone(module.body(function)?);
        let has_barriers = lower_barriers(&types, &mut body, read, write);
        let roots = root
            .filter(|_| is_chained(&module[function]))
            .map_or(Vec::new(), |root| take_roots(&mut body, root));
        if !roots.is_empty() {
            let chain = chain(module)?;
            let linked = link(&types, &mut body, module.address_of(chain), &roots);
            unlink(module, &mut body, linked)?;
        }
        if has_barriers || !roots.is_empty() {
            module.set_body(function, body)?;
        }
    }
    Ok(())
}

/// Is it a call that [`lower_shadow_stack`] is there for?
pub fn is_for_shadow_stack(module: &Module, function: SymbolId, body: &Body, call: Inst) -> bool {
    match body.direct_callee(call).map(|callee| &*module[callee].name) {
        Some(ROOT) => is_chained(&module[function]),
        name => matches!(name, Some(READ | WRITE)),
    }
}

fn is_chained(function: &Symbol) -> bool {
    function.remarks.iter().any(|remark| remark == STRATEGY)
}

fn lower_barriers(types: &Types, body: &mut Body, read: Option<SymbolId>, write: Option<SymbolId>) -> bool {
    let access =
        jit_host_ir::Access::plain(types.layout(Type::PTR).map_or(jit_host_ir::Align::ONE, |it| it.align));
    let mut has_any = false;
    for call in body.all_insts().filter(|&inst| matches!(body[inst].op, Op::Call(_))).collect::<Vec<_>>() {
        let Some(callee) = body.direct_callee(call) else { continue };
        let (op, operands) = match *body.arguments(call) {
            [_, place] if Some(callee) == read => (Op::Load(access), vec![place]),
            [value, _, place] if Some(callee) == write => (Op::Store(access), vec![value, place]),
            _ => continue,
        };
        let mut data = InstData::new(op, body[call].ty);
        data.details = body.same_place(call);
        body.replace(call, data, &operands);
        has_any = true;
    }
    has_any
}

/// Removes the calls of `llvm.gcroot`, and returns each one's `alloca` and metadata.
fn take_roots(body: &mut Body, intrinsic: SymbolId) -> Vec<(Inst, Value)> {
    let mut roots = Vec::<(Inst, Value)>::new();
    for block in body.blocks() {
        for inst in body.take_insts(block) {
            let root = match *body.arguments(inst) {
                _ if body.direct_callee(inst) != Some(intrinsic) || body[inst].op.is_terminator() => None,
                [local, metadata] if metadata.is_constant() && crate::analysis::is_local(body, local) => {
                    local.as_inst().map(|local| (local, metadata))
                }
                _ => None,
            };
            match root {
                Some(root) if roots.iter().any(|known| known.0 == root.0) => {}
                Some(root) => roots.push(root),
                None => body.append(block, inst),
            }
        }
    }
    roots.sort_by_key(|&(_, metadata)| body.as_constant(metadata).is_some_and(Constant::is_zero));
    roots
}

/// As in LLVM, a module that does not define the list gets a copy that gives way to any other.
fn chain(module: &mut Module) -> Result<SymbolId> {
    let empty = Some(Constant::zero(Type::PTR));
    let chain = match module.lookup(None, CHAIN) {
        Some(chain) if module[chain].is_defined() || module[chain].thread_local.is_some() => {
            return Ok(chain);
        }
        Some(chain) => chain,
        None => module.add_global(CHAIN, Type::PTR, None)?,
    };
    module.edit(chain, |symbol: &mut Symbol| {
        if let SymbolKind::Global(Global { initializer, .. }) = &mut symbol.kind {
            (*initializer, symbol.linkage) = (empty, Linkage::LinkOnceOdr);
        }
    })?;
    Ok(chain)
}

/// Moves the roots into an entry, and pushes that. Returns the list's address and its former head.
fn link(types: &Types, body: &mut Body, chain: Constant, roots: &[(Inst, Value)]) -> (Value, Value) {
    let type_of = |&(local, _): &(Inst, Value)| match body[local].op {
        Op::Alloca(ty, _) => ty,
        _ => unreachable!("a root is an `alloca`"),
    };
    let is_described =
        |&&(_, metadata): &&(Inst, Value)| !body.as_constant(metadata).is_some_and(Constant::is_zero);
    let described: Vec<Value> =
        roots.iter().take_while(is_described).map(|&(_, metadata)| metadata).collect();
    let map = types.structure([Type::I32, Type::I32, types.array(Type::PTR, described.len() as u64)]);
    let fields: Vec<Type> =
        [Type::PTR; 2].into_iter().chain(roots.iter().map(type_of)).chain([map]).collect();
    let ty = types.structure(&fields[..]);
    for block in body.blocks() {
        body.insts_mut(block).retain(|inst| roots.iter().all(|(local, _)| local != inst));
    }
    let entry = Builder::new(types, body).alloca(ty);
    let (start, mut substitution) =
        ((Block::ENTRY, insertion_point(body, Block::ENTRY)), Substitution::default());
    let linked = Builder::insert_at(types, body, start, |build| {
        let field = |build: &mut Builder<'_>, index: usize| {
            build.offset(entry, types.field_offsets(ty)[index] as i64)
        };
        for (&(local, _), index) in roots.iter().zip(2..) {
            let (place, zero) = (field(build, index), build.constant(Constant::zero(fields[index])));
            build.store(zero, place);
            substitution.insert(local, place);
        }
        let (own_map, mut offset) = (field(build, fields.len() - 1), 0);
        let counts = [roots.len(), described.len()].map(|count| build.int(Type::I32, count as i64));
        for value in counts.into_iter().chain(described) {
            let place = build.offset(own_map, offset);
            build.store(value, place);
            offset += types.layout(build.body.type_of(value)).map_or(0, |layout| layout.size as i64);
        }
        let (chain, map_field) = (build.constant(chain), field(build, 1));
        let outer = build.load(Type::PTR, chain);
        build.store(own_map, map_field);
        build.store(outer, entry);
        build.store(entry, chain);
        (chain, outer)
    });
    body.substitute(&substitution);
    linked
}

/// Pops the entry on every way out. An exception leaves by a cleanup.
fn unlink(module: &mut Module, body: &mut Body, (chain, outer): (Value, Value)) -> Result<()> {
    let (types, mut cleanup) = (module.types().clone(), None);
    for block in body.blocks().collect::<Vec<_>>() {
        for position in (0..body.insts(block).len()).rev() {
            let inst = body.insts(block)[position];
            let follows_jump = position > 0 && body.must_reuse_frame(body.insts(block)[position - 1]);
            match body[inst].op {
                _ if body.must_reuse_frame(inst)
                    || matches!(body[inst].op, Op::Ret | Op::Resume) && !follows_jump =>
                {
                    Builder::insert_at(&types, body, (block, position), |build| build.store(outer, chain));
                }
                Op::Call(ty) if may_throw(module, body, inst) => {
                    let (pad, rest) = (
                        *cleanup.get_or_insert_with(|| body.add_block()),
                        body.split_block(block, position + 1),
                    );
                    body[inst].op = Op::Invoke(ty);
                    body[inst].flags.remove(Flags::TAIL | Flags::NOTAIL);
                    body.extend_operands(inst, &[rest.into(), pad.into()]);
                }
                // An exception that no clause catches has to stop by as well.
                Op::LandingPad => body[inst].flags |= Flags::CLEANUP,
                _ => {}
            }
        }
    }
    let Some(pad) = cleanup else { return Ok(()) };
    if body.personality().is_none() {
        let personality = module.declare_function(PERSONALITY, types.variadic_function(Type::I32, []))?;
        let personality = body.constant(module.address_of(personality));
        body.set_personality(Some(personality));
    }
    let known = body.all_insts().find(|&inst| body[inst].op == Op::LandingPad).map(|inst| body[inst].ty);
    let mut build = Builder::at(&types, body, pad);
    let exception =
        build.inst(Op::LandingPad, known.unwrap_or_else(|| types.structure([Type::PTR, Type::I32])), &[]);
    build.body[exception].flags |= Flags::CLEANUP;
    build.store(outer, chain);
    build.inst(Op::Resume, Type::VOID, &[exception.into()]);
    Ok(())
}

fn may_throw(module: &Module, body: &Body, call: Inst) -> bool {
    let is_inline = match body.as_constant(body.operands(call)[0]).map(|callee| &callee.kind) {
        Some(&jit_host_ir::ConstantKind::Symbol(callee)) => module[callee].name.starts_with("llvm."),
        Some(jit_host_ir::ConstantKind::Asm(_)) => true,
        _ => false,
    };
    !is_inline && !crate::analysis::call_has(module, body, call, Known::NoUnwind)
}
