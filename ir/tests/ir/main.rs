//! The IR's tests, through its public interface.

mod binary;
mod bitcode;
mod linking;
mod moving;
mod printer;
mod samples;
mod text;
mod verifier;
