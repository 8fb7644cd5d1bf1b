//! What optimized code needs in order to be left: resumptions to go to, and a word that says when it must.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Release;

use jit_host_backend::{Data, ThreadState};
use jit_host_ir::{
    Access, Align, Attributes, BinaryOp, Body, Builder, Constant, Function, IntPredicate, Known, Name, Op,
    Symbol, SymbolId, SymbolKind, Type, Types, Value,
};
use jit_host_optimizers::collectors::Start;
use jit_host_optimizers::exits::{
    Resumable, Resumption, Sites, has_guards, lower_exits, resolve_guards, tighten_guards,
};
use jit_host_optimizers::passes::PROCESSOR_ATTRIBUTES;

use super::definition::lazy_definition;
use super::{Definition, Engine, Imports, Installed, Job, Revision, Ticket, Tier};
use crate::process::error::{Error, Result};
use crate::process::fork;

/// The word has a cache line to itself, since every thread that runs the code reads it.
const LINE: usize = 64;

/// What a piece of optimized code takes for granted, and where it goes otherwise.
#[derive(Clone)]
pub(crate) struct Premises {
    /// The definitions whose replacement withdraws it.
    pub(crate) revisions: Vec<(SymbolId, Revision)>,
    /// The functions that its exits resume, in order. Each has its resumption.
    pub(crate) resumed: Vec<Arc<Definition>>,
    pub(crate) ticket: Ticket,
}

impl Premises {
    /// The memory that such code refers to.
    pub(super) fn regions(&self, validity: Option<&Validity>) -> Vec<Range<usize>> {
        let word = validity.map_or(0..0, |Validity(word)| word.address()..word.address() + LINE);
        let resumption =
            |definition: &Arc<Definition>| definition.resumption().map_or(0..0, Installed::range);
        [word].into_iter().chain(self.resumed.iter().map(resumption)).collect()
    }
}

/// It is clear for as long as its code is part of the program.
pub(super) struct Validity(Data);

impl Validity {
    /// A thread that sees any later store of this one sees this too.
    pub(super) fn revoke(&self) {
        self.0.words()[0].store(1, Release);
    }

    fn check(&self, build: &mut Builder<'_>) -> Value {
        let (word, zero) =
            (build.constant(Constant::bits(Type::PTR, self.0.address() as u64)), build.int(Type::I32, 0));
        let access = Access { volatile: true, ..Access::plain(Align::EIGHT) };
        let revoked = build.inst(Op::Load(access), Type::I32, &[word]).into();
        build.icmp(IntPredicate::Eq, revoked, zero)
    }
}

impl Engine {
    /// Gives a definition that has a profile the code which finishes its calls, unless it has that.
    pub(crate) fn compile_resumption(&self, definition: &Definition, imports: &Imports) -> Result<()> {
        let (_state, _busy) = (ThreadState::set_aside(), fork::postpone());
        let _turn = definition.compiling.lock();
        if definition.resumption().is_some() {
            return Ok(());
        }
        let inputs = self.known_inputs(definition, imports);
        if let Some(code) =
            inputs.as_ref().and_then(|inputs| self.stored_resumption(definition, inputs, imports))
        {
            definition.resumption.get_or_init(|| code);
            return Ok(());
        }
        let _span = tracing::info_span!("resumption", function = &*definition.symbol.name).entered();
        let profile = definition.profile().ok_or_else(|| no_such_exit(&definition.symbol.name))?;
        let sites = profile.sites().ok_or_else(|| no_such_exit(&definition.symbol.name))?;
        let mut resumption = sites.resumption(&definition.types);
        let safepoints = self
            .safepoints(&definition.symbol, imports, &resumption.body)
            .begin(&mut resumption.body, Start::Site(sites));
        profile.instrument_resumption(self, &mut resumption)?;
        safepoints.finish(&mut resumption.body)?;
        let symbol = definition.resumption_symbol(resumption.body)?;
        let keep = self.cache.as_ref().zip(inputs.as_ref());
        let keep = keep.map(|(cache, inputs)| {
            (cache.keep_resumption(inputs, profile, sites.bound()), profile.regions())
        });
        let body = lazy_definition(&symbol)?.1.load()?;
        let code = self.install((definition.id, &symbol), body, imports, Tier::Baseline, keep)?;
        definition.resumption.get_or_init(|| code);
        Ok(())
    }

