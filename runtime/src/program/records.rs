//! The table of records, by the ids of their symbols.

use jit_host_ir::SymbolId;

use super::Record;

#[derive(Default)]
pub(super) struct Records(Vec<Row>);

/// Threads that redefine neighbours write to different cache lines. A record that is not yet here has no such
/// alignment, since memory that has it is slow to allocate.
#[derive(Default)]
#[repr(align(64))]
struct Row(Option<Record>);

impl Records {
    pub(super) fn get(&self, id: SymbolId) -> Option<&Record> {
        self.0.get(id.as_u32() as usize)?.0.as_ref()
    }

    pub(super) fn get_mut(&mut self, id: SymbolId) -> Option<&mut Record> {
        self.0.get_mut(id.as_u32() as usize)?.0.as_mut()
    }

    pub(super) fn take(&mut self, id: SymbolId) -> Option<Record> {
        self.0.get_mut(id.as_u32() as usize)?.0.take()
    }

    pub(super) fn reserve(&mut self, count: usize) {
        self.0.reserve(count);
    }

    pub(super) fn insert(&mut self, id: SymbolId, record: Record) {
        let index = id.as_u32() as usize;
        if index >= self.0.len() {
            self.0.resize_with(index + 1, Row::default);
        }
        self.0[index] = Row(Some(record));
    }
}
