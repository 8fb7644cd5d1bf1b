//! Rules for memory and the frame: packed vectors, atomics that need a loop, and dynamic and over-aligned
//! `alloca`.

use jit_host_ir::Intrinsic::{self, *};
use jit_host_ir::{
    Access, Align, BinaryOp, Block, Body, CastOp, Inst, IntPredicate, Op, Ordering, RmwOp, Type, Value,
};

use super::Legalizer;
use crate::{Trap, host, parts};

/// Does an `alloca` in this block run once, with a known size?
pub(crate) fn is_static(body: &Body, block: Block, alloca: Inst) -> bool {
    block == Block::ENTRY && body.as_u64(body.operands(alloca)[0]).is_some()
}

impl Legalizer<'_> {
    pub(crate) fn memory(&self, op: Op, ty: Type, operands: &[Value]) -> Option<Value> {
        Some(match (op, operands) {
            (Op::Load(_), &[address]) if ty.is_vector() => {
                self.cast(CastOp::Bitcast, self.emit(op, self.packed(ty), &[address]), ty)
            }
            (Op::Load(_), &[address]) if ty.is_aggregate() => self.join(
                ty,
                parts::members(self.types, ty)
                    .map(|(member, at)| self.emit(op, member, &[self.offset(address, at as i64)])),
            ),
            (Op::Store(_), &[value, address]) if self.type_of(value).is_vector() => self.emit(
                op,
                ty,
                &[self.cast(CastOp::Bitcast, value, self.packed(self.type_of(value))), address],
            ),
            (Op::Store(_), &[value, address]) if self.type_of(value).is_aggregate() => {
                for (index, (_, at)) in parts::members(self.types, self.type_of(value)).enumerate() {
                    self.emit(op, ty, &[self.member(value, index), self.offset(address, at as i64)]);
                }
                self.poison(ty)
            }
            (Op::Gep(_), _) if ty.is_vector() => self.scalarize(op, ty, operands)?,
            (Op::Gep(_), _) => {
                let narrow = |&operand: &Value| {
                    if self.width(self.type_of(operand)) > 64 {
                        self.resize(operand, Type::I64, true)
                    } else {
                        operand
                    }
                };
                self.emit(op, ty, &operands.iter().map(narrow).collect::<Vec<_>>())
            }
            (Op::AtomicRmw(op, access), &[address, value]) => self.update_in_loop(op, access, address, value),
            (Op::VaArg, &[list]) => self.next_argument(list, ty)?,
            _ => return None,
        })
    }

    /// A new block that runs as often as the current one.
    fn add_block(&self) -> Block {
        let mut body = self.body.borrow_mut();
        let (block, frequency) = (body.add_block(), body.frequency(self.block.get()));
        body.set_frequency(block, frequency);
        block
    }

    /// Retries a `cmpxchg` until no other thread has come between.
    fn update_in_loop(&self, op: RmwOp, access: Access, address: Value, operand: Value) -> Value {
        let (ty, before) = (self.type_of(operand), self.block.get());
        let (bits, guess) = (self.packed(ty), self.load(self.packed(ty), address));
        let [again, after] = [(); 2].map(|()| self.add_block());
        self.emit(Op::Jump, Type::VOID, &[again.into()]);
        self.block.set(again);
        let expected = self.emit(Op::Phi, bits, &[guess, before.into()]);
        let old = self.cast(CastOp::Bitcast, expected, ty);
        let new = self.cast(CastOp::Bitcast, self.updated(op, old, operand), bits);
        let outcome = self.emit(
            Op::CmpXchg(access, Ordering::Monotonic),
            self.types.structure([bits, Type::I1]),
            &[address, expected, new],
        );
        let found = self.member(outcome, 0);
        self.emit(Op::Branch, Type::VOID, &[self.member(outcome, 1), after.into(), again.into()]);
        if let Some(phi) = expected.as_inst() {
            self.body.borrow_mut().extend_operands(phi, &[found, again.into()]);
        }
        self.block.set(after);
        old
    }

    fn updated(&self, op: RmwOp, old: Value, operand: Value) -> Value {
        let reaches = || self.icmp(IntPredicate::Uge, old, operand);
        match op {
            RmwOp::FAdd => self.binary(BinaryOp::FAdd, old, operand),
            RmwOp::FSub => self.binary(BinaryOp::FSub, old, operand),
            RmwOp::FMax => self.apply(MaxNum, &[old, operand]),
            RmwOp::FMin => self.apply(MinNum, &[old, operand]),
            RmwOp::FMaximum => self.apply(Maximum, &[old, operand]),
            RmwOp::FMinimum => self.apply(Minimum, &[old, operand]),
            RmwOp::UIncWrap => self.select(reaches(), self.like(old, 0), self.add(old, self.like(old, 1))),
            RmwOp::UDecWrap => self.apply(UMin, &[self.sub(old, self.like(old, 1)), operand]),
            RmwOp::USubCond => self.select(reaches(), self.sub(old, operand), old),
            RmwOp::USubSat => self.apply(USubSat, &[old, operand]),
            // The others are here only for their width.
            RmwOp::Xchg => operand,
            RmwOp::Add => self.add(old, operand),
            RmwOp::Sub => self.sub(old, operand),
            RmwOp::And => self.and(old, operand),
            RmwOp::Nand => self.xor(self.and(old, operand), self.like(old, -1)),
            RmwOp::Or => self.or(old, operand),
            RmwOp::Xor => self.xor(old, operand),
            RmwOp::Max => self.apply(SMax, &[old, operand]),
            RmwOp::Min => self.apply(SMin, &[old, operand]),
            RmwOp::UMax => self.apply(UMax, &[old, operand]),
            RmwOp::UMin => self.apply(UMin, &[old, operand]),
        }
    }

    pub(crate) fn alloca(&self, ty: Type, align: Align, count: Value, is_static: bool) -> Value {
        let (size, word) = (parts::size(self.types, ty), |number: u64| self.int(Type::I64, number as i64));
        if let Some(count) = self.known(count).filter(|_| is_static) {
            let room = word(size.saturating_mul(count).saturating_add(align.bytes()));
            let start = self.emit(Op::Alloca(Type::I8, Align::SIXTEEN), Type::PTR, &[room]);
            return self.aligned(start, align);
        }
        // No stack is as large as this, and sums of such sizes do not overflow.
        const TOO_LARGE: u64 = 1 << 60;
        let count = self.resize(count, Type::int(self.width(self.type_of(count)).max(64)), false);
        let most = self.like(count, TOO_LARGE.div_ceil(size.max(1)) as i64);
        let count = self.resize(self.apply(UMin, &[count, most]), Type::I64, false);
        let padded = self.add(self.mul(count, word(size.min(TOO_LARGE))), word(align.bytes().max(16) - 1));
        let bytes = self.and(padded, self.int(Type::I64, -16));
        let top = self.to_bits(self.emit(Op::Intrinsic(StackSave), Type::PTR, &[]));
        self.trap_if(self.icmp(IntPredicate::Ugt, bytes, top), Trap::StackOverflow);
        // `longjmp` brings back an earlier stack pointer, and must find the frame as it was there.
        let start = self.move_stack(self.sub(top, bytes), self.returns_twice);
        if align <= Align::SIXTEEN { start } else { self.aligned(start, align) }
    }

    pub(crate) fn aligned(&self, address: Value, align: Align) -> Value {
        let bytes = align.bytes() as i64;
        self.apply(PtrMask, &[self.offset(address, bytes - 1), self.int(Type::I64, -bytes)])
    }

    fn move_stack(&self, to: Value, keeps_frame: bool) -> Value {
        let operands = [self.reinterpret(to, Type::PTR), self.int(Type::I64, keeps_frame.into())];
        self.emit(Op::Intrinsic(StackRestore), Type::PTR, &operands)
    }

    /// A continuation may be given a mark from the frame that it took over from, which frees all of its own blocks.
    fn restore_stack(&self, mark: Value) -> Value {
        if let Some(base) = self.stack_base {
            self.move_stack(self.apply(UMin, &[self.to_bits(mark), self.to_bits(base)]), false);
        }
        self.poison(Type::VOID)
    }

    /// The frame pointer so many callers up.
    pub(crate) fn frame(&self, depth: u64) -> Value {
        let own = self.emit(Op::Intrinsic(FrameAddress), Type::PTR, &[self.int(Type::I32, 0)]);
        (0..depth).fold(own, |frame, _| self.load(Type::PTR, frame))
    }

    pub(crate) fn frame_intrinsic(
        &self,
        intrinsic: Intrinsic,
        ty: Type,
        operands: &[Value],
    ) -> Option<Value> {
        let depth = || self.known(operands[0]).filter(|&depth| depth < 256);
        Some(match intrinsic {
            Intrinsic::Trap | UbsanTrap => self.trap_if(self.int(Type::I1, 1), Trap::Explicit),
            StackRestore => self.restore_stack(operands[0]),
            FrameAddress => self.frame(depth()?),
            ReturnAddress => {
                let address = self.load(ty, self.offset(self.frame(depth()?), 8));
                match host::address_mask() {
                    usize::MAX => address,
                    mask => self.apply(PtrMask, &[address, self.int(Type::I64, mask as i64)]),
                }
            }
            SjLjSetJmp => self.builtin_setjmp(operands[0])?,
            SjLjLongJmp => self.builtin_longjmp(operands[0]),
            Deoptimizer => self.constant(jit_host_ir::Constant::bits(ty, self.linker.deoptimizer()? as u64)),
            VaCopy => {
                let words = self.types.array(Type::I64, host::abi::va_list::SIZE as u64 / 8);
                self.store(self.load(words, operands[1]), operands[0])
            }
            LoadRelative => {
                let distance = self.load(Type::I32, self.element(Type::I8, operands[0], operands[1]));
                self.element(Type::I8, operands[0], distance)
            }
            _ => return None,
        })
    }
}
