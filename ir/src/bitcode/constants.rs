//! Blocks of constants. A constant may name later ones, so those with parts are put together at the end.

use num_bigint::BigUint;
use smallvec::SmallVec;

use super::codes::{self, constant};
use super::stream::{Block, Fields};
use super::{Decoded, File, attributes, corrupt, pick, unknown_record};
use crate::reading::{self, upgrade::Builtin};
use crate::{Constant, ConstantKind, Flags, FloatKind, InlineAsm, Label, Op, SymbolId, Type, limits};

/// A value that is not an instruction's result or a parameter.
pub(super) enum Entry {
    Constant(Constant, Extent),
    /// The declaration of a builtin, which only a call can name.
    Builtin(Builtin),
}

/// How far a constant reaches once the parts that it shares are counted at every use.
#[derive(Clone, Copy, Default)]
pub(super) struct Extent {
    depth: u32,
    parts: u32,
}

impl Entry {
    pub(super) fn leaf(constant: Constant) -> Self {
        Self::Constant(constant, Extent::default())
    }

    #[inline]
    pub(super) fn constant(&self) -> Decoded<&Constant> {
        match self {
            Self::Constant(constant, _) => Ok(constant),
            Self::Builtin(_) => Err("an intrinsic can only be used by `call`".into()),
        }
    }
}

/// A constant that waits for its parts.
struct Recipe {
    ty: Type,
    /// `None` for an aggregate.
    op: Option<Op>,
    flags: Flags,
    in_range: Option<(i64, i64)>,
    parts: SmallVec<[u64; 4]>,
}

enum Slot {
    Done(Entry),
    Waiting(Box<Recipe>),
    /// Its parts are being put together, so meeting it again is a cycle.
    Open,
}

/// Reads a block whose first constant has the number `first`. `label` names a block of a function.
pub(super) fn read(
    file: &File,
    mut block: Block<'_>,
    first: usize,
    mut label: impl FnMut(SymbolId, u64) -> Decoded<Label>,
) -> Decoded<Vec<Entry>> {
    let (mut slots, mut ty) = (Vec::new(), Type::I32);
    while let Some(code) = block.next_record()? {
        let fields = Fields(&block.fields);
        slots.push(match code {
            constant::SET_TYPE => {
                ty = file.type_table.get({ fields }.next()?)?;
                continue;
            }
            constant::BLOCK_ADDRESS => {
                let (function, block) = addressed_block(file, fields)?;
                Slot::Done(Entry::leaf(Constant {
                    ty,
                    kind: ConstantKind::BlockAddress(function, label(function, block)?),
                }))
            }
            _ => match leaf(file, code, ty, fields)? {
                Some(constant) => {
                    let extent = Extent { depth: 0, parts: constant.parts().len() as u32 };
                    Slot::Done(Entry::Constant(constant, extent))
                }
                None => Slot::Waiting(Box::new(recipe(file, code, ty, fields)?)),
            },
        });
    }
    let mut table = Table { file, slots, first, expansion: 0 };
    (0..table.slots.len()).try_for_each(|index| table.complete(index))?;
    Ok(table
        .slots
        .into_iter()
        .filter_map(|slot| if let Slot::Done(entry) = slot { Some(entry) } else { None })
        .collect())
}

/// The function and the number of the block in a `blockaddress` record.
pub(super) fn addressed_block(file: &File, mut fields: Fields<'_>) -> Decoded<(SymbolId, u64)> {
    let [_, function, block] = fields.array()?;
    let function = pick(&file.values, function, "function")?.constant()?.as_symbol();
    let function = function.filter(|&function| file.definition(function).is_some());
    Ok((function.ok_or_else(|| corrupt("a block address names no function with a body"))?, block))
}

pub(super) fn wide_integer(mut words: Fields<'_>) -> Decoded<BigUint> {
    let mut bytes = Vec::with_capacity(8 * words.0.len());
    while !words.is_empty() {
        bytes.extend(words.signed()?.to_le_bytes());
    }
    Ok(BigUint::from_bytes_le(&bytes))
}

