//! Calls of every kind, and debug records.

use super::body::Sweep;
use super::{Check, Family, Scope};
use crate::metadata::Node;
use crate::{
    Body, Bundle, Constant, ConstantKind, Convention, DetailsId, Flags, InlineAsm, Inst, InstData, Intrinsic,
    Known, Op, RecordKind, Signature, Type, TypeKind, Value,
};

impl Sweep<'_> {
    pub(super) fn call(&self, inst: Inst, operands: &[Value], rest: &[Inst]) -> Check {
        let (scope, body, types) = (self.scope, self.body, &self.operand_types[..]);
        let (data, details) = (&body[inst], body.details(inst));
        let targets = types.iter().rev().take_while(|&&ty| ty == Type::LABEL).count();
        let expected_targets = match data.op {
            Op::Invoke(_) => 2,
            Op::CallBr(_) => targets.max(1),
            _ => 0,
        };
        ensure!(targets == expected_targets, "`{}` takes {expected_targets} blocks", data.op.keyword());
        let first = usize::from(data.op.callee_type().is_some());
        let inputs: usize = details.bundles.iter().map(|bundle| bundle.inputs as usize).sum();
        ensure!(first + inputs + targets <= types.len(), "the call lacks its callee or its bundles' inputs");
        let (arguments, inputs) =
            types[first..types.len() - targets].split_at(types.len() - targets - first - inputs);
        ensure!(!inputs.contains(&Type::LABEL), "a block cannot be a bundle's input");

        let mut fixed_count = arguments.len();
        if let Op::Intrinsic(intrinsic) = data.op {
            scope.intrinsic(intrinsic, data.ty, arguments, &|index| body.as_constant(operands[index]))?;
            match intrinsic {
                Intrinsic::Assume => scope.assumptions(&details.bundles, inputs)?,
                Intrinsic::VaStart => {
                    ensure!(self.signature.variadic, "`llvm.va_start` needs a variadic function")
                }
                _ => {}
            }
        } else if let Some(ty) = data.op.callee_type() {
            let signature = scope.signature(ty)?;
            ensure!(types[0].is_pointer(), "the callee is {}, not a pointer", scope.spell(types[0]));
            scope.same("the call's result", data.ty, signature.result)?;
            let (fixed, extra) = arguments.split_at(signature.params.len().min(arguments.len()));
            ensure!(
                fixed == &*signature.params && (signature.variadic || extra.is_empty()),
                "a function of type {} is called with ({})",
                scope.spell(ty),
                scope.spell_all(arguments)
            );
            fixed_count = fixed.len();
            extra.iter().try_for_each(|&ty| scope.sized(ty))?;
            let callee = body.as_constant(operands[0]);
            let (declared, family) = callee.and_then(|callee| scope.declared_intrinsic(callee)).unzip();
            match declared {
                Some(_) if family == Some(Family::Gpu) => {}
                Some(declared) => scope.same("the type that an intrinsic is called with", ty, declared)?,
                None => {
                    ensure!(!fixed.contains(&Type::METADATA), "only intrinsics take metadata");
                    let is_result = |index| details.attributes.param(index).has(Known::StructRet);
                    ensure!(
                        !(fixed.len()..arguments.len()).any(is_result),
                        "a variadic argument cannot be `sret`"
                    );
                }
            }
            if family == Some(Family::Constrained) {
                operands.iter().filter_map(|&operand| body.as_constant(operand)).try_for_each(constraint)?;
            }
            let is_callbr = matches!(data.op, Op::CallBr(_));
            match callee.map(|callee| &callee.kind) {
                Some(ConstantKind::Asm(code)) => {
                    scope.assembly(code, signature, if is_callbr { targets - 1 } else { 0 })?
                }
                _ => ensure!(
                    !is_callbr || family == Some(Family::Gpu),
                    "`callbr` can only call inline assembly"
                ),
            }
        }
        if data.details != DetailsId::NONE {
            scope.attribute_places(&details.attributes, data.ty, arguments, fixed_count)?;
            scope.convention(details.convention)?;
        }
        if data.flags.contains(Flags::MUSTTAIL) {
            self.must_tail(inst, details.convention, rest)
        } else {
            Ok(())
        }
    }

    fn must_tail(&self, call: Inst, convention: Convention, rest: &[Inst]) -> Check {
        const SWIFT_TAIL: Convention = Convention(20);
        let body = self.body;
        let (mut result, mut returns) = (Value::from(call), false);
        for &next in rest {
            match (body[next].op, body.checked_operands(&body[next]).unwrap_or_default()) {
                (Op::DebugRecord(..), _) => {}
                (Op::Cast(crate::CastOp::Bitcast), &[value]) if value == result => result = next.into(),
                (op, returned) => {
                    returns = op == Op::Ret && returned.iter().all(|&value| value == result);
                    break;
                }
            }
        }
        ensure!(returns, "a `musttail` call must be followed by a `ret` of its result");
        let callee = body[call].op.callee_type().and_then(|ty| self.scope.types.signature(ty));
        let may_differ = matches!(convention, Convention::TAIL | SWIFT_TAIL);
        ensure!(
            callee.is_some_and(|callee| {
                callee == self.signature || may_differ && callee.result == self.signature.result
            }),
            "a `musttail` call must have the type of its caller"
        );
        Ok(())
    }

    pub(super) fn debug_record(
        &self,
        data: &InstData,
        operands: &[Value],
        kind: RecordKind,
        list: Option<u16>,
    ) -> Check {
        let fits = data.ty == Type::VOID && !self.operand_types.contains(&Type::LABEL);
        ensure!(fits, "`#{}` cannot take ({})", kind.keyword(), self.scope.spell_all(&self.operand_types));
        record_flaw(self.body, operands, kind, list)
            .map_or(Ok(()), |part| Err(fault!("`#{}` lacks its {part}", kind.keyword())))
    }
}

