//! The System V calling convention: where each part of each argument and result goes.
//!
//! Front ends have already reduced C's types to IR types and `byval` pointers. What is left is LLVM's
//! half of the convention, which this follows. It emits no code.

use cranelift_codegen::ir::types;
use jit_host_ir::{Align, AttributeSet, Attributes, Convention, FloatKind, Function, Known, Type, Types};
use smallvec::SmallVec;

use crate::parts::{self, Part, Parts};

pub(crate) const GENERAL_ARGUMENTS: u32 = 6;
pub(crate) const VECTOR_ARGUMENTS: u32 = 8;
const GENERAL_RESULTS: u32 = 3;
const VECTOR_RESULTS: u32 = 2;
const X87_RESULTS: u32 = 2;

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

/// Where one part of an argument goes.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Place {
    /// In the next registers of its class.
    Register,
    /// At this offset among the arguments on the stack.
    Stack(u32),
    /// The part is a pointer, and this many bytes from there are copied to this offset.
    Copied { offset: u32, size: u32, align: Align },
}

/// One part of one argument.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Piece {
    pub argument: u32,
    pub part: Part,
    pub place: Place,
}

/// How one call passes its arguments and gets its result.
#[derive(Debug)]
pub(crate) struct Assignment {
    pub pieces: SmallVec<[Piece; 8]>,
    /// The general registers in use, with the one for the result's address.
    pub general: u32,
    pub vector: u32,
    pub stack_bytes: u32,
    pub results: Parts,
    /// Whether the result is too large for registers, so that its address is a hidden first argument.
    pub returns_in_memory: bool,
}

impl Assignment {
    /// `None` if the arguments take 1 GB or more. Every type must [fit](parts::fits).
    pub fn new(
        types: &Types,
        result: Type,
        arguments: impl Iterator<Item = Type>,
        attributes: &Attributes,
    ) -> Option<Self> {
        let results = parts::parts(types, result);
        let mut left = [GENERAL_RESULTS, VECTOR_RESULTS, X87_RESULTS];
        let returns_in_memory =
            !results.iter().map(Class::of).all(|(class, count)| take(&mut left[class as usize], count));

        let mut left = [GENERAL_ARGUMENTS - u32::from(returns_in_memory), VECTOR_ARGUMENTS, 0];
        let (mut pieces, mut stack_bytes) = (SmallVec::new(), 0);
        let mut reserve = |size: u64, align: Align| {
            let offset = align.round_up(stack_bytes);
            stack_bytes = Align::EIGHT.round_up(offset + size);
            (stack_bytes < 1 << 30).then_some(offset as u32)
        };
        for (ty, argument) in arguments.zip(0..) {
            let copied = copied_layout(types, attributes.param(argument as usize));
            for part in parts::parts(types, ty) {
                let ((class, count), size) = (Class::of(&part), part.register.bytes().into());
                let place = match copied {
                    Some((size, align)) => {
                        Place::Copied { offset: reserve(size, align)?, size: size as u32, align }
                    }
                    None if take(&mut left[class as usize], count) => Place::Register,
                    None => Place::Stack(reserve(size, Align::new(size)?)?),
                };
                pieces.push(Piece { argument, part, place });
            }
        }
        let (general, vector) = (GENERAL_ARGUMENTS - left[0], VECTOR_ARGUMENTS - left[1]);
        Some(Self { pieces, general, vector, stack_bytes: stack_bytes as u32, results, returns_in_memory })
    }
}

fn take(left: &mut u32, count: u32) -> bool {
    left.checked_sub(count).map(|rest| *left = rest).is_some()
}

#[inline]
fn copied_layout(types: &Types, attributes: &AttributeSet) -> Option<(u64, Align)> {
    let layout = types.layout(attributes.type_of(Known::ByVal)?)?;
    Some((layout.size, attributes.align().unwrap_or(layout.align)))
}

/// Can calls of this convention be made as C's? That holds for `x86_64_sysvcc`, and for the conventions
/// that only code from one compiler uses among itself. It does not for Windows's, for instance.
pub(crate) fn is_supported(convention: Convention) -> bool {
    const GHC: u16 = 10;
    const PRESERVE_MOST: u16 = 14;
    const PRESERVE_NONE: u16 = 21;
    const SYSTEM_V: u16 = 78;
    matches!(
        convention,
        Convention::C
            | Convention::FAST
            | Convention::COLD
            | Convention::TAIL
            | Convention::PRESERVE_ALL
            | Convention(GHC | PRESERVE_MOST | PRESERVE_NONE | SYSTEM_V)
    )
}

/// The bytes of arguments that a function takes on the stack, a multiple of 8. `None` if it is variadic,
/// or if its arguments are too large to compile.
pub fn stack_argument_bytes(types: &Types, function: &Function) -> Option<u32> {
    let signature = types.signature(function.ty).filter(|signature| !signature.variadic)?;
    let params = signature.params.iter().copied();
    params.clone().chain([signature.result]).all(|ty| parts::fits(types, ty)).then_some(())?;
    Some(Assignment::new(types, signature.result, params, &function.attributes)?.stack_bytes)
}

/// Machine code that makes a variadic call, which must say in `al` how many SSE registers it uses. It is
/// called with the arguments of `call`, and the callee's address as one more integer.
pub(crate) fn variadic_thunk(call: &Assignment) -> Vec<u8> {
    let set_al = [0xb8, call.vector as u8, 0, 0, 0];
    let above_return_address = (call.stack_bytes + 8).to_le_bytes();
    let jump: &[&[u8]] = match call.general {
        0 => &[&[0xff, 0xe7]],                              // jmp rdi
        1 => &[&[0xff, 0xe6]],                              // jmp rsi
        2 => &[&[0xff, 0xe2]],                              // jmp rdx
        3 => &[&[0xff, 0xe1]],                              // jmp rcx
        4 => &[&[0x41, 0xff, 0xe0]],                        // jmp r8
        5 => &[&[0x41, 0xff, 0xe1]],                        // jmp r9
        _ => &[&[0xff, 0xa4, 0x24], &above_return_address], // jmp [rsp + ...]
    };
    [&set_al[..], &jump.concat()].concat()
}

/// `prefetcht0 [rdi]; ret`
pub(crate) const PREFETCH_THUNK: [u8; 4] = [0x0f, 0x18, 0x0f, 0xc3];
