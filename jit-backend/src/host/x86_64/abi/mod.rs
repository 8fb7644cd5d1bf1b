//! The System V calling convention and its variants: where each piece of each argument and result goes.
//!
//! Front ends have already reduced C's types to IR types and `byval` pointers. What is left is LLVM's
//! half of the convention, which this follows. It emits no code.

mod conventions;
mod route;
mod vectors;

pub(crate) use conventions::{C_ARGUMENTS, Rules};
use cranelift_codegen::ir::{ArgumentPurpose, types};
use cranelift_codegen::isa::CallConv;
use jit_host_ir::{
    Align, AttributeSet, Attributes, Convention, FloatKind, Function, Known, Signature, Type, Types,
};
pub(crate) use route::{TARGET, image};
use smallvec::SmallVec;
pub(crate) use vectors::Widest;

pub(crate) use crate::assignment::*;
use crate::parts::{self, Part};

pub(crate) const GENERAL_ARGUMENTS: u32 = C_ARGUMENTS.len() as u32;
pub(crate) const VECTOR_ARGUMENTS: u32 = 8;
/// The general registers that Cranelift can pass arguments in.
pub(crate) const USUAL_REGISTERS: u32 = set_of(&C_ARGUMENTS);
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

/// Parts that go to registers together or not at all.
struct Group<'a> {
    parts: &'a [Part],
    /// What it takes on the stack, and is aligned to there.
    bytes: u32,
}

impl Assignment {
    pub(crate) fn new(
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
        let mut this = Self::empty(rules, widest, signature.variadic);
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

    /// Does Cranelift have to be given a filler before it fills this place?
    #[inline]
    pub fn follows_gap(&self, _place: Place) -> bool {
        false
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
                Class::Vector | Class::X87 => (x87 < X87_RESULTS).then_some(Place::FloatStack)?,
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
            let (form, pieces) = self.take_apart(types, leaf);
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

/// Is the piece one for a vector register?
#[inline]
pub(crate) fn is_for_vector_register(part: &Part) -> bool {
    Class::of(part).0 == Class::Vector
}

/// How many general registers Cranelift fills under one of its conventions, before it turns to the stack.
pub(crate) fn general_arguments(_convention: CallConv) -> u32 {
    GENERAL_ARGUMENTS
}

/// What Cranelift must be told of an argument for it to go to this place.
#[inline]
pub(crate) fn purpose_of(_place: Place) -> ArgumentPurpose {
    ArgumentPurpose::Normal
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
