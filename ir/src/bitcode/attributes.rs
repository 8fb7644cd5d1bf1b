//! Attributes. Those that bitcode packs into numbers are spelled out as LLVM prints them.

use num_bigint::BigInt;
use rustc_hash::FxHashMap;

use super::stream::{Block, Fields};
use super::types::TypeTable;
use super::{Decoded, constants, corrupt, pick};
use crate::reading::AttributeName;
use crate::{Attribute, AttributeSet, AttributeValue, Attributes, Name, limits};

/// Where a group applies to the function itself. 0 is the result, and the parameters follow.
const FUNCTION_POSITION: u64 = u32::MAX as u64;

#[derive(Default)]
pub(super) struct AttributeTable {
    /// Each group with its position.
    groups: FxHashMap<u64, (u64, AttributeSet)>,
    lists: Vec<Attributes>,
    /// The positions in all lists together.
    positions: u64,
}

impl AttributeTable {
    /// The list of this number, where 0 is the empty one.
    #[inline]
    pub(super) fn get(&self, id: u64) -> Decoded<Attributes> {
        id.checked_sub(1)
            .map_or(Ok(Attributes::default()), |index| pick(&self.lists, index, "attribute list").cloned())
    }

    pub(super) fn read_groups(
        &mut self,
        types: &TypeTable,
        release: u32,
        mut block: Block<'_>,
    ) -> Decoded<()> {
        while block.next_record()?.is_some() {
            let mut fields = Fields(&block.fields);
            let [id, position] = fields.array()?;
            let all =
                std::iter::from_fn(|| (!fields.is_empty()).then(|| attribute(types, release, &mut fields)));
            self.groups.insert(id, (position, all.collect::<Decoded<_>>()?));
        }
        Ok(())
    }

    pub(super) fn read_lists(&mut self, mut block: Block<'_>) -> Decoded<()> {
        while block.next_record()?.is_some() {
            let (mut function, mut result, mut params) = <(_, _, Vec<_>)>::default();
            for id in &block.fields {
                let (position, set) =
                    self.groups.get(id).cloned().ok_or_else(|| corrupt("a group is not defined"))?;
                match position {
                    FUNCTION_POSITION => function = set,
                    0 => result = set,
                    _ => {
                        self.positions =
                            self.positions.saturating_add(position.saturating_sub(params.len() as u64));
                        if self.positions > limits::EXPANSION {
                            return Err(corrupt("attributes name parameters that cannot exist"));
                        }
                        params.resize(params.len().max(position as usize), AttributeSet::default());
                        params[position as usize - 1] = set;
                    }
                }
            }
            self.lists.push(Attributes::new(function, result, params));
        }
        Ok(())
    }
}

fn attribute(types: &TypeTable, release: u32, fields: &mut Fields<'_>) -> Decoded<Attribute> {
    let form = fields.next()?;
    if let 3 | 4 = form {
        let name = terminated(fields)?;
        let value = if form == 4 { terminated(fields)? } else { Name::default() };
        return Ok(Attribute { name, value: AttributeValue::String(value) });
    }
    let name = *pick(AttributeName::ALL, fields.next()?.wrapping_sub(1), "attribute")?;
    let value = match form {
        0 if !name.takes_type() => AttributeValue::None,
        1 => number(name, fields.next()?, release),
        6 => AttributeValue::Type(types.get(fields.next()?)?),
        7 => {
            let bits = fields.next()?;
            let [low, high] = range(bits, fields)?;
            arguments(format!("i{bits} {low}, {high}"))
        }
        8 => {
            let [count, bits] = fields.array()?;
            let ranges =
                (0..count).map(|_| range(bits, fields).map(|[low, high]| format!("({low}, {high})")));
            arguments(ranges.collect::<Decoded<Vec<_>>>()?.join(", "))
        }
        _ => return Err(corrupt(format_args!("the attribute `{}` has an unknown form", name.keyword()))),
    };
    Ok(Attribute { name: Name::new_static(name.keyword()), value })
}

fn terminated(fields: &mut Fields<'_>) -> Decoded<Name> {
    let text = fields.take(fields.0.iter().take_while(|&&field| field != 0).count() as u64)?;
    fields.next().and_then(|_| text.name())
}