/// What a debug record with these operands lacks, if anything.
pub(crate) fn record_flaw(
    body: &Body,
    operands: &[Value],
    kind: RecordKind,
    list: Option<u16>,
) -> Option<&'static str> {
    // The kind of node that each operand after the location is. The empty one stands for any value.
    let shape: &[&str] = match kind {
        RecordKind::Label => &["DILabel", "DILocation"],
        RecordKind::Assign => {
            &["DILocalVariable", "DIExpression", "DIAssignID", "", "DIExpression", "DILocation"]
        }
        _ => &["DILocalVariable", "DIExpression", "DILocation"],
    };
    let locations = if kind == RecordKind::Label { 0 } else { list.map_or(1, usize::from) };
    if kind == RecordKind::Label && list.is_some() || operands.len() != locations + shape.len() {
        return Some("number of operands");
    }
    let node = |operand| match &body.as_constant(operand)?.kind {
        ConstantKind::Metadata(metadata) => Some(metadata.node()),
        _ => None,
    };
    let is_location = |&operand: &Value| {
        node(operand).is_none_or(|node| match node.kind.as_str() {
            Node::BARE => true,
            "DIArgList" => list.is_none(),
            kind => kind.is_empty() && node.operands.is_empty() && list.is_none(),
        })
    };
    if !operands[..locations].iter().all(is_location) {
        return Some("value");
    }
    let is_missing = |&(&operand, &expected): &(&Value, &&str)| {
        !expected.is_empty() && node(operand).is_none_or(|node| node.kind != expected)
    };
    operands[locations..].iter().zip(shape).find(is_missing).map(|(_, &expected)| expected)
}

/// Checks an argument of a constrained operation, if it is metadata.
fn constraint(argument: &Constant) -> Check {
    let ConstantKind::Metadata(metadata) = &argument.kind else { return Ok(()) };
    let text = metadata.node().operands.first().and_then(|operand| operand.as_bytes()).unwrap_or_default();
    let text = String::from_utf8_lossy(text);
    let is_known = match text.split_once('.') {
        Some(("round", mode)) => {
            matches!(mode, "dynamic" | "tonearest" | "tonearestaway" | "downward" | "upward" | "towardzero")
        }
        Some(("fpexcept", behavior)) => matches!(behavior, "ignore" | "maytrap" | "strict"),
        _ => crate::FloatPredicate::from_keyword(&text).is_some(),
    };
    ensure!(is_known, "{text:?} is no rounding mode, exception behavior or comparison");
    Ok(())
}

impl Scope<'_> {
    /// Checks that the constraints of inline assembly account for its results, arguments and indirect targets.
    fn assembly(self, assembly: &InlineAsm, signature: &Signature, targets: usize) -> Check {
        let (mut outputs, mut inputs, mut labels, mut is_in_outputs) = (0, 0, 0, true);
        for constraint in assembly.constraints.split(',') {
            let is_output = constraint.starts_with('=');
            ensure!(
                is_in_outputs || !is_output,
                "the outputs of assembly must come first among its constraints"
            );
            is_in_outputs = is_output;
            match constraint.as_bytes() {
                [] | [b'~', b'{', .., b'}'] => {}
                [b'~', ..] => return Err(fault!("the constraint {constraint:?} lacks its braces")),
                [b'!', ..] => labels += 1,
                [b'=', b'*', ..] => inputs += 1,
                [b'=', ..] => outputs += 1,
                _ => inputs += 1,
            }
        }
        let results = match self.types.kind(signature.result) {
            Some(TypeKind::Struct(shape)) => {
                shape.fields.as_ref().map(|fields| fields.len()).filter(|&count| count > 1)
            }
            _ => Some(usize::from(signature.result != Type::VOID)),
        };
        ensure!(
            (results, signature.params.len(), targets) == (Some(outputs), inputs, labels)
                && !signature.variadic,
            "the call does not fit the constraints of its assembly: {outputs} outputs, {inputs} inputs, {labels} labels"
        );
        Ok(())
    }

    /// Checks the bundles of `llvm.assume` that optimizers read.
    fn assumptions(self, bundles: &[Bundle], mut inputs: &[Type]) -> Check {
        for Bundle { tag, inputs: count } in bundles {
            let own = inputs.split_off(..*count as usize).unwrap_or_default();
            let fits = match (tag.as_str(), own) {
                ("align", [pointer, numbers @ ..]) => {
                    pointer.is_pointer()
                        && matches!(numbers.len(), 1 | 2)
                        && numbers.iter().all(|ty| ty.is_int())
                }
                ("dereferenceable", [pointer, size]) => pointer.is_pointer() && size.is_int(),
                ("nonnull", [pointer]) => pointer.is_pointer(),
                (tag, _) => !matches!(tag, "align" | "dereferenceable" | "nonnull"),
            };
            ensure!(fits, "the assumption {tag:?} cannot take ({})", self.spell_all(own));
        }
        Ok(())
    }
}
