//! Objects that C names by numbers, so that a handle which has outlived its object names nothing.
//!
//! ```text
//! a handle:  slot (20 bits) | generation (20 bits) | part (24 bits)
//! ```
//!
//! The first two are the object's key. The last tells the object itself from the things in it.

use crossbeam::queue::SegQueue;
use crossbeam::utils::CachePadded;
use parking_lot::Mutex;

use crate::{Result, jh_error};

const PART_BITS: u32 = 24;
const GENERATION_BITS: u32 = 20;
const MOST_SLOTS: usize = 1 << (usize::BITS - GENERATION_BITS - PART_BITS);
pub(crate) const LAST_PART: usize = (1 << PART_BITS) - 1;

/// What all handles into one object have in common.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Key(usize);

impl Key {
    /// Takes a handle apart into its key and its part.
    pub(crate) fn of<T>(handle: *const T) -> (Self, usize) {
        (Self(handle.addr() >> PART_BITS), handle.addr() & LAST_PART)
    }

    pub(crate) fn handle<T>(self, part: usize) -> *mut T {
        std::ptr::without_provenance_mut(self.0 << PART_BITS | part)
    }

    fn new(slot: usize, generation: usize) -> Self {
        Self(slot << GENERATION_BITS | generation)
    }

    fn slot(self) -> usize {
        self.0 >> GENERATION_BITS
    }

    /// The key of the next object in its slot. Rather than repeat a generation, a slot is never used again.
    fn successor(self) -> Option<Self> {
        Some(Self(self.0 + 1)).filter(|next| next.slot() == self.slot())
    }
}

enum Slot<T> {
    Vacant,
    Present(Key, T),
    /// A call that may run the embedder's code has the object. It frees that if it `is_unwanted` by then.
    Away {
        key: Key,
        is_unwanted: bool,
    },
}

pub(crate) struct Table<T> {
    /// What messages call its objects.
    noun: &'static str,
    slots: boxcar::Vec<CachePadded<Mutex<Slot<T>>>>,
    spare: SegQueue<Key>,
}

impl<T> Table<T> {
    pub(crate) const fn new(noun: &'static str) -> Self {
        Self { noun, slots: boxcar::Vec::new(), spare: SegQueue::new() }
    }

    pub(crate) fn insert(&self, make: impl FnOnce(Key) -> T) -> Result<Key> {
        let key = match self.spare.pop() {
            Some(key) => key,
            None => match self.slots.push(Mutex::new(Slot::Vacant).into()) {
                slot @ ..MOST_SLOTS => Key::new(slot, 1),
                _ => {
                    return Err(jh_error::argument(format!(
                        "{MOST_SLOTS} {}s have not been freed",
                        self.noun
                    )));
                }
            },
        };
        *self.slots[key.slot()].lock() = Slot::Present(key, make(key));
        Ok(key)
    }

    /// Uses an object while others wait for it. `work` must not call back into C.
    pub(crate) fn with<R>(&self, key: Key, work: impl FnOnce(&mut T) -> Result<R>) -> Result<R> {
        let mut slot = self.slots.get(key.slot()).ok_or_else(|| self.gone())?.lock();
        work(self.occupant(&mut slot, key)?)
    }

    /// Uses an object with no lock held. Whoever else asks for it meanwhile gets an error.
    pub(crate) fn away_with<R>(&self, key: Key, work: impl FnOnce(&mut T) -> Result<R>) -> Result<R> {
        let home = self.slots.get(key.slot()).ok_or_else(|| self.gone())?;
        let mut slot = home.lock();
        self.occupant(&mut slot, key)?;
        let Slot::Present(_, mut object) =
            std::mem::replace(&mut *slot, Slot::Away { key, is_unwanted: false })
        else {
            unreachable!("it has an occupant")
        };
        drop(slot);
        let outcome = crate::contained(|| work(&mut object));
        let away = std::mem::replace(&mut *home.lock(), Slot::Present(key, object));
        if let Slot::Away { is_unwanted: true, .. } = away {
            self.remove(key);
        }
        outcome
    }

    /// Gives up an object, unless it has gone already. One that is away is dropped when it comes back.
    pub(crate) fn remove(&self, key: Key) -> Option<T> {
        let mut slot = self.slots.get(key.slot())?.lock();
        match std::mem::replace(&mut *slot, Slot::Vacant) {
            Slot::Present(own, object) if own == key => {
                key.successor().inspect(|&next| self.spare.push(next));
                return Some(object);
            }
            Slot::Away { key: own, .. } if own == key => *slot = Slot::Away { key, is_unwanted: true },
            other => *slot = other,
        }
        None
    }

    /// Is it still here, or away?
    pub(crate) fn has(&self, key: Key) -> bool {
        let is_its = |slot: &Slot<T>| matches!(slot, Slot::Present(own, _) | Slot::Away { key: own, .. } if *own == key);
        self.slots.get(key.slot()).is_some_and(|slot| is_its(&slot.lock()))
    }

    fn occupant<'a>(&self, slot: &'a mut Slot<T>, key: Key) -> Result<&'a mut T> {
        match slot {
            Slot::Present(own, object) if *own == key => Ok(object),
            Slot::Away { key: own, .. } if *own == key => {
                Err(jh_error::argument(format!("the {} is in use by a call that is under way", self.noun)))
            }
            _ => Err(self.gone()),
        }
    }

    fn gone(&self) -> Box<jh_error> {
        jh_error::argument(format!("the {} has been freed, or the handle is not one", self.noun))
    }
}
