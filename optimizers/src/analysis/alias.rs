//! Alias analysis: may two accesses touch the same bytes?
//!
//! It compares offsets from one base, then the objects that the addresses are derived from (allocas,
//! globals, `noalias` parameters, fresh allocations), and then the accesses' types.

use jit_host_ir::{
    AttributeSet, AttributeValue, Attributes, Body, Cfg, Effects, Function, Inst, Intrinsic, Known, Module,
    Op, SymbolId, Value, ValueKind, fold,
};
use rustc_hash::FxHashMap;

use super::tbaa::{Tag, Tbaa};
use super::{alloca_size, is_flat, split_offset};
use crate::exits::state::is_exit;
use crate::exits::state_start;
use crate::table::{Table, per_inst};

/// The bytes that an instruction accesses.
#[derive(Clone, Copy, Debug)]
pub struct Location {
    /// The address, but for its constant offset.
    pub base: Value,
    /// The distance of the first byte from `base`.
    pub offset: i64,
    /// The number of bytes, or more.
    pub size: u64,
    object: Object,
    tag: Option<Tag>,
    is_invariant: bool,
}

impl Location {
    /// Is every byte of the other one of these? This one's size must be exact.
    pub fn covers(&self, other: &Self) -> bool {
        let end = u64::try_from(other.offset.wrapping_sub(self.offset))
            .ok()
            .and_then(|start| start.checked_add(other.size));
        self.base == other.base && end.is_some_and(|end| end <= self.size)
    }
}

/// What an address is derived from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Object {
    Unknown,
    /// A parameter, which cannot point into anything that this call creates.
    Parameter,
    Global(SymbolId),
    /// Memory that is reached only through this value and what is derived from it.
    Own(Value),
}

/// The alias analysis of one body. It stays true while values are replaced with equal ones.
pub struct Aliases<'a> {
    module: &'a Module,
    attributes: Attributes,
    objects: Table<Inst, Object>,
    /// For each own object whose address gets where it cannot be followed, whether it may be read or written from there.
    escaped: FxHashMap<Value, Effects>,
    tbaa: Tbaa,
    /// For each entry of the body's details, the tag and whether it marks an invariant load.
    tags: Vec<(Option<Tag>, bool)>,
}

impl<'a> Aliases<'a> {
    /// Analyzes a function's body.
    pub fn new(module: &'a Module, function: SymbolId, body: &Body, cfg: &Cfg) -> Self {
        let attributes =
            module[function].as_function().map(|function| function.attributes.clone()).unwrap_or_default();
        let mut tbaa = Tbaa::default();
        let tags = body.all_details().iter().map(|details| {
            let tag = details.attachments.get("tbaa").and_then(|tag| tbaa.tag(tag));
            (tag, details.attachments.get("invariant.load").is_some())
        });
        let (tags, objects) = (tags.collect(), per_inst(body, Object::Unknown));
        let mut aliases = Self { module, attributes, objects, escaped: FxHashMap::default(), tbaa, tags };
        for &inst in cfg.reverse_postorder().iter().flat_map(|&block| body.insts(block)) {
            aliases.objects[inst] = match body[inst].op {
                Op::Alloca(..) => Object::Own(inst.into()),
                Op::Gep(_) if is_flat(body[inst].ty) => aliases.object(body, body.operands(inst)[0]),
                // An allocator keeps its own pointers to what it hands out.
                Op::Call(_) | Op::Invoke(_) if body.details(inst).attributes.result().has(Known::NoAlias) => {
                    aliases.escaped.insert(inst.into(), Effects::COPY);
                    Object::Own(inst.into())
                }
                _ => continue,
            };
        }
        body.all_insts().for_each(|inst| aliases.note_escapes(body, inst));
        aliases
    }

    fn note_escapes(&mut self, body: &Body, inst: Inst) {
        use Intrinsic::*;
        let kept = match body[inst].op {
            Op::Load(_)
            | Op::ICmp(_)
            | Op::Intrinsic(Memcpy | MemcpyInline | Memmove | Memset | MemsetInline) => return,
            Op::Gep(_) if is_flat(body[inst].ty) => return,
            Op::Store(_) => &body.operands(inst)[..1],
            _ => &body.operands(inst)[..state_start(body, inst)],
        };
        for (position, &operand) in kept.iter().enumerate().filter(|(_, operand)| !operand.is_constant()) {
            if let Object::Own(object) = self.object(body, operand) {
                *self.escaped.entry(object).or_insert(Effects::PURE) |= access_kept(body, inst, position);
            }
        }
    }

    #[inline]
    fn object(&self, body: &Body, address: Value) -> Object {
        match address.kind() {
            ValueKind::Inst(inst) => self.objects[inst],
            ValueKind::Param(index) if self.attributes.param(index as usize).has(Known::NoAlias) => {
                Object::Own(address)
            }
            ValueKind::Param(_) => Object::Parameter,
            _ => {
                let symbol = body
                    .as_constant(address)
                    .and_then(|address| fold::address(self.module.types(), address).0.as_symbol());
                symbol
                    .filter(|&symbol| self.module[symbol].as_global().is_some())
                    .map_or(Object::Unknown, Object::Global)
            }
        }
    }

