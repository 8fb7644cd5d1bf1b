//! What the readers of LLVM's two forms, text and bitcode, have in common, so that both make the same IR.

mod assembler;
mod attribute_names;
pub(crate) mod data_layout;
pub(crate) mod upgrade;

use std::sync::Arc;

pub(crate) use assembler::Assembler;
pub(crate) use attribute_names::AttributeName;
use rustc_hash::FxHashMap;

use crate::metadata::{Graph, Node, Operand};
use crate::{
    Align, CastOp, Constant, ConstantKind, Convention, Flags, Metadata, Name, Op, Symbol, SymbolId, Type,
    Types, Visibility, limits,
};

/// Why the instructions of funclets are refused.
pub(crate) const NO_FUNCLETS: &str =
    "exceptions must use `landingpad`, not the funclets of Windows and WebAssembly";

/// Drops the `nusw` that `inbounds` implies.
#[inline]
pub(crate) fn settle_flags(flags: Flags) -> Flags {
    if flags.contains(Flags::INBOUNDS) { flags - Flags::NSW } else { flags }
}

/// The IR tells a `filter` from a `catch` by its type, so the two must agree.
pub(crate) fn check_clause(types: &Types, is_filter: bool, ty: Type) -> Result<(), String> {
    let agrees = is_filter == matches!(types.kind(ty), Some(crate::TypeKind::Array { .. }));
    if agrees { Ok(()) } else { Err("a `filter` takes an array, and a `catch` does not".into()) }
}

/// The alignment of an access that gives none.
pub(crate) fn natural_alignment(types: &Types, ty: Type) -> Align {
    types.layout(ty).map_or(Align::ONE, |layout| layout.align)
}

/// The alignment of this many bytes, or why there is none.
#[inline]
pub(crate) fn alignment(bytes: u64) -> Result<Align, String> {
    Align::new(bytes).ok_or_else(|| format!("an alignment is a power of two up to {}", Align::MAX.bytes()))
}

/// The calling convention of this number, or why there is none.
#[inline]
pub(crate) fn convention(number: u64) -> Result<Convention, String> {
    let convention = u16::try_from(number).ok().filter(|&number| number <= Convention::MAX.0);
    convention
        .map(Convention)
        .ok_or_else(|| format!("the highest calling convention is {}", Convention::MAX.0))
}

/// The type of a `getelementptr` once it has taken one more index: a vector index spreads it.
#[inline]
pub(crate) fn indexed_address(types: &Types, address: Type, index: Type) -> Type {
    if index.is_vector() && address.is_pointer() { types.with_lane_type(index, address) } else { address }
}

/// The type of a `shufflevector`.
pub(crate) fn shuffled(types: &Types, vector: Type, mask: Type) -> Result<Type, String> {
    match (types.lanes(vector), mask.is_vector()) {
        (Some((lane, _)), true) => Ok(types.with_lane_type(mask, lane)),
        _ => Err("shufflevector takes three vectors".into()),
    }
}

/// The type of one member of a struct or an array, as `extractvalue` finds it.
pub(crate) fn aggregate_member(types: &Types, ty: Type, index: u64) -> Result<Type, String> {
    let exists = ty.is_aggregate() && index <= u32::MAX.into() && types.member_count(ty) > Some(index);
    types.member(ty, index).filter(|_| exists).ok_or_else(|| format!("the type has no member {index}"))
}

/// The pair that `cmpxchg` gives.
pub(crate) fn exchange_result(types: &Types, value: Type) -> Result<Type, String> {
    let shape = crate::StructType { name: None, fields: Some([value, Type::I1].into()), packed: false };
    limits::compound_type(types, crate::TypeKind::Struct(shape))
}

/// A constant expression. A cast between two typed pointers is no longer a cast.
pub(crate) fn expression(
    ty: Type,
    op: Op,
    flags: Flags,
    mut operands: Vec<Constant>,
    in_range: Option<(i64, i64)>,
) -> Constant {
    if op == Op::Cast(CastOp::Bitcast) && matches!(&operands[..], [operand] if operand.ty == ty) {
        return operands.remove(0);
    }
    let expression = crate::Expression { op, flags, operands: operands.into(), in_range };
    Constant { ty, kind: ConstantKind::Expression(expression.into()) }
}

/// Drops a `dso_local` that goes without saying: bitcode records it, and text does not.
pub(crate) fn settle_locality(symbol: &mut Symbol) {
    let hidden = symbol.visibility != Visibility::Default && symbol.linkage != crate::Linkage::ExternWeak;
    symbol.dso_local &= !(symbol.linkage.is_local() || hidden);
}

