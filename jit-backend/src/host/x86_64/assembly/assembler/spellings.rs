//! The ways of writing an instruction that iced-x86's tables do not know: suffixes, other names, and operands
//! that go without saying.

use iced_x86::Register;

use super::expression::Sum;
use super::operands::{Argument, Line};

/// One thing that a line may mean.
#[derive(Clone)]
pub(super) struct Reading {
    pub name: String,
    pub arguments: Vec<Argument>,
    /// The size that a suffix gives.
    pub bytes: Option<usize>,
}

#[rustfmt::skip]
const SYNONYMS: &[(&str, &str)] = &[
    ("cbtw", "cbw"), ("cwtl", "cwde"), ("cltq", "cdqe"), ("cwtd", "cwd"), ("cltd", "cdq"), ("cqto", "cqo"),
    ("sal", "shl"), ("movabs", "mov"), ("ud2a", "ud2"), ("fwait", "wait"), ("xlat", "xlatb"), ("lret", "retf"),
    ("pushf", "pushfq"), ("popf", "popfq"), ("pushfw", "pushf"), ("popfw", "popf"),
    ("loopz", "loope"), ("loopnz", "loopne"), ("fcompi", "fcomip"), ("fucompi", "fucomip"),
    ("fxsaveq", "fxsave64"), ("fxrstorq", "fxrstor64"), ("xsaveq", "xsave64"), ("xrstorq", "xrstor64"),
];

#[rustfmt::skip]
const CONDITIONS: &[(&str, &str)] = &[
    ("z", "e"), ("nz", "ne"), ("c", "b"), ("nae", "b"), ("nc", "ae"), ("nb", "ae"), ("na", "be"), ("nbe", "a"),
    ("pe", "p"), ("po", "np"), ("nge", "l"), ("nl", "ge"), ("ng", "le"), ("nle", "g"),
];

/// In the order of their immediates. The first 16 also go by what comes before the underscore.
#[rustfmt::skip]
const FLOAT_PREDICATES: [&str; 32] = [
    "eq_oq", "lt_os", "le_os", "unord_q", "neq_uq", "nlt_us", "nle_us", "ord_q",
    "eq_uq", "nge_us", "ngt_us", "false_oq", "neq_oq", "ge_os", "gt_os", "true_uq",
    "eq_os", "lt_oq", "le_oq", "unord_s", "neq_us", "nlt_uq", "nle_uq", "ord_s",
    "eq_us", "nge_uq", "ngt_uq", "false_os", "neq_os", "ge_oq", "gt_oq", "true_us",
];
const INTEGER_PREDICATES: [&str; 8] = ["eq", "lt", "le", "false", "neq", "nlt", "nle", "true"];
const STRING_INSTRUCTIONS: [&str; 7] = ["movs", "cmps", "stos", "lods", "scas", "ins", "outs"];

/// The byte of a prefix that is written as a word.
pub(super) fn prefix(word: &str) -> Option<u8> {
    Some(match word {
        "lock" => 0xf0,
        "rep" | "repe" | "repz" | "xrelease" => 0xf3,
        "repne" | "repnz" | "xacquire" => 0xf2,
        "cs" => 0x2e,
        "ds" | "notrack" => 0x3e,
        "es" => 0x26,
        "ss" => 0x36,
        "fs" => 0x64,
        "gs" => 0x65,
        "data16" => 0x66,
        "addr32" => 0x67,
        "rex64" => 0x48,
        _ => return None,
    })
}

/// What a line may mean, the likeliest first.
pub(super) fn readings(line: &Line) -> impl Iterator<Item = Reading> {
    let plain = Reading { name: line.name.clone(), arguments: line.arguments.clone(), bytes: None };
    let others = std::iter::once_with(|| other_names(line)).flatten();
    [plain].into_iter().chain(others).flat_map(|mut reading| {
        reading.name = usual_name(&reading.name);
        if reading.name.starts_with('f') {
            complete_x87(&mut reading, line.is_intel);
        }
        let other = other_operands(&reading);
        [Some(reading), other].into_iter().flatten()
    })
}

