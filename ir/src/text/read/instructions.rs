//! Every instruction but calls.

use super::Parser;
use super::cursor::{Failure, Parsed, Place, failure, shown};
use crate::{
    Access, Align, BinaryOp, CastOp, Constant, Convention, Flags, FloatPredicate, Inst, InstData,
    IntPredicate, Name, Op, Ordering, RmwOp, Type, reading,
};

impl<'a> Parser<'a> {
    /// One instruction, after its name. A marker that means nothing any more gives none.
    #[inline]
    pub(super) fn instruction(&mut self) -> Parsed<Option<Inst>> {
        let (at, types) = (self.at, self.scope.types);
        let (mut flags, mut sync_scope) = (Flags::empty(), None);
        let (op, ty) = match self.opcode() {
            b"load" => {
                let (is_atomic, volatile) = self.access_words();
                let ty = self.ty()?;
                self.next_operand()?;
                (Op::Load(self.access(is_atomic, volatile, ty, &mut sync_scope)?), ty)
            }
            b"store" => {
                let (is_atomic, volatile) = self.access_words();
                let ty = self.typed_operand()?;
                self.next_operand()?;
                (Op::Store(self.access(is_atomic, volatile, ty, &mut sync_scope)?), Type::VOID)
            }
            b"getelementptr" => {
                flags = self.flags();
                let element = self.ty()?;
                let mut address = self.next_operand()?;
                while self.eat_operand_comma() {
                    address = reading::indexed_address(types, address, self.typed_operand()?);
                }
                (Op::Gep(element), address)
            }
            b"br" if self.sees("label") => self.target().map(|()| (Op::Jump, Type::VOID))?,
            b"br" => {
                self.typed_operand()?;
                for _ in 0..2 {
                    self.expect(b',')?;
                    self.target()?;
                }
                (Op::Branch, Type::VOID)
            }
            b"call" => return self.call(Op::Call, Flags::empty()),
            b"tail" => return self.marked_call(Flags::TAIL),
            b"musttail" => return self.marked_call(Flags::MUSTTAIL),
            b"notail" => return self.marked_call(Flags::NOTAIL),
            b"invoke" => return self.call(Op::Invoke, Flags::empty()),
            b"callbr" => return self.call(Op::CallBr, Flags::empty()),
            b"" if self.peek() == b'#' => return self.debug_record(),
            b"icmp" => {
                flags = self.flags();
                (Op::ICmp(self.int_predicate()?), types.with_lane_type(self.operand_pair()?, Type::I1))
            }
            b"alloca" => {
                flags.set(Flags::SWIFTERROR, self.eat_word("swifterror"));
                self.alloca()?
            }
            b"phi" => {
                flags = self.flags();
                (Op::Phi, self.phi()?)
            }
            b"ret" => {
                let ty = self.ty()?;
                if ty != Type::VOID {
                    self.operand(ty)?;
                }
                (Op::Ret, Type::VOID)
            }
            word if let Some(op) = BinaryOp::from_bytes(word) => {
                flags = self.flags();
                (Op::Binary(op), self.operand_pair()?)
            }
            word if let Some(op) = CastOp::from_bytes(word) => {
                flags = self.flags();
                self.typed_operand()?;
                self.expect_word("to")?;
                (Op::Cast(op), self.ty()?)
            }
            word => self.rarer_instruction(word, at, &mut flags, &mut sync_scope)?,
        };
        let mut data = InstData::new(op, ty);
        (data.flags, data.details) = (flags, self.details(0, Convention::C)?);
        if sync_scope.is_some() {
            data.details = self.code.amend(data.details, |details| details.sync_scope = sync_scope);
        }
        Ok(Some(self.code.emit(data)))
    }

