//! The IR's tests, through its public interface.

mod binary;
mod bitcode;
mod linking;
mod moving;
mod nesting;
mod printer;
mod samples;
mod strictness;
mod text;
mod verifier;
