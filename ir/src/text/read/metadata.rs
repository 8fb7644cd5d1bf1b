//! Metadata: numbered nodes, nodes written in place, and attachments.
//!
//! No kind of node is known by name. Every `!DIThing(label: value)` is read by the shape of its values.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::cursor::{Parsed, Place, failure, to_name};
use super::outline::Entity;
use super::scope::Scope;
use super::{Parser, parallel};
use crate::metadata::{Node, Operand};
use crate::{Attachments, Metadata, Name, Type, reading, verify};

/// Marks the index of a node written in place, until it has its place in a graph.
const IN_PLACE: u32 = 1 << 31;

#[derive(Default)]
pub(super) struct MetadataCache<'a> {
    labels: FxHashMap<Box<[&'a [u8]]>, Arc<[Name]>>,
    /// Nodes written in place outside the module's graph, by their text.
    literals: FxHashMap<&'a [u8], Metadata>,
    attachments: FxHashMap<&'a [u8], Attachments>,
    /// The tags and lists of scopes that have been checked.
    sound: FxHashSet<(Name, Metadata)>,
    /// The nodes written in place within the current node.
    in_place: Vec<Node>,
    is_reading_graph: bool,
}

/// Source locations never repeat across functions, so the cache of attachments is emptied at this size.
const MOST_CACHED: usize = 3000;

/// Reads every numbered node into the module's graph.
pub(super) fn read_graph(scope: &mut Scope<'_>, entities: &[Entity<'_>]) -> Parsed<()> {
    let parsed = parallel::parse_each(scope, entities, Entity::size, |parser, entity| {
        parser.metadata.is_reading_graph = true;
        let node = parser.whole(entity, Parser::node)?;
        Ok((node, std::mem::take(&mut parser.metadata.in_place)))
    })?;
    let (mut nodes, mut extra) = (Vec::with_capacity(entities.len()), Vec::new());
    for (mut node, mut in_place) in parsed {
        if !in_place.is_empty() {
            settle_indices(in_place.iter_mut().chain([&mut node]), (entities.len() + extra.len()) as u32);
            extra.append(&mut in_place);
        }
        nodes.push(node);
    }
    nodes.append(&mut extra);
    scope.graph = scope.graph_of(nodes);
    Ok(())
}

/// Tells nodes where in their graph the first of those written in place is.
fn settle_indices<'n>(nodes: impl IntoIterator<Item = &'n mut Node>, first: u32) {
    for node in nodes {
        reading::for_each_operand(&mut node.operands, &mut |operand| match operand {
            Operand::Sibling(index) if *index >= IN_PLACE => *index = *index - IN_PLACE + first,
            _ => {}
        });
    }
}

impl<'a> Parser<'a> {
    /// `!7`, or a node written in place.
    pub(super) fn metadata(&mut self) -> Parsed<Metadata> {
        let start = self.at;
        if let Some(index) = self.node_reference()? {
            return self.finished_node(index, start);
        }
        self.skip_node()?;
        let text = &self.text[start..self.at];
        if let Some(known) = self.metadata.literals.get(text) {
            return Ok(known.clone());
        }
        self.at = start;
        let node = match self.peek_second() {
            b'"' => reading::bare(self.tuple_operand()?),
            _ => self.node()?,
        };
        let is_shared = !node.distinct;
        let literal = self.standalone(node);
        if is_shared {
            self.metadata.literals.insert(text, literal.clone());
        }
        Ok(literal)
    }

    /// A constant as a metadata argument.
    pub(super) fn wrapped_constant(&mut self, ty: Type) -> Parsed<Metadata> {
        let constant = self.constant(ty)?;
        Ok(self.standalone(reading::bare(Operand::Constant(constant))))
    }

    /// A graph of a node and of those written in it.
    fn standalone(&mut self, node: Node) -> Metadata {
        let mut nodes = vec![node];
        nodes.append(&mut self.metadata.in_place);
        settle_indices(&mut nodes, 1);
        reading::first_node(&self.scope.graph_of(nodes))
    }

    fn finished_node(&self, index: u32, at: usize) -> Parsed<Metadata> {
        Metadata::in_graph(&self.scope.graph, index)
            .ok_or_else(|| failure(at, "metadata cannot be used here"))
    }

