//! Calls: to slots, to native code and through pointers; variadic, unwinding and tail calls.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self as clif, AbiParam, ArgumentPurpose, InstBuilder, types};
use cranelift_codegen::isa::CallConv;
use jit_host_ir::{Align, Attributes, Block, Convention, Inst, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::memory::ACCESS;
use super::signature::{result_places, result_registers, seat_type};
use super::values::{Held, Recent, Values};
use super::{HEAP, Lowering, THUNKS, trap_code};
use crate::compiled::Appended;
use crate::host::abi::{self, Assignment, Place, Register, Route, image};
use crate::host::lowering::float_stack_routines;
use crate::host::{self, C_CONVENTION, thunks};
use crate::legalize::Statements;
use crate::portable;
use crate::{Effort, Target, Trap, parts};

/// A larger `byval` argument is copied by a call, not word by word.
const MOST_BYTES_BY_WORDS: u32 = 128;

/// What the function has declared to Cranelift so far.
#[derive(Default)]
pub(super) struct State {
    signatures: FxHashMap<clif::Signature, clif::SigRef>,
    scratch: Option<clif::Signature>,
    functions: FxHashMap<(u32, u32, clif::SigRef), clif::FuncRef>,
    /// Room for the image of a framed call, and its size.
    image: Option<(Held, u32)>,
}

enum CallAddress {
    /// Within a call's reach: a namespace and an index.
    Near(u32, u32),
    Pointer(clif::Value),
}

/// Arguments as Cranelift takes them: the registers, and then the stack from its lowest word.
#[derive(Default)]
struct Arguments {
    registers: Values,
    /// Where the callee expects each of those.
    places: SmallVec<[Place; 8]>,
    /// A word, or the address and the size of bytes to copy.
    stack: SmallVec<[(clif::Value, Option<u32>); 4]>,
    stack_bytes: u32,
}

impl Lowering<'_> {
    /// A call, or an `invoke` in this block. After that, lowering goes on in a new block.
    pub(super) fn call(&mut self, inst: Inst, invoke_in: Option<Block>) -> Held {
        let (body, result) = (self.body, self.body[inst].ty);
        let (details, operands) = (body.details(inst), body.arguments(inst));
        let call = Assignment::of_call(self.types, self.source.function, body, inst);
        let Some(call) = self.or_refuse(call, details.convention) else {
            return self.placeholder(result);
        };
        let is_tail = self.frame.tail_calls.binary_search(&inst).is_ok();
        let mut arguments = Arguments::default();
        let room = call.result_address.map(|register| {
            let room = self.room_for_result(result, is_tail);
            arguments.registers.push(self.materialize(room, Type::PTR));
            arguments.places.push(Place::General(register));
            room
        });
        self.marshal(&call, operands, &details.attributes, is_tail || call.rules.is_private, &mut arguments);
        if is_tail {
            self.tail_call(inst, &call, arguments);
            return Held::Many(0, 0);
        }

        let route = call.route_out(invoke_in.is_some());
        let mut convention = match details.convention {
            Convention::ANY_REGISTER => {
                arguments.registers.extend(self.argument_of_routines());
                CallConv::PreserveAll
            }
            // Only in these two cases does Cranelift expect a callee to keep no register.
            _ if call.changes_all() && invoke_in.is_some() => CallConv::Tail,
            _ if call.changes_all() => CallConv::Winch,
            _ => C_CONVENTION,
        };
        let (mut results, mut image) = (result_registers(&call), None);
        let callee = match &route {
            Route::Direct => {
                convention = if call.rules.is_private { CallConv::Tail } else { convention };
                self.callee(inst, &call, false)
            }
            Route::Ferried(ferries) => self.ferry(inst, &call, ferries, &mut arguments),
            Route::Framed => {
                let (room, target) =
                    (*image.insert(self.room_for_image(&call)), self.callee_address(inst, &call));
                let base = self.materialize(room, Type::PTR);
                self.fill_image(base, &arguments);
                arguments =
                    Arguments { registers: smallvec::smallvec![base, target], ..Arguments::default() };
                results.clear();
                self.out.has_framed_calls = true;
                self.thunk(thunks::frame_out(&call))
            }
        };
        let (signature, values) = self.flatten(convention, arguments, &results);
        let mut registers = match invoke_in {
            Some(block) => self.invoke(callee, signature, &values, block, inst),
            None => self.emit_call(callee, signature, &values),
        };
        if let Some(image) = image {
            let base = self.materialize(image, Type::PTR);
            let load = |(place, ty)| self.ins().load(ty, ACCESS, base, image::offset(place));
            registers = result_places(&call).map(load).collect();
            if let Some(argument) = call.error {
                let error = self.ins().load(
                    types::I64,
                    ACCESS,
                    base,
                    image::offset(Place::General(abi::SWIFT_ERROR)),
                );
                let place = self.value(operands[argument as usize]);
                self.ins().store(ACCESS, error, place, 0);
            }
        }
        let values = match room {
            Some(room) => {
                let address = self.materialize(room, Type::PTR);
                self.load_result(result, address)
            }
            None => self.unmarshal(&call, registers, inst),
        };
        self.hold(&values)
    }

    /// Where a callee is to leave a result that is too large for registers.
    fn room_for_result(&mut self, ty: Type, is_tail: bool) -> Held {
        if is_tail && let Some(own) = self.result_address() {
            return Held::One(own);
        }
        let layout = self.types.layout(ty).expect("a result has a size");
        let widest_register = Align::new(64).expect("it is a power of two");
        self.reserve_aligned(layout.size, layout.align.clamp(Align::SIXTEEN, widest_register))
    }

    fn room_for_image(&mut self, call: &Assignment) -> Held {
        let depth = image::depth(abi::VECTOR_ARGUMENTS);
        // The address has to stay within the slot.
        let size = (depth + abi::STACK_ARGUMENTS) as u32 + call.stack_bytes;
        let known = self.calls.image.filter(|&(_, room)| room >= size);
        let (room, size) = known.unwrap_or_else(|| (self.reserve(size.into(), Align::SIXTEEN), size));
        self.calls.image = Some((room, size));
        self.displaced(room, depth.into())
    }

    fn fill_image(&mut self, image: clif::Value, arguments: &Arguments) {
        for (&value, &place) in arguments.registers.iter().zip(&arguments.places) {
            self.ins().store(ACCESS, value, image, image::offset(place));
        }
        self.fill_stack(image, arguments);
    }

    fn fill_stack(&mut self, image: clif::Value, arguments: &Arguments) {
        let mut offset = abi::STACK_ARGUMENTS;
        for &(value, copied) in &arguments.stack {
            if let Some(size) = copied {
                let (to, size) =
                    (self.ins().iadd_imm_s(image, i64::from(offset)), self.number(types::I64, size.into()));
                self.call_native(libc::memcpy as _, &[to, value, size], &[]);
            } else {
                self.ins().store(ACCESS, value, image, offset);
            }
            offset += copied.unwrap_or(8) as i32;
        }
    }

    /// Puts the ferried registers in their seats, and returns the thunk that takes them from there.
    fn ferry(
        &mut self,
        inst: Inst,
        call: &Assignment,
        ferries: &[(Register, Place)],
        arguments: &mut Arguments,
    ) -> CallAddress {
        let mut seated = Values::new();
        for &(register, seat) in ferries {
            let value = match arguments.places.iter().position(|&place| place == Place::General(register)) {
                Some(position) => {
                    arguments.places.remove(position);
                    arguments.registers.remove(position)
                }
                None => self.callee_address(inst, call),
            };
            seated.push(self.resize_bits(value, seat_type(seat)));
        }
        arguments.registers.extend(seated);
        self.thunk(thunks::ferry_out(ferries, call))
    }

    /// The signature and the operands of Cranelift's call.
    fn flatten(
        &mut self,
        convention: CallConv,
        mut arguments: Arguments,
        results: &[clif::Type],
    ) -> (clif::SigRef, Values) {
        if !arguments.stack.is_empty() {
            // Cranelift turns to the stack only when the registers are full.
            let is_general =
                |param: &AbiParam| param.value_type.is_int() && param.purpose == ArgumentPurpose::Normal;
            let general = self.register_params(&arguments).filter(is_general).count() as u32;
            let filler = self.number(types::I64, 0);
            arguments.registers.extend((general..abi::general_arguments(convention)).map(|_| filler));
        }
        let signature = self.signature(convention, &arguments, results);
        arguments.registers.extend(arguments.stack.iter().map(|&(value, _)| value));
        (signature, arguments.registers)
    }

    /// Calls a routine of ours or of the C library, whose arguments all go in registers.
    pub(super) fn call_native(
        &mut self,
        routine: *const (),
        arguments: &[clif::Value],
        results: &[clif::Type],
    ) -> Values {
        let signature = self.signature(
            C_CONVENTION,
            &Arguments { registers: arguments.into(), ..Arguments::default() },
            results,
        );
        let address = self.own_address(routine as usize);
        self.emit_call(CallAddress::Pointer(address), signature, arguments)
    }

    fn callee(&mut self, inst: Inst, call: &Assignment, as_pointer: bool) -> CallAddress {
        let operand = self.body.operands(inst)[0];
        if let Some(number) = Statements::number(self.body, operand) {
            return CallAddress::Near(HEAP, Appended::Statement(number as usize).stand_in() as u32);
        }
        let target = self.body.direct_callee(inst).map(|symbol| {
            let target = portable::callee(self.linker, symbol);
            self.or_fail(target, Target::Address(0))
        });
        let address = match target {
            // Reading the slot saves a jump, and calling the stub saves two instructions to compile.
            Some(Target::Function { slot, .. }) if self.effort == Effort::Best => {
                let (base, offset) = self.base_and_offset(Held::Number(slot as u64));
                // Acquire: whoever runs one member of a group must then find the others as new.
                return CallAddress::Pointer(self.load_acquiring(types::I64, base, offset));
            }
            Some(Target::Function { jump, .. }) => Held::Number(jump as u64),
            Some(Target::Address(address)) => Held::Number(address as u64),
            _ => self.held(operand),
        };
        if call.rules.is_private && !matches!(target, Some(Target::Function { .. })) {
            self.exclude_native_code(inst, address, matches!(target, Some(Target::Address(1..))));
        }
        match address {
            Held::Number(near)
                if self.heap.contains(&near) && host::reaches(near - self.heap.start) && !as_pointer =>
            {
                CallAddress::Near(HEAP, (near - self.heap.start) as u32)
            }
            _ => CallAddress::Pointer(self.materialize(address, Type::PTR)),
        }
    }

    fn callee_address(&mut self, inst: Inst, call: &Assignment) -> clif::Value {
        let CallAddress::Pointer(address) = self.callee(inst, call, true) else {
            unreachable!("a pointer was asked for")
        };
        address
    }

    /// Keeps a call of a private convention within the heap.
    fn exclude_native_code(&mut self, inst: Inst, callee: Held, is_named: bool) {
        if is_named && !matches!(callee, Held::Number(address) if self.heap.contains(&address)) {
            return self.refuse(format!("a `{}` call to native code", self.body.details(inst).convention));
        }
        let heap = self
            .linker
            .table()
            .map_or(self.heap.start as usize..self.heap.end as usize, |table| table.heap.clone());
        let (callee, start) = (self.materialize(callee, Type::PTR), self.own_address(heap.start));
        let size = self.number(types::I64, heap.len() as u64);
        let distance = self.ins().isub(callee, start);
        let is_outside = self.ins().icmp(IntCC::UnsignedGreaterThanOrEqual, distance, size);
        self.ins().trapnz(is_outside, trap_code(Trap::NativeCallee));
    }

    /// Cranelift has no such instruction, so a thunk that changes no register holds it.
    pub(super) fn prefetch(&mut self, address: Value) {
        let (registers, thunk) = (self.values(address), self.thunk(thunks::PREFETCH.into()));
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
        let (thunk, signature) = (self.thunk(thunk), self.signature(C_CONVENTION, &registers, results));
        self.emit_call(thunk, signature, arguments)
    }

    /// A few instructions that follow the function's own.
    fn thunk(&mut self, thunk: Vec<u8>) -> CallAddress {
        let thunks = &mut self.out.thunks;
        let index = thunks.iter().position(|known| *known == thunk).unwrap_or_else(|| {
            thunks.push(thunk);
            thunks.len() - 1
        });
        CallAddress::Near(THUNKS, index as u32)
    }

    fn marshal(
        &mut self,
        call: &Assignment,
        operands: &[Value],
        attributes: &Attributes,
        by_words: bool,
        arguments: &mut Arguments,
    ) {
        for pieces in call.pieces.chunk_by(|a, b| a.argument == b.argument) {
            let (index, operand) = (pieces[0].argument as usize, operands[pieces[0].argument as usize]);
            let mut held = self.values(operand);
            if call.error == Some(index as u32) {
                held[0] = self.ins().load(types::I64, ACCESS, held[0], 0);
            }
            for (piece, value) in pieces.iter().zip(self.split(call, self.body.type_of(operand), held)) {
                let value = self.send(&piece.part, value, attributes.param(index));
                match piece.place {
                    Place::Stack(offset) => {
                        self.pad_stack(arguments, offset);
                        match offset % 8 {
                            0 => self.push_words(arguments, value),
                            within => self.share_word(arguments, value, within),
                        }
                    }
                    Place::Copied { offset, size, .. } => {
                        self.pad_stack(arguments, offset);
                        self.push_bytes(arguments, value, size, by_words);
                    }
                    register => {
                        if let (true, Place::General(number)) = (call.follows_gap(register), register) {
                            arguments.registers.push(self.number(types::I64, 0));
                            arguments.places.push(Place::General(number - 1));
                        }
                        arguments.registers.push(value);
                        arguments.places.push(register);
                    }
                }
            }
        }
        self.pad_stack(arguments, call.stack_bytes);
    }

    /// Makes the arguments on the stack end with the word that reaches this offset. A short vector may have left an
    /// idle word beyond that.
    fn pad_stack(&mut self, arguments: &mut Arguments, offset: u32) {
        if arguments.stack_bytes >= offset + 8 {
            arguments.stack.pop();
            arguments.stack_bytes -= 8;
        }
        while arguments.stack_bytes < offset {
            let filler = self.number(types::I64, 0);
            self.push_words(arguments, filler);
        }
    }

    /// Pushes a register as integers, since Cranelift would put anything else in a free vector register.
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

    /// Puts a piece so many bytes into the last word on the stack.
    fn share_word(&mut self, arguments: &mut Arguments, value: clif::Value, within: u32) {
        let (word, _) = arguments.stack.last_mut().expect("another piece starts the word");
        let [low, high] = [*word, value].map(|value| self.resize_bits(value, types::I64));
        let high = self.ins().ishl_imm_u(high, i64::from(8 * within));
        *word = self.ins().bor(low, high);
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

    fn unmarshal(&mut self, call: &Assignment, registers: Values, inst: Inst) -> Values {
        let (attributes, mut registers) = (&self.body.details(inst).attributes, registers.into_iter());
        let mut pieces = Values::new();
        for abi::Piece { part, place, .. } in &call.results {
            pieces.push(match (place, part.register) {
                (Place::FloatStack, types::I128) => {
                    let halves = self.call_native(float_stack_routines(part.ty).1, &[], &[types::I64; 2]);
                    self.ins().iconcat(halves[0], halves[1])
                }
                (Place::FloatStack, register) => {
                    self.call_native(float_stack_routines(part.ty).1, &[], &[register])[0]
                }
                _ => self.receive(part, registers.next().expect("each has a register"), attributes.result()),
            });
        }
        self.unite(call, self.body[inst].ty, pieces)
    }

    fn signature(
        &mut self,
        convention: CallConv,
        arguments: &Arguments,
        results: &[clif::Type],
    ) -> clif::SigRef {
        let mut signature = self.calls.scratch.take().unwrap_or_else(|| clif::Signature::new(convention));
        signature.clear(convention);
        signature.params.extend(self.register_params(arguments));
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

    fn register_params(&self, arguments: &Arguments) -> impl Iterator<Item = AbiParam> {
        let purposes = arguments.places.iter().map(|&place| abi::purpose_of(place));
        let purposes = purposes.chain(std::iter::repeat(ArgumentPurpose::Normal));
        arguments
            .registers
            .iter()
            .zip(purposes)
            .map(|(&value, purpose)| AbiParam::special(self.register_of(value), purpose))
    }

    fn near_function(&mut self, namespace: u32, index: u32, signature: clif::SigRef) -> clif::FuncRef {
        let function = &mut *self.cursor.func;
        *self.calls.functions.entry((namespace, index, signature)).or_insert_with(|| {
            let name = function.declare_imported_user_function(clif::UserExternalName::new(namespace, index));
            let name = clif::ExternalName::User(name);
            function.import_function(clif::ExtFuncData { name, signature, colocated: true, patchable: false })
        })
    }

    fn emit_call(
        &mut self,
        callee: CallAddress,
        signature: clif::SigRef,
        arguments: &[clif::Value],
    ) -> Values {
        let call = match callee {
            CallAddress::Near(namespace, index) => {
                let function = self.near_function(namespace, index, signature);
                self.ins().call(function, arguments)
            }
            CallAddress::Pointer(address) => self.ins().call_indirect(signature, address, arguments),
        };
        self.recent = Recent::default();
        self.cursor.func.dfg.inst_results(call).into()
    }

    fn invoke(
        &mut self,
        callee: CallAddress,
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
            CallAddress::Near(namespace, index) => {
                let function = self.near_function(namespace, index, signature);
                self.ins().try_call(function, arguments, table)
            }
            CallAddress::Pointer(address) => self.ins().try_call_indirect(address, arguments, table),
        };
        self.continue_in(after);
        results
    }

    /// Leaves the frame and jumps.
    fn tail_call(&mut self, inst: Inst, call: &Assignment, mut arguments: Arguments) {
        self.frame.left = true;
        if let Some(construct) = self.obstacle_to_tail_call(inst, call) {
            return self.refuse(format!("a `musttail` call {construct}"));
        }
        if self.frame.route == Route::Framed {
            let (target, image) = (self.callee_address(inst, call), self.own_image());
            self.fill_image(image, &arguments);
            self.close_frame();
            self.ins().return_(&[target]);
            return;
        }
        if !call.rules.is_private && !arguments.stack.is_empty() {
            // They take the places of the function's own.
            let image = self.own_image();
            self.fill_stack(image, &arguments);
            arguments.stack.clear();
        }
        let callee = match call.route_on() {
            Route::Ferried(ferries) => self.ferry(inst, call, &ferries, &mut arguments),
            _ => self.callee(inst, call, false),
        };
        let results: SmallVec<[_; 4]> =
            self.cursor.func.signature.returns.iter().map(|result| result.value_type).collect();
        let (signature, values) = self.flatten(CallConv::Tail, arguments, &results);
        self.close_frame();
        match callee {
            CallAddress::Near(namespace, index) => {
                let function = self.near_function(namespace, index, signature);
                self.ins().return_call(function, &values)
            }
            CallAddress::Pointer(address) => self.ins().return_call_indirect(signature, address, &values),
        };
    }

    fn obstacle_to_tail_call(&self, inst: Inst, call: &Assignment) -> Option<&'static str> {
        let own = self.frame.assignment.as_ref()?;
        let is_placed_alike =
            || call.pieces.iter().map(|it| it.place).eq(own.pieces.iter().map(|it| it.place));
        if self.body.details(inst).convention != self.source.function.convention {
            Some("of another convention than its caller's")
        } else if call.rules.is_private {
            None
        } else if own.stack_bytes < call.stack_bytes || own.stack_align < call.stack_align {
            Some("with more arguments on the stack than its caller has")
        } else if (self.frame.route == Route::Framed || call.route_on() == Route::Framed)
            && !is_placed_alike()
        {
            Some("with arguments in other registers than its caller's")
        } else {
            None
        }
    }
}
