//! Rewrites `llvm.experimental.guard` and `.deoptimize` into ordinary code, before any pass sees them.
//!
//! Either ends its own function, whatever that is later inlined into. It describes its operands in a [`Request`], and
//! passes that to the routine that `jit_host.deoptimizer` gives. The routine leaves the result there, or else the address
//! of a function, which is called as LLVM would call `__llvm_deoptimize`.

use std::mem::offset_of;

use jit_host_ir::{
    Align, Attributes, Block, Body, Builder, Bundle, CastOp, Constant, Details, Function, Inst, InstData,
    IntPredicate, Intrinsic, Op, Substitution, SymbolId, Type, Types, Value,
};
use rustc_hash::FxHashMap;

const DEOPT: &str = "deopt";
/// How often a guard is taken to fail, where no profile says.
const NEVER: Option<f32> = Some(0.0);

/// What a failed guard tells the runtime. An [`Operand`] for each argument follows, and one for each value of the state.
#[derive(Debug)]
#[repr(C)]
pub struct Request {
    /// For the runtime to set: the function to call, or 0 if it has set the result.
    pub forward: u64,
    /// The number of arguments.
    pub arguments: u64,
    /// The number of values in the `"deopt"` bundle.
    pub state: u64,
    /// What the function returns. For [`Kind::Memory`], it comes with the address of zeroed room.
    pub result: Operand,
}

/// One value of a [`Request`].
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Operand {
    /// What the bits mean.
    pub kind: Kind,
    /// The value.
    pub bits: u64,
}

/// How a value of some type is passed in a word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u64)]
pub enum Kind {
    /// There is none.
    Void,
    /// An integer of up to 64 bits, sign-extended unless it is an `i1`.
    Int,
    /// A `float`, in the low half.
    F32,
    /// A `double`.
    F64,
    /// A pointer.
    Pointer,
    /// Any other type, by its address.
    Memory,
}

impl Kind {
    fn of(ty: Type) -> Self {
        match ty {
            Type::VOID => Self::Void,
            Type::F32 => Self::F32,
            Type::F64 => Self::F64,
            _ if ty.is_pointer() => Self::Pointer,
            _ if ty.int_bits().is_some_and(|bits| bits <= 64) => Self::Int,
            _ => Self::Memory,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Family {
    Guard,
    Deoptimize,
    WidenableCondition,
}

impl Family {
    fn named(name: &str) -> Option<Self> {
        match name.strip_prefix("llvm.experimental.")? {
            "guard" => Some(Self::Guard),
            "widenable.condition" => Some(Self::WidenableCondition),
            other => other.starts_with("deoptimize.").then_some(Self::Deoptimize),
        }
    }
}

/// Does a call carry a `"deopt"` bundle?
pub(crate) fn has_deopt_state(details: &Details) -> bool {
    details.bundles.iter().any(|bundle| bundle.tag == DEOPT)
}

/// Rewrites the guards in a body of `function`. `intrinsic` gives the name of a symbol that is declared as `llvm.*`.
///
/// No guard is widened, so a widenable condition is true. No frame is ever left in the middle of a call, so other calls lose
/// their `"deopt"` bundles. A use that LLVM's verifier rejects stays, for the back end to refuse.
pub fn lower_guards<'a>(
    types: &Types,
    function: &Function,
    body: &mut Body,
    intrinsic: impl Fn(SymbolId) -> Option<&'a str>,
) {
    let family_of = |symbol| Some((symbol, Family::named(intrinsic(symbol)?)?));
    let families: FxHashMap<SymbolId, Family> =
        body.constants().iter().filter_map(Constant::as_symbol).filter_map(family_of).collect();
    if families.is_empty() && !body.all_details().iter().any(has_deopt_state) {
        return;
    }
    // The frame's locals have to stay in the entry block.
    crate::tiering::insertion_point(body, Block::ENTRY);
    let result = types.signature(function.ty).map_or(Type::VOID, |signature| signature.result);
    let mut lowering = Lowering {
        build: Builder::new(types, body),
        result,
        request: None,
        most_operands: 0,
        locals: Vec::new(),
    };
    let mut conditions = Substitution::default();
    for block in lowering.build.body.blocks() {
        // From the back, so that splitting moves each instruction once.
        let mut position = lowering.build.body.insts(block).len();
        while let Some(before) = position.checked_sub(1) {
            position = before;
            let body = &mut *lowering.build.body;
            let call = body.insts(block)[position];
            match body.direct_callee(call).and_then(|callee| families.get(&callee)) {
                None => drop(take_state(body, call)),
                Some(_) if !matches!(body[call].op, Op::Call(_)) => {}
                Some(Family::Guard) => lowering.guard(block, position),
                Some(Family::Deoptimize) => lowering.deoptimize(block, position),
                Some(Family::WidenableCondition) if body[call].ty == Type::I1 => {
                    body.insts_mut(block).remove(position);
                    conditions.insert(call, body.constant(Constant::bool(true)));
                }
                Some(Family::WidenableCondition) => {}
            }
        }
    }
    lowering.extend_frame();
    body.substitute(&conditions);
}

/// Removes a call's `"deopt"` bundle, and returns its inputs.
fn take_state(body: &mut Body, call: Inst) -> Option<Vec<Value>> {
    let details = body.details(call);
    let at = details.bundles.iter().position(|bundle| bundle.tag == DEOPT)?;
    let (mut bundles, mut operands) = (details.bundles.to_vec(), body.operands(call).to_vec());
    let inputs = |bundles: &[Bundle]| bundles.iter().map(|bundle| bundle.inputs as usize).sum::<usize>();
    let start = usize::from(body[call].op.callee_type().is_some())
        + body.arguments(call).len()
        + inputs(&bundles[..at]);
    let state = operands.drain(start..start + bundles.remove(at).inputs as usize).collect();
    body[call].details = body.add_details(Details { bundles: bundles.into(), ..details.clone() });
    body.set_operands(call, &operands);
    Some(state)
}

struct Lowering<'a> {
    build: Builder<'a>,
    /// What the function returns.
    result: Type,
    /// The one local that holds any of its requests.
    request: Option<Inst>,
    most_operands: usize,
    /// What is to be added to the frame, once no position in the entry block matters.
    locals: Vec<Inst>,
}

impl Lowering<'_> {
    fn guard(&mut self, block: Block, position: usize) {
        let body = &*self.build.body;
        let guard = body.insts(block)[position];
        let condition =
            body.arguments(guard).first().copied().filter(|&first| body.type_of(first) == Type::I1);
        let Some(condition) = condition.filter(|_| body[guard].ty == Type::VOID && self.can_describe(guard))
        else {
            return;
        };
        let rest = self.build.body.split_block(block, position + 1);
        self.build.body.insts_mut(block).pop();
        self.leave(block, guard, Some((condition, rest)));
    }

