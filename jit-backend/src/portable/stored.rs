//! Portable code as bytes, in which each thing that it takes from its process has a name.

use std::ops::Range;
use std::sync::Arc;

use jit_host_ir::SymbolId;
use serde::{Deserialize, Serialize};

use super::{Link, Links, Portable, StoredPlaces, WORD_BYTES};
use crate::compiled::{Relocation, Spans};
use crate::host::{self, CallSite, Caught, Clause, Handlers, Pad, RELOCATIONS, SavedRegisters};
use crate::{CodeMap, Compiled, Heap, Linker, Target, Trap, landing};

/// What code calls of the C library without asking for the program's own. Its addresses depend on the processor, and
/// `memcpy` may have that of `memmove`.
const ROUTINES: [&str; 4] = ["memmove", "memcpy", "memset", "_setjmp"];

/// What stored code names by position. The lists must mean the same wherever it is restored.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    /// Where the symbols are.
    pub linker: &'a dyn Linker,
    /// Where the code goes.
    pub heap: &'a Heap,
    /// The symbols that it may refer to.
    pub symbols: &'a [SymbolId],
    /// Any other memory that it may refer to, apart from that of the process's libraries.
    pub regions: &'a [Range<usize>],
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Named {
    Symbol(u32),
    Slot(u32),
    Jump(u32),
    Selector(Option<u32>),
    Null,
    Heap,
    /// So many bytes into one of the regions.
    Region(u32, u32),
    OwnFunction(u32),
    /// What finds a thread-local variable.
    ThreadLocal(u32),
    /// The function of the system's that has this place among [`ROUTINES`] and then the own functions' names.
    System(u32),
    /// So many bytes into the executable or the library with this identity.
    Native(u64, u32),
}

/// Whether a landing pad is a cleanup, and for each clause whether it is a filter, with its type descriptions.
type StoredPad = (bool, Vec<(bool, Vec<Named>)>);

/// The places and then the code follow it.
#[derive(Serialize, Deserialize)]
struct Head {
    words: Vec<Named>,
    spots: Vec<Named>,
    label_bases: Vec<(u32, u64)>,
    /// The names that the program was asked for, and whether it had each.
    own_functions: Vec<(String, bool)>,
    /// The offset, the kind and the target beyond the heap.
    relocations: Vec<(u32, u8, u32)>,
    saved_registers: SavedRegisters,
    regions: Vec<(Range<u32>, SavedRegisters)>,
    traps: Box<[(u32, Trap)]>,
    handlers: Option<(Named, Vec<StoredPad>, Vec<CallSite>)>,
    roots: Option<i32>,
    align: u32,
    is_over_budget: bool,
    place_bytes: usize,
}

impl Portable {
    /// Appends it to `out`, unless it holds something that has no name in these surroundings.
    pub fn store(&self, surroundings: Surroundings<'_>, out: Vec<u8>) -> Option<Vec<u8>> {
        let Self { compiled, links, heap_bytes, is_spoiled: false } = self else { return None };
        let numbers = surroundings.symbols.iter().copied().zip(0..).collect();
        let namer = Namer { surroundings, links, numbers };
        let relocation = |&Relocation { offset, kind, target }: &Relocation| {
            let beyond = u32::try_from(target - *heap_bytes as i64).ok()?;
            Some((offset, RELOCATIONS.iter().position(|&known| known == kind)? as u8, beyond))
        };
        let places = StoredPlaces::encode(&compiled.map)?;
        let head = Head {
            words: links.words.iter().map(|&link| namer.link(link)).collect::<Option<_>>()?,
            spots: links.spots.iter().map(|&link| namer.link(link)).collect::<Option<_>>()?,
            label_bases: links
                .label_bases
                .iter()
                .map(|&(id, base)| Some((namer.number(id)?, base)))
                .collect::<Option<_>>()?,
            own_functions: links
                .own_functions
                .iter()
                .map(|(name, address)| (name.to_string(), address.is_some()))
                .collect(),
            relocations: compiled.relocations.iter().map(relocation).collect::<Option<_>>()?,
            saved_registers: compiled.saved_registers,
            regions: compiled.map.regions.clone(),
            traps: compiled.map.traps.clone(),
            handlers: match &compiled.handlers {
                Some(handlers) => Some(namer.handlers(handlers)?),
                None => None,
            },
            roots: compiled.map.roots,
            align: compiled.align,
            is_over_budget: compiled.is_over_budget,
            place_bytes: places.len(),
        };
        let mut out = postcard::to_extend(&head, out).ok()?;
        out.extend_from_slice(&places);
        out.extend_from_slice(&compiled.bytes);
        Some(out)
    }

