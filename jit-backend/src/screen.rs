//! Finds what the host's [table](crate::support_table) refuses.
//!
//! A pass may fold away or inline what it does not understand, so this has to see a body before any pass does.

use jit_host_ir::{
    AttributeValue, Attributes, Body, Convention, Details, Inst, Known, Symbol, SymbolKind, Type,
};

use crate::Error;
use crate::support_table::{Subject, Verdict, verdict};

/// Lists the attributes, calling conventions, operand bundles and sections that keep a symbol
/// from being defined, perhaps with this body. The [compiler](crate::Compiler) does not look for them again.
pub fn screen(symbol: &Symbol, body: Option<&Body>) -> Vec<Error> {
    let mut screen = Screen { symbol, inst: None, errors: Vec::new() };
    if let Some(section) = &symbol.section {
        screen.name(Subject::Section, section);
    }
    if Type::pointer(symbol.address_space).is_short_pointer() {
        screen.refuse(format!("an address of 32 bits (`addrspace({})`)", symbol.address_space));
    }
    match &symbol.kind {
        SymbolKind::Function(function) => {
            screen.convention(function.convention);
            screen.attributes(&function.attributes);
            if function.attributes.function().has(Known::AlignStack) {
                screen.refuse("the attribute `alignstack` on a function".into());
            }
        }
        SymbolKind::Global(global) => screen.attributes(&global.attributes),
        SymbolKind::Alias(_) | SymbolKind::IFunc(_) => {}
    }
    body.inspect(|body| screen.body(body));
    screen.errors
}

const INSTEAD_OF_STATEPOINTS: &str = "load the IR as it is before `rewrite-statepoints-for-gc`, with plain calls and \
    `ptr addrspace(1)` for references: the host adds the safepoints itself";

/// What to call an intrinsic that is refused.
pub(crate) fn unknown_intrinsic(name: &str) -> String {
    match name {
        "llvm.gcroot" => {
            format!("the intrinsic @{name} outside a loaded function with `gc \"shadow-stack\"`")
        }
        _ if name.starts_with("llvm.experimental.gc.") => {
            format!("the intrinsic @{name} ({INSTEAD_OF_STATEPOINTS})")
        }
        _ => format!("the intrinsic @{name}"),
    }
}

struct Screen<'a> {
    symbol: &'a Symbol,
    inst: Option<Inst>,
    errors: Vec<Error>,
}

impl Screen<'_> {
    fn body(&mut self, body: &Body) {
        // Nearly always the table of details shows that no call needs a look.
        let known = self.errors.len();
        body.all_details().iter().for_each(|details| self.call(details));
        if self.errors.len() == known {
            return;
        }
        self.errors.truncate(known);
        for inst in body.all_insts().filter(|&inst| body[inst].op.callee_type().is_some()) {
            self.inst = Some(inst);
            self.call(body.details(inst));
        }
    }

    fn call(&mut self, details: &Details) {
        self.convention(details.convention);
        self.attributes(&details.attributes);
        details.bundles.iter().for_each(|bundle| self.name(Subject::Bundle, &bundle.tag));
    }

    fn convention(&mut self, convention: Convention) {
        if convention != Convention::C {
            self.name(Subject::Convention, &convention.to_string());
        }
    }

    fn attributes(&mut self, attributes: &Attributes) {
        let sets = [attributes.function(), attributes.result()].into_iter().chain(attributes.params());
        for attribute in sets.flat_map(|set| set.iter()) {
            match (&*attribute.name, &attribute.value) {
                // These values turn off what their attribute stands for.
                (_, AttributeValue::String(value)) if matches!(&**value, "false" | "0" | "xray-never") => {}
                ("target-features", AttributeValue::String(features)) if features.contains("+soft-float") => {
                    self.refuse("the target feature `soft-float`".into())
                }
                (key, AttributeValue::String(_)) => self.name(Subject::StringAttribute, key),
                (keyword, _) => self.name(Subject::Attribute, keyword),
            }
        }
    }

    #[inline]
    fn name(&mut self, subject: Subject, name: &str) {
        if verdict(subject, name) == Verdict::Refused {
            self.refuse(match subject {
                Subject::Attribute => format!("the attribute `{name}`"),
                Subject::StringAttribute => format!("the attribute {name:?}"),
                Subject::Convention => format!("the calling convention `{name}`"),
                Subject::Bundle if name.starts_with("gc-") => {
                    format!("the operand bundle {name:?} ({INSTEAD_OF_STATEPOINTS})")
                }
                Subject::Bundle => format!("the operand bundle {name:?}"),
                Subject::Section => format!("the section {name:?}"),
            });
        }
    }

    fn refuse(&mut self, construct: String) {
        self.errors.push(Error::Unsupported {
            function: self.symbol.name.clone(),
            inst: self.inst,
            construct,
        });
    }
}
