//! What the generators of loops and of operations on lanes share: a function under construction, and its runtime.

use std::fmt::Write;

use fastrand::Rng;

pub const INTEGERS: [&str; 4] = ["i8", "i16", "i32", "i64"];
pub const ELEMENTS: [&str; 6] = ["i8", "i16", "i32", "i64", "float", "double"];

/// `@fill` writes seeded bytes, many of them 0, 255 or small, which makes for NaNs and for equal values.
/// `@hash` mixes memory into a number.
pub const RUNTIME: &str = "
define void @fill(ptr %to, i64 %words, i64 %seed) noinline {
entry:
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%next, %loop]
  %state = phi i64 [%seed, %entry], [%new, %loop]
  %product = mul i64 %state, 6364136223846793005
  %new = add i64 %product, 1442695040888963407
  %high = lshr i64 %new, 29
  %bits = xor i64 %new, %high
  %kind = lshr i64 %new, 61
  %small = and i64 %bits, 217020518514230019
  %large = or i64 %bits, -1085102592571150096
  %is_small = icmp ult i64 %kind, 2
  %is_large = icmp eq i64 %kind, 2
  %other = select i1 %is_large, i64 %large, i64 %bits
  %word = select i1 %is_small, i64 %small, i64 %other
  %place = getelementptr i64, ptr %to, i64 %i
  store i64 %word, ptr %place
  %next = add i64 %i, 1
  %more = icmp ult i64 %next, %words
  br i1 %more, label %loop, label %done
done:
  ret void
}

define i64 @hash(ptr %from, i64 %words, i64 %start) noinline {
entry:
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%next, %loop]
  %hash = phi i64 [%start, %entry], [%new, %loop]
  %place = getelementptr i64, ptr %from, i64 %i
  %word = load i64, ptr %place
  %mixed = xor i64 %hash, %word
  %product = mul i64 %mixed, 1099511628211
  %new = call i64 @llvm.fshl.i64(i64 %product, i64 %product, i64 23)
  %next = add i64 %i, 1
  %more = icmp ult i64 %next, %words
  br i1 %more, label %loop, label %done
done:
  ret i64 %new
}
";

pub fn is_float(ty: &str) -> bool {
    matches!(ty, "float" | "double")
}

pub fn bits(ty: &str) -> u32 {
    match ty {
        "float" => 32,
        "double" => 64,
        _ => ty[1..].parse().expect("it is an integer type"),
    }
}

/// How an intrinsic's name spells a scalar type.
pub fn suffix(ty: &str) -> String {
    format!("{}{}", if is_float(ty) { "f" } else { "i" }, bits(ty))
}

pub struct Text {
    pub random: Rng,
    pub code: String,
    names: u32,
}

impl Text {
    pub fn new(seed: u64) -> Self {
        Self { random: Rng::with_seed(seed), code: String::new(), names: 0 }
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    pub fn one_in(&mut self, count: u32) -> bool {
        self.random.u32(..count) == 0
    }

    pub fn name(&mut self) -> String {
        self.names += 1;
        format!("%v{}", self.names)
    }

    pub fn line(&mut self, line: impl AsRef<str>) {
        writeln!(self.code, "  {}", line.as_ref()).expect("a string grows");
    }

    pub fn value(&mut self, instruction: impl AsRef<str>) -> String {
        let name = self.name();
        self.line(format!("{name} = {}", instruction.as_ref()));
        name
    }

    pub fn start(&mut self, label: &str) {
        writeln!(self.code, "{}:", &label[1..]).expect("a string grows");
    }

    /// A constant, more often than not at an edge of some lane.
    pub fn constant(&mut self, ty: &str) -> String {
        if is_float(ty) {
            return self.pick(&["0.0", "-0.0", "1.0", "-2.5", "0.125", "255.0", "1.0e6"]).into();
        }
        let any = self.random.i64(..);
        let number =
            self.pick(&[0, 1, -1, 2, 3, 7, 31, 127, 128, 255, 256, -128, 32767, 65535, 1 << 31, any]);
        (number << (64 - bits(ty)) >> (64 - bits(ty))).to_string()
    }

    /// The instruction that converts between two scalar types, and is never poison for an integer source.
    pub fn conversion(&mut self, from: &str, to: &str) -> &'static str {
        match (is_float(from), is_float(to), bits(from).cmp(&bits(to))) {
            (false, true, _) => self.pick(&["sitofp", "uitofp"]),
            (true, false, _) => self.pick(&["fptosi", "fptoui"]),
            (_, _, std::cmp::Ordering::Equal) => "bitcast",
            (true, true, order) => ["fpext", "fptrunc"][usize::from(order.is_gt())],
            (false, false, std::cmp::Ordering::Greater) => "trunc",
            (false, false, _) => self.pick(&["zext", "sext"]),
        }
    }

    pub fn predicate(&mut self, ty: &str) -> String {
        match is_float(ty) {
            true => format!(
                "fcmp {}",
                self.pick(&[
                    "oeq", "ogt", "oge", "olt", "ole", "one", "ord", "uno", "ueq", "ugt", "uge", "ult",
                    "ule", "une"
                ])
            ),
            false => format!(
                "icmp {}",
                self.pick(&["eq", "ne", "ugt", "uge", "ult", "ule", "sgt", "sge", "slt", "sle"])
            ),
        }
    }
}

/// The type of a value: a scalar, or so many lanes of one.
#[derive(Clone, Copy, PartialEq)]
pub struct Shape {
    pub lane: &'static str,
    pub lanes: Option<u32>,
}

