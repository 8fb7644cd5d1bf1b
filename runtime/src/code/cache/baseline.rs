//! What the cache has for the baseline tier: a function's code, its resumption, and what those have counted.

use std::sync::atomic::Ordering::Relaxed;

use jit_host_ir::Name;
use jit_host_ir::digest::{Digest, Material};
use jit_host_optimizers::tiering::Meter;
use serde::{Deserialize, Serialize};

use super::{Cache, Inputs, Keep, Kind, encode};
use crate::code::profile::Preparation;
use crate::code::{Definition, Engine, Imports, Installed, LikelyCallee, Profile, Tier};

type MeterFields = ([usize; 4], Vec<i64>);

/// What goes before baseline code.
#[derive(Serialize, Deserialize)]
struct Head {
    /// Its meter and its shape, if it has a profile.
    profile: Option<(MeterFields, u64)>,
    callees: Vec<(u32, f32)>,
    undefined_callees: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Counters {
    /// Where the heap was.
    heap: u64,
    /// How often the function's guesses have been wrong.
    misses: u32,
    words: Vec<u64>,
}

impl Cache {
    pub(crate) fn keep_baseline<'a>(
        &self,
        inputs: &'a Inputs,
        profile: Option<&Profile>,
        (callees, undefined_callees): (&[LikelyCallee], &[Name]),
    ) -> Keep<'a> {
        let fields = |Meter { shards, shard_words, loop_entries, size, weights }: &Meter| {
            ([*shards, *shard_words, *loop_entries, *size], weights.clone())
        };
        let head = Head {
            profile: profile.map(|profile| (fields(&profile.meter), profile.shape)),
            callees: callees.iter().filter_map(|&(id, chance)| Some((inputs.number(id)?, chance))).collect(),
            undefined_callees: undefined_callees.iter().map(Name::to_string).collect(),
        };
        Keep { key: self.key(Kind::Baseline, inputs.hash()), head: encode(&head), inputs }
    }

    /// A resumption's head is the number of its sites.
    pub(crate) fn keep_resumption<'a>(
        &self,
        inputs: &'a Inputs,
        profile: &Profile,
        sites: usize,
    ) -> Keep<'a> {
        Keep {
            key: self.key(Kind::Resumption(profile.meter.shards, profile.shape), inputs.hash()),
            head: encode(&sites),
            inputs,
        }
    }

    fn counters_key(&self, definition: &Definition, body: &Digest, profile: &Profile) -> u128 {
        let function = Material::default().add((body.hash, &definition.symbol.name)).digest();
        self.key(Kind::Counters(profile.meter.shards, profile.shape), function)
    }
}

impl Engine {
    /// The baseline code that the cache has for a definition with these inputs.
    pub(crate) fn stored_baseline(
        &self,
        definition: &Definition,
        inputs: &Inputs,
        imports: &Imports,
    ) -> Option<Installed> {
        let cache = self.cache.as_ref()?;
        let (head, code): (Head, _) = cache.get(cache.key(Kind::Baseline, inputs.hash()))?;
        let mut profile = None;
        if let Some((([shards, shard_words, loop_entries, size], weights), shape)) = head.profile {
            (shards >= self.shards()).then_some(())?;
            let meter = Meter { shards, shard_words, loop_entries, size, weights };
            let preparation = Preparation::again(self, definition, imports);
            profile = Some(Profile::new(self, definition, (meter, shape), preparation).ok()?);
        }
        let regions = profile.as_deref().map(Profile::regions).unwrap_or_default();
        let mut installed =
            self.install_stored((definition, Tier::Baseline), &code, (inputs, imports), &regions)?;
        if let Some(profile) = &profile {
            self.restore_counters(definition, profile);
        }
        let callee = |(number, chance)| Some((inputs.symbol(number)?, chance));
        installed.profile = profile;
        installed.callees = head.callees.into_iter().filter_map(callee).collect();
        installed.undefined_callees = head.undefined_callees.into_iter().map(Name::from).collect();
        Some(installed)
    }

    pub(crate) fn stored_resumption(
        &self,
        definition: &Definition,
        inputs: &Inputs,
        imports: &Imports,
    ) -> Option<Installed> {
        let (cache, profile) = self.cache.as_ref().zip(definition.profile())?;
        let (sites, code) =
            cache.get(cache.key(Kind::Resumption(profile.meter.shards, profile.shape), inputs.hash()))?;
        profile.count_entries(self, sites).ok()?;
        self.install_stored((definition, Tier::Baseline), &code, (inputs, imports), &profile.regions())
    }

    /// Stores what a definition has counted, if that is much more than the cache knows. So heat adds up over runs, and
    /// restored code can be optimized again when its guesses fail.
    pub(crate) fn keep_counters(&self, definition: &Definition) -> Option<()> {
        let (cache, profile) = self.cache.as_ref().zip(definition.profile())?;
        profile.take_news().then_some(())?;
        let counters = Counters {
            heap: self.heap.range().start as u64,
            misses: profile.jobs.misses(),
            words: profile.counters().iter().map(|word| word.load(Relaxed)).collect(),
        };
        cache.put(cache.counters_key(definition, cache.recall(definition)?, profile), encode(&counters));
        Some(())
    }

    fn restore_counters(&self, definition: &Definition, profile: &Profile) -> Option<()> {
        let (cache, heap) = (self.cache.as_ref()?, self.heap.range());
        let (stored, _): (Counters, _) =
            cache.get(cache.counters_key(definition, cache.recall(definition)?, profile))?;
        (stored.words.len() == profile.counters().len()).then_some(())?;
        for (counter, word) in profile.counters().iter().zip(stored.words) {
            // The target of an indirect call is likely to be where it was in its heap. Code that guesses so checks that.
            let offset = word.wrapping_sub(stored.heap);
            counter
                .store(if offset < heap.len() as u64 { heap.start as u64 + offset } else { word }, Relaxed);
        }
        profile.jobs.note_misses(stored.misses);
        profile.take_news();
        Some(())
    }
}
