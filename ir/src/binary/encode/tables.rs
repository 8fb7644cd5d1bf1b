//! The tables at the start of the index. Each method writes a reference, and adds the entry if it is new.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::binary::wire::Sink;
use crate::binary::{attribute_tag, op_tag, type_tag};
use crate::{
    Access, Align, AttributeSet, AttributeValue, Attributes, Flags, InstData, Name, Op, Symbol, Type,
    TypeKind, Types,
};

pub(super) struct Tables<'a> {
    context: &'a Types,
    names: Table<Name>,
    types: Table<Type>,
    sets: Table<AttributeSet>,
    attributes: Table<Attributes>,
    heads: Table<(Op, Type, Flags, usize, bool)>,
    /// These two are keyed by their encoding.
    shapes: Table<Vec<u8>>,
    profiles: Table<Vec<u8>>,
}

struct Table<K> {
    positions: FxHashMap<K, u32>,
    entries: Sink,
}

impl<K: Hash + Eq> Table<K> {
    fn new() -> Self {
        Self { positions: FxHashMap::default(), entries: Sink::default() }
    }

    fn add(&mut self, key: K, entry: &Sink) -> u32 {
        let next = self.positions.len() as u32;
        *self.positions.entry(key).or_insert_with(|| {
            self.entries.raw(&entry.0);
            next
        })
    }

    fn write(&self, out: &mut Sink) {
        out.count(self.positions.len()).raw(&self.entries.0);
    }
}

/// The position of `$key` in a table. If it is new, `$encode` writes its entry, and may add others first.
macro_rules! position {
    ($table:expr, $key:expr, |$entry:ident| $encode:expr) => {
        $table.positions.get($key).copied().unwrap_or_else(|| {
            let $entry = &mut Sink::default();
            $encode;
            $table.add($key.to_owned().into(), $entry)
        })
    };
}

impl<'a> Tables<'a> {
    pub(super) fn new(context: &'a Types) -> Self {
        Self {
            context,
            names: Table::new(),
            types: Table::new(),
            sets: Table::new(),
            attributes: Table::new(),
            heads: Table::new(),
            shapes: Table::new(),
            profiles: Table::new(),
        }
    }

    pub(super) fn finish(self) -> Sink {
        let mut out = Sink::default();
        self.names.write(&mut out);
        self.types.write(&mut out);
        self.sets.write(&mut out);
        self.attributes.write(&mut out);
        self.heads.write(&mut out);
        self.shapes.write(&mut out);
        self.profiles.write(&mut out);
        out
    }

    fn name_position(&mut self, name: &str) -> u32 {
        position!(self.names, name, |entry| entry.bytes(name))
    }

