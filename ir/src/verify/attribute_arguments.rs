//! What may follow each attribute's keyword. The IR keeps arguments as text, and those who read it rely on this.

use num_bigint::BigInt;

use super::Check;
use crate::AttributeValue::{self, Arguments, Int};
use crate::reading::AttributeName;

const ACCESSES: [&str; 4] = ["none", "read", "write", "readwrite"];
const LOCATIONS: [&str; 5] = ["argmem", "inaccessiblemem", "errnomem", "target_mem0", "target_mem1"];
const CAPTURED_PARTS: [&str; 4] = ["address", "address_is_null", "provenance", "read_provenance"];
const ALLOCATION_KINDS: [&str; 6] = ["alloc", "realloc", "free", "uninitialized", "zeroed", "aligned"];
const FLOAT_CLASSES: [&str; 16] = [
    "all", "nan", "snan", "qnan", "inf", "ninf", "pinf", "zero", "nzero", "pzero", "sub", "nsub", "psub",
    "norm", "nnorm", "pnorm",
];

pub(super) fn check(name: AttributeName, value: &AttributeValue) -> Check {
    use AttributeName::*;
    let text = if let Arguments(text) = value { text.as_str() } else { "" };
    let number = if let Int(number) = value { Some(*number) } else { None };
    let is_index = number.is_some_and(|number| u32::try_from(number).is_ok());
    let (fits, expected) = match name {
        _ if name.takes_type() => (matches!(value, AttributeValue::Type(_)), "a type in parentheses"),
        Align | Alignstack => (number.and_then(crate::Align::new).is_some(), "a power of two, up to 2^32"),
        Dereferenceable | DereferenceableOrNull => (number > Some(0), "a number of bytes that is not 0"),
        Memory => (is_memory(text), "accesses, as in `memory(read, argmem: readwrite)`"),
        Captures => (is_captures(text), "`none` or parts, as in `captures(address, ret: provenance)`"),
        Range => (range_width(text).is_some(), "a type and two bounds that differ, as in `range(i8 0, 10)`"),
        Initializes => {
            (is_ranges(text), "ranges that rise and are apart, as in `initializes((0, 4), (8, 12))`")
        }
        Nofpclass => (
            matches!(number, Some(1..0x400)) || text.split(' ').all(|class| FLOAT_CLASSES.contains(&class)),
            "classes, as in `nofpclass(nan inf)`",
        ),
        Allockind => (is_allocation(text), "kinds, as in `allockind(\"alloc,zeroed\")`"),
        Allocsize => (
            is_index || pair::<u32>(text).is_some_and(|(size, count)| size != count),
            "the positions of one or two parameters",
        ),
        VscaleRange => (is_index || pair::<u32>(text).is_some(), "one or two numbers"),
        Uwtable => {
            (*value == AttributeValue::None || matches!(text, "sync" | "async"), "`sync`, `async` or nothing")
        }
        _ => (*value == AttributeValue::None, "no argument"),
    };
    ensure!(fits, "`{}` takes {expected}", name.keyword());
    Ok(())
}

fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim)
}

fn pair<T: std::str::FromStr>(text: &str) -> Option<(T, T)> {
    let (first, second) = text.split_once(',')?;
    first.trim().parse().ok().zip(second.trim().parse().ok())
}

/// What holds for all memory comes before what holds for a location.
fn is_memory(text: &str) -> bool {
    let mut located = items(text).skip_while(|item| ACCESSES.contains(item));
    located.all(|item| {
        item.split_once(':').is_some_and(|(location, access)| {
            LOCATIONS.contains(&location.trim()) && ACCESSES.contains(&access.trim())
        })
    })
}

fn is_captures(text: &str) -> bool {
    let are_parts =
        |list: &str| list.trim() == "none" || items(list).all(|part| CAPTURED_PARTS.contains(&part));
    let Some((before, by_result)) = text.split_once(':') else { return are_parts(text) };
    let Some(otherwise) = before.trim_end().strip_suffix("ret").map(str::trim_end) else { return false };
    are_parts(by_result) && (otherwise.is_empty() || otherwise.strip_suffix(',').is_some_and(are_parts))
}

/// The width of the type in `i8 0, 10`, if the bounds fit it and make a range.
fn range_width(text: &str) -> Option<u32> {
    let (ty, bounds) = text.split_once(' ')?;
    let width =
        ty.strip_prefix('i')?.parse().ok().filter(|width| (1..=crate::limits::INT_BITS).contains(width))?;
    // Decimal conversion takes quadratic time, and no two bounds have more digits than this.
    let (low, high) = pair::<BigInt>(Some(bounds).filter(|it| it.len() <= width as usize + 64)?)?;
    let fit = low.bits().max(high.bits()) <= u64::from(width);
    let is_empty = (&high - &low).trailing_zeros().is_none_or(|zeros| zeros >= u64::from(width));
    (fit && (!is_empty || low == BigInt::ZERO)).then_some(width)
}

fn is_ranges(text: &str) -> bool {
    let Some(text) = text.strip_suffix(')') else { return false };
    let mut end = None;
    text.split(')').all(|item| {
        let item = if end.is_some() { item.trim_start().strip_prefix(',') } else { Some(item) };
        let range = item.and_then(|item| pair::<i64>(item.trim_start().strip_prefix('(')?));
        range.is_some_and(|(low, high)| low < high && end.replace(high) < Some(low))
    })
}

fn is_allocation(text: &str) -> bool {
    let kinds = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    kinds.is_some_and(|kinds| kinds.split(',').all(|kind| ALLOCATION_KINDS.contains(&kind)))
}
