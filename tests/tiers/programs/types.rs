//! Types and constants.

use std::fmt;

use super::memory::Class;
use super::{list, one_in, pick};

#[derive(Clone, Copy, PartialEq)]
pub enum Lane {
    Int(u32),
    Float(u32),
    /// It has a whole [window](super::memory::WINDOW) before it, within an object of this class.
    Pointer(Class),
}

#[derive(Clone, Copy, PartialEq)]
pub struct Ty {
    pub lane: Lane,
    /// `None` for a scalar.
    pub lanes: Option<u32>,
}

/// `{}` shows it with its type, and `{:#}` without.
#[derive(Clone)]
pub struct Value {
    pub ty: Ty,
    pub text: String,
}

pub const I1: Ty = Ty::scalar(Lane::Int(1));
pub const I8: Ty = Ty::scalar(Lane::Int(8));
pub const I32: Ty = Ty::scalar(Lane::Int(32));
pub const I64: Ty = Ty::scalar(Lane::Int(64));

/// The types of one program.
pub fn palette() -> Vec<Ty> {
    let (has_floats, has_vectors, has_odd_lanes) = (one_in(2), !one_in(3), one_in(4));
    let mut palette = vec![pick(&[I32, I64])];
    for _ in 0..fastrand::u32(2..6) {
        let lane = match fastrand::u32(..24) {
            0..6 | 12..16 if has_floats => Lane::Float(pick(&[32, 64])),
            6 if has_floats => Lane::Float(pick(&[16, 16, LONG_DOUBLE_BITS, 128])),
            7..11 => Lane::Int(fastrand::u32(1..64)),
            11 => Lane::Int(pick(&[65, 96, 127, 128, 128, 129, 200, 256])),
            _ => Lane::Int(pick(&[8, 16, 32, 64])),
        };
        let scalar = Ty::scalar(lane);
        palette.push(scalar);
        if has_vectors && scalar.bits() <= 64 && (has_odd_lanes || !scalar.is_odd()) && !one_in(3) {
            let filling = pick(&[64, 128, 128, 256, 512]) / scalar.bits();
            let is_regular = !scalar.is_odd() && !one_in(4);
            let lanes = Some(if is_regular { filling } else { fastrand::u32(1..10) });
            palette.push(Ty { lane, lanes });
            // A second type of the same length gives conversions something to do.
            if one_in(2) && lanes <= Some(16) {
                let float = Lane::Float(pick(&[32, 64]));
                let lane = if has_floats && one_in(2) { float } else { Lane::Int(pick(&[8, 16, 32, 64])) };
                palette.push(Ty { lane, lanes });
            }
        }
    }
    palette
}

impl Ty {
    pub const fn scalar(lane: Lane) -> Self {
        Self { lane, lanes: None }
    }

    /// The same shape with another lane.
    pub fn of(self, lane: Lane) -> Self {
        Self { lane, ..self }
    }

    pub fn mask(self) -> Self {
        self.of(Lane::Int(1))
    }

    /// Integers of the same shape and width.
    pub fn as_ints(self) -> Self {
        self.of(Lane::Int(self.bits()))
    }

    /// The width of one lane.
    pub fn bits(self) -> u32 {
        match self.lane {
            Lane::Int(bits) | Lane::Float(bits) => bits,
            Lane::Pointer(_) => 64,
        }
    }

    pub fn count(self) -> u32 {
        self.lanes.unwrap_or(1)
    }

    pub fn total_bits(self) -> u32 {
        self.bits() * self.count()
    }

    /// Has its lane a width that no register has?
    pub fn is_odd(self) -> bool {
        self.bits() < 8 || !self.bits().is_power_of_two()
    }

    pub fn is_int(self) -> bool {
        matches!(self.lane, Lane::Int(_))
    }

    pub fn is_float(self) -> bool {
        matches!(self.lane, Lane::Float(_))
    }

    /// Is every pattern of its bits a value?
    pub fn takes_any_bits(self) -> bool {
        self.is_int() || self.is_float() && self.bits() != 80
    }