fn usual_name(name: &str) -> String {
    let find =
        |pairs: &[(&str, &'static str)], name: &str| pairs.iter().find(|it| it.0 == name).map(|it| it.1);
    let conditional = |stem: &str| Some(format!("{stem}{}", find(CONDITIONS, name.strip_prefix(stem)?)?));
    let usual = find(SYNONYMS, name).map(String::from);
    usual.or_else(|| ["j", "set", "cmov"].into_iter().find_map(conditional)).unwrap_or_else(|| name.into())
}

fn other_names(line: &Line) -> Vec<Reading> {
    let (name, mut all) = (&*line.name, Vec::new());
    let mut add = |name: &str, bytes, immediate: Option<usize>| {
        let immediate = immediate.map(|number| Argument::Immediate(Sum::plain(number as i64)));
        let arguments = line.arguments.iter().cloned().chain(immediate).collect();
        all.push(Reading { name: name.into(), arguments, bytes });
    };
    if let Some((name, immediate)) = with_predicate(name) {
        add(&name, None, Some(immediate));
    }
    match name.as_bytes() {
        b"movd" | b"vmovd" => add(&name.replace('d', "q"), None, None),
        b"movsx" | b"movslq" => add("movsxd", None, None),
        [b'm', b'o', b'v', kind @ (b's' | b'z'), from @ (b'b' | b'w'), ..] if name.len() <= 6 => {
            add(if *kind == b's' { "movsx" } else { "movzx" }, Some(if *from == b'b' { 1 } else { 2 }), None)
        }
        _ if STRING_INSTRUCTIONS.contains(&name) && !line.arguments.is_empty() => {
            ["b", "w", "d", "q"].iter().for_each(|size| add(&format!("{name}{size}"), None, None))
        }
        _ if let Some(stem) = name.strip_suffix('l').filter(|stem| STRING_INSTRUCTIONS.contains(stem)) => {
            add(&format!("{stem}d"), None, None)
        }
        _ => {}
    }
    let suffixes: &[(&str, usize)] = match name.as_bytes() {
        _ if line.is_intel => &[],
        [b'f', b'i', ..] => &[("s", 2), ("l", 4), ("ll", 8), ("q", 8)],
        [b'f', ..] => &[("s", 4), ("l", 8), ("t", 10), ("w", 2)],
        _ => &[("b", 1), ("w", 2), ("l", 4), ("q", 8), ("x", 16), ("y", 32), ("z", 64)],
    };
    for &(suffix, bytes) in suffixes {
        name.strip_suffix(suffix).inspect(|stem| add(stem, Some(bytes), None));
    }
    all
}

/// The instruction and the immediate for a name that spells one out, such as `cmpltps`.
fn with_predicate(name: &str) -> Option<(String, usize)> {
    let (stem, rest) = ["cmp", "vcmp", "vpcmp", "pclmul", "vpclmul"]
        .into_iter()
        .find_map(|stem| Some((stem, name.strip_prefix(stem)?)))?;
    if stem.ends_with("clmul") {
        let halves = ["lqlqdq", "hqlqdq", "lqhqdq", "hqhqdq"].iter().position(|&known| known == rest)?;
        return Some((format!("{stem}qdq"), halves % 2 + halves / 2 * 16));
    }
    let is_integer = stem == "vpcmp";
    let lane_length =
        if is_integer && !rest.get(..rest.len().checked_sub(1)?)?.ends_with('u') { 1 } else { 2 };
    let (predicate, lane) = rest.split_at_checked(rest.len().checked_sub(lane_length)?)?;
    let is_meant = |known: &&str| *known == predicate || known.split('_').next() == Some(predicate);
    let predicates = if is_integer { &INTEGER_PREDICATES[..] } else { &FLOAT_PREDICATES };
    Some((format!("{stem}{lane}"), predicates.iter().position(is_meant)?))
}

/// The same instruction with the operands that its form has.
fn other_operands(reading: &Reading) -> Option<Reading> {
    let (register, one) = (Argument::Register, Argument::Immediate(Sum::plain(1)));
    let arguments = match (&*reading.name, &*reading.arguments) {
        ("shl" | "shr" | "sar" | "rol" | "ror" | "rcl" | "rcr", [value]) => vec![value.clone(), one],
        ("shld" | "shrd", [to, from]) => vec![to.clone(), from.clone(), register(Register::CL)],
        ("imul", [to, factor @ Argument::Immediate(_)]) => vec![to.clone(), to.clone(), factor.clone()],
        ("test" | "xchg", [first, second]) => vec![second.clone(), first.clone()],
        ("fnstsw" | "fstsw", []) => vec![register(Register::AX)],
        (
            "blendvps" | "blendvpd" | "pblendvb" | "sha256rnds2",
            [named @ .., Argument::Register(Register::XMM0)],
        ) => named.into(),
        _ => return None,
    };
    Some(Reading { arguments, ..reading.clone() })
}

/// Names both registers of an operation on the x87 stack.
fn complete_x87(Reading { name, arguments, .. }: &mut Reading, is_intel: bool) {
    let [top, second] = [Register::ST0, Register::ST1].map(Argument::Register);
    let is_arithmetic =
        ["fadd", "fmul", "fsub", "fdiv"].iter().any(|stem| name.starts_with(stem)) && name.len() < 7;
    let is_comparison = ["fcom", "fucom"].iter().any(|stem| name.starts_with(stem)) && !name.ends_with("pp");
    if arguments.iter().any(|argument| !matches!(argument, Argument::Register(_)))
        || !(is_arithmetic || is_comparison || name == "fxch")
    {
        return;
    }
    if arguments.is_empty() {
        arguments.push(second);
        if is_arithmetic && !name.ends_with('p') {
            name.push('p');
        }
    }
    let pops = is_arithmetic && name.ends_with('p');
    if arguments.len() == 1 {
        arguments.insert(usize::from(pops), top.clone());
    }
    // AT&T's syntax has these the wrong way round wherever the result is not on top.
    if !is_intel && (name.starts_with("fsub") || name.starts_with("fdiv")) && (pops || arguments[0] != top) {
        *name =
            if name.contains('r') { name.replace('r', "") } else { format!("{}r{}", &name[..4], &name[4..]) };
    }
}
