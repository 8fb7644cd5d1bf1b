//! The rules of [legalization](crate::legalize) that are x86-64's own.

mod float;
mod intrinsics;
mod variadic;
