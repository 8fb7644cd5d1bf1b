//! Maps types, within a context or into another.

use rustc_hash::FxHashMap;

use crate::{Type, Types, stack};

type Rule<'a> = Box<dyn Fn(Type) -> Option<Type> + Send + Sync + 'a>;

/// Maps each type of one context to a type of another, or of the same. Each is worked out once.
pub struct TypeMap<'a> {
    source: Types,
    destination: Types,
    rule: Option<Rule<'a>>,
    known: FxHashMap<Type, Type>,
}

impl<'a> TypeMap<'a> {
    /// Maps each type to the one with the same content.
    pub fn between(source: &Types, destination: &Types) -> Self {
        Self {
            source: source.clone(),
            destination: destination.clone(),
            rule: None,
            known: FxHashMap::default(),
        }
    }

    /// Replaces the types for which `rule` answers, wherever they occur. An answer is not mapped again.
    pub fn with_rule(self, rule: impl Fn(Type) -> Option<Type> + Send + Sync + 'a) -> Self {
        Self { rule: Some(Box::new(rule)), known: FxHashMap::default(), ..self }
    }

    /// The type that stands for `ty`.
    #[inline]
    pub fn map(&mut self, ty: Type) -> Type {
        if self.is_identity() || (self.rule.is_none() && !ty.is_interned()) {
            return ty;
        }
        self.known
            .get(&ty)
            .copied()
            .unwrap_or_else(|| stack::at_depth(self.source.depth(ty), || self.work_out(ty)))
    }

    fn work_out(&mut self, ty: Type) -> Type {
        let mapped = self.rule.as_ref().and_then(|rule| rule(ty)).unwrap_or_else(|| {
            let Some(mut kind) = self.source.kind(ty).cloned() else { return ty };
            kind.for_each_part(|part| *part = self.map(*part));
            self.destination.intern(kind)
        });
        self.known.insert(ty, mapped);
        mapped
    }

    #[inline]
    pub(super) fn is_identity(&self) -> bool {
        self.rule.is_none() && self.source == self.destination
    }

    #[inline]
    pub(super) fn has_rule(&self) -> bool {
        self.rule.is_some()
    }

    pub(super) fn connects(&self, source: &Types, destination: &Types) -> bool {
        self.source == *source && self.destination == *destination
    }

    pub(super) fn destination(&self) -> &Types {
        &self.destination
    }
}
