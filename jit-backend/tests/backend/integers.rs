//! Every integer operation, at every kind of width and in every kind of vector, against big numbers,
//! from the emitter and from Cranelift.

use jit_host_backend::Effort;
use num_bigint::{BigInt, BigUint};

use crate::program::Program;

const SCALARS: [u32; 14] = [1, 3, 8, 16, 24, 32, 33, 64, 65, 100, 128, 129, 256, 600];
/// Lanes and their width: whole, partial and several registers, masks, and lanes that no register has.
const VECTORS: [(u32, u32); 12] = [
    (16, 8),
    (8, 16),
    (4, 32),
    (2, 64),
    (3, 8),
    (5, 32),
    (4, 64),
    (4, 1),
    (19, 1),
    (1, 32),
    (3, 5),
    (2, 128),
];

/// An integer of some width.
#[derive(Clone, Debug, PartialEq)]
struct Number(BigUint, u32);

impl Number {
    fn new(value: impl Into<BigInt>, bits: u32) -> Self {
        Self((value.into() & ((BigInt::from(1) << bits) - 1u8)).magnitude().clone(), bits)
    }

    /// Mostly values at which something changes.
    fn random(random: &mut fastrand::Rng, bits: u32) -> Self {
        let any = BigInt::from_signed_bytes_le(
            &std::iter::repeat_with(|| random.u8(..)).take(80).collect::<Vec<_>>(),
        );
        let value = match random.u8(..6) {
            0 => BigInt::from(random.i8(-2..3)),
            1 => (BigInt::from(1) << (bits - 1)) + random.i8(-1..2),
            2 => (BigInt::from(random.i8(-1..2)) << random.u32(..bits)) + random.i8(-1..2),
            3 => BigInt::from(random.u32(..bits)),
            _ => any >> random.u32(..640),
        };
        Self::new(value, bits)
    }

    fn read(&self, signed: bool) -> BigInt {
        BigInt::from(self.0.clone())
            - (BigInt::from(u8::from(signed && self.0.bit(u64::from(self.1) - 1))) << self.1)
    }

    fn bits(&self) -> impl DoubleEndedIterator<Item = bool> {
        (0..self.1).map(|at| self.0.bit(at.into()))
    }
}

/// What an operation gives, or `None` if that is poison or undefined.
fn reference(op: &str, a: &Number, b: &Number, c: &Number) -> Option<BigInt> {
    let signed = op.starts_with('s') && !matches!(op, "sub" | "shl") || matches!(op, "ashr" | "abs");
    let (x, y, bits) = (a.read(signed), b.read(signed), a.1);
    let amount = u32::try_from(&b.0).ok().filter(|&amount| amount < bits);
    let greatest = (BigInt::from(1) << (bits - u32::from(signed))) - 1u8;
    let least = if signed { -&greatest - 1u8 } else { BigInt::ZERO };
    let pair = || (a.read(false) << bits | b.read(false), u32::try_from(&c.0 % bits).unwrap());
    let exact = || match &op[1..4] {
        "add" => Some(&x + &y),
        "sub" => Some(&x - &y),
        "mul" => Some(&x * &y),
        _ => Some(&x << amount?),
    };
    Some(match op {
        "add" => x + y,
        "sub" => x - y,
        "mul" => x * y,
        "and" => x & y,
        "or" => x | y,
        "xor" => x ^ y,
        "udiv" | "sdiv" | "urem" | "srem" if y == BigInt::ZERO || x == least && y == (-1).into() => {
            return None;
        }
        "udiv" | "sdiv" => x / y,
        "urem" | "srem" => x % y,
        "shl" => x << amount?,
        "lshr" | "ashr" => x >> amount?,
        "eq" | "ne" => ((x == y) == (op == "eq")).into(),
        "ult" | "slt" => (x < y).into(),
        "uge" | "sge" => (x >= y).into(),
        "ugt" | "sgt" => (x > y).into(),
        "smin" | "umin" => x.min(y),
        "smax" | "umax" => x.max(y),
        "abs" => x.magnitude().clone().into(),
        "ctpop" => a.0.count_ones().into(),
        "ctlz" => a.bits().rev().take_while(|bit| !bit).count().into(),
        "cttz" => a.bits().take_while(|bit| !bit).count().into(),
        "bitreverse" => a.bits().fold(BigInt::ZERO, |all, bit| all * 2u8 + u8::from(bit)),
        "bswap" => {
            (0..bits / 8).fold(BigInt::ZERO, |all, at| all << 8u8 | (&x >> (8 * at)) & BigInt::from(255))
        }
        "fshl" => pair().0 << pair().1 >> bits,
        "fshr" => pair().0 >> pair().1,
        _ if op.ends_with(".sat") => exact()?.clamp(least, greatest),
        _ => (!(least..=greatest).contains(&exact()?)).into(),
    })
}

#[derive(Clone, Copy)]
struct Shape(Option<u32>, u32);

