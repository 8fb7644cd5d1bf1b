//! Global variables, aliases, ifuncs and the headers of functions.

use smallvec::smallvec;

use super::Parser;
use super::attributes::Positions;
use super::cursor::{Local, Parsed, Place, failure, shown, to_name};
use super::outline::{Entity, Kind};
use super::scope::Target;
use super::types::{Parts, Shape};
use crate::reading::{self, upgrade::Builtin};
use crate::{
    Align, Constant, Function, Global, Indirect, Linkage, Metadata, Name, Symbol, SymbolKind,
    ThreadLocalModel, Type, Unit, UnnamedAddress, Visibility,
};

/// What the header of a function with a body hands on to that body.
pub(super) struct Opening<'a> {
    /// Each parameter's name, if it has one, and where it stands.
    pub(super) params: Vec<(Option<Local<'a>>, usize)>,
    pub(super) personality: Option<Constant>,
    pub(super) attachments: crate::Attachments,
    /// Where the body's `{` should be.
    pub(super) at: usize,
}

/// A symbol while its properties are being read.
struct Draft {
    symbol: Symbol,
    remarks: Vec<Name>,
    attachments: Vec<(Name, Metadata)>,
}

impl Draft {
    fn new(entity: &Entity<'_>, unit: Unit) -> Parsed<Self> {
        let kind = SymbolKind::Function(Function::new(Type::VOID));
        let symbol = Symbol::new(to_name(&entity.name, entity.at)?, unit, kind);
        Ok(Self { symbol, remarks: Vec::new(), attachments: Vec::new() })
    }
}

impl<'a> Parser<'a> {
    /// A symbol, up to its body if it has one.
    pub(super) fn symbol(
        &mut self,
        entity: &Entity<'_>,
        unit: Unit,
    ) -> Parsed<(Symbol, Option<Opening<'a>>)> {
        let mut draft = Draft::new(entity, unit)?;
        self.at = entity.content;
        let opening = match entity.kind {
            Kind::Global => self.global(&mut draft).map(|()| None)?,
            Kind::Definition => Some(self.function(&mut draft, true)?),
            _ => {
                while self.peek() == b'!' {
                    draft.attachments.push(self.attachment()?);
                }
                self.function(&mut draft, false).map(|_| None)?
            }
        };
        if opening.is_none() {
            super::expect_end(self, entity)?;
        }
        let Draft { mut symbol, remarks, attachments } = draft;
        (symbol.remarks, symbol.attachments) = (remarks.into(), attachments.into_iter().collect());
        if entity.is_unnamed(self.text) && (opening.is_some() || symbol.is_defined()) {
            reading::settle_unnamed(&mut symbol);
        }
        reading::settle_locality(&mut symbol);
        Ok((symbol, opening))
    }

    /// The builtin that a declaration stands for, if any.
    pub(super) fn builtin_declaration(&mut self, entity: &Entity<'_>) -> Parsed<Option<Target>> {
        self.at = entity.content;
        // Metadata is not known yet, and goes away with a builtin's declaration.
        while self.peek() == b'!' {
            self.metadata_name();
            if matches!(self.peek(), b'{' | b'(') {
                self.skip_group()?;
            }
        }
        let mut draft = Draft::new(entity, Unit(0))?;
        self.function(&mut draft, false)?;
        super::expect_end(self, entity)?;
        let ty = draft.symbol.value_type();
        let signature = self.scope.types.signature(ty);
        let builtin = signature.and_then(|signature| Builtin::declared_as(&draft.symbol.name, signature));
        Ok(builtin.map(|builtin| Target::Builtin(builtin, ty)))
    }

    /// The properties that every kind of symbol starts with. Says whether a linkage was among them.
    fn linkage(&mut self, draft: &mut Draft) -> bool {
        let linkage = self.keyword(Linkage::from_bytes);
        draft.symbol.linkage = linkage.unwrap_or(Linkage::External);
        draft.symbol.dso_local = !self.eat_word("dso_preemptable") && self.eat_word("dso_local");
        draft.symbol.visibility = self.keyword(Visibility::from_bytes).unwrap_or(Visibility::Default);
        draft
            .remarks
            .extend(["dllimport", "dllexport"].into_iter().find(|word| self.eat_word(word)).map(Name::from));
        linkage.is_some()
    }

    fn global(&mut self, draft: &mut Draft) -> Parsed<()> {
        let is_declaration =
            self.linkage(draft) && matches!(draft.symbol.linkage, Linkage::External | Linkage::ExternWeak);
        let symbol = &mut draft.symbol;
        if self.eat_word("thread_local") {
            symbol.thread_local = Some(ThreadLocalModel::GeneralDynamic);
            if self.eat(b'(') {
                symbol.thread_local = Some(self.expect_keyword("a TLS model", ThreadLocalModel::from_bytes)?);
                self.expect(b')')?;
            }
        }
        symbol.unnamed_address = self.keyword(UnnamedAddress::from_bytes);
        symbol.address_space = self.address_space()?.and_then(Type::address_space).unwrap_or(0);
        let externally_initialized = self.eat_word("externally_initialized");
        let at = self.at;
        symbol.kind = match self.word() {
            word @ (b"global" | b"constant") => {
                let ty = self.ty()?;
                let initializer = if is_declaration { None } else { Some(self.constant(ty)?) };
                let (constant, attributes) = (word == b"constant", Default::default());
                SymbolKind::Global(Global { ty, constant, externally_initialized, attributes, initializer })
            }
            word @ (b"alias" | b"ifunc") => {
                let ty = self.ty()?;
                self.expect(b',')?;
                let target = self.indirect_target()?;
                symbol.address_space = target.ty.address_space().unwrap_or(0);
                (if word == b"alias" { SymbolKind::Alias } else { SymbolKind::IFunc })(Indirect {
                    ty,
                    target,
                })
            }
            _ => return Err(self.expected_at(at, "`global`, `constant`, `alias` or `ifunc`")),
        };
        while self.eat(b',') {
            if self.peek() == b'!' {
                draft.attachments.push(self.attachment()?);
            } else if !self.placement(draft)? {
                return Err(self.expected("a property of a global, such as `align`"));
            }
        }
        if let SymbolKind::Global(global) = &mut draft.symbol.kind {
            let set = self.function_attributes()?;
            let list = self.attributes.join(&[set]);
            global.attributes = self.attributes.list(list);
        }
        Ok(())
    }

