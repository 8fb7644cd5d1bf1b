//! What passes and code generators have to agree on about the machine: its layout of memory, and its vectors.

use crate::{Attributes, Module};

impl Module {
    /// Do [`Types::layout`](crate::Types::layout) and its like describe this module's memory?
    pub fn has_host_layout(&self) -> bool {
        let Some(layout) = &self.data_layout else { return true };
        let agrees = |rule: &str| match rule.split(':').collect::<Vec<_>>()[..] {
            ["E"] => false,
            ["p270" | "p271" | "p272", ..] => true,
            [pointer, size, align, ..] if pointer.starts_with('p') => size == "64" && align == "64",
            ["f80", align, ..] => align == "128",
            ["i1", align, ..] => align == "8",
            ["a", align, ..] => align == "0",
            [ty, align, ..] if ty.starts_with(['i', 'f', 'v']) => ty[1..] == *align,
            _ => true,
        };
        // Unless the layout says otherwise, LLVM aligns `i64` to four bytes.
        layout.is_empty() || layout.split('-').all(agrees) && layout.contains("i64:64")
    }
}

/// What a vectorizer needs to know of a processor. The default has only what every processor with vectors has.
#[derive(Clone, Copy, Debug)]
pub struct VectorUnit {
    /// The width at which loops run fastest.
    pub bits: u32,
    /// The narrowest lanes that one instruction loads or stores under a mask.
    pub masked_bits: Option<u32>,
    /// Whether each lane can be shifted by an amount of its own.
    pub shifts_each_lane: bool,
    /// Whether lanes of 64 bits can be multiplied, ordered and converted like the others.
    pub has_all_for_64_bits: bool,
    /// Whether `llvm.fmuladd` rounds once in a function with these attributes. `None` without such an instruction.
    pub fuses: Option<fn(&Attributes) -> bool>,
}

impl Default for VectorUnit {
    fn default() -> Self {
        Self {
            bits: 128,
            masked_bits: None,
            shifts_each_lane: false,
            has_all_for_64_bits: false,
            fuses: None,
        }
    }
}
