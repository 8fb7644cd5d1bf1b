//! The values that pass between an embedder and code whose types it does not know in advance.

/// An argument or a result of a [`DynamicFunction`](crate::DynamicFunction) or of a
/// [`Deoptimization`](crate::Deoptimization).
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    /// An integer of up to 64 bits. An argument is cut to its width; a result is sign-extended, and an `i1` is
    /// 0 or 1.
    Int(i64),
    /// A `float`.
    F32(f32),
    /// A `double`.
    F64(f64),
    /// A `ptr`.
    Pointer(*mut u8),
}
