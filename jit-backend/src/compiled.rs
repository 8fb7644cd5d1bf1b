//! A function's machine code before it has an address, and what is known about each offset in it.

use std::ops::Range;
use std::sync::Arc;

use cranelift_codegen::binemit::Reloc;
use jit_host_ir::{Block, Body, DetailsId, Inst, Op, Origin, Place};

use crate::ThreadLocal;
use crate::host::{self, Handlers, SavedRegisters};
use crate::portable::StoredPlaces;

/// Machine code, ready to be [installed](crate::Heap::install) in the heap that it was compiled for.
pub struct Compiled {
    pub(crate) bytes: Vec<u8>,
    /// What its address must be a multiple of. Only assembly asks for more than a granule.
    pub(crate) align: u32,
    pub(crate) relocations: Vec<Relocation>,
    pub(crate) heap_start: usize,
    pub(crate) saved_registers: SavedRegisters,
    pub(crate) handlers: Option<Arc<Handlers>>,
    pub(crate) map: Arc<CodeMap>,
    pub(crate) listing: Option<Listing>,
    pub(crate) is_over_budget: bool,
}

/// A field that is to lead to a place in the heap.
pub(crate) struct Relocation {
    pub offset: u32,
    pub kind: Reloc,
    /// The place, counted from the start of the heap.
    pub target: i64,
}

impl Relocation {
    /// A target around this is counted from there, and lies in the code itself.
    pub const OWN: i64 = -1 << 40;

    /// Its target, once the code is so far from the start of the heap.
    pub fn target_from(&self, code: usize) -> i64 {
        if self.target < Self::OWN / 2 { self.target - Self::OWN + code as i64 } else { self.target }
    }
}

/// A hidden function that is not Cranelift's, for its code to call, by its number.
#[derive(Clone, Copy)]
pub(crate) enum Appended {
    Region(usize),
    Statement(usize),
}

impl Appended {
    pub fn is_stand_in(offset: usize) -> bool {
        offset % 2 == 1
    }

    /// The offset in the heap that is called until it has its place. That is odd, and so no function's.
    pub fn stand_in(self) -> usize {
        match self {
            Self::Region(number) => 4 * number + 1,
            Self::Statement(number) => 4 * number + 3,
        }
    }
}

/// A compiled function as text.
#[derive(Clone, Debug)]
pub struct Listing {
    /// The IR that Cranelift was given.
    pub cranelift_ir: String,
    /// The machine instructions that it made.
    pub disassembly: String,
}

impl Compiled {
    /// The size of the code in bytes.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Is the code worse than was asked for, because better would have cost too much?
    pub fn is_over_budget(&self) -> bool {
        self.is_over_budget
    }

    /// What is known about each offset in the code.
    pub fn map(&self) -> &Arc<CodeMap> {
        &self.map
    }

    /// The function as text, if it came from [`Compiler::compile_listed`](crate::Compiler::compile_listed) and
    /// did not bypass Cranelift.
    pub fn listing(&self) -> Option<&Listing> {
        self.listing.as_ref()
    }

    /// Adds a hidden function's code, and leads its calls there.
    pub(crate) fn append(&mut self, region: Self, which: Appended) -> Option<()> {
        let stand_in = which.stand_in();
        let start = self.bytes.len().next_multiple_of(region.align as usize) as u32;
        self.align = self.align.max(region.align);
        self.bytes.resize(start as usize, host::TRAP_BYTE);
        self.bytes.extend(region.bytes);
        let is_call = |relocation: &mut Relocation| {
            relocation.target == stand_in as i64 + host::CALL_ADDEND && host::is_call(relocation.kind)
        };
        for call in self.relocations.extract_if(.., is_call) {
            let distance = i64::from(start) + host::CALL_ADDEND - i64::from(call.offset);
            host::aim_call(&mut self.bytes[call.offset as usize..], distance);
        }
        let moved = |relocation: Relocation| Relocation { offset: start + relocation.offset, ..relocation };
        self.relocations.extend(region.relocations.into_iter().map(moved));

        let (map, more) = (Arc::get_mut(&mut self.map)?, Arc::into_inner(region.map)?);
        let traps = more.traps.into_iter().map(|(offset, trap)| (start + offset, trap));
        map.traps = std::mem::take(&mut map.traps).into_iter().chain(traps).collect();
        more.places
            .0
            .into_iter()
            .for_each(|(range, place)| map.places.push(start + range.start..start + range.end, place));
        map.thread_locals.extend(more.thread_locals);
        map.regions.push((start..self.bytes.len() as u32, region.saved_registers));
        Some(())
    }

    /// The range of each frame's code, and where that frame saves registers.
    pub(crate) fn frames(&self) -> impl Iterator<Item = (Range<u32>, SavedRegisters)> {
        let regions = || self.map.regions.iter().map(|(range, _)| range);
        let start = regions().find(|range| range.start == 0).map_or(0, |thunk| thunk.end);
        let own =
            start..regions().map(|range| range.start).find(|&at| at > 0).unwrap_or(self.bytes.len() as u32);
        [(own, self.saved_registers)].into_iter().chain(self.map.regions.iter().cloned())
    }

