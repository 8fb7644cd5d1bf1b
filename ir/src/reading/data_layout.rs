//! The data layout string.

use crate::{Module, Type};

fn rules(module: &Module) -> impl Iterator<Item = &str> {
    module.data_layout.as_deref().unwrap_or_default().split('-')
}

/// The address space that the data layout gives to the stack (`A`), globals (`G`) or functions (`P`).
pub(crate) fn default_address_space(module: &Module, letter: char) -> u64 {
    rules(module).find_map(|rule| rule.strip_prefix(letter)?.parse().ok()).unwrap_or(0)
}

/// The address spaces that have a name, as 2 has in `p2(global):32:8`.
pub(crate) fn named_address_spaces(module: &Module) -> impl Iterator<Item = (&str, u64)> {
    rules(module).filter_map(|rule| {
        let (number, rest) = rule.strip_prefix('p')?.trim_start_matches(['u', 'e']).split_once('(')?;
        Some((rest.split_once(')')?.0, number.parse().unwrap_or(0)))
    })
}

/// A rule that is not understood would be taken as agreeing with the host's.
pub(crate) fn check(layout: &str) -> Result<(), String> {
    match layout.split('-').find(|rule| !layout.is_empty() && !is_rule(rule)) {
        Some(rule) => Err(format!("{rule:?} is not a rule of a data layout")),
        None => Ok(()),
    }
}

fn is_rule(rule: &str) -> bool {
    let is_number = |text: &str| text.parse().is_ok_and(|number: u32| number <= Type::MAX_ADDRESS_SPACE);
    let numbers = |text: &str, counts: std::ops::RangeInclusive<usize>| {
        text.split(':').all(is_number) && counts.contains(&text.split(':').count())
    };
    let Some((letter, rest)) = rule.split_at_checked(1) else { return false };
    match letter {
        "e" | "E" => rest.is_empty(),
        "m" => matches!(rest, ":e" | ":l" | ":m" | ":o" | ":x" | ":w" | ":a"),
        "A" | "G" | "P" | "S" => is_number(rest),
        "F" => rest.strip_prefix(['i', 'n']).is_some_and(is_number),
        "i" | "f" | "v" => numbers(rest, 2..=3),
        "n" => numbers(rest.strip_prefix("i:").unwrap_or(rest), 1..=usize::MAX),
        "a" => {
            rest.split_once(':').is_some_and(|(size, rest)| matches!(size, "" | "0") && numbers(rest, 1..=2))
        }
        "p" => rest.split_once(':').is_some_and(|(space, rest)| {
            let space = space.trim_start_matches(['u', 'e']).split('(').next().unwrap_or_default();
            (space.is_empty() || is_number(space)) && numbers(rest, 2..=4)
        }),
        // Old layouts have one for objects on the stack, which LLVM ignores.
        "s" => true,
        _ => false,
    }
}
