//! Operations on integers, and on vectors of them.

use super::types::{I1, Lane, Ty, Value};
use super::{Builder, one_in, pick};

/// An instruction that is defined only where a condition holds.
struct Partial {
    is_defined: Value,
    instruction: String,
    /// The same without its promises, if that is always defined. An optimizer is tempted to merge the two.
    total: Option<String>,
}

impl Builder<'_> {
    pub fn integer_operation(&mut self, ty: Ty) -> Value {
        let (a, b) = (self.variable_operand(ty), self.operand(ty));
        let (a, b) = if one_in(6) { (b, a) } else { (a, b) };
        match fastrand::u32(..16) {
            0..7 => self.binary(pick(&["add", "add", "sub", "mul", "and", "or", "xor"]), &a, &b),
            7..10 => {
                let amount = self.shift_amount(ty);
                self.binary(pick(&["shl", "lshr", "ashr"]), &a, &amount)
            }
            10 => {
                let op = pick(&["udiv", "urem", "sdiv", "srem"]);
                let (op, is_defined) = self.division(op, &a, &b);
                let divisor = self.select(&is_defined, &b, &ty.number(1));
                self.binary(op, &a, &divisor)
            }
            11 if ty.bits() > 4 => {
                let divisor = ty.constant_by(|| pick(&[2, 3, 4, 7, 8, 10, -2, -3, -8]).to_string());
                self.binary(pick(&["udiv", "urem", "sdiv", "srem"]), &a, &divisor)
            }
            12 | 13 => {
                // Poison does no harm where it is not chosen.
                let partial = self.promising(&a, &b);
                let promised = self.inst(ty, &partial.instruction);
                let otherwise = partial.total.map_or(a, |total| self.inst(ty, total));
                self.select(&partial.is_defined, &promised, &otherwise)
            }
            _ => self.integer_intrinsic(&a, &b),
        }
    }

    /// An operation under a branch that keeps it defined.
    pub fn guarded_operation(&mut self) {
        let Some(ty) = self.type_where(|ty| ty.is_int() && ty.lanes.is_none()) else { return };
        let (a, b) = (self.variable_operand(ty), self.operand(ty));
        let partial = if one_in(3) {
            let (op, is_defined) = self.division(pick(&["udiv", "urem", "sdiv", "srem"]), &a, &b);
            Partial { is_defined, instruction: format!("{op} {a}, {b:#}"), total: None }
        } else {
            self.promising(&a, &b)
        };
        let (guarded, after) = (self.block(&[]), self.block(&[ty]));
        self.branch(&partial.is_defined, [guarded, after]);
        self.nested(|it| {
            it.enter(guarded);
            if one_in(4) {
                it.line(format!("call void @llvm.assume({})", partial.is_defined));
            }
            let value = it.inst(ty, &partial.instruction);
            it.keep(value.clone());
            if one_in(2) {
                it.statements(2);
            }
            it.jump(after, &[value]);
        });
        self.enter(after);
        if let Some(total) = partial.total {
            let value = self.inst(ty, total);
            self.keep(value);
        }
    }

    pub fn integer_comparison(&mut self, a: &Value, b: &Value) -> Value {
        let predicate = pick(&["eq", "ne", "ult", "ule", "ugt", "uge", "slt", "sle", "sgt", "sge"]);
        // Most random numbers differ, so equality is asked of a few of their bits.
        if matches!(predicate, "eq" | "ne") && !one_in(3) {
            let few = self.binary("and", a, &a.ty.number(pick(&[1, 3, 4, 6])));
            return self.compare(&format!("icmp {predicate}"), &few, &a.ty.number(0));
        }
        self.compare(&format!("icmp {predicate}"), a, b)
    }

    pub fn resized(&mut self, value: &Value, to: Ty) -> Value {
        self.cast(if to.bits() < value.ty.bits() { "trunc" } else { pick(&["zext", "sext"]) }, value, to)
    }

    /// A number below this bound, which the type holds.
    pub fn below(&mut self, ty: Ty, bound: u32) -> Value {
        let any = self.variable_operand(ty);
        if bound.is_power_of_two() {
            self.binary("and", &any, &ty.number((bound - 1).into()))
        } else {
            self.binary("urem", &any, &ty.number(bound.into()))
        }
    }

    fn shift_amount(&mut self, ty: Ty) -> Value {
        if one_in(3) {
            self.below(ty, ty.bits())
        } else {
            ty.constant_by(|| fastrand::u32(..ty.bits()).to_string())
        }
    }

    /// The opcode, and whether it can divide these.
    fn division(&mut self, op: &'static str, a: &Value, b: &Value) -> (&'static str, Value) {
        let is_nonzero = self.compare("icmp ne", b, &b.ty.number(0));
        // In one bit, the divisor that stands in for a bad one would be -1.
        if op.starts_with('u') || a.ty.bits() == 1 {
            return (if op.ends_with("div") { "udiv" } else { "urem" }, is_nonzero);
        }
        let can_negate = self.fits("ssub", &a.ty.number(0), a);
        let is_not_minus_one = self.compare("icmp ne", b, &b.ty.number(-1));
        let fits = self.binary("or", &can_negate, &is_not_minus_one);
        (op, self.binary("and", &is_nonzero, &fits))
    }

    /// Does this operation, such as `sadd`, not overflow?
    fn fits(&mut self, op: &str, a: &Value, b: &Value) -> Value {
        let (mask, pair) = (a.ty.mask(), format!("{{ {}, {} }}", a.ty, a.ty.mask()));
        let both = self.untyped(format!("call {pair} @llvm.{op}.with.overflow({a}, {b})"));
        let overflows = self.inst(mask, format!("extractvalue {pair} {both}, 1"));
        self.binary("xor", &overflows, &mask.number(1))
    }

    /// An operation that gives poison unless a condition holds.
    fn promising(&mut self, a: &Value, b: &Value) -> Partial {
        let ty = a.ty;
        let flagged = |is_defined, op: &str, flag: &str, b: &Value| Partial {
            is_defined,
            instruction: format!("{op} {flag} {a}, {b:#}"),
            total: Some(format!("{op} {a}, {b:#}")),
        };
        match fastrand::u32(..8) {
            0 => {
                let common = self.binary("and", a, b);
                flagged(self.compare("icmp eq", &common, &ty.number(0)), "or", "disjoint", b)
            }
            1 | 2 => {
                let undone = [
                    ("shl", "nuw", "lshr"),
                    ("shl", "nsw", "ashr"),
                    ("lshr", "exact", "shl"),
                    ("ashr", "exact", "shl"),
                ];
                let ((op, flag, inverse), amount) = (pick(&undone), self.shift_amount(ty));
                let there = self.binary(op, a, &amount);
                let back = self.binary(inverse, &there, &amount);
                flagged(self.compare("icmp eq", &back, a), op, flag, &amount)
            }
            3 => Partial {
                is_defined: self.compare("icmp ult", b, &ty.number(ty.bits().into())),
                instruction: format!("{} {a}, {b:#}", pick(&["shl", "lshr", "ashr"])),
                total: None,
            },
            4 => {
                let name = pick(&["ctlz", "cttz"]);
                let count = |promise| format!("call {ty} @llvm.{name}({a}, i1 {promise})");
                let is_defined = self.compare("icmp ne", a, &ty.number(0));
                Partial { is_defined, instruction: count(true), total: Some(count(false)) }
            }
            _ => {
                let (op, sign) = (pick(&["add", "sub", "mul"]), pick(&['s', 'u']));
                flagged(self.fits(&format!("{sign}{op}"), a, b), op, &format!("n{sign}w"), b)
            }
        }
    }

    fn integer_intrinsic(&mut self, a: &Value, b: &Value) -> Value {
        let ty = a.ty;
        match fastrand::u32(..10) {
            0 if ty.bits().is_multiple_of(16) => self.intrinsic("bswap", ty, &[a]),
            0 | 1 => self.intrinsic(pick(&["ctpop", "bitreverse"]), ty, &[a]),
            2 => self.intrinsic(pick(&["abs", "ctlz", "cttz"]), ty, &[a, &I1.number(0)]),
            // LLVM cannot compile the remainder that a wider one needs.
            3 if ty.bits() <= 128 => {
                let amount = self.operand(ty);
                self.intrinsic(pick(&["fshl", "fshr"]), ty, &[a, pick(&[a, b]), &amount])
            }
            4 if ty.bits() > 1 => self.intrinsic(pick(&["scmp", "ucmp"]), ty, &[a, b]),
            5 => self.inst(ty, format!("freeze {a}")),
            6 if ty.bits() > 1 => {
                // What a flag promises holds by construction.
                let half = self.binary("lshr", a, &ty.number(1));
                let wide = self.cast("zext nneg", &half, ty.of(Lane::Int(ty.bits().next_power_of_two() * 2)));
                self.cast(pick(&["trunc nuw", "trunc nsw"]), &wide, ty)
            }
            7 => self.intrinsic(pick(&["sadd.sat", "uadd.sat", "ssub.sat", "usub.sat"]), ty, &[a, b]),
            _ => self.intrinsic(pick(&["smin", "smax", "umin", "umax"]), ty, &[a, b]),
        }
    }
}
