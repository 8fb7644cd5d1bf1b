//! Attributes, calling conventions and flags.

use smallvec::SmallVec;

use super::writer::{Hole, Quoted, When, Writer};
use crate::{Attribute, AttributeSet, AttributeValue, Convention, Flags, Op};

impl Writer<'_> {
    /// Writes the attributes of a result or a parameter, each between `before` and `after`.
    #[inline]
    pub(super) fn attributes(&mut self, set: &AttributeSet, before: &str, after: &str) {
        for attribute in sorted(set) {
            put!(self, before);
            self.attribute(attribute, false);
            put!(self, after);
        }
    }

    /// Refers to the attributes of a function, a call or a global by the number of their group.
    pub(super) fn group(&mut self, set: &AttributeSet) {
        if !set.is_empty() {
            let group = Self::capture(self.globals, |writer| {
                for attribute in sorted(set) {
                    writer.attribute(attribute, true);
                    put!(writer, " ");
                }
            });
            put!(self, " ", Hole::Group(Box::new(group)));
        }
    }

    fn attribute(&mut self, Attribute { name, value }: &Attribute, in_group: bool) {
        let name = name.as_str();
        match *value {
            AttributeValue::None => put!(self, name),
            AttributeValue::Int(number) => match name {
                "align" | "alignstack" if in_group => put!(self, name, "=", number),
                "align" => put!(self, "align ", number),
                _ => put!(self, name, "(", number, ")"),
            },
            AttributeValue::Type(ty) => put!(self, name, "(", ty, ")"),
            AttributeValue::Arguments(ref text) => put!(self, name, "(", text.as_str(), ")"),
            AttributeValue::String(ref text) => {
                put!(self, Quoted(name.as_bytes()), When(!text.is_empty(), ("=", Quoted(text.as_bytes()))));
            }
        }
    }

    pub(super) fn convention(&mut self, convention: Convention) {
        match convention.keyword() {
            _ if convention == Convention::C => {}
            Some(keyword) => put!(self, keyword, " "),
            None => put!(self, "cc ", u64::from(convention.0), " "),
        }
    }

    /// Writes an opcode with its flags, and a space after them.
    #[inline]
    pub(super) fn opcode(&mut self, op: Op, flags: Flags) {
        put!(self, op.keyword(), " ");
        let mut left = flags & (Flags::PROMISES | Flags::WEAK | Flags::SWIFTERROR);
        if left.contains(Flags::INBOUNDS) {
            left -= Flags::NSW;
        }
        let signed = if let Op::Gep(_) = op { ["nusw ", ""] } else { ["", "nsw "] };
        let keywords = [
            (Flags::INBOUNDS, "inbounds "),
            (Flags::NSW, signed[0]),
            (Flags::NUW, "nuw "),
            (Flags::NSW, signed[1]),
            (Flags::EXACT, "exact "),
            (Flags::DISJOINT, "disjoint "),
            (Flags::NNEG, "nneg "),
            (Flags::SAMESIGN, "samesign "),
            (Flags::WEAK, "weak "),
            (Flags::SWIFTERROR, "swifterror "),
            (Flags::FAST, "fast "),
            (Flags::REASSOC, "reassoc "),
            (Flags::NNAN, "nnan "),
            (Flags::NINF, "ninf "),
            (Flags::NSZ, "nsz "),
            (Flags::ARCP, "arcp "),
            (Flags::CONTRACT, "contract "),
            (Flags::AFN, "afn "),
        ];
        for (flag, keyword) in keywords {
            if left.is_empty() {
                break;
            }
            if left.contains(flag) && !keyword.is_empty() {
                left -= flag;
                put!(self, keyword);
            }
        }
    }
}

/// Keywords by name, and then strings by key: each form of a module gives them in an order of its own.
#[inline]
fn sorted(set: &AttributeSet) -> SmallVec<[&Attribute; 8]> {
    let mut all: SmallVec<_> = set.iter().collect();
    all.sort_by_key(|attribute: &&Attribute| {
        (matches!(attribute.value, AttributeValue::String(_)), &attribute.name)
    });
    all
}
