//! Branches and loops. Each loop counts its rounds, so every program ends.

use super::function::Label;
use super::types::{I8, I32, I64, Lane, Ty, Value};
use super::{Builder, list, one_in, pick};

/// No block runs more often than this in one call.
const MOST_ROUNDS: u32 = 200;

impl Builder<'_> {
    pub fn if_else(&mut self) {
        let (condition, after) = (self.condition(), self.join());
        let arms = [self.block(&[]), if one_in(2) { after } else { self.block(&[]) }];
        self.branch(&condition, arms);
        for arm in arms.into_iter().filter(|&arm| arm != after) {
            self.arm(arm, after);
        }
        self.enter(after);
    }

    /// Fills a block with statements that end in a jump.
    pub fn arm(&mut self, block: Label, after: Label) {
        self.nested(|it| {
            it.enter(block);
            if !one_in(6) {
                it.statements(3);
            }
            it.jump(after, &[]);
        });
    }

    pub fn switch(&mut self) {
        let ty = self.type_where(|ty| ty.is_int() && ty.lanes.is_none() && ty.bits() >= 8).unwrap_or(I32);
        let (first, stride) = (pick(&[0, 0, -3, 100]), pick(&[1, 1, 2, 13]));
        let index = self.below(ty, 10);
        let scaled = self.binary("mul", &index, &ty.number(stride));
        let key = self.binary("add", &scaled, &ty.number(first));
        let mut targets: Vec<_> = (0..fastrand::u32(1..5)).map(|_| self.join()).collect();
        let after = self.join();
        targets.push(after);

        let mut cases = Vec::new();
        for case in (0..12).filter(|_| !one_in(3)) {
            cases.push(format!("{}, {}", ty.number(first + case * stride), self.edge(pick(&targets), &[])));
        }
        let default = self.edge(targets[0], &[]);
        self.line(format!("switch {key}, {default} [ {} ]", cases.join("  ")));
        for pair in targets.windows(2) {
            // A case that nothing selects is still reached by falling through.
            let falls_through = !self.is_reached(pair[1]) || one_in(3);
            self.arm(pair[0], if falls_through { pair[1] } else { after });
        }
        self.enter(after);
    }

    pub fn counted_loop(&mut self) {
        let most = pick(&[2, 4, 7, 20, 40]);
        if self.frequency * most > MOST_ROUNDS {
            return self.if_else();
        }
        let ty = pick(&[I32, I32, I64, I64, I8, Ty::scalar(Lane::Int(19))]);
        let rounds = if one_in(2) { ty.number(fastrand::u32(..most).into()) } else { self.below(ty, most) };
        let step = pick(&[1, 1, 1, 2, -1]);
        let span = if step == 2 { self.binary("shl nuw nsw", &rounds, &ty.number(1)) } else { rounds };
        let (start, end) = if step < 0 { (span, ty.number(0)) } else { (ty.number(0), span) };
        let carried = self.some_types(3);
        let header = self.block(&[&[ty], &carried[..]].concat());
        let (latch, after) = (self.block(&carried), self.join());
        let is_tested_first = one_in(2);
        self.jump(header, &[start]);

        self.frequency *= most;
        self.nested(|it| {
            it.enter(header);
            let counter = it.phis(header)[0].clone();
            let test = if step < 0 { pick(&["ne", "sgt", "ugt"]) } else { pick(&["ne", "slt", "ult"]) };
            let goes_on = |it: &mut Self| it.compare(&format!("icmp {test}"), &counter, &end);
            if is_tested_first {
                let (condition, body) = (goes_on(it), it.block(&[]));
                it.branch(&condition, [body, after]);
                it.enter(body);
            }
            it.exits.extend([latch, after]);
            it.nested(|it| {
                it.statements(6);
                it.jump(latch, &[]);
            });
            it.exits.truncate(it.exits.len() - 2);
            it.enter(latch);
            let next = it.binary(pick(&["add", "add nsw"]), &counter, &ty.number(step));
            let values = [vec![next], it.phis(latch)].concat();
            if is_tested_first {
                it.jump(header, &values);
            } else {
                let (condition, back, out) = (goes_on(it), it.edge(header, &values), it.edge(after, &[]));
                it.line(format!("br {condition}, {back}, {out}"));
            }
        });
        self.frequency /= most;
        self.enter(after);
    }

    /// Blocks that go to each other at random until their fuel runs out, as an interpreter's do.
    pub fn tangle(&mut self) {
        const FUEL: u32 = 12;
        if self.frequency * FUEL > MOST_ROUNDS {
            return self.switch();
        }
        let carried = [vec![I32], self.some_types(2)].concat();
        let states: Vec<_> = (0..fastrand::u32(2..5)).map(|_| self.block(&carried)).collect();
        let (after, is_indirect) = (self.join(), one_in(4));
        self.dispatch(&states, &I32.number(FUEL.into()), is_indirect);
        self.frequency *= FUEL;
        for &state in &states {
            self.nested(|it| {
                it.enter(state);
                it.statements(2);
                let (fuel, onward) = (it.binary("sub", &it.phis(state)[0], &I32.number(1)), it.block(&[]));
                let is_empty = it.compare("icmp eq", &fuel, &I32.number(0));
                it.branch(&is_empty, [after, onward]);
                it.enter(onward);
                it.dispatch(&[pick(&states), pick(&states)], &fuel, is_indirect);
            });
        }
        self.frequency /= FUEL;
        self.enter(after);
    }

    /// Goes to one of these blocks, whose first phi takes the fuel.
    fn dispatch(&mut self, targets: &[Label], fuel: &Value, is_indirect: bool) {
        let index = self.below(I32, targets.len() as u32);
        let edges: Vec<_> =
            targets.iter().map(|&target| self.edge(target, std::slice::from_ref(fuel))).collect();
        if !is_indirect {
            let cases: Vec<_> = (1..edges.len()).map(|case| format!("i32 {case}, {}", edges[case])).collect();
            return self.line(format!("switch {index}, {} [ {} ]", edges[0], cases.join("  ")));
        }
        let function = self.program.callees.len();
        let address_of = |edge: &str| format!("blockaddress(@f{function}, {})", &edge["label ".len()..]);
        let mut address = address_of(&edges[0]);
        for (case, edge) in edges.iter().enumerate().skip(1) {
            let is_chosen = self.compare("icmp eq", &index, &I32.named(case));
            address = self.untyped(format!("select {is_chosen}, ptr {}, ptr {address}", address_of(edge)));
        }
        self.line(format!("indirectbr ptr {address}, [ {} ]", list(edges)));
    }

    /// A `break`, a `continue` or a `return`, under a condition.
    pub fn leave(&mut self) {
        let (condition, onward) = (self.rare_condition(), self.block(&[]));
        if self.exits.is_empty() || one_in(5) {
            let returning = self.block(&[]);
            self.branch(&condition, [returning, onward]);
            self.nested(|it| {
                it.enter(returning);
                it.ret();
            });
        } else {
            self.branch(&condition, [pick(&self.exits), onward]);
        }
        self.enter(onward);
    }

    pub fn rare_condition(&mut self) -> Value {
        let (one, other) = (self.condition(), self.condition());
        self.binary("and", &one, &other)
    }

    pub fn ret(&mut self) {
        let result = self.variable_operand(self.result);
        self.line(format!("ret {result}"));
    }
}
