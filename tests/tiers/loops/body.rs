//! The function with the loop: `i64 @kernel(ptr, ptr, ptr, i64 %n, i64 %limit, i64 %x)`.

use crate::text::{ELEMENTS, INTEGERS, Shape, Text, bits, is_float};

pub struct Kernel {
    pub code: String,
    pub arrays: Vec<Array>,
}

/// The loop touches element `stride * row + offset`, for each row below `%n`.
pub struct Array {
    pub element: &'static str,
    pub stride: u32,
    pub offsets: Vec<u32>,
    /// Whether it is touched only for rows below `%limit`.
    pub is_limited: bool,
    /// Whether its rows are counted in a byte, and so there are 256.
    pub wraps: bool,
    /// How that byte is extended, if it counts elements instead.
    flat_index: Option<&'static str>,
    pub may_overlap: bool,
}

struct Generator {
    text: Text,
    arrays: Vec<Array>,
    /// What the current block can use.
    values: Vec<(&'static str, String)>,
    /// Each variable that the loop carries, with its type.
    variables: Vec<(&'static str, String)>,
    prologue: String,
    is_below_limit: bool,
    /// The field of each row that accesses go to, unless that is left to chance.
    field: Option<u32>,
}

pub fn kernel(seed: u64) -> Kernel {
    let mut text = Text::new(seed);
    let (overlap, usual) = (text.one_in(3), text.pick(&ELEMENTS));
    let shared_stride = text.one_in(4).then(|| text.pick(&[2, 3, 4]));
    let array = |_| Array {
        element: if text.one_in(2) { usual } else { text.pick(&ELEMENTS) },
        stride: shared_stride.unwrap_or_else(|| text.pick(&[1, 1, 1, 1, 1, 2, 3, 4])),
        offsets: Vec::new(),
        is_limited: text.one_in(8),
        wraps: text.one_in(8),
        flat_index: text.pick(&[None, Some("zext"), Some("sext")]),
        may_overlap: overlap && !text.one_in(4),
    };
    let arrays = (0..super::ARRAYS).map(array).collect();
    let (values, variables, prologue) = Default::default();
    let mut generator =
        Generator { text, arrays, values, variables, prologue, is_below_limit: false, field: None };
    generator.whole_loop();
    let Generator { text, prologue, arrays, .. } = generator;
    let header = "define i64 @kernel(ptr %a0, ptr %a1, ptr %a2, i64 %n, i64 %limit, i64 %x) noinline";
    Kernel { code: format!("{header} {{\nentry:\n{prologue}{}}}\n", text.code), arrays }
}

impl Generator {
    fn whole_loop(&mut self) {
        let (ty, down) = (self.text.pick(&["i64", "i32", "i32", "i16"]), self.text.one_in(4));
        let (flag, extend) = self.text.pick(&[("nsw", "sext"), ("", "zext"), ("", "sext"), ("nsw", "zext")]);
        let (count, step) = (self.resize("%n", "i64", ty, "zext"), self.text.pick(&[1, 1, 1, 2, 3]));
        let end = self.text.value(format!("mul {ty} {count}, {step}"));
        let (start, test) = match down {
            true => (end.as_str(), format!("{} {ty} %i, 0", self.text.pick(&["ne", "sgt", "ugt"]))),
            false => ("0", format!("{} {ty} %i, {end}", self.text.pick(&["ne", "slt", "ult"]))),
        };
        // A second counter gives the row, where the first takes larger steps.
        let (row, moved) = (self.variable(ty, if down { &count } else { "0" }), if down { -1 } else { 1 });
        self.text
            .line(format!("br label %head\nhead:\n  %i = phi {ty} [{start}, %entry], [%i.next, %latch]"));
        self.text.line(format!("%goes_on = icmp {test}\n  br i1 %goes_on, label %body, label %done\nbody:"));
        self.text.line(format!("%i.next = add {flag} {ty} %i, {}", moved * step));
        let before = self.text.value(format!("load {ty}, ptr {row}"));
        let after = self.text.value(format!("add {flag} {ty} {before}, {moved}"));
        self.text.line(format!("store {ty} {after}, ptr {row}"));
        let narrow = match (step, down) {
            (1, _) => String::from(if down { "%i.next" } else { "%i" }),
            _ => {
                if down {
                    after
                } else {
                    before
                }
            }
        };
        let wide = self.resize(&narrow, ty, "i64", extend);
        self.text.line(format!("%row = add i64 {wide}, 0"));
        self.values.push((ty, narrow));

        for _ in 0..self.text.random.u32(1..5) {
            self.statement(2);
        }
        self.text.line("br label %latch\nlatch:\n  br label %head\ndone:");
        let mut hash = String::from("0");
        for (ty, variable) in self.variables.clone() {
            let (value, integer) = (
                self.text.value(format!("load {ty}, ptr {variable}")),
                INTEGERS[bits(ty).ilog2() as usize - 3],
            );
            let value = self.text.certain(Shape::scalar(ty), &value);
            let value = self.text.value(format!("bitcast {ty} {value} to {integer}"));
            let (value, scaled) = (
                self.resize(&value, integer, "i64", "zext"),
                self.text.value(format!("mul i64 {hash}, 1000003")),
            );
            hash = self.text.value(format!("add i64 {scaled}, {value}"));
        }
        self.text.line(format!("ret i64 {hash}"));
    }

    fn resize(&mut self, value: &str, from: &str, to: &str, extend: &str) -> String {
        match bits(from).cmp(&bits(to)) {
            std::cmp::Ordering::Equal => value.into(),
            order => self
                .text
                .value(format!("{} {from} {value} to {to}", if order.is_lt() { extend } else { "trunc" })),
        }
    }

    /// A start that is no constant must be there by now, in the entry block.
    fn variable(&mut self, ty: &'static str, start: &str) -> String {
        let name = self.text.name();
        self.prologue += &format!("  {name} = alloca {ty}\n");
        let store = format!("store {ty} {start}, ptr {name}");
        if start.starts_with('%') {
            self.text.line(store)
        } else {
            self.prologue += &format!("  {store}\n")
        }
        self.variables.push((ty, name.clone()));
        name
    }

    /// A new carried variable, and what it holds now.
    fn carried(&mut self, ty: &'static str) -> (String, String) {
        let start = self.text.constant(ty);
        let variable = self.variable(ty, &start);
        (self.text.value(format!("load {ty}, ptr {variable}")), variable)
    }

    /// The type and the address of an element of this row.
    fn element(&mut self) -> Option<(&'static str, String)> {
        let at = self.text.random.usize(..self.arrays.len());
        let Array { element, stride, is_limited, wraps, flat_index, .. } = self.arrays[at];
        (self.is_below_limit || !is_limited).then_some(())?;
        let beyond = if self.text.one_in(4) { 5 } else { 0 };
        let (offset, mut row) = (self.text.random.u32(..stride + beyond), String::from("%row"));
        let offset = self.field.map_or(offset, |field| field % stride);
        self.arrays[at].offsets.push(offset);
        if wraps && let Some(extend) = flat_index {
            self.arrays[at].offsets.push(0);
            let start = self.text.value(format!("mul i64 %row, {stride}"));
            let moved = self.text.value(format!("add i64 {start}, %x"));
            let byte = self.text.value(format!("trunc i64 {moved} to i8"));
            let field = self.text.value(format!("add i8 {byte}, {offset}"));
            let wide = self.text.value(format!("{extend} i8 {field} to i64"));
            let index =
                self.text.value(format!("add i64 {wide}, {}", if extend == "sext" { 128 } else { 0 }));
            return Some((
                element,
                self.text.value(format!("getelementptr {element}, ptr %a{at}, i64 {index}")),
            ));
        }
        if wraps {
            let moved = self.text.value("add i64 %row, %x");
            let byte = self.text.value(format!("trunc i64 {moved} to i8"));
            row = self.text.value(format!("zext i8 {byte} to i64"));
        }
        Some((
            element,
            self.text
                .value(format!("getelementptr [{stride} x {element}], ptr %a{at}, i64 {row}, i64 {offset}")),
        ))
    }

    fn expression(&mut self, ty: &'static str, depth: u32) -> String {
        let shape = Shape::scalar(ty);
        let (from, value) = match self.text.random.u32(if depth == 0 { 0..6 } else { 2..16 }) {
            0 if !self.values.is_empty() => self.text.pick(&self.values),
            1 if self.text.one_in(2) => ("i64", "%x".into()),
            ..6 if let Some((element, address)) = self.element() => {
                (element, self.text.value(format!("load {element}, ptr {address}, align 1")))
            }
            ..6 => ("i64", "%row".into()),
            6 | 7 => {
                let from = self.text.pick(&ELEMENTS);
                (from, self.expression(from, depth - 1))
            }
            8 => {
                let (condition, [a, b]) =
                    (self.condition(depth - 1), [(); 2].map(|()| self.operand(ty, depth - 1)));
                (ty, self.text.value(format!("select i1 {condition}, {ty} {a}, {ty} {b}")))
            }
            9 if self.text.one_in(2) => self.rarity(depth - 1),
            _ => {
                let (a, b, c) =
                    (self.expression(ty, depth - 1), self.operand(ty, depth - 1), self.operand(ty, 0));
                (ty, self.text.arithmetic(shape, [&a, &b, &c]))
            }
        };
        let value = if from == ty { value } else { self.text.convert(&value, Shape::scalar(from), shape) };
        self.values.push((ty, value.clone()));
        value
    }

    /// A table's entry, a root by the library, or what the iteration before computed.
    fn rarity(&mut self, depth: u32) -> (&'static str, String) {
        match self.text.random.u32(..3) {
            0 => {
                let index = if self.text.one_in(3) { "7".into() } else { self.expression("i8", depth) };
                let index = self.text.value(format!("zext i8 {index} to i64"));
                let address = self.text.value(format!("getelementptr i16, ptr @table, i64 {index}"));
                ("i16", self.text.value(format!("load i16, ptr {address}")))
            }
            1 => {
                let (number, bias) = (self.expression("i8", depth), self.text.pick(&["-1.0", "0.0"]));
                let number = self.text.value(format!("uitofp i8 {number} to double"));
                let number = self.text.value(format!("fadd double {number}, {bias}"));
                ("double", self.text.value(format!("call double @sqrt(double {number})")))
            }
            _ => {
                let ty = self.text.pick(&ELEMENTS);
                let (now, (before, variable)) = (self.expression(ty, depth), self.carried(ty));
                self.text.line(format!("store {ty} {now}, ptr {variable}"));
                (ty, before)
            }
        }
    }

    fn operand(&mut self, ty: &'static str, depth: u32) -> String {
        if self.text.one_in(3) { self.text.constant(ty) } else { self.expression(ty, depth) }
    }

    fn condition(&mut self, depth: u32) -> String {
        let ty = self.text.pick(&ELEMENTS);
        let (left, right, predicate) =
            (self.expression(ty, depth), self.operand(ty, depth), self.text.predicate(ty));
        self.text.value(format!("{predicate} {ty} {left}, {right}"))
    }

    /// Builds code that runs if a condition holds, and other code that runs if not.
    fn branch(&mut self, condition: &str, mut side: impl FnMut(&mut Self, bool)) {
        let ([then, otherwise, join], known) = ([(); 3].map(|()| self.text.name()), self.values.len());
        self.text.line(format!("br i1 {condition}, label {then}, label {otherwise}"));
        for (label, holds) in [(then, true), (otherwise, false)] {
            self.text.start(&label);
            side(self, holds);
            self.text.line(format!("br label {join}"));
            self.values.truncate(known);
        }
        self.text.start(&join);
    }

    fn statement(&mut self, depth: u32) {
        match self.text.random.u32(..16) {
            0..3 if depth > 0 => {
                let (is_limit, was_below) = (self.text.one_in(3), self.is_below_limit);
                let condition =
                    if is_limit { self.text.value("icmp ult i64 %row, %limit") } else { self.condition(1) };
                self.branch(&condition, |this, holds| {
                    this.is_below_limit = was_below || is_limit && holds;
                    for _ in 0..this.text.random.u32(u32::from(holds)..3) {
                        this.statement(depth - 1);
                    }
                });
            }
            3 if depth == 2 => {
                let (stays, next) = (
                    if self.text.one_in(3) {
                        self.condition(1)
                    } else {
                        self.text.value("icmp ult i64 %row, %limit")
                    },
                    self.text.name(),
                );
                self.text.line(format!("br i1 {stays}, label {next}, label %done"));
                self.text.start(&next);
            }
            4..8 => self.reduction(),
            8 | 9 => self.choice(),
            10..13 => self.store_each_field(),
            _ => self.store(),
        }
    }

    fn store(&mut self) {
        let Some((element, address)) = self.element() else { return self.reduction() };
        let value = self.expression(element, 3);
        let value = self.text.certain(Shape::scalar(element), &value);
        self.text.line(format!("store {element} {value}, ptr {address}, align 1"));
    }

    /// The same statement for each field, as in a loop that was unrolled.
    fn store_each_field(&mut self) {
        let (seed, known) = (self.text.random.u64(..), self.values.len());
        for field in 0..self.arrays[0].stride {
            self.text.random.seed(seed);
            self.field = Some(field);
            self.store();
            self.values.truncate(known);
        }
        self.field = None;
    }

    fn reduction(&mut self) {
        let (ty, narrow) = (self.text.pick(&ELEMENTS), self.text.pick(&INTEGERS[..3]));
        let (term, in_memory) = (self.narrow_term(ty, narrow), !is_float(ty) && self.text.one_in(6));
        let (before, variable) = match in_memory {
            true => (self.text.value(format!("load {ty}, ptr @table")), "@table".into()),
            // Small whole numbers add up to the same in any order.
            false if is_float(ty) => {
                let variable = self.variable(ty, "1.0");
                (self.text.value(format!("load {ty}, ptr {variable}")), variable)
            }
            false => self.carried(ty),
        };
        let after =
            match self.text.pick(&["add", "add", "add", "sub", "xor", "mul", "and", "or", "smax", "umin"]) {
                _ if is_float(ty) => self.text.value(format!("fadd reassoc {ty} {before}, {term}")),
                extreme @ ("smax" | "umin") => self.text.call(extreme, Shape::scalar(ty), &[&before, &term]),
                op => self.text.value(format!("{op} {ty} {before}, {term}")),
            };
        self.text.line(format!("store {ty} {after}, ptr {variable}"));
        if in_memory {
            self.variables.push((ty, variable));
        }
    }

    /// A narrow value or the product of two, or their distance, as this type.
    fn narrow_term(&mut self, ty: &'static str, narrow: &'static str) -> String {
        let narrow = if is_float(ty) { "i8" } else { narrow };
        let [left, right] = [(); 2].map(|()| {
            let (from, value) = if self.text.one_in(6) {
                ("i1", self.condition(0))
            } else {
                (narrow, self.expression(narrow, 1))
            };
            self.text.convert(&value, Shape::scalar(from), Shape::scalar(ty))
        });
        if is_float(ty) || self.text.one_in(2) {
            left
        } else if self.text.one_in(3) {
            let difference = self.text.value(format!("sub {ty} {left}, {right}"));
            self.text.value(format!("call {ty} @llvm.abs.{ty}({ty} {difference}, i1 false)"))
        } else {
            self.text.value(format!("mul {ty} {left}, {right}"))
        }
    }

    /// The best value so far with its row, or the last row that meets a condition.
    fn choice(&mut self) {
        let ty = self.text.pick(&ELEMENTS);
        let (value, (best, key), (_, row)) = (self.expression(ty, 1), self.carried(ty), self.carried("i64"));
        let (predicate, other) =
            (self.text.predicate(ty), if self.text.one_in(4) { self.text.constant(ty) } else { best });
        let [left, right] = self.text.pick(&[[&value, &other], [&other, &value]]);
        let is_better = self.text.value(format!("{predicate} {ty} {left}, {right}"));
        self.branch(&is_better, |this, holds| {
            if holds {
                this.text.line(format!("store {ty} {value}, ptr {key}\n  store i64 %row, ptr {row}"));
            }
        });
    }
}
