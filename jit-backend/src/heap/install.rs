//! Places compiled code in the heap.

use std::sync::Arc;

use super::relocator::Relocator;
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
        let stock = &self.arenas.here().code;
        let spare = host::lock(stock).relocator.take();
        let mut relocator = spare.map_or_else(Relocator::new, Ok)?;
        let (mut code, written) = self.new_code(
            (compiled.size(), compiled.align as usize),
            compiled.saved_registers,
            |address, alias| relocator.write(compiled, address - compiled.heap_start, alias),
        )?;
        written.map_err(Error::system("install code"))?;
        if !relocator.is_spent() {
            host::lock(stock).relocator = Some(relocator);
        }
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

    /// Frees what is kept only to make the next installations faster.
    pub fn trim(&self) {
        for arena in self.arenas.iter() {
            host::lock(&arena.code).relocator = None;
        }
    }
}
