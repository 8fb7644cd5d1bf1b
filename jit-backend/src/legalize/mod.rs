//! Rewrites, from IR to IR, every instruction that lowering does not take.
//!
//! Lowering can *move* a value of any type, since that is only moving its [parts](crate::parts). But it
//! *computes* only what Cranelift has, which [`legal`] spells out. Every other instruction has a rule that
//! says it in simpler ones. What a rule emits is legalized in turn, so each takes just one step: a vector
//! becomes lanes, an odd lane a wider integer, a wide integer limbs. A body that needs no rule is not copied.
//!
//! Legal IR is IR with six liberties, none of which the verifier would accept:
//!
//! - `freeze` joins any number of operands, which are the members, lanes or limbs of its result.
//! - `extractvalue` and `insertvalue` also reach limbs, and lanes that are not in SIMD registers.
//! - A call whose callee is an `i32` runs that one of the [`Statements`] of assembly.
//! - A vector shift has one scalar amount.
//! - `llvm.trap` takes a condition and the number of a [`Trap`](crate::Trap).
//! - `llvm.stacksave` gives the stack pointer, and `llvm.stackrestore` moves it either way. That gives the lowest
//!   address that dynamic `alloca`s may then use. If its second operand is 1, all that was above the old stack
//!   pointer stays intact.

mod address_spaces;
mod assembly;
mod bases;
mod calls;
mod control;
mod emit;
pub(crate) mod float;
mod integer;
mod legal;
mod limbs;
mod memory;
mod strict;
mod thread_local;
mod vector;

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

pub(crate) use assembly::Statements;
use jit_host_ir::{
    Block, Body, Cfg, DetailsId, Inst, InstData, Intrinsic, Known, Op, Substitution, Type, Types, Value,
};
pub(crate) use legal::Generator;
use legal::is_legal;
pub(crate) use thread_local::as_address;

use crate::{Error, Linker, Source, Target, ThreadLocal, host, parts};

/// A body that lowering takes.
pub(crate) struct Legal<'a> {
    pub body: Cow<'a, Body>,
    /// The variables that it holds by address.
    pub thread_locals: Vec<ThreadLocal>,
    #[allow(dead_code, reason = "only an emitter asks")]
    pub has_vectors: bool,
}

/// Why a body has no legal form.
pub(crate) struct Refusal {
    /// Everything in it that has none.
    pub errors: Vec<Error>,
    /// The legal form of the rest, with poison for what was refused. There is none if a value is too large.
    pub rest: Option<Box<Body>>,
}

/// The legal form of a body. Its assembly is added to `statements`.
pub(crate) fn legalize<'a>(
    source: &Source<'a>,
    linker: &dyn Linker,
    generator: Generator,
    statements: &mut Statements,
) -> Result<Legal<'a>, Refusal> {
    let result = source.types.signature(source.function.ty).map(|signature| signature.result);
    if let Some(ty) =
        source.body.params().iter().copied().chain(result).find(|&ty| !parts::fits(source.types, ty))
    {
        return Err(Refusal {
            errors: vec![source.unsupported(None, too_large(source.types, ty))],
            rest: None,
        });
    }
    let mut body = Cow::Borrowed(source.body);
    let thread_locals = thread_local::compute_addresses(source.types, &mut body, linker);
    let mut survey = Survey::of(source.types, generator, &body, linker);
    if survey.has_unusual_pointers {
        address_spaces::flatten(source.types, body.to_mut());
        survey = Survey::of(source.types, generator, &body, linker);
    }
    if !survey.illegal.is_empty() {
        body = Cow::Owned(Legalizer::run(source, linker, generator, statements, body.into_owned(), &survey)?);
        survey = Survey::of(source.types, generator, &body, linker);
    }
    if !survey.returning_twice.is_empty() {
        control::keep_in_memory(source.types, body.to_mut(), &survey.returning_twice);
        survey = Survey::of(source.types, generator, &body, linker);
        body = Cow::Owned(Legalizer::run(source, linker, generator, statements, body.into_owned(), &survey)?);
    } else if survey.indirect_branches.len() > 1 {
        control::share_indirect_branches(body.to_mut(), &survey.indirect_branches);
    }
    if let Some(table) = linker.table() {
        crate::portable::load_addresses(source.types, body.to_mut(), table);
    }
    let has_vectors = survey.has_vectors || body.constants().iter().any(|constant| constant.ty.is_vector());
    Ok(Legal { body, thread_locals, has_vectors })
}

