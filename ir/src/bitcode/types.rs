//! The table of types.

use super::codes::ty;
use super::stream::{Block, Fields};
use super::{Decoded, corrupt, unknown_record};
use crate::{FloatKind, Name, Signature, StructType, Type, TypeKind, Types, limits, reading};

/// The types of a file, by their number in it. One that we refuse is an error only where it is used.
#[derive(Default)]
pub(super) struct TypeTable(Vec<Decoded<Type>>);

impl TypeTable {
    #[inline]
    pub(super) fn get(&self, id: u64) -> Decoded<Type> {
        self.0.get(id as usize).cloned().unwrap_or_else(|| Err(corrupt("a type is not defined")))
    }

    pub(super) fn read(&mut self, types: &Types, mut block: Block<'_>) -> Decoded<()> {
        let (mut name, mut unnamed, mut postponed) = (None, 0u32.., Vec::new());
        while let Some(code) = block.next_record()? {
            match code {
                ty::COUNT => continue,
                ty::NAME => {
                    name = Some(reading::struct_name(&Fields(&block.fields).name()?));
                    continue;
                }
                ty::OPAQUE | ty::NAMED_STRUCT if name.is_none() => {
                    name = unnamed.next().map(|number| number.to_string().into());
                }
                _ => {}
            }
            let ty = self.decode(types, code, Fields(&block.fields), name.clone());
            if ty.is_err() {
                postponed.push((self.0.len(), code, block.fields.clone(), name.clone()));
            }
            self.0.push(ty);
            name = None;
        }
        // With typed pointers, `void (%node)*` may be a field of `%node`, and so come before it.
        for (id, code, fields, name) in postponed {
            self.0[id] = self.decode(types, code, Fields(&fields), name);
        }
        Ok(())
    }

    fn decode(&self, types: &Types, code: u32, mut fields: Fields<'_>, name: Option<Name>) -> Decoded<Type> {
        let all =
            |fields: Fields<'_>| fields.0.iter().map(|&id| self.get(id)).collect::<Decoded<Box<[Type]>>>();
        let kind = match code {
            ty::VOID => return Ok(Type::VOID),
            ty::LABEL => return Ok(Type::LABEL),
            ty::METADATA => return Ok(Type::METADATA),
            ty::TOKEN => return Ok(Type::TOKEN),
            ty::HALF => return Ok(Type::float(FloatKind::Half)),
            ty::BFLOAT => return Ok(Type::float(FloatKind::BFloat)),
            ty::FLOAT => return Ok(Type::F32),
            ty::DOUBLE => return Ok(Type::F64),
            ty::X86_FP80 => return Ok(Type::float(FloatKind::X86Fp80)),
            ty::FP128 => return Ok(Type::float(FloatKind::Fp128)),
            ty::PPC_FP128 => return Ok(Type::float(FloatKind::PpcFp128)),
            ty::INTEGER => return limits::int_type(fields.next()?),
            ty::POINTER => return limits::pointer_type(fields.next()?),
            ty::TYPED_POINTER => return fields.next().and_then(|_| limits::pointer_type(fields.optional())),
            ty::X86_AMX => return Err("the type `x86_amx` is unsupported".into()),
            ty::X86_MMX => TypeKind::Vector { element: Type::I64, length: 1, scalable: false },
            ty::ARRAY => TypeKind::Array { length: fields.next()?, element: self.get(fields.next()?)? },
            ty::VECTOR => TypeKind::Vector {
                length: fields.next()?.try_into().unwrap_or(u32::MAX),
                element: self.get(fields.next()?)?,
                scalable: fields.optional() != 0,
            },
            ty::OPAQUE => TypeKind::Struct(StructType { name, fields: None, packed: false }),
            ty::STRUCT | ty::NAMED_STRUCT => {
                TypeKind::Struct(StructType { name, packed: fields.next()? != 0, fields: Some(all(fields)?) })
            }
            ty::FUNCTION => TypeKind::Function(Signature {
                variadic: fields.next()? != 0,
                result: self.get(fields.next()?)?,
                params: all(fields)?,
            }),
            ty::TARGET => {
                let count = fields.next()?;
                let (name, types) = (name.unwrap_or_default(), all(fields.take(count)?)?);
                TypeKind::Target {
                    name,
                    types,
                    integers: fields.0.iter().map(|&field| field as u32).collect(),
                }
            }
            _ => return Err(unknown_record(code, "types")),
        };
        limits::compound_type(types, kind)
    }
}
