//! Makes each call say all that decides how it is made.
//!
//! LLVM also consults the callee's declaration, the caller's attributes and the code after the call. Later passes
//! move calls away from all three.

use jit_host_ir::{
    Attribute, AttributeSet, AttributeValue, Attributes, Block, Body, Constant, Details, Flags, Function,
    Inst, InstData, Intrinsic, Known, Module, Op, SymbolId, Type, Types, Value,
};
use rustc_hash::FxHashMap;

use super::guards::lower_guards;
use crate::collectors::{LEAF, is_leaf};

/// The attributes of a parameter that tell the caller what to do with the argument.
const INHERITED: [Known; 8] = [
    Known::SignExt,
    Known::ByVal,
    Known::Nest,
    Known::InAlloca,
    Known::Preallocated,
    Known::SwiftSelf,
    Known::SwiftError,
    Known::SwiftAsync,
];

/// The attributes of a function that decide which registers its wide vectors go in.
pub const PROCESSOR_ATTRIBUTES: [&str; 5] =
    ["target-features", "target-cpu", "tune-cpu", "prefer-vector-width", "min-legal-vector-width"];

/// Completes the calls in a body of `function`. `declaration` gives the type and the attributes of a function, and
/// saves time by leaving out those that [make no demands](makes_demands).
///
/// Afterwards a call has its callee's attributes for passing arguments and for returning twice, and its caller's
/// processor if it passes wide vectors. It is a leaf for collectors if either of them is. One that [must reuse the frame](Body::must_reuse_frame) is followed by `ret`.
pub fn complete_calls(
    types: &Types,
    function: &Function,
    body: &mut Body,
    declaration: impl Fn(SymbolId) -> Option<(Type, Attributes)>,
) {
    let leaf = function.attributes.function().iter().find(|attribute| attribute.name == LEAF);
    for block in body.blocks() {
        let mut position = 0;
        while let Some(&call) = body.insts(block).get(position) {
            position += 1;
            let (Op::Call(ty) | Op::Invoke(ty)) = body[call].op else { continue };
            if let Some(callee) = body.direct_callee(call)
                && let Some((declared, attributes)) = declaration(callee)
                && declared == ty
            {
                inherit(body, call, &attributes);
            }
            if let Some(leaf) = leaf.filter(|_| !is_leaf(&body.details(call).attributes)) {
                inherit(
                    body,
                    call,
                    &Attributes::new([leaf.clone()].into_iter().collect(), AttributeSet::default(), []),
                );
            }
            if passes_wide_vectors(types, body, call) {
                name_processor(body, call, function.attributes.function());
            }
            if body.must_reuse_frame(call) && !body[call].flags.contains(Flags::MUSTTAIL) {
                settle_tail_call(types, function, body, (block, position), ty);
            }
        }
    }
}

/// [`lower_guards`] and [`complete_calls`] for a function of a module.
pub fn complete_calls_in(module: &Module, function: SymbolId, body: &mut Body) {
    let declaration = |id| {
        let callee = module[id].as_function().filter(|callee| makes_demands(&callee.attributes))?;
        Some((callee.ty, callee.attributes.clone()))
    };
    let Some(function) = module[function].as_function() else { return };
    lower_guards(module.types(), function, body, |id| Some(&*module.get(id)?.name));
    complete_calls(module.types(), function, body, declaration);
}

/// Do a function's attributes say anything that [`complete_calls`] needs?
pub fn makes_demands(declared: &Attributes) -> bool {
    declared.function().iter().any(concerns_callers)
        || declared.result().has(Known::InReg)
        || declared.params().iter().any(|set| INHERITED.iter().any(|&known| set.has(known)))
}

fn concerns_callers(attribute: &Attribute) -> bool {
    matches!(&*attribute.name, "returns_twice" | "no_callee_saved_registers" | LEAF)
}

fn inherit(body: &mut Body, call: Inst, declared: &Attributes) {
    let own = &body.details(call).attributes;
    let lacking = |own: &AttributeSet, declared: &AttributeSet, is_wanted: &dyn Fn(&Attribute) -> bool| {
        let is_new =
            |attribute: &&Attribute| is_wanted(attribute) && own.iter().all(|it| it.name != attribute.name);
        declared.iter().filter(is_new).cloned().collect::<Vec<_>>()
    };
    let for_param = |at: usize| {
        let is_copied = declared.param(at).has(Known::ByVal);
        lacking(own.param(at), declared.param(at), &|attribute| match attribute.known() {
            Some(Known::Align | Known::AlignStack) => is_copied,
            Some(Known::SignExt) => !own.param(at).has(Known::ZeroExt),
            known => known.is_some_and(|known| INHERITED.contains(&known)),
        })
    };
    let for_function = lacking(own.function(), declared.function(), &concerns_callers);
    let for_result =
        lacking(own.result(), declared.result(), &|attribute| attribute.known() == Some(Known::InReg));
    if for_function.is_empty()
        && for_result.is_empty()
        && (0..declared.params().len()).all(|at| for_param(at).is_empty())
    {
        return;
    }
    let params = (0..body.arguments(call).len()).map(|at| extended(own.param(at), for_param(at)));
    let attributes =
        Attributes::new(extended(own.function(), for_function), extended(own.result(), for_result), params);
    set_attributes(body, call, attributes);
}

