//! Rules for inline assembly: the IR around a [statement](Statement).

use std::rc::Rc;

use jit_host_ir::{
    Align, AttributeValue, Attributes, BinaryOp, Body, CastOp, Details, InlineAsm, InstData, Op,
    Substitution, Type, Types, Value,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Generator, Legalizer};
use crate::assembly::{Constraint, Given, Input, Known, Origin, Plan, Request, Role};
use crate::constant::resolve;
use crate::host::assembly::{Statement, is_idle};
use crate::parts;

/// The assembly in a legal body. A call whose callee is an integer runs the statement with that number.
#[derive(Default)]
pub(crate) struct Statements {
    plans: Vec<Rc<Plan>>,
    numbers: FxHashMap<Request, usize>,
}

impl Statements {
    pub fn get(&self, number: u64) -> &Statement {
        &self.plans[number as usize].statement
    }

    /// The number of the statement that a call runs, if it does.
    #[inline]
    pub fn number(body: &Body, callee: Value) -> Option<u64> {
        body.as_constant(callee).filter(|callee| callee.ty == Type::I32)?.as_u64()
    }

    pub fn count(&self) -> usize {
        self.plans.len()
    }

    /// The type of a statement as a function, and that of its result.
    pub fn signature(&self, types: &Types, number: usize) -> (Type, Type) {
        let statement = &self.plans[number].statement;
        let result = match *statement.results {
            [] => Type::VOID,
            [only] => only,
            _ => types.structure(statement.results.clone()),
        };
        (types.function(result, statement.params.clone()), result)
    }
}

/// Hands each output straight to whatever takes it from the struct of them all, so that it can keep its register.
pub(super) fn bypass_structs(body: &mut Body) {
    let members = |whole: Value| match body.definition(whole)? {
        (Op::Freeze, members @ [_, _, ..]) if body.type_of(whole).is_aggregate() => Some(members),
        _ => None,
    };
    let (mut substitution, mut needless, mut needed) =
        (Substitution::default(), FxHashSet::default(), Vec::new());
    for inst in body.all_insts() {
        if let (Op::ExtractValue, &[whole, index]) = (body[inst].op, body.operands(inst))
            && let Some(&member) = members(whole).and_then(|all| all.get(body.as_u64(index)? as usize))
            && !body.type_of(member).is_aggregate()
        {
            substitution.insert(inst, member);
            needless.insert(inst.into());
        } else {
            needless.extend(members(inst.into()).map(|_| Value::from(inst)));
            needed.extend(body.operands(inst).iter().filter(|&&operand| members(operand).is_some()));
        }
    }
    needed.iter().for_each(|whole: &Value| _ = needless.remove(whole));
    body.blocks().for_each(|block| body.insts_mut(block).retain(|&inst| !needless.contains(&inst.into())));
    body.substitute(&substitution);
}

/// What a call of assembly gives.
pub(crate) struct Outcome {
    pub result: Value,
    /// The number of the target that a `callbr` goes to, unless that is always the first.
    pub target: Option<Value>,
}

