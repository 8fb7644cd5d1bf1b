//! The System V calling convention and its variants: where each piece of each argument and result goes.
//!
//! Front ends have already reduced C's types to IR types and `byval` pointers. What is left is LLVM's
//! half of the convention, which this follows. It emits no code.

mod conventions;
mod route;
mod vectors;

pub(crate) use conventions::{C_ARGUMENTS, Register, Rules};
use cranelift_codegen::ir::types;
use jit_host_ir::{
    Align, AttributeSet, Attributes, Body, Convention, Details, FloatKind, Function, Inst, Known, Signature,
    Type, Types,
};
pub(crate) use route::{Route, TARGET, image};
use smallvec::SmallVec;
pub(crate) use vectors::{Form, Widest};

use crate::parts::{self, Part, Parts, Simd};

pub(crate) const GENERAL_ARGUMENTS: u32 = C_ARGUMENTS.len() as u32;
pub(crate) const VECTOR_ARGUMENTS: u32 = 8;
const X87_RESULTS: u32 = 2;
/// Where a `nest` argument goes.
const STATIC_CHAIN: Register = 10;
/// Where a `swiftself` argument goes, and where what a `swifterror` argument points to goes and comes back.
const SWIFT_SELF: Register = 13;
pub(crate) const SWIFT_ERROR: Register = 12;

/// How far above the frame pointer the arguments on the stack start.
pub(crate) const STACK_ARGUMENTS: i32 = 16;

/// The layout of a `va_list`, and of the area in which it finds the register arguments.
pub(crate) mod va_list {
    pub const GENERAL_OFFSET: i32 = 0;
    pub const VECTOR_OFFSET: i32 = 4;
    pub const STACK_AREA: i32 = 8;
    pub const REGISTER_AREA: i32 = 16;
    pub const SIZE: i32 = 24;
    pub const GENERAL_END: u32 = 8 * super::GENERAL_ARGUMENTS;
    pub const VECTOR_END: u32 = GENERAL_END + 16 * super::VECTOR_ARGUMENTS;
}

/// The registers that carry a part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    /// The next general register, or the next two for 128 bits.
    General,
    /// The next SSE register.
    Vector,
    /// The x87 stack, which carries only results.
    X87,
}

impl Class {
    /// A part's class, and how many registers of it the part takes.
    #[inline]
    pub fn of(part: &Part) -> (Self, u32) {
        match part.ty.float_kind() {
            Some(FloatKind::X86Fp80) => (Self::X87, 1),
            Some(_) => (Self::Vector, 1),
            None if part.register.is_vector() => (Self::Vector, 1),
            None => (Self::General, if part.register == types::I128 { 2 } else { 1 }),
        }
    }
}

/// Where one piece of an argument or a result goes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Place {
    General(Register),
    Vector(Register),
    /// This many bytes into a vector register of more than 16.
    Upper {
        register: Register,
        offset: u8,
    },
    /// On the x87 stack, below the results that come before it.
    X87,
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
    /// The argument whose pointee travels in [`SWIFT_ERROR`].
    pub error: Option<u32>,
    /// A bit for each general register that holds an argument.
    pub general_registers: u16,
    /// How many vector registers do.
    pub vector: u32,
    /// How much of any vector register an argument or the result fills at most: 16, 32 or 64.
    pub vector_bytes: u32,
    pub stack_bytes: u32,
    pub stack_align: Align,
}

/// Why a call cannot be made.
#[derive(Debug)]
pub(crate) enum Unassignable {
    Convention,
    /// The convention passes a copy of an argument by its address.
    Indirect,
    /// The arguments take 1 GB or more.
    Size,
}

