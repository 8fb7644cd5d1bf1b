//! Tests that span the crates, through the public API alone.

mod generator;
mod large_functions;
mod moving;
