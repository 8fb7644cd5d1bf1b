//! Constants. Each is checked as it is made.

use std::ffi::c_char;

use jit_host::ir::{
    Builder, CastOp, Constant, ConstantKind, Flags, InlineAsm, Name, Op, StructType, Type, TypeKind,
};
use jit_host::ir::{fold, verify};
use num_bigint::BigUint;

use super::{beside, in_module, jh_basic_block_ref, jh_type_ref, jh_value_ref};
use crate::items::Item;
use crate::workshop::Workshop;
use crate::{Result, Text, array, jh_error, jh_module};

impl Workshop {
    fn name_constant(&mut self, constant: Constant) -> Result<jh_value_ref> {
        verify::constant(self.module(), &Name::new_static("a constant"), &constant)?;
        self.name(Item::Constant(constant))
    }

    /// # Safety
    ///
    /// The pointer must lead to this many values.
    unsafe fn constants(&self, first: *const jh_value_ref, count: usize) -> Result<Vec<Constant>> {
        // SAFETY: the caller promises it.
        unsafe { array(first, count, "values") }?.iter().map(|&value| self.constant(value).cloned()).collect()
    }

    fn name_aggregate(&mut self, ty: Type, members: Vec<Constant>) -> Result<jh_value_ref> {
        // Its one form may no longer show its members, so they are checked first.
        let spelled = Constant { ty, kind: ConstantKind::Aggregate(members.as_slice().into()) };
        verify::constant(self.module(), &Name::new_static("a constant"), &spelled)?;
        self.name(Item::Constant(Constant::aggregate(self.module().types(), ty, members)))
    }

    pub(super) fn string(&self, bytes: &[u8], is_terminated: bool) -> Constant {
        Constant::bytes(self.module().types(), &[bytes, if is_terminated { b"\0" } else { b"" }].concat())
    }
}

fn of_type(module: *const jh_module, type_: jh_type_ref, make: fn(Type) -> Constant) -> jh_value_ref {
    in_module(module, |shop| shop.name_constant(make(shop.ty(type_)?)))
}

/// A scalar, or a vector that has it in each lane. `make` gives nothing for a type of the wrong kind.
fn number(
    module: *const jh_module,
    (type_, wanted): (jh_type_ref, &str),
    make: impl FnOnce(&Workshop, Type) -> Option<Constant>,
) -> jh_value_ref {
    in_module(module, |shop| {
        let (ty, types) = (shop.ty(type_)?, shop.module().types());
        let lane = make(shop, types.lane_type(ty)).ok_or_else(|| shop.is_not(ty, wanted))?;
        shop.name(Item::Constant(Constant::splat(types, ty, lane)))
    })
}

const INTEGER: &str = "an integer type";

/// An integer, cut or extended to its type, or a vector with it in each lane.
#[unsafe(no_mangle)]
pub extern "C" fn jh_const_int(
    module: *const jh_module,
    type_: jh_type_ref,
    value: u64,
    sign_extend: bool,
) -> jh_value_ref {
    let make = |ty| if sign_extend { Constant::int(ty, value as i64) } else { Constant::bits(ty, value) };
    number(module, (type_, INTEGER), |_, ty| ty.is_int().then(|| make(ty)))
}

/// An integer of any width from its words, the lowest first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_const_int_of_arbitrary_precision(
    module: *const jh_module,
    type_: jh_type_ref,
    count: u32,
    words: *const u64,
) -> jh_value_ref {
    // SAFETY: the caller passes this many words.
    match unsafe { array(words, count as usize, "words") } {
        Ok(words) => {
            let bits =
                BigUint::new(words.iter().flat_map(|&word| [word as u32, (word >> 32) as u32]).collect());
            number(module, (type_, INTEGER), |_, ty| ty.is_int().then(|| Constant::wide_bits(ty, bits)))
        }
        Err(error) => in_module(module, |_| Err(error)),
    }
}