    pub(super) fn name<'s>(&mut self, out: &'s mut Sink, name: &str) -> &'s mut Sink {
        out.number(self.name_position(name))
    }

    pub(super) fn optional_name<'s>(&mut self, out: &'s mut Sink, name: Option<&str>) -> &'s mut Sink {
        out.optional(name.map(|name| self.name_position(name)))
    }

    fn names(&mut self, out: &mut Sink, names: &[Name]) {
        out.count(names.len());
        names.iter().for_each(|name| _ = self.name(out, name));
    }

    pub(super) fn ty<'s>(&mut self, out: &'s mut Sink, ty: Type) -> &'s mut Sink {
        out.number(position!(self.types, &ty, |entry| self.type_entry(entry, ty)))
    }

    fn types<'s>(&mut self, out: &'s mut Sink, types: &[Type]) -> &'s mut Sink {
        types.iter().fold(out.count(types.len()), |out, &ty| self.ty(out, ty))
    }

    fn type_entry<'s>(&mut self, out: &'s mut Sink, ty: Type) -> &'s mut Sink {
        use type_tag::*;
        match self.context.kind(ty) {
            Some(&TypeKind::Vector { element, length, scalable }) => {
                self.ty(out.byte(VECTOR), element).number(length).flags([scalable])
            }
            Some(&TypeKind::Array { element, length }) => self.ty(out.byte(ARRAY), element).number(length),
            Some(TypeKind::Struct(shape)) => {
                out.byte(STRUCT).flags([shape.name.is_some(), shape.fields.is_some(), shape.packed]);
                shape.name.iter().for_each(|name| _ = out.bytes(&**name));
                shape.fields.iter().fold(out, |out, fields| self.types(out, fields))
            }
            Some(TypeKind::Function(signature)) => {
                self.ty(out.byte(FUNCTION), signature.result);
                self.types(out, &signature.params).flags([signature.variadic])
            }
            Some(TypeKind::Target { name, types, integers }) => {
                self.types(out.byte(TARGET).bytes(&**name), types).count(integers.len());
                integers.iter().fold(out, |out, &integer| out.number(integer))
            }
            None => match (ty, ty.int_bits(), ty.float_kind(), ty.address_space()) {
                (_, Some(bits), ..) => out.byte(INT).number(bits),
                (_, _, Some(format), _) => self.name(out.byte(FLOAT), format.keyword()),
                (.., Some(space)) => out.byte(POINTER).number(space),
                (Type::LABEL, ..) => out.byte(LABEL),
                (Type::METADATA, ..) => out.byte(METADATA),
                (Type::TOKEN, ..) => out.byte(TOKEN),
                _ => out.byte(VOID),
            },
        }
    }

    pub(super) fn attributes(&mut self, out: &mut Sink, attributes: &Attributes) {
        out.number(position!(self.attributes, attributes, |entry| {
            [attributes.function(), attributes.result()].into_iter().for_each(|set| self.set(entry, set));
            entry.count(attributes.params().len());
            attributes.params().iter().for_each(|set| self.set(entry, set));
        }));
    }

    fn set(&mut self, out: &mut Sink, set: &AttributeSet) {
        use attribute_tag::*;
        out.number(position!(self.sets, set, |entry| {
            entry.count(set.iter().len());
            for attribute in set.iter() {
                self.name(entry, &attribute.name);
                match &attribute.value {
                    AttributeValue::None => entry.byte(NONE),
                    AttributeValue::Int(number) => entry.byte(INT).number(*number),
                    AttributeValue::Type(ty) => self.ty(entry.byte(TYPE), *ty),
                    AttributeValue::Arguments(text) => self.name(entry.byte(ARGUMENTS), text),
                    AttributeValue::String(text) => self.name(entry.byte(STRING), text),
                };
            }
        }));
    }

    /// All of an instruction but its operands and details. A module has few that differ.
    pub(super) fn head(&mut self, out: &mut Sink, data: &InstData, operands: usize, has_details: bool) {
        out.number(position!(self.heads, &(data.op, data.ty, data.flags, operands, has_details), |entry| {
            self.op(entry, data.op, data.flags);
            self.ty(entry, data.ty).count(operands).flags([has_details]);
        }));
    }

    /// Writes an opcode in place.
    pub(super) fn op(&mut self, out: &mut Sink, op: Op, flags: Flags) {
        use op_tag::*;
        match op {
            Op::Binary(op) => self.name(out.byte(BINARY), op.keyword()),
            Op::FNeg => out.byte(FNEG),
            Op::Cast(op) => self.name(out.byte(CAST), op.keyword()),
            Op::ICmp(predicate) => self.name(out.byte(ICMP), predicate.keyword()),
            Op::FCmp(predicate) => self.name(out.byte(FCMP), predicate.keyword()),
            Op::Select => out.byte(SELECT),
            Op::Freeze => out.byte(FREEZE),
            Op::Phi => out.byte(PHI),
            Op::Alloca(ty, align) => self.ty(out.byte(ALLOCA), ty).number(align.bytes()),
            Op::Load(access) => self.access(out.byte(LOAD), access),
            Op::Store(access) => self.access(out.byte(STORE), access),
            Op::Gep(ty) => self.ty(out.byte(GEP), ty),
            Op::Fence(ordering) => self.name(out.byte(FENCE), ordering.keyword()),
            Op::CmpXchg(access, failure) => {
                self.access(out.byte(CMPXCHG), access);
                self.name(out, failure.keyword())
            }
            Op::AtomicRmw(op, access) => {
                self.name(out.byte(ATOMIC_RMW), op.keyword());
                self.access(out, access)
            }
            Op::ExtractValue => out.byte(EXTRACT_VALUE),
            Op::InsertValue => out.byte(INSERT_VALUE),
            Op::ExtractElement => out.byte(EXTRACT_ELEMENT),
            Op::InsertElement => out.byte(INSERT_ELEMENT),
            Op::ShuffleVector => out.byte(SHUFFLE_VECTOR),
            Op::Call(ty) => self.ty(out.byte(CALL), ty),
            Op::Intrinsic(intrinsic) => self.name(out.byte(INTRINSIC), intrinsic.keyword()),
            Op::VaArg => out.byte(VA_ARG),
            Op::LandingPad => out.byte(LANDING_PAD),
            Op::DebugRecord(kind, list) => self.name(out.byte(DEBUG_RECORD), kind.keyword()).optional(list),
            Op::Ret => out.byte(RET),
            Op::Jump => out.byte(JUMP),
            Op::Branch => out.byte(BRANCH),
            Op::Switch => out.byte(SWITCH),
            Op::IndirectBr => out.byte(INDIRECT_BR),
            Op::Invoke(ty) => self.ty(out.byte(INVOKE), ty),
            Op::CallBr(ty) => self.ty(out.byte(CALL_BR), ty),
            Op::Resume => out.byte(RESUME),
            Op::Unreachable => out.byte(UNREACHABLE),
        }
        .number(flags.bits());
    }

    fn access<'s>(&mut self, out: &'s mut Sink, access: Access) -> &'s mut Sink {
        out.number(access.align.bytes()).flags([access.volatile]);
        self.optional_name(out, access.ordering.map(|ordering| ordering.keyword()))
    }

    /// All of a metadata node but its operands.
    pub(super) fn shape(&mut self, out: &mut Sink, node: &crate::metadata::Node) {
        let entry = &mut Sink::default();
        self.name(entry, &node.kind).flags([node.distinct, node.labels.is_some()]);
        node.labels.iter().for_each(|labels| self.names(entry, labels));
        out.number(self.shapes.add(entry.0.clone(), entry));
    }

    /// The properties that many symbols have in common.
    pub(super) fn profile(&mut self, out: &mut Sink, symbol: &Symbol) {
        let entry = &mut Sink::default();
        self.name(entry.word(symbol.unit.0), symbol.linkage.keyword());
        self.name(entry, symbol.visibility.keyword());
        self.optional_name(entry, symbol.unnamed_address.map(|unnamed| unnamed.keyword()));
        self.optional_name(entry.flags([symbol.dso_local]), symbol.thread_local.map(|model| model.keyword()));
        entry.number(symbol.address_space).optional(symbol.align.map(Align::bytes));
        self.optional_name(entry, symbol.section.as_deref());
        self.names(entry, &symbol.remarks);
        out.number(self.profiles.add(entry.0.clone(), entry));
    }
}