/// What one look at every instruction finds.
#[derive(Default)]
struct Survey {
    /// In order of handle.
    illegal: Vec<Inst>,
    has_vectors: bool,
    has_dynamic_alloca: bool,
    has_unusual_pointers: bool,
    /// The blocks that have such a branch, or such a call.
    indirect_branches: Vec<Block>,
    returning_twice: Vec<Block>,
}

impl Survey {
    fn of(types: &Types, generator: Generator, body: &Body, linker: &dyn Linker) -> Self {
        let mut given =
            body.constants().iter().map(|constant| constant.ty).chain(body.params().iter().copied());
        let mut survey = Self {
            has_unusual_pointers: given.any(|ty| address_spaces::is_unusual(types, ty)),
            ..Self::default()
        };
        for block in body.blocks() {
            for &inst in body.insts(block) {
                let (data, operands) = (&body[inst], body.operands(inst));
                let mut needs_rule = !is_legal(types, generator, body, data.op, data.ty, operands);
                survey.has_vectors |= data.ty.is_vector();
                survey.has_unusual_pointers |= address_spaces::is_unusual(types, data.ty);
                match data.op {
                    Op::Alloca(..) if !memory::is_static(body, block, inst) => {
                        (needs_rule, survey.has_dynamic_alloca) = (true, true)
                    }
                    Op::Intrinsic(Intrinsic::SjLjSetJmp) => survey.returning_twice.push(block),
                    Op::IndirectBr => survey.indirect_branches.push(block),
                    Op::Call(_) | Op::Invoke(_) => {
                        // A symbol that is missing is reported when the call is lowered.
                        let target = body.direct_callee(inst).and_then(|callee| linker.symbol(callee).ok());
                        needs_rule |= matches!(target, Some(Target::Intrinsic(_)));
                        if body.details(inst).attributes.function().has(Known::ReturnsTwice)
                            || matches!(target, Some(Target::Address(address)) if host::returns_twice(address))
                        {
                            survey.returning_twice.push(block);
                        }
                    }
                    _ => {}
                }
                if needs_rule {
                    survey.illegal.push(inst);
                }
            }
        }
        survey.illegal.sort_unstable();
        survey
    }
}

/// Applies the rules. They take `&self`, so that they can be written as nested expressions.
pub(crate) struct Legalizer<'a> {
    source: &'a Source<'a>,
    pub types: &'a Types,
    linker: &'a dyn Linker,
    pub generator: Generator,
    statements: RefCell<&'a mut Statements>,
    body: RefCell<Body>,
    /// The stack pointer on entry, if there is a dynamic `alloca`.
    stack_base: Option<Value>,
    returns_twice: bool,
    /// Where instructions go, and the details that they get.
    block: Cell<Block>,
    details: Cell<DetailsId>,
    /// The instruction that is being rewritten.
    current: Cell<Option<Inst>>,
    /// Memory for rules to pass values through, by type and number.
    scratch: RefCell<BTreeMap<(Type, u32), Inst>>,
    errors: RefCell<Vec<Error>>,
    has_oversized_value: Cell<bool>,
}

