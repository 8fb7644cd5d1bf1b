//! Builds IR while it parses. Whatever depends on a value's type is a call of one of the helpers.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use jit_host::WorkingModule;
use jit_host::ir::{Builder, Constant, SymbolId, Type, Value, Variable};

use crate::globals::Globals;
use crate::session::host;
use crate::tokens::Tokens;
use crate::value::{self, FALSE, NIL, TRUE};
use crate::{Result, specialize};

/// The binary operators, from the loosest to the tightest.
const LEVELS: [&[&str]; 5] =
    [&["or"], &["and"], &["==", "!=", "<", "<=", ">", ">="], &["+", "-"], &["*", "/", "%"]];

/// Every value is a reference to the collector, which tells objects from numbers by their tags.
const VALUE: Type = Type::REFERENCE;
/// A closure's items before what it has captured: its code and its arity.
const CLOSURE_HEADER: usize = 2;

/// Publishes the function after a `fn`. From then on every call runs it, also from code that is running.
pub fn function(globals: &mut Globals, tokens: &mut Tokens) -> Result {
    let (name, params, mut working) = (tokens.name()?, tokens.parameters()?, host().working_module());
    let name = format!("{name}/{}", params.len());
    let function = define(&mut working, globals, tokens, (&name, params.len()), |it| it.body(params, 0))?;
    Ok(working.publish(&[function])?)
}

/// Publishes one statement of the top level as a function that returns its value.
pub fn statement(globals: &mut Globals, tokens: &mut Tokens, name: &str) -> Result {
    let mut working = host().working_module();
    let function = define(&mut working, globals, tokens, (name, 0), |compiler| compiler.statement())?;
    Ok(working.publish(&[function])?)
}

fn define<'s>(
    working: &mut WorkingModule,
    globals: &mut Globals,
    tokens: &mut Tokens<'s>,
    (name, arity): (&str, usize),
    body: impl FnOnce(&mut Compiler<'_, '_, 's>) -> Result<Option<Value>>,
) -> Result<SymbolId> {
    working.try_define(name, VALUE, &vec![VALUE; arity], |build, working| {
        build.set_source(name, tokens.file, tokens.line());
        let (outer, captured) = Default::default();
        let mut compiler =
            Compiler { tokens, build, working, globals, locals: None, outer, captured, statement_start: 0 };
        let result = body(&mut compiler)?.unwrap_or_else(|| compiler.immediate(NIL));
        build.ret(result);
        Ok(())
    })
}

struct Compiler<'a, 'b, 's> {
    tokens: &'a mut Tokens<'s>,
    build: &'a mut Builder<'b>,
    working: &'a mut WorkingModule,
    globals: &'a mut Globals,
    /// At the top level there are none: its variables are global.
    locals: Option<HashMap<&'s str, Variable>>,
    /// In a closure: the variables of the functions around it, and those of them that it uses.
    outer: Vec<&'s str>,
    captured: Vec<&'s str>,
    /// Only what starts a statement can be assigned.
    statement_start: usize,
}

/// Statements.
impl<'s> Compiler<'_, '_, 's> {
    /// Compiles a function whose named parameters start at this position.
    fn body(&mut self, params: Vec<&'s str>, first: u32) -> Result<Option<Value>> {
        self.locals = Some(HashMap::new());
        for (param, position) in params.into_iter().zip(first..) {
            self.declare(param, self.build.param(position))?;
        }
        self.block().map(|()| None)
    }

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
            locals.insert(name, self.build.variable(VALUE));
        }
        self.variable(name, Some(first)).map(drop)
    }
}

