//! What lowering holds for each value, and how that becomes registers where it is used.

use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::{self as clif, InstBuilder, MemFlagsData, types};
use cranelift_entity::EntityRef;
use jit_host_ir::{Constant, Inst, Op, Type, Value, ValueKind};
use smallvec::SmallVec;

use super::{HEAP, Lowering};
use crate::constant::resolve;
use crate::parts::{self, LIMB_BITS, Simd};
use crate::portable::{self, Table};

pub(super) type Values = SmallVec<[clif::Value; 4]>;

/// A longer struct gets a table, so that visiting all its fields does not take quadratic time.
const MOST_FIELDS_COUNTED: usize = 16;

/// A value, perhaps not yet in any register.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Held {
    /// It has no parts, or is not lowered yet.
    Nothing,
    One(clif::Value),
    /// A range of the pool.
    Many(u32, u32),
    /// A narrow integer that is also at hand extended to 64 bits.
    Extended {
        narrow: clif::Value,
        wide: clif::Value,
        signed: bool,
    },
    /// The bits of a constant of up to 64 bits.
    Number(u64),
    /// A register plus a constant.
    Offset(clif::Value, i32),
    /// An address in the frame.
    Slot(clif::StackSlot, i32),
    /// An address this far from the frame pointer, in a function whose frame slides.
    Pinned(i32),
}

/// What the last few instructions put in registers, and the next ones may share. It is forgotten at each
/// call and each block, so that it never has to be spilled.
#[derive(Default)]
pub(super) struct Recent {
    /// Some address in the heap, from which any other is one displacement away, and its age.
    anchor: Option<(clif::Value, u64, u32)>,
    sums: SmallVec<[(Held, clif::Value); 8]>,
}

impl Recent {
    /// For how many instructions an anchor is worth its register.
    const ANCHOR_LIFE: u32 = 8;

    #[inline]
    pub fn age(&mut self) {
        self.anchor = self
            .anchor
            .filter(|anchor| anchor.2 < Self::ANCHOR_LIFE)
            .map(|(value, at, age)| (value, at, age + 1));
    }
}