/// A constant that names no other, if the code is of one.
#[inline]
fn leaf(file: &File, code: u32, ty: Type, mut fields: Fields<'_>) -> Decoded<Option<Constant>> {
    let types = &file.types;
    let lane = types.lane_type(ty);
    let constant = match code {
        constant::NULL => Constant::zero(ty),
        constant::UNDEF => Constant::undef(ty),
        constant::POISON => Constant::poison(ty),
        constant::INTEGER if lane.is_int() => {
            // LLVM writes no wider integer this way. Zig does, and means no sign beyond the 64 bits.
            Constant::splat(types, ty, Constant::bits(lane, fields.signed()? as u64))
        }
        constant::WIDE_INTEGER if lane.is_int() => {
            Constant::splat(types, ty, Constant::wide_bits(lane, wide_integer(fields)?))
        }
        constant::FLOAT if lane.is_float() => {
            let (first, second) = (fields.next()?, fields.optional());
            let scalar = match lane.float_kind() {
                Some(FloatKind::X86Fp80) => {
                    Constant::wide_bits(lane, (u128::from(first) << 16 | u128::from(second)).into())
                }
                _ if second == 0 => Constant::bits(lane, first),
                _ => Constant::wide_bits(lane, (u128::from(second) << 64 | u128::from(first)).into()),
            };
            Constant::splat(types, ty, scalar)
        }
        constant::INTEGER | constant::WIDE_INTEGER | constant::FLOAT => return Err(misfit()),
        constant::STRING | constant::C_STRING => {
            let mut bytes: SmallVec<[u8; 128]> = fields.bytes();
            bytes.extend((code == constant::C_STRING).then_some(0));
            Some(Constant::bytes(types, &bytes)).filter(|string| string.ty == ty).ok_or_else(misfit)?
        }
        constant::DATA => {
            let element = types.member(ty, 0).filter(|element| element.is_scalar()).ok_or_else(misfit)?;
            aggregate(file, ty, fields.0.iter().map(|&bits| Constant::bits(element, bits)).collect())?
        }
        constant::ASSEMBLY => {
            let [_, bits, length] = fields.array()?;
            let (template, length) = (fields.take(length)?.bytes(), fields.next()?);
            let constraints = fields.take(length)?.name()?.as_str().into();
            let [side_effect, align_stack, intel_dialect, unwind] = [1, 2, 4, 8].map(|bit| bits & bit != 0);
            let assembly =
                InlineAsm { template, constraints, side_effect, align_stack, intel_dialect, unwind };
            Constant { ty, kind: ConstantKind::Asm(assembly.into()) }
        }
        _ => return Ok(None),
    };
    Ok(Some(constant))
}

fn aggregate(file: &File, ty: Type, members: Vec<Constant>) -> Decoded<Constant> {
    let fits = file.types.member_count(ty) == Some(members.len() as u64)
        && members.iter().zip(0..).all(|(member, index)| file.types.member(ty, index) == Some(member.ty));
    if fits { Ok(Constant::aggregate(&file.types, ty, members)) } else { Err(misfit()) }
}

fn misfit() -> String {
    corrupt("a constant does not fit its type")
}

