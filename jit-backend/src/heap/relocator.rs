//! Copies code to its place and relocates it, through a `JITModule`.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cranelift_codegen::ir::Signature;
use cranelift_jit::{BranchProtection, JITBuilder, JITMemoryKind, JITMemoryProvider, JITModule};
use cranelift_module::{Module, ModuleError, ModuleReloc, ModuleRelocTarget, ModuleResult};

use crate::{Compiled, Result, host};

/// A module forgets nothing, so it serves only until it has so many functions and relocations.
const MOST_RECORDS: usize = 256;

pub(super) struct Relocator {
    module: JITModule,
    /// Where the module's next function goes.
    place: Arc<AtomicUsize>,
    records: usize,
}

impl Relocator {
    pub fn new() -> Result<Box<Self>> {
        let (isa, place) = (Arc::clone(host::Cpu::Native.isa()?), Arc::default());
        let mut builder = JITBuilder::with_isa(isa, Box::new(|call| call.to_string()));
        builder.memory_provider(Box::new(Allocated(Arc::clone(&place))));
        Ok(Box::new(Self { module: JITModule::new(builder), place, records: 0 }))
    }

    pub fn is_spent(&self) -> bool {
        self.records >= MOST_RECORDS
    }

    /// The code is to run so far from the start of the heap. Each target is given as a distance from the code, which is
    /// the same from its writable alias, and takes no look-up.
    pub fn write(
        &mut self,
        compiled: &Compiled,
        offset: usize,
        alias: &mut [u8],
    ) -> Result<(), Box<ModuleError>> {
        let module = &mut self.module;
        self.place.store(alias.as_mut_ptr().expose_provenance(), Relaxed);
        self.records += 1 + compiled.relocations.len();
        let function =
            module.declare_anonymous_function(&Signature::new(module.isa().default_call_conv()))?;
        let relocations = compiled.relocations.iter().map(|relocation| ModuleReloc {
            offset: relocation.offset,
            kind: relocation.kind,
            name: ModuleRelocTarget::FunctionOffset(function, 0),
            addend: relocation.target_from(offset) - offset as i64,
        });
        module.define_function_bytes(function, 1, &compiled.bytes, &relocations.collect::<Vec<_>>())?;
        Ok(module.finalize_definitions()?)
    }
}

/// The writable alias of memory that is already allocated, and already executable at its own address.
struct Allocated(Arc<AtomicUsize>);

impl JITMemoryProvider for Allocated {
    fn allocate(&mut self, _size: usize, _align: u64, _kind: JITMemoryKind) -> io::Result<*mut u8> {
        Ok(std::ptr::with_exposed_provenance_mut(self.0.load(Relaxed)))
    }

    unsafe fn free_memory(&mut self) {}

    fn finalize(&mut self, _protection: BranchProtection) -> ModuleResult<()> {
        Ok(())
    }
}
