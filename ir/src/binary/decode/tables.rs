//! The tables at the start of the index, and references into them.

use crate::binary::wire::{Decoded, Source};
use crate::binary::{attribute_tag, op_tag, type_tag};
use crate::metadata::Node;
use crate::{
    Access, Align, Attribute, AttributeSet, AttributeValue, Attributes, BinaryOp, CastOp, Flags, FloatKind,
    FloatPredicate, Function, InstData, IntPredicate, Intrinsic, Linkage, Name, Op, Ordering, RecordKind,
    RmwOp, Signature, StructType, Symbol, SymbolKind, ThreadLocalModel, Type, TypeKind, Types, Unit,
    UnnamedAddress, Visibility, limits,
};

pub(super) struct Tables {
    pub(super) context: Types,
    names: Vec<Name>,
    types: Vec<Type>,
    pub(super) attributes: Vec<Attributes>,
    pub(super) heads: Vec<Head>,
    /// Metadata nodes without their operands.
    pub(super) shapes: Vec<Node>,
    /// Symbols without a name, a comdat, metadata or a kind of their own.
    pub(super) profiles: Vec<Symbol>,
}

/// All of an instruction but its operands and details.
pub(super) struct Head {
    pub(super) data: InstData,
    pub(super) operands: u32,
    pub(super) has_details: bool,
}

impl Tables {
    pub(super) fn decode(source: &mut Source, context: &Types) -> Decoded<Self> {
        let mut tables = Self {
            context: context.clone(),
            names: source.list(|source| source.text().map(Name::new))?,
            types: Vec::new(),
            attributes: Vec::new(),
            heads: Vec::new(),
            shapes: Vec::new(),
            profiles: Vec::new(),
        };
        for _ in 0..source.count()? {
            let ty = tables.type_entry(source)?;
            tables.types.push(ty);
        }
        let sets =
            source.list(|source| Ok(AttributeSet::from_iter(source.list(|it| tables.attribute(it))?)))?;
        let set = |source: &mut Source| source.entry(&sets).cloned();
        tables.attributes =
            source.list(|source| Ok(Attributes::new(set(source)?, set(source)?, source.list(set)?)))?;
        tables.heads = source.list(|source| tables.head(source))?;
        tables.shapes = source.list(|source| tables.shape(source))?;
        tables.profiles = source.list(|source| tables.profile(source))?;
        Ok(tables)
    }

    #[inline]
    pub(super) fn name(&self, source: &mut Source) -> Decoded<&Name> {
        source.entry(&self.names)
    }

    #[inline]
    pub(super) fn optional_name(&self, source: &mut Source) -> Decoded<Option<&Name>> {
        let name = |position: usize| Ok(self.names.get(position).ok_or("a name is missing")?);
        source.optional()?.map(name).transpose()
    }

    fn names(&self, source: &mut Source) -> Decoded<Vec<Name>> {
        source.list(|source| self.name(source).cloned())
    }

    pub(super) fn keyword<T>(&self, source: &mut Source, parse: fn(&str) -> Option<T>) -> Decoded<T> {
        known(self.name(source)?, parse)
    }

    fn optional_keyword<T>(&self, source: &mut Source, parse: fn(&str) -> Option<T>) -> Decoded<Option<T>> {
        self.optional_name(source)?.map(|name| known(name, parse)).transpose()
    }

    #[inline]
    pub(super) fn ty(&self, source: &mut Source) -> Decoded<Type> {
        source.entry(&self.types).copied()
    }

    fn types(&self, source: &mut Source) -> Decoded<Box<[Type]>> {
        source.list(|source| self.ty(source)).map(Box::from)
    }

    fn type_entry(&self, source: &mut Source) -> Decoded<Type> {
        use type_tag::*;
        let kind = match source.byte()? {
            VOID => return Ok(Type::VOID),
            LABEL => return Ok(Type::LABEL),
            METADATA => return Ok(Type::METADATA),
            TOKEN => return Ok(Type::TOKEN),
            INT => return Ok(limits::int_type(source.number()?)?),
            FLOAT => return self.keyword(source, FloatKind::from_keyword).map(Type::float),
            POINTER => return Ok(limits::pointer_type(source.number()?)?),
            VECTOR => {
                let (element, length, [scalable]) = (self.ty(source)?, source.narrow()?, source.flags()?);
                TypeKind::Vector { element, length, scalable }
            }
            ARRAY => TypeKind::Array { element: self.ty(source)?, length: source.number()? },
            STRUCT => {
                let [is_named, has_fields, packed] = source.flags()?;
                let name = is_named.then(|| source.text().map(Name::new)).transpose()?;
                let fields = has_fields.then(|| self.types(source)).transpose()?;
                TypeKind::Struct(StructType { name, fields, packed })
            }
            FUNCTION => {
                let (result, params, [variadic]) = (self.ty(source)?, self.types(source)?, source.flags()?);
                TypeKind::Function(Signature { result, params, variadic })
            }
            TARGET => {
                let (name, types) = (source.text()?.into(), self.types(source)?);
                TypeKind::Target { name, types, integers: source.list(Source::narrow)?.into() }
            }
            _ => return Err("a type is of no known kind".into()),
        };
        Ok(limits::compound_type(&self.context, kind)?)
    }

