//! The Lisp of docs/tutorial.md, as that page has it.

include!(concat!(env!("OUT_DIR"), "/tutorial.rs"));
