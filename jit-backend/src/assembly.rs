//! Inline assembly as legalization sees it, on any processor: a [`Request`], and the [`Plan`] that the
//! [processor's side](crate::host::assembly) makes of that.

use jit_host_ir::{InlineAsm, Type};

use crate::host::assembly::Statement;

/// All that a plan depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Request {
    pub assembly: InlineAsm,
    pub results: Vec<Type>,
    pub arguments: Vec<Given>,
}

/// An argument of the call.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Given {
    pub ty: Type,
    pub known: Option<Known>,
    /// Its `elementtype`.
    pub pointee: Option<Type>,
    /// For an operand in memory, an earlier one that lies a known distance before it.
    pub beside: Option<(usize, i64)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Known {
    Number(i64),
    Address(u64),
}

/// A statement, and the IR that goes around it.
#[derive(Default)]
pub(crate) struct Plan {
    pub statement: Statement,
    /// What each argument of the statement is made of.
    pub inputs: Vec<Input>,
    pub buffer_bytes: u64,
    /// The arguments of the call that are first stored in the buffer, and where.
    pub stored: Vec<(usize, u64)>,
    pub outputs: Vec<Output>,
    /// The place in the buffer of an `i32` with the number of the target that a `callbr` goes to.
    pub target: Option<u64>,
}

#[derive(Clone, Copy, PartialEq)]
#[allow(dead_code, reason = "not every processor needs them all")]
pub(crate) enum Input {
    /// The low bits of this argument of the call.
    Low(usize),
    /// Its bits from 64 on.
    High(usize),
    Buffer,
}

pub(crate) struct Output {
    pub ty: Type,
    pub origin: Origin,
    /// The argument that says where to store it, unless it is a result of the call.
    pub pointer: Option<usize>,
}

#[derive(Clone, Copy)]
#[allow(dead_code, reason = "not every processor needs them all")]
pub(crate) enum Origin {
    /// This result of the statement.
    Result(usize),
    /// A low and a high half.
    Pair(usize, usize),
    Buffer(u64),
}

/// What stands between two commas.
#[derive(Clone, Copy)]
pub(crate) struct Constraint<'a> {
    pub role: Role,
    /// Whether its argument is the address of the operand.
    pub is_indirect: bool,
    /// For an output, whether it is written before the inputs have been read. For an input, which only the table of
    /// intrinsics marks so, whether it is destroyed.
    #[allow(dead_code, reason = "it does not matter where each operand has a register of its own")]
    pub is_early: bool,
    /// Its alternatives, with bars between them.
    pub codes: &'a str,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Output,
    Input,
    Label,
    Clobber,
}

impl<'a> Constraint<'a> {
    pub fn list(constraints: &'a str) -> Vec<Self> {
        constraints.split(',').filter(|text| !text.is_empty()).map(Self::new).collect()
    }

    fn new(text: &'a str) -> Self {
        let codes = text.trim_start_matches(['=', '~', '!', '*', '&', '%']);
        let marks = &text[..text.len() - codes.len()];
        let role = match marks.as_bytes().first() {
            Some(b'=') => Role::Output,
            Some(b'~') => Role::Clobber,
            Some(b'!') => Role::Label,
            _ => Role::Input,
        };
        Self { role, is_indirect: marks.contains('*'), is_early: marks.contains('&'), codes }
    }

    pub fn has_argument(&self) -> bool {
        self.role == Role::Input || self.role == Role::Output && self.is_indirect
    }

    /// The output that it shares a register with, in its first alternative.
    pub fn tie(&self) -> Option<usize> {
        let first = self.codes.split('|').next().filter(|codes| !codes.contains(['{', '^']))?;
        first.trim_matches(|letter: char| !letter.is_ascii_digit()).parse().ok()
    }
}
