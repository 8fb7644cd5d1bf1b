//! Seeded runs of interleaved operations, in which a host must agree with the model at every step.
//!
//! `JIT_HOST_SEEDS=5000` makes them longer, and `JIT_HOST_SEEDS=17..18` repeats one.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{self, JoinHandle};

use fastrand::Rng;
use jit_host::ir::{self, Linkage, Module};
use jit_host::{Change, Config, DynamicFunction, Error, Host, LoadedUnit, Prepared, Result};
use jit_host::{Scalar, SymbolName, Version, WorkingModule};

use super::text::{self, DEPTH, HELD_DEPTH};
use super::{Binding, Definition, Draft, Model, Name, Objection, State, Unit, Verdict, Work};

const GLOBALS: usize = 4;
const MEMBERS: usize = 2;
const NATIVES: usize = 2;

/// An operation, and how often it is chosen.
type Step = (usize, fn(&mut Run));

#[test]
fn a_host_agrees_with_the_model() {
    let steps: &[Step] = &[
        (8, Run::prepare_redefinition),
        (2, Run::prepare_new_signature),
        (3, Run::prepare_optimization),
        (8, Run::commit),
        (1, Run::abandon),
        (3, Run::reload),
        (4, Run::go_on_with_old_work),
        (1, Run::revert_or_seal),
        (2, Run::define_native),
        (4, Run::load_unit),
        (3, Run::drop_unit),
        (1, Run::unload_unit),
        (1, Run::finish_unloading),
        (3, Run::reclaim),
        (6, Run::call),
        (3, Run::hold_call),
        (2, Run::resume_call),
    ];
    run_all(12, steps);
}

/// The model's search is plain reachability, so this checks the host's on large graphs.
#[test]
fn so_it_does_among_many_units() {
    let steps: &[Step] =
        &[(4, Run::load_unit), (8, Run::link_units), (3, Run::drop_unit), (1, Run::unload_unit)];
    run_all(3, steps);
}

fn run_all(usual_seeds: u64, steps: &[Step]) {
    let seeds = std::env::var("JIT_HOST_SEEDS").unwrap_or(usual_seeds.to_string());
    let (first, end) = seeds.split_once("..").unwrap_or(("0", &seeds));
    let lots: Vec<_> = steps.iter().flat_map(|&(weight, step)| vec![step; weight]).collect();
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        println!("seed {seed}");
        let mut run = Run::new(seed);
        for _ in 0..200 {
            lots[run.random.usize(..lots.len())](&mut run);
            run.compare_contents();
        }
        run.end();
    }
}

struct Run {
    random: Rng,
    model: Model,
    host: Host,
    /// The unit of the globals.
    main: Option<ir::Unit>,
    stamps: i64,
    units: Vec<ir::Unit>,
    held_units: BTreeMap<usize, LoadedUnit>,
    prepared: Vec<(Prepared, Work)>,
    long_lived: Option<(WorkingModule, Work)>,
    handles: BTreeMap<Binding, DynamicFunction>,
    held_calls: Vec<HeldCall>,
}

struct HeldCall {
    frame: Definition<Binding>,
    resume: SyncSender<()>,
    thread: JoinHandle<Result<i64>>,
}

thread_local! {
    /// A held call takes one message to show that it has arrived, and goes on with the next.
    static PAUSES: RefCell<Option<Receiver<()>>> = const { RefCell::new(None) };
    /// The units whose destructors this thread has run, and what their calls gave.
    static REPORTS: RefCell<Vec<(usize, i64)>> = const { RefCell::new(Vec::new()) };
}

extern "C" fn pause(depth: i64) {
    if depth == HELD_DEPTH {
        PAUSES.take().map(|messages| messages.iter().take(2).count());
    }
}

extern "C" fn report(unit: usize, result: i64) {
    REPORTS.with_borrow_mut(|reports| reports.push((unit, result)));
}

fn call(function: &DynamicFunction, depth: i64) -> Result<i64> {
    let arguments = [Scalar::Int(0), Scalar::Int(depth)];
    // SAFETY: the functions only compute.
    match unsafe { function.call(&arguments[2 - function.signature().params.len()..]) }? {
        Some(Scalar::Int(result)) => Ok(result),
        other => panic!("{function:?} gave {other:?}"),
    }
}

