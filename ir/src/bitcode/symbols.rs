//! The module's own records: its header, and its globals, functions, aliases and ifuncs.

use super::codes::{self, module as code};
use super::constants::Entry;
use super::stream::Fields;
use super::{Declared, Decoded, File, corrupt, pick, to_name, unknown_record};
use crate::reading::upgrade::Builtin;
use crate::{
    Comdat, ComdatKind, Constant, Function, Global, Indirect, Linkage, Module, Name, Symbol, SymbolId,
    SymbolKind, ThreadLocalModel, Type, UnnamedAddress, Visibility, limits, reading,
};

/// What the module's records have said so far.
#[derive(Default)]
pub(super) struct Declarations<'a> {
    /// The string table.
    strings: &'a [u8],
    sections: Vec<Name>,
    collectors: Vec<Name>,
    comdats: Vec<Comdat>,
    unnamed: u32,
    /// The functions that have bodies, in the order of those.
    pub(super) defined: Vec<SymbolId>,
    /// Symbols with the number of their initializer, target or personality, which is read later.
    pub(super) awaited: Vec<(SymbolId, u64)>,
    /// Likewise, functions with the number of their prefix data.
    pub(super) prefixed: Vec<(SymbolId, u64)>,
}

/// What a symbol's record says beyond the symbol itself.
#[derive(Default)]
struct Outstanding {
    constant: Option<u64>,
    prefix: Option<u64>,
    has_body: bool,
}

impl<'a> Declarations<'a> {
    pub(super) fn new(strings: &'a [u8]) -> Self {
        Self { strings, ..Self::default() }
    }

    pub(super) fn record(
        &mut self,
        file: &mut File,
        module: &mut Module,
        record: u32,
        mut fields: Fields<'_>,
    ) -> Decoded<()> {
        match record {
            code::VERSION if fields.next()? != 2 => return Err("its format is older than LLVM 15's".into()),
            code::VERSION | code::NAMES_OFFSET | code::HASH => {}
            code::TRIPLE => module.triple = Some(fields.name()?),
            code::DATA_LAYOUT => module.data_layout = Some(fields.name()?),
            code::SOURCE_FILENAME => {
                module.source_filename = Some(String::from_utf8_lossy(&fields.bytes::<Vec<_>>()).into());
            }
            code::ASSEMBLY => {
                let text: Vec<_> = fields.bytes();
                let lines = text.strip_suffix(b"\n").unwrap_or(&text).split(|&byte| byte == b'\n');
                module.assembly.extend(lines.map(Box::from));
            }
            code::SECTION => self.sections.push(fields.name()?),
            code::COLLECTOR => self.collectors.push(reading::quoted_remark("gc", &fields.bytes::<Vec<_>>())),
            code::COMDAT => {
                let name = to_name(self.string(fields.array()?)?)?;
                let kind = *pick(ComdatKind::ALL, fields.next()?.wrapping_sub(1), "kind of comdat")?;
                self.comdats.push(Comdat { name, kind });
            }
            code::GLOBAL | code::FUNCTION | code::ALIAS | code::IFUNC => {
                self.symbol(file, module, record, fields)?
            }
            _ => return Err(unknown_record(record, "the module")),
        }
        Ok(())
    }

