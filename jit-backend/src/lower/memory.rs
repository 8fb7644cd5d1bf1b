//! Addresses, the frame, loads and stores, atomics, and short copies and fills.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self as clif, AtomicRmwOp, InstBuilder, MemFlagsData, types};
use jit_host_ir::fold::{self, GepTerm};
use jit_host_ir::{Access, Align, BinaryOp, Body, Flags, Inst, InstData, Op, Ordering, RmwOp, Type, Value};
use smallvec::SmallVec;

use super::scalar::register;
use super::values::{Held, Values};
use super::{Lowering, binds_other_threads};
use crate::host;
use crate::parts::{self, Part};

/// A fault is told by its address, so no access needs a record of its own.
pub(super) const ACCESS: MemFlagsData = MemFlagsData::new().with_notrap();

/// Longer copies and fills call the C library.
const MOST_INLINE_BYTES: u64 = 128;

const MOST_FRAME_BYTES: u64 = 1 << 30;

/// An unrolled loop steps its counter with `or disjoint`, which Cranelift cannot fold into an address. This gives such
/// an index as the counter, a factor and a number to add.
fn unrolled_index(body: &Body, index: Value) -> Option<(Value, i64, i64)> {
    let (sum, factor) = match body.definition(index)? {
        (Op::Binary(BinaryOp::Shl), &[sum, amount]) => {
            (sum, 1_i64 << body.as_u64(amount).filter(|&it| it < 32)?)
        }
        _ => (index, 1),
    };
    let (Op::Binary(BinaryOp::Or), &[counter, step]) = body.definition(sum)? else { return None };
    let InstData { ty, flags, .. } = body[sum.as_inst()?];
    (ty == Type::I64 && flags.contains(Flags::DISJOINT)).then_some(())?;
    Some((counter, factor, body.as_i64(step)?.wrapping_mul(factor)))
}

