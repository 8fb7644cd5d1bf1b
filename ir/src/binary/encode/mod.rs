//! Writes a module that has passed the verifier. Each function here has its mirror in `decode`.

mod body;
mod metadata;
mod tables;

use cranelift_entity::SecondaryMap;
use metadata::Graphs;
use tables::Tables;

use super::wire::Sink;
use super::{Header, MAGIC, Prepared, Tier, VERSION, checksum, constant_tag, symbol_tag};
use crate::{Constant, ConstantKind, LazyBody, Module, Result, Symbol, SymbolId, SymbolKind};

struct Encoder<'a> {
    tables: Tables<'a>,
    graphs: &'a Graphs,
    prepared: &'a Prepared,
    /// Each symbol's position in the file.
    positions: SecondaryMap<SymbolId, u32>,
    /// What follows the index.
    chunks: Sink,
}

pub(super) fn module(module: &Module, prepared: &Prepared) -> Result<Vec<u8>> {
    let (tables, graphs) = (Tables::new(module.types()), &Graphs::of(module, prepared)?);
    let mut encoder =
        Encoder { tables, graphs, prepared, positions: SecondaryMap::new(), chunks: Sink::default() };
    module.symbols().zip(0..).for_each(|((id, _), position)| encoder.positions[id] = position);

    let out = &mut Sink::default();
    out.word(module.unit().0);
    for property in [&module.source_filename, &module.triple, &module.data_layout] {
        encoder.tables.optional_name(out, property.as_deref());
    }
    out.count(module.assembly.len());
    module.assembly.iter().for_each(|line| _ = out.bytes(line));

    encoder.graph(out, Tier::Module, None);
    let mut shared = Sink::default();
    encoder.graph(&mut shared, Tier::Shared, None);
    encoder.chunk(out, &shared);
    out.count(module.named_metadata.len());
    for (name, members) in &module.named_metadata {
        encoder.tables.name(out, name).count(members.len());
        members.iter().for_each(|member| graphs.node(out, member));
    }

    out.count(module.len());
    module.symbols().for_each(|(_, symbol)| encoder.tables.profile(out, symbol));
    for (id, symbol) in module.symbols() {
        encoder.symbol(out, id, symbol)?;
    }

    let mut index = encoder.tables.finish();
    index.raw(&out.0);
    let file_length = (Header::LENGTH + index.0.len() + encoder.chunks.0.len()) as u64;
    let header =
        Header { file_length, index_length: index.0.len() as u64, checksum: checksum(&index.0, file_length) };
    let mut file = Sink(Vec::with_capacity(file_length as usize));
    file.raw(MAGIC).raw(&VERSION.to_le_bytes());
    file.word(header.file_length).word(header.index_length).word(header.checksum);
    file.raw(&index.0).raw(&encoder.chunks.0);
    Ok(file.0)
}

impl Encoder<'_> {
    /// Appends a chunk to the file, and its length and checksum to `out`.
    fn chunk(&mut self, out: &mut Sink, chunk: &Sink) {
        out.count(chunk.0.len()).word(checksum(&chunk.0, self.chunks.0.len() as u64));
        self.chunks.raw(&chunk.0);
    }

    fn symbol(&mut self, out: &mut Sink, id: SymbolId, symbol: &Symbol) -> Result<()> {
        out.bytes(&*symbol.name).flags([symbol.comdat.is_some()]);
        if let Some(comdat) = &symbol.comdat {
            self.tables.name(out.bytes(&*comdat.name), comdat.kind.keyword());
        }
        self.attachments(out, &symbol.attachments);
        self.tables.ty(out, symbol.value_type());
        match &symbol.kind {
            SymbolKind::Function(function) => {
                match &function.prefix {
                    Some(prefix) => self.constant(out.byte(symbol_tag::PREFIXED_FUNCTION), prefix),
                    None => _ = out.byte(symbol_tag::FUNCTION),
                }
                let prepared = self.prepared.get(&id);
                let pristine = function.body.as_ref().map(LazyBody::load).transpose()?;
                let label_bound = pristine.map_or(0, |body| body.label_bound());
                out.flags([pristine.is_some(), prepared.is_some(), label_bound > 0])
                    .number(function.convention.0);
                self.tables.attributes(out, &function.attributes);
                for body in pristine.map(|body| &**body).into_iter().chain(prepared) {
                    let chunk = self.body(id, body);
                    self.chunk(out, &chunk);
                }
                if label_bound > 0 {
                    out.number(label_bound);
                }
            }
            SymbolKind::Global(global) => {
                let flags = [global.initializer.is_some(), global.constant, global.externally_initialized];
                self.tables.attributes(out.byte(symbol_tag::GLOBAL).flags(flags), &global.attributes);
                global.initializer.iter().for_each(|initializer| self.constant(out, initializer));
            }
            SymbolKind::Alias(alias) => self.constant(out.byte(symbol_tag::ALIAS), &alias.target),
            SymbolKind::IFunc(ifunc) => self.constant(out.byte(symbol_tag::IFUNC), &ifunc.target),
        }
        Ok(())
    }

    fn constant(&mut self, out: &mut Sink, constant: &Constant) {
        let positions = &self.positions;
        write_constant(out, constant, &mut self.tables, self.graphs, &mut |id| positions[id]);
    }
}

/// `position` numbers the symbols: those of the module, or those that a graph of metadata names.
fn write_constant(
    out: &mut Sink,
    constant: &Constant,
    tables: &mut Tables,
    graphs: &Graphs,
    position: &mut dyn FnMut(SymbolId) -> u32,
) {
    use constant_tag::*;
    tables.ty(out, constant.ty);
    match &constant.kind {
        ConstantKind::Bits(bits) => out.byte(BITS).number(*bits),
        ConstantKind::WideBits(bits) => out.byte(WIDE_BITS).bytes(bits.to_bytes_le()),
        ConstantKind::Zero => out.byte(ZERO),
        ConstantKind::Undef => out.byte(UNDEF),
        ConstantKind::Poison => out.byte(POISON),
        ConstantKind::Bytes(bytes) => out.byte(BYTES).bytes(bytes),
        ConstantKind::Aggregate(members) => out.byte(AGGREGATE).count(members.len()),
        ConstantKind::Symbol(id) => out.byte(SYMBOL).number(position(*id)),
        ConstantKind::BlockAddress(id, label) => {
            out.byte(BLOCK_ADDRESS).number(position(*id)).number(label.0)
        }
        ConstantKind::Expression(expression) => {
            tables.op(out.byte(EXPRESSION), expression.op, expression.flags);
            out.flags([expression.in_range.is_some()]);
            expression.in_range.iter().for_each(|&(start, end)| _ = out.signed(start).signed(end));
            out.count(expression.operands.len())
        }
        ConstantKind::Asm(asm) => {
            let flags = [asm.side_effect, asm.align_stack, asm.intel_dialect, asm.unwind];
            out.byte(ASM).flags(flags).bytes(&asm.template).bytes(&*asm.constraints)
        }
        ConstantKind::Metadata(node) => return graphs.node(out.byte(METADATA), node),
    };
    constant.parts().iter().for_each(|part| write_constant(out, part, tables, graphs, position));
}