    /// Gives a declaration the next number of a value, and adds it to the module unless it is a builtin.
    fn symbol(
        &mut self,
        file: &mut File,
        module: &mut Module,
        record: u32,
        mut fields: Fields<'_>,
    ) -> Decoded<()> {
        let (mut name, ty) = (to_name(self.string(fields.array()?)?)?, file.type_table.get(fields.next()?)?);
        let is_unnamed = name.is_empty();
        if is_unnamed {
            name = self.unnamed.to_string().into();
            self.unnamed += 1;
        }
        let mut symbol = Symbol::new(name.clone(), module.unit(), SymbolKind::Function(Function::new(ty)));
        let Outstanding { constant, prefix, has_body } = match record {
            code::GLOBAL => self.global(file, &mut symbol, ty, fields)?,
            code::FUNCTION => self.function(file, &mut symbol, ty, fields)?,
            _ => self.indirect(&mut symbol, ty, record == code::ALIAS, fields)?,
        };
        let may_be_builtin = record == code::FUNCTION && !has_body && Builtin::may_be_named(name.as_bytes());
        let signature = may_be_builtin.then(|| file.types.signature(ty)).flatten();
        if let Some(builtin) = signature.and_then(|signature| Builtin::declared_as(&name, signature)) {
            file.values.push(Entry::Builtin(builtin));
            return Ok(());
        }
        if is_unnamed && (has_body || constant.is_some()) {
            reading::settle_unnamed(&mut symbol);
        }
        reading::settle_locality(&mut symbol);
        file.symbols.push(Declared { name, definition: None });
        let id = module.add(symbol).map_err(corrupt)?;
        file.values.push(Entry::leaf(module.address_of(id)));
        self.defined.extend(has_body.then_some(id));
        self.awaited.extend(constant.map(|constant| (id, constant)));
        self.prefixed.extend(prefix.map(|prefix| (id, prefix)));
        Ok(())
    }

    fn string(&self, [offset, length]: [u64; 2]) -> Decoded<&'a [u8]> {
        let string = self.strings.get(offset as usize..).and_then(|rest| rest.get(..length as usize));
        string.ok_or_else(|| corrupt("a name lies outside the string table"))
    }

    fn global(
        &self,
        file: &File,
        symbol: &mut Symbol,
        ty: Type,
        mut fields: Fields<'_>,
    ) -> Decoded<Outstanding> {
        let [bits, initializer, linkage, align, section] = fields.array()?;
        let [visibility, model, unnamed, foreign, storage, comdat, attributes, local] = optional(&mut fields);
        let (partition, [sanitizers, code_model]) = (optional(&mut fields), optional(&mut fields));
        link(symbol, [linkage, visibility, unnamed, local], bits >> 2)?;
        self.place(symbol, [align, section, comdat])?;
        symbol.thread_local = numbered(ThreadLocalModel::ALL, model, "TLS model")?;

        let mut remarks = self.remarks(storage, partition)?;
        let code_model = numbered(&["tiny", "small", "kernel", "medium", "large"], code_model, "code model")?;
        remarks.extend(code_model.map(|model| reading::quoted_remark("code_model", model.as_bytes())));
        let sanitizers =
            reading::SANITIZER_REMARKS.into_iter().zip(0..).filter(|(_, bit)| sanitizers >> bit & 1 != 0);
        symbol.remarks = remarks.into_iter().chain(sanitizers.map(|(remark, _)| remark.into())).collect();

        let (constant, externally_initialized) = (bits & 1 != 0, foreign != 0);
        let attributes = file.attributes.get(attributes)?;
        symbol.kind = SymbolKind::Global(Global {
            ty,
            constant,
            externally_initialized,
            attributes,
            initializer: None,
        });
        Ok(Outstanding { constant: initializer.checked_sub(1), ..Outstanding::default() })
    }

    fn function(
        &self,
        file: &File,
        symbol: &mut Symbol,
        ty: Type,
        mut fields: Fields<'_>,
    ) -> Decoded<Outstanding> {
        let [convention, is_declaration, linkage, attributes, align, section, visibility] = fields.array()?;
        let [collector, unnamed, prologue, storage, comdat, prefix, personality, local, space] =
            optional(&mut fields);
        if prologue != 0 {
            return Err(format!("in @{}: prologue data is unsupported", symbol.name));
        }
        link(symbol, [linkage, visibility, unnamed, local], space)?;
        self.place(symbol, [align, section, comdat])?;
        let mut remarks = self.remarks(storage, optional(&mut fields))?;
        remarks.extend(numbered(&self.collectors, collector, "collector")?);
        symbol.remarks = remarks.into();

        let (convention, attributes) = (reading::convention(convention)?, file.attributes.get(attributes)?);
        symbol.kind = SymbolKind::Function(Function { convention, attributes, ..Function::new(ty) });
        let [constant, prefix] = [personality, prefix].map(|number| number.checked_sub(1));
        Ok(Outstanding { constant, prefix, has_body: is_declaration == 0 })
    }

    fn indirect(
        &self,
        symbol: &mut Symbol,
        ty: Type,
        is_alias: bool,
        mut fields: Fields<'_>,
    ) -> Decoded<Outstanding> {
        let [space, target, linkage, visibility] = fields.array()?;
        let [storage, model, unnamed] = if is_alias { optional(&mut fields) } else { [0; 3] };
        link(symbol, [linkage, visibility, unnamed, fields.optional()], space)?;
        symbol.thread_local = numbered(ThreadLocalModel::ALL, model, "TLS model")?;
        symbol.remarks = self.remarks(storage, optional(&mut fields))?.into();
        let indirect = Indirect { ty, target: Constant::poison(Type::PTR) };
        symbol.kind = if is_alias { SymbolKind::Alias(indirect) } else { SymbolKind::IFunc(indirect) };
        Ok(Outstanding { constant: Some(target), ..Outstanding::default() })
    }

    fn place(&self, symbol: &mut Symbol, [align, section, comdat]: [u64; 3]) -> Decoded<()> {
        symbol.align = codes::alignment(align)?;
        symbol.section = numbered(&self.sections, section, "section")?;
        symbol.comdat = numbered(&self.comdats, comdat, "comdat")?;
        Ok(())
    }

    fn remarks(&self, storage: u64, partition: [u64; 2]) -> Decoded<Vec<Name>> {
        if storage == 0 && partition[1] == 0 {
            return Ok(Vec::new());
        }
        let storage = numbered(&["dllimport", "dllexport"], storage, "storage class")?.map(Name::new_static);
        let partition = Some(self.string(partition)?).filter(|name| !name.is_empty());
        Ok(storage
            .into_iter()
            .chain(partition.map(|name| reading::quoted_remark("partition", name)))
            .collect())
    }
}

