//! Attributes: their values by themselves, and their fit with the function or call that carries them.

use super::{Check, Scope};
use crate::{Align, Attribute, AttributeSet, AttributeValue, Attributes, Convention, Known, Type};

/// The attributes that say how an argument is passed in memory. Each carries a type.
const IN_MEMORY: [Known; 5] =
    [Known::ByVal, Known::StructRet, Known::ByRef, Known::InAlloca, Known::Preallocated];

const FOR_POINTERS: [Known; 9] = [
    Known::NoAlias,
    Known::NonNull,
    Known::Dereferenceable,
    Known::NoCapture,
    Known::Captures,
    Known::ReadNone,
    Known::ReadOnly,
    Known::WriteOnly,
    Known::Align,
];

impl Scope<'_> {
    /// Checks what holds wherever the attributes stand.
    #[inline]
    pub(super) fn attribute_values(self, attributes: &Attributes) -> Check {
        if attributes.is_empty() {
            return Ok(());
        }
        for set in [attributes.function(), attributes.result()].into_iter().chain(attributes.params()) {
            set.iter().try_for_each(|attribute| self.attribute(attribute))?;
            for known in IN_MEMORY.into_iter().filter(|&known| set.has(known)) {
                let ty = set.type_of(known).ok_or_else(|| fault!("`{}` needs a type", known.keyword()))?;
                self.sized(ty)?;
            }
            if let Some(value) = set.get(Known::Align) {
                let is_alignment =
                    matches!(value, AttributeValue::Int(bytes) if Align::new(*bytes).is_some());
                ensure!(is_alignment, "an alignment must be a power of two, up to 2^32");
            }
        }
        Ok(())
    }

    /// Names and arguments are printed as they are, so they must not end the attribute early.
    #[inline]
    fn attribute(self, Attribute { name, value }: &Attribute) -> Check {
        match value {
            AttributeValue::String(_) => return Ok(()),
            AttributeValue::Type(ty) => self.well_formed(*ty)?,
            AttributeValue::Arguments(text) => {
                let nest = |depth: u32, byte| match byte {
                    b'(' => Some(depth + 1),
                    b')' => depth.checked_sub(1),
                    b';' => None,
                    _ => Some(depth),
                };
                ensure!(text.bytes().try_fold(0, nest) == Some(0), "the arguments of `{name}` are malformed");
            }
            AttributeValue::None | AttributeValue::Int(_) => {}
        }
        let is_keyword =
            !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() | (byte == b'_'));
        ensure!(is_keyword, "{name:?} is not the keyword of an attribute");
        Ok(())
    }

    /// Checks attributes against the types of the result and the parameters or arguments.
    pub(super) fn attribute_places(self, attributes: &Attributes, result: Type, params: &[Type]) -> Check {
        ensure!(attributes.params().len() <= params.len(), "there are attributes beyond the last parameter");
        ensure!(result != Type::VOID || attributes.result().is_empty(), "a void result has attributes");
        for set in [attributes.function(), attributes.result()] {
            ensure!(!IN_MEMORY.iter().any(|&known| set.has(known)), "only a parameter is passed in memory");
        }
        self.attribute_place(attributes.result(), result)?;
        for (position, (set, &ty)) in attributes.params().iter().zip(params).enumerate() {
            self.attribute_place(set, ty)?;
            ensure!(
                position < 2 || !set.has(Known::StructRet),
                "`sret` must be on the first or second parameter"
            );
            ensure!(
                !set.has(Known::Returned) || ty == result,
                "a `returned` parameter must have the result's type"
            );
        }
        Ok(())
    }

    #[inline]
    fn attribute_place(self, set: &AttributeSet, ty: Type) -> Check {
        let lane = self.types.lane_type(ty);
        let first_of = |group: &[Known]| group.iter().copied().find(|&known| set.has(known));
        let misfit = None
            .or_else(|| first_of(&[Known::ZeroExt, Known::SignExt]).filter(|_| !ty.is_int()))
            .or_else(|| if ty.is_pointer() { None } else { first_of(&IN_MEMORY) })
            .or_else(|| if lane.is_pointer() { None } else { first_of(&FOR_POINTERS) });
        if let Some(known) = misfit {
            return Err(fault!("`{}` does not apply to {}", known.keyword(), self.spell(ty)));
        }
        ensure!(
            !(set.has(Known::ZeroExt) && set.has(Known::SignExt)),
            "`zeroext` and `signext` exclude each other"
        );
        let ways = IN_MEMORY.iter().filter(|&&known| set.has(known)).count();
        ensure!(ways <= 1, "a parameter is passed in memory in more than one way");
        Ok(())
    }

    pub(super) fn convention(self, convention: Convention) -> Check {
        ensure!(convention.0 <= 1023, "there is no calling convention {}", convention.0);
        Ok(())
    }
}
