//! Takes what nothing uses out of the program. Calls under way can still finish in it, so it is only retired.

use std::sync::Arc;

use jit_host_ir::SymbolId;

use super::graph::Node;
use super::{Transaction, for_each_escape};
use crate::code::{Imports, Retired, Scope, Uncompiled};
use crate::process::gate::NO_CODE;

impl Transaction<'_> {
    pub(super) fn collect_garbage(&mut self) {
        while !self.suspects.is_empty() {
            let suspects = std::mem::take(&mut self.suspects);
            let garbage = self.find_garbage(suspects);
            if !self.send_off(&garbage) {
                self.remove(&garbage);
            }
        }
    }

    /// Removes nodes that only each other refer to.
    pub(super) fn remove(&mut self, nodes: &[Node]) {
        let members: Vec<Vec<SymbolId>> = nodes.iter().map(|&node| self.members(node).collect()).collect();
        let mut items: Vec<_> = nodes.iter().map(|_| Retired::default()).collect();
        // These look at the symbols that they refer to, so none may have gone yet.
        for (ids, item) in members.iter().zip(&mut items) {
            for &id in ids {
                self.withdraw(id);
                self.note_escapes_of(id);
                self.close(id, item);
            }
        }
        for ((node, ids), mut item) in nodes.iter().zip(&members).zip(items) {
            item.is_traceable =
                matches!(*node, Node::Unit(_)) || ids.iter().all(|&id| !self.module[id].is_defined());
            for &id in ids {
                self.take_out(id, &mut item);
            }
            if let Node::Unit(unit) = node
                && let Some(unit) = self.program.private_units.remove(unit)
            {
                (item.libraries, item.is_pinned) = (unit.exit_handlers, unit.lends_code);
                item.absorb(unit.outdated);
            }
            self.retired.push(item);
        }
        self.ids.release(members.into_iter().flatten());
    }

    /// Retires code of a function that stays. Sealed code does not say where it is, so there it waits for its unit.
    pub(super) fn retire_code_of(&mut self, function: SymbolId, mut item: Retired) {
        item.notices.extend(self.engine.notice(&self.module[function].name, None));
        let home = if self.engine.settings.sealed { self.record(function).home() } else { None };
        match home.and_then(|unit| self.program.private_units.get_mut(&unit)) {
            Some(unit) => {
                item.revoke();
                unit.outdated.absorb(item);
            }
            None => self.retired.push(item),
        }
    }

    /// Copies of the addresses that a definition lets out may outlive it.
    pub(super) fn note_escapes_of(&mut self, id: SymbolId) {
        let program = &mut *self.program;
        if program.is_indexed && program.record(id).referents.is_empty() {
            return;
        }
        for_each_escape(&program.module[id], |escaped| {
            if let Some(record) = program.records.get_mut(escaped) {
                record.is_exposed = true;
            }
        });
    }

    /// Makes a symbol's handles fail, and gives `item` what calls under way may need of it.
    pub(super) fn close(&mut self, id: SymbolId, item: &mut Retired) {
        let (program, engine) = (&*self.program, self.engine);
        let constants = || program.module[id].constants().unwrap_or_default();
        let Some(definition) = program.definition(id).cloned() else {
            if !constants().is_empty() {
                let mut imports = Imports::new(engine, &program.record(id).types);
                imports.add(engine, program, constants());
                imports.note_uses(constants(), &mut item.uses);
            }
            return;
        };
        definition.entry.close();
        if let Some(code) = definition.baseline() {
            self.redirect(definition.entry.clone(), code.address());
            item.definitions.push(definition);
            return;
        }
        let mut imports = Imports::of(engine, program, &definition, constants());
        imports.note_uses(constants(), &mut item.uses);
        if let Ok(body) = definition.body() {
            imports.add_own_labels(engine, &definition, body);
            self.redirect(definition.entry.clone(), NO_CODE);
        }
        item.uncompiled.push(Arc::new(Uncompiled { definition, imports }));
    }

    fn take_out(&mut self, id: SymbolId, item: &mut Retired) {
        let record = self.program.records.take(id).expect("each symbol has a record");
        let symbol = self.program.module.take(id).expect("each record has a symbol");
        if symbol.is_defined()
            && let Some(entry) = record.place.entry()
        {
            item.notices.extend(self.engine.notice(&symbol.name, Some(entry)));
        }
        for &used in &record.referents {
            self.unlink(used, id);
        }
        if let Some(entry) = record.place.entry() {
            self.program.by_address.remove(&entry.address());
        }
        self.expire(record.generation);
        self.expire(record.revision);
        item.places.push(record.place);
        item.places.extend(record.former);
    }
}