#[track_caller]
fn assert_allowed(verdict: &Verdict, outcome: &Result<()>) {
    let objection = match outcome {
        Ok(()) => return assert!(verdict.certain.is_empty(), "it was accepted, against {verdict:?}"),
        Err(Error::Stale(_)) => Objection::Stale,
        Err(Error::Sealed(_)) => Objection::Sealed,
        Err(Error::Unloaded) => Objection::Unloaded,
        Err(Error::Refused { reason, .. }) if reason.contains("not in the group") => Objection::CallerLeftOut,
        Err(error) => panic!("{error}"),
    };
    let is_allowed =
        verdict.certain.contains(&objection) || objection == Objection::Stale && verdict.may_be_stale;
    assert!(is_allowed, "{outcome:?}, against {verdict:?}");
}

/// Choosing and writing.
impl Run {
    fn new(seed: u64) -> Self {
        let config = Config::new().threads(0).hot_threshold(20).builtin_optimizer(seed % 2 == 1);
        let host = config.build().unwrap();
        host.define_function("pause", pause as extern "C" fn(_));
        host.define_function("report", report as extern "C" fn(_, _));
        let (model, main, stamps, units, held_units, prepared, long_lived, handles, held_calls) =
            Default::default();
        let random = Rng::with_seed(seed);
        let mut run = Self {
            random,
            model,
            host,
            main,
            stamps,
            units,
            held_units,
            prepared,
            long_lived,
            handles,
            held_calls,
        };
        for number in 0..NATIVES {
            run.give_address(Name::Native(number));
        }
        let globals: Vec<_> = (0..GLOBALS).map(Name::Global).collect();
        let drafts: Vec<_> = globals.iter().map(|&name| run.draft(name, &globals)).collect();
        run.main = Some(run.host.load(run.parse(&drafts, "")).unwrap());
        run.model.commit(&drafts);
        run
    }

    fn names(&self, is_wanted: impl Fn(Name) -> bool) -> Vec<Name> {
        self.model.names.keys().copied().filter(|&name| is_wanted(name)).collect()
    }

    fn any_function(&mut self) -> Name {
        let functions = self.names(|name| matches!(name, Name::Global(_) | Name::Member(..)));
        self.random.choice(functions).unwrap()
    }

    fn is_wide(&self, name: Name) -> bool {
        self.model.names.get(&name).is_some_and(|&binding| self.model.definition(binding).is_wide)
    }

    fn draft(&mut self, name: Name, callable: &[Name]) -> Draft {
        self.stamps += 1;
        let callees =
            (0..self.random.usize(..3)).filter_map(|_| self.random.choice(callable).copied()).collect();
        Draft { name, is_wide: self.is_wide(name), stamp: self.stamps, callees }
    }

    /// Drafts for these names, some of them with a helper.
    fn group(&mut self, names: &[Name], callable: &[Name]) -> Vec<Draft> {
        let mut drafts = Vec::new();
        for &name in names {
            let mut draft = self.draft(name, callable);
            if self.random.usize(..3) == 0 {
                let helper = Name::Helper(draft.stamp);
                draft.callees.push(helper);
                drafts.push(self.draft(helper, callable));
            }
            drafts.push(draft);
        }
        drafts
    }

    fn parse(&self, drafts: &[Draft], more: &str) -> Module {
        let text = text::module(drafts, |name| self.is_wide(name)) + more;
        Module::parse(self.host.types(), &text).unwrap_or_else(|error| panic!("{error}"))
    }

    fn symbol(&self, name: Name) -> SymbolName {
        let unit = if let Name::Member(unit, _) = name { Some(self.units[unit]) } else { None };
        SymbolName { unit, name: name.to_string().into() }
    }
}

/// Publishing.
impl Run {
    fn prepare_redefinition(&mut self) {
        let names = BTreeSet::from_iter((0..self.random.usize(1..3)).map(|_| self.any_function()));
        let drafts = self.group(&Vec::from_iter(names), &self.names(|name| !matches!(name, Name::Helper(_))));
        self.prepare(drafts);
    }

