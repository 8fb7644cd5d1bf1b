//! What a program means, as a sequential model. It has no code, no tiers and no threads, and it forgets nothing: a
//! symbol that has left the program keeps its last body, for the calls that are still under way.
//!
//! [`runs`] holds a host to it.

mod runs;
mod text;

use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Name {
    /// A function that is there for good.
    Global(usize),
    /// A private unit, and one of its functions.
    Member(usize, usize),
    /// An internal function that came along with a publication.
    Helper(i64),
    /// A variable of the embedder's.
    Native(usize),
}

/// What code that refers to a symbol is bound to. A name gets another with each new signature or native address.
type Binding = usize;

/// A function returns a mixture of its stamp and of its callees' results. A native is just a stamp.
#[derive(Clone, Debug)]
struct Definition<Callee> {
    name: Name,
    /// Which of two signatures it has.
    is_wide: bool,
    stamp: i64,
    callees: Vec<Callee>,
}

/// A definition as its author writes it.
type Draft = Definition<Name>;

struct Symbol {
    definition: Definition<Binding>,
    revision: u64,
    is_sealed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Held,
    Dropped,
    /// Nothing uses it, and it waits for a thread to run destructors.
    Leaving,
    Gone,
}

struct Unit {
    state: State,
    has_destructor: bool,
}

/// A publication between its reads and its commit. Without drafts, it is an optimization.
#[derive(Default)]
struct Work {
    drafts: Vec<Draft>,
    /// What the names in the drafts meant.
    bindings: Vec<Binding>,
    /// The revisions that it rests on.
    reads: Vec<(Binding, u64)>,
    /// Those that the passes are free to look at.
    glances: Vec<(Binding, u64)>,
    began: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Objection {
    Stale,
    Sealed,
    Unloaded,
    CallerLeftOut,
}

/// A commit fails if any objection is `certain`, and only ever with one of those, or as stale if it may be.
#[derive(Debug)]
struct Verdict {
    certain: Vec<Objection>,
    may_be_stale: bool,
}

#[derive(Default)]
struct Model {
    symbols: Vec<Symbol>,
    /// What is in the program now.
    names: BTreeMap<Name, Binding>,
    units: Vec<Unit>,
    /// The unused helpers that lead to a unit which is leaving, and so wait with it.
    leaving_helpers: BTreeSet<Name>,
    /// Counts the changes.
    clock: u64,
}

/// Calls.
impl Model {
    /// A frame finishes in the definition that it started in, and its calls reach the latest of each binding.
    fn result(&self, frame: &Definition<Binding>, depth: i64) -> i64 {
        let callees = if depth == 0 { &[][..] } else { &frame.callees };
        callees.iter().fold(frame.stamp, |mixture, &callee| {
            mixture.wrapping_mul(31).wrapping_add(self.result(self.definition(callee), depth - 1))
        })
    }

    fn definition(&self, binding: Binding) -> &Definition<Binding> {
        &self.symbols[binding].definition
    }

    /// A handle works for just as long as this is so.
    fn is_present(&self, binding: Binding) -> bool {
        self.names.get(&self.definition(binding).name) == Some(&binding)
    }

    /// Those that a group must have to change a signature. A helper goes with its own callers, unless it is leaving.
    fn callers(&self, callee: Binding) -> Vec<Name> {
        let mut callers = Vec::new();
        for (&name, &binding) in &self.names {
            match name {
                _ if !self.definition(binding).callees.contains(&callee) => {}
                Name::Helper(_) if !self.leaving_helpers.contains(&name) => {
                    callers.extend(self.callers(binding))
                }
                _ => callers.push(name),
            }
        }
        callers
    }
}

/// Publications.
impl Model {
    fn plan(&self, drafts: Vec<Draft>) -> Work {
        let names = drafts.iter().flat_map(|draft| draft.callees.iter().chain([&draft.name]));
        let bindings = names.filter_map(|name| self.names.get(name).copied()).collect();
        // Of two redefinitions the later wins, unless it changes the signature.
        let reads =
            drafts.iter().filter_map(|draft| self.resigned_by(draft)).map(|it| self.read(it)).collect();
        Work { drafts, bindings, reads, glances: Vec::new(), began: self.clock }
    }