impl std::fmt::Display for Shape {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.lanes {
            Some(lanes) => write!(out, "<{lanes} x {}>", self.lane),
            None => out.write_str(self.lane),
        }
    }
}

impl Shape {
    pub fn scalar(lane: &'static str) -> Self {
        Self { lane, lanes: None }
    }

    pub fn of(self, lane: &'static str) -> Self {
        Self { lane, ..self }
    }

    pub fn suffix(self) -> String {
        self.lanes.map_or(String::new(), |lanes| format!("v{lanes}")) + &suffix(self.lane)
    }

    pub fn splat(self, scalar: impl std::fmt::Display) -> String {
        self.lanes.map_or(scalar.to_string(), |_| format!("splat ({} {scalar})", self.lane))
    }
}

/// Operations that mean the same on scalars and on lanes, and never give poison.
impl Text {
    pub fn call(&mut self, name: &str, ty: Shape, arguments: &[&str]) -> String {
        let arguments: Vec<_> = arguments
            .iter()
            .map(|&value| if value == "false" { "i1 false".into() } else { format!("{ty} {value}") })
            .collect();
        self.value(format!("call {ty} @llvm.{name}.{}({})", ty.suffix(), arguments.join(", ")))
    }

    /// The first is a value, and the others may be constants.
    pub fn arithmetic(&mut self, ty: Shape, [a, b, c]: [&str; 3]) -> String {
        if is_float(ty.lane) {
            return match self.random.u32(..8) {
                0 => self.value(format!("fneg {ty} {a}")),
                1 => {
                    let name =
                        self.pick(&["fabs", "sqrt", "floor", "ceil", "trunc", "rint", "round", "roundeven"]);
                    self.call(name, ty, &[a])
                }
                2 => self.call("fma", ty, &[a, b, c]),
                _ => {
                    let op = self.pick(&["fadd", "fsub", "fmul", "fdiv"]);
                    self.value(format!("{op} {ty} {a}, {b}"))
                }
            };
        }
        let width = bits(ty.lane);
        match self.random.u32(..16) {
            0..3 => {
                let (op, amount) = (self.pick(&["shl", "lshr", "ashr"]), self.random.u32(..width));
                let amount = self.pick(&[amount, amount, width / 2]);
                self.value(format!("{op} {ty} {a}, {}", ty.splat(amount)))
            }
            3 => {
                let (op, amount) = (
                    self.pick(&["shl", "lshr", "ashr"]),
                    self.value(format!("and {ty} {b}, {}", ty.splat(width - 1))),
                );
                self.value(format!("{op} {ty} {a}, {amount}"))
            }
            4 => {
                let (op, divisor) = (
                    self.pick(&["udiv", "sdiv", "urem", "srem"]),
                    self.pick(&[2, 3, 7, 10, 64, 127, -5, -128]),
                );
                self.value(format!("{op} {ty} {a}, {}", ty.splat(divisor)))
            }
            5 | 6 => {
                let name = self
                    .pick(&["smin", "smax", "umin", "umax", "sadd.sat", "uadd.sat", "ssub.sat", "usub.sat"]);
                self.call(name, ty, &[a, b])
            }
            7 => match self.random.u32(..6) {
                0 => {
                    let name = self.pick(&["ctpop", "bitreverse"]);
                    self.call(name, ty, &[a])
                }
                1 => {
                    let name = self.pick(&["ctlz", "cttz"]);
                    self.call(name, ty, &[a, "false"])
                }
                2 if width > 8 => self.call("bswap", ty, &[a]),
                3 => {
                    let (name, low) = (self.pick(&["fshl", "fshr"]), self.pick(&[a, a, b]));
                    self.call(name, ty, &[a, low, c])
                }
                _ => self.call("abs", ty, &[a, "false"]),
            },
            _ => {
                let op = self.pick(&["add", "add", "sub", "mul", "mul", "and", "or", "xor"]);
                self.value(format!("{op} {ty} {a}, {b}"))
            }
        }
    }

    pub fn convert(&mut self, value: &str, from: Shape, to: Shape) -> String {
        let op = self.conversion(from.lane, to.lane);
        if !op.starts_with("fpto") {
            return self.value(format!("{op} {from} {value} to {to}"));
        }
        if self.one_in(3) {
            return self.value(format!(
                "call {to} @llvm.{op}.sat.{}.{}({from} {value})",
                to.suffix(),
                from.suffix()
            ));
        }
        let limit = format!("{:.1}", 2f64.powi(bits(to.lane) as i32 - i32::from(op == "fptosi")));
        let size = self.call("fabs", from, &[value]);
        let fits = self.value(format!("fcmp olt {from} {size}, {}", from.splat(limit)));
        let kept = if op == "fptosi" { value } else { &size };
        let safe = self.value(format!(
            "select {} {fits}, {from} {kept}, {from} {}",
            from.of("i1"),
            from.splat("1.0")
        ));
        self.value(format!("{op} {from} {safe} to {to}"))
    }

    /// A value whose bits are certain: the payload of a NaN is not.
    pub fn certain(&mut self, ty: Shape, value: &str) -> String {
        if !is_float(ty.lane) {
            return value.into();
        }
        let is_nan = self.value(format!("fcmp uno {ty} {value}, {value}"));
        self.value(format!(
            "select {} {is_nan}, {ty} {}, {ty} {value}",
            ty.of("i1"),
            ty.splat("0x7FF8000000000000")
        ))
    }
}
