//! The function's own side of the calling convention: its parameters and its results.
//!
//! Cranelift is told only of what travels in registers. Arguments on the stack are read where the
//! [`Assignment`] says that they are, unless the function has to free them.

use cranelift_codegen::ir::{self as clif, AbiParam, InstBuilder, types};
use cranelift_codegen::isa::CallConv;
use jit_host_ir::{
    Align, Block, Body, CastOp, Constant, Convention, Flags, Function, Inst, Intrinsic, Known, Op, Type,
    Value,
};
use smallvec::SmallVec;

use super::memory::ACCESS;
use super::pieces::carrier;
use super::values::{Held, Values};
use super::{Lowering, is_annotation};
use crate::host::abi::{self, Assignment, Piece, Place, Route, Rules, Unassignable, image};
use crate::host::lowering::{as_tail_results, float_stack_routines};
use crate::host::{C_CONVENTION, thunks};

pub(super) type Registers = SmallVec<[clif::Type; 4]>;

/// What lowering knows of the function's frame.
#[derive(Default)]
pub(super) struct Frame {
    pub bytes: u64,
    /// How the function itself is called.
    pub assignment: Option<Assignment>,
    pub route: Route,
    /// The calls that may not grow the stack.
    pub tail_calls: SmallVec<[Inst; 2]>,
    /// The slot with the address at which the caller wants its result. A register would not survive `longjmp`.
    result_address: Option<Held>,
    /// Where `va_start` finds the registers that held arguments.
    pub register_area: Option<Held>,
    /// A copy of the arguments on the stack, which Cranelift moves if the function is to free them.
    stack_arguments: Option<Held>,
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
        let entry = self.new_block();
        self.switch_to(entry);
        let Some(own) = self.or_refuse(Assignment::of_function(self.types, function), function.convention)
        else {
            // The parameters have no values to go on with.
            self.has_given_up = true;
            return;
        };
        self.frame.tail_calls =
            body.blocks().filter_map(|block| tail_call_of(function, body, block)).collect();
        self.frame.tail_calls.sort_unstable();
        self.frame.route = own.route_in(!self.frame.tail_calls.is_empty());
        self.declare_results(&own);
        self.open_frame();

