//! Places compiled code in the heap, through a `JITModule` that lives for one function.

use std::io;
use std::sync::Arc;

use cranelift_codegen::ir::Signature;
use cranelift_codegen::isa::Builder;
use cranelift_jit::{BranchProtection, JITBuilder, JITMemoryKind, JITMemoryProvider, JITModule};
use cranelift_module::{Module, ModuleReloc, ModuleRelocTarget, ModuleResult};

use super::{Code, Heap};
use crate::{Compiled, Error, Result, host};

impl Heap {
    /// Gives compiled code an address, at which it can run and be unwound.
    ///
    /// # Panics
    ///
    /// If the code was compiled for another heap.
    pub fn install(&self, compiled: &Compiled) -> Result<Code> {
        assert_eq!(compiled.heap_start, self.range().start, "the code was compiled for another heap");
        let original = host::Cpu::Native.isa()?;
        let copy = || Builder::from_target_isa(&**original).finish(original.flags().clone());
        let isa = Arc::clone(
            host::lock(&self.arenas.here().code).isa.get_or_insert_with(|| copy().expect("it has served")),
        );
        let mut builder = JITBuilder::with_isa(isa, Box::new(|call| call.to_string()));
        let (mut code, defined) = self.new_code(
            (compiled.size(), compiled.align as usize),
            compiled.saved_registers,
            |address, bytes| {
                let writable = bytes.as_mut_ptr().expose_provenance();
                builder.memory_provider(Box::new(Allocated(writable)));
                define(JITModule::new(builder), compiled, address - compiled.heap_start)
            },
        )?;
        defined.map_err(Error::system("install code"))?;
        for (range, saved) in compiled.frames().skip(1) {
            let end = (range.end as usize).next_multiple_of(host::CODE_GRANULE);
            self.shared.unwinder.describe(code.address() + range.start as usize..code.address() + end, saved);
        }
        if let Some(handlers) = &compiled.handlers {
            self.shared.unwinder.add_handlers(code.address(), Arc::clone(handlers));
            code.has_handlers = true;
        }
        code.map = Some(Arc::clone(&compiled.map));
        Ok(code)
    }
}

/// The code is so far from the start of the heap. Each target is given as a distance from the code, which is the same
/// from its writable alias, and takes no look-up.
fn define(
    mut module: JITModule,
    compiled: &Compiled,
    offset: usize,
) -> Result<(), Box<cranelift_module::ModuleError>> {
    let function = module.declare_anonymous_function(&Signature::new(module.isa().default_call_conv()))?;
    let relocations = compiled.relocations.iter().map(|relocation| ModuleReloc {
        offset: relocation.offset,
        kind: relocation.kind,
        name: ModuleRelocTarget::FunctionOffset(function, 0),
        addend: relocation.target_from(offset) - offset as i64,
    });
    module.define_function_bytes(function, 1, &compiled.bytes, &relocations.collect::<Vec<_>>())?;
    Ok(module.finalize_definitions()?)
}

/// The writable alias of memory that is already allocated, and already executable at its own address.
struct Allocated(usize);

impl JITMemoryProvider for Allocated {
    fn allocate(&mut self, _size: usize, _align: u64, _kind: JITMemoryKind) -> io::Result<*mut u8> {
        Ok(std::ptr::with_exposed_provenance_mut(self.0))
    }

    unsafe fn free_memory(&mut self) {}

    fn finalize(&mut self, _protection: BranchProtection) -> ModuleResult<()> {
        Ok(())
    }
}
