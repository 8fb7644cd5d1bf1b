//! AAPCS64 and its variants: where each piece of each argument and result goes.
//!
//! Front ends have already reduced C's types to IR types: a homogeneous aggregate to an array of its members, any other
//! small one to integers, and a large one to a pointer. What is left is LLVM's half of the convention, which this
//! follows. It emits no code.

mod conventions;
mod route;
mod vectors;

use conventions::PRIVATE_ARGUMENTS;
pub(crate) use conventions::{C_ARGUMENTS, Rules};
use cranelift_codegen::ir::ArgumentPurpose;
use cranelift_codegen::isa::CallConv;
use jit_host_ir::{Align, AttributeSet, Attributes, Convention, Known, Signature, Type, TypeKind, Types};
pub(crate) use route::image;
use smallvec::SmallVec;
pub(crate) use vectors::Widest;
pub use vectors::passes_vectors_alike;

pub(crate) use crate::assignment::*;
use crate::parts::{self, Part};

pub(crate) const GENERAL_ARGUMENTS: u32 = C_ARGUMENTS.len() as u32;
pub(crate) const VECTOR_ARGUMENTS: u32 = 8;

/// Where the address of a result in memory goes.
const RESULT_ADDRESS: Register = 8;
/// The general registers that Cranelift can pass arguments in.
pub(crate) const USUAL_REGISTERS: u32 = set_of(&C_ARGUMENTS) | 1 << RESULT_ADDRESS;
/// Where a `nest` argument goes.
pub(super) const STATIC_CHAIN: Register = 15;
/// Where a `swiftself` argument goes, and where what a `swifterror` argument points to goes and comes back.
const SWIFT_SELF: Register = 20;
pub(crate) const SWIFT_ERROR: Register = 21;

/// How far above the frame pointer the arguments on the stack start.
pub(crate) const STACK_ARGUMENTS: i32 = 16;

/// The layout of a `va_list`, and of the area in which it finds the register arguments. Each offset is negative, and
/// counts from a top.
pub(crate) mod va_list {
    pub const STACK_AREA: i32 = 0;
    pub const GENERAL_TOP: i32 = 8;
    pub const VECTOR_TOP: i32 = 16;
    pub const GENERAL_OFFSET: i32 = 24;
    pub const VECTOR_OFFSET: i32 = 28;
    pub const SIZE: i32 = 32;

    pub const GENERAL_END: u32 = 8 * super::GENERAL_ARGUMENTS;
    pub const VECTOR_END: u32 = GENERAL_END + 16 * super::VECTOR_ARGUMENTS;
}

/// What goes in one register.
#[derive(Clone, Copy)]
struct Member {
    part: Part,
    /// Its size in memory, if it is for a vector register.
    vector_bytes: Option<u32>,
    /// Whether it is the first of several words that make up one scalar or vector.
    starts_words: bool,
}

impl Assignment {
    pub(crate) fn new(
        types: &Types,
        (signature, convention, attributes): (&Signature, Convention, &Attributes),
        arguments: impl Iterator<Item = Type>,
        _enclosing: &AttributeSet,
    ) -> Result<Self, Unassignable> {
        let rules = Rules::of(convention, signature.variadic).ok_or(Unassignable::Convention)?;
        let mut this = Self::empty(rules, Widest, signature.variadic);
        if signature.result != Type::VOID && this.assign_result(types, signature.result).is_none() {
            this.results.clear();
            this.result_address =
                this.take_general(rules.preferred).or_else(|| this.take_general(&[RESULT_ADDRESS]));
        }
        for (ty, argument) in arguments.zip(0..) {
            this.assign_argument(types, (ty, argument), attributes.param(argument as usize))
                .ok_or(Unassignable::Size)?;
        }
        Ok(this)
    }

    /// Must a caller expect to lose even the registers that AAPCS64 has a callee keep? No: the thunk saves them.
    pub fn changes_all(&self) -> bool {
        false
    }