    /// The next word. Guessing it from its first letter is quicker than looking for its end.
    #[inline(always)]
    fn opcode(&mut self) -> &'a [u8] {
        match self.peek() {
            b'l' if self.eat_phrase("load ") => b"load",
            b's' if self.eat_phrase("store ") => b"store",
            b'g' if self.eat_phrase("getelementptr ") => b"getelementptr",
            b'c' if self.eat_phrase("call ") => b"call",
            b'b' if self.eat_phrase("br ") => b"br",
            _ => self.word(),
        }
    }

    #[inline(never)]
    fn rarer_instruction(
        &mut self,
        opcode: &[u8],
        at: usize,
        flags: &mut Flags,
        sync_scope: &mut Option<Name>,
    ) -> Parsed<(Op, Type)> {
        let types = self.scope.types;
        if matches!(opcode, b"select" | b"fcmp" | b"fneg") {
            *flags = self.flags();
        }
        Ok(match opcode {
            b"select" => {
                let (_, ty, _) = (self.typed_operand()?, self.next_operand()?, self.next_operand()?);
                (Op::Select, ty)
            }
            b"fcmp" => {
                (Op::FCmp(self.float_predicate()?), types.with_lane_type(self.operand_pair()?, Type::I1))
            }
            b"fneg" => (Op::FNeg, self.typed_operand()?),
            b"freeze" => (Op::Freeze, self.typed_operand()?),
            b"unreachable" => (Op::Unreachable, Type::VOID),
            b"resume" => self.typed_operand().map(|_| (Op::Resume, Type::VOID))?,
            b"switch" => self.switch().map(|()| (Op::Switch, Type::VOID))?,
            b"indirectbr" => {
                self.typed_operand()?;
                self.expect(b',')?;
                self.target_list().map(|()| (Op::IndirectBr, Type::VOID))?
            }
            b"extractvalue" => {
                let aggregate = self.typed_operand()?;
                (Op::ExtractValue, self.member_indices(aggregate)?)
            }
            b"insertvalue" => {
                let (aggregate, _) = (self.typed_operand()?, self.next_operand()?);
                self.member_indices(aggregate).map(|_| (Op::InsertValue, aggregate))?
            }
            b"extractelement" => {
                let (vector, _) = (self.typed_operand()?, self.next_operand()?);
                (Op::ExtractElement, types.lane_type(vector))
            }
            b"insertelement" => {
                let (vector, _, _) = (self.typed_operand()?, self.next_operand()?, self.next_operand()?);
                (Op::InsertElement, vector)
            }
            b"shufflevector" => {
                let (vector, _, mask) = (self.typed_operand()?, self.next_operand()?, self.next_operand()?);
                (Op::ShuffleVector, reading::shuffled(types, vector, mask).at(at)?)
            }
            b"va_arg" => {
                self.typed_operand()?;
                self.expect(b',')?;
                (Op::VaArg, self.ty()?)
            }
            b"landingpad" => (Op::LandingPad, self.landing_pad(flags)?),
            b"fence" => (Op::Fence(self.scoped_ordering(sync_scope)?), Type::VOID),
            b"cmpxchg" => {
                flags.set(Flags::WEAK, self.eat_word("weak"));
                let volatile = self.eat_word("volatile");
                let (_, ty, _) = (self.typed_operand()?, self.next_operand()?, self.next_operand()?);
                let (success, on_failure) = (self.scoped_ordering(sync_scope)?, self.ordering()?);
                let access = Access { align: self.access_alignment(ty)?, ordering: Some(success), volatile };
                (Op::CmpXchg(access, on_failure), reading::exchange_result(types, ty).at(at)?)
            }
            b"atomicrmw" => {
                let volatile = self.eat_word("volatile");
                let op = self.expect_keyword("an atomic operation, such as `add`", RmwOp::from_bytes)?;
                let (_, ty) = (self.typed_operand()?, self.next_operand()?);
                (Op::AtomicRmw(op, self.access(true, volatile, ty, sync_scope)?), ty)
            }
            _ => return Err(self.no_instruction(opcode, at)),
        })
    }

    #[cold]
    fn no_instruction(&mut self, word: &[u8], at: usize) -> Box<Failure> {
        self.at = at;
        match word {
            b"catchswitch" | b"catchpad" | b"catchret" | b"cleanuppad" | b"cleanupret" => {
                failure(at, format!("`{}` is unsupported: {}", shown(word), reading::NO_FUNCLETS))
            }
            _ if self.peek() == b'}' || self.sees_label() => {
                failure(at, "the block before this does not end in a terminator, such as `br` or `ret`")
            }
            _ => self.expected("an instruction"),
        }
    }

    /// The flags that are next. The verifier checks that they fit the opcode.
    #[inline(always)]
    pub(super) fn flags(&mut self) -> Flags {
        match (self.peek(), self.peek_second()) {
            (b'i', b'0'..=b'9') | (b'p' | b'v' | b'%' | b'[' | b'<', _) => Flags::empty(),
            _ => self.spelled_flags(),
        }
    }

    fn spelled_flags(&mut self) -> Flags {
        let mut flags = if self.eat_phrase("inbounds ") { Flags::INBOUNDS } else { Flags::empty() };
        while self.peek().is_ascii_lowercase() && !self.peek_second().is_ascii_digit() {
            let word = self.peek_word();
            flags |= match word {
                b"nuw" => Flags::NUW,
                b"nsw" | b"nusw" => Flags::NSW,
                b"inbounds" => Flags::INBOUNDS,
                b"exact" => Flags::EXACT,
                b"disjoint" => Flags::DISJOINT,
                b"nneg" => Flags::NNEG,
                b"samesign" => Flags::SAMESIGN,
                b"reassoc" => Flags::REASSOC,
                b"nnan" => Flags::NNAN,
                b"ninf" => Flags::NINF,
                b"nsz" => Flags::NSZ,
                b"arcp" => Flags::ARCP,
                b"contract" => Flags::CONTRACT,
                b"afn" => Flags::AFN,
                b"fast" => Flags::FAST,
                _ => break,
            };
            self.advance(word.len());
        }
        reading::settle_flags(flags)
    }

    #[inline]
    pub(super) fn int_predicate(&mut self) -> Parsed<IntPredicate> {
        self.expect_keyword("an integer comparison, such as `eq` or `slt`", IntPredicate::from_bytes)
    }

    pub(super) fn float_predicate(&mut self) -> Parsed<FloatPredicate> {
        self.expect_keyword("a floating-point comparison, such as `oeq` or `olt`", FloatPredicate::from_bytes)
    }

    /// `type left, right`
    fn operand_pair(&mut self) -> Parsed<Type> {
        let ty = self.typed_operand()?;
        self.expect(b',')?;
        self.operand(ty).map(|()| ty)
    }

    /// Whether `atomic` and `volatile` are next.
    #[inline(always)]
    fn access_words(&mut self) -> (bool, bool) {
        match self.peek() {
            b'a' | b'v' => (self.eat_word("atomic"), self.eat_word("volatile")),
            _ => (false, false),
        }
    }

    /// What follows the operands of a memory access.
    #[inline(always)]
    fn access(
        &mut self,
        is_atomic: bool,
        volatile: bool,
        ty: Type,
        scope: &mut Option<Name>,
    ) -> Parsed<Access> {
        let ordering = if is_atomic { Some(self.scoped_ordering(scope)?) } else { None };
        Ok(Access { align: self.access_alignment(ty)?, ordering, volatile })
    }

    #[inline]
    fn access_alignment(&mut self, ty: Type) -> Parsed<Align> {
        if !self.eat_phrase(", align ") {
            if !self.eat_operand_comma() {
                return Ok(reading::natural_alignment(self.scope.types, ty));
            }
            self.expect_word("align")?;
        }
        self.alignment()
    }

    fn scoped_ordering(&mut self, scope: &mut Option<Name>) -> Parsed<Ordering> {
        if self.eat_word("syncscope") {
            self.expect(b'(')?;
            *scope = Some(self.string_name()?).filter(|name| !name.is_empty());
            self.expect(b')')?;
        }
        self.ordering()
    }

    fn ordering(&mut self) -> Parsed<Ordering> {
        self.expect_keyword("an ordering, such as `seq_cst`", Ordering::from_bytes)
    }

    fn alloca(&mut self) -> Parsed<(Op, Type)> {
        if self.sees("inalloca") {
            return Err(failure(self.at, "`alloca inalloca` is unsupported"));
        }
        let (ty, mut align, mut address) = (self.ty()?, None, Type::PTR);
        while self.eat_operand_comma() {
            if self.eat_word("align") {
                align = Some(self.alignment()?);
            } else if let Some(pointer) = self.address_space()? {
                address = pointer;
            } else if self.code.operands.is_empty() {
                self.typed_operand()?;
            } else {
                return Err(self.expected("`align` or `addrspace`"));
            }
        }
        if self.code.operands.is_empty() {
            self.code.push_constant(Constant::bits(Type::I32, 1));
        }
        Ok((
            Op::Alloca(ty, align.unwrap_or_else(|| reading::natural_alignment(self.scope.types, ty))),
            address,
        ))
    }

    fn phi(&mut self) -> Parsed<Type> {
        let ty = self.ty()?;
        let mut has_more = self.peek() == b'[';
        while has_more {
            self.expect(b'[')?;
            self.operand(ty)?;
            self.expect(b',')?;
            self.operand(Type::LABEL)?;
            self.expect(b']')?;
            has_more = self.eat_operand_comma();
        }
        Ok(ty)
    }

    fn switch(&mut self) -> Parsed<()> {
        self.typed_operand()?;
        self.expect(b',')?;
        self.target()?;
        self.expect(b'[')?;
        while !self.eat(b']') {
            let case = self.typed_constant()?;
            self.code.push_constant(case);
            self.expect(b',')?;
            self.target()?;
        }
        Ok(())
    }

    /// `[label %a, label %b]`
    pub(super) fn target_list(&mut self) -> Parsed<()> {
        self.expect(b'[')?;
        let before = self.code.operands.len();
        while self.cursor.has_item(self.code.operands.len() == before, b']')? {
            self.target()?;
        }
        Ok(())
    }

    /// `, 0, 1`: a path into an aggregate. Gives the type at its end.
    fn member_indices(&mut self, mut ty: Type) -> Parsed<Type> {
        self.expect(b',')?;
        loop {
            let (at, index) = (self.at, self.number()?);
            ty = reading::aggregate_member(self.scope.types, ty, index).at(at)?;
            self.code.push_constant(Constant::bits(Type::I32, index));
            if !self.eat_operand_comma() {
                return Ok(ty);
            }
        }
    }

    fn landing_pad(&mut self, flags: &mut Flags) -> Parsed<Type> {
        let ty = self.ty()?;
        flags.set(Flags::CLEANUP, self.eat_word("cleanup"));
        while self.sees("catch") || self.sees("filter") {
            let (at, is_filter, clause) = (self.at, self.word() == b"filter", self.typed_constant()?);
            reading::check_clause(self.scope.types, is_filter, clause.ty).at(at)?;
            self.code.push_constant(clause);
        }
        Ok(ty)
    }
}