fn optional<const N: usize>(fields: &mut Fields<'_>) -> [u64; N] {
    std::array::from_fn(|_| fields.optional())
}

/// The entry that a field numbers from 1, where 0 is none.
fn numbered<T: Clone>(entries: &[T], field: u64, what: &str) -> Decoded<Option<T>> {
    field.checked_sub(1).map(|index| pick(entries, index, what).cloned()).transpose()
}

fn link(
    symbol: &mut Symbol,
    [linkage, visibility, unnamed, local]: [u64; 4],
    address_space: u64,
) -> Decoded<()> {
    symbol.linkage = match linkage {
        0 => Linkage::External,
        2 => Linkage::Appending,
        3 => Linkage::Internal,
        7 => Linkage::ExternWeak,
        8 => Linkage::Common,
        9 => Linkage::Private,
        12 => Linkage::AvailableExternally,
        // The lower of two numbers is the older, which Zig still writes.
        1 | 16 => Linkage::Weak,
        10 | 17 => Linkage::WeakOdr,
        4 | 18 => Linkage::LinkOnce,
        11 | 19 => Linkage::LinkOnceOdr,
        _ => return Err(corrupt(format_args!("there is no linkage {linkage}"))),
    };
    let visibilities = [Visibility::Default, Visibility::Hidden, Visibility::Protected];
    symbol.visibility = *pick(&visibilities, visibility, "visibility")?;
    symbol.unnamed_address =
        numbered(&[UnnamedAddress::Global, UnnamedAddress::Local], unnamed, "kind of address")?;
    symbol.dso_local = local != 0;
    symbol.address_space = limits::pointer_type(address_space)?.address_space().unwrap_or(0);
    Ok(())
}