/// Parts that go to registers together or not at all.
struct Group<'a> {
    parts: &'a [Part],
    /// What it takes on the stack, and is aligned to there.
    bytes: u32,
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

    fn new(
        types: &Types,
        (signature, convention, attributes): (&Signature, Convention, &Attributes),
        arguments: impl Iterator<Item = Type> + Clone,
        enclosing: &AttributeSet,
    ) -> Result<Self, Unassignable> {
        let rules = Rules::of(convention, signature.variadic).ok_or(Unassignable::Convention)?;
        let holds_vector = |ty: Type| {
            ty != Type::VOID
                && !ty.is_scalar()
                && parts::leaves(types, ty).iter().any(|leaf| leaf.0.is_vector())
        };
        let has_vectors = || arguments.clone().chain([signature.result]).any(holds_vector);
        // A call that has been inlined names the processor of the function that it came from.
        let processor = || Some(attributes.function()).filter(|own| own.text_of("target-features").is_some());
        let widest = match !rules.is_private && has_vectors() {
            true => Widest::of(processor().unwrap_or(enclosing)),
            false => Widest::SSE,
        };
        let mut this = Self {
            rules,
            widest,
            is_variadic: signature.variadic,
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
        };
        if signature.result != Type::VOID && this.assign_result(types, signature.result, attributes).is_none()
        {
            (this.results, this.vector_bytes) = (SmallVec::new(), 16);
            let registers = if rules.result_address.is_some() {
                rules.result_address.as_slice()
            } else {
                rules.arguments
            };
            (this.result_address, this.returns_address) = (this.take_general(registers), true);
        }
        if rules.is_positional {
            return this.assign_by_position(types, arguments, attributes).map(|()| this);
        }
        for (ty, argument) in arguments.zip(0..) {
            this.assign_argument(types, (ty, argument), attributes).ok_or(Unassignable::Size)?;
        }
        Ok(this)
    }

    /// Must a caller expect to lose even the registers that System V has a callee keep?
    pub fn changes_all(&self) -> bool {
        self.rules.changes_all || self.general_registers & (1 << SWIFT_SELF | 1 << SWIFT_ERROR) != 0
    }

    /// How many of [`C_ARGUMENTS`] are in use. Every convention but a positional one takes those in order.
    pub fn general(&self) -> u32 {
        C_ARGUMENTS.iter().take_while(|&&register| self.general_registers >> register & 1 != 0).count() as u32
    }

    fn assign_result(&mut self, types: &Types, ty: Type, attributes: &Attributes) -> Option<()> {
        let (mut general, mut vector, mut x87) = (self.rules.results.iter(), 0, 0);
        self.for_each_group(types, ty, |this, group| {
            let first = &group.parts[0];
            let vectors = match first.register {
                types::F32 | types::F64 if attributes.result().has(Known::InReg) => {
                    this.rules.float_results.max(3)
                }
                types::F32 | types::F64 => this.rules.float_results,
                types::I128 if this.rules.result_address.is_some() => 4,
                types::I128 => 2,
                types::I16 => 3,
                _ => 4,
            };
            let place = match Class::of(first).0 {
                Class::General => {
                    for &part in group.parts {
                        this.results.push(Piece {
                            argument: 0,
                            part,
                            place: Place::General(*general.next()?),
                        });
                    }
                    return Some(());
                }
                Class::Vector if vector < vectors => {
                    this.vector_bytes = this.vector_bytes.max(group.bytes);
                    this.results.extend(in_vector_register(0, group.parts, vector));
                    vector += 1;
                    return Some(());
                }
                Class::Vector if !first.register.is_float() => return None,
                Class::Vector | Class::X87 => (x87 < X87_RESULTS).then_some(Place::X87)?,
            };
            x87 += 1;
            this.results.push(Piece { argument: 0, part: *first, place });
            Some(())
        })
    }

    #[inline]
    fn assign_argument(
        &mut self,
        types: &Types,
        (ty, argument): (Type, u32),
        all: &Attributes,
    ) -> Option<()> {
        let attributes = all.param(argument as usize);
        self.returns_address |= argument < 2 && attributes.has(Known::StructRet) && self.results.is_empty();
        if attributes.has(Known::SwiftError) && !self.rules.is_private {
            self.error = Some(argument);
        }
        // Nearly every argument is a word that takes the next register.
        if let Some(part) = only_part(ty).filter(|_| !ty.is_float() && !attributes.has(Known::ByVal))
            && let Some(register) = self.take_general(self.general_registers_for(&part, attributes))
        {
            self.pieces.push(Piece { argument, part, place: Place::General(register) });
            return Some(());
        }
        self.for_each_group(types, ty, |this, group| {
            let first = group.parts[0];
            if let Some((size, align)) = copied_layout(types, attributes) {
                let place =
                    Place::Copied { offset: this.reserve(size.max(8), align)?, size: size as u32, align };
                this.pieces.push(Piece { argument, part: first, place });
                return Some(());
            }
            let registers = this.general_registers_for(&first, attributes);
            let is_free = |register: &&Register| this.general_registers >> **register & 1 == 0;
            match Class::of(&first).0 {
                Class::General if registers.iter().filter(is_free).nth(group.parts.len() - 1).is_some() => {
                    for &part in group.parts {
                        let place = Place::General(this.take_general(registers)?);
                        this.pieces.push(Piece { argument, part, place });
                    }
                }
                Class::Vector
                    if this.vector < VECTOR_ARGUMENTS && !(this.is_variadic && group.bytes > 16) =>
                {
                    this.vector_bytes = this.vector_bytes.max(group.bytes);
                    this.pieces.extend(in_vector_register(argument, group.parts, this.vector as u8));
                    this.vector += 1;
                }
                _ => {
                    let start = this.reserve(group.bytes.into(), Align::new(group.bytes.into())?)?;
                    let places = (start..).step_by(first.register.bytes() as usize).map(Place::Stack);
                    let pieces = group.parts.iter().zip(places);
                    this.pieces.extend(pieces.map(|(&part, place)| Piece { argument, part, place }));
                }
            }
            Some(())
        })
    }

    #[inline]
    fn general_registers_for(&self, part: &Part, attributes: &AttributeSet) -> &'static [Register] {
        match self.rules {
            Rules { changes_all: true, arguments, .. }
                if part.register.bits() > 16 && !attributes.has(Known::SwiftError) =>
            {
                arguments
            }
            rules => own_register(rules, attributes).unwrap_or(&C_ARGUMENTS),
        }
    }

    fn assign_by_position(
        &mut self,
        types: &Types,
        arguments: impl Iterator<Item = Type>,
        all: &Attributes,
    ) -> Result<(), Unassignable> {
        let (rules, mut position) = (self.rules, u32::from(self.result_address.is_some()));
        for (ty, argument) in arguments.zip(0..) {
            let attributes = all.param(argument as usize);
            self.returns_address |=
                argument < 2 && attributes.has(Known::StructRet) && self.results.is_empty();
            self.error = self.error.or(attributes.has(Known::SwiftError).then_some(argument));
            let assigned = self.for_each_group(types, ty, |this, group| {
                for &part in group.parts {
                    (part.register.bits() <= 64 && !attributes.has(Known::ByVal)).then_some(())?;
                    let own = own_register(rules, attributes);
                    let place = match (
                        own.or(rules.arguments.get(position as usize..=position as usize)),
                        Class::of(&part).0,
                    ) {
                        (Some(register), Class::General) => Place::General(this.take_general(register)?),
                        (Some(_), _) => Place::Vector(position as Register),
                        (None, _) => Place::Stack(8 * position),
                    };
                    position += u32::from(own.is_none());
                    this.pieces.push(Piece { argument, part, place });
                }
                Some(())
            });
            assigned.ok_or(Unassignable::Indirect)?;
        }
        self.stack_bytes = 8 * position.max(rules.arguments.len() as u32);
        Ok(())
    }

    #[inline]
    fn take_general(&mut self, registers: &[Register]) -> Option<Register> {
        let free = registers.iter().copied().find(|register| self.general_registers >> register & 1 == 0)?;
        self.general_registers |= 1 << free;
        Some(free)
    }

    /// The offset of the next argument on the stack.
    fn reserve(&mut self, size: u64, align: Align) -> Option<u32> {
        // A function of a private convention copies such an argument to a place that is aligned.
        let align = if self.rules.is_private { align.min(Align::SIXTEEN) } else { align };
        let offset = align.round_up(self.stack_bytes.into());
        let end = Align::EIGHT.round_up(offset.saturating_add(size).min(1 << 30));
        (self.stack_bytes, self.stack_align) = (end as u32, self.stack_align.max(align));
        (end < 1 << 30 && align.bytes() < 1 << 30).then_some(offset as u32)
    }

    /// Stops at the first group for which `visit` fails.
    #[inline]
    fn for_each_group(
        &mut self,
        types: &Types,
        ty: Type,
        mut visit: impl FnMut(&mut Self, Group) -> Option<()>,
    ) -> Option<()> {
        if let Some(part) = only_part(ty) {
            return visit(self, Group { parts: &[part], bytes: 8 });
        }
        for (leaf, _) in parts::leaves(types, ty) {
            let form = Form::of(types, leaf, self.widest);
            let pieces = pieces_of(types, leaf, form);
            self.is_reshaped |= !travels_as_held(types, leaf, form);
            let (count, bytes) = match form {
                Form::Packed { register_bytes, .. } => (register_bytes as usize / 16, register_bytes),
                Form::ByLane if ty == Type::I128 => (2, 16),
                _ => (1, pieces[0].register.bytes().max(8)),
            };
            pieces.chunks(count).try_for_each(|parts| visit(self, Group { parts, bytes }))?;
        }
        Some(())
    }
}

