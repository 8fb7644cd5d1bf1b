//! Rules for intrinsics, and for the functions of the C library.

use jit_host_ir::{Align, BinaryOp, CastOp, Constant, Flags, Inst, Intrinsic, Op, Type, Value, fold};
use smallvec::SmallVec;

use super::{Simplifier, removed};
use crate::analysis::library_function;

/// The longest constant string that is measured.
const LONGEST_STRING: u64 = 4096;

impl Simplifier<'_> {
    pub(super) fn intrinsic(&mut self, inst: Inst, intrinsic: Intrinsic) -> Option<Value> {
        use Intrinsic::*;
        let (arguments, ty) = (self.body.operands(inst), self.body[inst].ty);
        match intrinsic {
            LifetimeStart | LifetimeEnd | Assume | DoNothing | NoAliasScopeDecl => removed(),
            Expect | ExpectWithProbability | LaunderInvariantGroup | StripInvariantGroup => {
                Some(arguments[0])
            }
            IsConstant => Some(self.bool(self.body.as_u64(arguments[0]).is_some())),
            // The size is unknown, which reads as nothing or as everything.
            ObjectSize => Some(self.body.int(ty, if self.body.as_u64(arguments[1])? == 0 { -1 } else { 0 })),
            Memcpy | MemcpyInline | Memmove | Memset | MemsetInline => self.transfer(inst),
            SMax | SMin | UMax | UMin => (arguments[0] == arguments[1]).then_some(arguments[0]),
            Abs => self.known.is_non_negative(self.body, arguments[0]).then_some(arguments[0]),
            _ => None,
        }
    }

    pub(super) fn library_call(&mut self, inst: Inst) -> Option<Value> {
        // Asking the program costs a lock, and few calls have one of these shapes.
        if !matches!((self.body[inst].ty, self.body.operands(inst).len()), (Type::I64, 2) | (Type::I32, 4)) {
            return None;
        }
        let name = library_function(self.program.as_deref()?, self.body, inst)?.clone();
        let arguments = SmallVec::<[Value; 3]>::from_slice(self.body.arguments(inst));
        let types: SmallVec<[Type; 3]> =
            arguments.iter().map(|&argument| self.body.type_of(argument)).collect();
        match (name.as_str(), self.body[inst].ty, &types[..]) {
            ("strlen", Type::I64, [Type::PTR]) => {
                let (content, start) = self.constant_memory(arguments[0])?;
                let mut bytes = (0..LONGEST_STRING)
                    .map_while(|at| fold::load(self.types, &content, start + at, Type::I8)?.as_u64());
                let length = bytes.position(|byte| byte == 0)?;
                Some(self.int(Type::I64, length as u64))
            }
            ("memcmp" | "bcmp", Type::I32, [Type::PTR, Type::PTR, Type::I64]) => {
                self.compare_memory(arguments[0], arguments[1], self.body.as_u64(arguments[2])?)
            }
            _ => None,
        }
    }

    /// One word, read from its first byte down, orders as its bytes do.
    fn compare_memory(&mut self, left: Value, right: Value, size: u64) -> Option<Value> {
        if size == 0 {
            return Some(self.body.constant(Constant::zero(Type::I32)));
        }
        let ty = matches!(size, 1 | 2 | 4 | 8).then(|| Type::int(8 * size as u32))?;
        let words = [left, right].map(|address| self.load_at(address, Align::ONE, 0, ty));
        if size == 1 {
            let [left, right] = words.map(|byte| self.cast(CastOp::ZExt, byte, Type::I32));
            return Some(self.binary(BinaryOp::Sub, left, right));
        }
        let ordered =
            words.map(|word| self.emit(Op::Intrinsic(Intrinsic::Bswap), ty, Flags::empty(), &[word]));
        Some(self.emit(Op::Intrinsic(Intrinsic::UCmp), Type::I32, Flags::empty(), &ordered))
    }
}
