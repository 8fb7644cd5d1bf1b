//! What it takes to resume, as operand bundles on calls and exits. An exit is `llvm.trap` with such bundles.
//!
//! | Bundle | Inputs |
//! |---|---|
//! | `jit_host.frame` | A function, a site in it, and the values that it needs there. The outermost comes first. |
//! | `jit_host.again` | What the innermost frame needs besides, in order to make the call at its site again. |
//! | `jit_host.stores` | An `alloca`, an offset and a value, for each part of a local that lives in registers. |

use std::ops::Range;

use jit_host_ir::{
    Block, Body, Bundle, Constant, Details, Inst, InstData, Intrinsic, Name, Op, SymbolId, Type, Value,
};

pub(super) const FRAME: &str = "jit_host.frame";
pub(super) const AGAIN: &str = "jit_host.again";
pub(super) const STORES: &str = "jit_host.stores";

/// Bundles with their inputs.
#[derive(Clone, Default)]
pub(crate) struct State {
    bundles: Vec<Bundle>,
    inputs: Vec<Value>,
}

impl State {
    /// That of a call or an exit.
    pub(crate) fn of(body: &Body, inst: Inst) -> Option<Self> {
        has_state(body, inst).then(|| Self {
            bundles: body.details(inst).bundles.to_vec(),
            inputs: body.operands(inst)[inputs(body, inst)].to_vec(),
        })
    }

    pub(super) fn push(&mut self, tag: &'static str, inputs: impl IntoIterator<Item = Value>) {
        let known = self.inputs.len();
        self.inputs.extend(inputs);
        if self.inputs.len() > known {
            self.bundles
                .push(Bundle { tag: Name::new_static(tag), inputs: (self.inputs.len() - known) as u32 });
        }
    }

    /// Adds stores that are still to be made, as an `alloca`, an offset and a value each.
    pub(crate) fn push_stores(&mut self, stores: impl IntoIterator<Item = Value>) {
        self.push(STORES, stores);
    }

    /// Each bundle's tag and inputs.
    pub(super) fn parts(&self) -> impl Iterator<Item = (&Name, &[Value])> {
        let mut rest = &self.inputs[..];
        self.bundles
            .iter()
            .filter_map(move |bundle| Some((&bundle.tag, rest.split_off(..bundle.inputs as usize)?)))
    }

    /// The state of a place in a callee, once that is inlined at the call which has this one.
    pub(crate) fn around(&self, inner: &Self) -> Self {
        let mut whole = Self::default();
        for (tag, inputs) in self.parts().filter(|(tag, _)| *tag != AGAIN).chain(inner.parts()) {
            whole.bundles.push(Bundle { tag: tag.clone(), inputs: inputs.len() as u32 });
            whole.inputs.extend_from_slice(inputs);
        }
        whole
    }

    /// Puts it in the place of an instruction's bundles.
    pub(crate) fn attach(&self, body: &mut Body, inst: Inst) {
        let mut operands = body.operands(inst).to_vec();
        operands.splice(inputs(body, inst), self.inputs.iter().copied());
        body.set_operands(inst, &operands);
        let details = Details { bundles: self.bundles.as_slice().into(), ..body.details(inst).clone() };
        body[inst].details = body.add_details(details);
    }

    /// Ends an unfinished block with an exit.
    pub(crate) fn exit(&self, body: &mut Body, block: Block) {
        let exit = body.push(block, InstData::new(Op::Intrinsic(Intrinsic::Trap), Type::VOID), &[]);
        self.attach(body, exit);
        body.push(block, InstData::new(Op::Unreachable, Type::VOID), &[]);
        body.set_frequency(block, Some(0.0));
    }
}

/// Is it a call with a state, or an exit?
#[inline]
pub(crate) fn has_state(body: &Body, inst: Inst) -> bool {
    matches!(body[inst].op, Op::Call(_) | Op::Invoke(_) | Op::Intrinsic(Intrinsic::Trap))
        && is_state(body.details(inst))
}

#[inline]
fn is_state(details: &Details) -> bool {
    details.bundles.first().is_some_and(|bundle| bundle.tag == FRAME)
}

/// Might some instruction have a state? That is known without a sweep.
pub fn has_states(body: &Body) -> bool {
    body.all_details().iter().any(is_state)
}

/// The position of the first operand that only a resumption would use. Such a use lets no address out.
#[inline]
pub fn state_start(body: &Body, inst: Inst) -> usize {
    if has_state(body, inst) { inputs(body, inst).start } else { body.operands(inst).len() }
}

/// Where the inputs of a call's bundles are among its operands.
fn inputs(body: &Body, inst: Inst) -> Range<usize> {
    let count: usize = body.details(inst).bundles.iter().map(|bundle| bundle.inputs as usize).sum();
    let end = body.operands(inst).len() - if matches!(body[inst].op, Op::Invoke(_)) { 2 } else { 0 };
    end - count..end
}

/// The exit that a block ends with.
pub(crate) fn exit_of(body: &Body, block: Block) -> Option<Inst> {
    let &[.., exit, _] = body.insts(block) else { return None };
    is_exit(body, exit).then_some(exit)
}

#[inline]
pub(crate) fn is_exit(body: &Body, inst: Inst) -> bool {
    body[inst].op == Op::Intrinsic(Intrinsic::Trap) && has_state(body, inst)
}

/// Takes the states off all calls, which frees the values that only those kept.
pub fn forget_states(body: &mut Body) {
    if has_states(body) {
        let calls: Vec<_> =
            body.all_insts().filter(|&inst| has_state(body, inst) && !is_exit(body, inst)).collect();
        for call in calls {
            State::default().attach(body, call);
        }
    }
}

/// The functions that a body's exits may resume, in order.
pub fn functions_resumed(body: &Body) -> Vec<SymbolId> {
    let mut functions = Vec::new();
    for state in body.all_insts().filter(|&inst| is_exit(body, inst)).filter_map(|exit| State::of(body, exit))
    {
        let named = state.parts().filter(|(tag, _)| *tag == FRAME).filter_map(|(_, inputs)| inputs.first());
        functions
            .extend(named.filter_map(|&function| body.as_constant(function).and_then(Constant::as_symbol)));
    }
    functions.sort_unstable();
    functions.dedup();
    functions
}