impl Lowering<'_> {
    #[inline]
    pub(super) fn held(&mut self, value: Value) -> Held {
        match value.kind() {
            ValueKind::Inst(inst) => self.insts[inst.index()],
            ValueKind::Param(index) => self.params[index as usize],
            ValueKind::Constant(id) => self.constants[id.index()].unwrap_or_else(|| {
                let held = self.constant(&self.body.constants()[id.index()]);
                self.constants[id.index()] = matches!(held, Held::Number(_)).then_some(held);
                held
            }),
            ValueKind::Block(_) => Held::Nothing,
        }
    }

    /// The register of a scalar that has one part.
    #[inline]
    pub(super) fn value(&mut self, value: Value) -> clif::Value {
        match self.held(value) {
            Held::One(register) => register,
            held => self.materialize(held, self.body.type_of(value)),
        }
    }

    /// The parts of any value.
    pub(super) fn values(&mut self, value: Value) -> Values {
        let held = self.held(value);
        self.materialize_all(held, self.body.type_of(value))
    }

    pub(super) fn materialize_all(&mut self, held: Held, ty: Type) -> Values {
        match held {
            Held::Nothing => Values::new(),
            Held::Many(start, end) => self.pool[start as usize..end as usize].into(),
            _ => smallvec::smallvec![self.materialize(held, ty)],
        }
    }

    pub(crate) fn materialize(&mut self, held: Held, ty: Type) -> clif::Value {
        match held {
            Held::One(register) | Held::Extended { narrow: register, .. } | Held::Offset(register, 0) => {
                register
            }
            Held::Number(address) if self.heap.contains(&address) && ty.is_pointer() => {
                self.heap_address(address)
            }
            Held::Number(bits) => self.number(parts::register(ty).unwrap_or(types::I64), bits),
            Held::Slot(slot, offset) => self.ins().stack_addr(types::I64, slot, offset),
            Held::Pinned(offset) => {
                let frame = self.ins().get_frame_pointer(types::I64);
                self.ins().iadd_imm_s(frame, i64::from(offset))
            }
            Held::Offset(base, offset) => {
                if let Some(&(_, sum)) = self.recent.sums.iter().find(|&&(known, _)| known == held) {
                    return sum;
                }
                let sum = self.ins().iadd_imm_s(base, i64::from(offset));
                if self.recent.sums.len() == self.recent.sums.inline_size() {
                    self.recent.sums.remove(0);
                }
                self.recent.sums.push((held, sum));
                sum
            }
            Held::Nothing | Held::Many(..) => unreachable!("a value of type {ty:?} is not one register"),
        }
    }

    /// A register and a displacement that add up to a pointer.
    pub(super) fn base_and_offset(&mut self, pointer: Held) -> (clif::Value, i32) {
        match pointer {
            Held::Offset(base, offset) => (base, offset),
            Held::Number(address) if self.heap.contains(&address) => {
                let near = self.recent.anchor.and_then(|(anchor, at, _)| {
                    // In portable code, only the words of the table keep their distances.
                    let stays = |table: &Table| table.is_word(at as usize) && table.is_word(address as usize);
                    self.linker.table().is_none_or(stays).then_some(())?;
                    Some((anchor, at, small_offset(address.wrapping_sub(at) as i64)?))
                });
                let (anchor, at, offset) = near.unwrap_or_else(|| (self.heap_address(address), address, 0));
                self.recent.anchor = Some((anchor, at, 0));
                (anchor, offset)
            }
            _ => (self.materialize(pointer, Type::PTR), 0),
        }
    }

    /// A pointer or a 64-bit integer plus a constant, which takes no instruction if it can be helped.
    pub(super) fn displaced(&mut self, held: Held, bytes: i64) -> Held {
        let sum = |offset: i32| small_offset(bytes.wrapping_add(offset.into()));
        let folded = match held {
            _ if bytes == 0 => Some(held),
            Held::Number(address) => Some(Held::Number(address.wrapping_add(bytes as u64))),
            Held::One(base) => sum(0).map(|offset| Held::Offset(base, offset)),
            Held::Offset(base, offset) => sum(offset).map(|offset| Held::Offset(base, offset)),
            Held::Pinned(offset) => sum(offset).map(Held::Pinned),
            // Cranelift wants an address in a slot to stay within it.
            Held::Slot(slot, offset) => sum(offset)
                .filter(|&offset| (offset as u32) < self.cursor.func.sized_stack_slots[slot].size)
                .map(|offset| Held::Slot(slot, offset)),
            _ => None,
        };
        folded.unwrap_or_else(|| {
            let base = self.materialize(held, Type::PTR);
            Held::One(self.ins().iadd_imm_s(base, bytes))
        })
    }

    /// An address that the IR does not name.
    pub(super) fn own_address(&mut self, address: usize) -> clif::Value {
        let Some(word) = portable::word_for(self.linker, address) else {
            return self.number(types::I64, address as u64);
        };
        let (base, offset) = self.base_and_offset(Held::Number(word as u64));
        self.ins().load(types::I64, super::memory::ACCESS, base, offset)
    }

    fn heap_address(&mut self, address: u64) -> clif::Value {
        let function = &mut *self.cursor.func;
        let name = clif::ExternalName::User(
            function.declare_imported_user_function(clif::UserExternalName::new(HEAP, 0)),
        );
        let offset = ((address - self.heap.start) as i64).into();
        let symbol = function.create_global_value(clif::GlobalValueData::Symbol {
            name,
            offset,
            colocated: true,
            tls: false,
        });
        self.ins().symbol_value(types::I64, symbol)
    }

    /// A constant register, whose bits beyond the first 64 are zero.
    pub(crate) fn number(&mut self, register: clif::Type, bits: u64) -> clif::Value {
        match register {
            types::F32 => self.ins().f32const(Ieee32::with_bits(bits as u32)),
            types::F64 => self.ins().f64const(Ieee64::with_bits(bits)),
            _ if register.bits() == 128 => self.wide_number(register, bits.into()),
            _ => self.ins().iconst(register, (bits & u64::MAX >> (64 - register.bits())) as i64),
        }
    }

    /// Any constant register.
    pub(super) fn wide_number(&mut self, register: clif::Type, bits: u128) -> clif::Value {
        if register.is_vector() {
            let constant = self.cursor.func.dfg.constants.insert(bits.to_le_bytes().as_slice().into());
            self.ins().vconst(register, constant)
        } else if register == types::I128 {
            let [low, high] = [bits as u64, (bits >> 64) as u64].map(|half| self.number(types::I64, half));
            self.ins().iconcat(low, high)
        } else {
            self.number(register, bits as u64)
        }
    }

    fn constant(&mut self, constant: &Constant) -> Held {
        if let Some(bits) = constant.as_u64() {
            return Held::Number(bits);
        }
        let resolved = resolve(self.types, constant, self.linker);
        let constant = self.or_fail(resolved, Constant::zero(constant.ty));
        if constant.ty.scalar_bits().is_some_and(|bits| bits <= 64) {
            return Held::Number(constant.as_u64().unwrap_or(0));
        }
        let mut values = Values::new();
        self.constant_parts(&constant, &mut values);
        self.hold(&values)
    }

    /// Appends the parts of a constant that holds only numbers.
    fn constant_parts(&mut self, constant: &Constant, values: &mut Values) {
        let (ty, types) = (constant.ty, self.types);
        let member = |index: u64| constant.member(types, index);
        if ty.is_scalar() {
            let limbs = constant.as_wide_bits().unwrap_or_default().to_u64_digits();
            let limb = |index: u32| u128::from(limbs.get(index as usize).copied().unwrap_or(0));
            for part in parts::parts(types, ty) {
                let first = part.offset * 8 / LIMB_BITS;
                values.push(self.wide_number(part.register, limb(first) | limb(first + 1) << LIMB_BITS));
            }
        } else if let Some(simd) = Simd::of(types, ty) {
            let (width, count) = (simd.chunk.lane_bits(), simd.chunk.lane_count());
            let scale = if simd.is_mask { u64::MAX >> (64 - width) } else { 1 };
            let lane = |index: u32| member(index.into()).and_then(|lane| lane.as_u64()).unwrap_or(0) * scale;
            for chunk in 0..simd.chunks() {
                let bits = (0..count).map(|at| u128::from(lane(chunk * count + at)) << (at * width)).sum();
                values.push(self.wide_number(simd.chunk, bits));
            }
        } else if parts::size(types, ty) != 0 {
            (0..).map_while(member).for_each(|member| self.constant_parts(&member, values));
        }
    }

    /// A value with these parts.
    pub(super) fn hold(&mut self, values: &[clif::Value]) -> Held {
        match *values {
            [] => Held::Nothing,
            [only] => Held::One(only),
            _ => {
                self.pool.extend_from_slice(values);
                Held::Many((self.pool.len() - values.len()) as u32, self.pool.len() as u32)
            }
        }
    }

    /// A value of zeroes, to stand for one that could not be lowered or is never reached.
    pub(super) fn placeholder(&mut self, ty: Type) -> Held {
        let zeroes: Values =
            parts::parts(self.types, ty).iter().map(|part| self.number(part.register, 0)).collect();
        self.hold(&zeroes)
    }

    /// The value that is made of these members or limbs, or a copy of the one operand.
    pub(super) fn join(&mut self, ty: Type, members: &[Value]) -> Held {
        if let &[only] = members
            && self.body.type_of(only) == ty
        {
            return self.held(only);
        }
        let mut values = Values::new();
        members.iter().for_each(|&member| values.extend(self.values(member)));
        match Simd::of(self.types, ty) {
            Some(simd) => self.build_vector(simd, &values),
            None => self.hold(&values),
        }
    }

    /// Where among a value's parts those of a nested member start. An integer's members are its limbs.
    fn first_part(&mut self, whole: Value, path: &[Value]) -> usize {
        let (body, mut first) = (self.body, 0);
        let mut ty = body.type_of(whole);
        for index in path.iter().map(|&index| body.as_u64(index).unwrap_or(0)) {
            let (skipped, member) = self.member_parts(ty, index).unwrap_or((index as usize, ty));
            (first, ty) = (first + skipped, member);
        }
        first
    }

    fn member_parts(&mut self, ty: Type, index: u64) -> Option<(usize, Type)> {
        let types = self.types;
        if types.field_offsets(ty).len() <= MOST_FIELDS_COUNTED {
            return parts::member_parts(types, ty, index);
        }
        let starts = self.field_starts.entry(ty).or_insert_with(|| {
            let counts = parts::members(types, ty).map(|(field, _)| parts::parts(types, field).len());
            counts.scan(0, |next, count| Some(std::mem::replace(next, *next + count))).collect()
        });
        Some((*starts.get(index as usize)?, types.member(ty, index)?))
    }

    pub(super) fn extract_value(&mut self, inst: Inst) -> Held {
        let operands = self.body.operands(inst);
        let first = self.first_part(operands[0], &operands[1..]) as u32;
        match (self.held(operands[0]), parts::parts(self.types, self.body[inst].ty).len() as u32) {
            (_, 0) => Held::Nothing,
            (Held::Many(start, _), 1) => Held::One(self.pool[(start + first) as usize]),
            (Held::Many(start, _), count) => Held::Many(start + first, start + first + count),
            (whole, _) => whole,
        }
    }

    pub(super) fn insert_value(&mut self, inst: Inst) -> Held {
        let operands = self.body.operands(inst);
        let first = self.first_part(operands[0], &operands[2..]);
        let member = self.values(operands[1]);
        // An earlier insertion has its parts to itself, so its only user may take them over.
        if let Some(earlier) =
            operands[0].as_inst().filter(|&earlier| self.body[earlier].op == Op::InsertValue)
            && self.uses.of(earlier).count == 1
            && let held @ Held::Many(start, _) = self.insts[earlier.index()]
        {
            self.pool[start as usize + first..][..member.len()].copy_from_slice(&member);
            return held;
        }
        let mut whole = self.values(operands[0]);
        whole[first..][..member.len()].copy_from_slice(&member);
        self.hold(&whole)
    }

    #[inline]
    pub(super) fn register_of(&self, value: clif::Value) -> clif::Type {
        self.cursor.func.dfg.value_type(value)
    }

    /// The same bits in another register type of the same size.
    pub(super) fn reinterpret(&mut self, value: clif::Value, register: clif::Type) -> clif::Value {
        if self.register_of(value) == register {
            return value;
        }
        self.ins().bitcast(register, MemFlagsData::new().with_endianness(clif::Endianness::Little), value)
    }
}

/// An offset that leaves room in a displacement for the offsets of a value's parts.
fn small_offset(bytes: i64) -> Option<i32> {
    (bytes.unsigned_abs() < 1 << 30).then_some(bytes as i32)
}