    fn check_out(&self, work: &mut Work, function: Binding) {
        work.reads.push(self.read(function));
        work.glances.extend(self.reached_from([function]).into_iter().map(|it| self.read(it)));
    }

    fn read(&self, binding: Binding) -> (Binding, u64) {
        (binding, self.symbols[binding].revision)
    }

    /// The binding whose signature a draft changes.
    fn resigned_by(&self, draft: &Draft) -> Option<Binding> {
        self.names.get(&draft.name).copied().filter(|&old| self.definition(old).is_wide != draft.is_wide)
    }

    fn judge(&self, work: &Work) -> Verdict {
        let Work { drafts, bindings, reads, glances, began } = work;
        let has_passed = |&(binding, revision): &_| self.read(binding) != (binding, revision);
        let is_sealed = |name| self.names.get(name).is_some_and(|&it| self.symbols[it].is_sealed);
        let is_drafted = |name| drafts.iter().any(|draft| draft.name == name);

        let is_stale = reads.iter().any(has_passed) || bindings.iter().any(|&it| !self.is_present(it));
        // Another publication may have been the first to import a native.
        let imports = bindings.iter().any(|&it| matches!(self.definition(it).name, Name::Native(_)));
        let may_be_stale = glances.iter().any(has_passed) || imports && *began != self.clock;
        let mut callers =
            drafts.iter().filter_map(|draft| self.resigned_by(draft)).flat_map(|it| self.callers(it));

        let objections = [
            (Objection::Stale, is_stale),
            (Objection::Sealed, drafts.iter().any(|draft| is_sealed(&draft.name))),
            (Objection::Unloaded, bindings.iter().any(|&it| self.is_leaving(it))),
            (Objection::CallerLeftOut, callers.any(|caller| !is_drafted(caller))),
        ];
        let certain =
            objections.into_iter().filter_map(|(objection, holds)| holds.then_some(objection)).collect();
        Verdict { certain, may_be_stale }
    }

    /// All the drafts take effect in one step.
    fn commit(&mut self, drafts: &[Draft]) {
        self.clock += 1;
        for draft @ &Definition { name, is_wide, stamp, .. } in drafts {
            let is_native = matches!(name, Name::Native(_));
            if is_native || self.resigned_by(draft).is_some() {
                self.take_out(name);
            }
            let definition = Definition { name, is_wide, stamp, callees: Vec::new() };
            let symbol = Symbol { definition, revision: self.clock, is_sealed: false };
            match self.names.get(&name) {
                Some(&binding) => self.symbols[binding] = symbol,
                None => {
                    self.names.insert(name, self.symbols.len());
                    self.symbols.push(symbol);
                }
            }
        }
        for (name, binding) in self.names.clone() {
            let is_gone =
                |&it: &Binding| !self.is_present(it) && matches!(self.definition(it).name, Name::Global(_));
            // This is a helper of an old caller, and it goes with the old signature.
            if self.definition(binding).callees.iter().any(is_gone) {
                self.take_out(name);
            }
        }
        for Draft { name, callees, .. } in drafts {
            self.symbols[self.names[name]].definition.callees =
                callees.iter().map(|it| self.names[it]).collect();
        }
        self.collect_garbage();
    }

    /// The drafts of a whole module that a reload publishes.
    fn differing(&self, drafts: &[Draft]) -> Vec<Draft> {
        let is_resigned = |name| drafts.iter().any(|it| it.name == name && self.resigned_by(it).is_some());
        let differs = |draft: &&Draft| {
            self.names.get(&draft.name).is_none_or(|&old| self.definition(old).stamp != draft.stamp)
                || draft.callees.iter().chain([&draft.name]).any(|&name| is_resigned(name))
        };
        drafts.iter().filter(differs).cloned().collect()
    }