/// Every bit of an integer type, or of a vector of integers.
#[unsafe(no_mangle)]
pub extern "C" fn jh_const_all_ones(module: *const jh_module, type_: jh_type_ref) -> jh_value_ref {
    jh_const_int(module, type_, u64::MAX, true)
}

/// A floating-point number, rounded to its type, or a vector with it in each lane.
#[unsafe(no_mangle)]
pub extern "C" fn jh_const_real(module: *const jh_module, type_: jh_type_ref, value: f64) -> jh_value_ref {
    number(module, (type_, "a floating-point type"), |shop, ty| {
        let op = match ty.float_kind()?.bits() {
            64 => return Some(Constant::f64(value)),
            32 => return Some(Constant::f32(value as f32)),
            ..32 => CastOp::FpTrunc,
            _ => CastOp::FpExt,
        };
        fold::evaluate(shop.module().types(), Op::Cast(op), ty, &[&Constant::f64(value)])
    })
}

/// The value of any type whose bits are all zero, such as the null pointer.
#[unsafe(no_mangle)]
pub extern "C" fn jh_const_null(module: *const jh_module, type_: jh_type_ref) -> jh_value_ref {
    of_type(module, type_, Constant::zero)
}

/// The same, under LLVM's name for a pointer.
#[unsafe(no_mangle)]
pub extern "C" fn jh_const_pointer_null(module: *const jh_module, type_: jh_type_ref) -> jh_value_ref {
    jh_const_null(module, type_)
}

/// `undef`
#[unsafe(no_mangle)]
pub extern "C" fn jh_get_undef(module: *const jh_module, type_: jh_type_ref) -> jh_value_ref {
    of_type(module, type_, Constant::undef)
}

/// `poison`
#[unsafe(no_mangle)]
pub extern "C" fn jh_get_poison(module: *const jh_module, type_: jh_type_ref) -> jh_value_ref {
    of_type(module, type_, Constant::poison)
}

/// An address of this process, as a `ptr`.
#[unsafe(no_mangle)]
pub extern "C" fn jh_const_pointer(module: *const jh_module, address: usize) -> jh_value_ref {
    in_module(module, |shop| shop.name(Item::Constant(Constant::bits(Type::PTR, address as u64))))
}

/// An array of `i8`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_const_string(
    module: *const jh_module,
    bytes: *const c_char,
    length: usize,
    dont_null_terminate: bool,
) -> jh_value_ref {
    in_module(module, |shop| {
        // SAFETY: the caller passes this many bytes.
        let bytes = unsafe { array(bytes.cast(), length, "bytes") }?;
        shop.name(Item::Constant(shop.string(bytes, !dont_null_terminate)))
    })
}

/// # Safety
///
/// The pointer must lead to this many values.
unsafe fn aggregate(
    module: *const jh_module,
    (first, count): (*const jh_value_ref, usize),
    type_of: impl FnOnce(&Workshop, &[Constant]) -> Result<Type>,
) -> jh_value_ref {
    in_module(module, |shop| {
        // SAFETY: the caller promises it.
        let members = unsafe { shop.constants(first, count) }?;
        shop.name_aggregate(type_of(shop, &members)?, members)
    })
}

/// An array of constants.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_const_array2(
    module: *const jh_module,
    element: jh_type_ref,
    values: *const jh_value_ref,
    length: u64,
) -> jh_value_ref {
    let ty = |shop: &Workshop, _: &[_]| shop.compound(TypeKind::Array { element: shop.ty(element)?, length });
    // SAFETY: the caller passes this many values.
    unsafe { aggregate(module, (values, length as usize), ty) }
}

/// A vector of constants.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_const_vector(
    module: *const jh_module,
    values: *const jh_value_ref,
    length: u32,
) -> jh_value_ref {
    let ty = |shop: &Workshop, lanes: &[Constant]| {
        let element = lanes.first().map_or(Type::VOID, |lane| lane.ty);
        shop.compound(TypeKind::Vector { element, length, scalable: false })
    };
    // SAFETY: the caller passes this many values.
    unsafe { aggregate(module, (values, length as usize), ty) }
}

