//! Makes an unsupported instruction an error only when execution reaches it.
//!
//! Its block ends in a *marker* instead, which is inline assembly. So every pass keeps it, it may be inlined with the
//! name of the function that it came from, and printed IR stays valid.

use jit_host_ir::{Body, Builder, Constant, ConstantKind, InlineAsm, Inst, Op, Substitution, Type, Types};
use rustc_hash::FxHashMap;

use crate::{Error, Result};

/// The function's name and the construct come after this, each on a line.
const MARKER: &str = ".error \"unsupported\"\n";

/// Puts a marker in the place of each instruction that is refused. Fails with the first error that concerns more
/// than an instruction.
pub fn defer(types: &Types, body: &mut Body, errors: &[Error]) -> Result<()> {
    let mut texts = FxHashMap::<Inst, String>::default();
    for error in errors {
        match error {
            &Error::Unsupported { ref function, inst: Some(inst), ref construct }
                if body.contains(inst.into()) && !matches!(body[inst].op, Op::Phi | Op::LandingPad) =>
            {
                texts.entry(inst).or_insert(format!("{MARKER}{}\n{construct}", function.replace('\n', " ")));
            }
            _ => return Err(error.clone()),
        }
    }
    let mut substitution = Substitution::default();
    for block in body.blocks() {
        let Some(position) = body.insts(block).iter().position(|inst| texts.contains_key(inst)) else {
            continue;
        };
        for successor in body.successors(block).collect::<Vec<_>>() {
            body.remove_incoming_edge(successor, block);
        }
        let dropped = body.insts_mut(block).split_off(position);
        let mut build = Builder::at(types, body, block);
        let marker = build.constant(marker(&texts[&dropped[0]]));
        build.call_address(types.function(Type::VOID, []), marker, &[]);
        build.unreachable();
        for inst in dropped {
            if body[inst].ty != Type::VOID {
                substitution.insert(inst, body.constant(Constant::poison(body[inst].ty)));
            }
        }
    }
    body.substitute(&substitution);
    Ok(())
}

fn marker(text: &str) -> Constant {
    let assembly = InlineAsm {
        template: text.as_bytes().into(),
        constraints: "".into(),
        side_effect: true,
        align_stack: false,
        intel_dialect: false,
        unwind: false,
    };
    Constant { ty: Type::PTR, kind: ConstantKind::Asm(assembly.into()) }
}

/// What a marker has to say, in the form that [`deferred_error`] reads.
pub(crate) fn marked_text(assembly: &InlineAsm) -> Option<&[u8]> {
    assembly.template.strip_prefix(MARKER.as_bytes())
}

/// The error for the text that code has passed to the linker's [refusal](crate::Linker::refusal).
pub fn deferred_error(text: &[u8]) -> Error {
    let text = String::from_utf8_lossy(text);
    let (function, construct) = text.split_once('\n').unwrap_or(("", &text));
    Error::Unsupported { function: function.into(), inst: None, construct: construct.into() }
}