        let mut registers = self.arriving_registers(&own).into_iter();
        let mut result_address = own.result_address.and_then(|_| registers.next());
        if own.rules.is_private && own.stack_bytes != 0 {
            self.copy_stack_arguments(&own);
        }
        for pieces in own.pieces.chunk_by(|a, b| a.argument == b.argument) {
            let (index, mut values) = (pieces[0].argument as usize, Values::new());
            let attributes = function.attributes.param(index);
            for Piece { part, place, .. } in pieces {
                let carried = match *place {
                    Place::Stack(offset) => {
                        let (base, offset) = self.stack_argument(offset);
                        self.ins().load(part.register, ACCESS, base, offset)
                    }
                    Place::Copied { offset, size, align } => self.copied_param(&own, offset, size, align),
                    _ => registers.next().expect("each has arrived"),
                };
                values.push(self.receive(part, carried, attributes));
            }
            if own.returns_address && result_address.is_none() && attributes.has(Known::StructRet) {
                result_address = values.first().copied();
            }
            if own.error == Some(index as u32) {
                // The thunk returns whatever is then in the register's place.
                let (image, offset) = (self.own_image(), image::offset(Place::General(abi::SWIFT_ERROR)));
                values[0] = self.ins().iadd_imm_s(image, i64::from(offset));
            }
            let values = self.unite(&own, body.params()[index], values);
            self.params[index] = self.hold(&values);
        }
        if let Some(address) = result_address {
            let slot = self.reserve(8, Align::EIGHT);
            let (base, offset) = self.base_and_offset(slot);
            self.ins().store(ACCESS, address, base, offset);
            self.frame.result_address = Some(slot);
        }
        if own.is_variadic && body.all_insts().any(|inst| body[inst].op == Op::Intrinsic(Intrinsic::VaStart))
        {
            self.save_argument_registers(&own);
        }
        self.frame.assignment = Some(own);
    }

    pub(super) fn or_refuse(
        &mut self,
        assignment: Result<Assignment, Unassignable>,
        convention: Convention,
    ) -> Option<Assignment> {
        match assignment {
            Err(Unassignable::Convention) if convention == Convention::GHC => {
                self.refuse("the calling convention `ghccc` with variadic arguments, or values that its registers do not take")
            }
            Err(Unassignable::Convention) => {
                let variadic =
                    if Rules::of(convention, false).is_some() { " with variadic arguments" } else { "" };
                self.refuse(format!("the calling convention `{convention}`{variadic}"))
            }
            Err(Unassignable::Indirect) => self.refuse(format!(
                "the calling convention `{convention}` with a vector, `byval`, `x86_fp80` or `fp128` argument"
            )),
            Err(Unassignable::Size) => self.give_up("1 GB of arguments"),
            Ok(_) => {}
        }
        assignment.ok()
    }

    /// Chooses Cranelift's convention, and the thunk that makes the function's own of it.
    fn declare_results(&mut self, own: &Assignment) {
        let makes_tail_calls = !self.frame.tail_calls.is_empty();
        let mut convention =
            if makes_tail_calls || own.rules.is_private { CallConv::Tail } else { C_CONVENTION };
        let mut results = result_registers(own);
        if convention == CallConv::Tail && !own.rules.is_private {
            as_tail_results(&mut results, types::I64, clif::Type::is_int);
        }
        match &self.frame.route {
            Route::Direct => {}
            Route::Ferried(ferries) => self.out.entry = thunks::ferry_in(ferries),
            Route::Framed => {
                self.out.has_framed_entry = true;
                self.out.entry =
                    thunks::frame_in(own, self.source.function.attributes.function(), makes_tail_calls);
                (convention, results) =
                    (C_CONVENTION, makes_tail_calls.then_some(types::I64).into_iter().collect());
            }
        }
        let signature = &mut self.cursor.func.signature;
        signature.call_conv = convention;
        signature.returns.extend(results.into_iter().map(AbiParam::new));
    }

    /// The carriers of the result's address and of each piece that comes in a register.
    fn arriving_registers(&mut self, own: &Assignment) -> Values {
        let hidden = own.result_address.map(|register| (Place::General(register), types::I64));
        let pieces =
            own.pieces.iter().filter(|piece| !matches!(piece.place, Place::Stack(_) | Place::Copied { .. }));
        let wanted = hidden.into_iter().chain(pieces.map(|piece| (piece.place, carrier(&piece.part))));
        let arrive = |this: &mut Self, (place, ty)| {
            if own.follows_gap(place) && this.frame.route != Route::Framed {
                this.add_param(types::I64);
            }
            this.arrive(place, ty)
        };
        let Route::Ferried(ferries) = self.frame.route.clone() else {
            return wanted.map(|wanted| arrive(self, wanted)).collect();
        };
        // The seats come after all the registers that need none.
        let ferry_for = |place| ferries.iter().position(|&(register, _)| place == Place::General(register));
        let unseated: Values = wanted
            .clone()
            .filter(|&(place, _)| ferry_for(place).is_none())
            .map(|wanted| arrive(self, wanted))
            .collect();
        let seated: Values = ferries.iter().map(|&(_, seat)| self.add_param(seat_type(seat))).collect();
        let mut unseated = unseated.into_iter();
        let carried = |(place, ty)| match ferry_for(place) {
            Some(ferry) => self.resize_bits(seated[ferry], ty),
            None => unseated.next().expect("it was just added"),
        };
        wanted.map(carried).collect()
    }

    /// What the next register of its class holds on entry.
    pub(super) fn arrive(&mut self, place: Place, ty: clif::Type) -> clif::Value {
        if self.frame.route != Route::Framed {
            return self.add_abi_param(AbiParam::special(ty, abi::purpose_of(place)));
        }
        let image = self.own_image();
        self.ins().load(ty, ACCESS, image, image::offset(place))
    }

    fn add_param(&mut self, register: clif::Type) -> clif::Value {
        self.add_abi_param(AbiParam::new(register))
    }

    fn add_abi_param(&mut self, param: AbiParam) -> clif::Value {
        let function = &mut *self.cursor.func;
        function.signature.params.push(param);
        let entry = function.layout.entry_block().expect("the entry is started");
        function.dfg.append_block_param(entry, param.value_type)
    }

    /// The frame pointer that the arguments lie around: the function's, or that of its thunk.
    pub(super) fn own_image(&mut self) -> clif::Value {
        let frame = self.ins().get_frame_pointer(types::I64);
        if self.frame.route == Route::Framed { self.ins().load(types::I64, ACCESS, frame, 0) } else { frame }
    }

    fn copy_stack_arguments(&mut self, own: &Assignment) {
        // Cranelift turns to the stack only when the registers are full.
        let general =
            self.cursor.func.signature.params.iter().filter(|param| param.value_type.is_int()).count();
        (general as u32..abi::general_arguments(CallConv::Tail)).for_each(|_| _ = self.add_param(types::I64));
        let copy = self.reserve(own.stack_bytes.into(), Align::SIXTEEN);
        let (base, start) = self.base_and_offset(copy);
        for offset in (0..own.stack_bytes as i32).step_by(8) {
            let word = self.add_param(types::I64);
            self.ins().store(ACCESS, word, base, start + offset);
        }
        self.frame.stack_arguments = Some(copy);
    }

    /// A register and a displacement that give the address of an incoming argument on the stack.
    fn stack_argument(&mut self, offset: u32) -> (clif::Value, i32) {
        let (base, start) = match self.frame.stack_arguments {
            Some(copy) => self.base_and_offset(copy),
            None => (self.own_image(), abi::STACK_ARGUMENTS),
        };
        (base, start + offset as i32)
    }

    pub(crate) fn stack_argument_address(&mut self, offset: u32) -> clif::Value {
        let (base, offset) = self.stack_argument(offset);
        self.ins().iadd_imm_s(base, i64::from(offset))
    }

    /// The address of a `byval` parameter.
    fn copied_param(&mut self, own: &Assignment, offset: u32, size: u32, align: Align) -> clif::Value {
        let passed = self.stack_argument_address(offset);
        if align <= own.stack_align {
            return passed;
        }
        let room = self.reserve_aligned(size.into(), align);
        let (aligned, size) = (self.materialize(room, Type::PTR), self.number(types::I64, size.into()));
        self.call_native(libc::memcpy as _, &[aligned, passed, size], &[]);
        aligned
    }

    /// Like [`Self::reserve`], for any alignment.
    pub(super) fn reserve_aligned(&mut self, size: u64, align: Align) -> Held {
        if align <= Align::SIXTEEN {
            return self.reserve(size, align);
        }
        let room = self.reserve(size + align.bytes(), Align::SIXTEEN);
        let room = self.materialize(room, Type::PTR);
        let beyond = self.ins().iadd_imm_s(room, align.bytes() as i64 - 1);
        Held::One(self.ins().band_imm_s(beyond, -(align.bytes() as i64)))
    }

    /// Where the caller wants a result that is `sret`, or too large for registers.
    pub(super) fn result_address(&mut self) -> Option<clif::Value> {
        let (base, offset) = self.base_and_offset(self.frame.result_address?);
        Some(self.ins().load(types::I64, ACCESS, base, offset))
    }

    pub(super) fn ret(&mut self, value: Option<Value>) {
        let Some(own) = self.frame.assignment.take() else { return };
        let (address, attributes) = (self.result_address(), &self.source.function.attributes);
        let (ty, mut values) =
            value.map_or((Type::VOID, Values::new()), |it| (self.body.type_of(it), self.values(it)));
        if let Some(address) = address.filter(|_| own.result_address.is_some()) {
            self.store_result(ty, std::mem::take(&mut values), address);
        } else {
            values = self.split(&own, ty, values);
        }
        // The first is to end up on top of the stack.
        for (piece, &value) in
            own.results.iter().zip(&values).rev().filter(|(piece, _)| piece.place == Place::FloatStack)
        {
            let operands: Values = match piece.part.register {
                types::I128 => <[_; 2]>::from(self.ins().isplit(value)).into_iter().collect(),
                _ => smallvec::smallvec![value],
            };
            self.call_native(float_stack_routines(piece.part.ty).0, &operands, &[]);
        }
        let mut registers: Values = address.filter(|_| own.returns_address).into_iter().collect();
        for (piece, value) in
            own.results.iter().zip(values).filter(|(piece, _)| piece.place != Place::FloatStack)
        {
            registers.push(self.send(&piece.part, value, attributes.result()));
        }
        if self.frame.route == Route::Framed {
            let image = self.own_image();
            for (place, value) in result_places(&own).zip(registers.drain(..)) {
                self.ins().store(ACCESS, value, image, image::offset(place.0));
            }
            registers.extend((!self.frame.tail_calls.is_empty()).then(|| self.number(types::I64, 0)));
        } else if self.cursor.func.signature.call_conv == CallConv::Tail && !own.rules.is_private {
            let filler = self.number(types::I64, 0);
            as_tail_results(&mut registers, filler, |value| self.register_of(value).is_int());
        }
        self.close_frame();
        if self.out.sliding.is_none() {
            self.mark(super::RETURNS);
        }
        self.ins().return_(&registers);
        self.frame.assignment = Some(own);
    }
}

