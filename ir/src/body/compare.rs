//! Compares bodies by what they do.

use super::{Body, Inst, Value};
use crate::Constant;

impl Body {
    /// Are both compact bodies the same instructions, whatever their names, metadata and debug records?
    /// `same` compares a constant of this body with one of the other.
    pub fn is_equivalent(&self, other: &Body, same: impl Fn(&Constant, &Constant) -> bool) -> bool {
        let (ours, theirs) = (Numbered::new(self), Numbered::new(other));
        let same_value = |&a: &Value, &b: &Value| match (self.as_constant(a), other.as_constant(b)) {
            (Some(a), Some(b)) => same(a, b),
            _ => ours.canonical(a) == theirs.canonical(b),
        };
        let same_values =
            |a: &[Value], b: &[Value]| a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same_value(a, b));
        let same_inst = |(&a, &b): (&Inst, &Inst)| {
            let (x, y) = (self.details(a), other.details(b));
            (self[a].op, self[a].ty, self[a].flags) == (other[b].op, other[b].ty, other[b].flags)
                && (&x.attributes, x.convention, &x.bundles) == (&y.attributes, y.convention, &y.bundles)
                && same_values(self.operands(a), other.operands(b))
        };
        self.params() == other.params()
            && self.labels().eq(other.labels())
            && same_values(self.personality().as_slice(), other.personality().as_slice())
            && ours.order.len() == theirs.order.len()
            && ours.order.iter().zip(&theirs.order).all(same_inst)
    }
}

/// A body's instructions without its debug records.
struct Numbered {
    order: Vec<Inst>,
    positions: Vec<u32>,
}

impl Numbered {
    fn new(body: &Body) -> Self {
        let order: Vec<_> =
            body.all_insts().filter(|&inst| !matches!(body[inst].op, crate::Op::DebugRecord(..))).collect();
        let mut positions = vec![0; body.inst_bound()];
        order.iter().zip(0..).for_each(|(inst, position)| positions[inst.as_u32() as usize] = position);
        Self { order, positions }
    }

    fn canonical(&self, value: Value) -> Value {
        value.as_inst().map_or(value, |inst| Inst::from_u32(self.positions[inst.as_u32() as usize]).into())
    }
}
