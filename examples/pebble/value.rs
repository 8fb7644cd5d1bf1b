//! Pebble's values, as the host sees them.
//!
//! A float is its own bits. Everything else hides among the NaNs that no arithmetic produces: a 32-bit
//! integer or the address of a list under a tag, and three constants at the very top.

use std::fmt;

pub const NIL: i64 = -1;
pub const FALSE: i64 = -2;
pub const TRUE: i64 = -3;
const INTEGER: u64 = 0xfff9;
const LIST: u64 = 0xfffa;
const TAG_SHIFT: u32 = 48;

pub fn integer(integer: i32) -> i64 {
    (INTEGER << TAG_SHIFT | u64::from(integer as u32)) as i64
}

pub fn float(float: f64) -> i64 {
    float.to_bits() as i64
}

/// Prints a value that a program made.
pub struct Shown(pub i64);

impl fmt::Display for Shown {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0, self.0 as u64 >> TAG_SHIFT) {
            (NIL, _) => write!(out, "nil"),
            (FALSE, _) => write!(out, "false"),
            (TRUE, _) => write!(out, "true"),
            (bits, INTEGER) => write!(out, "{}", bits as i32),
            (bits, LIST) => {
                // SAFETY: only `list/2` makes this tag, for memory that starts with a length and is never freed.
                let length = unsafe { *((bits as u64 ^ LIST << TAG_SHIFT) as *const u64) };
                write!(out, "<list of {length}>")
            }
            (bits, _) => write!(out, "{:?}", f64::from_bits(bits as u64)),
        }
    }
}
