//! The function's own side of the calling convention: its parameters, its results and `va_start`.
//!
//! Cranelift is told only of what travels in registers. Arguments on the stack are read where the
//! [`Assignment`] says that they are.

use cranelift_codegen::ir::{self as clif, AbiParam, InstBuilder, types};
use cranelift_codegen::isa::CallConv;
use jit_host_ir::{
    Align, AttributeSet, Attributes, Convention, Flags, Inst, Intrinsic, Known, Op, Type, Value,
};
use smallvec::SmallVec;

use super::Lowering;
use super::memory::ACCESS;
use super::values::{Held, Values};
use crate::host::abi::{self, Assignment, Class, Place, va_list};
use crate::host::x87;
use crate::parts::{self, Part};

pub(super) type Registers = SmallVec<[clif::Type; 4]>;

/// What lowering knows of the function's frame.
#[derive(Default)]
pub(super) struct Frame {
    pub bytes: u64,
    /// How the function itself is called.
    pub assignment: Option<Assignment>,
    /// The slot with the address at which the caller wants its result. A register would not survive `longjmp`.
    result_address: Option<Held>,
    /// Where `va_start` finds the registers that held arguments.
    register_area: Option<Held>,
    /// Whether a tail call has ended the current block.
    pub left: bool,
}

impl Frame {
    /// Has a tail call taken the place of this block's `ret`?
    pub fn has_left(&mut self) -> bool {
        std::mem::take(&mut self.left)
    }
}

