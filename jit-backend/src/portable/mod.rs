//! Code that holds no address of its process, and so can be [stored](Portable::store) for another.
//!
//! It loads each address from a *table* that follows it, so no code generator ever has one to fold. Only the slots of its
//! callees, and words that it reads or writes at fixed addresses, are reached directly. Those are its *spots*.
//!
//! While it is compiled, both lie at stand-in addresses past the end of the heap. So each relocation tells what it is for.

mod indirect;
mod places;
mod stored;

use std::cell::{Cell, RefCell};
use std::ops::Range;

use indexmap::IndexSet;
pub(crate) use indirect::load_addresses;
use jit_host_ir::{Name, SymbolId};
pub(crate) use places::StoredPlaces;
use rustc_hash::FxBuildHasher;
pub use stored::Surroundings;

use crate::compiled::Relocation;
use crate::{Compiled, Error, Linker, Result, Target, landing};

/// The room for the table, and after it as much for the spots.
const ZONE: usize = 32 << 20;
/// A relocation may be for a few bytes before or after its spot.
const SPOT_BYTES: usize = 64;
const WORD_BYTES: usize = size_of::<usize>();

/// What the table or a spot stands for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Link {
    Symbol(SymbolId),
    Slot(SymbolId),
    Jump(SymbolId),
    /// The selector of a type description, or of null.
    Selector(Option<SymbolId>),
    Address(usize),
}

impl Link {
    fn value(self, linker: &dyn Linker) -> Result<usize> {
        let symbol = match self {
            Self::Symbol(symbol) | Self::Slot(symbol) | Self::Jump(symbol) => symbol,
            Self::Address(address) => return Ok(address),
            Self::Selector(description) => {
                let description = description.map_or(Ok(0), |symbol| Self::Symbol(symbol).value(linker))?;
                return Ok(landing::selector_of(description as u64) as usize);
            }
        };
        match (self, linker.symbol(symbol)?) {
            (Self::Symbol(_), Target::Address(address) | Target::Function { address, .. }) => Ok(address),
            (Self::Slot(_), Target::Function { slot, .. }) => Ok(slot),
            (Self::Jump(_), Target::Function { jump, .. }) => Ok(jump),
            _ => Err(Error::UnsupportedConstant("a symbol that has no such address".into())),
        }
    }
}

/// All that some code takes from its process.
#[derive(Default)]
struct Links {
    words: IndexSet<Link, FxBuildHasher>,
    spots: IndexSet<Link, FxBuildHasher>,
    /// The answers of the linker that the code has built in.
    label_bases: IndexSet<(SymbolId, u64), FxBuildHasher>,
    own_functions: IndexSet<(Name, Option<usize>), FxBuildHasher>,
}

/// The linker for portable code, which hands out the stand-ins.
#[doc(hidden)]
pub struct Table<'a> {
    linker: &'a dyn Linker,
    pub(crate) heap: Range<usize>,
    links: RefCell<Links>,
    /// Whether the code holds some address after all. It is then good for this process only.
    is_spoiled: Cell<bool>,
}

impl<'a> Table<'a> {
    pub(crate) fn new(linker: &'a dyn Linker, heap: Range<usize>) -> Self {
        Self { linker, heap, links: RefCell::default(), is_spoiled: Cell::new(false) }
    }

    /// The heap with the stand-ins.
    pub(crate) fn reach(&self) -> Range<usize> {
        self.heap.start..self.heap.end + 2 * ZONE
    }

    pub(crate) fn spoil(&self) {
        self.is_spoiled.set(true);
    }

    /// The address of the word that holds this.
    pub(crate) fn word(&self, link: Link) -> Option<usize> {
        let offset = self.links.borrow_mut().words.insert_full(link).0 * WORD_BYTES;
        self.within_zone(offset).map(|offset| self.heap.end + SPOT_BYTES + offset)
    }

    pub(crate) fn is_word(&self, address: usize) -> bool {
        (self.heap.end..self.heap.end + ZONE).contains(&address)
    }

