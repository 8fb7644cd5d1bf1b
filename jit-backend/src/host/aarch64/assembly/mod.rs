//! Inline assembly, as far as the standard libraries and their headers use it: hints, barriers, traps, and moves to
//! and from registers of the system.
//!
//! Each [`Statement`] is a C function that takes and gives words. Every error is the name of what is unsupported, to
//! follow "inline assembly with".

mod assembler;

use std::ops::Range;

use assembler::Operand;
pub(crate) use assembler::is_idle;
use jit_host_ir::{Type, Types};

use super::instructions::{CLOSE_FRAME, OPEN_FRAME, RET, bytes, copy};
use crate::assembly::{Constraint, Input, Known, Origin, Output, Plan, Request, Role};
use crate::assignment::Register;
use crate::host::Features;
use crate::legalize::Statements;
use crate::{Compiled, Linker, Source};

type Result<T> = std::result::Result<T, String>;

/// Each operand has one of these to itself. They carry no argument or result, and a callee may change them.
const OPERAND_REGISTERS: Range<Register> = 9..16;

#[derive(Default)]
pub(crate) struct Statement {
    /// The types of its arguments and of its results.
    pub params: Vec<Type>,
    pub results: Vec<Type>,
    code: Vec<u8>,
}

impl Constraint<'_> {
    /// Is an output whatever one register or the flags hold, even if the assembly does nothing?
    pub fn names_register(&self) -> bool {
        self.codes.contains('{')
    }
}

impl Plan {
    pub fn new(_types: &Types, _features: Features, _is_inline: bool, request: &Request) -> Result<Self> {
        if request.assembly.unwind {
            return Err("`unwind`".into());
        }
        let (mut plan, mut operands, mut free) = (Self::default(), Vec::new(), OPERAND_REGISTERS);
        let (mut results, mut arguments) =
            (request.results.iter().copied(), request.arguments.iter().enumerate());
        let (mut before, mut after) = (Vec::new(), Vec::new());
        let mismatch = || "constraints that do not fit its type".to_string();
        // No instruction here writes to anything but its operands, so a clobber says nothing.
        for constraint in
            Constraint::list(&request.assembly.constraints).iter().filter(|it| it.role != Role::Clobber)
        {
            let unknown = || format!("the constraint `{}`", constraint.codes);
            let allows = |codes: &str| {
                !constraint.names_register() && constraint.codes.contains(|code| codes.contains(code))
            };
            let mut register_for = |ty: Type| match ty.scalar_bits() {
                _ if constraint.is_indirect || !allows("rg") => Err(unknown()),
                Some(..=64) => free.next().ok_or("more operands than there are registers".to_string()),
                _ => Err("an operand of more than 64 bits".into()),
            };
            operands.push(match constraint.role {
                Role::Output if !constraint.is_indirect => {
                    let ty = results.next().ok_or_else(mismatch)?;
                    let register = register_for(ty)?;
                    after.push(copy(plan.outputs.len() as Register, register));
                    plan.outputs.push(Output {
                        ty,
                        origin: Origin::Result(plan.outputs.len()),
                        pointer: None,
                    });
                    Operand::Register(register)
                }
                Role::Input => match (arguments.next().ok_or_else(mismatch)?, constraint.tie()) {
                    ((_, given), None)
                        if let Some(Known::Number(number)) = given.known
                            && allows("inIJKLMN") =>
                    {
                        Operand::Number(number)
                    }
                    ((at, given), tie) => {
                        let register = match tie.map(|output| operands.get(output)) {
                            Some(Some(&Operand::Register(register))) => register,
                            Some(_) => return Err(unknown()),
                            None => register_for(given.ty)?,
                        };
                        before.push(copy(register, plan.inputs.len() as Register));
                        plan.inputs.push(Input::Low(at));
                        Operand::Register(register)
                    }
                },
                Role::Label => return Err("a label".into()),
                _ => return Err(unknown()),
            });
        }
        if results.next().is_some()
            || arguments.next().is_some()
            || plan.inputs.len() > OPERAND_REGISTERS.len()
        {
            return Err(mismatch());
        }
        let own = assembler::assemble(&request.assembly.template, &operands)?;
        plan.statement = Statement {
            params: vec![Type::I64; plan.inputs.len()],
            results: vec![Type::I64; plan.outputs.len()],
            code: bytes([&OPEN_FRAME, &before[..], &own, &after, &CLOSE_FRAME, &[RET]].concat()),
        };
        Ok(plan)
    }
}

/// A hidden function of `source` that runs one of its statements, and does nothing else.
pub(crate) fn as_function(
    _source: &Source,
    (statements, number): (&Statements, usize),
    _linker: &dyn Linker,
    heap: Range<usize>,
    _features: Features,
) -> Option<Compiled> {
    Some(Compiled {
        bytes: statements.get(number as u64).code.clone(),
        align: super::CODE_GRANULE as u32,
        relocations: Vec::new(),
        heap_start: heap.start,
        saved_registers: Default::default(),
        handlers: None,
        map: Default::default(),
        listing: None,
        is_over_budget: false,
    })
}