    fn prepare_new_signature(&mut self) {
        let name = Name::Global(self.random.usize(..GLOBALS));
        let mut names = BTreeSet::from_iter(self.model.callers(self.model.names[&name]));
        if self.random.usize(..4) == 0 {
            names.pop_first();
        }
        names.retain(|name| !matches!(name, Name::Helper(_)));
        names.insert(name);
        let mut drafts =
            self.group(&Vec::from_iter(names), &self.names(|name| !matches!(name, Name::Helper(_))));
        drafts.iter_mut().find(|draft| draft.name == name).unwrap().is_wide ^= true;
        self.prepare(drafts);
    }

    fn link_units(&mut self) {
        let members = self.names(|name| matches!(name, Name::Member(..)));
        let Some(&name) = self.random.choice(&members) else { return };
        let drafts = self.group(&[name], &members);
        self.prepare(drafts);
        self.commit();
    }

    fn prepare(&mut self, drafts: Vec<Draft>) {
        let mut working = self.host.adopt(self.parse(&drafts, "")).unwrap();
        let roots: Vec<_> =
            working.defined_functions().filter(|&id| !working[id].linkage.is_local()).collect();
        // Text has no way to say which unit a name is in.
        for name in self.names(|name| matches!(name, Name::Member(..))) {
            let SymbolName { unit, name } = self.symbol(name);
            if let Some(id) = working.lookup(None, &name) {
                working
                    .edit(id, |symbol| (symbol.linkage, symbol.unit) = (Linkage::Internal, unit.unwrap()))
                    .unwrap();
            }
        }
        self.keep(working.prepare(Change::Redefinition, &roots), self.model.plan(drafts));
    }

    fn prepare_optimization(&mut self) {
        let (name, mut working, mut work) =
            (self.any_function(), self.host.working_module(), Work::default());
        let version = self.random.choice([Version::Pristine, Version::Profiled, Version::Current]).unwrap();
        let function = working.check_out_version(self.symbol(name), version).unwrap();
        self.model.check_out(&mut work, self.model.names[&name]);
        if version == Version::Current {
            // That code rests on whatever its maker had read.
            work.glances.extend((0..self.model.symbols.len()).map(|it| self.model.read(it)));
        }
        working.optimize(function).unwrap();
        self.keep(working.prepare(Change::Optimization, &[function]), work);
    }

    /// Preparing may already fail as the commit would.
    fn keep(&mut self, outcome: Result<Prepared>, work: Work) {
        match outcome {
            Ok(prepared) => self.prepared.push((prepared, work)),
            Err(error) => assert_allowed(&self.model.judge(&work), &Err(error)),
        }
    }

    /// The latest work is the likeliest, so that not all of it goes stale.
    fn take_prepared(&mut self) -> Option<(Prepared, Work)> {
        let last = self.prepared.len().checked_sub(1)?;
        Some(self.prepared.remove(self.random.usize(..=2 * last).min(last)))
    }

    fn commit(&mut self) {
        if let Some((prepared, work)) = self.take_prepared() {
            self.settle(&work, &prepared.commit());
        }
    }

    fn settle(&mut self, work: &Work, outcome: &Result<()>) {
        assert_allowed(&self.model.judge(work), outcome);
        self.model.commit(if outcome.is_ok() { &work.drafts } else { &[] });
    }

    fn abandon(&mut self) {
        self.take_prepared();
        self.long_lived.take_if(|_| self.random.bool());
        self.model.commit(&[]);
    }

    fn reload(&mut self) {
        let (callable, mut drafts) =
            (self.names(|name| matches!(name, Name::Global(_) | Name::Native(_))), Vec::new());
        for name in (0..GLOBALS).map(Name::Global) {
            let &Definition { is_wide, stamp, ref callees, .. } =
                self.model.definition(self.model.names[&name]);
            let is_current = callees.iter().all(|&callee| self.model.is_present(callee));
            let callees: Vec<_> = callees.iter().map(|&callee| self.model.definition(callee).name).collect();
            if is_current
                && callees.iter().all(|callee| callable.contains(callee))
                && self.random.usize(..4) > 0
            {
                drafts.push(Draft { name, is_wide, stamp, callees });
            } else {
                drafts.extend(self.group(&[name], &callable));
            }
        }
        drafts.last_mut().unwrap().is_wide ^= self.random.usize(..4) == 0;
        let work = self.model.plan(self.model.differing(&drafts));
        let outcome = self.host.reload(self.main.unwrap(), self.parse(&drafts, "")).map(|names| {
            let changed = work.drafts.iter().filter(|draft| matches!(draft.name, Name::Global(_)));
            let changed = BTreeSet::from_iter(changed.map(|draft| self.symbol(draft.name).name));
            assert_eq!(BTreeSet::from_iter(names), changed);
        });
        self.settle(&work, &outcome);
    }

