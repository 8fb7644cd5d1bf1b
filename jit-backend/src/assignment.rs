//! Where each piece of each argument and result of a call goes, in terms that suit every processor. The rules that fill
//! an [`Assignment`] in are the [processor's](crate::host::abi).

use cranelift_codegen::ir::types;
use jit_host_ir::{Align, AttributeSet, Body, Details, FloatKind, Function, Inst, Known, Type, Types};
use smallvec::SmallVec;

use crate::host::abi::{C_ARGUMENTS, Rules, VECTOR_ARGUMENTS, Widest};
use crate::parts::{self, Part, Parts, Simd};

/// A register's number in machine code.
pub(crate) type Register = u8;

/// Where one piece of an argument or a result goes.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(dead_code, reason = "no processor has them all")]
pub(crate) enum Place {
    General(Register),
    Vector(Register),
    /// This many bytes into a vector register of more than 16.
    Upper {
        register: Register,
        offset: u8,
    },
    /// On a stack of floating-point registers, below the results that come before it.
    FloatStack,
    /// At this offset among the arguments on the stack.
    Stack(u32),
    /// The piece is a pointer, and this many bytes from there are copied to this offset.
    Copied {
        offset: u32,
        size: u32,
        align: Align,
    },
}

/// What one register, or 16 bytes of a wider one, would carry.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Piece {
    pub argument: u32,
    pub part: Part,
    pub place: Place,
}

/// How the lanes of a vector are spread over registers.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(dead_code, reason = "no processor has them all")]
pub(crate) enum Form {
    /// Each lane travels as a scalar.
    ByLane,
    /// Each lane is a word, and travels as a `double` would.
    AsDoubles,
    /// Each lane has this many limbs, and travels with more that make a power of two of them.
    Padded { limbs: u32 },
    /// They lie this many bits apart, in vector registers of this many bytes.
    Packed { stride: u32, register_bytes: u32 },
}

/// What stands between Cranelift's code and the other side of a call.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Route {
    /// Nothing.
    #[default]
    Direct,
    /// A thunk without a frame. It moves each of these general registers to or from a seat, an argument register
    /// of Cranelift's that is free.
    Ferried(SmallVec<[(Register, Place); 2]>),
    /// A thunk with a frame, and an [image](crate::host::abi::image) of the registers in memory.
    Framed,
}

/// How one call passes its arguments and gets its result.
#[derive(Debug)]
pub(crate) struct Assignment {
    pub rules: &'static Rules,
    pub widest: Widest,
    pub is_variadic: bool,
    pub pieces: SmallVec<[Piece; 8]>,
    pub results: SmallVec<[Piece; 2]>,
    /// The hidden first argument, with the address of a result that is too large for registers.
    pub result_address: Option<Register>,
    /// Whether the callee returns that address, or that of its `sret` argument.
    pub returns_address: bool,
    /// Whether the pieces of some value are not just its [parts](crate::parts).
    pub is_reshaped: bool,
    /// The argument whose pointee travels in [`SWIFT_ERROR`](crate::host::abi::SWIFT_ERROR).
    pub error: Option<u32>,
    /// A bit for each general register that holds an argument.
    pub general_registers: u32,
    /// How many vector registers do.
    pub vector: u32,
    /// How much of any vector register an argument or the result fills at most: 16, 32 or 64.
    #[allow(dead_code, reason = "not every processor has more than 16")]
    pub vector_bytes: u32,
    pub stack_bytes: u32,
    pub stack_align: Align,
}

/// Why a call cannot be made.
#[derive(Debug)]
pub(crate) enum Unassignable {
    Convention,
    #[allow(dead_code, reason = "not every processor has such a convention")]
    /// The convention passes a copy of an argument by its address.
    Indirect,
    /// The arguments take 1 GB or more.
    Size,
}

impl Assignment {
    /// How a function is called. Every type must [fit](parts::fits).
    pub fn of_function(types: &Types, function: &Function) -> Result<Self, Unassignable> {
        let signature = types.signature(function.ty).expect("a function has a function type");
        let (params, attributes) = (signature.params.iter().copied(), &function.attributes);
        Self::new(types, (signature, function.convention, attributes), params, attributes.function())
    }

    /// How a call in a body of `caller` is made.
    pub fn of_call(types: &Types, caller: &Function, body: &Body, call: Inst) -> Result<Self, Unassignable> {
        let signature = body[call].op.callee_type().and_then(|ty| types.signature(ty)).expect("it is a call");
        let Details { convention, attributes, .. } = body.details(call);
        let arguments = body.arguments(call).iter().map(|&argument| body.type_of(argument));
        Self::new(types, (signature, *convention, attributes), arguments, caller.attributes.function())
    }

    /// That of a call without arguments or a result.
    #[inline]
    pub fn empty(rules: &'static Rules, widest: Widest, is_variadic: bool) -> Self {
        Self {
            rules,
            widest,
            is_variadic,
            pieces: SmallVec::new(),
            results: SmallVec::new(),
            result_address: None,
            returns_address: false,
            is_reshaped: false,
            error: None,
            general_registers: 0,
            vector: 0,
            vector_bytes: 16,
            stack_bytes: 0,
            stack_align: Align::EIGHT,
        }
    }

    /// How many of [`C_ARGUMENTS`] are spoken for. Every convention but a positional one takes those in order.
    pub fn general(&self) -> u32 {
        C_ARGUMENTS.iter().take_while(|&&register| self.general_registers >> register & 1 != 0).count() as u32
    }