    /// Puts more code in front, before anything else shares its tables.
    pub(crate) fn prepend(&mut self, code: Vec<u8>) {
        let shift = |offset: &mut u32| *offset += code.len() as u32;
        let map = Arc::get_mut(&mut self.map).expect("it is new");
        map.traps.iter_mut().map(|(offset, _)| offset).for_each(shift);
        let spans = map.places.0.iter_mut().chain(&mut map.loads.0);
        spans.flat_map(|(range, _)| [&mut range.start, &mut range.end]).for_each(shift);
        map.regions.iter_mut().flat_map(|(range, _)| [&mut range.start, &mut range.end]).for_each(shift);
        self.relocations.iter_mut().map(|relocation| &mut relocation.offset).for_each(shift);
        if let Some(handlers) = &mut self.handlers {
            let sites = Arc::get_mut(handlers).expect("it is new").sites.iter_mut();
            sites.flat_map(|site| [&mut site.return_address, &mut site.landing]).for_each(shift);
        }
        self.bytes.splice(..0, code);
    }

    /// Notes that some of the code is thunks with frames.
    pub(crate) fn mark_as_thunks(&mut self, range: Range<usize>, saved: SavedRegisters) {
        let regions = &mut Arc::get_mut(&mut self.map).expect("it is new").regions;
        regions.push((range.start as u32..range.end as u32, saved));
    }
}

/// Why an instruction faults on purpose.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum Trap {
    /// `llvm.trap` or `llvm.ubsantrap`.
    Explicit,
    /// Control reached `unreachable`.
    Unreachable,
    /// An integer division by zero, or of the least value by -1.
    Division,
    /// `indirectbr` got a block address that is not among its targets.
    BadBlockAddress,
    /// There is no room for an `alloca`.
    StackOverflow,
    /// A `tailcc` call got a pointer to something other than JIT code.
    NativeCallee,
}

/// The traps and source places in one function's code. Looking up a trap neither locks nor allocates,
/// so a signal handler may.
#[derive(Debug, Default)]
pub struct CodeMap {
    pub(crate) traps: Box<[(u32, Trap)]>,
    pub(crate) places: Spans,
    /// The loads that may have been folded into instructions from other places.
    pub(crate) loads: Spans,
    /// In restored code, this has both of those.
    pub(crate) stored_places: Option<StoredPlaces>,
    /// The code holds these by address.
    pub(crate) thread_locals: Vec<ThreadLocal>,
    /// The regions and thunks around the function's own code, each of which has a frame of its own.
    pub(crate) regions: Vec<(Range<u32>, SavedRegisters)>,
    pub(crate) roots: Option<i32>,
}

/// The `alloca` of a body's [record](Origin::Roots), if it has one.
pub(crate) fn record_of(body: &Body) -> Option<Inst> {
    let mut locals =
        body.insts(Block::ENTRY).iter().copied().filter(|&inst| matches!(body[inst].op, Op::Alloca(..)));
    locals
        .find(|&local| body[local].details != DetailsId::NONE && body.details(local).origin == Origin::Roots)
}

impl CodeMap {
    /// How far the function's [record](Origin::Roots) is from its frame pointer, if it has one.
    pub fn roots(&self) -> Option<i32> {
        self.roots
    }

    /// Does the code at this offset run in a frame of its own, beside that of its function?
    pub fn is_outlined(&self, offset: usize) -> bool {
        self.regions.iter().any(|(range, _)| range.contains(&(offset as u32)))
    }

    /// The trap of the instruction that starts at this offset. A bad memory access has none.
    pub fn trap(&self, offset: usize) -> Option<Trap> {
        let found = self.traps.binary_search_by_key(&offset, |&(at, _)| at as usize).ok()?;
        Some(self.traps[found].1)
    }

    /// Those of instructions, and those of loads.
    pub(crate) fn spans(&self) -> [&Spans; 2] {
        self.stored_places.as_ref().map_or([&self.places, &self.loads], |stored| stored.spans().each_ref())
    }

    /// Where the instruction that covers this offset comes from. For a return address, subtract 1.
    pub fn place(&self, offset: usize) -> Option<&Place> {
        self.spans()[0].at(offset)
    }

    /// The same for its access to memory, which may have been an instruction of its own.
    pub fn place_of_access(&self, offset: usize) -> Option<&Place> {
        self.spans()[1].at(offset).or_else(|| self.place(offset))
    }
}

/// Ranges of code in ascending order, each with its place.
#[derive(Debug, Default)]
pub(crate) struct Spans(Vec<(Range<u32>, Place)>);

impl Spans {
    #[inline]
    pub fn push(&mut self, range: Range<u32>, place: Place) {
        match self.0.last_mut() {
            Some((last, same)) if last.end == range.start && *same == place => last.end = range.end,
            _ => self.0.push((range, place)),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &(Range<u32>, Place)> {
        self.0.iter()
    }

    fn at(&self, offset: usize) -> Option<&Place> {
        let found = self.0.partition_point(|(range, _)| range.end as usize <= offset);
        self.0.get(found).filter(|(range, _)| range.start as usize <= offset).map(|(_, place)| place)
    }
}
