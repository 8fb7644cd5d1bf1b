//! Decodes and verifies a body's chunk.

use std::sync::Arc;

use super::{Chunk, File, Values};
use crate::binary::wire::{Decoded, Source, unzigzag};
use crate::binary::{Tier, value_tag};
use crate::body::FlatCode;
use crate::metadata::Graph;
use crate::{
    Block, Body, Bundle, ConstantId, Convention, Details, DetailsId, Error, Inst, Label, Name, Type, Value,
    limits, verify,
};

impl File {
    pub(super) fn body(
        &self,
        name: &Name,
        (ty, label_bound): (Type, Option<u64>),
        chunk: &Chunk,
    ) -> Decoded<Body> {
        let (mut source, mut values, types) = (self.read(chunk)?, self.values(), &self.tables.context);
        if source.0.len() > limits::BODY_BYTES {
            return Err(format!("a function takes at most {} bytes", limits::BODY_BYTES).into());
        }
        values.graphs[Tier::Shared as usize] = self.shared_graph()?;
        let private = values.graph(&mut source, Tier::Private)?;
        values.graphs[Tier::Private as usize] = private.as_ref();

        let params = types.signature(ty).map_or(&[][..], |signature| &signature.params);
        let constants = source.list(|source| values.constant(source))?;
        let count = source.count()?;
        let mut table = Vec::with_capacity(1 + count);
        table.push(Details::default());
        for _ in 0..count {
            table.push(details(&mut source, &values)?);
        }
        let mut body = Body::with_tables(params.into(), constants, table);
        body.set_code(self.code(&mut source)?);
        let [has_personality, has_attachments] = source.flags()?;
        if has_personality {
            body.set_personality(Some(value(&mut source, 0)?));
        }
        for _ in 0..source.count()? {
            body.set_name(value(&mut source, 0)?, source.text()?);
        }
        if has_attachments {
            body.set_attachments(values.attachments(&mut source)?);
        }
        source.finish()?;
        if label_bound.is_some_and(|bound| body.label_bound() > bound) {
            return Err("it has more labels than the index says".into());
        }

        match verify::body(types, name, ty, &body, &|id| {
            self.referents.get()?.get(id.as_u32() as usize).copied()
        }) {
            Err(Error::Invalid { message, .. }) => Err(message.into()),
            verdict => Ok(verdict.map(|()| body)?),
        }
    }

    fn shared_graph(&self) -> Decoded<Option<&Arc<Graph>>> {
        let decode = || self.values().graph(&mut self.read(&self.shared_chunk)?, Tier::Shared);
        let graph = self.shared_graph.get_or_init(|| decode().map_err(|damage| *damage.0));
        Ok(graph.as_ref().map_err(|cause| format!("in the metadata that bodies share, {cause}"))?.as_ref())
    }

    fn code(&self, source: &mut Source) -> Decoded<FlatCode> {
        let (insts, operands, blocks) = (source.count()?, source.count()?, source.count()?);
        let mut code = FlatCode {
            insts: Vec::with_capacity(insts),
            operands: Vec::with_capacity(operands),
            blocks: Vec::with_capacity(blocks),
        };
        // A copy of the cursor can stay in registers.
        let mut rest = Source(source.0);
        for _ in 0..blocks.max(1) {
            let (label, first) = (rest.optional()?.map(Label), code.insts.len() as u32);
            let block = first..first + rest.count()? as u32;
            for user in block.clone() {
                let head = rest.entry(&self.tables.heads)?;
                let mut data = head.data;
                if head.has_details {
                    data.details = DetailsId::from_u32(index(rest.number()?));
                }
                for _ in 0..head.operands {
                    code.operands.push(value(&mut rest, user.into())?);
                }
                code.push(data, head.operands);
            }
            code.blocks.push((label, block));
        }
        *source = rest;
        Ok(code)
    }
}

fn details(source: &mut Source, values: &Values) -> Decoded<Details> {
    let tables = values.tables;
    Ok(Details {
        attachments: values.attachments(source)?,
        attributes: source.entry(&tables.attributes)?.clone(),
        convention: Convention(source.narrow()?),
        bundles: source.list(|it| Ok(Bundle { tag: tables.name(it)?.clone(), inputs: it.narrow()? }))?.into(),
        sync_scope: tables.optional_name(source)?.cloned(),
        ..Details::default()
    })
}

#[inline(always)]
fn value(source: &mut Source, user: i64) -> Decoded<Value> {
    let number = source.number()?;
    Ok(match (number as u8 & 3, number >> 2) {
        (value_tag::INST, distance) => Inst::from_u32(index((user - unzigzag(distance)) as u64)).into(),
        (value_tag::PARAM, position) => Value::param(index(position)),
        (value_tag::CONSTANT, position) => ConstantId::from_u32(index(position)).into(),
        (_, position) => Block::from_u32(index(position)).into(),
    })
}

/// A number too high for a handle becomes the highest handle, which no body within the limit has.
#[inline]
fn index(number: u64) -> u32 {
    number.min(u64::from(Value::LIMIT - 1)) as u32
}
