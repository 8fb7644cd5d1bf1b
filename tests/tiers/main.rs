//! Generates well-defined programs, and checks that every way of running one gives the same results.
//!
//! `cargo test` takes the first seeds of each generator. Run as a program, it takes as many as it is given
//! time for: `cargo run --release --example tiers -- --seconds 1200 --lli lli-22`.

mod compare;
mod lanes;
mod loops;
mod programs;
mod text;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Parser;
use compare::{Coverage, compare};

/// The text of a module for each seed, in the form that [`compare`] asks for.
type Generate = fn(u64) -> String;

const GENERATORS: &[(&str, Generate)] =
    &[("programs", programs::module), ("loops", loops::module), ("lanes", lanes::module)];

/// Compares the tiers on generated programs. The first that differs goes to standard output.
#[derive(Parser)]
struct Options {
    /// Compare on these modules, in place of generated ones
    modules: Vec<PathBuf>,
    /// The first seed, and the one after the last
    #[arg(long, num_args = 2, value_names = ["FIRST", "END"], default_values_t = [0, u64::MAX])]
    seeds: Vec<u64>,
    /// Start no seed after this long
    #[arg(long, default_value_t = 60)]
    seconds: u64,
    /// Use only this generator
    #[arg(long, value_parser = GENERATORS.iter().map(|(name, _)| *name).collect::<Vec<_>>())]
    only: Option<String>,
    /// Compare with this command of LLVM 22 too
    #[arg(long, value_name = "COMMAND")]
    lli: Option<PathBuf>,
    /// Write each program to standard output, and run none
    #[arg(long)]
    print: bool,
}

impl Options {
    /// The name and the text of each program.
    fn programs(&self) -> Box<dyn Iterator<Item = (String, String)> + '_> {
        if !self.modules.is_empty() {
            let read = |path: &PathBuf| std::fs::read_to_string(path).expect("a module should be readable");
            return Box::new(self.modules.iter().map(move |path| (path.display().to_string(), read(path))));
        }
        let end = Instant::now() + Duration::from_secs(self.seconds);
        let seeds = (self.seeds[0]..self.seeds[1]).take_while(move |_| Instant::now() < end);
        Box::new(seeds.flat_map(|seed| {
            let chosen =
                GENERATORS.iter().filter(|(name, _)| self.only.as_ref().is_none_or(|only| only == name));
            chosen.map(move |(name, generate)| (format!("{name}, seed {seed}"), generate(seed)))
        }))
    }
}

fn main() -> ExitCode {
    let options = Options::parse();
    if options.print {
        options.programs().for_each(|(_, text)| println!("{text}"));
        return ExitCode::SUCCESS;
    }
    let (mut count, mut coverage) = (0, Coverage::default());
    for (name, text) in options.programs() {
        // Wrong code may take the process with it.
        eprint!("\r{name} ");
        if let Err(finding) = compare(&text, options.lli.as_deref(), &mut coverage) {
            println!("{text}");
            eprintln!("\n{name}: {finding}");
            return ExitCode::FAILURE;
        }
        count += 1;
    }
    eprintln!("\n{count} programs agree, with {coverage:?}");
    ExitCode::SUCCESS
}

#[test]
fn the_tiers_agree_on_the_first_seeds() {
    for (name, generate) in GENERATORS {
        let mut coverage = Coverage::default();
        for seed in 0..24 {
            if let Err(finding) = compare(&generate(seed), None, &mut coverage) {
                panic!("{name}, seed {seed}: {finding}");
            }
        }
        assert!(coverage.optimizations > 0 && coverage.loop_entries > 0, "{name}: {coverage:?}");
        assert!(coverage.exits_taken > 0 || *name != "programs", "{coverage:?}");
        assert!(coverage.loops_vectorized > 0 || *name != "loops", "{coverage:?}");
    }
}

#[test]
fn the_tiers_agree_on_what_was_found_before() {
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tiers/found")).unwrap() {
        let path = file.unwrap().path();
        let outcome = compare(&std::fs::read_to_string(&path).unwrap(), None, &mut Coverage::default());
        outcome.unwrap_or_else(|finding| panic!("{}: {finding}", path.display()));
    }
}

#[test]
fn results_that_differ_are_a_finding() {
    let text = "declare i64 @random() define i64 @entry(i64 %x) { %r = call i64 @random()  ret i64 %r }";
    let finding = compare(text, None, &mut Coverage::default()).unwrap_err();
    assert!(finding.contains("disagree"), "{finding}");
}