impl Legalizer<'_> {
    /// The error is what is unsupported about it.
    pub(crate) fn assembly(
        &self,
        assembly: &InlineAsm,
        ty: Type,
        arguments: &[Value],
        attributes: &Attributes,
    ) -> Result<Outcome, String> {
        let (results, mut given) = (self.fields(ty), self.describe(arguments, attributes));
        if let Some(results) = self.pass_through(assembly, &results, arguments, &given) {
            return Ok(Outcome { result: self.gather(ty, results), target: None });
        }
        self.share_bases(arguments, &mut given);
        self.run_assembly(Request { assembly: assembly.clone(), results, arguments: given }, ty, arguments)
    }

    /// The types of the results that a call of this type has.
    pub(crate) fn fields(&self, ty: Type) -> Vec<Type> {
        match ty {
            Type::VOID => Vec::new(),
            _ if ty.is_aggregate() => parts::members(self.types, ty).map(|field| field.0).collect(),
            _ => vec![ty],
        }
    }

    pub(crate) fn describe(&self, arguments: &[Value], attributes: &Attributes) -> Vec<Given> {
        let known = |argument: Value| {
            let constant = self.as_constant(argument).filter(|constant| constant.ty.is_scalar())?;
            match constant.as_u64() {
                Some(bits) if constant.ty == Type::I1 => Some(Known::Number(bits as i64)),
                Some(bits) => Some(Known::Number(constant.as_i64().unwrap_or(bits as i64))),
                None => {
                    crate::portable::spoil(self.linker);
                    Some(Known::Address(resolve(self.types, &constant, self.linker).ok()?.as_u64()?))
                }
            }
        };
        let describe = |(at, &argument): (usize, &Value)| Given {
            ty: self.type_of(argument),
            known: known(argument),
            pointee: attributes.param(at).iter().find_map(|attribute| match attribute.value {
                AttributeValue::Type(ty) => Some(ty),
                _ => None,
            }),
            beside: None,
        };
        arguments.iter().enumerate().map(describe).collect()
    }

    fn gather(&self, ty: Type, results: Vec<Value>) -> Value {
        match *results {
            [] => self.poison(ty),
            [only] if !ty.is_aggregate() => only,
            _ => self.join(ty, results),
        }
    }

    /// Assembly that does nothing leaves in each output the input that is tied to it. So a barrier needs no
    /// statement, and keeps no function from Cranelift.
    fn pass_through(
        &self,
        assembly: &InlineAsm,
        results: &[Type],
        arguments: &[Value],
        given: &[Given],
    ) -> Option<Vec<Value>> {
        let constraints = is_idle(&assembly.template).then(|| Constraint::list(&assembly.constraints))?;
        let argument_of = |at: usize| constraints[..at].iter().filter(|it| it.has_argument()).count();
        let (mut results, mut outputs) = (results.iter().copied(), Vec::new());
        for (at, output) in constraints.iter().enumerate().filter(|(_, it)| it.role == Role::Output) {
            let tied = constraints.iter().position(|it| it.tie() == Some(at));
            if tied.is_some_and(|tied| constraints[tied].is_indirect) {
                // The object is its own input, and stays as it is.
                output.is_indirect.then_some(())?;
                continue;
            }
            let input = tied.map(|tied| arguments[argument_of(tied)]);
            let pointer = output.is_indirect.then(|| argument_of(at));
            let ty = pointer.map_or_else(|| results.next(), |pointer| given[pointer].pointee)?;
            let is_plain = match input.map(|input| self.type_of(input)) {
                Some(from) => from == ty || !from.is_aggregate() && !ty.is_aggregate(),
                None => !output.names_register(),
            };
            outputs.push(is_plain.then_some((ty, input, pointer))?);
        }
        let mut returned = Vec::new();
        for (ty, input, pointer) in outputs {
            match (input.map(|input| self.with_bits_of(input, ty)), pointer) {
                (value, None) => returned.push(value.unwrap_or_else(|| self.poison(ty))),
                (Some(value), Some(pointer)) => _ = self.store(value, arguments[pointer]),
                (None, Some(_)) => {}
            }
        }
        Some(returned)
    }

    pub(crate) fn run_assembly(
        &self,
        request: Request,
        ty: Type,
        arguments: &[Value],
    ) -> Result<Outcome, String> {
        let (number, plan) = self.plan(request)?;
        let buffer = (plan.buffer_bytes > 0).then(|| self.buffer(plan.buffer_bytes));
        let in_buffer = |offset: u64| self.offset(buffer.expect("the plan has a buffer"), offset as i64);
        plan.stored.iter().for_each(|&(at, offset)| _ = self.store(arguments[at], in_buffer(offset)));
        let inputs = plan.inputs.iter().zip(&plan.statement.params).map(|(&input, &ty)| match input {
            Input::Low(at) => self.with_bits_of(arguments[at], ty),
            Input::High(at) => self.with_bits_of(
                self.shift(BinaryOp::LShr, self.with_bits_of(arguments[at], Type::I128), 64),
                ty,
            ),
            Input::Buffer => in_buffer(0),
        });
        let operands: Vec<Value> = [self.int(Type::I32, number as i64)].into_iter().chain(inputs).collect();
        let (function, result) = self.statements.borrow().signature(self.types, number);
        let call = self.call_as_is(Details::default(), InstData::new(Op::Call(function), result), &operands);

        // The emitter needs no struct if it is taken apart at once.
        let take = |at: usize| if result.is_aggregate() { self.member(call, at) } else { call };
        let results: Vec<Value> = (0..plan.statement.results.len()).map(take).collect();
        let mut returned = Vec::new();
        for output in &plan.outputs {
            let value = match output.origin {
                Origin::Result(at) => self.with_bits_of(results[at], output.ty),
                Origin::Pair(low, high) => {
                    let [low, high] = [low, high].map(|at| self.with_bits_of(results[at], Type::I128));
                    self.with_bits_of(self.or(low, self.shift(BinaryOp::Shl, high, 64)), output.ty)
                }
                Origin::Buffer(offset) => self.load(output.ty, in_buffer(offset)),
            };
            match output.pointer {
                Some(at) => _ = self.store(value, arguments[at]),
                None => returned.push(value),
            }
        }
        let target = plan.target.map(|offset| self.load(Type::I32, in_buffer(offset)));
        Ok(Outcome { result: self.gather(ty, returned), target })
    }

    fn plan(&self, request: Request) -> Result<(usize, Rc<Plan>), String> {
        let Statements { plans, numbers } = &mut *self.statements.borrow_mut();
        if let Some(&number) = numbers.get(&request) {
            return Ok((number, plans[number].clone()));
        }
        let is_inline = matches!(self.generator, Generator::Emitter(_));
        let plan = Rc::new(Plan::new(self.types, self.generator.features(), is_inline, &request)?);
        numbers.insert(request, plans.len());
        plans.push(plan.clone());
        Ok((plans.len() - 1, plan))
    }

    /// An operand in memory may have to be aligned as a vector of its size is.
    fn buffer(&self, bytes: u64) -> Value {
        let align = Align::new(64).expect("it is a power of two");
        self.aligned(self.scratch(self.types.array(Type::I8, bytes + align.bytes()), 0), align)
    }

    /// A scalar or a vector as another, cut short or filled with zeroes.
    fn with_bits_of(&self, value: Value, ty: Type) -> Value {
        let scalar = |ty: Type| if ty.is_vector() { self.packed(ty) } else { ty };
        match self.type_of(value) {
            from if from == ty => value,
            from if from.is_vector() && ty.is_vector() && scalar(from) == scalar(ty) => {
                self.cast(CastOp::Bitcast, value, ty)
            }
            from => {
                let bits = self.coerce(self.cast(CastOp::Bitcast, value, scalar(from)), scalar(ty));
                self.cast(CastOp::Bitcast, bits, ty)
            }
        }
    }
}