    /// Does Cranelift have to be given a filler before it fills this place?
    pub fn follows_gap(&self, place: Place) -> bool {
        let Place::General(register @ (2 | 4 | 6)) = place else { return false };
        !self.rules.is_private && self.pieces.iter().all(|piece| piece.place != Place::General(register - 1))
    }

    fn assign_result(&mut self, types: &Types, ty: Type) -> Option<()> {
        let (mut general, mut vector) = (self.rules.results.iter().copied(), 0..VECTOR_ARGUMENTS as Register);
        for Member { part, vector_bytes, .. } in self.members(types, ty) {
            let place = if vector_bytes.is_some() {
                Place::Vector(vector.next()?)
            } else {
                Place::General(general.next()?)
            };
            self.results.push(Piece { argument: 0, part, place });
        }
        Some(())
    }

    fn assign_argument(
        &mut self,
        types: &Types,
        (ty, argument): (Type, u32),
        attributes: &AttributeSet,
    ) -> Option<()> {
        let members = self.members(types, ty);
        if let Some((size, align)) = copied_layout(types, attributes) {
            let place = Place::Copied { offset: self.reserve(size.max(8), align)?, size: size as u32, align };
            self.pieces.push(Piece { argument, part: members[0].part, place });
            return Some(());
        }
        if attributes.has(Known::SwiftError) && !self.rules.is_private {
            self.error = Some(argument);
        }
        if self.is_block(types, ty, &members) {
            let align = attributes
                .int_of(Known::AlignStack)
                .and_then(Align::new)
                .or(types.layout(ty).map(|layout| layout.align))?;
            return self.assign_block(argument, &members, align.min(Align::SIXTEEN));
        }
        for member in members {
            let place = match self.register_for(&member, ty, attributes) {
                Some(register) => register,
                None => {
                    let size = member.vector_bytes.unwrap_or(8).max(8);
                    let align = if member.starts_words || size == 16 { Align::SIXTEEN } else { Align::EIGHT };
                    Place::Stack(self.reserve(size.into(), align)?)
                }
            };
            self.pieces.push(Piece { argument, part: member.part, place });
        }
        Some(())
    }

    /// The register for a member of an argument whose type is `whole`, if one is left.
    fn register_for(&mut self, member: &Member, whole: Type, attributes: &AttributeSet) -> Option<Place> {
        if member.vector_bytes.is_some() {
            let register = Some(self.vector).filter(|&next| next < VECTOR_ARGUMENTS)?;
            self.vector += 1;
            return Some(Place::Vector(register as Register));
        }
        let own: &[Register] = match () {
            _ if self.rules.is_private => return self.take_general(self.rules.preferred).map(Place::General),
            _ if self.rules.changes_all && !matches!(whole, Type::I1 | Type::I8 | Type::I16) => {
                self.rules.preferred
            }
            _ if attributes.has(Known::Nest) => &[STATIC_CHAIN],
            _ if attributes.has(Known::SwiftSelf) => &[SWIFT_SELF],
            _ if attributes.has(Known::SwiftError) => &[SWIFT_ERROR],
            _ if attributes.has(Known::StructRet) && !attributes.has(Known::InReg) => &[RESULT_ADDRESS],
            _ => &[],
        };
        if let Some(register) = self.take_general(own) {
            return Some(Place::General(register));
        }
        // Several words start at an even register, and the one that they skip stays empty.
        if member.starts_words && self.general() % 2 == 1 {
            self.take_general(&C_ARGUMENTS);
        }
        self.take_general(&C_ARGUMENTS).map(Place::General)
    }

