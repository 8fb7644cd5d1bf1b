//! Choosing operands, the operations that any type has, and mixing values into the sum.

use super::calls::Effects;
use super::memory::Class;
use super::types::{I1, I64, Lane, Ty, Value};
use super::{Builder, Program, list, one_in, pick};

impl Builder<'_> {
    pub fn any_type(&self) -> Ty {
        pick(&self.program.palette)
    }

    /// A type of the palette for which this holds, if there is one.
    pub fn type_where(&self, holds: impl Fn(Ty) -> bool) -> Option<Ty> {
        fastrand::choice(self.program.palette.iter().copied().filter(|&ty| holds(ty)).collect::<Vec<_>>())
    }

    /// Types for phis or parameters.
    pub fn some_types(&self, most: u32) -> Vec<Ty> {
        let one = |_| match fastrand::u32(..8) {
            0 => Ty::scalar(Lane::Pointer(Class::any())),
            1 => self.any_type().mask(),
            _ => self.any_type(),
        };
        (0..fastrand::u32(..=most)).map(one).collect()
    }

    /// A value in scope, most often a recent one.
    pub fn value_where(&self, holds: impl Fn(Ty) -> bool) -> Option<Value> {
        let found: Vec<_> =
            self.scope.iter().rev().filter(|value| holds(value.ty)).take(pick(&[2, 4, 100])).collect();
        fastrand::choice(found).cloned()
    }

    pub fn operand(&mut self, ty: Ty) -> Value {
        if one_in(4) { ty.constant() } else { self.variable_operand(ty) }
    }

    /// An operand that is no constant, where that can be had.
    pub fn variable_operand(&mut self, ty: Ty) -> Value {
        self.value_where(|found| found == ty).unwrap_or_else(|| {
            let made = match ty.lane {
                Lane::Pointer(_) => return ty.constant(),
                Lane::Int(1) => self.comparison(ty),
                _ => self.conversion(ty),
            };
            self.keep(made)
        })
    }

    pub fn condition(&mut self) -> Value {
        if one_in(3) {
            return self.variable_operand(I1);
        }
        let mut made = self.comparison(I1);
        if one_in(10) {
            made = self.intrinsic("expect", I1, &[&made, &I1.constant()]);
        }
        self.keep(made)
    }

    /// A few operations on one type.
    pub fn compute(&mut self) {
        let ty = if one_in(8) { self.any_type().mask() } else { self.any_type() };
        for _ in 0..fastrand::u32(1..5) {
            let made = match fastrand::u32(..12) {
                0 => {
                    let condition = if one_in(2) { self.comparison(ty.mask()) } else { self.condition() };
                    let (a, b) = (self.operand(ty), self.operand(ty));
                    self.select(&condition, &a, &b)
                }
                1 | 2 if ty.bits() == 1 => self.comparison(ty),
                1 | 2 => self.conversion(ty),
                3 | 4 if let Some(made) = self.vector_operation(ty) => made,
                5 if one_in(2) => self.through_aggregate(ty),
                _ if ty.is_float() => self.float_operation(ty),
                _ => self.integer_operation(ty),
            };
            self.keep(made);
        }
    }

    pub fn binary(&mut self, op: &str, a: &Value, b: &Value) -> Value {
        self.inst(a.ty, format!("{op} {a}, {b:#}"))
    }

    /// `op` is `icmp` or `fcmp` with its predicate.
    pub fn compare(&mut self, op: &str, a: &Value, b: &Value) -> Value {
        self.inst(a.ty.mask(), format!("{op} {a}, {b:#}"))
    }

    pub fn select(&mut self, condition: &Value, a: &Value, b: &Value) -> Value {
        self.inst(a.ty, format!("select {condition}, {a}, {b}"))
    }

    pub fn cast(&mut self, op: &str, value: &Value, to: Ty) -> Value {
        if value.ty == to { value.clone() } else { self.inst(to, format!("{op} {value} to {to}")) }
    }

    pub fn intrinsic(&mut self, name: &str, result: Ty, arguments: &[&Value]) -> Value {
        self.inst(result, format!("call {result} @llvm.{name}({})", list(arguments)))
    }

    fn comparison(&mut self, mask: Ty) -> Value {
        let ty = self.type_where(|ty| ty.lanes == mask.lanes && ty.bits() > 1).unwrap_or(mask.of(I64.lane));
        let (a, b) = (self.variable_operand(ty), if one_in(3) { ty.constant() } else { self.operand(ty) });
        if ty.is_float() { self.float_comparison(&a, &b) } else { self.integer_comparison(&a, &b) }
    }

    /// A value of this type, made from one of another.
    fn conversion(&mut self, to: Ty) -> Value {
        let is_number = |ty: Ty| ty != to && (ty.is_int() || ty.is_float());
        let same_size = self.value_where(|ty| is_number(ty) && ty.total_bits() == to.total_bits());
        if let Some(source) = same_size.filter(|_| to.takes_any_bits() && one_in(2)) {
            let source = self.without_nan(&source);
            return self.cast("bitcast", &source, to);
        }
        let Some(source) = self.value_where(|ty| is_number(ty) && ty.lanes == to.lanes) else {
            return if to.lanes.is_some() { self.vector_of_scalars(to) } else { to.constant() };
        };
        match (source.ty.is_int(), to.is_int()) {
            (true, true) => self.resized(&source, to),
            _ => self.float_conversion(&source, to),
        }
    }

    /// Puts values into a struct or an array, and takes one out.
    fn through_aggregate(&mut self, ty: Ty) -> Value {
        let other = self.any_type();
        let shape = format!("{{ {other}, [2 x {ty}] }}");
        let mut wholes = vec!["zeroinitializer".to_string()];
        for _ in 0..3 {
            let (member, path) = pick(&[(other, "0"), (ty, "1, 0"), (ty, "1, 1")]);
            let member = self.operand(member);
            wholes.push(self.untyped(format!("insertvalue {shape} {}, {member}, {path}", pick(&wholes))));
        }
        let condition = self.condition();
        let chosen =
            self.untyped(format!("select {condition}, {shape} {}, {shape} {}", wholes[3], pick(&wholes)));
        let whole = match fastrand::u32(..3) {
            0 => chosen,
            1 => {
                // The text only grows, so its length makes a name that no function has.
                let (name, inlining) = (format!("@same{}", self.program.text.len()), pick(&["", "noinline"]));
                self.program.text += &format!(
                    "define internal {shape} {name}({shape} %it) nounwind {inlining} {{ ret {shape} %it }}\n"
                );
                self.untyped(format!("call {shape} {name}({shape} {chosen})"))
            }
            _ => {
                let (slot, member) = (self.slot(&shape, 64), self.operand(ty));
                self.line(format!("store {shape} {chosen}, ptr {slot}, align 1"));
                let place = self.untyped(format!("getelementptr {shape}, ptr {slot}, i32 0, i32 1, i32 1"));
                self.line(format!("store {member}, ptr {place}, align 1"));
                self.untyped(format!("load {shape}, ptr {slot}, align 1"))
            }
        };
        self.inst(ty, format!("extractvalue {shape} {whole}, 1, {}", fastrand::u32(..2)))
    }

    /// Makes the program's result depend on a value, where the function may write.
    pub fn observe(&mut self, value: &Value) {
        if self.effects < Effects::Writes || matches!(value.ty.lane, Lane::Pointer(_)) {
            return;
        }
        let observed = &mut self.program.observed;
        let index = observed.iter().position(|&ty| ty == value.ty).unwrap_or_else(|| {
            observed.push(value.ty);
            observed.len() - 1
        });
        self.line(format!("call void @observe{index}({value})"));
    }
}

/// Defines the functions that mix each bit of a value into the sum.
pub fn define_observers(program: &mut Program) {
    for (index, ty) in program.observed.clone().into_iter().enumerate() {
        let mut it = Builder::new(program, Effects::Writes, ty);
        let value = it.without_nan(&ty.named("%value"));
        let bits = it.cast("bitcast", &value, ty.as_ints());
        let mut folded = I64.number(0);
        for lane in 0..ty.count() {
            let scalar =
                if ty.lanes.is_some() { it.lane(&bits, &I64.number(lane.into())) } else { bits.clone() };
            for shift in (0..ty.bits()).step_by(64) {
                let word = it.binary("lshr", &scalar, &scalar.ty.number(shift.into()));
                let word = it.cast(if ty.bits() > 64 { "trunc" } else { "zext" }, &word, I64);
                let earlier = it.binary("mul", &folded, &I64.number(1_000_003));
                folded = it.binary("add", &earlier, &word);
            }
        }
        it.line(format!("call void @mix({folded})"));
        it.line("ret void");
        let inlining = if ty.count() > 4 || one_in(3) { " noinline" } else { "" };
        it.finish(&format!("internal void @observe{index}({ty} %value) nounwind{inlining}"));
    }
}
