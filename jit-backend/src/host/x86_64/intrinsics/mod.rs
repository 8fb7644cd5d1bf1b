//! `llvm.x86.*`. Front ends spell most of SSE and AVX in plain vector IR. Each intrinsic that is left is a row of
//! `table.txt`, which says it in inline assembly. A few are spelled out in IR, which every pass and tier can see into.

use std::sync::LazyLock;

use jit_host_ir::{BinaryOp, InlineAsm, Intrinsic, Type};
use rustc_hash::FxHashMap;

use crate::assembly::{Constraint, Given, Known, Role};
use crate::host::Features;

const PREFIX: &str = "llvm.x86.";

/// An intrinsic that is better spelled out in plain IR.
pub(crate) enum Expansion {
    /// Shifts each lane by a number, which may be too large.
    Shift(BinaryOp),
    /// Adds or subtracts two integers and a carry, and gives the carry and the result.
    WithCarry(BinaryOp),
    /// Gathers the highest bit of each lane.
    SignBits,
    /// Only helps the processor in a way that the emitter sees to itself.
    Nothing,
}

/// How to spell out the intrinsic with this name.
pub(crate) fn expansion(name: &str) -> Option<Expansion> {
    let mut words = name.strip_prefix(PREFIX)?.split('.');
    Some(match (words.next()?, words.next()?) {
        ("sse2" | "avx2" | "avx512", "pslli") => Expansion::Shift(BinaryOp::Shl),
        ("sse2" | "avx2" | "avx512", "psrli") => Expansion::Shift(BinaryOp::LShr),
        ("sse2" | "avx2" | "avx512", "psrai") => Expansion::Shift(BinaryOp::AShr),
        ("sse" | "sse2" | "avx" | "avx2", "movmsk" | "pmovmskb") => Expansion::SignBits,
        ("avx", "vzeroupper" | "vzeroall") => Expansion::Nothing,
        ("addcarry", _) => Expansion::WithCarry(BinaryOp::Add),
        ("subborrow", _) => Expansion::WithCarry(BinaryOp::Sub),
        _ => return None,
    })
}

/// Does the intrinsic with this name become plain instructions?
pub(crate) fn is_spelled_out(name: &str) -> bool {
    expansion(name).is_some()
}

struct Row {
    /// What stands for `OP`.
    word: String,
    /// The heading above it.
    form: &'static str,
}

/// The name under which the table has a portable intrinsic on a vector, if this processor has the instruction.
pub(crate) fn name_on(
    features: Features,
    intrinsic: Intrinsic,
    (lane, lanes): (Type, u32),
) -> Option<String> {
    let bits = lane.scalar_bits().filter(|_| !lane.is_pointer())?;
    let has_it =
        features.has_avx512() && (bits >= 32 || features.has_vbmi) && matches!(bits * lanes, 128 | 256 | 512);
    let name =
        has_it.then(|| format!("{}.{}{bits}", intrinsic.keyword(), if lane.is_int() { 'i' } else { 'f' }));
    name.filter(|name| is_listed(name))
}

/// Does the table have the intrinsic with this name?
pub(crate) fn is_listed(name: &str) -> bool {
    row(name).is_some()
}

/// The assembly for that intrinsic, if the table has it for such arguments.
pub(crate) fn assembly(
    name: &str,
    features: Features,
    results: usize,
    arguments: &[Given],
) -> Option<InlineAsm> {
    let Row { word, form } = row(name)?;
    let name = name.trim_start_matches(PREFIX);
    let is_sse =
        ["sse", "ssse3", "aesni", "pclmulqdq", "vgf2p8"].iter().any(|family| name.starts_with(family));
    let is_legacy = is_sse && !features.has_avx2() && !name.ends_with("256") && !name.ends_with("512");
    let form = if is_legacy { form.rsplit('|').next() } else { form.split('|').next() }?;
    let (constraints, template) = form.split_once(" : ")?;
    let constraints = constraints.trim().replace("OP", word);
    let mut template = template.trim().replace('V', if is_legacy { "" } else { "v" }).replace("OP", word);

    let list = Constraint::list(&constraints);
    (list.iter().filter(|it| it.role == Role::Output && !it.is_indirect).count() == results).then_some(())?;
    match arguments.get(list.iter().filter(|it| it.has_argument()).count()..)? {
        [] | [Given { known: Some(Known::Number(4)), .. }] => {}
        &[Given { known: Some(Known::Number(control @ 8..=12)), .. }] => {
            template +=
                [", {rn-sae}", ", {rd-sae}", ", {ru-sae}", ", {rz-sae}", ", {sae}"][control as usize - 8]
        }
        _ => return None,
    }
    Some(InlineAsm {
        template: template.into_bytes().into(),
        constraints: constraints.into(),
        side_effect: true,
        align_stack: false,
        intel_dialect: true,
        unwind: false,
    })
}

fn row(name: &str) -> Option<&'static Row> {
    static ROWS: LazyLock<FxHashMap<String, Row>> = LazyLock::new(read_table);
    let without_size =
        || name.rsplit_once('.').filter(|(_, last)| last.contains(|it: char| it.is_ascii_digit()));
    ROWS.get(name).or_else(|| ROWS.get(without_size()?.0))
}

fn read_table() -> FxHashMap<String, Row> {
    let (mut rows, mut form) = (FxHashMap::default(), "");
    for line in include_str!("table.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let Some(line) = line.strip_prefix("    ") else {
            form = line;
            continue;
        };
        let (pattern, names) = line.split_once(' ').expect("a row has names");
        let (stem, choices) = pattern.split_once('{').unwrap_or((pattern, "}"));
        let (choices, ending) = choices.split_once('}').expect("braces come in pairs");
        for choice in choices.split(',') {
            let (in_word, in_name) = choice.split_once('=').unwrap_or((choice, choice));
            for name in names.split_whitespace() {
                let name = if name.starts_with("llvm.") { name.into() } else { format!("{PREFIX}{name}") };
                rows.insert(
                    name.replace('*', in_name),
                    Row { word: format!("{stem}{in_word}{ending}"), form },
                );
            }
        }
    }
    rows
}
