//! Carries each instruction's [`Place`] through Cranelift, as a source location that indexes a table.

use cranelift_codegen::CompiledCode;
use cranelift_codegen::ir::{Function, SourceLoc};
use jit_host_ir::{Body, DetailsId, Inst, Place};
use rustc_hash::FxHashMap;

use super::LOCATION;
use crate::compiled::Spans;

#[derive(Default)]
pub(crate) struct Places {
    entries: Vec<Entry>,
    of_details: FxHashMap<DetailsId, SourceLoc>,
}

struct Entry {
    own: Option<Place>,
    /// The place of a load that may have become an operand of the instruction, if that is another.
    load: Option<Place>,
}

impl Places {
    /// The source location that stands for an instruction's place.
    #[inline]
    pub fn of(&mut self, body: &Body, inst: Inst) -> SourceLoc {
        if body[inst].details == DetailsId::NONE {
            return SourceLoc::default();
        }
        *self.of_details.entry(body[inst].details).or_insert_with(|| {
            let Some(place) = body.details(inst).place() else { return SourceLoc::default() };
            self.entries.push(Entry { own: Some(place), load: None });
            SourceLoc::new(self.entries.len() as u32 - 1)
        })
    }

    /// Cranelift folds a load into its user if no other access is between them, and forgets its location. So every
    /// instruction up to the next access notes the load's place too. The function is optimized, and not yet lowered.
    pub fn note_loads(&mut self, function: &mut Function) {
        if self.entries.is_empty() {
            return;
        }
        let (mut pairs, mut relocated) = (FxHashMap::default(), Vec::new());
        for block in function.layout.blocks() {
            let mut last_load = None;
            for inst in function.layout.block_insts(block) {
                let (opcode, location) = (function.dfg.insts[inst].opcode(), function.srcloc(inst));
                let own = location.bits() & LOCATION;
                if opcode.can_load() || opcode.can_store() || opcode.is_call() {
                    last_load = opcode.can_load().then_some(own);
                } else if let Some(load) = last_load.filter(|&load| load != own) {
                    let pair = *pairs.entry((own, load)).or_insert_with(|| self.add_pair(own, load));
                    let marks = if location.is_default() { 0 } else { location.bits() & !LOCATION };
                    relocated.push((inst, SourceLoc::new(pair | marks)));
                }
            }
        }
        relocated.into_iter().for_each(|(inst, location)| function.set_srcloc(inst, location));
    }

    fn add_pair(&mut self, own: u32, load: u32) -> u32 {
        let [own, load] = [own, load].map(|index| self.entries.get(index as usize)?.own.clone());
        self.entries.push(Entry { own, load: Some(load.unwrap_or_default()) });
        self.entries.len() as u32 - 1
    }

    /// The places of the code's instructions, and those of the loads that may be in them.
    pub fn in_code(&self, code: &CompiledCode) -> [Spans; 2] {
        let [mut own, mut loads] = [(); 2].map(|()| Spans::default());
        for span in code.buffer.get_srclocs_sorted() {
            let Some(entry) = self.entries.get((span.loc.bits() & LOCATION) as usize) else { continue };
            entry.own.iter().for_each(|place| own.push(span.start..span.end, place.clone()));
            entry.load.iter().for_each(|place| loads.push(span.start..span.end, place.clone()));
        }
        [own, loads]
    }
}