    /// Is it an array of like members, each of which fills a general register or goes in a vector register?
    fn is_block(&self, types: &Types, ty: Type, members: &[Member]) -> bool {
        let as_integer = |&(leaf, _): &(Type, u32)| if leaf.is_pointer() { Type::I64 } else { leaf };
        let is_uniform = || {
            let leaves = parts::leaves(types, ty);
            leaves.iter().all(|leaf| as_integer(leaf) == as_integer(&leaves[0]))
        };
        let suits =
            |first: &Member| first.vector_bytes.is_some() || first.part.bits > 32 && !self.rules.changes_all;
        ty.is_aggregate()
            && !self.rules.is_private
            && matches!(types.kind(ty), Some(TypeKind::Array { .. }))
            && members.first().is_some_and(suits)
            && is_uniform()
    }

    /// A block goes in consecutive registers, or else on the stack as it lies in memory. Then no later argument gets a
    /// register of that class.
    fn assign_block(&mut self, argument: u32, members: &[Member], align: Align) -> Option<()> {
        let (count, vector_bytes) = (members.len() as u32, members[0].vector_bytes);
        let first = if vector_bytes.is_some() { self.vector } else { self.general() };
        let end = (first + count).min(VECTOR_ARGUMENTS);
        match vector_bytes {
            Some(_) => self.vector = end,
            None => self.general_registers |= (1 << end) - 1,
        }
        let size = vector_bytes.unwrap_or(8);
        let on_stack =
            if end - first < count { Some(self.reserve((count * size).into(), align)?) } else { None };
        self.pieces.extend(members.iter().zip(0..).map(|(member, index)| {
            let place = match (on_stack, vector_bytes) {
                (Some(start), _) => Place::Stack(start + index * size),
                (None, Some(_)) => Place::Vector((first + index) as Register),
                (None, None) => Place::General((first + index) as Register),
            };
            Piece { argument, part: member.part, place }
        }));
        Some(())
    }

    /// The offset of the next argument on the stack. The stack itself is never aligned beyond 16.
    fn reserve(&mut self, size: u64, align: Align) -> Option<u32> {
        let offset = if self.rules.is_private { align.min(Align::SIXTEEN) } else { align }
            .round_up(self.stack_bytes.into());
        let end = Align::EIGHT.round_up(offset.saturating_add(size).min(1 << 30));
        (self.stack_bytes, self.stack_align) = (end as u32, self.stack_align.max(align.min(Align::SIXTEEN)));
        (end < 1 << 30).then_some(offset as u32)
    }

    fn members(&mut self, types: &Types, ty: Type) -> SmallVec<[Member; 2]> {
        let member = |part: Part, bytes: u32| Member {
            part,
            vector_bytes: is_for_vector_register(&part).then_some(bytes),
            starts_words: false,
        };
        if let Some(part) = only_part(ty) {
            return smallvec::smallvec![member(part, part.register.bytes())];
        }
        let mut members = SmallVec::<[Member; 2]>::new();
        for (leaf, _) in parts::leaves(types, ty) {
            let ((form, pieces), first) = (self.take_apart(types, leaf), members.len());
            members.extend(pieces.iter().map(|&part| match form {
                Form::Packed { register_bytes, .. } => member(part, register_bytes),
                _ => member(part, part.register.bytes()),
            }));
            members[first].starts_words =
                pieces.len() > 1 && members[first].vector_bytes.is_none() && pieces[0].bits > 32;
        }
        members
    }
}

/// Is the piece one for a vector register?
#[inline]
pub(crate) fn is_for_vector_register(part: &Part) -> bool {
    part.ty.is_float() || part.register.is_vector()
}

/// How many general registers Cranelift fills under one of its conventions, before it turns to the stack.
pub(crate) fn general_arguments(convention: CallConv) -> u32 {
    if convention == CallConv::Tail { PRIVATE_ARGUMENTS.len() as u32 } else { GENERAL_ARGUMENTS }
}

/// What Cranelift must be told of an argument for it to go to this place.
#[inline]
pub(crate) fn purpose_of(place: Place) -> ArgumentPurpose {
    if place == Place::General(RESULT_ADDRESS) {
        ArgumentPurpose::StructReturn
    } else {
        ArgumentPurpose::Normal
    }
}
