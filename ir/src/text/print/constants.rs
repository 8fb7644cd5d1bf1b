//! Constants, without their leading type.

use num_bigint::{BigInt, BigUint};

use super::writer::{Hole, Piece, Quoted, When, Writer};
use crate::{Constant, ConstantKind, Expression, FloatKind, InlineAsm, Op, SymbolId, Type, TypeKind};

impl Piece for &Constant {
    fn put(self, writer: &mut Writer) {
        let ty = self.ty;
        match &self.kind {
            ConstantKind::Bits(bits) => match (ty.float_kind(), self.as_i64()) {
                (Some(format), _) => writer.float(format, (*bits).into()),
                _ if ty == Type::I1 => put!(writer, if *bits == 0 { "false" } else { "true" }),
                _ if ty.is_pointer() && *bits == 0 => put!(writer, "null"),
                (_, signed) => {
                    let signed = signed.unwrap_or(*bits as i64);
                    put!(writer, When(ty.is_pointer(), "inttoptr (i64 "), When(signed < 0, "-"));
                    put!(writer, signed.unsigned_abs(), When(ty.is_pointer(), ((" to ", ty), ")")));
                }
            },
            ConstantKind::WideBits(bits) => match ty.float_kind() {
                Some(format) => writer.float(format, u128::try_from(&**bits).unwrap_or(0)),
                None => put!(writer, format_args!("{}", signed(bits, ty.int_bits().unwrap_or(0)))),
            },
            ConstantKind::Zero => put!(writer, if ty == Type::TOKEN { "none" } else { "zeroinitializer" }),
            ConstantKind::Undef => put!(writer, "undef"),
            ConstantKind::Poison => put!(writer, "poison"),
            ConstantKind::Bytes(bytes) => put!(writer, "c", Quoted(bytes)),
            ConstantKind::Aggregate(members) => writer.aggregate(ty, members),
            ConstantKind::Symbol(id) => put!(writer, writer.meant_symbol(*id).unwrap_or(*id)),
            ConstantKind::BlockAddress(id, label) => {
                put!(writer, Hole::BlockAddress(ty, writer.meant_symbol(*id).unwrap_or(*id), *label));
            }
            ConstantKind::Expression(expression) => writer.expression(ty, expression),
            ConstantKind::Asm(assembly) => writer.assembly(assembly),
            ConstantKind::Metadata(node) => writer.node_reference(node),
        }
    }
}

impl Writer<'_> {
    /// The module's symbol behind one in a constant. Within metadata, symbols go by name and may be gone.
    pub(super) fn meant_symbol(&self, id: SymbolId) -> Option<SymbolId> {
        self.node.as_ref().map_or(Some(id), |node| self.globals.find(node.symbol_name(id)?))
    }

    fn typed_constants(&mut self, constants: &[Constant]) {
        self.list(constants, |writer, constant| put!(writer, constant.ty, " ", constant));
    }

    fn aggregate(&mut self, ty: Type, members: &[Constant]) {
        let (open, members, close) = match self.globals.module.types().kind(ty) {
            Some(TypeKind::Struct(shape)) if shape.packed => ("<{ ", members, " }>"),
            Some(TypeKind::Struct(_)) => ("{ ", members, " }"),
            Some(TypeKind::Vector { .. }) => match members {
                [first, rest @ ..] if first.as_u64().is_some() && rest.iter().all(|lane| lane == first) => {
                    ("splat (", &members[..1], ")")
                }
                _ => ("<", members, ">"),
            },
            _ => ("[", members, "]"),
        };
        put!(self, open);
        self.typed_constants(members);
        put!(self, close);
    }

    fn expression(&mut self, ty: Type, expression: &Expression) {
        self.opcode(expression.op, expression.flags);
        if let Some((start, end)) = expression.in_range {
            put!(self, format_args!("inrange({start}, {end}) "));
        }
        match expression.op {
            Op::Gep(element) => put!(self, "(", element, ", "),
            Op::ICmp(predicate) => put!(self, predicate.keyword(), " ("),
            Op::FCmp(predicate) => put!(self, predicate.keyword(), " ("),
            _ => put!(self, "("),
        }
        self.typed_constants(&expression.operands);
        put!(self, When(matches!(expression.op, Op::Cast(_)), (" to ", ty)), ")");
    }

    fn assembly(&mut self, assembly: &InlineAsm) {
        put!(
            self,
            "asm ",
            When(assembly.side_effect, "sideeffect "),
            When(assembly.align_stack, "alignstack ")
        );
        put!(self, When(assembly.intel_dialect, "inteldialect "), When(assembly.unwind, "unwind "));
        put!(self, Quoted(&assembly.template), ", ", Quoted(assembly.constraints.as_bytes()));
    }

    fn float(&mut self, format: FloatKind, bits: u128) {
        let (high, low) = ((bits >> 64) as u64, bits as u64);
        match format {
            FloatKind::Half => put!(self, format_args!("0xH{low:04X}")),
            FloatKind::BFloat => put!(self, format_args!("0xR{low:04X}")),
            FloatKind::Float => self.double(widen(low as u32)),
            FloatKind::Double => self.double(low),
            FloatKind::X86Fp80 => put!(self, format_args!("0xK{high:04X}{low:016X}")),
            FloatKind::Fp128 => put!(self, format_args!("0xL{low:016X}{high:016X}")),
            FloatKind::PpcFp128 => put!(self, format_args!("0xM{low:016X}{high:016X}")),
        }
    }

    /// Decimal where seven digits are exact, and otherwise the bits.
    fn double(&mut self, bits: u64) {
        let decimal = format!("{:.6e}", f64::from_bits(bits));
        let is_exact = decimal.parse().map(f64::to_bits) == Ok(bits);
        match decimal.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
            Some((digits, power)) if is_exact => put!(self, format_args!("{digits}e{power:+03}")),
            _ => put!(self, format_args!("0x{bits:016X}")),
        }
    }
}

/// A `float` is spelled as the `double` of the same value. A conversion would change a NaN's payload.
fn widen(bits: u32) -> u64 {
    let value = f32::from_bits(bits);
    if !value.is_nan() {
        return f64::from(value).to_bits();
    }
    u64::from(bits >> 31) << 63 | 0x7ff << 52 | u64::from(bits & 0x7f_ffff) << 29
}

fn signed(bits: &BigUint, width: u32) -> BigInt {
    let value = BigInt::from(bits.clone());
    if bits.bits() == u64::from(width) { value - (BigInt::from(1) << width) } else { value }
}
