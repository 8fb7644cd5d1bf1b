//! A function under construction: its blocks, the values in scope, and the choice of the next statement.

use super::calls::Effects;
use super::memory::Storage;
use super::types::{Ty, Value};
use super::{Program, list, one_in, pick};

pub type Statement = fn(&mut Builder<'_>);

/// The kinds of statement that one program uses.
pub fn statements() -> Vec<Statement> {
    let kinds: [(usize, Statement); 22] = [
        (16, |it| it.compute()),
        (2, |it| it.guarded_operation()),
        (3, |it| it.load()),
        (3, |it| it.store()),
        (2, |it| it.derive_pointer()),
        (2, |it| it.use_variable()),
        (2, |it| it.use_record()),
        (1, |it| it.copy_memory()),
        (1, |it| it.atomic_access()),
        (1, |it| it.masked_access()),
        (1, |it| it.load_with_promises()),
        (1, |it| it.restricted_accesses()),
        (1, |it| it.scoped_object()),
        (1, |it| it.false_promises()),
        (2, |it| it.if_else()),
        (1, |it| it.switch()),
        (2, |it| it.counted_loop()),
        (1, |it| it.tangle()),
        (1, |it| it.leave()),
        (3, |it| it.call()),
        (1, |it| it.try_catch()),
        (1, |it| it.throw()),
    ];
    let chosen = kinds.into_iter().enumerate().filter(|&(index, _)| index == 0 || !one_in(3));
    chosen.flat_map(|(_, (weight, kind))| std::iter::repeat_n(kind, weight * pick(&[1, 1, 3]))).collect()
}

/// A block's place in its function.
#[derive(Clone, Copy, PartialEq)]
pub struct Label(usize);

struct Block {
    /// Its phis, each with its entries so far.
    phis: Vec<(Value, Vec<String>)>,
    lines: Vec<String>,
    is_reached: bool,
}

pub struct Builder<'a> {
    pub program: &'a mut Program,
    pub effects: Effects,
    pub result: Ty,
    /// The values whose definitions dominate the current block.
    pub scope: Vec<Value>,
    /// The blocks that a `break` or a `continue` may go to.
    pub exits: Vec<Label>,
    /// Where a call unwinds to.
    pub pad: Option<Label>,
    pub storage: Storage,
    /// How many more statements it may have.
    pub budget: u32,
    /// How often the current block runs in one call, at most.
    pub frequency: u32,
    /// How many instructions one call runs, at most.
    pub cost: u32,
    blocks: Vec<Block>,
    current: Label,
    names: u32,
}

impl<'a> Builder<'a> {
    pub fn new(program: &'a mut Program, effects: Effects, result: Ty) -> Self {
        let mut builder = Self {
            program,
            effects,
            result,
            scope: Vec::new(),
            exits: Vec::new(),
            pad: None,
            storage: Storage::default(),
            budget: 0,
            frequency: 1,
            cost: 0,
            blocks: Vec::new(),
            current: Label(0),
            names: 0,
        };
        builder.block(&[]);
        builder
    }

    /// Adds the function to the program.
    pub fn finish(self, header: &str) {
        let mut text = format!("\ndefine {header} {{\n");
        for (index, block) in self.blocks.iter().enumerate() {
            text += &format!("b{index}:\n");
            for (phi, entries) in &block.phis {
                text += &format!("  {phi:#} = phi {} {}\n", phi.ty, list(entries));
            }
            text.extend(block.lines.iter().map(|line| format!("  {line}\n")));
        }
        self.program.text += &(text + "}\n");
    }

    pub fn statements(&mut self, most: u32) {
        let before = self.scope.len();
        for _ in 0..fastrand::u32(1..=most) {
            if self.budget > 0 {
                self.budget -= 1;
                pick(&self.program.statements)(self);
            }
        }
        for index in before..self.scope.len() {
            if one_in(3) {
                self.observe(&self.scope[index].clone());
            }
        }
    }

    /// Builds code whose values do not dominate what follows.
    pub fn nested<T>(&mut self, build: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.scope.len();
        let built = build(self);
        self.scope.truncate(outer);
        built
    }

    pub fn name(&mut self) -> String {
        self.names += 1;
        format!("%v{}", self.names)
    }

    pub fn line(&mut self, line: impl Into<String>) {
        self.cost += self.frequency;
        self.blocks[self.current.0].lines.push(line.into());
    }

    /// Adds an instruction, and gives its name.
    pub fn untyped(&mut self, instruction: impl std::fmt::Display) -> String {
        let name = self.name();
        self.line(format!("{name} = {instruction}"));
        name
    }

    /// Adds an instruction. Its value may be poison, so it is not [in scope](Self::keep) yet.
    pub fn inst(&mut self, ty: Ty, instruction: impl std::fmt::Display) -> Value {
        ty.named(self.untyped(instruction))
    }

    /// Lets later statements use a value.
    pub fn keep(&mut self, value: Value) -> Value {
        self.scope.push(value.clone());
        value
    }

    /// An `alloca` in the entry block.
    pub fn slot(&mut self, ty: impl std::fmt::Display, align: u32) -> String {
        let name = self.name();
        self.blocks[0].lines.insert(0, format!("{name} = alloca {ty}, align {align}"));
        name
    }

    /// A new block with phis of these types.
    pub fn block(&mut self, types: &[Ty]) -> Label {
        let phis = types.iter().map(|ty| (ty.named(self.name()), Vec::new())).collect();
        self.blocks.push(Block { phis, lines: Vec::new(), is_reached: false });
        Label(self.blocks.len() - 1)
    }

    /// A new block with a few phis of any types.
    pub fn join(&mut self) -> Label {
        let types = self.some_types(3);
        self.block(&types)
    }

    pub fn phis(&self, block: Label) -> Vec<Value> {
        self.blocks[block.0].phis.iter().map(|(phi, _)| phi.clone()).collect()
    }

    pub fn is_reached(&self, block: Label) -> bool {
        self.blocks[block.0].is_reached
    }

    /// Goes on in this block, with its phis in scope.
    pub fn enter(&mut self, block: Label) {
        self.current = block;
        self.scope.extend(self.phis(block));
    }

    /// Notes an edge from the current block, and spells it. The first phis get `given`, and the others anything.
    pub fn edge(&mut self, target: Label, given: &[Value]) -> String {
        let from = format!(", %b{} ]", self.current.0);
        for (index, phi) in self.phis(target).iter().enumerate() {
            // Two edges from one block must agree.
            let earlier =
                self.blocks[target.0].phis[index].1.iter().find(|entry| entry.ends_with(&from)).cloned();
            let entry = earlier.unwrap_or_else(|| {
                format!("[ {:#}{from}", given.get(index).cloned().unwrap_or_else(|| self.operand(phi.ty)))
            });
            self.blocks[target.0].phis[index].1.push(entry);
        }
        self.blocks[target.0].is_reached = true;
        format!("label %b{}", target.0)
    }

    pub fn jump(&mut self, target: Label, given: &[Value]) {
        let edge = self.edge(target, given);
        self.line(format!("br {edge}"));
    }

    pub fn branch(&mut self, condition: &Value, targets: [Label; 2]) {
        let edges = targets.map(|target| self.edge(target, &[]));
        self.line(format!("br {condition}, {}", list(edges)));
    }
}
