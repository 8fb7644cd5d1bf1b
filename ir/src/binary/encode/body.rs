//! Writes a body's chunk. Its values are numbered afresh in layout order, so nothing dead is saved.

use cranelift_entity::{EntityRef, SecondaryMap};

use super::Encoder;
use crate::binary::wire::{Sink, zigzag};
use crate::binary::{Tier, value_tag};
use crate::{Block, Body, ConstantId, Details, DetailsId, Inst, SymbolId, Value, ValueKind};

/// Numbers handles in the order in which they are first met.
struct Numbering<K: EntityRef> {
    numbers: SecondaryMap<K, Option<u32>>,
    order: Vec<K>,
}

impl<K: EntityRef> FromIterator<K> for Numbering<K> {
    fn from_iter<I: IntoIterator<Item = K>>(handles: I) -> Self {
        let mut numbering = Self { numbers: SecondaryMap::new(), order: Vec::new() };
        handles.into_iter().for_each(|handle| _ = numbering.of(handle));
        numbering
    }
}

impl<K: EntityRef> Numbering<K> {
    fn of(&mut self, handle: K) -> u32 {
        *self.numbers[handle].get_or_insert_with(|| {
            self.order.push(handle);
            self.order.len() as u32 - 1
        })
    }
}

struct Values {
    insts: Numbering<Inst>,
    blocks: Numbering<Block>,
    constants: Numbering<ConstantId>,
}

impl Values {
    /// An instruction is named by its distance from `user`, which is mostly small.
    fn write(&mut self, out: &mut Sink, value: Value, user: u32) {
        let (number, tag) = match value.kind() {
            ValueKind::Inst(inst) => {
                (zigzag(i64::from(user) - i64::from(self.insts.of(inst))), value_tag::INST)
            }
            ValueKind::Param(index) => (index.into(), value_tag::PARAM),
            ValueKind::Constant(constant) => (self.constants.of(constant).into(), value_tag::CONSTANT),
            ValueKind::Block(block) => (self.blocks.of(block).into(), value_tag::BLOCK),
        };
        out.number(number << 2 | u64::from(tag));
    }

    fn is_saved(&self, value: Value) -> bool {
        match value.kind() {
            ValueKind::Inst(inst) => self.insts.numbers[inst].is_some(),
            ValueKind::Block(block) => self.blocks.numbers[block].is_some(),
            ValueKind::Param(_) => true,
            ValueKind::Constant(_) => false,
        }
    }
}

impl Encoder<'_> {
    pub(super) fn body(&mut self, id: SymbolId, body: &Body) -> Sink {
        let blocks = || body.blocks().filter(|&block| !body.insts(block).is_empty());
        let mut values = Values {
            insts: body.all_insts().collect(),
            blocks: blocks().collect(),
            constants: [].into_iter().collect(),
        };
        let mut details: Numbering<_> = [DetailsId::NONE].into_iter().collect();

        let code = &mut Sink::default();
        let operand_count = body.all_insts().map(|inst| body.operands(inst).len()).sum();
        code.count(values.insts.order.len()).count(operand_count).count(values.blocks.order.len());
        for block in blocks() {
            code.optional(body.label(block).map(|label| label.0)).count(body.insts(block).len());
            for &inst in body.insts(block) {
                let (data, operands, user) = (&body[inst], body.operands(inst), values.insts.of(inst));
                self.tables.head(code, data, operands.len(), data.details != DetailsId::NONE);
                if data.details != DetailsId::NONE {
                    code.number(details.of(data.details));
                }
                operands.iter().for_each(|&operand| values.write(code, operand, user));
            }
        }
        code.flags([body.personality().is_some(), !body.attachments().is_empty()]);
        body.personality().into_iter().for_each(|personality| values.write(code, personality, 0));
        let mut names: Vec<_> = body.names().filter(|&(value, _)| values.is_saved(value)).collect();
        names.sort_unstable();
        code.count(names.len());
        for (value, name) in names {
            values.write(code, value, 0);
            code.bytes(&**name);
        }

        let mut out = Sink::default();
        self.graph(&mut out, Tier::Private, Some(id));
        out.count(values.constants.order.len());
        values.constants.order.iter().for_each(|id| self.constant(&mut out, &body.constants()[id.index()]));
        out.count(details.order.len() - 1);
        details.order[1..].iter().for_each(|id| self.details(&mut out, &body.all_details()[id.index()]));
        out.raw(&code.0);
        if !body.attachments().is_empty() {
            self.attachments(&mut out, body.attachments());
        }
        out
    }

    fn details(&mut self, out: &mut Sink, details: &Details) {
        self.attachments(out, &details.attachments);
        self.tables.attributes(out, &details.attributes);
        out.number(details.convention.0).count(details.bundles.len());
        details
            .bundles
            .iter()
            .for_each(|bundle| _ = self.tables.name(out, &bundle.tag).number(bundle.inputs));
        self.tables.optional_name(out, details.sync_scope.as_deref());
    }
}
