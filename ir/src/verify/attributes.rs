//! Attributes: their values by themselves, and their fit with the function or call that carries them.

use super::{Check, Scope, attribute_arguments};
use crate::Known::*;
use crate::attributes::KnownGroup;
use crate::reading::AttributeName;
use crate::{Attribute, AttributeSet, AttributeValue, Attributes, Convention, Type};

/// The attributes that say how an argument is passed in memory. Each carries a type.
const IN_MEMORY: KnownGroup = KnownGroup::of(&[ByVal, StructRet, ByRef, InAlloca, Preallocated]);

/// A set has at most one attribute of each of these groups.
const EXCLUSIVE: [KnownGroup; 4] = [
    KnownGroup::of(&[ZeroExt, SignExt]),
    KnownGroup::of(&[ByVal, StructRet, ByRef, InAlloca, Preallocated, Nest]),
    KnownGroup::of(&[ByVal, ByRef, InAlloca, Preallocated, Nest, InReg]),
    KnownGroup::of(&[NoInline, AlwaysInline]),
];

/// A parameter has at most one of these. On a function they add up.
const ACCESSES: KnownGroup = KnownGroup::of(&[ReadNone, ReadOnly, WriteOnly]);

/// At most one parameter has each of these.
const SINGULAR: KnownGroup = KnownGroup::of(&[StructRet, Nest, Returned, SwiftSelf, SwiftError, SwiftAsync]);

bitflags::bitflags! {
    /// What attributes ask of their place. A set is shared, so this is worked out once, as it is made.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub(crate) struct Demands: u16 {
        /// It is malformed, or holds a type, which is valid only in one context.
        const CLOSER_LOOK = 1;
        const NO_FUNCTION = 1 << 1;
        const NO_RESULT = 1 << 2;
        const NO_PARAMETER = 1 << 3;
        const INTEGER = 1 << 4;
        const POINTERS = 1 << 5;
        const FLOATS = 1 << 6;
        /// Integers of the width that `range` names.
        const RANGED = 1 << 7;
        /// It has two attributes that exclude each other.
        const CONTRADICTION = 1 << 8;
    }
}

impl Demands {
    /// What a set of these attributes demands.
    pub(crate) fn of_all(attributes: &[Attribute], known: KnownGroup) -> Self {
        let mut demands = attributes.iter().map(Self::of).collect::<Self>();
        demands.set(Self::CONTRADICTION, EXCLUSIVE.iter().any(|&group| known.common(group).has_several()));
        demands
    }

    fn of(attribute: &Attribute) -> Self {
        use AttributeName::*;
        let is_plain = !matches!(attribute.value, AttributeValue::Type(_)) && form(attribute).is_ok();
        let closer_look = if is_plain { Self::empty() } else { Self::CLOSER_LOOK };
        let (value, parameter) = (Self::NO_FUNCTION, Self::NO_FUNCTION | Self::NO_RESULT);
        let Some(name) = keyword_of(attribute) else { return closer_look };
        closer_look
            | match name {
                Alignstack => Self::empty(),
                Inreg | Noundef => value,
                Zeroext | Signext | Noext => value | Self::INTEGER,
                Align | Noalias | Nonnull | Dereferenceable | DereferenceableOrNull => value | Self::POINTERS,
                Nofpclass => value | Self::FLOATS,
                Range => value | Self::RANGED,
                Returned | Immarg | Swiftself | Swiftasync => parameter,
                Allocalign => parameter | Self::INTEGER,
                Byval | Byref | Sret | Inalloca | Elementtype | Nest | Swifterror | Nocapture | Captures
                | Allocptr | Writable | DeadOnUnwind | DeadOnReturn | Initializes => {
                    parameter | Self::POINTERS
                }
                // Up to LLVM 15, the first three also said what `memory` says now.
                Readnone | Readonly | Writeonly | Preallocated => Self::NO_RESULT | Self::POINTERS,
                Nofree => Self::NO_RESULT,
                _ => Self::NO_RESULT | Self::NO_PARAMETER,
            }
    }
}

fn keyword_of(attribute: &Attribute) -> Option<AttributeName> {
    match attribute.value {
        AttributeValue::String(_) => None,
        _ => AttributeName::from_keyword(&attribute.name),
    }
}

/// Checks an attribute by itself, or says what is wrong with it.
pub(crate) fn attribute(attribute: &Attribute) -> Result<(), String> {
    form(attribute).map_err(super::Fault::into_message)
}

fn form(attribute @ Attribute { name, value }: &Attribute) -> Check {
    if let Some(keyword) = keyword_of(attribute) {
        return attribute_arguments::check(keyword, value);
    }
    // Names and arguments are printed as they are, so they must not end the attribute early.
    match value {
        AttributeValue::String(_) => return Ok(()),
        AttributeValue::Arguments(text) => {
            let nest = |depth: u32, byte| match byte {
                b'(' => Some(depth + 1),
                b')' => depth.checked_sub(1),
                b';' => None,
                _ => Some(depth),
            };
            ensure!(text.bytes().try_fold(0, nest) == Some(0), "the arguments of `{name}` are malformed");
        }
        _ => {}
    }
    let is_keyword =
        !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() | (byte == b'_'));
    ensure!(is_keyword, "{name:?} is not the keyword of an attribute");
    Ok(())
}

