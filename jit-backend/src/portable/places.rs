//! The source places of stored code. Few are ever looked at, so they are decoded only then.

use indexmap::IndexSet;
use jit_host_ir::{Name, Origin, Place, RootedLocal, Safepoint, Steps};
use once_cell::race::OnceBox;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use crate::CodeMap;
use crate::compiled::Spans;

#[derive(Default, Serialize, Deserialize)]
struct Form {
    texts: Vec<String>,
    places: Vec<StoredPlace>,
    /// The start, the length and the place of each span: first of all instructions, and then of loads.
    spans: [Vec<[u32; 3]>; 2],
}

#[derive(Serialize, Deserialize)]
struct StoredPlace {
    hands_over: bool,
    /// The names are positions among the texts.
    steps: Vec<([u32; 3], u32)>,
    safepoint: Option<StoredSafepoint>,
}

#[derive(Serialize, Deserialize)]
struct StoredSafepoint {
    slots: Box<[u32]>,
    locals: Vec<(u32, u32, Box<[u32]>)>,
    passes_references: bool,
}

impl StoredPlace {
    fn of(place: &Place, texts: &mut IndexSet<Name, FxBuildHasher>) -> Self {
        let Steps { hands_over, steps } = place.steps();
        let steps =
            steps.into_iter().map(|(names, line)| (names.map(|name| texts.insert_full(name).0 as u32), line));
        let safepoint = place.origin.safepoint().map(|safepoint| {
            let Safepoint { slots, locals, passes_references, origin: _ } = &**safepoint;
            let locals =
                locals.iter().map(|RootedLocal { slot, stride, offsets }| (*slot, *stride, offsets.clone()));
            StoredSafepoint {
                slots: slots.clone(),
                locals: locals.collect(),
                passes_references: *passes_references,
            }
        });
        Self { hands_over, steps: steps.collect(), safepoint }
    }

    fn into_place(self, texts: &[String]) -> Place {
        let text = |number: u32| texts.get(number as usize).map(Name::new).unwrap_or_default();
        let steps = self.steps.into_iter().map(|(names, line)| (names.map(text), line)).collect();
        let mut place = Place::from(Steps { hands_over: self.hands_over, steps });
        if let Some(StoredSafepoint { slots, locals, passes_references }) = self.safepoint {
            let locals = locals
                .into_iter()
                .map(|(slot, stride, offsets)| RootedLocal { slot, stride, offsets })
                .collect();
            place.origin = Origin::Safepoint(
                Safepoint { slots, locals, passes_references, origin: place.origin }.into(),
            );
        }
        place
    }
}

#[derive(Debug)]
pub(crate) struct StoredPlaces {
    bytes: Box<[u8]>,
    /// Nobody waits for it, since a fault or a fork may come at any time.
    spans: OnceBox<[Spans; 2]>,
}

impl StoredPlaces {
    pub(super) fn encode(map: &CodeMap) -> Option<Vec<u8>> {
        let (mut places, mut texts) =
            (IndexSet::<&Place, FxBuildHasher>::default(), IndexSet::<Name, FxBuildHasher>::default());
        let spans = map.spans().map(|spans| {
            let spans = spans.iter();
            spans
                .map(|(range, place)| [range.start, range.len() as u32, places.insert_full(place).0 as u32])
                .collect()
        });
        let places = places.iter().map(|place| StoredPlace::of(place, &mut texts)).collect();
        postcard::to_allocvec(&Form { places, texts: texts.iter().map(Name::to_string).collect(), spans })
            .ok()
    }

    pub(super) fn new(bytes: &[u8]) -> Self {
        Self { bytes: bytes.into(), spans: OnceBox::new() }
    }

    pub(crate) fn spans(&self) -> &[Spans; 2] {
        self.spans.get_or_init(|| Box::new(self.decode().unwrap_or_default()))
    }

    fn decode(&self) -> Option<[Spans; 2]> {
        let Form { texts, places, spans } = postcard::from_bytes(&self.bytes).ok()?;
        let places: Vec<_> = places.into_iter().map(|place| place.into_place(&texts)).collect();
        let mut all = <[Spans; 2]>::default();
        for (decoded, spans) in all.iter_mut().zip(spans) {
            for [start, length, place] in spans {
                decoded.push(start..start + length, places.get(place as usize)?.clone());
            }
        }
        Some(all)
    }
}
