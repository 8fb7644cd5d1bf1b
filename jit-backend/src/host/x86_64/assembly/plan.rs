//! Decides how each operand of a call gets to the assembly and back.

use iced_x86::Register;
use jit_host_ir::{FloatKind, Type, Types};

use super::constraints::{Allowed, Unit};
use super::registers::{self, ANY_GENERAL, GENERAL, LOW_VECTORS, MASKS, RSP, Registers, VECTORS};
use super::{Binding, Operand, Result, Statement, template};
use crate::assembly::{Constraint, Given, Input, Known, Origin, Output, Plan, Request, Role};
use crate::host::Features;
use crate::host::segments::{FS_SPACE, GS_SPACE};
use crate::parts::{self, Simd};

/// The room of a value in the buffer, which is that of the widest register.
const SLOT_BYTES: u64 = 64;

/// What an operand gets when its constraint leaves a choice.
#[derive(Clone, Copy, PartialEq)]
enum Preference {
    /// As under LLVM, a constant is an immediate. Anything else has a register, which suits any use.
    Usual,
    /// The template may have no room for a constant that only optimizing has found.
    Registers,
    /// Registers can run out.
    Memory,
}

impl Plan {
    /// Unless it `is_inline`, the statement is to be a function that Cranelift's code calls.
    pub fn new(types: &Types, features: Features, is_inline: bool, request: &Request) -> Result<Self> {
        if request.assembly.unwind {
            return Err("`unwind`".into());
        }
        let constraints = Constraint::list(&request.assembly.constraints);
        let alternatives = constraints.iter().map(Constraint::alternatives).max().unwrap_or(1);
        let attempt = |alternative, preference| {
            let planner = Planner {
                types,
                features,
                is_inline,
                preference,
                request,
                plan: Self::default(),
                x87: Vec::new(),
                x87_in_use: 0,
                mmx_in_use: 0,
                uses_upper_halves: false,
            };
            let plan = planner.run(&constraints, alternative)?;
            // Whatever is wrong with the text shows now, when it can still be named.
            plan.statement.settle_anywhere().map(|_| plan)
        };
        let preferences = [Preference::Usual, Preference::Registers, Preference::Memory];
        let mut others = (0..alternatives).flat_map(|at| preferences.map(|way| (at, way))).skip(1);
        attempt(0, Preference::Usual)
            .or_else(|error| others.find_map(|(at, way)| attempt(at, way).ok()).ok_or(error))
    }
}

/// An operand, together with the input that is tied to it.
#[derive(Clone, Copy)]
struct Value {
    ty: Type,
    /// The argument that it starts as.
    argument: Option<usize>,
    is_output: bool,
    is_early: bool,
}

/// An operand on the x87 stack.
struct Stacked {
    depth: u32,
    value: Value,
    slot: u64,
}

struct Planner<'a> {
    types: &'a Types,
    features: Features,
    is_inline: bool,
    preference: Preference,
    request: &'a Request,
    plan: Plan,
    x87: Vec<Stacked>,
    /// The depths that inputs have on the x87 stack.
    x87_in_use: u8,
    mmx_in_use: u8,
    uses_upper_halves: bool,
}

