//! Calls: to slots, to native code and through pointers; variadic, unwinding and tail calls.

use cranelift_codegen::ir::{self as clif, AbiParam, ArgumentPurpose, InstBuilder, types};
use cranelift_codegen::isa::CallConv;
use jit_host_ir::{Align, Attributes, Block, Inst, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::memory::ACCESS;
use super::signature::{calling_convention, result_registers};
use super::values::{Held, Recent, Values};
use super::{HEAP, Lowering, THUNKS};
use crate::host::abi::{self, Assignment, Class, Place};
use crate::host::x87;
use crate::{Effort, Target, parts};

/// A larger `byval` argument is copied by a call, not word by word.
const MOST_BYTES_BY_WORDS: u32 = 128;

/// What the function has declared to Cranelift so far.
#[derive(Default)]
pub(super) struct State {
    signatures: FxHashMap<clif::Signature, clif::SigRef>,
    scratch: Option<clif::Signature>,
    functions: FxHashMap<(u32, u32, clif::SigRef), clif::FuncRef>,
}

enum Callee {
    /// Within a 32-bit distance: a namespace and an index.
    Near(u32, u32),
    Pointer(clif::Value),
}

/// Arguments as Cranelift takes them: the registers, and then the stack from its lowest word.
#[derive(Default)]
struct Arguments {
    registers: Values,
    /// A word, or the address and the size of bytes to copy.
    stack: SmallVec<[(clif::Value, Option<u32>); 4]>,
    stack_bytes: u32,
}

impl Lowering<'_> {
    /// A call, or an `invoke` in this block. After that, lowering goes on in a new block.
    pub(super) fn call(&mut self, inst: Inst, ty: Type, invoke_in: Option<Block>) -> Held {
        let (body, result) = (self.body, self.body[inst].ty);
        let (details, operands) = (body.details(inst), body.arguments(inst));
        let (attributes, is_variadic) =
            (&details.attributes, self.types.signature(ty).is_some_and(|ty| ty.variadic));
        let types = operands.iter().map(|&operand| body.type_of(operand));
        let Some(assignment) = self.assign(result, types, attributes, details.convention) else {
            return self.placeholder(result);
        };
        let mut arguments = Arguments::default();
        let is_tail = self.must_reuse_frame(inst);
        let room =
            assignment.returns_in_memory.then(|| match is_tail.then(|| self.result_address()).flatten() {
                Some(own) => Held::One(own),
                _ => self.reserve(
                    parts::size(self.types, result).max(16 * assignment.results.len() as u64),
                    Align::SIXTEEN,
                ),
            });
        arguments.registers.extend(room.map(|room| self.materialize(room, Type::PTR)));
        self.marshal(&assignment, operands, attributes, is_tail, &mut arguments);

        let mut callee = self.callee(inst, is_variadic);
        let mut general = assignment.general;
        if let (Callee::Pointer(target), true) = (&callee, is_variadic) {
            if general < abi::GENERAL_ARGUMENTS {
                arguments.registers.push(*target);
                general += 1;
            } else {
                arguments.stack.push((*target, None));
            }
            callee = self.variadic_thunk(&assignment, ty);
        }
        if is_tail {
            self.tail_call(callee, &arguments, is_variadic);
            return Held::Many(0, 0);
        }
        if !arguments.stack.is_empty() {
            // Cranelift turns to the stack only when the registers are full.
            let filler = self.number(types::I64, 0);
            arguments.registers.extend((general..abi::GENERAL_ARGUMENTS).map(|_| filler));
        }
        let convention = calling_convention(details.convention, &assignment, attributes);
        let signature =
            self.signature(convention, &arguments, &result_registers(&assignment, attributes, convention));
        let mut values = arguments.registers;
        values.extend(arguments.stack.iter().map(|&(value, _)| value));
        let registers = match invoke_in {
            Some(block) => self.invoke(callee, signature, &values, block, inst),
            None => self.emit_call(callee, signature, &values),
        };
        self.unmarshal(&assignment, registers, room, inst)
    }

    /// Calls a routine of ours or of the C library, whose arguments all go in registers.
    pub(super) fn call_native(
        &mut self,
        routine: *const (),
        arguments: &[clif::Value],
        results: &[clif::Type],
    ) -> Values {
        let signature = self.signature(
            CallConv::SystemV,
            &Arguments { registers: arguments.into(), ..Arguments::default() },
            results,
        );
        let address = self.number(types::I64, routine as u64);
        self.emit_call(Callee::Pointer(address), signature, arguments)
    }

    fn callee(&mut self, inst: Inst, as_pointer: bool) -> Callee {
        let operand = self.body.operands(inst)[0];
        let target = self.body.direct_callee(inst).map(|symbol| {
            let target = self.linker.symbol(symbol);
            self.or_fail(target, Target::Address(0))
        });
        let address = match target {
            // Reading the slot saves a jump, and calling the stub saves two instructions to compile.
            Some(Target::Function { slot, .. }) if self.effort == Effort::Best => {
                let (base, offset) = self.base_and_offset(Held::Number(slot as u64));
                return Callee::Pointer(self.ins().load(types::I64, ACCESS, base, offset));
            }
            Some(Target::Function { jump, .. }) => Held::Number(jump as u64),
            Some(Target::Address(address)) => {
                self.check_native_vectors(inst, address as u64);
                Held::Number(address as u64)
            }
            _ => self.held(operand),
        };
        match address {
            Held::Number(near) if self.heap.contains(&near) && !as_pointer => {
                Callee::Near(HEAP, (near - self.heap.start) as u32)
            }
            _ => Callee::Pointer(self.materialize(address, Type::PTR)),
        }
    }

    /// Native code expects a vector of more than 128 bits in one AVX register, which Cranelift lacks.
    fn check_native_vectors(&mut self, inst: Inst, callee: u64) {
        let types = self.body.arguments(inst).iter().map(|&argument| self.body.type_of(argument));
        let is_wide = |ty: Type| ty.is_vector() && parts::size(self.types, ty) > 16;
        if !self.heap.contains(&callee) && types.chain([self.body[inst].ty]).any(is_wide) {
            self.refuse("a vector of more than 128 bits in a call to native code");
        }
    }

    fn variadic_thunk(&mut self, assignment: &Assignment, ty: Type) -> Callee {
        let named = self.types.signature(ty).map_or(0, |signature| signature.params.len());
        let is_overaligned = |place| matches!(place, Place::Copied { align, .. } if align > Align::SIXTEEN);
        if assignment
            .pieces
            .iter()
            .any(|piece| piece.argument as usize >= named && is_overaligned(piece.place))
        {
            self.refuse("a variadic argument aligned to more than 16 bytes");
        }
        self.thunk(abi::variadic_thunk(assignment))
    }

    /// Cranelift has no such instruction, so a thunk that changes no register holds it.
    pub(super) fn prefetch(&mut self, address: Value) {
        let (registers, thunk) = (self.values(address), self.thunk(abi::PREFETCH_THUNK.into()));
        let arguments = Arguments { registers, ..Arguments::default() };
        let signature = self.signature(CallConv::PreserveAll, &arguments, &[]);
        self.emit_call(thunk, signature, &arguments.registers);
    }

    /// Calls a thunk as a C function whose arguments all go in registers.
    pub(super) fn call_thunk(
        &mut self,
        thunk: Vec<u8>,
        arguments: &[clif::Value],
        results: &[clif::Type],
    ) -> Values {
        let registers = Arguments { registers: arguments.into(), ..Arguments::default() };
        let (thunk, signature) = (self.thunk(thunk), self.signature(CallConv::SystemV, &registers, results));
        self.emit_call(thunk, signature, arguments)
    }

    /// A few instructions that follow the function's own.
    fn thunk(&mut self, thunk: Vec<u8>) -> Callee {
        let thunks = &mut self.out.thunks;
        let index = thunks.iter().position(|known| *known == thunk).unwrap_or_else(|| {
            thunks.push(thunk);
            thunks.len() - 1
        });
        Callee::Near(THUNKS, index as u32)
    }

    fn marshal(
        &mut self,
        assignment: &Assignment,
        operands: &[Value],
        attributes: &Attributes,
        by_words: bool,
        arguments: &mut Arguments,
    ) {
        for pieces in assignment.pieces.chunk_by(|a, b| a.argument == b.argument) {
            let index = pieces[0].argument as usize;
            for (piece, value) in pieces.iter().zip(self.values(operands[index])) {
                match piece.place {
                    Place::Register => {
                        self.send(&piece.part, value, attributes.param(index), &mut arguments.registers)
                    }
                    Place::Stack(offset) => {
                        self.pad_stack(arguments, offset);
                        let mut carried = Values::new();
                        self.send(&piece.part, value, attributes.param(index), &mut carried);
                        carried.into_iter().for_each(|value| self.push_words(arguments, value));
                    }
                    Place::Copied { offset, size, .. } => {
                        self.pad_stack(arguments, offset);
                        self.push_bytes(arguments, value, size, by_words);
                    }
                }
            }
        }
    }

    fn pad_stack(&mut self, arguments: &mut Arguments, offset: u32) {
        while arguments.stack_bytes < offset {
            let filler = self.number(types::I64, 0);
            self.push_words(arguments, filler);
        }
    }

    /// Pushes a register as integers, since Cranelift would put anything else in a free SSE register.
    fn push_words(&mut self, arguments: &mut Arguments, value: clif::Value) {
        let integer = parts::integer_register(self.register_of(value).bits()).expect("it is a register");
        let bits = self.reinterpret(value, integer);
        match integer {
            types::I128 => <[_; 2]>::from(self.ins().isplit(bits))
                .into_iter()
                .for_each(|word| self.push_words(arguments, word)),
            _ => {
                arguments.stack.push((bits, None));
                arguments.stack_bytes += 8;
            }
        }
    }

    fn push_bytes(&mut self, arguments: &mut Arguments, address: clif::Value, size: u32, by_words: bool) {
        // Cranelift copies only whole words, and the last few bytes may end a page.
        let copied = if size > MOST_BYTES_BY_WORDS && !by_words { size / 8 * 8 } else { 0 };
        if copied != 0 {
            arguments.stack.push((address, Some(copied)));
            arguments.stack_bytes += copied;
        }
        for offset in (copied..size).step_by(8) {
            let word = self.load_bytes((size - offset).min(8), address, offset as i32);
            self.push_words(arguments, word);
        }
    }

    fn unmarshal(
        &mut self,
        assignment: &Assignment,
        registers: Values,
        room: Option<Held>,
        inst: Inst,
    ) -> Held {
        let values: Values = if let Some(room) = room {
            let (parts, base) =
                (self.result_in_memory(assignment, self.body[inst].ty), self.materialize(room, Type::PTR));
            parts.iter().map(|part| self.load_part(part, base, part.offset as i32)).collect()
        } else {
            let (mut registers, attributes) =
                (registers.into_iter(), self.body.details(inst).attributes.result());
            let received = assignment.results.iter().map(|part| match Class::of(part).0 {
                Class::X87 => {
                    let halves = self.call_native(x87::pop as _, &[], &[types::I64; 2]);
                    self.ins().iconcat(halves[0], halves[1])
                }
                _ => self.receive(part, &mut registers, attributes),
            });
            received.collect()
        };
        self.hold(&values)
    }

    fn signature(
        &mut self,
        convention: CallConv,
        arguments: &Arguments,
        results: &[clif::Type],
    ) -> clif::SigRef {
        let mut signature = self.calls.scratch.take().unwrap_or_else(|| clif::Signature::new(convention));
        signature.clear(convention);
        signature
            .params
            .extend(arguments.registers.iter().map(|&value| AbiParam::new(self.register_of(value))));
        signature.params.extend(arguments.stack.iter().map(|&(value, copied)| {
            let purpose = copied.map_or(ArgumentPurpose::Normal, ArgumentPurpose::StructArgument);
            AbiParam::special(self.register_of(value), purpose)
        }));
        signature.returns.extend(results.iter().copied().map(AbiParam::new));
        let reference = self.calls.signatures.get(&signature).copied().unwrap_or_else(|| {
            let reference = self.cursor.func.import_signature(signature.clone());
            self.calls.signatures.insert(signature.clone(), reference);
            reference
        });
        self.calls.scratch = Some(signature);
        reference
    }

    fn near_function(&mut self, namespace: u32, index: u32, signature: clif::SigRef) -> clif::FuncRef {
        let function = &mut *self.cursor.func;
        *self.calls.functions.entry((namespace, index, signature)).or_insert_with(|| {
            let name = function.declare_imported_user_function(clif::UserExternalName::new(namespace, index));
            let name = clif::ExternalName::User(name);
            function.import_function(clif::ExtFuncData { name, signature, colocated: true, patchable: false })
        })
    }

    fn emit_call(&mut self, callee: Callee, signature: clif::SigRef, arguments: &[clif::Value]) -> Values {
        let call = match callee {
            Callee::Near(namespace, index) => {
                let function = self.near_function(namespace, index, signature);
                self.ins().call(function, arguments)
            }
            Callee::Pointer(address) => self.ins().call_indirect(signature, address, arguments),
        };
        self.recent = Recent::default();
        self.cursor.func.dfg.inst_results(call).into()
    }

    fn invoke(
        &mut self,
        callee: Callee,
        signature: clif::SigRef,
        arguments: &[clif::Value],
        block: Block,
        inst: Inst,
    ) -> Values {
        let (landing, after) = (self.landing(block, inst), self.new_block());
        let graph = &mut self.cursor.func.dfg;
        let registers: SmallVec<[_; 4]> =
            graph.signatures[signature].returns.iter().map(|result| result.value_type).collect();
        let results = registers.iter().map(|&register| graph.append_block_param(after, register)).collect();
        let returned: SmallVec<[_; 4]> =
            (0..registers.len() as u32).map(clif::BlockArg::TryCallRet).collect();
        let normal = graph.block_call(after, &returned);
        let table = graph.exception_tables.push(clif::ExceptionTableData::new(signature, normal, [landing]));
        match callee {
            Callee::Near(namespace, index) => {
                let function = self.near_function(namespace, index, signature);
                self.ins().try_call(function, arguments, table)
            }
            Callee::Pointer(address) => self.ins().try_call_indirect(address, arguments, table),
        };
        self.continue_in(after);
        results
    }

    /// Leaves the frame and jumps. Arguments on the stack take the places of the function's own.
    fn tail_call(&mut self, callee: Callee, arguments: &Arguments, is_variadic: bool) {
        if is_variadic {
            self.refuse("a variadic `musttail` call");
        } else if self.frame.assignment.as_ref().is_none_or(|own| own.stack_bytes < arguments.stack_bytes) {
            self.refuse("a `musttail` call with more arguments on the stack than its caller has");
        }
        for (&(word, _), index) in arguments.stack.iter().zip(0..) {
            let (frame, offset) = self.stack_argument(8 * index);
            self.ins().store(ACCESS, word, frame, offset);
        }
        let results: SmallVec<[_; 4]> =
            self.cursor.func.signature.returns.iter().map(|result| result.value_type).collect();
        let registers = Arguments { registers: arguments.registers.clone(), ..Arguments::default() };
        let signature = self.signature(CallConv::Tail, &registers, &results);
        match callee {
            Callee::Near(namespace, index) => {
                let function = self.near_function(namespace, index, signature);
                self.ins().return_call(function, &arguments.registers)
            }
            Callee::Pointer(address) => {
                self.ins().return_call_indirect(signature, address, &arguments.registers)
            }
        };
        self.frame.left = true;
    }
}