fn recipe(file: &File, code: u32, ty: Type, mut fields: Fields<'_>) -> Decoded<Recipe> {
    let (mut flags, mut in_range) = (0, None);
    let mut chosen = |length, positions: &[usize]| {
        fields
            .take(length)
            .map(|taken| (taken.0, positions.iter().map(|&position| taken.0[position]).collect()))
    };
    let unsupported = |name: &str| Err(format!("the constant `{name}` is unsupported"));
    let (op, parts) = match code {
        constant::AGGREGATE => {
            return Ok(Recipe { ty, op: None, flags: Flags::empty(), in_range, parts: fields.0.into() });
        }
        constant::BINARY => {
            let (all, parts) = chosen(3, &[1, 2])?;
            flags = fields.optional();
            (codes::binary(&file.types, all[0], ty)?, parts)
        }
        constant::CAST => chosen(3, &[2]).and_then(|(all, parts)| Ok((codes::cast(all[0])?, parts)))?,
        constant::COMPARE => {
            chosen(4, &[1, 2]).and_then(|(all, parts)| Ok((codes::comparison(all[3])?, parts)))?
        }
        constant::NEGATE => (Op::FNeg, chosen(2, &[1])?.1),
        constant::SELECT => (Op::Select, chosen(3, &[0, 1, 2])?.1),
        constant::EXTRACT_ELEMENT => (Op::ExtractElement, chosen(4, &[1, 3])?.1),
        constant::INSERT_ELEMENT => (Op::InsertElement, chosen(4, &[0, 1, 3])?.1),
        constant::SHUFFLE => (Op::ShuffleVector, chosen(3, &[0, 1, 2])?.1),
        constant::RESIZING_SHUFFLE => (Op::ShuffleVector, chosen(4, &[1, 2, 3])?.1),
        constant::GEP
        | constant::RANGED_GEP
        | constant::OLD_GEP
        | constant::OLD_INBOUNDS_GEP
        | constant::OLD_RANGED_GEP => {
            let element = file.type_table.get(fields.next()?)?;
            flags = match code {
                constant::OLD_GEP | constant::OLD_INBOUNDS_GEP => (code == constant::OLD_INBOUNDS_GEP).into(),
                // Up to LLVM 18 the promise stood on an index. Like LLVM, we drop that form.
                constant::OLD_RANGED_GEP => fields.next()? & 1,
                _ => fields.next()?,
            };
            if code == constant::RANGED_GEP {
                let [start, end] =
                    attributes::range(fields.next()?, &mut fields)?.map(|bound| bound.try_into().ok());
                in_range = start.zip(end);
            }
            (Op::Gep(element), fields.0.iter().skip(1).step_by(2).copied().collect())
        }
        constant::DSO_LOCAL_EQUIVALENT => return unsupported("dso_local_equivalent"),
        constant::NO_CFI => return unsupported("no_cfi"),
        constant::PTRAUTH | constant::PTRAUTH_2 => return unsupported("ptrauth"),
        _ => return Err(unknown_record(code, "constants")),
    };
    Ok(Recipe { ty, op: Some(op), flags: codes::flags(op, flags)?, in_range, parts })
}

/// The constants of one block while they are put together.
struct Table<'a> {
    file: &'a File,
    slots: Vec<Slot>,
    first: usize,
    /// The parts of all its constants together.
    expansion: u64,
}

impl Table<'_> {
    /// Puts a constant together after all of its parts, without recursion.
    fn complete(&mut self, index: usize) -> Decoded<()> {
        let mut open = SmallVec::<[_; 4]>::from_iter(self.open(index));
        while let Some((_, recipe, checked)) = open.last_mut() {
            if let Some(&part) = recipe.parts.get(*checked) {
                *checked += 1;
                open.extend((part as usize).checked_sub(self.first).and_then(|index| self.open(index)));
            } else if let Some((index, recipe, _)) = open.pop() {
                self.slots[index] = Slot::Done(self.assemble(*recipe)?);
            }
        }
        Ok(())
    }

    /// Takes out a slot's recipe, if it still has one, with the number of its parts that are done.
    fn open(&mut self, index: usize) -> Option<(usize, Box<Recipe>, usize)> {
        let slot = self.slots.get_mut(index).filter(|slot| matches!(slot, Slot::Waiting(_)))?;
        let Slot::Waiting(recipe) = std::mem::replace(slot, Slot::Open) else { return None };
        Some((index, recipe, 0))
    }

    fn assemble(&mut self, recipe: Recipe) -> Decoded<Entry> {
        let (mut parts, mut whole) = (Vec::with_capacity(recipe.parts.len()), Extent::default());
        for &id in &recipe.parts {
            let entry = match (id as usize).checked_sub(self.first).and_then(|index| self.slots.get(index)) {
                Some(Slot::Done(entry)) => entry,
                Some(_) => return Err(corrupt("a constant contains itself")),
                None => pick(&self.file.values, id, "constant")?,
            };
            parts.push(entry.constant()?.clone());
            if let Entry::Constant(_, part) = entry {
                whole.depth = whole.depth.max(part.depth + 1);
                whole.parts = whole.parts.saturating_add(part.parts).saturating_add(1);
            }
        }
        self.expansion += u64::from(whole.parts);
        if whole.depth > limits::NESTING {
            return Err(format!("a constant nests more than {} deep", limits::NESTING));
        } else if self.expansion > limits::EXPANSION {
            return Err(format!(
                "constants that share their parts expand to more than {} of them",
                limits::EXPANSION
            ));
        }
        let constant = match recipe.op {
            Some(op) => reading::expression(recipe.ty, op, recipe.flags, parts, recipe.in_range),
            None => aggregate(self.file, recipe.ty, parts)?,
        };
        Ok(Entry::Constant(constant, whole))
    }
}
