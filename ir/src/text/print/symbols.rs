//! Comdats, global variables, aliases, ifuncs, and functions down to their blocks.

use rustc_hash::FxHashSet;

use super::names::{Local, Locals};
use super::outdated;
use super::writer::{Named, Quoted, When, Writer};
use crate::{
    Attachments, Block, Body, Indirect, Linkage, Symbol, SymbolId, SymbolKind, ThreadLocalModel, Value,
    Visibility,
};

/// What a [remark](Symbol::remarks) follows in a symbol's text.
#[derive(PartialEq)]
enum After {
    Visibility,
    Section,
    Alignment,
}

impl Writer<'_> {
    pub(super) fn comdats(&mut self, ids: &[SymbolId]) {
        let module = self.globals.module;
        let mut seen = FxHashSet::default();
        for comdat in ids.iter().filter_map(|&id| comdat_of(&module[id])) {
            if seen.insert(&comdat.name) {
                put!(self, When(seen.len() == 1, "\n"), Named("$", &comdat.name));
                put!(self, " = comdat ", comdat.kind.keyword(), "\n");
            }
        }
    }

    pub(super) fn symbol(&mut self, id: SymbolId) {
        let symbol = &self.globals.module[id];
        match &symbol.kind {
            SymbolKind::Function(function) => {
                match function.body.as_ref().map(|body| body.load()).transpose() {
                    Ok(body) => self.function(id, body.map(|body| &**body)),
                    Err(error) => {
                        error.to_string().split(['\n', '\r']).for_each(|line| put!(self, "; ", line, "\n"));
                        self.function(id, None);
                    }
                }
            }
            SymbolKind::Global(global) => {
                self.variable_lead(id, symbol);
                self.address_space(symbol.address_space, false, "", " ");
                put!(self, When(global.externally_initialized, "externally_initialized "));
                put!(self, if global.constant { "constant " } else { "global " }, global.ty);
                put!(self, global.initializer.as_ref().map(|initializer| (" ", initializer)));
                self.placement(id, symbol, ", ");
                self.attachments(&symbol.attachments, ", ");
                self.group(global.attributes.function());
                put!(self, "\n");
            }
            SymbolKind::Alias(alias) => self.indirect(id, "alias ", alias),
            SymbolKind::IFunc(ifunc) => self.indirect(id, "ifunc ", ifunc),
        }
    }

    fn indirect(&mut self, id: SymbolId, keyword: &str, Indirect { ty, target }: &Indirect) {
        let symbol = &self.globals.module[id];
        self.variable_lead(id, symbol);
        put!(self, keyword, *ty, ", ", target.ty, " ", target);
        self.remarks(symbol, After::Section, ", ", "");
        put!(self, "\n");
    }

    /// What stands between the name of anything but a function and its kind.
    fn variable_lead(&mut self, id: SymbolId, symbol: &Symbol) {
        let is_external = !symbol.is_defined() && symbol.linkage != Linkage::ExternWeak;
        put!(self, id, " = ", When(is_external, "external "));
        self.linkage(symbol, symbol.is_defined());
        match symbol.thread_local {
            Some(ThreadLocalModel::GeneralDynamic) => put!(self, "thread_local "),
            Some(model) => put!(self, "thread_local(", model.keyword(), ") "),
            None => {}
        }
        put!(self, symbol.unnamed_address.map(|unnamed| (unnamed.keyword(), " ")));
    }

    /// A declaration is external whatever linkage its definition has elsewhere.
    fn linkage(&mut self, symbol: &Symbol, is_defined: bool) {
        let (linkage, is_narrowed) = (symbol.linkage, symbol.visibility != Visibility::Default);
        let is_spelled = linkage == Linkage::ExternWeak || is_defined && linkage != Linkage::External;
        let is_plainly_local = linkage.is_local() || is_narrowed && linkage != Linkage::ExternWeak;
        put!(self, When(is_spelled, (linkage.keyword(), " ")));
        put!(self, When(symbol.dso_local && !is_plainly_local, "dso_local "));
        put!(self, When(is_narrowed, (symbol.visibility.keyword(), " ")));
        self.remarks(symbol, After::Visibility, "", " ");
    }

    fn placement(&mut self, id: SymbolId, symbol: &Symbol, separator: &str) {
        if let Some(section) = symbol.section.as_ref().filter(|section| !section.is_empty()) {
            put!(self, separator, "section ", Quoted(section.as_bytes()));
        }
        self.remarks(symbol, After::Section, separator, "");
        if let Some(comdat) = comdat_of(symbol) {
            let is_own = comdat.name == self.globals.name(id);
            put!(self, separator, "comdat", When(!is_own, (Named("($", &comdat.name), ")")));
        }
        put!(self, symbol.align.map(|align| (separator, align)));
        self.remarks(symbol, After::Alignment, separator, "");
    }

    fn remarks(&mut self, symbol: &Symbol, place: After, before: &str, after: &str) {
        let place_of = |remark: &str| match remark.split(' ').next() {
            Some("dllimport" | "dllexport") => After::Visibility,
            Some("gc") => After::Alignment,
            _ => After::Section,
        };
        for remark in symbol.remarks.iter().filter(|remark| place_of(remark) == place) {
            put!(self, before, remark.as_str(), after);
        }
    }

    pub(super) fn address_space(&mut self, space: u32, even_zero: bool, before: &str, after: &str) {
        if space != 0 || even_zero {
            put!(self, before, "addrspace(", u64::from(space), ")", after);
        }
    }

    pub(super) fn function(&mut self, id: SymbolId, body: Option<&Body>) {
        let (module, symbol) = (self.globals.module, &self.globals.module[id]);
        let signature = module.types().signature(symbol.value_type());
        let (Some(function), Some(signature)) = (symbol.as_function(), signature) else {
            return put!(self, "; ", id, " does not have a function type\n");
        };
        let expanded = body.and_then(|body| outdated::expand(module.types(), body));
        let body = expanded.as_ref().or(body);
        match body {
            Some(body) => {
                self.is_undescribed = self.globals.undescribed.contains(&id);
                self.locals = Locals::new(self.globals, id, body);
                put!(self, "define ");
            }
            None => {
                put!(self, "declare");
                self.attachments(&of_declaration(&symbol.attachments), " ");
                put!(self, " ");
            }
        }
        self.linkage(symbol, body.is_some());
        self.convention(function.convention);
        self.attributes(function.attributes.result(), "", " ");
        put!(self, signature.result, " ", id, "(");
        self.list(signature.params.iter().zip(0..), |writer, (&ty, index)| {
            put!(writer, ty);
            writer.attributes(function.attributes.param(index as usize), " ", "");
            if body.is_some() {
                writer.local(" %", Value::param(index));
            }
        });
        put!(self, When(signature.variadic, (When(!signature.params.is_empty(), ", "), "...")), ")");
        put!(self, symbol.unnamed_address.map(|unnamed| (" ", unnamed.keyword())));
        self.address_space(symbol.address_space, self.globals.has_program_space, " ", "");
        self.group(function.attributes.function());
        self.placement(id, symbol, " ");
        if let Some(prefix) = &function.prefix {
            put!(self, " prefix ", prefix.ty, " ", prefix);
        }
        match body {
            Some(body) => self.definition(symbol, body),
            None => put!(self, "\n"),
        }
    }

    fn definition(&mut self, symbol: &Symbol, body: &Body) {
        if let Some(personality) = body.personality() {
            put!(self, " personality ");
            self.typed(body, personality);
        }
        let inherited = symbol.attachments.iter().filter(|(kind, _)| body.attachments().get(kind).is_none());
        self.attachments(&inherited.chain(body.attachments().iter()).cloned().collect(), " ");
        put!(self, " {\n");
        self.out.text.reserve(48 * body.inst_bound());
        for block in body.blocks().filter(|&block| !body.insts(block).is_empty()) {
            if block != Block::ENTRY || matches!(self.locals.of(block.into()), Local::Name(_)) {
                self.local(if block == Block::ENTRY { "" } else { "\n" }, block.into());
                put!(self, ":\n");
            }
            body.insts(block).iter().for_each(|&inst| self.instruction(body, inst));
        }
        put!(self, "}\n");
    }
}

fn comdat_of(symbol: &Symbol) -> Option<&crate::Comdat> {
    let is_object = symbol.as_function().is_some() || symbol.as_global().is_some();
    let is_emitted = symbol.is_defined() && symbol.linkage != Linkage::AvailableExternally;
    symbol.comdat.as_ref().filter(|_| is_object && is_emitted)
}

/// A function that has lost its body may still carry what only a definition can.
fn of_declaration(attachments: &Attachments) -> Attachments {
    let describes_body = |kind: &str, distinct| kind == "prof" || kind == "dbg" && distinct;
    attachments.iter().filter(|(kind, node)| !describes_body(kind, node.node().distinct)).cloned().collect()
}
