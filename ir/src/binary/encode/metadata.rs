//! Sorts the metadata that a module reaches into [tiers](Tier), and writes their graphs.

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Encoder, write_constant};
use crate::binary::wire::Sink;
use crate::binary::{Prepared, Tier, operand_tag};
use crate::metadata::Operand;
use crate::{Attachments, Metadata, Module, Name, Result, SymbolId};

/// A tier, with the function for a private one.
type Home = (u8, Option<SymbolId>);

#[derive(Default)]
pub(super) struct Graphs {
    /// Each node's tier, and its index in that graph.
    places: FxHashMap<Metadata, (u8, u32)>,
    members: FxHashMap<Home, Vec<Metadata>>,
}

impl Graphs {
    pub(super) fn of(module: &Module, prepared: &Prepared) -> Result<Self> {
        const MODULE: Home = (Tier::Module as u8, None);
        const SHARED: Home = (Tier::Shared as u8, None);
        let mut homes = IndexMap::<Metadata, Home, FxBuildHasher>::default();
        let mut pending = Vec::new();
        // A node that a second body reaches becomes shared, with all below it. So each is visited twice at most.
        let mut claim = |root: &Metadata, claimant: Home| {
            pending.push((root.clone(), claimant));
            while let Some((node, claimant)) = pending.pop() {
                let home = match homes.get(&node) {
                    None => claimant,
                    Some(&home) if home == claimant || home == MODULE || home == SHARED => continue,
                    Some(_) => SHARED,
                };
                node.for_each_child(&mut |child| pending.push((child, home)));
                homes.insert(node, home);
            }
        };
        module.named_metadata.iter().flat_map(|(_, members)| members).for_each(|root| claim(root, MODULE));
        for (_, symbol) in module.symbols() {
            symbol.attachments.iter().for_each(|(_, root)| claim(root, MODULE));
        }
        for id in module.defined_functions() {
            for body in [&**module.body(id)?].into_iter().chain(prepared.get(&id)) {
                body.metadata().for_each(|root| claim(root, (Tier::Private as u8, Some(id))));
            }
        }

        let mut graphs = Self::default();
        for (node, home) in homes {
            let members = graphs.members.entry(home).or_default();
            graphs.places.insert(node.clone(), (home.0, members.len() as u32));
            members.push(node);
        }
        Ok(graphs)
    }

    /// Writes a reference to a node.
    pub(super) fn node(&self, out: &mut Sink, node: &Metadata) {
        let (tier, index) = self.places[node];
        out.number(u64::from(index) << 2 | u64::from(tier));
    }
}

impl Encoder<'_> {
    pub(super) fn attachments(&mut self, out: &mut Sink, attachments: &Attachments) {
        out.count(attachments.iter().len());
        attachments.iter().for_each(|(kind, node)| self.graphs.node(self.tables.name(out, kind), node));
    }

    pub(super) fn graph(&mut self, out: &mut Sink, tier: Tier, function: Option<SymbolId>) {
        let members = self.graphs.members.get(&(tier as u8, function)).map_or(&[][..], Vec::as_slice);
        let mut symbols = IndexSet::default();
        out.count(members.len());
        for member in members {
            self.tables.shape(out, member.node());
            self.operands(out, member, &member.node().operands, &mut symbols);
        }
        out.count(symbols.len());
        symbols.iter().for_each(|name| _ = out.bytes(&**name));
    }

    fn operands(
        &mut self,
        out: &mut Sink,
        owner: &Metadata,
        operands: &[Operand],
        symbols: &mut IndexSet<Name, FxBuildHasher>,
    ) {
        use operand_tag::*;
        out.count(operands.len());
        for operand in operands {
            match operand {
                Operand::Null | Operand::Sibling(_) | Operand::Foreign(_) => match owner.follow(operand) {
                    Some(node) => self.graphs.node(out.byte(NODE), &node),
                    None => _ = out.byte(NULL),
                },
                Operand::String(bytes) => _ = out.byte(STRING).bytes(bytes),
                Operand::Constant(constant) => {
                    let name = |id| owner.symbol_name(id).cloned().unwrap_or_default();
                    let mut position = |id| symbols.insert_full(name(id)).0 as u32;
                    write_constant(
                        out.byte(CONSTANT),
                        constant,
                        &mut self.tables,
                        self.graphs,
                        &mut position,
                    );
                }
                Operand::Number(number) => _ = out.byte(NUMBER).number(*number),
                Operand::Words(words) => _ = self.tables.name(out.byte(WORDS), words),
                Operand::List(list) => self.operands(out.byte(LIST), owner, list, symbols),
            }
        }
    }
}
