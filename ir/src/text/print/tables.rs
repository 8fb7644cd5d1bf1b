//! Fills the holes of fragments, and prints what the fillings refer to: struct types, declarations of
//! intrinsics, attribute groups and metadata.

use std::collections::BTreeMap;
use std::fmt::Write;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::metadata::MetadataName;
use super::names::{Globals, Locals};
use super::writer::{Fragment, Hole, Writer};
use crate::metadata::{Node, Operand};
use crate::text::SECOND_BODY_SUFFIX;
use crate::types::write_name;
use crate::{Constant, Label, Metadata, Name, SymbolId, Type, TypeKind};

pub(super) struct Tables<'a> {
    globals: &'a Globals<'a>,
    /// Each named struct with its spelling, in order of first use.
    structs: IndexMap<Type, String, FxBuildHasher>,
    bodies_by_name: FxHashMap<&'a Name, u32>,
    intrinsics: BTreeMap<String, Fragment>,
    groups: IndexSet<Fragment, FxBuildHasher>,
    /// The `blockaddress` for each label of the functions that some hole has asked about.
    labels: FxHashMap<SymbolId, FxHashMap<Label, String>>,
    class_of: FxHashMap<Metadata, u32>,
    /// The class for each text of a node that is not distinct.
    class_by_content: FxHashMap<Fragment, u32>,
    classes: Vec<Class>,
    /// The classes that have a number, in its order.
    numbered: Vec<u32>,
}

/// Metadata nodes that LLVM takes for one: a distinct node alone, or all others of the same content.
struct Class {
    member: Metadata,
    text: Fragment,
    number: Option<u32>,
    is_referred_to: bool,
}

impl<'a> Tables<'a> {
    pub(super) fn new(globals: &'a Globals<'a>) -> Self {
        Self {
            globals,
            structs: IndexMap::default(),
            bodies_by_name: FxHashMap::default(),
            intrinsics: BTreeMap::new(),
            groups: IndexSet::default(),
            labels: FxHashMap::default(),
            class_of: FxHashMap::default(),
            class_by_content: FxHashMap::default(),
            classes: Vec::new(),
            numbered: Vec::new(),
        }
    }

    /// Appends a fragment with its holes filled.
    pub(super) fn fill(&mut self, fragment: &Fragment, out: &mut String) {
        let mut copied = 0;
        for (offset, hole) in &fragment.holes {
            out.push_str(&fragment.text[copied..*offset]);
            copied = *offset;
            match hole {
                Hole::Struct(ty) => out.push_str(self.struct_name(*ty)),
                Hole::Node(node) => {
                    let class = self.classify(node);
                    self.refer_to(class, out);
                }
                Hole::Class(class) => self.refer_to(*class, out),
                Hole::Group(group) => {
                    let known = self.groups.get_index_of(&**group);
                    _ = write!(
                        out,
                        "#{}",
                        known.unwrap_or_else(|| self.groups.insert_full((**group).clone()).0)
                    );
                }
                Hole::Intrinsic(intrinsic) => {
                    if !self.intrinsics.contains_key(&intrinsic.0) {
                        self.intrinsics.extend([(**intrinsic).clone()]);
                    }
                }
                Hole::BlockAddress(ty, function, label) => self.block_address(*ty, *function, *label, out),
            }
        }
        out.push_str(&fragment.text[copied..]);
    }

    /// Appends what follows the last symbol.
    pub(super) fn finish(&mut self, out: &mut String) {
        for (name, declaration) in std::mem::take(&mut self.intrinsics) {
            if self.globals.find(&name).is_none() {
                self.fill(&declaration, out);
            }
        }
        for (number, group) in std::mem::take(&mut self.groups).iter().enumerate() {
            _ = write!(out, "{}attributes #{number} = {{ ", if number == 0 { "\n" } else { "" });
            self.fill(group, out);
            out.push_str("}\n");
        }

        let mut nodes = String::new();
        let defined = self.define_nodes(0, &mut nodes);
        let named = self.named_metadata();
        out.push_str(if named.is_empty() { "" } else { "\n" });
        for (name, members) in named {
            let line = Writer::capture(self.globals, |writer| {
                put!(writer, MetadataName(&name), " = !{");
                writer.list(&members, Writer::node_reference);
                put!(writer, "}\n");
            });
            self.fill(&line, out);
        }
        self.define_nodes(defined, &mut nodes);
        out.push_str(if nodes.is_empty() { "" } else { "\n" });
        out.push_str(&nodes);
    }

    /// Appends the definition of each struct in use, and of those that they use.
    pub(super) fn define_structs(&mut self, out: &mut String) {
        let types = self.globals.module.types();
        let mut position = 0;
        while let Some((&ty, name)) = self.structs.get_index(position) {
            _ = write!(out, "{}{name} = type ", if position == 0 { "\n" } else { "" });
            let mut fields = Fragment::default();
            if let Some(TypeKind::Struct(shape)) = types.kind(ty) {
                _ = types.write_fields(&mut fields, shape, &Fragment::named_struct);
            }
            self.fill(&fields, out);
            out.push('\n');
            position += 1;
        }
    }

