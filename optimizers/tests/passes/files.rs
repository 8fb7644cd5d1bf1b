//! Runs the files in `cases/`. Each starts with `; passes: NAME...`, and ends with the functions that those
//! passes should leave, as comments after `; expected:`. Functions whose name starts with `_` are left
//! out. `BLESS=1 cargo test` rewrites the expectations.

use std::fmt::Write;
use std::fs;

use crate::{optimized, parse};

const MARKER: &str = "; expected:\n";

#[test]
fn every_case_gives_what_it_expects() {
    let mut failures = String::new();
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/passes/cases")).unwrap() {
        let path = entry.unwrap().path();
        let text = fs::read_to_string(&path).unwrap();
        let (input, expected) = text.split_once(MARKER).unwrap_or((&text, ""));
        let actual = outcome(input);
        if std::env::var_os("BLESS").is_some() {
            fs::write(&path, format!("{}\n\n{MARKER}{actual}", input.trim_end())).unwrap();
        } else if actual != expected {
            write!(failures, "{} gives:\n{actual}", path.display()).unwrap();
        }
    }
    assert!(failures.is_empty(), "{failures}");
}

fn outcome(input: &str) -> String {
    let passes =
        input.lines().next().and_then(|line| line.strip_prefix("; passes:")).expect("a list of passes");
    let module = optimized(parse(input), passes.trim());
    let shown = module.defined_functions().filter(|&function| !module[function].name.starts_with('_'));
    let mut outcome = String::new();
    for function in shown {
        let text = module.display_symbol(function).to_string();
        let lines =
            text.lines().skip_while(|line| !line.starts_with("define")).take_while(|&line| line != "}");
        for line in lines.filter(|line| !line.is_empty()).chain(["}"]) {
            writeln!(outcome, "; {line}").unwrap();
        }
    }
    outcome
}