impl Legalizer<'_> {
    fn run(
        source: &Source,
        linker: &dyn Linker,
        generator: Generator,
        statements: &mut Statements,
        mut body: Body,
        survey: &Survey,
    ) -> Result<Body, Refusal> {
        // A rule may split the entry block, and what follows the split would no longer be static.
        let (mut entry, rest): (Vec<Inst>, Vec<Inst>) = body.insts(Block::ENTRY).iter().partition(|&&inst| {
            matches!(body[inst].op, Op::Alloca(..)) && memory::is_static(&body, Block::ENTRY, inst)
        });
        entry.extend(rest);
        let stack_base = survey.has_dynamic_alloca.then(|| {
            entry.insert(0, body.create(InstData::new(Op::Intrinsic(Intrinsic::StackSave), Type::PTR), &[]));
            entry[0].into()
        });
        *body.insts_mut(Block::ENTRY) = entry;
        let cfg = Cfg::new(&body);
        let blocks = body.blocks();
        let legalizer = Legalizer {
            source,
            types: source.types,
            linker,
            generator,
            statements: statements.into(),
            body: body.into(),
            stack_base,
            returns_twice: !survey.returning_twice.is_empty(),
            block: Block::ENTRY.into(),
            details: DetailsId::NONE.into(),
            current: None.into(),
            scratch: RefCell::default(),
            errors: RefCell::default(),
            has_oversized_value: false.into(),
        };
        let mut substitution = Substitution::default();
        for block in blocks.filter(|&block| cfg.is_reachable(block)) {
            legalizer.rewrite_block(block, &survey.illegal, &mut substitution);
        }
        let (mut body, errors) = (legalizer.body.into_inner(), legalizer.errors.into_inner());
        body.insts_mut(Block::ENTRY).splice(..0, legalizer.scratch.into_inner().into_values());
        body.substitute(&substitution);
        if legalizer.statements.borrow().count() > 0 {
            assembly::bypass_structs(&mut body);
        }
        if errors.is_empty() {
            return Ok(body);
        }
        Err(Refusal { errors, rest: (!legalizer.has_oversized_value.get()).then(|| body.into()) })
    }

    fn rewrite_block(&self, block: Block, illegal: &[Inst], substitution: &mut Substitution) {
        let insts = self.body.borrow_mut().take_insts(block);
        self.block.set(block);
        for inst in insts {
            let data = self.body.borrow()[inst];
            if illegal.binary_search(&inst).is_err() {
                self.body.borrow_mut().append(self.block.get(), inst);
                continue;
            }
            self.current.set(Some(inst));
            self.details.set(data.details);
            let operands = self.body.borrow().operands(inst).to_vec();
            let result = match data.op {
                Op::Call(_) | Op::Invoke(_) | Op::CallBr(_) if self.check_sizes(data.ty, &operands) => {
                    self.special_call(block, inst)
                }
                Op::Alloca(ty, align) => {
                    let is_static = memory::is_static(&self.body.borrow(), block, inst);
                    self.alloca(ty, align, operands[0], is_static)
                }
                _ => self.expand(data.op, data.ty, &operands),
            };
            substitution.insert(inst, result);
        }
        // A rule that loops leaves the terminator in a new block.
        let (last, mut body) = (self.block.get(), self.body.borrow_mut());
        if last != block {
            for successor in control::distinct_successors(&body, last) {
                body.rename_predecessor(successor, block, last);
            }
        }
    }

    /// Applies the rule for an instruction that is not legal.
    fn expand(&self, op: Op, ty: Type, operands: &[Value]) -> Value {
        if !self.check_sizes(ty, operands) {
            return self.poison(ty);
        }
        let types = || operands.iter().map(|&operand| self.type_of(operand)).chain([ty]);
        let rewritten = match op {
            _ if let Some(result) = self.host_rule(op, ty, operands) => Some(result),
            Op::Switch => Some(self.wide_switch(operands)),
            Op::Load(_) | Op::Store(_) | Op::AtomicRmw(..) | Op::CmpXchg(..) | Op::Gep(_) | Op::VaArg => {
                self.memory(op, ty, operands)
            }
            Op::Intrinsic(intrinsic) if let Some(result) = self.frame_intrinsic(intrinsic, ty, operands) => {
                Some(result)
            }
            Op::Intrinsic(Intrinsic::ObjectSize) => {
                Some(self.select(operands[1], self.int(ty, 0), self.int(ty, -1)))
            }
            _ if types().any(Type::is_vector) => self.vector(op, ty, operands),
            _ => self.lanewise(op, ty, operands),
        };
        rewritten.unwrap_or_else(|| {
            let name = if let Op::Intrinsic(intrinsic) = op { intrinsic.keyword() } else { op.keyword() };
            let subject = types().max_by_key(|&ty| parts::size(self.types, ty)).unwrap_or(ty);
            self.refuse(ty, format!("`{name}` on {}", self.types.display(subject)))
        })
    }

    /// The rule for an operation on scalars. Some of these rules suit vectors too.
    fn lanewise(&self, op: Op, ty: Type, operands: &[Value]) -> Option<Value> {
        let is_float = |ty| self.types.lane_type(ty).is_float();
        match is_float(ty) || is_float(self.type_of(*operands.first()?)) {
            true => self.float(op, ty, operands),
            false => self.integer(op, ty, operands),
        }
    }

    fn check_sizes(&self, ty: Type, operands: &[Value]) -> bool {
        let mut types = operands.iter().map(|&operand| self.type_of(operand)).chain([ty]);
        let Some(large) = types.find(|&ty| !parts::fits(self.types, ty)) else { return true };
        self.refuse(ty, too_large(self.types, large));
        self.has_oversized_value.set(true);
        false
    }

    /// Notes that the current instruction is unsupported, and gives a value to go on with.
    fn refuse(&self, ty: Type, construct: String) -> Value {
        let (mut errors, current) = (self.errors.borrow_mut(), self.current.get());
        if !matches!(errors.last(), Some(Error::Unsupported { inst, .. }) if *inst == current) {
            errors.push(self.source.unsupported(current, construct));
        }
        self.poison(ty)
    }
}

fn too_large(types: &Types, ty: Type) -> String {
    format!("a value of type {} (over {} registers)", types.display(ty), parts::MOST_PARTS)
}