/// Expressions.
impl<'s> Compiler<'_, '_, 's> {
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
            (self.build.variable(VALUE), self.build.add_block(), self.build.add_block());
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
            let (minus_one, operand) = (self.immediate(value::integer(-1)), self.postfix()?);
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
        loop {
            value = if self.tokens.accept_on_line("[") {
                let index = self.expression()?;
                self.tokens.expect("]")?;
                let assigned = self.assigned(can_assign)?;
                self.helper("item", &[value, index]).map(|place| self.access(place, assigned))?
            } else if self.tokens.accept_on_line("(") {
                let arguments = [vec![value], self.list(")")?].concat();
                let arity = self.build.int(Type::I64, arguments.len() as i64 - 1);
                let code = self.helper("code", &[value, arity])?;
                self.build.call_address(self.signature(arguments.len()), code, &arguments)
            } else {
                return Ok(value);
            };
        }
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
            return Ok(self.immediate(bits));
        } else if self.tokens.accept("(") {
            let inner = self.expression()?;
            return self.tokens.expect(")").map(|()| inner);
        } else if self.tokens.accept("[") {
            return self.list("]").and_then(|items| self.object(value::LIST, &items));
        } else if self.tokens.accept("fn") {
            return self.closure();
        }
        let name = self.tokens.name().or_else(|_| self.tokens.expected("a value"))?;
        if !self.visible().any(|it| it == name) && !self.globals.is_assigned(name) && self.tokens.accept("(")
        {
            // The callee need not exist until the call runs.
            let arguments = self.list(")")?;
            let (name, ty) = (format!("{name}/{}", arguments.len()), self.signature(arguments.len()));
            let callee = self.working.declare_function(&name, ty)?;
            return Ok(self.build.call(self.working, callee, &arguments));
        }
        self.assigned(can_assign).and_then(|assigned| self.variable(name, assigned))
    }

    fn assigned(&mut self, can_assign: bool) -> Result<Option<Value>> {
        (can_assign && self.tokens.accept("=")).then(|| self.expression()).transpose()
    }

    /// Expressions between commas.
    fn list(&mut self, end: &str) -> Result<Vec<Value>> {
        let mut values = Vec::new();
        while self.tokens.has_item(end, values.is_empty())? {
            values.push(self.expression()?);
        }
        Ok(values)
    }

    /// A closure gets itself as its first argument, and has a copy of each variable that it uses from outside.
    fn closure(&mut self) -> Result<Value> {
        static COUNT: AtomicUsize = AtomicUsize::new(1);
        let (params, outer, mut captured) = (self.tokens.parameters()?, self.visible().collect(), Vec::new());
        let (name, arity) = (format!("closure {}", COUNT.fetch_add(1, Relaxed)), params.len());
        let code = define(self.working, self.globals, self.tokens, (&name, 1 + arity), |inner| {
            inner.outer = outer;
            inner.body(params, 1).inspect(|_| captured = std::mem::take(&mut inner.captured))
        })?;
        let mut items = vec![self.build.symbol(code), self.build.int(Type::I64, arity as i64)];
        for name in captured {
            items.push(self.variable(name, None)?);
        }
        self.object(value::CLOSURE, &items)
    }

    /// The items are computed first, so a collection in `@new` moves them.
    fn object(&mut self, tag: u64, items: &[Value]) -> Result<Value> {
        let shape =
            [(tag << value::TAG_SHIFT) as i64, items.len() as i64].map(|it| self.build.int(Type::I64, it));
        let object = self.helper("new", &shape)?;
        for (position, &item) in items.iter().enumerate() {
            self.place(object, position).map(|place| self.build.store(item, place))?;
        }
        Ok(object)
    }

    fn place(&mut self, object: Value, position: usize) -> Result<Value> {
        let position = self.build.int(Type::I64, position as i64);
        self.helper("place", &[object, position])
    }

    /// Reads a place, or assigns it and gives nil.
    fn access(&mut self, place: Value, assigned: Option<Value>) -> Value {
        let Some(value) = assigned else { return self.build.load(VALUE, place) };
        self.build.store(value, place);
        self.immediate(NIL)
    }

    /// The variables in sight that are not global.
    fn visible(&self) -> impl Iterator<Item = &'s str> {
        self.locals.iter().flat_map(HashMap::keys).chain(&self.outer).copied()
    }

    /// Reads a variable, or assigns it and gives nil.
    fn variable(&mut self, name: &'s str, assigned: Option<Value>) -> Result<Value> {
        match (self.locals.as_ref().and_then(|locals| locals.get(name).copied()), assigned) {
            (Some(local), None) => return Ok(self.build.get(local)),
            (Some(local), Some(value)) => self.build.set(local, value),
            (None, _) if self.outer.contains(&name) => {
                let position = self.captured.iter().position(|&it| it == name).unwrap_or(self.captured.len());
                self.captured.extend((position == self.captured.len()).then_some(name));
                let place = self.place(self.build.param(0), CLOSURE_HEADER + position)?;
                return Ok(self.access(place, assigned));
            }
            (None, None) => return self.read_global(name),
            (None, Some(value)) => {
                self.globals.get(name).note_assignment()?;
                _ = self.global(name).and_then(|global| self.helper("set_global", &[global, value]))?
            }
        }
        Ok(self.immediate(NIL))
    }

    /// While a global is assumed to be a constant, optimized code has neither the test nor the load.
    fn read_global(&mut self, name: &str) -> Result<Value> {
        let global = self.global(name)?;
        let Some((bits, stays)) = &self.globals.get(name).constant else {
            return self.helper("get_global", &[global]);
        };
        let (holds, bits) = (self.working.holds(self.build, stays)?, *bits);
        let (result, changed, after) =
            (self.build.variable(VALUE), self.build.add_block(), self.build.add_block());
        let constant = self.immediate(bits);
        self.build.set(result, constant);
        self.build.branch(holds, after, changed);
        self.build.switch_to(changed);
        let loaded = self.helper("get_global", &[global])?;
        self.build.set(result, loaded);
        self.build.fall_into(after);
        Ok(self.build.get(result))
    }

    fn global(&mut self, name: &str) -> Result<Value> {
        let name = &self.globals.get(name).symbol;
        let global = self.working.find(name).or_else(|_| self.working.add_global(name, VALUE, None))?;
        Ok(self.build.symbol(global))
    }

    fn immediate(&mut self, bits: i64) -> Value {
        self.build.constant(Constant::bits(VALUE, bits as u64))
    }

    fn signature(&self, arity: usize) -> Type {
        self.build.types.function(VALUE, vec![VALUE; arity])
    }

    fn helper(&mut self, name: &str, arguments: &[Value]) -> Result<Value> {
        Ok(self.working.call(self.build, name, arguments)?)
    }
}
