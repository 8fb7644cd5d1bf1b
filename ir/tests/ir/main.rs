//! The IR's tests, through its public interface.

mod binary;
mod linking;
mod moving;
mod printer;
mod samples;
mod verifier;