impl Planner<'_> {
    fn run(mut self, all: &[Constraint], alternative: usize) -> Result<Plan> {
        let (clobbers, constraints): (Vec<Constraint>, Vec<_>) =
            all.iter().partition(|constraint| constraint.role == Role::Clobber);
        let clobbers: Vec<Register> = clobbers.iter().filter_map(Constraint::clobbered).collect();
        clobbers.iter().for_each(|&register| self.clobber(register));
        let allowed = constraints.iter().map(|constraint| constraint.allowed(alternative));
        let allowed: Vec<Allowed> = allowed.collect::<Result<_>>()?;
        let argument_of = |at: usize| constraints[..at].iter().filter(|it| it.has_argument()).count();
        let tied_to = |at: usize| allowed.iter().position(|other| other.tie == Some(at));
        for (at, own) in allowed.iter().enumerate() {
            match own.unit {
                Some(Unit::Mmx(Some(number))) => self.mmx_in_use |= 1 << number,
                Some(Unit::X87(Some(depth)))
                    if constraints[at].role == Role::Input || tied_to(at).is_some() =>
                {
                    self.x87_in_use |= 1 << depth
                }
                _ => {}
            }
        }

        // The plan's own operands come after the program's.
        self.plan.statement.operands = vec![Operand::Label(0); constraints.len()];
        self.plan.statement.own_operands = constraints.len();
        let (mut results, mut labels) = (self.request.results.iter(), 0);
        for (at, (constraint, own)) in constraints.iter().zip(&allowed).enumerate() {
            let argument = constraint.has_argument().then(|| argument_of(at));
            let given = argument.and_then(|argument| self.request.arguments.get(argument)).copied();
            let tied = tied_to(at).map(argument_of);
            // What is tied by its address is the object that the output names, and it stays where it is.
            let is_tied_in_place = tied_to(at).is_some_and(|input| constraints[input].is_indirect);
            let unfit = || format!("operand {at} in no place that its constraint allows");
            let is_early = constraint.is_early;
            self.plan.statement.operands[at] = match (constraint.role, argument.zip(given), own.tie) {
                (Role::Label, ..) => {
                    labels += 1;
                    Operand::Label(labels)
                }
                (Role::Input, _, Some(output)) if output < at => self.plan.statement.operands[output].clone(),
                (_, Some((argument, given)), _)
                    if constraint.is_indirect && own.in_memory && (tied.is_none() || is_tied_in_place)
                        || own.is_address =>
                {
                    self.memory(argument, given)
                }
                (Role::Output, ..) if !is_tied_in_place => {
                    let ty = given.map_or_else(|| results.next().copied(), |given| given.pointee);
                    let value =
                        Value { ty: ty.ok_or_else(unfit)?, argument: tied, is_output: true, is_early };
                    let (operand, origin) = self.place(value, own).ok_or_else(unfit)?;
                    self.plan.outputs.extend(origin.map(|origin| Output {
                        ty: value.ty,
                        origin,
                        pointer: argument,
                    }));
                    operand
                }
                (_, Some((argument, given)), _) if !constraint.is_indirect => {
                    let value = Value { ty: given.ty, argument: Some(argument), is_output: false, is_early };
                    self.input(value, given.known, own).ok_or_else(unfit)?
                }
                _ => return Err(unfit()),
            };
        }
        self.use_x87_stack(&clobbers).ok_or("operands that leave a gap in the x87 stack")?;
        self.finish(labels)
    }

    fn clobber(&mut self, register: Register) {
        self.plan.statement.clobbers |= registers::set_of(register) & !RSP;
        if register.is_mm() {
            self.mmx_in_use |= 1 << (register as u32 - Register::MM0 as u32);
        }
    }

    fn finish(mut self, labels: usize) -> Result<Plan> {
        let mut first = String::new();
        if labels > 0 {
            let slot = self.slot(4);
            let target = self.name_slot(slot);
            self.plan.target = Some(slot);
            first += &format!("movl $$0, {target}\n");
            for number in 1..=labels {
                first += &format!("jmp 0f; {}: movl $${number}, {target}\n", template::label(number));
            }
            first += "0:\n";
        }
        let statement = &mut self.plan.statement;
        statement.after.insert_str(0, &first);
        if self.uses_upper_halves && !(self.is_inline && self.features.has_avx2()) {
            statement.after += "vzeroupper\n";
        }
        let assembly = &self.request.assembly;
        statement.template = String::from_utf8_lossy(&assembly.template).into();
        statement.is_intel = assembly.intel_dialect;
        // A program lists only the registers that its own compiler might have used.
        if statement.template.contains("vzero") {
            statement.disturbed = LOW_VECTORS;
        }
        Ok(self.plan)
    }

    fn input(&mut self, value: Value, known: Option<Known>, allowed: &Allowed) -> Option<Operand> {
        let is_immediate = match known {
            Some(Known::Number(number)) => {
                let unsigned = number & (u64::MAX >> 64_u32.saturating_sub(self.bits(value.ty)?)) as i64;
                allowed
                    .numbers
                    .as_ref()
                    .is_some_and(|range| range.contains(&number) || range.contains(&unsigned))
            }
            Some(Known::Address(_)) => allowed.as_symbol,
            None => false,
        };
        let avoids_immediate =
            allowed.registers != 0 && (self.preference == Preference::Registers || value.ty.is_float());
        match known {
            Some(known) if is_immediate && !avoids_immediate => Some(Operand::Constant(known)),
            _ => Some(self.place(value, allowed)?.0),
        }
    }

    fn memory(&mut self, argument: usize, Given { ty, known, beside, .. }: Given) -> Operand {
        let segment = match ty.address_space() {
            Some(FS_SPACE) => Some("fs"),
            Some(GS_SPACE) => Some("gs"),
            _ => None,
        };
        match known {
            Some(Known::Number(offset)) if offset.unsigned_abs() < 1 << 30 => {
                Operand::Memory { base: None, offset, segment }
            }
            _ => {
                let (base, offset) = beside.unwrap_or((argument, 0));
                let ty = if ty.is_pointer() { ty } else { Type::I64 };
                Operand::Memory { base: Some(self.bind_address(Input::Low(base), ty)), offset, segment }
            }
        }
    }

    /// Also gives where an output then is.
    fn place(&mut self, value: Value, allowed: &Allowed) -> Option<(Operand, Option<Origin>)> {
        let bits = self.bits(value.ty);
        let is_general = value.ty.is_int() || value.ty.is_pointer();
        let [general, vectors, masks] = [GENERAL, VECTORS, MASKS].map(|class| allowed.registers & class);
        let leaves_registers = allowed.in_memory && self.preference == Preference::Memory;
        match (bits, allowed.unit) {
            _ if leaves_registers => Some(self.in_buffer(value)),
            (Some(1..=64), _) if general != 0 && (is_general || vectors == 0) => {
                self.in_register(value, general, allowed.condition)
            }
            (Some(65..=128), _) if allowed.as_pair => Some(self.in_pair(value)),
            (Some(1..=512), _) if vectors != 0 => self.in_register(value, vectors, None),
            (Some(1..=64), _) if masks != 0 => self.in_register(value, masks, None),
            (Some(1..=64), Some(Unit::Mmx(number))) => self.in_mmx(value, number),
            (Some(32 | 64 | 80), Some(Unit::X87(depth))) if value.ty.is_float() => self.on_x87(value, depth),
            _ => allowed.in_memory.then(|| self.in_buffer(value)),
        }
    }

    fn bits(&self, ty: Type) -> Option<u32> {
        let (lane, lanes) = self.types.lanes(ty).unwrap_or((ty, 1));
        lane.scalar_bits()?.checked_mul(lanes)
    }

    fn in_buffer(&mut self, value: Value) -> (Operand, Option<Origin>) {
        let slot = self.stage(value);
        let operand = Operand::Memory { base: Some(self.buffer()), offset: slot as i64, segment: None };
        (operand, value.is_output.then_some(Origin::Buffer(slot)))
    }

    /// The type as which the emitter holds a value in such registers, if it can.
    fn held_as(&self, ty: Type, choices: Registers) -> Option<Type> {
        let bits = self.bits(ty)?;
        match ty {
            _ if choices & VECTORS == 0 => Some(Type::I64).filter(|_| bits <= 64),
            Type::F32 => Some(ty),
            _ if ty.is_scalar() => Some(Type::F64).filter(|_| bits <= 64),
            _ => {
                let fits =
                    self.is_inline && self.features.has_avx2() && bits <= 8 * self.features.vector_bytes();
                Simd::of(self.types, ty).filter(|simd| fits && !simd.is_mask).map(|_| ty)
            }
        }
    }

    fn in_register(
        &mut self,
        value: Value,
        mut choices: Registers,
        condition: Option<&str>,
    ) -> Option<(Operand, Option<Origin>)> {
        let (bits, is_vector) = (self.bits(value.ty)?, choices & VECTORS != 0);
        let has_all_vectors = bits > 256 || self.features.has_avx512() && value.ty.is_vector();
        if is_vector && !has_all_vectors && !choices.is_power_of_two() {
            choices &= LOW_VECTORS;
        }
        // The stack pointer is only ever passed on, to say that the assembly needs a frame.
        let value = Value { argument: value.argument.filter(|_| choices != RSP), ..value };
        let binding = self.bind(choices, value);
        let operand = Operand::Register { binding, bits };
        let whole = self.name(Operand::Register { binding, bits: bits.max(64) });
        let transfer = match (is_vector, self.features.has_avx2() || bits > 128) {
            (true, true) => "vmovups",
            (true, false) => "movups",
            _ if choices & MASKS != 0 => "kmovq",
            _ => "movq",
        };
        // The emitter has no moves for a scalar in the last 16 vector registers, unless it uses those itself.
        let is_reachable = |ty: Type| ty.is_vector() || choices & (VECTORS ^ LOW_VECTORS) == 0;
        self.uses_upper_halves |= bits > 128;

        if let Some(argument) = value.argument {
            match self.held_as(self.request.arguments[argument].ty, choices).filter(|&ty| is_reachable(ty)) {
                Some(ty) => self.pass(binding, Input::Low(argument), ty),
                None => {
                    let slot = self.stage(value);
                    let slot = self.name_slot(slot);
                    self.plan.statement.before += &format!("{transfer} {slot}, {whole}\n");
                    self.plan.statement.bindings[binding].is_written = true;
                }
            }
        }
        if !value.is_output {
            return Some((operand, None));
        }
        if let Some(condition) = condition {
            let [byte, word] = [8, 32].map(|bits| self.name(Operand::Register { binding, bits }));
            self.plan.statement.after += &format!("set{condition} {byte}; movzbl {byte}, {word}\n");
        }
        let origin = match self.held_as(value.ty, choices).filter(|&ty| is_reachable(ty) && self.can_return())
        {
            Some(ty) => Origin::Result(self.give(binding, ty)),
            None => {
                let slot = self.slot(SLOT_BYTES);
                let place = self.name_slot(slot);
                self.plan.statement.after += &format!("{transfer} {whole}, {place}\n");
                Origin::Buffer(slot)
            }
        };
        Some((operand, Some(origin)))
    }

    /// A function has few registers for results.
    fn can_return(&self) -> bool {
        self.is_inline || self.plan.statement.results.is_empty()
    }

    fn in_pair(&mut self, value: Value) -> (Operand, Option<Origin>) {
        let [low, high] = [1 << 0, 1 << 2].map(|register| self.bind(register, value));
        if let Some(argument) = value.argument {
            self.pass(low, Input::Low(argument), Type::I64);
            self.pass(high, Input::High(argument), Type::I64);
        }
        let origin =
            value.is_output.then(|| Origin::Pair(self.give(low, Type::I64), self.give(high, Type::I64)));
        (Operand::Register { binding: low, bits: 64 }, origin)
    }

    fn in_mmx(&mut self, value: Value, number: Option<u32>) -> Option<(Operand, Option<Origin>)> {
        let number = number.or(Some(self.mmx_in_use.trailing_ones())).filter(|&number| number < 8)?;
        self.mmx_in_use |= 1 << number;
        let slot = self.stage(value);
        let place = self.name_slot(slot);
        if value.argument.is_some() {
            self.plan.statement.before += &format!("movq {place}, %mm{number}\n");
        }
        if value.is_output {
            self.plan.statement.after += &format!("movq %mm{number}, {place}\n");
        }
        Some((Operand::Named(format!("mm{number}")), value.is_output.then_some(Origin::Buffer(slot))))
    }

    fn on_x87(&mut self, value: Value, depth: Option<u32>) -> Option<(Operand, Option<Origin>)> {
        let depth = depth.or(Some(self.x87_in_use.trailing_ones())).filter(|&depth| depth < 8)?;
        self.x87_in_use |= u8::from(value.argument.is_some()) << depth;
        let slot = self.stage(value);
        self.x87.push(Stacked { depth, value, slot });
        Some((Operand::Named(format!("st({depth})")), value.is_output.then_some(Origin::Buffer(slot))))
    }

    /// The assembly pops each input that is tied or clobbered, and leaves its outputs on top of the others.
    fn use_x87_stack(&mut self, clobbers: &[Register]) -> Option<()> {
        let mut stacked = std::mem::take(&mut self.x87);
        stacked.sort_by_key(|it| it.depth);
        let suffix = |ty: Type| match ty.float_kind() {
            Some(FloatKind::X86Fp80) => 't',
            _ if ty == Type::F64 => 'l',
            _ => 's',
        };
        let (mut pushes, mut pops, mut left) = (Vec::new(), Vec::new(), 0);
        for Stacked { depth, value, slot } in stacked {
            let place = self.name_slot(slot);
            if let Some(argument) = value.argument {
                (pushes.len() == depth as usize).then_some(())?;
                pushes.push(format!("fld{} {place}\n", suffix(self.request.arguments[argument].ty)));
                left += usize::from(!value.is_output && !clobbers.contains(&(Register::ST0 + depth)));
            }
            if value.is_output {
                (pops.len() == depth as usize).then_some(())?;
                pops.push(format!("fstp{} {place}\n", suffix(value.ty)));
            }
        }
        self.plan.statement.before.extend(pushes.into_iter().rev());
        self.plan.statement.after += &(pops.concat() + &"fstp %st(0)\n".repeat(left));
        Some(())
    }

    fn bind(&mut self, choices: Registers, value: Value) -> usize {
        let is_written = value.is_output || value.is_early;
        self.plan.statement.bindings.push(Binding {
            choices,
            is_written,
            is_needed_before: value.argument.is_some() || value.is_early,
            is_needed_after: is_written,
            ..Binding::default()
        });
        self.plan.statement.bindings.len() - 1
    }

    /// All the operands that count from one address share its register.
    fn bind_address(&mut self, input: Input, ty: Type) -> usize {
        let has_it =
            |it: &Binding| it.is_address && it.argument.is_some_and(|at| self.plan.inputs[at] == input);
        if let Some(binding) = self.plan.statement.bindings.iter().position(has_it) {
            return binding;
        }
        let (choices, binding) = (ANY_GENERAL, self.plan.statement.bindings.len());
        let address = Binding { choices, is_needed_before: true, is_address: true, ..Binding::default() };
        self.plan.statement.bindings.push(address);
        self.pass(binding, input, ty);
        binding
    }

    fn pass(&mut self, binding: usize, input: Input, ty: Type) {
        self.plan.statement.bindings[binding].argument = Some(self.plan.inputs.len());
        self.plan.inputs.push(input);
        self.plan.statement.params.push(ty);
    }

    fn give(&mut self, binding: usize, ty: Type) -> usize {
        let Statement { bindings, results, .. } = &mut self.plan.statement;
        results.push(ty);
        *bindings[binding].result.insert(results.len() - 1)
    }

    fn buffer(&mut self) -> usize {
        let binding = self.bind_address(Input::Buffer, Type::PTR);
        self.plan.statement.bindings[binding].is_needed_after = true;
        binding
    }

    fn slot(&mut self, bytes: u64) -> u64 {
        let end = self.plan.buffer_bytes + bytes.max(1).next_multiple_of(SLOT_BYTES);
        std::mem::replace(&mut self.plan.buffer_bytes, end)
    }

    /// A slot that starts with the value's argument, if it has one.
    fn stage(&mut self, value: Value) -> u64 {
        let types = value.argument.map(|at| self.request.arguments[at].ty).into_iter().chain([value.ty]);
        let slot = self.slot(types.map(|ty| parts::size(self.types, ty)).max().unwrap_or(0));
        self.plan.stored.extend(value.argument.map(|argument| (argument, slot)));
        slot
    }

    /// How the plan's own templates refer to a new operand.
    fn name(&mut self, operand: Operand) -> String {
        self.plan.statement.operands.push(operand);
        format!("${{{}}}", self.plan.statement.operands.len() - 1)
    }

    fn name_slot(&mut self, slot: u64) -> String {
        let base = Some(self.buffer());
        self.name(Operand::Memory { base, offset: slot as i64, segment: None })
    }
}