    #[inline]
    pub fn take_general(&mut self, registers: &[Register]) -> Option<Register> {
        let free = registers.iter().copied().find(|register| self.general_registers >> register & 1 == 0)?;
        self.general_registers |= 1 << free;
        Some(free)
    }

    /// The form and the pieces in which a scalar or a vector travels in this call.
    pub fn take_apart(&mut self, types: &Types, leaf: Type) -> (Form, Parts) {
        let form = Form::of(types, leaf, self.widest);
        self.is_reshaped |= !travels_as_held(types, leaf, form);
        (form, pieces_of(types, leaf, form))
    }

    /// The general registers that hold arguments, and that Cranelift has no name for.
    pub fn unusual_registers(&self) -> impl Iterator<Item = Register> {
        let unusual = self.general_registers & !crate::host::abi::USUAL_REGISTERS;
        (0..u32::BITS as Register)
            .take_while(move |register| unusual >> register != 0)
            .filter(move |register| unusual >> register & 1 != 0)
    }

    /// A seat for each of those, and for the callee's address if that is to go in `target`.
    pub fn ferries(&self, target: Option<Register>) -> Option<SmallVec<[(Register, Place); 2]>> {
        let general = C_ARGUMENTS[self.general() as usize..].iter().copied().map(Place::General);
        let mut seats = general.chain((self.vector as u8..VECTOR_ARGUMENTS as u8).map(Place::Vector));
        self.unusual_registers().chain(target).map(|register| Some((register, seats.next()?))).collect()
    }
}

/// A bit for each of some registers.
pub(crate) const fn set_of(registers: &[Register]) -> u32 {
    match registers {
        [] => 0,
        [first, rest @ ..] => 1 << *first | set_of(rest),
    }
}

/// The part of a scalar that fits in a word.
#[inline]
pub(crate) fn only_part(ty: Type) -> Option<Part> {
    let bits = ty.scalar_bits().filter(|&bits| bits <= 64)?;
    Some(Part { register: parts::register(ty)?, ty, offset: 0, bits })
}

/// Are the pieces of a scalar or a vector the very parts that hold it?
pub(crate) fn travels_as_held(types: &Types, leaf: Type, form: Form) -> bool {
    match (form, Simd::of(types, leaf)) {
        (Form::Packed { stride, .. }, simd) => {
            simd.is_some_and(|simd| !simd.is_mask && simd.chunk.lane_bits() == stride)
        }
        (Form::Padded { .. } | Form::AsDoubles, _) => false,
        (Form::ByLane, simd) => simd.is_none() && !is_halved(types.lane_type(leaf)),
    }
}

/// Does the scalar have one part, which travels as two?
pub(crate) fn is_halved(scalar: Type) -> bool {
    matches!(scalar.int_bits(), Some(65..=128)) || scalar.float_kind() == Some(FloatKind::PpcFp128)
}

/// The pieces in which a scalar or a vector travels.
pub(crate) fn pieces_of(types: &Types, leaf: Type, form: Form) -> Parts {
    let (lane, lanes) = types.lanes(leaf).unwrap_or((leaf, 1));
    let piece = |register, ty, bits| Part { register, ty, offset: 0, bits };
    let of_lane = match form {
        _ if travels_as_held(types, leaf, form) => return parts::parts(types, leaf),
        Form::Packed { stride, .. } => {
            return smallvec::smallvec![piece(types::I64X2, leaf, 128); (lanes * stride).div_ceil(128) as usize];
        }
        Form::Padded { limbs } => {
            let padding = (limbs..limbs.next_power_of_two()).map(|_| piece(types::I64, lane, 64));
            parts::parts(types, lane).into_iter().chain(padding).collect()
        }
        Form::AsDoubles => smallvec::smallvec![piece(types::F64, Type::F64, 64)],
        Form::ByLane if !is_halved(lane) => parts::parts(types, lane),
        Form::ByLane => match lane.int_bits() {
            Some(bits) => [piece(types::I64, lane, 64), piece(types::I64, lane, bits - 64)].into(),
            None => [piece(types::F64, Type::F64, 64); 2].into(),
        },
    };
    of_lane.repeat(lanes as usize).into()
}

/// The size and the alignment of a `byval` argument.
#[inline]
pub(crate) fn copied_layout(types: &Types, attributes: &AttributeSet) -> Option<(u64, Align)> {
    let layout = types.layout(attributes.type_of(Known::ByVal)?)?;
    let align = attributes.int_of(Known::AlignStack).and_then(Align::new).or(attributes.align());
    Some((layout.size, align.unwrap_or(layout.align)))
}

/// The bytes of arguments that a function takes on the stack: a multiple of 8, and no less than what they are
/// aligned to. `None` if it is variadic, or cannot be compiled.
pub fn stack_argument_bytes(types: &Types, function: &Function) -> Option<u32> {
    if crate::ghc_front(function).is_some() {
        return Some(0);
    }
    let signature = types.signature(function.ty).filter(|signature| !signature.variadic)?;
    signature.params.iter().chain([&signature.result]).all(|&ty| parts::fits(types, ty)).then_some(())?;
    let Assignment { stack_bytes, stack_align, .. } = Assignment::of_function(types, function).ok()?;
    Some(if stack_bytes == 0 { 0 } else { stack_bytes.max(stack_align.bytes() as u32) })
}

/// Is its convention one that only JIT code has? Native code has other ideas of it.
pub fn is_private(function: &Function) -> bool {
    function.convention.guarantees_tail_calls() && crate::ghc_front(function).is_none()
}
