//! Inline assembly, from constraints and a template to machine code.
//!
//! Legalization makes a [`Plan`](crate::assembly::Plan) of each call of assembly. That leaves a [`Statement`] which takes and gives only
//! what the emitter holds in registers: anything else passes through a buffer, by instructions that the plan puts
//! around the template. Once the emitter knows where the values are, it [seats](Statement::settle) the operands,
//! the template is filled in, and the text is assembled.
//!
//! Every error is the name of what is unsupported, to follow "inline assembly with".

mod assembler;
mod constraints;
mod plan;
mod registers;
mod seating;
mod template;

use std::borrow::Cow;
use std::ops::Range;

pub(crate) use assembler::{Assembled, is_idle};
use jit_host_ir::{Body, Builder, Op, Type, Value};
pub(crate) use registers::{FRAME_POINTERS, Registers};
pub(crate) use seating::{Homes, Seat};

use crate::assembly::Known;
use crate::host::Features;
use crate::legalize::{Legal, Statements};
use crate::{Compiled, Effort, Linker, Source};

type Result<T> = std::result::Result<T, String>;

/// Assembly whose operands the emitter takes.
#[derive(Default)]
pub(crate) struct Statement {
    /// The types of its arguments and of its results.
    pub params: Vec<Type>,
    pub results: Vec<Type>,
    /// The registers that it needs.
    pub bindings: Vec<Binding>,
    /// Further ones that it changes.
    pub clobbers: Registers,
    /// Those that it may change without saying so. They can still hold its operands.
    pub disturbed: Registers,
    /// What the templates refer to by number.
    operands: Vec<Operand>,
    /// How many of those the program's template may name.
    own_operands: usize,
    template: String,
    is_intel: bool,
    /// Templates in AT&T's syntax that go around the program's.
    before: String,
    after: String,
}

/// One register that a statement needs.
#[derive(Clone, Copy, Default)]
pub(crate) struct Binding {
    pub choices: Registers,
    /// The argument that it starts with, and the result that it ends with.
    pub argument: Option<usize>,
    pub result: Option<usize>,
    pub is_written: bool,
    /// Whether no input may share it, and whether no output may.
    is_needed_before: bool,
    is_needed_after: bool,
    /// Whether it is only the base of memory operands, and so needless for an address in the frame.
    is_address: bool,
}

#[derive(Clone)]
enum Operand {
    Register {
        binding: usize,
        bits: u32,
    },
    /// A register that the emitter never uses.
    Named(String),
    Memory {
        base: Option<usize>,
        offset: i64,
        segment: Option<&'static str>,
    },
    Constant(Known),
    /// The indirect target of a `callbr` with this number, from 1.
    Label(usize),
}

impl Statement {
    /// The code for these seats, one for each binding.
    fn assemble(&self, seats: &[Seat]) -> Result<Assembled> {
        let (mut text, all) = (String::new(), &*self.operands);
        let own = (&self.template, &all[..self.own_operands], self.is_intel);
        let templates = [(&self.before, all, false), own, (&self.after, all, false)];
        for (template, operands, is_intel) in templates {
            if !template.is_empty() {
                text += if is_intel { "\n.intel_syntax\n" } else { "\n.att_syntax\n" };
                template::Filler { operands, seats, is_intel }.fill(template, &mut text)?;
            }
        }
        assembler::assemble(&text)
    }
}

/// A hidden function of `source` that runs one of its statements, and does nothing else.
pub(crate) fn as_function(
    source: &Source,
    (statements, number): (&Statements, usize),
    linker: &dyn Linker,
    heap: Range<usize>,
    features: Features,
) -> Option<Compiled> {
    let params = &statements.get(number as u64).params;
    let ((ty, result), mut body) = (statements.signature(source.types, number), Body::new(params.clone()));
    let callee = body.int(Type::I32, number as i64);
    let operands: Vec<Value> =
        [callee].into_iter().chain((0..params.len() as u32).map(Value::param)).collect();
    let mut build = Builder::new(source.types, &mut body);
    let call = build.inst(Op::Call(ty), result, &operands);
    build.ret((result != Type::VOID).then_some(call.into()));

    let source = &Source { function: &source.hidden_function(ty), body: &body, ..*source };
    let legal = Legal { body: Cow::Borrowed(&body), thread_locals: Vec::new(), has_vectors: false };
    super::emit::emit(source, legal, statements, linker, heap, (features, Effort::Fast))
}
