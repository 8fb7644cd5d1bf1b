//! Pebble's values, as the host sees them.
//!
//! A float is its own bits. Everything else hides among the NaNs that no arithmetic produces: a 32-bit
//! integer or the address of an object under a tag, and three constants at the very top.

use std::fmt;

pub const NIL: i64 = -1;
pub const FALSE: i64 = -2;
pub const TRUE: i64 = -3;
const INTEGER: u64 = 0xfff9;
pub const LIST: u64 = 0xfffa;
pub const CLOSURE: u64 = 0xfffb;
pub const TAG_SHIFT: u32 = 48;

pub fn integer(integer: i32) -> i64 {
    (INTEGER << TAG_SHIFT | u64::from(integer as u32)) as i64
}

pub fn float(float: f64) -> i64 {
    float.to_bits() as i64
}

/// The address of a list or a closure, which is good until the next collection.
pub fn object(value: i64) -> Option<*mut i64> {
    matches!(value as u64 >> TAG_SHIFT, LIST | CLOSURE)
        .then_some((value & ((1 << TAG_SHIFT) - 1)) as *mut i64)
}

/// Prints a value that a program made, on a thread that is holding references.
pub struct Shown(pub i64);

impl fmt::Display for Shown {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0, self.0 as u64 >> TAG_SHIFT) {
            (NIL, _) => write!(out, "nil"),
            (FALSE, _) => write!(out, "false"),
            (TRUE, _) => write!(out, "true"),
            (bits, INTEGER) => write!(out, "{}", bits as i32),
            (_, CLOSURE) => write!(out, "<function>"),
            // SAFETY: an object starts with its length, and nothing moves it meanwhile.
            (bits, _) if let Some(list) = object(bits) => write!(out, "<list of {}>", unsafe { *list }),
            (bits, _) => write!(out, "{:?}", f64::from_bits(bits as u64)),
        }
    }
}