    /// Checks out one more function into the same module, and perhaps publishes it, as it is or optimized.
    fn go_on_with_old_work(&mut self) {
        let name = self.any_function();
        let (binding, symbol) = (self.model.names[&name], self.symbol(name));
        let (working, work) =
            self.long_lived.get_or_insert_with(|| (self.host.working_module(), Work::default()));
        let function = working.check_out(symbol).unwrap();
        self.model.check_out(work, binding);
        let (mut verdict, is_redefinition) = (self.model.judge(work), self.random.usize(..3) == 0);
        let outcome = if is_redefinition {
            verdict.certain.extend(self.model.symbols[binding].is_sealed.then_some(Objection::Sealed));
            verdict.certain.extend(self.model.is_leaving(binding).then_some(Objection::Unloaded));
            working.publish(&[function])
        } else {
            working.optimize(function).unwrap();
            if self.random.bool() {
                return;
            }
            working.publish_optimized(&[function])
        };
        assert_allowed(&verdict, &outcome);
        self.model.commit(&[]);
        match outcome {
            Err(Error::Stale(_)) => *work = Work::default(),
            // Its own publication is no news to a module.
            Ok(()) if is_redefinition => {
                self.model.symbols[binding].revision = self.model.clock;
                work.reads.retain(|&(other, _)| other != binding);
                work.reads.push(self.model.read(binding));
            }
            _ => {}
        }
    }

    fn revert_or_seal(&mut self) {
        let name = self.any_function();
        if self.random.usize(..3) > 0 {
            return self.host.revert(self.symbol(name)).unwrap();
        }
        self.host.seal(self.symbol(name)).unwrap();
        self.model.symbols[self.model.names[&name]].is_sealed = true;
    }

    fn define_native(&mut self) {
        let name = Name::Native(self.random.usize(..NATIVES));
        self.give_address(name);
    }

    fn give_address(&mut self, name: Name) {
        let draft = self.draft(name, &[]);
        self.host.define_symbol(&name.to_string(), Box::leak(Box::new(draft.stamp)));
        self.model.commit(&[draft]);
    }
}

/// Units.
impl Run {
    fn load_unit(&mut self) {
        let (number, has_destructor) = (self.units.len(), self.random.bool());
        let members: Vec<_> = (0..MEMBERS).map(|member| Name::Member(number, member)).collect();
        let callable =
            [&members[..], &self.names(|name| matches!(name, Name::Global(_) | Name::Native(_)))].concat();
        let drafts: Vec<_> = members.iter().map(|&name| self.draft(name, &callable)).collect();
        let destructor = if has_destructor { text::destructor(number) } else { String::new() };
        let unit = self.host.load_unit(self.parse(&drafts, &destructor)).unwrap();
        // SAFETY: the destructor only computes and reports.
        unsafe { unit.run_constructors() }.unwrap();
        self.units.push(unit.symbol("").unit.unwrap());
        self.held_units.insert(number, unit);
        self.model.units.push(Unit { state: State::Held, has_destructor });
        self.model.commit(&drafts);
    }

    fn drop_unit(&mut self) {
        let Some(&number) = self.random.choice(self.held_units.keys()) else { return };
        self.held_units.remove(&number);
        self.model.units[number].state = State::Dropped;
        self.compare_destructors();
    }

    fn unload_unit(&mut self) {
        let Some((&number, unit)) = self.random.choice(&mut self.held_units) else { return };
        match (unit.unload(), self.model.is_among(number, &self.model.in_use_without(Some(number)))) {
            (Err(Error::InUse { .. }), true) => return,
            (Ok(()), false) => {}
            (outcome, is_in_use) => panic!("{outcome:?} for unit {number}; is it in use: {is_in_use}"),
        }
        self.held_units.remove(&number);
        self.model.units[number].state = State::Dropped;
        self.compare_destructors();
    }

