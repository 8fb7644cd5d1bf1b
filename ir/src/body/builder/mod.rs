//! Appends instructions to a body, working out their types.

mod calls;
mod memory;

use smallvec::SmallVec;

use super::{Block, Body, Details, DetailsId, Inst, InstData, Value};
use crate::metadata::{Node, Operand};
use crate::{
    Access, Align, BinaryOp, CastOp, Constant, ConstantKind, Flags, FloatPredicate, IntPredicate, Intrinsic,
    Label, Metadata, Name, Op, SymbolId, Type, Types,
};

/// Appends instructions to one block of a body at a time.
///
/// It checks nothing: ill-typed code is reported by the verifier, which runs before anything is
/// published. With [variables](Self::variable), nobody has to build SSA form by hand.
///
/// ```
/// use jit_host_ir::{Body, Builder, Type, Types};
///
/// let types = Types::new();
/// let mut body = Body::new([Type::I64]);
/// let mut build = Builder::new(&types, &mut body);
/// let (x, three) = (build.param(0), build.int(Type::I64, 3));
/// let tripled = build.mul(x, three);
/// build.ret(tripled);
/// assert_eq!(body.size(), 2);
/// ```
pub struct Builder<'a> {
    /// The body under construction.
    pub body: &'a mut Body,
    /// The context of its types.
    pub types: &'a Types,
    /// The block that instructions are appended to.
    pub block: Block,
    /// The details that new instructions get, such as a source location.
    pub details: DetailsId,
}

/// A local variable that can be assigned any number of times. Compiling turns it into SSA values.
#[derive(Clone, Copy, Debug)]
pub struct Variable {
    slot: Value,
    ty: Type,
}

macro_rules! binary_shorthands {
    ($($method:ident: $op:ident),*) => {$(
        #[doc = concat!("`", stringify!($method), "`")]
        pub fn $method(&mut self, left: Value, right: Value) -> Value {
            self.binary(BinaryOp::$op, left, right)
        }
    )*};
}

impl<'a> Builder<'a> {
    /// A builder at the end of the entry block.
    pub fn new(types: &'a Types, body: &'a mut Body) -> Self {
        Self::at(types, body, Block::ENTRY)
    }

    /// A builder at the end of this block.
    pub fn at(types: &'a Types, body: &'a mut Body, block: Block) -> Self {
        Self { body, types, block, details: DetailsId::NONE }
    }