    /// The code that this build has stored for this processor, unless the surroundings do not fit it.
    pub fn restore(bytes: &[u8], surroundings: Surroundings<'_>) -> Option<Compiled> {
        let (head, rest): (Head, _) = postcard::take_from_bytes(bytes).ok()?;
        let ((places, code), Surroundings { linker, heap, symbols, .. }) =
            (rest.split_at_checked(head.place_bytes)?, surroundings);
        for &(function, base) in &head.label_bases {
            (linker.label_base(*symbols.get(function as usize)?).ok()? == base).then_some(())?;
        }
        let mut own_functions = Vec::new();
        for (name, was_there) in &head.own_functions {
            let (_, address) = own_functions.push_mut((&**name, linker.own_function(name)));
            (address.is_some() == *was_there).then_some(())?;
        }
        let mut finder = Finder { surroundings, own_functions, thread_locals: Vec::new() };
        let mut values =
            |all: &[Named]| all.iter().map(|&named| finder.value(named)).collect::<Option<Vec<_>>>();
        let (words, spots) = (values(&head.words)?, values(&head.spots)?);
        let handlers = match head.handlers {
            Some(handlers) => Some(finder.handlers(handlers)?),
            None => None,
        };
        let heap = heap.range();
        let relocation = |&(offset, kind, beyond): &(u32, u8, u32)| {
            Some(Relocation {
                offset,
                kind: *RELOCATIONS.get(usize::from(kind))?,
                target: heap.len() as i64 + i64::from(beyond),
            })
        };
        let mut bytes = Vec::with_capacity(code.len() + WORD_BYTES * (words.len() + 1));
        bytes.extend_from_slice(code);
        let map = CodeMap {
            traps: head.traps,
            regions: head.regions,
            thread_locals: finder.thread_locals,
            roots: head.roots,
            stored_places: Some(StoredPlaces::new(places)),
            // Every field is named, so that a new one cannot be forgotten.
            places: Spans::default(),
            loads: Spans::default(),
        };
        let compiled = Compiled {
            bytes,
            align: head.align,
            relocations: head.relocations.iter().map(relocation).collect::<Option<_>>()?,
            heap_start: heap.start,
            saved_registers: head.saved_registers,
            handlers,
            map: Arc::new(map),
            listing: None,
            is_over_budget: head.is_over_budget,
        };
        Some(super::fill_in(compiled, heap.len(), &words, &spots))
    }
}

struct Namer<'a> {
    surroundings: Surroundings<'a>,
    links: &'a Links,
    numbers: rustc_hash::FxHashMap<SymbolId, u32>,
}