    fn struct_name(&mut self, ty: Type) -> &str {
        self.structs.entry(ty).or_insert_with(|| {
            let mut spelled = String::new();
            if let Some(TypeKind::Struct(shape)) = self.globals.module.types().kind(ty)
                && let Some(name) = &shape.name
            {
                let bodies = self.bodies_by_name.entry(name).or_default();
                *bodies += 1;
                // The reader removes one suffix, so a name that looks as if it had one gets another.
                _ = match *bodies - 1 {
                    0 if !name.contains(SECOND_BODY_SUFFIX) => write_name(&mut spelled, "%", name),
                    earlier => write_name(&mut spelled, "%", &format!("{name}{SECOND_BODY_SUFFIX}{earlier}")),
                };
            }
            spelled
        })
    }

    fn block_address(&mut self, ty: Type, function: SymbolId, label: Label, out: &mut String) {
        let globals = self.globals;
        let labels = self.labels.entry(function).or_insert_with(|| {
            let body = globals.module.get(function).and_then(|_| globals.module.body(function).ok());
            let mut spelled = FxHashMap::default();
            let Some(body) = body else { return spelled };
            Writer::capture(globals, |writer| {
                writer.locals = Locals::new(globals, function, body);
                for (label, block) in body.labels().filter(|&(_, block)| !body.insts(block).is_empty()) {
                    put!(writer, "blockaddress(", function);
                    writer.local(", %", block.into());
                    spelled.insert(label, std::mem::take(&mut writer.out.text) + ")");
                }
            });
            spelled
        });
        match labels.get(&label) {
            Some(address) => out.push_str(address),
            // The block is gone, or in another module. LLVM gives a deleted block this address too.
            None => _ = write!(out, "inttoptr (i64 1 to {ty:?})"),
        }
    }

    fn refer_to(&mut self, class: u32, out: &mut String) {
        let number = self.classes[class as usize].number.get_or_insert_with(|| {
            self.numbered.push(class);
            self.numbered.len() as u32 - 1
        });
        out.push('!');
        out.push_str(itoa::Buffer::new().format(*number));
    }

    /// Finds the class of a node and of all that it leads to, children first and without recursion.
    fn classify(&mut self, root: &Metadata) -> u32 {
        if let Some(&class) = self.class_of.get(root) {
            return class;
        }
        let mut path = vec![(self.open_class(root), 0)];
        while let Some(&mut (class, ref mut next)) = path.last_mut() {
            match self.classes[class as usize].text.holes.get(*next) {
                Some((_, Hole::Node(child))) => match self.class_of.get(child) {
                    Some(&known) => {
                        self.classes[known as usize].is_referred_to = true;
                        self.classes[class as usize].text.holes[*next].1 = Hole::Class(known);
                    }
                    None => path.push((self.open_class(&child.clone()), 0)),
                },
                Some(_) => *next += 1,
                None => {
                    path.pop();
                    // A node in a cycle is referred to before its content is known, and so stays by itself.
                    let Class { member, text, is_referred_to, .. } = &self.classes[class as usize];
                    if !member.node().distinct {
                        let first = *self.class_by_content.entry(text.clone()).or_insert(class);
                        self.class_of.insert(member.clone(), if *is_referred_to { class } else { first });
                    }
                }
            }
        }
        self.class_of[root]
    }

    fn open_class(&mut self, member: &Metadata) -> u32 {
        let (class, text) =
            (self.classes.len() as u32, Writer::capture(self.globals, |it| it.node_content(member)));
        self.classes.push(Class { member: member.clone(), text, number: None, is_referred_to: false });
        self.class_of.insert(member.clone(), class);
        class
    }

    /// Defines the nodes from this number on, and those that they lead to. Returns the next number.
    fn define_nodes(&mut self, mut number: usize, out: &mut String) -> usize {
        while let Some(&class) = self.numbered.get(number) {
            let text = std::mem::take(&mut self.classes[class as usize].text);
            _ = write!(out, "!{number} = ");
            self.fill(&text, out);
            out.push('\n');
            number += 1;
        }
        number
    }

    /// The module's named metadata, with what LLVM demands for the debug information seen so far: a
    /// moved function brings its compile unit, but not the module's list of units or its version flag.
    fn named_metadata(&self) -> BTreeMap<Name, Vec<Metadata>> {
        let mut named = BTreeMap::<_, Vec<_>>::new();
        for (name, members) in &self.globals.module.named_metadata {
            named.entry(name.clone()).or_default().extend(members.iter().cloned());
        }
        let seen = self.numbered.iter().map(|&class| &self.classes[class as usize].member);
        let units: Vec<_> = seen.filter(|member| member.node().kind == "DICompileUnit").cloned().collect();
        if !units.is_empty() {
            let listed = named.entry("llvm.dbg.cu".into()).or_default();
            *listed =
                listed.drain(..).chain(units).collect::<IndexSet<_, FxBuildHasher>>().into_iter().collect();

            let key = Operand::String(b"Debug Info Version"[..].into());
            let flags = named.entry("llvm.module.flags".into()).or_default();
            if !flags.iter().any(|flag| flag.node().operands.get(1) == Some(&key)) {
                let [warn_on_mismatch, version] =
                    [2, 3].map(|it| Operand::Constant(Constant::int(Type::I32, it)));
                flags.push(Metadata::new(Node::tuple([warn_on_mismatch, key, version])));
            }
        }
        named
    }
}
