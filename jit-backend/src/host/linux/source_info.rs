//! DWARF that says where one function's code comes from: its lines, and the calls that were inlined into it.
//!
//! gdb sets one breakpoint in each scope, at the first address that fits. Optimized code has several copies of a line
//! or a call, of which any may be the one that runs. So each unbroken stretch of either is a scope of its own.

use std::ops::Range;

use cranelift_codegen::gimli::write::{
    Address, AttributeValue, DwarfUnit, FileId, LineProgram, LineString, UnitEntryId,
};
use cranelift_codegen::gimli::{self, LineEncoding};
use jit_host_ir::{Name, Position};
use rustc_hash::FxHashMap;

use super::debugger::{ENCODING, without_nul};
use crate::{Code, Compiled, Effort};

const NO_FILE: &str = "<jit>";

/// Some code, and the calls that are under way in all of it, the outermost first.
struct Stretch {
    range: Range<u32>,
    positions: Vec<Position>,
}

pub(super) fn source_info(name: &str, compiled: &Compiled, code: &Code, effort: Effort) -> Option<DwarfUnit> {
    let size = code.range().len() as u32;
    let stretches = stretches(compiled, size);
    let first_file = stretches.first()?.positions.iter().find_map(path_of);
    let unit_name = first_file.unwrap_or_else(|| NO_FILE.into());
    let mut writer = Writer {
        dwarf: DwarfUnit::new(ENCODING),
        start: code.address() as u64,
        callees: FxHashMap::default(),
    };
    let (here, file) = (LineString::String(".".into()), LineString::String(unit_name.clone()));
    writer.dwarf.unit.line_program =
        LineProgram::new(ENCODING, LineEncoding::default(), here, None, file, None);
    writer.lines(&stretches, size);

    let root = writer.dwarf.unit.root();
    writer.cover(root, 0..size);
    writer.dwarf.unit.get_mut(root).set(gimli::DW_AT_name, AttributeValue::String(unit_name));
    let function = writer.function(name);
    writer.cover(function, 0..size);
    writer.scopes(function, &stretches, 0, effort == Effort::Best);
    Some(writer.dwarf)
}

fn stretches(compiled: &Compiled, size: u32) -> Vec<Stretch> {
    let mut stretches = Vec::<Stretch>::new();
    for (range, place) in compiled.map.places.iter() {
        let positions = place.positions();
        // Where there are lines, what has none is the register allocator's, and goes with the code before it.
        if let Some(last) = stretches.last_mut().filter(|last| last.positions[0].location.is_some()) {
            last.range.end = range.start;
        }
        stretches.push(Stretch { range: range.clone(), positions });
    }
    if let Some(last) = stretches.last_mut().filter(|last| last.positions.len() == 1) {
        last.range.end = size;
    }
    stretches
}

fn path_of(position: &Position) -> Option<Vec<u8>> {
    Some(without_nul(position.path()?.to_str()?))
}

struct Writer {
    dwarf: DwarfUnit,
    start: u64,
    callees: FxHashMap<Name, UnitEntryId>,
}

impl Writer {
    fn line_of(&mut self, position: &Position) -> Option<(FileId, u64)> {
        let line = position.line()?;
        Some((self.file(path_of(position)?), line.into()))
    }

    fn file(&mut self, path: Vec<u8>) -> FileId {
        let lines = &mut self.dwarf.unit.line_program;
        lines.add_file(LineString::String(path), lines.default_directory(), None)
    }