    /// What a load reads or a store writes.
    #[inline]
    pub fn location(&self, body: &Body, access: Inst) -> Option<Location> {
        let (address, ty) = match (body[access].op, body.operands(access)) {
            (Op::Load(kind), &[address]) if kind.is_plain() => (address, body[access].ty),
            (Op::Store(kind), &[value, address]) if kind.is_plain() => (address, body.type_of(value)),
            _ => return None,
        };
        let (tag, is_invariant) =
            self.tags.get(body[access].details.as_u32() as usize).copied().unwrap_or_default();
        Some(Location {
            tag,
            is_invariant,
            ..self.bytes_at(body, address, self.module.types().layout(ty)?.store_size)
        })
    }

    #[inline]
    fn bytes_at(&self, body: &Body, address: Value, size: u64) -> Location {
        let (base, offset) = split_offset(body, address);
        Location { base, offset, size, object: self.object(body, base), tag: None, is_invariant: false }
    }

    /// The very bytes that a plain store or transfer writes.
    pub fn written(&self, body: &Body, inst: Inst) -> Option<Location> {
        use Intrinsic::*;
        match (body[inst].op, body.operands(inst)) {
            (Op::Store(_), _) => self.location(body, inst),
            (Op::Intrinsic(Memcpy | Memmove | Memset), &[to, _, size, volatile])
                if body.as_u64(volatile)? == 0 =>
            {
                Some(self.bytes_at(body, to, body.as_u64(size)?))
            }
            _ => None,
        }
    }

    /// May an instruction see any byte of a location that is written?
    pub fn may_read(&self, body: &Body, inst: Inst, written: &Location) -> bool {
        use Intrinsic::*;
        let effects = effects(self.module, body, inst);
        match (body[inst].op, body.operands(inst)) {
            (Op::Load(_), _) => self.location(body, inst).is_none_or(|read| self.may_overlap(&read, written)),
            (Op::Intrinsic(Memcpy | MemcpyInline | Memmove), &[_, from, size, _]) => {
                let read = self.bytes_at(body, from, body.as_u64(size).unwrap_or(u64::MAX));
                effects.contains(Effects::KEPT) || self.may_overlap(&read, written)
            }
            _ if is_exit(body, inst) => true,
            // A call copies its `byval` arguments, whatever its callee promises.
            (Op::Call(_), _) => self.can_reach(body, inst, written.object, Effects::READS),
            _ => {
                effects.contains(Effects::READS) && self.can_reach(body, inst, written.object, Effects::READS)
            }
        }
    }

    /// May an instruction change any byte of a location that is read?
    pub fn may_write(&self, body: &Body, inst: Inst, read: &Location) -> bool {
        use Intrinsic::*;
        let effects = effects(self.module, body, inst);
        if !effects.contains(Effects::WRITES) || self.is_constant(read) {
            return false;
        }
        match (body[inst].op, body.operands(inst)) {
            _ if !self.can_reach(body, inst, read.object, Effects::WRITES) => false,
            (Op::Store(_), _) => {
                self.location(body, inst).is_none_or(|written| self.may_overlap(&written, read))
            }
            (Op::Intrinsic(Memcpy | MemcpyInline | Memmove | Memset | MemsetInline), &[to, _, size, _]) => {
                let written = self.bytes_at(body, to, body.as_u64(size).unwrap_or(u64::MAX));
                effects.contains(Effects::KEPT) || self.may_overlap(&written, read)
            }
            _ => true,
        }
    }

    /// Can an instruction get at an object, to read it or to write it?
    fn can_reach(&self, body: &Body, inst: Inst, object: Object, access: Effects) -> bool {
        let is_lent = |&operand: &Value| !operand.is_constant() && self.object(body, operand) == object;
        self.is_exposed(object, access) || body.operands(inst).iter().any(is_lent)
    }

    /// May two locations share a byte?
    #[inline]
    pub fn may_overlap(&self, one: &Location, other: &Location) -> bool {
        if one.base == other.base {
            let distance = other.offset.wrapping_sub(one.offset);
            return distance.unsigned_abs() < if distance >= 0 { one.size } else { other.size };
        }
        let may_be_one_object = match (one.object, other.object) {
            (one, other) if one == other => true,
            (Object::Unknown, known) | (known, Object::Unknown) => self.is_exposed(known, Effects::COPY),
            (Object::Parameter, Object::Global(_)) | (Object::Global(_), Object::Parameter) => true,
            _ => false,
        };
        may_be_one_object && one.tag.zip(other.tag).is_none_or(|(one, other)| self.tbaa.may_alias(one, other))
    }

