//! How types, and the names and strings in them, are spelled in IR text.

use std::fmt::{self, Write};

use super::{FloatKind, StructType, Type, TypeKind, Types};

impl Types {
    /// A type as IR text spells it.
    ///
    /// ```
    /// use jit_host_ir::{Type, Types};
    ///
    /// let types = Types::new();
    /// let pairs = types.array(types.structure([Type::I8, Type::PTR]), 4);
    /// assert_eq!(types.display(pairs).to_string(), "[4 x { i8, ptr }]");
    /// ```
    pub fn display(&self, ty: Type) -> impl fmt::Display {
        fmt::from_fn(move |out| self.write(out, ty, &|out, _, name| write_name(out, "%", name)))
    }

    /// Spells a type, and leaves each named struct in it to `named`.
    pub(crate) fn write<W: Write>(
        &self,
        out: &mut W,
        ty: Type,
        named: &impl Fn(&mut W, Type, &str) -> fmt::Result,
    ) -> fmt::Result {
        let Some(entry) = self.entry(ty) else {
            return if ty.is_interned() { out.write_str("<a foreign type>") } else { write!(out, "{ty:?}") };
        };
        crate::stack::at_depth(entry.depth, || match &entry.kind {
            TypeKind::Struct(StructType { name: Some(name), .. }) => named(out, ty, name),
            _ if entry.depth > crate::limits::TYPE_DEPTH || entry.soundness.is_oversized() => {
                out.write_str("<an oversized type>")
            }
            TypeKind::Struct(shape) => self.write_fields(out, shape, named),
            TypeKind::Vector { element, length, scalable } => {
                write!(out, "<{}{length} x ", if *scalable { "vscale x " } else { "" })?;
                self.write(out, *element, named)?;
                out.write_char('>')
            }
            TypeKind::Array { element, length } => {
                write!(out, "[{length} x ")?;
                self.write(out, *element, named)?;
                out.write_char(']')
            }
            TypeKind::Function(signature) => {
                self.write(out, signature.result, named)?;
                out.write_str(" (")?;
                self.write_list(out, &signature.params, named)?;
                out.write_str(match (signature.variadic, signature.params.is_empty()) {
                    (false, _) => ")",
                    (true, true) => "...)",
                    (true, false) => ", ...)",
                })
            }
            TypeKind::Target { name, types, integers } => {
                out.write_str("target(")?;
                write_string(out, name.as_bytes())?;
                out.write_str(if types.is_empty() { "" } else { ", " })?;
                self.write_list(out, types, named)?;
                integers.iter().try_for_each(|integer| write!(out, ", {integer}"))?;
                out.write_char(')')
            }
        })
    }

    /// Spells the body of a struct.
    pub(crate) fn write_fields<W: Write>(
        &self,
        out: &mut W,
        shape: &StructType,
        named: &impl Fn(&mut W, Type, &str) -> fmt::Result,
    ) -> fmt::Result {
        let Some(fields) = &shape.fields else { return out.write_str("opaque") };
        let space = if fields.is_empty() { "" } else { " " };
        write!(out, "{}{space}", if shape.packed { "<{" } else { "{" })?;
        self.write_list(out, fields, named)?;
        write!(out, "{space}{}", if shape.packed { "}>" } else { "}" })
    }

    /// A type as the name of an intrinsic spells it: `v4f32`.
    pub(crate) fn mangled(&self, ty: Type) -> String {
        match (self.kind(ty), ty.address_space(), ty.float_kind()) {
            (Some(&TypeKind::Vector { element, length, scalable }), ..) => {
                format!("{}v{length}{}", if scalable { "nx" } else { "" }, self.mangled(element))
            }
            (Some(&TypeKind::Array { element, length }), ..) => format!("a{length}{}", self.mangled(element)),
            (Some(TypeKind::Struct(StructType { name: Some(name), .. })), ..) => format!("s_{name}s"),
            (Some(TypeKind::Struct(shape)), ..) => {
                let fields: String =
                    shape.fields.iter().flatten().map(|&field| self.mangled(field)).collect();
                format!("sl_{fields}s")
            }
            (_, Some(space), _) => format!("p{space}"),
            (.., Some(FloatKind::BFloat)) => "bf16".into(),
            (.., Some(FloatKind::PpcFp128)) => "ppcf128".into(),
            (.., Some(format)) => format!("f{}", format.bits()),
            _ => format!("{ty:?}"),
        }
    }

    fn write_list<W: Write>(
        &self,
        out: &mut W,
        list: &[Type],
        named: &impl Fn(&mut W, Type, &str) -> fmt::Result,
    ) -> fmt::Result {
        list.iter().enumerate().try_for_each(|(position, &ty)| {
            out.write_str(if position == 0 { "" } else { ", " })?;
            self.write(out, ty, named)
        })
    }
}

/// Writes a name after its sigil, in quotes unless it is a plain identifier.
pub(crate) fn write_name(out: &mut impl Write, sigil: &str, name: &str) -> fmt::Result {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
        && name.bytes().next().is_some_and(|first| !first.is_ascii_digit());
    out.write_str(sigil)?;
    if is_plain { out.write_str(name) } else { write_string(out, name.as_bytes()) }
}

/// Writes any bytes in quotes, as printable ASCII.
pub(crate) fn write_string(out: &mut impl Write, bytes: &[u8]) -> fmt::Result {
    out.write_char('"')?;
    for &byte in bytes {
        match byte {
            b'\\' => out.write_str("\\\\")?,
            b' '..=b'~' if byte != b'"' => out.write_char(byte.into())?,
            _ => write!(out, "\\{byte:02X}")?,
        }
    }
    out.write_char('"')
}
