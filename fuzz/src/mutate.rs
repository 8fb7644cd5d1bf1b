//! Changes IR text by whole words and lines. Changed bytes hardly ever get past the reader, and these
//! often reach the passes and the back end.

use fastrand::Rng;

/// Words that can stand for each other.
#[rustfmt::skip]
const FAMILIES: &[&[&str]] = &[
    &["i1", "i2", "i8", "i16", "i24", "i32", "i33", "i64", "i65", "i128", "i129", "i256", "ptr", "<1 x i64>",
      "<2 x i1>", "<3 x i8>", "<4 x i32>", "<2 x i128>", "<16 x i16>", "<2 x ptr>", "{}", "[0 x i8]", "[3 x i24]"],
    &["half", "bfloat", "float", "double", "x86_fp80", "fp128", "<2 x double>", "<3 x float>", "<8 x half>"],
    &["0", "1", "2", "3", "4", "7", "8", "16", "31", "32", "63", "64", "128", "255", "-1", "-128", "65536",
      "2147483647", "-2147483648", "4294967296", "9223372036854775807", "-9223372036854775808", "undef",
      "poison", "zeroinitializer", "null", "true", "false"],
    &["add", "sub", "mul", "udiv", "sdiv", "urem", "srem", "shl", "lshr", "ashr", "and", "or", "xor"],
    &["fadd", "fsub", "fmul", "fdiv", "frem"],
    &["trunc", "zext", "sext", "bitcast", "ptrtoint", "inttoptr", "fptosi", "fptoui", "sitofp", "uitofp"],
    &["eq", "ne", "ugt", "uge", "ult", "ule", "sgt", "sge", "slt", "sle", "oeq", "olt", "one", "uno", "une"],
    &["call", "tail call", "musttail call"],
    &["load", "load volatile"],
];

/// One change to a text, if the word that was picked allows one.
pub fn mutate_text(text: &str, seed: u64) -> Option<String> {
    let mut rng = Rng::with_seed(seed);
    if rng.u8(..4) == 0 {
        let mut lines: Vec<_> = text.split('\n').collect();
        let [one, other] = [(); 2].map(|()| rng.usize(..lines.len()));
        match rng.u8(..3) {
            0 => drop(lines.remove(one)),
            1 => lines.insert(one, lines[other]),
            _ => lines.swap(one, other),
        }
        return Some(lines.join("\n"));
    }
    let is_in_word = |letter: char| letter.is_alphanumeric() || "%@._-".contains(letter);
    let mut pieces: Vec<_> = text
        .split_inclusive(|letter| !is_in_word(letter))
        .map(|piece| piece.split_at(piece.trim_end_matches(|letter| !is_in_word(letter)).len()))
        .collect();
    let peers = |word: &str| -> Vec<&str> {
        match word.chars().next() {
            Some(sigil @ ('%' | '@')) => {
                pieces.iter().map(|piece| piece.0).filter(|other| other.starts_with(sigil)).collect()
            }
            _ => FAMILIES
                .iter()
                .find(|family| family.contains(&word))
                .map_or(Vec::new(), |family| family.to_vec()),
        }
    };
    let positions: Vec<_> = (0..16).filter_map(|_| rng.choice(0..pieces.len())).collect();
    let (position, new) =
        positions.into_iter().find_map(|at| Some((at, rng.choice(peers(pieces[at].0))?)))?;
    let old = std::mem::replace(&mut pieces[position].0, new);
    // A type mostly has to change everywhere at once.
    if FAMILIES[..2].iter().any(|family| family.contains(&old)) && rng.u8(..4) != 0 {
        pieces.iter_mut().filter(|piece| piece.0 == old).for_each(|piece| piece.0 = new);
    }
    Some(pieces.into_iter().flat_map(|(word, gap)| [word, gap]).collect())
}