    /// Can the location be read anywhere in the function without a fault?
    pub fn is_dereferenceable(&self, body: &Body, location: &Location) -> bool {
        let types = self.module.types();
        let extent = || match location.base.kind() {
            ValueKind::Inst(inst) => Some((0, alloca_size(types, body, inst)?)),
            ValueKind::Param(index) => {
                Some((0, self.attributes.param(index as usize).int_of(Known::Dereferenceable)?))
            }
            _ => {
                let (base, start) = fold::address(types, body.as_constant(location.base)?);
                let symbol = &self.module[base.as_symbol()?];
                let global = symbol.as_global().filter(|_| !symbol.linkage.is_interposable())?;
                Some((start, types.layout(global.ty)?.size))
            }
        };
        extent().is_some_and(|(start, size)| {
            let first = u64::try_from(start.saturating_add(location.offset));
            first.is_ok_and(|first| first.saturating_add(location.size) <= size)
        })
    }

    #[inline]
    fn is_exposed(&self, object: Object, access: Effects) -> bool {
        let Object::Own(value) = object else { return true };
        self.escaped.get(&value).is_some_and(|allowed| allowed.intersects(access))
    }

    fn is_constant(&self, location: &Location) -> bool {
        match location.object {
            _ if location.is_invariant => true,
            Object::Global(symbol) => self.module[symbol].as_global().is_some_and(|global| global.constant),
            Object::Own(value) => {
                matches!(value.kind(), ValueKind::Param(index) if self.attributes.param(index as usize).has(Known::ReadOnly))
            }
            _ => false,
        }
    }
}

/// What an instruction may do, with what the attributes of a call and its callee promise.
#[inline]
pub fn effects(module: &Module, body: &Body, inst: Inst) -> Effects {
    let Op::Call(_) = body[inst].op else { return body.effects(inst) };
    let callee = body.direct_callee(inst).and_then(|callee| module[callee].as_function());
    let details = body.details(inst);
    let sets = [Some(&details.attributes), callee.map(|callee| &callee.attributes)];
    let sets = || sets.iter().flatten().map(|attributes| attributes.function());
    // No promise about memory covers the floating-point environment, or what a bundle asks for.
    if sets().any(|set| set.has(Known::StrictFp)) || !details.bundles.is_empty() {
        return Effects::ANYTHING;
    }
    let mut effects =
        sets().fold(Effects::COPY, |effects, set| effects & memory_effects(set)) | Effects::PINNED;
    if !effects.contains(Effects::READS) && copies_an_argument(&details.attributes, callee) {
        effects |= Effects::READS;
    }
    if ![Known::NoUnwind, Known::WillReturn].into_iter().all(|promise| sets().any(|set| set.has(promise))) {
        effects |= Effects::EXITS | Effects::KEPT;
    }
    effects
}

/// Is it a call that promises, or whose callee does, to write nothing but `errno`?
pub(crate) fn writes_only_errno(module: &Module, body: &Body, inst: Inst) -> bool {
    let promises = |attributes: &Attributes| match attributes.function().get(Known::Memory) {
        Some(AttributeValue::Arguments(text)) => {
            text.split(',').all(|item| !item.contains("write") || item.trim().starts_with("errnomem"))
        }
        _ => false,
    };
    let (details, callee) = (body.details(inst), body.direct_callee(inst));
    let declared = callee.and_then(|callee| module[callee].as_function()).map(|callee| &callee.attributes);
    matches!(body[inst].op, Op::Call(_))
        && details.bundles.is_empty()
        && declared.into_iter().chain([&details.attributes]).any(promises)
}

/// What may still be done through a pointer operand once its instruction has ended.
fn access_kept(body: &Body, inst: Inst, operand: usize) -> Effects {
    let is_call = matches!(body[inst].op, Op::Call(_) | Op::Invoke(_));
    if !is_call || !(1..=body.arguments(inst).len()).contains(&operand) {
        return Effects::COPY;
    }
    let promises = body.details(inst).attributes.param(operand - 1);
    let kept_by = |part: &str| match part.trim() {
        "none" | "address" | "address_is_null" => Effects::PURE,
        "read_provenance" => Effects::READS,
        _ => Effects::COPY,
    };
    match promises.get(Known::Captures) {
        Some(AttributeValue::Arguments(parts)) => {
            parts.split(',').fold(Effects::PURE, |all, part| all | kept_by(part))
        }
        _ if promises.has(Known::NoCapture) => Effects::PURE,
        _ => Effects::COPY,
    }
}

fn copies_an_argument(call: &Attributes, callee: Option<&Function>) -> bool {
    let declared = callee.map_or(&[][..], |callee| callee.attributes.params());
    call.params().iter().chain(declared).any(|set| set.has(Known::ByVal))
}

fn memory_effects(set: &AttributeSet) -> Effects {
    match set.get(Known::Memory) {
        Some(AttributeValue::Arguments(text)) if text == "none" => Effects::PURE,
        Some(AttributeValue::Arguments(text)) if !text.contains("write") => Effects::READS,
        _ if set.has(Known::ReadNone) => Effects::PURE,
        _ if set.has(Known::ReadOnly) => Effects::READS,
        _ => Effects::COPY,
    }
}
