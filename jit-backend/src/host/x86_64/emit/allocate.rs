//! Gives each part of each value one place for its whole life: a linear scan that never splits.
//!
//! When registers run out, the interval that gains least from one goes to the frame. A value may stay in a
//! register that callees change, at the price of saving it around each call that it spans.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use jit_host_ir::Align;

use super::assembler::Register;
use super::liveness::{Interval, Liveness};
use super::{Bank, Frame, Place};
use crate::host::Features;
pub(super) use crate::host::assembly::Registers;

const REGISTERS: usize = 56;

const fn set_of(registers: &[Register]) -> Registers {
    match registers {
        [] => 0,
        [first, rest @ ..] => 1 << *first | set_of(rest),
    }
}

pub(super) const CALLEE_SAVED: [Register; 5] = [3, 12, 13, 14, 15];
pub(super) const PRESERVED: Registers = set_of(&CALLEE_SAVED);
/// `rax`, `rcx` and `rdx` are scratch registers, which any instruction may change.
const CHANGED: Registers = set_of(&[6, 7, 8, 9, 10, 11]);
/// Long intervals never get these, so that a block's temporaries always find a register.
const FOR_TEMPORARIES: Registers = set_of(&[10, 11]);
/// `xmm0`, `xmm1`, `xmm14` and `xmm15` are scratch registers.
const FOR_FLOATS: Registers = 0x3ffc << 16;
pub(super) const WITH_AVX512: Registers = 0xffff << 32;
/// `k0` and `k7` are scratch registers.
const FOR_MASKS: Registers = 0x7e << 48;
pub(super) const NOT_GENERAL: Registers = !0xffff;

pub(super) fn members(mut set: Registers) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(lowest)
    })
}

pub(super) fn place_of(register: usize) -> Place {
    match register as u8 {
        general @ ..16 => Place::General(general),
        vector @ ..48 => Place::Vector(vector - 16),
        mask => Place::Mask(mask - 48),
    }
}

/// The set of just the register that a place is, if it is one.
pub(super) fn set_of_place(place: Place) -> Registers {
    match place {
        Place::General(register) => 1 << register,
        Place::Vector(register) => 1 << (16 + register),
        Place::Mask(register) => 1 << (48 + register),
        _ => 0,
    }
}

pub(super) struct Allocation {
    /// For each instruction that calls, the registers whose values outlive the call.
    pub live_across: Vec<Registers>,
    /// The registers that the function must save for its caller.
    pub preserved: Registers,
}

/// The part that a register holds.
#[derive(Clone, Copy, Default)]
struct Tenant {
    part: u32,
    end: u32,
    gain: u64,
}

struct Scan {
    tenants: [Tenant; REGISTERS],
    for_vectors: Registers,
    /// Taken first, by whatever can have them.
    first_choice: Registers,
    taken: Registers,
    ever_taken: Registers,
    /// For each position, the registers whose tenants have their last use there.
    freed_at: Vec<Registers>,
    /// The first position that has not been passed.
    next: usize,
}

/// A vector that has no register takes `vector_bytes` of the frame.
pub(super) fn allocate(
    liveness: &mut Liveness,
    frame: &mut Frame,
    features: Features,
    vector_bytes: u32,
) -> Option<Allocation> {
    let Liveness { intervals, places, to_place, calls, call_weights, .. } = liveness;
    let for_vectors = if features.has_avx512() { FOR_FLOATS | WITH_AVX512 } else { FOR_FLOATS };
    // The high registers have longer encodings, which is a price only if nothing is short of low ones.
    let is_short_of_low =
        vector_bytes > 0 && intervals.iter().any(|it| it.is_low && it.chunk == Some(Bank::Vector));
    let first_choice = if is_short_of_low { FOR_TEMPORARIES | WITH_AVX512 } else { FOR_TEMPORARIES };
    let (tenants, freed_at) = ([Tenant::default(); REGISTERS], vec![0; call_weights.len() + 1]);
    let mut scan = Scan { tenants, for_vectors, first_choice, taken: 0, ever_taken: 0, freed_at, next: 0 };
    let (mut live_across, mut calls) = (vec![0; intervals.len()], calls.iter().peekable());
    let mut pass_calls = |scan: &mut Scan, until: u32| {
        while let Some(&(position, call)) = calls.next_if(|(position, _)| *position <= until) {
            scan.advance(position);
            live_across[call.as_u32() as usize] = scan.taken;
        }
    };
    for &(index, like) in &*to_place {
        let interval = &intervals[index as usize];
        pass_calls(&mut scan, interval.start);
        scan.advance(interval.start);
        let spanned =
            call_weights[interval.end as usize].saturating_sub(call_weights[interval.start as usize + 1]);
        let liked = like.map(|like| &intervals[like as usize]).filter(|like| like.parts > 0);
        let liked = liked.map_or(0, |like| set_of_place(places[like.first_part as usize]));
        for part in 0..interval.parts {
            scan.place(places, interval, part, spanned, liked);
        }
    }
    pass_calls(&mut scan, u32::MAX);
    assign_slots(liveness, frame, vector_bytes)?;
    Some(Allocation { live_across, preserved: scan.ever_taken & PRESERVED })
}