impl Shape {
    fn all() -> impl Iterator<Item = Self> {
        SCALARS
            .map(|bits| Self(None, bits))
            .into_iter()
            .chain(VECTORS.map(|(lanes, bits)| Self(Some(lanes), bits)))
    }

    fn text(self) -> String {
        self.0.map_or(format!("i{}", self.1), |lanes| format!("<{lanes} x i{}>", self.1))
    }

    fn suffix(self) -> String {
        self.0.map_or(format!("i{}", self.1), |lanes| format!("v{lanes}i{}", self.1))
    }
}

/// Compiles instructions that make `%r` from `%a`, `%b` and `%c`, and compares them with `expected` lane
/// by lane. The operands come through memory, and the result through a call.
fn check(from: Shape, to: Shape, code: &str, expected: impl Fn(&Number, &Number, &Number) -> Option<BigInt>) {
    let (ty, result) = (from.text(), to.text());
    let text = format!(
        "define {result} @compute({ty} %a, {ty} %b, {ty} %c) {{\n {code}\n ret {result} %r\n}}
         define void @test(ptr %pa, ptr %pb, ptr %pc, ptr %out) {{
           %a = load {ty}, ptr %pa, align 1\n %b = load {ty}, ptr %pb, align 1\n %c = load {ty}, ptr %pc, align 1
           %r = call {result} @compute({ty} %a, {ty} %b, {ty} %c)
           store {result} %r, ptr %out, align 1\n ret void\n}}"
    );
    let programs =
        [Effort::Fast, Effort::Best].map(|effort| (effort, Program::new(&text, &[]).compiled(effort)));
    let (mut random, lanes) = (fastrand::Rng::with_seed(from.1.into()), from.0.unwrap_or(1));
    for _ in 0..(120 / lanes).max(12) {
        let mut row = || {
            let mut rows =
                std::iter::repeat_with(|| [(); 3].map(|()| Number::random(&mut random, from.1))).take(1000);
            rows.find_map(|[a, b, c]| Some((Number::new(expected(&a, &b, &c)?, to.1), [a, b, c])))
        };
        let Some(rows) = (0..lanes).map(|_| row()).collect::<Option<Vec<_>>>() else { return };
        let [a, b, c] = [0, 1, 2].map(|operand| pack(rows.iter().map(|row| &row.1[operand])));
        let wanted = [pack(rows.iter().map(|row| &row.0)), vec![0xaa]].concat();
        for (effort, program) in &programs {
            let test: extern "C" fn(*const u8, *const u8, *const u8, *mut u8) = program.function("test");
            let mut out = vec![0xaa; wanted.len()];
            test(a.as_ptr(), b.as_ptr(), c.as_ptr(), out.as_mut_ptr());
            assert_eq!(out, wanted, "{code} for {rows:x?}, with the effort {effort:?}");
        }
    }
}

/// Lanes as they lie in memory.
fn pack<'a>(lanes: impl Iterator<Item = &'a Number>) -> Vec<u8> {
    let bits: Vec<bool> = lanes.flat_map(Number::bits).collect();
    bits.chunks(8).map(|byte| byte.iter().rev().fold(0, |all, &bit| all << 1 | u8::from(bit))).collect()
}

const BINARY: [&str; 13] =
    ["add", "sub", "mul", "and", "or", "xor", "udiv", "sdiv", "urem", "srem", "shl", "lshr", "ashr"];

#[test]
fn arithmetic_and_comparisons() {
    for shape in Shape::all() {
        let ty = shape.text();
        for op in BINARY {
            check(shape, shape, &format!("%r = {op} {ty} %a, %b"), |a, b, c| reference(op, a, b, c));
        }
        for op in ["eq", "ne", "ult", "slt", "uge", "sge", "ugt", "sgt"] {
            check(shape, Shape(shape.0, 1), &format!("%r = icmp {op} {ty} %a, %b"), |a, b, c| {
                reference(op, a, b, c)
            });
        }
        let code = format!(
            "%less = icmp slt {ty} %a, %b\n %r = select {} %less, {ty} %c, {ty} %a",
            Shape(shape.0, 1).text()
        );
        check(shape, shape, &code, |a, b, c| {
            Some(if a.read(true) < b.read(true) { c } else { a }.read(false))
        });
    }
}

#[test]
fn constant_operands() {
    let mut random = fastrand::Rng::with_seed(1);
    for shape in Shape::all() {
        for op in &BINARY[1..] {
            let (is_shift, is_division) = (op.contains("sh"), op.ends_with("div") || op.ends_with("rem"));
            let mut constants: Vec<Number> = (0..2).map(|_| Number::random(&mut random, shape.1)).collect();
            if is_shift {
                constants = [0, 64 % shape.1, random.u32(..shape.1), shape.1 - 1]
                    .map(|amount| Number::new(amount, shape.1))
                    .into();
            } else if (is_division || *op == "mul") && shape.0.is_none() && shape.1 <= 64 {
                constants.extend(
                    [1, 3, 7, 8, 10, 36, 641, -1, -4, -7, i64::MIN, i64::MAX]
                        .map(|value| Number::new(value, shape.1)),
                );
            }
            for constant in constants {
                let scalar = constant.read(true);
                let operand =
                    shape.0.map_or(scalar.to_string(), |_| format!("splat (i{} {scalar})", shape.1));
                check(shape, shape, &format!("%r = {op} {} %a, {operand}", shape.text()), |a, _, c| {
                    reference(op, a, &constant, c)
                });
            }
        }
    }
}

