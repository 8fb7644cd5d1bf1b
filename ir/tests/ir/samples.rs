//! What the tests of the verifier, the printer, the binary form and the mover share.

use jit_host_ir::{Module, Types};

/// One of everything that a module can hold.
pub const EVERYTHING: &str = include_str!("files/format1.ll");

pub fn parse(types: &Types, text: &str) -> Module {
    named(types, "test.ll", text)
}

pub fn named(types: &Types, name: &str, text: &str) -> Module {
    Module::read(types, name, text.as_bytes()).unwrap_or_else(|error| panic!("{error}"))
}

/// The module after a trip through the binary form, with its bodies still unread.
pub fn packed(module: &Module, types: &Types) -> Module {
    Module::read(types, "test.jhm", &module.to_bytes().unwrap()).unwrap()
}

/// The text of a module, which must verify and must read back as itself.
#[track_caller]
pub fn text_of(module: &Module) -> String {
    jit_host_ir::verify::module(module).unwrap_or_else(|error| panic!("{error}\n{module}"));
    let text = module.to_string();
    assert_eq!(parse(&Types::new(), &text).to_string(), text);
    text
}

/// Checks that a module means what this text does.
#[track_caller]
pub fn assert_is(module: &Module, expected: &str) {
    assert_eq!(text_of(module), parse(&Types::new(), expected).to_string());
}

#[track_caller]
pub fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
