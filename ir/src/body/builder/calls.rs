//! Calls of every kind, and exceptions.

use super::{Builder, joined};
use crate::{
    Block, Bundle, Constant, Convention, Details, Flags, Intrinsic, Module, Op, SymbolId, Type, Value,
};

/// Calls.
impl Builder<'_> {
    /// Calls a function of the module, with the convention and the attributes that it declares.
    pub fn call(&mut self, module: &Module, callee: SymbolId, arguments: &[Value]) -> Value {
        let address = self.constant(module.address_of(callee));
        let call = self.call_address(module[callee].value_type(), address, arguments);
        self.as_declared(call, module, callee)
    }

    fn as_declared(&mut self, call: Value, module: &Module, callee: SymbolId) -> Value {
        if let Some((function, call)) = module[callee].as_function().zip(call.as_inst()) {
            self.amend(call, |details| {
                (details.convention, details.attributes) = (function.convention, function.attributes.clone());
            });
        }
        call
    }

    /// Calls the code at an address, which has this function type.
    pub fn call_address(&mut self, ty: Type, callee: Value, arguments: &[Value]) -> Value {
        self.inst(Op::Call(ty), self.result_of(ty), &joined(&[&[callee], arguments])).into()
    }

    fn result_of(&self, function: Type) -> Type {
        self.types.signature(function).map_or(Type::VOID, |signature| signature.result)
    }

    /// Calls a native routine that takes nothing, gives nothing and changes no register.
    pub fn call_preserving(&mut self, routine: usize) {
        let routine = self.body.push_constant(Constant::bits(Type::PTR, routine as u64));
        let call = self.inst(Op::Call(self.types.function(Type::VOID, [])), Type::VOID, &[routine]);
        let preserving = Details { convention: Convention::ANY_REGISTER, ..self.body.details(call).clone() };
        self.body[call].details = self.body.add_details(preserving);
    }

    /// Calls an intrinsic.
    pub fn intrinsic(&mut self, intrinsic: Intrinsic, result: Type, arguments: &[Value]) -> Value {
        self.inst(Op::Intrinsic(intrinsic), result, arguments).into()
    }

    /// Gives a call or an `invoke` an operand bundle, such as the `"deopt"` state of a guard.
    pub fn add_bundle(&mut self, call: Value, tag: &str, inputs: &[Value]) {
        let Some(call) = call.as_inst() else { return };
        let operands = self.body.operands(call);
        let targets = operands.iter().rev().take_while(|operand| operand.as_block().is_some()).count();
        let (before, targets) = operands.split_at(operands.len() - targets);
        self.body.set_operands(call, &joined(&[before, inputs, targets]));
        let bundle = Bundle { tag: tag.into(), inputs: inputs.len() as u32 };
        self.amend(call, |details| details.bundles = [&details.bundles[..], &[bundle]].concat().into());
    }

    /// Ends the block with a call that takes over this frame, and whose result is the function's. The two functions
    /// must have one convention, and also one type unless that is [`tailcc`](Convention::TAIL).
    pub fn tail_call(&mut self, module: &Module, callee: SymbolId, arguments: &[Value]) {
        let call = self.call(module, callee, arguments);
        self.return_through(call);
    }

    /// The same for the code at an address, which has this function type and this convention.
    pub fn tail_call_address(
        &mut self,
        ty: Type,
        convention: Convention,
        callee: Value,
        arguments: &[Value],
    ) {
        let call = self.inst(Op::Call(ty), self.result_of(ty), &joined(&[&[callee], arguments]));
        self.amend(call, |details| details.convention = convention);
        self.return_through(call.into());
    }

    fn return_through(&mut self, call: Value) {
        self.with_flags(call, Flags::MUSTTAIL);
        self.ret((self.body.type_of(call) != Type::VOID).then_some(call));
    }
}

/// Exceptions.
impl Builder<'_> {
    /// Ends the block with a call, after which control goes to `normal`, or else to the [landing pad](Self::landing_pad)
    /// in `unwind`. The result exists only in the first case.
    pub fn invoke(
        &mut self,
        module: &Module,
        callee: SymbolId,
        arguments: &[Value],
        normal: Block,
        unwind: Block,
    ) -> Value {
        let address = self.constant(module.address_of(callee));
        let call = self.invoke_address(module[callee].value_type(), address, arguments, normal, unwind);
        self.as_declared(call, module, callee)
    }

    /// The same for the code at an address, which has this function type.
    pub fn invoke_address(
        &mut self,
        ty: Type,
        callee: Value,
        arguments: &[Value],
        normal: Block,
        unwind: Block,
    ) -> Value {
        let operands = joined(&[&[callee], arguments, &[normal.into(), unwind.into()]]);
        self.inst(Op::Invoke(ty), self.result_of(ty), &operands).into()
    }

    /// Starts a block that calls unwind to, and gives the exception with its selector, as `{ ptr, i32 }`.
    ///
    /// `personality`, such as `__gxx_personality_v0`, becomes that of the whole body. Each clause is a constant: a type
    /// to catch, null for any, or an array as a filter. Without any, the pad is a cleanup, which every exception enters.
    /// To have both, add [`Flags::CLEANUP`].
    pub fn landing_pad(&mut self, personality: SymbolId, clauses: &[Value]) -> Value {
        let personality = self.symbol(personality);
        self.body.set_personality(Some(personality));
        let pad = self.inst(Op::LandingPad, self.types.structure([Type::PTR, Type::I32]), clauses);
        self.with_flags(pad.into(), if clauses.is_empty() { Flags::CLEANUP } else { Flags::empty() })
    }

    /// Ends the block by letting what a landing pad gave unwind further.
    pub fn resume(&mut self, exception: Value) {
        self.inst(Op::Resume, Type::VOID, &[exception]);
    }
}
