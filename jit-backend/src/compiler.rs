//! Compiles one function.
#![allow(missing_docs, dead_code)]
use crate::{Compiled, Error, Heap, Linker, Result};
use jit_host_ir::{Body, Function, Types};

#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub name: &'a str,
    pub types: &'a Types,
    pub function: &'a Function,
    pub body: &'a Body,
}
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    Fast,
    Best,
}
pub struct Compiler {}
impl Compiler {
    pub fn new() -> Result<Self> {
        Ok(Self {})
    }
    pub fn compile(&self, source: &Source, _: &dyn Linker, _: &Heap, _: Effort) -> Result<Compiled> {
        Err(Error::Codegen { function: source.name.into(), cause: "there is no lowering".into() })
    }
    pub fn compile_listed(
        &self,
        source: &Source,
        linker: &dyn Linker,
        heap: &Heap,
        effort: Effort,
    ) -> Result<Compiled> {
        self.compile(source, linker, heap, effort)
    }
}
pub fn check(_: &Source, _: &jit_host_ir::Module) -> Vec<Error> {
    Vec::new()
}