    /// An aliasee or a resolver. An expression stands here without its type.
    fn indirect_target(&mut self) -> Parsed<Constant> {
        let at = self.at;
        match self.word() {
            opcode @ (b"getelementptr" | b"bitcast" | b"addrspacecast" | b"inttoptr") => {
                self.expression(opcode, at)?.ok_or_else(|| self.expected_at(at, "a constant"))
            }
            _ => {
                self.at = at;
                self.typed_constant()
            }
        }
    }

    /// One of the properties that follow a global's value or a function's attributes, if one is next.
    fn placement(&mut self, draft: &mut Draft) -> Parsed<bool> {
        let at = self.at;
        match self.word() {
            b"align" => draft.symbol.align = Some(self.alignment()?),
            b"section" => draft.symbol.section = Some(self.string_name()?),
            b"comdat" => {
                let mut name = draft.symbol.name.as_bytes().into();
                if self.eat(b'(') {
                    name = if self.peek() == b'$' {
                        self.name()?
                    } else {
                        return Err(self.expected("a `$name`"));
                    };
                    self.expect(b')')?;
                }
                let comdat = self.scope.comdats.get(&*name).cloned();
                let undefined = || failure(at, format!("the comdat ${} is not defined", shown(&name)));
                draft.symbol.comdat = Some(comdat.ok_or_else(undefined)?);
            }
            word @ (b"partition" | b"code_model" | b"gc") => {
                draft.remarks.push(reading::quoted_remark(&to_name(word, at)?, &self.string()?));
            }
            word if reading::SANITIZER_REMARKS.iter().any(|remark| remark.as_bytes() == word) => {
                draft.remarks.push(to_name(word, at)?);
            }
            _ => self.at = at,
        }
        Ok(self.at != at)
    }

    /// The number after `align`.
    #[inline(always)]
    pub(super) fn alignment(&mut self) -> Parsed<Align> {
        let (at, bytes) = (self.at, self.number()?);
        reading::alignment(bytes).at(at)
    }

    fn function(&mut self, draft: &mut Draft, has_body: bool) -> Parsed<Opening<'a>> {
        let start = self.at;
        self.linkage(draft);
        if !has_body && !matches!(draft.symbol.linkage, Linkage::External | Linkage::ExternWeak) {
            return Err(failure(start, "a declaration can only be `external` or `extern_weak`"));
        }
        let convention = self.convention()?;
        let mut positions: Positions = smallvec![0, self.value_attributes()?];
        let mut parts: Parts = smallvec![self.ty()?];
        let at = self.at;
        if self.peek() != b'@' {
            return Err(self.expected("the function's `@name`"));
        }
        self.name()?;
        self.expect(b'(')?;
        let (mut params, mut variadic) = (Vec::new(), false);
        while self.has_item(parts.len() == 1, b')')? {
            if self.eat_word("...") {
                variadic = self.expect(b')').map(|()| true)?;
                break;
            }
            parts.push(self.ty()?);
            positions.push(self.value_attributes()?);
            let (at, name) = (self.at, if self.peek() == b'%' { Some(self.local(1)?) } else { None });
            params.extend(has_body.then_some((name, at)));
        }
        let ty = self.compound(Shape::Function { variadic }, parts).at(at)?;
        draft.symbol.unnamed_address = self.keyword(UnnamedAddress::from_bytes);
        draft.symbol.address_space = self.code_address_space()?.address_space().unwrap_or(0);
        let written = self.function_attributes()?;
        (positions[0], draft.symbol.align) = self.attributes.take_alignment(written);
        while self.placement(draft)? {}
        let prefix = if self.eat_word("prefix") { Some(self.typed_constant()?) } else { None };
        let at = self.at;
        if self.eat_word("prologue") {
            return Err(failure(at, "prologue data is unsupported"));
        }
        let personality = if self.eat_word("personality") { Some(self.typed_constant()?) } else { None };
        let attachments = std::iter::from_fn(|| (has_body && self.peek() == b'!').then(|| self.attachment()));
        let attachments = attachments.collect::<Parsed<_>>()?;
        let attributes = self.attributes.join(&positions);
        let attributes = self.attributes.list(attributes);
        draft.symbol.kind = SymbolKind::Function(Function { ty, convention, attributes, prefix, body: None });
        Ok(Opening { params, personality, attachments, at: self.at })
    }
}