#[test]
fn intrinsics() {
    for shape in Shape::all() {
        let (ty, suffix, flag) = (shape.text(), shape.suffix(), Shape(shape.0, 1));
        let [one, with_flag, two, three] = [
            format!("{ty} %a"),
            format!("{ty} %a, i1 false"),
            format!("{ty} %a, {ty} %b"),
            format!("{ty} %a, {ty} %b, {ty} %c"),
        ];
        let families: [(&[&str], &str); 4] = [
            (&["ctpop", "bitreverse", "bswap"][..if shape.1 % 16 == 0 { 3 } else { 2 }], &one),
            (&["abs", "ctlz", "cttz"], &with_flag),
            (
                &[
                    "smin", "umin", "smax", "umax", "sadd.sat", "uadd.sat", "ssub.sat", "usub.sat",
                    "sshl.sat", "ushl.sat",
                ],
                &two,
            ),
            (&["fshl", "fshr"], &three),
        ];
        for (op, arguments) in
            families.iter().flat_map(|&(ops, arguments)| ops.iter().map(move |op| (op, arguments)))
        {
            check(shape, shape, &format!("%r = call {ty} @llvm.{op}.{suffix}({arguments})"), |a, b, c| {
                reference(op, a, b, c)
            });
        }
        let rotate = format!("%r = call {ty} @llvm.fshl.{suffix}({ty} %a, {ty} %a, {ty} %c)");
        check(shape, shape, &rotate, |a, _, c| reference("fshl", a, a, c));
        for op in ["sadd", "uadd", "ssub", "usub", "smul", "umul"] {
            let pair = format!("{{{ty}, {}}}", flag.text());
            let code = format!(
                "%both = call {pair} @llvm.{op}.with.overflow.{suffix}({two})\n %r = extractvalue {pair} %both, 1"
            );
            check(shape, flag, &code, |a, b, c| reference(op, a, b, c));
        }
    }
}

#[test]
fn conversions() {
    for from in Shape::all() {
        for to in [1, 8, 16, 24, 32, 64, 100, 128, 200].map(|bits| Shape(from.0, bits)) {
            let ops: &[&str] = if to.1 < from.1 { &["trunc"] } else { &["zext", "sext"] };
            for op in ops.iter().filter(|_| to.1 != from.1) {
                check(from, to, &format!("%r = {op} {} %a to {}", from.text(), to.text()), |a, _, _| {
                    Some(a.read(*op == "sext"))
                });
            }
        }
        // Flipping every bit under another type shows that `bitcast` loses none.
        let (ty, total) = (from.text(), from.0.unwrap_or(1) * from.1);
        for lane in [1, 8, 16, 64, total].into_iter().filter(|lane| total % lane == 0 && total / lane <= 64) {
            let (other, ones) = if lane == total {
                (format!("i{total}"), "-1".into())
            } else {
                (Shape(Some(total / lane), lane).text(), format!("splat (i{lane} -1)"))
            };
            let code = format!(
                "%x = bitcast {ty} %a to {other}\n %y = xor {other} %x, {ones}\n %r = bitcast {other} %y to {ty}"
            );
            check(from, from, &code, |a, _, _| Some(!a.read(false)));
        }
    }
}

#[test]
fn a_partial_reduction_keeps_the_sum() {
    let text = "
        declare <4 x i32> @llvm.vector.partial.reduce.add.v4i32.v16i32(<4 x i32>, <16 x i32>)
        @bytes = global [16 x i8] c\"abcdefghijklmnop\"
        define i64 @test(i64 %x) {
          %first = trunc i64 %x to i32
          %before = insertelement <4 x i32> <i32 0, i32 1, i32 2, i32 3>, i32 %first, i32 0
          %narrow = load <16 x i8>, ptr @bytes, align 1
          %wide = zext <16 x i8> %narrow to <16 x i32>
          %after = call <4 x i32> @llvm.vector.partial.reduce.add.v4i32.v16i32(<4 x i32> %before, <16 x i32> %wide)
          %sum = call i32 @llvm.vector.reduce.add.v4i32(<4 x i32> %after)
          %result = sext i32 %sum to i64
          ret i64 %result
        }";
    let rest = 6 + (97..113).sum::<i64>();
    crate::program::expect(text, &[(0, rest), (-5000, rest - 5000)]);
}
