//! Builds IR while it parses. Whatever depends on a value's type is a call of one of the helpers.

use std::collections::HashMap;

use jit_host::WorkingModule;
use jit_host::ir::{Builder, Constant, Type, Value, Variable};

use crate::globals::{self, Globals};
use crate::session::Session;
use crate::tokens::Tokens;
use crate::value::{self, FALSE, NIL, TRUE};
use crate::{Result, specialize};

/// The binary operators, from the loosest to the tightest.
const LEVELS: [&[&str]; 5] =
    [&["or"], &["and"], &["==", "!=", "<", "<=", ">", ">="], &["+", "-"], &["*", "/", "%"]];

/// Publishes the function after a `fn`. From then on every call runs it, also from code that is running.
pub fn function(session: &mut Session, tokens: &mut Tokens) -> Result {
    let (name, mut params) = (tokens.name()?, Vec::new());
    tokens.expect("(")?;
    while !tokens.accept(")") {
        if !params.is_empty() {
            tokens.expect(",")?;
        }
        params.push(tokens.name()?);
    }
    publish(session, tokens, &format!("{name}/{}", params.len()), params.len(), |compiler| {
        compiler.locals = Some(HashMap::new());
        for (param, position) in params.into_iter().zip(0..) {
            compiler.declare(param, compiler.build.param(position))?;
        }
        compiler.block().map(|()| None)
    })
}

/// Publishes one statement of the top level as a function that returns its value.
pub fn statement(session: &mut Session, tokens: &mut Tokens, name: &str) -> Result {
    publish(session, tokens, name, 0, |compiler| compiler.statement())
}

fn publish<'s>(
    Session { host, globals }: &mut Session,
    tokens: &mut Tokens<'s>,
    name: &str,
    arity: usize,
    body: impl FnOnce(&mut Compiler<'_, '_, 's>) -> Result<Option<Value>>,
) -> Result {
    let mut working = host.working_module();
    let function =
        working.try_define(name, Type::I64, &vec![Type::I64; arity], |build, working| -> Result {
            build.set_source(name, tokens.file, tokens.line());
            let nil = build.int(Type::I64, NIL);
            let result =
                body(&mut Compiler { tokens, build, working, globals, locals: None, statement_start: 0 })?;
            build.ret(result.unwrap_or(nil));
            Ok(())
        })?;
    Ok(working.publish(&[function])?)
}

struct Compiler<'a, 'b, 's> {
    tokens: &'a mut Tokens<'s>,
    build: &'a mut Builder<'b>,
    working: &'a mut WorkingModule,
    globals: &'a mut Globals,
    /// At the top level there are none: its variables are global.
    locals: Option<HashMap<&'s str, Variable>>,
    /// Only what starts a statement can be assigned.
    statement_start: usize,
}

/// Statements.
impl<'s> Compiler<'_, '_, 's> {
    fn block(&mut self) -> Result {
        self.tokens.expect("{")?;
        let outer = self.locals.clone();
        while !self.tokens.accept("}") {
            self.statement()?;
        }
        self.locals = outer;
        Ok(())
    }

    /// Returns the statement's value, if it is an expression.
    fn statement(&mut self) -> Result<Option<Value>> {
        self.build.set_line(self.tokens.line());
        self.statement_start = self.tokens.position;
        let mut value = None;
        if self.tokens.accept("let") {
            let name = self.tokens.name()?;
            self.tokens.expect("=")?;
            let first = self.expression()?;
            self.declare(name, first)?;
        } else if self.tokens.accept("if") {
            self.conditional()?;
        } else if self.tokens.accept("while") {
            let [header, inside, after] = [(); 3].map(|()| self.build.add_block());
            self.build.fall_into(header);
            let holds = self.condition()?;
            self.build.branch(holds, inside, after);
            self.build.switch_to(inside);
            self.block()?;
            self.build.jump(header);
            self.build.switch_to(after);
        } else if self.tokens.accept("return") {
            let result = self.expression()?;
            self.build.ret(result);
            let unreachable = self.build.add_block();
            self.build.switch_to(unreachable);
        } else {
            value = Some(self.expression()?);
        }
        self.tokens.accept(";");
        Ok(value)
    }