/// The part of a scalar that fits in a word.
#[inline]
fn only_part(ty: Type) -> Option<Part> {
    let bits = ty.scalar_bits().filter(|&bits| bits <= 64)?;
    Some(Part { register: parts::register(ty)?, ty, offset: 0, bits })
}

/// The one register of an argument that has a role.
#[inline]
fn own_register(rules: &'static Rules, attributes: &AttributeSet) -> Option<&'static [Register]> {
    Some(match () {
        _ if attributes.is_empty() || rules.is_private => return None,
        _ if attributes.has(Known::Nest) => &[STATIC_CHAIN],
        _ if attributes.has(Known::SwiftSelf) => &[SWIFT_SELF],
        _ if attributes.has(Known::SwiftError) => &[SWIFT_ERROR],
        _ if attributes.has(Known::StructRet) => std::slice::from_ref(rules.result_address.as_ref()?),
        _ => return None,
    })
}

fn in_vector_register(argument: u32, parts: &[Part], register: Register) -> impl Iterator<Item = Piece> {
    let place =
        move |offset| if offset == 0 { Place::Vector(register) } else { Place::Upper { register, offset } };
    parts.iter().zip((0..).step_by(16)).map(move |(&part, offset)| Piece {
        argument,
        part,
        place: place(offset),
    })
}

/// Are the pieces of a scalar or a vector the very parts that hold it?
pub(crate) fn travels_as_held(types: &Types, leaf: Type, form: Form) -> bool {
    match (form, Simd::of(types, leaf)) {
        (Form::Packed { .. }, simd) => simd.is_some_and(|simd| !simd.is_mask),
        (Form::Padded { .. }, _) => false,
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
        Form::ByLane if !is_halved(lane) => parts::parts(types, lane),
        Form::ByLane => match lane.int_bits() {
            Some(bits) => [piece(types::I64, lane, 64), piece(types::I64, lane, bits - 64)].into(),
            None => [piece(types::F64, Type::F64, 64); 2].into(),
        },
    };
    of_lane.repeat(lanes as usize).into()
}

#[inline]
fn copied_layout(types: &Types, attributes: &AttributeSet) -> Option<(u64, Align)> {
    let layout = types.layout(attributes.type_of(Known::ByVal)?)?;
    let align = attributes.int_of(Known::AlignStack).and_then(Align::new).or(attributes.align());
    Some((layout.size, align.unwrap_or(layout.align)))
}

/// The bytes of arguments that a function takes on the stack: a multiple of 8, and no less than what they are
/// aligned to. `None` if it is variadic, or cannot be compiled.
pub fn stack_argument_bytes(types: &Types, function: &Function) -> Option<u32> {
    let signature = types.signature(function.ty).filter(|signature| !signature.variadic)?;
    signature.params.iter().chain([&signature.result]).all(|&ty| parts::fits(types, ty)).then_some(())?;
    let Assignment { stack_bytes, stack_align, .. } = Assignment::of_function(types, function).ok()?;
    Some(if stack_bytes == 0 { 0 } else { stack_bytes.max(stack_align.bytes() as u32) })
}

/// Would a function's vectors go in the same registers if it were compiled for the processor of another?
pub fn passes_vectors_alike(types: &Types, function: &Function, other: &Function) -> bool {
    let Some(signature) = types.signature(function.ty) else { return true };
    let form = |ty, function: &Function| Form::of(types, ty, Widest::of(function.attributes.function()));
    let values = signature
        .params
        .iter()
        .chain([&signature.result])
        .filter(|&&ty| !ty.is_scalar() && parts::fits(types, ty));
    values.flat_map(|&ty| parts::leaves(types, ty)).all(|(leaf, _)| form(leaf, function) == form(leaf, other))
}

/// `prefetcht0 [rdi]; ret`
pub(crate) const PREFETCH_THUNK: [u8; 4] = [0x0f, 0x18, 0x0f, 0xc3];
