//! The records of instructions.

use super::body::Decoder;
use super::codes::{self, inst};
use super::constants::Entry;
use super::stream::Fields;
use super::{Decoded, corrupt, pick, unknown_record};
use crate::reading::{self, upgrade::Builtin};
use crate::{
    Access, Align, Bundle, Constant, Details, Flags, Inst, InstData, Intrinsic, Name, Op, RmwOp, Type, limits,
};

impl Decoder<'_> {
    /// Appends one instruction. A marker that means nothing any more gives none.
    #[inline]
    pub(super) fn instruction(&mut self, code: u32, mut fields: Fields<'_>) -> Decoded<Option<Inst>> {
        let (types, fields) = (&self.file.types, &mut fields);
        let (mut flags, mut sync_scope) = (Flags::empty(), None);
        let (op, ty) = match code {
            inst::LOAD | inst::ATOMIC_LOAD => {
                let (_, ty) = (self.typed_operand(fields)?, self.ty(fields)?);
                (Op::Load(self.access(fields, ty, code == inst::ATOMIC_LOAD, &mut sync_scope)?), ty)
            }
            inst::STORE | inst::ATOMIC_STORE => {
                let (_, ty) = (self.typed_operand(fields)?, self.typed_operand(fields)?);
                self.code.operands.swap(0, 1);
                (Op::Store(self.access(fields, ty, code == inst::ATOMIC_STORE, &mut sync_scope)?), Type::VOID)
            }
            inst::GEP => {
                let (bits, op) = (fields.next()?, Op::Gep(self.ty(fields)?));
                let mut address = self.typed_operand(fields)?;
                while !fields.is_empty() {
                    address = reading::indexed_address(types, address, self.typed_operand(fields)?);
                }
                flags = codes::flags(op, bits)?;
                (op, address)
            }
            inst::BRANCH => match *fields.0 {
                [target] => self.target(target).map(|()| (Op::Jump, Type::VOID))?,
                _ => {
                    let [if_true, if_false] = fields.array()?;
                    self.operand(fields)?;
                    self.target(if_true)
                        .and_then(|()| self.target(if_false))
                        .map(|()| (Op::Branch, Type::VOID))?
                }
            },
            inst::CALL | inst::INVOKE | inst::CALL_BR => return self.call(code, fields),
            inst::BINARY | inst::COMPARE | inst::CAST | inst::SELECT | inst::NEGATE | inst::PHI => {
                let (op, ty) = self.flagged_instruction(code, fields)?;
                flags = codes::flags(op, fields.optional())?;
                (op, ty)
            }
            inst::ALLOCA => self.alloca(fields, &mut flags)?,
            _ => self.rarer_instruction(code, fields, &mut flags, &mut sync_scope)?,
        };
        let mut data = InstData::new(op, ty);
        data.flags = flags;
        if sync_scope.is_some() {
            data.details = self.code.amend(data.details, |details| details.sync_scope = sync_scope);
        }
        Ok(Some(self.code.emit(data)))
    }

    /// An instruction whose record may end in flags, up to those.
    #[inline]
    fn flagged_instruction(&mut self, code: u32, fields: &mut Fields<'_>) -> Decoded<(Op, Type)> {
        let types = &self.file.types;
        if code == inst::PHI {
            let ty = self.ty(fields)?;
            while fields.0.len() >= 2 {
                self.push(self.absolute(fields.signed()? as u64))?;
                self.target(fields.next()?)?;
            }
            return Ok((Op::Phi, ty));
        }
        let first = self.typed_operand(fields)?;
        if !matches!(code, inst::CAST | inst::NEGATE) {
            self.operand(fields)?;
        }
        Ok(match code {
            inst::BINARY => (codes::binary(types, fields.next()?, first)?, first),
            inst::COMPARE => (codes::comparison(fields.next()?)?, types.with_lane_type(first, Type::I1)),
            inst::CAST => self.ty(fields).and_then(|ty| Ok((codes::cast(fields.next()?)?, ty)))?,
            inst::NEGATE => (*pick(&[Op::FNeg], fields.next()?, "operation")?, first),
            _ => {
                self.typed_operand(fields)?;
                self.code.operands.rotate_right(1);
                (Op::Select, first)
            }
        })
    }

    #[inline(never)]
    fn rarer_instruction(
        &mut self,
        code: u32,
        fields: &mut Fields<'_>,
        flags: &mut Flags,
        sync_scope: &mut Option<Name>,
    ) -> Decoded<(Op, Type)> {
        let types = &self.file.types;
        Ok(match code {
            inst::RET if fields.is_empty() => (Op::Ret, Type::VOID),
            inst::RET => self.typed_operand(fields).map(|_| (Op::Ret, Type::VOID))?,
            inst::RESUME => self.typed_operand(fields).map(|_| (Op::Resume, Type::VOID))?,
            inst::UNREACHABLE => (Op::Unreachable, Type::VOID),
            inst::FREEZE => (Op::Freeze, self.typed_operand(fields)?),
            inst::SWITCH => {
                self.stated_operand(fields)?;
                self.target(fields.next()?)?;
                while !fields.is_empty() {
                    let [case, target] = fields.array()?;
                    self.push(case as u32).and_then(|()| self.target(target))?;
                }
                (Op::Switch, Type::VOID)
            }
            inst::INDIRECT_BR => {
                self.stated_operand(fields)?;
                fields.0.iter().try_for_each(|&target| self.target(target))?;
                (Op::IndirectBr, Type::VOID)
            }
            inst::VA_ARG => (Op::VaArg, self.stated_operand(fields).and_then(|()| self.ty(fields))?),
            inst::EXTRACT_VALUE => {
                let aggregate = self.typed_operand(fields)?;
                (Op::ExtractValue, self.member_indices(aggregate, *fields)?)
            }
            inst::INSERT_VALUE => {
                let (aggregate, _) = (self.typed_operand(fields)?, self.typed_operand(fields)?);
                self.member_indices(aggregate, *fields).map(|_| (Op::InsertValue, aggregate))?
            }
            inst::EXTRACT_ELEMENT => {
                let (vector, _) = (self.typed_operand(fields)?, self.typed_operand(fields)?);
                (Op::ExtractElement, types.lane_type(vector))
            }
            inst::INSERT_ELEMENT | inst::SHUFFLE => {
                let (vector, (), last) =
                    (self.typed_operand(fields)?, self.operand(fields)?, self.typed_operand(fields)?);
                match code {
                    inst::SHUFFLE => (Op::ShuffleVector, reading::shuffled(types, vector, last)?),
                    _ => (Op::InsertElement, vector),
                }
            }
            inst::LANDING_PAD => {
                let (ty, [is_cleanup, clauses]) = (self.ty(fields)?, fields.array()?);
                flags.set(Flags::CLEANUP, is_cleanup != 0);
                for _ in 0..clauses {
                    reading::check_clause(types, fields.next()? != 0, self.typed_operand(fields)?)?;
                }
                (Op::LandingPad, ty)
            }
            inst::FENCE => (Op::Fence(self.scoped_ordering(fields, sync_scope)?), Type::VOID),
            inst::CMPXCHG => {
                let (_, ty, ()) =
                    (self.typed_operand(fields)?, self.typed_operand(fields)?, self.operand(fields)?);
                let (volatile, ordering) =
                    (fields.next()? != 0, Some(self.scoped_ordering(fields, sync_scope)?));
                let [on_failure, is_weak] = fields.array()?;
                flags.set(Flags::WEAK, is_weak != 0);
                let access = Access { align: self.alignment(fields.optional(), ty)?, ordering, volatile };
                (Op::CmpXchg(access, codes::ordering(on_failure)?), reading::exchange_result(types, ty)?)
            }
            inst::ATOMIC_RMW => {
                let (_, ty) = (self.typed_operand(fields)?, self.typed_operand(fields)?);
                let op = *pick(RmwOp::ALL, fields.next()?, "atomic operation")?;
                let (volatile, ordering) =
                    (fields.next()? != 0, Some(self.scoped_ordering(fields, sync_scope)?));
                (
                    Op::AtomicRmw(
                        op,
                        Access { align: self.alignment(fields.optional(), ty)?, ordering, volatile },
                    ),
                    ty,
                )
            }
            inst::FIRST_FUNCLET..=inst::LAST_FUNCLET => {
                return Err(format!("funclets are unsupported: {}", reading::NO_FUNCLETS));
            }
            _ => return Err(unknown_record(code, "a function")),
        })
    }

    /// A value after its type, which the verifier has no need of.
    fn stated_operand(&mut self, fields: &mut Fields<'_>) -> Decoded<()> {
        fields.next().and_then(|_| self.operand(fields))
    }

    #[inline(always)]
    fn access(
        &self,
        fields: &mut Fields<'_>,
        ty: Type,
        is_atomic: bool,
        scope: &mut Option<Name>,
    ) -> Decoded<Access> {
        let [align, volatile] = fields.array()?;
        let ordering = if is_atomic { Some(self.scoped_ordering(fields, scope)?) } else { None };
        Ok(Access { align: self.alignment(align, ty)?, ordering, volatile: volatile != 0 })
    }

    #[inline]
    fn alignment(&self, code: u64, ty: Type) -> Decoded<Align> {
        Ok(codes::alignment(code)?.unwrap_or_else(|| reading::natural_alignment(&self.file.types, ty)))
    }

    fn scoped_ordering(&self, fields: &mut Fields<'_>, scope: &mut Option<Name>) -> Decoded<crate::Ordering> {
        let [ordering, id] = fields.array()?;
        let name = match (&*self.file.sync_scopes, id) {
            // A file that names no scopes has the two that LLVM began with.
            ([], 0) => Name::new_static("singlethread"),
            ([], 1) => Name::default(),
            (named, _) => pick(named, id, "syncscope")?.clone(),
        };
        *scope = Some(name).filter(|name| !name.is_empty());
        codes::ordering(ordering)
    }

    fn alloca(&mut self, fields: &mut Fields<'_>, flags: &mut Flags) -> Decoded<(Op, Type)> {
        const IN_ALLOCA: u64 = 1 << 5;
        const SWIFT_ERROR: u64 = 1 << 7;
        let (ty, [_, count, bits]) = (self.ty(fields)?, fields.array()?);
        if bits & IN_ALLOCA != 0 {
            return Err("`alloca inalloca` is unsupported".into());
        }
        flags.set(Flags::SWIFTERROR, bits & SWIFT_ERROR != 0);
        self.push(count as u32)?;
        // The alignment has five bits below the flags, and three above.
        let align = self.alignment(bits & 31 | (bits >> 8 & 7) << 5, ty)?;
        Ok((Op::Alloca(ty, align), limits::pointer_type(fields.next().unwrap_or(self.file.stack_space))?))
    }

    fn member_indices(&mut self, aggregate: Type, indices: Fields<'_>) -> Decoded<Type> {
        indices.0.iter().try_fold(aggregate, |ty, &index| {
            self.code.push_constant(Constant::bits(Type::I32, index));
            reading::aggregate_member(&self.file.types, ty, index)
        })
    }

    fn call(&mut self, code: u32, fields: &mut Fields<'_>) -> Decoded<Option<Inst>> {
        // A `musttail` call has the bit of `tail` too.
        const MARKERS: [(u64, Flags); 3] =
            [(1 << 14, Flags::MUSTTAIL), (1, Flags::TAIL), (1 << 16, Flags::NOTAIL)];
        const HAS_FAST_MATH: u64 = 1 << 17;
        let (file, [attributes, bits]) = (self.file, fields.array()?);
        let convention = reading::convention(if code == inst::INVOKE { bits } else { bits >> 1 } & 0x3ff)?;
        let (mut flags, mut targets) = (Flags::empty(), [Fields(&[]); 2]);
        let opcode = match code {
            inst::CALL => {
                flags = codes::flags(Op::FNeg, if bits & HAS_FAST_MATH != 0 { fields.next()? } else { 0 })?;
                flags.extend(MARKERS.iter().find(|(bit, _)| bits & bit != 0).map(|(_, marker)| *marker));
                Op::Call
            }
            inst::INVOKE => {
                targets[0] = fields.take(2)?;
                Op::Invoke
            }
            _ => {
                let (default, count) = (fields.take(1)?, fields.next()?);
                targets = [default, fields.take(count)?];
                Op::CallBr
            }
        };
        let ty = self.ty(fields)?;
        let signature = file.types.signature(ty).ok_or_else(|| corrupt("a call has no function type"))?;
        let builtin = match file.values.get(self.absolute({ *fields }.next()?) as usize) {
            Some(Entry::Builtin(Builtin::Record(_) | Builtin::RetiredRecord))
                if signature.result == Type::VOID =>
            {
                return Ok(None);
            }
            Some(&Entry::Builtin(builtin)) if code == inst::CALL => fields.next().map(|_| Some(builtin))?,
            Some(Entry::Builtin(Builtin::Intrinsic(Intrinsic::DoNothing))) if code == inst::INVOKE => {
                self.code.push_idle_callee();
                fields.next().map(|_| None)?
            }
            _ => self.typed_operand(fields).map(|_| None)?,
        };
        for &param in &signature.params {
            if param == Type::METADATA { self.metadata_operand(fields)? } else { self.operand(fields)? }
        }
        while !fields.is_empty() {
            self.typed_operand(fields)?;
        }
        let arguments = self.code.operands.len();
        self.code.operands.append(&mut self.bundles.1);
        targets.iter().flat_map(|targets| targets.0).try_for_each(|&target| self.target(target))?;

        let mut data = InstData::new(opcode(ty), signature.result);
        data.flags = flags;
        data.details = match self.call_details.get(&(attributes, convention)) {
            Some(&known) => known,
            None => {
                let details = Details {
                    attributes: file.attributes.get(attributes)?,
                    convention,
                    ..Details::default()
                };
                *self
                    .call_details
                    .entry((attributes, convention))
                    .or_insert(self.code.body.add_details(details))
            }
        };
        if !self.bundles.0.is_empty() {
            let bundles = std::mem::take(&mut self.bundles.0).into();
            data.details = self.code.amend(data.details, |details| details.bundles = bundles);
        }
        match builtin {
            Some(builtin) => self.code.emit_builtin(builtin, data, arguments, None),
            None => Ok(Some(self.code.emit(data))),
        }
    }

    /// Metadata is counted from the next value too, although it has numbers of its own.
    fn metadata_operand(&mut self, fields: &mut Fields<'_>) -> Decoded<()> {
        let metadata = self.visible().argument(self.absolute(fields.next()?).into())?;
        self.code.push_constant(Constant::metadata(metadata));
        Ok(())
    }

    /// An operand bundle, which comes before its call.
    pub(super) fn bundle(&mut self, mut fields: Fields<'_>) -> Decoded<()> {
        const METADATA_FOLLOWS: u64 = 1 << 31;
        let tag = pick(&self.file.bundle_tags, fields.next()?, "bundle tag")?.clone();
        while let [first, rest @ ..] = fields.0 {
            if *first == METADATA_FOLLOWS {
                fields.0 = rest;
                self.metadata_operand(&mut fields)?;
            } else {
                self.typed_operand(&mut fields)?;
            }
        }
        self.bundles.0.push(Bundle { tag, inputs: self.code.operands.len() as u32 });
        self.bundles.1.append(&mut self.code.operands);
        Ok(())
    }
}
