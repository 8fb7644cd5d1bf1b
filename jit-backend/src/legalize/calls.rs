//! Rules for calls that are not calls: inline assembly, and `llvm.*` declarations that have no opcode.

use jit_host_ir::{
    AttributeSet, AttributeValue, Attributes, BinaryOp, Block, CastOp, ConstantKind, Details, InlineAsm,
    Inst, IntPredicate, Intrinsic, Known, Op, Type, Value,
};

use super::Legalizer;
use crate::host::intrinsics::{self, Expansion};
use crate::{Target, host, parts};

/// Room for the C library's `jmp_buf`, in words.
const JUMP_BUFFER_WORDS: u64 = 64;

impl Legalizer<'_> {
    /// Rewrites a `call`, an `invoke` or a `callbr` that was in `block`.
    pub(super) fn special_call(&self, block: Block, inst: Inst) -> Value {
        let body = self.body.borrow();
        let (ty, arguments, attributes) =
            (body[inst].ty, body.arguments(inst).to_vec(), body.details(inst).attributes.clone());
        let callee = body.as_constant(body.operands(inst)[0]).map(|callee| callee.kind.clone());
        let targets: Vec<Block> =
            body.operands(inst).iter().filter_map(|operand| operand.as_block()).collect();
        drop(body);
        let result = match callee {
            Some(ConstantKind::Asm(assembly)) => {
                self.assembly(&assembly, ty, &arguments, &attributes).unwrap_or_else(|| {
                    let template = String::from_utf8_lossy(&assembly.template);
                    self.refuse(
                        ty,
                        format!("inline assembly ({:?})", template.chars().take(60).collect::<String>()),
                    )
                })
            }
            Some(ConstantKind::Symbol(symbol))
                if let Ok(Target::Intrinsic(name)) = self.linker.symbol(symbol) =>
            {
                self.declared_intrinsic(&name, ty, &arguments)
                    .unwrap_or_else(|| self.refuse(ty, format!("the intrinsic @{name}")))
            }
            _ => self.refuse(ty, "`callbr` of a function".into()),
        };
        // None of these unwinds or jumps.
        if let Some((&next, others)) = targets.split_first() {
            others.iter().for_each(|&other| self.body.borrow_mut().remove_incoming_edge(other, block));
            self.emit(Op::Jump, Type::VOID, &[next.into()]);
        }
        result
    }

    /// Assembly that does nothing leaves in each output the input that is tied to it.
    fn assembly(
        &self,
        assembly: &InlineAsm,
        ty: Type,
        arguments: &[Value],
        attributes: &Attributes,
    ) -> Option<Value> {
        std::str::from_utf8(&assembly.template).ok().filter(|template| is_idle(template))?;
        let constraints: Vec<&str> = assembly
            .constraints
            .split(',')
            .filter(|text| !text.is_empty() && !text.starts_with(['~', '!']))
            .collect();
        // Every constraint but an output that is returned has an argument.
        let is_returned = |text: &str| text.starts_with('=') && !text.contains('*');
        let argument_of =
            |position: usize| constraints[..position].iter().filter(|text| !is_returned(text)).count();
        let read_as = |value: Value, ty: Type| match self.type_of(value) {
            from if from == ty => Some(value),
            from => (from.is_scalar() && ty.is_scalar()).then(|| self.coerce(value, ty)),
        };
        let mut fields =
            parts::members(self.types, ty).map(|field| field.0).filter(|_| ty.is_aggregate()).chain([ty]);
        let mut results = Vec::new();
        for (output, text) in constraints.iter().enumerate().filter(|(_, text)| text.starts_with('=')) {
            let is_tied =
                |text: &&str| text.split('|').next().is_some_and(|first| first.parse() == Ok(output));
            let input = constraints
                .iter()
                .position(is_tied)
                .and_then(|tied| arguments.get(argument_of(tied)).copied());
            if input.is_none() && names_register(text) {
                return Some(
                    self.refuse(ty, format!("inline assembly that reads a register by name ({text:?})")),
                );
            }
            if is_returned(text) {
                let field = fields.next()?;
                results.push(input.map_or(Some(self.poison(field)), |input| read_as(input, field))?);
            } else if let Some(input) = input {
                let mut described = attributes.param(argument_of(output)).iter().filter_map(|attribute| {
                    match attribute.value {
                        AttributeValue::Type(ty) => Some(ty),
                        _ => None,
                    }
                });
                let value = described
                    .next()
                    .filter(|ty| ty.is_scalar())
                    .map_or(Some(input), |ty| read_as(input, ty))?;
                self.store(value, *arguments.get(argument_of(output))?);
            }
        }
        match *results {
            [] => (ty == Type::VOID).then(|| self.poison(ty)),
            [only] if self.type_of(only) == ty => Some(only),
            _ => (self.types.member_count(ty) == Some(results.len() as u64)).then(|| self.join(ty, results)),
        }
    }

    fn declared_intrinsic(&self, name: &str, ty: Type, arguments: &[Value]) -> Option<Value> {
        let name = name.strip_prefix("llvm.")?;
        if let Some(name) = name.strip_prefix("x86.") {
            return self.host_intrinsic(name, ty, arguments);
        }
        if let Some(name) = name.strip_prefix("experimental.constrained.") {
            return self.constrained(name, ty, arguments);
        }
        let is = |stems: &[&str]| {
            stems.iter().any(|stem| {
                name.strip_prefix(stem).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
            })
        };
        // A declaration may have any type, so each rule checks the one that it needs.
        let types: Vec<Type> = arguments.iter().map(|&argument| self.type_of(argument)).collect();
        Some(match (ty, &*types) {
            (Type::VOID, _) if is(&["dbg", "var.annotation", "fake.use", "clear_cache", "pseudoprobe"]) => {
                self.poison(ty)
            }
            (_, &[first, ..])
                if first == ty && is(&["annotation", "ptr.annotation", "ssa.copy", "arithmetic.fence"]) =>
            {
                arguments[0]
            }
            (Type::I1, _) if is(&["allow.runtime.check", "allow.ubsan.check"]) => self.int(ty, 1),
            (Type::I64, []) if is(&["readcyclecounter"]) => self.host_intrinsic("rdtsc", ty, arguments)?,
            (Type::PTR, []) if is(&["addressofreturnaddress"]) => self.offset(self.frame(0), 8),
            (Type::PTR, [Type::I32]) if is(&["eh.dwarf.cfa"]) => {
                self.element(Type::I8, self.offset(self.frame(0), 16), arguments[0])
            }
            (Type::I32, []) if is(&["get.rounding", "flt.rounds"]) => {
                // The C library's mode is in bits 10 and 11, and indexes this table of LLVM's two-bit codes.
                let index = self.shift(BinaryOp::LShr, self.call_system("fegetround", ty, &[]), 9);
                self.and(self.binary(BinaryOp::LShr, self.int(ty, 0b00_10_11_01), index), self.int(ty, 3))
            }
            (_, &[vector]) if vector == ty && is(&["vector.reverse"]) => {
                self.pick(arguments[0], (0..self.types.lanes(ty)?.1).rev())
            }
            (_, &[vector, Type::I1])
                if ty.is_int() && vector.is_vector() && is(&["experimental.cttz.elts"]) =>
            {
                let bits = self.cast(
                    CastOp::Bitcast,
                    self.test(IntPredicate::Ne, arguments[0], 0),
                    self.packed(self.integers(vector, 1)),
                );
                self.resize(self.apply(Intrinsic::Cttz, &[bits, self.int(Type::I1, 0)]), ty, false)
            }
            _ => return None,
        })
    }

    /// `__builtin_setjmp` has only five words, so it keeps the address of a whole `jmp_buf` in the second.
    pub(super) fn builtin_setjmp(&self, words: Value) -> Option<Value> {
        let buffer =
            self.scratch(self.types.array(Type::I64, JUMP_BUFFER_WORDS), self.current.get()?.as_u32());
        self.store(buffer, self.offset(words, 8));
        let attributes =
            Attributes::new([Known::ReturnsTwice].into_iter().collect(), AttributeSet::default(), []);
        let details = Details { attributes, ..Details::default() };
        Some(self.call_with(details, host::system_function("_setjmp")? as _, Type::I32, &[buffer]))
    }

    pub(super) fn builtin_longjmp(&self, words: Value) -> Value {
        let buffer = self.load(Type::PTR, self.offset(words, 8));
        self.call_system("_longjmp", Type::VOID, &[buffer, self.int(Type::I32, 1)])
    }

    fn host_intrinsic(&self, name: &str, ty: Type, arguments: &[Value]) -> Option<Value> {
        Some(match (intrinsics::expansion(name), arguments) {
            (Some(Expansion::Shift(op)), &[vector, amount]) if self.simd(ty).is_some() => {
                let top = self.like(amount, self.width(ty) - 1);
                let shifted =
                    self.emit(Op::Binary(op), ty, &[vector, self.apply(Intrinsic::UMin, &[amount, top])]);
                if op == BinaryOp::AShr {
                    shifted
                } else {
                    self.select(self.icmp(IntPredicate::Ugt, amount, top), self.int(ty, 0), shifted)
                }
            }
            (Some(Expansion::WithCarry(op)), &[carry, left, right]) => {
                let (word, carry) = (self.type_of(left), self.test(IntPredicate::Ne, carry, 0));
                let [carry, left, right] =
                    [carry, left, right].map(|operand| self.resize(operand, Type::I128, false));
                let whole = self.binary(op, self.binary(op, left, right), carry);
                let carry = self.resize(self.shift(BinaryOp::LShr, whole, self.width(word)), Type::I1, false);
                self.join(ty, [self.resize(carry, Type::I8, false), self.resize(whole, word, false)])
            }
            (Some(Expansion::SignBits), &[vector])
                if ty == Type::I32 && self.simd(self.type_of(vector)).is_some() =>
            {
                let (_, lanes) = self.types.lanes(self.type_of(vector))?;
                let signs = self.test(IntPredicate::Slt, self.to_bits(vector), 0);
                self.resize(self.cast(CastOp::Bitcast, signs, Type::int(lanes)), ty, false)
            }
            _ => self.call(intrinsics::routine(name)?, ty, arguments),
        })
    }
}

/// Does a constraint leave no choice of register, so that an output is whatever that one holds?
fn names_register(constraint: &str) -> bool {
    constraint.contains(['{', 'a', 'b', 'c', 'd', 'S', 'D', 'A', 't', 'u'])
}

/// Is the assembly only comments, no-ops and alignment directives?
fn is_idle(template: &str) -> bool {
    let pieces = template.split("/*").enumerate();
    let code: String = pieces
        .map(|(at, piece)| if at == 0 { piece } else { piece.split_once("*/").map_or("", |split| split.1) })
        .collect();
    let mut statements = code.lines().flat_map(|line| line.split('#').next().unwrap_or_default().split(';'));
    statements.all(|statement| {
        let words: Vec<&str> = statement.split_whitespace().collect();
        matches!(
            *words,
            [] | ["nop" | "pause" | "rep"] | ["rep", "nop"] | [".align" | ".balign" | ".p2align", ..]
        )
    })
}
