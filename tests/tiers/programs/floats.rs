//! Operations on floating-point numbers whose results IEEE 754 fixes, apart from which NaN they give.

use super::types::{I32, Ty, Value};
use super::{Builder, one_in, pick};

impl Builder<'_> {
    pub fn float_operation(&mut self, ty: Ty) -> Value {
        let (a, b) = (self.variable_operand(ty), self.operand(ty));
        let is_common = matches!(ty.bits(), 32 | 64);
        match fastrand::u32(..16) {
            0 => self.inst(ty, format!("fneg {a}")),
            1 => self.intrinsic("fabs", ty, &[&a]),
            2 => {
                let sign = self.without_nan(&b);
                self.intrinsic("copysign", ty, &[&a, &sign])
            }
            3 | 4 if is_common => {
                let name =
                    pick(&["sqrt", "floor", "ceil", "trunc", "rint", "nearbyint", "round", "roundeven"]);
                self.intrinsic(name, ty, &[&a])
            }
            5 if is_common => self.intrinsic(pick(&["minimum", "maximum"]), ty, &[&a, &b]),
            6 if is_common => {
                // These leave open what a signalling NaN gives, and the sign of a zero.
                let (a, b) = (self.without_nan(&a), self.without_nan(&b));
                let chosen = self.intrinsic(pick(&["minnum", "maxnum"]), ty, &[&a, &b]);
                self.binary("fadd", &chosen, &ty.number(0))
            }
            7 if is_common && one_in(3) => self.binary("frem", &a, &b),
            7 if is_common => {
                let c = self.operand(ty);
                self.intrinsic("fma", ty, &[&a, &b, &c])
            }
            8 => {
                let op = pick(&["fadd", "fsub", "fmul"]);
                let (promised, plain) = (self.binary(&format!("{op} nnan"), &a, &b), self.binary(op, &a, &b));
                let is_number = self.compare("fcmp ord", &plain, &plain);
                self.select(&is_number, &promised, &a)
            }
            9 => {
                let is_chosen = self.float_comparison(&a, &b);
                self.select(&is_chosen, &a, &b)
            }
            _ => self.binary(pick(&["fadd", "fsub", "fmul", "fdiv"]), &a, &b),
        }
    }

    pub fn float_comparison(&mut self, a: &Value, b: &Value) -> Value {
        if one_in(8) {
            // Both kinds of NaN, or neither.
            let classes = fastrand::i128(0..256) << 2 | pick(&[0, 3]);
            return self.intrinsic("is.fpclass", a.ty.mask(), &[a, &I32.number(classes)]);
        }
        let predicate = match fastrand::u32(..8) {
            0 => pick(&["ord", "uno"]).into(),
            _ => [pick(&["o", "u"]), pick(&["eq", "ne", "lt", "le", "gt", "ge"])].concat(),
        };
        self.compare(&format!("fcmp {predicate}"), a, b)
    }

    /// A conversion from or to a floating-point type.
    pub fn float_conversion(&mut self, value: &Value, to: Ty) -> Value {
        let from = value.ty;
        if from.is_int() {
            return self.cast(pick(&["sitofp", "uitofp"]), value, to);
        }
        if to.is_float() {
            return self.cast(if to.bits() < from.bits() { "fptrunc" } else { "fpext" }, value, to);
        }
        let op = pick(&["fptosi", "fptoui"]);
        // LLVM cannot compile a wider one.
        if to.bits() <= 128 && one_in(2) {
            return self.intrinsic(&format!("{op}.sat"), to, &[value]);
        }
        let bound =
            1 << (to.bits() - u32::from(op == "fptosi")).min(if from.bits() == 16 { 15 } else { 100 });
        let is_above =
            self.compare("fcmp ogt", value, &from.number(if op == "fptosi" { -bound } else { -1 }));
        let is_below = self.compare("fcmp olt", value, &from.number(bound));
        let (fits, converted) = (self.binary("and", &is_above, &is_below), self.cast(op, value, to));
        self.select(&fits, &converted, &to.constant())
    }

    /// The value, in a form whose bits are the same on any machine.
    pub fn without_nan(&mut self, value: &Value) -> Value {
        if !value.ty.is_float() {
            return value.clone();
        }
        let is_nan = self.compare("fcmp uno", value, value);
        self.select(&is_nan, &value.ty.number(123), value)
    }
}