/// A struct of constants, whose type has no name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_const_struct(
    module: *const jh_module,
    values: *const jh_value_ref,
    count: u32,
    packed: bool,
) -> jh_value_ref {
    let ty = |shop: &Workshop, fields: &[Constant]| {
        let fields = Some(fields.iter().map(|field| field.ty).collect());
        shop.compound(TypeKind::Struct(StructType { name: None, fields, packed }))
    };
    // SAFETY: the caller passes this many values.
    unsafe { aggregate(module, (values, count as usize), ty) }
}

/// A struct of constants that has this type.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_const_named_struct(
    module: *const jh_module,
    type_: jh_type_ref,
    values: *const jh_value_ref,
    count: u32,
) -> jh_value_ref {
    // SAFETY: the caller passes this many values.
    unsafe { aggregate(module, (values, count as usize), |shop, _| shop.ty(type_)) }
}

/// `getelementptr` of constants.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_const_gep2(
    type_: jh_type_ref,
    base: jh_value_ref,
    indices: *const jh_value_ref,
    count: u32,
) -> jh_value_ref {
    beside(base, |shop| {
        // SAFETY: the caller passes this many values.
        let operands =
            [vec![shop.constant(base)?.clone()], unsafe { shop.constants(indices, count as usize) }?]
                .concat();
        shop.name_constant(Constant::expression(
            operands[0].ty,
            Op::Gep(shop.ty(type_)?),
            Flags::empty(),
            operands,
        ))
    })
}

fn cast(op: CastOp, value: jh_value_ref, type_: jh_type_ref) -> jh_value_ref {
    beside(value, |shop| {
        let operand = shop.constant(value)?.clone();
        shop.name_constant(Constant::expression(shop.ty(type_)?, Op::Cast(op), Flags::empty(), [operand]))
    })
}

/// `inttoptr` of a constant.
#[unsafe(no_mangle)]
pub extern "C" fn jh_const_int_to_ptr(value: jh_value_ref, type_: jh_type_ref) -> jh_value_ref {
    cast(CastOp::IntToPtr, value, type_)
}

/// `ptrtoint` of a constant.
#[unsafe(no_mangle)]
pub extern "C" fn jh_const_ptr_to_int(value: jh_value_ref, type_: jh_type_ref) -> jh_value_ref {
    cast(CastOp::PtrToInt, value, type_)
}

/// The address of a function's block, for `jh_build_indirect_br`.
#[unsafe(no_mangle)]
pub extern "C" fn jh_block_address(function: jh_value_ref, block: jh_basic_block_ref) -> jh_value_ref {
    beside(function, |shop| {
        let (function, (id, block)) = (shop.symbol(function)?, shop.block(block)?);
        shop.change(id, |shop, draft| {
            if draft.function != Some(function) {
                return Err(jh_error::argument("the block is of another function"));
            }
            shop.name(Item::Constant(
                Builder::new(&draft.types, &mut draft.body).block_address(function, block),
            ))
        })
    })
}

/// Inline assembly in AT&T's syntax, to be called.
#[unsafe(no_mangle)]
pub extern "C" fn jh_const_inline_asm(
    module: *const jh_module,
    assembly: Text,
    constraints: Text,
    side_effect: bool,
    align_stack: bool,
) -> jh_value_ref {
    in_module(module, |shop| {
        let (template, constraints) =
            (assembly.as_bytes("assembly")?.into(), constraints.get("constraints")?.into());
        let code = InlineAsm { template, constraints, side_effect, align_stack, ..InlineAsm::default() };
        shop.name(Item::Constant(Constant { ty: Type::PTR, kind: ConstantKind::Asm(code.into()) }))
    })
}