impl Namer<'_> {
    fn number(&self, symbol: SymbolId) -> Option<u32> {
        self.numbers.get(&symbol).copied()
    }

    fn link(&self, link: Link) -> Option<Named> {
        Some(match link {
            Link::Symbol(symbol) => Named::Symbol(self.number(symbol)?),
            Link::Slot(symbol) => Named::Slot(self.number(symbol)?),
            Link::Jump(symbol) => Named::Jump(self.number(symbol)?),
            Link::Selector(Some(symbol)) => Named::Selector(Some(self.number(symbol)?)),
            Link::Selector(None) => Named::Selector(None),
            Link::Address(address) => self.address(address)?,
        })
    }

    fn address(&self, address: usize) -> Option<Named> {
        let Surroundings { heap, regions, .. } = self.surroundings;
        if let Some(region) = regions.iter().position(|region| region.contains(&address)) {
            return Some(Named::Region(region as u32, u32::try_from(address - regions[region].start).ok()?));
        }
        if let Some(function) = self.links.own_functions.iter().position(|&(_, own)| own == Some(address)) {
            return Some(Named::OwnFunction(function as u32));
        }
        match host::place_in_object(address) {
            Some((object, offset)) => Some(Named::Native(object, u32::try_from(offset).ok()?)),
            None if address == heap.range().start => Some(Named::Heap),
            None => self.system_routine(address).or_else(|| self.thread_local(address)),
        }
    }

    fn system_routine(&self, address: usize) -> Option<Named> {
        let mut names = ROUTINES.into_iter().chain(self.links.own_functions.iter().map(|(name, _)| &**name));
        Some(Named::System(names.position(|name| host::system_function(name) == Some(address))? as u32))
    }

    fn thread_local(&self, address: usize) -> Option<Named> {
        let is_sought =
            |target| matches!(target, Target::ThreadLocal(variable) if variable.accessor().1 == address);
        self.only_symbol(is_sought).map(Named::ThreadLocal)
    }

    fn only_symbol(&self, is_sought: impl Fn(Target) -> bool) -> Option<u32> {
        let Surroundings { linker, symbols, .. } = self.surroundings;
        let mut found =
            (0..).zip(symbols).filter(|&(_, &symbol)| linker.symbol(symbol).is_ok_and(&is_sought));
        found.next().filter(|_| found.next().is_none()).map(|(number, _)| number)
    }

    fn handlers(
        &self,
        Handlers { personality, pads, sites }: &Handlers,
    ) -> Option<(Named, Vec<StoredPad>, Vec<CallSite>)> {
        let symbol_at = |sought: usize| {
            match sought {
            0 => Some(Named::Null),
            _ => self
                .only_symbol(|target| matches!(target, Target::Address(address) | Target::Function { address, .. } if address == sought))
                .map(Named::Symbol),
        }
        };
        let clause = |clause: &Clause| {
            let types = clause.types().iter().map(|caught| symbol_at(caught.description as usize));
            Some((matches!(clause, Clause::Filter(_)), types.collect::<Option<_>>()?))
        };
        let pad = |pad: &Pad| Some((pad.is_cleanup, pad.clauses.iter().map(clause).collect::<Option<_>>()?));
        Some((symbol_at(*personality)?, pads.iter().map(pad).collect::<Option<_>>()?, sites.clone()))
    }
}

struct Finder<'a> {
    surroundings: Surroundings<'a>,
    own_functions: Vec<(&'a str, Option<usize>)>,
    thread_locals: Vec<crate::ThreadLocal>,
}

impl Finder<'_> {
    fn value(&mut self, named: Named) -> Option<usize> {
        let Surroundings { linker, heap, symbols, regions } = self.surroundings;
        let symbol = |number: u32| symbols.get(number as usize).copied();
        let link = match named {
            Named::Symbol(number) => Link::Symbol(symbol(number)?),
            Named::Slot(number) => Link::Slot(symbol(number)?),
            Named::Jump(number) => Link::Jump(symbol(number)?),
            Named::Selector(Some(number)) => Link::Selector(Some(symbol(number)?)),
            Named::Selector(None) => Link::Selector(None),
            Named::Null => return Some(0),
            Named::Heap => return Some(heap.range().start),
            Named::Region(region, offset) => {
                return regions.get(region as usize)?.clone().nth(offset as usize);
            }
            Named::OwnFunction(number) => return self.own_functions.get(number as usize)?.1,
            Named::System(number) => {
                let mut names = ROUTINES.into_iter().chain(self.own_functions.iter().map(|&(name, _)| name));
                return host::system_function(names.nth(number as usize)?);
            }
            Named::Native(object, offset) => return host::address_in_object(object, offset as usize),
            Named::ThreadLocal(number) => {
                let Target::ThreadLocal(variable) = linker.symbol(symbol(number)?).ok()? else { return None };
                return Some(self.thread_locals.push_mut(variable).accessor().1);
            }
        };
        link.value(linker).ok()
    }

    fn handlers(
        &mut self,
        (personality, pads, sites): (Named, Vec<StoredPad>, Vec<CallSite>),
    ) -> Option<Arc<Handlers>> {
        let mut handlers = Handlers { personality: self.value(personality)?, pads: Vec::new(), sites };
        for (is_cleanup, stored) in pads {
            let mut clauses = Vec::new();
            for (is_filter, types) in stored {
                let caught = |named| {
                    let description = self.value(named)? as u64;
                    Some(Caught { description, selector: landing::selector_of(description) })
                };
                let mut types: Vec<_> = types.into_iter().map(caught).collect::<Option<_>>()?;
                clauses.push(if is_filter { Clause::Filter(types) } else { Clause::Catch(types.pop()?) });
            }
            handlers.pads.push(Pad { clauses, is_cleanup });
        }
        Some(Arc::new(handlers))
    }
}