fn extended(set: &AttributeSet, more: impl IntoIterator<Item = Attribute>) -> AttributeSet {
    set.iter().cloned().chain(more).collect()
}

fn set_attributes(body: &mut Body, call: Inst, attributes: Attributes) {
    body[call].details = body.add_details(Details { attributes, ..body.details(call).clone() });
}

fn passes_wide_vectors(types: &Types, body: &Body, call: Inst) -> bool {
    let arguments = body.arguments(call).iter().map(|&argument| body.type_of(argument));
    arguments.chain([body[call].ty]).any(|ty| !ty.is_scalar() && has_wide_vector(types, ty))
}

/// Lanes take a byte at least, and a power of two.
fn has_wide_vector(types: &Types, ty: Type) -> bool {
    if let Some((lane, lanes)) = types.lanes(ty) {
        return u64::from(lanes) * u64::from(lane.scalar_bits().unwrap_or(0).max(8).next_power_of_two())
            > 128;
    }
    let distinct = types.field_offsets(ty).len().max(1) as u64;
    (0..distinct).filter_map(|index| types.member(ty, index)).any(|member| has_wide_vector(types, member))
}

/// An empty value still tells that the call has been seen, in whichever function it was then.
fn name_processor(body: &mut Body, call: Inst, caller: &AttributeSet) {
    let own = &body.details(call).attributes;
    if own.function().text_of(PROCESSOR_ATTRIBUTES[0]).is_some() {
        return;
    }
    let named = PROCESSOR_ATTRIBUTES.map(|key| Attribute {
        name: key.into(),
        value: AttributeValue::String(caller.text_of(key).unwrap_or_default().into()),
    });
    let attributes =
        Attributes::new(extended(own.function(), named), own.result().clone(), own.params().to_vec());
    set_attributes(body, call, attributes);
}

/// Puts a `ret` right after the `tail call` that is before this position, or else makes a plain call of it.
fn settle_tail_call(
    types: &Types,
    caller: &Function,
    body: &mut Body,
    (block, after): (Block, usize),
    ty: Type,
) {
    let call = body.insts(block)[after - 1];
    let is_fixed = |ty| types.signature(ty).is_some_and(|signature| !signature.variadic);
    let is_like_caller =
        body.details(call).convention == caller.convention && is_fixed(ty) && is_fixed(caller.ty);
    // Whoever ignores any other result still has to make room for it, or to take it off the x87 stack.
    let may_be_ignored = |ty: Type| ty == Type::VOID || ty.scalar_bits().is_some_and(|bits| bits <= 64);
    let (given, own) = (body[call].ty, types.signature(caller.ty).map_or(Type::VOID, |own| own.result));
    let is_passed_on = |returned: Option<Value>| match returned {
        Some(value) => value == call.into(),
        None => given == own || may_be_ignored(given) && may_be_ignored(own),
    };
    if !is_like_caller || !returned_after(body, block, after).is_some_and(is_passed_on) {
        return body[call].flags.remove(Flags::TAIL);
    }
    for successor in body.successors(block).collect::<Vec<_>>() {
        body.remove_incoming_edge(successor, block);
    }
    let result = (own != Type::VOID)
        .then(|| if given == own { call.into() } else { body.constant(Constant::poison(own)) });
    body.insts_mut(block).truncate(after);
    body.push(block, InstData::new(Op::Ret, Type::VOID), result.as_slice());
}

/// What a function returns from a position on, if nothing happens on the way, or no value if any will do. LLVM's
/// optimizer merges returns, which its code generator undoes, and turns those that nobody needs into `ret poison`
/// or `unreachable`.
fn returned_after(body: &Body, mut block: Block, mut position: usize) -> Option<Option<Value>> {
    const MOST_JUMPS: usize = 8;
    let mut incoming = FxHashMap::<Value, Value>::default();
    let is_idle = |op| {
        matches!(
            op,
            Op::Phi | Op::DebugRecord(..) | Op::Intrinsic(Intrinsic::LifetimeEnd | Intrinsic::Assume)
        )
    };
    for _ in 0..MOST_JUMPS {
        let next = *body.insts(block)[position..].iter().find(|&&inst| !is_idle(body[inst].op))?;
        let resolved =
            |incoming: &FxHashMap<Value, Value>, value| incoming.get(&value).copied().unwrap_or(value);
        match (body[next].op, body.operands(next)) {
            (Op::Ret | Op::Unreachable, result) => {
                let result = result.first().map(|&value| resolved(&incoming, value));
                return Some(result.filter(|&it| !body.as_constant(it).is_some_and(Constant::is_undefined)));
            }
            (Op::Jump, &[target]) => {
                let target = target.as_block()?;
                for &phi in body.phis(target) {
                    let (value, _) = body.incoming(phi).find(|&(_, from)| from == block)?;
                    incoming.insert(phi.into(), resolved(&incoming, value));
                }
                (block, position) = (target, 0);
            }
            _ => return None,
        }
    }
    None
}
