//! Metadata nodes, references to them and attachments.

use smallvec::SmallVec;

use super::writer::{Hole, Piece, Quoted, When, Writer};
use crate::metadata::{Node, Operand};
use crate::{Attachments, Constant, ConstantKind, Metadata};

/// The name of an attachment's kind or of named metadata, which cannot be quoted.
pub(super) struct MetadataName<'a>(pub(super) &'a str);

impl Piece for MetadataName<'_> {
    fn put(self, writer: &mut Writer) {
        put!(writer, "!");
        for (position, byte) in crate::reading::metadata_name_bytes(self.0).enumerate() {
            if byte.is_ascii_alphabetic() || b"-$._".contains(&byte) || position > 0 && byte.is_ascii_digit()
            {
                writer.out.text.push(byte.into());
            } else {
                put!(writer, format_args!("\\{byte:02X}"));
            }
        }
    }
}

impl Writer<'_> {
    /// Writes each attachment after a separator: the source location first, and the others by kind.
    #[inline]
    pub(super) fn attachments(&mut self, attachments: &Attachments, separator: &str) {
        if attachments.is_empty() {
            return;
        }
        let mut sorted: SmallVec<[_; 4]> = attachments.iter().collect();
        if self.is_undescribed {
            sorted.retain(|(kind, _)| !matches!(kind.as_str(), "dbg" | "DIAssignID"));
        }
        sorted.sort_by_key(|&(kind, _)| (kind != "dbg", kind));
        for (kind, node) in sorted {
            put!(self, separator, MetadataName(kind), " ");
            self.node_reference(node);
        }
    }

    /// Writes a node's number, or the node itself if it is of a kind that has none.
    pub(super) fn node_reference(&mut self, metadata: &Metadata) {
        let node = metadata.node();
        // A node that is written in place must not lead to another, or a cycle would never end.
        let is_leaf = |operand: &Operand| match operand {
            Operand::Sibling(_) | Operand::Foreign(_) | Operand::List(_) => false,
            Operand::Constant(constant) => !matches!(constant.kind, ConstantKind::Metadata(_)),
            _ => true,
        };
        let is_inline = matches!(node.kind.as_str(), Node::BARE | "DIExpression" | "DIArgList");
        if is_inline && !node.distinct && node.operands.iter().all(is_leaf) {
            self.node_content(metadata);
        } else {
            put!(self, Hole::Node(metadata.clone()));
        }
    }

    pub(super) fn node_content(&mut self, metadata: &Metadata) {
        let (node, outer) = (metadata.node(), self.node.replace(metadata.clone()));
        let (open, close) = match node.kind.as_str() {
            Node::BARE => ("", ""),
            "" => ("!{", "}"),
            _ => ("(", ")"),
        };
        put!(self, When(node.distinct, "distinct "), When(open == "(", ("!", node.kind.as_str())), open);
        self.list(node.operands.iter().enumerate(), |writer, (position, operand)| {
            let label = node.labels.as_ref().and_then(|labels| labels.get(position));
            put!(writer, label.map(|label| (label.as_str(), ": ")));
            writer.operand(metadata, operand, label.is_some());
        });
        put!(self, close);
        self.node = outer;
    }

    fn operand(&mut self, owner: &Metadata, operand: &Operand, is_labelled: bool) {
        match operand {
            Operand::Sibling(_) | Operand::Foreign(_) => match owner.follow(operand) {
                Some(node) => self.node_reference(&node),
                None => put!(self, "null"),
            },
            Operand::String(bytes) => {
                put!(self, When(!is_labelled, "!"), Quoted(bytes))
            }
            Operand::Constant(constant) if self.has_symbols_of(constant) => {
                put!(self, constant.ty, " ", constant)
            }
            Operand::Null | Operand::Constant(_) => put!(self, "null"),
            Operand::Number(number) => put!(self, *number),
            Operand::Words(words) => put!(self, words.as_str()),
            Operand::List(operands) => {
                put!(self, "{");
                self.list(operands, |writer, operand| writer.operand(owner, operand, false));
                put!(self, "}");
            }
        }
    }

    /// Does the module have every symbol that a constant in metadata names, in the same address space?
    fn has_symbols_of(&self, constant: &Constant) -> bool {
        match constant.kind {
            ConstantKind::Symbol(id) | ConstantKind::BlockAddress(id, _) => self
                .meant_symbol(id)
                .is_some_and(|id| constant.ty.address_space() == Some(self.globals.module[id].address_space)),
            _ => constant.parts().iter().all(|part| self.has_symbols_of(part)),
        }
    }
}