    fn attribute(&self, source: &mut Source) -> Decoded<Attribute> {
        use attribute_tag::*;
        let name = self.name(source)?.clone();
        let value = match source.byte()? {
            NONE => AttributeValue::None,
            INT => AttributeValue::Int(source.number()?),
            TYPE => AttributeValue::Type(self.ty(source)?),
            ARGUMENTS => AttributeValue::Arguments(self.name(source)?.clone()),
            STRING => AttributeValue::String(self.name(source)?.clone()),
            _ => return Err("an attribute is of no known kind".into()),
        };
        Ok(Attribute { name, value })
    }

    fn head(&self, source: &mut Source) -> Decoded<Head> {
        let (op, flags) = self.op(source)?;
        let mut data = InstData::new(op, self.ty(source)?);
        data.flags = flags;
        let (operands, [has_details]) = (source.narrow()?, source.flags()?);
        Ok(Head { data, operands, has_details })
    }

    pub(super) fn op(&self, source: &mut Source) -> Decoded<(Op, Flags)> {
        use op_tag::*;
        let op = match source.byte()? {
            BINARY => Op::Binary(self.keyword(source, BinaryOp::from_keyword)?),
            FNEG => Op::FNeg,
            CAST => Op::Cast(self.keyword(source, CastOp::from_keyword)?),
            ICMP => Op::ICmp(self.keyword(source, IntPredicate::from_keyword)?),
            FCMP => Op::FCmp(self.keyword(source, FloatPredicate::from_keyword)?),
            SELECT => Op::Select,
            FREEZE => Op::Freeze,
            PHI => Op::Phi,
            ALLOCA => Op::Alloca(self.ty(source)?, align(source.number()?)?),
            LOAD => Op::Load(self.access(source)?),
            STORE => Op::Store(self.access(source)?),
            GEP => Op::Gep(self.ty(source)?),
            FENCE => Op::Fence(self.keyword(source, Ordering::from_keyword)?),
            CMPXCHG => Op::CmpXchg(self.access(source)?, self.keyword(source, Ordering::from_keyword)?),
            ATOMIC_RMW => Op::AtomicRmw(self.keyword(source, RmwOp::from_keyword)?, self.access(source)?),
            EXTRACT_VALUE => Op::ExtractValue,
            INSERT_VALUE => Op::InsertValue,
            EXTRACT_ELEMENT => Op::ExtractElement,
            INSERT_ELEMENT => Op::InsertElement,
            SHUFFLE_VECTOR => Op::ShuffleVector,
            CALL => Op::Call(self.ty(source)?),
            INTRINSIC => Op::Intrinsic(self.keyword(source, Intrinsic::from_keyword)?),
            VA_ARG => Op::VaArg,
            LANDING_PAD => Op::LandingPad,
            DEBUG_RECORD => {
                Op::DebugRecord(self.keyword(source, RecordKind::from_keyword)?, source.optional()?)
            }
            RET => Op::Ret,
            JUMP => Op::Jump,
            BRANCH => Op::Branch,
            SWITCH => Op::Switch,
            INDIRECT_BR => Op::IndirectBr,
            INVOKE => Op::Invoke(self.ty(source)?),
            CALL_BR => Op::CallBr(self.ty(source)?),
            RESUME => Op::Resume,
            UNREACHABLE => Op::Unreachable,
            _ => return Err("an operation is of no known kind".into()),
        };
        Ok((op, Flags::from_bits(source.narrow()?).ok_or("an operation has an unknown flag")?))
    }

    fn access(&self, source: &mut Source) -> Decoded<Access> {
        let (align, [volatile]) = (align(source.number()?)?, source.flags()?);
        Ok(Access { align, volatile, ordering: self.optional_keyword(source, Ordering::from_keyword)? })
    }

    fn shape(&self, source: &mut Source) -> Decoded<Node> {
        let (kind, [distinct, has_labels]) = (self.name(source)?.clone(), source.flags()?);
        let labels = has_labels.then(|| self.names(source)).transpose()?.map(Into::into);
        Ok(Node { kind, distinct, labels, operands: Box::default() })
    }

    fn profile(&self, source: &mut Source) -> Decoded<Symbol> {
        let unit = Unit(source.word()?);
        Ok(Symbol {
            linkage: self.keyword(source, Linkage::from_keyword)?,
            visibility: self.keyword(source, Visibility::from_keyword)?,
            unnamed_address: self.optional_keyword(source, UnnamedAddress::from_keyword)?,
            dso_local: source.flags::<1>()?[0],
            thread_local: self.optional_keyword(source, ThreadLocalModel::from_keyword)?,
            address_space: source.narrow()?,
            align: source.optional()?.map(align).transpose()?,
            section: self.optional_name(source)?.cloned(),
            remarks: self.names(source)?.into(),
            ..Symbol::new("", unit, SymbolKind::Function(Function::new(Type::VOID)))
        })
    }
}

fn known<T>(keyword: &str, parse: fn(&str) -> Option<T>) -> Decoded<T> {
    Ok(parse(keyword).ok_or_else(|| format!("this release does not know {keyword:?}; a newer one may"))?)
}

fn align(bytes: u64) -> Decoded<Align> {
    Ok(Align::new(bytes).ok_or("an alignment is not a power of two")?)
}
