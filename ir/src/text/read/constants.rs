//! Constants, constant expressions and inline assembly.

use super::Parser;
use super::cursor::{Local, Parsed, Place, failure, shown};
use super::outline::Kind;
use super::scope::Target;
use crate::{BinaryOp, CastOp, Constant, ConstantKind, InlineAsm, Op, SymbolId, Type, TypeKind, reading};

impl<'a> Parser<'a> {
    /// A type and a constant of that type.
    pub(super) fn typed_constant(&mut self) -> Parsed<Constant> {
        let ty = self.ty()?;
        self.constant(ty)
    }

    /// A constant of this type.
    #[inline]
    pub(super) fn constant(&mut self, ty: Type) -> Parsed<Constant> {
        match self.peek() {
            b'0'..=b'9' | b'-' if ty.is_int() => self.integer(ty),
            b'@' if ty.is_pointer() => {
                Ok(Constant { ty, kind: ConstantKind::Symbol(self.symbol_reference()?) })
            }
            b'n' if ty.is_pointer() && self.eat_word("null") => {
                Ok(Constant { ty, kind: ConstantKind::Bits(0) })
            }
            _ => self.nested(|parser| parser.rarer_constant(ty)),
        }
    }

    #[inline(never)]
    fn rarer_constant(&mut self, ty: Type) -> Parsed<Constant> {
        let (at, types) = (self.at, self.scope.types);
        let constant = match (self.peek(), self.peek_second(), ty.float_kind()) {
            _ if matches!(ty, Type::VOID | Type::LABEL | Type::METADATA) || ty.is_function() => {
                return Err(self.no_constant(at, ty));
            }
            (b'0'..=b'9' | b'-' | b'+', _, Some(kind)) => return self.float(ty, kind),
            (b'u' | b's', b'0', _) if ty.is_int() => return self.integer(ty),
            (b'[' | b'{' | b'<', ..) => return self.aggregate(ty),
            (b'c', b'"', _) => {
                self.at += 1;
                Constant::bytes(types, &self.string()?)
            }
            _ => match self.word() {
                b"true" => Constant::bool(true),
                b"false" => Constant::bool(false),
                b"zeroinitializer" => Constant::zero(ty),
                b"none" if ty == Type::TOKEN => Constant::zero(ty),
                b"undef" => Constant::undef(ty),
                b"poison" => Constant::poison(ty),
                b"splat" if ty.is_vector() => {
                    self.expect(b'(')?;
                    let lane = self.member(types.lane_type(ty))?;
                    self.expect(b')')?;
                    Constant::splat(types, ty, lane)
                }
                b"blockaddress" if ty.is_pointer() => {
                    let (function, block) = self.block_reference()?;
                    let label = self.scope.labels.get(&function).and_then(|labels| labels.get(&block));
                    let (label, _) = label.ok_or_else(|| self.no_constant(at, ty))?;
                    Constant { ty, kind: ConstantKind::BlockAddress(function, *label) }
                }
                b"asm" if ty.is_pointer() => {
                    Constant { ty, kind: ConstantKind::Asm(self.assembly()?.into()) }
                }
                word @ (b"dso_local_equivalent" | b"no_cfi" | b"ptrauth") => {
                    return Err(failure(at, format!("the constant `{}` is unsupported", shown(word))));
                }
                word => self.expression(word, at)?.ok_or_else(|| self.no_constant(at, ty))?,
            },
        };
        self.check_type(at, "this constant", constant.ty, ty).map(|()| constant)
    }

    #[cold]
    fn no_constant(&self, at: usize, ty: Type) -> Box<super::cursor::Failure> {
        let what = if self.text.get(at) == Some(&b'%') { "a constant" } else { "a value" };
        self.expected_at(at, format_args!("{what} of type {}", self.type_name(ty)))
    }

    /// A typed constant that must have this type.
    fn member(&mut self, expected: Type) -> Parsed<Constant> {
        let (at, ty) = (self.at, self.ty()?);
        self.check_type(at, "this member", ty, expected)?;
        self.constant(ty)
    }

    fn aggregate(&mut self, ty: Type) -> Parsed<Constant> {
        let (at, types) = (self.at, self.scope.types);
        let (open, close): (&[u8], &[u8]) = match types.kind(ty) {
            Some(TypeKind::Array { .. }) => (b"[", b"]"),
            Some(TypeKind::Vector { scalable: false, .. }) => (b"<", b">"),
            Some(TypeKind::Struct(shape)) if shape.packed => (b"<{", b"}>"),
            Some(TypeKind::Struct(shape)) if shape.fields.is_some() => (b"{", b"}"),
            _ => return Err(self.no_constant(at, ty)),
        };
        open.iter().try_for_each(|&bracket| self.expect(bracket))?;
        let count = types.member_count(ty).unwrap_or(0);
        let miscounted = |parser: &Self| {
            failure(at, format!("a constant of type {} needs exactly {count} members", parser.type_name(ty)))
        };
        // The type's length is only a claim, until the members have been seen.
        let mut members = Vec::with_capacity(count.min(256) as usize);
        while self.has_item(members.is_empty(), close[0])? {
            let expected = types.member(ty, members.len() as u64).ok_or_else(|| miscounted(self))?;
            members.push(self.member(expected)?);
        }
        close[1..].iter().try_for_each(|&bracket| self.expect(bracket))?;
        if members.len() as u64 != count {
            return Err(miscounted(self));
        }
        Ok(Constant::aggregate(types, ty, members))
    }

