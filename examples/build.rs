//! Joins the Rust blocks of the tutorial into the program that they are.

use std::path::Path;
use std::{env, fs, io};

const PAGE: &str = "../docs/tutorial.md";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={PAGE}");
    let page = fs::read_to_string(PAGE)?;
    let program: String = page.split("```").filter_map(|block| block.strip_prefix("rust")).collect();
    fs::write(Path::new(&env::var_os("OUT_DIR").expect("cargo sets it")).join("tutorial.rs"), program)
}
