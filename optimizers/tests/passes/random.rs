//! Seeded random functions compute the same before and after the passes, in a small interpreter.
//!
//! They mix arithmetic at several widths, branches, counted loops, and accesses that overlap in a local
//! buffer and in the caller's, so that the passes meet shapes that no hand-written case has.

use std::collections::HashMap;

use fastrand::Rng;
use jit_host_ir::{
    BinaryOp, Block, Body, Builder, CastOp, Constant, IntPredicate, Intrinsic, Module, Op, Type, Types,
    Value, ValueKind, fold,
};

use crate::optimized;

const WIDTHS: [Type; 5] = [Type::I1, Type::I8, Type::I16, Type::I32, Type::I64];
const BUFFER: u64 = 24;

#[test]
fn random_functions_keep_their_meaning() {
    let seeds = std::env::var("SEEDS").map_or(300, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let mut rng = Rng::with_seed(seed);
        let (types, params) = (Types::new(), [Type::I64, Type::I64, Type::PTR]);
        let mut module = Module::new(&types, "random");
        let function = module.declare_function("f", types.function(Type::I64, params)).unwrap();
        let mut body = Body::new(params);
        Generator::fill(Builder::new(&types, &mut body), &mut rng);
        module.set_body(function, body).unwrap();
        for passes in ["prepare", ""] {
            let after = optimized(module.clone(), passes);
            for _ in 0..8 {
                let arguments = [interesting(&mut rng), interesting(&mut rng), 0];
                let [expected, actual] =
                    [&module, &after].map(|module| run(&types, module.body(function).unwrap(), arguments));
                assert_eq!(expected, actual, "seed {seed}, {arguments:?}\n{module}\n{after}");
            }
        }
    }
}

fn interesting(rng: &mut Rng) -> u64 {
    let near_power = (1u64 << rng.choice([0, 1, 3, 7, 8, 15, 16, 31, 32, 63]).unwrap()) - rng.u64(0..2);
    [rng.u64(0..4), near_power, near_power.wrapping_neg(), rng.u64(..)][rng.usize(0..4)]
}

struct Generator<'a> {
    build: Builder<'a>,
    rng: &'a mut Rng,
    /// The integers that dominate the current block.
    values: Vec<Value>,
    buffers: [Value; 2],
}

impl<'a> Generator<'a> {
    fn fill(mut build: Builder<'a>, rng: &'a mut Rng) {
        let local = build.alloca(build.types.array(Type::I64, BUFFER / 8));
        let values = vec![Value::param(0), Value::param(1)];
        let mut this = Self { build, rng, values, buffers: [local, Value::param(2)] };
        this.transfer(local, Value::param(2), BUFFER);
        this.statements(3);
        let mut sum = Value::param(0);
        for value in std::mem::take(&mut this.values) {
            let (wide, factor) =
                (this.build.resize(CastOp::ZExt, value, Type::I64), this.build.int(Type::I64, 31));
            let scaled = this.build.mul(sum, factor);
            sum = this.build.add(scaled, wide);
        }
        this.build.ret(sum);
    }

    fn statements(&mut self, depth: u32) {
        for _ in 0..self.rng.usize(1..8) {
            match self.rng.u32(0..12) {
                0..=2 if depth > 0 => self.choice(depth - 1),
                3 if depth > 0 => self.repeat(depth - 1),
                4..=6 => {
                    let ty = WIDTHS[self.rng.usize(1..5)];
                    let (value, address) = (self.operand(ty), self.address(8));
                    self.build.store(value, address);
                }
                7 => {
                    let size = self.rng.u64(0..=16);
                    let (to, from) = (self.address(size), self.address(size));
                    self.transfer(to, from, size);
                }
                _ => {
                    let ty = self.rng.choice(WIDTHS).unwrap();
                    let value = self.expression(ty, 3);
                    self.values.push(value);
                }
            }
        }
    }

