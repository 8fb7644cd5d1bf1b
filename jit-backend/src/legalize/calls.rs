//! Rules for calls that are not calls: inline assembly, and `llvm.*` declarations that have no opcode.

use jit_host_ir::{
    AttributeSet, Attributes, BinaryOp, Block, CastOp, ConstantKind, Details, Inst, IntPredicate, Intrinsic,
    Known, Op, Type, Value,
};

use super::Legalizer;
use crate::defer::marked_text;
use crate::{Target, host};

/// Room for any C library's `jmp_buf`.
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
        let mut target = None;
        let result = match callee {
            Some(ConstantKind::Asm(ref assembly))
                if let Some((text, routine)) = marked_text(assembly).zip(self.linker.refusal()) =>
            {
                self.report(text, routine);
                self.poison(ty)
            }
            Some(ConstantKind::Asm(assembly)) => {
                match self.assembly(&assembly, ty, &arguments, &attributes) {
                    Ok(outcome) => {
                        target = outcome.target;
                        outcome.result
                    }
                    Err(cause) => self.refuse(ty, format!("inline assembly with {cause}")),
                }
            }
            Some(ConstantKind::Symbol(symbol))
                if let Ok(Target::Intrinsic(name)) = self.linker.symbol(symbol) =>
            {
                self.declared_intrinsic(&name, ty, &arguments)
                    .unwrap_or_else(|| self.refuse(ty, crate::screen::unknown_intrinsic(&name)))
            }
            _ => self.refuse(ty, "`callbr` of a function".into()),
        };
        // None of these unwinds, and only assembly jumps.
        match (targets.split_first(), target) {
            (Some((&next, others)), Some(target)) => {
                let cases =
                    others.iter().zip(1..).flat_map(|(&to, case)| [self.like(target, case), to.into()]);
                let operands: Vec<Value> = [target, next.into()].into_iter().chain(cases).collect();
                self.emit(Op::Switch, Type::VOID, &operands);
            }
            (Some((&next, others)), None) => {
                others.iter().for_each(|&other| self.body.borrow_mut().remove_incoming_edge(other, block));
                self.emit(Op::Jump, Type::VOID, &[next.into()]);
            }
            (None, _) => {}
        }
        result
    }

    /// The text is written to the frame, so that the code needs no data.
    fn report(&self, text: &[u8], routine: usize) {
        let buffer = self.scratch(self.types.array(Type::I8, text.len().next_multiple_of(8) as u64), 0);
        for (bytes, offset) in text.chunks(8).zip((0..).step_by(8)) {
            let word = bytes.iter().rev().fold(0, |word, &byte| word << 8 | i64::from(byte));
            self.store(self.int(Type::I64, word), self.offset(buffer, offset));
        }
        self.call(routine as _, Type::VOID, &[buffer, self.int(Type::I64, text.len() as i64)]);
    }

    fn declared_intrinsic(&self, name: &str, ty: Type, arguments: &[Value]) -> Option<Value> {
        let (whole, name) = (name, name.strip_prefix("llvm.")?);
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
            (Type::VOID, _) if is(&["dbg", "var.annotation", "fake.use", "pseudoprobe"]) => self.poison(ty),
            (_, &[first, ..])
                if first == ty && is(&["annotation", "ptr.annotation", "ssa.copy", "arithmetic.fence"]) =>
            {
                arguments[0]
            }
            (Type::VOID, [Type::PTR, Type::PTR]) if is(&["clear_cache"]) => {
                self.call_system("__clear_cache", ty, arguments)
            }
            (Type::I1, _) if is(&["allow.runtime.check", "allow.ubsan.check"]) => self.int(ty, 1),
            (Type::VOID, [Type::PTR, Type::PTR]) if is(&["stackprotector"]) => {
                self.store(arguments[0], arguments[1])
            }
            (Type::VOID, [Type::PTR, Type::PTR, Type::PTR]) if is(&["init.trampoline"]) => {
                self.call(host::write_trampoline as _, ty, arguments)
            }
            (Type::PTR, [Type::PTR]) if is(&["adjust.trampoline"]) => arguments[0],
            (_, [Type::METADATA]) if ty.is_int() && is(&["read_register", "read_volatile_register"]) => {
                self.named_register(arguments[0], ty)?
            }
            (Type::PTR, []) if is(&["addressofreturnaddress"]) => self.offset(self.frame(0), 8),
            (Type::PTR, [Type::I32]) if is(&["eh.dwarf.cfa"]) => {
                self.element(Type::I8, self.offset(self.frame(0), 16), arguments[0])
            }
            (Type::I32, []) if is(&["get.rounding", "flt.rounds"]) => {
                let (position, codes) = host::environment::ROUNDING_MODES;
                let index = self.shift(BinaryOp::LShr, self.call_system("fegetround", ty, &[]), position - 1);
                self.and(self.binary(BinaryOp::LShr, self.int(ty, codes), index), self.int(ty, 3))
            }
            (_, &[vector]) if vector == ty && is(&["vector.reverse"]) => {
                self.pick(arguments[0], (0..self.types.lanes(ty)?.1).rev())
            }
            (_, &[sums, _])
                if sums == ty
                    && is(&["vector.partial.reduce.add", "experimental.vector.partial.reduce.add"]) =>
            {
                self.add_in_parts(arguments[0], arguments[1])?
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
            _ => return self.host_intrinsic(whole, ty, arguments),
        })
    }

    /// Only the stack pointer and the frame pointer hold anything that a program can know.
    fn named_register(&self, name: Value, ty: Type) -> Option<Value> {
        let ConstantKind::Metadata(name) = self.as_constant(name)?.kind else { return None };
        let pointer = match name.node().operands.first()?.as_bytes()? {
            name if host::frames::STACK_POINTER_NAMES.contains(&name) => {
                self.emit(Op::Intrinsic(Intrinsic::StackSave), Type::PTR, &[])
            }
            name if host::frames::FRAME_POINTER_NAMES.contains(&name) => self.frame(0),
            name => {
                let name = String::from_utf8_lossy(name);
                return Some(self.refuse(ty, format!("`llvm.read_register` of the register `{name}`")));
            }
        };
        Some(self.coerce(pointer, ty))
    }

    /// `llvm.vector.partial.reduce.add`, which leaves it open which lane of the sums each addend goes to.
    fn add_in_parts(&self, sums: Value, addends: Value) -> Option<Value> {
        let (lane, width) = self.types.lanes(self.type_of(sums))?;
        let (other, count) = self.types.lanes(self.type_of(addends))?;
        let parts = (0..count).step_by(width as usize).map(|first| self.pick(addends, first..first + width));
        (lane.is_int() && lane == other && count % width == 0)
            .then(|| parts.fold(sums, |sums, part| self.add(sums, part)))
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
}