    /// What stands in for an address in the heap that is only ever accessed or called.
    fn spot(&self, link: Link) -> Option<usize> {
        let offset = self.links.borrow_mut().spots.insert_full(link).0 * SPOT_BYTES;
        self.within_zone(offset).map(|offset| self.heap.end + ZONE + offset + SPOT_BYTES / 2)
    }

    fn within_zone(&self, offset: usize) -> Option<usize> {
        let fits = offset + 2 * SPOT_BYTES < ZONE;
        if !fits {
            self.spoil();
        }
        fits.then_some(offset)
    }

    pub(crate) fn finish(self, compiled: Compiled) -> Portable {
        Portable {
            compiled,
            links: self.links.into_inner(),
            heap_bytes: self.heap.len(),
            is_spoiled: self.is_spoiled.get(),
        }
    }
}

impl Linker for Table<'_> {
    fn symbol(&self, symbol: SymbolId) -> Result<Target> {
        self.linker.symbol(symbol)
    }

    fn label_base(&self, function: SymbolId) -> Result<u64> {
        let base = self.linker.label_base(function)?;
        self.links.borrow_mut().label_bases.insert((function, base));
        Ok(base)
    }

    fn own_function(&self, name: &str) -> Option<usize> {
        let address = self.linker.own_function(name);
        self.links.borrow_mut().own_functions.insert((name.into(), address));
        address
    }

    fn stack_check(&self) -> Option<usize> {
        self.linker.stack_check()
    }

    fn refusal(&self) -> Option<usize> {
        self.linker.refusal()
    }

    fn deoptimizer(&self) -> Option<usize> {
        self.linker.deoptimizer()
    }

    fn table(&self) -> Option<&Table<'_>> {
        Some(self)
    }
}

/// Where a direct call goes.
#[inline]
pub(crate) fn callee(linker: &dyn Linker, symbol: SymbolId) -> Result<Target> {
    Ok(match (linker.symbol(symbol)?, linker.table()) {
        (Target::Function { address, slot, jump }, Some(table)) => Target::Function {
            address,
            slot: table.spot(Link::Slot(symbol)).unwrap_or(slot),
            jump: table.spot(Link::Jump(symbol)).unwrap_or(jump),
        },
        (target, _) => {
            spoil(linker);
            target
        }
    })
}

/// The word that holds the address of a routine, if the code may not hold that itself.
pub(crate) fn word_for(linker: &dyn Linker, routine: usize) -> Option<usize> {
    linker.table()?.word(Link::Address(routine))
}

/// Notes that the code holds an address.
pub(crate) fn spoil(linker: &dyn Linker) {
    if let Some(table) = linker.table() {
        table.spoil();
    }
}

/// A function's machine code, before it is tied to a process.
pub struct Portable {
    compiled: Compiled,
    links: Links,
    heap_bytes: usize,
    is_spoiled: bool,
}

impl Portable {
    /// Fills in the addresses.
    pub fn bind(self, linker: &dyn Linker) -> Result<Compiled> {
        let values = |links: &IndexSet<Link, _>| {
            links.iter().map(|link| link.value(linker)).collect::<Result<Vec<_>>>()
        };
        let (words, spots) = (values(&self.links.words)?, values(&self.links.spots)?);
        Ok(fill_in(self.compiled, self.heap_bytes, &words, &spots))
    }
}

/// Appends the table, and leads each relocation from its stand-in to its place.
fn fill_in(mut compiled: Compiled, heap_bytes: usize, words: &[usize], spots: &[usize]) -> Compiled {
    let table = compiled.bytes.len().next_multiple_of(WORD_BYTES);
    compiled.bytes.resize(table, crate::host::TRAP_BYTE);
    compiled.bytes.extend(words.iter().flat_map(|word| word.to_le_bytes()));
    for Relocation { target, .. } in &mut compiled.relocations {
        let Ok(beyond) = usize::try_from(*target - heap_bytes as i64) else { continue };
        *target = match beyond.checked_sub(ZONE) {
            Some(beyond) => {
                let spot = spots[beyond / SPOT_BYTES] - compiled.heap_start;
                (spot + beyond % SPOT_BYTES) as i64 - SPOT_BYTES as i64 / 2
            }
            None => Relocation::OWN + (table + beyond) as i64 - SPOT_BYTES as i64,
        };
    }
    compiled
}