    fn conditional(&mut self) -> Result {
        let after = self.build.add_block();
        loop {
            let (holds, then, otherwise) =
                (self.condition()?, self.build.add_block(), self.build.add_block());
            self.build.branch(holds, then, otherwise);
            self.build.switch_to(then);
            self.block()?;
            self.build.jump(after);
            self.build.switch_to(otherwise);
            if !self.tokens.accept("else") {
                break;
            } else if !self.tokens.accept("if") {
                self.block()?;
                break;
            }
        }
        self.build.fall_into(after);
        Ok(())
    }

    fn condition(&mut self) -> Result<Value> {
        let value = self.expression()?;
        self.helper("is_true", &[value])
    }

    fn declare(&mut self, name: &'s str, first: Value) -> Result {
        if let Some(locals) = &mut self.locals {
            locals.insert(name, self.build.variable(Type::I64));
        }
        self.variable(name, Some(first)).map(drop)
    }
}

/// Expressions.
impl Compiler<'_, '_, '_> {
    fn expression(&mut self) -> Result<Value> {
        self.binary(0)
    }

    fn binary(&mut self, level: usize) -> Result<Value> {
        let Some(operators) = LEVELS.get(level) else { return self.unary() };
        let mut left = self.binary(level + 1)?;
        while operators.contains(&self.tokens.peek()) {
            left = match self.tokens.take() {
                operator @ ("and" | "or") => self.short_circuit(left, operator == "and", level)?,
                operator => self.binary(level + 1).and_then(|right| self.operate(operator, left, right))?,
            };
        }
        Ok(left)
    }

    fn short_circuit(&mut self, left: Value, goes_on_if_true: bool, level: usize) -> Result<Value> {
        let (result, rest, after) =
            (self.build.variable(Type::I64), self.build.add_block(), self.build.add_block());
        self.build.set(result, left);
        let holds = self.helper("is_true", &[left])?;
        let (if_true, if_false) = if goes_on_if_true { (rest, after) } else { (after, rest) };
        self.build.branch(holds, if_true, if_false);
        self.build.switch_to(rest);
        let right = self.binary(level + 1)?;
        self.build.set(result, right);
        self.build.fall_into(after);
        Ok(self.build.get(result))
    }

    fn operate(&mut self, operator: &str, left: Value, right: Value) -> Result<Value> {
        match operator {
            "==" => self.helper("equal", &[left, right]),
            "!=" => self.operate("==", left, right).and_then(|equal| self.helper("not", &[equal])),
            ">" => self.operate("<", right, left),
            ">=" => self.operate("<=", right, left),
            _ => {
                let on_integers = self.working.import(format!("integer {operator}"))?;
                let on_floats = self.working.import(format!("float {operator}"))?;
                let [on_integers, on_floats] =
                    [on_integers, on_floats].map(|version| self.build.symbol(version));
                let site = self.build.int(Type::I64, specialize::new_site());
                self.helper("operate", &[on_integers, on_floats, site, left, right])
            }
        }
    }

    fn unary(&mut self) -> Result<Value> {
        if self.tokens.accept("-") {
            let (minus_one, operand) = (self.build.int(Type::I64, value::integer(-1)), self.postfix()?);
            self.operate("*", minus_one, operand)
        } else if self.tokens.accept("!") {
            self.postfix().and_then(|operand| self.helper("not", &[operand]))
        } else {
            self.postfix()
        }
    }

    fn postfix(&mut self) -> Result<Value> {
        let can_assign = self.tokens.position == self.statement_start;
        let mut value = self.primary(can_assign)?;
        while self.tokens.accept("[") {
            let index = self.expression()?;
            self.tokens.expect("]")?;
            let assigned = self.assigned(can_assign)?;
            let item = self.helper("item", &[value, index])?;
            if let Some(assigned) = assigned {
                self.build.store(assigned, item);
                return Ok(self.build.int(Type::I64, NIL));
            }
            value = self.build.load(Type::I64, item);
        }
        Ok(value)
    }

    fn primary(&mut self, can_assign: bool) -> Result<Value> {
        let literal = match self.tokens.peek() {
            "nil" => Some(NIL),
            "true" => Some(TRUE),
            "false" => Some(FALSE),
            word if word.starts_with(char::is_alphabetic) => None,
            text => text.parse().map(value::integer).or_else(|_| text.parse().map(value::float)).ok(),
        };
        if let Some(bits) = literal {
            self.tokens.take();
            return Ok(self.build.int(Type::I64, bits));
        }
        if self.tokens.accept("(") {
            let inner = self.expression()?;
            return self.tokens.expect(")").map(|()| inner);
        }
        let name = self.tokens.name().or_else(|_| self.tokens.expected("a value"))?;
        if self.tokens.accept("(") {
            return self.call(name);
        }
        self.assigned(can_assign).and_then(|assigned| self.variable(name, assigned))
    }

    fn assigned(&mut self, can_assign: bool) -> Result<Option<Value>> {
        (can_assign && self.tokens.accept("=")).then(|| self.expression()).transpose()
    }

    /// The callee need not exist until the call runs.
    fn call(&mut self, name: &str) -> Result<Value> {
        let mut arguments = Vec::new();
        while !self.tokens.accept(")") {
            if !arguments.is_empty() {
                self.tokens.expect(",")?;
            }
            arguments.push(self.expression()?);
        }
        let ty = self.build.types.function(Type::I64, vec![Type::I64; arguments.len()]);
        let callee = self.working.declare_function(&format!("{name}/{}", arguments.len()), ty)?;
        Ok(self.build.call(self.working, callee, &arguments))
    }

    /// Reads a variable, or assigns it and gives nil.
    fn variable(&mut self, name: &str, assigned: Option<Value>) -> Result<Value> {
        match (self.locals.as_ref().and_then(|locals| locals.get(name).copied()), assigned) {
            (Some(local), None) => return Ok(self.build.get(local)),
            (Some(local), Some(value)) => self.build.set(local, value),
            (None, None) => return self.read_global(name),
            (None, Some(value)) => {
                self.globals.note_assignment(name)?;
                _ = self.global(name).and_then(|global| self.helper("set_global", &[global, value]))?
            }
        }
        Ok(self.build.int(Type::I64, NIL))
    }

    /// While a global is assumed to be a constant, optimized code has neither the test nor the load.
    fn read_global(&mut self, name: &str) -> Result<Value> {
        let global = self.global(name)?;
        let Some((bits, stays)) = self.globals.constant(name) else {
            return self.helper("get_global", &[global]);
        };
        let (holds, constant) = (self.working.holds(self.build, stays)?, self.build.int(Type::I64, *bits));
        let (result, changed, after) =
            (self.build.variable(Type::I64), self.build.add_block(), self.build.add_block());
        self.build.set(result, constant);
        self.build.branch(holds, after, changed);
        self.build.switch_to(changed);
        let loaded = self.helper("get_global", &[global])?;
        self.build.set(result, loaded);
        self.build.fall_into(after);
        Ok(self.build.get(result))
    }

    /// If the program has this variable already, publishing keeps that one, with its value.
    fn global(&mut self, name: &str) -> Result<Value> {
        let (name, nil) = (globals::symbol(name), Constant::int(Type::I64, NIL));
        let global =
            self.working.find(&name).or_else(|_| self.working.add_global(&name, Type::I64, Some(nil)))?;
        Ok(self.build.symbol(global))
    }

    fn helper(&mut self, name: &str, arguments: &[Value]) -> Result<Value> {
        Ok(self.working.call(self.build, name, arguments)?)
    }
}