/// No other module can refer to a definition that has no name, and the number that stands in for one must not
/// make it the namesake of another module's.
pub(crate) fn settle_unnamed(symbol: &mut Symbol) {
    if !symbol.linkage.is_local() && symbol.linkage != crate::Linkage::Appending {
        (symbol.linkage, symbol.visibility) = (crate::Linkage::Internal, Visibility::Default);
        symbol.remarks = symbol.remarks.iter().filter(|remark| !remark.starts_with("dll")).cloned().collect();
    }
}

/// Where the characters start that stand for stray bytes in a name of metadata. They are for private use.
const STRAY_BYTES: u32 = 0x10_ff00;

/// The name of named metadata or of a kind of attachment, which may be any bytes.
pub(crate) fn metadata_name(bytes: &[u8]) -> Name {
    str::from_utf8(bytes).map(Name::new).unwrap_or_else(|_| {
        let stray = |&byte: &u8| char::from_u32(STRAY_BYTES + u32::from(byte));
        bytes
            .utf8_chunks()
            .flat_map(|chunk| chunk.valid().chars().chain(chunk.invalid().iter().filter_map(stray)))
            .collect()
    })
}

/// The bytes that [`metadata_name`] was given.
pub(crate) fn metadata_name_bytes(name: &str) -> impl Iterator<Item = u8> {
    name.chars().flat_map(|letter| {
        let mut bytes = [0; 4];
        let mut length = letter.encode_utf8(&mut bytes).len();
        if let Some(stray @ 0x80..) = u32::from(letter).checked_sub(STRAY_BYTES) {
            (bytes[0], length) = (stray as u8, 1);
        }
        bytes.into_iter().take(length)
    })
}

/// The remarks by which a global speaks to the sanitizers, in the order of their bits in bitcode.
pub(crate) const SANITIZER_REMARKS: [&str; 4] =
    ["no_sanitize_address", "no_sanitize_hwaddress", "sanitize_memtag", "sanitize_address_dyninit"];

/// A remark such as `gc "name"`.
pub(crate) fn quoted_remark(keyword: &str, value: &[u8]) -> Name {
    let escape = |&byte: &u8| match byte {
        b' '..=b'~' if !matches!(byte, b'"' | b'\\') => char::from(byte).to_string(),
        _ => format!("\\{byte:02X}"),
    };
    format!("{keyword} \"{}\"", value.iter().map(escape).collect::<String>()).into()
}

/// The name of a struct, without the suffix that the printer gives a second body under one name.
pub(crate) fn struct_name(name: &str) -> Name {
    match name.rsplit_once(crate::text::SECOND_BODY_SUFFIX) {
        Some((stem, number)) if number.parse::<u32>().is_ok() => stem.into(),
        _ => name.into(),
    }
}

/// A graph of nodes whose constants still name symbols as their module does.
pub(crate) fn graph(mut nodes: Vec<Node>, name_of: impl Fn(SymbolId) -> Name) -> Graph {
    let (mut symbols, mut indices) = (Vec::new(), FxHashMap::default());
    let mut localize = |symbol| {
        *indices.entry(symbol).or_insert_with(|| {
            symbols.push(name_of(symbol));
            SymbolId::from_u32(symbols.len() as u32 - 1)
        })
    };
    for node in &mut nodes {
        for_each_operand(&mut node.operands, &mut |operand| {
            if let Operand::Constant(constant) = operand {
                map_symbols(constant, &mut localize);
            }
        });
    }
    Graph::new(nodes, symbols)
}

/// The first node of a graph that was made for it.
pub(crate) fn first_node(graph: &Arc<Graph>) -> Metadata {
    Metadata::in_graph(graph, 0).expect("the graph has a node")
}

/// A node that only wraps a string or a constant.
pub(crate) fn bare(operand: Operand) -> Node {
    Node { kind: Name::new_static(Node::BARE), ..Node::tuple([operand]) }
}

/// Visits the operands of a metadata node, also those in lists.
pub(crate) fn for_each_operand(operands: &mut [Operand], visit: &mut impl FnMut(&mut Operand)) {
    for operand in operands {
        match operand {
            Operand::List(items) => for_each_operand(items, visit),
            _ => visit(operand),
        }
    }
}

fn map_symbols(constant: &mut Constant, map: &mut impl FnMut(SymbolId) -> SymbolId) {
    let parts = match &mut constant.kind {
        ConstantKind::Symbol(symbol) | ConstantKind::BlockAddress(symbol, _) => {
            return *symbol = map(*symbol);
        }
        ConstantKind::Aggregate(members) => Arc::make_mut(members),
        ConstantKind::Expression(expression) => &mut Arc::make_mut(expression).operands,
        _ => return,
    };
    parts.iter_mut().for_each(|part| map_symbols(part, map));
}