    fn deoptimize(&mut self, block: Block, position: usize) {
        let body = &*self.build.body;
        let (&call, after) = body.insts(block)[position..].split_first().expect("it is at that position");
        let next = after.iter().find(|&&inst| !matches!(body[inst].op, Op::DebugRecord(..)));
        let is_returned = next.is_some_and(|&end| {
            body[end].op == Op::Ret && body.operands(end).iter().all(|&result| result == call.into())
        });
        if is_returned && body[call].ty == self.result && self.can_describe(call) {
            self.build.body.insts_mut(block).truncate(position);
            self.leave(block, call, None);
        }
    }

    /// Has a call its `"deopt"` bundle and no other, and only operands that can be stored?
    fn can_describe(&self, call: Inst) -> bool {
        let body = &*self.build.body;
        let is_sized = |&value: &Value| self.build.types.layout(body.type_of(value)).is_some();
        matches!(&*body.details(call).bundles, [only] if only.tag == DEOPT)
            && body.operands(call).iter().all(is_sized)
    }

    /// Ends a block with what a call does, unless a guard's condition leads elsewhere.
    fn leave(&mut self, block: Block, call: Inst, unless: Option<(Value, Block)>) {
        let state = take_state(self.build.body, call).unwrap_or_default();
        let skipped = usize::from(unless.is_some());
        let arguments = self.build.body.arguments(call)[skipped..].to_vec();
        let [failed, handled, forwarded] = [(); 3].map(|()| crate::edit::add_block(self.build.body, NEVER));
        (self.build.block, self.build.details) = (block, self.build.body.same_place(call));
        match unless {
            Some((condition, rest)) => self.build.branch(condition, rest, failed),
            None => self.build.jump(failed),
        }

        self.build.switch_to(failed);
        let (request, room) = self.describe(&arguments, &state);
        let (types, build) = (self.build.types, &mut self.build);
        let routine = build.intrinsic(Intrinsic::Deoptimizer, Type::PTR, &[]);
        // A reference among its arguments tells collectors that the handler has some.
        let mut passed =
            arguments.iter().chain(&state).map(|&value| build.body.type_of(value)).chain([self.result]);
        let count = 1 + usize::from(passed.any(|ty| types.holds_references(ty)));
        let given: Vec<_> = [request]
            .into_iter()
            .chain((count > 1).then(|| build.constant(Constant::zero(Type::REFERENCE))))
            .collect();
        build.call_address(
            types.function(Type::VOID, &[Type::PTR, Type::REFERENCE][..count]),
            routine,
            &given,
        );
        let (forward, null) = (build.load(Type::PTR, request), build.constant(Constant::zero(Type::PTR)));
        let is_handled = build.icmp(IntPredicate::Eq, forward, null);
        build.branch(is_handled, handled, forwarded);

        build.switch_to(handled);
        let result = (self.result != Type::VOID).then(|| match (room, Kind::of(self.result)) {
            (Some(room), _) => build.load(self.result, room),
            (None, kind) => {
                let place = build.offset(request, offset_of!(Request, result.bits) as i64);
                let word = build.load(if kind == Kind::Int { Type::I64 } else { self.result }, place);
                if kind == Kind::Int { build.resize(CastOp::SExt, word, self.result) } else { word }
            }
        });
        build.ret(result);

        build.switch_to(forwarded);
        let ty = types
            .function(self.result, arguments.iter().map(|&it| build.body.type_of(it)).collect::<Vec<_>>());
        let onward = build.inst(Op::Call(ty), self.result, &[&[forward], &*arguments].concat());
        let Details { convention, attributes, .. } = build.body.details(call);
        let params = attributes.params().iter().skip(skipped).cloned();
        let attributes = Attributes::new(Default::default(), attributes.result().clone(), params);
        let details = Details { convention: *convention, attributes, ..build.body.details(onward).clone() };
        build.body[onward].details = build.body.add_details(details);
        build.ret((self.result != Type::VOID).then_some(onward.into()));
    }