    /// Builds code in the middle of a block, from this position on.
    pub fn insert_at<T>(
        types: &Types,
        body: &mut Body,
        (block, position): (Block, usize),
        build: impl FnOnce(&mut Builder<'_>) -> T,
    ) -> T {
        let before = body.insts(block).len();
        let outcome = build(&mut Builder::at(types, body, block));
        let added = body.insts(block).len() - before;
        body.insts_mut(block)[position..].rotate_right(added);
        outcome
    }

    /// Adds an empty block, and stays in the current one.
    pub fn add_block(&mut self) -> Block {
        self.body.add_block()
    }

    /// Goes on at the end of another block.
    pub fn switch_to(&mut self, block: Block) {
        self.block = block;
    }

    /// Does the current block have its terminator?
    pub fn is_terminated(&self) -> bool {
        self.body.terminator(self.block).is_some()
    }

    /// Appends any instruction. Every other method is a shorthand for this one.
    #[inline]
    pub fn inst(&mut self, op: Op, ty: Type, operands: &[Value]) -> Inst {
        let mut data = InstData::new(op, ty);
        data.details = self.details;
        self.body.push(self.block, data, operands)
    }

    /// The parameter at this position.
    pub fn param(&self, index: u32) -> Value {
        Value::param(index)
    }

    /// A constant.
    pub fn constant(&mut self, constant: Constant) -> Value {
        self.body.constant(constant)
    }

    /// An integer, or a vector with that integer in every lane.
    pub fn int(&mut self, ty: Type, value: i64) -> Value {
        self.constant(Constant::splat(self.types, ty, Constant::int(self.types.lane_type(ty), value)))
    }

    /// A `double`.
    pub fn f64(&mut self, value: f64) -> Value {
        self.constant(Constant::f64(value))
    }

    /// The address of a symbol in address space 0.
    pub fn symbol(&mut self, symbol: SymbolId) -> Value {
        self.constant(Constant::symbol(symbol))
    }

    /// Declares a variable. It has no value until it is [set](Self::set).
    pub fn variable(&mut self, ty: Type) -> Variable {
        Variable { slot: self.alloca(ty), ty }
    }

    /// A variable's value at this point.
    pub fn get(&mut self, variable: Variable) -> Value {
        self.load(variable.ty, variable.slot)
    }

    /// Assigns a variable.
    pub fn set(&mut self, variable: Variable, value: Value) {
        self.store(value, variable.slot);
    }

    /// An arithmetic or bitwise operation.
    pub fn binary(&mut self, op: BinaryOp, left: Value, right: Value) -> Value {
        self.inst(Op::Binary(op), self.body.type_of(left), &[left, right]).into()
    }

    binary_shorthands!(add: Add, sub: Sub, mul: Mul, and: And, or: Or, xor: Xor, shl: Shl, lshr: LShr, ashr: AShr);
    binary_shorthands!(sdiv: SDiv, udiv: UDiv, srem: SRem, urem: URem, fadd: FAdd, fsub: FSub, fmul: FMul, fdiv: FDiv);
    binary_shorthands!(frem: FRem);

    /// `fneg`
    pub fn fneg(&mut self, value: Value) -> Value {
        self.inst(Op::FNeg, self.body.type_of(value), &[value]).into()
    }

    /// `freeze`
    pub fn freeze(&mut self, value: Value) -> Value {
        self.inst(Op::Freeze, self.body.type_of(value), &[value]).into()
    }

    /// Adds flags, such as `nsw`, `inbounds` or `fast`, to the instruction that gives a value. Returns that value.
    pub fn with_flags(&mut self, value: Value, flags: Flags) -> Value {
        if let Some(inst) = value.as_inst() {
            self.body[inst].flags |= flags;
        }
        value
    }

    /// Changes one instruction's attributes, metadata or other details.
    pub fn amend(&mut self, inst: Inst, change: impl FnOnce(&mut Details)) {
        let mut details = self.body.details(inst).clone();
        change(&mut details);
        self.body[inst].details = self.body.add_details(details);
    }

    /// Compares integers or pointers.
    pub fn icmp(&mut self, predicate: IntPredicate, left: Value, right: Value) -> Value {
        self.compare(Op::ICmp(predicate), left, right)
    }

    /// Compares floating-point values.
    pub fn fcmp(&mut self, predicate: FloatPredicate, left: Value, right: Value) -> Value {
        self.compare(Op::FCmp(predicate), left, right)
    }

    fn compare(&mut self, op: Op, left: Value, right: Value) -> Value {
        self.inst(op, self.types.with_lane_type(self.body.type_of(left), Type::I1), &[left, right]).into()
    }

    /// Converts a value to another type.
    pub fn cast(&mut self, op: CastOp, value: Value, ty: Type) -> Value {
        self.inst(Op::Cast(op), ty, &[value]).into()
    }

    /// Truncates an integer to `ty`, or widens it with `extend`, or leaves it as it is.
    pub fn resize(&mut self, extend: CastOp, value: Value, ty: Type) -> Value {
        let width = |ty| self.types.lane_type(ty).int_bits();
        match width(self.body.type_of(value)).cmp(&width(ty)) {
            std::cmp::Ordering::Less => self.cast(extend, value, ty),
            std::cmp::Ordering::Equal => value,
            std::cmp::Ordering::Greater => self.cast(CastOp::Trunc, value, ty),
        }
    }

    /// Chooses between two values without branching.
    pub fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        self.inst(Op::Select, self.body.type_of(if_true), &[condition, if_true, if_false]).into()
    }

    /// A phi. Later edges are added with [`Body::extend_operands`].
    pub fn phi(&mut self, ty: Type, incoming: &[(Value, Block)]) -> Inst {
        let operands: SmallVec<[Value; 8]> =
            incoming.iter().flat_map(|&(value, from)| [value, from.into()]).collect();
        self.inst(Op::Phi, ty, &operands)
    }

    /// Reserves one object in the function's frame, wherever the builder stands.
    pub fn alloca(&mut self, ty: Type) -> Value {
        let (op, one) = (Op::Alloca(ty, self.natural(ty).align), self.int(Type::I32, 1));
        let slot = self.body.create(InstData::new(op, Type::PTR), &[one]);
        self.body.insts_mut(Block::ENTRY).insert(0, slot);
        slot.into()
    }

    /// Loads from an address that is aligned for the type.
    pub fn load(&mut self, ty: Type, address: Value) -> Value {
        self.inst(Op::Load(self.natural(ty)), ty, &[address]).into()
    }

    /// Stores to an address that is aligned for the value's type.
    pub fn store(&mut self, value: Value, address: Value) -> Inst {
        self.inst(Op::Store(self.natural(self.body.type_of(value))), Type::VOID, &[value, address])
    }

