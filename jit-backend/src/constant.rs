//! Constants as numbers and bytes, once every symbol has an address.

use jit_host_ir::{Constant, ConstantKind, Op, Type, Types, fold};
use num_bigint::BigUint;

use crate::support_table::SIGNED_SHORT_SPACE;
use crate::{Error, Linker, Result, Target, parts};

/// Writes a constant into zeroed memory.
///
/// # Panics
///
/// If the memory is smaller than the constant's type.
pub fn write_constant(
    types: &Types,
    constant: &Constant,
    memory: &mut [u8],
    linker: &dyn Linker,
) -> Result<()> {
    let mut write = |bytes: &[u8]| memory[..bytes.len()].copy_from_slice(bytes);
    match &constant.kind {
        ConstantKind::Zero | ConstantKind::Undef | ConstantKind::Poison => {}
        ConstantKind::Bits(bits) => {
            write(&bits.to_le_bytes()[..(bits.checked_ilog2().unwrap_or(0) / 8 + 1) as usize])
        }
        ConstantKind::WideBits(bits) => write(&bits.to_bytes_le()),
        ConstantKind::Bytes(bytes) => write(bytes),
        ConstantKind::Aggregate(lanes)
            if constant.ty.is_vector() && !parts::is_addressable(types, constant.ty) =>
        {
            let (mut packed, width) = (BigUint::ZERO, lanes[0].ty.scalar_bits().unwrap_or(0) as usize);
            for (index, lane) in lanes.iter().enumerate() {
                let bits = resolve(types, lane, linker)?.as_wide_bits().unwrap_or_default();
                (0..bits.bits()).for_each(|bit| packed.set_bit((index * width) as u64 + bit, bits.bit(bit)));
            }
            write(&packed.to_bytes_le());
        }
        ConstantKind::Aggregate(members) => {
            for (member, (_, offset)) in members.iter().zip(parts::members(types, constant.ty)) {
                descend(member, || write_constant(types, member, &mut memory[offset as usize..], linker))?;
            }
        }
        _ => write_constant(types, &resolve(types, constant, linker)?, memory, linker)?,
    }
    Ok(())
}

/// Works on a part of a constant. Modules are loaded on the embedder's threads, whose stacks may be small.
fn descend<T>(part: &Constant, work: impl FnOnce() -> T) -> T {
    const ROOM_FOR_A_LEVEL: usize = 32 << 10;
    if part.parts().is_empty() { work() } else { crate::with_stack(ROOM_FOR_A_LEVEL, work) }
}

/// The same constant, with nothing but numbers in it.
pub(crate) fn resolve(types: &Types, constant: &Constant, linker: &dyn Linker) -> Result<Constant> {
    let refuse = |construct: String| Err(Error::UnsupportedConstant(construct));
    let resolved_parts = || {
        constant
            .parts()
            .iter()
            .map(|part| descend(part, || resolve(types, part, linker)))
            .collect::<Result<Vec<_>>>()
    };
    let address = match &constant.kind {
        &ConstantKind::Symbol(symbol) => match linker.symbol(symbol)? {
            Target::Address(address) | Target::Function { address, .. } => address as u64,
            Target::ThreadLocal(_) => return refuse("the address of a thread-local variable".into()),
            Target::Intrinsic(name) => return refuse(format!("the address of @{name}")),
        },
        &ConstantKind::BlockAddress(function, label) => linker.label_base(function)? + u64::from(label.0),
        ConstantKind::Aggregate(_) => return Ok(Constant::aggregate(types, constant.ty, resolved_parts()?)),
        ConstantKind::Expression(expression) => {
            let operands = resolved_parts()?;
            let value = match (expression.op, &*operands) {
                // Every address space is the host's one, or a part of it.
                (Op::Cast(_), [pointer]) if pointer.ty.is_pointer() && constant.ty.is_pointer() => {
                    let (bits, is_signed) =
                        (pointer.as_u64().unwrap_or(0), pointer.ty == Type::pointer(SIGNED_SHORT_SPACE));
                    Some(Constant::bits(constant.ty, if is_signed { bits as i32 as u64 } else { bits }))
                }
                (op @ Op::Gep(_), _) if let Some((pointer, lanes)) = types.lanes(constant.ty) => {
                    let lane = |at: u32| {
                        let operands: Vec<_> = operands
                            .iter()
                            .map(|whole| whole.member(types, at.into()).unwrap_or_else(|| whole.clone()))
                            .collect();
                        fold::evaluate(types, op, pointer, &operands.iter().collect::<Vec<_>>())
                    };
                    (0..lanes)
                        .map(lane)
                        .collect::<Option<_>>()
                        .map(|lanes| Constant::aggregate(types, constant.ty, lanes))
                }
                (op, _) => fold::evaluate(types, op, constant.ty, &operands.iter().collect::<Vec<_>>()),
            };
            let keyword = expression.op.keyword();
            return value.map_or_else(|| refuse(format!("a constant `{keyword}` that has no value")), Ok);
        }
        ConstantKind::Asm(_) => return refuse("inline assembly as a value".into()),
        _ => return Ok(constant.clone()),
    };
    Ok(Constant { ty: constant.ty, ..Constant::bits(Type::I64, address) })
}
