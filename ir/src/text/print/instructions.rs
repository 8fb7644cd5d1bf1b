//! Instructions. One whose operands do not fit its opcode is printed as a plain list, for debugging.

use super::writer::{Hole, Named, Quoted, When, Writer};
use crate::{Access, Body, Constant, Flags, Inst, Intrinsic, Op, Ordering, Overload, Type, TypeKind, Value};

impl Writer<'_> {
    pub(super) fn instruction(&mut self, body: &Body, inst: Inst) {
        let (data, operands) = (&body[inst], body.operands(inst));
        match (data.op, operands) {
            (Op::DebugRecord(..), _) if self.is_undescribed => return,
            (Op::DebugRecord(kind, list), _) => {
                return self.debug_record(body, kind.keyword(), list, operands);
            }
            // LLVM 22 wants a lifetime marker on an alloca itself, and a marker is only a hint.
            (Op::Intrinsic(Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd), &[object, ..])
                if body.contains(object) && !matches!(body.definition(object), Some((Op::Alloca(..), _))) =>
            {
                return;
            }
            _ => put!(self, "  "),
        }
        if data.ty != Type::VOID {
            self.local("%", inst.into());
            put!(self, " = ");
        }
        match data.op {
            Op::Call(_) | Op::Invoke(_) | Op::CallBr(_) | Op::Intrinsic(_) => self.call(body, inst),
            Op::Unreachable => put!(self, "unreachable"),
            op => {
                self.opcode(op, data.flags);
                self.operation(body, inst);
            }
        }
        self.attachments(&body.details(inst).attachments, ", ");
        put!(self, "\n");
    }

    /// What follows the opcode and its flags.
    fn operation(&mut self, body: &Body, inst: Inst) {
        let (data, operands) = (&body[inst], body.operands(inst));
        match (data.op, operands) {
            (op @ (Op::Binary(_) | Op::ICmp(_) | Op::FCmp(_)), &[left, right]) => {
                match op {
                    Op::ICmp(predicate) => put!(self, predicate.keyword(), " "),
                    Op::FCmp(predicate) => put!(self, predicate.keyword(), " "),
                    _ => {}
                }
                self.typed(body, left);
                put!(self, ", ");
                self.value(body, right);
            }
            (op @ (Op::Cast(_) | Op::VaArg), _) => {
                self.all_typed(body, operands);
                put!(self, if op == Op::VaArg { ", " } else { " to " }, data.ty);
            }
            (Op::Phi, _) => {
                put!(self, data.ty, " ");
                self.list(body.incoming(inst), |writer, (value, from)| {
                    put!(writer, "[ ");
                    writer.value(body, value);
                    writer.local(", %", from.into());
                    put!(writer, " ]");
                });
            }
            (Op::Alloca(object, align), &[count]) => {
                put!(self, object);
                if !body.contains(count) || body.as_constant(count) != Some(&Constant::bits(Type::I32, 1)) {
                    put!(self, ", ");
                    self.typed(body, count);
                }
                put!(self, ", ", align);
                self.address_space(data.ty.address_space().unwrap_or(0), false, ", ", "");
            }
            (
                op @ (Op::Load(access)
                | Op::Store(access)
                | Op::CmpXchg(access, _)
                | Op::AtomicRmw(_, access)),
                _,
            ) => {
                self.access(body, inst, op, access);
            }
            (Op::Fence(ordering), _) => self.ordering(body, inst, ordering),
            (Op::Gep(element), _) => {
                put!(self, element, ", ");
                self.all_typed(body, operands);
            }
            (op @ (Op::ExtractValue | Op::InsertValue), [_, _, ..]) => {
                let (values, indices) = operands.split_at(if op == Op::ExtractValue { 1 } else { 2 });
                self.all_typed(body, values);
                for &index in indices {
                    put!(self, ", ", body.contains(index).then(|| body.as_u64(index)).flatten());
                }
            }
            (Op::LandingPad, _) => {
                put!(self, data.ty, When(data.flags.contains(Flags::CLEANUP), "\n          cleanup"));
                for &clause in operands {
                    let is_filter = type_of(body, clause).is_aggregate();
                    put!(self, "\n          ", if is_filter { "filter " } else { "catch " });
                    self.typed(body, clause);
                }
            }
            (Op::Ret, []) => put!(self, "void"),
            (Op::Switch, [_, _, cases @ ..]) => {
                self.all_typed(body, &operands[..2]);
                put!(self, " [\n");
                for case in cases.chunks(2) {
                    put!(self, "    ");
                    self.all_typed(body, case);
                    put!(self, "\n");
                }
                put!(self, "  ]");
            }
            (Op::IndirectBr, [address, targets @ ..]) => {
                self.typed(body, *address);
                put!(self, ", [");
                self.all_typed(body, targets);
                put!(self, "]");
            }
            _ => self.all_typed(body, operands),
        }
    }

    fn access(&mut self, body: &Body, inst: Inst, op: Op, access: Access) {
        let is_load_or_store = matches!(op, Op::Load(_) | Op::Store(_));
        put!(
            self,
            When(is_load_or_store && access.ordering.is_some(), "atomic "),
            When(access.volatile, "volatile ")
        );
        match op {
            Op::Load(_) => put!(self, body[inst].ty, ", "),
            Op::AtomicRmw(update, _) => put!(self, update.keyword(), " "),
            _ => {}
        }
        self.all_typed(body, body.operands(inst));
        if let Some(ordering) = access.ordering {
            put!(self, " ");
            self.ordering(body, inst, ordering);
        }
        if let Op::CmpXchg(_, failure) = op {
            put!(self, " ", failure.keyword());
        }
        put!(self, ", ", access.align);
    }

    fn ordering(&mut self, body: &Body, inst: Inst, ordering: Ordering) {
        if let Some(scope) = &body.details(inst).sync_scope {
            put!(self, "syncscope(", Quoted(scope.as_bytes()), ") ");
        }
        put!(self, ordering.keyword());
    }

    fn call(&mut self, body: &Body, inst: Inst) {
        let (data, details, operands) = (&body[inst], body.details(inst), body.operands(inst));
        for (flag, keyword) in
            [(Flags::TAIL, "tail "), (Flags::MUSTTAIL, "musttail "), (Flags::NOTAIL, "notail ")]
        {
            put!(self, When(data.flags.contains(flag), keyword));
        }
        self.opcode(data.op, data.flags);
        self.convention(details.convention);
        self.attributes(details.attributes.result(), "", " ");

        let (arguments, mut rest) = (body.arguments(inst), operands);
        let signature = data.op.callee_type().and_then(|ty| self.globals.module.types().signature(ty));
        let is_variadic = signature.is_some_and(|signature| signature.variadic);
        if let Op::Intrinsic(intrinsic) = data.op {
            put!(self, data.ty, " ");
            self.intrinsic(intrinsic, data.ty, arguments.iter().map(|&value| type_of(body, value)).collect());
        } else if let Some(&callee) = rest.split_off_first() {
            let space = type_of(body, callee).address_space().unwrap_or(0);
            self.address_space(space, self.globals.has_program_space, "", " ");
            put!(self, data.op.callee_type().filter(|_| is_variadic).unwrap_or(data.ty), " ");
            self.value(body, callee);
        }
        put!(self, "(");
        self.list(arguments.iter().enumerate(), |writer, (position, &argument)| {
            put!(writer, type_of(body, argument));
            writer.attributes(details.attributes.param(position), " ", "");
            put!(writer, " ");
            writer.value(body, argument);
        });
        let forwards = is_variadic && data.flags.contains(Flags::MUSTTAIL);
        put!(self, When(forwards, (When(!arguments.is_empty(), ", "), "...")), ")");
        self.group(details.attributes.function());

        rest = rest.get(arguments.len()..).unwrap_or_default();
        if !details.bundles.is_empty() {
            put!(self, " [ ");
            self.list(&details.bundles, |writer, bundle| {
                put!(writer, Quoted(bundle.tag.as_bytes()), "(");
                writer.all_typed(body, rest.split_off(..bundle.inputs as usize).unwrap_or_default());
                put!(writer, ")");
            });
            put!(self, " ]");
        }
        if let [normal, others @ ..] = rest {
            let is_invoke = matches!(data.op, Op::Invoke(_));
            put!(self, "\n          to ");
            self.typed(body, *normal);
            put!(self, if is_invoke { " unwind " } else { " [" });
            self.all_typed(body, others);
            put!(self, When(!is_invoke, "]"));
        }
    }

    /// Writes an intrinsic's full name, and asks for its declaration.
    fn intrinsic(&mut self, intrinsic: Intrinsic, result: Type, arguments: Vec<Type>) {
        let (types, mut name) = (self.globals.module.types(), String::from(intrinsic.keyword()));
        let mut suffix = |ty| name.extend([".", &types.mangled(ty)]);
        for overload in intrinsic.overloads() {
            match (*overload, types.kind(result)) {
                (Overload::Arg(position), _) => {
                    arguments.get(usize::from(position)).copied().into_iter().for_each(&mut suffix)
                }
                (Overload::Result, Some(TypeKind::Struct(shape))) => {
                    shape.fields.iter().flatten().copied().for_each(&mut suffix)
                }
                (Overload::Result, _) => suffix(result),
            }
        }
        let declaration = Self::capture(self.globals, |writer| {
            put!(writer, "\ndeclare ", result, " ", Named("@", &name), "(");
            writer.list(arguments, |writer, ty| put!(writer, ty));
            put!(writer, ")\n");
        });
        put!(self, Named("@", &name), Hole::Intrinsic(Box::new((name, declaration))));
    }

    fn debug_record(&mut self, body: &Body, keyword: &str, list: Option<u16>, mut operands: &[Value]) {
        let operand = |writer: &mut Self, &value: &Value| match type_of(body, value) {
            Type::METADATA => writer.value(body, value),
            _ => writer.typed(body, value),
        };
        put!(self, "    #", keyword, "(");
        if let Some(count) = list {
            put!(self, "!DIArgList(");
            self.list(operands.split_off(..usize::from(count)).unwrap_or_default(), operand);
            put!(self, "), ");
        }
        self.list(operands, operand);
        put!(self, ")\n");
    }

    #[inline]
    fn all_typed(&mut self, body: &Body, values: &[Value]) {
        self.list(values, |writer, &value| writer.typed(body, value));
    }

    pub(super) fn typed(&mut self, body: &Body, value: Value) {
        put!(self, type_of(body, value), " ");
        self.value(body, value);
    }

    fn value(&mut self, body: &Body, value: Value) {
        match body.contains(value).then(|| body.as_constant(value)).flatten() {
            Some(constant) => put!(self, constant),
            None => self.local("%", value),
        }
    }
}

#[inline]
fn type_of(body: &Body, value: Value) -> Type {
    if body.contains(value) { body.type_of(value) } else { Type::VOID }
}
