//! Turns a host's errors into messages that point into the user's files and say what to do.

use std::path::PathBuf;

use jit_host::ir::{self, Module, Types};
use jit_host::{Error, Host, Problem};

use crate::Result;
use crate::tools::located;

const CPP_PREFIXES: &[&str] = &[
    "_ZNSt",
    "_ZNKSt",
    "_ZSt",
    "_ZNS",
    "_ZNKS",
    "_Zn",
    "_Zd",
    "_ZT",
    "_ZN9__gnu_cxx",
    "__cxa_",
    "__gxx_",
    "__dynamic_cast",
    "__once_",
];
const RUST_PREFIXES: &[&str] = &["_R", "_ZN3std", "_ZN4core", "_ZN5alloc", "__rust", "rust_"];

/// The message for an error. Reading the files again is cheap beside ending the program.
pub fn error(paths: &[PathBuf], error: Error) -> String {
    let modules = || {
        paths
            .iter()
            .filter(|&path| path != "-")
            .filter_map(|path| Some((path, Module::open(&Types::new(), path).ok()?)))
    };
    let placed = match &error {
        Error::Unsupported { .. } => modules().find_map(|(path, module)| {
            let problems = Problem::unsupported_in(&module).ok()?;
            located(path, problems.iter().find(|problem| problem.error.to_string() == error.to_string()))
                .pop()
        }),
        Error::UndefinedSymbol(name) => {
            let message = format!("{error}{}", advice(name));
            let declaring = modules().find(|(_, module)| module.find(name).is_ok());
            Some(
                declaring
                    .map_or(message.clone(), |(path, _)| ir::locate(path, name, None, &message).to_string()),
            )
        }
        _ => None,
    };
    placed.unwrap_or_else(|| error.to_string())
}

/// Refuses a program that a native linker would refuse.
pub fn undefined_symbols(host: &Host, paths: &[PathBuf]) -> Result {
    let problems = host.undefined_symbols("main").map_err(|error| match error {
        Error::Ir(ir::Error::NoSuchSymbol(_)) => {
            format!("{}: there is no function @main to run", paths[0].display())
        }
        other => other.to_string(),
    })?;
    let Some(first) = problems.first() else { return Ok(()) };
    let name_of = |problem: &Problem| {
        if let Error::UndefinedSymbol(name) = &problem.error { name.clone() } else { "".into() }
    };
    let others =
        if problems.len() > 1 { format!(" (and {} more)", problems.len() - 1) } else { String::new() };
    let advice = problems.iter().map(|problem| advice(&name_of(problem))).find(|advice| !advice.is_empty());
    let message = format!("{}{others}{}", first.error, advice.unwrap_or_default());
    let defines_user = |path: &&PathBuf| {
        let module = Module::open(&Types::new(), path);
        module.is_ok_and(|module| module.find(&first.symbol).is_ok_and(|user| module[user].is_defined()))
    };
    let path = if paths.len() > 1 { paths.iter().find(defines_user) } else { None };
    Err(ir::locate(path.unwrap_or(&paths[0]), &first.symbol, first.inst, &message).into())
}

fn advice(symbol: &str) -> &'static str {
    let starts_with = |prefixes: &[&str]| prefixes.iter().any(|prefix| symbol.starts_with(prefix));
    // An older Rust symbol ends in its hash, and may start with any type's name.
    let ends_in_hash =
        symbol.rsplit_once("17h").is_some_and(|(_, hash)| hash.len() == 17 && hash.ends_with('E'));
    if starts_with(RUST_PREFIXES) || ends_in_hash {
        "; for Rust, add --load \"$(ls \"$(rustc --print target-libdir)\"/libstd-*.so)\""
    } else if starts_with(CPP_PREFIXES) {
        "; for C++, add --load libstdc++.so.6"
    } else if symbol.starts_with("__") && symbol.contains("_cpu_features") {
        "; choosing code by processor, as `target_clones` and `__builtin_cpu_supports` do, is unsupported here"
    } else {
        ""
    }
}
