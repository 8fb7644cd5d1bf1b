//! Turns calls to intrinsics into opcodes, and the forms of older LLVM releases into today's.

use super::Assembler;
use crate::{
    Attribute, AttributeSet, AttributeValue, Attributes, CastOp, Constant, ConstantKind, InlineAsm, Inst,
    InstData, Intrinsic, Known, Op, RecordKind, Signature, Type, Value,
};

/// A declared function that the IR holds as an opcode, and not as a symbol.
#[derive(Clone, Copy)]
pub(crate) enum Builtin {
    Intrinsic(Intrinsic),
    /// `llvm.dbg.*`, which LLVM 19 replaced with debug records.
    Record(RecordKind),
    /// `llvm.dbg.addr`, and `llvm.dbg.value` with an offset. They are dropped.
    RetiredRecord,
}

impl Builtin {
    /// Is the name reserved for builtins? Quicker than [`Self::declared_as`].
    #[inline]
    pub(crate) fn may_be_named(name: &[u8]) -> bool {
        name.starts_with(b"llvm.") || name.starts_with(b"jit_host.")
    }

    /// The builtin that a declaration of this name and signature is.
    pub(crate) fn declared_as(name: &str, signature: &Signature) -> Option<Self> {
        let builtin = match name.strip_prefix("llvm.dbg.") {
            Some("addr") => Self::RetiredRecord,
            Some("value") if signature.params.len() == 4 => Self::RetiredRecord,
            Some("value") => Self::Record(RecordKind::Value),
            Some("declare") => Self::Record(RecordKind::Declare),
            Some("assign") => Self::Record(RecordKind::Assign),
            Some("label") => Self::Record(RecordKind::Label),
            _ => Self::Intrinsic(Intrinsic::named(name)?),
        };
        (!signature.variadic && builtin.takes(signature.params.len())).then_some(builtin)
    }

    /// How many flags at the end an old call with this many arguments lacks. Each is false.
    pub(crate) fn omitted_flags(self, arguments: usize) -> usize {
        match (self, arguments) {
            (Self::Intrinsic(Intrinsic::Ctlz | Intrinsic::Cttz), 1) => 1,
            (Self::Intrinsic(Intrinsic::ObjectSize), 2 | 3) => 4 - arguments,
            _ => 0,
        }
    }

    fn takes(self, arguments: usize) -> bool {
        match self {
            Self::Intrinsic(intrinsic) => {
                arguments + self.omitted_flags(arguments) == intrinsic.arity()
                    || arguments == intrinsic.arity() + 1 && retired_argument(intrinsic).is_some()
            }
            Self::Record(RecordKind::Label) => arguments == 1,
            Self::Record(RecordKind::Assign) => arguments == 6,
            Self::Record(_) => arguments == 3,
            Self::RetiredRecord => true,
        }
    }
}

/// The position of the argument that an intrinsic lost in LLVM 22: a size, or else the alignment of the
/// argument before it.
fn retired_argument(intrinsic: Intrinsic) -> Option<usize> {
    match intrinsic {
        Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd => Some(0),
        Intrinsic::MaskedLoad | Intrinsic::MaskedGather => Some(1),
        Intrinsic::MaskedStore | Intrinsic::MaskedScatter => Some(2),
        _ => None,
    }
}

impl Assembler {
    /// Gives an `invoke` of `llvm.donothing` its callee. An opcode has no edges, so empty assembly stands in.
    pub(crate) fn push_idle_callee(&mut self) {
        let kind = ConstantKind::Asm(InlineAsm::default().into());
        let callee = self.constant(Constant { ty: Type::PTR, kind });
        self.operands.insert(0, callee);
    }

    /// Appends a call to a builtin, whose `arguments` are pending. `list` is the length of a leading
    /// `!DIArgList`. A marker that LLVM 22 would drop gives no instruction.
    pub(crate) fn emit_builtin(
        &mut self,
        builtin: Builtin,
        mut call: InstData,
        arguments: usize,
        list: Option<u16>,
    ) -> Result<Option<Inst>, String> {
        if !builtin.takes(arguments) {
            return Err(format!("the intrinsic does not take {arguments} arguments"));
        }
        let returns_value = call.ty != Type::VOID;
        let is_kept = match builtin {
            Builtin::Intrinsic(intrinsic) => {
                call.op = Op::Intrinsic(intrinsic);
                for _ in 0..builtin.omitted_flags(arguments) {
                    let flag = self.constant(Constant::bool(false));
                    self.operands.insert(arguments, flag);
                }
                let retired = retired_argument(intrinsic).filter(|_| arguments > intrinsic.arity());
                retired.map_or(Ok(true), |position| self.retire_argument(&mut call, position))?
            }
            Builtin::RetiredRecord => false,
            Builtin::Record(_) if returns_value => false,
            Builtin::Record(kind) => {
                let location = self.details(call.details).attachments.get("dbg").cloned();
                location.into_iter().for_each(|location| self.push_constant(Constant::metadata(location)));
                return Ok(self.emit_record(kind, list));
            }
        };
        match (is_kept, returns_value) {
            (true, _) => Ok(Some(self.emit(call))),
            (false, true) => Err("the intrinsic returns nothing".into()),
            (false, false) => {
                self.operands.clear();
                Ok(None)
            }
        }
    }

    /// Appends a debug record of the pending operands. As in LLVM, a broken one is dropped.
    pub(crate) fn emit_record(&mut self, kind: RecordKind, list: Option<u16>) -> Option<Inst> {
        if crate::verify::record_flaw(&self.body, &self.operands, kind, list).is_some() {
            self.operands.clear();
            return None;
        }
        Some(self.emit(InstData::new(Op::DebugRecord(kind, list), Type::VOID)))
    }

    /// Removes the argument, and says whether the call is still needed.
    fn retire_argument(&mut self, call: &mut InstData, position: usize) -> Result<bool, String> {
        let retired = self.operands.remove(position);
        let old = self.details(call.details).attributes.clone();
        let mut params: Vec<_> = (0..=self.operands.len()).map(|index| old.param(index).clone()).collect();
        params.remove(position);
        if let Some(address) = position.checked_sub(1) {
            let bytes = self.body.as_u64(retired).ok_or("the alignment must be a constant")?;
            if bytes != 0 {
                let align =
                    Attribute::new(Known::Align, AttributeValue::Int(super::alignment(bytes)?.bytes()));
                let others = params[address].iter().filter(|other| other.known() != Some(Known::Align));
                params[address] = others.cloned().chain([align]).collect::<AttributeSet>();
            }
        } else {
            let Some(slot) = self.whole_alloca(self.operands[0]) else { return Ok(false) };
            self.operands[0] = slot;
        }
        let attributes = Attributes::new(old.function().clone(), old.result().clone(), params);
        call.details = self.amend(call.details, |details| details.attributes = attributes);
        Ok(true)
    }

    /// The alloca that starts at this address. Without a size, a lifetime marker can mean nothing else.
    fn whole_alloca(&self, mut address: Value) -> Option<Value> {
        // Front ends cast once or twice. The bound keeps long chains from costing quadratic time.
        for _ in 0..8 {
            let is_zero = |index: &Value| self.body.as_u64(*index) == Some(0);
            address = match self.body.definition(address)? {
                (Op::Alloca(..), _) => return Some(address),
                (Op::Cast(CastOp::Bitcast), &[source]) => source,
                (Op::Gep(_), [base, indices @ ..]) if indices.iter().all(is_zero) => *base,
                _ => return None,
            };
        }
        None
    }
}