    fn lines(&mut self, stretches: &[Stretch], size: u32) {
        let row = |stretch: &Stretch| Some((stretch.range.start, self.line_of(stretch.positions.last()?)?));
        let mut rows: Vec<_> = stretches.iter().filter_map(row).collect();
        rows.dedup_by_key(|&mut (_, line)| line);
        // The debugger puts a function's breakpoint at its second row, and takes the first for the prologue.
        if let Some(&(1.., first_line)) = rows.first() {
            rows.insert(0, (0, self.line_of(&stretches[0].positions[0]).unwrap_or(first_line)));
        }

        let lines = &mut self.dwarf.unit.line_program;
        lines.begin_sequence(Some(Address::Constant(self.start)));
        for (offset, (file, line)) in rows {
            let row = lines.row();
            (row.address_offset, row.file, row.line) = (offset.into(), file, line);
            lines.generate_row();
        }
        lines.end_sequence(size.into());
    }

    /// Describes the calls and the lines in one stretch of the function at this depth.
    fn scopes(&mut self, parent: UnitEntryId, stretches: &[Stretch], depth: usize, has_copies: bool) {
        let step = |stretch: &Stretch| {
            let callee = stretch.positions.get(depth + 1).and_then(|inner| inner.inlined.clone());
            (callee, stretch.positions[depth].line())
        };
        for run in stretches.chunk_by(|a, b| a.range.end == b.range.start && step(a) == step(b)) {
            let range = run[0].range.start..run[run.len() - 1].range.end;
            match step(&run[0]) {
                (Some(callee), _) => {
                    let call = self.inlined_call(parent, callee, range);
                    // gdb ignores an inlined call that has no line, but takes line 0.
                    let (file, line) = self
                        .line_of(&run[0].positions[depth])
                        .unwrap_or_else(|| (self.file(NO_FILE.into()), 0));
                    let entry = self.dwarf.unit.get_mut(call);
                    entry.set(gimli::DW_AT_call_file, AttributeValue::FileIndex(Some(file)));
                    entry.set(gimli::DW_AT_call_line, AttributeValue::Udata(line));
                    self.scopes(call, run, depth + 1, has_copies);
                }
                (None, Some(_)) if has_copies => self.block(parent, range),
                _ => {}
            }
        }
    }

    fn inlined_call(&mut self, parent: UnitEntryId, callee: Name, range: Range<u32>) -> UnitEntryId {
        // gdb finds inlined calls by name only through such an entry.
        if !self.callees.contains_key(&callee) {
            let function = self.function(&callee);
            self.dwarf
                .unit
                .get_mut(function)
                .set(gimli::DW_AT_inline, AttributeValue::Inline(gimli::DW_INL_inlined));
            self.callees.insert(callee.clone(), function);
        }
        let call = self.dwarf.unit.add(parent, gimli::DW_TAG_inlined_subroutine);
        self.cover(call, range);
        self.dwarf
            .unit
            .get_mut(call)
            .set(gimli::DW_AT_abstract_origin, AttributeValue::UnitRef(self.callees[&callee]));
        call
    }

    fn function(&mut self, name: &str) -> UnitEntryId {
        let function = self.dwarf.unit.add(self.dwarf.unit.root(), gimli::DW_TAG_subprogram);
        for label in [gimli::DW_AT_name, gimli::DW_AT_linkage_name] {
            self.dwarf.unit.get_mut(function).set(label, AttributeValue::String(without_nul(name)));
        }
        function
    }

    /// gdb drops a block that declares nothing, and does not list labels among the locals.
    fn block(&mut self, parent: UnitEntryId, range: Range<u32>) {
        let block = self.dwarf.unit.add(parent, gimli::DW_TAG_lexical_block);
        self.cover(block, range);
        let label = self.dwarf.unit.add(block, gimli::DW_TAG_label);
        self.dwarf.unit.get_mut(label).set(gimli::DW_AT_name, AttributeValue::String(b".line".into()));
    }

    fn cover(&mut self, entry: UnitEntryId, range: Range<u32>) {
        let (start, entry) = (self.start + u64::from(range.start), self.dwarf.unit.get_mut(entry));
        entry.set(gimli::DW_AT_low_pc, AttributeValue::Address(Address::Constant(start)));
        entry.set(gimli::DW_AT_high_pc, AttributeValue::Udata(range.len() as u64));
    }
}