    fn choice(&mut self, depth: u32) {
        let (ty, known) = (self.rng.choice(WIDTHS).unwrap(), self.values.len());
        let [one, other, join] = [(); 3].map(|()| self.build.add_block());
        if self.rng.u32(0..4) == 0 {
            let value = self.operand(Type::I8);
            self.build.switch(value, other, &[(0, one), (1, one), (-1, other)]);
        } else {
            let condition = self.expression(Type::I1, 2);
            self.build.branch(condition, one, other);
        }
        let incoming = [one, other].map(|side| {
            self.build.switch_to(side);
            if self.rng.bool() {
                self.statements(depth);
            }
            let value = self.expression(ty, 1);
            self.values.truncate(known);
            self.build.jump(join);
            (value, self.build.block)
        });
        self.build.switch_to(join);
        self.values.push(self.build.phi(ty, &incoming).into());
    }

    fn repeat(&mut self, depth: u32) {
        let [header, inside, after] = [(); 3].map(|()| self.build.add_block());
        let [zero, one, three] = [0, 1, 3].map(|number| self.build.int(Type::I32, number));
        let (limit, before) = (self.operand(Type::I32), self.build.block);
        let limit = self.build.and(limit, three);
        self.build.jump(header);
        self.build.switch_to(header);
        let counter = self.build.phi(Type::I32, &[(zero, before)]);
        let goes_on = self.build.icmp(IntPredicate::Slt, counter.into(), limit);
        self.build.branch(goes_on, inside, after);
        self.values.push(counter.into());
        let known = self.values.len();
        self.build.switch_to(inside);
        self.statements(depth);
        let next = self.build.add(counter.into(), one);
        self.build.body.extend_operands(counter, &[next, self.build.block.into()]);
        self.build.jump(header);
        self.values.truncate(known);
        self.build.switch_to(after);
    }

    fn expression(&mut self, ty: Type, depth: u32) -> Value {
        use BinaryOp::*;
        let (Some(depth), other) = (depth.checked_sub(1), self.rng.choice(WIDTHS).unwrap()) else {
            return self.operand(ty);
        };
        match self.rng.u32(0..10) {
            0..=4 if ty == Type::I1 => {
                let (left, depth) = (self.expression(other, depth), self.rng.u32(0..=depth));
                let right = self.expression(other, depth);
                self.build.icmp(*self.rng.choice(IntPredicate::ALL).unwrap(), left, right)
            }
            0 | 1 => {
                let (left, op) = (
                    self.expression(ty, depth),
                    self.rng.choice([Shl, LShr, AShr, UDiv, SDiv, URem, SRem]).unwrap(),
                );
                let amount = self.rng.choice([1, 2, 3, 4, 7, ty.int_bits().unwrap_or(1) - 1]).unwrap();
                let right = self.build.int(ty, amount.into());
                self.build.binary(op, left, right)
            }
            2 => {
                let address = self.address(8);
                self.build.load(ty, address)
            }
            3..=6 => {
                let (left, depth) = (self.expression(ty, depth), self.rng.u32(0..=depth));
                let right = self.expression(ty, depth);
                self.build.binary(self.rng.choice([Add, Sub, Mul, And, Or, Xor]).unwrap(), left, right)
            }
            7 => {
                let (condition, if_true, if_false) =
                    (self.expression(Type::I1, depth), self.operand(ty), self.operand(ty));
                self.build.select(condition, if_true, if_false)
            }
            _ => {
                let value = self.expression(other, depth);
                self.resize(value, ty)
            }
        }
    }

    /// A constant, or one of the latest values.
    fn operand(&mut self, ty: Type) -> Value {
        if self.rng.u32(0..5) < 2 {
            return self.build.int(ty, interesting(self.rng) as i64);
        }
        let value = self.values[self.rng.usize(self.values.len().saturating_sub(3)..self.values.len())];
        self.resize(value, ty)
    }

