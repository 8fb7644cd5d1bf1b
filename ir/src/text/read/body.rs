//! Function bodies: blocks, local names and operands. The instructions themselves are next door.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::Parser;
use super::attributes::Cached;
use super::cursor::{Local, Parsed, failure, is_in_name};
use super::symbols::Opening;
use crate::reading::Assembler;
use crate::{Block, Body, Convention, Details, DetailsId, Name, SymbolId, Type, Value};

/// The bytes that an instruction takes in typical text, for guessing the size of a body.
const BYTES_PER_INSTRUCTION: usize = 40;

/// The text of the attachments, the attributes and the convention.
type DetailsKey<'a> = (&'a [u8], Cached, Convention);

/// What is known about the body being read.
#[derive(Default)]
pub(super) struct Locals<'a> {
    /// The values from `%0` on, for as long as their numbers have no gap.
    dense: Vec<(Value, Type)>,
    others: FxHashMap<Local<'a>, (Value, Type)>,
    next_number: u64,
    /// Each use of a name that was not yet defined: the name, the type expected, and where it stands.
    early_uses: Vec<(Local<'a>, Type, usize)>,
    details: FxHashMap<DetailsKey<'a>, DetailsId>,
    /// The intrinsics that it calls, and that have no declaration yet.
    pub(super) undeclared: Vec<(Name, Type)>,
    /// Where each instruction starts.
    pub(super) positions: Vec<usize>,
}

impl Locals<'_> {
    #[inline(always)]
    fn get(&self, name: &Local<'_>) -> Option<(Value, Type)> {
        match *name {
            Local::Numbered(number) if let Some(&found) = self.dense.get(number as usize) => Some(found),
            _ if self.others.is_empty() => None,
            _ => self.others.get(name).copied(),
        }
    }
}

impl<'a> Parser<'a> {
    /// The body of a function of this type.
    pub(super) fn body(&mut self, function: SymbolId, ty: Type, opening: &Opening<'a>) -> Parsed<Body> {
        let entity = self.scope.entity(function);
        let params = self.scope.types.signature(ty).map_or(&[][..], |signature| &signature.params);
        self.code.begin(params, entity.size() / BYTES_PER_INSTRUCTION);
        let locals = &mut self.locals;
        locals.dense.clear();
        locals.early_uses.clear();
        locals.positions.clear();
        locals.undeclared.clear();
        locals.next_number = 0;
        Assembler::reset(&mut locals.others);
        Assembler::reset(&mut locals.details);

        for (index, ((name, at), &ty)) in opening.params.iter().zip(params).enumerate() {
            self.define(name.clone(), Value::param(index as u32), ty, *at)?;
        }
        let personality = opening.personality.clone().map(|personality| self.code.constant(personality));
        self.code.body.set_personality(personality);
        self.code.body.set_attachments(opening.attachments.clone());

        self.at = opening.at;
        self.expect(b'{')?;
        self.block(Block::ENTRY)?;
        while self.peek() != b'}' && !self.sees("uselistorder") {
            let block = self.code.open_block();
            self.block(block)?;
        }
        while self.eat_word("uselistorder") {
            self.skip_use_list_order()?;
        }
        self.expect(b'}')?;
        super::expect_end(self, entity)?;
        self.label_blocks(function)?;
        self.resolve_early_uses()
    }

    fn block(&mut self, block: Block) -> Parsed<()> {
        let at = self.at;
        let name = if self.sees_label() { Some(self.local(0)?) } else { None };
        if name.is_some() {
            self.expect(b':')?;
        }
        self.define(name, block.into(), Type::LABEL, at)?;
        loop {
            let at = self.at;
            // Nearly every instruction has no name, or the next number.
            let is_next = self.peek() == b'%' && self.eat_next_number();
            let name = if !is_next && self.peek() == b'%' { Some(self.local(1)?) } else { None };
            if is_next || name.is_some() {
                self.expect(b'=')?;
            }
            let inst = self.instruction()?;
            let (ty, is_last) = inst.map_or((Type::VOID, false), |inst| {
                self.locals.positions.push(at);
                let data = &self.code.body[inst];
                (data.ty, data.op.is_terminator())
            });
            match inst.filter(|_| ty != Type::VOID) {
                Some(inst) if name.is_none() => self.define_next(inst.into(), ty, at)?,
                Some(inst) => self.define(name, inst.into(), ty, at)?,
                None if is_next || name.is_some() => {
                    return Err(failure(at, "this instruction has no result to name"));
                }
                None => {}
            }
            if is_last {
                self.code.close_block();
                return Ok(());
            }
        }
    }

    /// Is `name:` next?
    pub(super) fn sees_label(&self) -> bool {
        self.peek() == b'"'
            || is_in_name(self.peek()) && self.rest().get(self.peek_word().len()) == Some(&b':')
    }

    fn skip_use_list_order(&mut self) -> Parsed<()> {
        self.typed_value()?;
        self.expect(b',')?;
        if self.peek() == b'{' { self.skip_group() } else { Err(self.expected("`{`")) }
    }

    #[inline(always)]
    fn eat_next_number(&mut self) -> bool {
        let next = self.peek_digits(1).filter(|&(number, _)| number == self.locals.next_number);
        next.map(|(_, length)| self.advance(length)).is_some()
    }

    /// Gives a value its name, or else the next number.
    fn define(&mut self, name: Option<Local<'a>>, value: Value, ty: Type, at: usize) -> Parsed<()> {
        let next = self.locals.next_number;
        match name {
            Some(Local::Named(text)) if !text.is_empty() => {
                self.code.body.set_name(value, String::from_utf8_lossy(&text));
                return self.define_sparse(Local::Named(text), value, ty, at);
            }
            Some(Local::Numbered(number)) if u64::from(number) < next => {
                return Err(failure(at, format!("numbers must increase, and the next free one is %{next}")));
            }
            Some(Local::Numbered(number)) => self.locals.next_number = number.into(),
            _ => {}
        }
        self.define_next(value, ty, at)
    }