    pub fn named(self, text: impl ToString) -> Value {
        Value { ty: self, text: text.to_string() }
    }

    /// This number in each lane. A float must hold it exactly.
    pub fn number(self, number: i128) -> Value {
        self.splat(&match self.lane {
            Lane::Float(bits) => float_text(bits, number as f64),
            _ => int_text(self.bits(), number),
        })
    }

    fn splat(self, lane: &str) -> Value {
        match self.lanes {
            Some(_) => self.named(format!("splat ({} {lane})", Self::scalar(self.lane))),
            None => self.named(lane),
        }
    }

    /// A constant whose lanes `lane` spells, often all alike.
    pub fn constant_by(self, lane: impl Fn() -> String) -> Value {
        match self.lanes {
            Some(count) if one_in(2) => {
                self.named(format!("<{}>", list((0..count).map(|_| Self::scalar(self.lane).named(lane())))))
            }
            _ => self.splat(&lane()),
        }
    }

    /// Mostly one at which something changes.
    pub fn constant(self) -> Value {
        self.constant_by(|| match self.lane {
            Lane::Int(bits) => int_text(bits, interesting_int(bits.min(127))),
            Lane::Float(bits) => float_text(bits, interesting_float()),
            Lane::Pointer(class) => class.global(),
        })
    }
}

fn interesting_int(bits: u32) -> i128 {
    match fastrand::u32(..8) {
        0..3 => fastrand::i128(-2..4),
        3 => (1 << (bits - 1)) + fastrand::i128(-1..2),
        4 | 5 => (pick(&[1, 1, -1]) << fastrand::u32(..bits)) - fastrand::i128(0..2),
        6 => fastrand::i128(-300..300),
        _ => fastrand::i128(..),
    }
}

/// One that even `half` holds exactly.
fn interesting_float() -> f64 {
    match fastrand::u32(..12) {
        0 => pick(&[f64::INFINITY, f64::NEG_INFINITY, f64::NAN, 65504.0]),
        1..5 => pick(&[0.0, -0.0, 1.0, -1.0, 0.5, 2.0]),
        _ => f64::from(fastrand::i32(-1000..1000)) / pick(&[1.0, 2.0, 256.0]),
    }
}

fn int_text(bits: u32, number: i128) -> String {
    let unused = 128 - bits.min(128);
    (number << unused >> unused).to_string()
}

/// The wide formats have no spelling as a `double`. The number is not subnormal.
fn float_text(bits: u32, number: f64) -> String {
    let double = number.to_bits();
    let exponent = match double >> 52 & 0x7ff {
        0 => 0,
        0x7ff => 0x7fff,
        biased => biased + (16383 - 1023),
    };
    let (top, fraction) = (double >> 63 << 15 | exponent, double << 12);
    match bits {
        80 => format!("0xK{top:04X}{:016X}", u64::from(exponent != 0) << 63 | fraction >> 1),
        128 => format!("0xL{:016X}{:016X}", fraction << 48, top << 48 | fraction >> 16),
        _ => format!("0x{double:016X}"),
    }
}

impl fmt::Display for Ty {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.lanes, self.lane) {
            (Some(count), lane) => write!(out, "<{count} x {}>", Self::scalar(lane)),
            (_, Lane::Int(bits)) => write!(out, "i{bits}"),
            (_, Lane::Float(16)) => out.write_str("half"),
            (_, Lane::Float(32)) => out.write_str("float"),
            (_, Lane::Float(64)) => out.write_str("double"),
            (_, Lane::Float(80)) => out.write_str("x86_fp80"),
            (_, Lane::Float(_)) => out.write_str("fp128"),
            (_, Lane::Pointer(_)) => out.write_str("ptr"),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if out.alternate() { out.write_str(&self.text) } else { write!(out, "{} {}", self.ty, self.text) }
    }
}

const LONG_DOUBLE_BITS: u32 = if cfg!(target_arch = "x86_64") { 80 } else { 128 };