    fn resize(&mut self, value: Value, ty: Type) -> Value {
        self.build.resize(if self.rng.bool() { CastOp::ZExt } else { CastOp::SExt }, value, ty)
    }

    fn address(&mut self, size: u64) -> Value {
        let offset = self.rng.u64(0..=BUFFER - size) & !self.rng.choice([0, 3, 7, 7]).unwrap();
        self.build.offset(self.buffers[self.rng.usize(0..2)], offset as i64)
    }

    fn transfer(&mut self, to: Value, from: Value, size: u64) {
        let (size, volatile) = (self.build.int(Type::I64, size as i64), self.build.int(Type::I1, 0));
        self.build.intrinsic(Intrinsic::Memmove, Type::VOID, &[to, from, size, volatile]);
    }
}

/// The result, and the caller's buffer, which lies at address 0 with the local one after it.
fn run(types: &Types, body: &Body, arguments: [u64; 3]) -> (u128, Vec<u8>) {
    let mut memory: Vec<u8> = (0..2 * BUFFER as u8).map(|at| at.wrapping_mul(37)).collect();
    let mut results = HashMap::new();
    let (mut previous, mut block) = (Block::ENTRY, Block::ENTRY);
    loop {
        let bits = |results: &HashMap<_, u128>, value: Value| match value.kind() {
            ValueKind::Inst(inst) => results[&inst],
            ValueKind::Param(index) => arguments[index as usize].into(),
            _ => body.as_constant(value).and_then(wide).unwrap_or(0),
        };
        let arriving =
            |&phi| (phi, bits(&results, body.incoming(phi).find(|&(_, from)| from == previous).unwrap().0));
        let arrived: Vec<_> = body.phis(block).iter().map(arriving).collect();
        results.extend(arrived);
        previous = block;
        for &inst in &body.insts(block)[body.phis(block).len()..] {
            let (operands, ty) = (body.operands(inst), body[inst].ty);
            let inputs: Vec<u128> = operands.iter().map(|&operand| bits(&results, operand)).collect();
            let span = |address: u128, ty| {
                address as usize..address as usize + types.layout(ty).unwrap().store_size as usize
            };
            let mut go = |position: usize| block = operands[position].as_block().unwrap();
            match body[inst].op {
                Op::Ret => return (inputs[0], memory[..BUFFER as usize].to_vec()),
                Op::Jump => go(0),
                Op::Branch => go(2 - inputs[0] as usize),
                Op::Switch => {
                    go((2..inputs.len()).step_by(2).find(|&case| inputs[case] == inputs[0]).unwrap_or(0) + 1)
                }
                Op::Alloca(..) => _ = results.insert(inst, BUFFER.into()),
                Op::Load(_) => {
                    let bytes = memory[span(inputs[0], ty)].iter().rev();
                    results.insert(inst, bytes.fold(0, |word, &byte| word << 8 | u128::from(byte)));
                }
                Op::Store(_) => {
                    let span = span(inputs[1], body.type_of(operands[0]));
                    memory[span.clone()].copy_from_slice(&inputs[0].to_le_bytes()[..span.len()]);
                }
                Op::Intrinsic(Intrinsic::Memmove) => {
                    memory.copy_within(
                        inputs[1] as usize..(inputs[1] + inputs[2]) as usize,
                        inputs[0] as usize,
                    );
                }
                op => {
                    let constant = |(&operand, &bits): (_, &u128)| {
                        Constant::wide_bits(body.type_of(operand), bits.into())
                    };
                    let constants: Vec<_> = operands.iter().zip(&inputs).map(constant).collect();
                    let result = fold::evaluate(types, op, ty, &constants.iter().collect::<Vec<_>>());
                    results.insert(inst, result.as_ref().and_then(wide).expect("a defined operation"));
                }
            }
        }
    }
}

fn wide(constant: &Constant) -> Option<u128> {
    constant.as_wide_bits()?.try_into().ok()
}
