//! The printer: modules as IR text that LLVM 22 reads.
//!
//! Each symbol is printed by itself, on any thread, into a [`Fragment`] with holes for whatever needs a
//! module-wide name or number. [`Tables`] then fills the holes in order of appearance. So the text depends
//! on what a module means, and never on the order of its tables.

/// Appends each piece to a [`Writer`].
macro_rules! put {
    ($writer:expr, $($piece:expr),+ $(,)?) => {{
        $($crate::text::print::writer::Piece::put($piece, $writer);)+
    }};
}

mod attributes;
mod constants;
mod instructions;
mod metadata;
mod names;
mod outdated;
mod symbols;
mod tables;
mod writer;

use std::convert::Infallible;
use std::fmt;

use names::Globals;
use tables::Tables;
use writer::{Quoted, Writer};

use crate::parallel;
use crate::stack::with_room;
use crate::{Body, Module, Result, SymbolId, SymbolKind};

/// Fewer symbols than this are not worth waking other threads for.
const SYMBOLS_PER_TASK: usize = 64;

impl Module {
    /// The module as IR text. Unlike `to_string`, it fails if a lazy body cannot be loaded.
    pub fn to_text(&self) -> Result<String> {
        self.load_bodies()?;
        Ok(with_room(|| print(self)))
    }

    /// Decodes every body that is still waiting in a file, in parallel. Of several errors, it reports the first.
    pub fn load_bodies(&self) -> Result<()> {
        let bodies = self.symbols().filter_map(|(_, symbol)| symbol.as_function()?.body.as_ref());
        let waiting: Vec<_> = bodies.filter(|body| body.loaded().is_none()).collect();
        parallel::try_map(&waiting, SYMBOLS_PER_TASK, |body| body.load().map(drop)).map(drop)
    }

    /// One symbol's definition or declaration, without the types, attributes and metadata that it names.
    pub fn display_symbol(&self, id: SymbolId) -> impl fmt::Display {
        fmt::from_fn(move |out| out.write_str(&print_alone(self, |writer| writer.symbol(id))))
    }

    /// Like [`Self::display_symbol`], but with another body in place of the function's own.
    pub fn display_body(&self, id: SymbolId, body: &Body) -> impl fmt::Display {
        fmt::from_fn(move |out| out.write_str(&print_alone(self, |writer| writer.function(id, Some(body)))))
    }
}

/// The module as IR text. A body that cannot be loaded leaves a declaration, and its error in a comment.
impl fmt::Display for Module {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Each error comes up again, in its place.
        _ = self.load_bodies();
        out.write_str(&with_room(|| print(self)))
    }
}

fn print_alone(module: &Module, write: impl FnOnce(&mut Writer)) -> String {
    let globals = Globals::unchanged(module);
    let mut text = String::new();
    with_room(|| Tables::new(&globals).fill(&Writer::capture(&globals, write), &mut text));
    text
}

fn print(module: &Module) -> String {
    let globals = Globals::unique(module);
    let rank = |id: SymbolId| match module[id].kind {
        SymbolKind::Global(_) => 0,
        SymbolKind::Alias(_) => 1,
        SymbolKind::IFunc(_) => 2,
        SymbolKind::Function(_) => 3,
    };
    let mut ids: Vec<_> = module.symbols().map(|(id, _)| id).collect();
    ids.sort_by_key(|&id| rank(id));
    let print_at = |&position: &usize| {
        Ok::<_, Infallible>(Writer::capture(&globals, |writer| {
            let id = ids[position];
            let stands_apart = position == 0 || rank(ids[position - 1]) != rank(id) || rank(id) == 3;
            put!(writer, if stands_apart { "\n" } else { "" });
            writer.symbol(id);
        }))
    };
    let Ok(fragments) = parallel::try_map(&Vec::from_iter(0..ids.len()), SYMBOLS_PER_TASK, print_at);

    let mut tables = Tables::new(&globals);
    let mut text = String::with_capacity(fragments.iter().map(|it| it.text.len() + 8 * it.holes.len()).sum());
    tables.fill(&Writer::capture(&globals, |writer| writer.comdats(&ids)), &mut text);
    fragments.into_iter().for_each(|fragment| tables.fill(&fragment, &mut text));
    tables.finish(&mut text);
    // Types come first in the text, but only now is it known which are used.
    let mut head = Writer::capture(&globals, Writer::header).text;
    tables.define_structs(&mut head);
    text.insert_str(0, &head);
    if text.starts_with('\n') {
        text.remove(0);
    }
    text
}

impl Writer<'_> {
    fn header(&mut self) {
        let module = self.globals.module;
        let properties = [
            ("source_filename = ", &module.source_filename),
            ("target datalayout = ", &module.data_layout),
            ("target triple = ", &module.triple),
        ];
        for (lead, value) in properties {
            if let Some(value) = value.as_ref().filter(|value| !value.is_empty()) {
                put!(self, lead, Quoted(value.as_bytes()), "\n");
            }
        }
        for line in &module.assembly {
            put!(self, "module asm ", Quoted(line), "\n");
        }
    }
}