    fn natural(&self, ty: Type) -> Access {
        Access::plain(self.types.layout(ty).map_or(Align::ONE, |layout| layout.align))
    }

    /// `getelementptr` with scalar indices.
    pub fn gep(&mut self, element: Type, base: Value, indices: &[Value]) -> Value {
        self.inst(Op::Gep(element), self.body.type_of(base), &joined(&[&[base], indices])).into()
    }

    /// The address of one field of the struct at `base`.
    pub fn field(&mut self, structure: Type, base: Value, index: u32) -> Value {
        let indices = [0, index].map(|index| self.int(Type::I32, index.into()));
        let address = self.gep(structure, base, &indices);
        self.with_flags(address, Flags::INBOUNDS)
    }

    /// The address `bytes` beyond `base`.
    pub fn offset(&mut self, base: Value, bytes: i64) -> Value {
        if bytes == 0 {
            return base;
        }
        let bytes = self.int(Type::I64, bytes);
        self.gep(Type::I8, base, &[bytes])
    }

    /// One member of a struct or an array.
    pub fn extract_value(&mut self, aggregate: Value, index: u32) -> Value {
        let ty = self.types.member(self.body.type_of(aggregate), index.into()).unwrap_or(Type::VOID);
        let index = self.int(Type::I32, index.into());
        self.inst(Op::ExtractValue, ty, &[aggregate, index]).into()
    }

    /// A struct or an array with one member replaced.
    pub fn insert_value(&mut self, aggregate: Value, value: Value, index: u32) -> Value {
        let index = self.int(Type::I32, index.into());
        self.inst(Op::InsertValue, self.body.type_of(aggregate), &[aggregate, value, index]).into()
    }

    /// One lane of a vector.
    pub fn extract_element(&mut self, vector: Value, index: Value) -> Value {
        self.inst(Op::ExtractElement, self.types.lane_type(self.body.type_of(vector)), &[vector, index])
            .into()
    }

    /// A vector with one lane replaced.
    pub fn insert_element(&mut self, vector: Value, value: Value, index: Value) -> Value {
        self.inst(Op::InsertElement, self.body.type_of(vector), &[vector, value, index]).into()
    }

    /// The lanes of two vectors that `mask`, a constant vector of `i32`, picks.
    pub fn shuffle(&mut self, first: Value, second: Value, mask: Value) -> Value {
        let lane = self.types.lane_type(self.body.type_of(first));
        let ty = self.types.with_lane_type(self.body.type_of(mask), lane);
        self.inst(Op::ShuffleVector, ty, &[first, second, mask]).into()
    }

    /// The address of a block, for [`Self::indirect_branch`]. `function` is the one that gets this body.
    pub fn block_address(&mut self, function: SymbolId, block: Block) -> Constant {
        let unused = || Label(self.body.labels().map(|(label, _)| label.0 + 1).max().unwrap_or(0));
        let label = self.body.label(block).unwrap_or_else(unused);
        self.body.set_label(block, Some(label));
        Constant { ty: Type::PTR, kind: ConstantKind::BlockAddress(function, label) }
    }

    /// Ends the block by going to the one of these targets that has this address.
    pub fn indirect_branch(&mut self, address: Value, targets: &[Block]) {
        let operands: Vec<_> =
            [address].into_iter().chain(targets.iter().map(|&target| target.into())).collect();
        self.inst(Op::IndirectBr, Type::VOID, &operands);
    }

    /// Ends the block by returning a value, or `None` for nothing.
    pub fn ret(&mut self, value: impl Into<Option<Value>>) {
        self.inst(Op::Ret, Type::VOID, value.into().as_slice());
    }

    /// Ends the block by going to another.
    pub fn jump(&mut self, target: Block) {
        self.inst(Op::Jump, Type::VOID, &[target.into()]);
    }

    /// Ends the block by going to one of two others.
    pub fn branch(&mut self, condition: Value, if_true: Block, if_false: Block) {
        self.inst(Op::Branch, Type::VOID, &[condition, if_true.into(), if_false.into()]);
    }

    /// Ends the block by going to the target of the case that equals `value`.
    pub fn switch(&mut self, value: Value, default: Block, cases: &[(i64, Block)]) {
        let ty = self.body.type_of(value);
        let mut operands = vec![value, default.into()];
        operands.extend(cases.iter().flat_map(|&(case, target)| [self.int(ty, case), target.into()]));
        self.inst(Op::Switch, Type::VOID, &operands);
    }

    /// Ends the block with a promise that control never gets here.
    pub fn unreachable(&mut self) {
        self.inst(Op::Unreachable, Type::VOID, &[]);
    }

