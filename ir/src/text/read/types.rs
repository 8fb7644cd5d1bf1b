//! Types, and the definitions of named ones.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::Parser;
use super::cursor::{Parsed, Place, failure, shown, to_name, unmarked};
use crate::{FloatKind, Signature, StructType, Type, TypeKind, limits, reading};

pub(super) type Parts = SmallVec<[Type; 8]>;

/// How a type is made from its parts.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Shape {
    Array(u64),
    Vector {
        length: u32,
        scalable: bool,
    },
    Struct {
        packed: bool,
    },
    /// The result is the first part.
    Function {
        variadic: bool,
    },
}

#[derive(Default)]
pub(super) struct TypeCache {
    /// Spares a thread the context's lock.
    made: FxHashMap<(Shape, Parts), Type>,
    /// The named types that the one being defined needs and that are not yet known.
    awaited: Vec<usize>,
}

impl Parser<'_> {
    /// Any type, `void` too.
    #[inline(always)]
    pub(super) fn ty(&mut self) -> Parsed<Type> {
        // The commonest types, where what follows cannot be a suffix.
        if let Some(&[first, second, third, fourth, fifth]) = self.rest().first_chunk() {
            let ty = match [first, second, third] {
                [b'p', b't', b'r'] => Type::PTR,
                [b'i', b'3', b'2'] => Type::I32,
                [b'i', b'6', b'4'] => Type::I64,
                _ => return self.any_type(),
            };
            if fourth == b',' || fourth == b' ' && matches!(fifth, b'%' | b'@' | b'n' | b'0'..=b'9') {
                self.at += 3 + usize::from(fourth == b' ');
                return Ok(ty);
            }
        }
        self.any_type()
    }

    fn any_type(&mut self) -> Parsed<Type> {
        let (at, awaited) = (self.at, self.types.awaited.len());
        let base = if self.eat_word("ptr") {
            Type::PTR
        } else if self.peek() == b'i'
            && let Some(bits) = self.digits_after(1)
        {
            limits::int_type(bits).at(at)?
        } else {
            self.rarer_type()?
        };
        if matches!(self.peek(), b'*' | b'(' | b'a') {
            self.type_suffixes(base, at, awaited)
        } else {
            Ok(base)
        }
    }

    /// Applies `*`, `addrspace(n)` and parameter lists.
    #[inline(never)]
    fn type_suffixes(&mut self, mut ty: Type, at: usize, awaited: usize) -> Parsed<Type> {
        loop {
            let pointer = self.address_space()?;
            if self.eat(b'*') || pointer.is_some() && ty == Type::PTR {
                // A typed pointer does not depend on its pointee, which may well be the type being defined.
                self.types.awaited.truncate(awaited);
                ty = pointer.unwrap_or(Type::PTR);
            } else if pointer.is_some() {
                return Err(self.expected("`*`"));
            } else if self.eat(b'(') {
                let (mut parts, mut variadic): (Parts, _) = (smallvec![ty], false);
                while !variadic && self.has_item(parts.len() == 1, b')')? {
                    variadic = self.eat_word("...");
                    if variadic { self.expect(b')')? } else { parts.push(self.nested(Self::ty)?) }
                }
                ty = self.compound(Shape::Function { variadic }, parts).at(at)?;
            } else {
                return Ok(ty);
            }
        }
    }

    /// The pointer type that an `addrspace(n)` stands for, if one is next.
    #[inline]
    pub(super) fn address_space(&mut self) -> Parsed<Option<Type>> {
        if self.eat_word("addrspace") { self.address_space_number().map(Some) } else { Ok(None) }
    }

    fn address_space_number(&mut self) -> Parsed<Type> {
        self.expect(b'(')?;
        let at = self.at;
        let number = match self.peek() {
            b'"' => match self.raw_string()? {
                b"A" => self.scope.stack_space,
                b"G" => self.scope.global_space,
                b"P" => self.scope.program_space,
                name => match self.scope.named_spaces.iter().find(|(known, _)| known.as_bytes() == name) {
                    Some(&(_, number)) => number,
                    None => return Err(failure(at, "the data layout gives no address space this name")),
                },
            },
            _ => self.number()?,
        };
        self.expect(b')')?;
        limits::pointer_type(number).at(at)
    }

    /// The type of a function's address: the address space that is next, or the data layout's.
    #[inline]
    pub(super) fn code_address_space(&mut self) -> Parsed<Type> {
        match self.address_space()? {
            Some(pointer) => Ok(pointer),
            None => limits::pointer_type(self.scope.program_space).at(self.at),
        }
    }

    #[inline(never)]
    fn rarer_type(&mut self) -> Parsed<Type> {
        let at = self.at;
        match self.peek() {
            b'%' => return self.named_type(),
            b'v' if self.eat_word("void") => return Ok(Type::VOID),
            b'[' | b'<' | b'{' => {
                let (shape, parts) = self.nested(Self::bracketed_type)?;
                return self.compound(shape, parts).at(at);
            }
            _ => {}
        }
        Ok(match self.word() {
            b"label" => Type::LABEL,
            b"metadata" => Type::METADATA,
            b"token" => Type::TOKEN,
            b"target" => self.nested(Self::target_type)?,
            b"x86_mmx" => self.scope.types.vector(Type::I64, 1),
            b"x86_amx" => return Err(failure(at, "the type `x86_amx` is unsupported")),
            word => Type::float(FloatKind::from_bytes(word).ok_or_else(|| self.expected_at(at, "a type"))?),
        })
    }

    /// Could a type start with the next word?
    pub(super) fn sees_type_word(&self) -> bool {
        match self.peek_word() {
            [b'i', digits @ ..] if !digits.is_empty() => digits.iter().all(u8::is_ascii_digit),
            word => matches!(word, b"ptr" | b"target") || FloatKind::from_bytes(word).is_some(),
        }
    }

    fn bracketed_type(&mut self) -> Parsed<(Shape, Parts)> {
        let is_angled = self.eat(b'<');
        if self.eat(b'{') {
            let mut fields = Parts::new();
            while self.has_item(fields.is_empty(), b'}')? {
                fields.push(self.ty()?);
            }
            if is_angled {
                self.expect(b'>')?;
            }
            return Ok((Shape::Struct { packed: is_angled }, fields));
        }
        let scalable = if is_angled { self.eat_word("vscale") } else { self.expect(b'[').map(|()| false)? };
        if scalable {
            self.expect_word("x")?;
        }
        let length = self.length()?;
        let element = self.ty()?;
        self.expect(if is_angled { b'>' } else { b']' })?;
        let lanes = Shape::Vector { length: length.try_into().unwrap_or(u32::MAX), scalable };
        Ok((if is_angled { lanes } else { Shape::Array(length) }, smallvec![element]))
    }

    /// A number and its `x`, which need no space between them.
    fn length(&mut self) -> Parsed<u64> {
        let tight = |word: &[u8]| str::from_utf8(word.strip_suffix(b"x")?).ok()?.parse().ok();
        match self.digits_after(0) {
            Some(length) => self.expect_word("x").map(|()| length),
            None => self.keyword(tight).map_or_else(|| self.number(), Ok),
        }
    }

    fn target_type(&mut self) -> Parsed<Type> {
        let at = self.at;
        self.expect(b'(')?;
        let (name, mut types, mut integers) = (self.string_name()?, Vec::new(), Vec::new());
        while self.has_item(false, b')')? {
            match self.digits_after(0).map(u32::try_from) {
                Some(integer) => integers.push(integer.map_err(|_| failure(at, "a parameter is too large"))?),
                None => types.push(self.ty()?),
            }
        }
        self.intern(TypeKind::Target { name, types: types.into(), integers: integers.into() }).at(at)
    }

    /// The type of this shape and these parts.
    pub(super) fn compound(&mut self, shape: Shape, parts: Parts) -> Result<Type, String> {
        let key = (shape, parts);
        if let Some(&ty) = self.types.made.get(&key) {
            return Ok(ty);
        }
        let parts = &key.1[..];
        let ty = self.intern(match shape {
            Shape::Array(length) => TypeKind::Array { element: parts[0], length },
            Shape::Vector { length, scalable } => TypeKind::Vector { element: parts[0], length, scalable },
            Shape::Struct { packed } => {
                TypeKind::Struct(StructType { name: None, fields: Some(parts.into()), packed })
            }
            Shape::Function { variadic } => {
                TypeKind::Function(Signature { result: parts[0], params: parts[1..].into(), variadic })
            }
        })?;
        if self.types.awaited.is_empty() {
            self.types.made.insert(key, ty);
        }
        Ok(ty)
    }

    /// While a part is awaited the result is thrown away, and must not litter the context.
    fn intern(&self, kind: TypeKind) -> Result<Type, String> {
        if self.types.awaited.is_empty() {
            limits::compound_type(self.scope.types, kind)
        } else {
            Ok(Type::I8)
        }
    }

    fn named_type(&mut self) -> Parsed<Type> {
        let (at, name) = (self.at, self.name()?);
        let Some(&index) = self.scope.type_indices.get(&*name) else {
            return Err(failure(at, format!("expected a type, and none is named %{}", shown(&name))));
        };
        Ok(self.scope.definitions[index].1.get().copied().unwrap_or_else(|| {
            self.types.awaited.push(index);
            Type::I8
        }))
    }

    /// Resolves every named type. One that needs others is parsed again after them, so nothing recurses.
    pub(super) fn named_types(&mut self) -> Parsed<()> {
        let definitions = &self.scope.definitions;
        let mut stack: Vec<_> = (0..definitions.len()).rev().collect();
        let mut has_waited = vec![false; definitions.len()];
        while let Some(index) = stack.pop() {
            let (entity, resolved) = &definitions[index];
            if resolved.get().is_some() {
                continue;
            }
            let name = reading::struct_name(&to_name(unmarked(&entity.name), entity.at)?);
            let ty = self.whole(entity, |parser| parser.type_definition(name))?;
            if self.types.awaited.is_empty() {
                resolved.get_or_init(|| ty);
            } else if std::mem::replace(&mut has_waited[index], true) {
                return Err(failure(entity.at, format!("the type %{} contains itself", shown(&entity.name))));
            } else {
                stack.push(index);
                stack.append(&mut self.types.awaited);
            }
        }
        Ok(())
    }

    fn type_definition(&mut self, name: crate::Name) -> Parsed<Type> {
        self.expect_word("type")?;
        let at = self.at;
        let mut shape = StructType { name: Some(name), fields: None, packed: false };
        if !self.eat_word("opaque") {
            let is_bracketed = matches!(self.peek(), b'{' | b'<');
            match if is_bracketed { Some(self.bracketed_type()?) } else { None } {
                Some((Shape::Struct { packed }, fields)) if !matches!(self.peek(), b'*' | b'(') => {
                    (shape.packed, shape.fields) = (packed, Some(fields[..].into()));
                }
                // The name is only another spelling of the type.
                _ => {
                    self.at = at;
                    self.types.awaited.clear();
                    return self.ty();
                }
            }
        }
        self.intern(TypeKind::Struct(shape)).at(at)
    }
}
