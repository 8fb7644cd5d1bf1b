//! `call`, `invoke` and `callbr`, and the debug records that once were calls.

use smallvec::smallvec;

use super::Parser;
use super::attributes::Positions;
use super::cursor::{Parsed, Place, failure, to_name};
use super::scope::Target;
use super::types::{Parts, Shape};
use crate::metadata::Node;
use crate::reading::upgrade::Builtin;
use crate::{
    Bundle, Constant, ConstantKind, Flags, Inst, InstData, Intrinsic, Metadata, Name, Op, RecordKind, Type,
};

/// Whom a call names.
enum CalledName {
    /// The first operand.
    Operand,
    /// A builtin, with the type that it is declared with.
    Builtin(Builtin, Type),
    /// A name that is reserved for builtins. As in LLVM, it needs no declaration.
    Undeclared(Name),
}

impl Parser<'_> {
    /// A `call` after `tail` or the like.
    pub(super) fn marked_call(&mut self, marker: Flags) -> Parsed<Option<Inst>> {
        self.expect_word("call")?;
        self.call(Op::Call, marker)
    }

    /// What follows the opcode of any kind of call.
    pub(super) fn call(&mut self, opcode: fn(Type) -> Op, marker: Flags) -> Parsed<Option<Inst>> {
        let types = self.scope.types;
        let is_plain = matches!(opcode(Type::VOID), Op::Call(_));
        let (flags, convention) = (marker | self.flags(), self.convention()?);
        let mut positions: Positions = smallvec![0, self.value_attributes()?];
        let (address, stated) = (self.code_address_space()?, self.ty()?);
        let (at, callee) = (self.at, self.callee(address, opcode(Type::VOID))?);

        let describes_variable =
            matches!(callee, CalledName::Builtin(Builtin::Record(_) | Builtin::RetiredRecord, _))
                || matches!(&callee, CalledName::Undeclared(name) if name.starts_with("llvm.dbg."));
        let (mut parts, mut list): (Parts, _) = (smallvec![stated], None);
        self.expect(b'(')?;
        while self.has_item(parts.len() == 1, b')')? {
            if marker == Flags::MUSTTAIL && self.eat_word("...") {
                self.expect(b')')?;
                break;
            }
            let ty = self.ty()?;
            positions.push(self.value_attributes()?);
            match ty {
                Type::METADATA if describes_variable => self.record_operand(&mut list)?,
                _ => self.argument(ty)?,
            }
            parts.push(ty);
        }
        let arguments = parts.len() - 1;
        let ty = match stated.is_function() {
            true => stated,
            false => self.compound(Shape::Function { variadic: false }, parts).at(at)?,
        };
        positions[0] = self.function_attributes()?;
        let bundles = if self.peek() == b'[' { self.bundles()? } else { Vec::new() };
        if !is_plain {
            self.call_targets(opcode(ty))?;
        }

        let signature = types.signature(ty).ok_or_else(|| failure(at, "the call has no function type"))?;
        let mut data = InstData::new(opcode(ty), signature.result);
        let attributes = self.attributes.join(&positions);
        (data.flags, data.details) = (flags, self.details(attributes, convention)?);
        if !bundles.is_empty() {
            data.details = self.code.amend(data.details, |details| details.bundles = bundles.into());
        }
        let builtin = match callee {
            CalledName::Operand => return Ok(Some(self.code.emit(data))),
            CalledName::Builtin(builtin, _) if builtin.omitted_flags(arguments) > 0 => builtin,
            CalledName::Builtin(builtin, declared) => {
                self.check_type(at, "this intrinsic", declared, ty).map(|()| builtin)?
            }
            CalledName::Undeclared(name) => match Builtin::declared_as(&name, signature).filter(|_| is_plain)
            {
                Some(builtin) => builtin,
                None if name.starts_with("llvm.") && Intrinsic::named(&name).is_none() => {
                    self.push_undeclared(name, ty, address);
                    return Ok(Some(self.code.emit(data)));
                }
                None => {
                    return Err(failure(
                        at,
                        format!("@{name} is not declared, nor a known intrinsic of this type"),
                    ));
                }
            },
        };
        self.code.emit_builtin(builtin, data, arguments, list).at(at)
    }

    /// Makes an intrinsic the first operand. Until the module declares it, it is only asked for.
    fn push_undeclared(&mut self, name: Name, ty: Type, address: Type) {
        let key = (name, ty);
        let symbol = self.scope.undeclared.get().and_then(|declared| declared.get(&key));
        let kind = symbol.map_or(ConstantKind::Poison, |&symbol| ConstantKind::Symbol(symbol));
        self.locals.undeclared.extend(symbol.is_none().then_some(key));
        let callee = self.code.constant(Constant { ty: address, kind });
        self.code.operands.insert(0, callee);
    }

    #[inline]
    fn callee(&mut self, address: Type, op: Op) -> Parsed<CalledName> {
        let at = self.at;
        if self.peek() == b'@' {
            let name = self.name()?;
            match self.scope.targets.get(&*name) {
                Some(&Target::Symbol(symbol)) => {
                    self.code.push_constant(Constant { ty: address, kind: ConstantKind::Symbol(symbol) });
                    return Ok(CalledName::Operand);
                }
                Some(&Target::Builtin(builtin, ty)) if matches!(op, Op::Call(_)) => {
                    return Ok(CalledName::Builtin(builtin, ty));
                }
                Some(Target::Builtin(..)) | None
                    if matches!(op, Op::Invoke(_)) && *name == *Intrinsic::DoNothing.keyword().as_bytes() =>
                {
                    self.code.push_idle_callee();
                    return Ok(CalledName::Operand);
                }
                None if Builtin::may_be_named(&name) => {
                    return to_name(&name, at).map(CalledName::Undeclared);
                }
                _ => self.at = at,
            }
        }
        self.operand(address).map(|()| CalledName::Operand)
    }

    /// An argument or the input of a bundle, after its type.
    #[inline]
    fn argument(&mut self, ty: Type) -> Parsed<()> {
        let metadata = match ty {
            Type::METADATA if self.peek() == b'!' => self.metadata()?,
            Type::METADATA => self.wrapped_value()?,
            Type::LABEL => return Err(failure(self.at, "a block cannot be an argument")),
            _ => return self.operand(ty),
        };
        self.code.push_constant(Constant::metadata(metadata));
        Ok(())
    }

    /// A value as a metadata argument. Metadata cannot hold a local value here, so one becomes the empty node,
    /// as it does in LLVM once the value is deleted.
    fn wrapped_value(&mut self) -> Parsed<Metadata> {
        let ty = self.ty()?;
        if self.peek() == b'%' {
            self.value(ty).map(|_| Metadata::new(Node::default()))
        } else {
            self.wrapped_constant(ty)
        }
    }

    /// `[ "tag"(inputs), ... ]`
    fn bundles(&mut self) -> Parsed<Vec<Bundle>> {
        self.expect(b'[')?;
        let mut bundles = Vec::new();
        while self.has_item(bundles.is_empty(), b']')? {
            let mut bundle = Bundle { tag: self.string_name()?, inputs: 0 };
            self.expect(b'(')?;
            while self.has_item(bundle.inputs == 0, b')')? {
                let ty = self.ty()?;
                self.argument(ty)?;
                bundle.inputs += 1;
            }
            bundles.push(bundle);
        }
        Ok(bundles)
    }

    fn call_targets(&mut self, op: Op) -> Parsed<()> {
        self.expect_word("to")?;
        self.target()?;
        if let Op::CallBr(_) = op {
            return self.target_list();
        }
        self.expect_word("unwind")?;
        self.target()
    }

    /// `#dbg_value(...)` and its like.
    pub(super) fn debug_record(&mut self) -> Parsed<Option<Inst>> {
        self.at += 1;
        let kind =
            self.expect_keyword("a kind of debug record, such as `dbg_value`", RecordKind::from_bytes)?;
        self.expect(b'(')?;
        let mut list = None;
        self.record_operand(&mut list)?;
        while self.has_item(false, b')')? {
            self.record_operand(&mut list)?;
        }
        Ok(self.code.emit_record(kind, list))
    }

    /// Metadata, a value, or a leading `!DIArgList`, whose length goes into `list`.
    fn record_operand(&mut self, list: &mut Option<u16>) -> Parsed<()> {
        let at = self.at;
        if self.code.operands.is_empty() && list.is_none() && self.eat_word("!DIArgList") {
            self.expect(b'(')?;
            while self.cursor.has_item(self.code.operands.is_empty(), b')')? {
                self.typed_operand()?;
            }
            let length = u16::try_from(self.code.operands.len());
            *list = Some(length.map_err(|_| failure(at, "this list has too many values"))?);
            Ok(())
        } else if self.peek() == b'!' {
            self.argument(Type::METADATA)
        } else {
            self.typed_operand().map(drop)
        }
    }
}
