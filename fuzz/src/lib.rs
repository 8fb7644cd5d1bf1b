//! What every fuzz target does with its input: read, verify, print, pack, optimize and compile, but never
//! run.
//!
//! Any panic is a finding, also one that the host would catch and report as an error: libFuzzer's panic
//! hook aborts before unwinding starts. So is a failure of code generation on IR that has been verified.

mod mutate;

use jit_host::{Config, Error, Tier};
use jit_host_ir::{Module, SymbolKind, Types, verify};
use jit_host_optimizers::Pipeline;
pub use mutate::mutate_text;

/// Takes the bytes as far as they go. Gives the module's text if they were one.
pub fn exercise(bytes: &[u8]) -> Option<String> {
    let types = Types::new();
    let read =
        Module::read(&types, "input", bytes).and_then(|module| verify::module(&module).map(|()| module));
    // A refusal is rendered too, source line and all.
    let module = read.inspect_err(|error| assert!(!error.to_string().is_empty())).ok()?;
    let text = module.to_text().expect("a verified module can be printed");
    let packed = module.to_bytes().expect("a verified module can be packed");
    let unpacked = Module::read(&types, "packed", &packed).expect("what was packed opens");
    verify::module(&unpacked).expect("what was packed is sound");

    if module.has_host_layout() {
        let mut optimized = module.clone();
        Pipeline::default().run_on_module(&mut optimized).expect("the bodies are loaded");
        verify::module(&optimized).expect("the passes keep a module sound");
        compile(&packed);
    }
    Some(text)
}

fn compile(packed: &[u8]) {
    static ANYTHING: u64 = 0;
    let config = Config::new().threads(0).resolver(|_| Some(&raw const ANYTHING as usize));
    let host = config.build().expect("a host can be made");
    let mut module = Module::read(host.types(), "packed", packed).expect("what was packed opens");
    // Linking to an ifunc runs its resolver.
    if module.symbols().any(|(_, symbol)| matches!(symbol.kind, SymbolKind::IFunc(_))) {
        return;
    }
    module.triple = None;
    let names: Vec<_> = module.defined_functions().map(|id| module[id].name.clone()).collect();
    let Ok(unit) = host.load_unit(module) else { return };
    for name in &names {
        for tier in [Tier::Baseline, Tier::Optimized] {
            match host.compile(unit.symbol(name), tier) {
                Err(Error::Panicked(cause)) => panic!("{cause}"),
                Err(Error::System(cause)) if cause.starts_with("cannot compile") => panic!("{cause}"),
                Err(Error::Ir(cause @ jit_host_ir::Error::Invalid { .. })) => panic!("{cause}"),
                _ => {}
            }
        }
    }
}