impl Lowering<'_> {
    /// Starts the entry block, and gives every parameter its value.
    pub(super) fn enter(&mut self) {
        let (function, body) = (self.source.function, self.body);
        let signature = self.types.signature(function.ty).expect("a function has a function type");
        let params = body.params().iter().copied();
        let entry = self.new_block();
        self.switch_to(entry);
        let Some(assignment) =
            self.assign(signature.result, params, &function.attributes, function.convention)
        else {
            return;
        };

        let is_tail = body
            .blocks()
            .any(|block| body.insts(block).iter().rev().take(2).any(|&inst| self.must_reuse_frame(inst)));
        let convention = if is_tail {
            CallConv::Tail
        } else {
            calling_convention(function.convention, &assignment, &function.attributes)
        };
        self.cursor.func.signature.call_conv = convention;
        let results = result_registers(&assignment, &function.attributes, convention);
        self.cursor.func.signature.returns.extend(results.into_iter().map(AbiParam::new));

        let mut result_address = assignment.returns_in_memory.then(|| self.add_param(types::I64));
        for pieces in assignment.pieces.chunk_by(|a, b| a.argument == b.argument) {
            let (index, mut values) = (pieces[0].argument as usize, Values::new());
            let attributes = function.attributes.param(index);
            for piece in pieces {
                values.push(match piece.place {
                    Place::Register => {
                        let registers: Values =
                            carriers(&piece.part).into_iter().map(|ty| self.add_param(ty)).collect();
                        self.receive(&piece.part, &mut registers.into_iter(), attributes)
                    }
                    Place::Stack(offset) => {
                        let (frame, offset) = self.stack_argument(offset);
                        let value = self.ins().load(piece.part.register, ACCESS, frame, offset);
                        self.clear_padding(&piece.part, value, attributes)
                    }
                    Place::Copied { offset, size, align } => self.copied_param(offset, size, align),
                });
            }
            if index < 2 && attributes.has(Known::StructRet) && assignment.results.is_empty() {
                result_address = values.first().copied();
            }
            self.params[index] = self.hold(&values);
        }
        if let Some(address) = result_address {
            let slot = self.reserve(8, Align::EIGHT);
            let (base, offset) = self.base_and_offset(slot);
            self.ins().store(ACCESS, address, base, offset);
            self.frame.result_address = Some(slot);
        }
        if signature.variadic
            && body.all_insts().any(|inst| body[inst].op == Op::Intrinsic(Intrinsic::VaStart))
        {
            self.save_argument_registers(&assignment);
        }
        self.frame.assignment = Some(assignment);
    }

    /// Is it a call that may not grow the stack?
    pub(super) fn must_reuse_frame(&self, inst: Inst) -> bool {
        let data = &self.body[inst];
        matches!(data.op, Op::Call(_)) && data.flags.contains(Flags::MUSTTAIL)
    }

    pub(super) fn assign(
        &mut self,
        result: Type,
        arguments: impl Iterator<Item = Type>,
        attributes: &Attributes,
        convention: Convention,
    ) -> Option<Assignment> {
        if !abi::is_supported(convention) {
            self.refuse(format!("calling convention {}", convention.0));
        }
        let assignment = Assignment::new(self.types, result, arguments, attributes);
        if assignment.is_none() {
            self.give_up("1 GB of arguments");
        }
        assignment
    }

    fn add_param(&mut self, register: clif::Type) -> clif::Value {
        let function = &mut *self.cursor.func;
        function.signature.params.push(AbiParam::new(register));
        let entry = function.layout.entry_block().expect("the entry is started");
        function.dfg.append_block_param(entry, register)
    }

    /// A register and a displacement that give the address of an incoming argument on the stack.
    pub(super) fn stack_argument(&mut self, offset: u32) -> (clif::Value, i32) {
        (self.ins().get_frame_pointer(types::I64), abi::STACK_ARGUMENTS + offset as i32)
    }

    fn stack_argument_address(&mut self, offset: u32) -> clif::Value {
        let (frame, offset) = self.stack_argument(offset);
        self.ins().iadd_imm_s(frame, i64::from(offset))
    }

    /// The address of a `byval` parameter. Our callers align the stack only to 16, so one that needs more
    /// is copied.
    fn copied_param(&mut self, offset: u32, size: u32, align: Align) -> clif::Value {
        let passed = self.stack_argument_address(offset);
        if align <= Align::SIXTEEN {
            return passed;
        }
        let room = self.reserve(u64::from(size) + align.bytes(), Align::SIXTEEN);
        let (room, size) = (self.materialize(room, Type::PTR), self.number(types::I64, size.into()));
        let beyond = self.ins().iadd_imm_s(room, align.bytes() as i64 - 1);
        let aligned = self.ins().band_imm_s(beyond, -(align.bytes() as i64));
        self.call_native(libc::memcpy as _, &[aligned, passed, size], &[]);
        aligned
    }

    fn save_argument_registers(&mut self, named: &Assignment) {
        let area = self.reserve(va_list::VECTOR_END.into(), Align::SIXTEEN);
        let (base, _) = self.base_and_offset(area);
        let general = (named.general..abi::GENERAL_ARGUMENTS).map(|index| (types::I64, 8 * index));
        let vector = (named.vector..abi::VECTOR_ARGUMENTS)
            .map(|index| (types::I8X16, va_list::GENERAL_END + 16 * index));
        for (register, offset) in general.chain(vector) {
            let value = self.add_param(register);
            self.ins().store(ACCESS, value, base, offset as i32);
        }
        self.frame.register_area = Some(area);
    }

    pub(super) fn va_start(&mut self, list: Value) {
        let (Some(area), Some(named)) = (self.frame.register_area, &self.frame.assignment) else {
            return self.refuse("`llvm.va_start` without being variadic");
        };
        let (general, vector, stack) =
            (8 * named.general, va_list::GENERAL_END + 16 * named.vector, named.stack_bytes);
        let list = self.value(list);
        for (value, field) in [
            (self.number(types::I32, general.into()), va_list::GENERAL_OFFSET),
            (self.number(types::I32, vector.into()), va_list::VECTOR_OFFSET),
            (self.stack_argument_address(stack), va_list::STACK_AREA),
            (self.materialize(area, Type::PTR), va_list::REGISTER_AREA),
        ] {
            self.ins().store(ACCESS, value, list, field);
        }
    }

    /// Where the caller wants a result that is `sret`, or too large for registers.
    pub(super) fn result_address(&mut self) -> Option<clif::Value> {
        let (base, offset) = self.base_and_offset(self.frame.result_address?);
        Some(self.ins().load(types::I64, ACCESS, base, offset))
    }

    pub(super) fn ret(&mut self, value: Option<Value>) {
        let Some(assignment) = self.frame.assignment.take() else { return };
        let values = value.map(|value| self.values(value)).unwrap_or_default();
        let mut registers: Values = self.result_address().into_iter().collect();
        if assignment.returns_in_memory {
            let parts =
                self.result_in_memory(&assignment, self.body.type_of(value.expect("there is a result")));
            for (part, value) in parts.iter().zip(values) {
                self.store_part(part, value, registers[0], part.offset as i32);
            }
        } else {
            let (extended, others): (SmallVec<[_; 2]>, SmallVec<[_; 2]>) =
                assignment.results.iter().zip(values).partition(|(part, _)| Class::of(part).0 == Class::X87);
            // The first is to end up on top of the x87 stack.
            for (_, value) in extended.into_iter().rev() {
                let (low, high) = self.ins().isplit(value);
                self.call_native(x87::push as _, &[low, high], &[]);
            }
            for (part, value) in others {
                self.send(part, value, self.source.function.attributes.result(), &mut registers);
            }
        }
        if self.cursor.func.signature.call_conv == CallConv::Tail {
            let filler = self.number(types::I64, 0);
            as_tail_results(&mut registers, filler, |value| self.register_of(value).is_int());
        }
        self.ins().return_(&registers);
        self.frame.assignment = Some(assignment);
    }

    /// Where the parts of a result that is too large for registers lie.
    pub(super) fn result_in_memory(&self, assignment: &Assignment, ty: Type) -> parts::Parts {
        let whole =
            |(part, index): (&Part, u32)| Part { offset: 16 * index, bits: part.register.bits(), ..*part };
        match parts::is_addressable(self.types, ty) {
            true => assignment.results.clone(),
            false => assignment.results.iter().zip(0..).map(whole).collect(),
        }
    }

    /// Appends the registers that carry a part to another function.
    pub(super) fn send(
        &mut self,
        part: &Part,
        value: clif::Value,
        attributes: &AttributeSet,
        registers: &mut Values,
    ) {
        match *carriers(part) {
            [_, _] => registers.extend(<[_; 2]>::from(self.ins().isplit(value))),
            [carrier] if carrier.is_int() && carrier != part.register => {
                let signed = attributes.has(Known::SignExt);
                let value = if signed { self.fill_sign(value, part.bits) } else { value };
                registers.push(self.resize(value, carrier, signed));
            }
            [carrier] => {
                let value = self.resize_bits(value, carrier);
                registers.push(value);
            }
            _ => unreachable!("a part takes one register or two"),
        }
    }

    /// The part that the next registers carry from another function.
    pub(super) fn receive(
        &mut self,
        part: &Part,
        registers: &mut impl Iterator<Item = clif::Value>,
        attributes: &AttributeSet,
    ) -> clif::Value {
        let mut next = || registers.next().expect("the signature has a register for each part");
        let value = match carriers(part).len() {
            2 => self.ins().iconcat(next(), next()),
            _ => self.resize_bits(next(), part.register),
        };
        self.clear_padding(part, value, attributes)
    }

    /// Moves the low bits of a register to one of any other type.
    pub(super) fn resize_bits(&mut self, value: clif::Value, to: clif::Type) -> clif::Value {
        let from = self.register_of(value);
        if from.bits() == to.bits() {
            return self.reinterpret(value, to);
        }
        let bits = self.reinterpret(value, from.as_int());
        let bits = self.resize(bits, to.as_int(), false);
        self.reinterpret(bits, to)
    }

    /// Another function leaves anything in the bits that a part does not use, unless it promises not to.
    fn clear_padding(&mut self, part: &Part, value: clif::Value, attributes: &AttributeSet) -> clif::Value {
        if part.register.is_int() && !attributes.has(Known::ZeroExt) {
            self.wrap(value, part.bits)
        } else {
            value
        }
    }
}

