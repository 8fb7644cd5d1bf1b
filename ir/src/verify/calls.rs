//! Calls of every kind, and debug records.

use super::body::Sweep;
use super::{Check, Scope};
use crate::metadata::Node;
use crate::{
    Bundle, ConstantKind, Convention, DetailsId, Flags, InlineAsm, Inst, InstData, Intrinsic, Op, RecordKind,
    Signature, Type, TypeKind, Value,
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

        if let Op::Intrinsic(intrinsic) = data.op {
            scope.intrinsic(intrinsic, data.ty, arguments, &|index| body.as_constant(operands[index]))?;
            if intrinsic == Intrinsic::Assume {
                scope.assumptions(&details.bundles, inputs)?;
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
            extra.iter().try_for_each(|&ty| scope.sized(ty))?;
            let callee = body.as_constant(operands[0]);
            match callee.and_then(|callee| scope.declared_intrinsic(callee)) {
                Some(declared) => scope.same("the type that an intrinsic is called with", ty, declared)?,
                None => ensure!(!fixed.contains(&Type::METADATA), "only intrinsics take metadata"),
            }
            let is_callbr = matches!(data.op, Op::CallBr(_));
            match callee.map(|callee| &callee.kind) {
                Some(ConstantKind::Asm(code)) => {
                    scope.assembly(code, signature, if is_callbr { targets - 1 } else { 0 })?
                }
                _ => ensure!(!is_callbr, "`callbr` can only call inline assembly"),
            }
        }
        if data.details != DetailsId::NONE {
            scope.attribute_places(&details.attributes, data.ty, arguments)?;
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
        // The kind of node that each operand after the location is. The empty one stands for any value.
        let shape: &[&str] = match kind {
            RecordKind::Label => &["DILabel", "DILocation"],
            RecordKind::Assign => {
                &["DILocalVariable", "DIExpression", "DIAssignID", "", "DIExpression", "DILocation"]
            }
            _ => &["DILocalVariable", "DIExpression", "DILocation"],
        };
        let locations = if kind == RecordKind::Label { 0 } else { list.map_or(1, usize::from) };
        let fits = data.ty == Type::VOID
            && (kind != RecordKind::Label || list.is_none())
            && operands.len() == locations + shape.len()
            && !self.operand_types.contains(&Type::LABEL);
        ensure!(fits, "`#{}` cannot take ({})", kind.keyword(), self.scope.spell_all(&self.operand_types));
        let node = |operand| match &self.body.as_constant(operand)?.kind {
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
        ensure!(operands[..locations].iter().all(is_location), "`#{}` must describe a value", kind.keyword());
        for (&operand, &expected) in operands[locations..].iter().zip(shape) {
            let is_expected = expected.is_empty() || node(operand).is_some_and(|node| node.kind == expected);
            ensure!(is_expected, "`#{}` lacks its {expected}", kind.keyword());
        }
        Ok(())
    }
}

impl Scope<'_> {
    /// Checks that the constraints of inline assembly account for its results, arguments and indirect targets.
    fn assembly(self, assembly: &InlineAsm, signature: &Signature, targets: usize) -> Check {
        let (mut outputs, mut inputs, mut labels) = (0, 0, 0);
        for constraint in assembly.constraints.split(',') {
            match constraint.as_bytes() {
                [] | [b'~', ..] => {}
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
