//! Functions that do little but work on vectors, of every lane and many lengths, so that the emitter takes them.

use crate::text::{ELEMENTS, RUNTIME, Shape, Text, bits, is_float};

const LENGTHS: [u32; 14] = [2, 3, 4, 4, 5, 8, 8, 12, 16, 16, 24, 32, 48, 64];
/// The bytes that each store may have, and the stores.
const ROOM: u32 = 512;
const STORES: u32 = 64;

struct Function {
    text: Text,
    values: Vec<(Shape, String)>,
    stores: u32,
}

pub fn module(seed: u64) -> String {
    let mut function = Function { text: Text::new(seed), values: Vec::new(), stores: 0 };
    let lengths = [(); 2].map(|()| function.text.pick(&LENGTHS));
    let carried: Vec<Shape> = (0..4).map(|_| function.any_shape(&lengths)).collect();
    let starts: Vec<String> = carried.iter().map(|&ty| function.get(ty)).collect();
    function.text.line("br label %loop\nloop:\n  %round = phi i32 [0, %entry], [%next, %latch]");
    for (at, (ty, start)) in carried.iter().zip(starts).enumerate() {
        let phi = function.text.value(format!("phi {ty} [{start}, %entry], [%carried{at}, %latch]"));
        function.values.push((*ty, phi));
    }
    for _ in 0..40 {
        let ty = function.any_shape(&lengths);
        let value = function.compute(ty, &lengths);
        function.store(ty, &value);
        function.values.push((ty, value));
    }
    for (at, &ty) in carried.iter().enumerate() {
        let value = function.get(ty);
        function.text.line(format!("%carried{at} = bitcast {ty} {value} to {ty}"));
    }
    let (code, words) = (function.text.code, ROOM * STORES / 8);
    format!(
        "{RUNTIME}
@in = global [256 x i64] zeroinitializer
@out = global [{words} x i64] zeroinitializer

define i64 @entry(i64 %x) {{
entry:
  call void @fill(ptr @in, i64 256, i64 %x)
{code}  br label %latch
latch:
  %next = add i32 %round, 1
  %more = icmp ult i32 %next, 3
  br i1 %more, label %loop, label %done
done:
  %hash = call i64 @hash(ptr @out, i64 {words}, i64 0)
  ret i64 %hash
}}"
    )
}

impl Function {
    fn any_shape(&mut self, lengths: &[u32]) -> Shape {
        let lane = if self.text.one_in(5) { "i1" } else { self.text.pick(&ELEMENTS) };
        Shape { lane, lanes: Some(self.text.pick(lengths)) }
    }

    fn address(&mut self) -> String {
        let offset = self.text.random.u32(..1024);
        self.text.value(format!("getelementptr i8, ptr @in, i64 {offset}"))
    }

    fn get(&mut self, ty: Shape) -> String {
        let known: Vec<_> =
            self.values.iter().filter(|(own, _)| *own == ty).map(|(_, name)| name.clone()).collect();
        if !known.is_empty() && !self.text.one_in(4) {
            return self.text.pick(&known);
        }
        if ty.lane == "i1" {
            let compared = ty.of(self.text.pick(&ELEMENTS));
            let ([left, right], predicate) =
                ([self.get(compared), self.operand(compared)], self.text.predicate(compared.lane));
            return self.text.value(format!("{predicate} {compared} {left}, {right}"));
        }
        let address = self.address();
        self.text.value(format!("load {ty}, ptr {address}, align 1"))
    }

    fn operand(&mut self, ty: Shape) -> String {
        match self.text.random.u32(..6) {
            0 => ty.splat(self.text.constant(ty.lane)),
            1 if let Some(lanes) = ty.lanes => {
                let lanes: Vec<_> =
                    (0..lanes).map(|_| format!("{} {}", ty.lane, self.text.constant(ty.lane))).collect();
                format!("<{}>", lanes.join(", "))
            }
            _ => self.get(ty),
        }
    }

    fn store(&mut self, ty: Shape, value: &str) {
        self.stores += 1;
        let address =
            self.text.value(format!("getelementptr i8, ptr @out, i64 {}", self.stores % STORES * ROOM));
        let (ty, value) = match ty.lane {
            "i1" => (ty.of("i8"), self.text.convert(value, ty, ty.of("i8"))),
            _ => (ty, self.text.certain(ty, value)),
        };
        if ty.lanes.is_some() && self.text.one_in(5) {
            let (mask, name) = (self.operand(ty.of("i1")), ty.suffix());
            return self.text.line(format!(
                "call void @llvm.masked.store.{name}.p0({ty} {value}, ptr {address}, {} {mask})",
                ty.of("i1")
            ));
        }
        self.text.line(format!("store {ty} {value}, ptr {address}, align 1"));
    }

