//! From a template to machine code.

use super::super::instructions::{SP, add, copy};
use super::Result;
use crate::assignment::Register;

/// What a template refers to by number.
#[derive(Clone, Copy)]
pub(super) enum Operand {
    Register(Register),
    Number(i64),
}

const HINT: u32 = 0xd503_201f;

/// The hints that change no register, with their numbers.
const HINTS: [(&str, u32); 7] =
    [("nop", 0), ("yield", 1), ("wfe", 2), ("wfi", 3), ("sev", 4), ("sevl", 5), ("csdb", 20)];

/// The kinds of barrier, by number.
const DOMAINS: [&str; 16] = [
    "", "oshld", "oshst", "osh", "", "nshld", "nshst", "nsh", "", "ishld", "ishst", "ish", "", "ld", "st",
    "sy",
];

/// Registers of the system that a program may read, or that Linux reads for it: `op1`, `CRn`, `CRm` and `op2`.
#[rustfmt::skip]
const SYSTEM_REGISTERS: &[(&str, [u32; 4])] = &[
    ("fpcr", [3, 4, 4, 0]), ("fpsr", [3, 4, 4, 1]), ("tpidr_el0", [3, 13, 0, 2]), ("tpidrro_el0", [3, 13, 0, 3]),
    ("cntfrq_el0", [3, 14, 0, 0]), ("cntvct_el0", [3, 14, 0, 2]), ("ctr_el0", [3, 0, 0, 1]), ("dczid_el0", [3, 0, 0, 7]),
    ("midr_el1", [0, 0, 0, 0]), ("id_aa64pfr0_el1", [0, 0, 4, 0]), ("id_aa64pfr1_el1", [0, 0, 4, 1]),
    ("id_aa64isar0_el1", [0, 0, 6, 0]), ("id_aa64isar1_el1", [0, 0, 6, 1]), ("id_aa64mmfr2_el1", [0, 0, 7, 2]),
];

/// Is a template only comments, `nop` and alignment?
pub(crate) fn is_idle(template: &[u8]) -> bool {
    statements(template).iter().all(|statement| statement == "nop" || is_alignment(statement))
}

fn is_alignment(statement: &str) -> bool {
    [".align", ".balign", ".p2align"].iter().any(|word| statement.starts_with(word))
}

/// The statements that are not empty, in lower case and without comments.
fn statements(template: &[u8]) -> Vec<String> {
    let mut text = String::from_utf8_lossy(template).to_lowercase();
    while let Some((start, length)) =
        text.find("/*").and_then(|start| Some((start, text[start..].find("*/")?)))
    {
        text.replace_range(start..start + length + 2, " ");
    }
    let lines = text
        .lines()
        .filter(|line| !line.trim_start().starts_with('#'))
        .flat_map(|line| line.split("//").next());
    lines
        .flat_map(|line| line.split(';'))
        .map(str::trim)
        .filter(|it| !it.is_empty())
        .map(String::from)
        .collect()
}

pub(super) fn assemble(template: &[u8], operands: &[Operand]) -> Result<Vec<u32>> {
    let refusal = |statement: &str| match statement.split_whitespace().next() {
        Some(word @ (".macro" | ".rept" | ".irp" | ".irpc")) => format!("an assembler macro (`{word}`)"),
        _ if statement.starts_with('.') => format!("the directive `{statement}`"),
        _ => format!("the instruction `{statement}`"),
    };
    let encode = |statement: &String| instruction(statement, operands).ok_or_else(|| refusal(statement));
    statements(template).iter().filter(|statement| !is_alignment(statement)).map(encode).collect()
}

fn instruction(statement: &str, operands: &[Operand]) -> Option<u32> {
    let (mnemonic, rest) = statement.split_once(char::is_whitespace).unwrap_or((statement, ""));
    let words: Vec<&str> = rest.split(',').map(str::trim).filter(|word| !word.is_empty()).collect();
    let register = |word: &str| match operand(word, operands)? {
        Operand::Register(register) => Some(register),
        Operand::Number(_) => None,
    };
    let number = |word: &str, end: u32| match operand(word, operands)? {
        Operand::Number(number) => u32::try_from(number).ok().filter(|&number| number < end),
        Operand::Register(_) => None,
    };
    let barrier = |kind: u32, word: &str| {
        let domain =
            DOMAINS.iter().position(|&name| name == word).map(|at| at as u32).or_else(|| number(word, 16))?;
        Some(0xd503_301f | domain << 8 | kind << 5)
    };
    let system = |opcode: u32, name: &str, word: &str| {
        let &(_, [op1, n, m, op2]) = SYSTEM_REGISTERS.iter().find(|row| row.0 == name)?;
        Some(opcode | op1 << 16 | n << 12 | m << 8 | op2 << 5 | u32::from(register(word)?))
    };
    match (mnemonic, &*words) {
        (_, []) if let Some((_, hint)) = HINTS.iter().find(|hint| hint.0 == mnemonic) => {
            Some(HINT | hint << 5)
        }
        ("hint", &[word]) => number(word, 128)
            .filter(|number| HINTS.iter().any(|hint| hint.1 == *number))
            .map(|hint| HINT | hint << 5),
        ("clrex", []) => barrier(2, "sy"),
        ("dsb", &[word]) => barrier(4, word),
        ("dmb", &[word]) => barrier(5, word),
        ("isb", []) => barrier(6, "sy"),
        ("isb", &[word]) => barrier(6, word),
        ("brk", &[word]) => Some(0xd420_0000 | number(word, 1 << 16)? << 5),
        ("udf", &[word]) => number(word, 1 << 16),
        ("mrs", &[word, name]) => system(0xd538_0000, name, word),
        ("msr", &[name @ ("fpcr" | "fpsr"), word]) => system(0xd518_0000, name, word),
        ("mov", &[to, "sp"]) => Some(add(register(to).filter(|&to| to != SP)?, SP, 0)),
        ("mov", &[to, from]) => Some(copy(register(to)?, register(from)?)),
        _ => None,
    }
}

/// A number, `xzr`, or an operand that is a number or a whole register.
fn operand(word: &str, operands: &[Operand]) -> Option<Operand> {
    let word = word.strip_prefix('#').unwrap_or(word);
    let Some(reference) = word.strip_prefix('$') else {
        return match word.strip_prefix("0x") {
            _ if word == "xzr" => Some(Operand::Register(SP)),
            Some(digits) => i64::from_str_radix(digits, 16).ok().map(Operand::Number),
            None => word.parse().ok().map(Operand::Number),
        };
    };
    let inner = reference.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or(reference);
    operands.get(inner.strip_suffix(":x").unwrap_or(inner).parse::<usize>().ok()?).copied()
}
