//! A body's table of constants.

use cranelift_entity::EntityRef;

use super::{Body, ConstantId, Value, ValueKind};
use crate::{Constant, Type};

const MOST_UNINDEXED_CONSTANTS: usize = 40;

impl Body {
    /// The table of constants, which holds every reference to a symbol.
    #[inline]
    pub fn constants(&self) -> &[Constant] {
        self.constants.as_values_slice()
    }

    /// A constant as an operand. Asking twice gives the same operand.
    pub fn constant(&mut self, constant: Constant) -> Value {
        // Most tables are searched sooner than they are indexed.
        if self.constants.len() <= MOST_UNINDEXED_CONSTANTS {
            let known = self.constants.iter().find(|&(_, known)| *known == constant).map(|(id, _)| id);
            return known.unwrap_or_else(|| self.constants.push(constant)).into();
        }
        self.constant_index.reserve(self.constants.len() - self.indexed);
        for (index, known) in self.constants.as_values_slice().iter().enumerate().skip(self.indexed) {
            self.constant_index.entry(known.clone()).or_insert(ConstantId::new(index));
        }
        let id =
            *self.constant_index.entry(constant).or_insert_with_key(|new| self.constants.push(new.clone()));
        self.indexed = self.constants.len();
        id.into()
    }

    /// Makes room for this many more constants.
    pub fn reserve_constants(&mut self, count: usize) {
        self.constants.reserve(count);
    }

    /// Adds a constant without looking for an equal one: for readers, whose tables have no repeats.
    #[inline]
    pub fn push_constant(&mut self, constant: Constant) -> Value {
        self.constants.push(constant).into()
    }

    /// An integer as an operand.
    pub fn int(&mut self, ty: Type, value: i64) -> Value {
        self.constant(Constant::int(ty, value))
    }

    /// The constant behind an operand. After a move, different operands may hold equal constants.
    #[inline]
    pub fn as_constant(&self, value: Value) -> Option<&Constant> {
        match value.kind() {
            ValueKind::Constant(constant) => Some(&self.constants[constant]),
            _ => None,
        }
    }

    /// The bits of a scalar constant of up to 64 bits, zero-extended.
    #[inline]
    pub fn as_u64(&self, value: Value) -> Option<u64> {
        self.as_constant(value)?.as_u64()
    }

    /// The bits of a scalar constant of up to 64 bits, sign-extended.
    #[inline]
    pub fn as_i64(&self, value: Value) -> Option<i64> {
        self.as_constant(value)?.as_i64()
    }

    /// The same code over another table, in which each constant stands for the one at its position here.
    pub fn with_constants(&self, constants: Vec<Constant>) -> Self {
        assert_eq!(constants.len(), self.constants.len(), "the tables must match entry for entry");
        Self::assemble(self.code.clone(), constants.into())
    }
}