    pub(super) fn new_validity(&self) -> Result<Validity> {
        Ok(Validity(self.data(LINE, LINE)?))
    }

    /// Turns the exits and the checks in an optimized body of `symbol` into plain instructions.
    pub(super) fn lower_premises(
        &self,
        types: &Types,
        symbol: &Symbol,
        body: &mut Body,
        premises: &Premises,
    ) -> Result<Option<Validity>> {
        let resumable = |id| {
            let definition =
                &premises.resumed[premises.resumed.binary_search_by_key(&id, |it| it.id).ok()?];
            let code = Constant::bits(Type::PTR, definition.resumption()?.address() as u64);
            Some(Resumable { sites: definition.sites()?, code })
        };
        let validity = has_guards(body).then(|| self.new_validity()).transpose()?;
        if self.settings.takes_exits
            && let Some(Validity(words)) = &validity
        {
            tighten_guards(types, body, |build| is_spared(build, words.address() + size_of::<u64>()));
        }
        let shape = (result_of(types, symbol), premises.ticket.job != Job::Function);
        lower_exits(types, body, shape, premises.ticket.number(), resumable)
            .ok_or_else(|| no_such_exit(&symbol.name))?;
        let is_premise = |(callee, version)| premises.revisions.contains(&(callee, Revision(version)));
        resolve_guards(types, body, |build, subject| match &validity {
            Some(validity) if subject.is_some_and(is_premise) => Some(validity.check(build)),
            _ => Some(build.constant(Constant::bool(false))),
        });
        Ok(validity)
    }
}

/// Is false one time in eight, by a random generator whose state is at this address.
fn is_spared(build: &mut Builder<'_>, state: usize) -> Value {
    let state = build.constant(Constant::bits(Type::PTR, state as u64));
    let mut random = build.load(Type::I32, state);
    for (op, number) in [(BinaryOp::Mul, 1_664_525), (BinaryOp::Add, 1_013_904_223)] {
        let number = build.int(Type::I32, number);
        random = build.binary(op, random, number);
    }
    build.store(random, state);
    let eighth = build.int(Type::I32, 1 << 29);
    build.icmp(IntPredicate::Uge, random, eighth)
}

impl Definition {
    pub(crate) fn resumption(&self) -> Option<&Installed> {
        self.resumption.get()
    }

    /// Where it can be resumed, if anywhere.
    pub(crate) fn sites(&self) -> Option<&Sites> {
        self.profile()?.sites()
    }

    /// A function under this one's name, with a resumption of it as its body.
    pub(crate) fn resumption_symbol(&self, body: Body) -> Result<Symbol> {
        let ty = Resumption::function_type(&self.types, result_of(&self.types, &self.symbol));
        let kind = finishing_function(lazy_definition(&self.symbol)?.0, ty, body.finish());
        Ok(Symbol::new(self.symbol.name.clone(), self.symbol.unit, kind))
    }
}

/// A function that finishes calls of the `original`.
pub(crate) fn finishing_function(original: &Function, ty: Type, body: Arc<Body>) -> SymbolKind {
    // These say how its arithmetic rounds and where its result goes. The others are about a whole call.
    let kept = original.attributes.function().iter().filter(|attribute| {
        attribute.known() == Some(Known::StrictFp) || PROCESSOR_ATTRIBUTES.contains(&&*attribute.name)
    });
    let attributes = Attributes::new(kept.cloned().collect(), Default::default(), []);
    SymbolKind::Function(Function { body: Some(body.into()), attributes, ..Function::new(ty) })
}

pub(crate) fn result_of(types: &Types, function: &Symbol) -> Type {
    types.signature(function.value_type()).map_or(Type::VOID, |signature| signature.result)
}

pub(crate) fn no_such_exit(function: &Name) -> Error {
    Error::refused(function, "an exit does not fit the function that it resumes")
}