/// The signed bounds of a range of integers of this width.
pub(super) fn range(bits: u64, fields: &mut Fields<'_>) -> Decoded<[BigInt; 2]> {
    limits::int_type(bits)?;
    if bits <= 64 {
        return Ok([fields.signed()?.into(), fields.signed()?.into()]);
    }
    let lengths = fields.next()?;
    let mut bound = |words| {
        let value =
            BigInt::from(constants::wide_integer(fields.take(words)?)?) & ((BigInt::from(1) << bits) - 1);
        Decoded::Ok(if BigInt::bit(&value, bits - 1) { value - (BigInt::from(1) << bits) } else { value })
    };
    Ok([bound(lengths & u64::from(u32::MAX))?, bound(lengths >> 32)?])
}

fn arguments(text: String) -> AttributeValue {
    AttributeValue::Arguments(text.into())
}

fn number(name: AttributeName, bits: u64, release: u32) -> AttributeValue {
    let (high, low) = (bits >> 32, bits as u32);
    arguments(match name {
        AttributeName::Allocsize if low == u32::MAX => return AttributeValue::Int(high),
        AttributeName::Allocsize | AttributeName::VscaleRange => format!("{high},{low}"),
        AttributeName::Uwtable if bits == 1 => "sync".into(),
        AttributeName::Uwtable => return AttributeValue::None,
        AttributeName::Allockind => format!("\"{}\"", named_bits(bits, &ALLOCATION_KINDS).join(",")),
        AttributeName::Nofpclass => named_bits(bits, &FLOAT_CLASSES).join(" "),
        AttributeName::Memory => memory(bits, release),
        AttributeName::Captures => captures(bits >> 4, bits & 15),
        _ => return AttributeValue::Int(bits),
    })
}

#[rustfmt::skip]
const ALLOCATION_KINDS: [(u64, &str); 6] =
    [(1, "alloc"), (2, "realloc"), (4, "free"), (8, "uninitialized"), (16, "zeroed"), (32, "aligned")];

#[rustfmt::skip]
const FLOAT_CLASSES: [(u64, &str); 16] = [
    (0x3ff, "all"), (0x003, "nan"), (0x001, "snan"), (0x002, "qnan"), (0x204, "inf"), (0x004, "ninf"),
    (0x200, "pinf"), (0x060, "zero"), (0x020, "nzero"), (0x040, "pzero"), (0x090, "sub"), (0x010, "nsub"),
    (0x080, "psub"), (0x108, "norm"), (0x008, "nnorm"), (0x100, "pnorm"),
];

const CAPTURED_PARTS: [(u64, &str); 4] =
    [(3, "address"), (1, "address_is_null"), (12, "provenance"), (4, "read_provenance")];

/// The names of the bits that are set. An earlier name takes its bits away from later ones.
fn named_bits(mut bits: u64, names: &[(u64, &'static str)]) -> Vec<&'static str> {
    let mut claim = |mask: u64| (bits & mask == mask).then(|| bits &= !mask);
    names.iter().filter_map(|&(mask, name)| claim(mask).map(|()| name)).collect()
}

fn captures(otherwise: u64, by_result: u64) -> String {
    let spell = |bits: u64| -> String {
        if bits == 0 { "none".into() } else { named_bits(bits, &CAPTURED_PARTS).join(", ") }
    };
    match otherwise {
        _ if otherwise == by_result => spell(otherwise),
        0 => format!("ret: {}", spell(by_result)),
        _ => format!("{}, ret: {}", spell(otherwise), spell(by_result)),
    }
}

/// Two bits for each location. LLVM 21 marked a new location with a version, and LLVM 22 added two more.
fn memory(bits: u64, release: u32) -> String {
    let locations: &[&str] = match (bits >> 56, release) {
        (0, _) => &["argmem", "inaccessiblemem", ""],
        (_, ..22) => &["argmem", "inaccessiblemem", "errnomem", ""],
        _ => &["argmem", "inaccessiblemem", "errnomem", "", "target_mem0", "target_mem1"],
    };
    let access = |index: usize| ["none", "read", "write", "readwrite"][(bits >> (2 * index) & 3) as usize];
    let usual = locations.iter().position(|location| location.is_empty()).map_or("none", access);
    let unusual = locations.iter().enumerate().filter(|&(index, _)| access(index) != usual);
    let mut parts: Vec<_> =
        unusual.map(|(index, location)| format!("{location}: {}", access(index))).collect();
    if usual != "none" || parts.is_empty() {
        parts.insert(0, usual.into());
    }
    parts.join(", ")
}