    /// Fills in the request. Returns it, with the room for a result that is no word.
    fn describe(&mut self, arguments: &[Value], state: &[Value]) -> (Value, Option<Value>) {
        self.most_operands = self.most_operands.max(arguments.len() + state.len());
        let request = self.request.unwrap_or_else(|| self.local(Type::I64));
        let request = Value::from(*self.request.insert(request));
        self.put_number(request, offset_of!(Request, arguments), arguments.len() as u64);
        self.put_number(request, offset_of!(Request, state), state.len() as u64);
        self.put_number(request, offset_of!(Request, result.kind), Kind::of(self.result) as u64);
        let room = (Kind::of(self.result) == Kind::Memory).then(|| {
            let zero = self.build.constant(Constant::zero(self.result));
            self.put(request, offset_of!(Request, result.bits), zero)
        });
        for (&value, offset) in
            arguments.iter().chain(state).zip((size_of::<Request>()..).step_by(size_of::<Operand>()))
        {
            self.put_number(request, offset, Kind::of(self.build.body.type_of(value)) as u64);
            self.put(request, offset + offset_of!(Operand, bits), value);
        }
        (request, room)
    }

    fn put_number(&mut self, request: Value, offset: usize, number: u64) {
        let number = self.build.int(Type::I64, number as i64);
        self.put(request, offset, number);
    }

    /// Stores a value as a word, and returns that.
    fn put(&mut self, request: Value, offset: usize, value: Value) -> Value {
        let (ty, build) = (self.build.body.type_of(value), &mut self.build);
        let word = match Kind::of(ty) {
            Kind::Int => {
                build.resize(if ty == Type::I1 { CastOp::ZExt } else { CastOp::SExt }, value, Type::I64)
            }
            Kind::F32 => {
                let bits = build.cast(CastOp::Bitcast, value, Type::I32);
                build.cast(CastOp::ZExt, bits, Type::I64)
            }
            Kind::Pointer if ty != Type::PTR => build.cast(CastOp::PtrToInt, value, Type::I64),
            Kind::Memory => {
                let copy = self.local(ty).into();
                self.build.store(value, copy);
                copy
            }
            _ => value,
        };
        let place = self.build.offset(request, offset as i64);
        self.build.store(word, place);
        word
    }

    fn local(&mut self, ty: Type) -> Inst {
        let align = self.build.types.layout(ty).map_or(Align::ONE, |layout| layout.align);
        let one = self.build.int(Type::I32, 1);
        *self.locals.push_mut(self.build.body.create(InstData::new(Op::Alloca(ty, align), Type::PTR), &[one]))
    }

    fn extend_frame(self) {
        let (Some(request), body) = (self.request, self.build.body) else { return };
        let bytes = size_of::<Request>() + self.most_operands * size_of::<Operand>();
        let words = body.int(Type::I32, (bytes / size_of::<u64>()) as i64);
        body.set_operands(request, &[words]);
        body.insts_mut(Block::ENTRY).splice(..0, self.locals);
    }
}