/// The types under which Cranelift passes a part in registers.
#[inline]
pub(super) fn carriers(part: &Part) -> Registers {
    match (Class::of(part).0, part.register) {
        (Class::Vector, types::I128) => smallvec::smallvec![types::I8X16],
        (Class::Vector, types::I16) => smallvec::smallvec![types::F32],
        (_, types::I128) => smallvec::smallvec![types::I64; 2],
        (_, types::I8 | types::I16) => smallvec::smallvec![types::I32],
        (_, register) => smallvec::smallvec![register],
    }
}

/// Cranelift's convention for a call that is not a tail call.
pub(super) fn calling_convention(
    convention: Convention,
    assignment: &Assignment,
    attributes: &Attributes,
) -> CallConv {
    let has_result = || !result_registers(assignment, attributes, CallConv::SystemV).is_empty();
    if convention == Convention::PRESERVE_ALL && !has_result() {
        CallConv::PreserveAll
    } else {
        CallConv::SystemV
    }
}

/// The registers in which a function returns. One that writes its result to memory returns the address.
pub(super) fn result_registers(
    assignment: &Assignment,
    attributes: &Attributes,
    convention: CallConv,
) -> Registers {
    let has_sret = || {
        assignment.pieces.iter().any(|piece| {
            piece.argument < 2 && attributes.param(piece.argument as usize).has(Known::StructRet)
        })
    };
    if assignment.returns_in_memory || assignment.results.is_empty() && has_sret() {
        return smallvec::smallvec![types::I64];
    }
    let mut registers =
        assignment.results.iter().filter(|part| Class::of(part).0 != Class::X87).flat_map(carriers).collect();
    if convention == CallConv::Tail {
        as_tail_results(&mut registers, types::I64, clif::Type::is_int);
    }
    registers
}

/// Orders results so that Cranelift's tail convention puts them where System V does. With no arguments on
/// the stack, the two differ only in that the second and third integer results change places.
fn as_tail_results<T: Copy>(results: &mut SmallVec<[T; 4]>, filler: T, is_integer: impl Fn(T) -> bool) {
    let integers: SmallVec<[usize; 3]> = (0..results.len()).filter(|&at| is_integer(results[at])).collect();
    match *integers {
        [_, second] => results.insert(second, filler),
        [_, second, third] => results.swap(second, third),
        _ => {}
    }
}
