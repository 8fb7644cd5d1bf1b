//! Attributes: their values by themselves, and their fit with the function or call that carries them.

use super::{Check, Scope};
use crate::Known::*;
use crate::attributes::KnownGroup;
use crate::{Attribute, AttributeSet, AttributeValue, Attributes, Convention, Type};

/// The attributes that say how an argument is passed in memory. Each carries a type.
const IN_MEMORY: KnownGroup = KnownGroup::of(&[ByVal, StructRet, ByRef, InAlloca, Preallocated]);
const FOR_POINTERS: KnownGroup = KnownGroup::of(&[
    NoAlias,
    NonNull,
    Dereferenceable,
    NoCapture,
    Captures,
    ReadNone,
    ReadOnly,
    WriteOnly,
    Align,
]);
const EXTENSIONS: KnownGroup = KnownGroup::of(&[ZeroExt, SignExt]);

/// Is an attribute well formed, with no type in it to depend on a context?
pub(crate) fn is_plain(attribute: &Attribute) -> bool {
    !matches!(attribute.value, AttributeValue::Type(_)) && form(attribute).is_ok()
}

/// Names and arguments are printed as they are, so they must not end the attribute early.
fn form(attribute @ Attribute { name, value }: &Attribute) -> Check {
    match (attribute.known(), value) {
        (_, AttributeValue::String(_)) => return Ok(()),
        (Some(Align), _) => {
            let is_alignment =
                matches!(value, AttributeValue::Int(bytes) if crate::Align::new(*bytes).is_some());
            ensure!(is_alignment, "an alignment must be a power of two, up to 2^32");
        }
        (Some(known), _) if IN_MEMORY.contains(known) => {
            ensure!(matches!(value, AttributeValue::Type(_)), "`{name}` needs a type");
        }
        (_, AttributeValue::Arguments(text)) => {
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
            if !set.is_plain() {
                set.iter().try_for_each(|attribute| self.attribute(attribute))?;
            }
        }
        Ok(())
    }

    fn attribute(self, attribute: &Attribute) -> Check {
        form(attribute)?;
        match attribute.value {
            AttributeValue::Type(ty) if attribute.known().is_some_and(|it| IN_MEMORY.contains(it)) => {
                self.sized(ty)
            }
            AttributeValue::Type(ty) => self.well_formed(ty),
            _ => Ok(()),
        }
    }

    /// Checks attributes against the types of the result and the parameters or arguments.
    pub(super) fn attribute_places(self, attributes: &Attributes, result: Type, params: &[Type]) -> Check {
        ensure!(attributes.params().len() <= params.len(), "there are attributes beyond the last parameter");
        ensure!(result != Type::VOID || attributes.result().is_empty(), "a void result has attributes");
        for set in [attributes.function(), attributes.result()] {
            ensure!(set.count_of(IN_MEMORY) == 0, "only a parameter is passed in memory");
        }
        self.attribute_place(attributes.result(), result)?;
        for (position, (set, &ty)) in attributes.params().iter().zip(params).enumerate() {
            self.attribute_place(set, ty)?;
            ensure!(position < 2 || !set.has(StructRet), "`sret` must be on the first or second parameter");
            ensure!(!set.has(Returned) || ty == result, "a `returned` parameter must have the result's type");
        }
        Ok(())
    }

    #[inline]
    fn attribute_place(self, set: &AttributeSet, ty: Type) -> Check {
        let misfit = match ty {
            _ if ty.is_pointer() => set.first_of(EXTENSIONS),
            _ if ty.is_int() => set.first_of(IN_MEMORY).or(set.first_of(FOR_POINTERS)),
            _ => {
                let for_pointers =
                    set.first_of(FOR_POINTERS).filter(|_| !self.types.lane_type(ty).is_pointer());
                set.first_of(EXTENSIONS).or(set.first_of(IN_MEMORY)).or(for_pointers)
            }
        };
        if let Some(known) = misfit {
            return Err(fault!("`{}` does not apply to {}", known.keyword(), self.spell(ty)));
        }
        ensure!(set.count_of(EXTENSIONS) <= 1, "`zeroext` and `signext` exclude each other");
        ensure!(set.count_of(IN_MEMORY) <= 1, "a parameter is passed in memory in more than one way");
        Ok(())
    }

    pub(super) fn convention(self, convention: Convention) -> Check {
        ensure!(convention.0 <= 1023, "there is no calling convention {}", convention.0);
        Ok(())
    }
}
