//! What the vectorizer says of each loop.

use std::fmt;

use jit_host_ir::{Body, Name};

use super::shape::Shape;
use crate::analysis::{Loop, Loops};

/// Whether a loop was vectorized, and if not, why not.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LoopRemark {
    /// The name of its header, if the front end gave that one.
    pub header: Option<Name>,
    /// Its first source line, if the IR has lines.
    pub line: Option<u32>,
    /// The lanes of its vectors and how many vectors it does at a time, or else what stood in the way.
    pub outcome: Result<(u32, u32), Obstacle>,
}

/// Why a loop stays scalar.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is described where it is displayed")]
pub enum Obstacle {
    Outer,
    Already,
    Cold,
    Shape,
    Uncounted,
    EarlyExit,
    Call,
    Ordered,
    Operation(&'static str),
    Type,
    Address,
    Carried,
    Rounding,
    Dependence,
    Checks,
    Unprofitable,
}

impl LoopRemark {
    pub(super) fn new(body: &Body, loops: &Loops, around: Loop, shape: Result<&Shape, Obstacle>) -> Self {
        let insts = loops.own_blocks(around).iter().flat_map(|&block| body.insts(block));
        let lines = insts
            .filter_map(|&inst| body.details(inst).attachments.get("dbg")?.node().field("line")?.as_u64());
        let line = lines.filter_map(|line| line.try_into().ok()).filter(|&line| line != 0).min();
        let header = body.name(loops.header(around).into()).cloned();
        Self { header, line, outcome: shape.map(|shape| (shape.lanes, shape.copies)) }
    }
}

impl fmt::Display for LoopRemark {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("loop")?;
        self.header.iter().try_for_each(|name| write!(out, " %{}", name.escape_debug()))?;
        self.line.iter().try_for_each(|line| write!(out, " at line {line}"))?;
        match self.outcome {
            Ok((lanes, 1)) => write!(out, ": vectorized, {lanes} lanes"),
            Ok((lanes, copies)) => write!(out, ": vectorized, {lanes} lanes, unrolled {copies} times"),
            Err(obstacle) => write!(out, ": not vectorized: {obstacle}"),
        }
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Outer => "it holds another loop",
            Self::Already => "it has vectors already, is what a vectorizer left over, or asks to stay scalar",
            Self::Cold => "it has never run",
            Self::Shape => "it is too large, or has several ways in or around",
            Self::Uncounted => "its number of iterations is not known when it starts",
            Self::EarlyExit => "it may end early, and vector code would read beyond that point",
            Self::Call => "it calls a function",
            Self::Ordered => "it has a volatile or atomic access",
            Self::Operation(name) => return write!(out, "`{name}` has no vector form here"),
            Self::Type => "it has a type that fits no lane",
            Self::Address => "an address does not move by a small constant",
            Self::Carried => "an iteration needs a result of the one before",
            Self::Rounding => "its floating-point operations must keep their order",
            Self::Dependence => "an iteration touches memory that one just before it has touched",
            Self::Checks => "too many of its arrays may overlap",
            Self::Unprofitable => "vectors would be no faster",
        })
    }
}