    fn finish_unloading(&mut self) {
        // SAFETY: the destructors only compute and report.
        unsafe { self.host.finish_unloading() };
        self.compare_destructors();
    }

    /// Each runs once, with all that it calls still there, and before those of the units that it uses.
    fn compare_destructors(&mut self) {
        let reports = REPORTS.take();
        for (position, &(unit, result)) in reports.iter().enumerate() {
            let first = self.model.definition(self.model.names[&Name::Member(unit, 0)]);
            assert_eq!(result, self.model.result(first, DEPTH), "in the destructor of unit {unit}");
            let is_overtaken = |&(later, _): &_| self.model.precedes(later, unit);
            assert!(!reports[position..].iter().any(is_overtaken), "unit {unit} is too early in {reports:?}");
        }
        let mut units: Vec<_> = reports.iter().map(|&(unit, _)| unit).collect();
        units.sort_unstable();
        assert_eq!(units, Vec::from_iter(self.model.finish_unloading()));
    }
}

/// Calling and looking.
impl Run {
    fn reclaim(&mut self) {
        self.host.reclaim();
    }

    fn any_handle(&mut self) -> Binding {
        let name = self.any_function();
        let (binding, function) =
            (self.model.names[&name], self.host.dynamic_function(self.symbol(name)).unwrap());
        self.handles.entry(binding).or_insert(function);
        binding
    }

    /// Calls one function that is there, and one that has been.
    fn call(&mut self) {
        for binding in [self.any_handle(), *self.random.choice(self.handles.keys()).unwrap()] {
            self.compare_call(binding);
        }
    }

    fn compare_call(&self, binding: Binding) {
        let (definition, outcome) = (self.model.definition(binding), call(&self.handles[&binding], DEPTH));
        if self.model.is_present(binding) {
            assert_eq!(outcome.unwrap(), self.model.result(definition, DEPTH), "in @{}", definition.name);
        } else {
            assert!(matches!(outcome, Err(Error::Unloaded)), "{outcome:?} from an old @{}", definition.name);
        }
    }

    fn hold_call(&mut self) {
        let (binding, (resume, messages)) = (self.any_handle(), sync_channel(0));
        let function = self.handles[&binding].clone();
        let thread = thread::spawn(move || {
            PAUSES.set(Some(messages));
            call(&function, HELD_DEPTH)
        });
        resume.send(()).unwrap();
        self.held_calls.push(HeldCall { frame: self.model.definition(binding).clone(), resume, thread });
    }

    fn resume_call(&mut self) {
        let Some(position) = self.random.choice(0..self.held_calls.len()) else { return };
        let HeldCall { frame, resume, thread } = self.held_calls.swap_remove(position);
        resume.send(()).unwrap();
        let result = thread.join().unwrap().unwrap();
        assert_eq!(result, self.model.result(&frame, HELD_DEPTH), "in a held call of @{}", frame.name);
    }

    /// The host has the functions that the model has. Only work under way may keep more, and only helpers.
    fn compare_contents(&self) {
        assert_eq!(REPORTS.take(), [], "a destructor has run out of turn");
        let module = self.host.pristine_module().unwrap();
        let mut others =
            BTreeSet::from_iter(module.defined_functions().map(|id| module[id].name.to_string()));
        for name in self.names(|name| !matches!(name, Name::Native(_))) {
            assert!(others.remove(&name.to_string()), "@{name} has gone too early");
        }
        let is_at_work = !self.prepared.is_empty() || self.long_lived.is_some();
        others.retain(|name| name != "destructor" && !(is_at_work && name.starts_with("helper")));
        assert!(others.is_empty(), "{others:?} should have gone");
    }

    fn end(mut self) {
        (self.prepared, self.long_lived) = Default::default();
        while !self.held_units.is_empty() {
            self.drop_unit();
        }
        self.compare_contents();
        while !self.held_calls.is_empty() {
            self.reclaim();
            self.resume_call();
        }
        for &binding in self.handles.keys() {
            self.compare_call(binding);
        }
        let is_due = |unit: &Unit| unit.has_destructor && unit.state != State::Gone;
        let due = self.model.units.iter().filter(|unit| is_due(unit)).count();
        drop(self);
        assert_eq!(REPORTS.take().len(), due, "the other destructors run when the host ends");
    }
}