impl Scope<'_> {
    /// Checks what holds wherever the attributes stand.
    #[inline]
    pub(super) fn attribute_values(self, attributes: &Attributes) -> Check {
        for set in attributes.sets() {
            if set.demands().intersects(Demands::CLOSER_LOOK | Demands::CONTRADICTION) {
                self.attribute_set(set)?;
            }
        }
        meets(attributes.function(), Demands::NO_FUNCTION, || "a function".into())
    }

    fn attribute_set(self, set: &AttributeSet) -> Check {
        for group in EXCLUSIVE {
            let present = set.known().common(group);
            if present.has_several()
                && let [one, other, ..] = present.members()[..]
            {
                return Err(fault!("`{}` and `{}` exclude each other", one.keyword(), other.keyword()));
            }
        }
        for attribute in set.iter() {
            form(attribute)?;
            let AttributeValue::Type(ty) = attribute.value else { continue };
            if attribute.known().is_some_and(|it| IN_MEMORY.contains(it)) {
                self.sized(ty)?;
                let is_small = self.types.layout(ty).is_some_and(|layout| layout.size < 1 << 32);
                ensure!(is_small || !set.has(ByVal), "a `byval` argument must be smaller than 2^32 bytes");
            } else {
                self.well_formed(ty)?;
            }
        }
        Ok(())
    }

    /// Checks attributes against the types of the result and the parameters or arguments, of which the first
    /// `fixed` are not variadic.
    pub(super) fn attribute_places(
        self,
        attributes: &Attributes,
        result: Type,
        params: &[Type],
        fixed: usize,
    ) -> Check {
        ensure!(attributes.params().len() <= params.len(), "there are attributes beyond the last parameter");
        ensure!(result != Type::VOID || attributes.result().is_empty(), "a void result has attributes");
        meets(attributes.result(), Demands::NO_RESULT, || "a result".into())?;
        self.attribute_type(attributes.result(), result)?;
        let mut taken = KnownGroup::of(&[]);
        for (position, (set, &ty)) in attributes.params().iter().zip(params).enumerate() {
            meets(set, Demands::NO_PARAMETER, || "a parameter".into())?;
            self.attribute_type(set, ty)?;
            ensure!(
                !set.known().common(ACCESSES).has_several(),
                "`readnone`, `readonly` and `writeonly` exclude each other"
            );
            let singular = set.known().common(SINGULAR);
            if !singular.is_empty() {
                if let Some(twice) = taken.common(singular).members().first() {
                    return Err(fault!("only one parameter can be `{}`", twice.keyword()));
                }
                taken = taken.with(singular);
                ensure!(
                    !(2..fixed).contains(&position) || !set.has(StructRet),
                    "`sret` must be on the first or second parameter"
                );
                ensure!(
                    !set.has(Returned) || ty == result,
                    "a `returned` parameter must have the result's type"
                );
            }
        }
        Ok(())
    }

    #[inline]
    fn attribute_type(self, set: &AttributeSet, ty: Type) -> Check {
        let for_types = Demands::INTEGER | Demands::POINTERS | Demands::FLOATS | Demands::RANGED;
        let mut unmet = set.demands() & for_types;
        if unmet.is_empty() {
            return Ok(());
        }
        let lane = self.types.lane_type(ty);
        if ty.is_pointer() || lane.is_pointer() && set.known().common(IN_MEMORY).is_empty() {
            unmet -= Demands::POINTERS;
        } else if ty.is_int() {
            unmet -= Demands::INTEGER;
        } else if self.holds_floats(ty) {
            unmet -= Demands::FLOATS;
        }
        if unmet.contains(Demands::RANGED) && lane.is_int() && range_width(set) == lane.int_bits() {
            unmet -= Demands::RANGED;
        }
        meets(set, unmet, || self.spell(ty).to_string())
    }

    pub(super) fn convention(self, convention: Convention) -> Check {
        ensure!(convention.0 <= 1023, "there is no calling convention {}", convention.0);
        Ok(())
    }
}

/// Refuses a set that demands any of what its place cannot give.
#[inline]
fn meets(set: &AttributeSet, unmet: Demands, place: impl FnOnce() -> String) -> Check {
    if !set.demands().intersects(unmet) {
        return Ok(());
    }
    let misfit = set.iter().find(|attribute| Demands::of(attribute).intersects(unmet));
    Err(fault!("`{}` does not apply to {}", misfit.map_or("", |misfit| &misfit.name), place()))
}

fn range_width(set: &AttributeSet) -> Option<u32> {
    set.iter().find_map(|attribute| match &attribute.value {
        AttributeValue::Arguments(text) if attribute.name == "range" => {
            text.get(1..text.find(' ')?)?.parse().ok()
        }
        _ => None,
    })
}
