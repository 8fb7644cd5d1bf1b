//! Inline assembly, from constraints and a template to machine code.
//!
//! Legalization makes a [`Plan`] of each call of assembly. That leaves a [`Statement`] which takes and gives only
//! what the emitter holds in registers: anything else passes through a buffer, by instructions that the plan puts
//! around the template. Once the emitter knows where the values are, it [seats](Statement::seat) the operands,
//! the template is filled in, and the text is assembled.
//!
//! Every error is the name of what is unsupported, to follow "inline assembly with".

mod assembler;
mod constraints;
mod plan;
mod registers;
mod seating;
mod template;

pub(crate) use assembler::{Assembled, is_idle};
pub(crate) use constraints::{Constraint, Role};
use jit_host_ir::Type;
pub(crate) use plan::{Given, Input, Known, Origin, Plan, Request};
pub(crate) use registers::{FRAME_POINTERS, Registers};
pub(crate) use seating::{Homes, Seat};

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
    /// The code for these seats, one for each binding, if it starts at this offset in its function.
    pub fn assemble(&self, seats: &[Seat], origin: u32) -> Result<Assembled> {
        let (mut text, all) = (String::new(), &*self.operands);
        let own = (&self.template, &all[..self.own_operands], self.is_intel);
        let templates = [(&self.before, all, false), own, (&self.after, all, false)];
        for (template, operands, is_intel) in templates {
            if !template.is_empty() {
                text += if is_intel { "\n.intel_syntax\n" } else { "\n.att_syntax\n" };
                template::Filler { operands, seats, is_intel }.fill(template, &mut text)?;
            }
        }
        assembler::assemble(&text, origin)
    }
}