    #[inline(always)]
    fn define_next(&mut self, value: Value, ty: Type, at: usize) -> Parsed<()> {
        let number = self.locals.next_number;
        self.locals.next_number += 1;
        if number == self.locals.dense.len() as u64 {
            self.locals.dense.push((value, ty));
            return Ok(());
        }
        let number = number.try_into().map_err(|_| failure(at, "the function has run out of numbers"))?;
        self.define_sparse(Local::Numbered(number), value, ty, at)
    }

    #[inline(never)]
    fn define_sparse(&mut self, name: Local<'a>, value: Value, ty: Type, at: usize) -> Parsed<()> {
        match self.locals.others.entry(name) {
            Entry::Occupied(taken) => Err(failure(at, format!("{} is defined twice", taken.key()))),
            Entry::Vacant(free) => {
                free.insert((value, ty));
                Ok(())
            }
        }
    }

    fn label_blocks(&mut self, function: SymbolId) -> Parsed<()> {
        let mut labels: Vec<_> = self.scope.labels.get(&function).into_iter().flatten().collect();
        labels.sort_unstable_by_key(|(_, (label, _))| *label);
        for (name, &(label, at)) in labels {
            let block = self.locals.get(name).and_then(|(value, _)| value.as_block());
            let block = block.ok_or_else(|| failure(at, format!("the function has no block {name}")))?;
            self.code.body.set_label(block, Some(label));
        }
        Ok(())
    }

    fn resolve_early_uses(&mut self) -> Parsed<Body> {
        let mut values = std::mem::take(&mut self.code.operands);
        values.clear();
        for (name, expected, at) in &self.locals.early_uses {
            let (value, ty) =
                self.locals.get(name).ok_or_else(|| failure(*at, format!("{name} is not defined")))?;
            self.check_type(*at, name, ty, *expected)?;
            values.push(value);
        }
        let body = self.code.finish(|key| values[key]);
        self.code.operands = values;
        Ok(body)
    }

    /// A local value or a constant of this type.
    #[inline(always)]
    pub(super) fn value(&mut self, expected: Type) -> Parsed<Value> {
        if self.peek() != b'%' {
            return self.constant_operand(expected);
        }
        if let Some((number, length)) = self.peek_digits(1)
            && let Some(&(value, ty)) = self.locals.dense.get(number as usize)
            && ty == expected
        {
            self.advance(length);
            return Ok(value);
        }
        self.rarer_local(expected)
    }

    #[inline(never)]
    fn rarer_local(&mut self, expected: Type) -> Parsed<Value> {
        let (at, name) = (self.at, self.local(1)?);
        match self.locals.get(&name) {
            Some((value, ty)) if ty == expected => Ok(value),
            // A wrong type is reported with the uses that come too early.
            _ => Ok(self.early_use(name, expected, at)),
        }
    }

    #[inline(never)]
    fn constant_operand(&mut self, ty: Type) -> Parsed<Value> {
        let constant = self.constant(ty)?;
        Ok(self.code.constant(constant))
    }

    #[inline]
    fn early_use(&mut self, name: Local<'a>, expected: Type, at: usize) -> Value {
        self.locals.early_uses.push((name, expected, at));
        self.code.placeholder(self.locals.early_uses.len() - 1)
    }

    fn typed_value(&mut self) -> Parsed<Value> {
        let ty = self.ty()?;
        self.value(ty)
    }

    /// Reads a value of this type as the instruction's next operand.
    #[inline(always)]
    pub(super) fn operand(&mut self, ty: Type) -> Parsed<()> {
        let value = self.value(ty)?;
        self.code.operands.push(value);
        Ok(())
    }

    /// Reads a type and a value as the next operand, and gives the type.
    #[inline(never)]
    pub(super) fn typed_operand(&mut self) -> Parsed<Type> {
        let ty = self.ty()?;
        self.operand(ty).map(|()| ty)
    }

    /// The same after a comma.
    #[inline(always)]
    pub(super) fn next_operand(&mut self) -> Parsed<Type> {
        self.expect(b',')?;
        self.typed_operand()
    }

    /// Reads `label %name` as the next operand.
    pub(super) fn target(&mut self) -> Parsed<()> {
        self.expect_word("label")?;
        self.operand(Type::LABEL)
    }

    /// The details of an instruction with these attributes, this convention and the attachments that
    /// are next.
    #[inline(always)]
    pub(super) fn details(&mut self, attributes: Cached, convention: Convention) -> Parsed<DetailsId> {
        if self.peek() != b',' && attributes == 0 && convention == Convention::C {
            return Ok(DetailsId::NONE);
        }
        self.shared_details(attributes, convention)
    }

    fn shared_details(&mut self, attributes: Cached, convention: Convention) -> Parsed<DetailsId> {
        let start = self.at;
        self.skip_attachments()?;
        let key = (&self.text[start..self.at], attributes, convention);
        if let Some(&known) = self.locals.details.get(&key) {
            return Ok(known);
        }
        self.new_details(key, start)
    }

    #[inline(never)]
    fn new_details(&mut self, key: DetailsKey<'a>, start: usize) -> Parsed<DetailsId> {
        let (_, attributes, convention) = key;
        let (attachments, attributes) = (self.attachments_since(start)?, self.attributes.list(attributes));
        let id =
            self.code.body.add_details(Details { attachments, attributes, convention, ..Details::default() });
        self.locals.details.insert(key, id);
        Ok(id)
    }
}