    fn take_out(&mut self, name: Name) {
        if let Some(binding) = self.names.remove(&name) {
            self.symbols[binding].revision = u64::MAX;
        }
    }
}

/// Lifetimes.
impl Model {
    fn members(&self, unit: usize) -> impl Iterator<Item = Binding> {
        self.names.range(Name::Member(unit, 0)..Name::Member(unit + 1, 0)).map(|(_, &binding)| binding)
    }

    /// A reference to any member of a unit is one to all of them.
    fn reached_from(&self, starts: impl IntoIterator<Item = Binding>) -> BTreeSet<Binding> {
        let (mut reached, mut pending) = (BTreeSet::new(), Vec::from_iter(starts));
        while let Some(binding) = pending.pop() {
            if reached.insert(binding) {
                pending.extend(&self.definition(binding).callees);
                if let Name::Member(unit, _) = self.definition(binding).name {
                    pending.extend(self.members(unit));
                }
            }
        }
        reached
    }

    /// All that stays, if the embedder were to give up this unit too.
    fn in_use_without(&self, given_up: Option<usize>) -> BTreeSet<Binding> {
        let is_root = |name: Name| match name {
            Name::Global(_) | Name::Native(_) => true,
            Name::Member(unit, _) => {
                matches!(self.units[unit].state, State::Held | State::Leaving) && Some(unit) != given_up
            }
            Name::Helper(_) => self.leaving_helpers.contains(&name),
        };
        self.reached_from(self.names.iter().filter(|&(&name, _)| is_root(name)).map(|(_, &it)| it))
    }

    fn is_leaving(&self, binding: Binding) -> bool {
        matches!(self.definition(binding).name, Name::Member(unit, _) if self.units[unit].state == State::Leaving)
    }

    fn is_among(&self, unit: usize, bindings: &BTreeSet<Binding>) -> bool {
        self.members(unit).any(|member| bindings.contains(&member))
    }

    /// Must the first unit's destructor run before the second's?
    fn precedes(&self, user: usize, used: usize) -> bool {
        let reaches = |from, to| self.is_among(to, &self.reached_from(self.members(from)));
        reaches(user, used) && !reaches(used, user)
    }

    fn units_in(&self, state: State) -> Vec<usize> {
        (0..self.units.len()).filter(|&unit| self.units[unit].state == state).collect()
    }

    /// Units that lose their last use together wait together, if any of them has a destructor.
    fn collect_garbage(&mut self) {
        let (in_use, mut unused) = (self.in_use_without(None), self.units_in(State::Dropped));
        unused.retain(|&unit| !self.is_among(unit, &in_use));
        let must_wait = unused.iter().any(|&unit| self.units[unit].has_destructor);
        for (&name, &binding) in self.names.range(Name::Helper(0)..Name::Native(0)) {
            if must_wait && unused.iter().any(|&unit| self.is_among(unit, &self.reached_from([binding]))) {
                self.leaving_helpers.insert(name);
            }
        }
        for unit in unused {
            self.units[unit].state = if must_wait { State::Leaving } else { State::Gone };
        }
        let in_use = self.in_use_without(None);
        for (name, binding) in self.names.clone() {
            if !in_use.contains(&binding) {
                self.take_out(name);
            }
        }
    }

    /// Ends the units that wait, and then those that only they used. Returns the ones whose destructors run.
    fn finish_unloading(&mut self) -> BTreeSet<usize> {
        self.clock += 1;
        self.collect_garbage();
        let mut destructed = BTreeSet::new();
        while let leaving @ [_, ..] = &self.units_in(State::Leaving)[..] {
            self.leaving_helpers.clear();
            for &unit in leaving {
                self.units[unit].state = State::Gone;
                if self.units[unit].has_destructor {
                    destructed.insert(unit);
                }
            }
            self.collect_garbage();
        }
        destructed
    }
}