    fn compute(&mut self, ty: Shape, lengths: &[u32]) -> String {
        let ([a, b, c], mask_type) = ([self.get(ty), self.operand(ty), self.operand(ty)], ty.of("i1"));
        let (lanes, is_mask) = (ty.lanes.unwrap_or(1), ty.lane == "i1");
        match self.text.random.u32(..16) {
            0..3 => self.shuffle(ty, lengths),
            3 | 4 => {
                let by = if self.text.one_in(4) { Shape::scalar("i1") } else { mask_type };
                let condition = self.get(by);
                self.text.value(format!("select {by} {condition}, {ty} {b}, {ty} {c}"))
            }
            5 => {
                let [from, to] = [(); 2].map(|()| self.text.random.u32(..lanes));
                let scalar = self.text.value(format!("extractelement {ty} {a}, i32 {from}"));
                self.store(Shape::scalar(ty.lane), &scalar);
                self.text.value(format!("insertelement {ty} {b}, {} {scalar}, i32 {to}", ty.lane))
            }
            6 => self.build(ty),
            7 if !is_float(ty.lane) => {
                let op = self.text.pick(&["add", "and", "or", "xor", "smax", "umin"]);
                let total = self.text.value(format!(
                    "call {} @llvm.vector.reduce.{op}.{}({ty} {a})",
                    ty.lane,
                    ty.suffix()
                ));
                self.store(Shape::scalar(ty.lane), &total);
                self.text.line("call void @fill(ptr @in, i64 1, i64 %x)");
                a
            }
            8 if is_mask => {
                let packed = self.text.value(format!("bitcast {ty} {a} to i{lanes}"));
                let changed = self.text.value(format!("mul i{lanes} {packed}, -1"));
                self.text.value(format!("bitcast i{lanes} {changed} to {ty}"))
            }
            _ if is_mask => {
                let op = self.text.pick(&["and", "or", "xor"]);
                self.text.value(format!("{op} {ty} {a}, {b}"))
            }
            8 => {
                let (address, mask, name) = (self.address(), self.operand(mask_type), ty.suffix());
                self.text.value(format!(
                    "call {ty} @llvm.masked.load.{name}.p0(ptr {address}, {mask_type} {mask}, {ty} {b})"
                ))
            }
            9 | 10 => self.converted(ty),
            11 if !is_float(ty.lane) => self.of_halves(ty),
            11 => {
                let predicate = self.text.predicate(ty.lane);
                let holds = self.text.value(format!("{predicate} {ty} {a}, {b}"));
                let [first, second] = self.text.pick(&[[&a, &b], [&b, &a]]);
                self.text.value(format!("select {mask_type} {holds}, {ty} {first}, {ty} {second}"))
            }
            _ => self.text.arithmetic(ty, [&a, &b, &c]),
        }
    }

    fn converted(&mut self, ty: Shape) -> String {
        let from = ty.of(if self.text.one_in(6) { "i1" } else { self.text.pick(&ELEMENTS) });
        let value = self.get(from);
        self.text.convert(&value, from, ty)
    }

    /// Products and sums of values that fill half their lanes.
    fn of_halves(&mut self, ty: Shape) -> String {
        let (half, signed) = (bits(ty.lane) / 2, self.text.one_in(2));
        let [left, right] = [(); 2].map(|()| {
            let (whole, by) = (self.get(ty), ty.splat(half));
            let raised = self.text.value(format!("shl {ty} {whole}, {by}"));
            [raised, whole].map(|value| {
                self.text.value(format!("{} {ty} {value}, {by}", if signed { "ashr" } else { "lshr" }))
            })
        });
        let [even, odd] = match self.text.random.u32(..3) {
            0 => left,
            1 => [0, 1].map(|at| self.text.value(format!("mul {ty} {}, {}", left[at], right[at]))),
            _ => {
                let [a, b] = [
                    self.converted(ty),
                    if self.text.one_in(2) { self.converted(ty) } else { self.operand(ty) },
                ];
                return self.text.value(format!("mul {ty} {a}, {b}"));
            }
        };
        self.text.value(format!("add {ty} {even}, {odd}"))
    }

    /// A splat, or a vector of as many scalars as it has lanes.
    fn build(&mut self, ty: Shape) -> String {
        let (is_splat, mut vector) = (self.text.one_in(2), String::from("poison"));
        for lane in 0..if is_splat { 1 } else { ty.lanes.unwrap_or(1) } {
            let scalar = self.get(Shape::scalar(ty.lane));
            vector =
                self.text.value(format!("insertelement {ty} {vector}, {} {scalar}, i32 {lane}", ty.lane));
        }
        if is_splat {
            self.text
                .value(format!("shufflevector {ty} {vector}, {ty} poison, {} zeroinitializer", ty.of("i32")))
        } else {
            vector
        }
    }

    fn shuffle(&mut self, ty: Shape, lengths: &[u32]) -> String {
        let count = self.text.pick(lengths);
        let from = Shape { lanes: Some(count), ..ty };
        let (first, second, kind) = (self.get(from), self.operand(from), self.text.random.u32(..11));
        let (start, stride) = (self.text.random.u32(..count), self.text.random.u32(2..5));
        // These go alike in each block of lanes, as the processor's own shuffles do.
        let (block, picks) = (self.text.pick(&[2, 4, 4, 8, 16]), self.text.random.u32(..));
        let (first_of, in_half) = (|lane: u32| lane / block * block, |lane: u32| lane % block / (block / 2));
        let pick = |lane: u32| match kind {
            7 => first_of(lane) + picks % 2 * (block / 2) + lane % block / 2 + lane % 2 * count,
            8 => first_of(lane) + (lane + start) % block + (lane % block + start % block) / block * count,
            9 => first_of(lane) + (picks >> (lane % block * 2)) % block + in_half(lane) * count,
            10 => {
                (picks >> (lane / block % 8 * 2)) % 4 * block % count
                    + lane % block
                    + 2 * lane / count % 2 * count
            }
            0 => lane,
            1 => lane + start,
            2 => 64 * count - 1 - lane,
            3 => lane * stride + start % stride,
            4 => lane / 2 + lane % 2 * count,
            5 => lane ^ (stride - 1),
            _ => self.text.random.u32(..),
        };
        let picks: Vec<_> =
            (0..ty.lanes.unwrap_or(1)).map(pick).map(|pick| format!("i32 {}", pick % (2 * count))).collect();
        self.text.value(format!(
            "shufflevector {from} {first}, {from} {second}, {} <{}>",
            ty.of("i32"),
            picks.join(", ")
        ))
    }
}