impl Lowering<'_> {
    pub(super) fn alloca(&mut self, ty: Type, align: Align, count: Value) -> Held {
        let count = self.body.as_u64(count).expect("a legal `alloca` has a constant count");
        self.reserve(parts::size(self.types, ty).saturating_mul(count), align)
    }

    /// Reserves bytes in the frame. Cranelift aligns them to 16 at most.
    pub(super) fn reserve(&mut self, size: u64, align: Align) -> Held {
        self.frame.bytes = self.frame.bytes.saturating_add(size);
        if self.frame.bytes > MOST_FRAME_BYTES {
            self.give_up("a frame of more than 1 GB");
        }
        let (size, align) = (size.clamp(1, MOST_FRAME_BYTES) as u32, align.min(Align::SIXTEEN));
        if let Some(sliding) = &mut self.out.sliding {
            return sliding.pin(size, align);
        }
        let slot =
            clif::StackSlotData::new(clif::StackSlotKind::ExplicitSlot, size, align.bytes().ilog2() as u8);
        Held::Slot(self.cursor.func.create_sized_stack_slot(slot), 0)
    }

    pub(super) fn gep(&mut self, inst: Inst, element: Type) -> Held {
        let (body, mut bytes) = (self.body, 0i64);
        let (&base, indices) = body.operands(inst).split_first().expect("`getelementptr` has a base");
        let mut address = self.held(base);
        fold::gep_terms(self.types, element, indices.iter().map(|&index| body.as_i64(index)), |term| {
            match term {
                GepTerm::Bytes(more) => bytes = bytes.wrapping_add(more),
                GepTerm::Scaled { position, stride } => {
                    let (index, factor, more) =
                        unrolled_index(body, indices[position]).unwrap_or((indices[position], 1, 0));
                    bytes = bytes.wrapping_add(more.wrapping_mul(stride as i64));
                    let index = self.extended(index, types::I64, true);
                    let scaled = self.multiply(index, factor.wrapping_mul(stride as i64));
                    let (base, offset) = self.base_and_offset(address);
                    address = Held::Offset(self.ins().iadd(base, scaled), offset);
                }
            }
            Some(())
        });
        match self.displaced(address, bytes) {
            sum @ Held::Offset(..) if self.uses.of(inst).afar => Held::One(self.materialize(sum, Type::PTR)),
            address => address,
        }
    }

    fn address(&mut self, pointer: Value) -> (clif::Value, i32) {
        let held = self.held(pointer);
        self.base_and_offset(held)
    }

    pub(super) fn load(&mut self, inst: Inst, access: Access) -> Held {
        let (ty, pointer, uses) = (self.body[inst].ty, self.body.operands(inst)[0], self.uses.of(inst));
        // A relaxed load needs only to be whole, which any of a word is.
        let is_plain = |ordering| {
            matches!(ordering, Ordering::Unordered | Ordering::Monotonic) && register(ty) != types::I128
        };
        if !access.ordering.is_none_or(is_plain) {
            let address = self.value(pointer);
            let bits = self.ins().atomic_load(register(ty).as_int(), ACCESS, address);
            return Held::One(self.reinterpret(bits, register(ty)));
        }
        let (base, offset) = self.address(pointer);
        if matches!(ty, Type::I8 | Type::I16 | Type::I32) && (uses.zero_extended || uses.sign_extended) {
            // Extending is free as part of the load.
            let (signed, word, load) = (!uses.zero_extended, types::I64, self.ins());
            let wide = match (ty, signed) {
                (Type::I8, false) => load.uload8(word, ACCESS, base, offset),
                (Type::I8, true) => load.sload8(word, ACCESS, base, offset),
                (Type::I16, false) => load.uload16(word, ACCESS, base, offset),
                (Type::I16, true) => load.sload16(word, ACCESS, base, offset),
                (_, false) => load.uload32(ACCESS, base, offset),
                (_, true) => load.sload32(ACCESS, base, offset),
            };
            return Held::Extended { narrow: self.ins().ireduce(register(ty), wide), wide, signed };
        }
        let parts = parts::parts(self.types, ty);
        let values: Values =
            parts.iter().map(|part| self.load_part(part, base, offset + part.offset as i32)).collect();
        self.hold(&values)
    }

    /// Loads a word of the runtime's, so that no later access comes before it.
    pub(super) fn load_acquiring(&mut self, ty: clif::Type, base: clif::Value, offset: i32) -> clif::Value {
        if host::IS_STRONGLY_ORDERED {
            return self.ins().load(ty, ACCESS, base, offset);
        }
        let address = self.materialize(Held::Offset(base, offset), Type::PTR);
        self.ins().atomic_load(ty, ACCESS, address)
    }

    pub(super) fn store(&mut self, access: Access, value: Value, pointer: Value) -> Held {
        let ty = self.body.type_of(value);
        // Where the processor orders stores by itself, a plain one releases, and only an exchange does more.
        let is_plain = |ordering| match ordering {
            Ordering::SeqCst => false,
            Ordering::Release if !host::IS_STRONGLY_ORDERED => false,
            _ => register(ty) != types::I128,
        };
        if !access.ordering.is_none_or(is_plain) {
            let (value, address) = (self.value(value), self.value(pointer));
            let bits = self.reinterpret(value, register(ty).as_int());
            if host::IS_STRONGLY_ORDERED {
                self.ins().atomic_rmw(register(ty).as_int(), ACCESS, AtomicRmwOp::Xchg, address, bits);
            } else {
                self.ins().atomic_store(ACCESS, bits, address);
            }
            return Held::Nothing;
        }
        let values = self.values(value);
        let (base, offset) = self.address(pointer);
        for (part, value) in parts::parts(self.types, ty).iter().zip(values) {
            self.store_part(part, value, base, offset + part.offset as i32);
        }
        Held::Nothing
    }

    /// Loads a part, and no byte beyond it.
    #[inline]
    pub(super) fn load_part(&mut self, part: &Part, base: clif::Value, offset: i32) -> clif::Value {
        if part.bits == part.register.bits() {
            let value = self.ins().load(part.register, ACCESS, base, offset);
            // Cranelift would fold some loads into instructions that fault unless the address is aligned.
            if part.register.is_vector() && self.features.needs_aligned_operands() {
                self.ins().sequence_point();
            }
            return value;
        }
        let bits = self.load_bytes(part.bits.div_ceil(8), base, offset);
        if part.register.is_vector() {
            return self.integer_to_chunk(bits, part.register);
        }
        let bits = self.resize(bits, part.register, false);
        // Only a store of the same type may have written an `i1`, and that one cleared the other bits.
        if part.bits.is_multiple_of(8) || part.bits == 1 { bits } else { self.wrap(bits, part.bits) }
    }

    /// Loads up to 16 bytes, zero-extended to the least register that holds them.
    pub(super) fn load_bytes(&mut self, bytes: u32, base: clif::Value, offset: i32) -> clif::Value {
        let (whole, first) = (integer_of(bytes), 1 << bytes.ilog2());
        let low = self.ins().load(integer_of(first), ACCESS, base, offset);
        if first == bytes {
            return low;
        }
        let high = self.load_bytes(bytes - first, base, offset + first as i32);
        if whole == types::I128 {
            let high = self.resize(high, types::I64, false);
            return self.ins().iconcat(low, high);
        }
        let [low, high] = [low, high].map(|piece| self.resize(piece, whole, false));
        let high = self.ins().ishl_imm_u(high, i64::from(8 * first));
        self.ins().bor(low, high)
    }

    #[inline]
    pub(super) fn store_part(&mut self, part: &Part, mut value: clif::Value, base: clif::Value, offset: i32) {
        let bytes = part.bits.div_ceil(8);
        if bytes == part.register.bytes() {
            self.ins().store(ACCESS, value, base, offset);
            return;
        }
        if part.register.is_vector() {
            value = self.chunk_to_integer(value, integer_of(bytes));
        }
        self.store_bytes(bytes, value, base, offset);
    }

    fn store_bytes(&mut self, bytes: u32, value: clif::Value, base: clif::Value, offset: i32) {
        let first = 1 << bytes.ilog2();
        let low = self.resize(value, integer_of(first), false);
        self.ins().store(ACCESS, low, base, offset);
        if first < bytes {
            let high = if first == 8 {
                self.ins().isplit(value).1
            } else {
                self.ins().ushr_imm_u(value, i64::from(8 * first))
            };
            self.store_bytes(bytes - first, high, base, offset + first as i32);
        }
    }

    pub(super) fn atomic(&mut self, inst: Inst) -> Held {
        let operands: Values = self.body.operands(inst).iter().map(|&operand| self.value(operand)).collect();
        match (self.body[inst].op, &*operands) {
            (Op::CmpXchg(..), &[address, expected, replacement]) => {
                let expected = self.comparand(expected);
                let found = self.ins().atomic_cas(ACCESS, address, expected, replacement);
                let succeeded = self.ins().icmp(IntCC::Equal, found, expected);
                self.hold(&[found, succeeded])
            }
            (
                Op::AtomicRmw(RmwOp::Add, Access { ordering: Some(Ordering::Unordered), .. }),
                &[address, value],
            ) => {
                let old = self.ins().load(types::I64, ACCESS, address, 0);
                let new = self.ins().iadd(old, value);
                self.ins().store(ACCESS, new, address, 0);
                Held::One(old)
            }
            (Op::AtomicRmw(op, _), &[address, value]) => {
                let (op, register) =
                    (atomic_operation(op).expect("the operation is legal"), self.register_of(value));
                let is_compared = matches!(op, AtomicRmwOp::Umax | AtomicRmwOp::Umin);
                let value = if is_compared { self.comparand(value) } else { value };
                Held::One(self.ins().atomic_rmw(register, ACCESS, op, address, value))
            }
            (op, _) => {
                // Any other fence binds only the compiler, and Cranelift keeps accesses in order.
                if (op == Op::Fence(Ordering::SeqCst) || !host::IS_STRONGLY_ORDERED)
                    && binds_other_threads(self.body, inst)
                {
                    self.ins().fence();
                }
                Held::Nothing
            }
        }
    }

    /// An operand that an atomic operation compares with memory, with the rest of its register cleared where that
    /// matters. Cranelift's optimizer, which would drop the extension, is off.
    fn comparand(&mut self, value: clif::Value) -> clif::Value {
        if !host::ATOMICS_COMPARE_UPPER_BITS {
            return value;
        }
        let (register, word) = (self.register_of(value), self.resize(value, types::I64, false));
        self.resize(word, register, false)
    }

    /// `memcpy` or `memmove`.
    pub(super) fn copy(&mut self, inst: Inst, to: Value, from: Value, length: Value) {
        let Some(pieces) = self.inline_pieces(length) else {
            return self.call_with_length(inst, to, from, length);
        };
        let (base, offset) = self.address(from);
        // All is read before any is written, since the two may overlap.
        let values: SmallVec<[_; 8]> = pieces
            .iter()
            .map(|&(register, at)| self.ins().load(register, ACCESS, base, offset + at))
            .collect();
        let (base, offset) = self.address(to);
        for (value, (_, at)) in values.into_iter().zip(pieces) {
            self.ins().store(ACCESS, value, base, offset + at);
        }
    }

    /// `memset`
    pub(super) fn fill(&mut self, inst: Inst, to: Value, byte: Value, length: Value) {
        let (Some(pieces), Some(known)) = (self.inline_pieces(length), self.body.as_u64(byte)) else {
            return self.call_with_length(inst, to, byte, length);
        };
        let (base, offset) = self.address(to);
        let mut pattern = None;
        for (register, at) in pieces {
            let reused = pattern.filter(|&pattern| self.register_of(pattern) == register);
            let value =
                reused.unwrap_or_else(|| self.wide_number(register, u128::from_le_bytes([known as u8; 16])));
            self.ins().store(ACCESS, *pattern.insert(value), base, offset + at);
        }
    }

    /// The registers and offsets that cover a short, known length. None overlap, so that a load of what
    /// one of them stored is served from the store buffer.
    fn inline_pieces(&self, length: Value) -> Option<SmallVec<[(clif::Type, i32); 8]>> {
        let length = self.body.as_u64(length).filter(|&length| length <= MOST_INLINE_BYTES)? as u32;
        let (mut pieces, mut at) = (SmallVec::new(), 0);
        while at < length {
            // A pair of words has often just been stored one by one.
            let is_wide = length > 16 && length - at >= 16;
            let register = if is_wide { types::I8X16 } else { integer_of(1 << (length - at).min(8).ilog2()) };
            pieces.push((register, at as i32));
            at += register.bytes();
        }
        Some(pieces)
    }

    fn call_with_length(&mut self, inst: Inst, first: Value, second: Value, length: Value) {
        let arguments =
            [first, second, length].map(|argument| match self.body.type_of(argument).is_pointer() {
                true => self.value(argument),
                false => self.extended(argument, types::I64, false),
            });
        self.call_native(self.source.transfer_routine(self.linker, self.body, inst), &arguments, &[]);
    }
}

/// The least integer register that holds so many bytes.
fn integer_of(bytes: u32) -> clif::Type {
    parts::integer_register(8 * bytes).expect("a part has at most 16 bytes")
}

/// Cranelift's name for an atomic operation on integers, if it has that one.
pub(crate) fn atomic_operation(op: RmwOp) -> Option<AtomicRmwOp> {
    Some(match op {
        RmwOp::Xchg => AtomicRmwOp::Xchg,
        RmwOp::Add => AtomicRmwOp::Add,
        RmwOp::Sub => AtomicRmwOp::Sub,
        RmwOp::And => AtomicRmwOp::And,
        RmwOp::Nand => AtomicRmwOp::Nand,
        RmwOp::Or => AtomicRmwOp::Or,
        RmwOp::Xor => AtomicRmwOp::Xor,
        RmwOp::Max => AtomicRmwOp::Smax,
        RmwOp::Min => AtomicRmwOp::Smin,
        RmwOp::UMax => AtomicRmwOp::Umax,
        RmwOp::UMin => AtomicRmwOp::Umin,
        _ => return None,
    })
}