    /// Ends the block with a fault that the host reports.
    pub fn trap(&mut self) {
        self.intrinsic(Intrinsic::Trap, Type::VOID, &[]);
        self.unreachable();
    }
}

/// Structured control flow. Each method goes on in a new block after its construct.
impl Builder<'_> {
    /// Builds code that runs only if `condition` holds. It may end its last block, as by returning.
    pub fn if_then(&mut self, condition: Value, then: impl FnOnce(&mut Self)) {
        let (inside, after) = (self.add_block(), self.add_block());
        self.branch(condition, inside, after);
        self.switch_to(inside);
        then(self);
        self.fall_into(after);
    }

    /// Builds a loop over the signed integers from `start` up to `end`, which is left out.
    ///
    /// ```
    /// use jit_host_ir::{Body, Builder, Type, Types};
    ///
    /// let (types, mut body) = (Types::new(), Body::new([Type::I64]));
    /// let mut build = Builder::new(&types, &mut body);
    /// let (sum, zero) = (build.variable(Type::I64), build.int(Type::I64, 0));
    /// build.set(sum, zero);
    /// build.for_range(zero, build.param(0), |build, number| {
    ///     let before = build.get(sum);
    ///     let after = build.add(before, number);
    ///     build.set(sum, after);
    /// });
    /// let total = build.get(sum);
    /// build.ret(total);
    /// ```
    pub fn for_range(&mut self, start: Value, end: Value, each: impl FnOnce(&mut Self, Value)) {
        let (ty, before, header) = (self.body.type_of(start), self.block, self.add_block());
        self.fall_into(header);
        let counter = self.phi(ty, &[(start, before)]);
        let goes_on = self.icmp(IntPredicate::Slt, counter.into(), end);
        self.if_then(goes_on, |build| {
            each(build, counter.into());
            if !build.is_terminated() {
                let one = build.int(ty, 1);
                let next = build.add(counter.into(), one);
                build.body.extend_operands(counter, &[next, build.block.into()]);
                build.jump(header);
            }
        });
    }

    /// Goes on in `block`, to which the current block leads unless it has ended.
    pub fn fall_into(&mut self, block: Block) {
        if !self.is_terminated() {
            self.jump(block);
        }
        self.switch_to(block);
    }
}

/// Source locations, which backtraces and debuggers show.
impl Builder<'_> {
    /// Says where the function is defined. New instructions belong to that line until [`Self::set_line`].
    pub fn set_source(&mut self, function: &str, file: &str, line: u32) {
        let text = |text: &str| Operand::String(text.as_bytes().into());
        let words = |words| Operand::Words(Name::new_static(words));
        let child = |kind, distinct, fields: &[_]| Operand::Foreign(debug_node(kind, distinct, fields));
        let file = child("DIFile", false, &[("filename", text(file)), ("directory", text(""))]);
        let unit = [
            ("language", words("DW_LANG_C")),
            ("file", file.clone()),
            ("emissionKind", words("LineTablesOnly")),
        ];
        let subprogram = [
            ("name", text(function)),
            ("scope", file.clone()),
            ("file", file),
            ("line", Operand::Number(line.into())),
            ("type", child("DISubroutineType", false, &[("types", Operand::Null)])),
            ("spFlags", words("DISPFlagDefinition")),
            ("unit", child("DICompileUnit", true, &unit)),
        ];
        self.body.set_attachments((DEBUG, debug_node("DISubprogram", true, &subprogram)).into());
        self.set_line(line);
    }

    /// Sets the source line of new instructions. It does nothing in a body without a [source](Self::set_source).
    pub fn set_line(&mut self, line: u32) {
        let Some(scope) = self.body.attachments().get(&DEBUG).cloned() else { return };
        let fields = [("line", Operand::Number(line.into())), ("scope", Operand::Foreign(scope))];
        let attachments = (DEBUG, debug_node("DILocation", false, &fields)).into();
        self.details = self.body.add_details(Details { attachments, ..Details::default() });
    }
}

const DEBUG: Name = Name::new_static("dbg");

fn debug_node(kind: &'static str, distinct: bool, fields: &[(&'static str, Operand)]) -> Metadata {
    Metadata::new(Node {
        kind: Name::new_static(kind),
        distinct,
        labels: Some(fields.iter().map(|&(label, _)| Name::new_static(label)).collect()),
        operands: fields.iter().map(|(_, operand)| operand.clone()).collect(),
    })
}

fn joined(parts: &[&[Value]]) -> SmallVec<[Value; 8]> {
    let mut all = SmallVec::new();
    for part in parts {
        part.iter().for_each(|&value| all.push(value));
    }
    all
}