impl Scan {
    /// Frees the registers whose values have their last use at or before a position.
    #[inline]
    fn advance(&mut self, position: u32) {
        while self.next <= position as usize {
            self.taken &= !self.freed_at[self.next];
            self.next += 1;
        }
    }

    #[inline]
    fn place(&mut self, places: &mut [Place], interval: &Interval, part: u8, calls: u64, liked: Registers) {
        let (changed, preserved) = match interval.bank_of(part) {
            Bank::General if interval.travels => (CHANGED & !FOR_TEMPORARIES, PRESERVED),
            Bank::General => (CHANGED, PRESERVED),
            Bank::Float => (FOR_FLOATS, 0),
            Bank::Vector if interval.is_low => (FOR_FLOATS, 0),
            Bank::Vector => (self.for_vectors, 0),
            Bank::Mask => (FOR_MASKS, 0),
        };
        // A register saves a load or store at each use, and costs both wherever it has to be saved.
        let weight = u64::from(interval.weight) + 1;
        let gain_if_changed = weight.saturating_sub(2 * calls);
        let changed = if gain_if_changed > 0 { changed } else { 0 };
        let preserved = if weight > 3 { preserved } else { preserved & self.ever_taken };
        // Straight runs of vector code have more values than registers, and the shortest lives free one soonest.
        // A float competes with them as one of a middling life.
        let gain_if_changed = match interval.bank_of(part) {
            Bank::Vector => (gain_if_changed << 16).div_ceil(u64::from(interval.end - interval.start) + 4),
            Bank::Float => gain_if_changed << 10,
            Bank::General | Bank::Mask => gain_if_changed,
        };
        let gain = |register: usize| if PRESERVED >> register & 1 != 0 { weight } else { gain_if_changed };

        let (best, next) = if calls == 0 { (changed, preserved) } else { (preserved, changed) };
        let liked = liked & if calls == 0 { changed | preserved } else { preserved };
        let choices = [liked, best & self.first_choice, best, next].map(|set| set & !self.taken);
        let free = choices.into_iter().find(|&set| set != 0).map(|set| set.trailing_zeros() as usize);
        let register = free.or_else(|| {
            let surplus = |register: usize| gain(register).saturating_sub(self.tenants[register].gain);
            let weakest = members(changed | preserved)
                .max_by_key(|&register| surplus(register))
                .filter(|&register| surplus(register) > 0)?;
            let Tenant { part, end, .. } = self.tenants[weakest];
            places[part as usize] = Place::Nowhere;
            self.freed_at[end as usize] &= !(1 << weakest);
            Some(weakest)
        });
        if let Some(register) = register {
            let part = interval.first_part + u32::from(part);
            places[part as usize] = place_of(register);
            self.tenants[register] = Tenant { part, end: interval.end, gain: gain(register) };
            self.freed_at[interval.end as usize] |= 1 << register;
            self.taken |= 1 << register;
            self.ever_taken |= 1 << register;
        }
    }
}

/// Parts whose intervals do not overlap share a slot, which keeps the frames of large functions small.
fn assign_slots(liveness: &mut Liveness, frame: &mut Frame, vector_bytes: u32) -> Option<()> {
    let mut by_size = [(); 2].map(|()| BinaryHeap::<Reverse<(u32, i32)>>::new());
    for &(index, _) in &liveness.to_place {
        let Interval { start, end, first_part, parts, chunk, .. } = liveness.intervals[index as usize];
        let is_vector = chunk == Some(Bank::Vector);
        let slots = &mut by_size[usize::from(is_vector)];
        for place in liveness.places[first_part as usize..][..parts.into()]
            .iter_mut()
            .filter(|place| **place == Place::Nowhere)
        {
            let offset = match slots.peek() {
                Some(&Reverse((free_from, _))) if free_from <= start => slots.pop()?.0.1,
                _ if is_vector => frame.reserve(vector_bytes.into(), Align::SIXTEEN)?,
                _ => frame.reserve(8, Align::EIGHT)?,
            };
            slots.push(Reverse((end, offset)));
            *place = if is_vector { Place::Spill(offset) } else { Place::Slot(offset) };
        }
    }
    Some(())
}