    /// Steps over `!7`, if that is next, and gives the node's index in the graph.
    #[inline]
    fn node_reference(&mut self) -> Parsed<Option<u32>> {
        let at = self.at;
        let Some(number) = (self.peek() == b'!').then(|| self.digits_after(1)).flatten() else {
            return Ok(None);
        };
        self.scope
            .node_index(number)
            .map(Some)
            .ok_or_else(|| failure(at, format!("!{number} is not defined")))
    }

    #[inline(always)]
    fn skip_node(&mut self) -> Parsed<()> {
        if self.peek() == b'!' && self.digits_after(1).is_some() { Ok(()) } else { self.skip_node_in_place() }
    }

    fn skip_node_in_place(&mut self) -> Parsed<()> {
        self.eat_word("distinct");
        if self.peek() != b'!' {
            return Err(self.expected("metadata"));
        }
        self.metadata_name();
        match self.peek() {
            b'"' => self.raw_string().map(drop),
            b'(' | b'{' => self.skip_group(),
            _ => Err(self.expected("`{` or `(`")),
        }
    }

    fn node(&mut self) -> Parsed<Node> {
        let distinct = self.eat_word("distinct");
        if self.peek() != b'!' {
            return Err(self.expected("a metadata node"));
        }
        let (at, kind) = (self.at, self.metadata_name());
        if kind.is_empty() {
            return Ok(Node { distinct, operands: self.tuple_operands()?, ..Node::default() });
        }
        if !kind[0].is_ascii_alphabetic() || !kind.iter().all(u8::is_ascii_alphanumeric) || !self.eat(b'(') {
            return Err(self.expected_at(at, "a metadata node"));
        }
        let mut labels = SmallVec::<[&'a [u8]; 16]>::new();
        let mut operands = SmallVec::<[Operand; 8]>::new();
        while self.has_item(operands.is_empty(), b')')? {
            let word = self.peek_word();
            let is_labelled = !word.is_empty() && self.rest().get(word.len()) == Some(&b':');
            if labels.len() != if is_labelled { operands.len() } else { 0 } {
                return Err(failure(self.at, "either every field of a node has a label, or none has"));
            }
            if is_labelled {
                labels.push(word);
                self.advance(word.len() + 1);
            }
            operands.push(self.field()?);
        }
        let labels = if labels.is_empty() { None } else { Some(self.shared_labels(&labels, at)?) };
        Ok(Node { kind: to_name(&kind, at)?, distinct, labels, operands: operands.into_boxed_slice() })
    }

    fn shared_labels(&mut self, labels: &[&'a [u8]], at: usize) -> Parsed<Arc<[Name]>> {
        if let Some(known) = self.metadata.labels.get(labels) {
            return Ok(Arc::clone(known));
        }
        let names: Arc<[Name]> = labels.iter().map(|label| to_name(label, at)).collect::<Parsed<_>>()?;
        self.metadata.labels.insert(labels.into(), Arc::clone(&names));
        Ok(names)
    }

    /// `{ operand, ... }`
    fn tuple_operands(&mut self) -> Parsed<Box<[Operand]>> {
        self.expect(b'{')?;
        let mut operands = SmallVec::<[Operand; 8]>::new();
        while self.has_item(operands.is_empty(), b'}')? {
            operands.push(self.tuple_operand()?);
        }
        Ok(operands.into_boxed_slice())
    }

    fn tuple_operand(&mut self) -> Parsed<Operand> {
        let at = self.at;
        if let Some(index) = self.node_reference()? {
            return match self.metadata.is_reading_graph {
                true => Ok(Operand::Sibling(index)),
                false => self.finished_node(index, at).map(Operand::Foreign),
            };
        }
        Ok(if self.rest().starts_with(b"!\"") {
            self.at += 1;
            Operand::String(self.string()?.into())
        } else if self.peek() == b'!' || self.sees("distinct") {
            let node = self.nested(Self::node)?;
            self.adopt(node)
        } else if self.eat_word("null") {
            Operand::Null
        } else {
            Operand::Constant(self.typed_constant()?)
        })
    }

    /// Makes a node that was written in place an operand.
    fn adopt(&mut self, node: Node) -> Operand {
        let in_place = &mut self.metadata.in_place;
        in_place.push(node);
        Operand::Sibling(IN_PLACE + in_place.len() as u32 - 1)
    }

    /// The value of one field of a specialized node.
    fn field(&mut self) -> Parsed<Operand> {
        Ok(match self.peek() {
            b'0'..=b'9' if let Some(number) = self.digits_after(0) => Operand::Number(number),
            b'"' => Operand::String(self.string()?.into()),
            // Here `!"text"` is not `"text"`.
            b'!' if self.peek_second() == b'"' => {
                let string = self.tuple_operand()?;
                self.adopt(reading::bare(string))
            }
            b'{' => Operand::List(self.tuple_operands()?),
            b'!' | b'%' | b'[' | b'<' => self.tuple_operand()?,
            b'a'..=b'z' if self.sees("null") || self.sees("distinct") || self.sees_type_word() => {
                self.tuple_operand()?
            }
            _ => {
                let (at, mut words) = (self.at, SmallVec::<[u8; 64]>::new());
                loop {
                    match self.word() {
                        b"" => return Err(self.expected("the value of a field")),
                        word => words.extend_from_slice(word),
                    }
                    if !self.eat(b'|') {
                        break Operand::Words(to_name(&words, at)?);
                    }
                    words.extend_from_slice(b" | ");
                }
            }
        })
    }

    /// `!kind !node`
    pub(super) fn attachment(&mut self) -> Parsed<(Name, Metadata)> {
        let at = self.at;
        self.skip_attachment_kind()?;
        self.at = at;
        let kind = reading::metadata_name(&self.metadata_name());
        if self.peek_second() == b'"' {
            return Err(self.expected("a metadata node"));
        }
        Ok((kind, self.metadata()?))
    }

    #[inline]
    fn skip_attachment_kind(&mut self) -> Parsed<()> {
        let at = self.at;
        if self.peek() != b'!' || self.peek_second().is_ascii_digit() || self.raw_metadata_name().is_empty() {
            return Err(self.expected_at(at, "a kind of metadata, such as `!dbg`"));
        }
        Ok(())
    }

    /// Steps over `, !kind !node, ...` at the end of an instruction.
    #[inline]
    pub(super) fn skip_attachments(&mut self) -> Parsed<()> {
        while self.eat(b',') {
            if !self.eat_phrase("!tbaa ") && !self.eat_phrase("!dbg ") {
                self.skip_attachment_kind()?;
            }
            self.skip_node()?;
        }
        Ok(())
    }

    /// The attachments that were just skipped, which began at `start`.
    pub(super) fn attachments_since(&mut self, start: usize) -> Parsed<Attachments> {
        let text = &self.text[start..self.at];
        if text.is_empty() {
            return Ok(Attachments::default());
        }
        if let Some(known) = self.metadata.attachments.get(text) {
            return Ok(known.clone());
        }
        self.at = start;
        let mut all = SmallVec::<[(Name, Metadata); 4]>::new();
        while self.eat(b',') {
            let (at, attachment) = (self.at, self.attachment()?);
            let (kind, node) = &attachment;
            if verify::is_about_aliasing(kind) && !self.metadata.sound.contains(&attachment) {
                verify::aliasing(kind, node).at(at)?;
                self.metadata.sound.insert(attachment.clone());
            }
            // As in LLVM, broken debug information is dropped.
            if kind != "dbg" || node.node().kind == "DILocation" {
                all.push(attachment);
            }
        }
        // The last of a kind counts.
        all.reverse();
        all.sort_by(|(one, _), (other, _)| one.cmp(other));
        all.dedup_by(|(one, _), (other, _)| one == other);
        let attachments: Attachments = all.into_iter().collect();
        if self.metadata.attachments.len() >= MOST_CACHED {
            self.metadata.attachments.clear();
        }
        self.metadata.attachments.insert(text, attachments.clone());
        Ok(attachments)
    }

    /// The `!{ ... }` of named metadata.
    pub(super) fn node_list(&mut self) -> Parsed<Vec<Metadata>> {
        self.expect(b'!')?;
        self.expect(b'{')?;
        let mut nodes = Vec::new();
        while self.has_item(nodes.is_empty(), b'}')? {
            nodes.push(self.metadata()?);
        }
        Ok(nodes)
    }
}
