//! Lowering to Cranelift, and the code heap.