/// The type under which Cranelift passes a general register in this seat.
pub(super) fn seat_type(seat: Place) -> clif::Type {
    if matches!(seat, Place::General(_)) { types::I64 } else { types::F64 }
}

/// The registers in which a function returns, with their carriers. A stack of them is left out.
pub(super) fn result_places(call: &Assignment) -> impl Iterator<Item = (Place, clif::Type)> {
    let address = call.returns_address.then_some((Place::General(call.rules.results[0]), types::I64));
    let pieces = call.results.iter().filter(|piece| piece.place != Place::FloatStack);
    address.into_iter().chain(pieces.map(|piece| (piece.place, carrier(&piece.part))))
}

pub(super) fn result_registers(call: &Assignment) -> Registers {
    result_places(call).map(|(_, ty)| ty).collect()
}

/// The call that ends a block, if it may not grow the stack.
pub(crate) fn tail_call_of(function: &Function, body: &Body, block: Block) -> Option<Inst> {
    let (&last, before) = body.insts(block).split_last()?;
    matches!(body[last].op, Op::Ret | Op::Unreachable).then_some(())?;
    let is_idle = |op| is_annotation(op) || op == Op::Cast(CastOp::Bitcast);
    let call = *before.iter().rfind(|&&inst| !is_idle(body[inst].op))?;
    let will_do =
        |result: Value| result == call.into() || body.as_constant(result).is_some_and(Constant::is_undefined);
    let ends_function = || {
        body.details(call).convention == function.convention
            && body.operands(last).iter().all(|&result| will_do(result))
    };
    (body.must_reuse_frame(call) && (body[call].flags.contains(Flags::MUSTTAIL) || ends_function()))
        .then_some(call)
}