    /// `@name`, where it must be a symbol.
    #[inline]
    pub(super) fn symbol_reference(&mut self) -> Parsed<SymbolId> {
        let (at, name) = (self.at, self.name()?);
        match self.scope.targets.get(&*name) {
            Some(&Target::Symbol(symbol)) => Ok(symbol),
            Some(Target::Builtin(..)) => {
                Err(failure(at, format!("the intrinsic @{} can only be used by `call`", shown(&name))))
            }
            None => Err(failure(at, format!("@{} is neither defined nor declared", shown(&name)))),
        }
    }

    /// `(@function, %block)`
    pub(super) fn block_reference(&mut self) -> Parsed<(SymbolId, Local<'a>)> {
        self.expect(b'(')?;
        let at = self.at;
        let function = if self.peek() == b'@' { Some(self.symbol_reference()?) } else { None };
        let function = function.filter(|&function| self.scope.entity(function).kind == Kind::Definition);
        let function = function.ok_or_else(|| self.expected_at(at, "a function with a body"))?;
        self.expect(b',')?;
        let block = if self.peek() == b'%' { self.local(1)? } else { return Err(self.expected("a block")) };
        self.expect(b')').map(|()| (function, block))
    }

    fn assembly(&mut self) -> Parsed<InlineAsm> {
        let [side_effect, align_stack, intel_dialect, unwind] =
            ["sideeffect", "alignstack", "inteldialect", "unwind"].map(|word| self.eat_word(word));
        let template = self.string()?.into();
        self.expect(b',')?;
        let constraints = self.string_name()?.as_str().into();
        Ok(InlineAsm { template, constraints, side_effect, align_stack, intel_dialect, unwind })
    }

    /// The rest of a constant expression, if `opcode` starts one.
    pub(super) fn expression(&mut self, opcode: &[u8], at: usize) -> Parsed<Option<Constant>> {
        let types = self.scope.types;
        let flags = self.flags();
        let mut op = match opcode {
            b"getelementptr" => Op::Gep(Type::VOID),
            b"icmp" => Op::ICmp(self.int_predicate()?),
            b"fcmp" => Op::FCmp(self.float_predicate()?),
            b"fneg" => Op::FNeg,
            b"select" => Op::Select,
            b"extractelement" => Op::ExtractElement,
            b"insertelement" => Op::InsertElement,
            b"shufflevector" => Op::ShuffleVector,
            _ if let Some(op) = BinaryOp::from_bytes(opcode) => Op::Binary(op),
            _ if let Some(op) = CastOp::from_bytes(opcode) => Op::Cast(op),
            _ => return Ok(None),
        };
        let mut in_range = None;
        if self.eat_word("inrange") {
            self.expect(b'(')?;
            let start = self.integer(Type::I64)?.as_i64();
            self.expect(b',')?;
            in_range = start.zip(self.integer(Type::I64)?.as_i64());
            self.expect(b')')?;
        }
        self.expect(b'(')?;
        if let Op::Gep(element) = &mut op {
            *element = self.ty()?;
            self.expect(b',')?;
        }
        let mut operands = vec![self.typed_constant()?];
        while self.eat(b',') {
            // Up to LLVM 18 the promise stood on an index. Like LLVM, we drop that form.
            self.eat_word("inrange");
            operands.push(self.typed_constant()?);
        }
        let ty = match (op, &operands[..]) {
            (Op::Cast(_), [_]) => self.expect_word("to").and_then(|()| self.ty())?,
            (Op::Gep(_), [base, indices @ ..]) => indices
                .iter()
                .fold(base.ty, |address, index| reading::indexed_address(types, address, index.ty)),
            (Op::ICmp(_) | Op::FCmp(_), [left, _]) => types.with_lane_type(left.ty, Type::I1),
            (Op::FNeg, [same]) | (Op::Binary(_), [same, _]) => same.ty,
            (Op::Select, [_, same, _]) | (Op::InsertElement, [same, _, _]) => same.ty,
            (Op::ExtractElement, [vector, _]) => types.lane_type(vector.ty),
            (Op::ShuffleVector, [first, _, mask]) => reading::shuffled(types, first.ty, mask.ty).at(at)?,
            _ => return Err(failure(at, format!("`{}` has the wrong number of operands", op.keyword()))),
        };
        self.expect(b')')?;
        Ok(Some(reading::expression(ty, op, flags, operands, in_range)))
    }
}
